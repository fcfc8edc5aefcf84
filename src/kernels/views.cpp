#include "kernels/views.h"

#include <mlir/IR/IRMapping.h>

#include "dialect/attention.h"
#include "dialect/kernel.h"
#include "kernels/backward_slice.h"

namespace lanewise {
namespace {

using namespace mlir;

/// Whether every offset is from 0 up to `end`, as far as the signs of its terms show.
bool staysBelow(const IndexForm& offset, const PerAxis<Polynomial>& extents, int64_t end) {
  PerAxis<int64_t> last;
  for (const auto& [quotient, coefficient] : offset.terms()) {
    const std::optional<int64_t> extent = extents[quotient.axis].constant();
    if (!extent || !quotient.divisor.constant() || coefficient.constant().value_or(-1) < 0)
      return false;
    last[quotient.axis] = *extent - 1;
  }
  return offset.constant().constant().value_or(-1) >= 0 && offset.at(last, {}) < end;
}

void replaceByView(lw::LookupOp lookup, const PerAxis<Polynomial>& extents) {
  ImplicitLocOpBuilder builder(lookup.getLoc(), lookup);
  Access access = lookup.getAccess().getValue();
  const int64_t places =
      access.elements.constant().value_or(0) / std::max<int64_t>(lookup.getMultiple(), 1);
  auto view =
      lw::ViewOp::create(builder, lookup.getBuffer().getType(), lookup.getBuffer(),
                         lookup.getShift(), lookup.getValid(), lookup.getMultiple(), places);
  // Offsets need then reach only over one matrix, however large their stack is.
  const Shift shift = shiftOf(view);
  if (shift.along == PerAxis<bool>() && access.elements.constant() &&
      staysBelow(access.offset, extents, shift.multiple))
    access.elements = shift.multiple;
  lookup->replaceAllUsesWith(lw::ReadOp::create(builder, lookup.getType(), view,
                                                lw::AccessAttr::get(lookup.getContext(), access)));
  lookup.erase();
}

/// In the K loop, it would be a branch in each step.
void moveToEpilogue(lw::BadIndexOp report, Block& epilogue) {
  auto builder = ImplicitLocOpBuilder::atBlockTerminator(report.getLoc(), &epilogue);
  IRMapping copies;
  for (Operation* op : opsBehind(report.getCondition())) builder.clone(*op, copies);
  builder.clone(*report, copies);
  report.erase();
}

}  // namespace

bool lookUpThroughViews(lw::ContractionOp product) {
  const auto isSteady = [](Value value) { return !lw::variesAlong(value, Axis::K); };
  bool hasChanged = false;
  for (Region* operand : {&product.getLhs(), &product.getRhs()}) {
    const auto lookups = llvm::to_vector(operand->getOps<lw::LookupOp>());
    if (lookups.empty()) continue;
    for (lw::BadIndexOp report : llvm::to_vector(operand->getOps<lw::BadIndexOp>())) {
      if (isSteady(report.getCondition())) moveToEpilogue(report, product.getEpilogue().front());
    }
    for (lw::LookupOp lookup : lookups) {
      if (!isSteady(lookup.getShift()) || !isSteady(lookup.getValid())) return false;
      replaceByView(lookup, product.getExtents().getValue());
    }
    hasChanged = true;
  }
  if (hasChanged) lw::eraseDeadOps(product->getParentOfType<func::FuncOp>());
  return true;
}

bool hasViews(lw::ContractionOp product) {
  return !product.getLhs().getOps<lw::ViewOp>().empty() ||
         !product.getRhs().getOps<lw::ViewOp>().empty();
}

BlockArgument argumentBehind(Value buffer) {
  auto view = buffer.getDefiningOp<lw::ViewOp>();
  return cast<BlockArgument>(view ? view.getBuffer() : buffer);
}

Shift shiftOf(lw::ViewOp view) {
  return {{.m = lw::variesAlong(view, Axis::M), .n = lw::variesAlong(view, Axis::N)},
          static_cast<int64_t>(view.getMultiple()),
          static_cast<int64_t>(view.getPlaces())};
}

Transfer transferOf(lw::ReadOp read) {
  Transfer transfer{read.getAccess().getValue(), elementTypeOf(read.getType()).value()};
  auto view = read.getBuffer().getDefiningOp<lw::ViewOp>();
  if (!view) return transfer;
  transfer.shift = shiftOf(view);
  // Rows of unknown length are far apart all the same.
  constexpr int64_t kShort = 16, kOddAndLong = 1025;
  const int64_t multiple = transfer.shift->multiple;
  IndexForm& offset = transfer.access.offset;
  for (const Axis axis : {Axis::Batch, Axis::M, Axis::N}) {
    if (!offset.uses(axis) && lw::variesAlong(view.getShift(), axis))
      offset =
          offset + IndexForm::quotient(axis) * multiple * (multiple < kShort ? kOddAndLong : 1);
  }
  return transfer;
}

}  // namespace lanewise
