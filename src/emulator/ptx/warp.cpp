#include "emulator/ptx/warp.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>

namespace lanewise::emulator::ptx {
namespace {

constexpr Register filledWith(uint32_t word) {
  Register filled = {};
  filled.fill(word);
  return filled;
}

constexpr Register kZeros = filledWith(0), kOnes = filledWith(~0U);

LW_VECTORISED LaneMask lanesWithAny(const uint32_t* words, uint32_t bits) {
  uint32_t lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= uint32_t{(words[lane] & bits) != 0} << lane;
  return lanes;
}

LW_VECTORISED void blend(Register& to, const Register& from, int words, uint32_t lanes) {
  for (int half = 0; half < words; half += kWarpSize) {
    if (lanes == kWholeWarp) {
      __builtin_memcpy(&to[half], &from[half], sizeof(uint32_t) * kWarpSize);
      continue;
    }
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t mask = -(lanes >> lane & 1);
      to[half + lane] = (from[half + lane] & mask) | (to[half + lane] & ~mask);
    }
  }
}

}  // namespace

Warp::Warp(Workgroup& workgroup, int index, const Kernel& kernel,
           std::span<const std::byte> arguments)
    : Wave(workgroup, index), kernel_(kernel), arguments_(arguments), timeline_(index) {
  if (sanitizing() && kernel.hasGroupProducts) watch_.emplace();
  if (!kernel.needsBlock) return;
  block_ = index == 0 ? std::make_shared<Block>(workgroup, kernel)
                      : static_cast<Warp&>(workgroup.wave(0)).block_;
  block_->join(*this);
}

void Warp::start() {
  const LaunchGeometry& geometry = workgroup().launch.geometry;
  const int first = index() * kWarpSize;
  const int threads = geometry.block[0] * geometry.block[1] * geometry.block[2];
  living_ = lowBits(std::min(threads - first, kWarpSize));
  paths_ = {{0, living_}};
  if (block_ && index() == 0) block_->restart();
  timeline_ = Timeline(index());
  if (watch_) watch_->reset(kernel_.slots);
  wait_.reset();

  values_.assign(kernel_.slots, filledWith(kPoison));
  undefined_.assign(sanitizing() ? kernel_.slots : 0, kOnes);
  hasUndefined_.assign(kernel_.slots, sanitizing() ? 1 : 0);
  Register fresh = {};
  for (const auto& [slot, value] : kernel_.constants) {
    for (int lane = 0; lane < kWarpSize; ++lane) put(fresh, lane, value);
    write({slot, 64}, kWholeWarp, fresh, nullptr);
  }
  for (const auto& [slot, special] : kernel_.specialRegisters) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      fresh[lane] = special->value(geometry, workgroup().id, first + lane);
    }
    write({slot}, kWholeWarp, fresh, nullptr);
  }
}

void Warp::run() {
  if (!wait_ || wait_->isOver()) {
    wait_.reset();
    runInstructions();
  }
  if (block_) block_->endTurn(*this);
}

void Warp::waitUntil(std::function<bool()> isOver, std::function<std::string()> awaited) {
  if (!isOver()) wait_ = {std::move(isOver), std::move(awaited)};
}

void Warp::giveWay(std::function<std::string()> awaited) {
  wait_ = {[] { return true; }, std::move(awaited)};
}

void Warp::checkLdsRaces(const LdsFootprint& footprint, const Register* written) {
  if (!block_) return Wave::checkLdsRaces(footprint, written);
  const LaneAccess& access = footprint.access;
  const Stamp stamp = footprint.use == LdsUse::AsyncWrite
                          ? timeline_.start(Unit::Copies, instruction())
                          : timeline_.latest(Unit::Threads);
  const LaneMask changing = written != nullptr ? changingLanes(access, written) : 0;
  forEachLane(access.lanes, [&](int lane) {
    block_->use(*this, lane, stamp, footprint.use, access.addresses[lane], access.bytes,
                hasLane(changing, lane));
  });
}

void Warp::runInstructions() {
  for (;;) {
    if (paths_.size() > 1) choosePath();
    const int at = paths_.back().next++;
    const LaneMask lanes = paths_.back().lanes;
    const InstructionInfo& info = kernel_.info.instructions[at];
    // Other warps may be waiting for a bulk copy.
    if (skimming() && !kernel_.instructions[at].needsBlock &&
        info.kind >= InstructionClass::Matrix && info.kind <= InstructionClass::GlobalStore) {
      continue;
    }
    begin(info);
    execute(kernel_.instructions[at], lanes);
    if (!retire(lanes, paths_.empty() ? at + 1 : paths_.back().next) || wait_) return;
  }
}

void Warp::choosePath() {
  std::ranges::sort(paths_, std::greater(),
                    [&](const Path& path) { return kernel_.instructions[path.next].rank; });
  for (size_t i = paths_.size() - 1; i > 0; --i) {
    if (paths_[i].next != paths_[i - 1].next) continue;
    paths_[i - 1].lanes |= paths_[i].lanes;
    paths_.erase(paths_.begin() + i);
  }
  const auto ready = std::find_if(paths_.rbegin(), paths_.rend(), [&](const Path& path) {
    const Instruction& instruction = kernel_.instructions[path.next];
    return (neededLanes(instruction, executingLanes(instruction, path.lanes)) & ~path.lanes) == 0;
  });
  // If every path waits, running any of them gives the fault.
  if (ready != paths_.rend()) std::swap(*ready, paths_.back());
}

