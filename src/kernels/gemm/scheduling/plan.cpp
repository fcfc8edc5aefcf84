#include "kernels/gemm/scheduling/plan.h"

#include <algorithm>

#include "kernels/gemm/scheduling/register_estimate.h"
#include "kernels/gemm/scheduling/scales.h"
#include "kernels/gemm/scheduling/warpgroups.h"
#include "support/arithmetic.h"
#include "target/lds_instructions.h"
#include "target/warpgroup.h"

namespace lanewise::gemm {
namespace {

/// What the last workgroup of a split may fill with loads.
constexpr int kPartialSumRegisters = 96;
/// What more it takes if the sums may also come to the epilogue straight from the K loop.
constexpr int kRoomToSkipMeeting = 32;
/// LLVM starts the sums in the general registers, and spills unless a good many are left for them.
constexpr int kRoomForSums = 72;
/// The general registers that the last of a split needs besides its sums.
constexpr int kRoomToAdd = 32;
/// What one band of the epilogue may take: elements per lane, and LDS beyond the operands'.
constexpr int kBandElements = 64;
constexpr int kBandLdsBytes = 32768;

int threadsOf(const Facts& facts, const Schedule& schedule) {
  return schedule.waveCount() * facts.architecture.waveSize;
}

/// The instruction's fragment for the operand whose rows lie along `rows`, and that fragment's own
/// name for them.
std::pair<const LinearLayout*, Dim> fragmentFor(const Instruction& instruction, bool swapped,
                                                Axis rows) {
  if ((rows == Axis::M) != swapped) return {&instruction.lhs().layout, Dim::M};
  return {&instruction.rhs().layout, Dim::N};
}

int countAlong(const std::vector<Point>& bases, Dim dim) {
  return 1 << std::ranges::count_if(bases, [&](Point basis) { return basis[dim] != 0; });
}

bool hasMatrixRead(const Architecture& architecture, int elementBits, bool transposes) {
  return std::ranges::any_of(matrixReadsOf(architecture), [&](const MatrixRead& read) {
    return read.elementBits == elementBits && read.transposes == transposes;
  });
}

Obstacle planTiles(const Facts& facts, const Schedule& schedule, Plan& plan) {
  const Instruction& instruction = *plan.instruction;
  int directSpan = 0;
  double directBytes = 0;
  for (const Axis rows : kRowAxes) {
    OperandPlan& operand = plan.operands[rows];
    const auto [fragment, dim] = fragmentFor(instruction, schedule.swapOperands, rows);
    operand.elementBits = bitsOf(instruction.operandFor(rows, schedule.swapOperands).type);
    operand.instructionRows = fragment->extent(dim);
    operand.fragmentElements = fragment->size(Dim::Register);
    operand.repeats = schedule.tile[rows] / (operand.instructionRows * schedule.waves[rows]);
    if (schedule.tile[rows] % (operand.instructionRows * schedule.waves[rows]) != 0 ||
        operand.repeats % partsAlong(facts.problem, rows) != 0) {
      return Obstacle::Tile;
    }
    planDecoding(facts, schedule, rows, plan);
    if (operand.stagedBits < operand.elementBits)
      directSpan = std::max(directSpan, 8 * kWidestLdsAccess / operand.stagedBits);
    if (schedule.path(rows) == Path::Registers) {
      const TensorOrder& stream = facts.operands[rows];
      directSpan = std::max(directSpan, stream.axis == Axis::K ? stream.span : 1);
      if (stream.axis == Axis::K && !stream.packed) directBytes = stream.mainBytesPerPoint;
    }
  }
  const int depth = instruction.k() * schedule.waves.k;
  if (schedule.tile.k % depth != 0 || facts.problem.columnGrain % schedule.tile.n != 0)
    return Obstacle::Tile;

  const int steps = schedule.tile.k / depth;
  // An instruction that reads LDS itself takes k as it lies there, and as much of it as it can.
  const int deepest = plan.readsLds() ? deepestSlice(instruction, steps) : steps;
  const int bits = bitsOf(instruction.rhs().type);
  const bool readsMatrices =
      instruction.signature != Signature::Fma && hasMatrixRead(facts.architecture, bits, false);
  if (plan.readsLds()) {
    plan.instructionsPerSlice = deepest;
  } else if (directSpan > 0 || !readsMatrices) {
    plan.runAlongK = std::max(directSpan, 8 * kWidestLdsAccess / bits);
    int wanted = plan.runAlongK / instruction.rhs().layout.size(Dim::Register);
    // Where reading is all there is to do, a wave takes whole cache lines, in adjacent loads.
    const bool streams =
        schedule.waves.k > 1 || std::min(plan.operands.m.repeats, plan.operands.n.repeats) == 1;
    if (streams && directBytes > 0)
      wanted = std::max<int>(
          wanted,
          std::bit_floor(static_cast<unsigned>(facts.architecture.cacheLineBytes / directBytes)) /
              instruction.k());
    plan.instructionsPerSlice = std::clamp<int>(wanted, 1, powerOfTwoFactor(steps));
  }
  // Operands of different widths hold different k's in a lane, so no run is common to both.
  if (bitsOf(instruction.lhs().type) != bits) plan.runAlongK = 0;
  const Obstacle obstacle = planSlices(facts, schedule, deepest, plan);
  plan.slices = steps / plan.instructionsPerSlice;
  return obstacle;
}

Obstacle planOperand(const Facts& facts, const Schedule& schedule, Axis rows, Plan& plan) {
  const TensorOrder& stream = facts.operands[rows];
  OperandPlan& operand = plan.operands[rows];
  operand.scale = planScale(facts, schedule, plan, rows);
  const int laneRun = operand.fragmentElements * plan.instructionsPerSlice;
  if (schedule.path(rows) == Path::Registers) {
    operand.tileElements = operand.repeats * laneRun * plan.slices;
    const bool paired = plan.instruction->signature == Signature::Sparse &&
                        operand.instructionRows < plan.instruction->n();
    operand.span = stream.axis == Axis::K ? std::min(stream.span, paired ? 2 : laneRun) : 1;
    return Obstacle::None;
  }

  PerAxis<int> tile = schedule.tile;
  const int parts = partsAlong(facts.problem, rows);
  tile[rows] /= parts;
  operand.ldsBytes = parts * tile[rows] * tile.k * operand.stagedBits / 8;
  if (schedule.path(rows) == Path::Tensor) return Obstacle::None;
  const int threads = threadsOf(facts, schedule);
  const int linear = powerOfTwoFactor(tile[rows]) * powerOfTwoFactor(tile.k) / threads;
  if (linear == 0) return Obstacle::SmallOperand;
  operand.tileElements = parts * tile[rows] * tile.k / threads;
  operand.span = std::min<int>({stream.span, linear, int(powerOfTwoFactor(tile[stream.axis]))});
  if (operand.span * operand.stagedBits < 8) return Obstacle::SmallOperand;
  if (stream.axis != Axis::K) {
    operand.transposingRead = plan.instruction->signature != Signature::Fma &&
                              operand.span * operand.stagedBits / 8 >= kRegisterBytes &&
                              hasMatrixRead(facts.architecture, operand.stagedBits, true);
    if (!operand.transposingRead && schedule.path(rows) == Path::Lds) {
      operand.depth =
          std::min<int>({linear / operand.span, kWidestLdsAccess * 8 / operand.elementBits,
                         int(powerOfTwoFactor(tile.k))});
    }
  }
  if (schedule.path(rows) == Path::Async &&
      operand.span * operand.stagedBits / 8 < facts.architecture.narrowestAsyncCopy) {
    return Obstacle::AsyncCopy;
  }
  return Obstacle::None;
}

/// With two buffers, copies that wait for a free one have less than a step in which to start and to
/// arrive, and the cache idles meanwhile. So copies in lane order replace what their own step has
/// just read. NVIDIA's go out together, and gain nothing by that.
int copyStageOf(const Architecture& architecture, const Schedule& schedule, const Plan& plan) {
  // The products of the step before may still be reading its buffer.
  if (plan.readsLds() && schedule.prefetchFragments) return schedule.ldsBuffers - 2;
  const bool replaces = architecture.copiesInLaneOrder && schedule.ldsBuffers == 2;
  return schedule.ldsBuffers - (replaces ? 0 : 1);
}

int epilogueLdsBytes(const Facts& facts, const Schedule& schedule, int bandRows) {
  int bytes = schedule.waves.k > 1 ? schedule.waves.k * bitsOf(facts.problem.accumulator) / 8 : 0;
  if (schedule.promoteResult) {
    for (const Transfer& write : facts.problem.writes)
      bytes = std::max(bytes, bitsOf(write.type) / 8);
  }
  const int arrival = schedule.splitK > 1 ? kRegisterBytes : 0;
  return std::max(arrival, bytes * bandRows * schedule.tile[facts.result.axis]);
}

/// The most that fit: the whole tile, or else a power of two times one instruction for each wave.
int bandRowsOf(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  const Axis axis = otherRows(facts.result.axis);
  const int fewest = schedule.tile[axis] / plan.operands[axis].repeats;
  const int lanes = threadsOf(facts, schedule) / schedule.waves.k;
  const int elements = kBandElements / static_cast<int>(1 + facts.problem.epilogue.reads.size());
  const auto fits = [&](int rows) {
    return rows * schedule.tile[facts.result.axis] / lanes <= elements &&
           epilogueLdsBytes(facts, schedule, rows) <=
               std::max(plan.operandLdsBytes(schedule), kBandLdsBytes);
  };
  if (fits(schedule.tile[axis])) return schedule.tile[axis];
  int rows = static_cast<int>(powerOfTwoFactor(schedule.tile[axis]));
  while (rows > fewest && !fits(rows)) rows /= 2;
  return rows;
}

void planResult(const Facts& facts, const Schedule& schedule, Plan& plan) {
  const Axis columns = facts.result.axis;
  const OperandPlan& operand = plan.operands[columns];
  const LinearLayout& result = plan.instruction->result().layout;
  const Dim dim = fragmentFor(*plan.instruction, schedule.swapOperands, columns).second;
  plan.interleavesResult = !facts.result.packed && schedule.path(columns) != Path::Registers &&
                           !operand.transposingRead && !plan.readsLds();
  plan.bandRows = bandRowsOf(facts, schedule, plan);
  const int64_t sums =
      ceilDiv(int64_t{schedule.tile.m} * schedule.tile.n * bitsOf(facts.problem.accumulator) / 8,
              kRegisterBytes * threadsOf(facts, schedule));
  plan.partialsAtOnce = std::clamp<int>(kPartialSumRegisters / sums, 1, 32);

  const int linearColumns = powerOfTwoFactor(schedule.tile[columns]);
  if (schedule.promoteResult || schedule.waves.k > 1) {
    const int perLane =
        int(powerOfTwoFactor(plan.bandRows)) * linearColumns / threadsOf(facts, schedule);
    plan.storeSpan = std::clamp(perLane, 1, std::min(facts.result.span, linearColumns));
    plan.storeLanes = std::min(linearColumns / plan.storeSpan, facts.architecture.waveSize);
    return;
  }
  const int adjacent =
      plan.interleavesResult
          ? countAlong(result[Dim::Register], dim) * int(powerOfTwoFactor(operand.repeats))
          : (result[Dim::Register].empty() ? 1 : int(vectorRegisters(result, dim, 4).size()));
  plan.storeSpan = std::min(facts.result.span, adjacent);
  plan.storeLanes = countAlong(result[Dim::Lane], dim);
}

/// Fills in the registers and how many workgroups they allow, for `others` besides the sums.
bool fitRegisters(const Architecture& architecture, const Schedule& schedule, int others,
                  Plan& plan) {
  const int sums = plan.accumulatorRegisters;
  const bool inOwnFile = plan.instruction->signature != Signature::Fma && !plan.addsScaledSums();
  plan.registers = architecture.separateAccumulatorFile && inOwnFile
                       ? 2 * std::max(others + 16, sums + 8)
                       : others + sums;
  plan.sumsApart = inOwnFile && !architecture.separateAccumulatorFile &&
                   architecture.registersPerWave > architecture.generalRegisters &&
                   plan.registers > architecture.generalRegisters;
  const int allocated = static_cast<int>(roundUp(plan.registers, architecture.registerGranule));
  const int wavesPerSimd =
      std::min(architecture.registersPerSimd / allocated, architecture.maxWavesPerSimd);
  plan.workgroupsPerUnit =
      wavesPerSimd * architecture.simdsPerUnit / (schedule.waveCount() + plan.loaderWaves);
  if (const LoaderShare share = loaderBeside(schedule.waveCount());
      plan.loaderWaves > 0 && share.ownRegisters > 0) {
    plan.workgroupsPerUnit = 1;
    return plan.registers <= share.otherRegisters;
  }
  const int general = plan.sumsApart ? others
                      : inOwnFile    ? others + std::min(kRoomForSums, sums)
                                     : plan.registers;
  return plan.registers <= architecture.registersPerWave && plan.workgroupsPerUnit > 0 &&
         std::max(general, sums) <= architecture.generalRegisters;
}

/// Whether no schedule holds less: one wave, one instruction to a step, and no deeper pipeline.
bool isSmallest(const Schedule& schedule, const Plan& plan) {
  return schedule.waveCount() == 1 && plan.operands.m.repeats * plan.operands.n.repeats == 1 &&
         schedule.tile.k == plan.instruction->k() && schedule.stages <= 2;
}

Obstacle planResources(const Facts& facts, const Schedule& schedule, Plan& plan) {
  const Architecture& architecture = facts.architecture;
  const int epilogue = epilogueLdsBytes(facts, schedule, plan.bandRows);
  plan.ldsBytes = plan.readsLds() ? warpgroupLdsBytes(facts, schedule, plan, epilogue)
                                  : std::max(plan.operandLdsBytes(schedule), epilogue);
  if (schedule.uses(Path::Tensor)) plan.loaderWaves = loaderBeside(schedule.waveCount()).waves;
  if (plan.ldsBytes > architecture.ldsBytesPerWorkgroup) return Obstacle::Lds;

  plan.accumulatorRegisters = plan.operands.m.repeats * plan.operands.n.repeats *
                              plan.instruction->result().layout.size(Dim::Register) *
                              bitsOf(plan.instruction->result().type) / 8 / kRegisterBytes;
  const int others = estimateRegisters(facts, schedule, plan);
  // The smallest is allowed even if it may spill, so that every problem has a schedule.
  const bool fits = fitRegisters(architecture, schedule, others, plan);
  if (!fits && !isSmallest(schedule, plan)) return Obstacle::Registers;
  const int extra = schedule.splitsTail() ? kRoomToSkipMeeting : 0;
  const int margin = registerMargin(facts, schedule, plan) + extra / 2;
  // The last of a split holds its own sums and another's, and adds them in general registers.
  const bool meets = schedule.splitK == 1 || plan.accumulatorRegisters + extra + kRoomToAdd <=
                                                 architecture.generalRegisters;
  plan.maySpill = !fits || !meets ||
                  (margin > 0 && !fitRegisters(architecture, schedule, others + margin, plan));
  plan.workgroupsPerUnit = std::max(plan.workgroupsPerUnit, 1);
  if (plan.ldsBytes > 0) {
    plan.workgroupsPerUnit =
        std::min(plan.workgroupsPerUnit, architecture.ldsBytesPerUnit / plan.ldsBytes);
  }
  return Obstacle::None;
}

/// Whether any tile of an operand could be copied straight into LDS.
bool allowsCopies(const Facts& facts, const Schedule& schedule, Axis rows, int elementBits) {
  // One element that stands for a whole run is not a run to copy.
  const TensorOrder& traffic = facts.operands[rows];
  if (!traffic.main || !traffic.main->access.offset.uses(traffic.axis)) return false;
  // A copy in lane order writes its zeros through a descriptor, and only for whole vectors.
  if (facts.architecture.copiesInLaneOrder &&
      (schedule.addressBits != 32 || traffic.alignment < kRegisterBytes ||
       facts.problem.extents[traffic.axis].knownFactor() % traffic.span != 0))
    return false;
  const Operand& source = facts.problem.operand(rows);
  if (facts.architecture.narrowestAsyncCopy == 0) return false;
  if (source.codes && (traffic.axis == Axis::K || source.codes->decodedTo))
    return source.codes->areInOrder && traffic.axis == Axis::K &&
           8 * traffic.mainBytesPerPoint == bitsOf(source.codes->decoding.codes);
  return source.arithmetic == 0 && source.reads.size() == 1 &&
         8 * traffic.mainBytesPerPoint == elementBits && bitsOf(source.type) == elementBits;
}

Obstacle checkPath(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows) {
  const Path path = schedule.path(rows);
  if (path != Path::Async && path != Path::Tensor) return Obstacle::None;
  const bool copies = allowsCopies(facts, schedule, rows, plan.operands[rows].elementBits) &&
                      (!plan.readsLds() || isReadyAsCopied(facts, plan, rows));
  if (path == Path::Async) return copies ? Obstacle::None : Obstacle::AsyncCopy;
  return copies && plan.readsLds() && allowsTensorCopies(facts, rows) ? Obstacle::None
                                                                      : Obstacle::TensorCopy;
}

Obstacle checkFields(const Facts& facts, const Schedule& schedule) {
  for (const Axis axis : kTileAxes) {
    if (!schedule.padded[axis] && needsPadding(facts.problem, schedule, axis))
      return Obstacle::Padding;
  }
  const std::optional<int64_t> depth = facts.problem.extents.k.constant();
  if (depth && schedule.splitK > ceilDiv(*depth, schedule.tile.k)) return Obstacle::Split;
  const int groups = schedule.splitGroups;
  if (groups > 1 && (schedule.splitK % groups != 0 || schedule.splitK == groups))
    return Obstacle::SplitGroups;
  if (schedule.persistent > 0 && schedule.splitK > 1) return Obstacle::Persistent;
  const bool copies = schedule.lhsPath == Path::Async || schedule.rhsPath == Path::Async;
  if (schedule.stages == 1 ? schedule.ldsBuffers > 1 || schedule.prefetchFragments
                           : copies && schedule.ldsBuffers == 1) {
    return Obstacle::Pipeline;
  }
  if (schedule.drain && (!depth || schedule.stages == 1 || schedule.splitsTail()))
    return Obstacle::Drain;
  return Obstacle::None;
}

}  // namespace

int slicesPerBurst(const Architecture& architecture, const Schedule& schedule, int slices) {
  int rows = 0;
  for (const Axis axis : kRowAxes)
    rows += schedule.path(axis) == Path::Registers ? schedule.tile[axis] : 0;
  // Waiting is worth it only if one line of each row fills the cache. Half of the slices in flight
  // are left to cover the latency.
  if (rows * architecture.cacheLineBytes < architecture.cacheBytes) return 1;
  return std::clamp((schedule.stages - 1) * slices / 2, 1, slices);
}

bool needsPadding(const Problem& problem, const Schedule& schedule, Axis axis) {
  // With a dynamic k, some slices of a split may be empty.
  const Polynomial& extent = problem.extents[axis];
  return extent.knownFactor() * partsAlong(problem, axis) % schedule.tile[axis] != 0 ||
         (axis == Axis::K && schedule.splitK > 1 && !extent.constant());
}

const Instruction* findInstruction(const Facts& facts, const Schedule& schedule) {
  ElementType first = facts.problem.operand(Axis::M).type;
  ElementType second = facts.problem.operand(Axis::N).type;
  if (schedule.swapOperands) std::swap(first, second);
  // One mnemonic may take several formats, of which the narrowest is the fastest.
  const auto width = [](const Instruction& row) {
    return bitsOf(row.lhs().type) + bitsOf(row.rhs().type);
  };
  const Instruction* found = nullptr;
  for (const Instruction& row : instructionsOf(facts.architecture)) {
    if (row.mnemonic == schedule.instruction && (!found || width(row) < width(*found)) &&
        accepts(row, first, second, facts.problem.accumulator))
      found = &row;
  }
  return found;
}

Obstacle makePlan(const Facts& facts, const Schedule& schedule, Plan& plan) {
  plan = {.instruction = plan.instruction};
  if (!isPowerOfTwo(schedule.waveCount()) || threadsOf(facts, schedule) > kMaxThreads) {
    return Obstacle::Waves;
  }
  if (!facts.problem.multiplies()) return checkFields(facts, schedule);
  if (!plan.instruction) return Obstacle::Instruction;
  if (plan.readsLds() && !formsWarpgroups(schedule)) return Obstacle::Warpgroups;
  Obstacle obstacle = planTiles(facts, schedule, plan);
  if (obstacle == Obstacle::None) obstacle = checkFields(facts, schedule);
  if (obstacle == Obstacle::None && plan.readsLds() && schedule.prefetchFragments &&
      !allowsOverlap(schedule, plan))
    return Obstacle::Pipeline;
  for (const Axis rows : kRowAxes) {
    if (obstacle == Obstacle::None) obstacle = checkPath(facts, schedule, plan, rows);
  }
  for (const Axis rows : kRowAxes) {
    if (obstacle == Obstacle::None) obstacle = planOperand(facts, schedule, rows, plan);
  }
  if (obstacle != Obstacle::None) return obstacle;
  plan.copyStage = copyStageOf(facts.architecture, schedule, plan);
  planResult(facts, schedule, plan);
  return planResources(facts, schedule, plan);
}

}  // namespace lanewise::gemm
