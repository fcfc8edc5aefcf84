#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

// The shorthand for attention is one word, which docs/attention.md describes:
//
//   attention:heads=32,kv_heads=8,queries=1024,size=128,causal,type=bf16
namespace lanewise {

/// The plain linalg that it stands for: a product, a softmax and a product.
Result<std::string> attentionToMlir(std::string_view problem);

}  // namespace lanewise
