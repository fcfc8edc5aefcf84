#pragma once

#include "compiler/compiler.h"

namespace lanewise {

/// As `CompileOptions::setRanges` takes them.
std::string rangesText(const CompileOptions& options);

/// The range of each of the bundle's dynamic sizes, in their order.
Result<std::vector<gemm::Interval>> rangesFor(const Bundle& bundle, const CompileOptions& options);

}  // namespace lanewise
