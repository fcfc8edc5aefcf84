#pragma once

#include "dialect/build/tile_builder.h"
#include "dialect/directives.h"
#include "kernels/gemm/scheduling/plan.h"
#include "kernels/slices.h"

// From a workgroup's number to its work. `workgroupsOf`, in scheduling/work_map.h, is the inverse.
namespace lanewise::gemm {

class RowFactor;

/// A tile of the result, and one of the slices of its sum.
struct Work {
  Origin origin;
  Index slices;  ///< Those that the tile is cut into; 1 if it is whole.
  Index slice;
  Index cutTile;  ///< If it is cut: its number among the tiles that are.
  StepRange steps;
  lw::StepCount stepCount;  ///< What is known of the steps of any workgroup.
  Tiles rowValues;          ///< The arguments of the lhs, if it has any (row_values.h).
  const RowFactor* rowFactor = nullptr;  ///< If the K loop is to fold for one (row_factor.h).
};

/// Builds `body` for each piece of work that this workgroup has: one, unless it is persistent.
void forEachWork(TileBuilder& tiles, const Facts& facts, const Schedule& schedule,
                 llvm::function_ref<void(const Work&)> body);

}  // namespace lanewise::gemm
