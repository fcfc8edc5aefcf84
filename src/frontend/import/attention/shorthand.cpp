#include "frontend/import/attention/shorthand.h"

#include <fmt/ranges.h>

#include "frontend/import/attention/paged_text.h"
#include "frontend/import/attention/softmax_text.h"

namespace lanewise {
namespace {

using enum ElementType;

std::string denseText(const AttentionFields& fields) {
  TextFunction function({{'b', fields.batch},
                         {'h', fields.heads},
                         {'g', fields.kvHeads},
                         {'q', fields.queries},
                         {'k', fields.keys},
                         {'d', fields.size},
                         {'n', fields.valueSize}});
  SoftmaxText softmax(function, fields);
  const auto operand = [&](const std::string& name, std::string labels, ElementType type) {
    if (fields.lengthFirst.find(name[0]) != std::string::npos) std::swap(labels[1], labels[2]);
    std::vector<std::string> indices;
    for (const char label : labels)
      indices.push_back(label == 'g' ? softmax.kvHead() : std::string{label});
    return [tensor = function.argument(name, labels, type),
            index = fmt::to_string(fmt::join(indices, ", "))](TextBody& at) {
      return at.read(tensor, index);
    };
  };
  const auto query = operand("query", "bhqd", fields.type);
  const auto key = operand("key", "bgkd", fields.cache);
  const auto value = operand("value", "bgkn", fields.cache);
  const TextTensor products = softmax.product("products", "bhqk", 'd', query, key);

  TextBody at("bhqk");
  TextScalar score = softmax.scaled(at.read(products));
  if (fields.mask) {
    const TextScalar mask = at.read(function.argument("mask", fields.maskAxes, *fields.mask));
    score = mask.type == I1 ? SoftmaxText::hiddenUnless(mask, score) : score + mask.to(F32);
  }
  if (fields.causal || fields.window) {
    const TextScalar keys = function.extent(at, 'k'), queries = function.extent(at, 'q');
    score = softmax.banded(score, at.index("q") + (keys - queries));
  }
  return function.finish("attention", softmax.attend(function.map("scores", score), value));
}

}  // namespace

Result<std::string> attentionToMlir(std::string_view problem) {
  const AttentionFields fields = LW_TRY(parseAttentionFields(problem));
  return fields.isPaged ? pagedText(fields) : denseText(fields);
}

}  // namespace lanewise
