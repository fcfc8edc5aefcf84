#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "emulator/emulator.h"
#include "emulator/lanes.h"

namespace lanewise::emulator::ptx {

inline constexpr int kWarpSize = 32;
inline constexpr LaneMask kWholeWarp = lowBits(kWarpSize);

/// Where the other state spaces appear among generic addresses, above every buffer.
inline constexpr uint64_t kSharedWindow = 1ULL << 48, kLocalWindow = 2ULL << 48,
                          kParameterWindow = 3ULL << 48;
inline constexpr uint64_t kWindowBytes = 1ULL << 32;

/// A place in a warp's register file. Literals and special registers have one too.
///
/// A `Register` has 64 words and a warp 32 lanes, so the second half holds the high words of 64-bit
/// values. Bits past a value's width mean nothing, and a predicate is bit 0.
struct Slot {
  uint32_t index = 0;
  int bits = 32;

  [[nodiscard]] int words() const { return bits > 32 ? 2 * kWarpSize : kWarpSize; }
};

template <class T>
[[gnu::always_inline]] inline T get(const Register& from, int lane) {
  if constexpr (std::is_same_v<T, bool>) {
    return (from[lane] & 1) != 0;
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(from[lane] | uint64_t{from[kWarpSize + lane]} << 32);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(from[lane]);
  } else {
    return static_cast<T>(from[lane]);
  }
}

template <class T>
[[gnu::always_inline]] inline void put(Register& to, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    to[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
    to[kWarpSize + lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    to[lane] = std::bit_cast<uint32_t>(value);
  } else {
    to[lane] = static_cast<uint32_t>(value);
  }
}

/// The low `bits` of a value, extended to 64.
constexpr uint64_t extend(uint64_t value, int bits, bool isSigned) {
  const uint64_t sign = isSigned ? 1ULL << (bits - 1) : 0;
  return ((value & lowBits(bits)) ^ sign) - sign;
}

inline constexpr int kMostSources = 16, kMostResults = 8;

/// What a computation sees. It may fill every lane of `out`; the warp keeps the active ones.
struct Values {
  const Register* const* in;
  Register* out;
  LaneMask lanes;
};

class Warp;
struct Instruction;

using Computation = std::function<void(const Values&)>;
using Effect = std::function<void(Warp&, const Instruction&, LaneMask)>;

/// The lanes that must execute an instruction together.
enum class Convergence {
  None,
  Members,  ///< Those that its last source names, unless they have exited.
  Living,   ///< All that have not exited.
  Whole,
};

/// It has a computation, which depends on its sources alone, or else an effect.
struct Instruction {
  std::optional<Slot> guard;
  bool guardIsNegated = false;
  std::vector<Slot> sources, results;
  Computation compute;
  Effect effect;
  Convergence convergence = Convergence::None;
  bool leaves = false;          ///< It ends the threads that execute it.
  bool renames = false;         ///< It only copies, packs or unpacks registers.
  bool isGroupProduct = false;  ///< It is a `wgmma.mma_async`.
  bool needsBlock = false;      ///< See `Block`.
  std::vector<int> targets;     ///< The instructions that an indexed branch may go to.
  int rank = 0;  ///< Of a warp's diverged paths, the one at the lowest rank runs first.
};

struct SpecialRegister {
  std::string_view name;
  /// From a lane's number in its block and its block's place in the grid.
  uint32_t (*value)(const LaunchGeometry&, const std::array<uint32_t, 3>& block, uint32_t thread);
};

struct Kernel {
  KernelInfo info;
  std::vector<Instruction> instructions;
  uint32_t slots = 0;
  bool needsBlock = false, hasGroupProducts = false;  ///< Whether any instruction does, or is one.
  /// Per thread, before any `setmaxnreg`. Zero if nothing bounds them, and that has no effect.
  int startingRegisters = 0;
  bool declaresRegisters = false;  ///< If not, they are the most that `ptxas` could choose.
  std::vector<std::pair<uint32_t, uint64_t>> constants;
  std::vector<std::pair<uint32_t, const SpecialRegister*>> specialRegisters;
};

namespace detail {
template <class Function, class... Argument, size_t... I>
LW_VECTORISED void eachLane(const Values& values, std::index_sequence<I...> /*indices*/) {
  const std::array<const Register*, sizeof...(I)> in = {values.in[I]...};
  Register& out = *values.out;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    put(out, lane, Function()(get<Argument>(*in[I], lane)...));
  }
}
}  // namespace detail

/// The computation that applies a lambda with no captures in each lane:
/// `eachLane<float, float>([](float a, float b) { return a + b; })`.
template <class... Argument, class Function>
auto eachLane(Function /*function*/) {
  return +[](const Values& values) {
    detail::eachLane<Function, Argument...>(values, std::index_sequence_for<Argument...>());
  };
}

}  // namespace lanewise::emulator::ptx
