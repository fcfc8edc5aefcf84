#pragma once

#include <llvm/Support/AMDHSAKernelDescriptor.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "emulator/emulator.h"

namespace lanewise::emulator::amdgpu {

/// A range of addresses in the loaded image.
struct Extent {
  uint64_t start = 0, end = 0;
};

struct KernelSymbol {
  llvm::amdhsa::kernel_descriptor_t descriptor = {};
  Extent code;     ///< Of its own function.
  Extent segment;  ///< Which holds the functions that it may call too.

  // From the metadata, if there is any.
  std::optional<std::vector<KernelParameter>> parameters;
  std::map<std::string, KernelParameter> hiddenParameters;  ///< Such as "hidden_block_count_x".
  uint32_t maxWorkgroupSize = 1024;
  int scalarRegisters = 0;
};

/// An HSA code object, checked and laid out as a loader would.
struct CodeObject {
  std::string architecture;  ///< For a generic one, the first that it runs on.
  bool isGeneric = false;
  bool requiresEccOff = false;
  bool requiresXnackOff = false;
  std::vector<uint8_t> image;
  /// Where a 64-bit address within the image lies, to which the image's own must be added.
  std::vector<uint64_t> relocations;
  bool hasVariables = false;
  std::map<std::string, KernelSymbol, std::less<>> kernels;
  std::map<std::string, std::string> debugSections;  ///< By a name such as "debug_line".
};

Result<CodeObject> parseCodeObject(std::span<const std::byte> file);

}  // namespace lanewise::emulator::amdgpu
