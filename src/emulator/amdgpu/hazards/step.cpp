#include "emulator/amdgpu/hazards/step.h"

#include <algorithm>

#include "emulator/amdgpu/matrix/matrix_layout.h"

namespace lanewise::emulator::amdgpu::hazards {
namespace {

using llvm::StringRef;
using Operands = llvm::SmallVector<Operand, 6>;

bool startsWithAny(StringRef name, std::initializer_list<StringRef> prefixes) {
  return std::ranges::any_of(prefixes, [&](StringRef each) { return name.starts_with(each); });
}

bool containsAny(StringRef name, std::initializer_list<StringRef> parts) {
  return std::ranges::any_of(parts, [&](StringRef each) { return name.contains(each); });
}

/// Gives `operand` the roles that suit its register file. A constant has none.
void use(IssuedInstruction& step, const Operand& operand, unsigned ifVector, unsigned ifScalar) {
  if (operand.kind == Operand::Vector)
    step.uses.push_back({ifVector, kFirstVector + operand.first, operand.count});
  if (operand.kind == Operand::Scalar)
    step.uses.push_back({ifScalar, operand.first, operand.count});
}

void useScalar(IssuedInstruction& step, const Operand& operand, unsigned roles) {
  use(step, operand, 0, roles);
}

/// The manuals' cycle counts follow from the shape. From CDNA3 on, the single-block forms of narrow
/// types take half as long, but for f8f6f4 with an 8-bit operand, which fills eight registers.
int passesOf(const MatrixLayout& layout, Kind kind, const Operands& operands) {
  const int passes = layout.shape.m / 2;
  const bool isOld = layout.family == Family::Cdna1 || layout.family == Family::Cdna2;
  const bool isEightBitMixed =
      !layout.shape.sparse && (operands[1].count == 8 || operands[2].count == 8);
  return isOld || kind == Sgemm || layout.shape.blocks > 1 || isEightBitMixed ? passes : passes / 2;
}

void describeMatrix(IssuedInstruction& step, const Statement& statement, const Operands& operands) {
  const StringRef name = statement.mnemonic;
  const auto layout = MatrixLayout::parse(name, statement.dialect.family);
  if (operands.size() < 4) return;
  if (statement.dialect.isRdna()) {
    step.kind = Wmma;
  } else if (name.starts_with("v_mfma_f64")) {
    step.kind = name.contains("4x4x4") ? Dgemm4 : Dgemm16;
  } else if (layout) {
    const bool isSgemm = layout->lhs.kind == MatrixElement::F32 && statement.dialect.hasL2PerDie();
    step.kind = isSgemm ? Sgemm : Xdl;
    step.passes = passesOf(*layout, step.kind, operands);
  }
  // A sparse instruction adds to its result, and has its indices where the others have C.
  const bool isSparse = layout && layout->shape.sparse;
  use(step, operands[0], isSparse ? VectorResult | SourceC : VectorResult, 0);
  for (size_t i = 1; i < operands.size(); ++i)
    use(step, operands[i], i == 3 && !isSparse ? SourceC : SourceAB, ScalarSource);
}

Kind kindOfValu(StringRef name, Family family) {
  if (startsWithAny(name,
                    {"v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"}) ||
      name.starts_with("v_s_")) {
    return Transcendental;
  }
  if (name.starts_with("v_dot")) return Dot;
  if (startsWithAny(name, {"v_readlane", "v_readfirstlane"})) return ReadLane;
  if (name.starts_with("v_writelane")) return WriteLane;
  if (name.starts_with("v_permlane")) return Permlane;
  if (family == Family::Cdna1 && name.starts_with("v_accvgpr_"))
    return name.contains("read") ? AccRead : AccWrite;
  return PlainValu;
}

/// How many of the leading operands are written.
size_t countResults(const Statement& statement, size_t operands) {
  const StringRef name = statement.mnemonic;
  if (name.starts_with("v_cmp")) return operands > 2 ? 1 : 0;  // RDNA's v_cmpx names none.
  const bool hasTwo = containsAny(name, {"_co_", "swap", "div_scale", "mad_u64", "mad_i64"});
  return std::min<size_t>(operands, hasTwo ? 2 : 1);
}

/// What a vector ALU instruction does with the registers of its result, besides writing them.
unsigned otherRolesOfResult(Statement& statement) {
  const StringRef name = statement.mnemonic;
  unsigned roles = 0;
  if (name.contains("swap")) roles |= SourceAB;
  if (containsAny(name, {"mac_", "dot2c", "dot4c", "dot8c", "dot2acc"})) roles |= SourceC;
  if (statement.modifier("dst_sel").value_or("DWORD") != "DWORD") roles |= PartialResult;
  if (statement.modifier("dst_unused") == "UNUSED_PRESERVE") roles |= Kept;
  // The last bit of `op_sel` puts the result in the high half, but in packed math, where each bit
  // belongs to a source.
  const auto selects = statement.list("op_sel");
  const bool isPacked = startsWithAny(name, {"v_pk_", "v_dot", "v_fma_mix", "v_permlane"});
  const bool writesHigh = !isPacked && !selects.empty() && selects.back() != 0;
  const bool packsSmallFloats =
      name.starts_with("v_cvt_") &&
      containsAny(name, {"pk_fp8_", "pk_bf8_", "sr_fp8_", "sr_bf8_", "pk_fp4_"}) &&
      (name.ends_with("_f32") || name.contains("scalef32"));
  if (writesHigh || name.contains("mixhi")) roles |= PartialResult | Kept;
  if (packsSmallFloats) roles |= PartialResult | Kept;
  if (containsAny(name, {"mixlo", "scalef32_f16_"})) roles |= Kept;
  return roles;
}

void describeValu(IssuedInstruction& step, Statement& statement, const Operands& operands,
                  unsigned dpp) {
  const StringRef name = statement.mnemonic;
  const Dialect& dialect = statement.dialect;
  step.kind = kindOfValu(name, dialect.family);
  const size_t results = countResults(statement, operands.size());
  const unsigned resultRoles = VectorResult | otherRolesOfResult(statement);
  for (size_t i = 0; i < results; ++i) use(step, operands[i], resultRoles, ScalarResult);

  const unsigned thirdScalar =
      containsAny(name, {"addc_", "subb", "_co_ci_"}) ? CarryIn : ScalarSource;
  const bool selectsLane = step.kind == ReadLane || step.kind == WriteLane;
  for (size_t i = results; i < operands.size(); ++i) {
    const size_t source = i - results;
    use(step, operands[i], (source == 2 && step.kind == Dot ? SourceC : SourceAB) | dpp,
        source == 2                  ? thirdScalar
        : source == 1 && selectsLane ? LaneSelect
                                     : ScalarSource);
  }

  const Operand vcc = dialect.laneMask(kVcc), exec = dialect.laneMask(kExec);
  if (name.starts_with("v_cmpx")) useScalar(step, exec, ScalarResult);
  if (name.starts_with("v_div_fmas")) useScalar(step, vcc, DivideFlag);
  if (name.contains("cndmask") && operands.size() == 3) useScalar(step, vcc, ScalarSource);
  if (statement.flag("src_vccz")) useScalar(step, vcc, ZeroTest);
  if (statement.flag("src_execz")) useScalar(step, exec, ZeroTest);
}

void describeMemory(IssuedInstruction& step, Statement& statement, const Operands& operands) {
  const StringRef name = statement.mnemonic;
  step.kind = name.starts_with("ds_") ? Lds : Vmem;
  const bool isBuffer = name.contains("buffer_"), isAtomic = name.contains("atomic");
  const bool movesLds = name.contains("_lds_") || statement.flag("lds");
  const bool returns = isAtomic ? statement.flag("glc") || statement.flag("sc0")
                                : !movesLds && containsAny(name, {"load", "read", "_rtn", "permute",
                                                                  "swizzle", "append", "consume"});
  // The manuals exempt a buffer store whose scalar offset is a register.
  const bool isExempt = isBuffer && !operands.empty() && operands.back().kind == Operand::Scalar;
  for (size_t i = 0; i < operands.size(); ++i) {
    unsigned roles = SourceAB;
    if (step.kind == Vmem && operands[i].count > 2 && !isExempt) roles |= WideData;
    if (i == 0 && returns) roles = isAtomic && isBuffer ? roles | VectorResult : VectorResult;
    use(step, operands[i], roles, ScalarSource);
  }
  if (movesLds || name.contains("addtid") || statement.flag("gds"))
    useScalar(step, Operand::scalar(kM0), ImplicitM0);
}

void describeScalar(IssuedInstruction& step, const Statement& statement, const Operands& operands) {
  const StringRef name = statement.mnemonic;
  const uint32_t immediate = statement.firstWord & 0xffff;
  if (startsWithAny(name, {"s_load", "s_buffer_load"})) step.kind = ScalarLoad;
  const bool onlyReads = startsWithAny(name, {"s_cmp", "s_bitcmp", "s_set", "s_wait", "s_barrier"});
  const bool updates = startsWithAny(name, {"s_addk", "s_mulk", "s_bitset", "s_fmac", "s_cmov"});
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool isResult = i == 0 && !onlyReads;
    useScalar(step, operands[i],
              (isResult ? ScalarResult : 0U) | (!isResult || updates ? ScalarSource : 0U));
  }
  if (name.starts_with("s_set_gpr_idx")) useScalar(step, Operand::scalar(kM0), ScalarResult);
  if (startsWithAny(name, {"s_sendmsg", "s_movrel", "s_ttracedata"}))
    useScalar(step, Operand::scalar(kM0), ImplicitM0);
  if (startsWithAny(name, {"s_setreg", "s_getreg"})) {
    step.uses.push_back({name.starts_with("s_set") ? SetsState : GetsState,
                         kFirstState + static_cast<int>(immediate & 63)});
  }
  if (name == "s_nop") step.waitStates += immediate & 15;
  if (name != "s_wait_alu" && name != "s_waitcnt_depctr") return;
  for (const AluCounter counter : {SaluWritesSgpr, ValuWritesVcc, ValuWritesSgpr, ValuWritesVgpr}) {
    if ((immediate & counter) == 0) step.drains |= counter;
  }
}

/// Adds to `step` what `text` does, which is its instruction or one half of a dual one.
void describe(IssuedInstruction& step, StringRef text, const Dialect& dialect) {
  InstructionInfo unused;
  Statement statement(text, step.line->firstWord, dialect, unused);
  const StringRef name = step.mnemonic = statement.mnemonic;
  Operands operands;
  while (statement.operandsLeft() > 0) operands.push_back(statement.source({}, true));

  const unsigned dpp = text.split(' ').first.ends_with("_dpp") ? Dpp : 0U;
  if (startsWithAny(name, {"v_mfma", "v_smfmac", "v_wmma", "v_swmmac"})) {
    describeMatrix(step, statement, operands);
  } else if (name.starts_with("v_")) {
    describeValu(step, statement, operands, dpp);
  } else if (startsWithAny(name, {"ds_", "buffer_", "tbuffer_", "global_", "flat_", "scratch_"})) {
    describeMemory(step, statement, operands);
  } else {
    describeScalar(step, statement, operands);
  }
  if ((step.kind & AnyVector) != 0) useScalar(step, dialect.laneMask(kExec), Mask | dpp);
}

/// RDNA holds an instruction back while another unit may still be writing its operands, and does so
/// by the counters of `s_wait_alu`. So an SALU instruction that reads any SGPR is such a wait too.
unsigned implicitDrains(const IssuedInstruction& step) {
  constexpr unsigned kScalarWrites = SaluWritesSgpr | ValuWritesVcc | ValuWritesSgpr;
  if (step.uses.empty()) return 0;
  if (step.kind == Vmem) return ValuWritesVgpr | kScalarWrites;
  if (step.kind == Lds) return ValuWritesVgpr;
  if (step.kind == ScalarLoad) return kScalarWrites;
  unsigned drains = 0;
  for (const Use& use : step.uses) {
    if (step.kind == Salu && (use.roles & ScalarSource) != 0 && use.first < kTtmp)
      drains |= use.first < kVcc ? ValuWritesSgpr : ValuWritesVcc;
  }
  return drains;
}

/// Where the branch at `index` goes, if the code says. A jump too far for `s_branch` is written as
/// `s_getpc_b64`, an addition of the distance from there, and a few steps later `s_setpc_b64`.
std::optional<uint64_t> targetOf(std::span<const IssuedInstruction> steps, int index) {
  constexpr int kLongestJump = 8;  // Instructions.
  const IssuedInstruction& step = steps[index];
  if (step.mnemonic == "s_branch" || step.mnemonic.starts_with("s_cbranch"))
    return step.line->offset + 4 + 4 * static_cast<int16_t>(step.line->firstWord);
  if (step.mnemonic != "s_setpc_b64" || step.uses.empty()) return std::nullopt;
  std::optional<int32_t> distance;
  for (int i = index - 1; i >= std::max(0, index - kLongestJump); --i) {
    const IssuedInstruction& earlier = steps[i];
    if (earlier.uses.empty() || earlier.uses[0].first != step.uses[0].first) continue;
    if (earlier.mnemonic == "s_getpc_b64" && distance) return earlier.line->offset + 4 + *distance;
    const StringRef addend = StringRef(earlier.line->text).rsplit(' ').second.trim("lit()");
    int64_t literal = 0;
    if (earlier.mnemonic.starts_with("s_add_") && !addend.getAsInteger(0, literal)) {
      distance = static_cast<int32_t>(literal);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<IssuedInstruction> describeSteps(std::span<const Disassembled> lines,
                                             const Dialect& dialect) {
  std::vector<IssuedInstruction> steps(lines.size());
  for (int i = 0; i < std::ssize(steps); ++i) {
    IssuedInstruction& step = steps[i];
    step.line = &lines[i];
    const auto [first, second] = StringRef(lines[i].text).split(" :: ");
    describe(step, first, dialect);
    if (!second.empty()) describe(step, second, dialect);
    step.drains |= implicitDrains(step);

    const bool stops =
        first.empty() ||
        startsWithAny(step.mnemonic, {"s_endpgm", "s_branch", "s_setpc", "s_swappc", "s_call"});
    if (!stops && i + 1 < std::ssize(steps)) step.successors.push_back(i + 1);
    if (const auto target = targetOf(steps, i)) {
      const auto found = std::ranges::lower_bound(lines, *target, {}, &Disassembled::offset);
      if (found != lines.end() && found->offset == *target)
        step.successors.push_back(found - lines.begin());
    }
  }
  return steps;
}

}  // namespace lanewise::emulator::amdgpu::hazards
