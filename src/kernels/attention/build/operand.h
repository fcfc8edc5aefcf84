#pragma once

#include "kernels/fusion.h"

namespace lanewise::attention {

/// One tile of the queries, the keys or the values, in the type that it has. `size` is the axis
/// that runs along a head.
///
/// A lookup's place, such as a page from a table, is worked out once for each row and not for each
/// element. In a loop, that happens a step before the load that needs it. Such loads are issued for
/// steps past the last too, so `site.origin` must be that of a step that exists.
mlir::Value loadOperand(TileBuilder& tiles, mlir::Region& region, const FusionSite& site,
                        Axis size);

}  // namespace lanewise::attention
