// Reductions along rows, as one workgroup sees them:
//
//   find this workgroup's rows, and its slice of them
//   for each pass:
//     compute the points that the folds so far allow, store those that are results, and fold them
//   if rows are sliced, store this slice's folds, and let one of the slices go on
//   compute what is written once a row, and store it
//
// A row that fits in the tile is loaded once, and stays in registers from pass to pass. Otherwise
// each pass is a loop along k, in which every lane folds its own points.
#include "kernels/rows/build.h"

#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "kernels/fusion.h"
#include "kernels/rows/blocks/build.h"
#include "kernels/rows/folds.h"
#include "kernels/rows/places.h"
#include "kernels/rows/segments.h"
#include "kernels/slices.h"
#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

using mlir::Operation;
using mlir::Value;

/// What one pass over the points does.
struct Pass {
  llvm::SmallVector<lw::FoldOp> folds;
  llvm::SmallVector<lw::FinalOp> recurrences;
  llvm::SmallVector<Operation*> sinks;
};

class RowsBuilder {
 public:
  RowsBuilder(lw::RowsOp op, const Schedule& schedule, int waveSize, int launch)
      : op_(op),
        tiles_(op.getLoc(), op),
        schedule_(schedule),
        extents_(op.getExtents().getValue()),
        places_(op.getBody().front(), schedule.split > 1),
        launch_(launch),
        layout_(schedule.layout(waveSize)),
        sliceLayout_(schedule.layoutOfSlices(waveSize)) {
    if (extents_.m.knownFactor() % layout_.extent(Axis::M) != 0) limits_.m = extents_.m;
    const int64_t covered = int64_t{schedule.tileK()} * schedule.split;
    const bool isEven =
        schedule.loops ? extents_.k.knownFactor() % covered == 0 : extents_.k == covered;
    if (!isEven) limits_.k = extents_.k;
  }

  void build() {
    findWork();
    if (schedule_.split > 1) addScratch();
    loadShared(launch_);
    for (int pass = 0; pass < places_.passes(launch_); ++pass)
      schedule_.loops ? sweepInLoop(passNumber(pass)) : sweepInPlace(passNumber(pass));
    for (lw::FoldOp fold : shared_) {
      if (places_[fold.getResult()].launch == launch_) storeShared(fold);
    }
    if (launch_ + 1 == places_.launches()) finishRows();
  }

 private:
  void findWork() {
    const Index id = tiles_.workgroupId();
    rowTile_ = id / schedule_.split;
    slice_ = id % schedule_.split;
    origin_.m = rowTile_ * layout_.extent(Axis::M);
    rows_.emplace(tiles_, FusionSite{layout_.reduced(Dim::Wave), origin_, {.m = limits_.m}},
                  FusedTiles::Outside{[](Value value) { return isAcrossSlices(value); },
                                      [this](Value value) { return mergeSlices(value); }});
    Origin first = origin_;
    first.k = slice_ * schedule_.tileK();
    points_.emplace(tiles_, FusionSite{layout_, first, limits_}, besidePoints(points_));
  }

  /// What changes less than `scope` is computed once a row, outside any loop, and repeated.
  FusedTiles::Outside rowValues(const TileLayout& layout, Scope scope) {
    return {[this, scope](Value value) { return places_[value].scope < scope; },
            [this, &layout](Value value) {
              const mlir::OpBuilder::InsertionGuard guard(tiles_);
              if (auto loop = dyn_cast<mlir::scf::ForOp>(tiles_.getInsertionBlock()->getParentOp()))
                tiles_.setInsertionPoint(loop);
              return tiles_.broadcast(rows_->of(value), layout);
            }};
  }

