#include "dialect/tiles.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "dialect/warpgroups.h"

#define GET_TYPEDEF_CLASSES
#include "dialect/tile_types.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/tile_ops.cpp.inc"

namespace lanewise {

llvm::hash_code hash_value(const TileLayout& layout) {
  return llvm::hash_combine(layout.registers(), layout.extent(Axis::M), layout.extent(Axis::N));
}

TileLayout without(TileLayout layout, Axis axis) {
  const auto isAlong = [&](Point basis) { return basis[axis] != 0; };
  layout.repeats[axis] = 1;
  std::erase_if(layout.linear[Dim::Register], isAlong);
  for (const Dim in : {Dim::Lane, Dim::Wave})
    std::ranges::replace_if(layout.linear[in], isAlong, Point());
  return layout;
}

TileLayout layoutOfShifts(TileLayout loaded, const PerAxis<bool>& along) {
  // A copy's lanes may take their k's in an order that depends on their rows.
  for (const Dim in : kPositionDims) {
    for (Point& basis : loaded.linear[in]) {
      if (basis[Axis::M] != 0 || basis[Axis::N] != 0) basis ^= Point(Dim::K, basis[Dim::K]);
    }
  }
  for (const Axis axis : kTileAxes) {
    if (!along[axis]) loaded = without(std::move(loaded), axis);
  }
  return loaded;
}

namespace lw {

std::optional<Shift> shiftOf(mlir::Value buffer) {
  auto op = buffer.getDefiningOp<ShiftOp>();
  if (!op) return std::nullopt;
  const TileLayout& layout = layoutOf(op.getShifts());
  return Shift{{.m = layout.extent(Axis::M) > 1, .n = layout.extent(Axis::N) > 1},
               static_cast<int64_t>(op.getMultiple())};
}

mlir::Type TileType::parse(mlir::AsmParser& parser) {
  mlir::Type element;
  std::string text;
  if (parser.parseLess() || parser.parseType(element) || parser.parseComma()) return {};
  const llvm::SMLoc start = parser.getCurrentLocation();
  if (parser.parseString(&text) || parser.parseGreater()) return {};
  const Result<TileLayout> layout = TileLayout::parse(text);
  if (!layout || !elementTypeOf(element)) {
    parser.emitError(start, layout ? "a tile cannot hold this type" : layout.error().message);
    return {};
  }
  return get(parser.getContext(), element, *layout);
}

void TileType::print(mlir::AsmPrinter& printer) const {
  printer << "<" << getElementType() << ", \"" << getLayout().text() << "\">";
}

mlir::Type LwDialect::parseType(mlir::DialectAsmParser& parser) const {
  llvm::StringRef mnemonic;
  mlir::Type type;
  if (!generatedTypeParser(parser, &mnemonic, type).has_value()) {
    parser.emitError(parser.getNameLoc(), "unknown type '") << mnemonic << "'";
  }
  return type;
}

void LwDialect::printType(mlir::Type type, mlir::DialectAsmPrinter& printer) const {
  (void)generatedTypePrinter(type, printer);
}

void LwDialect::addTiles() {
  addTypes<TileType>();
  addOperations<
#define GET_OP_LIST
#include "dialect/tile_ops.cpp.inc"
      ,
#define GET_OP_LIST
#include "dialect/warpgroup_ops.cpp.inc"
      >();
}

}  // namespace lw
}  // namespace lanewise
