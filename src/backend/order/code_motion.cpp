#include "backend/order/code_motion.h"

#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>

namespace lanewise {
namespace {

using llvm::Value;
using Op = llvm::Instruction;

llvm::BasicBlock* blockBefore(llvm::BasicBlock& loop) {
  return *llvm::find_if(llvm::predecessors(&loop), [&](auto* block) { return block != &loop; });
}

/// Moves an op before `place`, in its own block, with the arithmetic that it needs.
void moveUp(Op* op, Op* place) {
  for (Value* operand : op->operand_values()) {
    auto* source = dyn_cast<Op>(operand);
    if (source && source->getParent() == place->getParent() && place->comesBefore(source))
      moveUp(source, place);
  }
  op->moveBefore(place->getIterator());
}

}  // namespace

bool foldsIntoAccess(const Op& op, const Roles& roles) {
  const auto* offset =
      op.getNumOperands() == 2 ? dyn_cast<llvm::ConstantInt>(op.getOperand(1)) : nullptr;
  if (!offset) return false;
  if (isa<llvm::GetElementPtrInst>(op)) return offset->getValue().ult(1 << 16);
  return op.getOpcode() == Op::Add && offset->getValue().ult(1 << 12) &&
         llvm::all_of(op.users(), [&](const llvm::User* user) {
           return roles.of(*cast<Op>(user)) == Role::Load;
         });
}

bool isLoop(const llvm::BasicBlock* block) {
  return llvm::is_contained(llvm::successors(block), block);
}

void sinkOffsets(llvm::Function& function, const Roles& roles) {
  for (Op& load : llvm::instructions(function)) {
    if (roles.of(load) != Role::Load) continue;
    for (llvm::Use& operand : load.operands()) {
      auto* sum = dyn_cast<llvm::BinaryOperator>(operand);
      if (!sum || sum->getParent() == load.getParent() || !foldsIntoAccess(*sum, roles)) continue;
      Op* copy = sum->clone();
      copy->insertBefore(load.getIterator());
      operand.set(copy);
    }
  }
}

void loadBeforeUsing(llvm::BasicBlock& block, const Roles& roles) {
  llvm::DenseSet<Value*> loaded;
  Op* firstUse = nullptr;
  for (Op& op : llvm::make_early_inc_range(block)) {
    const bool waits =
        llvm::any_of(op.operand_values(), [&](Value* operand) { return loaded.contains(operand); });
    if (roles.of(op) == Role::Arithmetic) {
      if (!waits) continue;
      firstUse = firstUse ? firstUse : &op;
    } else if (waits || (roles.of(op) != Role::Load && roles.of(op) != Role::Pin)) {
      return;
    } else if (firstUse) {
      moveUp(&op, firstUse);
    }
    loaded.insert(&op);
  }
}

void hoistInvariants(llvm::BasicBlock& loop, const Roles& roles) {
  llvm::BasicBlock* before = blockBefore(loop);
  for (Op& op : llvm::make_early_inc_range(loop)) {
    const auto varies = [&](Value* operand) {
      return isa<Op>(operand) && cast<Op>(operand)->getParent() == &loop;
    };
    if (isa<llvm::PHINode>(op) || op.isTerminator() || roles.of(op) != Role::Arithmetic) continue;
    if (llvm::none_of(op.operand_values(), varies) && !foldsIntoAccess(op, roles))
      op.moveBefore(before->getTerminator()->getIterator());
  }
}

void fillInLoopOrder(llvm::BasicBlock& loop, IrBuilder& builder, Platform& platform) {
  llvm::BasicBlock* before = blockBefore(loop);
  const Roles& roles = platform.roles();
  std::vector<Op*> fills;
  int stepsInFlight = 0;
  for (Op& load : loop) {
    stepsInFlight = std::max(stepsInFlight, roles.stepsInFlight(load));
    auto* phi = load.hasOneUse() && roles.of(load) == Role::Load
                    ? dyn_cast<llvm::PHINode>(load.user_back())
                    : nullptr;
    auto* fill = phi && phi->getParent() == &loop
                     ? dyn_cast<Op>(phi->getIncomingValueForBlock(before))
                     : nullptr;
    if (fill && fill->getParent() == before && roles.of(*fill) == Role::Load &&
        llvm::all_of(fill->users(), llvm::IsaPred<llvm::PHINode>))
      fills.push_back(fill);
  }
  if (fills.empty()) return;
  // They follow the first step's own loads at once, while the sums' registers are still free. But
  // those that take over its registers wait for it, if there are others to cover the latency.
  Op *lastLoad = nullptr, *firstUse = nullptr, *lastUse = nullptr;
  bool multiplies = false;
  for (Op& op : *before) {
    const Role role = roles.of(op);
    const bool isOwn = role == Role::Load && !llvm::is_contained(fills, &op);
    if (isOwn && !firstUse) {
      lastLoad = &op;
    } else if (isOwn || role == Role::Matrix || fillsLds(role)) {
      firstUse = firstUse ? firstUse : &op;
      lastUse = &op;
    }
    multiplies |= role == Role::Matrix;
  }
  const bool waits = firstUse && (stepsInFlight > 1 || multiplies);
  const auto late =
      llvm::find_if(fills, [&](Op* fill) { return waits && firstUse->comesBefore(fill); });
  builder.SetInsertPoint(lastLoad ? lastLoad->getNextNode()->getIterator()
                                  : before->getFirstInsertionPt());
  Op* place = builder.Insert(new llvm::FreezeInst(builder.getInt32(0)));
  for (auto fill = fills.begin(); fill != fills.end(); ++fill) {
    if (fill == late) place->moveAfter(lastUse);
    builder.SetInsertPoint(place);
    platform.pinOrder();
    moveUp(*fill, place);
  }
  platform.pinOrder();
  place->eraseFromParent();
}

}  // namespace lanewise
