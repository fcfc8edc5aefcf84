#pragma once

#include <string_view>

#include "support/error.h"

namespace lanewise::emulator::ptx {

struct Position {
  int line = 1, column = 1;
};

/// Bad input at a place in the text.
Failure errorAt(Position position, const std::string& message);

struct Token {
  enum class Kind {
    Name,    ///< `ld`, `%r1`, `$L__BB0_2`
    Dotted,  ///< `.reg`, `.L2::128B`: a directive or a modifier.
    Number,
    String,
    Punctuation,
    Invalid,
    End,
  };
  Kind kind = Kind::End;
  std::string_view text;
  Position position;
};

/// Skips white space and comments.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  Token next();

  /// Whether the last token lies between the comments that LLVM puts around inline assembly.
  [[nodiscard]] bool isInInlineAssembly() const { return isInInlineAssembly_; }

 private:
  void advance(size_t count);
  void skipSpace();
  [[nodiscard]] size_t wordLength(bool withDots) const;

  std::string_view rest_;
  Position position_;
  bool isInInlineAssembly_ = false;
};

}  // namespace lanewise::emulator::ptx
