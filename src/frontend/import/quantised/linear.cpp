#include "frontend/import/quantised/linear.h"

#include <llvm/ADT/StringExtras.h>

#include "frontend/import/product_text.h"
#include "frontend/import/quantised/quantise.h"
#include "support/spelling.h"

namespace lanewise {
namespace {

using enum ElementType;

/// Past this, a sum of products of bytes may not fit an i32.
constexpr int64_t kLongestByteSum = INT32_MAX / (128 * 128);

/// What a shorthand asks for, parsed.
struct LinearRequest {
  Quantisation weights;
  std::optional<Quantisation> lhs;
  bool isLhsGiven = false;  ///< As codes and scales.
  ElementType lhsType = F16, resultType = F16;
};

Status parseTypes(const std::string& text, LinearRequest& request) {
  request.lhsType = request.resultType = request.weights.usualLhs;
  if (text.empty()) return {};
  const std::string plain = withPlainSigns(text);
  const auto names = llvm::to_vector(llvm::split(plain, ','));
  if (names.size() > 2) {
    return badInput("--types is '{}', but with --weights it is LHS,RESULT, or one type for both",
                    text)
        .note("the scales' type is an option of the format, as in int4,scales=f32");
  }
  request.lhsType = LW_TRY(parseElementType(names.front().trim()));
  request.resultType = LW_TRY(parseElementType(names.back().trim()));
  if (request.lhsType != F16 && request.lhsType != BF16 && request.lhsType != F32) {
    return badInput("quantised weights take activations of f16, bf16 or f32, not {}",
                    nameOf(request.lhsType))
        .note("--lhs-format takes activations that are quantised already, with their scales");
  }
  if (isFloat(request.resultType)) return {};
  return badInput("a quantised product needs a float result, not {}", nameOf(request.resultType));
}

Result<LinearRequest> parseRequest(const Shorthand& shorthand) {
  LinearRequest request{LW_TRY(parseQuantisation(shorthand.weights, QuantisedRole::Weights))};
  request.isLhsGiven = !shorthand.lhsFormat.empty();
  if (request.isLhsGiven && !shorthand.quantizeLhs.empty()) {
    return badInput("--lhs-format and --quantize-lhs cannot both be given")
        .note("the first takes activations that are quantised already, and the second plain ones");
  }
  if (request.isLhsGiven)
    request.lhs = LW_TRY(parseQuantisation(shorthand.lhsFormat, QuantisedRole::GivenLhs));
  if (!shorthand.quantizeLhs.empty())
    request.lhs = LW_TRY(parseQuantisation(shorthand.quantizeLhs, QuantisedRole::ComputedLhs));
  if (request.isLhsGiven && request.weights.order == GroupOrder::Sorted) {
    return badInput("sorted weights cannot take activations that are quantised already")
        .note("--quantize-lhs quantises them once their columns are in the weights' order");
  }
  LW_TRY(parseTypes(shorthand.types, request));
  return request;
}

TextTensor valuesOf(TextFunction& function, const StoredMatrix& stored, std::string name,
                    std::string labels, ElementType type) {
  TextBody body(std::move(labels));
  return function.map(std::move(name), stored.value(body, type));
}

TextTensor gatherColumns(TextFunction& function, const TextTensor& x, const TextTensor& order) {
  TextBody body("mk");
  return function.map("gathered",
                      body.lookUp(x, function.typeOf(x), {body.index("m"), body.read(order)}));
}

}  // namespace

Status checkWeightExtents(int64_t n, int64_t k, const Quantisation& weights) {
  if (n == kDynamicExtent || k == kDynamicExtent)
    return badInput("with --weights only M may be '?', as N and K fix the weights' shapes");
  if (n == 0 || k == 0) return badInput("quantised weights need an N and a K of 1 or more");
  if (weights.isGguf() && k % weights.group != 0) {
    return badInput("K is {}, but a row of {} is made of whole blocks of {}", k, weights.name,
                    weights.group);
  }
  return {};
}

Result<std::string> quantisedLinearToMlir(int64_t m, int64_t n, int64_t k,
                                          const Shorthand& shorthand) {
  const LinearRequest request = LW_TRY(parseRequest(shorthand));
  LW_TRY(checkWeightExtents(n, k, request.weights));
  TextFunction function({{'m', m}, {'n', n}, {'k', k}});

  std::optional<StoredMatrix> activations;
  TextTensor lhs;
  if (request.lhs && request.isLhsGiven) {
    activations.emplace(function, *request.lhs, 'm').declare();
  } else {
    lhs = function.argument("input", "mk", request.lhsType);
  }
  StoredMatrix weights(function, request.weights, 'n');
  weights.declare();
  if (weights.order && request.weights.order == GroupOrder::Sorted)
    lhs = gatherColumns(function, lhs, *weights.order);
  if (request.lhs && !request.isLhsGiven)
    activations.emplace(quantiseActivations(function, lhs, *request.lhs));

  // Weights are rounded to the type of plain activations. Two quantised operands are not rounded.
  ElementType operands = request.lhsType;
  if (activations) {
    const bool areBytes = activations->hasByteValues() && weights.hasByteValues();
    operands = areBytes && k <= kLongestByteSum ? I8 : F32;
    lhs = valuesOf(function, *activations, "activations", "mk", operands);
  }
  const TextTensor rhs = valuesOf(function, weights, "weights", "nk", operands);
  const TextTensor product = contract(function, lhs, rhs, "mn", operands == I8 ? I32 : F32);

  TextBody body("mn");
  TextScalar sum = body.read(product).to(F32);
  if (activations) sum = activations->scaleSum(sum);
  sum = weights.scaleSum(sum);
  return function.finish("linear",
                         LW_TRY(finishSum(function, sum, "mn", shorthand, request.resultType)));
}

}  // namespace lanewise
