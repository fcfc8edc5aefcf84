#pragma once

#include "backend/emit/registers.h"
#include "dialect/tiles.h"
#include "dialect/warpgroups.h"
#include "index/access_pattern.h"

namespace lanewise {

/// Where a wave is in a ring of slots. Each is a variable of i32, which later becomes a register.
struct RingCursor {
  llvm::AllocaInst *next = nullptr, *phase = nullptr;
  /// The last two slots that it took, or -1 for one that it has given back.
  llvm::AllocaInst *newest = nullptr, *older = nullptr;
};

/// What the functions that turn tile ops into one lane's LLVM IR share.
struct Emitter {
  IrBuilder& builder;
  Platform& platform;
  const Architecture& architecture;
  const lw::KernelConfig& config;
  Packer packer{builder, platform};

  llvm::Value* thread = nullptr;                                 ///< Lane bits, then wave bits.
  llvm::Value* lds = nullptr;                                    ///< Its start.
  int ldsBytes = 0;                                              ///< Used so far.
  std::vector<llvm::Value*> sizes;                               ///< s0, s1, ...
  llvm::DenseMap<mlir::Operation*, llvm::Function*> programs{};  ///< Of each `lw.map`.
  llvm::DenseMap<mlir::Value, llvm::Value*> scalars{};
  std::unordered_map<const void*, Registers> tiles;
  /// What `atThread` has already worked out in each block.
  std::map<std::tuple<llvm::BasicBlock*, Dim, std::vector<Point>, std::vector<Point>>, llvm::Value*>
      threadParts;

  /// The wave's number, in a form that ptxas knows to be uniform. Only for kernels with warpgroups.
  llvm::Value* wave = nullptr;
  llvm::MapVector<mlir::Value, RingCursor> cursors{};
  llvm::DenseMap<mlir::Operation*, llvm::Value*> tensorMaps{};  ///< Of each `lw.tensor_copy`.

  /// Called before each op is emitted, if the kernel is to have a line table.
  std::function<void(mlir::Operation*)> enter{};

  llvm::Value*& scalar(mlir::Value value) { return scalars[value]; }
  Registers& tile(mlir::Value value) { return tiles[value.getAsOpaquePointer()]; }

  /// An fp8 or an i1 is held as an i8.
  [[nodiscard]] llvm::Type* elementType(mlir::Type type) const;
  llvm::Value* valueOf(const Polynomial& size, llvm::Type* type);
  /// Output `out` of `layout` at this lane and wave, with every other input zero.
  llvm::Value* atThread(const LinearLayout& layout, Dim out);
  /// Output `out` at this lane and wave XOR `constant`, plus `shift`. The constant bits that no
  /// lane touches are added to `shift` instead, where they can end up in an instruction's offset.
  llvm::Value* atThread(const LinearLayout& layout, Dim out, int constant, int& shift);
  /// Whether this lane is the one, of those that hold the same elements, that writes them.
  llvm::Value* isOwner(const LinearLayout& layout);
  llvm::Value* ldsAddress(llvm::Value* bytes, int constant);
};

/// Emits every op of a block but its terminator.
Status emitBlock(Emitter& emitter, mlir::Block& block);

void emit(Emitter& emitter, lw::ShiftOp op);
void emit(Emitter& emitter, lw::LoadOp op);
void emit(Emitter& emitter, lw::StoreOp op);
void emit(Emitter& emitter, lw::GatherOp op);
void emit(Emitter& emitter, lw::AlertOp op);
void emit(Emitter& emitter, lw::IotaOp op);
Status emit(Emitter& emitter, lw::LdsCopyOp op);
void emit(Emitter& emitter, lw::ArriveOp op);

Status emit(Emitter& emitter, lw::LdsBufferOp op);
void emit(Emitter& emitter, lw::LdsWriteOp op);
void emit(Emitter& emitter, lw::LdsReadOp op);
Status emit(Emitter& emitter, lw::ConvertLayoutOp op);
/// Where the vector that starts at register `reg` of a copy goes, as `Platform::copyToLds` takes
/// it.
llvm::Value* destinationOf(Emitter& emitter, lw::LdsCopyOp op, int reg);

void emit(Emitter& emitter, lw::ZerosOp op);
void emit(Emitter& emitter, lw::MapOp op);
void emit(Emitter& emitter, lw::DecodeOp op);
void emit(Emitter& emitter, lw::MaskOp op);
void emit(Emitter& emitter, lw::SliceOp op);
void emit(Emitter& emitter, lw::ExpandOp op);
void emit(Emitter& emitter, lw::CollapseOp op);

void emit(Emitter& emitter, lw::MmaOp op);
/// Whether it adds each sum to its accumulator apart, times the scales.
bool scalesSums(lw::MmaOp op);

// Hopper's ops, which are in backend/nvidia.
void emit(Emitter& emitter, lw::LdsMmaOp op);
void emit(Emitter& emitter, lw::AwaitProductsOp op);
Status emit(Emitter& emitter, lw::LoaderOp op);
void emit(Emitter& emitter, lw::TakeSlotOp op);
void emit(Emitter& emitter, lw::FreeSlotOp op);
Status emit(Emitter& emitter, lw::TensorCopyOp op);
/// Lets the products that follow the next barrier see what this lane has written to LDS.
void publishToProducts(Emitter& emitter);
/// The map that a copy takes. Equal ones are one parameter.
TensorMapParameter tensorMapOf(lw::TensorCopyOp op);
/// Sets `emitter.wave`, at the start of the kernel.
void findWave(Emitter& emitter);
/// Turns the cursors into registers, once all is emitted.
void settleCursors(Emitter& emitter, llvm::Function& kernel);

void emit(Emitter& emitter, lw::ReduceOp op);
void emit(Emitter& emitter, lw::BroadcastOp op);
void emit(Emitter& emitter, lw::RelabelOp op);
void emit(Emitter& emitter, lw::UniformOp op);
void emit(Emitter& emitter, lw::AnyOp op);

/// The elements of the lane that `from` gives for this one, XOR `flipped`.
Registers shuffle(Emitter& emitter, const Registers& unit, const LinearLayout& from, int flipped,
                  int elementBits);

/// One register of a tile, in the type of its elements.
llvm::Value* scalarAt(Emitter& emitter, mlir::Value tile, int reg);

/// The registers that hold each element once and start a `vector`.
std::vector<int> leadersOf(const TileLayout& layout, std::span<const int> vector, bool once);

}  // namespace lanewise
