#include "kernels/rows/problem.h"

namespace lanewise::rows {

double Problem::bytesOf(const Transfer& transfer) const {
  const Access& access = transfer.access;
  double elements = 1;
  for (const Axis axis : {Axis::M, Axis::K})
    elements *= access.offset.uses(axis) ? static_cast<double>(expected[axis]) : 1;
  // Windows overlap, so they hold more points than their buffer has elements.
  std::optional<int64_t> all = access.elements.constant();
  if (!all && nest) {
    const std::optional<Polynomial> each = access.elements.dividedBy(nest->outermost);
    if (each && each->constant()) all = *each->constant() * nest->counts.back();
  }
  return std::min(elements, static_cast<double>(all.value_or(INT64_MAX))) *
         lanewise::bytesOf(transfer.type);
}

}  // namespace lanewise::rows
