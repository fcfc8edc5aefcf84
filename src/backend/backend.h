#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <memory>

#include "support/error.h"
#include "target/kernel_code.h"

namespace lanewise {

struct Listings {
  bool assembly = false, llvm = false;
};

/// A kernel as one lane's LLVM IR. It shares nothing with MLIR or with another kernel, so several
/// can be compiled at once, on any threads.
class LlvmKernel {
 public:
  /// From a function of tile ops. It needs `lw.config`, and its module `lw.target`.
  static Result<LlvmKernel> emit(mlir::func::FuncOp kernel, bool withLines = false);

  /// Orders the instructions and runs LLVM's code generator, which is most of a compile's time.
  Result<KernelCode> compile(Listings listings = {}) &&;

 private:
  struct State;
  explicit LlvmKernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace lanewise
