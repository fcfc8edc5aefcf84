#include "backend/emit/tile_window.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

using llvm::Value;

using Key = std::array<int, 3>;
Key keyOf(const PerAxis<int>& element) { return {element.m, element.n, element.k}; }

/// Clamps a load's rows, and its k if this may be the last step. Returns whether it may.
template <class Op>
bool clampLoad(Emitter& emitter, TileWindow& window, Op op) {
  const bool last = !isConstant(emitter.scalar(op.getLast()), 0);
  for (const Axis rows : kRowAxes) window.clamp(rows);
  if (last) window.clamp(Axis::K);
  return last;
}

/// A copy in lane order has one width, needs a descriptor to write zeros, and cannot shift or mask
/// a part of a vector.
Status checkLaneOrder(Emitter& emitter, const TileWindow& window, lw::LdsCopyOp op) {
  const auto type = cast<lw::TileType>(op.getThrough());
  const LinearLayout& layout = type.getLayout().linear;
  const LinearLayout offsets = locate(layout, lw::layoutOf(op.getLds()).linear);
  const int bytes = emitter.architecture.narrowestAsyncCopy;
  const int first = log2Of(window.run().length);
  const LinearLayout inOrder(
      {.registers = bitRange(Dim::Offset, 0, first),
       .lanes = bitRange(Dim::Offset, first, first + layout.bits(Dim::Lane))});
  if (window.run().length * type.getElementBits() == 8 * bytes && !window.straddles() &&
      emitter.config.addressBits == 32 && divide(offsets, inOrder))
    return {};
  return badInput(
      "on {}, a copy into LDS needs 32-bit offsets, and whole vectors of {} bytes in the order of "
      "the lanes",
      emitter.architecture.name, bytes);
}

class Storer {
 public:
  Storer(Emitter& emitter, lw::StoreOp op)
      : emitter_(emitter),
        builder_(emitter.builder),
        type_(op.getValue().getType()),
        window_(emitter, op, type_),
        registers_(emitter.tile(op.getValue())),
        vector_(
            vectorRegisters(type_.getLayout().linear, dimOf(window_.axis()), window_.run().length)),
        owner_(emitter.isOwner(type_.getLayout().linear)),
        usesK_(op.getAccess().getValue().uses(Axis::K)) {}

  void run() {
    std::map<int, std::vector<int>> byColumn;
    for (const int reg : leadersOf(type_.getLayout(), vector_, true)) {
      const PerAxis<int> element = type_.getLayout().elementAt(reg);
      store(reg, 0, std::ssize(vector_),
            window_.isWithin(window_.axis(), element, std::ssize(vector_)));
      byColumn[element[window_.axis()]].push_back(reg);
    }
    if (!window_.straddles()) return;
    for (const auto& [column, leaders] : byColumn) {
      if (mayBeCut(column)) storeCutVectors(leaders);
    }
  }

 private:
  /// Elements `first` to `first + count - 1` of a vector.
  void store(int reg, int first, int64_t count, Value* wanted) {
    const PerAxis<int> element = type_.getLayout().elementAt(reg);
    wanted = builder_.CreateAnd(wanted, owner_);
    for (const Axis axis : kRowAxes) {
      if (window_.limit(axis) != 0 && window_.limit(axis).constant().value_or(element[axis] + 1) <=
                                          fixedPart(axis, element[axis]))
        return;
      if (axis != window_.axis())
        wanted = builder_.CreateAnd(wanted, window_.isWithin(axis, element));
    }
    if (usesK_ && window_.axis() != Axis::K)
      wanted = builder_.CreateAnd(wanted, window_.isWithin(Axis::K, element));
    GlobalAddress address = window_.address(element);
    address.valid = builder_.CreateAnd(address.valid, wanted);
    address.lane = builder_.CreateAdd(
        address.lane,
        llvm::ConstantInt::get(address.lane->getType(), first * type_.getElementBits() / 8));
    const Registers elements = pick(registers_, reg, std::span(vector_).subspan(first, count));
    emitter_.platform.store(address, emitter_.packer.pack(elements, type_.getElementBits()));
  }

  /// The bits of a coordinate that are the same in every lane.
  [[nodiscard]] int fixedPart(Axis axis, int coordinate) const {
    for (const Dim in : {Dim::Lane, Dim::Wave}) {
      for (const Point basis : type_.getLayout().linear[in]) coordinate &= ~basis[axis];
    }
    return coordinate;
  }

