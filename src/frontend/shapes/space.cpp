#include "frontend/shapes/space.h"

#include <algorithm>
#include <cmath>

#include "frontend/limits.h"
#include "support/arithmetic.h"

namespace lanewise::frontend {
namespace {

/// No size is negative.
bool hasNoNegativeTerm(const Polynomial& value) {
  return std::ranges::all_of(value.terms(), [](const auto& term) { return term.second > 0; });
}

}  // namespace

Polynomial productOf(std::span<const Polynomial> extents) {
  Polynomial product = 1;
  for (const Polynomial& extent : extents) product = product * extent;
  return product;
}

IndexForm linearise(std::span<const IndexForm> index, std::span<const Polynomial> extents) {
  IndexForm offset;
  for (size_t i = 0; i < index.size(); ++i) offset = offset * extents[i] + index[i];
  return offset;
}

double estimate(const Polynomial& extent) {
  double sum = 0;
  for (const auto& [symbols, factor] : extent.terms())
    sum += factor * std::pow(256, symbols.size());
  return sum;
}

std::vector<ReshapeGroup> reshapeGroups(const Extents& from, const Extents& to) {
  std::vector<ReshapeGroup> groups;
  size_t fromStart = 0, toStart = 0;
  for (size_t fromEnd = 1; fromEnd <= from.size(); ++fromEnd) {
    const Polynomial elements = productOf(std::span(from).first(fromEnd));
    for (size_t toEnd = toStart; toEnd <= to.size(); ++toEnd) {
      if (productOf(std::span(to).first(toEnd)) != elements) continue;
      groups.push_back({fromStart, fromEnd - fromStart, toStart, toEnd - toStart});
      fromStart = fromEnd;
      toStart = toEnd;
      break;
    }
  }
  groups.push_back({fromStart, from.size() - fromStart, toStart, to.size() - toStart});
  return groups;
}

Space::Space(const Extents& loops, const PerAxis<std::vector<int>>& axes)
    : axes_(axes), loopExtents_(loops), loops_(loops.size()) {
  for (const Axis axis : kAxes) {
    extents_[axis] = 1;
    for (const int loop : axes[axis]) extents_[axis] = extents_[axis] * loops[loop];
    if (extents_[axis] == 0) continue;
    Polynomial divisor = 1;
    for (auto loop = axes[axis].rbegin(); loop != axes[axis].rend(); ++loop) {
      loops_[*loop] = valueOf({axis, divisor, loops[*loop], 1, false});
      divisor = divisor * loops[*loop];
    }
  }
}

Space Space::withoutK() const {
  Space space = *this;
  space.extents_.k = 1;
  return space;
}

IndexForm Space::quotient(Axis axis, const Polynomial& divisor) const {
  return hasNoNegativeTerm(divisor - extents_[axis]) ? IndexForm()
                                                     : IndexForm::quotient(axis, divisor);
}

IndexForm Space::valueOf(const Digit& digit) const {
  IndexForm value = quotient(digit.axis, digit.divisor);
  if (digit.isTop) return value;
  return value - quotient(digit.axis, digit.divisor * digit.count) * digit.count;
}

std::optional<std::vector<Space::Digit>> Space::digitsOf(const IndexForm& form) const {
  std::vector<std::pair<IndexForm::Quotient, Polynomial>> terms(form.terms().begin(),
                                                                form.terms().end());
  std::ranges::sort(terms, {}, [](const auto& term) {
    return std::pair(term.first.axis, estimate(term.first.divisor));
  });
  std::vector<Digit> digits;
  for (auto [term, weight] : terms) {
    if (!digits.empty() && digits.back().axis == term.axis) {
      Digit& below = digits.back();
      const auto count = term.divisor.dividedBy(below.divisor);
      if (!count) return std::nullopt;
      below.count = *count;
      below.isTop = false;
      weight = weight + below.weight * *count;
    }
    const Polynomial& extent = extents_[term.axis];
    Polynomial count = extent.dividedBy(term.divisor).value_or(extent);
    if (extent.constant() && term.divisor.constant()) {
      count = ceilDiv(*extent.constant(), *term.divisor.constant());
    }
    digits.push_back({term.axis, term.divisor, count, weight, true});
  }
  return digits;
}

bool Space::isNonNegative(const IndexForm& form) const {
  const auto digits = digitsOf(form);
  if (!digits) return false;
  Polynomial least = form.constant();
  for (const Digit& digit : *digits) {
    if (hasNoNegativeTerm(digit.weight)) continue;
    if (!hasNoNegativeTerm(digit.weight * -1)) return false;
    least = least + digit.weight * (digit.count - 1);
  }
  return hasNoNegativeTerm(least);
}

bool Space::always(const Bound& bound) const {
  return isNonNegative(bound.index) && isNonNegative(IndexForm(bound.extent - 1) - bound.index);
}

bool Space::never(const Bound& bound) const {
  return bound.extent == 0 || isNonNegative(IndexForm(-1) - bound.index) ||
         isNonNegative(bound.index - bound.extent);
}

bool Space::fitsSigned(const IndexForm& form, int bits) const {
  if (bits >= 64) return true;
  const int64_t half = int64_t{1} << (bits - 1);
  if (always({form + IndexForm(half), 2 * half})) return true;
  // A dynamic axis is no longer than the limit.
  return half > kMaxAxisExtent && std::ranges::any_of(kAxes, [&](Axis axis) {
           return always({form + IndexForm(kMaxAxisExtent / 2), extents_[axis] + kMaxAxisExtent});
         });
}

std::optional<IndexForm> Space::floorDiv(const IndexForm& form, const Polynomial& divisor) const {
  if (divisor == 1) return form;
  const auto digits = digitsOf(form);
  if (!digits || divisor == 0 || !hasNoNegativeTerm(divisor)) return std::nullopt;

  // Guess from the digits whose weights reach the divisor, then prove the remainder in range.
  IndexForm guess;
  for (Digit digit : *digits) {
    if (const auto weight = digit.weight.dividedBy(divisor)) {
      guess = guess + valueOf(digit) * *weight;
      continue;
    }
    const auto lower = divisor.dividedBy(digit.weight);
    if (!lower || !hasNoNegativeTerm(*lower)) continue;
    const auto upper = digit.count.dividedBy(*lower);
    if (!upper && !digit.isTop) continue;
    digit.divisor = digit.divisor * *lower;
    digit.count = upper.value_or(digit.count);
    guess = guess + valueOf(digit);
  }
  if (form.constant().constant() && divisor.constant()) {
    const int64_t constant = *form.constant().constant(), by = *divisor.constant();
    guess = guess + IndexForm(constant / by - (constant % by < 0 ? 1 : 0));
  } else {
    guess = guess + form.constant().dividedBy(divisor).value_or(0);
  }
  if (!always({form - guess * divisor, divisor})) return std::nullopt;
  return guess;
}

std::optional<TensorIndex> Space::reshape(const TensorIndex& index, const Extents& from,
                                          const Extents& to) const {
  TensorIndex result(to.size());
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    IndexForm rest = linearise(std::span(index).subspan(group.from, group.fromCount),
                               std::span(from).subspan(group.from, group.fromCount));
    for (size_t i = group.to + group.toCount; i-- > group.to;) {
      const bool isOutermost = productOf(std::span(to).subspan(group.to, i - group.to)) == 1;
      const auto outer = isOutermost ? IndexForm() : floorDiv(rest, to[i]);
      if (!outer) return std::nullopt;
      result[i] = rest - *outer * to[i];
      rest = *outer;
    }
  }
  return result;
}

std::optional<TensorIndex> Space::atLoops(const TensorIndex& index,
                                          const TensorIndex& loops) const {
  std::map<IndexForm::Quotient, IndexForm> quotients;
  for (const Axis axis : kAxes) {
    IndexForm outer;
    for (auto loop = axes_[axis].begin(); loop != axes_[axis].end(); ++loop) {
      outer = outer * loopExtents_[*loop] + loops[*loop];
      Polynomial divisor = 1;
      for (auto inner = loop + 1; inner != axes_[axis].end(); ++inner)
        divisor = divisor * loopExtents_[*inner];
      quotients[{axis, divisor}] = outer;
    }
  }
  TensorIndex result;
  for (const IndexForm& form : index) {
    IndexForm& sum = result.emplace_back(form.constant());
    for (const auto& [quotient, factor] : form.terms()) {
      if (!quotients.contains(quotient)) return std::nullopt;
      sum = sum + quotients.at(quotient) * factor;
    }
  }
  return result;
}

}  // namespace lanewise::frontend
