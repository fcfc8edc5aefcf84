#pragma once

#include "hardware/architecture.h"

namespace lanewise {

/// Whether one instruction rounds f32 to bf16. Without it, a correct rounding takes five or six.
bool roundsToBf16(const Architecture& architecture);

}  // namespace lanewise
