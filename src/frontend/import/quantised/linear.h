#pragma once

#include "frontend/import/quantised/quantisation.h"
#include "frontend/import/shorthand.h"

namespace lanewise {

Status checkWeightExtents(int64_t n, int64_t k, const Quantisation& weights);

/// The function for a size with `--weights`: activations [m, k] times quantised weights [n, k].
/// Its arguments are the activations' tensors, then the weights', then any bias.
Result<std::string> quantisedLinearToMlir(int64_t m, int64_t n, int64_t k,
                                          const Shorthand& shorthand);

}  // namespace lanewise
