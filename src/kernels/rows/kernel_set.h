#pragma once

#include "kernels/built_kernel.h"
#include "kernels/kernel_call.h"
#include "kernels/rows/explanation.h"

namespace lanewise::rows {

struct Options {
  Constraints constraints;
  bool strict = false;
  /// How many schedules to keep in each kernel's report, the chosen one included.
  size_t candidates = 6;
  /// The rows to schedule for, where their number is dynamic. Many, if it is not given.
  std::optional<int64_t> expectedRows;
};

/// The kernels of one `lw.rows`: one schedule's if its sizes are static, and otherwise a few whose
/// guards divide all sizes between them.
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

  /// The estimate of the kernel for the largest sizes, once `schedule` has run.
  [[nodiscard]] double estimatedSeconds() const;
  [[nodiscard]] std::span<const BuiltKernel<KernelReport>> built() const { return built_; }

 private:
  /// The op in both its forms, under one assumption about its sizes.
  struct Forms {
    KernelCall whole, sliced;
    Expr condition = 1;
    Problem problem;
    std::vector<int> sharedBytes;  ///< Of each fold that slices share.
  };
  /// The kernel for some of the sizes. It runs if no earlier one does.
  struct Member {
    Forms forms;
    KernelReport report;
    bool assumesNothing = false;
  };

  [[nodiscard]] Forms formsOf(const KernelCall& kernel, const Expr& condition) const;
  Member& add(const Forms& forms, std::string_view suffix, std::string purpose);
  void addBySize(const Forms& forms);
  [[nodiscard]] Expr appliesWhen(const Member& member, const Schedule& schedule) const;
  Result<std::vector<KernelCode>> generateWithoutSpills(Member& member, CodeGenerator generator);
  [[nodiscard]] BuiltKernel<KernelReport> describe(const Member& member, int launch,
                                                   KernelCode code, const Expr& guard) const;

  const Target& target_;
  Options options_;
  std::string name_;
  std::vector<Member> members_;
  std::vector<BuiltKernel<KernelReport>> built_;
};

}  // namespace lanewise::rows
