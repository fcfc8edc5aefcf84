#include "kernels/gemm/scheduling/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace lanewise::gemm {
namespace {

using enum ElementType;
using testing::HasSubstr;

/// Row-major operands, the rhs k by n.
Problem matmul(PerAxis<int64_t> size, ElementType type = F16) {
  const auto matrix = [&](Axis rows, Axis columns, ElementType element) {
    const int64_t face = size[rows] * size[columns];
    return Transfer{{IndexForm::quotient(Axis::Batch) * face +
                         IndexForm::quotient(rows) * size[columns] + IndexForm::quotient(columns),
                     size.batch * face},
                    element};
  };
  const ElementType sums = type == I8 ? I32 : F32;
  return {.extents = {size.batch, size.m, size.n, size.k},
          .expected = size,
          .operands = {{{{matrix(Axis::M, Axis::K, type)}}, Axis::M, type},
                       {{{matrix(Axis::K, Axis::N, type)}}, Axis::N, type}},
          .accumulator = sums,
          .writes = {matrix(Axis::M, Axis::N, sums)}};
}

Constraints settings(std::string_view text) {
  Constraints constraints;
  EXPECT_TRUE(constraints.set(text)) << text;
  return constraints;
}

Result<std::vector<Candidate>> rank(const Problem& problem, std::string_view target,
                                    std::string_view text, size_t count = 1) {
  return rankSchedules(problem, parseTarget(target).value(), settings(text), count);
}

/// What IREE's kernel configuration tests expect for plain matmuls, as of August 2026. A tile of
/// zeros stands for a test that asserts only the instruction.
struct Pick {
  const char* target;
  PerAxis<int64_t> size;
  ElementType type;
  const char* instruction;
  std::array<int, 3> tile;
  std::array<int, 2> waves;
};
const std::vector<Pick> kIreePicks = {
    {"gfx942", {1, 1024, 1024, 1024}, F16, "v_mfma_f32_16x16x16_f16", {64, 128, 128}, {2, 2}},
    {"gfx942", {1, 513, 513, 513}, F16, "v_mfma_f32_16x16x16_f16", {64, 128, 16}, {2, 2}},
    {"gfx942", {1, 1024, 1024, 360}, F16, "v_mfma_f32_32x32x8_f16"},
    {"gfx942", {1, 176, 1024, 1024}, I8, "v_mfma_i32_16x16x32_i8"},
    {"gfx942", {1, 384, 480, 9216}, BF16, "v_mfma_f32_16x16x16_bf16", {64, 32, 128}, {2, 2}},
    {"gfx942", {12, 8, 577, 577}, F32, "v_mfma_f32_16x16x4_f32", {16, 64, 4}, {1, 2}},
    {"gfx942", {12, 577, 1024, 577}, F32, "v_mfma_f32_16x16x4_f32", {64, 128, 4}, {2, 2}},
    {"gfx942", {1, 8, 4096, 4096}, F16, "v_smfmac_f32_16x16x32_f16", {8, 64, 256}, {1, 2}},
    {"gfx942", {1, 6, 4096, 4096}, F16, "v_smfmac_f32_16x16x32_f16", {8, 64, 256}, {1, 2}},
    {"gfx942", {1, 8, 4096, 64}, F16, "v_mfma_f32_16x16x16_f16"},
    {"gfx950", {1, 16384, 16384, 16384}, F16, "v_mfma_f32_32x32x16_f16"},
    {"gfx950", {1, 8, 8, 5000}, F16, "v_mfma_f32_16x16x16_f16", {16, 16, 16}, {1, 1}},
    {"mi355x", {1, 4096, 4096, 4096}, F16, "v_mfma_f32_16x16x32_f16", {128, 256, 32}, {2, 2}},
    {"mi355x", {1, 21760, 3840, 3840}, F16, "v_mfma_f32_16x16x32_f16", {128, 256, 32}, {2, 2}},
    {"mi355x", {1, 4096, 8192, 2048}, F16, "v_mfma_f32_16x16x32_f16", {128, 256, 32}, {2, 2}},
    {"mi355x", {1, 150000, 4096, 16384}, F16, "v_mfma_f32_16x16x32_f16", {128, 256, 32}, {2, 2}},
    {"gfx1201", {1, 64, 1280, 1280}, F16, "v_wmma_f32_16x16x16_f16", {64, 64, 64}, {2, 2}},
    {"gfx1201", {1, 2048, 1280, 1280}, F16, "v_wmma_f32_16x16x16_f16", {64, 64, 64}, {2, 2}},
    {"gfx1201", {1, 4096, 4096, 4096}, F16, "v_wmma_f32_16x16x16_f16", {256, 128, 64}, {4, 2}}};

TEST(Scheduler, OffersWhatIreePicks) {
  // These only shorten the walk: none is a field that is compared.
  const Constraints plain =
      settings("waves_k=1 split_k=1 stages=2 lds_buffers=1 prefetch_fragments=off group_m=1");
  for (const Pick& pick : kIreePicks) {
    bool offered = false;
    forEachSchedule(matmul(pick.size, pick.type), parseTarget(pick.target).value(), plain,
                    [&](const Candidate& candidate) {
                      const Schedule& schedule = candidate.schedule;
                      if (offered || schedule.instruction != pick.instruction) return;
                      const auto [batch, m, n, k] = schedule.tile;
                      offered = pick.tile[0] == 0 ||
                                (pick.tile == std::array{m, n, k} &&
                                 pick.waves == std::array{schedule.waves.m, schedule.waves.n});
                    });
    EXPECT_TRUE(offered) << fmt::format("{}x{}x{} on {}", pick.size.m, pick.size.n, pick.size.k,
                                        pick.target);
  }
}

TEST(Scheduler, RanksSchedulesThatFitAndThatTheirTextBringsBack) {
  const Problem problem = matmul({1, 1000, 2048, 777});
  for (const char* target : {"gfx908", "gfx942", "gfx950", "gfx1100", "sm_80"}) {
    const Architecture& architecture = *findArchitecture(target);
    const std::vector<Candidate> ranked = rank(problem, target, "", 8).value();
    EXPECT_EQ(ranked.size(), 8);
    EXPECT_TRUE(std::ranges::is_sorted(
        ranked, {}, [](const Candidate& candidate) { return candidate.estimate.seconds; }));
    for (const Candidate& candidate : ranked) {
      const std::string text = candidate.schedule.text();
      EXPECT_LE(candidate.plan.ldsBytes, architecture.ldsBytesPerWorkgroup) << text;
      EXPECT_EQ(candidate.schedule.padded.m, 1000 % candidate.schedule.tile.m != 0) << text;
      EXPECT_TRUE(candidate.schedule.padded.k) << text;
      EXPECT_EQ(rank(problem, target, text).value()[0].schedule.text(), text);
    }
  }
}

TEST(Scheduler, OffersTheSparseTrickForEightRowsOrColumnsWhereTheTargetHasIt) {
  const auto offers = [](const char* target, int64_t m, int64_t n) {
    return std::ranges::any_of(
        usableInstructions(matmul({1, m, n, 4096}), parseTarget(target).value(), {}),
        [](const auto& use) { return use.first->signature == Signature::Sparse; });
  };
  EXPECT_TRUE(offers("gfx942", 8, 4096));
  EXPECT_TRUE(offers("gfx950", 4096, 3));
  EXPECT_FALSE(offers("gfx942", 4096, 4096));
  EXPECT_FALSE(offers("gfx90a", 8, 4096));
}

TEST(Scheduler, ARefusalNamesItsReason) {
  const std::vector<std::pair<const char*, const char*>> refusals = {
      {"instruction=v_wmma_f32_16x16x16_f16", "gfx942 has no v_wmma_f32_16x16x16_f16"},
      {"instruction=v_mfma_i32_16x16x32_i8", "that multiplies f16 by f16 into f32"},
      {"waves_m=3", "waves cannot form a workgroup"},
      {"tile_m=20", "is not a whole number of v_mfma"},
      {"tile_k=64 pad_k=off", "its padding cannot be turned off"},
      {"tile_k=64 split_k=100", "k has fewer than 100 steps of 64"},
      {"split_k=7 split_groups=2", "7 slices do not make 2 equal groups"},
      {"stages=1 drain=on", "can be drained"},
      {"stages=1 lds_buffers=2", "stages=1 does not go with lds_buffers=2"},
      {"lhs_path=async", "cannot be copied straight into LDS on gfx942"},
      {"tile_m=256 tile_n=256 tile_k=128 lhs_path=lds rhs_path=lds",
       "a 256x256x128 tile needs 131072 bytes of LDS, but gfx942 has 65536"},
      {"tile_m=256 tile_n=256 waves_m=1 waves_n=1", "registers a lane"},
      {"address_bits=48", "address_bits must be 32 or 64"}};
  for (const auto& [text, reason] : refusals) {
    const auto ranked = rank(matmul({1, 1024, 1024, 1000}), "gfx942", text);
    ASSERT_FALSE(ranked) << text;
    EXPECT_THAT(ranked.error().message, HasSubstr(reason)) << text;
  }
}

TEST(Constraints, ABadSettingNamesItsCause) {
  const std::vector<std::pair<const char*, const char*>> refusals = {
      {"tile_k", "expected FIELD=VALUE"},
      {"tile_z=4", "no field 'tile_z'"},
      {"tile_k=0", "tile_k takes a number from 1 to"},
      {"tile_k=64k", "not '64k'"},
      {"tile_k=99999999999", "not '99999999999'"},
      {"lhs_path=fast", "lds or async or registers"},
      {"instruction=v_mfma", "unknown instruction 'v_mfma'"}};
  for (const auto& [text, cause] : refusals) {
    const Status status = Constraints().set(text);
    ASSERT_FALSE(status) << text;
    EXPECT_THAT(status.error().message, HasSubstr(cause));
  }
}

TEST(Scheduler, OffersIreesDataTiles) {
  // The instructions of a wave and the waves along m, and the same along n.
  const std::vector<std::tuple<const char*, const char*, ElementType, std::array<int, 4>>> picks = {
      {"gfx908", "v_mfma_i32_16x16x16i8", I8, {4, 1, 2, 4}},
      {"gfx90a", "v_mfma_f32_16x16x16f16", F16, {4, 1, 2, 4}},
      {"gfx942", "v_mfma_f32_16x16x4_f32", F32, {4, 2, 4, 2}},
      {"gfx942", "v_mfma_f32_16x16x16_bf16", BF16, {4, 2, 4, 2}},
      {"gfx950", "v_mfma_i32_16x16x64_i8", I8, {4, 2, 4, 2}},
      {"gfx1100", "v_wmma_f32_16x16x16_f16", F16, {2, 2, 2, 2}}};
  for (const auto& [target, mnemonic, type, factors] : picks) {
    const Problem problem = matmul({1, 4096, 4096, 4096}, type);
    const Facts facts(problem, parseTarget(target).value(), 16);
    const auto isPick = [&](const Tiling& tiling) {
      const auto [batch, m, n, k] = tiling.waves;
      return tiling.instruction->mnemonic == mnemonic &&
             factors == std::array{tiling.tile.m / (16 * m), m, tiling.tile.n / (16 * n), n};
    };
    EXPECT_TRUE(std::ranges::any_of(tilingsOf(facts, {}), isPick)) << mnemonic << " on " << target;
  }
}

}  // namespace
}  // namespace lanewise::gemm
