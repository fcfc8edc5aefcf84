#include "index/mapped_tensor.h"

#include <algorithm>
#include <numeric>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

constexpr int kLineAlignment = 16;
/// A coordinate is an i32. So many planes of this many bytes are more than any GPU's memory.
constexpr int64_t kMostPlanes = int64_t{1} << 31, kSafePlaneBytes = 128;

bool isPositive(const Polynomial& size) {
  return size != 0 &&
         std::ranges::all_of(size.terms(), [](const auto& term) { return term.second > 0; });
}

/// Nothing unless the offset is a multiple of the axis.
std::optional<Polynomial> strideAlong(const IndexForm& offset, Axis axis) {
  const IndexForm part = offset.along(axis);
  if (part.terms().size() != 1) return std::nullopt;
  const auto& [quotient, coefficient] = *part.terms().begin();
  if (quotient.divisor != 1 || !isPositive(coefficient)) return std::nullopt;
  return coefficient;
}

std::optional<IndexForm> divided(const IndexForm& form, const Polynomial& divisor) {
  const std::optional<Polynomial> constant = form.constant().dividedBy(divisor);
  if (!constant) return std::nullopt;
  IndexForm quotient(*constant);
  for (const auto& [each, coefficient] : form.terms()) {
    const std::optional<Polynomial> factor = coefficient.dividedBy(divisor);
    if (!factor) return std::nullopt;
    quotient = quotient + IndexForm::quotient(each.axis, each.divisor) * *factor;
  }
  return quotient;
}

/// One of the form's own coefficients if that divides all the others, and else a number that does.
Polynomial planeStrideOf(const IndexForm& starts, const std::optional<Shift>& shift) {
  int64_t common = std::gcd(starts.constant().knownFactor(), shift ? shift->multiple : 0);
  for (const auto& [each, coefficient] : starts.terms()) {
    if (!shift && isPositive(coefficient) && divided(starts, coefficient)) return coefficient;
    common = std::gcd(common, coefficient.knownFactor());
  }
  return common;
}

}  // namespace

std::optional<MappedTensor> mappedTensorOf(const Transfer& transfer, Axis rows,
                                           const PerAxis<Polynomial>& extents) {
  const auto& [offset, elements, bounds] = transfer.access;
  const int bits = bitsOf(transfer.type), bytes = bits / 8;
  if ((bits != 8 && bits != 16) || !bounds.empty() || offset.uses(otherRows(rows)) ||
      (transfer.shift && transfer.shift->along != PerAxis<bool>()))
    return std::nullopt;
  const auto isAligned = [&](const Polynomial& stride) {
    return stride.knownFactor() * bytes % kLineAlignment == 0;
  };

  // Only 16-bit operands can be multiplied with their lines along the rows.
  const bool isTurned = bits == 16 && strideAlong(offset, Axis::K) != Polynomial(1);
  MappedTensor view{.inner = isTurned ? rows : Axis::K, .outer = isTurned ? Axis::K : rows};
  std::optional<Polynomial> stride = strideAlong(offset, view.outer);
  if (extents[view.outer] == 1 && extents[view.inner].constant())
    stride = roundUp(*extents[view.inner].constant(), kLineAlignment);
  if (strideAlong(offset, view.inner) != Polynomial(1) || !stride || !isAligned(*stride))
    return std::nullopt;
  view.lineStride = *stride;

  const IndexForm starts = offset - offset.along(rows) - offset.along(Axis::K);
  if (starts == IndexForm() && !transfer.shift) return view;
  view.planeStride = planeStrideOf(starts, transfer.shift);
  if (view.planeStride == 0 || !isAligned(view.planeStride)) return std::nullopt;
  view.plane = divided(starts, view.planeStride).value();

  const std::optional<int64_t> all = elements.constant(), apart = view.planeStride.constant();
  // The access then counts only the elements of one view.
  if (transfer.shift) {
    view.planes = 0;
    return apart.value() * bytes >= kSafePlaneBytes ? std::optional(view) : std::nullopt;
  }
  const std::optional<Polynomial> planes =
      all && apart ? Polynomial(ceilDiv(*all, *apart)) : elements.dividedBy(view.planeStride);
  if (!planes || planes->constant() >= kMostPlanes ||
      (!planes->constant() && apart && *apart * bytes < kSafePlaneBytes))
    return std::nullopt;
  view.planes = *planes;
  return view;
}

}  // namespace lanewise
