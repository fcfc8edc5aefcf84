// Loads, stores and `cp.async`.

#include <algorithm>
#include <cstring>

#include "emulator/ptx/ops/access.h"

namespace lanewise::emulator::ptx {
namespace {

void takeCacheHints(Decoder& d) {
  d.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.takeOneOf({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
               "L1::no_allocate"});
  d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
}

void prefetch(Decoder& d) {
  const Space space = takeSpace(d);
  if (!d.take("tensormap")) d.needOneOf({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  d.address(space);
  d.hasNoEffect();
}

void createPolicy(Decoder& d) {
  d.need("fractional");
  for (int priority = 0; priority < 2; ++priority) {
    d.takeOneOf({"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  }
  d.result(d.type("b64"));
  if (d.peek() != nullptr) d.source(kF32);
  d.instruction.compute = [](const Values& values) { values.out->fill(0); };
}

/// What `ld` and `st` share.
struct LoadOrStore {
  Space space;
  Ordering ordering;
  int count;
  Type type;

  explicit LoadOrStore(Decoder& d)
      : space(takeSpace(d)),
        ordering(takeOrdering(d)),
        count(d.take("v2")   ? 2
              : d.take("v4") ? 4
                             : 1),
        type(d.type("b32 b8 b16 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64")) {
    takeCacheHints(d);
    if (bytes() > 16) d.refuse("moves more than 16 bytes");
    d.info.bytesPerLane = bytes();
  }

  [[nodiscard]] int bytes() const { return count * type.bits / 8; }
};

/// Elements must be staged in order.
LW_VECTORISED void stage(Register* words, const Register& from, int bits, int element) {
  const int first = element * bits, shift = first % 32;
  Register& low = words[first / 32];
  if (shift == 0) {
    std::copy_n(from.begin(), kWarpSize, low.begin());
  } else {
    const uint32_t kept = lowBits(shift);
    for (int lane = 0; lane < kWarpSize; ++lane)
      low[lane] = (low[lane] & kept) | from[lane] << shift;
  }
  if (bits == 64) std::copy_n(&from[kWarpSize], kWarpSize, words[first / 32 + 1].begin());
}

void loadParameter(Warp& warp, const LaneAccess& access, Staging& to) {
  const std::span<const std::byte> arguments = warp.arguments();
  forEachLane(access.lanes, [&](int lane) {
    std::array<uint32_t, 4> words = {};
    if (access.addresses[lane] + access.bytes <= arguments.size()) {
      std::memcpy(words.data(), &arguments[access.addresses[lane]], access.bytes);
    } else {
      warp.fail(fault("this reads past the kernel's {} bytes of parameters", arguments.size()));
    }
    for (int i = 0; i < 4; ++i) to.values[i][lane] = words[i], to.undefined[i][lane] = 0;
  });
}

/// The lanes whose generic addresses were those of parameters, and are now offsets among them.
LaneMask leaveParameterWindow(Places& places) {
  LaneMask lanes = 0;
  forEachLane(places.other, [&](int lane) {
    if ((places.access.addresses[lane] & -kWindowBytes) != kParameterWindow) return;
    places.access.addresses[lane] -= kParameterWindow;
    lanes |= LaneMask{1} << lane;
  });
  return lanes;
}

void load(Decoder& d) {
  const LoadOrStore transfer(d);
  if (transfer.space == Space::Global) d.take("nc");
  d.resultVector(transfer.type, transfer.count, Fit::OrWider);
  const Address address = d.address(transfer.space);
  takeCachePolicy(d);
  d.info.kind = transfer.space == Space::Shared      ? InstructionClass::LdsRead
                : transfer.space == Space::Parameter ? InstructionClass::ScalarMemory
                                                     : InstructionClass::GlobalLoad;
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    Places places = locate(warp, address, transfer.space, lanes, transfer.bytes());
    Staging staged = {};
    if (const auto* access = places.only(places.shared)) warp.loadLds(*access, staged.data());
    if (const auto* access = places.only(places.local)) warp.loadScratch(*access, staged.data());
    const LaneMask parameters = transfer.space == Space::Parameter ? places.other
                                : transfer.space == Space::Generic ? leaveParameterWindow(places)
                                                                   : 0;
    if (const auto* access = places.only(parameters)) loadParameter(warp, *access, staged);
    if (const auto* access = places.only(places.other & ~parameters)) {
      warp.loadGlobal(*access, staged.data(), transfer.ordering.coherence());
    }
    if (transfer.ordering.acquires) warp.acquireFence();

    for (int i = 0; i < transfer.count; ++i) {
      const Register value = unstage(staged.values.data(), transfer.type, i);
      if (!warp.sanitizing()) {
        warp.write(instruction.results[i], lanes, value, nullptr);
        continue;
      }
      const Register undefined = unstage(staged.undefined.data(), transfer.type, i);
      warp.write(instruction.results[i], lanes, value, &undefined);
    }
  };
}

void store(Decoder& d) {
  const LoadOrStore transfer(d);
  if (transfer.space == Space::Constant || transfer.space == Space::Parameter) {
    d.refuse("writes to a state space that a kernel can only read");
  }
  const Address address = d.address(transfer.space);
  d.sourceVector(transfer.type, transfer.count, Fit::OrWider);
  takeCachePolicy(d);
  d.info.kind =
      transfer.space == Space::Shared ? InstructionClass::LdsWrite : InstructionClass::GlobalStore;
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    Staging staged;
    for (int i = 0; i < transfer.count; ++i) {
      const Slot source = instruction.sources[1 + i];
      stage(staged.values.data(), warp.values(source), transfer.type.bits, i);
      if (warp.sanitizing())
        stage(staged.undefined.data(), warp.undefined(source), transfer.type.bits, i);
    }
    Places places = locate(warp, address, transfer.space, lanes, transfer.bytes());
    if (transfer.ordering.releases) warp.releaseFence();
    if (const auto* access = places.only(places.shared)) warp.storeLds(*access, staged.data());
    if (const auto* access = places.only(places.local)) warp.storeScratch(*access, staged.data());
    if (const auto* access = places.only(places.other)) {
      warp.storeGlobal(*access, staged.data(), transfer.ordering.coherence());
    }
  };
}

/// Reads each lane's first `sizes[lane]` bytes. The rest stay zero.
void loadLeadingBytes(Warp& warp, LaneAccess access, const Register& sizes, Staging& to) {
  LaneMask partial = 0;
  forEachLane(access.lanes, [&](int lane) {
    if (std::cmp_greater(sizes[lane], access.bytes)) {
      warp.fail(fault("lane {} reads {} bytes for a copy of {}", lane, sizes[lane], access.bytes));
    }
    partial |= LaneMask{std::cmp_less(sizes[lane], access.bytes)} << lane;
  });
  access.lanes &= ~partial;
  if (access.lanes != 0) warp.loadGlobal(access, to.data());

  access.bytes = 1;
  for (uint32_t byte = 0;; ++byte) {
    access.lanes = 0;
    forEachLane(partial, [&](int lane) { access.lanes |= LaneMask{byte < sizes[lane]} << lane; });
    if (access.lanes == 0) return;
    Register value, undefined = {};
    warp.loadGlobal(access, {&value, &undefined});
    forEachLane(access.lanes, [&](int lane) {
      to.values[byte / 4][lane] |= value[lane] << byte % 4 * 8;
      to.undefined[byte / 4][lane] |= (undefined[lane] & 0xff) << byte % 4 * 8;
      ++access.addresses[lane];
    });
  }
}

void startCopy(Decoder& d) {
  const bool bypassesL1 = d.needOneOf({"ca", "cg"}) == 1;
  d.needOneOf({"shared", "shared::cta"});
  d.need("global");
  d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  const Address to = d.address(Space::Shared), from = d.address(Space::Global);
  const uint64_t bytes = d.literal();
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8))) {
    return d.refuse(fmt::format("copies {} bytes", bypassesL1 ? "16" : "4, 8 or 16"));
  }
  // The next operand is how many bytes to read, or else a predicate for reading none.
  const bool hasPolicy = d.take("L2::cache_hint");
  const Operand* last = hasPolicy && d.peek(1) == nullptr ? nullptr : d.peek();
  const Slot size = last == nullptr                        ? d.names.constant(bytes, 32)
                    : last->kind == Operand::Kind::Literal ? d.source(kB32)
                                                           : d.source(kPredicate, Fit::OrWider);
  if (hasPolicy) d.source(kB64);
  d.info.kind = InstructionClass::GlobalLoad;
  d.info.bytesPerLane = bytes;
  d.info.loadsIntoLds = true;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    warp.needDefined(size, lanes, "the size of a copy");
    Register sizes = warp.values(size);
    if (size.bits == 1)
      forEachLane(lanes, [&](int lane) { sizes[lane] = get<bool>(sizes, lane) ? 0 : bytes; });
    Places source = locate(warp, from, Space::Global, lanes, bytes);
    Places target = locate(warp, to, Space::Shared, lanes, bytes);
    Staging staged = {};
    if (const auto* access = source.only(source.other))
      loadLeadingBytes(warp, *access, sizes, staged);
    if (const auto* access = target.only(target.shared)) {
      warp.storeLds(*access, staged.data(), LdsUse::AsyncWrite);
    }
  };
}

void asyncCopy(Decoder& d) {
  const bool reduces = d.take("reduce");
  d.need("async");
  if (d.take("bulk")) return bulkCopy(d, reduces);
  if (reduces) d.need("bulk");
  if (d.take("mbarrier")) return arriveAfterCopies(d);
  enum Form { Commit, WaitForGroups, WaitForAll };
  const auto form = d.takeOneOf({"commit_group", "wait_group", "wait_all"});
  if (!form) return startCopy(d);
  const int left = form == WaitForGroups ? std::min<uint64_t>(d.literal(), INT32_MAX) : 0;
  d.info.kind = form == Commit ? InstructionClass::Other : InstructionClass::Wait;
  if (form != Commit) d.info.waits[static_cast<int>(WaitCounter::Load)] = left;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    if (!warp.sanitizing()) return;
    if (warp.block() != nullptr) {
      if (form != WaitForGroups) warp.timeline().commit(Unit::Copies);
      if (form != Commit) warp.timeline().finishGroups(Unit::Copies, left);
      return;
    }
    if (form != WaitForGroups) warp.issue(WaitCounter::Load);
    if (form != Commit) warp.await(WaitCounter::Load, left);
  };
}

void convertAddress(Decoder& d) {
  const bool fromGeneric = d.take("to");
  const Space space = takeSpace(d);
  if (space == Space::Generic) d.refuse("needs .global, .shared, .local, .const or .param");
  const uint64_t window = space == Space::Shared      ? kSharedWindow
                          : space == Space::Local     ? kLocalWindow
                          : space == Space::Parameter ? kParameterWindow
                                                      : 0;
  d.operands(d.type("u64"), 1);
  d.instruction.sources.push_back(d.names.constant(fromGeneric ? -window : window, 64));
  d.instruction.compute = eachLane<uint64_t, uint64_t>(std::plus());
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"ld", load},
    {"ldu", load},
    {"st", store},
    {"cp", asyncCopy},
    {"createpolicy", createPolicy},
    {"prefetch", prefetch},
    {"cvta", convertAddress},
});

}  // namespace

std::span<const Opcode> memoryOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx
