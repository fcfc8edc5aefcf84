#pragma once

#include <functional>

#include "bundle/packed_layout.h"
#include "hardware/chip.h"
#include "kernels/gemm/dynamic/size_grid.h"
#include "kernels/gemm/scheduling/schedule.h"

namespace lanewise::gemm {

enum class DataTiling { Auto, Off, Rhs, All };

/// What steers the compiling of products.
struct Options {
  /// `--set` and `--virtual-dense`. They apply to every contraction.
  Constraints constraints;
  DataTiling dataTiling = DataTiling::Auto;
  /// The layout of weights that are already packed.
  std::optional<PackedLayout> packedLike;
  /// For each of the bundle's dynamic sizes, the values that it should be quick for. May be empty.
  std::vector<Interval> ranges;
  /// How many schedules to keep in each kernel's report, the chosen one included.
  size_t candidates = 6;

  /// The schedule to use for a kernel, as `Schedule::text`, by `KernelReport::key`. Unset, it is
  /// what `lanewise tune` has remembered. It counts only when nothing else steers the schedule. It
  /// may be called from several threads at once.
  std::function<std::optional<std::string>(const std::string& key)> remembered;
};

}  // namespace lanewise::gemm
