#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emulator/ptx/text/lexer.h"
#include "emulator/ptx/type.h"

/// A PTX module as it is written. Its string views point into the text.
namespace lanewise::emulator::ptx {

enum class Space { Generic, Global, Shared, Local, Constant, Parameter };

struct Literal {
  enum class Kind { Integer, F32, F64 };
  Kind kind = Kind::Integer;
  uint64_t bits = 0;

  /// Empty if it is no value of that type.
  [[nodiscard]] std::optional<uint64_t> as(const Type& type) const;
};

struct Operand {
  enum class Kind {
    Name,     ///< `%r1`, `!%p1`, `%tid.x`, `table+8`
    Literal,  ///< `-1`, `0f3F800000`
    Address,  ///< `[%rd1+8]`, with one part, or `[%rd1, {%r1, %r2}]`.
    Vector,   ///< `{%r1, %r2}`
    Pair,     ///< `%r1|%p1`
    List,     ///< `(a, b)`
  };
  Kind kind = Kind::Name;
  Position position;
  std::string name;
  bool negated = false;
  Literal literal;  ///< For a name, what is added to it.
  std::vector<Operand> parts;
};

/// What a `.loc` says. Files go by the numbers that `.file` gives them.
struct LineDirective {
  uint32_t file = 0, line = 0;
  uint32_t callerFile = 0, callerLine = 0;  ///< In the kernel itself, for code that was inlined.
};

struct Statement {
  Position position;
  std::string text;
  int scope = 0;
  std::optional<Operand> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  ///< With no dots.
  std::vector<Operand> operands;
  LineDirective source;
};

struct Variable {
  std::string_view name;
  Position position;
  Space space = Space::Global;
  uint32_t bytes = 0, alignment = 1;
  bool isExtern = false;
  bool isPointer = false;
  std::vector<uint8_t> initial;  ///< The rest is zero.
};

/// What stands between a pair of braces.
struct Scope {
  struct Registers {
    int bits = 0;
    uint64_t count = 0;
  };
  int parent = -1;
  std::map<std::string_view, int> registerBits;
  std::map<std::string_view, Registers> numbered;  ///< `%r<8>` declares %r0 to %r7.
  std::map<std::string_view, int> labels;          ///< The index of the next statement.
  std::map<std::string_view, std::vector<std::string_view>> branchTargets;  ///< Lists of labels.
};

struct Entry {
  std::string_view name;
  std::vector<Variable> parameters, variables;
  std::optional<std::array<uint32_t, 3>> requiredBlock, largestBlock;
  std::optional<uint32_t> mostRegisters;
  uint32_t leastBlocksPerUnit = 1;
  std::vector<Scope> scopes;
  std::vector<Statement> statements;  ///< No path runs past the last.
};

struct Syntax {
  int target = 0;           ///< 80 for sm_80.
  bool isSpecific = false;  ///< As sm_90a is, which has instructions that later GPUs lack.
  Position targetPosition;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
  std::map<uint32_t, std::string> files;
};

Result<Syntax> parse(std::string_view text);

}  // namespace lanewise::emulator::ptx
