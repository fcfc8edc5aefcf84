#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

#include "support/error.h"

namespace lanewise {

/// The ops of a loop's body, sorted by what the pipeliner does with them.
///
/// An op of stage s is issued s steps before the one that it belongs to. An op with no stage stays
/// in its own step if it has an effect, and is otherwise made when something first needs it.
struct LoopStages {
  using Operations = llvm::SmallVector<mlir::Operation*>;

  /// A load of stage 3 whose tile is written to LDS at stage 1 has two steps in flight.
  struct EarlyLoad {
    mlir::Operation* op = nullptr;
    int stage = 0;
    int earliestUse = 0, latestUse = 0;  ///< The greatest and the least stage of its consumers.

    [[nodiscard]] int inFlight() const { return stage - earliestUse; }
  };

  /// An error if some op cannot be issued as early as it asks to be.
  static Result<LoopStages> of(mlir::scf::ForOp loop);

  std::vector<EarlyLoad> loadsForLds, directLoads;
  /// Straight into LDS, all at `copyStage`: into a slot that is free, or into the very one that
  /// their trip reads.
  Operations copies, replacingCopies;
  int copyStage = 0;         ///< 0 if there are none.
  Operations writes, reads;  ///< Of LDS, at stage 1.
  /// The buffers that those fill, whose slots the steps take in turn.
  llvm::SetVector<mlir::Value> rings;

  /// The ops of stage 0 that have effects, in order. Loads and reads that none of the others
  /// follows are left out, since they need keep no order.
  Operations inOrder;
  Operations lateReads;  ///< Those reads of LDS.
  /// With early `reads`, the last product. It is held back to cover the barrier and those reads.
  mlir::Operation* heldBack = nullptr;

  /// The most steps that any load has in flight, and at least 1.
  [[nodiscard]] int depth() const;
  /// The greatest stage.
  [[nodiscard]] int lead() const;
  /// After so many steps, every ring is at its first slot again.
  [[nodiscard]] int period() const;
  [[nodiscard]] bool hasSingleSlot() const;
};

/// The values that an op takes, and those that its regions take from outside.
llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation* op);

int stageOf(mlir::Operation* op);

}  // namespace lanewise
