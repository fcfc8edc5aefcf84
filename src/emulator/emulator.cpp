#include "emulator/emulator.h"

#include <fmt/ranges.h>
#include <llvm/Support/Threading.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <thread>

#include "emulator/global_memory.h"
#include "emulator/isa.h"
#include "emulator/mapped_arguments.h"
#include "emulator/workgroup.h"

namespace lanewise {
namespace emulator {
namespace {

Status checkLaunch(const LaunchRecord& launch, const Architecture& architecture,
                   size_t argumentBytes) {
  const KernelInfo& kernel = *launch.kernel;
  const auto& [grid, block, dynamicLdsBytes] = launch.geometry;
  const double lanes = 1.0 * block[0] * block[1] * block[2];
  if (lanes == 0 || lanes > kernel.maxWorkgroupSize) {
    return badInput("a workgroup of {} work-items cannot run '{}', which takes from 1 to {}",
                    fmt::join(block, "x"), kernel.name, kernel.maxWorkgroupSize);
  }
  if (1.0 * grid[0] * grid[1] * grid[2] > 0x1p40) {
    return badInput("a grid of {} workgroups is too large", fmt::join(grid, "x"));
  }
  if (std::cmp_greater(launch.ldsBytes(), architecture.ldsBytesPerWorkgroup)) {
    return badInput("'{}' asks for {} bytes of LDS, but {} has {}", kernel.name, launch.ldsBytes(),
                    architecture.name, architecture.ldsBytesPerWorkgroup);
  }
  if (kernel.parameters) {
    const KernelParameter last =
        kernel.parameters->empty() ? KernelParameter{} : kernel.parameters->back();
    const size_t expected = size_t{last.offset} + last.bytes;
    if (argumentBytes < expected || argumentBytes >= expected + 8) {
      return badInput("'{}' takes {} arguments in {} bytes, but was given {} bytes", kernel.name,
                      kernel.parameters->size(), expected, argumentBytes);
    }
  }
  return {};
}

class EmulatedDevice final : public Emulator {
 public:
  EmulatedDevice(Target target, EmulatorOptions options)
      : target_(std::move(target)),
        options_(std::move(options)),
        sanitize_(options_.sanitize),
        memory_(sanitize_) {}

  [[nodiscard]] std::string_view kind() const override { return "emulator"; }
  [[nodiscard]] std::string architecture() const override { return target_.id(); }
  EmulatorOptions& options() override { return options_; }
  std::vector<LaunchRecord> takeLaunches() override { return std::exchange(launches_, {}); }
  [[nodiscard]] std::vector<Finding> findings() const override { return findings_; }
  Status synchronize(Stream /*stream*/) override { return {}; }

  Result<DeviceAddress> allocate(uint64_t bytes, std::string_view label) override {
    return memory_.allocate(bytes, label);
  }
  Status release(DeviceAddress address) override { return memory_.release(address); }
  Status upload(DeviceAddress to, std::span<const std::byte> from) override {
    return memory_.upload(to, from);
  }
  Status zero(DeviceAddress address, uint64_t bytes, Stream /*stream*/) override {
    return memory_.zero(address, bytes);
  }

  Status download(std::span<std::byte> to, DeviceAddress from) override {
    LW_TRY(memory_.download(to, from));
    if (!sanitize_) return {};
    for (Finding& finding : memory_.checkOutput(from, to.size())) {
      if (!ranOnlyPart_ || finding.kind != FindingKind::UnwrittenOutput) add(std::move(finding));
    }
    return {};
  }

  Result<std::unique_ptr<DeviceModule>> load(std::span<const std::byte> image) override;

  Result<std::vector<std::shared_ptr<const KernelInfo>>> inspect(std::span<const std::byte> image,
                                                                 std::string_view only) override {
    const std::shared_ptr<Module> module = LW_TRY(loadModule(image));
    if (!only.empty()) return std::vector{LW_TRY(decode(*module, only))->info()};
    std::vector<std::shared_ptr<const KernelInfo>> kernels;
    for (const std::string& name : module->kernelNames()) {
      const std::unique_ptr<Program> program = LW_TRY(module->decode(name));
      addHazards(*program);
      kernels.push_back(program->info());
    }
    return kernels;
  }

  Result<std::unique_ptr<Program>> decode(Module& module, std::string_view name) {
    const std::vector<std::string> names = module.kernelNames();
    if (std::ranges::find(names, name) == names.end()) {
      return badInput("there is no kernel '{}'", name)
          .note("the kernels are: {}", fmt::join(names, ", "));
    }
    std::unique_ptr<Program> program = LW_TRY(module.decode(name));
    addHazards(*program);
    return program;
  }

