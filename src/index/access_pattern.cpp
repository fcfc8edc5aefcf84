#include "index/access_pattern.h"

#include <algorithm>
#include <ranges>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

int64_t twosIn(const Polynomial& size) { return powerOfTwoFactor(size.knownFactor()); }

/// The longest aligned stretch of `axis` over which every term but `ignored` stays the same.
int64_t constantStretch(const IndexForm& form, Axis axis, const Polynomial& ignored = 0) {
  int64_t stretch = powerOfTwoFactor(0);
  for (const auto& [quotient, coefficient] : form.terms()) {
    if (quotient.axis == axis && quotient.divisor != ignored) {
      stretch = std::min(stretch, twosIn(quotient.divisor));
    }
  }
  return stretch;
}

/// The stride, if the form is just a multiple of the axis.
std::optional<Polynomial> plainStride(const IndexForm& form, Axis axis) {
  const IndexForm part = form.along(axis);
  if (part.terms().empty()) return 0;
  if (part.terms().size() > 1 || part.terms().begin()->first.divisor != 1) return std::nullopt;
  return part.terms().begin()->second;
}

bool mayStraddle(const Transfer& transfer, Axis axis, int length) {
  const Access& access = transfer.access;
  if (transfer.shift || !access.bounds.empty() ||
      (axis != Axis::K && !plainStride(access.offset, Axis::K)))
    return false;
  return std::ranges::all_of(straddleMargins(access, axis), [&](const Polynomial& margin) {
    return margin.constant().value_or(length) >= length;
  });
}

}  // namespace

std::vector<Polynomial> straddleMargins(const Access& access, Axis axis) {
  std::vector<Polynomial> margins = {access.elements};
  if (axis != Axis::K && access.offset.uses(Axis::K)) {
    margins.push_back(plainStride(access.offset, Axis::K).value_or(0));
  }
  return margins;
}

std::optional<NibbleOrder> nibbleOrderOf(const IndexForm& offset) {
  IndexForm within;
  for (const auto& [quotient, coefficient] : offset.terms()) {
    if (quotient.axis != Axis::K || quotient.divisor.knownFactor() % kNibblesPerWord == 0) continue;
    if (!coefficient.constant() || !isPowerOfTwo(quotient.divisor.constant().value_or(3)))
      return std::nullopt;
    within = within + IndexForm::quotient(Axis::K, quotient.divisor) * coefficient;
  }
  NibbleOrder order;
  for (int k = 0; k < kNibblesPerWord; ++k) order[k] = static_cast<int>(within.at({.k = k}, {}));
  if (std::ranges::is_sorted(order) ||
      !std::ranges::is_permutation(order, std::views::iota(0, kNibblesPerWord)))
    return std::nullopt;
  return order;
}

IndexForm withNibblesInOrder(const IndexForm& offset, const NibbleOrder& order) {
  IndexForm straight = offset;
  for (const int bit : {1, 2, 4})
    straight = straight + IndexForm::digit(Axis::K, bit, 2) * (bit - order[bit]);
  return straight;
}

Run runAlong(const Transfer& transfer, Axis axis, const Polynomial& extent, VectorRules rules) {
  const Access& access = transfer.access;
  if (transfer.shift && transfer.shift->along[axis]) return {};
  const bool isNibble = bitsOf(transfer.type) == 4;
  if (const auto order =
          isNibble && axis == Axis::K ? nibbleOrderOf(access.offset) : std::nullopt) {
    Transfer straight = transfer;
    straight.access.offset = withNibblesInOrder(access.offset, *order);
    const Run run = runAlong(straight, axis, extent, rules);
    return run.length >= kNibblesPerWord ? run : Run();
  }
  int64_t bounded = powerOfTwoFactor(0);
  for (const Bound& bound : access.bounds) {
    bounded = std::min(bounded, constantStretch(bound.index, axis));
  }
  Run run{.repeat = std::min(bounded, constantStretch(access.offset, axis))};
  const IndexForm rest = access.offset - IndexForm::quotient(axis, run.repeat);
  const int64_t span = std::min(bounded, constantStretch(rest, axis));
  int64_t length = std::min<int64_t>(span / run.repeat, rules.maxBytes * 8 / bitsOf(transfer.type));
  if (!rules.unaligned || isNibble) {
    int64_t alignment = twosIn(rest.constant());
    if (transfer.shift) alignment = std::min(alignment, twosIn(transfer.shift->multiple));
    for (const auto& [quotient, coefficient] : rest.terms())
      alignment = std::min(alignment, twosIn(coefficient));
    if (!rules.unaligned || alignment == 1) length = std::min(length, alignment);
  }
  run.length = static_cast<int>(std::max<int64_t>(length, 1));
  while (run.straddles(extent) && !(rules.unaligned && mayStraddle(transfer, axis, run.length))) {
    run.length /= 2;
  }
  return run;
}

int64_t typicalStride(const IndexForm& form, Axis axis, int64_t step) {
  static const std::vector<int64_t> sizes(64, 127);
  PerAxis<int64_t> point;
  point[axis] = step;
  return std::abs(form.along(axis).at(point, sizes));
}

bool separates(const IndexForm& form, Axis axis, int tile) {
  return std::ranges::all_of(form.terms(), [&](const auto& term) {
    const Polynomial& divisor = term.first.divisor;
    if (term.first.axis != axis || divisor.knownFactor() % tile == 0) return true;
    return divisor.constant() && powerOfTwoFactor(tile) % *divisor.constant() == 0;
  });
}

std::optional<Polynomial> reachOf(const Access& access, const PerAxis<int>& tile,
                                  const Polynomial& depth) {
  if (!access.bounds.empty() || access.offset.constant() != 0) return std::nullopt;
  Polynomial reach = 1;
  for (const Axis axis : kTileAxes) {
    const std::optional<Polynomial> stride = plainStride(access.offset, axis);
    if (!stride) return std::nullopt;
    reach = reach + *stride * (axis == Axis::K ? depth : Polynomial(tile[axis]));
  }
  return reach;
}

IndexForm tiledForm(const TileLayout& storage, const PerAxis<Polynomial>& tileStrides) {
  IndexForm form;
  for (int bit = 0; bit < storage.linear.bits(Dim::Offset); ++bit) {
    for (const Axis axis : kTileAxes) {
      const int step = storage.linear[Dim::Offset][bit][axis];
      if (step != 0) form = form + IndexForm::digit(axis, step, 2) * (int64_t{1} << bit);
    }
  }
  int64_t elements = storage.linear.size(Dim::Offset);
  for (const Axis axis : kTileAxes) {
    const int size = storage.linear.extent(dimOf(axis));
    form = form + IndexForm::digit(axis, size, storage.repeats[axis]) * elements;
    elements *= storage.repeats[axis];
  }
  for (const Axis axis : kAxes) {
    const int size = axis == Axis::Batch ? 1 : storage.extent(axis);
    form = form + IndexForm::quotient(axis, size) * (tileStrides[axis] * elements);
  }
  return form;
}

}  // namespace lanewise
