#pragma once

#include "launch/host_launch.h"

namespace lanewise {

/// Where each argument goes in the kernel's argument segment. Refuses those that do not fit it.
Result<std::vector<KernelParameter>> placeArguments(std::span<const HostArgument> arguments,
                                                    const KernelInfo& kernel);

}  // namespace lanewise
