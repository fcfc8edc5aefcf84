#pragma once

#include "kernels/gemm/dynamic/size_grid.h"
#include "kernels/gemm/pending_kernel.h"

namespace lanewise::gemm {

/// A kernel for some of the sizes. It runs if `condition` and its schedule's assumptions hold, and
/// no earlier one does.
struct Specialisation {
  enum class Use {
    Once,     ///< As one kernel.
    Divided,  ///< As a few kernels, which divide the sizes between them by cost.
    IfTuned,  ///< As one kernel, and only if a tuning result is stored for it.
  };

  PendingKernel kernel;
  Expr condition = 1;
  std::string purpose;  ///< In words.
  Use use = Use::Once;
  SizeBox box;              ///< A further condition.
  bool isFallback = false;  ///< For sizes that are seldom met, and so worth fewer kernels.
};

/// Just the kernel itself, if its sizes are static. The last one assumes nothing.
std::vector<Specialisation> specialise(const PendingKernel& kernel, const Target& target);

}  // namespace lanewise::gemm
