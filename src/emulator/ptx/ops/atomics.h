#pragma once

#include <cstdint>

#include "emulator/ptx/type.h"

namespace lanewise::emulator::ptx {

enum class Atomic { Add, Min, Max, Increment, Decrement, And, Or, Xor, Exchange, CompareAndSwap };

/// The new value of a cell. Only a compare-and-swap uses `c`.
uint64_t atomicResult(Atomic operation, const Type& type, bool isGlobal, uint64_t old, uint64_t b,
                      uint64_t c);

}  // namespace lanewise::emulator::ptx
