#pragma once

#include <span>
#include <string>
#include <string_view>

#include "support/error.h"

namespace lanewise::fuzz {

/// Whatever the input, it must return, and never with an internal error.
struct Parser {
  std::string_view name;  ///< Also its folder under corpus/, and its file under dictionaries/.
  Status (*feed)(std::string_view input);
  /// For a language, in which a changed byte is nearly always a syntax error: see `mutateWords`.
  bool hasWords = false;
};

std::span<const Parser> parsers();

Status feedShorthand(std::string_view input);
Status feedRanges(std::string_view input);
Status feedMlir(std::string_view input);

/// Changes a program so that it is likely to parse still, and so to reach the code behind the
/// parser: a number, type, op or name becomes another of its kind, here or everywhere at once.
/// Turning every `64` into `1` keeps the types of all the ops in agreement.
std::string mutateWords(std::string_view text, unsigned seed);

}  // namespace lanewise::fuzz
