// The rows are in order already, and `offsets` has each group's end. Group g is given the blocks
// from `start / block + g` on, which always leaves it enough. With blocks of 4:
//
//   offsets          5 6      10
//   rows      0123 4   5 6789
//   blocks    0    1   2 3
#include <fmt/ranges.h>

#include "frontend/import/experts/blocks.h"
#include "frontend/import/experts/shorthand.h"
#include "frontend/import/field_reader.h"
#include "frontend/import/product_text.h"

namespace lanewise {
namespace {

using enum ElementType;

struct GroupedFields {
  /// `rows` is the extent that the offsets cut, of m and n, and `columns` the other.
  int64_t rows = 0, columns = 1, k = 1, groups = 1, block = 1;
  std::string cut;
  ExpertWeights weights;
  ElementType result = F16;
};

TextScalar startOf(TextFunction& function, const TextTensor& offsets, const TextScalar& group) {
  const TextScalar end = function.lookUp(offsets, {function.within(group - 1, 'e')});
  return group.is("sgt", 0).select(end, end.like(0));
}

Result<std::string> oneOf(FieldReader& reader, const std::string& name,
                          std::initializer_list<std::string_view> words) {
  std::string word = reader.text(name).value_or(std::string(*words.begin()));
  if (std::ranges::count(words, word) > 0) return word;
  return badInput("{} must be one of {}, not '{}'", name, fmt::join(words, ", "), word);
}

Result<GroupedFields> parse(std::string_view problem, const std::string& format) {
  constexpr int64_t kUsualRows = 128;
  FieldReader reader = LW_TRY(FieldReader::of(problem));
  GroupedFields fields{.cut = LW_TRY(oneOf(reader, "cut", {"m", "n", "k"}))};
  fields.rows = LW_TRY(reader.extent("m", std::nullopt, fields.cut == "m"));
  fields.columns = LW_TRY(reader.extent("n", std::nullopt, fields.cut == "n"));
  if (fields.cut == "n") std::swap(fields.rows, fields.columns);
  fields.k = LW_TRY(reader.extent("k", std::nullopt, fields.cut == "k"));
  fields.groups = LW_TRY(reader.extent("groups", std::nullopt));
  const int64_t expected = LW_TRY(reader.extent(
      "expect", fields.rows == kDynamicExtent ? kUsualRows * fields.groups : fields.rows));
  fields.block = LW_TRY(reader.extent("block", usualBlock(double(expected) / fields.groups)));

  ExpertWeights& weights = fields.weights;
  weights = {fields.cut == "n" ? "a" : "b", F16, LW_TRY(parseExpertFormat(format))};
  if (weights.quantisation && fields.cut != "m") return badInput("--weights needs cut=m");
  weights.type = LW_TRY(reader.type("type", 16))
                     .value_or(weights.quantisation ? weights.quantisation->usualLhs : F16);
  fields.result = LW_TRY(reader.type("result", 16)).value_or(weights.type);
  if (!weights.quantisation && fields.cut == "m")
    weights.isKByN = LW_TRY(oneOf(reader, "rhs", {"kn", "nk"})) == "kn";
  LW_TRY(reader.finish());
  return fields;
}

/// Where the offsets cut k, each group is a batch in which both operands are zero outside its part.
std::string alongK(const GroupedFields& fields) {
  TextFunction function(
      {{'e', fields.groups}, {'m', fields.rows}, {'n', fields.columns}, {'k', fields.k}});
  const TextTensor a = function.argument("a", "mk", fields.weights.type);
  const TextTensor b = function.argument("b", "kn", fields.weights.type);
  const TextTensor offsets = function.argument("offsets", "e", I32);
  const auto masked = [&](const TextTensor& operand) {
    return function.each(operand.name + "_masked", "e" + operand.labels, [&](TextBody& at) {
      const TextScalar start = startOf(function, offsets, at.index("e")), k = at.index("k");
      const TextScalar isAfter = k.is("sge", start), value = at.read(operand);
      return (isAfter & k.is("slt", at.read(offsets))).select(value, value.like(0));
    });
  };
  const TextTensor lhs = masked(a), rhs = masked(b);
  const TextTensor sums = contract(function, lhs, rhs, "emn", F32);
  return function.finish("grouped_matmul", function.each("result", "emn", [&](TextBody& at) {
    return at.read(sums).to(fields.result);
  }));
}

/// Where the offsets cut n, it writes the transposed product. Its labels are r for the rows, and
/// those of blocks.h.
class GroupedWriter {
 public:
  explicit GroupedWriter(const GroupedFields& fields)
      : fields_(fields),
        function_({{'r', fields.rows},
                   {'e', fields.groups},
                   {'b', fields.rows / fields.block + fields.groups},
                   {'m', fields.block},
                   {'n', fields.columns},
                   {'k', fields.k}}) {}

