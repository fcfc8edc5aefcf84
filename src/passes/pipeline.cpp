// Software pipelining of any loop whose ops have stages. The trip that computes step i
//
//   starts the copies of step i + (their stage) straight into LDS,
//   runs the ops of stage 0,
//   writes step i + 1 from registers to LDS, and loads a later step into those registers,
//   makes step i + 1 readable, with a barrier, and issues its early reads,
//   and loads a later step of the tiles that stay in registers.
//
// Copies whose stage is their number of slots replace step i itself, so they start after its reads
// and a second barrier. That keeps a step more in flight in the same LDS.
//
// With D steps of loads in flight, the loop is unrolled D times, so that no register with a load in
// flight is ever moved. Loads past the last step are issued all the same, but not live, so there is
// no second copy of the body. With `lw.drain`, the loop stops before that, and the last trips are
// written out with only what they need.
#include <mlir/IR/IRMapping.h>

#include "dialect/build/index.h"
#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "dialect/warpgroups.h"
#include "passes/loop_stages.h"
#include "passes/passes.h"

namespace lanewise {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using mlir::Operation;
using mlir::Value;
using Values = llvm::SmallVector<Value>;
using EarlyLoad = LoopStages::EarlyLoad;

/// The steps that have been started, numbered from `base`, and the copies made of their values.
struct OpenSteps {
  Index base;
  std::optional<int64_t> number;  ///< Of step 0 among the loop's, if that is a constant.
  bool allExist = false;          ///< No trip from here asks for a step past the last.
  std::optional<int64_t> slot;    ///< Of step 0 in the rings, if that is a constant.
  std::map<int, mlir::IRMapping> steps;
  Values state;  ///< What the original loop carries, as the last trip left it.
};

/// A loop or a branch with no results is made with its yield.
void yield(mlir::ImplicitLocOpBuilder& builder, mlir::ValueRange values) {
  if (!values.empty()) scf::YieldOp::create(builder, values);
}

/// Whether other waves may still be using LDS when a wave reaches the loop.
bool mayFollowUseOfLds(scf::ForOp loop) {
  if (loop->getParentOfType<scf::ForOp>()) return true;
  bool found = false;
  loop->getParentOfType<mlir::func::FuncOp>().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    found |= isa<lw::LdsReadOp, lw::LdsMmaOp, lw::ConvertLayoutOp, lw::ArriveOp>(op);
    return op == loop ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return found;
}

class Pipeliner {
 public:
  /// The loop must take at least one step.
  Pipeliner(scf::ForOp loop, LoopStages stages, lw::StepCount count)
      : loop_(loop),
        builder_(loop.getLoc(), loop),
        stages_(std::move(stages)),
        depth_(stages_.depth()),
        begin_(builder_, loop.getLowerBound()),
        end_(builder_, loop.getUpperBound()),
        count_(count) {
    open_ = {.base = begin_, .number = 0, .slot = 0, .state = Values(loop.getInitArgs())};
  }

  /// Builds the replacement before the loop, and gives its results.
  Values run() {
    fill();
    if (count_.most && *count_.most <= depth_ + 1) {
      finish(0, 0);
    } else {
      // If the ops of stage 0 treat the first step apart, as a mask does, it stays outside the
      // loop.
      const int peeled = asksIfFirst() ? 1 : 0;
      if (peeled > 0) trip(0);
      loop_->hasAttr(lw::kDrain) ? loopAndDrain(peeled) : loopToTheEnd(peeled);
    }
    if (stages_.copyStage > 0) lw::AwaitCopiesOp::create(builder_, 0);
    return open_.state;
  }

 private:
  [[nodiscard]] bool isEven() const { return count_.fewest == count_.most; }
  [[nodiscard]] bool mayExist(int step) const {
    return !open_.number || !count_.most || *open_.number + step < *count_.most;
  }
  [[nodiscard]] bool mustExist(int step) const {
    return open_.allExist || (open_.number && *open_.number + step < count_.fewest);
  }

  void loopToTheEnd(int peeled) {
    const Index left = (isEven() ? Index(count_.fewest) : end_ - begin_) - peeled;
    const int unrolled = unrollingFor(left);
    const Index rest = left % unrolled;
    repeat(peeled, end_ - rest, unrolled, false);
    if (isEven()) open_.slot = open_.number = count_.fewest - rest.constant().value();
    if (rest.constant() != 0) finish(0, rest);
  }

