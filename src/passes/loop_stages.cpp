#include "passes/loop_stages.h"

#include <mlir/Transforms/RegionUtils.h>

#include "dialect/directives.h"
#include "dialect/warpgroups.h"

namespace lanewise {
namespace {

using mlir::Operation;
using mlir::Value;

std::string nameOf(Operation* op) { return op->getName().getStringRef().str(); }

int slotsOf(Value ring) {
  return static_cast<int>(ring.getDefiningOp<lw::LdsBufferOp>().getSlots());
}

/// An early op can use only what is known by then: the step's number, what the loop does not
/// change, and the results of ops that are at least as early.
Status checkInputs(Operation* early, mlir::scf::ForOp loop) {
  llvm::SetVector<Value> needed(llvm::from_range, inputsOf(early));
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (value.getParentBlock() != loop.getBody() || value == loop.getInductionVar()) continue;
    Operation* source = value.getDefiningOp();
    if (!source)
      return badInput("'{}' has a stage, but needs a value that the loop carries", nameOf(early));
    if (stageOf(source) >= stageOf(early)) continue;
    if (stageOf(source) > 0 || !mlir::isMemoryEffectFree(source))
      return badInput("'{}' at stage {} needs '{}', which comes later", nameOf(early),
                      stageOf(early), nameOf(source));
    needed.insert_range(inputsOf(source));
  }
  return {};
}

Result<LoopStages::EarlyLoad> describe(Operation* load, mlir::scf::ForOp loop) {
  for (Operation* user : load->getOperand(0).getUsers()) {
    if (isa<lw::StoreOp>(user) && loop->isAncestor(user))
      return badInput("a load has a stage, but the loop stores to its buffer");
  }
  LoopStages::EarlyLoad early{load, stageOf(load), 0, stageOf(load)};
  llvm::SetVector<Operation*> reached;
  reached.insert(load);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation* op = reached[next];
    const bool passesOn = stageOf(op) == 0 && mlir::isMemoryEffectFree(op) && !op->use_empty();
    if (next > 0 && !passesOn) {
      early.earliestUse = std::max(early.earliestUse, stageOf(op));
      early.latestUse = std::min(early.latestUse, stageOf(op));
      continue;
    }
    for (Operation* user : op->getUsers())
      reached.insert(loop.getBody()->findAncestorOpInBlock(*user));
  }
  return early;
}

Status addEarly(Operation* op, mlir::scf::ForOp loop, LoopStages& stages) {
  LW_TRY(checkInputs(op, loop));
  const int stage = stageOf(op);
  if (isa<lw::LoadOp, lw::GatherOp>(op)) {
    const LoopStages::EarlyLoad early = LW_TRY(describe(op, loop));
    (early.earliestUse > 0 ? stages.loadsForLds : stages.directLoads).push_back(early);
  } else if (auto copy = dyn_cast<lw::LdsCopyOp>(op)) {
    if (stage > slotsOf(copy.getLds()) || (stages.copyStage > 0 && stage != stages.copyStage))
      return badInput("a loop's early copies need one stage, and at least as many slots");
    stages.copyStage = stage;
    (stage < slotsOf(copy.getLds()) ? stages.copies : stages.replacingCopies).push_back(op);
    stages.rings.insert(copy.getLds());
  } else if (isa<lw::ConvertLayoutOp, lw::SliceOp>(op)) {
    return badInput("'{}' has a stage, but is not yet an access of LDS", nameOf(op))
        .note("give the conversion a path, and run lw-place-in-lds first");
  } else if (stage > 1) {
    return badInput("'{}' can be only one step early", nameOf(op));
  } else if (auto write = dyn_cast<lw::LdsWriteOp>(op)) {
    stages.writes.push_back(op);
    stages.rings.insert(write.getLds());
  } else if (auto read = dyn_cast<lw::LdsReadOp>(op)) {
    if (!stages.rings.contains(read.getLds()))
      return badInput("an early read needs a buffer that is filled early");
    stages.reads.push_back(op);
  }
  // The pipeliner makes its own barriers and waits in place of the early ones.
  return {};
}

/// A ring holds several steps at once, so each access must belong to a step, and follow its write.
Status checkRing(Value ring, mlir::scf::ForOp loop) {
  Operation* filler = nullptr;
  for (Operation* user : ring.getUsers()) {
    if (!isa<lw::LdsReadOp, lw::LdsMmaOp>(user))
      filler = !filler && stageOf(user) > 0 ? user : loop.getOperation();
  }
  const auto lags = [](lw::AwaitProductsOp wait) { return wait.getPending() > 0; };
  if (lw::isReadByProducts(ring) && llvm::any_of(loop.getOps<lw::AwaitProductsOp>(), lags) &&
      slotsOf(ring) < stageOf(filler) + 2)
    return badInput("with lw.overlaps, a buffer needs two more slots than its stage");
  const auto follows = [&](Operation* user) {
    Operation* place = loop.getBody()->findAncestorOpInBlock(*user);
    return place && !place->isBeforeInBlock(filler);
  };
  if (filler != loop && loop.isDefinedOutsideOfLoop(ring) && llvm::all_of(ring.getUsers(), follows))
    return {};
  return badInput(
      "a buffer that is filled early must be filled once in each step, and then only read in that "
      "step");
}

}  // namespace

int stageOf(Operation* op) { return lw::numberOn(op, lw::kStage); }

llvm::SmallVector<Value> inputsOf(Operation* op) {
  llvm::SmallVector<Value> inputs(op->getOperands());
  llvm::SetVector<Value> captured;
  if (!isa<lw::MapOp>(op)) mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
  llvm::append_range(inputs, captured);
  return inputs;
}

Result<LoopStages> LoopStages::of(mlir::scf::ForOp loop) {
  LoopStages stages;
  size_t ordered = 0;
  for (Operation& op : loop.getOps()) {
    if (isa<lw::MmaOp>(op)) stages.heldBack = &op;
    if (stageOf(&op) > 0) {
      LW_TRY(addEarly(&op, loop, stages));
    } else if (!mlir::isMemoryEffectFree(&op)) {
      stages.inOrder.push_back(&op);
      if (!isa<lw::LoadOp, lw::LdsReadOp>(op)) ordered = stages.inOrder.size();
    }
  }
  llvm::copy_if(llvm::drop_begin(stages.inOrder, ordered), std::back_inserter(stages.lateReads),
                llvm::IsaPred<lw::LdsReadOp>);
  stages.inOrder.resize(ordered);
  if (stages.reads.empty()) stages.heldBack = nullptr;
  for (const Value ring : stages.rings) LW_TRY(checkRing(ring, loop));
  return stages;
}

int LoopStages::depth() const {
  int most = 1;
  for (const EarlyLoad& load : llvm::concat<const EarlyLoad>(loadsForLds, directLoads))
    most = std::max(most, load.inFlight());
  return most;
}

int LoopStages::lead() const {
  int most = std::max(copyStage, 1);
  for (const EarlyLoad& load : llvm::concat<const EarlyLoad>(loadsForLds, directLoads))
    most = std::max(most, load.stage);
  return most;
}

int LoopStages::period() const {
  int steps = 1;
  for (const Value ring : rings) steps = std::lcm(steps, slotsOf(ring));
  return steps;
}

bool LoopStages::hasSingleSlot() const {
  return llvm::any_of(rings, [](Value ring) { return slotsOf(ring) == 1; });
}

}  // namespace lanewise