  Result<std::string> write() {
    const bool isTurned = fields_.cut == "n";
    const TextTensor given =
        function_.argument(isTurned ? "b" : "a", isTurned ? "kr" : "rk", fields_.weights.type);
    offsets_ = function_.argument("offsets", "e", I32);
    if (fields_.rows == kDynamicExtent)
      function_.derive('b', fmt::format("r floordiv {} + e", fields_.block), "re");

    const TextTensor group = groupOf("group", 'b');
    const TextTensor first = function_.each("first_row", "b", [&](TextBody& at) {
      const TextScalar own = at.read(group), start = startOf(function_, offsets_, own),
                       block = at.index("b");
      return start + (block - firstBlock(own, start)) * static_cast<double>(fields_.block);
    });
    const TextTensor isUsed = function_.each("is_used", "b", [&](TextBody& at) {
      const TextScalar end = function_.lookUp(offsets_, {at.read(group)});
      return at.read(first).is("slt", end);
    });
    const TextTensor rows = function_.each("rows", "bmk", [&](TextBody& at) {
      const TextScalar start = at.read(first), row = function_.within(start + at.index("m"), 'r');
      const TextScalar k = at.index("k");
      return isTurned ? function_.lookUp(given, {k, row}) : function_.lookUp(given, {row, k});
    });
    const TextTensor product =
        LW_TRY(multiplyBlocks(function_, rows, fields_.weights, {group, isUsed}, fields_.result));
    if (isTurned) function_.putLast(given);
    function_.putLast(offsets_);
    return function_.finish("grouped_matmul", byRow(product));
  }

 private:
  [[nodiscard]] TextScalar firstBlock(const TextScalar& group, const TextScalar& start) const {
    return quotient(start, fields_.block) + group;
  }

  /// For each block or row, how many groups end at or before it: the number of its own.
  TextTensor groupOf(const std::string& name, char label) {
    const TextTensor count = function_.sum(name + "_count", {label}, 'e', [&](TextBody& at) {
      const TextScalar end = at.read(offsets_);
      const TextScalar next = label == 'b' ? firstBlock(at.index("e + 1"), end) : end;
      return next.is("sle", at.index({&label, 1})).to(I32);
    });
    return function_.each(name, {label},
                          [&](TextBody& at) { return function_.within(at.read(count), 'e'); });
  }

  /// Takes each row from its block. One that is past the last group gets zeros.
  TextTensor byRow(const TextTensor& product) {
    const TextTensor owner = groupOf("owner", 'r');
    const TextTensor slot = function_.each("slot", "r", [&](TextBody& at) {
      const TextScalar group = at.read(owner), start = startOf(function_, offsets_, group),
                       row = at.index("r");
      const TextScalar first = firstBlock(group, start) * static_cast<double>(fields_.block);
      const TextScalar own = first + (row - start);
      return row.is("slt", function_.lookUp(offsets_, {group})).select(own, own.like(-1));
    });
    return function_.each("result", fields_.cut == "n" ? "nr" : "rn", [&](TextBody& at) {
      const TextScalar own = at.read(slot), found = takeSlot(function_, product, own);
      return own.is("sge", 0).select(found, found.like(0));
    });
  }

  const GroupedFields& fields_;
  TextFunction function_;
  TextTensor offsets_;
};

}  // namespace

Result<std::string> groupedToMlir(std::string_view problem, const std::string& weights) {
  const GroupedFields fields = LW_TRY(parse(problem, weights));
  if (fields.cut == "k") return alongK(fields);
  return GroupedWriter(fields).write();
}

}  // namespace lanewise
