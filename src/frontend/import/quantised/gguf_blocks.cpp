#include "frontend/import/quantised/gguf_blocks.h"

#include <algorithm>
#include <array>

namespace lanewise {
namespace {

using enum ElementType;

/// Reads the fields of the body's row n. A position is an affine expression of k.
class GgufRow {
 public:
  GgufRow(TextBody& body, const GgufFields& fields) : body_(body), fields_(fields) {}

  [[nodiscard]] TextScalar at(std::string_view field, std::string_view position) const {
    return body_.read(fields_.at(std::string(field)), fmt::format("n, {}", position));
  }
  /// The `index`th run of `count` bits in a byte.
  [[nodiscard]] TextScalar bits(std::string_view field, std::string_view position, int count,
                                std::string_view index) const {
    const TextScalar byte = at(field, position).to(I32);
    return (byte >> body_.index(fmt::format("({}) * {}", index, count))) & ((1 << count) - 1);
  }
  [[nodiscard]] TextBody& body() const { return body_; }

 private:
  TextBody& body_;
  const GgufFields& fields_;
};

/// A byte holds values j and j + 16.
TextScalar valueOfQ40(const GgufRow& row) {
  const TextScalar code =
      (row.bits("qs", "(k floordiv 32) * 16 + k mod 16", 4, "(k floordiv 16) mod 2") - 8).to(F32);
  return code * row.at("d", "k floordiv 32").to(F32);
}

TextScalar valueOfQ80(const GgufRow& row) {
  const TextScalar code = row.at("qs", "k").to(F32);
  return code * row.at("d", "k floordiv 32").to(F32);
}

/// A byte holds values j and j + 32.
///
/// Each run of 32 values has a 6-bit factor for the scale, and one for the minimum, in the block's
/// 12 bytes of `scales`. Those of runs 0 to 3 are the low bits of bytes 0 to 3 and 4 to 7. Those of
/// runs 4 to 7 are the nibbles of bytes 8 to 11, below the two bits that the others have to spare.
TextScalar valueOfQ4K(const GgufRow& row) {
  const TextScalar code =
      row.bits("qs", "(k floordiv 64) * 32 + k mod 32", 4, "(k floordiv 32) mod 2").to(F32);
  const auto byteFrom = [&](int first) {
    const std::string position =
        fmt::format("(k floordiv 256) * 12 + (k floordiv 32) mod 4 + {}", first);
    return row.at("scales", position).to(I32);
  };
  const TextScalar isEarly = row.body().index("(k floordiv 128) mod 2").is("eq", 0);
  const auto scaled = [&](std::string_view unit, int first, const TextScalar& nibble) {
    const TextScalar byte = byteFrom(first), early = byte & 63;
    const TextScalar factor = isEarly.select(early, nibble | (byte >> 6) << 4).to(F32);
    return factor * row.at(unit, "k floordiv 256").to(F32);
  };
  const TextScalar nibbles = byteFrom(8);
  const TextScalar scale = scaled("d", 0, nibbles & 15), minimum = scaled("dmin", 4, nibbles >> 4);
  return code * scale - minimum;
}

/// A byte of `ql` holds the low nibbles of values j and j + 64, and one of `qh` the high pairs of
/// bits of j, j + 32, j + 64 and j + 96. Each run of 16 values has a signed factor for the scale.
TextScalar valueOfQ6K(const GgufRow& row) {
  const TextScalar low =
      row.bits("ql", "(k floordiv 128) * 64 + k mod 64", 4, "(k floordiv 64) mod 2");
  const TextScalar high =
      row.bits("qh", "(k floordiv 128) * 32 + k mod 32", 2, "(k floordiv 32) mod 4");
  const TextScalar code = ((low | high << 4) - 32).to(F32);
  const TextScalar factor = row.at("scales", "k floordiv 16").to(F32);
  return code * (factor * row.at("d", "k floordiv 256").to(F32));
}

struct GgufField {
  std::string_view name;  ///< As in ggml's structure.
  ElementType type;
  int count = 0;  ///< In a block.
};

struct GgufType {
  QuantisedFormat format;
  std::array<GgufField, 4> fields;
  TextScalar (*value)(const GgufRow&);
};

constexpr auto kGgufTypes = std::to_array<GgufType>({
    {QuantisedFormat::GgufQ40, {{{"qs", U8, 16}, {"d", F16, 1}}}, valueOfQ40},
    {QuantisedFormat::GgufQ80, {{{"qs", I8, 32}, {"d", F16, 1}}}, valueOfQ80},
    {QuantisedFormat::GgufQ4K,
     {{{"qs", U8, 128}, {"scales", U8, 12}, {"d", F16, 1}, {"dmin", F16, 1}}},
     valueOfQ4K},
    {QuantisedFormat::GgufQ6K,
     {{{"ql", U8, 128}, {"qh", U8, 64}, {"scales", I8, 16}, {"d", F16, 1}}},
     valueOfQ6K},
});

const GgufType& typeOf(QuantisedFormat format) {
  return *std::ranges::find(kGgufTypes, format, &GgufType::format);
}

}  // namespace

GgufFields declareGgufFields(TextFunction& function, const Quantisation& how) {
  // Random scales are from 2^-11 to 2^-7, so that a result of f16 does not overflow.
  constexpr std::string_view kSmallScales = R"(lanewise.random = "??1?")";
  GgufFields fields;
  for (const auto& [name, type, count] : typeOf(how.format).fields) {
    if (count == 0) break;
    const char columns = function.newLabel(function.extentOf('k') / how.group * count);
    fields.emplace(name, function.argument(std::string(name), {'n', columns}, type,
                                           type == F16 ? kSmallScales : ""));
  }
  return fields;
}

TextScalar ggufValue(TextBody& body, const GgufFields& fields, QuantisedFormat format) {
  return typeOf(format).value(GgufRow(body, fields));
}

}  // namespace lanewise
