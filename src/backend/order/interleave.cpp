// The matrix instructions keep their order and set the clock. Everything else gets a time on it:
//
//  - An LDS read comes as late as its first use allows, which keeps fragments in few registers.
//  - A barrier comes just before the first read after it.
//  - LDS writes spread evenly between their two barriers.
//  - Copies into LDS start as soon as their slot is free, and follow at the pace of the cache.
//  - A global load follows the last use of the registers that it refills, which leaves it a whole
//    trip to arrive.
//  - Partial sums are scaled a few matrix instructions after they are made, at an even pace.
//  - Arithmetic comes just before whatever needs it, but that of addresses fills earlier gaps. So
//    does that of a long prologue, such as decoding.
#include "backend/order/interleave.h"

#include <llvm/IR/CFG.h>
#include <llvm/IR/PatternMatch.h>

#include "backend/order/code_motion.h"

namespace lanewise {
namespace {

using llvm::Value;
using Op = llvm::Instruction;

/// Whether it is a load's result, perhaps passed on by phis.
bool isLoaded(const Value* value, const Roles& told) {
  const auto* op = dyn_cast<Op>(value);
  if (const auto* phi = dyn_cast_or_null<llvm::PHINode>(op))
    return isLoaded(phi->getIncomingValue(phi->getIncomingBlock(0) == phi->getParent()), told);
  return op && told.of(*op) == Role::Load;
}

bool fillsPipeline(llvm::BasicBlock& block) {
  return llvm::any_of(llvm::successors(&block), isLoop);
}

/// Whether two loads differ only in a constant offset, of less than `bytes`.
bool areNeighbours(const Op& first, const Op& second, int bytes) {
  using namespace llvm::PatternMatch;
  const auto parts = [](const Value* offset) {
    const Value* rest = nullptr;
    uint64_t constant = 0;
    return match(offset, m_Add(m_Value(rest), m_ConstantInt(constant)))
               ? std::pair(rest, constant)
               : std::pair(offset, uint64_t{0});
  };
  return llvm::equal(first.operand_values(), second.operand_values(), [&](auto* one, auto* other) {
    const auto [rest, constant] = parts(one);
    const auto [otherRest, otherConstant] = parts(other);
    return rest == otherRest && std::cmp_less(otherConstant - constant, bytes);
  });
}

/// Ties stay in program order.
void sortByTime(std::vector<Op*>& ops, const llvm::DenseMap<Op*, double>& times) {
  llvm::sort(ops, [&](Op* left, Op* right) {
    const double lead = times.lookup(right) - times.lookup(left);
    return lead != 0 ? lead > 0 : left->comesBefore(right);
  });
}

/// Orders the ops of one block from `first` up to `stop`, which stays where it is.
class Interleaver {
 public:
  Interleaver(Op& first, Op& stop, const Pace& pace, const Roles& told)
      : block_(*first.getParent()), stop_(stop), pace_(pace), told_(told) {
    for (Op& op :
         llvm::make_early_inc_range(llvm::make_range(first.getIterator(), stop.getIterator()))) {
      if (told.of(op) == Role::Pin) {
        op.eraseFromParent();
        continue;
      }

      const Role role = roles_[&op] = told.of(op) == Role::Await ? Role::Barrier : told.of(op);
      if (role != Role::Arithmetic) anchors_.push_back(&op);
    }
    // Where LDS sets the pace, the clock runs slower: to read earlier would only take registers.
    double lds = 0;
    double matrix = 0;
    for (Op* op : anchors_) {
      const Role role = roles_[op];
      if (role == Role::Matrix) matrix += pace.matrix;
      if (role == Role::Read || fillsLds(role)) lds += duration(op);
      if (role == Role::Barrier && isa<llvm::CallInst>(op) && !isSameBarrier(op))
        lds += pace.ldsLatency / 2;
    }
    const double slowing = std::max(1.0, lds / matrix);
    pace_.readSpacing = std::clamp(matrix / (1.5 * lds), 1.0, pace.readSpacing);
    pace_.matrix *= slowing;
    pace_.slice *= slowing;
    pace_.burst *= slowing;
    for (Op* op : anchors_) {
      if (roles_[op] == Role::Matrix) times_[op] = std::exchange(end_, end_ + pace_.matrix);
    }
  }

