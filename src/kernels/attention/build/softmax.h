#pragma once

#include "kernels/attention/build/state.h"

namespace lanewise::attention {

/// One step of the online softmax. It brings `state` up to date with `scores`, but for their share
/// of the sums, and returns their weights in the instruction's type.
///
/// The scores lie as `Layouts::scores`. Each lane keeps a total and a top of its own keys, so that
/// most steps exchange nothing between lanes.
mlir::Value weigh(const Site& site, mlir::Value scores, State& state);

}  // namespace lanewise::attention
