#include "frontend/launches/merge.h"

#include "dialect/attention.h"
#include "frontend/launches/joins.h"
#include "frontend/launches/segment_joins.h"
#include "frontend/launches/splice.h"
#include "frontend/limits.h"
#include "kernels/wording.h"

namespace lanewise::frontend {
namespace {

/// How many launches ahead a kernel's partner may be, so that the work grows only with their
/// number.
constexpr size_t kReach = 8;
/// The estimates cannot tell times apart that are nearer than this, and one launch takes less
/// memory.
constexpr double kAsQuick = 1.03;
/// Seconds. Beside two kernels that are longer, a launch and a last round that is partly idle cost
/// too little to be worth the scheduler's time.
constexpr double kLong = 150e-6;

class Merger {
 public:
  Merger(std::vector<FormedKernel>& kernels, const Bundle& interface, const ImportOptions& options)
      : kernels_(kernels), interface_(interface), options_(options) {}

  std::set<Rewrite> run() && {
    // A norm can join its readers only once they have become one.
    for (const bool takesRows : {false, true}) {
      for (size_t first = 0; first < kernels_.size(); ++first) {
        if (takesRows == static_cast<bool>(kernels_[first].contraction())) continue;
        for (size_t second = first + 1; second < std::min(first + 1 + kReach, kernels_.size());) {
          const bool merged = merge(first, second);
          second = merged ? first + 1 : second + 1;
        }
      }
    }
    return std::move(rewrites_);
  }

 private:
  struct Joined {
    std::optional<FormedKernel> kernel;
    std::string_view how;
    Rewrite rewrite = Rewrite::MergeProducts;
    double seconds = INFINITY;
  };

  [[nodiscard]] Seconds secondsOf(const FormedKernel& kernel) const {
    return options_.judge(kernel, interface_);
  }

  [[nodiscard]] std::vector<Joined> waysToJoin(size_t first, size_t second) const {
    const auto isNeeded = [&](const KernelArgument& buffer) {
      if (buffer.kind != KernelArgument::Kind::Scratch) return true;
      return llvm::any_of(llvm::enumerate(kernels_), [&](const auto& each) {
        return each.index() != first && each.index() != second && touches(each.value(), buffer);
      });
    };
    const FormedKernel &one = kernels_[first], &other = kernels_[second];
    if (!one.contraction()) {
      std::vector<Joined> ways = {
          {joinRows(one, other, isNeeded), "folding the rows of the lhs in each workgroup"},
          {joinSegments(one, other, isNeeded), "folding segments of the rows in the same launch"},
          {joinPacking(one, other, isNeeded), "packing the results in the same launch"}};
      if (!options_.asWritten.contains(Rewrite::HoistRowFactors)) {
        ways.push_back({joinRowFactor(one, other, isNeeded),
                        "folding the rows of the lhs in the K loop", Rewrite::HoistRowFactors});
      }
      return ways;
    }
    if (auto joined = joinEndToEnd(one, other))
      return {{joined, "one launch for products of one lhs, end to end,"}};
    if (auto joined = joinSideBySide(one, other, isNeeded))
      return {{joined, "one K loop for products of one lhs"}};
    return {{joinColumns(one, other, isNeeded),
             "combining runs of the product's columns in its epilogue"}};
  }

  /// The quickest way. It has no kernel if none can be compiled.
  [[nodiscard]] Joined join(size_t first, size_t second) const {
    Joined best;
    for (Joined& way : waysToJoin(first, second)) {
      if (!way.kernel) continue;
      if (way.kernel->buffers.size() <= kMaxKernelTensors && way.kernel->sizes.size() <= kMaxSizes)
        way.seconds = typical(secondsOf(*way.kernel));
      if (way.seconds < best.seconds) std::swap(way, best);
      if (way.kernel) way.kernel->function.erase();
    }
    return best;
  }

  [[nodiscard]] bool areLongAndApart(const FormedKernel& one, const FormedKernel& other) const {
    return mayShareLhs(one, other) && !dependsOn(other, one) && secondsOf(one).min() > kLong &&
           secondsOf(other).min() > kLong;
  }

  bool merge(size_t first, size_t second) {
    if (lw::attentionOf(kernels_[first].function) || lw::attentionOf(kernels_[second].function))
      return false;
    // The joined kernel takes the place of one of the two, so the other must pass those between.
    const auto between = std::span(kernels_).subspan(first + 1, second - first - 1);
    const bool rises = llvm::none_of(
        between, [&](const FormedKernel& each) { return dependsOn(kernels_[second], each); });
    if (!rises && llvm::any_of(between, [&](const FormedKernel& each) {
          return dependsOn(each, kernels_[first]);
        }))
      return false;
    if (options_.fusing == Fusing::Auto && areLongAndApart(kernels_[first], kernels_[second]))
      return false;
    auto [joined, how, rewrite, together] = join(first, second);
    if (!joined) return false;

    const double apart = typical(secondsOf(kernels_[first]) + secondsOf(kernels_[second]));
    // Roundings are moved only for a gain.
    const double allowed = rewrite == Rewrite::HoistRowFactors ? apart : kAsQuick * apart;
    const bool pays = options_.fusing == Fusing::All || together <= allowed;
    (pays ? *joined : kernels_[second])
        .notes.push_back(fmt::format("{} is estimated at {}, against {} apart{}", how,
                                     microseconds(together), microseconds(apart),
                                     pays ? "" : " (--fuse all asks for it)"));
    if (!pays) {
      joined->function.erase();
      return false;
    }
    rewrites_.insert({Rewrite::MergeProducts, rewrite});
    for (const size_t each : {first, second}) kernels_[each].function.erase();
    kernels_[rises ? first : second] = *joined;
    kernels_.erase(kernels_.begin() + static_cast<ptrdiff_t>(rises ? second : first));
    return true;
  }

  std::vector<FormedKernel>& kernels_;
  const Bundle& interface_;
  const ImportOptions& options_;
  std::set<Rewrite> rewrites_;
};

}  // namespace

std::set<Rewrite> mergeKernels(std::vector<FormedKernel>& kernels, const Bundle& interface,
                               const ImportOptions& options) {
  return Merger(kernels, interface, options).run();
}

}  // namespace lanewise::frontend