  void run(IrBuilder& builder, Platform& platform) {
    timeScaling();
    timeLds();
    timeLoads();
    sortByTime(anchors_, times_);

    builder.SetInsertPoint(&stop_);
    const bool spreadsPrologue = hasLongPrologue();
    Role previous = Role::Matrix;
    int slots = pace_.freeSlots;
    for (const auto [index, op] : llvm::enumerate(anchors_)) {
      const bool multiplies = roles_[op] == Role::Matrix;
      const bool isGap = previous == Role::Matrix && multiplies;
      int filled = isGap ? fillGap(index, platform) : 0;
      if (multiplies && spreadsPrologue)
        filled += fillWithPrologue(index, slots - filled, filled > 0, platform);
      if (isGap
              ? filled > 0
              : roles_[op] != previous || (previous != Role::Barrier && previous != Role::Scaling))
        platform.pinOrder();
      slots = multiplies ? pace_.freeSlots : slots - 1;
      previous = roles_[op];
      place(op);
    }
    if (isLoop(&block_)) platform.pinOrder();
    for (auto& [op, role] : roles_) place(op);
  }

 private:
  /// The accesses of LDS between two barriers, and the ops of the barrier that ends them.
  struct Stretch {
    std::vector<Op*> reads, writes, copies, barrier;
  };

  /// Whether a call only goes on with the barrier that another has begun.
  [[nodiscard]] bool isSameBarrier(Op* op) const {
    Op* before = op->getPrevNode();
    while (before && isa<llvm::FenceInst>(before)) before = before->getPrevNode();
    return isa_and_present<llvm::CallInst>(before) && roles_.lookup(before) == Role::Barrier;
  }

  [[nodiscard]] bool isArithmetic(Op* op) const {
    return roles_.contains(op) && roles_.lookup(op) == Role::Arithmetic;
  }

  /// The anchors and phis that take `value`, directly or through arithmetic.
  void forEachConsumer(Value* value, llvm::SmallPtrSetImpl<Op*>& seen,
                       llvm::function_ref<void(Op*)> visit) const {
    for (llvm::User* user : value->users()) {
      auto* op = cast<Op>(user);
      const bool carries = isa<llvm::PHINode>(op) && op->getParent() == &block_;
      if (!(carries || roles_.contains(op)) || !seen.insert(op).second) continue;
      isArithmetic(op) ? forEachConsumer(op, seen, visit) : visit(op);
    }
  }

  /// When the last of the anchors runs that `op` takes, directly or through arithmetic.
  [[nodiscard]] double readyAt(Op* op) const {
    double ready = 0;
    for (Value* operand : op->operand_values()) {
      auto* source = dyn_cast<Op>(operand);
      if (source && roles_.contains(source))
        ready = std::max(ready, isArithmetic(source) ? readyAt(source) : times_.lookup(source));
    }
    return ready;
  }

  void timeScaling() {
    const auto scales = [&](Op* op) { return roles_[op] == Role::Scaling; };
    const double gap = kScalingShare * end_ / static_cast<double>(llvm::count_if(anchors_, scales));
    double time = 0;
    for (Op* op : llvm::make_filter_range(anchors_, scales)) {
      auto* term = dyn_cast<Op>(op->getOperand(0));
      const double result =
          (term ? std::max(readyAt(term), times_.lookup(term)) : 0) + kScalingLag * pace_.matrix;
      time = times_[op] = std::max(time + gap, result + kJustAfter);
    }
  }

