// Everything that moves values between lanes: LDS accesses and layout conversions.
#include "backend/emit/emitter.h"
#include "layout/conversion.h"
#include "target/staging.h"

namespace lanewise {
namespace {

using llvm::Value;

/// Where a lane's accesses go: offsets[position] elements past `bytes` + `constant`.
struct Place {
  const LinearLayout& offsets;
  int elementBits;
  Value* bytes;
  int constant = 0;
  int flipped = 0;  ///< Is XORed into every offset.
};

Value* inBytes(IrBuilder& builder, Value* elements, int elementBits) {
  return elementBits == 4 ? builder.CreateLShr(elements, 1)
                          : builder.CreateNUWMul(elements, builder.getInt32(elementBits / 8));
}

Value* addressOf(Emitter& emitter, const Place& place, int reg) {
  int shift = 0;
  const int offset = place.offsets({Dim::Register, reg})[Dim::Offset] ^ place.flipped;
  Value* lane = emitter.atThread(place.offsets, Dim::Offset, offset, shift);
  lane = inBytes(emitter.builder, lane, place.elementBits);
  return emitter.ldsAddress(emitter.builder.CreateNUWAdd(lane, place.bytes),
                            place.constant + shift * place.elementBits / 8);
}

/// The place of the repeat that holds `element`, in one slot of a buffer.
Place placeIn(Emitter& emitter, mlir::Value lds, mlir::Value slot, const LinearLayout& offsets,
              const PerAxis<int>& element) {
  auto buffer = lds.getDefiningOp<lw::LdsBufferOp>();
  const TileLayout& storage = lw::layoutOf(lds);
  const int elementBits = buffer.getType().getElementBits();
  const int repeat = storage.split(element).first;
  Place place{offsets, elementBits,
              emitter.builder.CreateNUWMul(emitter.scalar(slot),
                                           emitter.builder.getInt32(*buffer.getStride())),
              static_cast<int>(*buffer.getBase()) +
                  repeat * storage.linear.size(Dim::Offset) * elementBits / 8};
  if (auto* known = dyn_cast<llvm::ConstantInt>(place.bytes)) {
    place.constant += static_cast<int>(known->getZExtValue());
    place.bytes = emitter.builder.getInt32(0);
  }
  return place;
}

void write(Emitter& emitter, Value* address, const Registers& elements, int elementBits) {
  Value* value = emitter.packer.pack(elements, elementBits);
  const llvm::Align alignment(elements.size() * elementBits / 8);
  emitter.platform.roles().mark(emitter.builder.CreateAlignedStore(value, address, alignment),
                                Role::Write);
}

void readInto(Emitter& emitter, Value* address, Registers& registers, int reg,
              std::span<const int> vector, int elementBits) {
  const int bytes = static_cast<int>(vector.size()) * elementBits / 8;
  Value* value = emitter.builder.CreateAlignedLoad(wordsType(emitter.builder.getContext(), bytes),
                                                   address, llvm::Align(bytes));
  emitter.platform.roles().mark(value, Role::Read);
  for (const auto [index, offset] : llvm::enumerate(vector))
    registers[reg + offset] = {value, static_cast<int>(index)};
}

Registers readMatrices(Emitter& emitter, const MatrixRead& read, Value* address) {
  const int bytes = read.registers() * read.elementBits / 8;
  return unpack(emitter.platform.readMatrices(read.intrinsic, address, bytes), read.elementBits);
}

Registers throughLds(Emitter& emitter, const LdsExchange& exchange, const Registers& source,
                     const TileLayout& from, const TileLayout& to, int elementBits, int base) {
  const int space = emitter.architecture.ldsBytesPerWorkgroup - base;
  const int blockBytes = exchange.elementsPerRound * elementBits / 8;
  const int blocks = from.repeatCount() * exchange.rounds();
  const int blocksAtOnce = std::min(blocks, space / blockBytes);
  emitter.ldsBytes = std::max(emitter.ldsBytes, base + blocksAtOnce * blockBytes);

  Registers target(to.registers());
  for (int first = 0; first < blocks; first += blocksAtOnce) {
    const auto forEachAccess = [&](const LdsAccess& access, const TileLayout& layout, bool once,
                                   auto visit) {
      for (const int reg : leadersOf(layout, access.vector, once)) {
        const int round =
            access.offsets({Dim::Register, reg % layout.linear.size(Dim::Register)})[Dim::Offset] /
            exchange.elementsPerRound;
        const int block =
            reg / layout.linear.size(Dim::Register) * exchange.rounds() + round - first;
        if (block < 0 || block >= blocksAtOnce) continue;
        const Place place{access.offsets, elementBits, emitter.builder.getInt32(0),
                          base + block * blockBytes, round * exchange.elementsPerRound};
        visit(reg, addressOf(emitter, place, reg));
      }
    };
    emitter.platform.barrier();
    emitIf(emitter.builder, emitter.isOwner(from.linear), [&] {
      forEachAccess(exchange.write, from, true, [&](int reg, Value* address) {
        write(emitter, address, pick(source, reg, exchange.write.vector), elementBits);
      });
    });
    emitter.platform.barrier();
    forEachAccess(exchange.read, to, false, [&](int reg, Value* address) {
      readInto(emitter, address, target, reg, exchange.read.vector, elementBits);
    });
  }
  return target;
}

/// Makes registers[r] what registers[r ^ swaps(lane, wave)] was, with a select for each bit.
void swapByThread(Emitter& emitter, Registers& registers, const LinearLayout& swaps,
                  std::span<const int> unit, int elementBits) {
  IrBuilder& builder = emitter.builder;
  std::map<int, LinearLayout> conditions;
  for (const Dim in : {Dim::Lane, Dim::Wave}) {
    for (const auto [bit, basis] : llvm::enumerate(swaps[in])) {
      if (!basis) continue;
      std::vector<Point>& parity = conditions[basis[Dim::Register]][in];
      parity.resize(bit);
      parity.emplace_back(Dim::Offset, 1);
    }
  }
  for (const auto& [distance, parity] : conditions) {
    Value* swapped = builder.CreateIsNotNull(emitter.atThread(parity, Dim::Offset));
    const Registers before = registers;
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      if ((reg & unit.back()) != 0) continue;
      Value* own = emitter.packer.pack(pick(before, reg, unit), elementBits);
      Value* chosen = builder.CreateSelect(
          swapped, emitter.packer.pack(pick(before, reg ^ distance, unit), elementBits), own);
      for (const auto [index, offset] : llvm::enumerate(unit))
        registers[reg + offset] = {chosen, static_cast<int>(index)};
    }
  }
}

Registers withinWave(Emitter& emitter, const WaveExchange& exchange, Registers source,
                     const TileLayout& from, const TileLayout& to, int elementBits) {
  swapByThread(emitter, source, exchange.send, exchange.sourceUnit, elementBits);
  Registers target(to.registers());
  for (const int reg : leadersOf(to, exchange.targetUnit, false)) {
    const Point round(Dim::Register, reg % to.linear.size(Dim::Register));
    const int repeat = reg / to.linear.size(Dim::Register);
    const int sent = repeat * from.linear.size(Dim::Register) + exchange.send(round)[Dim::Register];
    const Registers received = shuffle(emitter, pick(source, sent, exchange.sourceUnit),
                                       exchange.from, exchange.from(round)[Dim::Lane], elementBits);
    for (const auto [offset, element] : llvm::zip(exchange.targetUnit, received))
      target[reg + offset] = element;
  }
  swapByThread(emitter, target, exchange.place, exchange.targetUnit, elementBits);
  return target;
}

}  // namespace

