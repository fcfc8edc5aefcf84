#pragma once

#include <functional>

#include "kernels/attention/schedule.h"

namespace lanewise::attention {

struct Options {
  Constraints constraints;
  /// How many schedules to keep in each kernel's report, the chosen one included.
  size_t candidates = 6;
  /// The schedule that was tuned for a key. If this is empty, the tuning store is asked.
  std::function<std::optional<std::string>(const std::string& key)> remembered;
};

}  // namespace lanewise::attention
