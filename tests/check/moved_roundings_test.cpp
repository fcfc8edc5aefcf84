// What the check allows a launch that scales after its product, and what it still refuses.

#include "check/for_bundle.h"
#include "check/samples.h"
#include "support/encoding.h"

namespace lanewise {
namespace {

using enum ElementType;

constexpr int64_t kRows = 4, kColumns = 16, kGroup = 128;

float roundToBf16(double value) { return decodeBits(BF16, encodeBits(BF16, value)); }

/// The rows of %x times 4-bit weights, each group of which has a zero point and a scale.
std::string dequantising(int64_t depth) {
  return fmt::format(R"(
    #each = affine_map<(n, g, j) -> (n, g, j)>
    #group = affine_map<(n, g, j) -> (n, g)>
    !codes = tensor<{1}x{3}x{4}xi8>
    !blocks = tensor<{1}x{3}x{4}xbf16>
    !sums = tensor<{0}x{1}xf32>
    func.func @f(%x: tensor<{0}x{2}xbf16>, %codes: !codes, %zeros: tensor<{1}x{3}xi8>,
                 %scales: tensor<{1}x{3}xbf16>) -> !sums {{
      %empty = tensor.empty() : !blocks
      %blocks = linalg.generic {{indexing_maps = [#each, #group, #group, #each],
                                iterator_types = ["parallel", "parallel", "parallel"]}}
          ins(%codes, %zeros, %scales : !codes, tensor<{1}x{3}xi8>, tensor<{1}x{3}xbf16>)
          outs(%empty : !blocks) {{
      ^bb0(%q: i8, %z: i8, %s: bf16, %unused: bf16):
        %centred = arith.subi %q, %z : i8
        %real = arith.sitofp %centred : i8 to bf16
        %w = arith.mulf %real, %s : bf16
        linalg.yield %w : bf16
      }} -> !blocks
      %rows = tensor.collapse_shape %blocks [[0], [1, 2]] : !blocks into tensor<{1}x{2}xbf16>
      %turned = tensor.empty() : tensor<{2}x{1}xbf16>
      %weights = linalg.transpose ins(%rows : tensor<{1}x{2}xbf16>)
          outs(%turned : tensor<{2}x{1}xbf16>) permutation = [1, 0]
      %init = arith.constant dense<0.0> : !sums
      %y = linalg.matmul ins(%x, %weights : tensor<{0}x{2}xbf16>, tensor<{2}x{1}xbf16>)
          outs(%init : !sums) -> !sums
      return %y : !sums
    }})",
                     kRows, kColumns, depth, depth / kGroup, kGroup);
}

Tensor randomCodes(const Shape& shape, uint64_t seed) {
  Tensor codes = Tensor::zeros(I8, shape).value();
  drawIndices(codes, 16, seed);
  return codes;
}

enum class Slip { None, DropsAStep, TakesTheNextScale };

struct ScaledAfterwards : testing::TestWithParam<int64_t> {
  const int64_t depth = GetParam(), groups = depth / kGroup;
  Tensor x = random(BF16, {kRows, depth}, 1), scales = random(BF16, {kColumns, groups}, 2);
  Tensor codes = randomCodes({kColumns, groups, kGroup}, 3);
  Tensor zeros = randomCodes({kColumns, groups}, 4);
  const MovedRoundings licence = {.sums = {"%y"}, .group = kGroup, .codeOffset = 143};

  /// In f32, with each code as 128 + q.
  [[nodiscard]] Tensor kernel(Slip slip) const {
    Tensor y = Tensor::zeros(F32, {kRows, kColumns}).value();
    for (int64_t i = 0; i < y.size(); ++i) {
      const int64_t m = i / kColumns, n = i % kColumns;
      float total = 0;
      for (int64_t g = 0; g < groups; ++g) {
        float partial = 0, row = 0;
        const int64_t first = g * kGroup + (g == 5 && slip == Slip::DropsAStep ? 16 : 0);
        for (int64_t k = first; k < (g + 1) * kGroup; ++k) {
          partial += static_cast<float>(x.at(m * depth + k) * (128 + codes.at(n * depth + k)));
          row += static_cast<float>(x.at(m * depth + k));
        }
        const int64_t own = n * groups + g;
        const double scale = scales.at(g == 5 && slip == Slip::TakesTheNextScale ? own + 1 : own);
        total +=
            static_cast<float>(scale) * (partial - static_cast<float>(128 + zeros.at(own)) * row);
      }
      y.set(i, total);
    }
    return y;
  }

