#include "bundle/bundle.h"

#include <limits>

#include "bundle/binding.h"
#include "bundle/manifest.h"
#include "bundle/samples.h"
#include "support/files.h"

namespace lanewise {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

const Expr kM = Expr::variable(0);
const Expr kN = Expr::variable(1);

std::optional<int64_t> at(const Expr& expr, int64_t m, int64_t n = 0) {
  return expr.evaluate(std::array{m, n});
}

TEST(Expr, DividesTowardsTheNamedInfinity) {
  for (int64_t m = -9; m <= 9; ++m) {
    for (const int64_t n : {-4, -1, 1, 3}) {
      const double quotient = static_cast<double>(m) / static_cast<double>(n);
      EXPECT_EQ(at(floorDiv(kM, kN), m, n), std::floor(quotient));
      EXPECT_EQ(at(ceilDiv(kM, kN), m, n), std::ceil(quotient));
      EXPECT_EQ(at(floorDiv(kM, kN) * kN + kM % kN, m, n), m);
    }
  }
}

TEST(Expr, HasNoValueOnOverflowOrDivisionByZero) {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  EXPECT_FALSE(at(kM * kM, int64_t{1} << 32));
  EXPECT_FALSE(at(kM + kM, kLeast));
  EXPECT_FALSE(at(kM - 1, kLeast));
  EXPECT_FALSE(at(floorDiv(kM, kN), kLeast, -1));
  EXPECT_FALSE(at(kM % kN, 1, 0));
  EXPECT_FALSE(at(Expr::variable(2), 1));
}

TEST(Expr, LogicSkipsARightSideThatCannotMatter) {
  EXPECT_EQ(at(kN > 0 && kM % kN, 5, 0), 0);
  EXPECT_EQ(at(equal(kN, 0) || kM % kN, 5, 0), 1);
  EXPECT_EQ(at(kM && 1, 5), 1);
}

TEST(Expr, FoldsConstantsAndPrintsOnlyNeededBrackets) {
  EXPECT_EQ(ceilDiv(Expr(10), 4) * 1 + 0, Expr(3));
  EXPECT_EQ(1 * kM + 0, kM);
  const std::vector<std::string> names = {"m", "n"};
  EXPECT_EQ(((kM - (kN - 1)) * ceilDiv(kM + 1, 8) < 4 || kN).text(names),
            "(m - (n - 1)) * ceildiv(m + 1, 8) < 4 or n");
}

TEST(Binding, TakesASizeFromItsFirstDimensionAndChecksTheRest) {
  const Bundle bundle = {
      .sizes = {"m"},
      .arguments = {{"a", ElementType::F32, {kM * 2, kM}}, {"b", ElementType::F32, {kM}}}};
  EXPECT_THAT(*bindSizes(bundle, std::vector<Shape>{{6, 3}, {3}}), ElementsAre(3));
  EXPECT_THAT(bindSizes(bundle, std::vector<Shape>{{6, 3}, {4}}),
              IsRefusedWith("argument 1 has the shape (4), but must be [m]xf32, with m = 3"));
  EXPECT_THAT(bindSizes(bundle, std::vector<Shape>{{5, 3}, {3}}), IsRefusedWith("argument 0"));
  EXPECT_THAT(bindSizes(bundle, std::vector<Shape>{{6}, {3}}), IsRefusedWith("argument 0"));
  EXPECT_THAT(bindSizes(bundle, std::vector<Shape>{{6, 3}}), IsRefusedWith("takes 2 arguments"));
}

TEST(Binding, ReportsABrokenRequirement) {
  EXPECT_THAT(bindSizes(sampleBundle(), std::vector<Shape>{{1001, 6}, {6, 3}}),
              IsRefusedWith("m must be at most 1000, with m = 1001"));
}

TEST(Binding, TakesTheFirstVariantAndSkipsGuardedAndEmptyLaunches) {
  const Bundle bundle = sampleBundle();
  const auto symbols = [&](int64_t m) {
    std::vector<std::string> names;
    const auto launches = launchesFor(bundle, std::array{m});
    for (const Launch* launch : *launches) names.push_back(launch->symbol);
    return names;
  };
  EXPECT_THAT(symbols(0), ElementsAre());
  EXPECT_THAT(symbols(8), ElementsAre("split"));
  EXPECT_THAT(symbols(9), ElementsAre("tiled", "edge"));
  EXPECT_THAT(symbols(32), ElementsAre("tiled"));
}

TEST(Binding, CountsAPackedLayoutsPadding) {
  EXPECT_EQ(bytesOf(sampleBundle().arguments[1], std::array<int64_t, 1>{1}), 6 * 4 * 2);
}

class Stored : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(saveBundle(sampleBundle(), folder)); }

  Result<Bundle> loadEdited(std::string_view from, std::string_view to) const {
    std::string manifest = manifestOf(sampleBundle());
    manifest.replace(manifest.find(from), from.size(), to);
    LW_TRY(writeFile(folder / kManifestName, manifest));
    return loadBundle(folder);
  }

  TemporaryFolder parent;
  fs::path folder = parent.path / "new" / "bundle/";
};