  void loopAndDrain(int peeled) {
    const int64_t loading = std::max<int64_t>(*count_.most - stages_.lead() - peeled, 0);
    const int64_t looped = loading - loading % depth_;
    if (looped <= depth_) {
      finish(peeled, 0);
      return;
    }
    repeat(peeled, begin_ + (peeled + looped), unrollingFor(looped), isEven());
    open_.slot = open_.number = peeled + looped;
    finish(0, 0);
  }

  [[nodiscard]] bool isFirstStepTest(Value value) {
    auto test = value.getDefiningOp<arith::CmpIOp>();
    return test && test.getPredicate() == arith::CmpIPredicate::eq &&
           test.getLhs() == loop_.getInductionVar() && test.getRhs() == loop_.getLowerBound();
  }

  /// Whether the ops of stage 0 depend on that test other than through early ops.
  bool asksIfFirst() {
    llvm::SetVector<Value> needed(llvm::from_range, loop_.getYieldedValues());
    for (Operation* op : llvm::concat<Operation*>(stages_.inOrder, stages_.lateReads))
      needed.insert_range(inputsOf(op));
    for (size_t next = 0; next < needed.size(); ++next) {
      Operation* op = needed[next].getDefiningOp();
      if (!op || op->getBlock() != loop_.getBody() || stageOf(op) > 0) continue;
      if (isFirstStepTest(needed[next])) return true;
      needed.insert_range(inputsOf(op));
    }
    return false;
  }

  /// Unrolling over the rings too makes their addresses constants.
  [[nodiscard]] int unrollingFor(const Index& steps) const {
    const int both = std::lcm(depth_, stages_.period());
    return (steps % both).constant() == 0 && both <= lw::numberOn(loop_, lw::kMostUnrolled)
               ? both
               : depth_;
  }

  /// The value as it is in `step`, made now if it has not been.
  Value valueIn(int step, Value value) {
    mlir::IRMapping& made = open_.steps[step];
    if (value.getParentBlock() != loop_.getBody() || made.contains(value))
      return made.lookupOrDefault(value);

    if (value == loop_.getInductionVar()) {
      made.map(value, (open_.base + step).value(builder_));
    } else if (isFirstStepTest(value)) {
      made.map(value, boolean(builder_, open_.number == 0 && step == 0));
    } else {
      cloneInto(step, value.getDefiningOp());
    }
    return made.lookup(value);
  }

  /// The slot of each ring that `op` accesses, in `step`.
  llvm::SmallDenseMap<Value, Value> slotsFor(int step, Operation* op) {
    const Index number = open_.slot ? Index(*open_.slot + step) : open_.base - begin_ + step;
    llvm::SmallDenseMap<Value, Value> slots;
    for (const Value input : inputsOf(op)) {
      if (stages_.rings.contains(input))
        slots[input] = (number % input.getDefiningOp<lw::LdsBufferOp>().getSlots()).value(builder_);
    }
    return slots;
  }

  void cloneInto(int step, Operation* op) {
    for (const Value input : inputsOf(op)) valueIn(step, input);
    const bool mayBeDead = stageOf(op) > 0 && !mustExist(step);
    const Value exists = mayBeDead ? isLess(builder_, open_.base + step, end_) : Value();
    const llvm::SmallDenseMap<Value, Value> slots = slotsFor(step, op);

    Operation* copy = builder_.clone(*op, open_.steps[step]);
    copy->removeAttr(lw::kStage);
    llvm::TypeSwitch<Operation*>(copy).Case<lw::LoadOp, lw::LdsCopyOp>([&](auto load) {
      if (!exists) return;
      mlir::OpBuilder before(copy);
      load.getLiveMutable().assign(
          before.createOrFold<arith::AndIOp>(copy->getLoc(), exists, load.getLive()));
    });
    copy->walk([&](Operation* inner) {
      llvm::TypeSwitch<Operation*>(inner).Case<lw::LdsReadOp, lw::LdsWriteOp, lw::LdsCopyOp>(
          [&](auto access) {
            if (const Value slot = slots.lookup(access.getLds()))
              access.getSlotMutable().assign(slot);
          });
      if (auto product = dyn_cast<lw::LdsMmaOp>(inner)) {
        if (const Value slot = slots.lookup(product.getLhs()))
          product.getLhsSlotMutable().assign(slot);
        if (const Value slot = slots.lookup(product.getRhs()))
          product.getRhsSlotMutable().assign(slot);
      }
    });
    if (auto mask = dyn_cast<lw::MaskOp>(copy);
        mask && Index(builder_, mask.getLast()).constant() == 0) {
      open_.steps[step].map(op->getResult(0), mask.getSource());
    }
  }

