#include "kernels/rows/blocks/nest.h"

#include <numeric>
#include <set>

namespace lanewise::rows {
namespace {

/// Keeps a weight times a loop's extent far from overflow.
constexpr int64_t kLargestFactor = int64_t{1} << 30;

bool isSmallConstant(const Polynomial& value) {
  return value.constant() && std::abs(*value.constant()) <= kLargestFactor;
}

}  // namespace

std::optional<Nest> Nest::of(const PerAxis<Polynomial>& extents, std::span<const IndexForm> forms) {
  const int64_t taps = extents.k.constant().value_or(0);
  if (taps < 1 || taps > kMostTaps || extents.m == 0) return std::nullopt;
  std::set<int64_t> divisors;
  for (const IndexForm& form : forms) {
    if (!isSmallConstant(form.constant())) return std::nullopt;
    for (const auto& [quotient, factor] : form.terms()) {
      if (!isSmallConstant(quotient.divisor) || !isSmallConstant(factor)) return std::nullopt;
      if (quotient.axis == Axis::M) divisors.insert(*quotient.divisor.constant());
    }
  }
  Nest nest{.taps = static_cast<int>(taps)};
  int64_t inner = 1;
  for (const int64_t divisor : divisors) {
    if (divisor < inner || divisor % inner != 0) return std::nullopt;
    if (divisor > inner) nest.counts.push_back(divisor / inner);
    inner = divisor;
  }
  const std::optional<Polynomial> outermost = extents.m.dividedBy(inner);
  if (!outermost) return std::nullopt;
  nest.outermost = *outermost;
  nest.counts.push_back(outermost->constant().value_or(outermost->knownFactor() * kExpectedBatch));
  return nest;
}

Nest::Index Nest::indexOf(const IndexForm& form) const {
  Index index;
  const int64_t first = form.at({}, {});
  int64_t row = 1;
  for (const int64_t count : counts) {
    index.weights.push_back(form.at({.m = row}, {}) - first);
    row *= count;
  }
  for (int k = 0; k < taps; ++k) index.taps.push_back(form.at({.k = k}, {}));
  return index;
}

Nest::Reference Nest::referenceOf(const Access& access, int bytes) const {
  Reference reference{indexOf(access.offset), {}, access.elements, bytes};
  for (const Bound& bound : access.bounds)
    reference.limits.push_back({indexOf(bound.index), bound.extent.constant().value()});
  if (!access.uses(Axis::K)) reference.offset.taps.resize(1);
  return reference;
}

int64_t Nest::expectedRows() const {
  return std::reduce(counts.begin(), counts.end(), int64_t{1}, std::multiplies());
}

}  // namespace lanewise::rows
