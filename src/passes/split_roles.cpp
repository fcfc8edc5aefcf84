// Gives a kernel's tensor copies to a loader: a wave of its own, which goes through the same loops
// as the others, but does nothing else. The copies of one block share a ring of slots.
//
//                                     lw.loader (%ring) {
//   scf.for {                           scf.for {
//     lw.tensor_copy to %a[0]             %slot = lw.take_slot %ring {bytes}    waits until it is
//     free lw.lds_mma %a[0]          ->        lw.tensor_copy to %a[%slot] lw.await_products }
//   }                                 }
//                                     scf.for {
//                                       %slot = lw.take_slot %ring              waits until it is
//                                       full lw.lds_mma %a[%slot] lw.await_products lw.free_slot
//                                       %ring
//                                     }
//
// Only the ring holds the loader back, so it runs as many steps ahead as there are slots. In a
// persistent kernel it goes on to the next tile while the others store this one.
#include <mlir/IR/IRMapping.h>

#include "dialect/build/index.h"
#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "dialect/warpgroups.h"
#include "passes/passes.h"

namespace lanewise {
namespace {

namespace scf = mlir::scf;
using mlir::Operation;
using mlir::Value;
using Builder = mlir::ImplicitLocOpBuilder;
using Copies = llvm::SmallVector<lw::TensorCopyOp>;
using Operations = llvm::SetVector<Operation*>;

/// What tells a loop or a branch whether to run its body.
mlir::ValueRange controlsOf(Operation* op) {
  return op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 1);
}

/// The copies, the loops and branches around them, and all that those are computed from.
Result<Operations> neededFor(llvm::ArrayRef<Operation*> copies) {
  Operations needed(llvm::from_range, copies);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation* op = needed[next];
    if (!isa<mlir::func::FuncOp>(op->getParentOp())) needed.insert(op->getParentOp());
    for (const Value input :
         isa<scf::ForOp, scf::IfOp>(op) ? controlsOf(op) : mlir::ValueRange(op->getOperands())) {
      Operation* source = input.getDefiningOp();
      // The loader has no part in barriers, and carries no tiles.
      if (source
              ? isa<scf::ForOp, scf::IfOp, lw::ConvertLayoutOp, lw::ArriveOp, lw::LdsReadOp>(source)
              : isa<lw::TileType>(input.getType()))
        return badInput("a tensor copy can depend only on what each wave works out for itself");
      if (source && !isa<lw::LdsBufferOp, lw::TakeSlotOp>(source)) needed.insert(source);
    }
  }
  return needed;
}

class LoaderBuilder {
 public:
  LoaderBuilder(Builder& builder, Operations needed)
      : builder_(builder), needed_(std::move(needed)) {}

  void follow(mlir::Block& block) {
    for (Operation& op : block) {
      if (auto take = dyn_cast<lw::TakeSlotOp>(op)) takeSlot(take);
      if (!needed_.contains(&op)) continue;
      if (isa<scf::ForOp, scf::IfOp>(op)) {
        enter(&op);
      } else {
        builder_.clone(op, mapping_)->removeAttr(lw::kStage);
      }
    }
  }

 private:
  void takeSlot(lw::TakeSlotOp theirs) {
    int bytes = 0;
    for (Operation* user : theirs->getUsers()) {
      if (auto copy = dyn_cast<lw::TensorCopyOp>(user))
        bytes += lw::tileOf(copy.getLds()).getLdsBytes();
    }
    cast<lw::TakeSlotOp>(builder_.clone(*theirs, mapping_)).setBytes(bytes);
  }

  void enter(Operation* op) {
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    const auto in = [&](int index) { return mapping_.lookupOrDefault(op->getOperand(index)); };
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      auto own = scf::ForOp::create(builder_, in(0), in(1), in(2));
      mapping_.map(loop.getInductionVar(), own.getInductionVar());
      builder_.setInsertionPointToStart(own.getBody());
    } else {
      builder_.setInsertionPointToStart(scf::IfOp::create(builder_, in(0), false).thenBlock());
    }
    follow(op->getRegion(0).front());
  }

  Builder& builder_;
  Operations needed_;
  mlir::IRMapping mapping_;
};