  /// What a phi takes is used in the next trip.
  [[nodiscard]] double firstUse(Value* value) const {
    double first = 2 * end_;
    llvm::SmallPtrSet<Op*, 16> seen;
    forEachConsumer(value, seen, [&](Op* op) {
      if (!isa<llvm::PHINode>(op)) {
        first = std::min(first, times_.lookup(op));
      } else if (!isa<llvm::PHINode>(value)) {
        first = std::min(first, end_ + firstUse(op));
      }
    });
    return first;
  }

  /// The phi that takes a load into the next trip, or null.
  [[nodiscard]] Op* carrierOf(Op* load) const {
    Op* carrier = nullptr;
    llvm::SmallPtrSet<Op*, 16> seen;
    forEachConsumer(load, seen, [&](Op* op) { carrier = isa<llvm::PHINode>(op) ? op : carrier; });
    return carrier;
  }

  /// When the registers come free that each of the loads in turn refills. In a loop they are those
  /// of the value that is one set of phis before it.
  [[nodiscard]] std::vector<double> releasesInLoop(const std::vector<Op*>& loads) const {
    std::vector<double> releases;
    for (Op* load : loads) {
      if (Op* carrier = carrierOf(load)) releases.push_back(lastUse(carrier));
    }
    const bool carries = !releases.empty();
    for (Op* load : loads) releases.push_back(carries ? lastUse(load) : 0);
    return releases;
  }

  /// Elsewhere a load takes whichever are free first.
  [[nodiscard]] std::vector<double> releasesInTurn(const std::vector<Op*>& loads) const {
    llvm::SetVector<Op*> values(llvm::from_range, loads);
    for (const auto& [op, role] : roles_) {
      for (Value* operand : op->operand_values()) {
        if (isLoaded(operand, told_)) values.insert(cast<Op>(operand));
      }
    }
    std::vector<double> releases;
    for (Op* value : values) {
      const auto isHere = [&](llvm::User* user) { return roles_.contains(cast<Op>(user)); };
      releases.push_back(llvm::any_of(value->users(), isHere) ? lastUse(value) : end_);
    }
    llvm::sort(releases);
    return releases;
  }

  /// Loads that come free together go out no faster than the cache takes them. But those that
  /// share cache lines go out at once, before the other waves' loads can push the lines out.
  void timeLoads() {
    std::vector<Op*> loads;
    llvm::copy_if(anchors_, std::back_inserter(loads),
                  [&](Op* op) { return roles_[op] == Role::Load; });
    const std::vector<double> releases =
        isLoop(&block_) ? releasesInLoop(loads) : releasesInTurn(loads);
    std::vector<Op*> leaders;
    llvm::DenseMap<Op*, llvm::SmallVector<Op*>> bursts;
    llvm::DenseMap<Op*, double> deadlines;
    for (const auto [load, release] : llvm::zip(loads, releases)) {
      const auto joined = llvm::find_if(leaders, [&](Op* leader) {
        return release < deadlines[leader] && areNeighbours(*leader, *load, pace_.lineBytes);
      });
      Op* leader = joined == leaders.end() ? leaders.emplace_back(load) : *joined;
      deadlines.try_emplace(leader, release + pace_.burst - pace_.matrix / 2);
      bursts[leader].push_back(load);
      times_[leader] = std::max(times_.lookup(leader), release);
    }
    sortByTime(leaders, times_);
    auto left = static_cast<double>(loads.size());
    const double span = isLoop(&block_) || loads.empty() ? end_ : times_[leaders.back()];
    const double gap = std::min(pace_.load, span / (left + 1));
    double earliest = 0;
    for (Op* leader : leaders) {
      const double time = std::max(times_[leader], std::min(earliest, end_ - gap * left));
      for (Op* load : bursts[leader]) times_[load] = time;
      const auto count = static_cast<double>(bursts[leader].size());
      earliest = time + gap * count;
      left -= count;
    }
  }

  [[nodiscard]] double lastUse(Value* value) const {
    double last = 0;
    llvm::SmallPtrSet<Op*, 16> seen;
    forEachConsumer(value, seen, [&](Op* op) { last = std::max(last, times_.lookup(op)); });
    return last + kJustAfter;
  }

