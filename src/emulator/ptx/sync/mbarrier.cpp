#include "emulator/ptx/sync/mbarrier.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr int64_t kLargestCount = (1 << 20) - 1;

}  // namespace

Status Mbarrier::initialise(uint32_t arrivals) {
  if (arrivals < 1 || arrivals > kLargestCount) {
    return fault("an mbarrier expects from 1 to {} arrivals, not {}", kLargestCount, arrivals);
  }
  expected_ = pendingArrivals_ = arrivals;
  phase_ = pendingBytes_ = 0;
  arrivals_ = completed_ = {};
  return {};
}

Status Mbarrier::arrive(uint32_t count, bool drops) {
  if (count < 1 || count > pendingArrivals_) {
    return fault("this arrives with a count of {} at {}", count, describe());
  }
  if (drops) expected_ -= count;
  pendingArrivals_ -= count;
  completeIfDone();
  return {};
}

Status Mbarrier::expectBytes(int64_t bytes) {
  pendingBytes_ += bytes;
  if (std::abs(pendingBytes_) > kLargestCount) {
    return fault("an mbarrier counts at most {} bytes, not {}", kLargestCount, pendingBytes_);
  }
  if (bytes != 0) completeIfDone();
  return {};
}

void Mbarrier::completeIfDone() {
  if (pendingArrivals_ != 0 || pendingBytes_ != 0) return;
  arrivals_.finished.raise(now());
  completed_ = arrivals_;
  pendingArrivals_ = expected_;
  ++phase_;
  ++time_;
}

const View& Mbarrier::observe() {
  observedTime_ = time_ - 1;
  return completed_;
}

Stamp Mbarrier::startLoad(const InstructionInfo& load) {
  load_ = &load;
  loadTime_ = time_;
  return now();
}

const InstructionInfo* Mbarrier::unobservedLoad() const {
  return loadTime_ > observedTime_ ? load_ : nullptr;
}

std::string Mbarrier::describe() const {
  std::string state =
      fmt::format("lacks {} arrival{}", pendingArrivals_, pendingArrivals_ == 1 ? "" : "s");
  if (pendingBytes_ > 0) state += fmt::format(" and {} bytes", pendingBytes_);
  if (pendingBytes_ < 0) state += fmt::format(" and has {} bytes too many", -pendingBytes_);
  return fmt::format("phase {} of the mbarrier at shared address {}, which {}", phase_, address_,
                     state);
}

}  // namespace lanewise::emulator::ptx
