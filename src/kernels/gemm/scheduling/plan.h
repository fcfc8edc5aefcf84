#pragma once

#include "hardware/chip.h"
#include "kernels/gemm/scheduling/problem.h"
#include "kernels/gemm/scheduling/schedule.h"
#include "target/instruction.h"

namespace lanewise::gemm {

constexpr int kMaxThreads = 1024;
constexpr int kRegisterBytes = 4;
constexpr int kWidestLdsAccess = 16;
constexpr int kCacheSets = 4;

/// How an operand or the result lies in memory, judged by its largest buffer.
struct TensorOrder {
  const Transfer* main = nullptr;  ///< Null if nothing is read.
  Axis axis = Axis::K;             ///< The one that memory runs along.
  int span = 1;                    ///< Points along it that one access covers.
  double bytesPerPoint = 0;        ///< Of all its buffers.
  double mainBytesPerPoint = 0;
  /// Of its batches' rows, the share that can differ: many blocks of tokens have one expert.
  double distinctShare = 1;
  int sideReads = 0;           ///< Other buffers that change with every K step.
  int alignment = 1;           ///< Of the starts of rows, in bytes, up to a cache line.
  int cacheSets = kCacheSets;  ///< Of the L1, those that the starts of rows fall in.
  bool packed = false;         ///< Neighbouring rows share cache lines.
  bool isTensor = false;       ///< Whether a tensor map can describe it.
  bool gathered = false;       ///< Addresses must be worked out afresh in every K step.

  /// The blocks that each of a row's successive runs touches, on average.
  [[nodiscard]] double blocksOf(double runBytes, int blockBytes) const;
};

/// How an operand's group scales lie in memory.
struct ScaleOrder {
  Axis axis = Axis::K;    ///< The one that memory runs along.
  int run = 1;            ///< Scales along it that one access covers.
  int64_t sharedBy = 1;   ///< Rows that have one scale.
  bool rowsApart = true;  ///< Whether neighbouring rows' scales are far apart.
};

/// What is known of a problem before any schedule is chosen. It points into the problem.
struct Facts {
  Facts(const Problem& problem, const Target& target, int vectorBytes);

  const Problem& problem;
  const Architecture& architecture;
  const Chip& chip;
  VectorRules rules;
  PerAxis<TensorOrder> operands;  ///< By the axis of their rows.
  TensorOrder result;
  PerAxis<ScaleOrder> scales;
};

/// How the scales of one operand reach the sums or the instruction. All counts are per lane.
struct ScalePlan {
  int perSlice = 0;  ///< The different ones that a slice needs. 0 if it has none.
  int loads = 0;     ///< In a K step.
  int span = 1;      ///< The scales that one of them covers.
  int ldsBytes = 0;  ///< Of one buffer. 0 if each lane loads its own.
};

struct OperandPlan {
  int elementBits = 0;       ///< As the instruction takes it.
  int instructionRows = 1;   ///< The rows of this operand that one instruction takes.
  int repeats = 1;           ///< How many instruction tiles each wave covers along those rows.
  int fragmentElements = 1;  ///< Per lane, for one instruction.
  int tileElements = 0;      ///< Per lane, as loaded for one K step.
  int span = 1;              ///< The points that one lane's load covers.
  int depth = 1;  ///< Rows along k that a lane loads in order to transpose them in its registers.
  bool transposingRead = false;
  int ldsBytes = 0;  ///< Of one buffer.
  /// Of an element in LDS. It is less than `elementBits` if codes are decoded on their way out.
  int stagedBits = 0;
  /// The vector instructions that make an element for the instruction out of its code.
  double decoding = 0;
  double decodingPerRun = 0;  ///< Those for each run of codes that share a scale in one lane.
  int sideReads = 0;          ///< As in `TensorOrder`, but for scales that go to the sums.
  ScalePlan scale;
};

/// The sizes that follow from a schedule. Making one is cheap and builds no layout, since the
/// scheduler makes thousands.
struct Plan {
  const Instruction* instruction = nullptr;
  PerAxis<OperandPlan> operands;  ///< By the axis of their rows.
  /// A slice is the part of a K step that one read of each fragment serves.
  int instructionsPerSlice = 1;
  int slices = 1;
  int runAlongK = 0;  ///< Adjacent elements that k is relabelled to give a lane; 0 leaves k alone.
  /// The points along k that one scale stands for on its way to `lw.mma`, or 0 if none goes there.
  int scaleUnit = 0;
  bool scalesInInstruction = false;  ///< Otherwise each slice's sums are scaled as they are added.
  bool interleavesResult = false;    ///< Columns are relabelled to give a lane adjacent ones.
  int bandRows = 1;                  ///< The epilogue takes the tile in bands of so many rows.
  int storeSpan = 1;
  int storeLanes = 1;      ///< Lanes whose stores are adjacent.
  int partialsAtOnce = 1;  ///< Slices whose sums the last of a split loads before it adds any.
  /// How many steps early a copy into LDS starts. If that is as many as there are buffers, each
  /// step has a second barrier.
  int copyStage = 0;
  int loaderWaves = 0;  ///< As in `lw::KernelConfig`.
  int accumulatorRegisters = 0;
  bool sumsApart = false;  ///< As in `lw::KernelConfig`.
  int registers = 0;       ///< An estimate.
  bool maySpill = false;
  int ldsBytes = 0;
  int workgroupsPerUnit = 1;

  [[nodiscard]] int operandLdsBytes(const Schedule& schedule) const {
    const int scales = operands.m.scale.ldsBytes + operands.n.scale.ldsBytes;
    return (operands.m.ldsBytes + operands.n.ldsBytes + scales) * schedule.ldsBuffers;
  }
  [[nodiscard]] bool readsLds() const { return instruction != nullptr && instruction->readsLds(); }
  [[nodiscard]] bool addsScaledSums() const { return scaleUnit > 0 && !scalesInInstruction; }
};

/// Why a schedule cannot work, in the order in which it is checked.
enum class Obstacle {
  None,
  Instruction,
  Waves,
  Warpgroups,
  Tile,
  Scales,
  Padding,
  Split,
  SplitGroups,
  Persistent,
  Pipeline,
  Drain,
  AsyncCopy,
  TensorCopy,
  SmallOperand,
  Lds,
  Registers,
};

/// The row for the schedule's mnemonic and the problem's types, or null.
const Instruction* findInstruction(const Facts& facts, const Schedule& schedule);

/// Fills in `plan`, as far as it gets. `plan.instruction` must be set, for a contraction.
Obstacle makePlan(const Facts& facts, const Schedule& schedule, Plan& plan);

/// The same, with an obstacle put into words.
Result<Plan> checkedPlan(const Facts& facts, const Schedule& schedule);

/// On the registers path, loads of one cache line go out together if they refill so many of a
/// step's `slices` at most.
int slicesPerBurst(const Architecture& architecture, const Schedule& schedule, int slices);

/// The separate tiles that make up a workgroup's extent along an axis.
inline int partsAlong(const Problem& problem, Axis axis) {
  return axis == Axis::N ? problem.parts : 1;
}

/// Whether an axis has a last tile that is only partly there, or may have.
bool needsPadding(const Problem& problem, const Schedule& schedule, Axis axis);

}  // namespace lanewise::gemm
