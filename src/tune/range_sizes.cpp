#include "tune/range_sizes.h"

#include <cmath>
#include <random>
#include <set>

#include "bundle/binding.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

constexpr int kSamples = 512;
/// A requirement is most often that a size is a multiple of a group's or a block's.
constexpr int64_t kLargestMultiple = 4096;

}  // namespace

std::vector<std::vector<int64_t>> sizesAcross(const Bundle& bundle,
                                              std::span<const gemm::Interval> ranges) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the same sizes every time.
  std::set<std::pair<double, std::vector<int64_t>>> found;
  for (int sample = 0; sample < kSamples; ++sample) {
    std::vector<int64_t> sizes;
    for (const auto& [least, most] : ranges) {
      const double start = std::min<int64_t>(std::max<int64_t>(least, 1), most);
      const double along = 1.0 * random() / std::minstd_rand::max();
      sizes.push_back(least == most ? most : std::llround(start * std::pow(most / start, along)));
    }
    for (int64_t multiple = 2; multiple <= kLargestMultiple && !checkSizes(bundle, sizes);
         multiple *= 2) {
      for (size_t i = 0; i < sizes.size(); ++i)
        sizes[i] = std::min(roundUp(sizes[i], multiple), ranges[i].most);
    }
    double work = 1;
    for (const int64_t size : sizes) work *= static_cast<double>(size);
    if (checkSizes(bundle, sizes)) found.emplace(work, sizes);
  }
  const auto sizes = std::views::values(found);
  return {sizes.begin(), sizes.end()};
}

}  // namespace lanewise
