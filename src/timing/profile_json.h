#pragma once

#include <nlohmann/json.hpp>

#include "timing/profile.h"

namespace lanewise {

/// What `lanewise profile --json` prints. docs/profiling.md lists the keys.
nlohmann::ordered_json jsonOf(const Profile& profile);
/// The keys `file`, `line` and `called_from`, each null if it is not known.
nlohmann::ordered_json jsonOf(const SourcePlace& source);

}  // namespace lanewise
