#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include <algorithm>
#include <bit>
#include <set>

#include "emulator/ptx/text/lines.h"
#include "emulator/ptx/text/syntax.h"

namespace lanewise::emulator::ptx {
namespace {

using enum Token::Kind;

constexpr int kDeepestScope = 64;
constexpr uint64_t kLargestVariable = 1 << 30;

std::optional<Literal> parseLiteral(llvm::StringRef text) {
  Literal literal;
  if (text.starts_with_insensitive("0f") || text.starts_with_insensitive("0d")) {
    const bool isDouble = llvm::toLower(text[1]) == 'd';
    literal.kind = isDouble ? Literal::Kind::F64 : Literal::Kind::F32;
    if (text.size() != (isDouble ? 18 : 10) || text.substr(2).getAsInteger(16, literal.bits)) {
      return std::nullopt;
    }
    return literal;
  }
  text.consume_back("U");
  if (!text.getAsInteger(0, literal.bits)) return literal;
  double value = 0;
  if (!text.contains('.') || text.getAsDouble(value)) return std::nullopt;
  return Literal{Literal::Kind::F64, std::bit_cast<uint64_t>(value)};
}

std::optional<Space> spaceNamed(std::string_view directive) {
  if (directive == ".global") return Space::Global;
  if (directive == ".shared") return Space::Shared;
  if (directive == ".local") return Space::Local;
  if (directive == ".const") return Space::Constant;
  if (directive == ".param") return Space::Parameter;
  return std::nullopt;
}

std::string withSingleSpaces(llvm::StringRef text) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(text, words);
  return llvm::join(words, " ");
}

/// The parameters of a call are kept in registers, so `st.param.b64 [p], %rd1` is `mov.b64 p,
/// %rd1`.
void moveIfCallParameter(Statement& statement, const std::set<std::string_view>& parameters) {
  const bool loads = statement.opcode == "ld";
  if ((!loads && statement.opcode != "st") || statement.operands.size() != 2) return;
  Operand& address = statement.operands[loads ? 1 : 0];
  if (address.kind != Operand::Kind::Address || !parameters.contains(address.parts[0].name) ||
      std::erase(statement.modifiers, "param") == 0) {
    return;
  }
  address = Operand(address.parts[0]);
  statement.opcode = "mov";
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text), token_(lexer_.next()) {}

  Result<Syntax> module() {
    Syntax syntax;
    LW_TRY(header(syntax));
    while (token_.kind != End) LW_TRY(declaration(syntax));
    return syntax;
  }

 private:
  Token advance() { return std::exchange(token_, lexer_.next()); }

  bool accept(std::string_view text) {
    if (token_.text != text) return false;
    advance();
    return true;
  }

  [[nodiscard]] Failure expected(std::string_view what) const {
    std::string found;
    llvm::raw_string_ostream stream(found);
    llvm::printEscapedString(token_.text.substr(0, 40), stream);
    return errorAt(token_.position,
                   fmt::format("expected {}, but found {}", what,
                               token_.kind == End ? "the end of the text" : "'" + found + "'"));
  }

  Status expect(std::string_view text) {
    if (accept(text)) return {};
    return expected(fmt::format("'{}'", text));
  }

  Result<std::string_view> name() {
    if (token_.kind != Name) return expected("a name");
    return advance().text;
  }

  Result<Literal> literal() {
    const bool negative = accept("-");
    std::optional<Literal> value = token_.kind == Number ? parseLiteral(token_.text) : std::nullopt;
    if (!value) return expected("a number");
    advance();
    if (!negative) return *value;
    if (value->kind == Literal::Kind::Integer) return Literal{value->kind, -value->bits};
    return Literal{value->kind,
                   value->bits ^ 1ULL << (value->kind == Literal::Kind::F32 ? 31 : 63)};
  }

  Result<uint32_t> count() {
    const auto value = token_.kind == Number ? parseLiteral(token_.text) : std::nullopt;
    if (!value || value->kind != Literal::Kind::Integer || value->bits > kLargestVariable) {
      return expected(fmt::format("a whole number of at most {}", kLargestVariable));
    }
    advance();
    return value->bits;
  }

  std::vector<std::string_view> restOfLine() {
    std::vector<std::string_view> words;
    const int line = token_.position.line;
    while (token_.kind != End && token_.position.line == line) words.push_back(advance().text);
    return words;
  }

  /// Passes the next semicolon or pair of braces.
  Status skipDeclaration() {
    for (int depth = 0; token_.kind != End;) {
      const std::string_view text = advance().text;
      if (text == "{") ++depth;
      if (text == "}") --depth;
      if ((text == "}" || text == ";") && depth == 0) return {};
    }
    return expected("the end of a declaration");
  }

  Status header(Syntax& syntax) {
    if (!accept(".version")) return expected("'.version', which starts PTX text");
    LW_TRY(literal());
    LW_TRY(expect(".target"));
    syntax.targetPosition = token_.position;
    llvm::StringRef target = token_.text;
    if (!target.consume_front("sm_") || target.consumeInteger(10, syntax.target)) {
      return expected("a target such as sm_80");
    }
    syntax.isSpecific = !target.empty();
    advance();
    while (accept(",")) LW_TRY(name());
    LW_TRY(expect(".address_size"));
    return expect("64");
  }

  Status declaration(Syntax& syntax) {
    if (token_.text == ".file") return noteFile(restOfLine(), syntax), Status();
    const bool isExtern = accept(".extern");
    if (!isExtern && !accept(".visible")) accept(".weak");
    // A function matters only to a kernel that calls it, and the call decides whether it can be
    // run.
    if (accept(".section") || accept(".pragma") || accept(".func")) return skipDeclaration();
    if (accept(".entry")) {
      syntax.entries.push_back(LW_TRY(entry()));
      return {};
    }
    if (!spaceNamed(token_.text)) return expected("a kernel or a variable");
    syntax.variables.push_back(LW_TRY(variable()));
    syntax.variables.back().isExtern = isExtern;
    return expect(";");
  }

  Result<Type> type() {
    const Type* found = token_.kind == Dotted ? findType(token_.text.substr(1)) : nullptr;
    if (found == nullptr) return expected("a type");
    advance();
    return *found;
  }

  Result<Variable> variable() {
    Variable made{.position = token_.position, .space = *spaceNamed(advance().text)};
    const uint32_t alignment = accept(".align") ? LW_TRY(count()) : 1;
    const Type element = LW_TRY(type());
    if (!std::has_single_bit(alignment) || element == kPredicate) {
      return errorAt(made.position, "a variable cannot have this alignment or type");
    }
    made.isPointer = accept(".ptr");
    if (made.isPointer && spaceNamed(token_.text)) advance();
    if (made.isPointer && accept(".align")) LW_TRY(count());
    made.name = LW_TRY(name());

    uint64_t bytes = element.bits / 8;
    made.alignment = std::max<uint32_t>(alignment, bytes);
    while (accept("[")) {
      bytes *= token_.text == "]" ? 0 : LW_TRY(count());
      if (bytes > kLargestVariable) return errorAt(made.position, "this variable is too large");
      LW_TRY(expect("]"));
    }
    if (accept("=")) LW_TRY(initialiser(element, made.initial));
    if (bytes != 0 && made.initial.size() > bytes) {
      return errorAt(made.position, "this variable has more initial values than elements");
    }
    made.bytes = std::max<uint64_t>(bytes, made.initial.size());
    return made;
  }

  Status initialiser(const Type& element, std::vector<uint8_t>& bytes) {
    const bool isList = accept("{");
    do {
      const Position position = token_.position;
      const std::optional<uint64_t> value = LW_TRY(literal()).as(element);
      if (!value) return errorAt(position, fmt::format("this is no .{} value", element.name));
      for (int shift = 0; shift < element.bits; shift += 8) bytes.push_back(*value >> shift);
    } while (isList && accept(","));
    return isList ? expect("}") : Status();
  }

  Result<std::array<uint32_t, 3>> block() {
    std::array<uint32_t, 3> sizes = {LW_TRY(count()), 1, 1};
    for (int i = 1; i < 3 && accept(","); ++i) sizes[i] = LW_TRY(count());
    return sizes;
  }

  Result<Entry> entry() {
    Entry made{.name = LW_TRY(name())};
    if (accept("(") && !accept(")")) {
      do {
        if (token_.text != ".param") return expected("'.param'");
        made.parameters.push_back(LW_TRY(variable()));
      } while (accept(","));
      LW_TRY(expect(")"));
    }
    while (!accept("{")) {
      if (accept(".reqntid")) {
        made.requiredBlock = LW_TRY(block());
      } else if (accept(".maxntid")) {
        made.largestBlock = LW_TRY(block());
      } else if (accept(".minnctapersm")) {
        made.leastBlocksPerUnit = LW_TRY(count());
      } else if (accept(".maxnreg")) {
        made.mostRegisters = LW_TRY(count());
      } else if (accept(".pragma")) {
        LW_TRY(skipDeclaration());
      } else {
        return expected("the kernel's body");
      }
    }
    const Position end = LW_TRY(scope(made, -1, 0));
    made.statements.push_back({.position = end, .text = "ret", .opcode = "ret"});
    return made;
  }

