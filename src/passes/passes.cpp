#include "passes/passes.h"

#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Verifier.h>

namespace lanewise {

std::span<const KernelPass> tilePasses() {
  static constexpr auto kPasses = std::to_array<KernelPass>({
      {"lw-pad-tiles", "Take a loop's ragged step first, and fill it", padTiles},
      {"lw-widen-accumulator", "Carry partial sums through loops as they are", widenAccumulator},
      {"lw-place-in-lds", "Pass tiles through swizzled LDS", placeInLds},
      {"lw-start-products", "Let products read LDS themselves, and wait for them", startProducts},
      {"lw-split-roles", "Give tensor copies to a loader beside the other waves", splitRoles},
      {"lw-allocate-lds", "Give each use of LDS a place, by lifetime", allocateLds},
      {"lw-pipeline", "Issue ops as many steps early as their stages say", pipeline},
  });
  return kPasses;
}

Status runTilePasses(mlir::func::FuncOp kernel) {
  for (const KernelPass& pass : tilePasses()) LW_TRY(pass.run(kernel));
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(
      kernel.getContext(), [&](mlir::Diagnostic& diagnostic) { complaint = diagnostic.str(); });
  if (failed(mlir::verify(kernel)))
    return internalError("the tile ops are malformed: {}", complaint);
  return {};
}

}  // namespace lanewise
