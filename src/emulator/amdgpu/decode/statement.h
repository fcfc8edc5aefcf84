#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "emulator/trace.h"
#include "hardware/architecture.h"

namespace lanewise::emulator::amdgpu {

// Scalar registers past the SGPRs.
inline constexpr int kVcc = 106, kTtmp = 108, kM0 = 124, kExec = 126, kScc = 128;
inline constexpr int kNull = 130;  ///< Takes what is written to `null`.

// Flat addresses of LDS and scratch.
inline constexpr uint64_t kSharedAperture = uint64_t{0xfff0} << 32;
inline constexpr uint64_t kPrivateAperture = uint64_t{0xfff8} << 32;

/// How an instruction reads an operand.
struct ValueType {
  enum Kind : uint8_t { Unsigned, Signed, Float, Flag };
  Kind kind = Unsigned;
  int bits = 32;
};

struct Operand {
  enum Kind : uint8_t { Off, Constant, Scalar, Vector, LaneNumber, FloatModes };
  Kind kind = Off;
  /// VGPRs and AGPRs share one numbering, with AGPRs from `Dialect::accumulatorBase`.
  int first = 0;
  int count = 1;
  uint64_t value = 0;  ///< Of a constant.

  bool negate = false, absolute = false, signExtend = false;
  int shift = 0;  ///< Where a narrow value lies in its register.

  static Operand constant(uint64_t value) { return {.kind = Constant, .value = value}; }
  static Operand scalar(int first, int count = 1) { return {Scalar, first, count}; }
};

/// What decoding must know of a kernel.
struct Dialect {
  Family family = Family::Cdna3;
  int waveSize = 64;
  int vectorRegisters = 0;  ///< AGPRs included.
  int accumulatorBase = 0;
  bool hasScratch = false;
  bool hasEcc = false;
  bool mayReplay = false;  ///< Whether XNACK may be on, which repeats accesses after a page fault.

  [[nodiscard]] bool isRdna() const { return family == Family::Rdna3 || family == Family::Rdna4; }
  /// CDNA3 renamed the cache controls, and gave each die an L2 that a release must write back.
  [[nodiscard]] bool hasL2PerDie() const {
    return family == Family::Cdna3 || family == Family::Cdna4;
  }
  /// The end of what `v` registers can reach. From CDNA2 on, AGPRs are the upper part of the same
  /// file: with an `accumulatorBase` of 160, v160 is another name for a0.
  [[nodiscard]] int vgprLimit() const {
    return family == Family::Cdna1 ? accumulatorBase : vectorRegisters;
  }
  [[nodiscard]] Operand laneMask(int first) const { return Operand::scalar(first, waveSize / 32); }
};

/// What `s_set_gpr_idx_on` adds to the numbers of a vector instruction's registers.
struct Indexing {
  static constexpr unsigned kFirstSource = 1, kDestination = 8;

  unsigned operands = 0;  ///< Bits 0 to 2 pick sources, and bit 3 the destination.
  int index = 0;
};

class AmdWave;
using Action = std::function<void(AmdWave&)>;

/// One line of disassembly on its way to an Action. A decoder takes the operands and modifiers that
/// it understands, which fills in `info`. Anything left over makes the instruction unsupported, so
/// nothing is ever silently ignored.
class Statement {
 public:
  /// `text` must outlive it.
  Statement(llvm::StringRef text, uint32_t firstWord, const Dialect& dialect,
            InstructionInfo& info);

  llvm::StringRef mnemonic;
  const uint32_t firstWord;
  const Dialect& dialect;
  InstructionInfo& info;

  /// Whether the action only maps registers to registers, so that it can be run again.
  bool isPure = false;
  /// Whether its completion keeps its place among those on the same counter.
  bool finishesInOrder = true;
  bool mayAccessScratch = false;
  /// Applied to vector registers as they are taken.
  Indexing indexing;
  bool indexIsOutOfRange = false;

  [[nodiscard]] int operandsLeft() const { return static_cast<int>(operands_.size() - taken_); }
  /// The next operand, with constants converted to `type`. Only `withModifiers` may it have any.
  Operand source(ValueType type = {}, bool withModifiers = false);
  Operand destination(bool withModifiers = false);
  Operand vectorSource() { return requireVector(source()); }
  Operand vectorDestination() { return requireVector(destination()); }

  /// For registers that the text does not name.
  Operand reads(Operand operand);
  Operand writes(Operand operand);

  /// The text after `name:` or within `name(...)`; empty for a bare `name`.
  std::optional<llvm::StringRef> modifier(llvm::StringRef name);
  bool flag(llvm::StringRef name) { return modifier(name).has_value(); }
  int64_t number(llvm::StringRef name, int64_t otherwise = 0);
  /// `name:[3,0,1]`, or nothing.
  llvm::SmallVector<int, 8> list(llvm::StringRef name);
  /// `name:[1,0,1]` is 0b101.
  unsigned bits(llvm::StringRef name, unsigned otherwise = 0);

  /// For a hint, or an instruction that is decoded from `firstWord`.
  void ignoreRest();
  void refuse(const std::string& what);

  /// What is unsupported, or else empty.
  [[nodiscard]] std::string problem() const;

 private:
  struct Parsed {
    Operand operand;
    std::optional<double> real;
    bool isLiteral = false;
  };

  [[nodiscard]] std::optional<Parsed> parse(llvm::StringRef text);
  [[nodiscard]] std::optional<Operand> parseRegister(llvm::StringRef text);
  Parsed next(bool withModifiers);
  Operand requireVector(Operand operand);
  Operand indexed(Operand operand, unsigned position);
  void note(std::vector<RegisterRange>& ranges, const Operand& operand) const;

  llvm::SmallVector<Parsed, 6> operands_;
  size_t taken_ = 0;
  int sourcesTaken_ = 0;
  llvm::SmallVector<llvm::StringRef, 6> modifiers_;
  std::string refused_;
};

// Each gives nothing if the mnemonic is not one of its own.
Action decodeControl(Statement& statement);
Action decodeIndexedMove(Statement& statement);
Action decodeScalarAlu(Statement& statement);
Action decodeCrossLane(Statement& statement);
Action decodeMatrix(Statement& statement);
Action decodeMemory(Statement& statement);
Action decodeLds(Statement& statement);
Action decodeScaledConversion(Statement& statement);
Action decodeVectorAlu(Statement& statement);
/// RDNA's pair of instructions that issue as one.
Action decodeDual(Statement& first, Statement& second);

}  // namespace lanewise::emulator::amdgpu