  [[nodiscard]] double duration(Op* op) const { return pace_.ldsPerByte * bytesOf(op); }

  /// Per lane, and at least a register's.
  [[nodiscard]] double bytesOf(Op* op) const {
    llvm::Type* type = fillsLds(roles_.lookup(op)) ? op->getOperand(0)->getType() : op->getType();
    const uint64_t bytes =
        type->isPointerTy() ? 16 : block_.getDataLayout().getTypeStoreSize(type).getFixedValue();
    return static_cast<double>(std::max<uint64_t>(bytes, 4));
  }

  /// Times the accesses between two barriers to finish by `limit`. Returns when they must start.
  double timeReads(std::vector<Op*> reads, double limit) {
    llvm::DenseMap<Op*, double> uses;
    for (Op* read : reads) uses[read] = firstUse(read);
    sortByTime(reads, uses);
    for (Op* read : llvm::reverse(reads)) {
      limit = times_[read] =
          std::min(limit - pace_.readSpacing * duration(read), uses[read] - pace_.ldsLatency);
    }
    return limit;
  }

  [[nodiscard]] std::vector<Stretch> stretches() const {
    std::vector<Stretch> all(1);
    for (Op* op : anchors_) {
      const Role role = roles_.lookup(op);
      if ((role == Role::Read || fillsLds(role)) && !all.back().barrier.empty()) all.emplace_back();
      if (role == Role::Read) all.back().reads.push_back(op);
      if (role == Role::Write) all.back().writes.push_back(op);
      if (role == Role::Copy) all.back().copies.push_back(op);
      if (role == Role::Barrier) all.back().barrier.push_back(op);
    }
    return all;
  }

  /// Whether the barrier that ends a stretch lets its copies go on. They may then start after it.
  [[nodiscard]] bool outlastBarrier(const Stretch& stretch) const {
    const auto awaits = llvm::to_vector(llvm::make_filter_range(
        stretch.barrier, [&](Op* op) { return told_.of(*op) == Role::Await; }));
    return awaits.empty() || (awaits.size() == 1 && told_.stepsInFlight(*awaits[0]) > 0);
  }

  /// Gives the ops evenly spaced times, from `start` on and `gap` apart at most.
  void spread(const std::vector<Op*>& ops, double start, double end, double gap) {
    for (const auto [index, op] : llvm::enumerate(ops)) {
      times_[op] = start + static_cast<double>(index) *
                               std::min(gap, (end - start) / static_cast<double>(ops.size()));
    }
  }

  void timeLds() {
    const std::vector<Stretch> all = stretches();
    double next = end_ - kJustAfter;
    double loadGap = end_;
    double lastCopy = next;  // A stretch's copies must have started by then.
    for (const Stretch& stretch : llvm::reverse(all)) {
      for (Op* op : stretch.barrier) times_[op] = next;
      const double limit = stretch.barrier.empty() ? next : next - pace_.ldsLatency / 2;
      if (pace_.copy == 0 || !outlastBarrier(stretch)) lastCopy = limit;
      double start = timeReads(stretch.reads, limit);
      double writing = 0;
      double copying = pace_.copy * static_cast<double>(stretch.copies.size());
      // With no spare buffer, a stretch has no reads and lasts as long as the refill that it holds.
      const bool refills = stretch.reads.empty();
      // Each write frees the registers of a load, and the loads cannot outrun the cache.
      const double perByte = std::max(pace_.ldsPerByte, refills ? pace_.fillPerByte : 0);
      for (Op* write : stretch.writes) writing += perByte * bytesOf(write);
      if (refills) {
        // Whatever is multiplied meanwhile has had to be read before, and waits in registers.
        writing = std::min(writing, pace_.slice);
        copying = std::min(copying, lastCopy - limit + kSlicesWhileCopying * pace_.slice);
      }
      start = std::min({start, limit - writing, lastCopy - copying});
      if (&stretch == &all.front()) start = std::min(start, 0.0);
      // The loads that follow have the rest of a long trip, and need not bunch as the writes do.
      if (refills && !stretch.writes.empty() && end_ > kLongTrip)
        loadGap = std::min(loadGap, (end_ - start) / static_cast<double>(stretch.writes.size()));
      spread(stretch.writes, start, limit, limit - start);
      spread(stretch.copies, start, lastCopy, pace_.copy);
      lastCopy = (stretch.copies.empty() ? limit : start) - kJustAfter;
      next = start - kJustAfter;
    }
    if (loadGap < end_) pace_.load = std::max(pace_.load, loadGap);
  }

