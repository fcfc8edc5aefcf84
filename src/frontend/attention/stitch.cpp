#include "frontend/attention/stitch.h"

#include "dialect/kernel.h"
#include "frontend/attention/numbering.h"
#include "frontend/attention/scalar_copy.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

bool isWritten(Value buffer) { return llvm::any_of(buffer.getUsers(), llvm::IsaPred<lw::WriteOp>); }

bool readsWhatIsWritten(Region& region) {
  return llvm::any_of(region.getOps(), [](Operation& op) {
    return isa<lw::ReadOp, lw::LookupOp>(op) && isWritten(op.getOperand(0));
  });
}

/// Where the product stores its scores, if it stores anything.
IndexForm placeOfScores(lw::ContractionOp first) {
  return (*first.getEpilogue().getOps<lw::WriteOp>().begin()).getAccess().getValue().offset;
}

void transpose(lw::ContractionOp product) {
  Region held;
  held.takeBody(product.getLhs());
  product.getLhs().takeBody(product.getRhs());
  product.getRhs().takeBody(held);
  lw::rewriteIndices(
      product,
      [](Axis axis) { return llvm::is_contained(kRowAxes, axis) ? otherRows(axis) : axis; },
      std::identity());
  PerAxis<Polynomial> extents = product.getExtents().getValue();
  std::swap(extents.m, extents.n);
  product.setExtentsAttr(lw::ExtentsAttr::get(product.getContext(), extents));
}

/// Gives every op of the chain the second product's b and m, and k for the keys.
bool renumber(Chain chain) {
  const PerAxis<Polynomial> first = chain.first.getExtents().getValue();
  const PerAxis<Polynomial> second = chain.second.getExtents().getValue();
  const Polynomial queries = second.batch * second.m;
  if (first.batch * first.m != queries || first.n != second.k) return false;

  std::optional<IndexForm> row;
  for (lw::ReadOp read : chain.second.getLhs().getOps<lw::ReadOp>()) {
    if (!row && isWritten(read.getBuffer()))
      row = rowOf(read.getAccess().getValue().offset, Axis::K, second.k);
  }
  const std::optional<IndexForm> firstRow = rowOf(placeOfScores(chain.first), Axis::N, second.k);
  const Renumbering same{second.batch, second.m};
  Renumbering product = same, keysAlongK = same, rows = same;
  if (!row || !firstRow || !matchRows(*firstRow, first, *row, product)) return false;
  keysAlongK.axes.n = same.axes.k;
  rows.axes.m = *row;

  const auto fits = [&](lw::RowsOp op) {
    const PerAxis<Polynomial>& extents = op.getExtents().getValue();
    return extents.m == queries && extents.k == second.k && rows.apply(op);
  };
  return product.apply(chain.first) && keysAlongK.apply(chain.first.getEpilogue()) &&
         llvm::all_of(chain.rows, fits);
}

}  // namespace

void putQueriesLeft(const Chain& chain) {
  if (placeOfScores(chain.first).along(Axis::N) != IndexForm::quotient(Axis::N))
    transpose(chain.first);
  if (!readsWhatIsWritten(lw::ContractionOp(chain.second).getLhs())) transpose(chain.second);
}

std::optional<Stitched> stitch(const Chain& chain, function_ref<bool(Value)> isNeeded) {
  lw::ContractionOp first = chain.first, second = chain.second;
  if (readsWhatIsWritten(second.getRhs()) || !renumber(chain)) return std::nullopt;

  Stitched stitched;
  DenseMap<std::pair<Value, Attribute>, Value> stored;
  ScalarCopy copy(first.getLoc(), *stitched.program, [&](Value value) -> std::optional<Value> {
    Operation* op = value.getDefiningOp();
    if (isa_and_present<lw::PreviousOp>(op)) return Value();
    if (!isa_and_present<lw::ReadOp, lw::LookupOp>(op) || !isWritten(op->getOperand(0)))
      return std::nullopt;
    return isa<lw::ReadOp>(op) ? stored.lookup({op->getOperand(0), op->getAttr("access")})
                               : Value();
  });
  for (auto [sum, product] :
       {std::pair(&stitched.firstSum, first), {&stitched.secondSum, second}}) {
    *sum = stitched.program->addArgument(copy.ops().getF32Type(), product.getLoc());
    copy.define(product.getEpilogue().getArgument(0), *sum);
  }

  SmallVector<Region*> regions = {&first.getEpilogue()};
  for (lw::RowsOp rows : chain.rows) regions.push_back(&rows.getBody());
  regions.append({&second.getLhs(), &second.getEpilogue()});
  for (Region* region : regions) {
    for (Operation& op : region->getOps()) {
      if (op.getNumResults() > 0 || op.getNumOperands() == 0) continue;
      const Value value = copy.of(op.getOperand(0));
      if (!value) return std::nullopt;
      if (auto write = dyn_cast<lw::WriteOp>(op)) {
        if (write.getAccess().getValue().bounds.empty())
          stored[{write.getBuffer(), write.getAccess()}] = value;
        if (isNeeded(write.getBuffer()))
          stitched.outputs.push_back({value, write.getBuffer(), write.getAccess()});
      } else if (isa<lw::BadIndexOp>(op)) {
        stitched.badIndices.push_back(value);
      } else {
        stitched.weight = value;
      }
    }
  }
  return stitched;
}

}  // namespace lanewise::frontend