  void issue(int step, llvm::ArrayRef<Operation*> ops) {
    if (!mayExist(step)) return;
    for (Operation* op : ops) {
      if (op->getNumResults() == 0 || !open_.steps[step].contains(op->getResult(0)))
        cloneInto(step, op);
    }
  }

  /// Issues each load as the trip for `step` does.
  void issueAhead(int step, std::span<const EarlyLoad> loads) {
    for (const EarlyLoad& load : loads) issue(step + load.stage, load.op);
  }

  /// Makes `step` readable by all waves.
  void publish(int step) {
    if (stages_.rings.empty() || !mayExist(step)) return;
    if (stages_.copyStage > 0) lw::AwaitCopiesOp::create(builder_, stages_.copyStage - 1);
    auto barrier = lw::BarrierOp::create(builder_);
    if (llvm::any_of(stages_.rings, lw::isReadByProducts))
      barrier->setAttr(lw::kPublishes, builder_.getUnitAttr());
    issue(step, stages_.reads);
  }

  /// Does what the trips before the first would have done.
  void fill() {
    if (!stages_.rings.empty() && mayFollowUseOfLds(loop_)) lw::BarrierOp::create(builder_);
    const int copied = stages_.copyStage;
    for (int step = 0; step < std::max(depth_, copied); ++step) {
      if (step < copied) issue(step, stages_.copies);
      if (step < copied) issue(step, stages_.replacingCopies);
      if (step + 1 < copied) lw::AwaitCopiesOp::create(builder_, copied);
      for (const EarlyLoad& load : allLoads()) {
        if (step < load.inFlight()) issue(step, load.op);
      }
    }
    issue(0, stages_.writes);
    issueAhead(-1, stages_.loadsForLds);
    publish(0);
  }

  /// Unless it `loads`, all that it needs must be in flight already.
  void trip(int step, bool loads = true) {
    open_.steps[step].map(loop_.getRegionIterArgs(), open_.state);
    const auto results = [&] {
      return llvm::map_to_vector<6>(loop_.getYieldedValues(),
                                    [&](Value value) { return valueIn(step, value); });
    };
    const int copied = step + stages_.copyStage;
    issue(copied, stages_.copies);
    issue(step, stages_.inOrder);
    if (stages_.heldBack) {
      for (const Value operand : stages_.heldBack->getOperands()) valueIn(step, operand);
    } else {
      results();
    }
    issue(step, stages_.lateReads);
    if ((stages_.hasSingleSlot() && mayExist(step + 1)) ||
        (!stages_.replacingCopies.empty() && mayExist(copied)))
      lw::BarrierOp::create(builder_);
    issue(copied, stages_.replacingCopies);
    issue(step + 1, stages_.writes);
    if (loads) issueAhead(step, stages_.loadsForLds);
    publish(step + 1);
    open_.state = results();
    if (loads) issueAhead(step, stages_.directLoads);
  }

  [[nodiscard]] std::vector<EarlyLoad> allLoads() const {
    std::vector<EarlyLoad> loads = stages_.loadsForLds;
    llvm::append_range(loads, stages_.directLoads);
    return loads;
  }

  /// Visits what is in flight before the trip for `first`, in a fixed order.
  void forEachInFlight(int first, llvm::function_ref<void(int, Value)> visit) const {
    for (int ahead = 0; ahead < stages_.lead(); ++ahead) {
      for (const EarlyLoad& load : allLoads()) {
        if (load.latestUse + ahead < load.stage)
          visit(first + load.latestUse + ahead, load.op->getResult(0));
      }
    }
    for (Operation* read : stages_.reads) visit(first, read->getResult(0));
  }

  Values carried(int first) {
    Values values = open_.state;
    forEachInFlight(first, [&](int step, Value value) { values.push_back(valueIn(step, value)); });
    return values;
  }

