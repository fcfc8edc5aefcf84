#pragma once

#include <string>

#include "frontend/import/attention/fields.h"

namespace lanewise {

/// Attention of a ragged batch on a paged cache, as plain linalg with lookups.
std::string pagedText(const AttentionFields& fields);

}  // namespace lanewise
