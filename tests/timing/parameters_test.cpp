#include "timing/parameters.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "timing/memory_system.h"

namespace lanewise::timing {
namespace {

using Row = std::map<std::string, std::string>;

std::vector<Row> readTable(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> header;
  std::vector<Row> rows;
  for (std::string line; std::getline(file, line);) {
    std::istringstream cells(line);
    std::vector<std::string> words(std::istream_iterator<std::string>(cells), {});
    if (header.empty()) {
      header = std::move(words);
      continue;
    }
    Row& row = rows.emplace_back();
    for (size_t i = 0; i < words.size(); ++i) row[header[i]] = words[i];
  }
  return rows;
}

int bitsOf(const std::string& type) {
  return type.starts_with('e') ? 8 : std::stoi(type.substr(type.find_first_of("123468")));
}

InstructionCost costOf(std::string mnemonic, MatrixShape shape, Family family) {
  const KernelInfo kernel{
      .instructions = {
          {.mnemonic = std::move(mnemonic), .kind = InstructionClass::Matrix, .matrix = shape}}};
  return costsOf(kernel, family).front();
}

TEST(MatrixCosts, AreAmds) {
  const char* oracle = std::getenv("LANEWISE_ORACLE_DIR");
  if (oracle == nullptr) GTEST_SKIP() << "LANEWISE_ORACLE_DIR is not set";
  using enum Family;
  const std::map<std::string, Family> families = {
      {"cdna1", Cdna1}, {"cdna2", Cdna2}, {"cdna3", Cdna3}, {"rdna3", Rdna3}, {"rdna4", Rdna4}};
  std::vector<Row> rows = readTable(std::string(oracle) + "/instructions.tsv");
  ASSERT_EQ(rows.size(), 121);
  for (Row& row : rows) {
    SCOPED_TRACE(row["arch"] + " " + row["mnemonic"]);
    const auto number = [&](const char* column) { return std::stoi(row[column]); };
    const InstructionCost cost =
        costOf(row["mnemonic"],
               {number("m"), number("n"), number("k"), number("blocks"), bitsOf(row["a_type"]),
                bitsOf(row["b_type"]), number("sparse") == 1},
               families.at(row["arch"]));
    EXPECT_EQ(cost.matrixCycles, number("cycles"));
    EXPECT_EQ(cost.matrixCycles - cost.vectorCycles, number("valu_coexec_cycles"));
  }
}

TEST(MatrixCosts, OnCdna4DoubleOnlyForTheNewForms) {
  const auto cycles = [](MatrixShape shape) {
    return costOf("", shape, Family::Cdna4).matrixCycles;
  };
  EXPECT_EQ(cycles({16, 16, 16, 1, 16, 16}), 16);
  EXPECT_EQ(cycles({16, 16, 32, 1, 16, 16}), 16);
  EXPECT_EQ(cycles({32, 32, 32, 1, 8, 8}), 32);
  for (const int lhs : {8, 6, 4}) {
    for (const int rhs : {8, 6, 4}) {
      EXPECT_EQ(cycles({16, 16, 128, 1, lhs, rhs}), lhs == 8 || rhs == 8 ? 32 : 16);
      EXPECT_EQ(cycles({32, 32, 64, 1, lhs, rhs}), lhs == 8 || rhs == 8 ? 64 : 32);
    }
  }
  EXPECT_EQ(cycles({16, 16, 64, 1, 16, 16, true}), 16);
  EXPECT_EQ(cycles({16, 16, 4, 1, 64, 64}), 64);
}

// The figures are those of AMD's tutorial on attention for gfx950.
TEST(VectorCosts, BesideMatrixWorkOnCdna4AreAmds) {
  const auto vector = [](std::string mnemonic, InstructionClass kind) {
    const KernelInfo kernel{.waveSize = 64,
                            .instructions = {{.mnemonic = std::move(mnemonic), .kind = kind}}};
    return costsOf(kernel, Family::Cdna4).front();
  };
  const InstructionCost product = costOf("", {32, 32, 16, 1, 16, 16}, Family::Cdna4);
  EXPECT_EQ(32 * (product.matrixCycles - product.vectorCycles), 768);
  EXPECT_EQ(vector("v_exp_f32", InstructionClass::Transcendental).vectorCycles, 8);
  EXPECT_FALSE(vector("v_fma_f32", InstructionClass::Vector).shunsMatrix);
  EXPECT_TRUE(vector("v_pk_fma_f32", InstructionClass::Vector).shunsMatrix);
}

int workgroupsPerUnit(std::string_view architecture, int registers, uint32_t ldsBytes) {
  const Architecture& facts = *findArchitecture(architecture);
  const KernelInfo kernel{.waveSize = facts.waveSize, .vectorRegisters = registers};
  const LaunchGeometry fourWaves{.block = {4U * facts.waveSize, 1, 1}, .dynamicLdsBytes = ldsBytes};
  return occupancyOf({std::make_shared<KernelInfo>(kernel), fourWaves}, facts).workgroupsPerUnit;
}

// The figures are those that llc 22 prints as "Occupancy".
TEST(Occupancy, IsLlvms) {
  EXPECT_EQ(workgroupsPerUnit("gfx908", 1, 0), 10);
  EXPECT_EQ(workgroupsPerUnit("gfx908", 100, 0), 2);
  EXPECT_EQ(workgroupsPerUnit("gfx942", 100, 0), 4);
  EXPECT_EQ(workgroupsPerUnit("gfx942", 1, 20000), 3);
  EXPECT_EQ(workgroupsPerUnit("gfx950", 1, 20000), 8);
  EXPECT_EQ(workgroupsPerUnit("gfx1100", 121, 0), 10);
  EXPECT_EQ(workgroupsPerUnit("gfx1102", 100, 0), 9);
}

TEST(SharedPipe, QueuesOnlyTheFirstBurstWhileDemandIsBelowSupply) {
  SharedPipe pipe;
  EXPECT_EQ(pipe.read(0, 100), 100);
  EXPECT_EQ(pipe.read(500, 100), 500);
}

TEST(SharedPipe, NeverServesMoreThanItsBandwidth) {
  SharedPipe pipe;
  for (int burst = 0; burst < 10; ++burst) EXPECT_EQ(pipe.read(burst * 60, 100), (burst + 1) * 100);
}

}  // namespace
}  // namespace lanewise::timing
