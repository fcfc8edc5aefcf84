#pragma once

#include "frontend/frontend.h"
#include "frontend/launches/formed_kernel.h"

namespace lanewise::frontend {

/// Joins kernels that lie near one another, in the ways of joins.h, wherever that is estimated to
/// be no slower or else the options ask for it. A note gives each estimate. Returns the rewrites
/// that changed something.
std::set<Rewrite> mergeKernels(std::vector<FormedKernel>& kernels, const Bundle& interface,
                               const ImportOptions& options);

}  // namespace lanewise::frontend
