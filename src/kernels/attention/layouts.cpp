#include "kernels/attention/layouts.h"

#include "index/memory_order.h"
#include "support/arithmetic.h"

namespace lanewise::attention {
namespace {

using Bits = std::vector<Point>;

/// The bits of one axis, numbered as they are handed out.
class AxisLabels {
 public:
  AxisLabels(Dim dim, int taken) : dim_(dim), next_(log2Of(taken)) {}

  /// Enough to tell `count` things apart, as far as that is a power of two.
  Bits take(int count) {
    const int first = std::exchange(next_, next_ + log2Of(powerOfTwoFactor(count)));
    return bitRange(dim_, first, next_);
  }

 private:
  Dim dim_;
  int next_;
};

Bits joined(std::initializer_list<Bits> lists) {
  Bits all;
  for (const Bits& list : lists) append(all, list);
  return all;
}

/// Gives `from[i]` the label `to[i]`.
void rename(LinearLayout& layout, const Bits& from, const Bits& to) {
  for (const Dim in : kPositionDims) {
    for (Point& basis : layout[in]) {
      const auto found = std::ranges::find(from, basis);
      if (found != from.end()) basis = to[found - from.begin()];
    }
  }
}

/// Relabels an axis so that `first` are its lowest bits. The others keep their order.
void lead(std::initializer_list<LinearLayout*> layouts, Dim dim, Bits first) {
  const Bits all = bitRange(dim, 0, log2Of((*layouts.begin())->extent(dim)));
  for (const Point bit : all) {
    if (std::ranges::count(first, bit) == 0) first.push_back(bit);
  }
  for (LinearLayout* layout : layouts) rename(*layout, first, all);
}

Bits firstOf(Bits bits, int count) {
  bits.resize(std::min<size_t>(bits.size(), log2Of(count)));
  return bits;
}

class LayoutPlanner {
 public:
  LayoutPlanner(const Problem& problem, const Schedule& schedule, const Architecture& architecture)
      : problem_(problem),
        schedule_(schedule),
        architecture_(architecture),
        one_(orient(*schedule.instruction).value()),
        elementBits_(bitsOf(schedule.instruction->lhs().type)),
        run_(architecture.maxLoadBits / elementBits_),
        isDirect_(static_cast<Path>(schedule.path) == Path::Registers),
        keysPerWave_(schedule.tileK / schedule.wavesK) {
    AxisLabels queries(Dim::M, one_.queries());
    // The waves of a warpgroup have adjacent queries.
    if (readsLds()) queryWaves_ = queries.take(schedule.wavesM);
    queryRepeats_ = queries.take(schedule.tileM / schedule.wavesM / one_.queries());
    if (!readsLds()) queryWaves_ = queries.take(schedule.wavesM);
    all_.swapped = one_.swapped;
  }

  Layouts plan() && {
    planSecondProduct();
    planFirstProduct();
    all_.query.loaded = schedule_.queriesInLds ? blocked(problem_.query, Axis::M, all_.query)
                                               : all_.query.fragments;
    all_.key.loaded = isDirect_ ? all_.key.fragments : blocked(problem_.key, Axis::N, all_.key);
    all_.value.loaded =
        isDirect_ ? all_.value.fragments : blocked(problem_.value, Axis::N, all_.value);
    return std::move(all_);
  }

 private:
  [[nodiscard]] bool readsLds() const { return schedule_.instruction->readsLds(); }

  [[nodiscard]] Bits waves(const Bits& alongM, const Bits& alongKeys,
                           const Bits& alongHead = {}) const {
    return joined({alongM.empty() ? Bits(queryWaves_.size()) : alongM,
                   alongKeys.empty() ? Bits(log2Of(schedule_.wavesK)) : alongKeys,
                   alongHead.empty() ? Bits(log2Of(schedule_.wavesN)) : alongHead});
  }

  /// Both operands of as many instructions along k as give a lane one wide read, where k has
  /// `depth` points. A sum ignores order, so that lane may have adjacent k's. But a matrix read
  /// wants them as the instruction has them. So does a `wgmma`, which takes all that it can at
  /// once.
  [[nodiscard]] std::pair<LinearLayout, LinearLayout> slicesOf(int depth) const {
    const int together = std::clamp(readsLds() ? depth : run_ / one_.rhs.size(Dim::Register), 1,
                                    static_cast<int>(powerOfTwoFactor(depth / one_.depth())));
    const Bits further = AxisLabels(Dim::K, one_.depth()).take(together);
    LinearLayout lhs = one_.lhs, rhs = one_.rhs;
    for (LinearLayout* each : {&lhs, &rhs}) append((*each)[Dim::Register], further);
    if (isDirect_ || !findMatrixRead(architecture_, one_.rhs, elementBits_, Axis::K))
      lead({&rhs, &lhs}, Dim::K, firstOf(rhs[Dim::Register], run_));
    return {lhs, rhs};
  }

