#include "emulator/amdgpu/amd_wave.h"

#include <algorithm>
#include <cstring>

namespace lanewise::emulator::amdgpu {
namespace {

namespace hsa = llvm::amdhsa;

// The widest operand, so that a corrupt instruction's narrow one cannot reach past the file.
constexpr int kSpareRegisters = 32;

template <class Visit>
void forEachSlot(std::span<const SlotRange> ranges, Visit visit) {
  for (const SlotRange range : ranges) {
    for (int slot = range.first; slot < range.first + range.count; ++slot) visit(slot);
  }
}

LW_VECTORISED bool anySet(const uint32_t* words, int count) {
  uint32_t all = 0;
  for (int i = 0; i < count; ++i) all |= words[i];
  return all != 0;
}

}  // namespace

AmdWave::AmdWave(Workgroup& workgroup, int index, const DecodedKernel& kernel,
                 std::span<const uint32_t> userScalars, HostcallServer* host)
    : Wave(workgroup, index),
      kernel(kernel),
      host(host),
      lanes(kernel.dialect.waveSize),
      userScalars_(userScalars) {
  const int registers = kernel.dialect.vectorRegisters + kSpareRegisters;
  vectors_ = std::make_unique_for_overwrite<Register[]>(registers);
  if (!sanitizing()) return;
  undefinedVectors_ = std::make_unique<Register[]>(registers);
  slots_.resize(kScalarSlots + registers);
}

void AmdWave::start() {
  const int registers = kernel.dialect.vectorRegisters;
  next = kernel.entry;
  const uint32_t resources = kernel.symbol.descriptor.compute_pgm_rsrc1;
  mode = resources >> hsa::COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32_SHIFT & 0xff;
  hasWrittenBack = false;
  unfinishedStores = 0;
  scalars.fill(kPoison);
  scalars[kScc] = 0;
  std::memset(vectors_.get(), static_cast<uint8_t>(kPoison), registers * sizeof(Register));
  if (sanitizing()) {
    undefinedScalars_.fill(~0U);
    undefinedScalars_[kScc] = 1;
    for (int i = 0; i < registers; ++i) std::fill_n(undefinedVectors_[i].begin(), lanes, ~0U);
    std::ranges::fill(slots_, Slot{.hasUndefined = true});
  }

  std::ranges::copy(userScalars_, scalars.begin());
  markDefined({0, static_cast<uint16_t>(userScalars_.size())});
  setWorkgroupIds();
  setWorkItemIds();
}

void AmdWave::setWorkgroupIds() {
  const auto set = [&](int scalar, uint32_t value) {
    scalars[scalar] = value;
    markDefined({static_cast<uint16_t>(scalar), 1});
  };
  const auto& id = workgroup().id;
  if (kernel.dialect.family == Family::Rdna4) {
    set(kTtmp + 9, id[0]);
    set(kTtmp + 7, (id[1] & 0xffff) | id[2] << 16);
    set(kTtmp + 8, index() << 25);
    return;
  }
  const uint32_t resources = kernel.symbol.descriptor.compute_pgm_rsrc2;
  int scalar = resources >> 1 & 31;
  for (int axis = 0; axis < 3; ++axis) {
    if ((resources & hsa::COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_X << axis) != 0) {
      set(scalar++, id[axis]);
    }
  }
  // The workgroup's information is left undefined. The wave's offset into scratch follows it.
  if ((resources & hsa::COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_INFO) != 0) ++scalar;
  if ((resources & hsa::COMPUTE_PGM_RSRC2_ENABLE_PRIVATE_SEGMENT) != 0) set(scalar, 0);
}

void AmdWave::setWorkItemIds() {
  const auto& block = workgroup().launch.geometry.block;
  const uint32_t resources = kernel.symbol.descriptor.compute_pgm_rsrc2;
  const int axes =
      std::min(resources >> hsa::COMPUTE_PGM_RSRC2_ENABLE_VGPR_WORKITEM_ID_SHIFT & 3, 2U) + 1;
  const bool isPacked = kernel.dialect.family != Family::Cdna1;
  const uint32_t first = index() * lanes;
  std::array<uint32_t, 3> id = {first % block[0], first / block[0] % block[1],
                                first / block[0] / block[1]};
  for (int lane = 0; lane < lanes; ++lane) {
    vectors_[0][lane] = id[0];
    for (int axis = 1; axis < axes; ++axis) {
      if (isPacked) {
        vectors_[0][lane] |= id[axis] << 10 * axis;
      } else {
        vectors_[axis][lane] = id[axis];
      }
    }
    if (++id[0] < block[0]) continue;
    id[0] = 0;
    if (++id[1] == block[1]) id = {0, 0, id[2] + 1};
  }
  markDefined({kScalarSlots, static_cast<uint16_t>(isPacked ? 1 : axes)});

  const int present = std::min<int>(lanes, block[0] * block[1] * block[2] - first);
  write(Operand::scalar(kExec, 2), lowBits(present));
  markDefined({kExec, 2});
}

void AmdWave::run() {
  const Instruction* instructions = kernel.instructions.data();
  for (bool goesOn = true; goesOn;) {
    if (skimming()) next = instructions[next].nextWhenSkimming;
    const Instruction& instruction = instructions[next++];
    const LaneMask active = exec();
    begin(*instruction.info);
    execute(instruction);
    if (const int index = instruction.info->index; next <= index) {
      WorkgroupTracer* tracer = workgroup().tracer.get();
      if (tracer != nullptr && tracer->leavesLoop(*instruction.info)) next = index + 1;
    }
    // The sanitizer misses fewer races between workgroups if each wave gets as far ahead as it can.
    goesOn = retire(active, next) && (!instruction.endsTurn || sanitizing());
  }
}

void AmdWave::executeSanitized(const Instruction& instruction) {
  checkWaits(instruction);
  if (instruction.isPure) {
    executePure(instruction);
  } else {
    instruction.execute(*this);
    for (const SlotRange range : instruction.writes) refreshUndefined(range);
  }
  for (int counter = 0; counter < kWaitCounters; ++counter) {
    if ((instruction.info->counters >> counter & 1) == 0) continue;
    forEachSlot(instruction.writes, [&](int slot) {
      ++slots_[slot].unfinishedLoads;
      slots_[slot].load = &instruction;
    });
    unfinishedStores += instruction.info->kind == InstructionClass::GlobalStore;
    issue(static_cast<WaitCounter>(counter), instruction.finishesInOrder);
  }
}

void AmdWave::finished(const InstructionInfo& instruction) {
  forEachSlot(kernel.instructions[instruction.index].writes,
              [&](int slot) { --slots_[slot].unfinishedLoads; });
  unfinishedStores -= instruction.kind == InstructionClass::GlobalStore;
}

void AmdWave::checkWaits(const Instruction& instruction) {
  const auto complain = [&](const char* verb, int slot) {
    const int vector = slot - kScalarSlots, base = kernel.dialect.accumulatorBase;
    const InstructionInfo& load = *slots_[slot].load->info;
    report(FindingKind::MissingWait, {}, {}, "this {} {}{} before a wait covers '{}' at {:#x}",
           verb,
           vector < 0      ? 's'
           : vector < base ? 'v'
                           : 'a',
           vector < 0      ? slot
           : vector < base ? vector
                           : vector - base,
           load.text, load.offset);
  };
  forEachSlot(instruction.reads, [&](int slot) {
    if (slots_[slot].unfinishedLoads != 0) complain("reads", slot);
  });
  forEachSlot(instruction.writes, [&](int slot) {
    if (slots_[slot].unfinishedLoads == 0) return;
    const Instruction& load = *slots_[slot].load;
    const bool follows = load.info->counters == instruction.info->counters &&
                         load.finishesInOrder && instruction.finishesInOrder;
    if (!follows) complain("overwrites", slot);
  });
}

void AmdWave::executePure(const Instruction& instruction) {
  const bool isMasked = instruction.info->kind != InstructionClass::Scalar;
  const SlotRange execSlots{kExec, static_cast<uint16_t>(lanes / 32)};
  bool undefinedInput = false, undefinedOutput = false;
  const auto noteInput = [&](int slot) { undefinedInput |= slots_[slot].hasUndefined; };
  forEachSlot(instruction.reads, noteInput);
  if (isMasked) forEachSlot({&execSlots, 1}, noteInput);
  forEachSlot(instruction.writes, [&](int slot) { undefinedOutput |= slots_[slot].hasUndefined; });

  // An instruction that keeps part of a register lists it as read, so these are wholly replaced.
  if (!undefinedInput && (!undefinedOutput || !isMasked || exec() == lowBits(lanes))) {
    instruction.execute(*this);
    if (!undefinedOutput) return;
    for (const SlotRange range : instruction.writes) markDefined(range);
    return;
  }
  llvm::SmallVector<TrackedWords, 12> operands;
  for (const SlotRange range : instruction.reads) operands.push_back(tracked(range, false));
  for (const SlotRange range : instruction.writes) operands.push_back(tracked(range, true));
  if (isMasked) operands.push_back(tracked(execSlots, false));
  probe_.run(operands, undefinedInput, [&] { instruction.execute(*this); });
  for (const SlotRange range : instruction.writes) refreshUndefined(range);
}

TrackedWords AmdWave::tracked(SlotRange range, bool isOutput) {
  if (range.first < kScalarSlots) {
    return {&scalars[range.first], &undefinedScalars_[range.first], range.count, isOutput, true};
  }
  const int first = range.first - kScalarSlots;
  return {reinterpret_cast<uint32_t*>(&vectors_[first]),
          reinterpret_cast<uint32_t*>(&undefinedVectors_[first]),
          static_cast<size_t>((range.count - 1) * kMaxLanes + lanes), isOutput};
}

void AmdWave::refreshUndefined(SlotRange range) {
  forEachSlot({&range, 1}, [&](int slot) {
    slots_[slot].hasUndefined = slot < kScalarSlots
                                    ? undefinedScalars_[slot] != 0
                                    : anySet(undefinedVectors_[slot - kScalarSlots].data(), lanes);
  });
}

void AmdWave::markDefined(SlotRange range) {
  if (!sanitizing()) return;
  const TrackedWords words = tracked(range, true);
  std::fill_n(words.undefined, words.count, 0);
  forEachSlot({&range, 1}, [&](int slot) { slots_[slot].hasUndefined = false; });
}

void AmdWave::move(const Operand& to, const Operand& from) {
  const auto copy = [&](uint32_t* scalarFile, Register* vectorFile, uint32_t constant) {
    const uint32_t uniform = from.kind == Operand::Scalar ? scalarFile[from.first] : constant;
    if (to.kind == Operand::Scalar) return (void)(scalarFile[to.first] = uniform);
    forEachLane(exec(), [&](int lane) {
      vectorFile[to.first][lane] =
          from.kind == Operand::Vector ? vectorFile[from.first][lane] : uniform;
    });
  };
  copy(scalars.data(), vectors_.get(), from.value);
  if (!sanitizing()) return;
  copy(undefinedScalars_.data(), undefinedVectors_.get(), 0);
  refreshUndefined(
      {static_cast<uint16_t>(to.first + (to.kind == Operand::Scalar ? 0 : kScalarSlots)), 1});
}

LaneMask AmdWave::undefinedLanes(const Operand& operand, LaneMask among) const {
  if (!sanitizing()) return 0;
  LaneMask found = 0;
  for (int i = operand.first; i < operand.first + operand.count; ++i) {
    if (operand.kind == Operand::Scalar && undefinedScalars_[i] != 0) return among;
    if (operand.kind != Operand::Vector || !slots_[kScalarSlots + i].hasUndefined) continue;
    forEachLane(among,
                [&](int lane) { found |= LaneMask{undefinedVectors_[i][lane] != 0} << lane; });
  }
  return found;
}

void AmdWave::requireDefined(const Operand& operand, LaneMask among, const char* use) {
  const LaneMask found = undefinedLanes(operand, among);
  if (found == 0) return;
  const auto lane =
      operand.kind == Operand::Vector ? std::optional(std::countr_zero(found)) : std::nullopt;
  report(FindingKind::UndefinedValue, lane, {}, "{} depends on an undefined value", use);
}

}  // namespace lanewise::emulator::amdgpu
