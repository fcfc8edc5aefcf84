#include "frontend/attention/attention.h"

#include "frontend/attention/numbering.h"
#include "frontend/attention/scales.h"
#include "frontend/attention/stitch.h"
#include "frontend/launches/splice.h"
#include "frontend/limits.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// How many launches ahead the second product may be, and how many ops the kernels may have between
/// them. The work of a match grows faster than either.
constexpr size_t kReach = 16, kMostOps = 2000;
/// The longest head. Both a query and a row of results stay in one wave's registers or LDS.
constexpr int64_t kLongestHead = 1024;

bool isFloatProduct(const FormedKernel& kernel) {
  lw::ContractionOp product = kernel.contraction();
  return product && product.getEpilogue().getNumArguments() == 1 &&
         product.getEpilogue().getArgument(0).getType().isF32();
}

bool looksUp(Region& region) { return !region.getOps<lw::LookupOp>().empty(); }

bool isHeadSize(const Polynomial& extent) {
  return extent.constant() >= 1 && extent.constant() <= kLongestHead;
}

/// By their numbers: the kernels from a product to the next product that depends on it.
struct Stretch {
  /// Those two, and the rows between them that depend on the first. Empty if there is no such
  /// chain.
  std::vector<size_t> members;
  /// Any others between them that do, such as a copy of the log-sum-exp. No member needs them.
  std::vector<size_t> followers;
};

Stretch stretchFrom(std::span<const FormedKernel> kernels, size_t first) {
  if (!isFloatProduct(kernels[first])) return {};
  Stretch stretch{{first}};
  for (size_t next = first + 1; next < std::min(kernels.size(), first + kReach); ++next) {
    const auto feeds = [&](size_t earlier) { return dependsOn(kernels[next], kernels[earlier]); };
    const bool isSecond = isFloatProduct(kernels[next]) && stretch.members.size() > 1;
    if (llvm::any_of(stretch.followers, feeds)) {
      stretch.followers.push_back(next);
    } else if (llvm::any_of(stretch.members, feeds)) {
      (isSecond || lw::rowsOf(kernels[next].function) ? stretch.members : stretch.followers)
          .push_back(next);
      if (isSecond) return stretch;
    }
  }
  return {};
}

/// One function with the ops of `host`, and then the rows of `guest`.
FormedKernel withRows(const FormedKernel& host, const FormedKernel& guest) {
  Splice splice(host, guest);
  OpBuilder(splice.guest<lw::RowsOp>()).clone(*splice.guest<lw::RowsOp>());
  return std::move(splice).finish();
}

/// Null if the chain is not attention. It is changed either way.
lw::AttentionOp formAttention(Chain chain, function_ref<bool(Value)> isNeeded,
                              std::vector<std::string>& notes) {
  putQueriesLeft(chain);
  const Polynomial depth = chain.first.getExtents().getValue().k;
  if (!isHeadSize(depth) || !isHeadSize(chain.second.getExtents().getValue().n)) return {};

  bool hoists = hoistScales(chain.first, chain.first.getLhs());
  hoists |= hoistScales(chain.first, chain.first.getRhs());
  hoists |= hoistScales(chain.second, chain.second.getRhs());
  if (hoists)
    notes.emplace_back("scales of the operands are applied to the sums (not with --strict)");

  const std::optional<Stitched> stitched = stitch(chain, isNeeded);
  const auto keyVaries = [&](Axis axis) {
    return lw::variesAlong(chain.first.getRhs().front().getTerminator()->getOperand(0), axis);
  };
  if (!stitched || keyVaries(Axis::M)) return {};

  ImplicitLocOpBuilder ops(chain.first.getLoc(), chain.first);
  auto op = lw::AttentionOp::create(ops, chain.second.getExtents(),
                                    static_cast<uint32_t>(*depth.constant()), APFloat(1.0));
  op.getQuery().takeBody(chain.first.getLhs());
  op.getKey().takeBody(chain.first.getRhs());
  op.getValue().takeBody(chain.second.getRhs());
  if (!deriveOnlineForm(*stitched, op)) return {};
  packGroupedHeads(op);
  return op;
}

std::optional<FormedKernel> join(std::span<const FormedKernel> kernels,
                                 std::span<const size_t> members) {
  FormedKernel front = withRows(kernels[members[0]], kernels[members[1]]);
  for (const size_t rows : members.subspan(2, members.size() - 3))
    std::exchange(front, withRows(front, kernels[rows])).function.erase();
  Splice splice(front, kernels[members.back()]);
  front.function.erase();

  func::FuncOp function = splice.kernel().function;
  size_t ops = 0;
  function.walk([&](Operation*) { ++ops; });
  const auto isNeeded = [&](Value argument) {
    const KernelArgument& buffer = splice.kernel().bufferOf(argument);
    return buffer.kind != KernelArgument::Kind::Scratch ||
           llvm::any_of(llvm::enumerate(kernels), [&](const auto& each) {
             return !llvm::is_contained(members, each.index()) && touches(each.value(), buffer);
           });
  };
  const auto rows = function.getOps<lw::RowsOp>();
  const Chain chain{splice.host(), {rows.begin(), rows.end()}, splice.guest()};
  std::vector<std::string> notes;
  if (ops > kMostOps || !formAttention(chain, isNeeded, notes)) return std::nullopt;

  chain.first->erase();
  for (const lw::RowsOp each : chain.rows) each->erase();
  FormedKernel joined = std::move(splice).finish();
  llvm::append_range(joined.notes, notes);
  // Only the second product's operands are rounded otherwise than in the source.
  joined.products = kernels[members.back()].products;
  return joined;
}

}  // namespace

bool fuseAttention(std::vector<FormedKernel>& kernels, const Bundle& interface,
                   const Judge& judge) {
  const size_t before = kernels.size();
  for (size_t first = 0; first < kernels.size();) {
    const auto [members, followers] = stretchFrom(kernels, first);
    std::optional<FormedKernel> joined = members.empty() ? std::nullopt : join(kernels, members);
    if (!joined || joined->buffers.size() > kMaxKernelTensors ||
        joined->sizes.size() >= kMaxSizes || !std::isfinite(judge(*joined, interface).max())) {
      if (joined) joined->function.erase();
      ++first;
      continue;
    }
    // It takes the second product's place, by when all its inputs are ready.
    for (const size_t member : members) kernels[member].function.erase();
    std::vector<FormedKernel> ordered;
    for (auto [number, kernel] : llvm::enumerate(kernels)) {
      if (number == members.back()) {
        ordered.push_back(*joined);
        for (const size_t follower : followers) ordered.push_back(kernels[follower]);
      } else if (!llvm::is_contained(members, number) && !llvm::is_contained(followers, number)) {
        ordered.push_back(std::move(kernel));
      }
    }
    kernels = std::move(ordered);
  }
  return kernels.size() < before;
}

DenseSet<Operation*> opsThatCouldGather(std::span<const FormedKernel> kernels) {
  DenseSet<Operation*> ops;
  for (const FormedKernel& kernel : kernels) {
    const auto copiesForIt = [&](const FormedKernel& other) {
      lw::ContractionOp copy = other.contraction();
      return copy && copy.getLhs().empty() && looksUp(copy.getEpilogue()) &&
             dependsOn(kernel, other);
    };
    if (lw::attentionOf(kernel.function) && llvm::any_of(kernels, copiesForIt))
      ops.insert_range(kernel.ops);
  }
  return ops;
}

}  // namespace lanewise::frontend
