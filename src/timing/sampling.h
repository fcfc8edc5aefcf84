#pragma once

#include <optional>
#include <vector>

#include "timing/balance.h"
#include "timing/recording.h"

namespace lanewise::timing {

/// The lines that one workgroup's first wave loads, up to the end of its first trip of a loop that
/// loads. Two workgroups that share these are taken to share the rest in like measure.
struct Glimpse {
  std::vector<uint64_t> lines;  ///< Sorted.
  bool idle = true;             ///< It ended without touching memory, as one that pads a grid does.
};

struct Sample {
  std::vector<Glimpse> glimpses;          ///< Of the first workgroups.
  int64_t workgroups = 0;                 ///< In the launch, less those that are known to be idle.
  std::vector<InstructionTally> tallies;  ///< By instruction, for the whole launch.
  /// Of the workgroups of a launch that multiplies, the share that are not spare: a spare one
  /// looks into a table, and finds nothing to multiply.
  double multiplyingShare = 1;

  Recording usual;  ///< The heaviest of the sampled workgroups.
  uint64_t usualWorkgroup = 0;
  /// Where workgroups bump a shared counter and the last to do so does more, as in a split
  /// reduction: that one, and one in how many it is.
  std::optional<Recording> finisher;
  int64_t finisherPeriod = 1;
  /// Where workgroups do unequal work: the lightest that was sampled, and the instructions that
  /// each workgroup is expected to run, in order.
  std::optional<Recording> lightest;
  std::vector<WorkgroupLoad> loads;
};

struct SamplingPlan {
  int lineBytes = 0;  ///< Zero to count only, with no glimpses and no steps.
  int64_t glimpses = 0;
  bool exhaustive = false;
};

Result<Sample> takeSample(const Subject& subject, const LaunchRecord& launch,
                          const SamplingPlan& plan);

}  // namespace lanewise::timing
