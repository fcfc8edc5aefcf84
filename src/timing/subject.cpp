#include "timing/subject.h"

#include <algorithm>
#include <bit>

#include "support/arithmetic.h"
#include "timing/polling.h"

namespace lanewise::timing {
namespace {

/// Takes every wait for another workgroup to be over at the first look.
class Impatient final : public WorkgroupTracer {
 public:
  Impatient(std::unique_ptr<WorkgroupTracer> tracer, const std::vector<bool>& polling)
      : tracer_(std::move(tracer)), polling_(polling) {}

  Tracing record(const TraceEvent& event) override { return tracer_->record(event); }
  bool leavesLoop(const InstructionInfo& branch) override { return polling_[branch.index]; }

 private:
  std::unique_ptr<WorkgroupTracer> tracer_;
  const std::vector<bool>& polling_;
};

}  // namespace

Status Subject::run(
    const std::vector<uint64_t>& workgroups,
    const std::function<std::unique_ptr<WorkgroupTracer>(uint64_t workgroup)>& trace) const {
  EmulatorOptions& options = emulator.options();
  options.threads = 1;
  options.skipMatrixArithmetic = maySkipProducts;
  options.selectWorkgroups = [&](const LaunchRecord&) { return workgroups; };
  std::vector<bool> polling;
  options.trace = [&](const LaunchRecord& launch, uint64_t workgroup) {
    if (polling.empty()) polling = pollingBranches(*launch.kernel);
    return std::make_unique<Impatient>(trace(workgroup), polling);
  };
  Status status = kernel.launch(geometry, arguments, nullptr);
  options.selectWorkgroups = nullptr;
  options.trace = nullptr;
  return status;
}

Result<LaunchRecord> Subject::describe() const {
  LW_TRY(run({}, nullptr));
  return emulator.takeLaunches().back();
}

Status Subject::restore(std::span<const DeviceAddress> counters) const {
  for (const DeviceAddress address : counters) {
    const size_t index = bufferAt(address);
    if (index == buffers.size()) continue;
    const Buffer& buffer = buffers[index];
    if (buffer.zeroed) LW_TRY(emulator.zero(address, sizeof(uint32_t), nullptr));
    if (buffer.contents.empty()) continue;
    const std::span<const std::byte> rest = buffer.contents.subspan(address - buffer.address);
    LW_TRY(emulator.upload(address, rest.first(std::min(rest.size(), sizeof(uint32_t)))));
  }
  return {};
}

void appendBlocks(const TraceEvent& event, int bytes, int blockBytes,
                  std::vector<uint64_t>& blocks) {
  const auto start = std::ssize(blocks);
  const int shift = log2Of(blockBytes);
  uint64_t previous = ~uint64_t{0};
  for (uint64_t lanes = event.memoryLanes; lanes != 0; lanes &= lanes - 1) {
    const uint64_t address = event.addresses[std::countr_zero(lanes)];
    for (uint64_t block = address >> shift; block <= (address + bytes - 1) >> shift; ++block) {
      if (block != previous) blocks.push_back(previous = block);
    }
  }
  std::sort(blocks.begin() + start, blocks.end());
  blocks.erase(std::unique(blocks.begin() + start, blocks.end()), blocks.end());
}

void appendCounters(const TraceEvent& event, std::vector<DeviceAddress>& counters) {
  const InstructionInfo& instruction = *event.instruction;
  if (instruction.kind != InstructionClass::GlobalAtomic) return;
  // PTX lists no registers, but calls the atomic that returns nothing `red`.
  if (instruction.writes.empty() && !instruction.mnemonic.starts_with("atom")) return;
  for (uint64_t lanes = event.memoryLanes; lanes != 0; lanes &= lanes - 1) {
    counters.push_back(event.addresses[std::countr_zero(lanes)]);
  }
}

}  // namespace lanewise::timing
