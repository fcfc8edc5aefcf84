#pragma once

#include <algorithm>

#include "hardware/chip.h"
#include "kernels/gemm/scheduling/problem.h"
#include "kernels/gemm/scheduling/schedule.h"

namespace lanewise::gemm {

/// Which tiles of the result one workgroup sums alone, and which are cut into slices of k.
///
/// A plain split cuts every tile into `split_k` slices. With `split_tail`, tiles stay whole for as
/// many full rounds of the chip as they make, and those left over are cut so as to fill one more.
/// On 304 units, with `split_tail=1 split_k=8`:
///
///   tiles   whole   cut   slices
///      16       0    16        8   (the most allowed)
///      64       0    64        4
///     200     200     0        1
///     368     304    64        4
///
/// So one kernel suits many sizes. The slices of a tile are added in their own order by whichever
/// finishes last, so that no workgroup waits for another and the result is always the same.
///
/// The scheduler works this out in integers, the host in `Expr`s and the kernel in `Index`es.
template <class Number>
struct WorkMap {
  Number whole, cut, slices;

  [[nodiscard]] Number workgroups() const { return whole + cut * slices; }
};

/// A slice of a dynamic k has at least so many points, unless it is the only one.
constexpr int kShortestSlice = 256;

/// `depth` is the extent of k, and `divide` rounds down.
template <class Number>
WorkMap<Number> workMapOf(const Problem& problem, const Schedule& schedule, const Chip& chip,
                          const Number& tiles, const Number& depth, auto divide) {
  using std::max, std::min;
  const Number one = 1;
  if (schedule.splitK == 1) return {tiles, 0, 1};
  if (!schedule.splitsTail()) return {0, tiles, schedule.splitK};
  const Number round = int64_t{schedule.splitTail} * chip.units;
  const Number left = tiles % round;
  Number slices = min(divide(round, max(left, one)), Number(schedule.splitK));
  if (!problem.extents.k.constant())
    slices = min(slices, max(divide(depth, Number(max(kShortestSlice, schedule.tile.k))), one));
  const Number cut = left * min(slices - one, one);
  return {tiles - cut, cut, slices};
}

/// At the problem's expected extents.
WorkMap<int64_t> workMapOf(const Problem& problem, const Schedule& schedule, const Chip& chip);

/// The plain split that cuts its tiles as `schedule` does those that it gives `slices`.
Schedule withSlices(Schedule schedule, int64_t slices);

/// The workgroups that sum a tile. Whole tiles come first. Of them and of the cut ones, each die
/// has a run, counted tile by tile and then slice by slice.
std::vector<int64_t> workgroupsOf(const WorkMap<int64_t>& map, int dies, int64_t tile);

}  // namespace lanewise::gemm
