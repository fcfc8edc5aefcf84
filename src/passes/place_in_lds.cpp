// Spells out the conversions that have a path. Those of one stage that all come before the first
// use of any form a group, and share their two barriers:
//
//   %a = lw.convert_layout %x {lw.path = "lds"}        lw.barrier
//   %b = lw.convert_layout %y {lw.path = "lds"}        lw.lds_write %x, %lds_a
//   %s = lw.slice %a [0, 0, 32]                 ->     lw.lds_write %y, %lds_b
//                                                      lw.barrier
//                                                      %s = lw.lds_read %lds_a {k = 32}
//
// Each new op takes the stage of the one that it replaces. A tensor copy is in no group and has no
// barriers, as `lw-split-roles` gives it a ring.
#include "dialect/build/index.h"
#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "dialect/warpgroups.h"
#include "passes/passes.h"

namespace lanewise {
namespace {

using mlir::Operation;
using mlir::Value;
using Builder = mlir::ImplicitLocOpBuilder;

struct Group {
  llvm::SmallVector<lw::ConvertLayoutOp> conversions;
  int stage = 0;
  Operation* firstUse = nullptr;  ///< In the conversions' block.
};

void takeStage(Operation* op, Operation* from) {
  lw::setNumber(op, lw::kStage, lw::numberOn(from, lw::kStage));
}

/// The user, if it is a slice along k alone, which one read can replace.
lw::SliceOp asSliceAlongK(Operation* user) {
  auto slice = dyn_cast<lw::SliceOp>(user);
  if (!slice) return nullptr;
  const auto isWhole = [&](Axis rows) {
    return lw::layoutOf(slice).extent(rows) == lw::layoutOf(slice.getSource()).extent(rows);
  };
  return llvm::all_of(kRowAxes, isWhole) ? slice : nullptr;
}

/// Whether the tile goes only to instructions that read LDS themselves.
bool isReadInPlace(Value tile, const Architecture& architecture) {
  return llvm::all_of(tile.getUses(), [&](mlir::OpOperand& use) {
    if (lw::SliceOp slice = asSliceAlongK(use.getOwner()))
      return isReadInPlace(slice, architecture);
    auto product = dyn_cast<lw::MmaOp>(use.getOwner());
    return product && (product.getLhs() == tile || product.getRhs() == tile) &&
           instructionsOf(architecture)[product.getRow()].readsLds();
  });
}

Staging stagingFor(lw::ConvertLayoutOp convert, const Architecture& architecture) {
  const lw::TileType type = convert.getType();
  if (isReadInPlace(convert, architecture))
    return stagingInPlace(lw::layoutOf(convert.getSource()), type.getElementBits(), architecture);
  lw::SliceOp slice = asSliceAlongK(*convert->user_begin());
  const OperandLayouts layouts{lw::layoutOf(convert.getSource()), type.getLayout(),
                               slice ? lw::layoutOf(slice) : type.getLayout()};
  return stagingOf(layouts, type.getElementBits(), architecture,
                   lw::pathOf(convert) == Path::Async);
}

/// The buffer for a copy, whose lanes may take other rows than those of the load would have.
Value withShiftsFor(const TileLayout& through, Value buffer) {
  auto shift = buffer.getDefiningOp<lw::ShiftOp>();
  if (!shift) return buffer;
  const TileLayout layout = layoutOfShifts(through, lw::shiftOf(buffer)->along);
  if (layout == lw::layoutOf(shift.getShifts())) return buffer;
  Builder before(shift.getLoc(), shift);
  const auto moved = [&](Value tile) {
    return lw::ConvertLayoutOp::create(before, lw::tileOf(tile).withLayout(layout), tile);
  };
  return lw::ShiftOp::create(before, buffer.getType(), shift.getBuffer(), moved(shift.getShifts()),
                             moved(shift.getValid()), shift.getMultiple());
}

/// A copy writes zeros past the end of k itself, so it takes the place of a mask as well.
Result<lw::LoadOp> loadToCopy(Builder& builder, Value tile) {
  if (auto mask = tile.getDefiningOp<lw::MaskOp>(); mask && !mask.getFill())
    tile = mask.getSource();
  auto load = tile.getDefiningOp<lw::LoadOp>();
  if (!load || load->getBlock() != builder.getInsertionBlock())
    return badInput(
        "only a tile that is loaded in that step, and not changed, can be copied straight into "
        "LDS");
  return load;
}

Status copy(Builder& builder, Value tile, const TileLayout& through, Value lds, Value slot) {
  lw::LoadOp load = LW_TRY(loadToCopy(builder, tile));
  lw::LdsCopyOp::create(builder, withShiftsFor(through, load.getBuffer()), load.getAccess(),
                        load.getOrigin(), load.getLimitsAttr(), load.getLast(), load.getLive(), lds,
                        slot, mlir::TypeAttr::get(load.getType().withLayout(through)))
      ->setDiscardableAttrs(load->getDiscardableAttrDictionary());
  return {};
}

/// A slice is read where it stood. Any other user gets the whole tile, read where `builder` points.
void readBack(Builder& builder, lw::ConvertLayoutOp convert, Value lds, Value slot) {
  Value whole;
  for (mlir::OpOperand& use : llvm::make_early_inc_range(convert->getUses())) {
    if (lw::SliceOp slice = asSliceAlongK(use.getOwner())) {
      Builder there(slice.getLoc(), slice);
      auto read = lw::LdsReadOp::create(there, slice.getType(), lds, slot, slice.getStart()[2]);
      takeStage(read, slice);
      slice.replaceAllUsesWith(read.getResult());
    } else {
      if (!whole) whole = lw::LdsReadOp::create(builder, convert.getType(), lds, slot, 0);
      use.set(whole);
    }
  }
}

Value addBuffer(Builder& builder, lw::ConvertLayoutOp convert, const TileLayout& storage) {
  return lw::LdsBufferOp::create(builder, convert.getType().withLayout(storage),
                                 mlir::IntegerAttr(), mlir::IntegerAttr(),
                                 std::max(lw::numberOn(convert, lw::kSlots), 1));
}

Status placeTensorCopy(lw::ConvertLayoutOp convert, const Architecture& architecture) {
  Builder builder(convert.getLoc(), convert);
  lw::LoadOp load = LW_TRY(loadToCopy(builder, convert.getSource()));
  const lw::TileType type = convert.getType();
  const std::optional<MappedTensor> view = lw::mappedTensorOf(
      load.getBuffer(), load.getAccess(), lw::rowsOf(type.getLayout()), load.getLimitsAttr());
  if (!view || !isReadInPlace(convert, architecture)) {
    return badInput(
        "a tensor copy needs a load of aligned lines with limits along both axes, and only wgmma "
        "can read its tile");
  }
  const SwizzledTile tile =
      SwizzledTile::of(type.getLayout(), view->inner, view->outer, type.getElementBits() / 8);
  const Value lds = addBuffer(builder, convert, tile.storage), slot = Index(0).value(builder);
  lw::TensorCopyOp::create(builder, load.getBuffer(), load.getAccess(), load.getOrigin(),
                           load.getLimitsAttr(), lds, slot);
  readBack(builder, convert, lds, slot);
  convert->removeAttr(lw::kPath);
  return {};
}

Status place(const Group& group, const Architecture& architecture) {
  Operation* parent = group.firstUse->getParentOp();
  Builder outside(parent->getLoc(), isa<mlir::scf::ForOp>(parent) ? parent : group.firstUse);
  Builder builder(parent->getLoc(), group.firstUse);
  const auto staged = [&](Operation* op) {
    lw::setNumber(op, lw::kStage, group.stage);
    return op;
  };

  const Value slot = Index(0).value(outside);
  llvm::SmallVector<Value> buffers;
  staged(lw::BarrierOp::create(builder));
  bool copies = false, publishes = false;
  for (lw::ConvertLayoutOp convert : group.conversions) {
    const Staging staging = stagingFor(convert, architecture);
    const Value lds = buffers.emplace_back(addBuffer(outside, convert, staging.storage));
    publishes |= isReadInPlace(convert, architecture);
    if (lw::pathOf(convert) == Path::Async) {
      LW_TRY(copy(builder, convert.getSource(), staging.written, lds, slot));
      copies = true;
    } else {
      staged(lw::LdsWriteOp::create(builder, convert.getSource(), lds, slot));
    }
  }
  if (copies) staged(lw::AwaitCopiesOp::create(builder, 0));
  Operation* barrier = staged(lw::BarrierOp::create(builder));
  if (publishes) barrier->setAttr(lw::kPublishes, builder.getUnitAttr());
  builder.setInsertionPointAfter(barrier);
  for (const auto [convert, lds] : llvm::zip(group.conversions, buffers))
    readBack(builder, convert, lds, slot);
  return {};
}

/// The block's first group, which is empty if no conversion is left.
Group nextGroup(mlir::Block& block) {
  Group group;
  for (auto convert : block.getOps<lw::ConvertLayoutOp>()) {
    if (!lw::pathOf(convert)) continue;
    const int stage = lw::numberOn(convert, lw::kStage);
    if (group.firstUse && (stage != group.stage || !convert->isBeforeInBlock(group.firstUse)))
      break;
    group.conversions.push_back(convert);
    group.stage = stage;
    for (Operation* user : convert->getUsers()) {
      Operation* use = block.findAncestorOpInBlock(*user);
      if (!group.firstUse || use->isBeforeInBlock(group.firstUse)) group.firstUse = use;
    }
  }
  return group;
}

}  // namespace

Status placeInLds(mlir::func::FuncOp kernel) {
  lw::eraseDeadOps(kernel);
  llvm::SetVector<mlir::Block*> blocks;
  const mlir::WalkResult walked = kernel.walk([&](lw::ConvertLayoutOp convert) {
    const std::optional<Path> path = lw::pathOf(convert);
    if (path == Path::Registers) {
      if (convert.getSource().getType() != convert.getType()) return mlir::WalkResult::interrupt();
      convert.replaceAllUsesWith(convert.getSource());
      convert.erase();
    } else if (path) {
      blocks.insert(convert->getBlock());
    }
    return mlir::WalkResult::advance();
  });
  if (walked.wasInterrupted()) return badInput("the registers path cannot change a tile's layout");

  for (mlir::Block* block : blocks) {
    const Architecture& architecture = *LW_TRY(lw::targetOf(kernel)).architecture;
    for (auto convert : block->getOps<lw::ConvertLayoutOp>()) {
      if (lw::pathOf(convert) == Path::Tensor) LW_TRY(placeTensorCopy(convert, architecture));
    }
    for (Group group = nextGroup(*block); group.firstUse; group = nextGroup(*block)) {
      LW_TRY(place(group, architecture));
      for (const lw::ConvertLayoutOp convert : group.conversions) convert->removeAttr(lw::kPath);
    }
  }
  lw::eraseDeadOps(kernel);
  return {};
}

}  // namespace lanewise
