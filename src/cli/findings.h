#pragma once

#include "cli/command.h"
#include "emulator/emulator.h"

namespace lanewise::cli {

/// Adds what the sanitizer saw, once the outputs are downloaded. Any but a warning is the report's
/// error.
void addFindings(const std::vector<Finding>& findings, Report& report);

}  // namespace lanewise::cli