  /// Whether it is arithmetic that waits for no access, as that of addresses and counts.
  [[nodiscard]] bool isIndexing(Op* op) {
    if (const auto known = indexing_.find(op); known != indexing_.end()) return known->second;
    const bool found = isArithmetic(op) && llvm::all_of(op->operand_values(), [&](Value* operand) {
                         auto* source = dyn_cast<Op>(operand);
                         if (!source) return true;
                         if (roles_.contains(source)) return isIndexing(source);
                         return !source->getType()->isVectorTy() && !isLoaded(source, told_);
                       });
    return indexing_[op] = found;
  }

  /// The first index arithmetic that `op` needs and that is ready to be placed, or null.
  Op* nextIndexingFor(Op* op) {
    for (Value* operand : op->operand_values()) {
      auto* source = dyn_cast<Op>(operand);
      if (!source || placed_.contains(source) || !isIndexing(source)) continue;
      if (Op* earlier = nextIndexingFor(source)) return earlier;
      if (!foldsIntoAccess(*source, told_)) return source;
    }
    return nullptr;
  }

  /// Between two matrix instructions, starts on the addresses of the accesses that come soon. All
  /// at once they would keep the next matrix instruction waiting. Returns how many it placed.
  int fillGap(size_t next, Platform& platform) {
    int placed = 0;
    const auto take = [&](Op* op) {
      while (Op* ready = placed < pace_.freeSlots ? nextIndexingFor(op) : nullptr) {
        if (placed++ == 0) platform.pinOrder();
        place(ready);
      }
    };
    const double horizon = times_[anchors_[next]] + kIndexingLead * pace_.matrix;
    for (Op* op : llvm::drop_begin(anchors_, next)) {
      if (times_[op] > horizon || placed == pace_.freeSlots) break;
      if (roles_[op] != Role::Matrix) take(op);
    }
    if (horizon >= end_ && stop_.isTerminator()) take(&stop_);
    return placed;
  }

  /// Whether it is an instruction that works on an operand, and not just a new name for registers.
  [[nodiscard]] bool isPrologue(Op* op) {
    return isArithmetic(op) && !isIndexing(op) &&
           !isa<llvm::BitCastInst, llvm::ExtractElementInst, llvm::InsertElementInst,
                llvm::ShuffleVectorInst>(op);
  }

  [[nodiscard]] bool hasLongPrologue() {
    const auto count =
        llvm::count_if(llvm::make_first_range(roles_), [&](Op* op) { return isPrologue(op); });
    return static_cast<double>(count) >= kLongPrologue * end_ / pace_.matrix;
  }

  /// Places what `op` needs and what has its operands by `now`, while there are `slots`. Returns
  /// whether all of that is placed. `stuck` has the ops that are known not to be ready.
  bool placeAhead(Op* op, double now, int& slots, llvm::SmallPtrSetImpl<Op*>& stuck) {
    bool isReady = true;
    for (Value* operand : op->operand_values()) {
      auto* source = dyn_cast<Op>(operand);
      if (!source || !roles_.contains(source)) continue;
      if (const Role role = roles_[source]; role != Role::Arithmetic) {
        isReady &= placed_.contains(source) &&
                   (role == Role::Load ||
                    (role == Role::Read && times_[source] + pace_.ldsLatency <= now));
      } else if (!placed_.contains(source)) {
        if (stuck.contains(source) || !placeAhead(source, now, slots, stuck) || slots <= 0) {
          stuck.insert(source);
          isReady = false;
          continue;
        }
        slots -= isPrologue(source) ? 1 : 0;
        place(source);
      }
    }
    return isReady;
  }

