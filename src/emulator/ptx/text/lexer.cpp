#include "emulator/ptx/text/lexer.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "emulator/emulator.h"

namespace lanewise::emulator::ptx {

Failure errorAt(Position position, const std::string& message) {
  return badInput("{}", message)
      .at(fmt::format("{}:{}:{}", kUnnamedText, position.line, position.column));
}

Lexer::Lexer(std::string_view text) : rest_(text) {
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  // The driver takes PTX as a C string.
  while (rest_.ends_with('\0')) rest_.remove_suffix(1);
}

void Lexer::advance(size_t count) {
  for (const char character : rest_.substr(0, count)) {
    position_ = character == '\n' ? Position{position_.line + 1, 1}
                                  : Position{position_.line, position_.column + 1};
  }
  rest_.remove_prefix(std::min(count, rest_.size()));
}

void Lexer::skipSpace() {
  for (;;) {
    advance(rest_.find_first_not_of(" \t\r\n\f"));
    if (rest_.starts_with("//")) {
      if (rest_.starts_with("// begin inline asm")) isInInlineAssembly_ = true;
      if (rest_.starts_with("// end inline asm")) isInInlineAssembly_ = false;
      advance(rest_.find('\n'));
      continue;
    }
    const size_t end = rest_.starts_with("/*") ? rest_.find("*/", 2) : std::string_view::npos;
    if (end == std::string_view::npos) return;
    advance(end + 2);
  }
}

size_t Lexer::wordLength(bool withDots) const {
  size_t length = 1;
  while (length < rest_.size()) {
    const char character = rest_[length];
    const bool signsExponent = withDots && (character == '-' || character == '+') &&
                               llvm::toLower(rest_[length - 1]) == 'e' &&
                               rest_.substr(0, length).find('.') != std::string_view::npos;
    if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else if (llvm::isAlnum(character) || character == '_' || character == '$' || signsExponent ||
               (withDots && character == '.')) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

Token Lexer::next() {
  using enum Token::Kind;
  skipSpace();
  const auto cut = [&](Token::Kind kind, size_t length) {
    const Token token{kind, rest_.substr(0, length), position_};
    advance(length);
    return token;
  };
  const auto startsWithOneOf = [&](std::string_view characters) {
    return characters.find(rest_[0]) != std::string_view::npos;
  };
  if (rest_.empty()) return cut(End, 0);
  if (llvm::isAlpha(rest_[0]) || startsWithOneOf("_$%")) return cut(Name, wordLength(false));
  if (llvm::isDigit(rest_[0])) return cut(Number, wordLength(true));
  if (rest_[0] == '.') return cut(Dotted, wordLength(false));
  if (startsWithOneOf("{}()[]<>,;:@!|+-=")) return cut(Punctuation, 1);
  if (rest_[0] == '"') {
    const size_t end = rest_.find_first_of("\"\n", 1);
    if (end != std::string_view::npos && rest_[end] == '"') return cut(String, end + 1);
  }
  return cut(Invalid, 1);
}

}  // namespace lanewise::emulator::ptx
