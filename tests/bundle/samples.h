#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "bundle/bundle.h"

namespace lanewise {

MATCHER_P(IsRefusedWith, words, "") {
  if (arg) return false;
  *result_listener << arg.error().text();
  return arg.error().kind == ErrorKind::BadInput &&
         arg.error().text().find(words) != std::string::npos;
}

struct TemporaryFolder {
  std::filesystem::path path;

  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "lanewise-XXXXXX";
    path = mkdtemp(name.data());
  }
  ~TemporaryFolder() { std::filesystem::remove_all(path); }
};

/// Row-major tiles of 2x4 elements.
inline PackedLayout tiledLayout(std::vector<int64_t> shape) {
  const Expr row = PackedLayout::index(0);
  const Expr column = PackedLayout::index(1);
  const Expr columns = roundUp(PackedLayout::extent(1), 4);
  return {.type = ElementType::F16,
          .shape = std::move(shape),
          .description = "2x4",
          .padded = {roundUp(PackedLayout::extent(0), 2), columns},
          .offset = floorDiv(row, 2) * 2 * columns + (floorDiv(column, 4) * 2 + row % 2) * 4 +
                    column % 4};
}

/// An m x 6 by 6 x 3 product with a packed right side: split for m up to 8, and tiled above that.
inline Bundle sampleBundle() {
  using Argument = KernelArgument;
  const Expr m = Expr::variable(0);
  const Launch split = {
      .symbol = "split",
      .grid = {m, 4, 1},
      .block = {64, 1, 1},
      .arguments = {Argument::argument(0), Argument::scratch(0), Argument::scratch(1),
                    Argument::result(0), Argument::scalar(m * 2)},
      .schedule = {{"tile_n", "16"}, {"split_k", "4"}},
      .resources = {{"vgprs", 40}},
      .multiplyAdds = m * 18,
      .movedRoundings = MovedRoundings{{"%y"}, 128, 143, ElementType::BF16}};
  const Launch tiled = {.symbol = "tiled",
                        .grid = {ceilDiv(m, 16), 1, 1},
                        .arguments = {Argument::argument(1), Argument::constant(0)}};
  const Launch edge = {.symbol = "edge", .guard = m % 16 > 0, .arguments = {Argument::scratch(0)}};
  return {.name = "product",
          .target = "gfx942:xnack-",
          .chip = "mi300x",
          .compiler = "0.1.0",
          .options = {{"data-tiling", "rhs"}},
          .source = "func.func @product",
          .sizes = {"m"},
          .requirements = {{m <= 1000, "m must be at most 1000"}},
          .arguments = {{"a", ElementType::F16, {m, 6}},
                        {"b", ElementType::F16, {6, 3}, 16, tiledLayout({6, 3})}},
          .results = {{.name = "c", .type = ElementType::F32, .shape = {m, 3}, .mayAlias = 0}},
          .modules = {{"kernels.hsaco", std::string("\177ELF\0code", 9)}},
          .constants = {{"scale.bin", "1234"}},
          .variants = {{m <= 8, {{"partials", m * 100}, {"counters", m * 4, true}}, {split}},
                       {1, {{"edge", 64}}, {tiled, edge}}},
          .extras = {{"kernels.s", "s_endpgm"}}};
}

}  // namespace lanewise
