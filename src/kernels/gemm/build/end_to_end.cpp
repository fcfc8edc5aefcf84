#include "kernels/gemm/build/end_to_end.h"

#include "kernels/gemm/contraction.h"

namespace lanewise::gemm {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

/// The buffer that `other` reads in the place of each read of `first`, which is the same program.
void matchBuffers(Value first, Value other, llvm::MapVector<Value, Value>& buffers) {
  mlir::Operation *op = first.getDefiningOp(), *same = other.getDefiningOp();
  if (!buffers.try_emplace(first).second) return;
  if (auto read = dyn_cast<lw::ReadOp>(same)) {
    buffers[first] = read.getBuffer();
    return;
  }
  for (const auto [operand, counterpart] : llvm::zip(op->getOperands(), same->getOperands()))
    matchBuffers(operand, counterpart, buffers);
}

}  // namespace

Tiles pickProduct(TileBuilder& tiles, lw::ContractionOp contraction, Origin& origin) {
  const llvm::ArrayRef<int64_t> widths = widthsOf(contraction);
  Tiles conditions = {boolean(tiles, true)};
  if (widths.empty()) return conditions;

  mlir::Operation& yield = contraction.getRhs().front().back();
  llvm::MapVector<Value, Value> picked;
  matchBuffers(yield.getOperand(0), yield.getOperand(0), picked);
  const Index column = origin.n;
  int64_t start = 0;
  for (size_t part = 1; part < widths.size(); ++part) {
    start += widths[part - 1];
    const Value isReached = isLess(tiles, start - 1, column);
    conditions.back() =
        tiles.createOrFold<arith::AndIOp>(isLess(tiles, column, start), conditions.back());
    conditions.push_back(isReached);
    origin.n = choose(tiles, isReached, column - start, origin.n);
    llvm::MapVector<Value, Value> own;
    matchBuffers(yield.getOperand(0), yield.getOperand(part), own);
    for (auto& [read, buffer] : picked) {
      if (buffer) buffer = tiles.createOrFold<arith::SelectOp>(isReached, own[read], buffer);
    }
  }
  for (const auto& [read, buffer] : picked) {
    if (buffer) read.getDefiningOp<lw::ReadOp>().getBufferMutable().set(buffer);
  }
  yield.eraseOperands(1, yield.getNumOperands() - 1);
  mlir::Block& epilogue = contraction.getEpilogue().front();
  for (Value sum : epilogue.getArguments().drop_front())
    sum.replaceAllUsesWith(epilogue.getArgument(0));
  epilogue.eraseArguments(1, epilogue.getNumArguments() - 1);
  return conditions;
}

}  // namespace lanewise::gemm
