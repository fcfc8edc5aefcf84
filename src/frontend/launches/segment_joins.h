#pragma once

#include "frontend/launches/joins.h"

// The ways in which a kernel of rows takes in the work on short segments of what it writes. After a
// norm, that may be to quantise each block of 32, and then to pack each pair of codes into a byte.
// As in joins.h, each gives nothing if it does not fit.
namespace lanewise::frontend {

/// A second kernel of rows, each of which is a segment of a row of the first. Its folds become
/// `lw.fold_segment`s.
std::optional<FormedKernel> joinSegments(const FormedKernel& rows, const FormedKernel& segments,
                                         IsNeeded isNeeded);

/// An elementwise kernel that makes each of its elements from two, four or eight adjacent ones.
std::optional<FormedKernel> joinPacking(const FormedKernel& rows, const FormedKernel& packing,
                                        IsNeeded isNeeded);

}  // namespace lanewise::frontend
