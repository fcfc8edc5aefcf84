#include "kernels/attention/build/key_loop.h"

#include "dialect/directives.h"
#include "kernels/attention/build/operand.h"
#include "kernels/attention/build/softmax.h"
#include "target/conversions.h"
#include "target/decoding.h"

namespace lanewise::attention {
namespace {

using mlir::Value;

class KeyLoop {
 public:
  KeyLoop(const Site& site, const Work& work)
      : site_(site),
        op_(site.op),
        tiles_(site.tiles),
        schedule_(site.schedule),
        layouts_(site.layouts),
        work_(work),
        path_(static_cast<Path>(schedule_.path)),
        rows_(layouts_.scores.reduced(Dim::Lane)) {
    if (layouts_.query.fragments.extent(Axis::K) != site.problem.depth)
      depthLimit_ = site.problem.depth;
    // A tensor map has the whole extents, whether or not a tile can hang over them.
    valueLimits_ = path_ == Path::Tensor ? site.problem.extents : site.limits;
    keyLimits_ = {.n = valueLimits_.k,
                  .k = path_ == Path::Tensor ? site.problem.depth : depthLimit_};
  }

  State build() {
    const Value queries = loadQueries();
    findBand();
    const State empty =
        emptyState(site_, layouts_.sums, rows_, layouts_.scores.reduced(Dim::Register));

    const auto takeStep = [&](const Index& step, mlir::ValueRange carried) {
      State state = State::from(carried);
      const Value keys = loadKeys(step), values = loadValues(step);
      const Value zeros = tiles_.zeros(tiles_.getF32Type(), layouts_.products);
      Value products = multiply(queries, layouts_.query, keys, layouts_.key, zeros);
      if (schedule_.wavesN > 1) products = tiles_.reduce(Combiner::addf, products, Dim::Wave);
      const Value weights = asOperand(weigh(site_, scoresOf(products, step), state));
      state.sums = multiply(weights, layouts_.weights, values, layouts_.value, state.sums);
      return state.tiles();
    };
    auto loop = tiles_.loop(work_.steps.first, work_.steps.end, 1, empty.tiles(), takeStep);
    if (site_.limits.k != 0)
      loop->setAttr(lw::kKLimit, lw::IndexAttr::get(op_.getContext(), site_.limits.k));
    return acrossLanes(State::from(loop.getResults()));
  }

 private:
  // The operands.

  Value load(mlir::Region& region, const OperandLayouts& layouts, const Origin& origin,
             const PerAxis<Polynomial>& limits, std::optional<int> stage) {
    const Value tile = loadOperand(tiles_, region,
                                   {.layout = layouts.loaded,
                                    .origin = origin,
                                    .limits = limits,
                                    .stage = stage,
                                    .hoistsLoads = false},
                                   &region == &op_.getValue() ? Axis::N : Axis::K);
    if (lw::tileOf(tile).getElementType() == site_.operandType()) return tile;
    const Architecture& architecture = *site_.target.architecture;
    const Decoding codes{*elementTypeOf(lw::tileOf(tile).getElementType()), Encoding::Float};
    if (costOf(codes, schedule_.instruction->lhs().type, architecture)) {
      return lw::DecodeOp::create(
          tiles_, lw::TileType::get(op_.getContext(), site_.operandType(), layouts.loaded),
          nameOf(Encoding::Float), tile, Value(), Value());
    }
    return site_.each([&](const Number& element) { return widened(element); }, tile);
  }

  /// This is exact, so a bf16 is just the upper half of an f32, and needs no slow rounding.
  [[nodiscard]] Number widened(const Number& element) const {
    const mlir::Type type = site_.operandType();
    if (!type.isBF16() || roundsToBf16(*site_.target.architecture)) return element.toFloat(type);
    return upperHalf(element.toFloat(tiles_.getF32Type()).bits());
  }

  /// Both operands need the zeros: zero times a neighbour's infinity is NaN.
  Value padded(Value tile) {
    return depthLimit_ == 0 ? tile : tiles_.mask(tile, site_.problem.depth, {});
  }

  Value loadQueries() {
    const Value loaded =
        padded(load(op_.getQuery(), layouts_.query, {work_.origin.batch, work_.origin.m},
                    {.m = site_.limits.m, .k = depthLimit_}, std::nullopt));
    if (!schedule_.queriesInLds) return loaded;
    lw::ConvertLayoutOp fragments = tiles_.convert(loaded, layouts_.query.fragments);
    lw::setPath(fragments, Path::Lds);
    return fragments;
  }

  /// A tile is in flight for `stages` - 1 steps, and then perhaps waits one step in LDS.
  [[nodiscard]] int loadStage() const {
    if (path_ == Path::Tensor) return 0;
    return schedule_.stages - (path_ == Path::Lds && schedule_.stages > 1 ? 0 : 1);
  }

  lw::ConvertLayoutOp toFragments(Value loaded, const OperandLayouts& layouts) {
    lw::ConvertLayoutOp fragments = tiles_.convert(loaded, layouts.fragments);
    lw::setPath(fragments, path_);
    if (path_ != Path::Registers) {
      lw::setNumber(fragments, lw::kSlots, schedule_.buffers);
      lw::setNumber(fragments, lw::kStage, schedule_.stages > 1 && path_ != Path::Tensor ? 1 : 0);
    }
    return fragments;
  }

