#include "frontend/shapes/footprint.h"

#include "frontend/limits.h"

namespace lanewise::frontend {
namespace {

/// The stride of a dimension along which only a smaller input varies.
constexpr double kFar = 1e30;
/// In elements. A longer run is no better.
constexpr double kLongRun = 128;

/// The elements that lie side by side along an axis made of `order`'s loops.
double runOf(const std::vector<int>& order, const Extents& loops, const Footprint& tensor) {
  double run = 1;
  for (auto loop = order.rbegin(); loop != order.rend() && tensor.strides[*loop] == run; ++loop) {
    run *= estimate(loops[*loop]);
  }
  return std::min(run, kLongRun);
}

}  // namespace

Footprint Footprint::rowMajor(const Extents& extents, mlir::Value buffer) {
  Footprint footprint{std::vector<double>(extents.size()), 1, buffer};
  for (size_t i = extents.size(); i-- > 0;) {
    footprint.strides[i] = extents[i] == 1 ? 0 : footprint.elements;
    footprint.elements *= std::max(estimate(extents[i]), 1.0);
  }
  return footprint;
}

Footprint Footprint::unknown(size_t rank) { return {std::vector<double>(rank, kFar)}; }

Footprint Footprint::through(mlir::AffineMap map) const {
  Footprint result{std::vector<double>(map.getNumDims()), elements, buffer};
  for (const auto [stride, index] : llvm::zip(strides, map.getResults())) {
    for (auto [loop, total] : llvm::enumerate(result.strides)) {
      if (!index.isFunctionOfDim(loop)) continue;
      double step = 1;
      index.walk([&](mlir::AffineExpr part) {
        const auto product = mlir::dyn_cast<mlir::AffineBinaryOpExpr>(part);
        if (part.getKind() != mlir::AffineExprKind::Mul || !part.isFunctionOfDim(loop)) return;
        step *= std::max<int64_t>(product.getRHS().getLargestKnownDivisor(), 1);
      });
      total += stride * step;
    }
  }
  return result;
}

Footprint Footprint::reshaped(const Extents& from, const Extents& to) const {
  Footprint result{std::vector<double>(to.size()), elements, buffer};
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    double stride = 0;
    for (size_t i = group.from; i < group.from + group.fromCount; ++i) {
      if (variesAlong(i)) stride = strides[i];
    }
    for (size_t i = group.to + group.toCount; i-- > group.to;) {
      result.strides[i] = to[i] == 1 ? 0 : stride;
      stride *= std::max(estimate(to[i]), 1.0);
    }
  }
  return result;
}

Footprint Footprint::scattered() const {
  Footprint result = *this;
  std::ranges::replace_if(result.strides, [](double stride) { return stride != 0; }, kFar);
  return result;
}

Footprint Footprint::with(const Footprint& other) const {
  Footprint result = other.elements > elements ? other : *this;
  for (auto [i, stride] : llvm::enumerate(result.strides)) {
    if (stride == 0 && (variesAlong(i) || other.variesAlong(i))) stride = kFar;
  }
  return result;
}

PerAxis<std::vector<int>> chooseAxes(const Extents& loops, const Footprint& lhs,
                                     const Footprint& rhs, const Footprint& result) {
  PerAxis<std::vector<int>> axes;
  for (const auto [loop, extent] : llvm::enumerate(loops)) {
    if (extent == 1) continue;
    const Axis axis = !result.variesAlong(loop) ? Axis::K
                      : !rhs.variesAlong(loop)  ? Axis::M
                      : !lhs.variesAlong(loop)  ? Axis::N
                                                : Axis::Batch;
    axes[axis].push_back(loop);
  }
  std::array tensors = {&result, &lhs, &rhs};
  std::ranges::sort(tensors, std::greater(), &Footprint::elements);
  for (const Axis axis : kAxes) {
    double best = -1;
    const std::vector<int> given = axes[axis];
    for (const Footprint* leader : tensors) {
      if (llvm::none_of(given, [&](int loop) { return leader->variesAlong(loop); })) continue;
      std::vector<int> order = given;
      std::ranges::sort(order, std::greater(), [&](int loop) {
        return std::pair(leader->variesAlong(loop) ? leader->strides[loop] : kFar, -loop);
      });
      // An operand is read many times, and the result written once.
      const double score = runOf(order, loops, lhs) * runOf(order, loops, rhs) *
                           std::sqrt(runOf(order, loops, result));
      if (score <= best) continue;
      best = score;
      axes[axis] = order;
    }
  }
  return axes;
}

PerAxis<std::vector<int>> chooseElementwiseAxes(const Extents& extents, bool merge) {
  PerAxis<std::vector<int>> axes;
  int next = extents.size();
  const auto fill = [&](std::vector<int>& axis, double wanted) {
    for (double length = 1; next > 0 && length < wanted;) {
      length *= estimate(extents[next - 1]);
      if (!axis.empty() && length > kMaxAxisExtent && &axis != &axes.batch) return;
      axis.insert(axis.begin(), --next);
    }
  };
  fill(axes.n, merge ? kLongRun : 2);
  fill(axes.m, merge ? kMaxAxisExtent : 2);
  fill(axes.batch, INFINITY);
  return axes;
}

}  // namespace lanewise::frontend
