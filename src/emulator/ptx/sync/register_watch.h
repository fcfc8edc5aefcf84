#pragma once

#include <span>
#include <vector>

#include "emulator/ptx/instruction.h"
#include "emulator/ptx/sync/clock.h"

namespace lanewise::emulator::ptx {

/// Holds one warp to the rules on the registers of a `wgmma`, its sums and those of A:
///
/// - a `wgmma.fence` lies between any other access to them and the product;
/// - from then until a `wgmma.wait_group` covers it, only products of the same shape use the sums,
///   and nothing writes A.
///
/// A breach of the second is a hazard: `ptxas` notices it, and adds waits that cost speed.
///
/// A `mov` of a sum is no access. Compilers put those wherever paths meet, and around f16 pairs
/// and tied operands, and `ptxas` gives both names one register. So the copy is held to what the
/// original was.
class RegisterWatch {
 public:
  void reset(uint32_t slots);

  /// For any instruction but a product.
  void check(Warp& warp, const Instruction& instruction);
  void fence() { ++fences_; }
  /// `a` is empty if it is in shared memory.
  void startProduct(Warp& warp, Stamp stamp, std::span<const Slot> sums, std::span<const Slot> a);

 private:
  struct Use {
    const InstructionInfo* product = nullptr;  ///< The last that had it.
    Stamp stamp;
    bool isSum = false;
    /// How many fences there had been by the last such access.
    uint32_t read = 0, written = 0, summed = 0, copied = 0;
  };

  void rename(Warp& warp, const Instruction& instruction);
  static bool isInFlight(Warp& warp, const Use& use);
  static void reportInFlight(Warp& warp, const Use& use, const char* verb);

  std::vector<Use> uses_;  ///< By slot.
  uint32_t fences_ = 0;
};

}  // namespace lanewise::emulator::ptx
