// From the text of a vector ALU instruction, in any of its encodings, to VectorOperations.

#include <llvm/ADT/StringExtras.h>

#include "emulator/amdgpu/alu/vector_operation.h"

namespace lanewise::emulator::amdgpu {
namespace {

using llvm::StringRef;

/// A table row as one mnemonic uses it.
struct Form {
  Signature signature;
  LaneFunction function = nullptr;
  Implicit implicit = Implicit::None;
  std::optional<u32> outcomes;
  bool writesExec = false;

  [[nodiscard]] int namedSources() const {
    return signature.sourceCount - (implicit != Implicit::None || outcomes ? 1 : 0);
  }
};

Signature narrowed(Signature signature) {
  signature.result.bits = std::min(signature.result.bits, 16);
  for (ValueType& type : signature.sources) type.bits = std::min(type.bits, 16);
  return signature;
}

const llvm::StringMap<Form>& formsByName() {
  static const auto forms = [] {
    llvm::StringMap<Form> map;
    for (const auto table : {integerOpcodes(), floatOpcodes()}) {
      for (const VectorOpcode& opcode : table) {
        Form form{opcode.signature, opcode.function, opcode.implicit};
        for (const StringRef name : llvm::split(opcode.names, ' ')) {
          if (name == "|") form.signature = narrowed(form.signature);
          map[name] = form;
        }
      }
    }
    return map;
  }();
  return forms;
}

/// `name` has no `v_`. It takes the `clamp` of an integer opcode.
std::optional<Form> findForm(Statement& statement, StringRef name) {
  // RDNA adds `nc` (no carry) and `num` (passes over NaNs) to names that CDNA spells without.
  llvm::SmallVector<StringRef, 6> words;
  for (const StringRef word : llvm::split(name, '_')) {
    if (word != "nc" && word != "num") words.push_back(word);
  }
  std::optional<u32> outcomes;
  const bool writesExec = words.size() == 3 && words[0] == "cmpx";
  if (words.size() == 3 && (writesExec || words[0] == "cmp")) {
    words[0] = "cmp";
    outcomes = outcomesOf(words[1], words[2].starts_with("f"));
    if (outcomes) words.erase(words.begin() + 1);
  }
  const std::string key = llvm::join(words, "_");
  const auto& forms = formsByName();
  auto found = forms.find(key + "+clamp");
  if (found == forms.end() || !statement.flag("clamp")) found = forms.find(key);
  if (found == forms.end()) return std::nullopt;
  Form form = found->second;
  form.outcomes = outcomes;
  form.writesExec = writesExec;
  return form;
}

Operand implicitSource(Statement& statement, const Form& form, const Operand& result) {
  switch (form.implicit) {
    case Implicit::Destination: return statement.reads(result);
    case Implicit::LaneNumber: return {.kind = Operand::LaneNumber};
    case Implicit::TruthTable: return Operand::constant(statement.number("bitop3"));
    case Implicit::Signedness: return Operand::constant(statement.bits("neg_lo"));
    case Implicit::FloatModes:
      return {.kind = Operand::FloatModes,
              .value = statement.dialect.family == Family::Cdna3 ? kIsFnuz : 0};
    case Implicit::None: break;
  }
  return Operand::constant(form.outcomes.value_or(0));
}

/// Takes the operands, and the modifiers that every encoding spells alike.
VectorOperation takeOperands(Statement& statement, const Form& form, bool isScalar = false) {
  const Signature& signature = form.signature;
  const Dialect& dialect = statement.dialect;
  VectorOperation operation{.function = form.function,
                            .sourceCount = signature.sourceCount,
                            .resultType = signature.result,
                            .resultBits = std::clamp(signature.result.bits, 16, 32),
                            .isScalar = isScalar};
  if (signature.result.kind != ValueType::Flag) {
    operation.result = statement.destination(true);
    if (signature.setsFlag) operation.flags[0] = statement.destination();
  } else if (statement.operandsLeft() > 2) {
    operation.flags[0] = statement.destination();
  }
  if (signature.result.kind == ValueType::Flag && (form.writesExec || isScalar)) {
    operation.flags[operation.flags[0].kind == Operand::Off ? 0 : 1] =
        statement.writes(isScalar ? Operand::scalar(kScc) : dialect.laneMask(kExec));
  }

  for (int i = 0; i < signature.sourceCount; ++i) {
    VectorSource& source = operation.sources[i];
    source.type = signature.sources[i];
    if (i >= form.namedSources()) {
      source.operand = implicitSource(statement, form, operation.result);
    } else if (source.type.kind == ValueType::Flag && statement.operandsLeft() == 0) {
      source.operand = statement.reads(dialect.laneMask(kVcc));
    } else {
      // These take the bits of an f16, so a constant such as 1.0 must be one.
      const bool isHalf =
          statement.mnemonic.ends_with("_f16") && source.type.kind == ValueType::Unsigned &&
          (statement.mnemonic.contains("pack") || statement.mnemonic.contains("dot2"));
      source.operand = statement.source(isHalf ? kTypeOf<f16> : source.type, true);
    }
  }
  if (signature.result.kind == ValueType::Float) {
    operation.clamps = statement.flag("clamp");
    operation.scale = static_cast<float>(statement.number("mul", 1)) / statement.number("div", 1);
  }
  return operation;
}

/// CDNA zeroes the high half after its older 16-bit opcodes, which are those with at most two
/// sources.
bool keepsOtherHalf(const Statement& statement, const VectorOperation& operation) {
  if (operation.isScalar) return false;
  return statement.dialect.isRdna() || operation.result.shift != 0 ||
         (operation.sourceCount > 2 && !statement.mnemonic.contains("legacy"));
}

/// The bits of `op_sel` pick halves for the sources in turn; the last is for the result.
void applyHalfSelects(Statement& statement, const Form& form, VectorOperation& operation) {
  const auto selects = statement.list("op_sel");
  for (int i = 0; i < std::ssize(selects); ++i) {
    if (selects[i] == 0) continue;
    if (i < form.namedSources() && operation.sources[i].type.bits <= 16) {
      operation.sources[i].operand.shift = 16;
    } else if (i + 1 == std::ssize(selects) && operation.resultType.bits == 16) {
      operation.result.shift = 16;
    } else if (form.implicit != Implicit::Destination) {
      statement.refuse("this op_sel");
    }
  }
  if (form.implicit == Implicit::Destination) {
    operation.sources[form.namedSources()].operand.shift = operation.result.shift;
  }
  if (operation.sources[0].type.bits == 8 && form.implicit == Implicit::FloatModes) {
    if (operation.sources[0].operand.shift != 0) statement.refuse("this op_sel");
    operation.sources[0].operand.shift = 8 * (statement.number("byte_sel") & 3);
  }
  if (operation.resultType.bits == 16 && keepsOtherHalf(statement, operation))
    operation.rest = Rest::Kept;
}

void applySdwa(Statement& statement, VectorOperation& operation) {
  const auto select = [&](StringRef name, int& bits, int& shift) {
    const auto part = statement.modifier(name);
    if (!part || *part == "DWORD") return;
    bits = part->starts_with("BYTE") ? 8 : 16;
    shift = bits * (part->back() - '0') & 24;
  };
  select("src0_sel", operation.sources[0].selectedBits, operation.sources[0].operand.shift);
  select("src1_sel", operation.sources[1].selectedBits, operation.sources[1].operand.shift);
  select("dst_sel", operation.resultBits, operation.result.shift);
  if (const auto rest = statement.modifier("dst_unused")) {
    operation.rest = *rest == "UNUSED_PRESERVE" ? Rest::Kept
                     : *rest == "UNUSED_SEXT"   ? Rest::Sign
                                                : Rest::Zero;
  }
}

/// `v_fma_mix*` reads a source as an f16 where `op_sel_hi` says so.
VectorOperation decodeMixed(Statement& statement, Form form) {
  const unsigned halves = statement.bits("op_sel_hi"), high = statement.bits("op_sel");
  for (int i = 0; i < 3; ++i) form.signature.sources[i].bits = hasLane(halves, i) ? 16 : 32;
  VectorOperation operation = takeOperands(statement, form);
  for (int i = 0; i < 3; ++i) {
    if (hasLane(halves & high, i)) operation.sources[i].operand.shift = 16;
  }
  if (statement.mnemonic.contains("mixhi")) operation.result.shift = 16;
  if (operation.resultType.bits == 16) operation.rest = Rest::Kept;
  return operation;
}

Action both(Statement& statement, const VectorOperation& first, const VectorOperation& second) {
  statement.info.kind = InstructionClass::Vector;
  statement.isPure = true;
  return [first, second](AmdWave& wave) {
    VectorOperation::Results firstResults, secondResults;
    first.compute(wave, firstResults);
    second.compute(wave, secondResults);
    first.commit(wave, firstResults);
    second.commit(wave, secondResults);
  };
}

/// Narrows a packed operand to its low or high value.
void pickHalf(Operand& operand, int bits, bool high) {
  if (bits == 16) {
    operand.shift = high ? 16 : 0;
  } else if (operand.count == 2) {
    operand.first += high;
    operand.count = 1;
  }
}

Action decodePacked(Statement& statement, StringRef name) {
  // v_pk_mov_b32 takes its low result from its first source and its high one from its second.
  const bool isMove = name == "mov_b32";
  std::optional<Form> form = findForm(statement, name);
  if (!form) return nullptr;
  if (isMove) form->signature.sourceCount = 2;
  const VectorOperation whole = takeOperands(statement, *form);
  const std::array selects = {statement.bits("op_sel"), statement.bits("op_sel_hi", ~0U)};
  const std::array negates = {statement.bits("neg_lo"), statement.bits("neg_hi")};
  const int bits = whole.resultType.bits;

  std::array halves = {whole, whole};
  for (const bool high : {false, true}) {
    VectorOperation& half = halves[high];
    pickHalf(half.result, bits, high);
    if (bits == 16 && high) half.rest = Rest::Kept;
    for (int i = 0; i < half.sourceCount; ++i) {
      Operand& operand = half.sources[i].operand;
      pickHalf(operand, bits,
               i < form->namedSources() ? hasLane(selects[high && !isMove], i) : high);
      operand.negate = hasLane(negates[high], i);
    }
    if (isMove) half.sources[0] = half.sources[high];
  }
  return both(statement, halves[0], halves[1]);
}

bool isTranscendental(StringRef name) {
  static constexpr StringRef kStems[] = {"rcp", "rsq", "sqrt", "exp", "log", "sin", "cos"};
  return llvm::is_contained(kStems, name.split('_').first);
}

}  // namespace

Action decodeVectorAlu(Statement& statement) {
  StringRef name = statement.mnemonic;
  if (name.consume_front("v_pk_")) return decodePacked(statement, name);
  // RDNA's scalar float instructions compute what their vector namesakes do.
  const bool onScalarUnit =
      (name.contains("_f32") || name.contains("_f16")) && name.consume_front("s_");
  const bool isScalar = onScalarUnit || name.consume_front("v_s_");
  if (!isScalar && !name.consume_front("v_")) return nullptr;
  const std::optional<Form> form = findForm(statement, name);
  if (!form) return nullptr;

  VectorOperation operation;
  if (name.starts_with("fma_mix")) {
    operation = decodeMixed(statement, *form);
  } else {
    operation = takeOperands(statement, *form, isScalar);
    applyHalfSelects(statement, *form, operation);
    applySdwa(statement, operation);
  }
  operation.dpp = decodeDpp(statement);
  if (operation.dpp && operation.sources[0].operand.kind != Operand::Vector)
    statement.refuse("this form");
  if (operation.rest == Rest::Kept ||
      (operation.dpp && (!operation.dpp->zeroesMissing || ~operation.dpp->enabled != 0))) {
    statement.reads(operation.result);
  }

  statement.isPure = true;
  statement.info.kind = onScalarUnit             ? InstructionClass::Scalar
                        : isTranscendental(name) ? InstructionClass::Transcendental
                                                 : InstructionClass::Vector;
  return [operation](AmdWave& wave) {
    VectorOperation::Results results;
    operation.compute(wave, results);
    operation.commit(wave, results);
  };
}

Action decodeDual(Statement& first, Statement& second) {
  std::array<VectorOperation, 2> operations;
  for (Statement* statement : {&first, &second}) {
    StringRef name = statement->mnemonic;
    const auto form = name.consume_front("v_dual_") ? findForm(*statement, name) : std::nullopt;
    if (!form) {
      first.info.mnemonic = statement->mnemonic;
      return nullptr;
    }
    operations[statement == &second] = takeOperands(*statement, *form);
  }
  return both(first, operations[0], operations[1]);
}

}  // namespace lanewise::emulator::amdgpu
