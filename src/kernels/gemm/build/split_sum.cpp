#include "kernels/gemm/build/split_sum.h"

#include "dialect/kernel.h"
#include "index/memory_order.h"

namespace lanewise::gemm {
namespace {

/// Workgroups whose sums lie side by side in the scratch buffer, counted in tiles.
struct Meeting {
  Index first, own;
  Index count;
  int most;  ///< The count is never more.
  Index counter;
};

class PartialSums {
 public:
  PartialSums(TileBuilder& tiles, const Facts& facts, const Schedule& schedule, const Plan& plan,
              lw::TileType band, int parts)
      : tiles_(tiles),
        plan_(plan),
        parts_(parts),
        layout_(band.getLayout()),
        rows_(otherRows(facts.result.axis)) {
    auto kernel = tiles.getInsertionBlock()->getParent()->getParentOfType<mlir::func::FuncOp>();
    scratch_.buffer = lw::addBuffer(kernel, band.getElementType());
    counters_ = lw::addBuffer(kernel, tiles.getI32Type());

    // Only this kernel reads the sums, so they are stored in the order in which lanes hold them.
    PerAxis<Polynomial> strides = {.batch = schedule.tile[rows_] / plan.bandRows};
    strides[rows_] = 1;
    const TileLayout order = inLaneOrder(layout_, 128 / band.getElementBits(), facts.result.axis);
    scratch_.access =
        lw::AccessAttr::get(tiles.getContext(), {tiledForm(order, strides), int64_t{1} << 40});
    const Polynomial& rows = facts.problem.extents[rows_];
    if (rows.constant() && *rows.constant() < schedule.tile[rows_]) scratch_.limits[rows_] = rows;
  }

  /// `own` has each band's parts in turn, and so has the result.
  Tiles meet(const Tiles& own, const Meeting& meeting) {
    if (meeting.count.constant() == 1) return own;
    if (const std::optional<int64_t> count = meeting.count.constant()) {
      store(own, meeting);
      tiles_.continueIfLast(counters_, meeting.counter, static_cast<int>(*count));
      return addAll(meeting, static_cast<int>(*count - 1) % plan_.partialsAtOnce + 1,
                    plan_.partialsAtOnce, own.size());
    }
    const mlir::Value hasCompany = isLess(tiles_, 1, meeting.count);
    tiles_.when(hasCompany, [&] { return store(own, meeting); });
    tiles_.continueIfLast(counters_, meeting.counter, meeting.most, meeting.count);
    const int batch = std::min(plan_.partialsAtOnce, meeting.most);
    return tiles_.when(hasCompany, [&] { return addAll(meeting, 0, batch, own.size()); }, own);
  }

 private:
  [[nodiscard]] BufferTile placeOf(const Index& slot, size_t piece) const {
    BufferTile place = scratch_;
    place.origin.batch = slot * parts_ + static_cast<int64_t>(piece % parts_);
    place.origin[rows_] = static_cast<int64_t>(piece / parts_) * plan_.bandRows;
    return place;
  }

  Tiles store(const Tiles& own, const Meeting& meeting) {
    for (const auto [piece, tile] : llvm::enumerate(own))
      tiles_.store(tile, placeOf(meeting.own, piece));
    return {};
  }

  /// Several slices are loaded before any is added, as far as the registers allow: first `leading`,
  /// and then `batch` at a time.
  Tiles addAll(const Meeting& meeting, int leading, int batch, size_t pieces) {
    Tiles sums = leading > 0 ? addSlices(meeting, 0, leading, pieces, {})
                             : Tiles(pieces, tiles_.zeros(elementType(), layout_));
    if (meeting.count.constant() == leading) return sums;
    return tiles_
        .loop(leading, meeting.count, batch, sums,
              [&](const Index& slice, mlir::ValueRange earlier) {
                return addSlices(meeting, slice, batch, pieces, earlier);
              })
        .getResults();
  }

  Tiles addSlices(const Meeting& meeting, const Index& first, int count, size_t pieces,
                  mlir::ValueRange earlier) {
    std::vector<Tiles> terms(pieces);
    for (size_t piece = 0; piece < pieces; ++piece) {
      if (!earlier.empty()) terms[piece].push_back(earlier[piece]);
      for (int slice = 0; slice < count; ++slice) {
        const bool exists = slice == 0 || meeting.count.constant();
        const Index number = exists ? first + slice : min(first + slice, meeting.count - 1);
        const mlir::Value term = tiles_.load(placeOf(meeting.first + number, piece), layout_);
        terms[piece].push_back(exists ? term
                                      : tiles_.mask(term, meeting.count - first - slice, {}));
      }
    }
    return llvm::map_to_vector<6>(terms, [&](const Tiles& each) { return tiles_.add(each); });
  }

  [[nodiscard]] mlir::Type elementType() const {
    return cast<mlir::MemRefType>(scratch_.buffer.getType()).getElementType();
  }

  TileBuilder& tiles_;
  const Plan& plan_;
  int parts_;
  TileLayout layout_;
  Axis rows_;
  BufferTile scratch_;
  mlir::Value counters_;
};

}  // namespace

std::vector<Tiles> sumSlices(TileBuilder& tiles, const Facts& facts, const Schedule& schedule,
                             const Plan& plan, const Work& work, std::vector<Tiles> bands) {
  PartialSums partials(tiles, facts, schedule, plan, lw::tileOf(bands[0][0]),
                       static_cast<int>(bands[0].size()));
  Tiles sums;
  for (const Tiles& band : bands) llvm::append_range(sums, band);

  const Index slots = work.cutTile * (work.slices + (schedule.counters() - 1));
  const Index counters = work.cutTile * schedule.counters();
  const int groups = schedule.splitGroups, members = schedule.splitK / groups;
  if (groups == 1) {
    sums = partials.meet(sums, {slots, slots + work.slice, work.slices, members, counters});
  } else {
    const Index group = work.slice / members;
    const Index present =
        schedule.splitsTail() ? min(work.slices - group * members, members) : members;
    sums = partials.meet(
        sums, {slots + group * members, slots + work.slice, present, members, counters + group});
    const Index first = slots + work.slices;
    sums = partials.meet(
        sums, {first, first + group, ceilDiv(work.slices, members), groups, counters + groups});
  }
  auto next = sums.begin();
  for (Tiles& band : bands) {
    for (mlir::Value& part : band) part = *next++;
  }
  return bands;
}

}  // namespace lanewise::gemm
