#pragma once

#include <map>
#include <optional>
#include <string>

#include "emulator/ptx/instruction.h"
#include "emulator/ptx/text/syntax.h"

namespace lanewise::emulator::ptx {

/// A variable's place in its own state space.
struct Symbol {
  Space space = Space::Global;
  uint64_t address = 0;
};

using Symbols = std::map<std::string_view, Symbol>;

/// What the names in one kernel stand for. A register gets its slot when it is first used.
class Names {
 public:
  Names(const Entry& entry, Symbols symbols, Kernel& kernel);

  std::optional<Slot> declaredRegister(int scope, std::string_view name);
  std::optional<Slot> specialRegister(std::string_view name);
  [[nodiscard]] std::optional<Symbol> symbol(std::string_view name) const;
  [[nodiscard]] std::optional<int> label(int scope, std::string_view name) const;
  /// Empty if there is no such list.
  [[nodiscard]] std::span<const std::string_view> branchTargets(int scope,
                                                                std::string_view name) const;
  Slot constant(uint64_t value, int bits);

  const Slot sink;       ///< Written, and never read.
  const Slot undefined;  ///< Read, and never written.
  const Slot carry;

 private:
  /// True if it is new.
  std::pair<uint32_t, bool> slotFor(int scope, std::string_view name);

  const Entry& entry_;
  const Symbols symbols_;
  Kernel& kernel_;
  std::map<std::pair<int, std::string_view>, uint32_t> registers_;
  std::map<uint64_t, uint32_t> constants_;
};

}  // namespace lanewise::emulator::ptx
