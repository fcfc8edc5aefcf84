#include "frontend/launches/producers.h"

#include "kernels/wording.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using Ops = llvm::SmallSetVector<Operation*, 4>;

/// A launch of its own takes scratch memory, so it must be clearly quicker.
constexpr double kWorthStoring = 0.95;

/// Finds the kernels that are made for an op.
class KernelIndex {
 public:
  explicit KernelIndex(const FormedProgram& program) : program_(program) {
    for (const auto [number, kernel] : llvm::enumerate(program.formed)) {
      for (Operation* op : kernel.ops) numbers_[op].push_back(number);
    }
  }

  [[nodiscard]] std::set<size_t> kernelsOf(const Ops& ops) const {
    std::set<size_t> found;
    for (Operation* op : ops) llvm::copy(numbers_.lookup(op), std::inserter(found, found.end()));
    return found;
  }

  /// Adds the ops that share a kernel with these.
  void widen(Ops& ops) const {
    for (const size_t number : kernelsOf(ops)) ops.insert_range(program_.formed[number].ops);
  }

  [[nodiscard]] double secondsOf(const Ops& ops, const Judge& judge) const {
    Seconds total(0.0, 2);
    for (const size_t number : kernelsOf(ops))
      total += judge(program_.formed[number], program_.interface);
    return typical(total);
  }

 private:
  const FormedProgram& program_;
  DenseMap<Operation*, SmallVector<size_t>> numbers_;
};

/// Of the kernels that one producer's place makes a difference to.
struct Comparison {
  double fused, stored;
};

Comparison compare(Value value, const Producer& producer, const KernelIndex& fused,
                   const KernelIndex& stored, const Judge& judge) {
  Ops ops(producer.readers.begin(), producer.readers.end());
  ops.insert(value.getDefiningOp());
  for (size_t known = 0; std::exchange(known, ops.size()) < ops.size();) {
    stored.widen(ops);
    fused.widen(ops);
  }
  return {fused.secondsOf(ops, judge), stored.secondsOf(ops, judge)};
}

std::string reasonFor(const Producer& producer, bool isStored, const Comparison& times) {
  const std::string_view operand = producer.feedsRhs ? "rhs" : "lhs";
  if (isStored) {
    return fmt::format(
        "the {} is computed beforehand, for an estimated {} in all, against {} in the K loop "
        "(--fuse all)",
        operand, microseconds(times.stored), microseconds(times.fused));
  }
  return fmt::format(
      "the {} is computed in the K loop, for an estimated {}, against {} in all beforehand (--fuse "
      "none)",
      operand, microseconds(times.fused), microseconds(times.stored));
}

}  // namespace

Result<FormedProgram> placeProducers(Former form, const ImportOptions& options) {
  FormedProgram program = LW_TRY(form({}));
  if (!options.judge || options.fusing == Fusing::All ||
      options.asWritten.contains(Rewrite::StoreProducers))
    return program;
  Producers producers = program.producers;
  producers.remove_if(
      [&](const auto& each) { return each.second.feedsRhs && options.keepsRhsFused; });

  DenseSet<Value> chosen;
  DenseMap<Value, Comparison> comparisons;
  for (const bool feedsRhs : {false, true}) {
    DenseSet<Value> side;
    for (const auto& [value, producer] : producers) {
      if (producer.feedsRhs == feedsRhs) side.insert(value);
    }
    if (side.empty()) continue;
    const Result<FormedProgram> trial = form(side);
    if (!trial) continue;
    const KernelIndex fused(program), stored(*trial);
    for (const Value value : side) {
      const Comparison times = comparisons[value] =
          compare(value, producers[value], fused, stored, options.judge);
      if (options.fusing == Fusing::None || times.stored < kWorthStoring * times.fused)
        chosen.insert(value);
    }
  }
  if (!chosen.empty()) {
    Result<FormedProgram> changed = form(chosen);
    // Together, the stored values may pass a limit that they keep apart.
    if (!changed) return program;
    program = *std::move(changed);
    program.producers = producers;
    program.rewrites.insert(Rewrite::StoreProducers);
  }
  const KernelIndex index(program);
  for (const auto& [value, producer] : producers) {
    const auto times = comparisons.find(value);
    if (times == comparisons.end() || !std::isfinite(times->second.fused + times->second.stored))
      continue;
    const std::string reason = reasonFor(producer, chosen.contains(value), times->second);
    for (const size_t number :
         index.kernelsOf({producer.readers.begin(), producer.readers.end()})) {
      std::vector<std::string>& notes = program.formed[number].notes;
      if (!llvm::is_contained(notes, reason)) notes.push_back(reason);
    }
  }
  return program;
}

}  // namespace lanewise::frontend
