// A loader, its tensor copies, and the rings of mbarriers between it and the other waves.
//
// Each slot has two mbarriers. "Full" ends a phase when the loader has arrived and all the bytes
// that it announced have too. "Free" does when each of the other waves has arrived. A wave counts
// its way round the ring, and flips the phase that it waits for on each lap.
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "backend/emit/tile_window.h"

namespace lanewise {
namespace {

using llvm::Value;

enum class State { Full, Free };

constexpr int kMbarrierBytes = 8;
constexpr unsigned kClusterSpace = 7;

Value* slotAddress(Emitter& emitter, mlir::Value lds, Value* slot, int bytes) {
  auto buffer = lds.getDefiningOp<lw::LdsBufferOp>();
  return emitter.ldsAddress(
      emitter.builder.CreateMul(slot, emitter.builder.getInt32(*buffer.getStride())),
      static_cast<int>(*buffer.getBase()) + bytes);
}

Value* mbarrierOf(Emitter& emitter, mlir::Value ring, Value* slot, State state) {
  return slotAddress(emitter, ring, slot, state == State::Free ? kMbarrierBytes : 0);
}

uint32_t slotsOf(mlir::Value ring) { return ring.getDefiningOp<lw::LdsBufferOp>().getSlots(); }

llvm::BasicBlock* addBlock(IrBuilder& builder) {
  return llvm::BasicBlock::Create(builder.getContext(), "", builder.GetInsertBlock()->getParent());
}

/// Runs `body` in one lane of the wave, which is the same lane each time.
void inOneLane(Emitter& emitter, llvm::function_ref<void()> body) {
  IrBuilder& builder = emitter.builder;
  Value* election = emitter.platform.call("nvvm.elect.sync", builder.getInt32(~0U));
  emitIf(builder, builder.CreateExtractValue(election, 1), body);
}

RingCursor makeCursor(IrBuilder& builder) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  const auto variable = [&](int start) {
    auto* made = new llvm::AllocaInst(builder.getInt32Ty(), 0, "", entry.begin());
    builder.CreateStore(builder.getInt32(start), made);
    return made;
  };
  return {variable(0), variable(0), variable(-1), variable(-1)};
}

void setUpRings(Emitter& emitter, lw::LoaderOp op) {
  IrBuilder& builder = emitter.builder;
  for (const mlir::Value ring : op.getRings()) emitter.cursors[ring] = makeCursor(builder);
  emitIf(builder, builder.CreateIsNull(emitter.thread), [&] {
    for (const mlir::Value ring : op.getRings()) {
      for (uint32_t slot = 0; slot < slotsOf(ring); ++slot) {
        for (const auto [state, arrivals] :
             {std::pair(State::Full, 1), {State::Free, emitter.config.waves}}) {
          emitter.platform.call("nvvm.mbarrier.init.shared",
                                {mbarrierOf(emitter, ring, builder.getInt32(slot), state),
                                 builder.getInt32(arrivals)});
        }
      }
    }
    publishToProducts(emitter);
  });
  emitter.platform.call("nvvm.barrier.cta.sync.aligned.all", builder.getInt32(0));
}

MappedTensor viewOf(lw::TensorCopyOp op) {
  return lw::mappedTensorOf(op.getBuffer(), op.getAccess(), lw::rowsOf(lw::layoutOf(op.getLds())),
                            op.getLimits())
      .value();
}

/// A shift that is not valid gives a plane outside the tensor, and so zeros.
Value* planeOf(Emitter& emitter, lw::TensorCopyOp op, const MappedTensor& view) {
  IrBuilder& builder = emitter.builder;
  const TileLayout point;
  TilePoints points(emitter, point, op.getOrigin());
  Value* plane = points.sum(points.evaluate(view.plane, {}, builder.getInt32Ty()));
  auto shift = op.getBuffer().getDefiningOp<lw::ShiftOp>();
  if (!shift) return plane;
  Value* planes = builder.CreateExactSDiv(scalarAt(emitter, shift.getShifts(), 0),
                                          emitter.valueOf(view.planeStride, builder.getInt64Ty()));
  return builder.CreateSelect(
      builder.CreateTrunc(scalarAt(emitter, shift.getValid(), 0), builder.getInt1Ty()),
      builder.CreateAdd(builder.CreateTrunc(planes, builder.getInt32Ty()), plane),
      builder.getInt32(-1));
}

}  // namespace

