#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/check.h"
#include "hardware/chip.h"
#include "kernels/gemm/explanation.h"
#include "runtime/device.h"

namespace lanewise {

/// How much of a call a check ran and saw.
struct Coverage {
  int64_t workgroups = 0, workgroupsRun = 0;  ///< Of the last launch. The others run whole.
  int64_t compared = 0;                       ///< Elements of the results.
  std::vector<std::string> doubts;            ///< If there are any, the check was inconclusive.
};

/// Checks and times bundles that were all compiled from one source, on the same random arguments.
class Rig {
 public:
  /// The emulator runs a sample of a last launch that has more multiply-adds than this.
  static constexpr int64_t kSampleAbove = int64_t{1} << 28;

  /// With a null `gpu`, the emulator checks and the timing model times.
  Rig(std::string source, const Target& target, Sizes sizes, Device* gpu,
      int64_t sampleAbove = kSampleAbove)
      : source_(std::move(source)),
        target_(target),
        sizes_(sizes.begin(), sizes.end()),
        gpu_(gpu),
        sampleAbove_(sampleAbove) {}

  /// A rig like this one, for other sizes.
  [[nodiscard]] Rig at(Sizes sizes) const { return {source_, target_, sizes, gpu_, sampleAbove_}; }

  [[nodiscard]] bool measures() const { return gpu_ != nullptr; }
  [[nodiscard]] Sizes sizes() const { return sizes_; }

  /// A fault if the bundle is wrong. Any other error says nothing about the bundle. The `reports`
  /// tell which workgroups share a tile, where a schedule does not.
  Result<Coverage> check(const Bundle& bundle, std::span<const gemm::KernelReport> reports = {});

  /// Of one of the bundle's launches, run alone.
  Result<double> seconds(const Bundle& bundle, const Launch& launch);

 private:
  Result<std::span<const Tensor>> argumentsFor(const Bundle& bundle);
  Result<const Reference*> referenceFor(const Bundle& bundle, std::vector<Temporary> temporaries);
  Result<HostRun> emulate(const Bundle& bundle, const Launch& last,
                          const gemm::KernelReport* report, Coverage& coverage);

  std::string source_;
  Target target_;
  std::vector<int64_t> sizes_;
  Device* gpu_;
  int64_t sampleAbove_;
  std::vector<Tensor> arguments_;

  struct Remembered {
    ReferenceOptions options;
    std::vector<Temporary> temporaries;
    Reference reference;
  };
  /// The last reference. It serves until a schedule's instruction or temporaries differ.
  std::optional<Remembered> last_;
};

}  // namespace lanewise
