#pragma once

#include "dialect/rows.h"
#include "support/element_type.h"

// A factor of the lhs that depends on the row alone can be applied to the row's sums instead. For
// an RMS norm before a product,
//
//   sum over k of (x * r * gain) * w  =  r * sum over k of (x * gain) * w
//
// where r follows from the sum of the row's squares. The K loop then need not wait for r, and adds
// up the squares as it goes.
namespace lanewise::frontend {

struct HoistedFactor {
  /// What is left of the lhs is rounded to this type, unless it is exact.
  std::optional<ElementType> roundedTo;
};

/// Makes an lhs that has a fold yield the rest of its value, and then the factor. Gives nothing,
/// and changes nothing, unless
///
///   - the lhs is a product, in which one factor alone needs the fold, and that is a float sum;
///   - that factor cannot be infinite, as the source would then meet infinities of both signs;
///   - the rest has the range of an f32, or is a value that the source has too.
std::optional<HoistedFactor> hoistRowFactor(lw::ContractionOp product);

}  // namespace lanewise::frontend
