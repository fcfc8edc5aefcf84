#include "kernels/gemm/unused_sums.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "dialect/attention.h"

namespace lanewise::gemm {
namespace {

using namespace mlir;

bool hidesSums(Value condition, ValueRange sums) {
  llvm::SetVector<Value> reached(sums.begin(), sums.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand& use : reached[next].getUses()) {
      Operation* user = use.getOwner();
      if (isa<arith::SelectOp>(user) && user->getOperand(0) == condition &&
          use.getOperandNumber() == 1)
        continue;
      if (user->getNumResults() == 0) return false;
      reached.insert_range(user->getResults());
    }
  }
  return true;
}

}  // namespace

Value whetherSumsAreUsed(lw::ContractionOp contraction) {
  Block& epilogue = contraction.getEpilogue().front();
  const ValueRange sums = epilogue.getArguments();
  for (auto select : epilogue.getOps<arith::SelectOp>()) {
    const Value condition = select.getCondition();
    if (!lw::variesAlong(condition, Axis::M, sums) && !lw::variesAlong(condition, Axis::N) &&
        hidesSums(condition, sums))
      return condition;
  }
  return nullptr;
}

}  // namespace lanewise::gemm