  /// The same as `fillGap`, for the operands of the writes and the matrix instructions that come
  /// soon.
  int fillWithPrologue(size_t next, int slots, bool isPinned, Platform& platform) {
    if (slots <= 0) return 0;
    Op* before = stop_.getPrevNode();
    const double now = times_[anchors_[next]];
    int left = slots;
    llvm::SmallPtrSet<Op*, 32> stuck;
    for (Op* op : llvm::drop_begin(anchors_, next)) {
      if (times_[op] > now + kPrologueLead * pace_.matrix || left <= 0) break;
      if (roles_[op] == Role::Write || roles_[op] == Role::Matrix) placeAhead(op, now, left, stuck);
    }
    if (left < slots && !isPinned) {
      platform.pinOrder();
      if (told_.of(*stop_.getPrevNode()) == Role::Pin) stop_.getPrevNode()->moveAfter(before);
    }
    return slots - left;
  }

  /// Moves an op to the end, after whatever it needs that is not there yet.
  void place(Op* op) {
    if (!roles_.contains(op) || !placed_.insert(op).second) return;
    for (Value* operand : op->operand_values()) {
      if (auto* source = dyn_cast<Op>(operand)) place(source);
    }
    op->moveBefore(stop_.getIterator());
  }

  static constexpr double kJustAfter = 0.001;
  /// A sum is scaled so many matrix instructions after its own, by when it is there. If all went
  /// at the even pace, they would take this share of a trip.
  static constexpr double kScalingLag = 2, kScalingShare = 0.85;
  /// In cycles: twice the latency of a load under a queue.
  static constexpr double kLongTrip = 2000;
  /// Copies hold no registers, which leaves room for a little more than a slice of fragments.
  static constexpr double kSlicesWhileCopying = 1.2;
  /// By so many matrix instructions at most, an address is worked out before it is needed.
  static constexpr double kIndexingLead = 16;
  /// The same for a prologue, which is long from so many instructions for each matrix instruction.
  static constexpr double kPrologueLead = 20, kLongPrologue = 0.4;

  llvm::BasicBlock& block_;
  Op& stop_;
  Pace pace_;
  const Roles& told_;
  llvm::MapVector<Op*, Role> roles_;  ///< Of the ops to order.
  std::vector<Op*> anchors_;
  llvm::DenseMap<Op*, double> times_;
  llvm::DenseSet<Op*> placed_;
  llvm::DenseMap<Op*, bool> indexing_;
  double end_ = 0;
};

}  // namespace

void interleave(llvm::Function& kernel, const Pace& pace, IrBuilder& builder, Platform& platform) {
  const Roles& roles = platform.roles();
  sinkOffsets(kernel, roles);
  loadBeforeUsing(kernel.getEntryBlock(), roles);
  const auto multiplies = [&](const Op& op) { return roles.of(op) == Role::Matrix; };
  for (llvm::BasicBlock& block : kernel) {
    if (isLoop(&block)) hoistInvariants(block, roles);
    const auto last = std::find_if(block.rbegin(), block.rend(), multiplies);
    if (last == block.rend()) continue;
    if (isLoop(&block)) {
      Interleaver(*block.getFirstNonPHIIt(), block.back(), pace, roles).run(builder, platform);
      fillInLoopOrder(block, builder, platform);
    } else if (!fillsPipeline(block)) {
      Op& first = *llvm::find_if(
          block, [&](const Op& op) { return multiplies(op) || roles.of(op) == Role::Read; });
      Interleaver(first, *last->getNextNode(), pace, roles).run(builder, platform);
    }
  }
}

}  // namespace lanewise
