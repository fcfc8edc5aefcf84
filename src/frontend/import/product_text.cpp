#include "frontend/import/product_text.h"

#include <fmt/ranges.h>

#include <array>

#include "support/spelling.h"

namespace lanewise {
namespace {

using enum ElementType;

Result<ElementType> biasTypeOf(const Shorthand& shorthand, ElementType result) {
  if (shorthand.biasType.empty()) return result;
  const ElementType type = LW_TRY(parseElementType(shorthand.biasType));
  if (isFloat(type) && !isFloat(result))
    return badInput("a bias of {} cannot be added to a result of {}", nameOf(type), nameOf(result));
  return type;
}

/// `type`, or a wider one if the bias needs it: f32 would round an i32 bias of 2^24 + 1.
ElementType typeOfSum(ElementType type, ElementType bias) {
  if (!isFloat(type)) return bias == I64 ? I64 : type;
  return bias == F64 || bias == I32 || bias == I64 ? F64 : type;
}

}  // namespace

Result<TextScalar> activate(const TextScalar& x, const std::string& typed) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"});
  const auto index = findWord(folded(typed) == "swish" ? "silu" : typed, kNames);
  if (!index) {
    return badInput("there is no activation '{}'", typed)
        .note("the activations are {}", fmt::join(kNames, ", "));
  }
  const std::string_view name = kNames[*index];
  if (name == "relu") return x.apply(isFloat(x.type) ? "arith.maximumf" : "arith.maxsi", x.like(0));
  if (!isFloat(x.type)) return badInput("the activation {} needs a float result", name);
  if (name == "tanh") return x.apply("math.tanh");
  if (name == "silu" || name == "sigmoid") {
    const TextScalar denominator = x.apply("arith.negf").apply("math.exp") + 1;
    return (name == "silu" ? x : x.like(1)) / denominator;
  }
  const TextScalar half = x * 0.5;
  if (name == "gelu") return half * ((x * 0.7071067811865476).apply("math.erf") + 1);
  const TextScalar inner = x + x * x * x * 0.044715;
  return half * ((inner * 0.7978845608028654).apply("math.tanh") + 1);
}

TextTensor declareNumbers(TextFunction& function, std::string name, std::string labels,
                          ElementType type) {
  const bool isSigned = !isFloat(type) && type != U8 && type != I1;
  return function.argument(std::move(name), std::move(labels), type,
                           isSigned ? "lanewise.signed" : "");
}

TextTensor contract(TextFunction& function, const TextTensor& lhs, const TextTensor& rhs,
                    const std::string& labels, ElementType accumulator) {
  std::string loops = labels;
  for (const char label : lhs.labels + rhs.labels) {
    if (loops.find(label) == std::string::npos) loops += label;
  }
  TextBody body(loops);
  const TextScalar a = body.read(lhs).to(accumulator), b = body.read(rhs).to(accumulator);
  return function.reduce("product", labels, body.accumulator(accumulator) + a * b);
}

Result<TextTensor> finishSum(TextFunction& function, const TextScalar& sum,
                             const std::string& labels, const Shorthand& shorthand,
                             ElementType result) {
  ElementType type = sum.type;
  if (!isFloat(type) && isFloat(result)) type = result == F64 ? F64 : F32;
  TextScalar value = sum;
  if (shorthand.bias) {
    if (labels.empty()) return badInput("a bias needs a result with a dimension");
    const TextTensor bias =
        declareNumbers(function, "bias", {labels.back()}, LW_TRY(biasTypeOf(shorthand, result)));
    value = value.to(typeOfSum(type, bias.type));
    value = value + sum.body->read(bias).to(value.type);
    if (!isFloat(type)) type = value.type;
  }
  value = value.to(type);
  if (!shorthand.activation.empty()) value = LW_TRY(activate(value, shorthand.activation));
  return function.map("result", value.to(result));
}

}  // namespace lanewise
