#pragma once

#include "dialect/kernel.h"
#include "kernels/gemm/scheduling/problem.h"
#include "kernels/gemm/scheduling/schedule.h"

// Between an `lw.contraction` and the plain values that the scheduler works with.
namespace lanewise::gemm {

/// A dynamic extent is expected to be as `setExpected` said, or else large.
Problem problemOf(lw::ContractionOp contraction);
void setExpected(lw::ContractionOp contraction, const PerAxis<int64_t>& extents);

/// The vector instructions that a region takes for each point of a tile along two axes. What does
/// not change along one of them is computed once for several of a lane's points, and counts for
/// nothing.
double lengthPerPoint(mlir::Region& region, std::array<Axis, 2> axes, const Problem& problem);

/// The columns of each part of a contraction whose parts lie end to end. Otherwise it is empty.
llvm::ArrayRef<int64_t> widthsOf(lw::ContractionOp contraction);
void setWidths(lw::ContractionOp contraction, llvm::ArrayRef<int64_t> widths);
/// The one of those parts that a write belongs to.
size_t partOf(lw::WriteOp write);
void setPart(lw::WriteOp write, size_t part);

/// `lw.schedule`, a dictionary of the fields.
Result<Schedule> scheduleOf(mlir::Operation* op);
void setSchedule(mlir::Operation* op, const Schedule& schedule);

/// The region that computes the operand whose rows lie along `rows`.
inline mlir::Region& prologueOf(lw::ContractionOp contraction, Axis rows) {
  return rows == Axis::M ? contraction.getLhs() : contraction.getRhs();
}

/// Replaces a region's ops by an empty block, and gives a builder in it.
mlir::ImplicitLocOpBuilder emptied(mlir::Region& region);

/// Drops the product, and runs the epilogue on what `sum` builds at its start.
void makeElementwise(lw::ContractionOp contraction,
                     llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder&, mlir::Type)> sum);

}  // namespace lanewise::gemm
