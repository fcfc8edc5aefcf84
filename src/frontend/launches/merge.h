#pragma once

#include "frontend/judge.h"
#include "frontend/launches/formed_kernel.h"

namespace lanewise::frontend {

/// Joins kernels that lie near one another, in the ways of joins.h, wherever that is estimated to
/// be no slower or else `fusing` asks for it. A note gives each estimate. False if nothing was
/// joined.
bool mergeKernels(std::vector<FormedKernel>& kernels, const Bundle& interface, const Judge& judge,
                  Fusing fusing);

}  // namespace lanewise::frontend
