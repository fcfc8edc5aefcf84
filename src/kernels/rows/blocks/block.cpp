#include "kernels/rows/blocks/block.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <numeric>

#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

/// No axis of a kernel is longer.
constexpr int64_t kLongestLoop = int64_t{1} << 30;

}  // namespace

Block::Block(const Nest& nest, const Schedule& schedule)
    : nest_(nest), sizes_(nest.counts.size(), 1), rows_({Row(nest.counts.size(), 0)}) {
  for (auto [size, field] : llvm::zip(sizes_, kBlockFields)) size = schedule.*field;
  for (const auto [loop, size] : llvm::enumerate(sizes_)) {
    const size_t inner = rows_.size();
    for (size_t number = inner; number < inner * size; ++number) {
      Row row = rows_[number - inner];
      ++row[loop];
      rows_.push_back(std::move(row));
    }
  }
}

int64_t Block::countAlong(size_t loop) const { return ceilDiv(nest_.counts[loop], sizes_[loop]); }

int64_t Block::expectedCount() const {
  int64_t count = 1;
  for (size_t loop = 0; loop < sizes_.size(); ++loop) count *= countAlong(loop);
  return count;
}

Polynomial Block::count() const {
  if (nest_.outermost.constant()) return expectedCount();
  return nest_.outermost * (expectedCount() / nest_.counts.back());
}

Block::Row Block::stepsOf(const Nest::Index& index) const {
  Row steps;
  for (const auto [loop, weight] : llvm::enumerate(index.weights))
    steps.push_back(countAlong(loop) == 1 ? 0 : weight * sizes_[loop]);
  return steps;
}

IndexForm Block::formOf(const Row& steps) const {
  IndexForm form;
  int64_t inner = 1;
  for (const auto [loop, step] : llvm::enumerate(steps)) {
    const int64_t count = countAlong(loop);
    const bool isOutermost = inner * count == expectedCount();
    form = form + (isOutermost ? IndexForm::quotient(Axis::M, inner)
                               : IndexForm::digit(Axis::M, inner, count)) *
                      step;
    inner *= count;
  }
  return form;
}

int64_t Block::shiftOf(const Nest::Index& index, const Row& row, int tap) {
  return std::inner_product(row.begin(), row.end(), index.weights.begin(),
                            index.taps[index.taps.size() == 1 ? 0 : tap]);
}

Patch::Patch(const Block& block, const Nest::Reference& reference, int vectorBytes)
    : block_(block), reference_(reference) {
  for (const Nest::Limit& limit : reference.limits) addGuard(limit);
  const std::vector<int64_t>& counts = block.nest().counts;
  for (const auto [loop, count] : llvm::enumerate(counts)) {
    if (count % block.sizes()[loop] == 0 || !changesAlong(loop)) continue;
    // The last block has rows that do not exist.
    Nest::Index position{std::vector<int64_t>(counts.size()), {0}};
    position.weights[loop] = 1;
    addGuard({position, count});
  }
  findVectors(vectorBytes);
}

bool Patch::changesAlong(size_t loop) const {
  return reference_.offset.weights[loop] != 0 ||
         llvm::any_of(reference_.limits,
                      [&](const Nest::Limit& limit) { return limit.index.weights[loop] != 0; });
}

void Patch::addGuard(Nest::Limit limit) {
  Guard guard{.steps = block_.stepsOf(limit.index), .unit = 0};
  guard.limit = std::move(limit);
  for (const int64_t step : guard.steps) guard.unit = std::gcd(guard.unit, step);
  guard.unit = std::max<int64_t>(guard.unit, 1);
  for (auto [loop, step] : llvm::enumerate(guard.steps)) {
    step /= guard.unit;
    const bool isDynamic = loop + 1 == guard.steps.size() && !block_.nest().outermost.constant();
    const int64_t last = isDynamic ? kLongestLoop : block_.countAlong(loop) - 1;
    (step < 0 ? guard.reach.first : guard.reach.second) += step * last;
  }
  guards_.push_back(std::move(guard));
}

std::optional<Patch::Element> Patch::elementAt(const Block::Row& row, int tap) const {
  Element element{.offset = Block::shiftOf(reference_.offset, row, tap)};
  for (const auto& [limit, steps, unit, reach] : guards_) {
    const int64_t shift = Block::shiftOf(limit.index, row, tap);
    const int64_t first = std::max(reach.first, llvm::divideCeilSigned(-shift, unit));
    const int64_t last =
        std::min(reach.second, llvm::divideFloorSigned(limit.extent - 1 - shift, unit));
    if (first > last) return std::nullopt;
    element.ranges.emplace_back(first, last);
  }
  return element;
}

void Patch::findVectors(int vectorBytes) {
  std::vector<Element> elements;
  for (const Block::Row& row : block_.rows()) {
    const auto repeats = [&](size_t loop) { return row[loop] != 0 && !changesAlong(loop); };
    if (llvm::any_of(llvm::seq(row.size()), repeats)) continue;
    for (int tap = 0; tap < std::ssize(reference_.offset.taps); ++tap) {
      if (std::optional<Element> element = elementAt(row, tap))
        elements.push_back(*std::move(element));
    }
  }
  llvm::sort(elements);
  elements.erase(llvm::unique(elements), elements.end());

  const int64_t longest =
      std::min<int64_t>(vectorBytes / reference_.bytes,
                        reference_.elements.constant().value_or(reference_.elements.knownFactor()));
  for (auto first = elements.begin(); first != elements.end();) {
    unsigned run = 1;
    while (run < longest && first + run != elements.end() && first[run].ranges == first->ranges &&
           first[run].offset == first->offset + run)
      ++run;
    vectors_.push_back({*first, static_cast<int>(std::bit_floor(run))});
    first += vectors_.back().length;
  }
}

const Patch::Vector& Patch::vectorWith(const Element& element) const {
  return *std::prev(std::ranges::upper_bound(vectors_, element, std::less(), &Vector::first));
}

bool Patch::isGuarded(const Vector& vector) const {
  return !std::ranges::equal(vector.first.ranges, guards_, {}, {}, &Guard::reach);
}

Access Patch::accessOf(const Vector& vector) const {
  Access access{block_.formOf(block_.stepsOf(reference_.offset)) + IndexForm(vector.first.offset) +
                    IndexForm::quotient(Axis::K),
                reference_.elements};
  for (const auto [guard, range] : llvm::zip(guards_, vector.first.ranges)) {
    if (range == guard.reach) continue;
    access.bounds.push_back(
        {block_.formOf(guard.steps) - IndexForm(range.first), range.second - range.first + 1});
  }
  return access;
}

}  // namespace lanewise::rows
