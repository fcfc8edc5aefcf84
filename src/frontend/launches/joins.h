#pragma once

#include "frontend/launches/formed_kernel.h"

// The ways in which two kernels become one. Each gives nothing if it does not fit, and leaves its
// arguments as they are.
namespace lanewise::frontend {

/// A quick test, which spares most pairs of kernels a splice.
bool mayShareLhs(const FormedKernel& first, const FormedKernel& second);

/// Two products of one lhs whose results have one shape, such as a gate and an up projection. Each
/// workgroup has both sums of its tile, so the second's epilogue may use the first's results.
std::optional<FormedKernel> joinSideBySide(const FormedKernel& first, const FormedKernel& second,
                                           IsNeeded isNeeded);

/// Two products of one lhs that do not depend on one another, such as Q and K. They may differ in
/// width. Their columns lie end to end, and each workgroup has a tile of one of them.
std::optional<FormedKernel> joinEndToEnd(const FormedKernel& first, const FormedKernel& second);

/// A product, and an elementwise kernel that combines a few runs of its columns, such as the halves
/// of a merged gate and up projection. Each run becomes a part of the rhs.
std::optional<FormedKernel> joinColumns(const FormedKernel& product, const FormedKernel& consumer,
                                        IsNeeded isNeeded);

/// A kernel of very few rows, such as a norm, and the product whose lhs alone reads its result. Its
/// body becomes part of that lhs.
std::optional<FormedKernel> joinRows(const FormedKernel& rows, const FormedKernel& product,
                                     IsNeeded isNeeded);

/// The same for any number of rows, if all that they fold for is a factor (row_factor.h). The K
/// loop folds as it goes, and the epilogue applies the factor.
std::optional<FormedKernel> joinRowFactor(const FormedKernel& rows, const FormedKernel& product,
                                          IsNeeded isNeeded);

}  // namespace lanewise::frontend
