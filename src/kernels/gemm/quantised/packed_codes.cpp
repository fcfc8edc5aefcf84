#include "kernels/gemm/quantised/packed_codes.h"

#include "kernels/gemm/quantised/describe.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {

bool wantsPairs(const Operand& operand, ElementType taken, const Architecture& architecture) {
  if (!operand.codes || operand.codes->decoding.codes != ElementType::U4) return false;
  if (operand.codes->decoding.encoding != Encoding::Float) return taken == ElementType::F16;
  return bitsOf(taken) == 16 &&
         (!architecture.hasScaledConversions || operand.codes->hasFloatScale);
}

TileLayout inPairs(TileLayout tile) {
  std::vector<Point>& offsets = tile.linear[Dim::Offset];
  std::rotate(offsets.begin(), offsets.begin() + 1, offsets.begin() + 3);
  return tile;
}

lw::ReadOp readHalved(PendingKernel& kernel, Axis rows) {
  lw::ReadOp read = codesOf(prologueOf(kernel.contraction(), rows));
  auto halved = read ? dyn_cast<lw::CodeValueOp>(*read->user_begin()) : nullptr;
  if (!halved || parseEncoding(halved.getEncoding()) != Encoding::Halved) return nullptr;
  lw::setElementType(cast<mlir::BlockArgument>(read.getBuffer()), halved.getType());
  read.getResult().setType(halved.getType());
  halved.replaceAllUsesWith(read.getResult());
  halved.erase();
  return read;
}

std::optional<GroupValues> GroupValues::of(const Transfer& read, const PerAxis<Polynomial>& extents,
                                           Axis rows) {
  constexpr int kRows = 16, kGroups = 8;
  GroupValues values;
  Transfer grouped = read;
  PerAxis<Polynomial> counts = extents;
  for (const Axis axis : {rows, Axis::K}) {
    const int64_t unit = values.units_[axis] = read.access.grain(axis);
    if (unit == 0 || !extents[axis].constant()) return std::nullopt;
    grouped.access = grouped.access.inUnitsOf(axis, unit);
    counts[axis] = ceilDiv(*extents[axis].constant(), unit);
  }
  const std::optional<DenseOperand> dense = DenseOperand::of(grouped, counts, rows);
  if (!dense || values.units_.k == 1 || kRows % values.units_[rows] != 0) return std::nullopt;
  values.dense = *dense;
  std::vector<Point>& offsets = values.tile.linear[Dim::Offset];
  append(offsets, bitRange(dimOf(rows), 0, log2Of(kRows / values.units_[rows])));
  append(offsets, bitRange(Dim::K, 0, log2Of(kGroups)));
  return values;
}

Access GroupValues::packedAccess() const {
  Access access = dense.packedAccess(tile);
  for (const Axis axis : kTileAxes) {
    if (units_[axis] > 1) access.offset = access.offset.fromUnitsOf(axis, units_[axis]);
  }
  return access;
}

}  // namespace lanewise::gemm
