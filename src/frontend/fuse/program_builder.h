#pragma once

#include <llvm/ADT/MapVector.h>

#include "frontend/fuse/fusion_plan.h"
#include "frontend/import/value_names.h"
#include "frontend/launches/formed_kernel.h"

namespace lanewise::frontend {

/// A program whose kernels are still in `formed`, with a scratch buffer for each value.
struct FormedProgram : Program {
  std::vector<FormedKernel> formed;
  Producers producers;
};

/// The kernels of a plan. On a failure, `separations` may gain a value that is at fault. Only the
/// `gathering` products may have lookups in their operands.
Result<FormedProgram> buildProgram(mlir::func::FuncOp function, const Shapes& shapes,
                                   const FusionPlan& plan, Separations& separations,
                                   const ValueNames& names,
                                   const llvm::DenseSet<mlir::Operation*>& gathering = {});

}  // namespace lanewise::frontend
