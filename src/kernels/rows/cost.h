#pragma once

#include <map>

#include "hardware/chip.h"
#include "kernels/rows/problem.h"
#include "kernels/rows/schedule.h"
#include "schedule/estimate.h"

namespace lanewise::rows {

/// A schedule that lacks registers is ranked last. It is still right, for a user who asks for it.
inline constexpr double kSpillingSlowdown = 10;

struct Candidate {
  Schedule schedule;
  Estimate estimate;
  int registers = 0, workgroupsPerUnit = 0;
};

/// Estimates the schedules of one problem. Nothing in it is fitted.
class Costs {
 public:
  Costs(const Problem& problem, const Target& target);

  Candidate of(const Schedule& schedule);

 private:
  /// What a wave does to move one vector in each lane, for all the buffers that change along k, or
  /// for all the others.
  struct Traffic {
    double accesses = 0, divisions = 0;  ///< In vector instructions.
    double cacheCycles = 0;
    double bytes = 0;  ///< In one lane.
  };
  struct Traffics {
    Traffic points, rows;
  };

  const Traffics& trafficOf(const Schedule& schedule);
  void add(const Transfer& transfer, const Schedule& schedule, Traffics& traffics) const;
  [[nodiscard]] double memorySeconds(const Schedule& schedule, double workgroupsAtOnce) const;

  const Problem& problem_;
  const Architecture& architecture_;
  const Chip& chip_;
  double readBytes_ = 0, writtenBytes_ = 0;
  /// Of the largest buffer: the axis that is contiguous in it, and the size of an element.
  Axis contiguous_ = Axis::K;
  int elementBytes_ = 4;
  std::map<std::array<int, 3>, Traffics> traffics_;
};

}  // namespace lanewise::rows
