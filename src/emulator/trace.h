#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/source_place.h"

namespace lanewise {

enum class InstructionClass {
  Scalar,
  ScalarMemory,
  Vector,
  Transcendental,
  Matrix,
  LdsRead,
  LdsWrite,    ///< LDS atomics too.
  LdsPermute,  ///< Crosses lanes through the LDS pipe, but touches no LDS.
  GlobalLoad,  ///< Loads from scratch and loads straight into LDS too.
  GlobalStore,
  GlobalAtomic,
  Branch,
  Wait,
  Barrier,
  Other,  ///< No-ops, hints, cache control and the end of the program.
};
inline constexpr int kInstructionClasses = static_cast<int>(InstructionClass::Other) + 1;

/// Such as "global_load".
std::string_view nameOf(InstructionClass kind);

enum class RegisterFile : uint8_t { Scalar, Vector, Accumulator, Predicate };

/// On AMD, scalar registers go on past the SGPRs: 106-107 are VCC, 108-123 the trap temporaries,
/// 124 is M0, 126-127 are EXEC and 128 is SCC. A vector instruction's use of EXEC is not listed.
struct RegisterRange {
  RegisterFile file = RegisterFile::Vector;
  uint16_t first = 0;
  uint16_t count = 1;
};

constexpr bool overlap(const RegisterRange& left, const RegisterRange& right) {
  return left.file == right.file && left.first < right.first + right.count &&
         right.first < left.first + left.count;
}

/// What a wave counts its unfinished memory operations on.
///
///   counter   CDNA      RDNA3     RDNA4
///   Load      vmcnt     vmcnt     loadcnt
///   Store     -         vscnt     storecnt      CDNA counts stores on Load
///   Lds       lgkmcnt   lgkmcnt   dscnt
///   Scalar    -         -         kmcnt         the others count scalar loads on Lds
enum class WaitCounter { Load, Store, Lds, Scalar };
inline constexpr int kWaitCounters = 4;

constexpr unsigned bitOf(WaitCounter counter) { return 1U << static_cast<int>(counter); }

struct MatrixShape {
  int m = 0, n = 0;
  int k = 0;  ///< Uncompressed, if sparse.
  int blocks = 1;
  int lhsBits = 0, rhsBits = 0;  ///< Of one element.
  bool sparse = false;

  [[nodiscard]] int64_t multiplyAdds() const { return int64_t{m} * n * k * blocks; }
};

/// What is known of an instruction before it runs.
struct InstructionInfo {
  int index = 0;         ///< In `KernelInfo::instructions`.
  uint64_t offset = 0;   ///< Its address in the code object; for PTX, its line.
  int bytes = 0;         ///< Zero for PTX.
  std::string text;      ///< As disassembled.
  std::string mnemonic;  ///< With no encoding suffix such as `_e32`.
  InstructionClass kind = InstructionClass::Other;
  std::vector<RegisterRange> reads, writes;

  int branchTarget = -1;  ///< The index of a direct branch's target.
  int immediate = 0;      ///< The operand of `s_nop`, `s_sleep` or `s_setprio`.

  unsigned counters = 0;  ///< The `bitOf` each counter that this raises until it finishes.
  /// By counter: blocks until at most this many are unfinished. Negative for no wait.
  std::array<int, kWaitCounters> waits = {-1, -1, -1, -1};
  /// A whole barrier does both; RDNA4 has an instruction for each half.
  bool signalsBarrier = false, awaitsBarrier = false;

  int bytesPerLane = 0;  ///< That a memory instruction moves; for a scalar load, in all.
  bool loadsIntoLds = false;
  bool comparesAndSwaps = false;  ///< In global memory.
  MatrixShape matrix;
  SourcePlace source;
};

/// One instruction as one wave executed it.
struct TraceEvent {
  const InstructionInfo* instruction = nullptr;
  int wave = 0;
  uint64_t activeLanes = 0;
  int next = -1;  ///< The index of the instruction that follows it, after any branch.

  /// LDS passes: one for each phase with an active lane, plus `ldsConflictCycles`.
  int ldsCycles = 0;
  int ldsConflictCycles = 0;

  /// The lanes that reached global memory, less those that a range check dropped. Each moved
  /// `bytesPerLane` at `addresses[lane]`. A scalar load is lane 0. Scratch has addresses too,
  /// interleaved by dword among the lanes as on hardware. The span lasts for the call.
  uint64_t memoryLanes = 0;
  std::span<const uint64_t> addresses;
};

/// How a wave goes on after an event.
enum class Tracing {
  Stop,  ///< For good, as if it had ended.
  Full,
  /// Follows control flow cheaply. Matrix and LDS instructions and global loads and stores are
  /// skipped, uncounted, and only branches, barriers and global atomics are recorded. Scalar loads
  /// and scratch accesses still run.
  Skim,
};

/// Sees one workgroup, on one thread, and is destroyed when the workgroup ends. Each wave's events
/// come in program order; how those of different waves interleave means nothing.
class WorkgroupTracer {
 public:
  virtual ~WorkgroupTracer() = default;

  virtual Tracing record(const TraceEvent& event) = 0;

  /// Asked of each branch back that an AMD wave is about to take. If true, the wave goes on to the
  /// instruction after it instead.
  virtual bool leavesLoop(const InstructionInfo& /*branch*/) { return false; }
};

}  // namespace lanewise
