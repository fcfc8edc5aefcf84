#include "kernels/gemm/dynamic/size_grid.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

constexpr PerAxis<int64_t> kUsualEnd = {1024, 16384, 16384, 16384};
/// An axis such as a convolution's, with many points for each image, is planned for so many images.
constexpr int64_t kUsualMultiples = 256;
/// No tile is finer than this along the axis, but for the eight rows of the sparse trick.
constexpr PerAxis<int64_t> kFinest = {1, 16, 16, 64};

/// The end of the cell after the one that ends at `end`.
int64_t nextEnd(int64_t end, Axis axis, size_t dimensions) {
  if (dimensions > 1) return end == 0 ? kFinest[axis] : end << (dimensions - 1);
  if (end < kFinest[axis] && kFinest[axis] == 16) return end + 8;
  return end + std::max<int64_t>(kFinest[axis], std::bit_floor<uint64_t>(end) / 8);
}

void cut(SizeGrid::Dimension& dimension, Interval range, int64_t factor, size_t dimensions) {
  const Axis axis = dimension.axes[0];
  range.least = std::max(range.least, factor);
  if (range.most == Interval::kNoEnd)
    range.most = std::max({kUsualEnd[axis], kUsualMultiples * factor, 4 * range.least});
  dimension.most = range.most = std::max(range.most, range.least);
  // Half a step below the least gives a range of one size a length.
  const double start = static_cast<double>(range.least) - 0.5;
  double reached = start;
  for (int64_t step = 0; reached < static_cast<double>(range.most);) {
    step = nextEnd(step, axis, dimensions);
    const int64_t end = step / factor * factor;
    const auto within = static_cast<double>(std::min(end, range.most));
    if (within <= reached) continue;
    dimension.ends.push_back(end);
    dimension.shares.push_back(std::log(within / reached) / std::log(range.most / start));
    reached = within;
  }
}

std::string intervalText(Axis axis, const Interval& interval) {
  if (interval.least == interval.most) return fmt::format("{} = {}", nameOf(axis), interval.most);
  if (interval.most == Interval::kNoEnd)
    return fmt::format("{} >= {}", nameOf(axis), interval.least);
  return fmt::format("{}{} <= {}", interval.least > 0 ? fmt::format("{} <= ", interval.least) : "",
                     nameOf(axis), interval.most);
}

}  // namespace

bool contains(const SizeBox& outer, const SizeBox& inner) {
  return std::ranges::all_of(kAxes, [&](Axis axis) {
    return outer[axis].least <= inner[axis].least && inner[axis].most <= outer[axis].most;
  });
}

std::string boxesText(std::span<const SizeBox> boxes) {
  std::vector<std::string> all;
  for (const SizeBox& box : boxes) {
    std::vector<std::string> sides;
    for (const Axis axis : kAxes) {
      if (box[axis] != Interval()) sides.push_back(intervalText(axis, box[axis]));
    }
    all.push_back(fmt::to_string(fmt::join(sides, " and ")));
  }
  return fmt::to_string(fmt::join(all, ", "));
}

SizeGrid::SizeGrid(const Problem& problem, const SizeBox& range)
    : fixed_(problem.expected), parts_(problem.parts) {
  for (const Axis axis : kAxes) {
    if (problem.extents[axis].constant()) continue;
    const auto same =
        std::ranges::find(dimensions_, problem.extents[axis],
                          [&](const Dimension& each) { return problem.extents[each.axes[0]]; });
    (same == dimensions_.end() ? dimensions_.emplace_back() : *same).axes.push_back(axis);
  }
  for (Dimension& dimension : dimensions_) {
    const Axis axis = dimension.axes[0];
    cut(dimension, range[axis], std::max<int64_t>(problem.extents[axis].knownFactor(), 1),
        dimensions_.size());
  }
}

size_t SizeGrid::cells() const {
  size_t count = 1;
  for (const Dimension& dimension : dimensions_) count *= dimension.ends.size();
  return count;
}

size_t SizeGrid::placeOf(size_t cell, size_t dimension) const {
  for (size_t inner = dimension + 1; inner < dimensions_.size(); ++inner)
    cell /= dimensions_[inner].ends.size();
  return cell % dimensions_[dimension].ends.size();
}

double SizeGrid::shareOf(size_t cell) const {
  double share = 1;
  for (size_t i = 0; i < dimensions_.size(); ++i) share *= dimensions_[i].shares[placeOf(cell, i)];
  return share;
}

PerAxis<int64_t> SizeGrid::endOf(size_t cell) const {
  PerAxis<int64_t> extents = fixed_;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    for (const Axis axis : dimensions_[i].axes)
      extents[axis] = dimensions_[i].ends[placeOf(cell, i)] * (axis == Axis::N ? parts_ : 1);
  }
  return extents;
}

PerAxis<int64_t> SizeGrid::sampleOf(size_t cell) const {
  PerAxis<int64_t> extents = endOf(cell);
  for (const Dimension& dimension : dimensions_) {
    for (const Axis axis : dimension.axes)
      extents[axis] = std::min(extents[axis], dimension.most * (axis == Axis::N ? parts_ : 1));
  }
  return extents;
}

std::vector<size_t> SizeGrid::spread(int count) const {
  // The first dimension takes even steps. Those of the others are irrational, and so never repeat.
  constexpr std::array kSteps = {0.0, 0.618034, 0.414214, 0.732051};
  std::vector<size_t> found;
  for (int i = 0; i < count; ++i) {
    size_t cell = 0;
    for (size_t d = 0; d < dimensions_.size(); ++d) {
      const std::vector<int64_t>& ends = dimensions_[d].ends;
      const double along =
          d == 0 ? (i + 0.25) / (count - 0.5) : std::fmod(0.5 + i * kSteps[d], 1.0);
      const double wanted = ends.front() * std::pow(1.0 * ends.back() / ends.front(), along);
      const auto place = std::ranges::min_element(
          ends, {}, [&](int64_t end) { return std::abs(std::log(end / wanted)); });
      cell = cell * ends.size() + (place - ends.begin());
    }
    if (std::ranges::count(found, cell) == 0) found.push_back(cell);
  }
  return found;
}

}  // namespace lanewise::gemm
