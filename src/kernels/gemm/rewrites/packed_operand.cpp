#include "kernels/gemm/rewrites/packed_operand.h"

#include <cstring>

#include "index/access_pattern.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {

Access packedAccess(const TileLayout& tile, Axis rows, const PerAxis<Polynomial>& tileCounts) {
  const Axis inner = tile.extent(Axis::K) > 1 ? Axis::K : Axis::N;
  PerAxis<Polynomial> strides;
  strides[inner] = 1;
  strides[rows] = tileCounts[inner];
  const Polynomial face = tileCounts[inner] * tileCounts[rows];
  strides.batch = tileCounts.batch == 1 ? 0 : face;
  return {tiledForm(tile, strides),
          face * tileCounts.batch * (tile.linear.size(Dim::Offset) * tile.repeatCount())};
}

std::optional<DenseOperand> DenseOperand::of(const Transfer& read,
                                             const PerAxis<Polynomial>& extents, Axis rows) {
  const Access& access = read.access;
  if (!access.bounds.empty() || access.offset.constant() != 0 || !access.elements.constant())
    return std::nullopt;
  DenseOperand dense;
  dense.read_ = read;
  dense.rows_ = rows;
  for (const Axis axis : {Axis::Batch, rows, Axis::K}) {
    if (axis == Axis::Batch && !access.offset.uses(axis)) continue;
    if (!extents[axis].constant()) return std::nullopt;
    dense.extents_[axis] = *extents[axis].constant();
    const IndexForm along = access.offset.along(axis);
    if (along.terms().empty() && dense.extents_[axis] > 1) return std::nullopt;
    std::optional<Digit> below;
    for (const auto& [quotient, coefficient] : along.terms()) {
      if (!quotient.divisor.constant() || !coefficient.constant()) return std::nullopt;
      const int64_t divisor = *quotient.divisor.constant();
      Digit digit{*coefficient.constant(), ceilDiv(dense.extents_[axis], divisor), divisor, axis};
      if (below) {
        dense.digits_.back().count = divisor / below->divisor;
        digit.stride += below->stride * dense.digits_.back().count;
      } else if (divisor > 1) {
        if (axis != Axis::K || !isPowerOfTwo(divisor) || divisor > 4) return std::nullopt;
        dense.sharing_ = static_cast<int>(divisor);
      }
      below = dense.digits_.emplace_back(digit);
    }
  }
  std::erase_if(dense.digits_, [](const Digit& digit) { return digit.count == 1; });
  std::ranges::sort(dense.digits_, {}, &Digit::stride);
  int64_t covered = 1;
  for (const Digit& digit : dense.digits_) {
    if (digit.stride != covered) return std::nullopt;
    covered *= digit.count;
  }
  return covered == access.elements ? std::optional(dense) : std::nullopt;
}

PerAxis<int64_t> DenseOperand::tileCounts(const TileLayout& tile) const {
  PerAxis<int64_t> counts = extents_;
  for (const Axis axis : kTileAxes) counts[axis] = ceilDiv(extents_[axis], tile.extent(axis));
  return counts;
}

Access DenseOperand::packedAccess(const TileLayout& tile) const {
  const auto [batch, m, n, k] = tileCounts(tile);
  TileLayout stored = tile;
  std::erase_if(stored.linear[Dim::Offset],
                [&](Point basis) { return basis[Dim::K] % sharing_ != 0; });
  return gemm::packedAccess(stored, rows_, {batch, m, n, k});
}

PackedLayout DenseOperand::packedLayout(const TileLayout& tile, std::vector<int64_t> shape) const {
  Expr flat = 0;
  std::map<std::pair<int64_t, int64_t>, Expr> dimensions;  // By stride and extent.
  int64_t stride = 1;
  for (int dimension = static_cast<int>(shape.size()) - 1; dimension >= 0; --dimension) {
    flat = flat + PackedLayout::index(dimension) * stride;
    dimensions[{stride, shape[dimension]}] = PackedLayout::index(dimension);
    stride *= shape[dimension];
  }
  PerAxis<Expr> point;
  for (const Digit& digit : digits_) {
    const auto whole = dimensions.find({digit.stride, digit.count});
    const Expr value =
        whole != dimensions.end() ? whole->second : floorDiv(flat, digit.stride) % digit.count;
    point[digit.axis] = point[digit.axis] + value * digit.divisor;
  }

  const PerAxis<int64_t> counts = tileCounts(tile);
  PackedLayout layout{.type = read_.type,
                      .shape = std::move(shape),
                      .description = tile.text(),
                      .padded = {counts.batch, counts[rows_] * tile.extent(rows_),
                                 counts.k * tile.extent(Axis::K) / sharing_}};
  layout.offset = offsetAt(point, tile);
  return layout;
}

