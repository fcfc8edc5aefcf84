#pragma once

#include <map>
#include <span>

#include "emulator/ptx/text/syntax.h"

/// PTX's debug directives. They are only an aid, so a malformed one says nothing and is no error.
namespace lanewise::emulator::ptx {

/// Takes the tokens of `.file 1 "kernel.py"`.
void noteFile(std::span<const std::string_view> words, Syntax& syntax);

/// Follows the `.loc` directives. Inlined code names the place of its call, which an earlier
/// directive has described:
///
///   .loc 1 31 8
///   .loc 2 7 4, function_name helper, inlined_at 1 31 8
class LineTracker {
 public:
  void read(std::span<const std::string_view> words);
  [[nodiscard]] LineDirective current() const { return current_; }

 private:
  LineDirective current_;
  std::map<std::array<uint32_t, 3>, LineDirective> seen_;  ///< By file, line and column.
};

}  // namespace lanewise::emulator::ptx
