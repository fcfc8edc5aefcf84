#pragma once

#include <llvm/IR/Function.h>

#include "backend/roles.h"

namespace lanewise {

/// The operand of `s_waitcnt` that waits for a wave's LDS accesses, and for nothing else.
constexpr uint32_t kLdsAccessesDone = 0xc07f;

/// Turns waits for groups of copies into the counts that AMD's hardware takes.
///
/// Copies finish in order, and `s_waitcnt vmcnt(n)` waits until at most n are unfinished. So a wait
/// that lets some groups go on must count the copies in them:
///
///   copy, copy, await(1), copy, copy, copy, await(1)      the second is vmcnt(3)
///
/// Other loads share the counter. They are left out, since LLVM may merge or drop them, and to
/// count too few only waits longer.
class CopyWaits {
 public:
  /// Counts while each copy still stands in its own group.
  CopyWaits(llvm::Function& kernel, const Roles& roles);

  /// Gives each wait its count, and keeps LLVM from adding waits of its own. Copies may have moved
  /// within their blocks meanwhile, but must have kept their order.
  void write() const;

 private:
  struct Wait {
    llvm::Instruction* op;
    int unfinished;  ///< The copies that may go on.
    int earlier;     ///< The copies before it in its block.
  };

  [[nodiscard]] int copiesBefore(const llvm::Instruction& op) const;
  /// The fewest copies, on any path, in the last `groups` that end at `wait`.
  [[nodiscard]] int copiesInGroups(const llvm::Instruction& wait, int groups) const;

  llvm::Function& kernel_;
  const Roles& roles_;
  std::vector<Wait> waits_;
};

}  // namespace lanewise