  /// What no point computes on its own: the values of rows, and the folds of segments of `points`.
  FusedTiles::Outside besidePoints(std::optional<FusedTiles>& points) {
    const FusedTiles::Outside rows = rowValues(layout_, Scope::Point);
    return {
        [=](Value value) { return rows.has(value) || value.getDefiningOp<lw::FoldSegmentOp>(); },
        [=, this, &points](Value value) {
          auto fold = value.getDefiningOp<lw::FoldSegmentOp>();
          return fold ? foldSegments(tiles_, fold, points->of(fold.getTerm())) : rows.tileOf(value);
        }};
  }

  [[nodiscard]] Pass passNumber(int number) {
    Pass pass;
    for (Operation& op : op_.getBody().front()) {
      const Place place = places_[&op];
      if (place.launch != launch_) continue;
      if (isSink(&op) && place.scope == Scope::Point && place.pass == number)
        pass.sinks.push_back(&op);
      if (place.pass != number + 1) continue;
      if (auto fold = dyn_cast<lw::FoldOp>(op)) pass.folds.push_back(fold);
      if (auto end = dyn_cast<lw::FinalOp>(op)) pass.recurrences.push_back(end);
    }
    return pass;
  }

  /// Runs the sinks, and returns the folds' terms and then the recurrences' next values.
  Tiles visit(FusedTiles& site, const Pass& pass) {
    llvm::SmallVector<Value> wanted;
    for (lw::FoldOp fold : pass.folds) wanted.push_back(fold.getTerm());
    for (lw::FinalOp end : pass.recurrences) wanted.push_back(end.getNext());
    for (Operation* sink : pass.sinks) wanted.push_back(sink->getOperand(0));
    Tiles terms = site.of(wanted);
    for (Operation* sink : pass.sinks) {
      if (auto write = dyn_cast<lw::WriteOp>(sink)) {
        const BufferTile to{write.getBuffer(), write.getAccess(), site.site().origin,
                            site.site().limits};
        const Value tile = site.of(write.getValue());
        const int segment = segmentOf(write);
        segment > 1 ? storeSegments(tiles_, tile, to, segment) : tiles_.store(tile, to);
      } else {
        site.alert(cast<lw::BadIndexOp>(sink));
      }
    }
    terms.pop_back_n(pass.sinks.size());
    return terms;
  }

  static mlir::TypedAttr identityFor(lw::FoldOp fold) {
    return identityOf(fold.getCombiner(), fold.getType());
  }

  void sweepInPlace(const Pass& pass) {
    const Tiles terms = visit(*points_, pass);
    for (const auto [each, term] : llvm::zip(pass.folds, terms)) {
      lw::FoldOp fold = each;
      const Value real = limits_.k == 0
                             ? term
                             : tiles_.mask(term, tiles_.size(limits_.k) - points_->site().origin.k,
                                           identityFor(fold));
      rows_->define(fold, tiles_.reduce(fold.getCombiner(), real, Dim::Wave));
    }
  }

  void sweepInLoop(const Pass& pass) {
    Tiles starts;
    for (const lw::FoldOp fold : pass.folds)
      starts.push_back(tiles_.splat(identityFor(fold), layout_.reduced(Dim::Register)));
    for (lw::FinalOp end : pass.recurrences)
      starts.push_back(rows_->of(end.getPrevious().getDefiningOp()->getOperand(0)));

    const Index steps = ceilDiv(tiles_.size(extents_.k), schedule_.tileK());
    const auto [first, end] = stepsOfSlice(steps, slice_, schedule_.split);
    auto loop = tiles_.loop(
        first, end, 1, starts,
        [&](const Index& step, mlir::ValueRange carried) { return takeStep(pass, step, carried); });
    lw::StepCount count;
    if (const std::optional<int64_t> all = steps.constant()) {
      const int64_t most = ceilDiv(*all, schedule_.split);
      count = {std::max(*all / schedule_.split, std::min<int64_t>(most, 1)), most};
    }
    lw::setSteps(loop, count);
    // Padding takes the last step first, which a recurrence cannot have. Its tile has a single k.
    if (pass.recurrences.empty() && limits_ != PerAxis<Polynomial>())
      loop->setAttr(lw::kKLimit, lw::IndexAttr::get(op_.getContext(), limits_.k));

    const mlir::ResultRange ends = loop.getResults();
    for (const auto [each, lanes] : llvm::zip(pass.folds, ends)) {
      lw::FoldOp fold = each;
      rows_->define(fold, tiles_.reduce(fold.getCombiner(), lanes, Dim::Wave));
    }
    for (const auto [end, last] : llvm::zip(pass.recurrences, ends.drop_front(pass.folds.size())))
      rows_->define(end->getResult(0), last);
  }

  Tiles takeStep(const Pass& pass, const Index& step, mlir::ValueRange carried) {
    Origin origin = origin_;
    origin.k = step * schedule_.tileK();
    std::optional<FusedTiles> points;
    points.emplace(tiles_,
                   FusionSite{.layout = layout_, .origin = origin, .limits = limits_, .stage = 1},
                   besidePoints(points));
    for (const auto [end, tile] :
         llvm::zip(pass.recurrences, carried.drop_front(pass.folds.size())))
      points->define(end->getOperand(0), tile);
    Tiles next = visit(*points, pass);
    for (const auto [each, term, earlier] : llvm::zip(pass.folds, next, carried)) {
      lw::FoldOp fold = each;
      const Value own = tiles_.reduce(fold.getCombiner(), term, Dim::Register);
      own.getDefiningOp()->setAttr(lw::kFill, identityFor(fold));
      term = tiles_.map({earlier, own}, lw::layoutOf(own),
                        [&](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange two) {
                          return Tiles{mlir::arith::getReductionOp(fold.getCombiner(), inner,
                                                                   inner.getLoc(), two[0], two[1])};
                        })[0];
    }
    return next;
  }

  void finishRows() {
    Pass last;
    bool needsThisLaunch = false;
    for (Operation& op : op_.getBody().front()) {
      if (!isSink(&op) || places_[&op].scope == Scope::Point) continue;
      last.sinks.push_back(&op);
      needsThisLaunch |= places_[&op].launch > launch_;
    }
    if (last.sinks.empty()) return;
    if (needsThisLaunch) {
      tiles_.continueIfLast(counters_, rowTile_, schedule_.split);
      loadShared(launch_ + 1);
    } else if (schedule_.split > 1) {
      tiles_.continueIf(isLess(tiles_, slice_, 1));
    }
    visit(*rows_, last);
  }

  // Slices meet through scratch memory.

  static bool isAcrossSlices(Value value) {
    auto fold = value.getDefiningOp<lw::FoldOp>();
    return fold && fold.getAcross();
  }

  void addScratch() {
    auto kernel = op_->getParentOfType<mlir::func::FuncOp>();
    shared_ = sharedFolds(op_);
    for (lw::FoldOp fold : shared_) scratch_[fold] = lw::addBuffer(kernel, fold.getType());
    counters_ = lw::addBuffer(kernel, tiles_.getI32Type());

    const FusedTiles::Outside others = rowValues(sliceLayout_, Scope::Slice);
    slices_.emplace(
        tiles_, FusionSite{sliceLayout_, origin_, {.m = limits_.m}},
        FusedTiles::Outside{
            [=, this](Value value) { return scratch_.contains(value) || others.has(value); },
            [=, this](Value value) -> Value {
              if (others.has(value)) return others.tileOf(value);
              return tiles_.load(placeOfShared(value, Axis::K), sliceLayout_);
            }});
  }

  /// Where the slices' results of a fold lie, with the slice's number along `slices`.
  BufferTile placeOfShared(Value fold, Axis slices) {
    const IndexForm row = IndexForm::quotient(Axis::M), slice = IndexForm::quotient(slices);
    // A bound that always holds keeps a vector from reaching into what is not yet written.
    const Access access{schedule_.alongM ? slice * extents_.m + row : row * schedule_.split + slice,
                        extents_.m * schedule_.split,
                        {{{}, 1}}};
    BufferTile place{scratch_.at(fold),
                     lw::AccessAttr::get(op_.getContext(), access),
                     origin_,
                     {.m = limits_.m}};
    if (slices == Axis::Batch) place.origin.batch = slice_;
    if (slices == Axis::K && sliceLayout_.extent(Axis::K) != schedule_.split)
      place.limits.k = schedule_.split;
    return place;
  }

  /// Starts all the loads of what the first `launches` have stored, so that their waits overlap.
  void loadShared(int launches) {
    for (lw::FoldOp fold : shared_) {
      if (places_[fold.getResult()].launch < launches) slices_->of(fold.getResult());
    }
  }

  void storeShared(lw::FoldOp fold) {
    tiles_.store(rows_->of(fold.getResult()), placeOfShared(fold, Axis::Batch));
  }

  Value mergeSlices(Value value) {
    auto fold = value.getDefiningOp<lw::FoldOp>();
    Value terms = slices_->of(fold.getTerm());
    if (sliceLayout_.extent(Axis::K) != schedule_.split)
      terms = tiles_.mask(terms, schedule_.split, identityFor(fold));
    return tiles_.reduce(fold.getCombiner(), terms, Dim::Wave);
  }

  lw::RowsOp op_;
  TileBuilder tiles_;
  const Schedule& schedule_;
  PerAxis<Polynomial> extents_;
  Places places_;
  int launch_;
  TileLayout layout_, sliceLayout_;
  PerAxis<Polynomial> limits_;  ///< The extents that a tile may hang over, and 0 for the others.

  Index rowTile_, slice_;
  Origin origin_;  ///< Of the rows, with a k of 0.
  /// The values at each row, at the points of a row that stays in registers, and at each slice.
  std::optional<FusedTiles> rows_, points_, slices_;
  llvm::SmallVector<lw::FoldOp> shared_;
  llvm::DenseMap<Value, Value> scratch_;
  Value counters_;
};

/// Where each point is loaded once, the caches need not keep a tensor that is larger than an L2.
void streamPoints(mlir::func::FuncOp kernel, const PerAxis<Polynomial>& extents, const Chip& chip) {
  kernel.walk([&](lw::LoadOp load) {
    const Access& access = load.getAccess().getValue();
    const int64_t bytes =
        access.elements.constant().value_or(0) * load.getType().getElementBits() / 8;
    if (access.elements == extents.m * extents.k && access.uses(Axis::K) && access.uses(Axis::M) &&
        bytes > chip.l2BytesPerDie)
      load->setAttr(lw::kNonTemporal, mlir::UnitAttr::get(load.getContext()));
  });
}

}  // namespace

Status build(mlir::func::FuncOp kernel, const Schedule& schedule, int launch, bool strict) {
  lw::RowsOp op = lw::rowsOf(kernel);
  const Target target = LW_TRY(lw::targetOf(kernel));
  const PerAxis<Polynomial> extents = op.getExtents().getValue();
  kernel.getContext()->loadDialect<mlir::arith::ArithDialect, mlir::scf::SCFDialect>();
  if (schedule.blocks) {
    buildBlocks(op, schedule, target, strict);
  } else {
    RowsBuilder(op, schedule, target.architecture->waveSize, launch).build();
  }
  op.erase();
  lw::eraseDeadOps(kernel);
  if (target.architecture->favoursNonTemporalLoads && !schedule.blocks && !schedule.loops &&
      schedule.split == 1)
    streamPoints(kernel, extents, *target.chip);
  lw::setConfig(kernel, {.waves = schedule.waveCount(),
                         .addressBits = schedule.addressBits,
                         .vectorBytes = schedule.vectorBytes});
  return {};
}

}  // namespace lanewise::rows
