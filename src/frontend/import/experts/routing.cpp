#include "frontend/import/experts/routing.h"

#include "support/arithmetic.h"

namespace lanewise {
namespace {

using enum ElementType;

class Router {
 public:
  Router(TextFunction& function, const TextTensor& experts)
      : function_(function),
        experts_(experts),
        block_(function.extentOf('m')),
        height_(static_cast<double>(block_)),
        none_(static_cast<double>(function.extentOf('e'))) {}

  Routing pairByPair() {
    const TextTensor pairs =
        function_.each("pair", "bm", [](TextBody& at) { return at.index("b"); });
    Blocks blocks = blocksOf([&](TextBody& at) { return at.read(experts_, "b"); });
    // To ask would cost every block a wait, and hardly any is spare.
    blocks.isUsed = function_.each("always", "b", [](TextBody& at) { return at.constant(1, I1); });
    return {blocks, pairs, slotsOf([](TextBody& at) { return at.index("p"); })};
  }

  /// The loop q goes through the other pairs.
  Routing byComparing() {
    const TextTensor rank = function_.sum("rank", "p", 'q', [&](TextBody& at) {
      const TextScalar own = at.read(experts_), other = at.index("q");
      const TextScalar isEarlier = other.is("slt", at.index("p"));
      return (isEarlier & at.read(experts_, "q").is("eq", own)).to(I32);
    });
    const TextTensor earlier = function_.sum("earlier_blocks", "p", 'q', [&](TextBody& at) {
      const TextScalar own = at.read(experts_), place = at.read(rank, "q");
      const TextScalar startsBlock = place.is("eq", quotient(place, block_) * height_);
      return (startsBlock & at.read(experts_, "q").is("slt", own)).to(I32);
    });
    const TextTensor slots = slotsOf([&](TextBody& at) {
      const TextScalar first = at.read(earlier) * height_;
      return first + at.read(rank);
    });
    const TextTensor found = function_.sum("pair_and_one", "bm", 'q', [&](TextBody& at) {
      const TextScalar slot = at.index(fmt::format("b * {} + m", block_)), next = at.index("q + 1");
      return at.read(slots, "q").is("eq", slot).select(next, next.like(0));
    });
    const TextTensor pairs = function_.each(
        "pair", "bm", [&](TextBody& at) { return function_.within(at.read(found) - 1, 'p'); });
    const TextTensor ofRow = function_.each("expert_of_row", "bm", [&](TextBody& at) {
      const TextScalar expert = function_.lookUp(experts_, {at.read(pairs)});
      return at.read(found).is("sgt", 0).select(expert, expert.like(none_));
    });
    return {blocksOf([&](TextBody& at) { return at.read(ofRow, "b, 0"); }), pairs, slots};
  }

  /// The labels are c for the chunks, i for a chunk's pairs, and u and f for the chunks and the
  /// experts with one more.
  Routing byCounting(int64_t chunk) {
    declareChunks(chunk);
    const TextTensor chunks = function_.each("chunks", "ci", [&](TextBody& at) {
      const TextScalar pair = at.index(fmt::format("c * {} + i", chunk));
      const TextScalar expert = function_.lookUp(experts_, {function_.within(pair, 'p')});
      return pair.is("slt", function_.extent(at, 'p')).select(expert, expert.like(none_));
    });
    const TextTensor counts = function_.sum("counts", "ec", 'i', [&](TextBody& at) {
      const TextScalar expert = at.read(chunks);
      return expert.is("eq", at.index("e")).to(I32);
    });
    const TextTensor before =
        sumsBefore("before", "eu", 'c', [&](TextBody& at) { return at.read(counts); });
    const TextTensor firstBlock = sumsBefore("first_block", "f", 'e', [&](TextBody& at) {
      at.read(counts, "e, 0");  // It gives the loop its extent.
      const TextScalar expert = at.index("e");
      const TextScalar all = function_.lookUp(before, {expert, function_.extent(at, 'c')});
      return quotient(all + (height_ - 1), block_);
    });
    const TextTensor ended = function_.sum("ended", "b", 'e', [&](TextBody& at) {
      at.read(counts, "e, 0");
      const TextScalar end = at.read(firstBlock, "e + 1");
      return end.is("sle", at.index("b")).to(I32);
    });
    const Blocks blocks = blocksOf([&](TextBody& at) { return at.read(ended); });
    const TextTensor rank = function_.sum("rank_in_chunk", "ci", 'q', [&](TextBody& at) {
      const TextScalar own = at.read(chunks), other = at.index("q");
      const TextScalar isEarlier = other.is("slt", at.index("i"));
      return (isEarlier & at.read(chunks, "c, q").is("eq", own)).to(I32);
    });
    const TextTensor inChunks = function_.each("slot_in_chunks", "ci", [&](TextBody& at) {
      const TextScalar given = at.read(chunks), expert = function_.within(given, 'e');
      const TextScalar first = function_.lookUp(firstBlock, {expert}) * height_;
      const TextScalar earlier = first + function_.lookUp(before, {expert, at.index("c")});
      const TextScalar slot = earlier + at.read(rank);
      return given.is("slt", none_).select(slot, slot.like(-1));
    });
    const TextTensor slots = function_.each("slot", "p", [&](TextBody& at) {
      return at.read(inChunks, fmt::format("p floordiv {0}, p mod {0}", chunk));
    });
    return {blocks, findPairs(blocks, firstBlock, before, inChunks), slots};
  }

