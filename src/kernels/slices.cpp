#include "kernels/slices.h"

namespace lanewise {

StepRange stepsOfSlice(const Index& steps, const Index& slice, const Index& slices) {
  const Index share = steps / slices;
  const Index extra = steps % slices;
  Index first = slice * share;
  Index count = share;
  if (extra.constant() != 0) {
    // The first slices take one step more. One with none takes a step that is all padding.
    first = first + min(slice, extra);
    count = max(share + (min(slice + 1, extra) - min(slice, extra)), 1);
  }
  return {first, first + count};
}

}  // namespace lanewise