  void restart(const Index& base, std::optional<int> slot, mlir::ValueRange values) {
    size_t next = loop_.getNumResults();
    open_ = {.base = base, .slot = slot, .state = Values(values.take_front(next))};
    forEachInFlight(0,
                    [&](int step, Value value) { open_.steps[step].map(value, values[next++]); });
  }

  void repeat(int first, const Index& stop, int unrolled, bool allExist) {
    const auto slot = unrolled % stages_.period() == 0 ? std::optional(first) : std::nullopt;
    const Values inputs = carried(first);
    const Value from = (begin_ + first).value(builder_);
    const Value to = stop.value(builder_);
    auto loop = scf::ForOp::create(builder_, from, to, Index(unrolled).value(builder_), inputs);
    builder_.setInsertionPointToStart(loop.getBody());
    restart({builder_, loop.getInductionVar()}, slot, loop.getRegionIterArgs());
    open_.allExist = allExist;
    for (int step = 0; step < unrolled; ++step) trip(step);
    yield(builder_, carried(unrolled));
    builder_.setInsertionPointAfter(loop);
    restart(stop, slot, loop.getResults());
  }

  /// Writes out the trips from `step` on. Where it is not known which steps are open, `left` are,
  /// too few to make up an unrolled trip, and all their loads have been issued.
  void finish(int step, const Index& left) {
    const bool placed = open_.number.has_value();
    if (placed ? !mayExist(step) : step >= depth_ - 1) return;
    if (mustExist(step)) {
      trip(step);
      finish(step + 1, left);
      return;
    }
    const Value exists =
        placed ? isLess(builder_, open_.base + step, end_) : isLess(builder_, step, left);
    auto branch = scf::IfOp::create(builder_, loop_.getResultTypes(), exists, true);
    builder_.setInsertionPointToStart(branch.elseBlock());
    yield(builder_, open_.state);
    builder_.setInsertionPointToStart(branch.thenBlock());
    trip(step, placed);
    finish(step + 1, left);
    yield(builder_, open_.state);
    builder_.setInsertionPointAfter(branch);
    open_.state = Values(branch.getResults());
  }

  scf::ForOp loop_;
  mlir::ImplicitLocOpBuilder builder_;
  LoopStages stages_;
  int depth_;
  Index begin_, end_;
  lw::StepCount count_;
  OpenSteps open_;
};

/// Moves the loop into a branch that is taken only if it has a step to take.
void guard(scf::ForOp loop) {
  mlir::ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  const Value enters =
      isLess(builder, {builder, loop.getLowerBound()}, {builder, loop.getUpperBound()});
  auto branch = scf::IfOp::create(builder, loop.getResultTypes(), enters, true);
  loop.replaceAllUsesWith(branch.getResults());
  builder.setInsertionPointToStart(branch.elseBlock());
  yield(builder, loop.getInitArgs());
  loop->moveBefore(branch.thenBlock(), branch.thenBlock()->begin());
  builder.setInsertionPointAfter(loop);
  yield(builder, loop.getResults());
}

Status expand(scf::ForOp loop) {
  if (mlir::getConstantIntValue(loop.getStep()) != 1 ||
      !loop.getInductionVar().getType().isInteger(32))
    return badInput("a loop with stages must count its steps in an i32, one by one");
  lw::StepCount count = lw::stepsOf(loop);
  if (loop->hasAttr(lw::kDrain) && !count.most)
    return badInput("only a loop whose steps are known can be drained");
  const LoopStages stages = LW_TRY(LoopStages::of(loop));
  for (const EarlyLoad& load :
       llvm::concat<const EarlyLoad>(stages.loadsForLds, stages.directLoads))
    lw::setNumber(load.op, lw::kInFlight, load.inFlight());
  if (count.fewest == 0) {
    guard(loop);
    count.fewest = 1;
  }
  loop.replaceAllUsesWith(Pipeliner(loop, stages, count).run());
  loop.erase();
  return {};
}

}  // namespace

Status pipeline(mlir::func::FuncOp kernel) {
  // An inner loop comes first, and is then some plain ops of the loop around it.
  llvm::SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (llvm::any_of(loop.getOps(), [](Operation& op) { return stageOf(&op) > 0; }))
      loops.push_back(loop);
  });
  for (const scf::ForOp loop : loops) LW_TRY(expand(loop));
  lw::eraseDeadOps(kernel);
  return {};
}

}  // namespace lanewise
