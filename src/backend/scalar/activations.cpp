#include "backend/scalar/activations.h"

#include <cmath>
#include <numbers>

namespace lanewise::scalar {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

/// At `x`, the polynomial that meets `function` at Chebyshev's nodes between `low` and `high`.
Number interpolated(const Number& x, double (*function)(double), double low, double high,
                    int degree) {
  std::vector<double> nodes, terms;
  for (int i = 0; i <= degree; ++i) {
    nodes.push_back(
        std::lerp(low, high, (1 + std::cos(std::numbers::pi * (i + 0.5) / (degree + 1))) / 2));
    terms.push_back(function(nodes.back()));
  }
  // Newton's divided differences, and from them the coefficients of the powers.
  for (int order = 1; order <= degree; ++order) {
    for (int i = degree; i >= order; --i)
      terms[i] = (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - order]);
  }
  for (int node = degree - 1; node >= 0; --node) {
    for (int i = node; i < degree; ++i) terms[i] -= nodes[node] * terms[i + 1];
  }
  Number sum = x.like(terms[degree]);
  for (int i = degree - 1; i >= 0; --i) sum = sum.apply<math::FmaOp>(x, terms[i]);
  return sum;
}

Number quickExp(const Number& x) {
  return {x.builder(), math::ExpOp::create(x.builder(), x.value(), arith::FastMathFlags::afn)};
}

Number quickReciprocal(const Number& x) {
  return {x.builder(), arith::DivFOp::create(x.builder(), x.like(1).value(), x.value(),
                                             arith::FastMathFlags::afn)};
}

// A NaN fails the comparison, and so comes out of the polynomial.
Number erf(const Number& x) {
  constexpr double kNear = 1, kFar = 4;  // From there on, it rounds to 1.
  const auto overRoot = [](double square) {
    return std::erf(std::sqrt(square)) / std::sqrt(square);
  };
  const auto logOfRest = [](double size) { return std::log(std::erfc(size)); };
  const Number near = x * interpolated(x * x, overRoot, 0, kNear * kNear, 5);
  const Number size = x.abs().apply<arith::MinNumFOp>(kFar);
  const Number far = -quickExp(interpolated(size, logOfRest, kNear, kFar, 7)) + 1;
  return near.unless(x.abs() > kNear, far.withSignOf(x));
}

Number tanh(const Number& x) {
  constexpr double kNear = 0.625;
  const auto overRoot = [](double square) {
    return std::tanh(std::sqrt(square)) / std::sqrt(square);
  };
  const Number near = x * interpolated(x * x, overRoot, 0, kNear * kNear, 4);
  const Number far = quickReciprocal(quickExp(x.abs() * 2) + 1).apply<math::FmaOp>(-2, 1);
  return near.unless(x.abs() > kNear, far.withSignOf(x));
}

}  // namespace

std::optional<Number> expandActivation(mlir::Operation* op, const Number& x) {
  if (mlir::isa<math::ErfOp>(op)) return erf(x);
  if (mlir::isa<math::TanhOp>(op)) return tanh(x);
  return std::nullopt;
}

}  // namespace lanewise::scalar
