#pragma once

#include <vector>

#include "frontend/import/linalg_text.h"
#include "frontend/import/quantised/quantisation.h"

// GGUF stores a row as a run of blocks, each with the codes of 32 or 256 values and their scales.
// Blocks of 18, 34 or 210 bytes allow no wide loads, so each field of the block is an argument of
// its own here. Its row has that field of every block, with the bytes as they are in the file.
namespace lanewise {

/// By their names in ggml's structure.
using GgufFields = std::map<std::string, TextTensor>;

/// Makes the fields of weights [n, k] arguments of the function, the codes first.
GgufFields declareGgufFields(TextFunction& function, const Quantisation& how);

/// The f32 value at the body's loops n and k.
TextScalar ggufValue(TextBody& body, const GgufFields& fields, QuantisedFormat format);

}  // namespace lanewise
