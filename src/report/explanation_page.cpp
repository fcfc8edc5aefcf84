#include "report/explanation_page.h"

#include <fmt/ranges.h>

#include "index/mapped_tensor.h"
#include "kernels/gemm/scheduling/layouts.h"
#include "report/layout_pictures.h"
#include "support/arithmetic.h"
#include "target/warpgroup.h"

namespace lanewise {
namespace {

constexpr int kPageWidth = 1160;

constexpr std::string_view kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 1160px; margin: 2em auto; padding: 0 1em }
h2 { border-top: 2px solid #ddd; margin-top: 1.5em; padding-top: 1em }
summary { font-size: 1.15em; font-weight: bold; margin-top: 1em; cursor: pointer }
svg { display: block; max-width: 100%; height: auto; margin: 0.8em 0 }
code, pre { font: 12px/1.5 "DejaVu Sans Mono", Menlo, monospace }
pre { background: #f6f6f6; padding: 1em; overflow-x: auto }
)";

std::string paragraph(std::string_view text) {
  return fmt::format("<p>{}</p>\n", escapeMarkup(text));
}

std::string figure(const Picture& picture, const TileLayout& layout) {
  return fmt::format("{}<code>{}</code>\n", picture.svg(), escapeMarkup(layout.text()));
}

std::string section(std::string_view title, std::string_view contents) {
  return fmt::format("<details open><summary>{}</summary>\n{}</details>\n", escapeMarkup(title),
                     contents);
}

Picture drawWorkgroups(const gemm::Problem& problem, const gemm::Schedule& schedule) {
  constexpr int64_t kMost = 32;
  const int64_t rows = ceilDiv(problem.expected.m, schedule.tile.m);
  const int64_t columns = ceilDiv(problem.expected.n, schedule.tile.n);
  const CellGrid grid = {
      .title = fmt::format("Result: {} x {}", problem.expected.m, problem.expected.n),
      .subtitle = fmt::format("{} x {} tiles{}", rows, columns,
                              std::max(rows, columns) > kMost ? ", the first shown" : ""),
      .rows = static_cast<int>(std::min(rows, kMost)),
      .columns = static_cast<int>(std::min(columns, kMost)),
      .cellWidth = 11,
      .cellHeight = 11};
  return drawGrid(grid, [&](int row, int column) {
    const bool padded = (row + 1) * int64_t{schedule.tile.m} > problem.expected.m ||
                        (column + 1) * int64_t{schedule.tile.n} > problem.expected.n;
    return Cell{row + column == 0 ? "#4a80d0"
                : padded          ? "#f5d9a8"
                                  : "#c9daf3",
                "", "",
                fmt::format("from [{}, {}]{}", row * schedule.tile.m, column * schedule.tile.n,
                            padded ? ", padded" : "")};
  });
}

Picture drawWaves(const TileLayout& accumulator, const gemm::Plan& plan) {
  // A cell is an instruction's worth, or less where two waves meet within that.
  PerAxis<int> step;
  for (const Axis axis : kRowAxes) {
    step[axis] = plan.operands[axis].instructionRows;
    for (const Point basis : accumulator.linear[Dim::Wave]) {
      if (basis[axis] != 0) step[axis] = std::min<int>(step[axis], powerOfTwoFactor(basis[axis]));
    }
  }
  const Subspace held = accumulator.linear.image();
  const CellGrid grid = {
      .title =
          fmt::format("Tile: {} x {}", accumulator.extent(Axis::M), accumulator.extent(Axis::N)),
      .subtitle = fmt::format("the {}wave that holds each {} x {}",
                              accumulator.extent(Axis::K) > 1 ? "first " : "", step.m, step.n),
      .rows = accumulator.extent(Axis::M) / step.m,
      .columns = accumulator.extent(Axis::N) / step.n,
      .cellWidth = 22,
      .cellHeight = 20,
      .rowStep = step.m,
      .columnStep = step.n};
  return drawGrid(grid, [&](int row, int column) {
    const Point element = accumulator.split({.m = row * step.m, .n = column * step.n}).second;
    const int wave = held.solve(element).value_or(Point())[Dim::Wave];
    return Cell{colourOf(wave * 5 % 16 + 16), std::to_string(wave), "",
                fmt::format("wave {}", wave)};
  });
}

std::string hierarchySection(const gemm::KernelReport& kernel, const gemm::KernelLayouts& layouts) {
  const auto& [schedule, plan, estimate] = kernel.candidates.front();
  const Instruction& instruction = *plan.instruction;
  const std::string words = fmt::format(
      "Each of {} workgroups computes a {} x {} tile, taking {} of k a step. Its {} waves stand {} "
      "x {} x {} along m, n "
      "and k, and each covers its share with {} x {} of {} ({} x {} x {}).",
      estimate.workgroups, schedule.tile.m, schedule.tile.n, schedule.tile.k, schedule.waveCount(),
      schedule.waves.m, schedule.waves.n, schedule.waves.k, plan.operands.m.repeats,
      plan.operands.n.repeats, instruction.mnemonic, instruction.m(), instruction.n(),
      instruction.k());
  const std::array pictures = {drawWorkgroups(kernel.problem, schedule),
                               drawWaves(layouts.accumulator, plan)};
  const Picture lanes = drawRegisters("Accumulator: the lane that holds each element",
                                      layouts.accumulator.linear, Dim::M, Dim::N);
  return section("Tiles", paragraph(words) + flow(pictures, kPageWidth).svg() +
                              figure(lanes, layouts.accumulator));
}

/// An operand of a `wgmma`, which no lane reads.
std::string inPlaceSection(Axis axis, const gemm::Facts& facts, const gemm::Candidate& chosen,
                           const OperandLayouts& layouts) {
  const int bits = chosen.plan.operands[axis].elementBits;
  TileLayout storage = stagingInPlace(layouts.loaded, bits, facts.architecture).storage;
  std::string html;
  if (chosen.schedule.path(axis) == Path::Tensor) {
    const MappedTensor view =
        mappedTensorOf(*facts.operands[axis].main, axis, facts.problem.extents).value();
    storage = SwizzledTile::of(layouts.loaded, view.inner, view.outer, bits / 8).storage;
    html = paragraph("The copy unit brings each tile into LDS, where the instruction reads it.");
  } else {
    html = figure(
        drawRegisters(
            "Taken to LDS, where the instruction reads it: the lane that brings each element",
            layouts.loaded.linear, dimOf(axis), Dim::K),
        layouts.loaded);
  }
  html += figure(drawStorage("In LDS: the bank that holds each element", storage.linear,
                             dimOf(axis), Dim::K, bits, facts.architecture.ldsReads.bytes16.banks),
                 storage);
  return section(axis == Axis::M ? "Left operand" : "Right operand", html);
}

std::string operandSection(Axis axis, const gemm::Candidate& chosen, const OperandLayouts& layouts,
                           const Architecture& architecture) {
  const Dim rows = dimOf(axis);
  const Path path = chosen.schedule.path(axis);
  const int bits = chosen.plan.operands[axis].elementBits;
  std::string html;
  if (path == Path::Registers) {
    html = paragraph("Each wave loads its own fragments from global memory, with no LDS.");
  } else {
    const Staging staging = stagingOf(layouts, bits, architecture, path == Path::Async);
    const int banks =
        architecture.ldsReads[static_cast<int>(staging.read.vector.size()) * bits / 8].banks;
    const char* loading = path == Path::Async
                              ? "Copied into LDS: the lane that asks for each element"
                              : "Loaded from global memory: the lane that holds each element";
    html = figure(drawRegisters(loading, layouts.loaded.linear, rows, Dim::K), layouts.loaded);
    html += figure(drawStorage("In LDS: the bank that holds each element", staging.storage.linear,
                               rows, Dim::K, bits, banks),
                   staging.storage);
    std::vector<Picture> accesses;
    if (path == Path::Lds)
      accesses.push_back(drawBanks("LDS write: the lane at each bank", staging.write,
                                   architecture.ldsWrites, bits));
    accesses.push_back(
        drawBanks("LDS read: the lane at each bank", staging.read, architecture.ldsReads, bits));
    html += flow(accesses, kPageWidth + 20).svg();
  }
  html += figure(drawRegisters("Fragments: the lane that holds each element",
                               layouts.fragments.linear, rows, Dim::K),
                 layouts.fragments);
  return section(axis == Axis::M ? "Left operand" : "Right operand", html);
}

std::string kernelSection(const gemm::KernelReport& kernel, const Target& target) {
  std::string html = fmt::format("<h2>{}</h2>\n", escapeMarkup(kernel.symbol));
  if (!kernel.guard.empty()) html += paragraph(fmt::format("It runs when {}.", kernel.guard));
  if (kernel.candidates.empty() || !kernel.candidates.front().plan.instruction) {
    return html + paragraph("An elementwise kernel, with no matrix instructions.");
  }
  const gemm::Candidate& chosen = kernel.candidates.front();
  const gemm::Facts facts(kernel.problem, target, chosen.schedule.vectorBytes);
  const gemm::KernelLayouts layouts = layoutsOf(facts, chosen.schedule, chosen.plan);
  html += hierarchySection(kernel, layouts);
  for (const Axis rows : kRowAxes) {
    html += chosen.plan.readsLds()
                ? inPlaceSection(rows, facts, chosen, layouts.operands[rows])
                : operandSection(rows, chosen, layouts.operands[rows], *target.architecture);
  }
  return html;
}

}  // namespace

std::string explanationPage(const Compilation& compilation, const Target& target) {
  const std::string title = escapeMarkup(
      fmt::format("{} on {} ({})", compilation.bundle.name, target.chip->name, target.id()));
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n"
      "<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n<pre>{2}</pre>\n",
      title, kStyle, escapeMarkup(explanationText(compilation)));
  html += paragraph(
      "Point at a cell below for more. Under each picture are the bases of its whole layout.");
  for (const gemm::KernelReport& kernel : compilation.kernels)
    html += kernelSection(kernel, target);
  return html + "</html>\n";
}

}  // namespace lanewise
