#include "emulator/ptx/decoder.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace lanewise::emulator::ptx {
namespace {

const Opcode* findOpcode(std::string_view name, bool prefersFloat) {
  const Opcode* found = nullptr;
  for (const auto table : {floatOpcodes, integerOpcodes, bitOpcodes, moveOpcodes, conversionOpcodes,
                           memoryOpcodes, atomicOpcodes, matrixOpcodes, warpgroupOpcodes,
                           tensorMapOpcodes, barrierOpcodes, controlOpcodes, callOpcodes}) {
    for (const Opcode& opcode : table()) {
      if (opcode.name == name && (found == nullptr || !prefersFloat)) found = &opcode;
    }
  }
  return found;
}

}  // namespace

Decoder::Decoder(const Statement& statement, Names& kernelNames, const Syntax& module,
                 InstructionInfo& facts)
    : names(kernelNames),
      info(facts),
      statement_(statement),
      module_(module),
      modifiers_(statement.modifiers) {}

Result<Instruction> Decoder::decode() {
  info.offset = statement_.position.line;
  info.text = statement_.text;
  info.mnemonic = spelling();
  info.kind = InstructionClass::Vector;

  const Opcode* opcode = findOpcode(statement_.opcode, hasFloatType());
  if (opcode == nullptr) {
    return errorAt(statement_.position,
                   fmt::format("the emulator does not know the instruction '{}'", info.mnemonic));
  }
  if (statement_.guard) {
    instruction.guard = registerOf(*statement_.guard, kPredicate, Fit::Exact);
    instruction.guardIsNegated = statement_.guard->negated;
  }
  opcode->decode(*this);
  if (!modifiers_.empty()) {
    refuse(fmt::format("has a modifier that the emulator does not know there: '.{}'",
                       modifiers_.front()));
  }
  if (peek() != nullptr)
    fail(peek()->position, fmt::format("'{}' has too many operands", spelling()));
  LW_TRY(status_);
  return std::move(instruction);
}

std::string Decoder::spelling() const {
  std::string text(statement_.opcode);
  for (const std::string_view modifier : statement_.modifiers) (text += '.') += modifier;
  return text;
}

void Decoder::fail(Position position, const std::string& message) {
  if (!status_) return;
  status_ = errorAt(position, message);
  // An operand may look wrong only because the emulator lacks this form of the instruction.
  if (message.find(spelling()) == std::string::npos) {
    status_.error().notes.push_back(fmt::format("the instruction is '{}'", spelling()));
  }
}

void Decoder::refuse(const std::string& message) {
  fail(statement_.position, fmt::format("'{}' {}", spelling(), message));
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<int> Decoder::takeOneOf(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return std::nullopt;
  const int index = std::ranges::find(modifiers, *found) - modifiers.begin();
  modifiers_.erase(found);
  return index;
}

int Decoder::needOneOf(std::initializer_list<std::string_view> modifiers) {
  const std::optional<int> index = takeOneOf(modifiers);
  if (!index) refuse(fmt::format("needs .{}", fmt::join(modifiers, " or .")));
  return index.value_or(0);
}

Type Decoder::type(std::string_view allowed) {
  llvm::SmallVector<llvm::StringRef, 24> choices;
  llvm::SplitString(allowed, choices);
  const auto found = std::ranges::find_if(modifiers_, findType);
  if (found == modifiers_.end() || !llvm::is_contained(choices, llvm::StringRef(*found))) {
    refuse(fmt::format("needs one of these types: {}", allowed));
    return *findType(choices.front());
  }
  const Type type = *findType(*found);
  modifiers_.erase(found);
  return type;
}

bool Decoder::hasFloatType() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    return findType(modifier) != nullptr && findType(modifier)->isFloat();
  });
}

void Decoder::needTarget(int least) {
  if (module_.target >= least) return;
  refuse(fmt::format("needs sm_{}, but .target is sm_{}", least, module_.target));
}

void Decoder::needSpecificTarget(bool laterOnesToo) {
  if (module_.isSpecific && (laterOnesToo ? module_.target >= 90 : module_.target == 90)) return;
  refuse("needs .target sm_90a");
}

void Decoder::hasNoEffect() {
  info.kind = InstructionClass::Other;
  instruction.effect = [](Warp&, const Instruction&, LaneMask) {};
}

const Operand* Decoder::peek(size_t ahead) const {
  const size_t index = operandsTaken_ + ahead;
  return index < statement_.operands.size() ? &statement_.operands[index] : nullptr;
}

const Operand& Decoder::next() {
  static const Operand placeholder;
  if (peek() != nullptr) return statement_.operands[operandsTaken_++];
  refuse("has too few operands");
  return placeholder;
}

std::span<const Operand> Decoder::nextVector(int count) {
  const Operand& operand = next();
  const auto parts =
      operand.kind == Operand::Kind::Vector ? std::span(operand.parts) : std::span(&operand, 1);
  if (std::ssize(parts) != count) {
    fail(operand.position,
         fmt::format("expected {} operands in braces here, but found {}", count, parts.size()));
  }
  return parts;
}

Slot Decoder::registerOf(const Operand& operand, const Type& type, Fit fit) {
  if (operand.kind != Operand::Kind::Name || operand.literal.bits != 0) {
    fail(operand.position, "expected a register");
    return names.sink;
  }
  const std::optional<Slot> slot = names.declaredRegister(statement_.scope, operand.name);
  if (!slot) {
    fail(operand.position,
         fmt::format("'{}' is neither declared nor a special register that the emulator knows",
                     operand.name));
  } else if (slot->bits < type.bits || (slot->bits > type.bits && fit == Fit::Exact)) {
    fail(operand.position, fmt::format("'{}' has {} bits, but '{}' needs {} there", operand.name,
                                       slot->bits, spelling(), type.bits));
  }
  return slot.value_or(names.sink);
}

