#include "kernels/attention/describe.h"

#include <llvm/ADT/TypeSwitch.h>

#include <numeric>

#include "kernels/op_length.h"

namespace lanewise::attention {
namespace {

namespace arith = mlir::arith;

/// What is the same along `rows`, or along k, costs next to nothing for each element.
Input inputOf(mlir::Region& region, Axis rows = Axis::K) {
  Input input;
  const mlir::ValueRange yielded = region.front().getTerminator()->getOperands();
  if (!yielded.empty()) input.type = elementTypeOf(yielded[0].getType()).value();
  for (mlir::Operation& op : region.getOps()) {
    if (isa<lw::ReadOp, lw::LookupOp>(op)) {
      input.reads.push_back({op.getAttrOfType<lw::AccessAttr>("access").getValue(),
                             elementTypeOf(op.getResult(0).getType()).value()});
      input.looksUp |= isa<lw::LookupOp>(op);
    } else if (op.getNumResults() == 1 &&
               lw::variesAlong(op.getResult(0), Axis::K, region.getArguments()) &&
               lw::variesAlong(op.getResult(0), rows, region.getArguments())) {
      input.arithmetic += lengthOf(&op);
    }
  }
  const auto sizeOf = [](const Transfer& read) {
    return std::ranges::count_if(kTileAxes,
                                 [&](Axis axis) { return read.access.offset.uses(axis); });
  };
  input.largest = std::ranges::max_element(input.reads, {}, sizeOf) - input.reads.begin();
  return input;
}

/// The band of one query, as far as it follows from the query's place and the sizes.
class BandAt {
 public:
  BandAt(const PerAxis<int64_t>& query, std::span<const int64_t> sizes)
      : query_(query), sizes_(sizes) {}

  [[nodiscard]] std::optional<int64_t> of(mlir::Value value) {
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    const std::optional<int64_t> number = compute(value.getDefiningOp());
    return known_[value] = number;
  }

 private:
  std::optional<int64_t> compute(mlir::Operation* op) {
    if (auto coordinate = dyn_cast<lw::CoordinateOp>(op))
      return coordinate.getForm().getValue().at(query_, sizes_);
    if (isa<arith::ConstantOp>(op)) return mlir::getConstantIntValue(op->getResult(0));
    if (isa<arith::ExtSIOp, arith::TruncIOp>(op)) return of(op->getOperand(0));
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp>(op)) return std::nullopt;
    const std::optional<int64_t> x = of(op->getOperand(0)), y = of(op->getOperand(1));
    if (!x || !y) return std::nullopt;
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
      return isa<arith::MinSIOp>(op) ? std::min(*x, *y) : std::max(*x, *y);
    const auto [left, right] = std::pair<uint64_t, uint64_t>(*x, *y);
    return static_cast<int64_t>(isa<arith::AddIOp>(op) ? left + right : left - right);
  }

  PerAxis<int64_t> query_;
  std::span<const int64_t> sizes_;
  llvm::DenseMap<mlir::Value, std::optional<int64_t>> known_;
};

BandShape shapeOf(mlir::Region& band, const Problem& problem, std::span<const int64_t> sizes) {
  constexpr int64_t kMostSamples = 64;
  constexpr double kUsualShare = 0.5;
  BandShape shape{.batchesAlike = problem.extents.batch.knownFactor()};
  for (const Transfer& read : problem.band.reads)
    shape.batchesAlike = std::gcd(shape.batchesAlike, read.access.grain(Axis::Batch));
  for (lw::CoordinateOp coordinate : band.getOps<lw::CoordinateOp>()) {
    shape.batchesAlike =
        std::gcd(shape.batchesAlike, coordinate.getForm().getValue().grain(Axis::Batch));
    for (const auto& [quotient, coefficient] : coordinate.getForm().getValue().terms()) {
      const auto heads = problem.extents.m.dividedBy(quotient.divisor);
      if (quotient.axis == Axis::M && quotient.divisor != 1 && heads && heads->constant())
        shape.repeats = *heads->constant();
    }
  }
  const mlir::ValueRange edges = band.front().getTerminator()->getOperands();
  for (const mlir::Value edge : edges) shape.slantedEdges += lw::variesAlong(edge, Axis::M) ? 1 : 0;

  const int64_t queries = std::max<int64_t>(problem.expected.m / shape.repeats, 1);
  const int64_t samples = std::min(queries, kMostSamples);
  for (int64_t sample = 0; sample < samples; ++sample) {
    BandAt at({.m = (2 * sample + 1) * queries / (2 * samples)}, sizes);
    const int64_t first = at.of(edges[0]).value_or(0);
    const auto keys = static_cast<double>(
        std::max<int64_t>(at.of(edges[1]).value_or(problem.expected.k) - first, 0));
    shape.mean += keys / static_cast<double>(samples);
    shape.longest = std::max(shape.longest, keys);
  }
  shape.isKnown = problem.band.reads.empty();
  if (!shape.isKnown) shape.mean *= kUsualShare;
  return shape;
}

}  // namespace

Problem problemOf(lw::AttentionOp op, std::span<const int64_t> sizes) {
  Problem problem{.extents = op.getExtents().getValue(),
                  .depth = static_cast<int>(op.getDepth()),
                  .query = inputOf(op.getQuery()),
                  .key = inputOf(op.getKey(), Axis::N),
                  .value = inputOf(op.getValue(), Axis::N),
                  .band = inputOf(op.getBand()),
                  .score = inputOf(op.getScore()),
                  .epilogue = inputOf(op.getEpilogue())};
  for (const Axis axis : kAxes)
    problem.expected[axis] = std::max<int64_t>(problem.extents[axis].at(sizes), 1);
  for (lw::WriteOp write : op.getEpilogue().getOps<lw::WriteOp>()) {
    problem.writes.push_back(
        {write.getAccess().getValue(), elementTypeOf(write.getValue().getType()).value()});
  }
  problem.seen = shapeOf(op.getBand(), problem, sizes);
  return problem;
}

}  // namespace lanewise::attention
