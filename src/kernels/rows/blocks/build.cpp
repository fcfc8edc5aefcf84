// Short rows that overlap, such as a depthwise convolution's, as one lane sees them:
//
//   load each element that this lane's block of rows needs, once, in the widest vectors
//   a few loads behind, for each row of the block and each k: compute the term, and fold it
//   finish each row, and store the results in the widest vectors
//
// Lanes exchange nothing. A tile has one m for each lane, and a vector lies along k.
#include "kernels/rows/blocks/build.h"

#include "dialect/build/number.h"
#include "kernels/fusion.h"
#include "kernels/rows/blocks/unroll.h"
#include "kernels/rows/describe.h"
#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

using mlir::Value;
using Builder = mlir::ImplicitLocOpBuilder;

/// So many loads are issued before the work that needs them. Were all issued first, every wave
/// would queue for the L1 at once, and none would compute meanwhile.
constexpr size_t kLoadsAhead = 32;

class BlocksBuilder {
 public:
  BlocksBuilder(lw::RowsOp op, const Schedule& schedule, const Target& target)
      : op_(op),
        tiles_(op.getLoc(), op),
        nest_(nestOf(op).value()),
        block_(nest_, schedule),
        layout_(schedule.layout(target.architecture->waveSize)),
        vectorBytes_(target.architecture->maxLoadBits / 8) {
    const int tile = layout_.extent(Axis::M);
    if (block_.count().knownFactor() % tile != 0) limits_.m = block_.count();
    // Workgroups are dealt to the dies in turn. Neighbouring blocks should meet in one die's L2.
    const int dies = target.chip->dies;
    const Index id = tiles_.workgroupId(), all = ceilDiv(tiles_.size(block_.count()), tile);
    const Index die = id % dies;
    origin_.m = (die * (all / dies) + min(die, all % dies) + id / dies) * tile;
  }

  void build(bool strict) {
    const Unrolled unrolled = unroll(op_, block_, vectorBytes_, strict);
    FusedTiles lanes(tiles_, {layout_, origin_, limits_});
    for (const auto& [form, value] : unrolled.coordinates)
      lanes.define(value, iota(form, value.getType(), layout_));
    auto milestone = unrolled.milestones.begin();
    for (const auto [issued, each] : llvm::enumerate(unrolled.loads)) {
      if (milestone != unrolled.milestones.end() && issued >= milestone->loads + kLoadsAhead)
        lanes.of(milestone++->totals);
      load(each, lanes);
    }
    const Tiles results = lanes.of(unrolled.results);
    const size_t rows = block_.rows().size();
    for (auto [number, write] : llvm::enumerate(op_.getBody().getOps<lw::WriteOp>()))
      store(write, nest_.writes[number], llvm::ArrayRef(results).slice(number * rows, rows));
  }

 private:
  [[nodiscard]] TileLayout layoutOfVector(int length) const {
    TileLayout layout = layout_;
    layout.linear[Dim::Register] = bitRange(Dim::K, 0, log2Of(length));
    return layout;
  }

  Value iota(const IndexForm& form, mlir::Type type, const TileLayout& layout) {
    return tiles_.iota(lw::IndexAttr::get(op_.getContext(), form), origin_, type, layout);
  }

  BufferTile placeOf(Value buffer, const Access& access) {
    return {buffer, lw::AccessAttr::get(op_.getContext(), access), origin_, limits_};
  }

  void load(const Unrolled::Load& vector, FusedTiles& lanes) {
    const int length = static_cast<int>(vector.elements.size());
    const Value tile = tiles_.load(placeOf(vector.buffer, vector.access), layoutOfVector(length));
    for (int k = 0; k < length; ++k)
      lanes.define(vector.elements[k],
                   length == 1 ? tile : tiles_.slice(tile, layout_, Axis::K, k));
  }

  void store(lw::WriteOp write, const Nest::Reference& reference, llvm::ArrayRef<Value> values) {
    const Patch patch(block_, reference, vectorBytes_);
    std::map<Patch::Element, Value> results;
    for (const auto [row, value] : llvm::zip(block_.rows(), values)) {
      if (const std::optional<Patch::Element> element = patch.elementAt(row, 0))
        results[*element] = value;
    }
    for (const Patch::Vector& vector : patch.vectors()) {
      Tiles parts;
      for (auto result = results.find(vector.first); std::ssize(parts) < vector.length; ++result)
        parts.push_back(result->second);
      tiles_.store(join(parts), placeOf(write.getBuffer(), patch.accessOf(vector)));
    }
  }

  /// The tile whose k-th element is `parts[k]`. Each register's k is a constant, so the choices
  /// leave no instruction.
  Value join(const Tiles& parts) {
    if (parts.size() == 1) return parts[0];
    const TileLayout layout = layoutOfVector(static_cast<int>(parts.size()));
    Tiles inputs = {iota(IndexForm::quotient(Axis::K), tiles_.getI32Type(), layout)};
    for (const Value part : parts) inputs.push_back(tiles_.broadcast(part, layout));
    return tiles_.map(inputs, layout, [](Builder& inner, mlir::ValueRange elements) {
      const Number k(inner, elements[0]);
      Number chosen(inner, elements[1]);
      for (int place = 1; place + 1 < std::ssize(elements); ++place)
        chosen = chosen.unless(k.equals(place), Number(inner, elements[place + 1]));
      return Tiles{chosen.value()};
    })[0];
  }

  lw::RowsOp op_;
  TileBuilder tiles_;
  Nest nest_;
  Block block_;
  TileLayout layout_;  ///< Of one element in each lane.
  int vectorBytes_;
  Origin origin_;
  PerAxis<Polynomial> limits_;
};

}  // namespace

void buildBlocks(lw::RowsOp op, const Schedule& schedule, const Target& target, bool strict) {
  BlocksBuilder(op, schedule, target).build(strict);
}

}  // namespace lanewise::rows