  /// Gives the position of the closing brace.
  Result<Position> scope(Entry& entry, int parent, int depth) {
    if (depth == kDeepestScope) {
      return errorAt(token_.position, fmt::format("braces nest more than {} deep", kDeepestScope));
    }
    const int index = static_cast<int>(entry.scopes.size());
    entry.scopes.push_back({parent});
    while (token_.text != "}") {
      if (accept("{")) {
        LW_TRY(scope(entry, index, depth + 1));
      } else if (accept(".reg")) {
        LW_TRY(registers(entry.scopes[index]));
      } else if (token_.text == ".loc") {
        // Within inline assembly, LLVM counts the assembly's lines on from the source's line.
        const bool isInvented = lexer_.isInInlineAssembly();
        const std::vector<std::string_view> words = restOfLine();
        if (!isInvented) lines_.read(words);
      } else if (accept(".pragma")) {
        LW_TRY(skipDeclaration());
      } else if (token_.text == ".param") {
        const Variable parameter = LW_TRY(variable());
        entry.scopes[index].registerBits[parameter.name] = 8 * std::min(parameter.bytes, 8U);
        callParameters_.insert(parameter.name);
        LW_TRY(expect(";"));
      } else if (spaceNamed(token_.text)) {
        entry.variables.push_back(LW_TRY(variable()));
        LW_TRY(expect(";"));
      } else if (!accept(";")) {
        LW_TRY(labelOrStatement(entry, index));
      }
    }
    return advance().position;
  }

  Status registers(Scope& scope) {
    const int bits = LW_TRY(type()).bits;
    do {
      const std::string_view declared = LW_TRY(name());
      if (accept("<")) {
        scope.numbered[declared] = {bits, LW_TRY(count())};
        LW_TRY(expect(">"));
      } else {
        scope.registerBits[declared] = bits;
      }
    } while (accept(","));
    return expect(";");
  }

  Status labelList(std::vector<std::string_view>& labels) {
    do labels.push_back(LW_TRY(name()));
    while (accept(","));
    return expect(";");
  }

  Status labelOrStatement(Entry& entry, int scope) {
    Statement made{.position = token_.position, .scope = scope};
    const char* start = token_.text.data();
    if (accept("@")) made.guard = LW_TRY(simpleOperand());
    if (token_.kind != Name) return expected("an instruction");
    made.opcode = advance().text;
    if (!made.guard && accept(":")) {
      if (accept(".branchtargets"))
        return labelList(entry.scopes[scope].branchTargets[made.opcode]);
      if (entry.scopes[scope].labels.emplace(made.opcode, entry.statements.size()).second)
        return {};
      return errorAt(made.position, fmt::format("label '{}' is defined twice", made.opcode));
    }
    while (token_.kind == Dotted) made.modifiers.push_back(advance().text.substr(1));
    if (token_.text != ";") {
      do made.operands.push_back(LW_TRY(operand()));
      while (accept(","));
    }
    made.text = withSingleSpaces(llvm::StringRef(start, token_.text.data() - start));
    made.source = lines_.current();
    moveIfCallParameter(made, callParameters_);
    entry.statements.push_back(std::move(made));
    return expect(";");
  }

  Result<Operand> simpleOperand() {
    Operand made{.position = token_.position, .negated = accept("!")};
    if (token_.kind != Name) {
      if (made.negated || (token_.kind != Number && token_.text != "-")) {
        return expected("an operand");
      }
      made.kind = Operand::Kind::Literal;
      made.literal = LW_TRY(literal());
    } else {
      made.name = advance().text;
      if (token_.kind == Dotted) made.name += advance().text;
    }
    while (accept("+") || token_.text == "-") made.literal.bits += LW_TRY(literal()).bits;
    return made;
  }

  Result<Operand> enclosed(Operand::Kind kind, std::string_view close) {
    Operand made{.kind = kind, .position = advance().position};
    if (kind == Operand::Kind::List && accept(close)) return made;
    do {
      const bool isCoordinates = kind == Operand::Kind::Address && token_.text == "{";
      made.parts.push_back(LW_TRY(isCoordinates ? operand() : simpleOperand()));
    } while (accept(","));
    LW_TRY(expect(close));
    return made;
  }

  Result<Operand> operand() {
    if (token_.text == "[") return enclosed(Operand::Kind::Address, "]");
    if (token_.text == "{") return enclosed(Operand::Kind::Vector, "}");
    if (token_.text == "(") return enclosed(Operand::Kind::List, ")");
    Operand first = LW_TRY(simpleOperand());
    if (!accept("|")) return first;
    const Operand second = LW_TRY(simpleOperand());
    return Operand{
        .kind = Operand::Kind::Pair, .position = first.position, .parts = {first, second}};
  }

  Lexer lexer_;
  Token token_;
  LineTracker lines_;
  std::set<std::string_view> callParameters_;
};

}  // namespace

std::optional<uint64_t> Literal::as(const Type& type) const {
  if (kind == Kind::Integer) {
    if (type.isFloat()) return std::nullopt;
    return type == kPredicate ? uint64_t{bits != 0} : bits;
  }
  if (kind == Kind::F64 && type == kF32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  }
  if (kind == Kind::F32 && type == kF64) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
  }
  if (type.bits != (kind == Kind::F32 ? 32 : 64)) return std::nullopt;
  return bits;
}

Result<Syntax> parse(std::string_view text) { return Parser(text).module(); }

}  // namespace lanewise::emulator::ptx
