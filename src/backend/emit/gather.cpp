// Loads whose addresses come from a tile, and the report of an index that is out of range.
#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using llvm::Value;

Value* conditionAt(Emitter& emitter, mlir::Value tile, int reg) {
  return emitter.builder.CreateTrunc(scalarAt(emitter, tile, reg), emitter.builder.getInt1Ty());
}

/// The registers that one access fills, as offsets from the first.
std::vector<int> widestVector(lw::GatherOp op, int mostBytes) {
  const int most = std::max(1, 8 * mostBytes / op.getType().getElementBits());
  std::vector<int> widest = {0};
  for (const auto [axis, run] : llvm::zip(kTileAxes, op.getRun())) {
    std::vector<int> vector =
        vectorRegisters(op.getType().getLayout().linear, dimOf(axis), std::min(run, most));
    if (vector.size() > widest.size()) widest = std::move(vector);
  }
  return widest;
}

}  // namespace

void emit(Emitter& emitter, lw::GatherOp op) {
  IrBuilder& builder = emitter.builder;
  const TileLayout& layout = op.getType().getLayout();
  const int elementBytes = op.getType().getElementBits() / 8;
  const std::vector<int> vector = widestVector(op, emitter.config.vectorBytes);
  const int bytes = static_cast<int>(vector.size()) * elementBytes;
  llvm::Type* type = wordsType(builder.getContext(), bytes);
  Value* buffer = emitter.scalar(op.getBuffer());

  Registers& registers = emitter.tile(op) = Registers(layout.registers());
  for (const int reg : leadersOf(layout, vector, false)) {
    Value* offset =
        builder.CreateMul(scalarAt(emitter, op.getOffsets(), reg), builder.getInt64(elementBytes));
    Value* loaded = emitter.platform.loadOrZeros(
        {.base = buffer,
         .step = builder.getInt64(0),
         .lane = offset,
         .valid = conditionAt(emitter, op.getValid(), reg),
         .alignment = emitter.architecture.unalignedGlobalAccess ? elementBytes : bytes,
         .isNonTemporal = op->hasAttr(lw::kNonTemporal)},
        type);
    for (const auto [index, place] : llvm::enumerate(vector))
      registers[reg + place] = {loaded, static_cast<int>(index)};
  }
}

void emit(Emitter& emitter, lw::AlertOp op) {
  llvm::SetVector<Value*> conditions;
  for (int reg = 0; reg < lw::layoutOf(op.getConditions()).registers(); ++reg)
    conditions.insert(conditionAt(emitter, op.getConditions(), reg));
  emitIf(emitter.builder, emitter.builder.CreateOr(conditions.getArrayRef()),
         [&] { emitter.platform.signalBadIndex(); });
}

}  // namespace lanewise
