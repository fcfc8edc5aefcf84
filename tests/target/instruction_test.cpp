// The instruction tables against AMD's matrix instruction calculator, whose output is in the folder
// that LANEWISE_ORACLE_DIR names, and against formulas for gfx950, which the calculator lacks.
#include "target/instruction.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "target/lds_instructions.h"

namespace lanewise {
namespace {

using Row = std::map<std::string, std::string>;

std::vector<Row> readTable(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  std::istringstream header(line);
  const std::vector<std::string> names(std::istream_iterator<std::string>(header), {});
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    std::istringstream fields(line);
    Row& row = rows.emplace_back();
    for (const std::string& name : names) fields >> row[name];
  }
  return rows;
}

/// For each lane and element of an operand's registers, its row and column in A x B = D. A sparse
/// A's column is where its group of four starts.
using Places = std::map<std::pair<int, int>, std::pair<int, int>>;
struct Fragments {
  Places a, b, d;
};

Fragments readFragments(const std::filesystem::path& path, const Instruction& row) {
  Fragments fragments;
  for (const Row& line : readTable(path)) {
    const auto number = [&](const char* name) { return std::stoi(line.at(name)); };
    const char operand = line.at("operand")[0];
    if (operand == 'I') continue;
    Places& places = operand == 'A' ? fragments.a : operand == 'B' ? fragments.b : fragments.d;
    const int bits = 8 * bytesOf(operand == 'D' ? row.result().type : row.lhs().type);
    const int first = (32 * number("register") + number("bit_offset")) / bits;
    for (int index = 0; index < number("bit_width") / bits; ++index) {
      places[{number("lane"), first + index}] = {number("row"), number("column")};
    }
  }
  return fragments;
}

Places placesOf(const LinearLayout& layout, Dim rows, Dim columns) {
  Places places;
  for (int lane = 0; lane < layout.size(Dim::Lane); ++lane) {
    for (int reg = 0; reg < layout.size(Dim::Register); ++reg) {
      const Point element = layout(Point(Dim::Lane, lane) ^ Point(Dim::Register, reg));
      places[{lane, reg}] = {element[rows], element[columns]};
    }
  }
  return places;
}

/// With the virtual dense view, hardware rows 2m and 2m + 1 are partial sums of row m. The even one
/// keeps the first two of each four along k, and the odd one the last two.
void expectFragments(const Instruction& row, Fragments hardware) {
  Places sums = placesOf(row.result().layout, Dim::M, Dim::N);
  if (row.signature == Signature::Sparse) {
    for (auto& [place, element] : hardware.a) {
      element = {element.first / 2, element.second + 2 * (element.first % 2) + place.second % 2};
    }
    for (const auto& [place, partial] : placesOf(row.result().layout, Dim::M, Dim::K)) {
      sums[place].first = 2 * partial.first + partial.second;
    }
  }
  EXPECT_TRUE(placesOf(row.lhs().layout, Dim::M, Dim::K) == hardware.a) << row.lhs().layout.text();
  EXPECT_TRUE(placesOf(row.rhs().layout, Dim::K, Dim::N) == hardware.b) << row.rhs().layout.text();
  EXPECT_TRUE(sums == hardware.d) << row.result().layout.text();
}

std::string oracleName(ElementType type, const Instruction& row) {
  if (row.signature == Signature::WmmaSigns && bytesOf(type) == 1) return "iu8";
  std::string name(nameOf(type).substr(nameOf(type).starts_with("f8") ? 2 : 0));
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

/// gfx950 keeps gfx942's instructions.
const std::map<Family, std::string> kOracleFamilies = {
    {Family::Cdna1, "cdna1"}, {Family::Cdna2, "cdna2"}, {Family::Cdna3, "cdna3"},
    {Family::Cdna4, "cdna3"}, {Family::Rdna3, "rdna3"}, {Family::Rdna4, "rdna4"}};

/// The forms that gfx950 adds, and their cycles.
const std::map<std::string, int> kDoubleRate = {
    {"v_mfma_f32_16x16x32_f16", 16},        {"v_mfma_f32_32x32x16_f16", 32},
    {"v_mfma_f32_16x16x32_bf16", 16},       {"v_mfma_f32_32x32x16_bf16", 32},
    {"v_mfma_i32_16x16x64_i8", 16},         {"v_mfma_i32_32x32x32_i8", 32},
    {"v_mfma_f32_16x16x128_f8f6f4", 32},    {"v_mfma_f32_32x32x64_f8f6f4", 64},
    {"v_smfmac_f32_16x16x64_f16", 16},      {"v_smfmac_f32_16x16x64_bf16", 16},
    {"v_smfmac_i32_16x16x128_i8", 16},      {"v_smfmac_f32_16x16x128_fp8_fp8", 16},
    {"v_smfmac_f32_16x16x128_fp8_bf8", 16}, {"v_smfmac_f32_16x16x128_bf8_fp8", 16},
    {"v_smfmac_f32_16x16x128_bf8_bf8", 16}};

class Oracle : public testing::Test {
 protected:
  void SetUp() override {
    const char* path = std::getenv("LANEWISE_ORACLE_DIR");
    if (path == nullptr) GTEST_SKIP() << "LANEWISE_ORACLE_DIR is not set";
    folder = path;
    for (const Row& row : readTable(folder / "instructions.tsv")) {
      known[row.at("arch")][row.at("mnemonic")] = row;
    }
    ASSERT_FALSE(known.empty()) << folder << " has no instructions.tsv";
    for (const Architecture& architecture : architectures()) {
      if (architecture.vendor == Vendor::Amd) families[architecture.family] = &architecture;
    }
  }

  std::filesystem::path folder;
  std::map<std::string, std::map<std::string, Row>> known;
  std::map<Family, const Architecture*> families;
};

TEST_F(Oracle, EveryRowHasTheHardwaresFragmentsTypesAndCycles) {
  for (const auto& [family, architecture] : families) {
    const std::string& name = kOracleFamilies.at(family);
    for (const Instruction& row : instructionsOf(*architecture)) {
      const bool cdna4 = family == Family::Cdna4;
      if (row.signature == Signature::Fma || (cdna4 && kDoubleRate.contains(row.mnemonic)))
        continue;
      SCOPED_TRACE(fmt::format("{} on {}", row.mnemonic, architecture->name));
      ASSERT_TRUE(known[name].contains(row.mnemonic));
      Row facts = known[name][row.mnemonic];
      if (cdna4) {
        if (row.lhs().type == ElementType::F64) facts["cycles"] = "64";
        for (auto& [column, value] : facts) {
          value = value == "e4m3fnuz" ? "e4m3fn" : value == "e5m2fnuz" ? "e5m2" : value;
        }
      }
      EXPECT_EQ(std::to_string(row.cycles), facts["cycles"]);
      EXPECT_EQ(oracleName(row.lhs().type, row), facts["a_type"]);
      EXPECT_EQ(oracleName(row.rhs().type, row), facts["b_type"]);
      EXPECT_EQ(oracleName(row.result().type, row), facts["c_type"]);
      EXPECT_EQ(row.signature == Signature::Sparse, facts["sparse"] == "1");
      expectFragments(row, readFragments(folder / "layouts" / name / (row.mnemonic + ".tsv"), row));
    }
  }
}

TEST_F(Oracle, EveryDenseInstructionWithFullWidthSumsIsInTheTable) {
  for (const auto& [family, architecture] : families) {
    for (const auto& [mnemonic, facts] : known[kOracleFamilies.at(family)]) {
      const bool virtualDense = mnemonic.starts_with("v_smfmac") && facts.at("m") == "16";
      if (facts.at("blocks") != "1" || facts.at("c_type").ends_with("16") ||
          facts.at("a_type") == "xf32" || facts.at("a_type") == "iu4" ||
          (facts.at("sparse") == "1" && !virtualDense)) {
        continue;
      }
      EXPECT_EQ(std::ranges::count(instructionsOf(*architecture), mnemonic, &Instruction::mnemonic),
                facts.at("a_type") == "iu8" ? 4 : 1)
          << mnemonic << " on " << architecture->name;
    }
  }
}

Fragments doubleRateFragments(const Instruction& row) {
  int side = 0, depth = 0;
  char times = 0;
  std::istringstream(row.mnemonic.substr(row.mnemonic.find('x') - 2)) >> side >> times >> side >>
      times >> depth;
  const bool sparse = row.signature == Signature::Sparse;
  const int perLane = depth * side / 64;
  const auto kOf = [&](const MatrixOperand& operand, int group, int e) {
    const bool isTwoRuns = sparse || (row.takesScales() && bitsOf(operand.type) == 8);
    const int run = isTwoRuns ? perLane / 2 : perLane;
    return depth / 2 * (e / run) + run * group + e % run;
  };
  Fragments fragments;
  for (int lane = 0; lane < 64; ++lane) {
    const int line = lane % side, group = lane / side;
    for (int e = 0; e < perLane; ++e) {
      fragments.b[{lane, e}] = {kOf(row.rhs(), group, e), line};
      if (sparse && e >= perLane / 2) continue;
      fragments.a[{lane, e}] = {line,
                                sparse ? perLane * group + 4 * (e / 2) : kOf(row.lhs(), group, e)};
    }
    for (int r = 0; r < side * side / 64; ++r) {
      fragments.d[{lane, r}] = {8 * (r / 4) + 4 * group + r % 4, line};
    }
  }
  return fragments;
}

TEST(Gfx950, ItsNewFormsFollowTheirFormulas) {
  for (const auto& [mnemonic, cycles] : kDoubleRate) {
    SCOPED_TRACE(mnemonic);
    int rows = 0;
    for (const Instruction& row : instructionsOf(*findArchitecture("gfx950"))) {
      if (row.mnemonic != mnemonic) continue;
      ++rows;
      const bool isAllFp4 = bitsOf(row.lhs().type) == 4 && bitsOf(row.rhs().type) == 4;
      EXPECT_EQ(row.cycles, isAllFp4 ? cycles / 2 : cycles);
      expectFragments(row, doubleRateFragments(row));
    }
    EXPECT_EQ(rows, mnemonic.ends_with("f8f6f4") ? 9 : 1);
  }
}

TEST(Gfx950, EachGroupOfLanesScalesItsOwnBlockOfK) {
  int rows = 0;
  for (const Instruction& row : instructionsOf(*findArchitecture("gfx950"))) {
    if (!row.takesScales()) continue;
    ++rows;
    for (const Axis axis : kRowAxes) {
      for (int lane = 0; lane < 64; ++lane) {
        EXPECT_EQ(row.scaleFor(axis, false).layout({Dim::Lane, lane}),
                  Point(dimOf(axis), lane % row.m()) ^ Point(Dim::K, lane / row.m() * 32));
      }
    }
  }
  EXPECT_EQ(rows, 18);
}

TEST(Gfx950, ATransposingReadDealsOutWhatSixteenLanesRead) {
  const std::span reads = matrixReadsOf(*findArchitecture("gfx950"));
  ASSERT_EQ(reads.size(), 2);
  for (const MatrixRead& read : reads) {
    EXPECT_EQ(read.runElements() * read.elementBits, 64);
    for (const auto& [from, to] : placesOf(read.destination, Dim::Lane, Dim::Register)) {
      const int joined = from.first % 16 * read.runElements() + from.second;
      EXPECT_EQ(to, std::pair(from.first / 16 * 16 + joined % 16, joined / 16));
    }
  }
}

TEST(Instructions, EveryFragmentHoldsItsWholeMatrixOnOneWave) {
  for (const Architecture& architecture : architectures()) {
    for (const Instruction& row : instructionsOf(architecture)) {
      SCOPED_TRACE(row.mnemonic);
      for (const LinearLayout& fragment :
           {row.lhs().layout, row.rhs().layout, row.result().layout}) {
        EXPECT_TRUE(fragment.isSurjective());
        EXPECT_EQ(fragment.size(Dim::Lane), architecture.waveSize);
      }
      EXPECT_EQ(row.rhs().layout.extent(Dim::K), row.k());
      EXPECT_EQ(row.result().layout.extent(Dim::M), row.m());
      EXPECT_EQ(row.result().layout.extent(Dim::N), row.n());
    }
  }
}

TEST(Instructions, AcceptOnlyOperandsThatWidenExactly) {
  using enum ElementType;
  const auto takes = [](std::string_view target, std::string_view mnemonic, ElementType type,
                        ElementType sums) {
    return std::ranges::any_of(instructionsOf(*findArchitecture(target)), [&](const auto& row) {
      return row.mnemonic == mnemonic && accepts(row, type, type, sums);
    });
  };
  EXPECT_TRUE(takes("gfx942", "v_mfma_f32_16x16x16_f16", F8E5M2, F32));
  EXPECT_FALSE(takes("gfx942", "v_mfma_f32_16x16x16_f16", BF16, F32));
  EXPECT_FALSE(takes("gfx942", "v_mfma_f32_16x16x16_f16", F16, F64));
  EXPECT_FALSE(takes("gfx942", "v_mfma_i32_16x16x32_i8", U8, I32));
  EXPECT_TRUE(takes("gfx1100", "v_wmma_i32_16x16x16_iu8", U8, I32));
  // The least e5m2 is an f16 denormal, which gfx90a would flush. The least e4m3 is not.
  EXPECT_FALSE(takes("gfx90a", "v_mfma_f32_16x16x16f16", F8E5M2, F32));
  EXPECT_TRUE(takes("gfx90a", "v_mfma_f32_16x16x16f16", F8E4M3FN, F32));
}

}  // namespace
}  // namespace lanewise