  [[nodiscard]] Reference referenceWith(std::vector<MovedRoundings> licences) const {
    return referenceOf(dequantising(depth), {x, codes, zeros, scales},
                       {.movedRoundings = std::move(licences)});
  }
};

TEST_P(ScaledAfterwards, PassesAndItsSlipsFail) {
  const Reference reference = referenceWith({licence});
  EXPECT_EQ(judge(reference, kernel(Slip::None)).outcome(), "passed");
  for (const Slip slip : {Slip::DropsAStep, Slip::TakesTheNextScale})
    EXPECT_GT(judge(reference, kernel(slip)).wrong, kRows * kColumns / 3);
}

TEST_P(ScaledAfterwards, FailsUnlessItsOwnSumIsLicensed) {
  EXPECT_GT(judge(referenceWith({}), kernel(Slip::None)).wrong, 0);
  EXPECT_GT(judge(referenceWith({{.sums = {"%other"}}}), kernel(Slip::None)).wrong, 0);
  EXPECT_EQ(judge(referenceWith({{.sums = {""}, .group = kGroup}}), kernel(Slip::None)).wrong, 0);
}

TEST_P(ScaledAfterwards, MayLoseWhatAnOffsetCostsOnlyIfItSaysSo) {
  // Every weight is zero, but the two sums that cancel are rounded apart.
  codes = tensorOf(I8, codes.shape, {13});
  zeros = tensorOf(I8, zeros.shape, {13});
  expectRight(referenceWith({licence}), kernel(Slip::None));
  EXPECT_GT(judge(referenceWith({{.sums = {"%y"}, .group = kGroup}}), kernel(Slip::None)).wrong, 0);
}

INSTANTIATE_TEST_SUITE_P(Depths, ScaledAfterwards, testing::Values(4096, 14336));

/// %x times a factor for each row, rounded to `narrow`, times a weight for each k, times %b.
std::string scalingRows(std::string_view narrow) {
  return fmt::format(R"(
    #each = affine_map<(m, k) -> (m, k)>
    !wide = tensor<?x?xbf16>
    func.func @f(%x: !wide, %factors: tensor<?xf32>, %weights: tensor<?xbf16>, %b: !wide,
                 %init: tensor<?x?xf32>) -> tensor<?x?xf32> {{
      %a = linalg.generic {{
          indexing_maps = [#each, affine_map<(m, k) -> (m)>, affine_map<(m, k) -> (k)>, #each],
          iterator_types = ["parallel", "parallel"]}}
          ins(%x, %factors, %weights : !wide, tensor<?xf32>, tensor<?xbf16>) outs(%x : !wide) {{
      ^bb0(%own: bf16, %factor: f32, %weight: bf16, %unused: bf16):
        %0 = arith.extf %own : bf16 to f32
        %1 = arith.mulf %0, %factor : f32
        %2 = arith.truncf %1 : f32 to {0}
        %3 = arith.extf %2 : {0} to f32
        %4 = arith.truncf %3 : f32 to bf16
        %5 = arith.mulf %4, %weight : bf16
        linalg.yield %5 : bf16
      }} -> !wide
      %y = linalg.matmul ins(%a, %b : !wide, !wide) outs(%init : tensor<?x?xf32>) -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }})",
                     narrow);
}

struct HoistedFactor : testing::Test {
  static constexpr int64_t kDepth = 14336;
  Tensor x = random(BF16, {kRows, kDepth}, 1), factors = random(F32, {kRows}, 2);
  Tensor weights = random(BF16, {kDepth}, 3), b = random(BF16, {kDepth, kColumns}, 4);
  Tensor init = Tensor::zeros(F32, {kRows, kColumns}).value();

  [[nodiscard]] Tensor kernel(int64_t first) const {
    Tensor y = init;
    for (int64_t i = 0; i < y.size(); ++i) {
      const int64_t m = i / kColumns, n = i % kColumns;
      double sum = 0;
      for (int64_t k = first; k < kDepth; ++k)
        sum += roundToBf16(x.at(m * kDepth + k) * weights.at(k)) * b.at(k * kColumns + n);
      y.set(i, sum * factors.at(m));
    }
    return y;
  }

  [[nodiscard]] Reference referenceWith(std::string_view narrow,
                                        std::optional<ElementType> roundedTo) const {
    return referenceOf(scalingRows(narrow), {x, factors, weights, b, init},
                       {.movedRoundings = {{.sums = {"%y"}, .roundedTo = roundedTo}}});
  }
};

TEST_F(HoistedFactor, TheRestMayBeRoundedOnceIfTheLaunchSaysSo) {
  const Reference reference = referenceWith("bf16", BF16);
  EXPECT_EQ(judge(reference, kernel(0)).outcome(), "passed");
  EXPECT_GT(judge(reference, kernel(16)).wrong, kRows * kColumns / 3);
  EXPECT_GT(judge(referenceWith("bf16", std::nullopt), kernel(0)).wrong, 0);
}

TEST_F(HoistedFactor, AQuantisationMayNotBeLeftOut) {
  EXPECT_GT(judge(referenceWith("f8E5M2", BF16), kernel(0)).wrong, kRows * kColumns / 3);
}

TEST(MovedRoundings, OnlyALaunchThatRunsIsLicensed) {
  const MovedRoundings runs = {.sums = {"%y"}, .group = 32}, skipped = {.sums = {"%z"}};
  Bundle bundle;
  bundle.variants = {
      {.launches = {{.guard = 0, .movedRoundings = skipped}, {.movedRoundings = runs}}}};
  EXPECT_THAT(licencesOf(bundle, {}, *findArchitecture("gfx942")).value().movedRoundings,
              testing::ElementsAre(runs));
}

}  // namespace
}  // namespace lanewise
