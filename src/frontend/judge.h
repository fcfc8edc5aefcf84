#pragma once

#include <cmath>
#include <functional>
#include <valarray>

#include "kernels/kernel_call.h"

namespace lanewise {

/// How far ops share launches: as is estimated to be quickest, wherever they can, or with no
/// producer in a product's K loop and no two products in one launch.
enum class Fusing { Auto, All, None };

/// A time at small values of the dynamic sizes, and at large ones.
using Seconds = std::valarray<double>;

/// Estimates one of a function's kernels. The time is infinite if it cannot be compiled. The front
/// end knows no target, and so leaves this to its caller.
using Judge = std::function<Seconds(const KernelCall&, const Bundle& interface)>;

/// The geometric mean, so that neither end of a range outweighs the other.
inline double typical(const Seconds& seconds) { return std::sqrt(seconds.min() * seconds.max()); }

}  // namespace lanewise
