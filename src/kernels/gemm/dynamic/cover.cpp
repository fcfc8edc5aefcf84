#include "kernels/gemm/dynamic/cover.h"

#include <numeric>

#include "kernels/gemm/dynamic/time_table.h"

namespace lanewise::gemm {
namespace {

// These are in units of loss, where 0.01 is about 1% in the mean.
constexpr double kWorthAKernel = 0.004, kWorthABox = 0.0003;
/// Settling a split at launch costs a few divisions, and a loop that cannot be drained.
constexpr float kCostOfSettling = 1.03F;

/// What it costs to take `ratio` times as long as the best. It grows quickly, since users feel a
/// cliff far more than a slope.
float lossOf(float ratio) {
  const float excess = ratio - 1;
  return excess * (1 + 100 * excess * excess);
}

/// A row's loss in each cell, times the cell's weight.
using Losses = std::vector<float>;

std::vector<Losses> lossesOf(std::span<const TimeRow> rows, const SizeGrid& grid) {
  // A narrow cell counts for little in the mean, but it must not hide a cliff.
  std::vector<float> weights;
  weights.reserve(grid.cells());
  for (size_t cell = 0; cell < grid.cells(); ++cell)
    weights.push_back(static_cast<float>((grid.shareOf(cell) + 1.0 / grid.cells()) / 2));
  std::vector<Losses> all;
  for (const TimeRow& row : rows) {
    const float factor = row.candidate.schedule.splitsTail() ? kCostOfSettling : 1;
    Losses& losses = all.emplace_back(weights);
    for (size_t cell = 0; cell < losses.size(); ++cell)
      losses[cell] *= lossOf(factor * row.ratios[cell]);
  }
  return all;
}

/// The row that does most for the `chosen` ones, and the loss of them all together.
std::pair<size_t, double> bestBeside(std::span<const size_t> chosen,
                                     std::span<const Losses> losses) {
  Losses least(losses[0].size(), std::numeric_limits<float>::max());
  for (const size_t row : chosen)
    std::ranges::transform(least, losses[row], least.begin(), std::ranges::min);
  std::pair best(size_t{0}, std::numeric_limits<double>::infinity());
  for (size_t row = 0; row < losses.size(); ++row) {
    const double total = std::inner_product(least.begin(), least.end(), losses[row].begin(), 0.0,
                                            std::plus(), std::ranges::min);
    if (total < best.second) best = {row, total};
  }
  return best;
}

/// After each row is taken, the earlier ones are chosen again, since they need no longer be
/// compromises.
std::vector<size_t> chooseRows(std::span<const Losses> losses, int most) {
  std::vector<size_t> chosen;
  for (double loss = std::numeric_limits<double>::infinity(); std::ssize(chosen) < most;) {
    std::vector<size_t> more = chosen;
    more.push_back(bestBeside(more, losses).first);
    double lessLoss = loss;
    for (size_t turn = 0; turn < 2 * more.size(); ++turn) {
      more.erase(more.begin());
      const auto [row, total] = bestBeside(more, losses);
      more.push_back(row);
      lessLoss = total;
    }
    if (loss - lessLoss < kWorthAKernel) break;
    std::tie(chosen, loss) = std::pair(more, lessLoss);
  }
  return chosen;
}

/// Boxes of cells, each with the one of the chosen kernels that serves it.
struct Division {
  struct Piece {
    size_t kernel;
    SizeBox box;
  };
  std::vector<Piece> pieces;
  double loss = 0;
};

/// The best way to cut the first dimension into runs, each of which is cut along the others.
/// `losses` has each cell's loss under each of the `kernels`.
Division divide(std::span<const SizeGrid::Dimension> dimensions, std::span<const double> losses) {
  if (dimensions.empty()) {
    const auto least = std::ranges::min_element(losses);
    return {{{static_cast<size_t>(least - losses.begin())}}, *least + kWorthABox};
  }
  const std::vector<int64_t>& ends = dimensions[0].ends;
  const size_t stride = losses.size() / ends.size();
  std::vector<Division> upTo(ends.size() + 1);
  for (size_t end = 1; end <= ends.size(); ++end) {
    upTo[end].loss = std::numeric_limits<double>::infinity();
    std::vector<double> run(stride);
    for (size_t start = end; start-- > 0;) {
      std::ranges::transform(run, losses.subspan(start * stride, stride), run.begin(), std::plus());
      const Division last = divide(dimensions.subspan(1), run);
      if (upTo[start].loss + last.loss >= upTo[end].loss) continue;
      upTo[end] = {upTo[start].pieces, upTo[start].loss + last.loss};
      for (Division::Piece piece : last.pieces) {
        piece.box[dimensions[0].axes[0]] = {start > 0 ? ends[start - 1] + 1 : 0,
                                            end < ends.size() ? ends[end - 1] : Interval::kNoEnd};
        upTo[end].pieces.push_back(piece);
      }
    }
  }
  return upTo.back();
}

/// The part's cells, with the one that halves its share of the range first.
std::vector<size_t> cellsOf(const RangePart& part, const SizeGrid& grid, int parts) {
  std::vector<size_t> cells;
  double total = 0;
  for (size_t cell = 0; cell < grid.cells(); ++cell) {
    PerAxis<int64_t> end = grid.endOf(cell);
    end.n /= parts;
    SizeBox point;
    for (const Axis axis : kAxes) point[axis] = {end[axis], end[axis]};
    if (std::ranges::none_of(part.boxes, [&](const SizeBox& box) { return contains(box, point); }))
      continue;
    cells.push_back(cell);
    total += grid.shareOf(cell);
  }
  auto middle = cells.begin();
  for (double share = grid.shareOf(*middle); 2 * share < total;) share += grid.shareOf(*++middle);
  std::rotate(cells.begin(), middle, middle + 1);
  return cells;
}

/// `first`, and then the rows that lose least over the cells, one for each tiling and pipeline.
std::vector<Candidate> rankOver(std::span<const size_t> cells, size_t first,
                                std::span<const TimeRow> rows, std::span<const Losses> losses,
                                size_t count) {
  std::vector<std::pair<double, size_t>> order;
  for (size_t row = 0; row < rows.size(); ++row) {
    double loss = 0;
    for (const size_t cell : cells) loss += losses[row][cell];
    order.emplace_back(row == first ? -1 : loss, row);
  }
  std::ranges::sort(order);
  const auto apartFromSplit = [](const Candidate& candidate) {
    Schedule schedule = candidate.schedule;
    schedule.splitK = schedule.splitGroups = 1;
    schedule.splitTail = std::min(schedule.splitTail, 1);
    return schedule;
  };
  std::vector<Candidate> ranked;
  for (const auto& [loss, row] : order) {
    const Candidate& candidate = rows[row].candidate;
    if (std::ranges::count(ranked, apartFromSplit(candidate), apartFromSplit) == 0)
      ranked.push_back(candidate);
    if (ranked.size() == count) break;
  }
  return ranked;
}

}  // namespace

Result<std::vector<RangePart>> coverSizes(const Problem& problem, const Target& target,
                                          const Constraints& constraints, const SizeBox& range,
                                          const CoverLimits& limits) {
  const SizeGrid grid(problem, range);
  const std::vector<TimeRow> rows =
      LW_TRY(timeTable(problem, target, constraints, grid, limits.kernels + 4));
  const std::vector<Losses> losses = lossesOf(rows, grid);
  const std::vector<size_t> chosen = chooseRows(losses, limits.kernels);

  std::vector<double> byCell;
  for (size_t cell = 0; cell < grid.cells(); ++cell) {
    for (const size_t row : chosen) byCell.push_back(losses[row][cell]);
  }
  std::vector<size_t> inOrder;
  std::vector<RangePart> parts;
  for (const auto& [kernel, box] : divide(grid.dimensions(), byCell).pieces) {
    const size_t number = std::ranges::find(inOrder, chosen[kernel]) - inOrder.begin();
    if (number == parts.size()) {
      inOrder.push_back(chosen[kernel]);
      parts.emplace_back();
    }
    parts[number].boxes.push_back(box);
  }

  Problem middle = problem;
  for (size_t number = 0; number < parts.size(); ++number) {
    RangePart& part = parts[number];
    const std::vector<size_t> cells = cellsOf(part, grid, problem.parts);
    for (const size_t cell : cells) part.cellEnds.push_back(grid.endOf(cell));
    part.candidates = rankOver(cells, inOrder[number], rows, losses, limits.candidates);
    middle.expected = part.cellEnds[0];
    const Facts facts(middle, target, constraints[Field::VectorBytes].value_or(16));
    for (Candidate& candidate : part.candidates)
      candidate.estimate = estimate(facts, candidate.schedule, candidate.plan);
  }
  return parts;
}

}  // namespace lanewise::gemm
