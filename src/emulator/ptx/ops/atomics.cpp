#include "emulator/ptx/ops/atomics.h"

#include <algorithm>
#include <cmath>

#include "emulator/ptx/ops/access.h"
#include "emulator/ptx/ops/reals.h"

namespace lanewise::emulator::ptx {
namespace {

/// An f32 sum in global memory flushes subnormals, and no other does.
uint64_t floatResult(Atomic operation, const Type& type, bool isGlobal, uint64_t a, uint64_t b) {
  Register left = {}, right = {}, result = {};
  put(left, 0, a);
  put(right, 0, b);
  const bool flush = type == kF32 && isGlobal;
  for (int element = 0; element < type.elements; ++element) {
    Reals x = widen(left, type, element, flush);
    const double y = widen(right, type, element, flush)[0];
    x[0] = operation == Atomic::Add   ? x[0] + y
           : operation == Atomic::Min ? std::fmin(x[0], y)
                                      : std::fmax(x[0], y);
    narrow(result, x, type, element, {.flush = flush});
  }
  return get<uint64_t>(result, 0);
}

/// What `atom` and `red` share. Each element of a vector is an atomic of its own.
struct AtomicAccess {
  Space space;
  Ordering ordering;
  int count = 1;
  Atomic operation;
  Type type;

  explicit AtomicAccess(Decoder& d)
      : space(takeSpace(d)),
        ordering(takeOrdering(d)),
        operation(static_cast<Atomic>(
            d.needOneOf({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}))) {
    takeScope(d);
    if (const auto width = d.takeOneOf({"v2", "v4", "v8"})) {
      d.needTarget(90);
      count = 2 << *width;
      type =
          d.type(operation == Atomic::Add ? "f32 f16 f16x2 bf16 bf16x2" : "f16 f16x2 bf16 bf16x2");
      if (operation > Atomic::Max || count * type.bits > 128 || space == Space::Shared) {
        d.refuse("is no .add, .min or .max of up to 16 bytes of global memory");
      }
    } else {
      type = d.type(operation == Atomic::Add  ? "u32 s32 u64 f32 f64 f16 f16x2 bf16 bf16x2"
                    : operation < Atomic::And ? "u32 s32 u64 s64"
                                              : "b32 b16 b64");
    }
    if (type.isFloat() && type.elementBits() == 16) d.need("noftz");
    if (space > Space::Shared) d.refuse("works only on global and shared memory");
  }

  /// One element, at `places`. Gives its old value.
  Staging update(Warp& warp, Places& places, Slot b, Slot c) const {
    const AtomicUpdate change = [&](int lane, uint64_t old) {
      const auto operand = [&](Slot slot) {
        return get<uint64_t>(warp.values(slot), lane) & lowBits(type.bits);
      };
      return atomicResult(operation, type, hasLane(places.other, lane), old, operand(b),
                          operand(c));
    };
    const LaneMask undefined = warp.undefinedLanes(b) | warp.undefinedLanes(c);
    Staging old = {};
    if (const auto* access = places.only(places.shared))
      warp.atomicLds(*access, change, undefined, old.data());
    if (const auto* access = places.only(places.other))
      warp.atomicGlobal(*access, change, undefined, old.data());
    return old;
  }
};

/// `red` is `atom` with no result.
template <bool HasResult>
void atomic(Decoder& d) {
  const AtomicAccess access(d);
  const Type type = access.type;
  const bool swaps = access.operation == Atomic::CompareAndSwap;
  if (HasResult) d.resultVector(type, access.count);
  const Address address = d.address(access.space);
  d.sourceVector(type, access.count);
  if (swaps) d.source(type);
  takeCachePolicy(d);
  d.info.kind =
      access.space == Space::Shared ? InstructionClass::LdsWrite : InstructionClass::GlobalAtomic;
  d.info.bytesPerLane = access.count * type.bits / 8;
  d.info.comparesAndSwaps = swaps && access.space != Space::Shared;

  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    const int bytes = type.bits / 8;
    Places places = locate(warp, address, access.space, lanes, access.count * bytes);
    places.access.bytes = bytes;
    if (places.local != 0) warp.fail(fault("an atomic's address is in local memory"));
    if (access.ordering.releases) warp.releaseFence();
    // No result is written until every operand has been read, as they may share registers.
    llvm::SmallVector<Staging, 1> old;
    for (int i = 0; i < access.count; ++i) {
      const Slot b = instruction.sources[1 + i];
      old.push_back(access.update(warp, places, b, swaps ? instruction.sources[2] : b));
      forEachLane(lanes, [&](int lane) { places.access.addresses[lane] += bytes; });
    }
    if (access.ordering.acquires) warp.acquireFence();
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      const Register undefined = unstage(old[i].undefined.data(), type, 0);
      warp.write(instruction.results[i], lanes, unstage(old[i].values.data(), type, 0),
                 warp.sanitizing() ? &undefined : nullptr);
    }
  };
}

constexpr auto kOpcodes = std::to_array<Opcode>({{"atom", atomic<true>}, {"red", atomic<false>}});

}  // namespace

std::span<const Opcode> atomicOpcodes() { return kOpcodes; }

uint64_t atomicResult(Atomic operation, const Type& type, bool isGlobal, uint64_t old, uint64_t b,
                      uint64_t c) {
  if (type.isFloat()) return floatResult(operation, type, isGlobal, old, b);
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

}  // namespace lanewise::emulator::ptx
