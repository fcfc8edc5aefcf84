#include "frontend/launches/merge.h"

#include "dialect/attention.h"
#include "frontend/launches/joins.h"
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
  Merger(std::vector<FormedKernel>& kernels, const Bundle& interface, const Judge& judge,
         Fusing fusing)
      : kernels_(kernels), interface_(interface), judge_(judge), fusing_(fusing) {}

  bool run() {
    const size_t before = kernels_.size();
    // A norm can join its readers only once they have become one.
    for (const bool takesRows : {false, true}) {
      for (size_t first = 0; first < kernels_.size(); ++first) {
        if (takesRows == static_cast<bool>(kernels_[first].contraction())) continue;
        for (size_t second = first + 1; second < std::min(first + 1 + kReach, kernels_.size());) {
          const bool merged = merge(first, second);
          second = !merged ? second + 1 : takesRows ? kernels_.size() : first + 1;
        }
      }
    }
    return kernels_.size() < before;
  }

 private:
  struct Joined {
    std::optional<FormedKernel> kernel;
    std::string_view how;
  };

  [[nodiscard]] Joined join(size_t first, size_t second) const {
    const auto isNeeded = [&](const KernelArgument& buffer) {
      if (buffer.kind != KernelArgument::Kind::Scratch) return true;
      return llvm::any_of(llvm::enumerate(kernels_), [&](const auto& each) {
        return each.index() != first && each.index() != second && touches(each.value(), buffer);
      });
    };
    const FormedKernel &one = kernels_[first], &other = kernels_[second];
    if (!one.contraction())
      return {joinRows(one, other, isNeeded), "folding the rows of the lhs in each workgroup"};
    if (auto joined = joinEndToEnd(one, other))
      return {joined, "one launch for products of one lhs, end to end,"};
    if (auto joined = joinSideBySide(one, other, isNeeded))
      return {joined, "one K loop for products of one lhs"};
    return {joinColumns(one, other, isNeeded),
            "combining runs of the product's columns in its epilogue"};
  }

  [[nodiscard]] bool areLongAndApart(const FormedKernel& one, const FormedKernel& other) const {
    return mayShareLhs(one, other) && !dependsOn(other, one) &&
           judge_(one, interface_).min() > kLong && judge_(other, interface_).min() > kLong;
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
    if (fusing_ == Fusing::Auto && areLongAndApart(kernels_[first], kernels_[second])) return false;
    auto [joined, how] = join(first, second);
    if (!joined) return false;

    const bool fits =
        joined->buffers.size() <= kMaxKernelTensors && joined->sizes.size() <= kMaxSizes;
    const double together = fits ? typical(judge_(*joined, interface_)) : INFINITY;
    const double apart =
        typical(judge_(kernels_[first], interface_) + judge_(kernels_[second], interface_));
    const bool pays =
        std::isfinite(together) && (fusing_ == Fusing::All || together <= kAsQuick * apart);
    if (std::isfinite(together)) {
      (pays ? *joined : kernels_[second])
          .notes.push_back(fmt::format("{} is estimated at {}, against {} apart{}", how,
                                       microseconds(together), microseconds(apart),
                                       pays ? "" : " (--fuse all asks for it)"));
    }
    if (!pays) {
      joined->function.erase();
      return false;
    }
    for (const size_t each : {first, second}) kernels_[each].function.erase();
    kernels_[rises ? first : second] = *joined;
    kernels_.erase(kernels_.begin() + static_cast<ptrdiff_t>(rises ? second : first));
    return true;
  }

  std::vector<FormedKernel>& kernels_;
  const Bundle& interface_;
  const Judge& judge_;
  Fusing fusing_;
};

}  // namespace

bool mergeKernels(std::vector<FormedKernel>& kernels, const Bundle& interface, const Judge& judge,
                  Fusing fusing) {
  return Merger(kernels, interface, judge, fusing).run();
}

}  // namespace lanewise::frontend
