#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/element_type.h"

namespace lanewise {

/// What an attention shorthand says, with its defaults filled in. An extent may be
/// `kDynamicExtent` where docs/attention.md says so.
struct AttentionFields {
  int64_t batch = 1, heads = 1, kvHeads = 1, queries = 0, keys = 0, size = 0, valueSize = 0;
  ElementType type = ElementType::F16, cache = type, result = type;
  double scale = 1;
  bool causal = false, lse = false;
  std::optional<int64_t> window;
  std::optional<double> softcap;
  std::optional<ElementType> mask, sinks;
  std::string maskAxes = "bhqk";
  std::string lengthFirst;  ///< Of q, k and v, those that are [batch, length, heads, size].

  /// With a paged cache, `queries` counts those of all sequences, and `batch` the sequences.
  bool isPaged = false;
  int64_t pages = 0, pageSize = 0;
  int64_t tableWidth = 0;  ///< The most pages that a sequence has.
  int64_t block = 1;       ///< Up to so many queries of one sequence are taken together.
};

Result<AttentionFields> parseAttentionFields(std::string_view problem);

}  // namespace lanewise
