#pragma once

#include "frontend/launches/formed_kernel.h"

// Steps for making one kernel out of two.
namespace lanewise::frontend {

/// A copy of `host` with the arguments of both. The guest's contraction or rows follow the host's
/// in its function, until its ops have been moved and `finish` is called.
class Splice {
 public:
  Splice(const FormedKernel& host, const FormedKernel& guest);
  Splice(const Splice&) = delete;
  Splice& operator=(const Splice&) = delete;
  ~Splice();

  [[nodiscard]] lw::ContractionOp host() const { return kernel_.contraction(); }
  template <class Op = lw::ContractionOp>
  [[nodiscard]] Op guest() const {
    return mlir::cast<Op>(guest_);
  }
  [[nodiscard]] const FormedKernel& kernel() const { return kernel_; }

  /// Removes the guest, and whatever is unused or repeated.
  FormedKernel finish() &&;

 private:
  FormedKernel kernel_;
  mlir::Operation* guest_;
};

/// Moves the ops of `from` to the end of `to`, which then yields the values and takes the arguments
/// of both.
void append(mlir::Region& to, mlir::Region& from);

/// Changes each index of a region. False if `change` gives nothing for one, or if the region looks
/// something up.
bool changeIndices(mlir::Region& region,
                   llvm::function_ref<std::optional<IndexForm>(const IndexForm&)> change);
/// Puts `step * n + first` in the place of n, in that way.
bool takeColumns(mlir::Region& region, int64_t first, int64_t step);

/// Gives a block's reads what it writes at the same point, and drops the writes that are then not
/// needed. False if anything reads another point's.
bool forwardResults(const Splice& splice, mlir::Block& block, IsNeeded isNeeded);

bool writes(const FormedKernel& kernel, const KernelArgument& buffer);
bool touches(const FormedKernel& kernel, const KernelArgument& buffer);
/// Whether `later` touches something that `earlier` writes.
bool dependsOn(const FormedKernel& later, const FormedKernel& earlier);

}  // namespace lanewise::frontend
