#include "target/conversions.h"

namespace lanewise {

bool roundsToBf16(const Architecture& architecture) {
  return architecture.vendor == Vendor::Nvidia || architecture.family == Family::Cdna4;
}

}  // namespace lanewise
