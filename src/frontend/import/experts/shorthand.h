#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

// The plain linalg of the two shorthands that docs/experts.md describes. `weights` is a quantised
// format, or empty.
namespace lanewise {

/// For `grouped_matmul:groups=8,m=512,n=256,k=256`.
Result<std::string> groupedToMlir(std::string_view problem, const std::string& weights);

/// For `moe:tokens=16,experts=8,top=2,hidden=512,width=256`.
Result<std::string> moeToMlir(std::string_view problem, const std::string& weights,
                              const std::string& activation);

}  // namespace lanewise
