#include "tune/rig.h"

#include <algorithm>

#include "check/for_bundle.h"
#include "emulator/emulator.h"
#include "kernels/attention/schedule.h"
#include "runtime/host_run.h"
#include "timing/profile.h"

namespace lanewise {
namespace {

constexpr int kTimedRuns = 11;
constexpr int64_t kFewestSampled = 3;

/// The workgroups of `count` tiles, evenly spread from the first to the last, which are the corners
/// of the result. A split sum reaches it only once all the tile's slices have run.
std::vector<uint64_t> spread(const gemm::WorkMap<int64_t>& map, int dies, int64_t count) {
  std::vector<uint64_t> numbers;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t tile = i * (map.whole + map.cut - 1) / std::max<int64_t>(count - 1, 1);
    for (const int64_t number : workgroupsOf(map, dies, tile)) numbers.push_back(number);
  }
  return numbers;
}

/// A plain split's map follows from its schedule.
Result<gemm::WorkMap<int64_t>> mapOf(const gemm::Schedule& schedule, int64_t workgroups,
                                     const gemm::KernelReport* report, Sizes sizes) {
  if (!schedule.splitsTail())
    return gemm::WorkMap<int64_t>{0, workgroups / schedule.splitK, schedule.splitK};
  if (!report)
    return internalError("a launch that splits its tail cannot be sampled without its report");
  const auto value = [&](const Expr& count) { return count.evaluate(sizes).value_or(0); };
  const auto& [whole, cut, slices] = report->workMap;
  return gemm::WorkMap<int64_t>{value(whole), value(cut), value(slices)};
}

Tensor gather(const Tensor& from, std::span<const int64_t> positions) {
  const int bytes = bytesOf(from.type);
  Tensor gathered{from.type, {std::ssize(positions)}};
  for (const int64_t position : positions) {
    const auto element = from.data.begin() + position * bytes;
    gathered.data.insert(gathered.data.end(), element, element + bytes);
  }
  return gathered;
}

/// Leaves out the elements that are still as the emulator's fresh memory is.
Result<Comparison> compareWritten(const Reference& reference, std::span<const Tensor> results) {
  Reference expected = {.sampledShare = reference.sampledShare,
                        .temporaries = reference.temporaries,
                        .doubts = reference.doubts};
  std::vector<Tensor> written;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    const Enclosure& enclosure = reference.results[i];
    const int bytes = bytesOf(result.type);
    std::vector<int64_t> positions;
    for (int64_t byte = 0; byte < std::ssize(result.data); ++byte) {
      if (result.data[byte] == std::byte{0xff}) continue;
      if (positions.empty() || positions.back() != byte / bytes) positions.push_back(byte / bytes);
    }
    written.push_back(gather(result, positions));
    expected.results.push_back(
        {gather(enclosure.low, positions), gather(enclosure.high, positions)});
  }
  return compare(expected, std::vector<TensorView>(written.begin(), written.end()));
}

Result<gemm::Schedule> scheduleOf(const Launch& launch) {
  gemm::Constraints all;
  for (const auto& [name, value] : launch.schedule) LW_TRY(all.set(name + "=" + value));
  return all.over({});
}

}  // namespace

Result<std::span<const Tensor>> Rig::argumentsFor(const Bundle& bundle) {
  if (arguments_.empty()) {
    LW_TRY(checkReferenceMemory(bundle, sizes_));
    arguments_ = LW_TRY(randomArguments(bundle, sizes_, 0));
  }
  return arguments_;
}

Result<const Reference*> Rig::referenceFor(const Bundle& bundle,
                                           std::vector<Temporary> temporaries) {
  const ReferenceOptions options = LW_TRY(licencesOf(bundle, sizes_, *target_.architecture));
  if (!last_ || last_->options != options || last_->temporaries != temporaries) {
    last_.reset();
    const std::vector<TensorView> views(arguments_.begin(), arguments_.end());
    Reference reference = LW_TRY(computeReference(source_, views, options, temporaries));
    last_ = {options, std::move(temporaries), std::move(reference)};
  }
  return &last_->reference;
}

