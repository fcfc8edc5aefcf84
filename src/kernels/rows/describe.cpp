#include "kernels/rows/describe.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include "kernels/op_length.h"
#include "kernels/rows/places.h"
#include "kernels/rows/segments.h"

namespace lanewise::rows {
namespace {

namespace arith = mlir::arith;

constexpr int64_t kManyRows = 4096, kLongRow = 32768;

Effort effortOf(lw::RowsOp op, bool sliced) {
  const Places places(op.getBody().front(), sliced);
  Effort effort{.launches = places.launches(), .passes = 0};
  for (int launch = 0; launch < effort.launches; ++launch) effort.passes += places.passes(launch);
  const llvm::DenseSet<mlir::Value> ofSegments = valuesOfSegments(op.getBody().front());
  for (mlir::Operation& each : op.getBody().front()) {
    auto fold = dyn_cast<lw::FoldOp>(each);
    effort.folds += fold ? 1 : 0;
    const bool atPoints = places[&each].scope == Scope::Point || (fold && !fold.getAcross());
    const bool atSegments = !isa<lw::FoldSegmentOp>(each) && each.getNumResults() > 0 &&
                            ofSegments.contains(each.getResult(0));
    (atSegments ? effort.perSegment
     : atPoints ? effort.perPoint
                : effort.perRow) += lengthOf(&each);
    effort.meetsAtEnd |= isSink(&each) && places[&each].launch == effort.launches;
  }
  return effort;
}

int bytesOf(mlir::Value value) {
  return static_cast<int>(value.getType().getIntOrFloatBitWidth() + 7) / 8;
}

/// Every index of the op, if a block's straight-line code can hold all its ops.
std::optional<std::vector<IndexForm>> formsOfBlock(lw::RowsOp op, const Places& places) {
  if (places.passes(0) > 1) return std::nullopt;
  std::vector<IndexForm> forms;
  for (mlir::Operation& each : op.getBody().front()) {
    if (isa<lw::LookupOp, lw::BadIndexOp, lw::LocateOp, lw::PreviousOp, lw::FoldSegmentOp>(each) ||
        (isSink(&each) && places[&each].scope == Scope::Point))
      return std::nullopt;
    if (auto coordinate = dyn_cast<lw::CoordinateOp>(each))
      forms.push_back(coordinate.getForm().getValue());
    const auto access = each.getAttrOfType<lw::AccessAttr>("access");
    if (!access) continue;
    forms.push_back(access.getValue().offset);
    for (const Bound& bound : access.getValue().bounds)
      llvm::append_values(forms, bound.index, IndexForm(bound.extent));
  }
  return forms;
}

/// Whether the next row along some loop starts at an element that this one reads too.
bool overlaps(const Nest::Reference& read) {
  const auto& [weights, taps] = read.offset;
  return llvm::any_of(weights, [&](int64_t weight) {
    return llvm::is_contained(llvm::drop_begin(taps), taps[0] + weight) ||
           (weight == 0 && taps.size() > 1 && weights.size() > 1);
  });
}

/// A multiply-add extends its f16 factors itself.
bool joinsMultiplyAdd(mlir::Operation* op) {
  const auto feeds = [&]<class User>(User) {
    return llvm::all_of(op->getUsers(), llvm::IsaPred<User>);
  };
  if (isa<arith::MulFOp, arith::MulIOp>(op)) return feeds(lw::FoldOp());
  return isa<arith::ExtFOp>(op) && op->getOperand(0).getType().isF16() && feeds(arith::MulFOp());
}

/// Work that needs only one read is done once for each of its elements, however many rows use it.
void addWork(lw::RowsOp op, const Places& places, Nest& nest) {
  llvm::DenseMap<mlir::Operation*, Nest::Reference*> sources;
  for (auto [read, reference] : llvm::zip(op.getBody().getOps<lw::ReadOp>(), nest.reads))
    sources[read] = &reference;
  for (mlir::Operation& each : op.getBody().front()) {
    llvm::SmallPtrSet<Nest::Reference*, 2> used;
    for (const mlir::Value operand : each.getOperands()) {
      if (!operand.getDefiningOp<arith::ConstantOp>())
        used.insert(sources.lookup(operand.getDefiningOp()));
    }
    const double length = joinsMultiplyAdd(&each) ? 0 : lengthOf(&each);
    if (used.size() == 1 && *used.begin() && !isa<lw::FoldOp>(each)) {
      (sources[&each] = *used.begin())->perElement += length;
    } else {
      const bool atTaps = places[&each].scope == Scope::Point || isa<lw::FoldOp>(each);
      (atTaps ? nest.perTap : nest.perRow) += length;
    }
  }
}

}  // namespace

std::optional<Nest> nestOf(lw::RowsOp whole) {
  const Places places(whole.getBody().front());
  const std::optional<std::vector<IndexForm>> forms = formsOfBlock(whole, places);
  std::optional<Nest> nest = forms ? Nest::of(whole.getExtents().getValue(), *forms) : std::nullopt;
  if (!nest) return nest;
  for (lw::ReadOp read : whole.getBody().getOps<lw::ReadOp>())
    nest->reads.push_back(nest->referenceOf(read.getAccess().getValue(), bytesOf(read)));
  for (lw::WriteOp write : whole.getBody().getOps<lw::WriteOp>()) {
    nest->writes.push_back(
        nest->referenceOf(write.getAccess().getValue(), bytesOf(write.getValue())));
  }
  if (nest->writes.empty() || (nest->taps > 1 && llvm::none_of(nest->reads, overlaps)))
    return std::nullopt;
  addWork(whole, places, *nest);
  return nest;
}

Problem problemOf(lw::RowsOp whole, lw::RowsOp sliced) {
  Problem problem{.extents = whole.getExtents().getValue(), .whole = effortOf(whole, false)};
  if (sliced) problem.sliced = effortOf(sliced, true);
  problem.nest = nestOf(whole);
  problem.expected.m = problem.nest ? problem.nest->expectedRows()
                                    : problem.extents.m.constant().value_or(kManyRows);
  problem.expected.k = problem.extents.k.constant().value_or(kLongRow);
  problem.isBounded = problem.extents.k.constant().has_value();

  const Places places(whole.getBody().front());
  for (mlir::Operation& op : whole.getBody().front()) {
    if (auto read = dyn_cast<lw::ReadOp>(op))
      problem.reads.push_back({read.getAccess().getValue(), elementTypeOf(read.getType()).value()});
    if (auto fold = dyn_cast<lw::FoldSegmentOp>(op))
      problem.segment = std::max<int>(problem.segment, fold.getLength());
    if (auto write = dyn_cast<lw::WriteOp>(op)) {
      problem.segment = std::max(problem.segment, segmentOf(write));
      problem.writes.push_back(
          {write.getAccess().getValue(), elementTypeOf(write.getValue().getType()).value()});
    }
    for (const mlir::Value operand : op.getOperands()) {
      if (places[operand].scope != Scope::Point || places[operand].pass == places[&op].pass)
        continue;
      problem.keptBytes =
          std::max<int>(problem.keptBytes, operand.getType().getIntOrFloatBitWidth() / 8);
    }
  }
  return problem;
}

}  // namespace lanewise::rows