  Status launch(const Program& program, const LaunchGeometry& geometry,
                std::span<const std::byte> arguments) {
    LaunchRecord launch{program.info(), geometry};
    LW_TRY(checkLaunch(launch, *target_.architecture, arguments.size()));
    const std::unique_ptr<Dispatch> dispatch = LW_TRY(program.dispatch(geometry, arguments));

    options_.sanitize = sanitize_;
    LaunchContext context{*target_.architecture, options_, launch, memory_};
    const auto workers = LW_TRY(runWorkgroups(context, *dispatch));
    memory_.forgetAccesses();

    const Workgroup* failed = nullptr;
    for (const auto& worker : workers) {
      launch.counters += worker->counters;
      ranOnlyPart_ |= worker->cutShort;
      for (auto& [key, finding] : worker->findings) add(std::move(finding));
      if (!worker->status && (!failed || worker->number < failed->number)) failed = worker.get();
    }
    if (failed != nullptr) return failed->status;
    ranOnlyPart_ |= launch.counters.workgroups < launch.workgroups();
    // Bounded, for a caller that launches for ever and never asks.
    if (launches_.size() == 1 << 16) launches_.erase(launches_.begin(), launches_.begin() + 1024);
    launches_.push_back(std::move(launch));
    return {};
  }

 private:
  Result<std::shared_ptr<Module>> loadModule(std::span<const std::byte> image) {
    if (target_.architecture->vendor == Vendor::Amd)
      return loadAmdgpuModule(image, target_, memory_);
    return loadPtxModule(image, target_, memory_);
  }

  Result<std::vector<std::unique_ptr<Workgroup>>> runWorkgroups(LaunchContext& context,
                                                                const Dispatch& dispatch) const {
    uint64_t total = context.launch.workgroups();
    std::vector<uint64_t> selected;
    if (options_.selectWorkgroups) {
      selected = options_.selectWorkgroups(context.launch);
      if (std::ranges::any_of(selected, [&](uint64_t number) { return number >= total; })) {
        return badInput("a selected workgroup is not among the launch's {}", total);
      }
      total = selected.size();
    }

    const uint64_t threads = context.launch.kernel->prints ? 1
                             : options_.threads > 0
                                 ? options_.threads
                                 : llvm::hardware_concurrency().compute_thread_count();
    std::vector<std::unique_ptr<Workgroup>> workers(std::min(threads, total));
    std::atomic<uint64_t> started = 0, done = 0;
    const auto work = [&](size_t thread) {
      workers[thread] = std::make_unique<Workgroup>(context, dispatch);
      for (uint64_t i = started++; i < total && !context.failed; i = started++) {
        workers[thread]->run(selected.empty() ? i : selected[i]);
        ++done;
        if (thread == 0 && options_.progress) options_.progress(done, total);
      }
    };
    {
      std::vector<std::jthread> helpers;
      for (size_t thread = 1; thread < workers.size(); ++thread) helpers.emplace_back(work, thread);
      if (!workers.empty()) work(0);
    }
    if (options_.progress) options_.progress(done, total);
    return workers;
  }

  /// A kernel may be decoded several times, and its hazards are reported once.
  void addHazards(const Program& program) {
    if (!sanitize_) return;
    const std::shared_ptr<const KernelInfo> kernel = program.info();
    for (Finding& hazard : program.hazards()) {
      const auto at = std::ranges::lower_bound(kernel->instructions, hazard.site->offset, {},
                                               &InstructionInfo::offset);
      if (at != kernel->instructions.end()) hazard.site->source = at->source;
      if (knownHazards_.insert(hazard.text()).second) findings_.push_back(std::move(hazard));
    }
  }

  /// Of repeats, keeps the lowest workgroup's first, so that the report does not depend on the
  /// threads.
  void add(Finding finding) {
    const auto same = std::ranges::find_if(findings_, [&](const Finding& old) {
      if (old.kind != finding.kind || old.site.has_value() != finding.site.has_value())
        return false;
      if (!old.site) return old.message == finding.message;
      const bool sharesCause = !old.cause.empty() && old.cause == finding.cause;
      return (sharesCause || old.site->offset == finding.site->offset) &&
             old.site->kernel == finding.site->kernel;
    });
    if (same == findings_.end()) return findings_.push_back(std::move(finding));
    const uint64_t occurrences = same->occurrences + finding.occurrences;
    const auto order = [](const Site& site) {
      return std::tuple(site.workgroup[2], site.workgroup[1], site.workgroup[0], site.offset);
    };
    if (finding.site && order(*finding.site) < order(*same->site)) *same = std::move(finding);
    same->occurrences = occurrences;
  }

