#pragma once

#include <memory>
#include <vector>

#include "emulator/amdgpu/decode/code_object.h"
#include "emulator/amdgpu/decode/statement.h"
#include "emulator/undefined.h"
#include "emulator/wave.h"

namespace lanewise::emulator::amdgpu {

/// Scalar registers come first, so that one table can follow both files.
inline constexpr int kScalarSlots = 160;

struct SlotRange {
  uint16_t first, count;
};

struct Instruction {
  Action execute;
  const InstructionInfo* info = nullptr;
  int nextWhenSkimming = 0;  ///< The first from here on that a skimming wave must run.

  // For the sanitizer.
  std::vector<SlotRange> reads, writes;
  bool isPure = false, finishesInOrder = true;

  /// Whether the workgroup's other waves run before this one goes on, as they do on hardware while
  /// it waits for a counter to reach zero. Some hand-written kernels count on that in place of a
  /// barrier: they read LDS, wait, and overwrite it.
  bool endsTurn = false;
};

/// Makes a vector instruction obey `s_set_gpr_idx_on`. `decodeWith` is called at run time, once for
/// each indexing that a wave meets, and fills in the `InstructionInfo` that it is given.
void makeIndexable(Instruction& instruction,
                   std::function<Instruction(Indexing, InstructionInfo&)> decodeWith);

struct DecodedKernel {
  std::shared_ptr<KernelInfo> info;
  Dialect dialect;
  KernelSymbol symbol;
  /// One more than `info` has: the last reports a wave that ran off the end.
  std::vector<Instruction> instructions;
  int entry = 0;
  std::shared_ptr<Buffer> image;

  /// Negative if no instruction starts there.
  [[nodiscard]] int indexAt(uint64_t offset) const;
};

class HostcallServer;

class AmdWave final : public Wave {
 public:
  /// `userScalars` fill the first SGPRs.
  AmdWave(Workgroup& workgroup, int index, const DecodedKernel& kernel,
          std::span<const uint32_t> userScalars, HostcallServer* host);

  const DecodedKernel& kernel;
  HostcallServer* const host;  ///< Null unless the kernel prints.
  const int lanes;
  int next = 0;  ///< The instruction to run after this one.
  uint32_t mode = 0;
  std::array<uint32_t, kScalarSlots> scalars = {};

  [[nodiscard]] Register* vectors(const Operand& operand) const { return &vectors_[operand.first]; }

  /// A scalar register, a pair of them or a constant.
  [[nodiscard]] uint64_t read(const Operand& operand) const {
    if (operand.kind != Operand::Scalar) return operand.value;
    const uint64_t high = operand.count > 1 ? scalars[operand.first + 1] : 0;
    return scalars[operand.first] | high << 32;
  }
  void write(const Operand& operand, uint64_t value) {
    scalars[operand.first] = value;
    if (operand.count > 1) scalars[operand.first + 1] = value >> 32;
  }
  [[nodiscard]] LaneMask exec() const { return read(Operand::scalar(kExec, 2)) & lowBits(lanes); }
  [[nodiscard]] bool flushesF32Denormals() const { return (mode >> 4 & 3) == 0; }
  /// `FP16_OVFL`: a finite result that is too large for f16 or an 8-bit float becomes the largest.
  [[nodiscard]] bool clampsOverflow() const { return (mode >> 23 & 1) != 0; }

  // The rest serves instructions that are not pure, which track undefined values themselves.

  [[nodiscard]] LaneData data(const Operand& operand) const {
    return {vectors(operand), sanitizing() ? &undefinedVectors_[operand.first] : nullptr};
  }
  [[nodiscard]] uint32_t* undefinedScalars(const Operand& operand) {
    return sanitizing() ? &undefinedScalars_[operand.first] : nullptr;
  }
  /// Those of `among` in which the operand has an undefined bit.
  [[nodiscard]] LaneMask undefinedLanes(const Operand& operand, LaneMask among) const;
  /// Reports an operand that is not defined in those lanes. `use` is such as "an address".
  void requireDefined(const Operand& operand, LaneMask among, const char* use);

  /// Does the work of `instruction` as part of the present one.
  void execute(const Instruction& instruction) {
    sanitizing() ? executeSanitized(instruction) : instruction.execute(*this);
  }

  /// Copies the active lanes of a register, or a scalar or constant, that no operand names.
  void move(const Operand& to, const Operand& from);

  /// Since the last release fence, on architectures that keep stores in an L2 until told.
  bool hasWrittenBack = false;
  /// Stores that no wait has covered.
  int unfinishedStores = 0;

 private:
  void start() override;
  void run() override;
  void finished(const InstructionInfo& instruction) override;

  void setWorkgroupIds();
  void setWorkItemIds();
  void executeSanitized(const Instruction& instruction);
  void checkWaits(const Instruction& instruction);
  void executePure(const Instruction& instruction);
  [[nodiscard]] TrackedWords tracked(SlotRange range, bool isOutput);
  void refreshUndefined(SlotRange range);
  void markDefined(SlotRange range);

  std::span<const uint32_t> userScalars_;
  std::unique_ptr<Register[]> vectors_, undefinedVectors_;
  std::array<uint32_t, kScalarSlots> undefinedScalars_ = {};

  struct Slot {
    bool hasUndefined = false;
    uint8_t unfinishedLoads = 0;
    const Instruction* load = nullptr;  ///< The latest.
  };
  std::vector<Slot> slots_;
  UndefinedProbe probe_;
};

}  // namespace lanewise::emulator::amdgpu
