#pragma once

#include "frontend/import/quantised/stored_matrix.h"

namespace lanewise {

/// Writes the ops that quantise activations `x`, a tensor [m, k], to the nearest codes. A scale
/// that is known beforehand becomes an argument of the function.
StoredMatrix quantiseActivations(TextFunction& function, const TextTensor& x,
                                 const Quantisation& how);

}  // namespace lanewise