Expr DenseOperand::offsetAt(const PerAxis<Expr>& point, const TileLayout& tile) const {
  const Access access = packedAccess(tile);
  Expr offset;
  for (const auto& [quotient, coefficient] : access.offset.terms()) {
    offset = offset +
             floorDiv(point[quotient.axis], *quotient.divisor.constant()) * *coefficient.constant();
  }
  return offset;
}

// The host packs quickly only if the offset is one part for the last index plus one for the others.
// It is, if the digits of each axis are cut only where the tile's are.
PackedLayout DenseOperand::layoutOfCodes(const TileLayout& tile, std::vector<int64_t> shape,
                                         ElementType type) const {
  const int fields = bitsOf(type) / bitsOf(read_.type);
  std::vector<int64_t> inFields = shape;
  const int64_t row = inFields.back() *= fields;
  PackedLayout layout = packedLayout(tile, inFields);
  layout.version = 2;
  layout.type = type;
  layout.shape = std::move(shape);
  layout.fieldBits = fields > 1 ? bitsOf(read_.type) : 0;
  layout.padded.back() = floorDiv(layout.padded.back(), fields);

  const int last = static_cast<int>(inFields.size()) - 1;
  Expr rowNumber = 0;
  for (int dimension = 0; dimension < last; ++dimension)
    rowNumber = rowNumber * inFields[dimension] + PackedLayout::index(dimension);
  PerAxis<Expr> inRow, ofRow;
  for (const auto& [stride, count, divisor, axis] : digits_) {
    const int64_t inner = std::clamp<int64_t>(row / stride, 1, count);
    const int extent = axis == Axis::Batch ? 1 : tile.extent(axis);
    const auto isCutOfTile = [&](int64_t at) {
      return powerOfTwoFactor(extent) % at == 0 || at % extent == 0;
    };
    if (count % inner != 0 || !isCutOfTile(divisor) ||
        (inner < count && (stride * inner % row != 0 || !isCutOfTile(divisor * inner))))
      return layout;
    if (inner > 1)
      inRow[axis] = inRow[axis] + floorDiv(PackedLayout::index(last), stride) % inner * divisor;
    if (inner < count) {
      ofRow[axis] = ofRow[axis] +
                    floorDiv(rowNumber, stride * inner / row) % (count / inner) * (divisor * inner);
    }
  }
  layout.offset = offsetAt(ofRow, tile) + offsetAt(inRow, tile);
  return layout;
}

std::string DenseOperand::pack(const TileLayout& tile, std::string_view bytes) const {
  const Access access = packedAccess(tile);
  // Both offsets are sums over the axes, so each axis is worked out once.
  PerAxis<std::vector<std::pair<int64_t, int64_t>>> moves;
  for (const Axis axis : {Axis::Batch, rows_, Axis::K}) {
    for (PerAxis<int64_t> point; point[axis] < extents_[axis]; ++point[axis]) {
      moves[axis].emplace_back(read_.access.offset.at(point, {}), access.offset.at(point, {}));
    }
  }
  const int size = bytesOf(read_.type);
  std::string packed(*access.elements.constant() * bitsOf(read_.type) / 8, '\0');
  for (const auto& [fromBatch, toBatch] : moves.batch) {
    for (const auto& [fromRow, toRow] : moves[rows_]) {
      for (const auto& [from, to] : moves.k) {
        const int64_t source = fromBatch + fromRow + from, target = toBatch + toRow + to;
        if (size == 0) copyNibble(&bytes.front(), source, packed.data(), target);
        std::memcpy(&packed[target * size], &bytes[source * size], size);
      }
    }
  }
  return packed;
}

}  // namespace lanewise::gemm
