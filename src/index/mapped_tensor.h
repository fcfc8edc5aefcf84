#pragma once

#include "index/access_pattern.h"

namespace lanewise {

/// An operand of a product as a tensor map sees it: planes of equally spaced, contiguous lines.
///
/// Keys at `(b floordiv 4) * 65536 + n * 128 + k` have lines along k, 128 elements apart along n,
/// and batch b is plane `b floordiv 4` of planes that are 65536 apart. Where the batches are not
/// evenly spaced, the planes overlap: they are as far apart as the greatest number that divides
/// each start.
struct MappedTensor {
  Axis inner = Axis::K, outer = Axis::M;
  Polynomial lineStride;   ///< In elements.
  Polynomial planeStride;  ///< In elements. 0 if there is only one plane.
  Polynomial planes = 1;   ///< 0 for as many as the buffer holds, which only the host knows.
  IndexForm plane;         ///< A function of the batch. A shift adds itself over `planeStride`.
};

/// Nothing if the copy unit cannot take the operand, whose axes are `rows` and k, or if `wgmma`
/// could not then read it. Every line must start at a multiple of 16 bytes.
std::optional<MappedTensor> mappedTensorOf(const Transfer& transfer, Axis rows,
                                           const PerAxis<Polynomial>& extents);

}  // namespace lanewise
