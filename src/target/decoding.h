#pragma once

#include <optional>
#include <string_view>

#include "hardware/architecture.h"
#include "support/element_type.h"

// Quantised values are codes of four or eight bits. A lane turns them into what an instruction
// takes a whole register at a time: nine instructions make eight f16 of a word of int4, where one
// value at a time takes 24. backend/emit/decode.cpp has the methods, and this file says which
// exist and what they cost.
namespace lanewise {

/// What a code stands for.
enum class Encoding {
  Unsigned,
  Signed,
  Float,  ///< An fp8 is its own value, and four bits are an E2M1.
  /// Half the value of an f8E4M3FN. That is what its bits are as an f8E4M3FNUZ, but for minus zero
  /// and NaN.
  Halved,
};

std::string_view nameOf(Encoding encoding);
std::optional<Encoding> parseEncoding(std::string_view name);

/// Of `codes`, which is U4, I8 or an fp8 type.
struct Decoding {
  ElementType codes;
  Encoding encoding;
};

/// Whether the vector unit has an instruction that widens this fp8 type.
bool convertsNatively(const Architecture& architecture, ElementType fp8);

/// The vector instructions for each element, or nothing if there is no method.
std::optional<double> costOf(const Decoding& decoding, ElementType to,
                             const Architecture& architecture);

}  // namespace lanewise
