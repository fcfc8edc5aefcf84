#pragma once

#include <span>
#include <vector>

#include "emulator/ptx/instruction.h"
#include "emulator/ptx/sync/block.h"
#include "emulator/ptx/sync/register_watch.h"
#include "emulator/ptx/sync/timeline.h"
#include "emulator/undefined.h"
#include "emulator/wave.h"

namespace lanewise::emulator::ptx {

/// Thirty-two threads. Where a branch splits them, each path has its own next instruction, and
/// paths that reach the same one merge. The path at the lowest `Instruction::rank` runs first,
/// unless its instruction waits for lanes that are elsewhere.
class Warp final : public Wave {
 public:
  Warp(Workgroup& workgroup, int index, const Kernel& kernel, std::span<const std::byte> arguments);

  [[nodiscard]] const Register& values(Slot slot) const { return values_[slot.index]; }
  /// A set bit for each undefined one. Only while sanitizing.
  [[nodiscard]] const Register& undefined(Slot slot) const { return undefined_[slot.index]; }
  [[nodiscard]] LaneMask undefinedLanes(Slot slot) const;
  [[nodiscard]] LaneMask trueLanes(Slot predicate) const;
  [[nodiscard]] std::span<const std::byte> arguments() const { return arguments_; }

  /// Null `undefinedBits` stand for none.
  void write(Slot slot, LaneMask lanes, const Register& from, const Register* undefinedBits);
  /// Reports an undefined value that is used as `what`.
  void needDefined(Slot slot, LaneMask lanes, const char* what);

  void jump(LaneMask lanes, int target);
  void exit(LaneMask lanes);

  /// Null unless the kernel `needsBlock`.
  [[nodiscard]] Block* block() const { return block_.get(); }
  Timeline& timeline() { return timeline_; }
  /// Null unless the sanitizer is watching a kernel with `wgmma`.
  RegisterWatch* registerWatch() { return watch_ ? &*watch_ : nullptr; }

  /// Reports bytes that are not.
  bool isInShared(int lane, uint64_t address, int bytes) {
    if (address + bytes > workgroup().lds.size()) [[unlikely]] {
      LaneAccess access{LaneMask{1} << lane, bytes};
      access.addresses[lane] = address;
      return withinBounds(access, workgroup().lds.size(), "LDS") != 0;
    }
    return true;
  }

  /// Runs nothing more until `isOver` has once been true. `awaited` says what for, in a deadlock.
  void waitUntil(std::function<bool()> isOver, std::function<std::string()> awaited);
  /// Ends its turn, having found that what it polls for has not happened.
  void giveWay(std::function<std::string()> awaited);
  [[nodiscard]] bool isWaiting() const { return wait_.has_value(); }
  [[nodiscard]] std::string awaited() const { return wait_->awaited(); }

 private:
  struct Path {
    int next = 0;
    LaneMask lanes = 0;
  };

  struct Wait {
    std::function<bool()> isOver;
    std::function<std::string()> awaited;
  };

  void start() override;
  void run() override;
  void checkLdsRaces(const LdsFootprint& footprint, const Register* written) override;

  void runInstructions();

  /// Moves the path to run to the back.
  void choosePath();
  [[nodiscard]] LaneMask executingLanes(const Instruction& instruction, LaneMask lanes) const;
  [[nodiscard]] LaneMask neededLanes(const Instruction& instruction, LaneMask lanes) const;
  void execute(const Instruction& instruction, LaneMask pathLanes);
  void compute(const Instruction& instruction, LaneMask lanes);
  void probe(const Instruction& instruction, const Values& operands);

  const Kernel& kernel_;
  const std::span<const std::byte> arguments_;
  std::vector<Path> paths_;
  LaneMask living_ = 0;

  std::shared_ptr<Block> block_;
  Timeline timeline_;
  std::optional<RegisterWatch> watch_;
  std::optional<Wait> wait_;

  std::vector<Register> values_, undefined_;
  std::vector<uint8_t> hasUndefined_;  ///< By slot, so that defined values cost little.
  std::array<Register, kMostResults> results_ = {}, undefinedResults_ = {};
  UndefinedProbe probe_;
};

}  // namespace lanewise::emulator::ptx
