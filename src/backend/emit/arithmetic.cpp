// The tile ops that stay within a lane.
#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using llvm::Value;

llvm::APInt bitPatternOf(mlir::TypedAttr element) {
  if (const auto real = dyn_cast<mlir::FloatAttr>(element)) return real.getValue().bitcastToAPInt();
  return cast<mlir::IntegerAttr>(element).getValue();
}

}  // namespace

Value* scalarAt(Emitter& emitter, mlir::Value tile, int reg) {
  const lw::TileType type = lw::tileOf(tile);
  return emitter.packer.pack(std::span(&emitter.tile(tile)[reg], 1), type.getElementBits(),
                             emitter.elementType(type.getElementType()));
}

void emit(Emitter& emitter, lw::ZerosOp op) {
  Value* zero = llvm::Constant::getNullValue(emitter.elementType(op.getType().getElementType()));
  emitter.tile(op) = Registers(op.getType().getLayout().registers(), {zero});
}

void emit(Emitter& emitter, lw::MaskOp op) {
  IrBuilder& builder = emitter.builder;
  const TileLayout& layout = op.getType().getLayout();
  const int elementBits = op.getType().getElementBits();
  Registers registers = emitter.tile(op.getSource());
  Value* depth = builder.CreateSelect(emitter.scalar(op.getLast()), emitter.scalar(op.getDepth()),
                                      builder.getInt32(layout.extent(Axis::K)));
  // A word at a time. Its mask depends on k alone, so all rows share it.
  const int group = std::clamp(32 / elementBits, 1, layout.linear.size(Dim::Register));
  llvm::Type* word = builder.getIntNTy(elementBits * group);
  for (int first = 0; first < layout.registers(); first += group) {
    Value* mask = llvm::ConstantInt::get(word, 0);
    Value* isReal = nullptr;
    for (int index = 0; index < group; ++index) {
      int shift = 0;
      Value* k = emitter.atThread(layout.linear, Dim::K, layout.elementAt(first + index).k, shift);
      isReal = builder.CreateICmpSLT(k, builder.CreateSub(depth, builder.getInt32(shift)));
      Value* bits = builder.getInt(llvm::APInt::getBitsSet(
          word->getIntegerBitWidth(), elementBits * index, elementBits * (index + 1)));
      mask = builder.CreateOr(mask,
                              builder.CreateSelect(isReal, bits, llvm::ConstantInt::get(word, 0)));
    }
    Value* given =
        emitter.packer.pack(std::span(registers).subspan(first, group), elementBits, word);
    Value* masked = builder.CreateAnd(given, mask);
    if (const mlir::TypedAttr fill = op.getFillAttr()) {
      const llvm::APInt fills =
          llvm::APInt::getSplat(word->getIntegerBitWidth(), bitPatternOf(fill).zext(elementBits));
      masked = group == 1
                   ? builder.CreateSelect(isReal, given, builder.getInt(fills))
                   : builder.CreateOr(masked, builder.CreateAnd(builder.CreateNot(mask), fills));
    }
    llvm::copy(unpack(masked, elementBits), registers.begin() + first);
  }
  emitter.tile(op) = registers;
}

void emit(Emitter& emitter, lw::SliceOp op) {
  const TileLayout& whole = lw::layoutOf(op.getSource());
  const TileLayout& part = op.getType().getLayout();
  for (int reg = 0; reg < part.registers(); ++reg) {
    PerAxis<int> element = part.elementAt(reg);
    for (const auto [axis, start] : llvm::zip(kTileAxes, op.getStart())) element[axis] += start;
    emitter.tile(op).push_back(emitter.tile(op.getSource())[whole.registerOf(element)]);
  }
}

void emit(Emitter& emitter, lw::ExpandOp op) {
  const TileLayout& wide = op.getType().getLayout();
  Value* zero = llvm::Constant::getNullValue(emitter.elementType(op.getType().getElementType()));
  for (int reg = 0; reg < wide.registers(); ++reg) {
    const PerAxis<int> element = wide.elementAt(reg);
    emitter.tile(op).push_back(
        element.k != 0
            ? Element{zero}
            : emitter.tile(op.getSource())[lw::layoutOf(op.getSource()).registerOf(element)]);
  }
}

void emit(Emitter& emitter, lw::CollapseOp op) {
  const TileLayout& wide = lw::layoutOf(op.getSource());
  Registers& sums = emitter.tile(op) = Registers(op.getType().getLayout().registers());
  for (int reg = 0; reg < wide.registers(); ++reg) {
    PerAxis<int> element = wide.elementAt(reg);
    element.k = 0;
    Value*& sum = sums[op.getType().getLayout().registerOf(element)].source;
    Value* term = scalarAt(emitter, op.getSource(), reg);
    const auto add =
        term->getType()->isIntegerTy() ? llvm::Instruction::Add : llvm::Instruction::FAdd;
    sum = sum ? emitter.builder.CreateBinOp(add, sum, term) : term;
  }
}

}  // namespace lanewise
