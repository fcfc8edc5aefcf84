#pragma once

#include <map>

#include "compiler/compiler.h"
#include "frontend/judge.h"

namespace lanewise {

/// Estimates kernels as the front end formed them, to choose between forms of one function. Each
/// distinct product is scheduled once. The kernel's module may gain copies of its function.
class Estimates {
 public:
  explicit Estimates(const CompileOptions& options) : options_(options) {}

  /// With its best schedule, and its launch. Infinite if no schedule meets the options.
  double secondsOf(const KernelCall& kernel);
  /// The same at both ends of the ranges of the bundle's sizes. It is a `Judge`.
  Seconds acrossSizes(const KernelCall& kernel, const Bundle& interface);

 private:
  double secondsOf(lw::ContractionOp contraction, gemm::Problem problem);

  const CompileOptions& options_;
  std::map<std::string, double> products_;
};

}  // namespace lanewise