LaneMask Warp::executingLanes(const Instruction& instruction, LaneMask lanes) const {
  if (!instruction.guard) return lanes;
  const LaneMask set = trueLanes(*instruction.guard);
  return lanes & (instruction.guardIsNegated ? ~set : set);
}

LaneMask Warp::neededLanes(const Instruction& instruction, LaneMask lanes) const {
  if (instruction.convergence == Convergence::None || lanes == 0) return lanes;
  if (instruction.convergence == Convergence::Whole) return kWholeWarp;
  if (instruction.convergence == Convergence::Living) return living_;
  LaneMask members = 0;
  forEachLane(lanes, [&](int lane) { members |= values(instruction.sources.back())[lane]; });
  return members & living_;
}

void Warp::execute(const Instruction& instruction, LaneMask pathLanes) {
  const LaneMask lanes = executingLanes(instruction, pathLanes);
  if (const LaneMask needed = neededLanes(instruction, lanes); needed != lanes) {
    return fail(fault("lanes {:#010x} of a warp must execute this together, but lanes {:#010x} do",
                      needed, lanes));
  }
  if (watch_ && lanes != 0 && !instruction.isGroupProduct) watch_->check(*this, instruction);
  if (instruction.effect) {
    if (instruction.guard) needDefined(*instruction.guard, pathLanes, "a branch or a guard");
    if (lanes != 0) instruction.effect(*this, instruction, lanes);
    return;
  }
  const LaneMask doubtful = instruction.guard ? undefinedLanes(*instruction.guard) & pathLanes : 0;
  if (lanes != 0) compute(instruction, lanes);
  if (doubtful == 0) return;
  for (const Slot result : instruction.results) write(result, doubtful, kOnes, &kOnes);
}

void Warp::compute(const Instruction& instruction, LaneMask lanes) {
  std::array<const Register*, kMostSources> in;
  bool anyUndefined = false;
  for (size_t i = 0; i < instruction.sources.size(); ++i) {
    in[i] = &values(instruction.sources[i]);
    anyUndefined |= hasUndefined_[instruction.sources[i].index] != 0;
  }
  const Values operands{in.data(), results_.data(), lanes};
  if (workgroup().options.skipMatrixArithmetic && instruction.convergence == Convergence::Whole)
    return;
  if (anyUndefined) {
    probe(instruction, operands);
  } else {
    instruction.compute(operands);
  }
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    write(instruction.results[i], lanes, results_[i],
          anyUndefined ? &undefinedResults_[i] : nullptr);
  }
}

void Warp::probe(const Instruction& instruction, const Values& operands) {
  llvm::SmallVector<TrackedWords, kMostSources + kMostResults> tracked;
  for (const Slot source : instruction.sources) {
    if (hasUndefined_[source.index] == 0) continue;
    tracked.push_back({.values = values_[source.index].data(),
                       .undefined = undefined_[source.index].data(),
                       .count = static_cast<size_t>(source.words())});
  }
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    undefinedResults_[i] = kZeros;
    tracked.push_back({.values = results_[i].data(),
                       .undefined = undefinedResults_[i].data(),
                       .count = static_cast<size_t>(instruction.results[i].words()),
                       .isOutput = true});
  }
  probe_.run(tracked, true, [&] { instruction.compute(operands); });
}

void Warp::write(Slot slot, LaneMask lanes, const Register& from, const Register* undefinedBits) {
  blend(values_[slot.index], from, slot.words(), lanes);
  uint8_t& hasUndefined = hasUndefined_[slot.index];
  if (undefinedBits == nullptr && hasUndefined == 0) return;
  blend(undefined_[slot.index], undefinedBits != nullptr ? *undefinedBits : kZeros, slot.words(),
        lanes);
  hasUndefined = 1;
  if (undefinedLanes(slot) == 0) hasUndefined = 0;
}

LaneMask Warp::undefinedLanes(Slot slot) const {
  if (hasUndefined_[slot.index] == 0) return 0;
  const uint32_t* words = undefined(slot).data();
  return lanesWithAny(words, lowBits(slot.bits)) |
         (slot.bits > 32 ? lanesWithAny(words + kWarpSize, ~0U) : 0);
}

LaneMask Warp::trueLanes(Slot predicate) const { return lanesWithAny(values(predicate).data(), 1); }

void Warp::needDefined(Slot slot, LaneMask lanes, const char* what) {
  if (const LaneMask bad = undefinedLanes(slot) & lanes; bad != 0) {
    report(FindingKind::UndefinedValue, std::countr_zero(bad), {},
           "{} depends on an undefined value", what);
  }
}

void Warp::jump(LaneMask lanes, int target) {
  for (Path& path : paths_) path.lanes &= ~lanes;
  std::erase_if(paths_, [](const Path& path) { return path.lanes == 0; });
  paths_.push_back({target, lanes});
}

void Warp::exit(LaneMask lanes) {
  living_ &= ~lanes;
  paths_.back().lanes &= ~lanes;
  if (paths_.back().lanes == 0) paths_.pop_back();
  if (paths_.empty()) end();
}

}  // namespace lanewise::emulator::ptx
