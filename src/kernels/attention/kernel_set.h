#pragma once

#include "kernels/attention/explanation.h"
#include "kernels/attention/options.h"
#include "kernels/built_kernel.h"
#include "kernels/kernel_call.h"

namespace lanewise::attention {

/// The kernels of one `lw.attention`: one if its sizes are static, and otherwise a few whose guards
/// divide all sizes between them.
///
/// Only the constructor and the tile programs use MLIR, so different sets can be scheduled and
/// generated on different threads.
class KernelSet {
 public:
  KernelSet(const KernelCall& kernel, const Target& target, Options options);

  /// Ranks the schedules. This is quick, and is where settings that cannot work are refused.
  Status schedule();
  /// Generates the code of each best schedule. If LLVM spills, it goes on to another.
  Status generate(CodeGenerator generator);
  /// The estimate of the last kernel that was made for speed, once `schedule` has run.
  [[nodiscard]] double estimatedSeconds() const;
  [[nodiscard]] std::span<const BuiltKernel<KernelReport>> built() const { return built_; }

 private:
  /// The kernel for some of the sizes. It runs if no earlier one does.
  struct Member {
    KernelReport report;
    Expr condition = 1;
    Constraints constraints;
    bool assumesNothing = false;
  };

  Member& add(std::string_view suffix, std::string purpose, const PerAxis<int64_t>& typical);
  void addBySize();
  [[nodiscard]] Expr assumptionsOf(const Problem& problem) const;
  [[nodiscard]] std::optional<Candidate> tunedFor(const Member& member) const;
  [[nodiscard]] Expr tilesOf(const Problem& problem, const Schedule& schedule,
                             const Polynomial& batches) const;
  [[nodiscard]] Expr slicesOf(const Problem& problem, const Schedule& schedule) const;
  Result<KernelCode> generateWithoutSpills(KernelReport& report, CodeGenerator generator);
  [[nodiscard]] BuiltKernel<KernelReport> describe(const KernelReport& report, KernelCode code,
                                                   const Expr& guard) const;

  KernelCall kernel_;
  const Target& target_;
  Options options_;
  std::vector<Member> members_;
  std::vector<BuiltKernel<KernelReport>> built_;
};

}  // namespace lanewise::attention