  /// Keys past the end repeat the last, and their scores are masked. So does a step past the end,
  /// whose loads the pipeliner may issue.
  Value loadKeys(const Index& step) {
    const Origin origin{.batch = work_.origin.batch,
                        .n = min(step, work_.steps.end - 1) * schedule_.tileK};
    return toFragments(padded(load(op_.getKey(), layouts_.key, origin, keyLimits_, loadStage())),
                       layouts_.key);
  }

  Value loadValues(const Index& step) {
    const Index real = site_.problem.value.looksUp ? min(step, work_.steps.end - 1) : step;
    const Origin origin{work_.origin.batch, 0, work_.origin.n, real * schedule_.tileK};
    const Value loaded = load(op_.getValue(), layouts_.value, origin,
                              {.n = valueLimits_.n, .k = valueLimits_.k}, loadStage());
    lw::ConvertLayoutOp fragments = toFragments(loaded, layouts_.value);
    fragments->setAttr(lw::kFill, tiles_.getZeroAttr(site_.operandType()));
    return fragments;
  }

  /// On most targets this only renames registers.
  Value asOperand(Value weights) {
    return tiles_.convert(tiles_.relabel(weights, layouts_.weights.loaded),
                          layouts_.weights.fragments);
  }

  Value multiply(Value lhs, const OperandLayouts& left, Value rhs, const OperandLayouts& right,
                 Value sums) {
    for (int k = 0; k < left.fragments.extent(Axis::K); k += left.slice.extent(Axis::K)) {
      const Value one = tiles_.slice(lhs, left.slice, Axis::K, k);
      const Value other = tiles_.slice(rhs, right.slice, Axis::K, k);
      sums = tiles_.multiply(*site_.target.architecture, *schedule_.instruction, layouts_.swapped,
                             one, other, sums);
    }
    return sums;
  }

  // The scores.

  /// Each query's first key and how many it sees, if any step can need a mask.
  void findBand() {
    if (seesAllKeys(op_) && site_.limits.k == 0) return;
    const Tiles edges =
        fuse(tiles_, op_.getBand(),
             {without(layouts_.weights.loaded, Axis::K), work_.origin, {.m = site_.limits.m}});
    firstKeys_ = edges[0];
    keyCounts_ =
        site_.each([](const Number& first,
                      const Number& end) { return (end - first).apply<mlir::arith::MaxSIOp>(0); },
                   edges[0], edges[1]);
  }

  Value scoresOf(Value products, const Index& step) {
    const TileLayout& layout = layouts_.weights.loaded;
    const Origin origin{work_.origin.batch, work_.origin.m, 0, step * schedule_.tileK};
    Value scores = fuse(tiles_, op_.getScore(),
                        {.layout = layout,
                         .origin = origin,
                         .limits = {.m = site_.limits.m, .k = site_.limits.k},
                         .arguments = {tiles_.relabel(products, layout)},
                         .stage = std::min(schedule_.stages - 1, 1)})[0];
    if (firstKeys_) {
      const Index room = min(origin.k - work_.seenFrom, work_.seenTo - schedule_.tileK - origin.k);
      scores = tiles_.when(
          isLess(tiles_, room, 0), [&] { return Tiles{masked(scores, origin)}; }, scores)[0];
    }
    return tiles_.relabel(scores, layouts_.scores);
  }

  Value masked(Value scores, const Origin& origin) {
    const auto alongK = lw::IndexAttr::get(op_.getContext(), IndexForm::quotient(Axis::K));
    const Value keys = tiles_.iota(alongK, origin, tiles_.getI32Type(), lw::layoutOf(scores));
    return site_.each(
        [](const Number& score, const Number& key, const Number& first, const Number& count) {
          return score.like(-HUGE_VAL).unless(key - first < count, score);
        },
        scores, keys, site_.spread(firstKeys_, scores), site_.spread(keyCounts_, scores));
  }

  /// Brings together what the lanes of a wave have kept apart.
  State acrossLanes(const State& state) {
    const TileLayout rows = without(layouts_.sums, Axis::N);
    return {state.sums, tiles_.relabel(tiles_.reduce(Combiner::addf, state.total, Dim::Lane), rows),
            tiles_.relabel(state.shift, rows),
            tiles_.relabel(tiles_.reduce(Combiner::maxnumf, state.top, Dim::Lane), rows)};
  }

  const Site& site_;
  lw::AttentionOp op_;
  TileBuilder& tiles_;
  const Schedule& schedule_;
  const Layouts& layouts_;
  const Work& work_;
  Path path_;
  TileLayout rows_;        ///< Of a value that each wave has for each of its queries.
  Polynomial depthLimit_;  ///< 0 unless a tile is deeper than a key.
  PerAxis<Polynomial> keyLimits_, valueLimits_;
  Value firstKeys_, keyCounts_;
};

}  // namespace

State attend(const Site& site, const Work& work) { return KeyLoop(site, work).build(); }

}  // namespace lanewise::attention
