#include "frontend/launches/splice.h"

#include <mlir/IR/Dominance.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/CSE.h>

#include "frontend/shapes/size_table.h"
#include "kernels/views.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

bool isWritten(Value buffer) { return llvm::any_of(buffer.getUsers(), llvm::IsaPred<lw::WriteOp>); }

std::optional<IndexForm> atColumns(const IndexForm& form, int64_t first, int64_t step) {
  IndexForm moved = form;
  for (const auto& [quotient, factor] : form.terms()) {
    if (quotient.axis != Axis::N) continue;
    const int64_t divisor = quotient.divisor.constant().value_or(0);
    if (divisor == 0 || first % divisor != 0 || (divisor > 1 && step > 1)) return std::nullopt;
    moved =
        moved +
        (IndexForm::quotient(Axis::N, divisor) * (step - 1) + IndexForm(first / divisor)) * factor;
  }
  return moved;
}

}  // namespace

Splice::Splice(const FormedKernel& host, const FormedKernel& guest) : kernel_(host) {
  kernel_.copyFunction("");
  kernel_.ops.insert_range(guest.ops);
  llvm::append_range(kernel_.products, guest.products);
  llvm::append_range(kernel_.foldedSums, guest.foldedSums);
  for (const std::string& note : guest.notes) {
    if (!llvm::is_contained(kernel_.notes, note)) kernel_.notes.push_back(note);
  }
  IRMapping arguments;
  func::FuncOp function = guest.function;
  for (const auto [argument, buffer] : llvm::zip(function.getArguments(), guest.buffers)) {
    const size_t known =
        llvm::find_if(kernel_.buffers,
                      [&](const KernelArgument& each) { return isSameBuffer(each, buffer); }) -
        kernel_.buffers.begin();
    arguments.map(argument, known < kernel_.buffers.size()
                                ? kernel_.function.getArgument(known)
                                : kernel_.addBuffer(buffer, getElementTypeOrSelf(argument)));
  }
  std::map<int, Polynomial> symbols;
  for (const auto [symbol, size] : llvm::enumerate(guest.sizes)) {
    const size_t known = llvm::find(kernel_.sizes, size) - kernel_.sizes.begin();
    symbols[symbol] =
        known < kernel_.sizes.size() ? Polynomial::symbol(known) : kernel_.addSize(size);
  }
  OpBuilder builder(kernel_.function.front().getTerminator());
  guest_ = builder.clone(function.front().front(), arguments);
  lw::rewriteIndices(guest_, std::identity(),
                     [&](const Polynomial& size) { return substitute(size, symbols); });
}

Splice::~Splice() {
  if (kernel_.function) kernel_.function.erase();
}

FormedKernel Splice::finish() && {
  guest_->erase();
  func::FuncOp function = kernel_.function;
  // A report would keep the equal reads on its two sides from merging.
  for (Region& region : function.front().front().getRegions()) {
    for (lw::BadIndexOp report : llvm::to_vector(region.getOps<lw::BadIndexOp>()))
      report->moveBefore(&region.front().back());
  }
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  lw::eraseDeadOps(function);
  for (size_t number = kernel_.buffers.size(); number-- > 0;) {
    if (!function.getArgument(number).use_empty()) continue;
    (void)function.eraseArgument(number);
    kernel_.buffers.erase(kernel_.buffers.begin() + static_cast<ptrdiff_t>(number));
  }
  return std::exchange(kernel_, {});
}

void append(Region& to, Region& from) {
  Block &target = to.front(), &source = from.front();
  for (BlockArgument argument : source.getArguments())
    argument.replaceAllUsesWith(target.addArgument(argument.getType(), argument.getLoc()));
  Operation *yield = target.getTerminator(), *last = source.getTerminator();
  target.getOperations().splice(yield->getIterator(), source.getOperations(), source.begin(),
                                last->getIterator());
  yield->insertOperands(yield->getNumOperands(), last->getOperands());
  last->setOperands({});
}

bool changeIndices(Region& region,
                   llvm::function_ref<std::optional<IndexForm>(const IndexForm&)> change) {
  bool fits = true;
  const auto move = [&](IndexForm& form) {
    const std::optional<IndexForm> moved = change(form);
    fits &= moved.has_value();
    if (moved) form = *moved;
  };
  for (Operation& op : region.getOps()) {
    auto view = dyn_cast<lw::ViewOp>(op);
    if (isa<lw::LookupOp>(op) || (view && shiftOf(view).along != PerAxis<bool>())) return false;
    if (auto coordinate = dyn_cast<lw::CoordinateOp>(op)) {
      IndexForm form = coordinate.getForm().getValue();
      move(form);
      coordinate.setFormAttr(lw::IndexAttr::get(op.getContext(), form));
    } else if (const auto old = op.getAttrOfType<lw::AccessAttr>("access")) {
      Access access = old.getValue();
      move(access.offset);
      for (Bound& bound : access.bounds) move(bound.index);
      op.setAttr("access", lw::AccessAttr::get(op.getContext(), access));
    }
  }
  return fits;
}

bool takeColumns(Region& region, int64_t first, int64_t step) {
  return changeIndices(region, [&](const IndexForm& form) { return atColumns(form, first, step); });
}

bool forwardResults(const Splice& splice, Block& block, IsNeeded isNeeded) {
  for (lw::WriteOp write : llvm::to_vector(block.getOps<lw::WriteOp>())) {
    for (Operation* user : llvm::to_vector(write.getBuffer().getUsers())) {
      if (user == write) continue;
      auto read = dyn_cast<lw::ReadOp>(user);
      if (!read || read->getBlock() != write->getBlock() || read.getAccess() != write.getAccess() ||
          !write.getAccess().getValue().bounds.empty())
        return false;
      read.replaceAllUsesWith(write.getValue());
      read.erase();
    }
    if (!isNeeded(splice.kernel().bufferOf(write.getBuffer()))) write.erase();
  }
  return true;
}

bool writes(const FormedKernel& kernel, const KernelArgument& buffer) {
  func::FuncOp function = kernel.function;
  return llvm::any_of(llvm::zip(function.getArguments(), kernel.buffers), [&](const auto& each) {
    return isSameBuffer(std::get<1>(each), buffer) && isWritten(std::get<0>(each));
  });
}

bool touches(const FormedKernel& kernel, const KernelArgument& buffer) {
  return llvm::any_of(kernel.buffers,
                      [&](const KernelArgument& each) { return isSameBuffer(each, buffer); });
}

bool dependsOn(const FormedKernel& later, const FormedKernel& earlier) {
  return llvm::any_of(later.buffers,
                      [&](const KernelArgument& each) { return writes(earlier, each); });
}

}  // namespace lanewise::frontend
