#include "kernels/kernel_call.h"

namespace lanewise {

Expr KernelCall::hostValue(const Polynomial& size) const {
  std::optional<Expr> sum;
  for (const auto& [symbols, factor] : size.terms()) {
    Expr product = factor;
    for (const int symbol : symbols)
      product = product == 1 ? sizes[symbol] : sizes[symbol] * product;
    sum = sum ? product + *sum : product;
  }
  return sum.value_or(0);
}

void KernelCall::moveRoundings(const MovedRoundings& moved, std::string_view what) {
  const MovedRoundings earlier = movedRoundings.value_or(moved);
  movedRoundings = {.group = std::max(moved.group, earlier.group),
                    .codeOffset = std::max(moved.codeOffset, earlier.codeOffset),
                    .roundedTo = moved.roundedTo ? moved.roundedTo : earlier.roundedTo};
  notes.push_back(std::string(what) + ", which moves roundings (not with --strict)");
}

mlir::Value KernelCall::addBuffer(const KernelArgument& buffer, mlir::Type element) {
  buffers.push_back(buffer);
  return lw::addBuffer(function, element);
}

Polynomial KernelCall::addSize(const Expr& size) {
  (void)function.insertArgument(function.getNumArguments(),
                                mlir::IndexType::get(function.getContext()), {}, function.getLoc());
  sizes.push_back(size);
  return Polynomial::symbol(static_cast<int>(sizes.size()) - 1);
}

void KernelCall::copyFunction(std::string_view suffix) {
  function = cast<mlir::func::FuncOp>(mlir::OpBuilder(function.getOperation()).clone(*function));
  function.setName(function.getName().str() + std::string(suffix));
}

Expr KernelCall::assumeMultiples(const std::set<int>& which, int64_t factor) {
  lw::rewriteIndices(function, std::identity(), [&](const Polynomial& size) {
    Polynomial scaled;
    for (const auto& [symbols, coefficient] : size.terms()) {
      Polynomial term = coefficient;
      for (const int symbol : symbols)
        term = term * Polynomial::symbol(symbol) * (which.contains(symbol) ? factor : 1);
      scaled = scaled + term;
    }
    return scaled;
  });
  Expr condition = 1;
  for (const int size : which) {
    condition = condition && equal(sizes[size] % factor, 0);
    sizes[size] = floorDiv(sizes[size], factor);
  }
  return condition;
}

Expr KernelCall::guardOf(std::span<const Assumption> assumptions) const {
  std::vector<Expr> clauses;
  for (const Assumption& assumption : assumptions) {
    Expr holds = 0;
    for (const Polynomial& size : assumption.sizes) {
      const Expr value = hostValue(size);
      const Expr one = assumption.kind == Assumption::Kind::LongRows ? value >= assumption.limit
                                                                     : value < assumption.limit;
      holds = one == 1 || holds == 1 ? 1 : holds || one;
    }
    if (!llvm::is_contained(clauses, holds)) clauses.push_back(holds);
  }
  Expr guard = 1;
  for (const Expr& clause : clauses) guard = clause == 1 ? guard : guard && clause;
  return guard;
}

bool KernelCall::doesSameWorkAs(const KernelCall& other) const {
  return sizes == other.sizes && notes == other.notes &&
         mlir::OperationEquivalence::isRegionEquivalentTo(
             &function->getRegion(0), &other.function->getRegion(0),
             mlir::OperationEquivalence::IgnoreLocations);
}

}  // namespace lanewise
