#include "frontend/import/shorthand.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <vector>

#include "frontend/import/attention/shorthand.h"
#include "frontend/import/experts/shorthand.h"
#include "frontend/import/field_reader.h"
#include "frontend/import/product_text.h"
#include "frontend/import/quantised/linear.h"
#include "frontend/limits.h"
#include "support/element_type.h"
#include "support/spelling.h"

namespace lanewise {
namespace {

using enum ElementType;

/// What may stand between a size's extents.
constexpr std::string_view kTimes = "xX*";

/// Sizes are einsums too. Each letter is one loop.
struct Einsum {
  std::string lhs, rhs, result;
  std::map<char, int64_t> extents;
};

struct Types {
  ElementType lhs, rhs, result, accumulator;
};

bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string withoutSpaces(std::string_view text) {
  std::string kept = withPlainSigns(text);
  std::erase(kept, ' ');
  return kept;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts(1);
  for (const char c : withoutSpaces(text)) {
    if (separators.find(c) == std::string_view::npos) {
      parts.back() += c;
    } else {
      parts.emplace_back();
    }
  }
  return parts;
}

Result<int64_t> parseExtent(const std::string& text, std::string_view what) {
  if (text == "?") return kDynamicExtent;
  if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) {
    return badInput("{} is '{}', which is neither a whole number nor '?'", what, text);
  }
  int64_t value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || value > kMaxAxisExtent) {
    return badInput("{} is {}, past the limit of {}", what, text, kMaxAxisExtent);
  }
  return value;
}

Result<std::string> parseOrder(const std::string& given, std::string_view flag, std::string usual) {
  if (given.empty()) return usual;
  const std::string transposed(usual.rbegin(), usual.rend());
  if (std::string order = folded(given); order == usual || order == transposed) return order;
  return badInput("{} is '{}', but must be {} or {}", flag, given, usual, transposed);
}

Result<Einsum> parseSize(const Shorthand& shorthand) {
  const auto parts = split(shorthand.problem, kTimes);
  if (parts.size() != 3) {
    return badInput("the size '{}' must have three extents, MxNxK", shorthand.problem)
        .note("a batch is given with --batch");
  }
  if (!shorthand.sizes.empty()) return badInput("--size applies only to an einsum");
  Einsum einsum{LW_TRY(parseOrder(shorthand.lhs, "--lhs", "mk")),
                LW_TRY(parseOrder(shorthand.rhs, "--rhs", "kn")), "mn"};
  einsum.extents['m'] = LW_TRY(parseExtent(parts[0], "M"));
  einsum.extents['n'] = LW_TRY(parseExtent(parts[1], "N"));
  einsum.extents['k'] = LW_TRY(parseExtent(parts[2], "K"));
  if (!shorthand.batch.empty()) {
    einsum.extents['b'] = LW_TRY(parseExtent(withoutSpaces(shorthand.batch), "--batch"));
    for (std::string* labels : {&einsum.lhs, &einsum.rhs, &einsum.result}) labels->insert(0, "b");
  }
  return einsum;
}

Result<Einsum> parseLabels(const std::string& text) {
  const size_t arrow = text.find("->");
  const auto operands = split(text.substr(0, arrow), ",");
  if (operands.size() != 2) {
    return badInput("the einsum '{}' must have two operands, not {}", text, operands.size());
  }
  Einsum einsum{operands[0], operands[1]};
  const std::string inputs = einsum.lhs + einsum.rhs;
  if (arrow != std::string::npos) {
    einsum.result = text.substr(arrow + 2);
  } else {
    // NumPy's rule: the letters that appear once, in order.
    for (const char label : std::set(inputs.begin(), inputs.end())) {
      if (std::ranges::count(inputs, label) == 1) einsum.result += label;
    }
  }
  for (const std::string& labels : {einsum.lhs, einsum.rhs, einsum.result}) {
    if (!std::ranges::all_of(labels, isLetter)) {
      return badInput("'{}' in the einsum must be letters, one for each dimension", labels);
    }
    if (labels.size() > kMaxRank) {
      return badInput("'{}' has rank {}, past the limit of {}", labels, labels.size(), kMaxRank);
    }
  }
  for (const char label : einsum.result) {
    if (inputs.find(label) == std::string::npos) {
      return badInput("'{}' is in the einsum's result, but in neither operand", label);
    }
    if (std::ranges::count(einsum.result, label) > 1) {
      return badInput("'{}' is in the einsum's result more than once", label);
    }
  }
  return einsum;
}

Result<Einsum> parseEinsum(const Shorthand& shorthand) {
  if (!shorthand.lhs.empty() || !shorthand.rhs.empty() || !shorthand.batch.empty()) {
    return badInput("--lhs, --rhs and --batch apply only to a size, MxNxK")
        .note("an einsum's letters already give the order of its dimensions");
  }
  Einsum einsum = LW_TRY(parseLabels(withoutSpaces(shorthand.problem)));
  const std::string inputs = einsum.lhs + einsum.rhs;
  for (const std::string& entry : split(shorthand.sizes, ",")) {
    if (entry.empty()) continue;
    if (entry.size() < 2 || entry[1] != '=') {
      return badInput("'{}' in --size must be a letter, '=' and an extent", entry);
    }
    const std::string label = entry.substr(0, 1);
    if (inputs.find(label) == std::string::npos) {
      return badInput("--size names '{}', which is not in the einsum", label);
    }
    if (!einsum.extents.emplace(label[0], LW_TRY(parseExtent(entry.substr(2), label))).second) {
      return badInput("--size names '{}' more than once", label);
    }
  }
  for (const char label : inputs) {
    if (!einsum.extents.contains(label)) {
      return badInput("the einsum's '{}' has no extent", label)
          .note("give one with --size, such as {0}=128 or {0}=?", label);
    }
  }
  return einsum;
}

