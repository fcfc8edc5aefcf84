// Loads, stores, asynchronous copies, atomics and fences.

#include <algorithm>
#include <cstring>

#include "emulator/ptx/ops/access.h"
#include "emulator/ptx/ops/reals.h"

namespace lanewise::emulator::ptx {
namespace {

struct Ordering {
  bool isStrong = false, acquires = false, releases = false;

  [[nodiscard]] Coherence coherence() const {
    return isStrong ? Coherence::Device : Coherence::Unit;
  }
};

/// Whether the scope reaches other blocks.
bool takeScope(Decoder& d) { return d.takeOneOf({"cta", "gpu", "sys"}).value_or(1) != 0; }

Ordering takeOrdering(Decoder& d) {
  if (d.take("volatile")) return {.isStrong = true};
  const auto semantics = d.takeOneOf({"relaxed", "acquire", "release", "acq_rel"});
  if (!semantics) d.take("weak");
  if (!semantics || !takeScope(d)) return {};
  return {true, (*semantics & 1) != 0, (*semantics & 2) != 0};
}

void takeCacheHints(Decoder& d) {
  d.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.takeOneOf({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
               "L1::no_allocate"});
  d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
}

/// The last operand, if there is to be one. The emulator has no cache for it to steer.
void takeCachePolicy(Decoder& d) {
  if (d.take("L2::cache_hint")) d.source(kB64);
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

/// Takes one element out of staged words, and extends it to 64 bits.
LW_VECTORISED Register unstage(const Register* words, const Type type, int element) {
  const int first = element * type.bits;
  const Register& low = words[first / 32];
  const Register& high = words[(first + type.bits - 1) / 32];
  Register to;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t value = (low[lane] | uint64_t{high[lane]} << 32) >> first % 32;
    put(to, lane, extend(value, type.bits, type.isSigned()));
  }
  return to;
}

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
    if (const auto* access = places.only(places.other);
        access && transfer.space == Space::Parameter) {
      loadParameter(warp, *access, staged);
    } else if (access != nullptr) {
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
  d.need("async");
  enum Form { Commit, WaitForGroups, WaitForAll };
  const auto form = d.takeOneOf({"commit_group", "wait_group", "wait_all"});
  if (!form) return startCopy(d);
  const int left = form == WaitForGroups ? std::min<uint64_t>(d.literal(), INT32_MAX) : 0;
  d.info.kind = form == Commit ? InstructionClass::Other : InstructionClass::Wait;
  if (form != Commit) d.info.waits[static_cast<int>(WaitCounter::Load)] = left;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    if (!warp.sanitizing()) return;
    if (form != WaitForGroups) warp.issue(WaitCounter::Load);
    if (form != Commit) warp.await(WaitCounter::Load, left);
  };
}

/// An f32 sum in global memory flushes subnormals, and no other does.
uint64_t atomicSum(const Type& type, bool isGlobal, uint64_t a, uint64_t b) {
  Register left = {}, right = {}, sum = {};
  put(left, 0, a);
  put(right, 0, b);
  const bool flush = type == kF32 && isGlobal;
  for (int element = 0; element < type.elements; ++element) {
    Reals x = widen(left, type, element, flush);
    x[0] += widen(right, type, element, flush)[0];
    narrow(sum, x, type, element, {.flush = flush});
  }
  return get<uint64_t>(sum, 0);
}

enum class Atomic { Add, Min, Max, Increment, Decrement, And, Or, Xor, Exchange, CompareAndSwap };

uint64_t atomicResult(Atomic operation, const Type& type, uint64_t old, uint64_t b, uint64_t c) {
  const uint64_t sign = type.isSigned() ? 1ULL << (type.bits - 1) : 0;
  switch (operation) {
    case Atomic::Add: return old + b;
    case Atomic::Min: return std::min(old ^ sign, b ^ sign) ^ sign;
    case Atomic::Max: return std::max(old ^ sign, b ^ sign) ^ sign;
    case Atomic::Increment: return old >= b ? 0 : old + 1;
    case Atomic::Decrement: return old == 0 || old > b ? b : old - 1;
    case Atomic::And: return old & b;
    case Atomic::Or: return old | b;
    case Atomic::Xor: return old ^ b;
    case Atomic::Exchange: return b;
    case Atomic::CompareAndSwap: return old == b ? c : old;
  }
  return old;
}

/// `red` is `atom` with no result.
template <bool HasResult>
void atomic(Decoder& d) {
  const Space space = takeSpace(d);
  const Ordering ordering = takeOrdering(d);
  takeScope(d);
  const auto operation = static_cast<Atomic>(
      d.needOneOf({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}));
  const Type type = d.type(operation == Atomic::Add  ? "u32 s32 u64 f32 f64 f16 f16x2 bf16 bf16x2"
                           : operation < Atomic::And ? "u32 s32 u64 s64"
                                                     : "b32 b16 b64");
  if (type.isFloat() && type.elementBits() == 16) d.need("noftz");
  if (space > Space::Shared) d.refuse("works only on global and shared memory");
  if (HasResult) d.result(type);
  const Address address = d.address(space);
  const Slot b = d.source(type), c = operation == Atomic::CompareAndSwap ? d.source(type) : b;
  d.info.kind =
      space == Space::Shared ? InstructionClass::LdsWrite : InstructionClass::GlobalAtomic;
  d.info.bytesPerLane = type.bits / 8;
  d.info.comparesAndSwaps = operation == Atomic::CompareAndSwap && space != Space::Shared;

  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    Places places = locate(warp, address, space, lanes, type.bits / 8);
    const AtomicUpdate update = [&](int lane, uint64_t old) {
      const auto operand = [&](Slot slot) {
        return get<uint64_t>(warp.values(slot), lane) & lowBits(type.bits);
      };
      return type.isFloat() ? atomicSum(type, hasLane(places.other, lane), old, operand(b))
                            : atomicResult(operation, type, old, operand(b), operand(c));
    };
    const LaneMask undefined = warp.undefinedLanes(b) | warp.undefinedLanes(c);
    Staging old = {};
    if (places.local != 0) warp.fail(fault("an atomic's address is in local memory"));
    if (ordering.releases) warp.releaseFence();
    if (const auto* access = places.only(places.shared))
      warp.atomicLds(*access, update, undefined, old.data());
    if (const auto* access = places.only(places.other))
      warp.atomicGlobal(*access, update, undefined, old.data());
    if (ordering.acquires) warp.acquireFence();
    if (!HasResult) return;
    const Register undefinedBits = unstage(old.undefined.data(), type, 0);
    warp.write(instruction.results[0], lanes, unstage(old.values.data(), type, 0),
               warp.sanitizing() ? &undefinedBits : nullptr);
  };
}

