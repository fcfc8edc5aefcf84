// Attention, as one workgroup sees it:
//
//   find this workgroup's queries, and the steps of keys that they see          work.cpp
//   for each step:                                                              key_loop.cpp
//     scores = queries times keys, masked if the step is at an edge of the band
//     weights = the exponentials of the scores, less a running shift            softmax.cpp
//     sums += weights times values
//   merge the states of the waves, and the workgroups, that shared the keys     state.cpp
//   run the epilogue, and store its results
#include "kernels/attention/build/build.h"

#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "kernels/attention/build/key_loop.h"
#include "kernels/attention/cost.h"
#include "kernels/fusion.h"

namespace lanewise::attention {
namespace {

using mlir::Value;

/// What is the same for all of a query's columns is computed once, and stored by one workgroup.
void finish(const Site& site, const Origin& origin, const State& state) {
  TileBuilder& tiles = site.tiles;
  mlir::Region& epilogue = lw::AttentionOp(site.op).getEpilogue();
  const Value sum = epilogue.getArgument(0);
  const auto isOfRow = [&](Value value) { return !lw::variesAlong(value, Axis::N, sum); };

  FusedTiles rows(tiles,
                  {lw::layoutOf(state.shift), {origin.batch, origin.m}, {.m = site.limits.m}});
  for (const auto [argument, tile] :
       llvm::drop_begin(llvm::zip(epilogue.getArguments(), state.tiles())))
    rows.define(argument, tile);
  FusedTiles points(
      tiles, {lw::layoutOf(state.sums), origin, {.m = site.limits.m, .n = site.limits.n}},
      {isOfRow, [&](Value value) { return site.spread(rows.of(value), state.sums); }});
  points.define(sum, state.sums);

  for (lw::WriteOp write : epilogue.getOps<lw::WriteOp>()) {
    const bool isOnce = isOfRow(write.getValue()) && !write.getAccess().getValue().uses(Axis::N);
    FusedTiles& values = isOnce ? rows : points;
    const Value tile = values.of(write.getValue());
    tiles.when(isLess(tiles, isOnce ? origin.n : 0, 1), [&] {
      tiles.store(
          tile, {write.getBuffer(), write.getAccess(), values.site().origin, values.site().limits});
      return Tiles();
    });
  }
  for (const lw::BadIndexOp report : epilogue.getOps<lw::BadIndexOp>()) points.alert(report);
}

/// Where no other workgroup wants the same keys, the caches need not keep them.
void streamKeys(mlir::func::FuncOp kernel, lw::AttentionOp op, const Problem& problem) {
  kernel.walk([&](mlir::Operation* load) {
    const auto isFrom = [&](mlir::Region& region, const Input& input) {
      return llvm::any_of(region.getOps(), [&](mlir::Operation& read) {
        const auto access = read.getAttrOfType<lw::AccessAttr>("access");
        return access && access.getValue() == input.main()->access &&
               read.getOperand(0) == load->getOperand(0);
      });
    };
    // A buffer that holds both, as in latent attention, is read twice.
    if (isa<lw::LoadOp, lw::GatherOp>(load) &&
        isFrom(op.getKey(), problem.key) != isFrom(op.getValue(), problem.value))
      load->setAttr(lw::kNonTemporal, mlir::UnitAttr::get(load->getContext()));
  });
}

}  // namespace

Status build(mlir::func::FuncOp kernel, const Problem& problem, const Schedule& schedule,
             const Polynomial& slices) {
  lw::AttentionOp op = lw::attentionOf(kernel);
  const Target target = LW_TRY(lw::targetOf(kernel));
  kernel.getContext()
      ->loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect, mlir::scf::SCFDialect>();
  TileBuilder tiles(op.getLoc(), op);
  Site site{op,       tiles,  problem,
            schedule, target, layoutsOf(problem, schedule, *target.architecture),
            slices};
  const PerAxis<int> tile = {1, schedule.tileM, schedule.tileN, schedule.tileK};
  for (const Axis axis : kTileAxes) {
    if (problem.extents[axis].knownFactor() % tile[axis] != 0)
      site.limits[axis] = problem.extents[axis];
  }

  const Work work = findWork(site);
  const State ofWaves = attend(site, work);
  const State ofWorkgroup = mergeWaves(site, ofWaves);
  mergeSlices(site, work, ofWorkgroup, std::bind_front(finish, std::cref(site)));

  if (target.architecture->favoursNonTemporalLoads && !sharesLines(schedule) &&
      problem.expected.m <= schedule.tileM && problem.expected.n <= schedule.tileN)
    streamKeys(kernel, op, problem);
  op.erase();
  lw::eraseDeadOps(kernel);
  lw::setConfig(kernel, {.waves = schedule.waveCount(),
                         .addressBits = problem.addressBits,
                         .vectorBytes = problem.vectorBytes,
                         .weaves = static_cast<Path>(schedule.path) != Path::Registers &&
                                   !schedule.instruction->readsLds(),
                         .sumsApart = schedule.sumsApart != 0});
  return {};
}

}  // namespace lanewise::attention
