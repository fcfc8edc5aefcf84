#include "schedule/assumption.h"

namespace lanewise {

void Addressing::addAssumptions(const Transfer& transfer, bool isRead,
                                std::vector<Assumption>& to) const {
  const Access& access = transfer.access;
  const VectorRules rules{vectorBytes, architecture.unalignedGlobalAccess};
  for (const Axis axis : kTileAxes) {
    const Run run = runAlong(transfer, axis, extents[axis], rules);
    if (!isRead || !run.straddles(extents[axis])) continue;
    for (const Polynomial& margin : straddleMargins(access, axis))
      to.push_back({Assumption::Kind::LongRows, {margin}, run.length});
  }
  // Without a descriptor, a masked load reads the start of its buffer, unless it may branch.
  const bool descriptors = architecture.hasBufferDescriptors && addressBits == 32;
  if ((transfer.shift || !access.bounds.empty()) && !descriptors && vectorBytes > 1)
    to.push_back({Assumption::Kind::LongRows, {access.elements}, 1});
  if (addressBits == 64) return;

  // The margin is for the last vector, and keeps clear of the offset that stands for "nothing".
  const int64_t limit = ((int64_t{1} << 31) - 4096) * 8 / bitsOf(transfer.type);
  Assumption near{Assumption::Kind::NearOffsets, {access.elements}, limit};
  if (auto reach = reachOf(access, tile, extents.k); reach && !transfer.shift)
    near.sizes.push_back(*reach);
  to.push_back(near);
}

}  // namespace lanewise