 private:
  Blocks blocksOf(const TextFunction::Element& expert) {
    const TextTensor given = function_.each("expert_or_none", "b", expert);
    return {function_.each("expert", "b",
                           [&](TextBody& at) { return function_.within(at.read(given), 'e'); }),
            function_.each("is_used", "b",
                           [&](TextBody& at) { return at.read(given).is("slt", none_); })};
  }

  TextTensor slotsOf(const TextFunction::Element& slot) {
    return function_.each("slot", "p", [&](TextBody& at) {
      const TextScalar own = slot(at);
      return at.read(experts_).is("slt", none_).select(own, own.like(-1));
    });
  }

  void declareChunks(int64_t chunk) {
    const int64_t pairs = function_.extentOf('p');
    function_.setExtent('i', chunk);
    function_.setExtent('f', function_.extentOf('e') + 1);
    // One chunk more than is needed keeps them from being none.
    if (pairs == kDynamicExtent) {
      function_.derive('c', fmt::format("p floordiv {} + 1", chunk), "p");
      function_.derive('u', "c + 1", "c");
    } else {
      function_.setExtent('c', std::max<int64_t>(ceilDiv(pairs, chunk), 1));
      function_.setExtent('u', function_.extentOf('c') + 1);
    }
  }

  /// For each value of the last label, the sum of the terms before it.
  TextTensor sumsBefore(std::string name, const std::string& labels, char along,
                        const TextFunction::Element& term) {
    return function_.sum(std::move(name), labels, along, [&](TextBody& at) {
      const TextScalar value = term(at), own = at.index({&along, 1});
      return own.is("slt", at.index({&labels.back(), 1})).select(value, value.like(0));
    });
  }

  /// Finds the chunk of each row's pair, and then the pair within it.
  TextTensor findPairs(const Blocks& blocks, const TextTensor& firstBlock, const TextTensor& before,
                       const TextTensor& slots) {
    const std::string slot = fmt::format("b * {} + m", block_);
    const TextTensor passed = function_.sum("chunks_passed", "bm", 'c', [&](TextBody& at) {
      at.read(slots, "c, 0");
      const TextScalar expert = at.read(blocks.expert);
      const TextScalar first = function_.lookUp(firstBlock, {expert}) * height_;
      const TextScalar end = first + function_.lookUp(before, {expert, at.index("c + 1")});
      return end.is("sle", at.index(slot)).to(I32);
    });
    const TextTensor chunk = function_.each(
        "chunk", "bm", [&](TextBody& at) { return function_.within(at.read(passed), 'c'); });
    const TextTensor place = function_.sum("place_in_chunk", "bm", 'i', [&](TextBody& at) {
      at.read(slots, "0, i");
      const TextScalar own = at.index("i"), found = function_.lookUp(slots, {at.read(chunk), own});
      return found.is("eq", at.index(slot)).select(own, own.like(0));
    });
    return function_.each("pair", "bm", [&](TextBody& at) {
      const TextScalar first = at.read(chunk) * static_cast<double>(function_.extentOf('i'));
      return function_.within(first + at.read(place), 'p');
    });
  }

  TextFunction& function_;
  const TextTensor& experts_;
  int64_t block_;
  double height_;  ///< The same, for arithmetic.
  double none_;    ///< What stands for no expert.
};

}  // namespace

Routing route(TextFunction& function, const TextTensor& experts, int64_t chunk) {
  Router router(function, experts);
  if (function.extentOf('m') == 1) return router.pairByPair();
  return chunk == 0 ? router.byComparing() : router.byCounting(chunk);
}

}  // namespace lanewise
