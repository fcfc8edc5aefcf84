// Tensors past 2 GiB and 2^31 elements. The emulator's memory costs nothing until it is touched, so
// only the workgroups around each boundary are run, and only the rows there are filled in.
#include <gtest/gtest.h>

#include <set>

#include "compiler/compiler.h"
#include "emulator/emulator.h"
#include "frontend/import/shorthand.h"
#include "runtime/executable.h"
#include "runtime/tensor.h"
#include "support/encoding.h"
#include "support/files.h"

namespace lanewise {
namespace {

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().text());
  return detail::unwrap(std::move(result));
}

/// A product with a tall left operand, and a right one that is stored N by K.
struct Tall {
  std::string source;
  int64_t m, n, k;
  bool lhsByColumns = false;
};

/// Small and whole, so that sums are exact, and different in rows a power of two apart.
double valueAt(int64_t row, int64_t k) {
  return static_cast<double>((row % 251 + 3) * (k % 241 + 5) % 257 % 3 - 1);
}

class TallRun {
 public:
  TallRun(const Tall& problem, std::string_view targetName) : problem_(problem) {
    CompileOptions options = {.target = must(parseTarget(targetName)),
                              .gemm = {.dataTiling = gemm::DataTiling::Off}};
    // So that workgroup w computes the w-th tile of rows.
    must(options.gemm.constraints.set(
        fmt::format("tile_n={} split_k=1 dies=1 persistent=off", problem.n)));
    bundle_ = must(compile(problem.source, "tall", options)).bundle;
    sizes_.assign(bundle_.sizes.size(), problem.m);
    const Fields& schedule = must(launchesFor(bundle_, sizes_)).at(0)->schedule;
    tileRows_ = std::stoi(std::map(schedule.begin(), schedule.end()).at("tile_m"));
    emulator_ = must(makeEmulator(options.target));
    for (const TensorSpec& spec :
         {bundle_.arguments[0], bundle_.arguments[1], bundle_.results[0]}) {
      buffers_.push_back(must(emulator_->allocate(must(bytesOf(spec, sizes_)), spec.name)));
    }
  }

  void expectRight() {
    const std::vector<uint64_t> tiles = tilesAtBoundaries();
    for (const int64_t row : rowsAtBoundaries()) uploadRow(0, row, problem_.lhsByColumns);
    for (int64_t row = 0; row < problem_.n; ++row) uploadRow(1, row, false);
    emulator_->options().selectWorkgroups = [&](const LaunchRecord&) { return std::vector(tiles); };
    const std::span buffers(buffers_);
    must(must(Executable::load(*emulator_, bundle_))
             ->launch({sizes_, buffers.first(2), buffers.last(1)}));
    for (const int64_t row : rowsAtBoundaries()) expectRow(row);
  }

 private:
  [[nodiscard]] std::set<int64_t> rowsAtBoundaries() const {
    std::set<int64_t> rows = {0, problem_.m - 1};
    for (const int64_t rowBytes : {problem_.k * bytesOf(bundle_.arguments[0].type),
                                   problem_.n * bytesOf(bundle_.results[0].type)}) {
      for (const int bit : {31, 32, 33}) {
        const int64_t row = (int64_t{1} << bit) / rowBytes;
        if (row + 1 < problem_.m) rows.insert({row - 1, row, row + 1});
      }
    }
    return rows;
  }

  [[nodiscard]] std::vector<uint64_t> tilesAtBoundaries() const {
    std::set<uint64_t> tiles;
    for (const int64_t row : rowsAtBoundaries()) tiles.insert(row / tileRows_);
    return {tiles.begin(), tiles.end()};
  }

  void uploadRow(int argument, int64_t row, bool byColumns) {
    Tensor values = must(Tensor::zeros(bundle_.arguments[argument].type, {problem_.k}));
    const int bytes = bytesOf(values.type);
    for (int64_t k = 0; k < problem_.k; ++k) values.set(k, valueAt(row, k));
    const int64_t run = byColumns ? 1 : problem_.k;
    for (int64_t k = 0; k < problem_.k; k += run) {
      const int64_t position = byColumns ? k * problem_.m + row : row * problem_.k;
      must(emulator_->upload(buffers_[argument] + position * bytes,
                             std::span(values.data).subspan(k * bytes, run * bytes)));
    }
  }

  void expectRow(int64_t row) {
    Tensor actual = must(Tensor::zeros(bundle_.results[0].type, {problem_.n}));
    must(emulator_->download(actual.data, buffers_[2] + row * actual.data.size()));
    for (int64_t column = 0; column < problem_.n; ++column) {
      double sum = 0;
      for (int64_t k = 0; k < problem_.k; ++k) sum += valueAt(row, k) * valueAt(column, k);
      ASSERT_EQ(actual.at(column), decodeBits(actual.type, encodeBits(actual.type, sum)))
          << "at " << row << ", " << column;
    }
  }

  Tall problem_;
  Bundle bundle_;
  std::vector<int64_t> sizes_;
  int tileRows_ = 0;
  std::unique_ptr<Emulator> emulator_;
  std::vector<DeviceAddress> buffers_;
};

std::string sourceOf(std::string size, std::string lhs = "mk") {
  return must(shorthandToMlir({.problem = std::move(size), .lhs = std::move(lhs), .rhs = "nk"}));
}

class Large : public testing::TestWithParam<const char*> {};

TEST_P(Large, AnOperandOfOver2To31Elements) {
  TallRun({must(readFile(CASES "/lhs_over_2g_elements.mlir")), 175'000, 16, 12'288}, GetParam())
      .expectRight();
}

TEST_P(Large, AnOperandWhoseStepsAlongKPass4GiB) {
  TallRun({sourceOf("9000001x16x300", "km"), 9'000'001, 16, 300, true}, GetParam()).expectRight();
}

TEST_P(Large, AResultOfOver2To31Elements) {
  TallRun({sourceOf("70000001x32x16"), 70'000'001, 32, 16}, GetParam()).expectRight();
}

TEST_P(Large, DynamicSizesThatTakeBothPastTheBoundaries) {
  TallRun({sourceOf("?x32x67"), 70'000'001, 32, 67}, GetParam()).expectRight();
  TallRun({sourceOf("?x16x300", "km"), 9'000'001, 16, 300, true}, GetParam()).expectRight();
}

INSTANTIATE_TEST_SUITE_P(Targets, Large, testing::Values("gfx90a", "gfx950", "gfx1201", "sm_80"),
                         [](const auto& target) { return target.param; });

}  // namespace
}  // namespace lanewise