Registers shuffle(Emitter& emitter, const Registers& unit, const LinearLayout& from, int flipped,
                  int elementBits) {
  IrBuilder& builder = emitter.builder;
  Shuffle shuffle;
  if (llvm::none_of(from[Dim::Wave], [](Point basis) { return static_cast<bool>(basis); })) {
    for (int lane = 0; lane < from.size(Dim::Lane); ++lane)
      shuffle.table.push_back(from({Dim::Lane, lane})[Dim::Lane] ^ flipped);
    if (llvm::equal(shuffle.table, llvm::seq(from.size(Dim::Lane)))) return unit;
  }
  shuffle.sourceLane = builder.CreateXor(emitter.atThread(from, Dim::Lane), flipped);
  Value* words = emitter.packer.pack(unit, elementBits);
  if (const auto* vector = dyn_cast<llvm::FixedVectorType>(words->getType())) {
    for (unsigned index = 0; index < vector->getNumElements(); ++index) {
      words = builder.CreateInsertElement(
          words, emitter.platform.shuffle(builder.CreateExtractElement(words, index), shuffle),
          index);
    }
    return unpack(words, elementBits);
  }
  return unpack(emitter.platform.shuffle(builder.CreateZExt(words, builder.getInt32Ty()), shuffle),
                elementBits);
}

