#include "kernels/rows/segments.h"

#include <numeric>

#include "kernels/rows/places.h"
#include "support/arithmetic.h"

namespace lanewise::rows {

using mlir::Value;

int segmentOf(lw::WriteOp write) {
  int64_t length = 0;
  for (const auto& [quotient, factor] : write.getAccess().getValue().offset.terms()) {
    if (quotient.axis == Axis::K) length = std::gcd(length, quotient.divisor.knownFactor());
  }
  return static_cast<int>(std::max<int64_t>(length, 1));
}

Value foldSegments(TileBuilder& tiles, lw::FoldSegmentOp op, Value terms) {
  const auto length = static_cast<int>(op.getLength());
  TileLayout apart = lw::layoutOf(terms);
  std::swap(apart.repeats.n, apart.repeats.k);
  for (const Dim in : kPositionDims) {
    for (Point& basis : apart.linear[in]) {
      if (basis[Axis::K] >= length) basis = Point(Dim::N, basis[Axis::K] / length);
    }
  }
  const Value totals = tiles.reduce(op.getCombiner(), tiles.relabel(terms, apart), Dim::Wave);
  return tiles.relabel(tiles.broadcast(totals, apart), lw::layoutOf(terms));
}

void storeSegments(TileBuilder& tiles, Value points, BufferTile to, int length) {
  // Registers take the high bits of n, so that a slice can leave them out.
  TileLayout apart = lw::layoutOf(points);
  int places = 0, outsideRegisters = 0;
  for (const Dim in : {Dim::Lane, Dim::Wave, Dim::Register}) {
    outsideRegisters = places;
    for (Point& basis : apart.linear[in]) {
      if (basis[Axis::K] == 0) continue;
      basis = basis[Axis::K] < length ? Point::bit(Dim::N, places++)
                                      : Point(Dim::K, basis[Axis::K] / length);
    }
  }
  const Value firsts = tiles.slice(tiles.relabel(points, apart),
                                   apart.part(Axis::N, 1 << outsideRegisters), Axis::N, 0);

  Access access = to.access.getValue();
  for (const auto& [quotient, factor] : to.access.getValue().offset.terms()) {
    if (quotient.axis != Axis::K) continue;
    const IndexForm shorter = IndexForm::quotient(Axis::K, *quotient.divisor.dividedBy(length));
    access.offset =
        access.offset + (shorter - IndexForm::quotient(Axis::K, quotient.divisor)) * factor;
  }
  to.access = lw::AccessAttr::get(tiles.getContext(), access);
  to.origin.k = to.origin.k / length;
  to.limits.k = *to.limits.k.dividedBy(length);
  if (outsideRegisters > 0) to.limits.n = 1;
  tiles.store(firsts, to);
}

llvm::DenseSet<Value> valuesOfSegments(mlir::Block& body) {
  const Places places(body);
  llvm::DenseSet<Value> found;
  const auto isFound = [&](Value value) { return found.contains(value); };
  const auto isShared = [&](Value value) {
    return isFound(value) || places[value].scope == Scope::Row;
  };
  for (mlir::Operation& op : body) {
    if (isa<lw::FoldSegmentOp>(op) ||
        (llvm::any_of(op.getOperands(), isFound) && llvm::all_of(op.getOperands(), isShared)))
      found.insert_range(op.getResults());
  }
  return found;
}

}  // namespace lanewise::rows
