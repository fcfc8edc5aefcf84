#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <llvm-c/Target.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/TargetParser.h>

#include "hardware/chip.h"
#include "hardware/identify.h"

namespace lanewise {
namespace {

using testing::HasSubstr;

std::string errorOf(std::string_view text) {
  const Result<Target> target = parseTarget(text);
  return target ? "" : target.error().text();
}

TEST(Target, NamesAChipOrAnArchitectureAsPeopleTypeThem) {
  EXPECT_EQ(parseTarget("gfx942")->chip->name, "mi300x");
  EXPECT_EQ(parseTarget("MI325X")->id(), "gfx942");
  EXPECT_EQ(parseTarget("RX 7900 XT")->chip->name, "rx7900xt");
  EXPECT_EQ(parseTarget("sm80")->id(), "sm_80");
  EXPECT_EQ(parseTarget("sm_90a")->id(), "sm_90a");
  EXPECT_EQ(parseTarget("h100")->id(), "sm_90a");
  EXPECT_EQ(parseTarget("sm_90")->id(), "sm_90");
  EXPECT_EQ(parseTarget("sm_100f")->id(), "sm_100");
  EXPECT_EQ(parseTarget("MI300X-CPX:xnack-")->chip->units, 38);
}

std::string_view chipOf(const GpuFacts& gpu) { return identifyChip(gpu).value().chip->name; }

TEST(Identifying, GoesByTheNameAndThenTheUnits) {
  EXPECT_EQ(chipOf({"gfx942", "AMD Instinct MI325X", 304}), "mi325x");
  EXPECT_EQ(chipOf({"gfx942", "AMD Instinct MI300X VF", 304}), "mi300x");
  EXPECT_EQ(chipOf({"gfx942", "AMD Instinct MI300A", 38}), "mi300a-cpx");
  EXPECT_EQ(chipOf({"gfx942", "AMD Instinct MI308X", 20}), "mi308x-cpx");
  EXPECT_EQ(chipOf({"gfx950", "AMD Instinct MI350X", 128}), "mi350x-dpx");
  EXPECT_EQ(chipOf({"gfx90a", "AMD Instinct MI250X/MI250", 110}), "mi250x");
  EXPECT_EQ(chipOf({"gfx1100", "Radeon RX 7900 XT", 42}), "rx7900xt");
  EXPECT_EQ(chipOf({"gfx1100", "Radeon RX 7900 XTX", 48}), "rx7900xtx");
  EXPECT_EQ(chipOf({"sm_90", "NVIDIA H200", 132}), "h200");
  EXPECT_EQ(identifyChip({"sm_90", "NVIDIA H100", 132})->id(), "sm_90a");
  EXPECT_EQ(identifyChip({"gfx942:sramecc+:xnack-", "", 228})->id(), "gfx942:sramecc+:xnack-");
}

TEST(Identifying, GoesByTheUnitsAloneWhenTheNameSaysNothing) {
  const std::pair<int, std::string_view> cases[] = {
      {304, "mi300x"}, {228, "mi300a"}, {80, "mi308x"}, {152, "mi300x-dpx"}, {38, "mi300x-cpx"}};
  for (const auto& [units, chip] : cases)
    EXPECT_EQ(chipOf({"gfx942", "AMD Radeon Graphics", units}), chip);
}

TEST(Identifying, TakesALaterNvidiaArchitectureForOneWhoseCodeItRuns) {
  EXPECT_EQ(identifyChip({"sm_103", "", 148, 227 << 10})->id(), "sm_100");
  EXPECT_EQ(identifyChip({"sm_121", "", 48, 99 << 10})->id(), "sm_120");
  EXPECT_EQ(identifyChip({"sm_110", "", 20, 99 << 10})->id(), "sm_89");
  EXPECT_FALSE(identifyChip({"sm_75", "", 40, 64 << 10}));
  EXPECT_FALSE(identifyChip({"gfx1030", "", 40, 64 << 10}));
}

TEST(Partitions, DivideTheirChipEvenly) {
  const Chip& whole = *parseTarget("mi300a")->chip;
  const Chip& third = *parseTarget("mi300a-tpx")->chip;
  EXPECT_EQ(third.units, 76);
  EXPECT_EQ(third.dies, 2);
  EXPECT_EQ(third.l2BytesPerDie, whole.l2BytesPerDie);
  EXPECT_DOUBLE_EQ(3 * third.memoryBytesPerSecond, whole.memoryBytesPerSecond);
  EXPECT_FALSE(parseTarget("mi300x-tpx"));
  EXPECT_FALSE(parseTarget("mi210-cpx"));
}

TEST(Target, PutsFeaturesInCanonicalOrder) {
  EXPECT_EQ(parseTarget("GFX90A:XNACK-:sramecc+")->id(), "gfx90a:sramecc+:xnack-");
}

TEST(Target, RefusesBadFeatures) {
  EXPECT_THAT(errorOf("gfx1100:xnack+"), HasSubstr("gfx1100 has no feature 'xnack'"));
  EXPECT_THAT(errorOf("gfx942:ecc+"), HasSubstr("it has sramecc and xnack"));
  EXPECT_THAT(errorOf("gfx942:xnack"), HasSubstr("needs a sign"));
  EXPECT_THAT(errorOf("gfx942:xnack+:xnack-"), HasSubstr("twice"));
  EXPECT_THAT(errorOf("gfx942:"), HasSubstr("no feature ''"));
}

TEST(Target, SuggestsOnlyNearNames) {
  EXPECT_THAT(errorOf("mi300"), HasSubstr("mi300x"));
  EXPECT_THAT(errorOf("gfx924"), HasSubstr("gfx942"));
  EXPECT_THAT(errorOf("pentium"), testing::Not(HasSubstr("did you mean")));
  EXPECT_THAT(errorOf(""), HasSubstr("unknown target"));
}

TEST(Chips, AreConsistent) {
  for (const Architecture& architecture : architectures()) {
    EXPECT_EQ(parseTarget(architecture.name)->architecture, &architecture);
  }
  for (const Chip& chip : chips()) {
    SCOPED_TRACE(chip.name);
    EXPECT_EQ(parseTarget(chip.name)->chip, &chip);
    EXPECT_EQ(chip.units % chip.dies, 0);
    EXPECT_LE(chip.sustainedHertz, chip.peakHertz);
    EXPECT_LE(chip.memoryBytesPerSecond, chip.peakMemoryBytesPerSecond);
    EXPECT_GE(chip.l2BytesPerSecond, chip.lastLevelBytesPerSecond);
    EXPECT_GE(chip.lastLevelBytesPerSecond, chip.memoryBytesPerSecond);
  }
}

TEST(Chips, GiveThePublishedSixteenBitPeaks) {
  const auto teraflops = [](std::string_view name, int flopsPerSimdClock) {
    const Chip& chip = *parseTarget(name)->chip;
    return chip.units * 4 * flopsPerSimdClock * chip.peakHertz / 1e12;
  };
  EXPECT_NEAR(teraflops("mi100", 256), 184.6, 0.1);
  EXPECT_NEAR(teraflops("mi210", 256), 181.0, 0.1);
  EXPECT_NEAR(teraflops("mi300x", 512), 1307.4, 0.1);
  EXPECT_NEAR(teraflops("mi355x", 1024), 2500, 20);
  EXPECT_NEAR(teraflops("rx7900xtx", 256), 123, 0.5);
  EXPECT_NEAR(teraflops("rx9070xt", 512), 195, 0.5);
}

TEST(Architectures, AgreeWithLlvm) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  const llvm::Triple triple("amdgcn-amd-amdhsa");
  std::string error;
  const llvm::Target* amdgpu = llvm::TargetRegistry::lookupTarget(triple, error);
  for (const Architecture& architecture : architectures()) {
    if (architecture.vendor != Vendor::Amd) continue;
    SCOPED_TRACE(architecture.name);
    using namespace llvm::AMDGPU;
    const unsigned attributes = getArchAttrAMDGCN(parseArchAMDGCN(architecture.name));
    std::vector<std::string_view> features;
    if (attributes & FEATURE_SRAMECC) features.emplace_back("sramecc");
    if (attributes & FEATURE_XNACK) features.emplace_back("xnack");
    EXPECT_EQ(architecture.features, features);
    EXPECT_EQ(architecture.waveSize, attributes & FEATURE_WAVE32 ? 32 : 64);

    const std::unique_ptr<llvm::MCSubtargetInfo> subtarget(
        amdgpu->createMCSubtargetInfo(triple, architecture.name, ""));
    EXPECT_TRUE(subtarget->checkFeatures(
        fmt::format("+addressablelocalmemorysize{}", architecture.ldsBytesPerWorkgroup)));
    EXPECT_EQ(architecture.registersPerSimd == 1536,
              subtarget->checkFeatures("+allocate1_5xvgprs"));
    EXPECT_EQ(architecture.separateAccumulatorFile,
              subtarget->checkFeatures("+mai-insts,-gfx90a-insts"));
  }
}

}  // namespace
}  // namespace lanewise