Value* destinationOf(Emitter& emitter, lw::LdsCopyOp op, int reg) {
  const TileLayout& layout = cast<lw::TileType>(op.getThrough()).getLayout();
  LinearLayout offsets = locate(layout.linear, lw::layoutOf(op.getLds()).linear);
  Place place = placeIn(emitter, op.getLds(), op.getSlot(), offsets, layout.elementAt(reg));
  if (emitter.architecture.copiesInLaneOrder) {
    IrBuilder& builder = emitter.builder;
    offsets[Dim::Lane].clear();
    Value* wave = emitter.platform.uniform(emitter.atThread(offsets, Dim::Offset));
    place.bytes = builder.CreateNUWAdd(inBytes(builder, wave, place.elementBits), place.bytes);
    offsets[Dim::Wave].clear();
  }
  return addressOf(emitter, place, reg);
}

Status emit(Emitter& emitter, lw::LdsBufferOp op) {
  if (!op.getBase())
    return badInput("a buffer has no place in LDS").note("run lw-allocate-lds first");
  const int lastSlot = static_cast<int>(*op.getBase() + *op.getStride() * (op.getSlots() - 1));
  emitter.ldsBytes = std::max(emitter.ldsBytes, lastSlot + op.getType().getLdsBytes());
  return {};
}

void emit(Emitter& emitter, lw::LdsWriteOp op) {
  const TileLayout& layout = lw::layoutOf(op.getValue());
  const int elementBits = lw::tileOf(op.getValue()).getElementBits();
  const LdsAccess access = planAccess({layout.linear, emitter.architecture.ldsWrites},
                                      lw::layoutOf(op.getLds()).linear, elementBits);
  emitIf(emitter.builder, emitter.isOwner(layout.linear), [&] {
    for (const int reg : leadersOf(layout, access.vector, true)) {
      const Place place =
          placeIn(emitter, op.getLds(), op.getSlot(), access.offsets, layout.elementAt(reg));
      write(emitter, addressOf(emitter, place, reg),
            pick(emitter.tile(op.getValue()), reg, access.vector), elementBits);
    }
  });
}

void emit(Emitter& emitter, lw::LdsReadOp op) {
  const TileLayout& layout = op.getType().getLayout();
  const TileLayout& storage = lw::layoutOf(op.getLds());
  const int elementBits = op.getType().getElementBits();
  const auto [access, matrixRead] =
      planRead(layout.linear, storage.linear, elementBits, emitter.architecture);
  const int k = static_cast<int>(op.getK());
  const int flipped =
      storage.linear.image().solve(storage.split({.k = k}).second).value()[Dim::Offset];

  Registers& registers = emitter.tile(op) = Registers(layout.registers());
  const int last = matrixRead ? matrixRead->registers() - 1 : 0;
  for (const int reg : leadersOf(layout, matrixRead ? std::span(&last, 1) : access.vector, false)) {
    PerAxis<int> element = layout.elementAt(reg);
    element.k += k;
    Place place = placeIn(emitter, op.getLds(), op.getSlot(), access.offsets, element);
    place.flipped = flipped;
    if (matrixRead) {
      const int instruction = reg % layout.linear.size(Dim::Register) / matrixRead->registers();
      Value* address = addressOf(emitter, place, instruction * matrixRead->runElements());
      llvm::copy(readMatrices(emitter, *matrixRead, address), registers.begin() + reg);
    } else {
      readInto(emitter, addressOf(emitter, place, reg), registers, reg, access.vector, elementBits);
    }
  }
}

Status emit(Emitter& emitter, lw::ConvertLayoutOp op) {
  const TileLayout& from = lw::layoutOf(op.getSource());
  const TileLayout& to = op.getType().getLayout();
  const int elementBits = op.getType().getElementBits();
  const Architecture& architecture = emitter.architecture;
  const int base = lw::numberOn(op, lw::kLdsBase);
  const LdsBudget budget{architecture.ldsWrites, architecture.ldsReads,
                         architecture.ldsBytesPerWorkgroup - base};
  const Conversion conversion = LW_TRY(planConversion(from.linear, to.linear, elementBits, budget));
  const Registers& source = emitter.tile(op.getSource());
  const auto* exchange = std::get_if<WaveExchange>(&conversion);
  emitter.tile(op) = exchange ? withinWave(emitter, *exchange, source, from, to, elementBits)
                              : throughLds(emitter, std::get<LdsExchange>(conversion), source, from,
                                           to, elementBits, base);
  return {};
}

}  // namespace lanewise