  const Target target_;
  EmulatorOptions options_;
  const bool sanitize_;
  GlobalMemory memory_;
  std::vector<LaunchRecord> launches_;
  std::vector<Finding> findings_;
  std::set<std::string> knownHazards_;
  bool ranOnlyPart_ = false;
};

class EmulatedKernel final : public MappingKernel {
 public:
  EmulatedKernel(EmulatedDevice& device, std::unique_ptr<Program> program)
      : device_(device), program_(std::move(program)) {}

  Status launch(const LaunchGeometry& geometry, std::span<const std::byte> arguments,
                Stream /*stream*/) override {
    return device_.launch(*program_, geometry, arguments);
  }

  Status launchWithMaps(const LaunchGeometry& geometry, std::span<const uint64_t> words,
                        std::span<const TensorMapRequest> maps, Stream stream) override {
    const std::vector<uint64_t> all = LW_TRY(argumentsWithMaps(words, maps));
    return launch(geometry, std::as_bytes(std::span(all)), stream);
  }

 private:
  EmulatedDevice& device_;
  std::unique_ptr<Program> program_;
};

class EmulatedModule final : public DeviceModule {
 public:
  EmulatedModule(EmulatedDevice& device, std::shared_ptr<Module> module)
      : device_(device), module_(std::move(module)) {}

  Result<std::unique_ptr<DeviceKernel>> kernel(std::string_view symbol) override {
    return std::make_unique<EmulatedKernel>(device_, LW_TRY(device_.decode(*module_, symbol)));
  }

 private:
  EmulatedDevice& device_;
  std::shared_ptr<Module> module_;
};

Result<std::unique_ptr<DeviceModule>> EmulatedDevice::load(std::span<const std::byte> image) {
  return std::make_unique<EmulatedModule>(*this, LW_TRY(loadModule(image)));
}

}  // namespace
}  // namespace emulator

Result<std::string> architectureOfImage(std::span<const std::byte> image) {
  const std::string_view text(reinterpret_cast<const char*>(image.data()), image.size());
  const bool isPtx = !text.starts_with("\177ELF") && text.find(".version") != text.npos;
  return isPtx ? emulator::architectureOfPtx(text) : emulator::architectureOfCodeObject(image);
}

Result<std::unique_ptr<Emulator>> makeEmulator(const Target& target, EmulatorOptions options) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return internalError(
        "the emulator needs a CPU with AVX2, FMA and BMI2, and this one lacks them");
  }
#endif
  return std::make_unique<emulator::EmulatedDevice>(target, std::move(options));
}

Status Emulator::verdict() const { return verdictOn(findings()); }

Status verdictOn(std::vector<Finding> findings) {
  std::vector<Finding> faults = std::move(findings);
  std::erase_if(faults, [](const Finding& finding) { return finding.isWarning(); });
  if (faults.empty()) return {};
  Error error{ErrorKind::Fault, fmt::format("the sanitizer found {} fault{}", faults.size(),
                                            faults.size() == 1 ? "" : "s")};
  for (const Finding& finding : faults) {
    error.notes.push_back(fmt::format("{} [{}]{}", finding.message, nameOf(finding.kind),
                                      finding.site ? ", " + finding.site->text() : ""));
  }
  return tl::unexpected(std::move(error));
}

uint64_t Counters::instructions() const {
  return std::accumulate(instructionsByClass.begin(), instructionsByClass.end(), uint64_t{0});
}

Counters& Counters::operator+=(const Counters& other) {
  for (int i = 0; i < kInstructionClasses; ++i)
    instructionsByClass[i] += other.instructionsByClass[i];
  for (const auto field :
       {&Counters::workgroups, &Counters::matrixMultiplyAdds, &Counters::globalBytesRead,
        &Counters::globalBytesWritten, &Counters::scratchBytes, &Counters::ldsBytesRead,
        &Counters::ldsBytesWritten, &Counters::ldsCycles, &Counters::ldsConflictCycles}) {
    this->*field += other.*field;
  }
  return *this;
}

std::string_view nameOf(InstructionClass kind) {
  constexpr std::array<std::string_view, kInstructionClasses> kNames = {
      "scalar",        "scalar_memory", "vector",      "transcendental", "matrix",
      "lds_read",      "lds_write",     "lds_permute", "global_load",    "global_store",
      "global_atomic", "branch",        "wait",        "barrier",        "other"};
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace lanewise