  static void finish(OperandLayouts& operand, const LinearLayout& slice, const Bits& slices,
                     const PerAxis<int>& repeats) {
    operand.slice = {slice, {1, repeats.m, repeats.n, 1}};
    operand.fragments = {slice, repeats};
    append(operand.fragments.linear[Dim::Register], slices);
  }

  void planSecondProduct() {
    auto [weights, value] = slicesOf(keysPerWave_);
    AxisLabels keys(Dim::K, value.extent(Dim::K));
    const int slices = keysPerWave_ / value.extent(Dim::K);
    keyWaves_ = keys.take(schedule_.wavesK);
    const Bits furtherSlices = keys.take(slices);
    AxisLabels head(Dim::N, one_.columns());
    const Bits columns = head.take(schedule_.tileN / schedule_.wavesN / one_.columns());
    const Bits columnWaves = head.take(schedule_.wavesN);

    append(weights[Dim::Register], queryRepeats_);
    weights[Dim::Wave] = waves(queryWaves_, keyWaves_);
    append(value[Dim::Register], columns);
    value[Dim::Wave] = waves({}, keyWaves_, columnWaves);
    LinearLayout sums = one_.sums;
    append(sums[Dim::Register], joined({columns, queryRepeats_}));
    sums[Dim::Wave] =
        waves(queryWaves_, bitRange(Dim::K, 0, log2Of(schedule_.wavesK)), columnWaves);

    // Any column may go to any lane. A lane that loads its own values wants adjacent ones, and
    // otherwise one that stores results does.
    if (isDirect_) {
      lead({&sums, &value}, Dim::N, firstOf(columns, run_));
    } else if (one_.swapped && one_.sums[Dim::Register].front() == bases::n(0)) {
      lead({&sums, &value}, Dim::N, firstOf(basesAlong(sums[Dim::Register], Dim::N), run_));
    }
    const PerAxis<int> repeats = {1, 1, oddPart(schedule_.tileN), 1};
    finish(all_.weights, weights, furtherSlices, {1, 1, 1, 1});
    finish(all_.value, value, furtherSlices, repeats);
    all_.sums = {sums, repeats};
  }

  /// For each bit of the first product's n, as the instruction and its repeats number them, the bit
  /// of the key that the second product wants in that place. Where its lanes want none, as on
  /// RDNA3, the bit ends up in their registers, and the weights change lanes.
  [[nodiscard]] std::pair<Bits, Bits> labelsOfKeys(const Bits& repeats) const {
    const LinearLayout& wanted = all_.weights.fragments.linear;
    Bits from, to, strays;
    for (size_t bit = 0; bit < one_.sums[Dim::Lane].size(); ++bit) {
      const Point own = one_.sums[Dim::Lane][bit], label = wanted[Dim::Lane][bit];
      if (own[Dim::N] == 0) continue;
      (label ? from : strays).push_back(own);
      if (label) to.push_back(label);
    }
    append(from, joined({basesAlong(one_.sums[Dim::Register], Dim::N), strays, repeats}));
    append(to, basesAlong(wanted[Dim::Register], Dim::K));
    return {from, alongN(to)};
  }

  static Bits alongN(Bits keys) {
    for (Point& bit : keys) bit = Point(Dim::N, bit[Dim::K]);
    return keys;
  }

  void planFirstProduct() {
    const int depth = paddedDepth(problem_, one_, schedule_.wavesN) / schedule_.wavesN;
    auto [query, key] = slicesOf(depth);
    const int slices = depth / key.extent(Dim::K);
    AxisLabels head(Dim::K, key.extent(Dim::K));
    const Bits depthWaves = head.take(schedule_.wavesN), furtherSlices = head.take(slices);
    const Bits repeats = AxisLabels(Dim::N, one_.columns()).take(keysPerWave_ / one_.columns());

    append(query[Dim::Register], queryRepeats_);
    append(key[Dim::Register], repeats);
    LinearLayout products = one_.sums;
    append(products[Dim::Register], joined({repeats, queryRepeats_}));
    const auto [from, to] = labelsOfKeys(repeats);
    for (LinearLayout* each : {&key, &products}) rename(*each, from, to);
    query[Dim::Wave] = waves(queryWaves_, {}, depthWaves);
    key[Dim::Wave] = waves({}, alongN(keyWaves_), depthWaves);
    products[Dim::Wave] =
        waves(queryWaves_, alongN(keyWaves_), bitRange(Dim::K, 0, log2Of(schedule_.wavesN)));

    finish(all_.query, query, furtherSlices, {1, 1, 1, oddPart(slices)});
    finish(all_.key, key, furtherSlices, {1, 1, 1, oddPart(slices)});
    all_.products = {products};
    all_.scores =
        all_.weights.loaded = {transpose(all_.products.reduced(Dim::Wave).linear, Dim::N, Dim::K)};
    rename(all_.scores.linear, keyWaves_, bitRange(Dim::N, 0, log2Of(schedule_.wavesK)));
  }