  /// Whether the row can end within the vector that lane 0 has at `column`, in some lane.
  [[nodiscard]] bool mayBeCut(int column) const {
    const Axis axis = window_.axis();
    const std::optional<int64_t> limit = window_.limit(axis).constant();
    if (!limit) return true;
    const int cut =
        static_cast<int>((*limit - *limit % std::ssize(vector_)) % type_.getLayout().extent(axis));
    return fixedPart(axis, cut) == fixedPart(axis, column);
  }

  /// Only lanes at the very end of a row come in here.
  void storeCutVectors(const std::vector<int>& leaders) {
    const Axis axis = window_.axis();
    const int width = static_cast<int>(vector_.size());
    const PerAxis<int> element = type_.getLayout().elementAt(leaders[0]);
    Value* starts = window_.isWithin(axis, element);
    emitIf(builder_,
           builder_.CreateAnd(starts, builder_.CreateNot(window_.isWithin(axis, element, width))),
           [&] {
             const std::optional<int64_t> limit = window_.limit(axis).constant();
             const int most = limit ? static_cast<int>(*limit % width) : width - 1;
             for (int first = 0; first < most;) {
               const int count = limit ? 1 << log2Of(most - first) : 1;
               Value* wanted =
                   limit ? builder_.getTrue() : window_.isWithin(axis, element, first + 1);
               for (const int reg : leaders) store(reg, first, count, wanted);
               first += count;
             }
           });
  }

  Emitter& emitter_;
  IrBuilder& builder_;
  lw::TileType type_;
  TileWindow window_;
  const Registers& registers_;
  std::vector<int> vector_;
  Value* owner_;
  bool usesK_;
};

}  // namespace

void emit(Emitter& emitter, lw::LoadOp op) {
  IrBuilder& builder = emitter.builder;
  const lw::TileType type = op.getType();
  TileWindow window(emitter, op, type);
  const bool mayOverrun = clampLoad(emitter, window, op) && window.straddles();
  Value* live = emitter.scalar(op.getLive());
  const int bytes = window.bytes();
  // With plain pointers, it is cheaper to read the first step again than to redirect each lane.
  if (!emitter.platform.skipsDeadLoads() && !window.straddles() &&
      (window.limit(Axis::K) == 0 ||
       window.limit(Axis::K).constant() >= type.getLayout().extent(Axis::K))) {
    window.points.moveOrigin(
        Axis::K, builder.CreateSelect(live, window.points.origin(Axis::K), builder.getInt32(0)));
    live = builder.getTrue();
  }

  std::map<Key, Value*> loaded;
  std::vector<std::pair<Value**, Value*>> pulledBack;
  for (int reg = 0; reg < type.getLayout().registers(); ++reg) {
    const PerAxis<int> element = window.accessFor(reg).first;
    Value*& value = loaded[keyOf(element)];
    if (value) continue;
    Value* nibble = nullptr;
    GlobalAddress address = window.address(element, &nibble);
    address.live = live;
    address.stepsInFlight = lw::numberOn(op, lw::kInFlight);
    address.isNonTemporal = op->hasAttr(lw::kNonTemporal);
    if (mayOverrun) pulledBack.emplace_back(&value, window.pullBack(address));
    value = emitter.platform.load(address, wordsType(builder.getContext(), bytes));
    if (nibble) value = builder.CreateLShr(value, builder.CreateShl(nibble, 2));
  }
  // Left to itself, LLVM saves registers by waiting for one load before it issues the next.
  if (!isa<mlir::scf::ForOp>(op->getParentOp())) emitter.platform.pinOrder();
  for (const auto& [value, distance] : pulledBack) {
    llvm::Type* whole = builder.getIntNTy(8 * bytes);
    Value* bits = builder.CreateShl(
        builder.CreateAnd(distance, bytes - std::max(type.getElementBits() / 8, 1)), 3);
    Value* shifted = builder.CreateLShr(builder.CreateBitCast(*value, whole),
                                        builder.CreateZExtOrTrunc(bits, whole));
    *value = builder.CreateBitCast(shifted, (*value)->getType());
  }
  Registers& registers = emitter.tile(op) = {};
  for (int reg = 0; reg < type.getLayout().registers(); ++reg) {
    const auto [element, index] = window.accessFor(reg);
    registers.push_back({loaded[keyOf(element)], index});
  }
}

