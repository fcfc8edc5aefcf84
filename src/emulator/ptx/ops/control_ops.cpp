// Branches, barriers and the exchange of values within a warp.

#include <algorithm>

#include "emulator/ptx/decoder.h"
#include "emulator/ptx/warp.h"

namespace lanewise::emulator::ptx {
namespace {

void branch(Decoder& d) {
  d.take("uni");
  d.info.kind = InstructionClass::Branch;
  d.info.branchTarget = d.label();
  d.instruction.effect = [target = d.info.branchTarget](Warp& warp, auto&, LaneMask lanes) {
    warp.jump(lanes, target);
  };
}

void indexedBranch(Decoder& d) {
  d.need("idx");
  d.take("uni");
  const Slot index = d.source(kB32);
  d.info.kind = InstructionClass::Branch;
  d.instruction.targets = d.labelList();
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    warp.needDefined(index, lanes, "a branch or a guard");
    std::map<uint32_t, LaneMask> ways;
    forEachLane(lanes, [&](int lane) { ways[warp.values(index)[lane]] |= LaneMask{1} << lane; });
    const std::vector<int>& targets = instruction.targets;
    if (const uint32_t last = ways.rbegin()->first; last >= targets.size()) {
      return warp.fail(fault("this branches to target {} of a list of {}", last, targets.size()));
    }
    for (const auto& [way, taking] : ways) warp.jump(taking, targets[way]);
  };
}

void leave(Decoder& d) {
  d.take("uni");
  d.info.kind = InstructionClass::Other;
  d.instruction.leaves = true;
  d.instruction.effect = [](Warp& warp, auto&, LaneMask lanes) { warp.exit(lanes); };
}

void trap(Decoder& d) {
  leave(d);
  d.instruction.effect = [](Warp& warp, auto&, LaneMask) { warp.trap(); };
}

void profilerEvent(Decoder& d) {
  const bool isMask = d.take("mask");
  const auto value = static_cast<uint32_t>(d.literal());
  d.info.kind = InstructionClass::Other;
  d.instruction.effect = [=](Warp& warp, auto&, LaneMask lanes) {
    if (isMask) warp.signal(value, lanes);
  };
}

void sleep(Decoder& d) {
  d.source(d.type("u32"));
  d.hasNoEffect();
}

void takeMembers(Decoder& d) {
  d.need("sync");
  d.source(kB32);
  d.instruction.convergence = Convergence::Members;
}

/// The first lane is elected.
void elect(Decoder& d) {
  d.needTarget(90);
  d.resultAndPredicate(kB32);
  takeMembers(d);
  d.instruction.compute = [](const Values& values) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int leader = std::countr_zero(values.lanes & (*values.in[0])[lane]);
      put(values.out[0], lane, leader);
      put(values.out[1], lane, leader == lane);
    }
  };
}

enum class Shuffle { Up, Down, Butterfly, Index };

/// Empty if it is out of range. `limits` holds a segment mask above the bound within a segment.
std::optional<int> shuffleSource(Shuffle mode, int lane, uint32_t operand, uint32_t limits) {
  const int distance = operand % 32, segment = (limits >> 8) % 32;
  const int bound = (lane & segment) | (limits % 32 & ~segment);
  const int source = mode == Shuffle::Up          ? lane - distance
                     : mode == Shuffle::Down      ? lane + distance
                     : mode == Shuffle::Butterfly ? lane ^ distance
                                                  : (lane & segment) | (distance & ~segment);
  if (mode == Shuffle::Up ? source < bound : source > bound) return std::nullopt;
  return source;
}

void shuffle(Decoder& d) {
  const auto mode = static_cast<Shuffle>(d.needOneOf({"up", "down", "bfly", "idx"}));
  d.resultAndPredicate(d.type("b32"));
  for (int i = 0; i < 3; ++i) d.source(kB32);
  d.instruction.sources.push_back(d.names.undefined);  // What a lane that takes no part gives.
  takeMembers(d);
  d.info.kind = InstructionClass::LdsPermute;
  d.instruction.compute = [mode](const Values& values) {
    const Register* const* in = values.in;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto source = shuffleSource(mode, lane, (*in[1])[lane], (*in[2])[lane]);
      const int from = source.value_or(lane);
      values.out[0][lane] = (*in[hasLane(values.lanes & (*in[4])[lane], from) ? 0 : 3])[from];
      put(values.out[1], lane, source.has_value());
    }
  };
}

void vote(Decoder& d) {
  enum Mode { All, Any, Uniform, Ballot };
  const int mode = d.needOneOf({"all", "any", "uni", "ballot"});
  d.result(d.type(mode == Ballot ? "b32" : "pred"));
  const bool negated = d.negatableSource();
  takeMembers(d);
  d.instruction.compute = [=](const Values& values) {
    uint32_t ayes = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      ayes |= uint32_t{get<bool>(*values.in[0], lane) != negated} << lane;
    }
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t voters = values.lanes & (*values.in[1])[lane];
      const bool all = (ayes & voters) == voters, any = (ayes & voters) != 0;
      put(*values.out, lane, std::array<uint32_t, 4>{all, any, all || !any, ayes & voters}[mode]);
    }
  };
}

void reduce(Decoder& d) {
  const int operation = d.needOneOf({"add", "min", "max", "and", "or", "xor"});
  const Type type = d.type(operation < 3 ? "u32 s32" : "b32");
  d.operands(type, 1);
  takeMembers(d);
  d.instruction.compute = [=](const Values& values) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      std::optional<int64_t> total;
      forEachLane(values.lanes & (*values.in[1])[lane], [&](int member) {
        const int64_t b = extend((*values.in[0])[member], 32, type.isSigned()),
                      a = total.value_or(b);
        total = !total ? b
                       : std::array{
                             a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[operation];
      });
      put(*values.out, lane, total.value_or(0));
    }
  };
}

void activeMask(Decoder& d) {
  d.result(d.type("b32"));
  d.instruction.compute = [](const Values& values) { values.out->fill(values.lanes); };
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"bra", branch},
    {"brx", indexedBranch},
    {"ret", leave},
    {"exit", leave},
    {"trap", trap},
    {"nanosleep", sleep},
    {"pmevent", profilerEvent},
    {"elect", elect},
    {"shfl", shuffle},
    {"vote", vote},
    {"redux", reduce},
    {"activemask", activeMask},
});

}  // namespace

std::span<const Opcode> controlOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx
