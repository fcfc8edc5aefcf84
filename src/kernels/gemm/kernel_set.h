#pragma once

#include "kernels/built_kernel.h"
#include "kernels/gemm/explanation.h"
#include "kernels/gemm/options.h"
#include "kernels/gemm/rewrites/variants.h"
#include "kernels/gemm/scheduling/retreat.h"

namespace lanewise::gemm {

/// The kernels of one contraction: just one if its sizes are static, and otherwise a few whose
/// guards divide all sizes between them.
///
/// Only the constructor and the tile programs use MLIR, so different sets can be scheduled and
/// generated on different threads.
class KernelSet {
 public:
  KernelSet(const PendingKernel& kernel, const Target& target, const Options& options);

  /// Ranks the schedules. This is quick, and is where settings that cannot work are refused.
  Status schedule();
  /// Generates the code of each kernel's best schedule. If LLVM spills, it goes on to another.
  Status generate(CodeGenerator generator);

  [[nodiscard]] std::span<const BuiltKernel<KernelReport>> built() const { return built_; }

 private:
  struct Member {
    KernelReport report;
    std::vector<SizeBox> boxes;  ///< No two members of a tier share a size.
  };
  /// The kernels of one specialisation.
  struct Tier : Specialisation {
    KernelReport blank;                          ///< What its members' reports start from.
    std::optional<std::vector<Member>> members;  ///< Once they have been scheduled.
  };

  Status schedule(Tier& tier) const;
  [[nodiscard]] Result<std::vector<Member>> scheduleOne(const Tier& tier) const;
  [[nodiscard]] Result<std::vector<Member>> scheduleParts(const Tier& tier) const;
  bool recall(Member& member, const Problem& problem, const std::string& key) const;
  [[nodiscard]] Expr assumedBy(const Tier& tier, const Member& member) const;
  [[nodiscard]] Expr appliesWhen(const Tier& tier, const Member& member) const;
  /// When one of its members runs, unless an earlier tier's does.
  [[nodiscard]] Expr appliesWhen(const Tier& tier) const;
  Result<KernelCode> generateWithoutSpills(const Tier& tier, KernelReport& report,
                                           CodeGenerator generator);

  const Target& target_;
  const Options& options_;
  std::vector<Tier> tiers_;
  /// Each tier assumes less than the last, and so would spill where that one did.
  std::vector<Spill> spills_;
  std::vector<BuiltKernel<KernelReport>> built_;
};

}  // namespace lanewise::gemm
