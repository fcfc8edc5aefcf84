#include "frontend/import/attention/softmax_text.h"

#include <cmath>

namespace lanewise {

using enum ElementType;

TextTensor SoftmaxText::product(std::string name, const std::string& labels, char along,
                                const Element& lhs, const Element& rhs) {
  TextBody body(labels + along);
  const TextScalar left = lhs(body).to(F32), right = rhs(body).to(F32);
  return function_.reduce(std::move(name), labels, body.accumulator(F32) + left * right);
}

TextTensor SoftmaxText::alongKeys(std::string name, const TextTensor& terms, std::string_view op,
                                  double start) {
  TextBody body("bhqk");
  return function_.reduce(std::move(name), "bhq", body.read(terms).apply(op, body.accumulator(F32)),
                          start);
}

std::string SoftmaxText::kvHead() const {
  const int64_t group = fields_.heads / fields_.kvHeads;
  return group == 1 ? "h" : fmt::format("h floordiv {}", group);
}

TextScalar SoftmaxText::scaled(const TextScalar& sum) const {
  if (!fields_.softcap) return sum * fields_.scale;
  return (sum * (fields_.scale / *fields_.softcap)).apply("math.tanh") * *fields_.softcap;
}

TextScalar SoftmaxText::hiddenUnless(const TextScalar& isSeen, const TextScalar& score) {
  return isSeen.select(score, score.like(-HUGE_VAL));
}

TextScalar SoftmaxText::banded(TextScalar score, const TextScalar& own) const {
  const TextScalar key = score.body->index("k");
  score = hiddenUnless(key.is("sle", own), score);
  if (!fields_.window) return score;
  return hiddenUnless(key.is("sgt", own - static_cast<double>(*fields_.window)), score);
}

std::vector<TextTensor> SoftmaxText::attend(const TextTensor& scores, const Element& value) {
  std::optional<TextTensor> sinks;
  if (fields_.sinks) sinks = function_.argument("sinks", "h", *fields_.sinks);
  TextTensor top = alongKeys("top", scores, "arith.maximumf", -HUGE_VAL);
  if (sinks) {
    top = function_.each("top_with_sink", "bhq", [&](TextBody& at) {
      const TextScalar greatest = at.read(top);
      return greatest.apply("arith.maximumf", at.read(*sinks).to(F32));
    });
  }
  const auto powerOf = [&](const TextScalar& x) {
    return (x - x.body->read(top)).apply("math.exp");
  };
  const auto unlessMasked = [&](const TextScalar& x, double otherwise) {
    const TextScalar isMasked = x.body->read(top).is("oeq", -HUGE_VAL);
    return isMasked.select(x.like(otherwise), x);
  };
  const TextTensor powers =
      function_.each("powers", "bhqk", [&](TextBody& at) { return powerOf(at.read(scores)); });
  TextTensor total = alongKeys("total", powers, "arith.addf", 0);
  if (sinks) {
    total = function_.each("total_with_sink", "bhq", [&](TextBody& at) {
      const TextScalar own = powerOf(at.read(*sinks).to(F32));
      return at.read(total) + own;
    });
  }
  const TextTensor weights = function_.each("weights", "bhqk", [&](TextBody& at) {
    const TextScalar power = at.read(powers);
    return unlessMasked(power / at.read(total), 0);
  });
  const TextTensor sums =
      product("sums", "bhqn", 'k', [&](TextBody& at) { return at.read(weights); }, value);
  std::vector results = {function_.each(
      "result", "bhqn", [&](TextBody& at) { return at.read(sums).to(fields_.result); })};
  if (!fields_.lse) return results;
  results.push_back(function_.each("lse", "bhq", [&](TextBody& at) {
    const TextScalar logarithm = at.read(total).apply("math.log");
    return unlessMasked(at.read(top) + logarithm, -HUGE_VAL);
  }));
  return results;
}

}  // namespace lanewise
