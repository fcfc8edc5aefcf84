#include "emulator/wave.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

#include "support/signals.h"

namespace lanewise::emulator {
namespace {

/// One missing barrier shows at every access up to the next barrier, and so does a missing wait.
/// Any other mistake in one line of source shows at every instruction that the line became.
std::string causeOf(FindingKind kind, const KernelInfo& kernel, const InstructionInfo& at) {
  if (kind != FindingKind::LdsRace && kind != FindingKind::MissingWait) return at.source.text();
  const auto limit =
      kind == FindingKind::LdsRace ? InstructionClass::Barrier : InstructionClass::Wait;
  int index = at.index;
  while (index > 0 && kernel.instructions[index].kind != limit) --index;
  return std::to_string(index);
}

}  // namespace

Wave::Wave(Workgroup& workgroup, int index)
    : workgroup_(workgroup), index_(index), sanitizing_(workgroup.options.sanitize) {
  const KernelInfo& kernel = *workgroup.launch.kernel;
  event_.wave = index;
  scratch_.resize(size_t{kernel.scratchBytesPerLane} * kernel.waveSize);
  if (sanitizing_) scratchUndefined_.resize(scratch_.size());
}

void Wave::restart() {
  state_ = State::Running;
  hasSignalled_ = skimming_ = false;
  for (Queues& queues : unfinished_) {
    queues.inOrder.clear();
    queues.anyOrder.clear();
  }
  unissued_.clear();
  straddling_.clear();
  std::ranges::fill(scratch_, static_cast<uint8_t>(kPoison));
  std::ranges::fill(scratchUndefined_, 0xff);
  start();
}

uint64_t Wave::runFor(uint64_t instructions) {
  slice_ = instructions;
  run();
  return instructions - slice_;
}

void Wave::trace(LaneMask activeLanes, int next) {
  event_.next = next;
  event_.activeLanes = activeLanes;
  const InstructionClass kind = event_.instruction->kind;
  if (!skimming_ || kind == InstructionClass::Branch || kind == InstructionClass::Barrier ||
      kind == InstructionClass::GlobalAtomic) {
    const Tracing next = workgroup_.tracer->record(event_);
    skimming_ = next == Tracing::Skim;
    workgroup_.cutShort |= next != Tracing::Full;
    if (next == Tracing::Stop) end();
  }
  event_ = {.instruction = event_.instruction, .wave = index_};
}

void Wave::traceAddresses(LaneMask lanes, const uint64_t* addresses) {
  if (!workgroup_.tracer) return;
  forEachLane(lanes & ~event_.memoryLanes,
              [&](int lane) { tracedAddresses_[lane] = addresses[lane]; });
  event_.memoryLanes |= lanes;
  event_.addresses = std::span(tracedAddresses_).first(workgroup_.launch.kernel->waveSize);
}

void Wave::issue(WaitCounter counter, bool inOrder) {
  constexpr size_t kLargestCount = 63;  // Of any hardware counter.
  Queues& queues = unfinished_[static_cast<int>(counter)];
  std::deque<Operation>& queue = inOrder ? queues.inOrder : queues.anyOrder;
  queue.push_back({event_.instruction, std::exchange(unissued_, {})});
  if (queue.size() > kLargestCount) finishOldest(queue);
}

void Wave::await(WaitCounter counter, int mostUnfinished) {
  Queues& queues = unfinished_[static_cast<int>(counter)];
  while (std::ssize(queues.inOrder) > mostUnfinished) finishOldest(queues.inOrder);
  while (mostUnfinished == 0 && !queues.anyOrder.empty()) finishOldest(queues.anyOrder);
}

void Wave::finishOldest(std::deque<Operation>& queue) {
  for (const LdsFootprint& footprint : queue.front().footprints) {
    if (footprint.use == LdsUse::AsyncWrite) workgroup_.ldsRaces->finishAsyncWrite(footprint);
  }
  finished(*queue.front().instruction);
  queue.pop_front();
}

template <class Visit>
void Wave::forEachUnfinishedFootprint(Visit visit) const {
  for (const Queues& queues : unfinished_) {
    for (const auto* queue : {&queues.inOrder, &queues.anyOrder}) {
      for (const Operation& operation : *queue) std::ranges::for_each(operation.footprints, visit);
    }
  }
  std::ranges::for_each(unissued_, visit);
}

void Wave::signalBarrier() {
  if (!sanitizing_) return;
  if (hasSignalled_) {
    report(FindingKind::DivergentBarrier, {}, {},
           "a wave signals a barrier again without having waited at it");
  }
  hasSignalled_ = true;
  straddling_.clear();
  forEachUnfinishedFootprint([&](const LdsFootprint& each) { straddling_.push_back(each); });
}

// Blocking until every wave waits, not just until every wave has signalled, is one of the orders
// that hardware allows.
void Wave::awaitBarrier() {
  if (sanitizing_ && !hasSignalled_) {
    report(FindingKind::DivergentBarrier, {}, {},
           "a wave waits at a barrier that it has not signalled");
  }
  hasSignalled_ = false;
  state_ = State::AtBarrier;
}

void Wave::leaveBarrier() {
  state_ = State::Running;
  if (!sanitizing_) return;
  for (LdsFootprint& footprint : straddling_) {
    if (footprint.use == LdsUse::AsyncWrite) footprint.use = LdsUse::Write;
    workgroup_.ldsRaces->mark(footprint);
  }
  straddling_.clear();
  forEachUnfinishedFootprint([&](const LdsFootprint& footprint) {
    if (footprint.use == LdsUse::AsyncWrite) workgroup_.ldsRaces->mark(footprint);
  });
}

Site Wave::site(std::optional<int> lane) const {
  const InstructionInfo& instruction = *event_.instruction;
  return {workgroup_.launch.kernel->name,
          instruction.text,
          instruction.offset,
          workgroup_.id,
          index_,
          lane,
          instruction.bytes == 0,
          true,
          instruction.source};
}

void Wave::signal(uint32_t value, LaneMask lanes) {
  if (!sanitizing_ || value != kBadIndexSignal || lanes == 0) return;
  report(FindingKind::OutOfBounds, std::countr_zero(lanes), std::nullopt,
         "an index is out of its tensor's range, so the element was taken as zero");
}

void Wave::fail(Failure failure) {
  end();
  if (workgroup_.status) workgroup_.status = std::move(failure).note("{}", site().text());
}

void Wave::trap() {
  const std::vector<std::string> complaints = std::exchange(workgroup_.complaints, {});
  if (complaints.empty()) return fail(fault("the kernel trapped"));
  fail(fault("{}", llvm::StringRef(complaints.back()).rtrim().str()));
}

Finding* Wave::newFinding(FindingKind kind, std::optional<int> lane,
                          std::optional<uint64_t> address) {
  auto [entry, isNew] = workgroup_.findings.try_emplace({event_.instruction->offset, kind});
  Finding& finding = entry->second;
  if (!isNew) {
    ++finding.occurrences;
    return nullptr;
  }
  finding = {.kind = kind,
             .site = site(lane),
             .address = address,
             .cause = causeOf(kind, *workgroup_.launch.kernel, *event_.instruction)};
  return &finding;
}

void Wave::outOfBounds(std::optional<int> lane, uint64_t address, const std::string& message,
                       std::string cause) {
  if (sanitizing_) {
    if (Finding* finding = newFinding(FindingKind::OutOfBounds, lane, address)) {
      finding->message = message;
      finding->cause = std::move(cause);
    }
    return;
  }
  end();
  if (workgroup_.status) workgroup_.status = fault("{}", message).note("{}", site(lane).text());
}

}  // namespace lanewise::emulator
