// Scalar loads, stores and atomics, and the global_*, flat_*, scratch_* and buffer_* instructions.

#include <llvm/ADT/StringSwitch.h>

#include "emulator/amdgpu/alu/opcodes.h"
#include "emulator/amdgpu/memory/addressing.h"
#include "emulator/amdgpu/memory/transfer.h"

namespace lanewise::emulator::amdgpu {
namespace {

using llvm::StringRef;

struct CachePolicy {
  Coherence coherence = Coherence::Unit;
  bool returns = false;  ///< For an atomic.
};

CachePolicy takeCachePolicy(Statement& statement) {
  const bool glc = statement.flag("glc"), sc0 = statement.flag("sc0"), sc1 = statement.flag("sc1");
  const StringRef scope = statement.modifier("scope").value_or("");
  const StringRef hint = statement.modifier("th").value_or("");
  const bool isStreaming = statement.flag("slc");
  for (const StringRef name : {"dlc", "nt", "scc", "nv"}) statement.flag(name);
  const bool spansDevice =
      (glc && !isStreaming) || sc1 || scope == "SCOPE_DEV" || scope == "SCOPE_SYS";
  return {spansDevice ? Coherence::Device : Coherence::Unit,
          glc || sc0 || hint.ends_with("RETURN")};
}

/// The address of a scalar memory instruction, whose one access is lane 0's.
struct ScalarAddress {
  Operand base, offset;
  int64_t immediate = 0;
  int bytes = 0;

