// The part of KernelBuilder that deals with indices from tables, or from any arithmetic.
#include "frontend/fuse/kernel_builder.h"
#include "frontend/match/index_checks.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// Past the symbols of all sizes, and so the last in any product of symbols.
constexpr int kFirstRunTimeSymbol = 1 << 24;

bool hasRunTimeSymbol(const Polynomial::Monomial& symbols) {
  return !symbols.empty() && symbols.back() >= kFirstRunTimeSymbol;
}

/// The buffers that `index` is read from, if nothing but casts and choices lie between.
SmallVector<BlockArgument> buffersBehind(Value index) {
  SmallVector<BlockArgument> buffers;
  SetVector<Operation*> reached;
  reached.insert(index.getDefiningOp());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation* op = reached[next];
    if (isa_and_present<lw::ReadOp, lw::LookupOp>(op)) {
      buffers.push_back(cast<BlockArgument>(op->getOperand(0)));
    } else if (isa_and_present<ExtSIOp, ExtUIOp, TruncIOp, SelectOp>(op)) {
      for (const Value operand : op->getOperands().drop_front(isa<SelectOp>(op) ? 1 : 0))
        reached.insert(operand.getDefiningOp());
    }
  }
  return buffers;
}

}  // namespace

bool KernelBuilder::isKnownAtRunTime(const IndexForm& form) {
  return llvm::any_of(llvm::make_first_range(form.constant().terms()), hasRunTimeSymbol);
}

IndexForm KernelBuilder::runTimeIndex(Value index, const Polynomial& extent) {
  for (const BlockArgument buffer : buffersBehind(index))
    indexBuffers_.emplace_back(buffer, extent);
  const Value end = coordinate(extent, index.getType());
  const Value isOutside =
      ops_.createOrFold<XOrIOp>(isBelow(ops_, index, end), constant(ops_.getBoolAttr(true)));
  badIndices_.push_back(ops_.createOrFold<AndIOp>(isOutside, holds(bounds_)));
  // No symbol is negative.
  runTimeIndices_.push_back(atMost(ops_, index, end));
  return Polynomial::symbol(kFirstRunTimeSymbol + static_cast<int>(runTimeIndices_.size()) - 1);
}

void KernelBuilder::reportBadIndices() {
  for (const Value condition : std::exchange(badIndices_, {})) {
    if (!matchPattern(condition, m_Zero())) lw::BadIndexOp::create(ops_, condition);
  }
}

std::pair<Value, int64_t> KernelBuilder::takeRunTimePart(IndexForm& form) {
  Value sum = zero(ops_.getI64Type());
  int64_t multiple = 0;
  const Polynomial constant = form.constant();
  for (const auto& [symbols, factor] : constant.terms()) {
    if (!hasRunTimeSymbol(symbols)) continue;
    Polynomial stride = factor;
    for (const int size : ArrayRef(symbols).drop_back()) stride = stride * Polynomial::symbol(size);
    const Value term = ops_.createOrFold<MulIOp>(
        runTimeIndices_[symbols.back() - kFirstRunTimeSymbol], coordinate(stride, sum.getType()));
    sum = ops_.createOrFold<AddIOp>(term, sum);
    multiple = std::gcd(multiple, factor);
    form = form - stride * Polynomial::symbol(symbols.back());
  }
  return {sum, multiple};
}

Value KernelBuilder::lookUp(Value buffer, IndexForm offset, const Polynomial& elements) {
  const auto [shift, multiple] = takeRunTimePart(offset);
  const auto access = lw::AccessAttr::get(ops_.getContext(), {offset, elements});
  const Value valid = holds(bounds_);
  return lw::LookupOp::create(ops_, getElementTypeOrSelf(buffer), buffer, access, shift, valid,
                              multiple);
}

}  // namespace lanewise::frontend
