#pragma once

#include "dialect/build/index.h"

namespace lanewise {

/// The K steps from `first` up to `end`.
struct StepRange {
  Index first, end;
};

/// The share of one of `slices` workgroups. Only its last step can reach past the end of k.
StepRange stepsOfSlice(const Index& steps, const Index& slice, const Index& slices);

}  // namespace lanewise