  /// A tile on its way to LDS, dealt out in the order of memory. If that runs along the rows and no
  /// matrix read can turn it, a lane takes a few k's as well, and turns them in its registers.
  [[nodiscard]] TileLayout blocked(const Input& input, Axis rows,
                                   const OperandLayouts& operand) const {
    const auto [axis, run] = runOf(problem_, input, rows, architecture_);
    Blocking blocking{
        .axis = axis, .waveSize = architecture_.waveSize, .waves = schedule_.waveCount()};
    for (const Axis each : {rows, Axis::K}) blocking.tile[each] = operand.fragments.extent(each);
    const int inLane =
        std::max(1, static_cast<int>(powerOfTwoFactor(blocking.tile[rows] * blocking.tile.k)) /
                        (blocking.waveSize * blocking.waves));
    const bool turns = axis == rows && static_cast<Path>(schedule_.path) != Path::Async &&
                       !findMatrixRead(architecture_, operand.slice.linear, elementBits_, rows);
    if (turns) blocking.depth = std::clamp(inLane / 4, 1, 64 / elementBits_);
    blocking.span = static_cast<int>(std::min<int64_t>(
        {run.span(), powerOfTwoFactor(blocking.tile[axis]), inLane / blocking.depth}));
    IndexForm offset = input.main() ? input.main()->access.offset : IndexForm();
    // Rows that are looked up may lie anywhere.
    constexpr int64_t kFar = 1 << 20;
    for (const Axis each : {rows, Axis::K}) {
      if (!offset.uses(each)) offset = offset + IndexForm::quotient(each) * kFar;
    }
    return blockedLayout(blocking, offset);
  }

  const Problem& problem_;
  const Schedule& schedule_;
  const Architecture& architecture_;
  Orientation one_;
  int elementBits_;
  int run_;  ///< The elements of the widest read.
  bool isDirect_;
  int keysPerWave_;
  Bits queryRepeats_, queryWaves_, keyWaves_;
  Layouts all_;
};

}  // namespace

std::optional<Orientation> orient(const Instruction& instruction) {
  const auto flip = [](const MatrixOperand& operand) {
    return transpose(operand.layout, Dim::M, Dim::N);
  };
  for (const Orientation& way : {Orientation{false, instruction.lhs().layout,
                                             instruction.rhs().layout, instruction.result().layout},
                                 Orientation{true, flip(instruction.rhs()), flip(instruction.lhs()),
                                             flip(instruction.result())}}) {
    const auto queryOf = [](Point basis) { return basis[Dim::M]; };
    if (std::ranges::equal(way.lhs[Dim::Lane], way.sums[Dim::Lane], {}, queryOf, queryOf))
      return way;
  }
  return std::nullopt;
}

int paddedDepth(const Problem& problem, const Orientation& orientation, int wavesN) {
  return static_cast<int>(roundUp(problem.depth, std::max(orientation.depth() * wavesN, 16)));
}

std::pair<Axis, Run> runOf(const Problem& problem, const Input& input, Axis rows,
                           const Architecture& architecture) {
  if (!input.main()) return {Axis::K, {}};
  PerAxis<Polynomial> extents = problem.extents;
  if (&input != &problem.value) extents = {.m = extents.m, .n = extents.k, .k = problem.depth};
  const VectorRules rules{problem.vectorBytes, architecture.unalignedGlobalAccess};
  const Run alongK = runAlong(*input.main(), Axis::K, extents.k, rules);
  const Run alongRows = runAlong(*input.main(), rows, extents[rows], rules);
  return alongRows.length > alongK.length ? std::pair(rows, alongRows) : std::pair(Axis::K, alongK);
}

Layouts layoutsOf(const Problem& problem, const Schedule& schedule,
                  const Architecture& architecture) {
  return LayoutPlanner(problem, schedule, architecture).plan();
}

}  // namespace lanewise::attention
