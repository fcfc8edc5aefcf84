#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

#include <optional>

#include "dialect/tiles.h"
#include "target/staging.h"

// A family's builder writes a plain loop, and puts its decisions on the ops as attributes. Each
// pass carries out those that concern it and removes them, and so knows nothing of any family.
//
//   scf.for %step = ... {
//     %a = lw.load %in[...] {lw.stage = 2}
//     %b = lw.convert_layout %a {lw.fill = 0.0 : f16, lw.path = "lds", lw.slots = 2, lw.stage = 1}
//     ...
//   } {lw.k_limit = #lw.index<1000>, lw.steps = array<i64: 16, 16>}
//
// Here each tile is loaded two steps before its use, and is written to one of two slots in LDS one
// step before. Past k = 1000 it holds zeros. docs/tile-language.md describes each attribute.
namespace lanewise::lw {

constexpr llvm::StringLiteral kConfig = "lw.config";
constexpr llvm::StringLiteral kKLimit = "lw.k_limit", kFill = "lw.fill";
constexpr llvm::StringLiteral kPath = "lw.path", kSlots = "lw.slots";
constexpr llvm::StringLiteral kStage = "lw.stage", kSteps = "lw.steps", kDrain = "lw.drain";
constexpr llvm::StringLiteral kMostUnrolled = "lw.most_unrolled", kOverlaps = "lw.overlaps";
constexpr llvm::StringLiteral kNonTemporal = "lw.non_temporal", kIgnoresNans = "lw.ignores_nans";
/// On an `lw.read` of a short constant: its elements.
constexpr llvm::StringLiteral kValues = "lw.values";
/// These are written by passes, for the back end.
constexpr llvm::StringLiteral kLdsBase = "lw.lds_base", kInFlight = "lw.in_flight";
constexpr llvm::StringLiteral kPublishes = "lw.publishes";

/// A directive that holds a number. Zero is the same as none, so setting zero removes it.
int numberOn(mlir::Operation* op, llvm::StringRef directive);
void setNumber(mlir::Operation* op, llvm::StringRef directive, int value);

/// Nothing for a conversion that is left to the back end.
std::optional<Path> pathOf(ConvertLayoutOp convert);
void setPath(ConvertLayoutOp convert, Path path);

/// What is known of the steps that a loop takes.
struct StepCount {
  int64_t fewest = 0;
  std::optional<int64_t> most;
};
/// As stated on the loop, or else as its bounds show.
StepCount stepsOf(mlir::scf::ForOp loop);
void setSteps(mlir::scf::ForOp loop, const StepCount& count);

/// All that the back end needs besides the ops. It is on the function.
struct KernelConfig {
  int waves = 1;
  int addressBits = 32;  ///< Of an offset into a buffer.
  int vectorBytes = 16;  ///< The widest global access per lane.
  /// Whether to spread memory instructions between the matrix ones. That needs a pipelined loop.
  bool interleaves = false;
  /// Whether to spread arithmetic between them too. That suits a loop with branches.
  bool weaves = false;
  /// Loads of one cache line go out together if they refill so many slices of the lhs at most.
  int productsPerBurst = 1;
  /// Whether the sums of products live in the registers that only matrix instructions can use
  /// (AGPRs), which leaves the general ones to everything else.
  bool sumsApart = false;
  /// Further waves, which hold no tiles and run only `lw.loader`. `lw-split-roles` sets it.
  int loaderWaves = 0;
};
Result<KernelConfig> configOf(mlir::func::FuncOp kernel);
void setConfig(mlir::func::FuncOp kernel, const KernelConfig& config);

}  // namespace lanewise::lw
