#pragma once

#include <llvm/IR/DIBuilder.h>
#include <mlir/IR/Operation.h>

#include "backend/platform.h"

namespace lanewise {

/// Gives a kernel a line table, from the locations of its tile ops. It changes no instruction.
///
/// A tile op has the line of the linalg op that the launch was formed around. An `lw.map` has that
/// of the last scalar op in it that comes from elsewhere in the source.
class SourceLines {
 public:
  SourceLines(llvm::Function& kernel, mlir::Location location, Vendor vendor);

  /// What `builder` makes from now on belongs to `op`.
  void enter(mlir::Operation* op, IrBuilder& builder);
  void finish() { debugInfo_.finalize(); }

 private:
  llvm::DIBuilder debugInfo_;
  llvm::DISubprogram* kernel_ = nullptr;
};

}  // namespace lanewise