/// Frees a step's slot as soon as the products that read it have ended.
void freeAfter(Operation* lastReader, Value ring) {
  Builder builder(lastReader->getLoc(), lastReader->getContext());
  Operation* wait = lastReader;
  while (wait && !isa<lw::AwaitProductsOp>(wait)) wait = wait->getNextNode();
  builder.setInsertionPointAfter(wait ? wait : lastReader);
  const bool lags = wait != nullptr && cast<lw::AwaitProductsOp>(wait).getPending() > 0;
  lw::FreeSlotOp::create(builder, ring, lags);
  if (!lags) return;
  builder.setInsertionPointAfter(wait->getParentOp()->getNextNode());
  lw::FreeSlotOp::create(builder, ring, false);
}

/// Makes the ring of one block's copies where `start` points, and moves their buffers there too.
Result<Value> addRing(Builder& start, Copies& copies) {
  const uint32_t slots = copies[0].getLds().getDefiningOp<lw::LdsBufferOp>().getSlots();
  const TileLayout pair{{{.offsets = {bases::k(0)}}}};
  const Value ring = lw::LdsBufferOp::create(
      start, lw::TileType::get(start.getContext(), start.getI64Type(), pair), mlir::IntegerAttr(),
      mlir::IntegerAttr(), slots);
  Builder builder(copies[0].getLoc(), copies[0]);
  const Value slot =
      lw::TakeSlotOp::create(builder, builder.getI32Type(), ring, mlir::IntegerAttr());
  Operation* lastReader = copies.back();
  for (lw::TensorCopyOp copy : copies) {
    auto buffer = copy.getLds().getDefiningOp<lw::LdsBufferOp>();
    buffer->moveAfter(ring.getDefiningOp());
    copy.getSlotMutable().assign(slot);
    for (Operation* user : buffer->getUsers()) {
      if (user == copy) continue;
      auto product = dyn_cast<lw::LdsMmaOp>(user);
      if (!product || user->getBlock() != copy->getBlock() || buffer.getSlots() != slots) {
        return badInput(
            "a step's tensor copies need equally many slots, which only that step's wgmma read");
      }
      (product.getLhs() == copy.getLds() ? product.getLhsSlotMutable()
                                         : product.getRhsSlotMutable())
          .assign(slot);
      if (lastReader->isBeforeInBlock(user)) lastReader = user;
    }
  }
  freeAfter(lastReader, ring);
  return ring;
}

}  // namespace

Status splitRoles(mlir::func::FuncOp kernel) {
  llvm::MapVector<mlir::Block*, Copies> byBlock;
  llvm::SmallVector<Operation*> copies;
  kernel.walk([&](lw::TensorCopyOp copy) {
    if (copy->getParentOfType<lw::LoaderOp>()) return;
    byBlock[copy->getBlock()].push_back(copy);
    copies.push_back(copy);
  });
  if (copies.empty()) return {};
  lw::KernelConfig config = LW_TRY(lw::configOf(kernel));
  if (config.waves > 2 * kWarpgroupWaves)
    return badInput("a loader can serve at most {} waves", 2 * kWarpgroupWaves);

  // The loader comes first, and the new ops of this pass before it.
  auto builder = Builder::atBlockBegin(kernel.getLoc(), &kernel.front());
  auto loader = lw::LoaderOp::create(builder, mlir::ValueRange());
  builder.setInsertionPoint(loader);
  for (auto& [block, ofBlock] : byBlock)
    loader.getRingsMutable().append(LW_TRY(addRing(builder, ofBlock)));
  builder.setInsertionPointToStart(&loader.getBody().emplaceBlock());
  LoaderBuilder(builder, LW_TRY(neededFor(copies))).follow(kernel.front());
  lw::YieldOp::create(builder, mlir::ValueRange());

  for (Operation* copy : copies) copy->erase();
  lw::eraseDeadOps(kernel);
  config.loaderWaves = loaderBeside(config.waves).waves;
  lw::setConfig(kernel, config);
  return {};
}

}  // namespace lanewise
