#pragma once

#include <initializer_list>
#include <span>

#include "emulator/ptx/instruction.h"
#include "emulator/ptx/text/names.h"

namespace lanewise::emulator::ptx {

/// `ld`, `st` and `cvt` may keep a narrow value in a wider register.
enum class Fit { Exact, OrWider };

/// The base is among the instruction's sources.
struct Address {
  Slot base;
  uint64_t offset = 0;
};

/// Turns one statement into an instruction. An opcode's function takes the modifiers that it knows
/// and the operands in order; whatever it leaves is an error that names it. The first error is
/// kept and later calls give placeholders, so that function needs no checks of its own.
class Decoder {
 public:
  Decoder(const Statement& statement, Names& kernelNames, const Syntax& module,
          InstructionInfo& facts);

  Result<Instruction> decode();

  // Modifiers.

  bool take(std::string_view modifier);
  /// The index of the first of them that is there.
  std::optional<int> takeOneOf(std::initializer_list<std::string_view> modifiers);
  int needOneOf(std::initializer_list<std::string_view> modifiers);
  void need(std::string_view modifier) { needOneOf({modifier}); }
  /// The next type, which must be among the space-separated `allowed`.
  Type type(std::string_view allowed);
  [[nodiscard]] bool hasFloatType() const;
  void needTarget(int least);
  /// sm_90a, or with `laterOnesToo` also such as sm_100a.
  void needSpecificTarget(bool laterOnesToo);

  // Operands.

  [[nodiscard]] const Operand* peek(size_t ahead = 0) const;
  void result(const Type& type, Fit fit = Fit::Exact);
  Slot source(const Type& type, Fit fit = Fit::Exact);
  /// `{a, b}`. One alone needs no braces.
  void resultVector(const Type& type, int count, Fit fit = Fit::Exact);
  void sourceVector(const Type& type, int count, Fit fit = Fit::Exact);
  /// `d` or `d|p`.
  void resultAndPredicate(const Type& type);
  /// `p` or `!p`. True for the second.
  bool negatableSource();
  void operands(const Type& resultType, std::initializer_list<Type> sourceTypes);
  /// A result and `count` sources, all of one type.
  void operands(const Type& type, int count);
  Address address(Space space);
  /// `[map, {x, y}]`.
  Address tensorAddress(int rank, std::vector<Slot>& coordinates);
  uint64_t literal();
  int label();
  /// The name of a `.branchtargets` list.
  std::vector<int> labelList();
  /// `(a, b)`, or nothing if the next operand is no list.
  std::vector<Slot> registerList();
  /// A name that stands for no register, such as a function's.
  std::string name();

  /// For a hint, or whatever else the emulator has no use for.
  void hasNoEffect();

  /// The message follows the instruction's name, as in "'add.f32' needs ...".
  void refuse(const std::string& message);

  Names& names;
  InstructionInfo& info;
  Instruction instruction;

 private:
  void fail(Position position, const std::string& message);
  [[nodiscard]] std::string spelling() const;
  const Operand& next();
  std::span<const Operand> nextVector(int count);
  Address addressFrom(const Operand& base, Space space);
  Slot registerOf(const Operand& operand, const Type& type, Fit fit);
  void addResult(const Operand& operand, const Type& type, Fit fit);
  Slot valueOf(const Operand& operand, const Type& type, Fit fit);

  const Statement& statement_;
  const Syntax& module_;
  std::vector<std::string_view> modifiers_;
  size_t operandsTaken_ = 0;
  Status status_;
};

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

/// An opcode such as `add` is in both of the first two, and its type chooses.
std::span<const Opcode> floatOpcodes();
std::span<const Opcode> integerOpcodes();
std::span<const Opcode> bitOpcodes();
std::span<const Opcode> moveOpcodes();
std::span<const Opcode> conversionOpcodes();
std::span<const Opcode> memoryOpcodes();
std::span<const Opcode> atomicOpcodes();
std::span<const Opcode> matrixOpcodes();
std::span<const Opcode> warpgroupOpcodes();
std::span<const Opcode> tensorMapOpcodes();
std::span<const Opcode> barrierOpcodes();
std::span<const Opcode> controlOpcodes();
std::span<const Opcode> callOpcodes();

}  // namespace lanewise::emulator::ptx
