// Between two barriers, the matrix instructions keep their order, and there is a gap before each:
//
//  - An LDS read goes as late as its latency allows, which keeps fragments in few registers. LLVM
//    would issue them all first.
//  - Loads, copies and LDS writes keep their order, and spread over the earlier gaps.
//  - Arithmetic fills each gap equally, and what is needed soonest goes first.
#include "backend/order/weave.h"

#include <llvm/ADT/MapVector.h>

#include <cmath>

#include "backend/order/code_motion.h"

namespace lanewise {
namespace {

using Op = llvm::Instruction;

/// The share of the gaps that loads, copies and writes spread over. The last must be done by the
/// barrier.
constexpr double kSpread = 0.75;
/// A matrix instruction's result is ready so many of them later.
constexpr int kResultDelay = 2;

/// Whether it becomes an instruction, and does not just rename registers.
bool takesTime(const Op& op) {
  return !llvm::isa<llvm::BitCastInst, llvm::ExtractElementInst, llvm::InsertElementInst,
                    llvm::TruncInst, llvm::FreezeInst, llvm::GetElementPtrInst>(op);
}

class Weaver {
 public:
  /// `ops` are adjacent, and `stop` follows them.
  Weaver(std::span<Op* const> ops, Op& stop, Platform& platform)
      : stop_(stop), platform_(platform), roles_(platform.roles()) {
    for (Op* op : ops) {
      const bool multiplies = roles_.of(*op) == Role::Matrix;
      int ready = 0;
      forEachSource(op, [&](Op* source) {
        const bool isProduct = roles_.of(*source) == Role::Matrix;
        ready = std::max(ready, gaps_[source].ready + (isProduct ? kResultDelay + 1 : 0));
      });
      const int own = static_cast<int>(products_.size());
      gaps_[op] = multiplies ? Gaps{own, own} : Gaps{ready};
      if (multiplies) products_.push_back(op);
    }
  }

  void run(const Pace& pace, bool overlaps, IrBuilder& builder) {
    if (products_.empty()) return;
    findDeadlines(static_cast<int>(std::ceil(pace.ldsLatency / pace.matrix)));
    std::vector<Op*> arithmetic, accesses;
    for (const auto& [op, gaps] : gaps_) {
      const Role role = roles_.of(*op);
      if (role != Role::Matrix) (role == Role::Arithmetic ? arithmetic : accesses).push_back(op);
    }
    std::ranges::sort(arithmetic, [&](Op* one, Op* other) {
      const int lead = gaps_[other].due - gaps_[one].due;
      return lead != 0 ? lead > 0 : one->comesBefore(other);
    });
    left_ = static_cast<int>(llvm::count_if(arithmetic, [](Op* op) { return takesTime(*op); }));

    builder.SetInsertPoint(&stop_);
    const int count = static_cast<int>(products_.size());
    for (int gap = 0; gap < count; ++gap) {
      const int goal = left_ - (overlaps && gap > 0 ? (left_ - 1) / (count - gap) + 1 : 0);
      for (Op* op : accesses) {
        if (gaps_[op].due <= gap) place(op);
      }
      platform_.pinOrder();
      for (Op* op : arithmetic) {
        if (gaps_[op].due <= gap || (left_ > goal && gaps_[op].ready <= gap)) place(op);
      }
      place(products_[gap]);
      platform_.pinOrder();
    }
    for (const auto& [op, gaps] : gaps_) place(op);
  }

 private:
  static constexpr int kNever = 1 << 30;

  /// The first gap that an op can go in, and the last.
  struct Gaps {
    int ready = 0, due = kNever;
  };

  void forEachSource(Op* op, llvm::function_ref<void(Op*)> visit) const {
    for (llvm::Value* operand : op->operand_values()) {
      auto* source = dyn_cast<Op>(operand);
      if (source && gaps_.contains(source)) visit(source);
    }
  }

  void findDeadlines(int readLead) {
    const auto moves = [&](Op* op) {
      return roles_.of(*op) == Role::Load || fillsLds(roles_.of(*op));
    };
    const auto transfers = llvm::to_vector(llvm::make_filter_range(gaps_.keys(), moves));
    for (const auto [number, op] : llvm::enumerate(transfers)) {
      const double share = static_cast<double>(number) / static_cast<double>(transfers.size());
      gaps_[op].due = 1 + static_cast<int>(kSpread * share * static_cast<double>(products_.size()));
    }
    for (auto& [op, gaps] : llvm::reverse(gaps_)) {
      if (roles_.of(*op) == Role::Read && gaps.due != kNever) gaps.due -= readLead;
      forEachSource(op, [&](Op* source) {
        if (roles_.of(*source) != Role::Matrix)
          gaps_[source].due = std::min(gaps_[source].due, gaps.due);
      });
    }
    // What takes a read's result must not go early, as it would take the read along.
    for (auto& entry : gaps_) {
      Gaps& gaps = entry.second;
      forEachSource(entry.first, [&](Op* source) {
        const Role role = roles_.of(*source);
        const bool isAccess = role == Role::Read || role == Role::Load;
        gaps.ready = std::max(gaps.ready, isAccess ? gaps.due : gaps_[source].ready);
      });
    }
    // What no product needs, such as a row's total, follows its operands and frees their registers.
    for (auto& [op, gaps] : gaps_) {
      if (gaps.due != kNever || roles_.of(*op) != Role::Arithmetic) continue;
      int latest = -1;
      forEachSource(op, [&](Op* source) {
        const bool isLoad = roles_.of(*source) == Role::Load;
        latest = std::max(latest, isLoad ? kNever : gaps_[source].due);
      });
      if (latest >= 0) gaps.due = std::max(latest, gaps.ready);
    }
  }

  /// Moves an op to the end, after whatever it needs that is not there yet.
  void place(Op* op) {
    if (!placed_.insert(op).second) return;
    forEachSource(op, [&](Op* source) { place(source); });
    op->moveBefore(stop_.getIterator());
    if (roles_.of(*op) == Role::Arithmetic && takesTime(*op)) --left_;
  }

  Op& stop_;
  Platform& platform_;
  const Roles& roles_;
  llvm::MapVector<Op*, Gaps> gaps_;
  std::vector<Op*> products_;
  llvm::DenseSet<Op*> placed_;
  int left_ = 0;  ///< Arithmetic instructions that have no place yet.
};

}  // namespace

void weave(llvm::Function& kernel, const Pace& pace, bool overlaps, IrBuilder& builder,
           Platform& platform) {
  const Roles& roles = platform.roles();
  sinkOffsets(kernel, roles);
  for (llvm::BasicBlock& block : kernel) {
    std::vector<Op*> stretch;
    for (Op* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      const Role role = roles.of(*op);
      if (op->isTerminator() || role == Role::Barrier || role == Role::Await || role == Role::Pin) {
        Weaver(std::exchange(stretch, {}), *op, platform).run(pace, overlaps, builder);
      } else if (!isa<llvm::PHINode>(op)) {
        stretch.push_back(op);
      }
    }
  }
}

}  // namespace lanewise
