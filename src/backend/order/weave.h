#pragma once

#include "backend/order/interleave.h"

namespace lanewise {

/// Orders a kernel whose products wait for much arithmetic, as attention's second waits for a
/// softmax. Wherever it multiplies, all else is dealt out between the matrix instructions, and that
/// order is pinned. Without `overlaps`, arithmetic cannot run beside them, and stays together.
void weave(llvm::Function& kernel, const Pace& pace, bool overlaps, IrBuilder& builder,
           Platform& platform);

}  // namespace lanewise
