// Branches, waits, barriers, cache control and the mode register.

#include <llvm/ADT/StringSwitch.h>

#include "emulator/amdgpu/amd_wave.h"
#include "emulator/amdgpu/hostcall.h"

namespace lanewise::emulator::amdgpu {
namespace {

using llvm::StringRef;

void doNothing(AmdWave& /*wave*/) {}

void jump(AmdWave& wave, int target) {
  if (target < 0)
    return wave.fail(badInput("a wave jumped to where no instruction of its kernel starts"));
  wave.next = target;
}

Action decodeBranch(Statement& statement) {
  StringRef condition = statement.mnemonic;
  const bool always = condition == "s_branch";
  if (!always && !condition.consume_front("s_cbranch_")) return nullptr;
  const bool ifSet = always || condition.consume_back("nz") || condition.consume_back("1");
  Operand tested = Operand::constant(1);
  if (condition.starts_with("scc")) {
    tested = Operand::scalar(kScc);
  } else if (condition.starts_with("vcc") || condition.starts_with("exec")) {
    tested = statement.dialect.laneMask(condition.starts_with("vcc") ? kVcc : kExec);
  } else if (!always) {
    return nullptr;
  }
  statement.reads(tested);
  statement.ignoreRest();
  statement.info.kind = InstructionClass::Branch;
  statement.info.branchTarget = 0;  // Resolved once every instruction's offset is known.
  return [tested, ifSet, &info = statement.info](AmdWave& wave) {
    const uint64_t value = wave.read(tested);
    // A branch on EXEC only skips code that no lane would run, so it decides nothing.
    if (const uint32_t* undefined = wave.undefinedScalars(tested);
        undefined && tested.first != kExec) {
      const uint64_t unknown = undefined[0] | (tested.count > 1 ? uint64_t{undefined[1]} << 32 : 0);
      if ((value & ~unknown) == 0) wave.requireDefined(tested, 1, "a branch");
    }
    if ((value != 0) == ifSet) jump(wave, info.branchTarget);
  };
}

Action decodeIndirectBranch(Statement& statement) {
  const bool links = statement.mnemonic == "s_getpc_b64" || statement.mnemonic == "s_swappc_b64";
  const bool jumps = statement.mnemonic == "s_setpc_b64" || statement.mnemonic == "s_swappc_b64";
  if (!links && !jumps) return nullptr;
  const Operand link = links ? statement.destination() : Operand::scalar(kNull);
  const Operand target = jumps ? statement.source({.bits = 64}) : Operand{};
  statement.info.kind = jumps ? InstructionClass::Branch : InstructionClass::Scalar;
  return [=, following = statement.info.offset + statement.info.bytes](AmdWave& wave) {
    const DeviceAddress base = wave.kernel.image->address;
    wave.requireDefined(target, 1, "a branch");
    if (jumps) jump(wave, wave.kernel.indexAt(wave.read(target) - base));
    wave.write(link, base + following);
    if (uint32_t* undefined = wave.undefinedScalars(link)) undefined[0] = undefined[1] = 0;
  };
}

Action decodeWait(Statement& statement) {
  using enum WaitCounter;
  const StringRef name = statement.mnemonic;
  const auto wait = [&](WaitCounter counter, int64_t count) {
    statement.info.waits[static_cast<int>(counter)] = count;
  };
  const auto alone = llvm::StringSwitch<std::optional<WaitCounter>>(name)
                         .Cases({"s_waitcnt_vmcnt", "s_wait_loadcnt"}, Load)
                         .Cases({"s_waitcnt_vscnt", "s_wait_storecnt"}, Store)
                         .Cases({"s_waitcnt_lgkmcnt", "s_wait_dscnt"}, Lds)
                         .Case("s_wait_kmcnt", Scalar)
                         .Default(std::nullopt);
  if (name == "s_waitcnt") {
    wait(Load, statement.number("vmcnt", -1));
    wait(Lds, statement.number("lgkmcnt", -1));
    statement.number("expcnt");
  } else if (alone) {
    if (statement.operandsLeft() == 2 && statement.source().kind != Operand::Constant) {
      statement.refuse("a count in a register");
    }
    wait(*alone, statement.source().value & 63);
  } else if (name == "s_wait_loadcnt_dscnt" || name == "s_wait_storecnt_dscnt") {
    const uint64_t counts = statement.source().value;
    wait(name == "s_wait_loadcnt_dscnt" ? Load : Store, counts >> 8 & 63);
    wait(Lds, counts & 63);
  } else {
    return nullptr;
  }
  statement.info.kind = InstructionClass::Wait;

  // Waiting for all of a wave's stores is a release fence, if none can be left in a die's own L2.
  const Dialect& dialect = statement.dialect;
  const bool mayRelease =
      statement.info.waits[static_cast<int>(dialect.isRdna() ? Store : Load)] >= 0;
  return [waits = statement.info.waits, mayRelease,
          needsWriteBack = dialect.hasL2PerDie()](AmdWave& wave) {
    if (!wave.sanitizing()) return;
    for (int counter = 0; counter < kWaitCounters; ++counter) {
      if (waits[counter] >= 0) wave.await(static_cast<WaitCounter>(counter), waits[counter]);
    }
    if (mayRelease && wave.unfinishedStores == 0 && (!needsWriteBack || wave.hasWrittenBack)) {
      wave.hasWrittenBack = false;
      wave.releaseFence();
    }
  };
}

Action decodeBarrier(Statement& statement) {
  const StringRef name = statement.mnemonic;
  const bool signals = name == "s_barrier" || name == "s_barrier_signal";
  const bool awaits = name == "s_barrier" || name == "s_barrier_wait";
  if (!signals && !awaits) return nullptr;
  if (name != "s_barrier" && static_cast<int16_t>(statement.source().value) != -1) {
    statement.refuse("a barrier other than the workgroup's");
  }
  statement.info.kind = InstructionClass::Barrier;
  statement.info.signalsBarrier = signals;
  statement.info.awaitsBarrier = awaits;
  return [=](AmdWave& wave) {
    if (signals) wave.signalBarrier();
    if (awaits) wave.awaitBarrier();
  };
}

/// Memory is always coherent here, so these matter only to the race detector.
Action decodeCacheControl(Statement& statement) {
  const StringRef name = statement.mnemonic;
  const bool writesBack = name == "buffer_wbl2" || name == "global_wb";
  const bool isScoped = name == "buffer_inv" || name == "global_inv" || name == "global_wbinv";
  const bool alwaysAcquires =
      name == "buffer_wbinvl1" || name == "buffer_wbinvl1_vol" || name == "buffer_gl1_inv";
  if (!writesBack && !isScoped && !alwaysAcquires && name != "buffer_invl2" &&
      name != "buffer_gl0_inv") {
    return nullptr;
  }
  const StringRef scope = statement.modifier("scope").value_or("");
  const bool spansDevice = statement.flag("sc1") || scope == "SCOPE_DEV" || scope == "SCOPE_SYS";
  statement.flag("sc0");
  if (name == "global_inv" || name == "buffer_wbl2")
    statement.info.counters = bitOf(WaitCounter::Load);
  if (name.starts_with("global_wb")) statement.info.counters = bitOf(WaitCounter::Store);
  if (writesBack && spansDevice) return [](AmdWave& wave) { wave.hasWrittenBack = true; };
  if (alwaysAcquires || (isScoped && spansDevice))
    return [](AmdWave& wave) { wave.acquireFence(); };
  return doNothing;
}

Action decodeMode(Statement& statement) {
  constexpr int kModeRegister = 1;
  constexpr uint32_t kRoundingModes = 0xf;

  const StringRef name = statement.mnemonic;
  const bool gets = name == "s_getreg_b32";
  int shift = name == "s_denorm_mode" ? 4 : 0, width = 4;
  if (gets || name == "s_setreg_b32" || name == "s_setreg_imm32_b32") {
    const uint32_t field = statement.firstWord;
    if ((field & 63) == kModeRegister) statement.flag("hwreg");
    shift = field >> 6 & 31;
    width = (field >> 11 & 31) + 1;
  } else if (name != "s_denorm_mode" && name != "s_round_mode") {
    return nullptr;
  }
  statement.info.kind = InstructionClass::Scalar;
  statement.isPure = gets;
  const uint32_t mask = lowBits(width) << shift;
  if (gets) {
    return [=, to = statement.destination()](AmdWave& wave) {
      wave.write(to, (wave.mode & mask) >> shift);
    };
  }
  return [=, from = statement.source()](AmdWave& wave) {
    wave.mode = (wave.mode & ~mask) | (wave.read(from) << shift & mask);
    if ((wave.mode & kRoundingModes) == 0) return;
    wave.fail(badInput("the emulator supports only rounding to nearest"));
  };
}

void interrupt(AmdWave& wave) {
  if (wave.host != nullptr) return wave.host->serve(wave);
  wave.fail(badInput("the emulator supports s_sendmsg only for a kernel with a hostcall buffer"));
}

Action decodeOther(Statement& statement) {
  static constexpr StringRef kHints[] = {"s_nop",
                                         "v_nop",
                                         "s_sleep",
                                         "s_setprio",
                                         "s_clause",
                                         "s_delay_alu",
                                         "s_wait_alu",
                                         "s_waitcnt_depctr",
                                         "s_waitcnt_expcnt",
                                         "s_wait_expcnt",
                                         "s_wait_samplecnt",
                                         "s_wait_bvhcnt",
                                         "s_set_inst_prefetch_distance",
                                         "s_inst_prefetch",
                                         "s_icache_inv",
                                         "s_dcache_inv",
                                         "s_dcache_wb",
                                         "s_gl1_inv",
                                         "s_wakeup",
                                         "s_singleuse_vdst"};
  const StringRef name = statement.mnemonic;
  const auto message = name == "s_sendmsg" ? statement.modifier("sendmsg") : std::nullopt;
  if (message == "MSG_INTERRUPT") return interrupt;
  if (message == "MSG_DEALLOC_VGPRS" || llvm::is_contained(kHints, name)) {
    if (name == "s_nop" || name == "s_sleep" || name == "s_setprio") {
      statement.info.immediate = statement.firstWord & 0xffff;
    }
    statement.ignoreRest();
    return doNothing;
  }
  if (name == "s_ttracedata") {
    return [](AmdWave& wave) { wave.signal(wave.read(Operand::scalar(kM0)), wave.exec()); };
  }
  if (name == "s_endpgm") return [](AmdWave& wave) { wave.end(); };
  if (name != "s_trap") return nullptr;
  statement.ignoreRest();
  return [](AmdWave& wave) { wave.trap(); };
}

}  // namespace

Action decodeControl(Statement& statement) {
  for (const auto decoder : {decodeBranch, decodeIndirectBranch, decodeWait, decodeBarrier,
                             decodeCacheControl, decodeMode, decodeOther}) {
    if (Action action = decoder(statement)) return action;
  }
  return nullptr;
}

}  // namespace lanewise::emulator::amdgpu
