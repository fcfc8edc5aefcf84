#pragma once

#include <string>

#include "runtime/tensor.h"

namespace lanewise::cli {

/// One ARG of `launch`.
struct LaunchArgument {
  std::string text;  ///< As typed.
  std::string path;  ///< Of a buffer.
  bool isInput = false, isOutput = false;
  bool isNull = false;
  Tensor value;  ///< A scalar has no shape.
  uint64_t bytes = 0;

  [[nodiscard]] bool isBuffer() const { return isInput || isOutput; }
};

/// Reads the inputs too.
Result<LaunchArgument> parseLaunchArgument(const std::string& text);

}  // namespace lanewise::cli