Result<Types> parseTypes(const std::string& text) {
  const auto names = split(text.empty() ? "f16,f16,f32" : text, ",");
  if (names.size() != 3) {
    return badInput("--types is '{}', but must be three types, LHS,RHS,RESULT", text);
  }
  Types types{LW_TRY(parseElementType(names[0])), LW_TRY(parseElementType(names[1])),
              LW_TRY(parseElementType(names[2]))};
  const auto anOperandIs = [&](ElementType type) { return types.lhs == type || types.rhs == type; };
  if (types.result == I1) return badInput("a sum cannot be stored as i1");
  if (!isFloat(types.lhs) && !isFloat(types.rhs)) {
    types.accumulator = anOperandIs(I64) || types.result == I64 ? I64 : I32;
    return types;
  }
  if (!isFloat(types.result)) {
    return badInput("a product of {} and {} needs a float result, not {}", names[0], names[1],
                    names[2]);
  }
  if (anOperandIs(I64)) return badInput("no float type holds every i64 exactly");
  types.accumulator = anOperandIs(F64) || anOperandIs(I32) || types.result == F64 ? F64 : F32;
  return types;
}

Result<std::string> einsumToMlir(std::string_view name, const Einsum& einsum,
                                 const Shorthand& shorthand) {
  const Types types = LW_TRY(parseTypes(shorthand.types));
  TextFunction function(einsum.extents);
  const TextTensor lhs = declareNumbers(function, "lhs", einsum.lhs, types.lhs);
  const TextTensor rhs = declareNumbers(function, "rhs", einsum.rhs, types.rhs);
  TextTensor result = contract(function, lhs, rhs, einsum.result, types.accumulator);
  if (shorthand.bias || !shorthand.activation.empty() || types.result != types.accumulator) {
    TextBody body(einsum.result);
    result = LW_TRY(finishSum(function, body.read(result), einsum.result, shorthand, types.result));
  }
  return function.finish(name, result);
}

Result<std::string> quantisedToMlir(const Shorthand& shorthand, bool isEinsum) {
  if (shorthand.weights.empty())
    return badInput("quantised activations need quantised weights: give --weights too");
  if (isEinsum) return badInput("--weights applies only to a size, MxNxK");
  if (!shorthand.lhs.empty() || !shorthand.rhs.empty() || !shorthand.batch.empty()) {
    return badInput("--lhs, --rhs and --batch do not go with --weights")
        .note("the format says how the weights are stored, and a batch is more rows, in M");
  }
  const auto extents = LW_TRY(parseSize(shorthand)).extents;
  return quantisedLinearToMlir(extents.at('m'), extents.at('n'), extents.at('k'), shorthand);
}

Result<std::string> fieldsToMlir(std::string_view kind, const std::string& problem,
                                 Shorthand options) {
  options.problem.clear();
  const bool hasExperts = !kind.ends_with("attention");
  const std::string weights = hasExperts ? std::exchange(options.weights, "") : "";
  const std::string activation = kind == "moe" ? std::exchange(options.activation, "") : "";
  if (options != Shorthand()) {
    return badInput("{} takes none of the options of a product{}", kind,
                    kind == "moe" ? " but --weights and --activation"
                    : hasExperts  ? " but --weights"
                                  : "")
        .note("its own are part of the word, as type=bf16 is");
  }
  if (!hasExperts) return attentionToMlir(problem);
  return kind == "moe" ? moeToMlir(problem, weights, activation) : groupedToMlir(problem, weights);
}

bool looksLikeEinsum(std::string_view problem) {
  return problem.find("->") != std::string_view::npos ||
         (problem.find(',') != std::string_view::npos &&
          problem.find_first_of("./") == std::string_view::npos);
}

}  // namespace

bool looksLikeShorthand(std::string_view typed) {
  const std::string problem = withoutSpaces(typed);
  if (!FieldReader::kindOf(problem).empty() || looksLikeEinsum(problem)) return true;
  return problem.find_first_of("0123456789?") <= 1 &&
         problem.find_first_of(kTimes) != std::string_view::npos &&
         problem.find('/') == std::string_view::npos && problem.find(".mlir") == std::string::npos;
}

Result<std::string> shorthandToMlir(const Shorthand& shorthand) {
  const std::string problem = withoutSpaces(shorthand.problem);
  if (const std::string_view kind = FieldReader::kindOf(problem); !kind.empty())
    return fieldsToMlir(kind, problem, shorthand);
  const bool isEinsum = looksLikeEinsum(problem);
  if (!shorthand.weights.empty() || !shorthand.lhsFormat.empty() || !shorthand.quantizeLhs.empty())
    return quantisedToMlir(shorthand, isEinsum);
  if (isEinsum) return einsumToMlir("einsum", LW_TRY(parseEinsum(shorthand)), shorthand);
  return einsumToMlir("matmul", LW_TRY(parseSize(shorthand)), shorthand);
}

}  // namespace lanewise
