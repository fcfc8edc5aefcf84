#pragma once

#include "kernels/attention/build/state.h"

namespace lanewise::attention {

/// Takes a workgroup's queries through its steps of keys. The state's k tells apart the waves that
/// share them.
State attend(const Site& site, const Work& work);

}  // namespace lanewise::attention