Result<HostRun> Rig::emulate(const Bundle& bundle, const Launch& last,
                             const gemm::KernelReport* report, Coverage& coverage) {
  // The reference for attention is computed in full, so all its workgroups run.
  const bool attends = std::ranges::any_of(
      last.schedule, [](const auto& field) { return attention::Constraints::owns(field.first); });
  const gemm::Schedule schedule = attends ? gemm::Schedule() : LW_TRY(scheduleOf(last));
  const int64_t work = attends ? 0 : last.multiplyAdds.evaluate(sizes_).value_or(0);
  const auto map = LW_TRY(mapOf(schedule, coverage.workgroups, report, sizes_));
  const int64_t tiles = map.whole + map.cut;
  int64_t tilesRun = tiles;
  if (work > sampleAbove_)
    tilesRun = std::min(tiles, std::max(sampleAbove_ / (work / tiles + 1), kFewestSampled));
  const std::vector<uint64_t> sample = spread(map, schedule.dies, tilesRun);
  coverage.workgroupsRun = std::ssize(sample);
  // Earlier launches may share the last one's kernel, and must run whole.
  const std::vector<const Launch*> launches = LW_TRY(launchesFor(bundle, sizes_));
  int64_t left = std::ranges::count(launches, last.symbol, &Launch::symbol);
  const auto select = [&](const LaunchRecord& launch) {
    const auto total = static_cast<int64_t>(launch.workgroups());
    return launch.kernel->name == last.symbol && --left == 0 ? sample
                                                             : spread({total, 0, 1}, 1, total);
  };
  const auto emulator =
      LW_TRY(makeEmulator(target_, {.sanitize = true, .selectWorkgroups = select}));
  HostRun run = LW_TRY(runOnHost(*emulator, bundle, arguments_, {.keepTemporaries = true}));
  LW_TRY(emulator->verdict());
  return run;
}

Result<Coverage> Rig::check(const Bundle& bundle, std::span<const gemm::KernelReport> reports) {
  if (gpu_) LW_TRY(checkMemory(bundle, sizes_, *gpu_));
  LW_TRY(argumentsFor(bundle));
  const std::vector<const Launch*> launches = LW_TRY(launchesFor(bundle, sizes_));
  if (launches.empty()) return Coverage{};
  const Launch& last = *launches.back();
  Coverage coverage{.workgroups = 1};
  for (const Expr& extent : last.grid) coverage.workgroups *= extent.evaluate(sizes_).value_or(0);
  coverage.workgroupsRun = coverage.workgroups;

  const auto found = std::ranges::find(reports, last.symbol, &gemm::KernelReport::symbol);
  const gemm::KernelReport* report = found == reports.end() ? nullptr : &*found;
  const HostRunOptions onGpu = {.repeats = kCheckedRepeats, .keepTemporaries = true};
  HostRun run = LW_TRY(gpu_ ? runOnHost(*gpu_, bundle, arguments_, onGpu)
                            : emulate(bundle, last, report, coverage));
  const std::vector<Tensor>& results = run.results;
  const Reference& reference = *LW_TRY(referenceFor(bundle, std::move(run.temporaries)));
  const Comparison comparison =
      LW_TRY(coverage.workgroupsRun < coverage.workgroups
                 ? compareWritten(reference, results)
                 : compare(reference, std::vector<TensorView>(results.begin(), results.end())));
  if (comparison.wrong > 0) return fault("{}", comparison.summary());
  if (comparison.compared == 0) return fault("it gave no element that could be compared");
  coverage.compared = comparison.compared;
  coverage.doubts = comparison.doubts;
  return coverage;
}

Result<double> Rig::seconds(const Bundle& bundle, const Launch& launch) {
  const Variant& variant = *LW_TRY(selectVariant(bundle, sizes_));
  std::optional<double> seconds;
  if (gpu_) {
    // The whole call runs first, so that the launch is timed on its real inputs.
    const HostRunOptions options = {.timedRuns = kTimedRuns,
                                    .timedLaunch = &launch - variant.launches.data()};
    seconds =
        LW_TRY(runOnHost(*gpu_, bundle, LW_TRY(argumentsFor(bundle)), options)).measuredSeconds;
  } else {
    Bundle alone = bundle;
    alone.variants = {variant};
    alone.variants.front().launches = {launch};
    seconds = LW_TRY(profileBundle(alone, sizes_, target_)).modelledSeconds;
  }
  if (!seconds) return internalError("nothing can time a kernel for {}", target_.id());
  return *seconds;
}

}  // namespace lanewise
