#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <span>

#include "support/error.h"

// Passes over any kernel of tile ops. Each carries out the directives that a family's builder has
// put on the ops (dialect/directives.h), and makes no choice of its own.
namespace lanewise {

/// In a loop with `lw.k_limit`, takes the ragged step first and fills it.
Status padTiles(mlir::func::FuncOp kernel);

/// Lets loops carry an instruction's partial sums as they are.
Status widenAccumulator(mlir::func::FuncOp kernel);

/// Replaces each conversion that has an `lw.path` by writes to swizzled LDS and reads from it.
Status placeInLds(mlir::func::FuncOp kernel);

/// Lets the instructions that read LDS themselves do so, and waits for them as late as it can.
Status startProducts(mlir::func::FuncOp kernel);

/// Moves tensor copies to a loader, which runs beside the other waves and ahead of them.
Status splitRoles(mlir::func::FuncOp kernel);

/// Gives each use of LDS its place. Uses that are never live together share one.
Status allocateLds(mlir::func::FuncOp kernel);

/// Issues each op that has an `lw.stage` so many steps early.
Status pipeline(mlir::func::FuncOp kernel);

struct KernelPass {
  llvm::StringLiteral name, summary;
  Status (*run)(mlir::func::FuncOp);
};

/// Those above, in the order in which they run.
std::span<const KernelPass> tilePasses();

/// Runs them all, and verifies what they leave for the back end.
Status runTilePasses(mlir::func::FuncOp kernel);

}  // namespace lanewise