void setFence(Decoder& d, bool acquires, bool releases) {
  d.info.kind = InstructionClass::Other;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    if (releases) warp.releaseFence();
    if (acquires) warp.acquireFence();
  };
}

void fence(Decoder& d) {
  if (d.take("proxy")) {  // It orders a thread's own stores before its `wgmma`.
    d.need("async");
    d.takeOneOf({"shared::cta", "global"});
    return setFence(d, false, false);
  }
  const auto only = d.takeOneOf({"acquire", "release", "sc", "acq_rel"});
  const bool reachesOthers = d.needOneOf({"cta", "gpu", "sys"}) != 0;
  setFence(d, reachesOthers && only != 1, reachesOthers && only != 0);
}

void memoryBarrier(Decoder& d) {
  const bool reachesOthers = d.needOneOf({"cta", "gl", "sys"}) != 0;
  setFence(d, reachesOthers, reachesOthers);
}

void convertAddress(Decoder& d) {
  const bool fromGeneric = d.take("to");
  const Space space = takeSpace(d);
  if (space == Space::Generic || space == Space::Parameter) {
    d.refuse("needs .global, .shared, .local or .const");
  }
  const uint64_t window = space == Space::Shared  ? kSharedWindow
                          : space == Space::Local ? kLocalWindow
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
    {"atom", atomic<true>},
    {"red", atomic<false>},
    {"createpolicy", createPolicy},
    {"fence", fence},
    {"membar", memoryBarrier},
    {"cvta", convertAddress},
});

}  // namespace

std::span<const Opcode> memoryOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx
