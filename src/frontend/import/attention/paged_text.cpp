// The tokens are cut into blocks that each belong to one sequence, and a block is then a batch of
// ordinary attention. Only the device knows where sequences start, so sequence s is given the
// blocks from `start / block + s` on, which always leaves it enough. With blocks of 4:
//
//   starts            0        5 6
//   tokens            0123 4   5    6789
//   blocks            0    1   2    3
//
// A block that is left over sees no key, and costs next to nothing.
#include "frontend/import/attention/paged_text.h"

#include <algorithm>
#include <cmath>

#include "frontend/import/attention/softmax_text.h"

namespace lanewise {
namespace {

using enum ElementType;

/// Its labels are t for tokens, s for sequences, w for a row of the table, p for pages and z for
/// their slots, and g for the caches' heads. The others are `SoftmaxText`'s, with b for blocks.
class PagedWriter {
 public:
  explicit PagedWriter(const AttentionFields& fields)
      : fields_(fields), function_(extentsOf(fields)), softmax_(function_, fields) {}

  std::string write() {
    declareArguments();
    describeBlocks();
    const TextTensor queries = gatherQueries();
    const TextTensor keys = gather("keys", keyCache_), values = gather("values", valueCache_);
    const auto shared = [&](const TextTensor& tensor) {
      return [&](TextBody& at) {
        return at.read(tensor,
                       fmt::format("b, {}, k, {}", softmax_.kvHead(), tensor.labels.back()));
      };
    };
    const TextTensor products = softmax_.product(
        "products", "bhqk", 'd', [&](TextBody& at) { return at.read(queries); }, shared(keys));
    const TextTensor scores = function_.each("scores", "bhqk", [&](TextBody& at) {
      TextScalar score = softmax_.scaled(at.read(products));
      const TextScalar key = at.index("k");
      score = SoftmaxText::hiddenUnless(key.is("slt", at.read(end_)), score);
      if (!isCausal()) return score;
      const TextScalar place = at.read(place_);
      return softmax_.banded(score, place + at.index("q"));
    });
    return function_.finish("paged_attention", byToken(softmax_.attend(scores, shared(values))));
  }

 private:
  static std::map<char, int64_t> extentsOf(const AttentionFields& fields) {
    const auto unlessDynamic = [](std::initializer_list<int64_t> parts, int64_t extent) {
      return std::ranges::count(parts, kDynamicExtent) > 0 ? kDynamicExtent : extent;
    };
    const int64_t tokens = fields.queries, sequences = fields.batch;
    const int64_t blocks =
        fields.block == 1 ? tokens
                          : unlessDynamic({tokens, sequences}, tokens / fields.block + sequences);
    return {{'t', tokens},
            {'s', sequences},
            {'u', unlessDynamic({sequences}, sequences + 1)},
            {'w', fields.tableWidth},
            {'p', fields.pages},
            {'z', fields.pageSize},
            {'k', unlessDynamic({fields.tableWidth}, fields.tableWidth * fields.pageSize)},
            {'b', blocks},
            {'q', fields.block},
            {'h', fields.heads},
            {'g', fields.kvHeads},
            {'d', fields.size},
            {'n', fields.valueSize}};
  }

  [[nodiscard]] bool isCausal() const { return fields_.causal || fields_.window; }

  void declareArguments() {
    query_ = function_.argument("query", "thd", fields_.type);
    keyCache_ = function_.argument("key_cache", "pzgd", fields_.cache);
    valueCache_ = function_.argument("value_cache", "pzgn", fields_.cache);
    table_ = function_.argument("block_table", "sw", I32);
    starts_ = function_.argument("query_starts", "u", I32);
    lengths_ = function_.argument("kv_lengths", "s", I32);
    if (function_.extentOf('k') == kDynamicExtent)
      function_.derive('k', fmt::format("w * {}", fields_.pageSize), "w");
    if (function_.extentOf('b') != kDynamicExtent) return;
    if (fields_.block == 1) {
      function_.derive('b', "t", "t");
    } else {
      function_.derive('b', fmt::format("t floordiv {} + s", fields_.block), "ts");
    }
  }

  /// The first block of the sequence that starts at a token.
  [[nodiscard]] TextScalar firstBlock(const TextScalar& sequence, const TextScalar& start) const {
    return fields_.block == 1 ? start : quotient(start, fields_.block) + sequence;
  }

  /// How many sequences end at or before each block, which is the number of its own. Where blocks
  /// are not tokens, one launch counts for both: x is twice a block, or twice a token and one.
  void countSequences() {
    if (function_.extentOf('b') == kDynamicExtent && fields_.block > 1) {
      function_.derive('x', "2 * (t + s)", "ts");
    } else if (fields_.block > 1) {
      function_.setExtent('x', 2 * (fields_.queries + fields_.batch));
    }
    ended_ = function_.sum("ended", fields_.block > 1 ? "x" : "b", 's', [&](TextBody& at) {
      at.read(lengths_);  // It gives the loop its extent.
      const TextScalar token = at.read(starts_, "s + 1");
      if (fields_.block == 1) return token.is("sle", at.index("b")).to(I32);
      const TextScalar block = firstBlock(at.index("s + 1"), token);
      const TextScalar next = at.index("x mod 2").is("eq", 0).select(block, token);
      return next.is("sle", at.index("x floordiv 2")).to(I32);
    });
  }

  /// Of each block or token.
  TextTensor sequenceOf(const std::string& name, const std::string& label) {
    const std::string place = fields_.block == 1 ? "b" : label == "b" ? "2 * b" : "2 * t + 1";
    return function_.each(
        name, label, [&](TextBody& at) { return function_.within(at.read(ended_, place), 's'); });
  }

  void describeBlocks() {
    const auto block = static_cast<double>(fields_.block);
    countSequences();
    sequence_ = sequenceOf("sequence", "b");
    first_ = function_.each("first_token", "b", [&](TextBody& at) {
      const TextScalar sequence = at.read(sequence_), start = function_.lookUp(starts_, {sequence});
      const TextScalar own = at.index("b");
      return start + (own - firstBlock(sequence, start)) * block;
    });
    // The queries from a block's first to its sequence's last.
    const auto remaining = [&](TextBody& at) {
      const TextScalar end = function_.lookUp(starts_, {at.read(sequence_) + 1});
      return end - at.read(first_);
    };
    place_ = function_.each("place", "b", [&](TextBody& at) {
      const TextScalar length = function_.lookUp(lengths_, {at.read(sequence_)});
      return length - remaining(at);
    });
    end_ = function_.each("end", "b", [&](TextBody& at) {
      TextScalar end = function_.lookUp(lengths_, {at.read(sequence_)});
      if (isCausal()) end = lesser(end, at.read(place_) + block);
      const TextScalar isUsed = remaining(at).is("sgt", 0);
      return isUsed.select(end, end.like(0));
    });
  }

  TextTensor gatherQueries() {
    return function_.each("queries", "bhqd", [&](TextBody& at) {
      if (fields_.block == 1) return at.read(query_, "b, h, d");
      const TextScalar first = at.read(first_);
      return function_.lookUp(
          query_, {function_.within(first + at.index("q"), 't'), at.index("h"), at.index("d")});
    });
  }

  /// A key that no query of the block sees stands for the nearest that one does. Its own slot may
  /// hold a NaN, which a weight of zero would not hide, and its page may have been given away.
  TextTensor gather(std::string name, const TextTensor& cache) {
    const char column = cache.labels.back();
    return function_.each(std::move(name), std::string("bgk") + column, [&](TextBody& at) {
      TextScalar key = at.index("k");
      if (fields_.window)
        key = greater(key, at.read(place_) - static_cast<double>(*fields_.window - 1));
      key = key.apply("arith.minui", function_.within(at.read(end_) - 1, 'k'));
      const TextScalar entry = quotient(key, fields_.pageSize);
      const TextScalar page = function_.lookUp(table_, {at.read(sequence_), entry});
      const TextScalar slot =
          key.apply("arith.remui", key.like(static_cast<double>(fields_.pageSize)));
      return function_.lookUp(cache, {page, slot, at.index("g"), at.index({&column, 1})});
    });
  }

  /// Takes each token's results from its block. A token that belongs to no sequence gets those of a
  /// query that sees no key.
  std::vector<TextTensor> byToken(std::vector<TextTensor> results) {
    const std::optional<TextTensor> owner =
        fields_.block == 1 ? std::nullopt : std::optional(sequenceOf("owner", "t"));
    for (TextTensor& result : results) {
      const bool hasColumns = result.labels.back() == 'n';
      result =
          function_.each(result.name + "_by_token", hasColumns ? "thn" : "th", [&](TextBody& at) {
            if (!owner) return at.read(result, hasColumns ? "t, h, 0, n" : "t, h, 0");
            const TextScalar sequence = at.read(*owner),
                             start = function_.lookUp(starts_, {sequence});
            const TextScalar token = at.index("t"), rank = token - start,
                             block = quotient(rank, fields_.block);
            std::vector place = {function_.within(firstBlock(sequence, start) + block, 'b'),
                                 at.index("h"), rank - block * static_cast<double>(fields_.block)};
            if (hasColumns) place.push_back(at.index("n"));
            const TextScalar found = function_.lookUp(result, place);
            const TextScalar isReal = token.is("slt", function_.lookUp(starts_, {sequence + 1}));
            return isReal.select(found, found.like(hasColumns ? 0 : -HUGE_VAL));
          });
    }
    return results;
  }

  const AttentionFields& fields_;
  TextFunction function_;
  SoftmaxText softmax_;
  TextTensor query_, keyCache_, valueCache_, table_, starts_, lengths_, ended_;
  /// For each block: its sequence, its first token, that token's place among the sequence's keys,
  /// and the end of the keys that the block sees.
  TextTensor sequence_, first_, place_, end_;
};

}  // namespace

std::string pagedText(const AttentionFields& fields) { return PagedWriter(fields).write(); }

}  // namespace lanewise
