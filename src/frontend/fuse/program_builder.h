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

/// Which lookups the operands of products may have. The others are launched beforehand.
struct Gathering {
  bool throughViews = true;                 ///< Those that are the same along k (kernels/views.h).
  llvm::DenseSet<mlir::Operation*> freely;  ///< The products that may have any.
};

/// The kernels of a plan. On a failure, `separations` may gain a value that is at fault.
Result<FormedProgram> buildProgram(mlir::func::FuncOp function, const Shapes& shapes,
                                   const FusionPlan& plan, Separations& separations,
                                   const ValueNames& names, const Gathering& gathering);

}  // namespace lanewise::frontend
