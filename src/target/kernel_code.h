#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "index/polynomial.h"

namespace lanewise {

/// A tensor map that a kernel takes after its other arguments. Dimension 0 is the contiguous one.
struct TensorMapParameter {
  int buffer = 0;  ///< The kernel's argument that points at the tensor.
  int elementBytes = 1;
  std::vector<Polynomial> sizes;    ///< In elements.
  std::vector<Polynomial> strides;  ///< In bytes, from dimension 1 on.
  std::vector<uint32_t> box;        ///< What one copy moves. Its rows are as long as their swizzle.

  bool operator==(const TensorMapParameter&) const = default;
};

/// One kernel, compiled.
struct KernelCode {
  std::string image;      ///< An HSA code object, or PTX.
  std::string extension;  ///< Of its file.
  int ldsBytes = 0;
  int dynamicLdsBytes = 0;  ///< The part of it that the launch must ask for.
  int loaderWaves = 0;      ///< Those that a workgroup has besides the ones that hold its tiles.
  std::vector<TensorMapParameter> tensorMaps;
  /// What the register allocator reports, where it is ours to run: "vgprs", "spills" and so on.
  std::map<std::string, int64_t> resources;
  std::string assembly, llvm, mlir;  ///< If they were asked for.

  /// The registers that did not fit.
  [[nodiscard]] int spills() const {
    return resources.contains("spills") ? static_cast<int>(resources.at("spills")) : 0;
  }
};

}  // namespace lanewise
