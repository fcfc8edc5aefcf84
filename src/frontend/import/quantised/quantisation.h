#pragma once

#include <cstdint>
#include <string_view>

#include "support/element_type.h"
#include "support/error.h"

// How a matrix [rows, k] is quantised. It is written as a format's name and that format's options:
//
//     gptq,group=64,v2      4-bit codes, with a scale and a zero point for each 64 of a row
//     fp8,group=tensor      fp8 codes, with one scale for them all
namespace lanewise {

enum class QuantisedFormat : uint8_t {
  Gptq,
  Awq,
  Int4,
  Int8,
  Fp8,
  Fp8Block,
  Mxfp4,
  Mxfp8,
  Nvfp4,
  GgufQ40,
  GgufQ80,
  GgufQ4K,
  GgufQ6K,
};

/// Which operand of a product a quantisation is for.
enum class QuantisedRole : uint8_t {
  Weights,
  GivenLhs,     ///< Activations that come as codes and scales.
  ComputedLhs,  ///< Activations that the function quantises.
};

/// Which group each k is in.
enum class GroupOrder : uint8_t {
  Plain,   ///< Group k / G.
  Listed,  ///< The one that `g_idx` gives, as in an act-order checkpoint.
  Sorted,  ///< Group k / G, after sorting. A table gives the activations' column for each k.
};

/// The extent of a group that takes in a whole dimension.
constexpr int64_t kWholeDimension = INT64_MAX;

struct Quantisation {
  QuantisedFormat format;
  std::string_view name;
  int bits;  ///< Of a code.
  /// Of the tensor that holds the codes. An I32 or a U8 has several packed in it.
  ElementType storage;
  /// A U8 is an E8M0 exponent.
  ElementType scales;
  /// The block that shares a scale: so many values of k, in so many rows.
  int64_t group, groupRows = 1;
  ElementType usualLhs = ElementType::BF16;  ///< The activations' type, unless another is given.
  bool hasZeroPoints = false;
  bool zeroPointsLessOne = false;  ///< As GPTQ's first version stores them.
  bool modelOpt = false;  ///< NVFP4's global scale multiplies, and tensors have ModelOpt's names.
  bool isStatic = false;  ///< Activations are quantised by one scale that is given.
  GroupOrder order = GroupOrder::Plain;

  [[nodiscard]] bool isGguf() const { return format >= QuantisedFormat::GgufQ40; }
  [[nodiscard]] bool isFp4() const {
    return format == QuantisedFormat::Mxfp4 || format == QuantisedFormat::Nvfp4;
  }
};

Result<Quantisation> parseQuantisation(std::string_view text, QuantisedRole role);

}  // namespace lanewise