TEST_F(Stored, LoadsAsItWasSaved) { EXPECT_TRUE(loadBundle(folder) == sampleBundle()); }

TEST_F(Stored, UsesZlibsChecksum) { EXPECT_EQ(Fingerprint::of("123456789").crc32, 0xcbf43926); }

TEST_F(Stored, IgnoresUnknownKeysAndAByteOrderMark) {
  EXPECT_TRUE(loadEdited("{", "\xef\xbb\xbf{\"added\": [1],\r\n") == sampleBundle());
}

TEST_F(Stored, NamesWhatIsWrongWithAManifest) {
  EXPECT_THAT(loadEdited("\"version\": 1", "\"version\": 3"), IsRefusedWith("up to version 2"));
  EXPECT_THAT(loadEdited("lanewise-bundle", "web-app"), IsRefusedWith("not the manifest of"));
  EXPECT_THAT(loadEdited("\"f32\"", "\"f31\""), IsRefusedWith("results[0].type is an unknown"));
  EXPECT_THAT(loadEdited("\"symbol\"", "\"name\""),
              IsRefusedWith("variants[0].launches[0].symbol is missing"));
  EXPECT_THAT(loadEdited("[\"m\", 4, 1]", "[\"n\", 4, 1]"), IsRefusedWith("unknown size 'n'"));
  EXPECT_THAT(loadEdited("[64, 1, 1]", "[64, 1]"), IsRefusedWith("block must have 3 items"));
  EXPECT_THAT(loadEdited("[64, 1, 1]", "[64, 64, 1]"), IsRefusedWith("from 1 to 1024 lanes"));
  EXPECT_THAT(loadEdited("\"index\": 0", "\"index\": 2"),
              IsRefusedWith("buffer that does not exist"));
  EXPECT_THAT(loadEdited("\"module\": 0", "\"module\": 1"), IsRefusedWith("module that does not"));
  EXPECT_THAT(loadEdited("scale.bin", "../scale.bin"), IsRefusedWith("not a plain file name"));
  EXPECT_THAT(loadEdited("}", ""), IsRefusedWith("malformed JSON"));
}

TEST_F(Stored, RefusesAnExpressionThatWouldOverflowTheStack) {
  std::string deep;
  for (int i = 0; i < 20'000; ++i) deep += "[\"+\", 1, ";
  EXPECT_THAT(loadEdited("\"guard\": 1", "\"guard\": " + deep + "1" + std::string(20'000, ']')),
              IsRefusedWith("nested too deeply"));
}

TEST_F(Stored, RefusesDamagedCodeButNeedsNoFileMeantForPeople) {
  fs::remove(folder / "kernels.s");
  fs::remove(folder / kSourceName);
  EXPECT_TRUE(loadBundle(folder));
  ASSERT_TRUE(writeFile(folder / "kernels.hsaco", std::string("\177ELF\0coda", 9)));
  EXPECT_THAT(loadBundle(folder), IsRefusedWith("kernels.hsaco' is damaged"));
}

TEST_F(Stored, SavingAgainDropsOnlyTheOldBundlesFiles) {
  ASSERT_TRUE(writeFile(folder / "notes.txt", "mine"));
  Bundle next = sampleBundle();
  next.extras.clear();
  ASSERT_TRUE(saveBundle(next, folder));
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  EXPECT_THAT(names, ElementsAre("kernels.hsaco", "manifest.json", "notes.txt", "scale.bin",
                                 "source.mlir"));
}

TEST_F(Stored, NeverOverwritesAnUnrelatedFile) {
  ASSERT_TRUE(writeFile(parent.path / kManifestName, R"({"name": "a web app"})"));
  EXPECT_THAT(saveBundle(sampleBundle(), parent.path), IsRefusedWith("unrelated 'manifest.json'"));
  EXPECT_EQ(readFile(parent.path / kManifestName), R"({"name": "a web app"})");
  EXPECT_FALSE(fs::exists(parent.path / "kernels.hsaco"));
  EXPECT_THAT(saveBundle(sampleBundle(), parent.path / kManifestName), IsRefusedWith("a file has"));
}

TEST(Files, WritingFollowsALinkAndKeepsPermissions) {
  const TemporaryFolder folder;
  const fs::perms privately = fs::perms::owner_read | fs::perms::owner_write;
  ASSERT_TRUE(writeFile(folder.path / "real", "old"));
  fs::permissions(folder.path / "real", privately);
  fs::create_symlink("real", folder.path / "link");
  ASSERT_TRUE(writeFile(folder.path / "link", "new"));
  EXPECT_EQ(readFile(folder.path / "real"), "new");
  EXPECT_EQ(fs::status(folder.path / "real").permissions(), privately);
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_THAT(readFile(folder.path / "none"), IsRefusedWith("none': No such file"));
  EXPECT_THAT(readFile(folder.path), IsRefusedWith("Is a directory"));
  EXPECT_THAT(writeFile(folder.path / "none" / "file", ""), IsRefusedWith("file': No such file"));
  EXPECT_TRUE(fs::is_empty(folder.path));
}

}  // namespace
}  // namespace lanewise
