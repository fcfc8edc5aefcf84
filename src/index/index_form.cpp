#include "index/index_form.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

namespace lanewise {
namespace {

std::string factorText(const Polynomial& factor) {
  const std::string text = factor.text();
  return text.find(' ') == std::string::npos ? text : "(" + text + ")";
}

}  // namespace

IndexForm IndexForm::quotient(Axis axis, const Polynomial& divisor) {
  IndexForm form;
  form.terms_[{axis, divisor}] = 1;
  return form;
}

IndexForm IndexForm::digit(Axis axis, const Polynomial& divisor, const Polynomial& count) {
  return quotient(axis, divisor) - quotient(axis, divisor * count) * count;
}

IndexForm IndexForm::along(Axis axis) const {
  IndexForm part;
  for (const auto& term : terms_) {
    if (term.first.axis == axis) part.terms_.insert(term);
  }
  return part;
}

int64_t IndexForm::grain(Axis axis) const {
  int64_t common = 0;
  for (const auto& [quotient, coefficient] : terms_) {
    if (quotient.axis == axis) common = std::gcd(common, quotient.divisor.knownFactor());
  }
  return common;
}

IndexForm IndexForm::inUnitsOf(Axis axis, int64_t unit) const {
  IndexForm form(constant_);
  for (const auto& [each, coefficient] : terms_) {
    form.terms_[{each.axis, each.divisor.dividedBy(each.axis == axis ? unit : 1).value()}] =
        coefficient;
  }
  return form;
}

IndexForm IndexForm::fromUnitsOf(Axis axis, int64_t unit) const {
  IndexForm form(constant_);
  for (const auto& [each, coefficient] : terms_)
    form.terms_[{each.axis, each.divisor * (each.axis == axis ? unit : 1)}] = coefficient;
  return form;
}

int64_t IndexForm::at(const PerAxis<int64_t>& point, std::span<const int64_t> symbols) const {
  int64_t sum = constant_.at(symbols);
  for (const auto& [quotient, coefficient] : terms_) {
    sum += coefficient.at(symbols) * (point[quotient.axis] / quotient.divisor.at(symbols));
  }
  return sum;
}

std::string IndexForm::text() const {
  std::vector<std::string> parts;
  for (const auto& [quotient, coefficient] : terms_) {
    std::string part(nameOf(quotient.axis));
    if (quotient.divisor != 1) part += " floordiv " + factorText(quotient.divisor);
    if (coefficient != 1) part += " * " + factorText(coefficient);
    parts.push_back(part);
  }
  if (constant_ != 0 || parts.empty()) parts.push_back(constant_.text());
  return fmt::to_string(fmt::join(parts, " + "));
}

IndexForm operator+(IndexForm left, const IndexForm& right) {
  left.constant_ = left.constant_ + right.constant_;
  for (const auto& [quotient, coefficient] : right.terms_) {
    Polynomial& sum = left.terms_[quotient];
    sum = sum + coefficient;
    if (sum == 0) left.terms_.erase(quotient);
  }
  return left;
}

IndexForm operator*(const IndexForm& form, const Polynomial& factor) {
  IndexForm product(form.constant_ * factor);
  if (factor == 0) return product;
  for (const auto& [quotient, coefficient] : form.terms_) {
    product.terms_[quotient] = coefficient * factor;
  }
  return product;
}

bool Access::uses(Axis axis) const {
  return offset.uses(axis) ||
         std::ranges::any_of(bounds, [&](const Bound& bound) { return bound.index.uses(axis); });
}

int64_t Access::grain(Axis axis) const {
  int64_t common = offset.grain(axis);
  for (const Bound& bound : bounds) common = std::gcd(common, bound.index.grain(axis));
  return common;
}

Access Access::inUnitsOf(Axis axis, int64_t unit) const {
  Access access = *this;
  access.offset = offset.inUnitsOf(axis, unit);
  for (Bound& bound : access.bounds) bound.index = bound.index.inUnitsOf(axis, unit);
  return access;
}

std::string Access::text() const {
  std::string text = fmt::format("{} of {}", offset.text(), elements.text());
  for (const Bound& bound : bounds) {
    text += fmt::format(" where {} below {}", bound.index.text(), bound.extent.text());
  }
  return text;
}

}  // namespace lanewise
