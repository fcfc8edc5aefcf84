#pragma once

#include "launch/host_launch.h"

namespace lanewise {

/// Gives `call` its argument bytes and its pointers. Refuses arguments that do not fit the kernel.
///
/// A structure that is passed by value is given field by field. A tensor map is given as the
/// arguments of `cuTensorMapEncodeTiled` after the first, each array written out.
Status placeArguments(std::span<const HostArgument> arguments, const KernelInfo& kernel,
                      LoneLaunch& call);

}  // namespace lanewise