  u64 resolve(AmdWave& wave) const {
    wave.requireDefined(base, 1, "an address");
    wave.requireDefined(offset, 1, "an address");
    return (wave.read(base) + wave.read(offset) + immediate) & -u64(std::min(bytes, 4));
  }
};

/// Takes what follows `data`, and describes the instruction.
ScalarAddress takeScalarAddress(Statement& statement, const Operand& data, int bytes) {
  const Operand base = statement.source({.bits = 64}), offset = statement.source();
  if (data.kind != Operand::Scalar) statement.refuse("this form");
  statement.info.kind = InstructionClass::ScalarMemory;
  statement.info.bytesPerLane = bytes;
  statement.info.counters =
      bitOf(statement.dialect.family == Family::Rdna4 ? WaitCounter::Scalar : WaitCounter::Lds);
  statement.finishesInOrder = false;
  return {base, offset, statement.number("offset"), bytes};
}

Staging stageScalars(AmdWave& wave, const Operand& from) {
  Staging staging;
  const u32* undefined = wave.undefinedScalars(from);
  for (int i = 0; i < std::min<int>(from.count, staging.values.size()); ++i) {
    staging.values[i][0] = wave.scalars[from.first + i];
    staging.undefined[i][0] = undefined == nullptr ? 0 : undefined[i];
  }
  return staging;
}

void unstageScalars(AmdWave& wave, const Staging& staging, const Operand& to) {
  u32* undefined = wave.undefinedScalars(to);
  for (int i = 0; i < to.count; ++i) {
    wave.scalars[to.first + i] = staging.values[i][0];
    if (undefined != nullptr) undefined[i] = staging.undefined[i][0];
  }
}

/// A load that goes past the scalar cache may poll a flag, so each of its dwords acts as an atomic.
void loadScalarsCoherently(AmdWave& wave, u64 address, int bytes, const Operand& to) {
  for (int at = 0; at < bytes; at += 4) {
    Staging staging;
    wave.loadGlobal({1, std::min(bytes, 4), {address + at}}, staging.data(), Coherence::Device);
    unstageScalars(wave, staging, Operand::scalar(to.first + at / 4));
  }
}

Action decodeScalarLoad(Statement& statement, MemoryTransfer transfer) {
  const Operand result = statement.destination();
  const ScalarAddress address = takeScalarAddress(statement, result, transfer.bytes);
  return [=, coherence = takeCachePolicy(statement).coherence](AmdWave& wave) {
    u32* values = &wave.scalars[result.first];
    u32* undefined = wave.undefinedScalars(result);
    if (coherence == Coherence::Device) {
      loadScalarsCoherently(wave, address.resolve(wave), transfer.bytes, result);
    } else {
      wave.loadUniform(address.resolve(wave), transfer.bytes, values, undefined);
    }
    for (u32* word : {values, undefined}) {
      if (word == nullptr || transfer.bytes >= 4) continue;
      *word = transfer.isSigned ? bitField<i32>(*word, 0, 8 * transfer.bytes)
                                : bitField(*word, 0, 8 * transfer.bytes);
    }
  };
}

Action decodeScalarStore(Statement& statement, MemoryTransfer transfer) {
  const Operand value = statement.source();
  const ScalarAddress address = takeScalarAddress(statement, value, transfer.bytes);
  return [=, coherence = takeCachePolicy(statement).coherence](AmdWave& wave) {
    Staging staging = stageScalars(wave, value);
    wave.storeGlobal({1, transfer.bytes, {address.resolve(wave)}}, staging.data(), coherence);
  };
}

/// The old value replaces the operand, if it is asked for. A compare-and-swap has the value that it
/// compares with in the registers after the new one.
Action decodeScalarAtomic(Statement& statement, Atomic atomic) {
  const Operand value = statement.source();
  const ScalarAddress address = takeScalarAddress(statement, value, atomic.bytes);
  const bool returns = takeCachePolicy(statement).returns;
  const Operand own = Operand::scalar(value.first, atomic.bytes / 4);
  const Operand other = atomic.compares ? Operand::scalar(own.first + own.count, own.count) : own;
  if (returns) statement.writes(own);
  return [=](AmdWave& wave) {
    const auto update = [&](int /*lane*/, u64 old) {
      return atomic.function(old, wave.read(own), wave.read(other));
    };
    Staging old = stageScalars(wave, own);
    wave.atomicGlobal({1, atomic.bytes, {address.resolve(wave)}}, update,
                      wave.undefinedLanes(value, 1), old.data());
    if (returns) unstageScalars(wave, old, own);
  };
}

/// `name` has no `s_`.
Action decodeScalarMemory(Statement& statement, StringRef name) {
  if (name.consume_front("atomic_")) {
    const auto atomic = Atomic::parse(name);
    return atomic ? decodeScalarAtomic(statement, *atomic) : nullptr;
  }
  const bool loads = name.consume_front("load_");
  const auto transfer =
      loads || name.consume_front("store_") ? MemoryTransfer::parse(name) : std::nullopt;
  if (!transfer) return nullptr;
  return (loads ? decodeScalarLoad : decodeScalarStore)(statement, *transfer);
}

/// A buffer instruction names its data first. The others name it after the vector address.
Addressing takeAddressing(Statement& statement, Addressing::Kind kind, Operand* data = nullptr) {
  Addressing addressing{kind};
  if (data != nullptr && kind == Addressing::Buffer) *data = statement.vectorSource();
  addressing.vector = statement.source();
  if (data != nullptr && kind != Addressing::Buffer) *data = statement.vectorSource();
  if (kind == Addressing::Buffer) {
    addressing.resource = statement.source();
    if (addressing.resource.kind != Operand::Scalar) statement.refuse("this form");
    addressing.hasIndex = statement.flag("idxen");
    addressing.hasOffset = statement.flag("offen");
  }
  if (statement.operandsLeft() > 0) addressing.scalar = statement.source();
  addressing.offset = statement.number("offset");
  return addressing;
}

void fetch(AmdWave& wave, const Route& route, int bytes, Coherence coherence, LaneData to) {
  forEachLane(wave.exec() & ~route.whole, [&](int lane) {
    for (int i = 0; i * 4 < bytes; ++i) {
      to.values[i][lane] = 0;
      if (to.undefined != nullptr) to.undefined[i][lane] = 0;
    }
  });
  for (const auto& [space, access] : route.parts) {
    if (space == Space::Global) wave.loadGlobal(access, to, coherence);
    if (space == Space::Lds) wave.loadLds(access, to);
    if (space == Space::Scratch) wave.loadScratch(access, to);
  }
}

Action decodeLoad(Statement& statement, Addressing::Kind kind, MemoryTransfer transfer) {
  const Operand result = statement.vectorDestination();
  const Addressing addressing = takeAddressing(statement, kind);
  return [=, coherence = takeCachePolicy(statement).coherence](AmdWave& wave) {
    Route route;
    addressing.route(wave, transfer.bytes, route);
    transfer.load(wave, result, wave.exec(),
                  [&](LaneData to) { fetch(wave, route, transfer.bytes, coherence, to); });
  };
}

/// Lanes land side by side from the address in M0, a dword or four apart.
Action decodeLoadIntoLds(Statement& statement, Addressing::Kind kind, MemoryTransfer transfer) {
  const Addressing addressing = takeAddressing(statement, kind);
  const Operand base = statement.reads(Operand::scalar(kM0));
  statement.info.loadsIntoLds = true;
  if (transfer.isSigned) statement.refuse("a signed load into LDS");
  return [=, coherence = takeCachePolicy(statement).coherence](AmdWave& wave) {
    wave.requireDefined(base, 1, "an LDS address");
    Route route;
    addressing.route(wave, transfer.bytes, route);
    Staging staging;
    fetch(wave, route, transfer.bytes, coherence, staging.data());
    LaneAccess access{wave.exec(), std::max(transfer.bytes, 4)};
    const u32 first = (wave.read(base) & 0x3ffff) + addressing.offset;
    for (int lane = 0; lane < wave.lanes; ++lane)
      access.addresses[lane] = first + lane * (transfer.bytes > 4 ? 16 : 4);
    wave.storeLds(access, staging.data(), LdsUse::AsyncWrite);
  };
}

/// A lane that stores or not by an undefined condition leaves an undefined output.
void requireDefinedMask(AmdWave& wave) {
  const u32* undefined = wave.undefinedScalars(Operand::scalar(kExec));
  if (undefined == nullptr) return;
  if (const LaneMask lanes = (undefined[0] | u64{undefined[1]} << 32) & lowBits(wave.lanes)) {
    wave.report(FindingKind::UndefinedValue, std::countr_zero(lanes), {},
                "whether a lane stores depends on an undefined value");
  }
}

Action decodeStore(Statement& statement, Addressing::Kind kind, MemoryTransfer transfer) {
  Operand value;
  const Addressing addressing = takeAddressing(statement, kind, &value);
  const bool mayBeScratch = statement.mayAccessScratch;
  return [=, coherence = takeCachePolicy(statement).coherence](AmdWave& wave) {
    if (!mayBeScratch) requireDefinedMask(wave);
    Route route;
    addressing.route(wave, transfer.bytes, route);
    transfer.store(wave, value, [&](LaneData from) {
      for (const auto& [space, access] : route.parts) {
        if (space == Space::Lds) wave.storeLds(access, from);
        if (space == Space::Scratch) wave.storeScratch(access, from);
        if (space != Space::Global) continue;
        wave.storeGlobal(access, from, coherence);
        wave.hasWrittenBack = false;
      }
    });
  };
}

Action decodeAtomic(Statement& statement, Addressing::Kind kind, Atomic atomic, bool returns) {
  Operand result =
      returns && kind != Addressing::Buffer ? statement.vectorDestination() : Operand{};
  Operand value;
  Addressing addressing = takeAddressing(statement, kind, &value);
  addressing.checksWhole = true;
  if (returns && kind == Addressing::Buffer)
    result = statement.writes({Operand::Vector, value.first, atomic.bytes / 4});
  const Operand other{Operand::Vector, value.first + atomic.bytes / 4};
  return [=](AmdWave& wave) {
    Route route;
    addressing.route(wave, atomic.bytes, route);
    const LaneData old = returns ? wave.data(result) : LaneData{};
    const AtomicUpdate update = atomic.update(wave, value, other);
    for (const auto& [space, access] : route.parts) {
      const LaneMask undefined = wave.undefinedLanes(value, access.lanes);
      if (space == Space::Global) wave.atomicGlobal(access, update, undefined, old);
      if (space == Space::Lds) wave.atomicLds(access, update, undefined, old);
      if (space == Space::Scratch) wave.fail(fault("an atomic cannot address scratch"));
    }
    route.parts.clear();
    if (returns) fetch(wave, route, atomic.bytes, Coherence::Unit, old);
  };
}

void describe(Statement& statement, Addressing::Kind kind, InstructionClass what, int bytes,
              bool loads) {
  const Dialect& dialect = statement.dialect;
  InstructionInfo& info = statement.info;
  info.kind = what;
  info.bytesPerLane = bytes;
  info.counters = bitOf(loads || !dialect.isRdna() ? WaitCounter::Load : WaitCounter::Store);
  if (kind == Addressing::Flat) info.counters |= bitOf(WaitCounter::Lds);
  // RDNA counts a flat access in order on both counters. CDNA lowers either one early.
  statement.finishesInOrder = kind != Addressing::Flat || dialect.isRdna();
  const bool scratchIsBuffer = !dialect.isRdna() && !dialect.hasL2PerDie();
  statement.mayAccessScratch = dialect.hasScratch && kind != Addressing::Global &&
                               (kind != Addressing::Buffer || scratchIsBuffer);
}

}  // namespace

Action decodeMemory(Statement& statement) {
  auto [prefix, name] = statement.mnemonic.split('_');
  if (prefix == "s") return decodeScalarMemory(statement, name);
  const auto kind = llvm::StringSwitch<std::optional<Addressing::Kind>>(prefix)
                        .Case("global", Addressing::Global)
                        .Case("flat", Addressing::Flat)
                        .Case("scratch", Addressing::Scratch)
                        .Case("buffer", Addressing::Buffer)
                        .Default(std::nullopt);
  if (!kind) return nullptr;

  if (name.consume_front("atomic_")) {
    const auto atomic = Atomic::parse(name);
    if (!atomic) return nullptr;
    const bool returns = takeCachePolicy(statement).returns;
    describe(statement, *kind, InstructionClass::GlobalAtomic, atomic->bytes, returns);
    statement.info.comparesAndSwaps = atomic->compares;
    return decodeAtomic(statement, *kind, *atomic, returns);
  }
  const bool loads = name.consume_front("load_");
  if (!loads && !name.consume_front("store_")) return nullptr;
  const bool intoLds = loads && (name.consume_front("lds_") || statement.flag("lds"));
  const auto transfer = MemoryTransfer::parse(name);
  if (!transfer) return nullptr;
  describe(statement, *kind, loads ? InstructionClass::GlobalLoad : InstructionClass::GlobalStore,
           transfer->bytes, loads);
  return (intoLds ? decodeLoadIntoLds
          : loads ? decodeLoad
                  : decodeStore)(statement, *kind, *transfer);
}

}  // namespace lanewise::emulator::amdgpu
