#pragma once

#include <span>

#include "emulator/amdgpu/decode/code_object.h"

namespace lanewise::emulator::amdgpu {

/// Gives instructions their `source`, from the code object's DWARF. Debug information is only an
/// aid, so what is missing or malformed leaves the place unknown and is no error.
void findSources(const CodeObject& object, std::span<InstructionInfo> instructions);

}  // namespace lanewise::emulator::amdgpu
