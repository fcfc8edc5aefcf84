#include "frontend/import/quantised/quantise.h"

#include <cmath>

namespace lanewise {
namespace {

using enum ElementType;

constexpr double kLargestFp4 = 6;
/// A group of zeros is scaled as if this were its largest magnitude, so that nothing divides by
/// zero.
constexpr double kLeastMagnitude = 1e-10;
constexpr double kLeastE4M3 = 0x1p-9, kLeastF16 = 0x1p-24;

TextScalar atLeast(const TextScalar& x, double least) {
  return x.apply("arith.maximumf", x.like(least));
}

TextScalar atMost(const TextScalar& x, double most) {
  return x.apply("arith.minimumf", x.like(most));
}

double largestCode(const Quantisation& how) {
  if (how.isFp4()) return kLargestFp4;
  return how.storage == I8 ? INT8_MAX : infoOf(how.storage).largest;
}

/// The code of the nearest fp4 value, or of the even one between two. Those values step by a half
/// up to 2, by one up to 4, and then by two.
TextScalar nearestFp4(const TextScalar& x) {
  const TextScalar magnitude = x.apply("math.absf");
  const TextScalar isFine = magnitude.is("olt", 2), isMiddling = magnitude.is("olt", 4);
  const auto byRange = [&](double fine, double middling, double coarse) {
    const TextScalar upper = isMiddling.select(x.like(middling), x.like(coarse));
    return isFine.select(x.like(fine), upper);
  };
  const TextScalar steps = (magnitude * byRange(2, 1, 0.5)).apply("math.roundeven");
  // A NaN takes the largest code. Its group's scale is NaN too.
  const TextScalar code = (steps + byRange(0, 2, 4)).apply("arith.minnumf", x.like(7)).to(I32);
  return x.is("olt", 0).select(code + 8, code);
}

/// The OCP MX rule: the power of two that gives the largest magnitude the largest code's exponent.
TextScalar sharedExponent(const TextScalar& largest, const Quantisation& how) {
  const TextScalar field = (largest.as(I32) >> 23) & 255;
  const TextScalar lowered = field - std::ilogb(largestCode(how));
  const TextScalar finite = lowered.apply("arith.maxsi", field.like(0));
  return field.is("eq", 255).select(field, finite).to(U8);
}

class ActivationQuantiser {
 public:
  ActivationQuantiser(TextFunction& function, const Quantisation& how)
      : function_(function), how_(how), stored_(function, how, 'm') {}

  StoredMatrix quantise(const TextTensor& x) {
    stored_.declareGlobalScale();
    const int64_t k = function_.extentOf('k'), group = std::min(how_.group, k);
    std::optional<TextTensor> runs;
    if (!how_.isStatic) runs = function_.inRuns("groups", x, group);
    stored_.scales = runs ? scalesOf(*runs)
                          : function_.argument("input_scale", {function_.newLabel(1)}, how_.scales);
    if (how_.isFp4()) {
      stored_.codes = fp4CodesOf(x);
    } else if (runs && k % group == 0) {
      // In the shape that the scales were found in, the codes share their launch.
      const std::string start = fmt::format("({} * {})", runs->labels[1], group);
      stored_.codes = function_.joinRuns("input_codes", byteCodesOf("coded", *runs, start), 'k');
    } else {
      stored_.codes = byteCodesOf("input_codes", x, "k");
    }
    return stored_;
  }

 private:
  /// NVFP4's values are first brought into the range that its scales can cover.
  TextScalar inGlobalRange(const TextScalar& x) const {
    if (!stored_.globalScale) return x;
    return how_.modelOpt ? x / x.body->read(*stored_.globalScale)
                         : x * x.body->read(*stored_.globalScale, "0");
  }

  TextScalar scaleFor(const TextScalar& largest) const {
    if (how_.scales == U8) return sharedExponent(largest, how_);
    const TextScalar scale = inGlobalRange(atLeast(largest, kLeastMagnitude) / largestCode(how_));
    if (how_.scales == F32 || how_.scales == BF16) return scale.to(how_.scales);
    const TextScalar positive = atLeast(scale, how_.scales == F16 ? kLeastF16 : kLeastE4M3);
    return atMost(positive, infoOf(how_.scales).largest).to(how_.scales);
  }

  TextTensor scalesOf(const TextTensor& runs) {
    TextBody search(runs.labels);
    const TextScalar magnitude = search.read(runs).to(F32).apply("math.absf");
    const TextTensor largest =
        function_.reduce("largest", runs.labels.substr(0, 2),
                         search.accumulator(F32).apply("arith.maximumf", magnitude));
    TextBody body(largest.labels);
    return function_.map("input_scale", scaleFor(body.read(largest)));
  }

  TextTensor byteCodesOf(const std::string& name, const TextTensor& x, std::string_view k) {
    TextBody body(x.labels);
    const TextScalar value = body.read(x).to(F32);
    TextScalar code = value / stored_.scaleAt(body, k);
    const double most = largestCode(how_);
    if (how_.storage == I8) {
      // An integer cannot be NaN, and these two ops turn one into a bound.
      code = code.apply("math.roundeven").apply("arith.maxnumf", code.like(INT8_MIN));
      code = code.apply("arith.minnumf", code.like(most));
    } else {
      code = atMost(atLeast(code, -most), most);
    }
    return function_.map(name, code.to(how_.storage));
  }

  /// Two to a byte, the first in the low nibble.
  TextTensor fp4CodesOf(const TextTensor& x) {
    const TextTensor each = function_.each("input_nibbles", "mk", [&](TextBody& at) {
      const TextScalar value = inGlobalRange(at.read(x).to(F32));
      return nearestFp4(value / stored_.scaleAt(at, "k")).to(U8);
    });
    const TextTensor pairs = function_.inRuns("pairs", each, 2);
    const char pair = pairs.labels[1];
    TextBody body({'m', pair});
    const auto code = [&](int which) {
      return body.read(pairs, fmt::format("m, {}, {}", pair, which)).to(I32);
    };
    const TextScalar low = code(0), high = code(1);
    return function_.map("input_codes", (low | high << 4).to(U8));
  }

  TextFunction& function_;
  Quantisation how_;
  StoredMatrix stored_;
};

}  // namespace

StoredMatrix quantiseActivations(TextFunction& function, const TextTensor& x,
                                 const Quantisation& how) {
  return ActivationQuantiser(function, how).quantise(x);
}

}  // namespace lanewise
