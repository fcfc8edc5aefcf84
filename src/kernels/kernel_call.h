#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <set>

#include "bundle/bundle.h"
#include "dialect/kernel.h"
#include "schedule/assumption.h"

namespace lanewise {

/// A kernel's function, with what the host passes to it.
///
/// Inside the function, sizes are the symbols s0, s1, ... Outside, they are expressions in the
/// bundle's sizes. If `sizes` is {m / 8}, the kernel's `s0 * 8` is the host's `m / 8 * 8`.
struct KernelCall {
  mlir::func::FuncOp function;
  std::vector<KernelArgument> buffers;
  std::vector<Expr> sizes;
  /// Among the function's kernels. Those that are derived from this one keep it.
  size_t position = 0;
  /// The names in the source of the float sums that it folds, for the check.
  std::vector<std::string> foldedSums;
  /// Likewise of its products. One that has no name has an empty one.
  std::vector<std::string> products;
  std::optional<MovedRoundings> movedRoundings;
  std::vector<std::string> notes;  ///< For `explain`.

  /// Tells the check and `explain` that the operands are no longer rounded where the source rounds
  /// them. `what` says why, such as "the rhs is scaled after the product". Not with `--strict`.
  void moveRoundings(const MovedRoundings& moved, std::string_view what);

  [[nodiscard]] bool isDynamic() const { return !sizes.empty(); }
  /// One of the kernel's sizes, in terms of the bundle's. It does not touch the function.
  [[nodiscard]] Expr hostValue(const Polynomial& size) const;

  /// Each gives the function a further argument, and returns it.
  mlir::Value addBuffer(const KernelArgument& buffer, mlir::Type element);
  Polynomial addSize(const Expr& size);

  /// Gives this call a function of its own, in the same module, with `suffix` after its name.
  void copyFunction(std::string_view suffix);
  /// Tells the function that some of its sizes are multiples of `factor`, by passing the quotients
  /// instead. Returns the condition under which they are.
  Expr assumeMultiples(const std::set<int>& which, int64_t factor);
  /// The condition under which all the assumptions hold.
  [[nodiscard]] Expr guardOf(std::span<const Assumption> assumptions) const;

  /// Whether the two would compile to the same launch, but for their buffers.
  [[nodiscard]] bool doesSameWorkAs(const KernelCall& other) const;
};

}  // namespace lanewise
