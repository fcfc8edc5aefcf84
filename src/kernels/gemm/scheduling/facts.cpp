#include "kernels/gemm/scheduling/plan.h"

#include <cmath>

#include "index/mapped_tensor.h"
#include "support/arithmetic.h"
#include "target/warpgroup.h"

namespace lanewise::gemm {
namespace {

constexpr int kLongestSpan = 64;

TensorOrder streamOf(std::span<const Transfer> transfers, std::array<Axis, 2> axes,
                     const Problem& problem, VectorRules rules, int lineBytes) {
  TensorOrder stream{.axis = axes[0]};
  for (const Transfer& transfer : transfers) {
    double bytes = bitsOf(transfer.type) / 8.0;
    for (const Axis axis : axes) {
      const int64_t repeat = runAlong(transfer, axis, problem.extents[axis], rules).repeat;
      bytes /= static_cast<double>(std::min(repeat, problem.expected[axis]));
    }
    stream.bytesPerPoint += bytes;
    stream.sideReads += transfer.access.offset.uses(Axis::K) ? 1 : 0;
    if (bytes > stream.mainBytesPerPoint) {
      stream.main = &transfer;
      stream.mainBytesPerPoint = bytes;
    }
  }
  if (!stream.main) return stream;

  const Access& access = stream.main->access;
  const auto run = [&](Axis axis) {
    return runAlong(*stream.main, axis, problem.extents[axis], rules);
  };
  const auto stride = [&](Axis axis) {
    return access.offset.uses(axis) ? typicalStride(access.offset, axis, run(axis).repeat)
                                    : std::numeric_limits<int64_t>::max();
  };
  const bool second = stride(axes[1]) < stride(axes[0]);
  stream.axis = axes[second ? 1 : 0];
  stream.span = static_cast<int>(std::min<int64_t>(run(stream.axis).span(), kLongestSpan));
  const Axis across = axes[second ? 0 : 1];
  const int elementBits = bitsOf(stream.main->type);
  stream.packed = stride(across) <= 8 * lineBytes / elementBits / 2;
  stream.alignment =
      stream.packed || !access.offset.uses(across)
          ? lineBytes
          : std::min<int64_t>(powerOfTwoFactor(stride(across)), lineBytes * 8 / elementBits) *
                elementBits / 8;
  if (!stream.packed && access.offset.uses(across)) {
    const int64_t lines = powerOfTwoFactor(stride(across)) / (lineBytes * 8 / elementBits);
    stream.cacheSets = kCacheSets / static_cast<int>(std::clamp<int64_t>(lines, 1, kCacheSets));
  }
  stream.gathered = !access.bounds.empty() || !separates(access.offset, Axis::K, 16);
  stream.sideReads = std::max(stream.sideReads - 1, 0);
  return stream;
}

ScaleOrder orderOf(const GroupScale& scale, Axis rows, const Problem& problem, VectorRules rules) {
  ScaleOrder order{.sharedBy = problem.expected[rows]};
  for (const Transfer& read : scale.reads) {
    const int64_t grain = read.access.grain(rows);
    if (!read.access.uses(Axis::K) ||
        (grain == 0 ? problem.expected[rows] : grain) > order.sharedBy)
      continue;
    const auto run = [&](Axis axis) {
      return runAlong(read, axis, problem.extents[axis], rules).length;
    };
    order = {.axis = run(rows) > 1 ? rows : Axis::K,
             .run = std::max(run(rows), run(Axis::K)),
             .sharedBy = grain == 0 ? order.sharedBy : grain,
             .rowsApart = run(rows) == 1};
  }
  return order;
}

}  // namespace

double TensorOrder::blocksOf(double runBytes, int blockBytes) const {
  const int64_t run = std::max<int64_t>(std::llround(runBytes), 1);
  const int64_t grain = std::min<int64_t>({alignment, blockBytes, powerOfTwoFactor(run)});
  return 1 + double(run - grain) / blockBytes;
}

Facts::Facts(const Problem& problem, const Target& target, int vectorBytes)
    : problem(problem),
      architecture(*target.architecture),
      chip(*target.chip),
      rules{std::min(vectorBytes, architecture.maxLoadBits / 8),
            architecture.unalignedGlobalAccess},
      result(streamOf(std::span(problem.writes).first(1), {Axis::N, Axis::M}, problem, rules,
                      architecture.cacheLineBytes)) {
  if (!problem.multiplies()) return;
  // The parts of one column may end in a single result.
  result.bytesPerPoint *= std::min(1.0, double(problem.writes.size()) / problem.parts);
  for (const Axis rows : kRowAxes) {
    operands[rows] = streamOf(problem.operand(rows).reads, {Axis::K, rows}, problem, rules,
                              architecture.cacheLineBytes);
    if (const Transfer* main = operands[rows].main;
        main && main->shift && main->shift->places > 0) {
      const int64_t picks =
          problem.expected.batch * (main->shift->along[rows] ? problem.expected[rows] : 1);
      operands[rows].distinctShare = std::min(1.0, double(main->shift->places) / double(picks));
    }
    operands[rows].isTensor = operands[rows].main != nullptr && hasWarpgroups(architecture) &&
                              mappedTensorOf(*operands[rows].main, rows, problem.extents);
    if (const auto& scale = problem.operand(rows).scale)
      scales[rows] = orderOf(*scale, rows, problem, rules);
  }
}

}  // namespace lanewise::gemm
