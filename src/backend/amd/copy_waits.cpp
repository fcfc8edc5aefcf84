#include "backend/amd/copy_waits.h"

#include <llvm/IR/CFG.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/MDBuilder.h>

#include <map>

namespace lanewise {
namespace {

using Op = llvm::Instruction;

constexpr int kLargestCount = 63;

/// The count's six bits lie in two places. The other counters are at their largest.
uint32_t operandFor(int unfinished) { return unfinished % 16 | 0xf70 | unfinished / 16 << 14; }

/// LLVM makes each access of LDS wait for all the copies that it may alias. The pipeliner has seen
/// to it that none does, so say that.
void separateFromCopies(llvm::Function& kernel, const Roles& roles) {
  llvm::MDBuilder builder(kernel.getContext());
  llvm::MDNode* scopes =
      llvm::MDNode::get(kernel.getContext(),
                        builder.createAliasScope("copies", builder.createAliasScopeDomain("lds")));
  for (Op& op : llvm::instructions(kernel)) {
    const Role role = roles.of(op);
    if (role == Role::Copy) op.setMetadata(llvm::LLVMContext::MD_alias_scope, scopes);
    if (role == Role::Read || role == Role::Write)
      op.setMetadata(llvm::LLVMContext::MD_noalias, scopes);
  }
}

}  // namespace

CopyWaits::CopyWaits(llvm::Function& kernel, const Roles& roles) : kernel_(kernel), roles_(roles) {
  for (Op& op : llvm::instructions(kernel)) {
    if (roles.of(op) == Role::Await)
      waits_.push_back({&op, copiesInGroups(op, roles.stepsInFlight(op)), copiesBefore(op)});
  }
}

void CopyWaits::write() const {
  for (const auto& [op, unfinished, earlier] : waits_) {
    const int count = std::clamp(unfinished + copiesBefore(*op) - earlier, 0, kLargestCount);
    op->setOperand(0, llvm::ConstantInt::get(op->getOperand(0)->getType(), operandFor(count)));
  }
  if (!waits_.empty()) separateFromCopies(kernel_, roles_);
}

int CopyWaits::copiesBefore(const Op& op) const {
  return static_cast<int>(std::count_if(op.getParent()->begin(), op.getIterator(),
                                        [&](auto& each) { return roles_.of(each) == Role::Copy; }));
}

int CopyWaits::copiesInGroups(const Op& wait, int groups) const {
  struct Walk {
    const Op* from;  ///< It goes backwards, from just before this.
    int groups, copies;
  };
  std::vector<Walk> walks = {{&wait, groups, 0}};
  std::map<std::pair<const Op*, int>, int> fewestAt;
  int fewest = kLargestCount;  // If no path has an earlier group, there is nothing to wait for.
  while (!walks.empty()) {
    auto [from, left, copies] = walks.back();
    walks.pop_back();
    const auto [known, isNew] = fewestAt.try_emplace({from, left}, copies);
    if (!isNew && known->second <= copies) continue;
    known->second = copies;

    for (const Op* op = from->getPrevNode(); op && left > 0; op = op->getPrevNode()) {
      copies += roles_.of(*op) == Role::Copy ? 1 : 0;
      left -= roles_.of(*op) == Role::Await ? 1 : 0;
    }
    if (left == 0) {
      fewest = std::min(fewest, copies);
      continue;
    }
    for (const llvm::BasicBlock* block : llvm::predecessors(from->getParent()))
      walks.push_back({block->getTerminator(), left, copies});
  }
  return fewest;
}

}  // namespace lanewise