Status emit(Emitter& emitter, lw::LdsCopyOp op) {
  const auto type = cast<lw::TileType>(op.getThrough());
  const TileLayout& layout = type.getLayout();
  TileWindow window(emitter, op, type);
  if (emitter.architecture.copiesInLaneOrder) LW_TRY(checkLaneOrder(emitter, window, op));
  for (const Axis rows : kRowAxes) window.clamp(rows);
  const bool last = !isConstant(emitter.scalar(op.getLast()), 0);
  for (const int reg :
       leadersOf(layout, vectorRegisters(layout.linear, dimOf(window.axis()), window.run().length),
                 true)) {
    const PerAxis<int> element = layout.elementAt(reg);
    GlobalAddress address = window.address(element);
    address.live = emitter.scalar(op.getLive());
    address.isNonTemporal = op->hasAttr(lw::kNonTemporal);
    if (last)
      address.valid = emitter.builder.CreateAnd(address.valid, window.isWithin(Axis::K, element));
    emitter.platform.copyToLds(address, destinationOf(emitter, op, reg), window.bytes());
  }
  return {};
}

void emit(Emitter& emitter, lw::StoreOp op) { Storer(emitter, op).run(); }

void emit(Emitter& emitter, lw::IotaOp op) {
  const TileLayout& layout = op.getType().getLayout();
  const IndexForm& form = op.getForm().getValue();
  TilePoints points(emitter, layout, op.getOrigin());
  std::map<Key, Value*> known;
  Registers& registers = emitter.tile(op) = {};
  for (int reg = 0; reg < layout.registers(); ++reg) {
    PerAxis<int> element = layout.elementAt(reg);
    for (const Axis axis : kTileAxes) element[axis] = form.uses(axis) ? element[axis] : 0;
    Value*& index = known[keyOf(element)];
    if (!index)
      index = points.sum(
          points.evaluate(form, element, emitter.elementType(op.getType().getElementType())));
    registers.push_back({index});
  }
}

namespace {

/// Gives whether this workgroup is the last of `count`.
Value* arrive(Emitter& emitter, lw::ArriveOp op, Value* count) {
  using enum llvm::AtomicOrdering;
  IrBuilder& builder = emitter.builder;
  const llvm::SyncScope::ID device = emitter.platform.deviceScope();
  Value* index = builder.CreateZExt(emitter.scalar(op.getIndex()), builder.getInt64Ty());
  Value* counter = builder.CreateGEP(builder.getInt32Ty(), emitter.scalar(op.getCounters()), index);
  Value* isFirstLane = builder.CreateIsNull(emitter.thread);
  const int base = lw::numberOn(op, lw::kLdsBase);
  Value* flag = emitter.ldsAddress(builder.getInt32(0), base);
  emitter.ldsBytes = std::max(emitter.ldsBytes, base + 4);

  builder.CreateFence(Release, device);
  emitter.platform.barrier();
  emitIf(builder, isFirstLane, [&] {
    builder.CreateStore(builder.CreateAtomicRMW(llvm::AtomicRMWInst::Add, counter,
                                                builder.getInt32(1), {}, Monotonic, device),
                        flag);
  });
  emitter.platform.barrier();
  Value* earlier = emitter.platform.uniform(builder.CreateLoad(builder.getInt32Ty(), flag));
  Value* isLast = builder.CreateICmpEQ(earlier, builder.CreateSub(count, builder.getInt32(1)));
  emitIf(builder, isLast, [&] {
    builder.CreateFence(Acquire, device);
    emitIf(builder, isFirstLane, [&] { builder.CreateStore(builder.getInt32(0), counter); });
  });
  return isLast;
}

}  // namespace

void emit(Emitter& emitter, lw::ArriveOp op) {
  IrBuilder& builder = emitter.builder;
  Value* count = op.getOnly() ? emitter.scalar(op.getOnly()) : builder.getInt32(op.getCount());
  Value* hasCompany = builder.CreateICmpNE(count, builder.getInt32(1));
  if (isa<llvm::Constant>(hasCompany)) {
    Value* isLast = isConstant(hasCompany, 1) ? arrive(emitter, op, count) : builder.getTrue();
    emitter.scalar(op) = isLast;
    return;
  }
  llvm::BasicBlock *alone = builder.GetInsertBlock(), *met = nullptr;
  Value* isLast = nullptr;
  emitIf(builder, hasCompany, [&] {
    isLast = arrive(emitter, op, count);
    met = builder.GetInsertBlock();
  });
  llvm::PHINode* either = builder.CreatePHI(builder.getInt1Ty(), 2);
  either->addIncoming(builder.getTrue(), alone);
  either->addIncoming(isLast, met);
  emitter.scalar(op) = either;
}

}  // namespace lanewise