TensorMapParameter tensorMapOf(lw::TensorCopyOp op) {
  const MappedTensor view = viewOf(op);
  const SwizzledTile tile = lw::swizzledTileOf(op.getLds()).value();
  const PerAxis<Polynomial>& limits = op.getLimits().getValue();
  mlir::Value buffer = op.getBuffer();
  if (auto shift = buffer.getDefiningOp<lw::ShiftOp>()) buffer = shift.getBuffer();
  const auto argument = dyn_cast<mlir::BlockArgument>(buffer);
  TensorMapParameter map{argument ? static_cast<int>(argument.getArgNumber()) : -1,
                         tile.elementBytes,
                         {limits[view.inner], limits[view.outer]},
                         {view.lineStride * tile.elementBytes},
                         {static_cast<uint32_t>(tile.lineBytes / tile.elementBytes),
                          static_cast<uint32_t>(tile.contiguousLines(kMostLinesPerCopy))}};
  if (view.planeStride == 0) return map;
  map.sizes.push_back(view.planes);
  map.strides.push_back(view.planeStride * tile.elementBytes);
  map.box.push_back(1);
  return map;
}

void settleCursors(Emitter& emitter, llvm::Function& kernel) {
  if (emitter.cursors.empty()) return;
  llvm::SmallVector<llvm::AllocaInst*> variables;
  for (const auto& [ring, cursor] : emitter.cursors)
    variables.append({cursor.next, cursor.phase, cursor.newest, cursor.older});
  llvm::DominatorTree dominators(kernel);
  llvm::PromoteMemToReg(variables, dominators);
}

Status emit(Emitter& emitter, lw::LoaderOp op) {
  IrBuilder& builder = emitter.builder;
  const LoaderShare share = loaderBeside(emitter.config.waves);
  if (emitter.config.loaderWaves != share.waves)
    return badInput("a kernel with this loader needs loader_waves = {}", share.waves);
  setUpRings(emitter, op);

  Value* first = builder.getInt32(emitter.config.waves);
  llvm::BasicBlock* loader = addBlock(builder);
  auto* others = llvm::BasicBlock::Create(builder.getContext());
  builder.CreateCondBr(builder.CreateICmpUGE(emitter.wave, first), loader, others);
  builder.SetInsertPoint(loader);
  if (share.ownRegisters > 0)
    emitter.platform.call("nvvm.setmaxnreg.dec.sync.aligned.u32",
                          builder.getInt32(share.ownRegisters));
  Status status;
  emitIf(builder, builder.CreateICmpEQ(emitter.wave, first),
         [&] { status = emitBlock(emitter, op.getBody().front()); });
  builder.CreateRetVoid();

  others->insertInto(loader->getParent());
  builder.SetInsertPoint(others);
  if (share.ownRegisters > 0)
    emitter.platform.call("nvvm.setmaxnreg.inc.sync.aligned.u32",
                          builder.getInt32(share.otherRegisters));
  return status;
}

void emit(Emitter& emitter, lw::TakeSlotOp op) {
  IrBuilder& builder = emitter.builder;
  const mlir::Value ring = op.getRing();
  const RingCursor cursor = emitter.cursors[ring];
  const auto read = [&](Value* variable) {
    return builder.CreateLoad(builder.getInt32Ty(), variable);
  };
  Value* slot = emitter.scalar(op) = read(cursor.next);
  Value* phase = read(cursor.phase);

  // A new mbarrier counts as having just ended a phase of parity 1, so the loader's first lap is
  // free.
  const bool isLoader = op.getBytes().has_value();
  Value* mbarrier = mbarrierOf(emitter, ring, slot, isLoader ? State::Free : State::Full);
  Value* parity = builder.CreateXor(phase, isLoader ? 1 : 0);
  llvm::BasicBlock *waiting = addBlock(builder), *after = addBlock(builder);
  builder.CreateBr(waiting);
  builder.SetInsertPoint(waiting);
  builder.CreateCondBr(emitter.platform.call("nvvm.mbarrier.try.wait.parity.scope.cta.space.cta",
                                             {mbarrier, parity}),
                       after, waiting);
  builder.SetInsertPoint(after);

  Value* following = builder.CreateAdd(slot, builder.getInt32(1));
  Value* wraps = builder.CreateICmpEQ(following, builder.getInt32(slotsOf(ring)));
  builder.CreateStore(builder.CreateSelect(wraps, builder.getInt32(0), following), cursor.next);
  builder.CreateStore(builder.CreateSelect(wraps, builder.CreateXor(phase, 1), phase),
                      cursor.phase);
  builder.CreateStore(read(cursor.newest), cursor.older);
  builder.CreateStore(slot, cursor.newest);
  if (!isLoader) return;
  inOneLane(emitter, [&] {
    emitter.platform.call(
        "nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta",
        {mbarrierOf(emitter, ring, slot, State::Full), builder.getInt32(*op.getBytes())});
  });
}

