// A `wgmma` reads LDS itself, and runs while its waves go on. So the reads of its operands go, and
// a wait comes before the first op that needs its sums, or that might let its operands be
// overwritten:
//
//   %a = lw.lds_read %lds_a[0]
//   %b = lw.lds_read %lds_b[0]        ->     %started = lw.lds_mma %lds_a[0], %lds_b[0], %carried
//   %sums = lw.mma %a, %b, %carried          %sums = lw.await_products 0 (%started)
//
// In a loop with `lw.overlaps`, a step waits only for the products of the step before it, so that
// the matrix cores always have work. The last wait then follows the loop.
#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "dialect/warpgroups.h"
#include "passes/passes.h"

namespace lanewise {
namespace {

using mlir::Operation;
using mlir::Value;
using Values = llvm::SmallVector<Value>;

/// A tile in registers, or a part of a slot.
struct Source {
  Value tile, slot;
  uint32_t k = 0;
};

Source sourceOf(Value fragments) {
  auto read = fragments.getDefiningOp<lw::LdsReadOp>();
  if (!read || !lw::swizzledTileOf(read.getLds())) return {fragments};
  return {read.getLds(), read.getSlot(), read.getK()};
}

Status readInPlace(lw::MmaOp product) {
  const Source lhs = sourceOf(product.getLhs()), rhs = sourceOf(product.getRhs());
  if (!(product.getSwapped() ? lhs : rhs).slot)
    return badInput("the second operand of {} must come through LDS", product.getMnemonic().str());
  mlir::ImplicitLocOpBuilder builder(product.getLoc(), product);
  product.replaceAllUsesWith(
      lw::LdsMmaOp::create(builder, product.getType(), lhs.tile, lhs.slot, rhs.tile, rhs.slot,
                           product.getAccumulator(), product.getLhsScale(), product.getRhsScale(),
                           product.getMnemonic(), product.getRow(), lhs.k, rhs.k,
                           lw::layoutOf(product.getLhs()).extent(Axis::K), product.getSwapped())
          .getResult());
  product.erase();
  return {};
}

/// Waits for all products where `builder` points, and gives the later users what they have made.
void awaitAll(mlir::ImplicitLocOpBuilder& builder, const Values& sums, bool commits) {
  auto wait =
      lw::AwaitProductsOp::create(builder, mlir::ValueRange(sums).getTypes(), sums, 0, commits);
  for (auto [started, ready] : llvm::zip(Values(sums), wait.getResults()))
    started.replaceAllUsesExcept(ready, wait);
}

bool takesAny(Operation* op, const Values& values) {
  return llvm::any_of(values, [&](Value value) {
    return llvm::any_of(value.getUsers(), [&](Operation* user) { return op->isAncestor(user); });
  });
}

/// The loop's results for these sums, if nothing but further products takes them in the next step.
/// An operand in registers would be replaced while it is still being read.
std::optional<Values> carriedInFlight(mlir::scf::ForOp loop, const Values& sums) {
  const auto readsOnlyLds = [](lw::LdsMmaOp op) { return op.getLhsSlot() && op.getRhsSlot(); };
  if (!loop || !loop->hasAttr(lw::kOverlaps) || !loop.getOps<lw::AwaitProductsOp>().empty() ||
      !llvm::all_of(loop.getOps<lw::LdsMmaOp>(), readsOnlyLds))
    return std::nullopt;
  Values results;
  for (const Value each : sums) {
    if (!each.hasOneUse()) return std::nullopt;
    const unsigned number = each.use_begin()->getOperandNumber();
    if (!llvm::all_of(loop.getRegionIterArg(number).getUsers(), llvm::IsaPred<lw::LdsMmaOp>))
      return std::nullopt;
    results.push_back(loop.getResult(number));
  }
  return results;
}

void addWaits(mlir::Block& block, const Architecture& architecture) {
  Values inFlight;
  for (Operation& op : block) {
    if (auto product = dyn_cast<lw::LdsMmaOp>(op);
        product && !lw::addsApart(product, architecture)) {
      llvm::erase(inFlight, product.getAccumulator());
      inFlight.push_back(product);
      continue;
    }
    const bool isHarmless = mlir::isMemoryEffectFree(&op) || isa<lw::LoadOp, lw::LdsReadOp>(op);
    const bool isLast = &op == &block.back();
    if (inFlight.empty() || (isHarmless && !isLast && !takesAny(&op, inFlight))) continue;

    mlir::ImplicitLocOpBuilder builder(op.getLoc(), &op);
    auto loop = dyn_cast<mlir::scf::ForOp>(block.getParentOp());
    if (const auto results = isLast ? carriedInFlight(loop, inFlight) : std::nullopt) {
      lw::AwaitProductsOp::create(builder, mlir::TypeRange(), mlir::ValueRange(), 1, true);
      builder.setInsertionPointAfter(loop);
      awaitAll(builder, *results, false);
    } else {
      awaitAll(builder, inFlight, true);
    }
    inFlight.clear();
  }
}

}  // namespace

Status startProducts(mlir::func::FuncOp kernel) {
  llvm::SmallVector<lw::MmaOp> products;
  kernel.walk([&](lw::MmaOp product) { products.push_back(product); });
  if (products.empty()) return {};
  const Architecture& architecture = *LW_TRY(lw::targetOf(kernel)).architecture;
  llvm::SetVector<mlir::Block*> blocks;
  for (lw::MmaOp product : products) {
    if (!instructionsOf(architecture)[product.getRow()].readsLds()) continue;
    blocks.insert(product->getBlock());
    LW_TRY(readInPlace(product));
  }
  lw::eraseDeadOps(kernel);
  for (mlir::Block* block : blocks) addWaits(*block, architecture);
  kernel.walk([](mlir::scf::ForOp loop) { loop->removeAttr(lw::kOverlaps); });
  return {};
}

}  // namespace lanewise
