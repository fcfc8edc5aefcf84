#include "emulator/ptx/sync/register_watch.h"

#include "emulator/ptx/warp.h"

namespace lanewise::emulator::ptx {

void RegisterWatch::reset(uint32_t slots) {
  uses_.assign(slots, {});
  fences_ = 0;
}

bool RegisterWatch::isInFlight(Warp& warp, const Use& use) {
  return use.product != nullptr && !warp.timeline().view().finished.covers(use.stamp);
}

void RegisterWatch::reportInFlight(Warp& warp, const Use& use, const char* verb) {
  if (Finding* finding = warp.newFinding(FindingKind::Hazard, {}, {})) {
    finding->message =
        fmt::format("this {} {} of {}, with no wgmma.wait_group between", verb,
                    use.isSum ? "a sum" : "an operand's register", mention(*use.product));
  }
}

void RegisterWatch::rename(Warp& warp, const Instruction& instruction) {
  Use from = {.copied = fences_};
  for (const Slot source : instruction.sources) {
    const Use& part = uses_[source.index];
    from.written = std::max(from.written, part.written);
    if (!part.isSum || part.stamp.time < from.stamp.time) continue;
    from = {part.product, part.stamp, true, 0, from.written, part.summed, fences_};
  }
  for (const Slot result : instruction.results) {
    Use& to = uses_[result.index];
    if (isInFlight(warp, to) && !isInFlight(warp, from)) reportInFlight(warp, to, "overwrites");
    to = from;
  }
}

void RegisterWatch::check(Warp& warp, const Instruction& instruction) {
  if (instruction.renames) return rename(warp, instruction);
  for (const Slot source : instruction.sources) {
    Use& use = uses_[source.index];
    if (use.isSum && isInFlight(warp, use)) reportInFlight(warp, use, "reads");
    use.read = fences_;
  }
  for (const Slot result : instruction.results) {
    Use& use = uses_[result.index];
    if (isInFlight(warp, use)) reportInFlight(warp, use, "overwrites");
    use = {.written = fences_};
  }
}

void RegisterWatch::startProduct(Warp& warp, Stamp stamp, std::span<const Slot> sums,
                                 std::span<const Slot> a) {
  const InstructionInfo& product = warp.instruction();
  bool isFenced = true;
  for (const Slot slot : a) {
    Use& use = uses_[slot.index];
    if (use.isSum && isInFlight(warp, use)) reportInFlight(warp, use, "reads");
    isFenced &= std::max({use.written, use.summed, use.copied}) < fences_;
    use = {&product, stamp, false, fences_, use.written, use.summed, use.copied};
  }
  for (const Slot slot : sums) {
    Use& use = uses_[slot.index];
    if (!use.isSum && isInFlight(warp, use)) reportInFlight(warp, use, "overwrites");
    const bool chains = use.isSum && use.product->matrix.n == product.matrix.n &&
                        use.product->matrix.k == product.matrix.k;
    isFenced &= std::max({use.read, use.written, chains ? 0 : use.summed}) < fences_;
    use = {&product, stamp, true, use.read, use.written, fences_};
  }
  if (isFenced) return;
  warp.report(FindingKind::MissingFence, {}, {}, "{}",
              fences_ == 0 ? "no wgmma.fence comes before this, the warp's first product"
                           : "this product's registers have been used since the last wgmma.fence");
}

}  // namespace lanewise::emulator::ptx