void emit(Emitter& emitter, lw::FreeSlotOp op) {
  IrBuilder& builder = emitter.builder;
  const RingCursor cursor = emitter.cursors[op.getRing()];
  Value* variable = op.getOlder() ? cursor.older : cursor.newest;
  Value* slot = builder.CreateLoad(builder.getInt32Ty(), variable);
  builder.CreateStore(builder.getInt32(-1), variable);
  Value* isFirstLane =
      builder.CreateIsNull(builder.CreateAnd(emitter.thread, emitter.architecture.waveSize - 1));
  emitIf(builder, builder.CreateAnd(builder.CreateIsNotNeg(slot), isFirstLane), [&] {
    emitter.platform.call(
        "nvvm.mbarrier.arrive.scope.cta.space.cta",
        {mbarrierOf(emitter, op.getRing(), slot, State::Free), builder.getInt32(1)});
  });
}

Status emit(Emitter& emitter, lw::TensorCopyOp op) {
  IrBuilder& builder = emitter.builder;
  auto take = op.getSlot().getDefiningOp<lw::TakeSlotOp>();
  if (!take || !take.getBytes())
    return badInput("a tensor copy is not in a loader").note("run lw-split-roles first");
  const TensorMapParameter map = tensorMapOf(op);
  if (map.buffer < 0) return badInput("a tensor copy needs one of the kernel's own buffers");
  const MappedTensor view = viewOf(op);
  const SwizzledTile tile = lw::swizzledTileOf(op.getLds()).value();
  Value* slot = emitter.scalar(take);
  Value* plane = planeOf(emitter, op, view);

  const auto copyBox = [&](const PerAxis<int>& corner) {
    // A workgroup's own addresses are a cluster's too. A cast would go by way of generic ones.
    Value* to = builder.CreatePtrToInt(
        slotAddress(emitter, op.getLds(), slot, tile.bytesTo(corner)), builder.getInt32Ty());
    llvm::SmallVector<Value*> arguments = {
        builder.CreateIntToPtr(to, builder.getPtrTy(kClusterSpace)),
        mbarrierOf(emitter, take.getRing(), slot, State::Full), emitter.tensorMaps[op]};
    for (const Axis axis : {view.inner, view.outer}) {
      arguments.push_back(
          builder.CreateAdd(emitter.scalar(op.getOrigin()[static_cast<size_t>(axis)]),
                            builder.getInt32(corner[axis])));
    }
    if (view.planeStride != 0) arguments.push_back(plane);
    // No multicast, no hint for the cache, and no pair of workgroups.
    arguments.append({builder.getInt16(0), builder.getInt64(0), builder.getFalse(),
                      builder.getFalse(), builder.getInt32(0)});
    emitter.platform.call(fmt::format("nvvm.cp.async.bulk.tensor.g2s.tile.{}d", map.box.size()),
                          arguments);
  };
  inOneLane(emitter, [&] {
    PerAxis<int> corner;
    int &along = corner[view.inner], &across = corner[view.outer];
    for (along = 0; along < tile.storage.extent(view.inner);
         along += static_cast<int>(map.box[0])) {
      for (across = 0; across < tile.storage.extent(view.outer);
           across += static_cast<int>(map.box[1]))
        copyBox(corner);
    }
  });
  return {};
}

}  // namespace lanewise