Slot Decoder::valueOf(const Operand& operand, const Type& type, Fit fit) {
  if (operand.kind == Operand::Kind::Literal) {
    const std::optional<uint64_t> value = operand.literal.as(type);
    if (!value) fail(operand.position, fmt::format("this is no .{} value", type.name));
    return names.constant(value.value_or(0), type.bits);
  }
  if (!names.declaredRegister(statement_.scope, operand.name)) {
    if (const auto symbol = names.symbol(operand.name)) {
      return names.constant(symbol->address + operand.literal.bits, type.bits);
    }
    if (const auto special = names.specialRegister(operand.name); special && type.bits <= 32) {
      return *special;
    }
  }
  return registerOf(operand, type, fit);
}

void Decoder::addResult(const Operand& operand, const Type& type, Fit fit) {
  if (operand.negated) fail(operand.position, "a result cannot be negated");
  instruction.results.push_back(operand.name == "_" ? names.sink : registerOf(operand, type, fit));
}

void Decoder::result(const Type& type, Fit fit) { addResult(next(), type, fit); }

Slot Decoder::source(const Type& type, Fit fit) {
  sourceVector(type, 1, fit);
  return instruction.sources.back();
}

void Decoder::resultVector(const Type& type, int count, Fit fit) {
  for (const Operand& part : nextVector(count)) addResult(part, type, fit);
}

void Decoder::sourceVector(const Type& type, int count, Fit fit) {
  for (const Operand& part : nextVector(count)) {
    if (part.negated) fail(part.position, "this operand cannot be negated");
    instruction.sources.push_back(valueOf(part, type, fit));
  }
}

void Decoder::resultAndPredicate(const Type& type) {
  const Operand& operand = next();
  if (operand.kind != Operand::Kind::Pair) return addResult(operand, type, Fit::Exact);
  addResult(operand.parts[0], type, Fit::Exact);
  addResult(operand.parts[1], kPredicate, Fit::Exact);
}

bool Decoder::negatableSource() {
  const Operand& operand = next();
  instruction.sources.push_back(valueOf(operand, kPredicate, Fit::Exact));
  return operand.negated;
}

void Decoder::operands(const Type& resultType, std::initializer_list<Type> sourceTypes) {
  result(resultType);
  for (const Type& each : sourceTypes) source(each);
}

void Decoder::operands(const Type& type, int count) {
  result(type);
  for (int i = 0; i < count; ++i) source(type);
}

std::vector<Slot> Decoder::registerList() {
  std::vector<Slot> slots;
  if (peek() == nullptr || peek()->kind != Operand::Kind::List) return slots;
  for (const Operand& part : next().parts) slots.push_back(registerOf(part, kB32, Fit::OrWider));
  return slots;
}

std::string Decoder::name() { return next().name; }

Address Decoder::address(Space space) {
  const Operand& operand = next();
  if (operand.kind != Operand::Kind::Address || operand.parts.size() != 1) {
    fail(operand.position, "expected an address such as [%rd1+8]");
    return {};
  }
  return addressFrom(operand.parts[0], space);
}

Address Decoder::tensorAddress(int rank, std::vector<Slot>& coordinates) {
  const Operand& operand = next();
  if (operand.kind != Operand::Kind::Address || operand.parts.size() != 2 ||
      std::ssize(operand.parts[1].parts) != rank) {
    fail(operand.position,
         fmt::format("expected a tensor map with {} coordinates in braces", rank));
    return {};
  }
  for (const Operand& part : operand.parts[1].parts) {
    coordinates.push_back(instruction.sources.emplace_back(valueOf(part, kB32, Fit::Exact)));
  }
  return addressFrom(operand.parts[0], Space::Generic);
}

Address Decoder::addressFrom(const Operand& base, Space space) {
  Address made{.offset = base.literal.bits};
  const bool isWide = space == Space::Generic || space == Space::Global || space == Space::Constant;
  if (base.kind == Operand::Kind::Literal) {
    made.base = names.constant(0, 64);
  } else if (const auto slot = names.declaredRegister(statement_.scope, base.name)) {
    if (slot->bits < (isWide ? 64 : 32))
      fail(base.position, "this register is too narrow for an address");
    made.base = *slot;
  } else if (const auto symbol = names.symbol(base.name);
             symbol && (symbol->space == space ||
                        (space == Space::Generic && symbol->space == Space::Global))) {
    made.base = names.constant(symbol->address, 64);
  } else {
    fail(base.position, fmt::format("'{}' is neither a register nor a variable in the state space "
                                    "of '{}'",
                                    base.name, spelling()));
  }
  instruction.sources.push_back(made.base);
  return made;
}

uint64_t Decoder::literal() {
  const Operand& operand = next();
  if (operand.kind != Operand::Kind::Literal || operand.literal.kind != Literal::Kind::Integer) {
    fail(operand.position, "expected a whole number");
  }
  return operand.literal.bits;
}

int Decoder::label() {
  const Operand& operand = next();
  const std::optional<int> index = names.label(statement_.scope, operand.name);
  if (!index) fail(operand.position, fmt::format("there is no label '{}'", operand.name));
  return index.value_or(0);
}

std::vector<int> Decoder::labelList() {
  const Operand& operand = next();
  std::vector<int> indices;
  for (const std::string_view name : names.branchTargets(statement_.scope, operand.name)) {
    const std::optional<int> index = names.label(statement_.scope, name);
    if (!index) fail(operand.position, fmt::format("there is no label '{}'", name));
    indices.push_back(index.value_or(0));
  }
  if (indices.empty()) fail(operand.position, "expected the name of a .branchtargets list");
  return indices;
}

}  // namespace lanewise::emulator::ptx
