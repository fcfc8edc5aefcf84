#include <fmt/ranges.h>

#include "report/lane_map.h"
#include "report/picture.h"

namespace lanewise {
namespace {

/// The slots that hold each element: more than one where lanes repeat it.
class Holders {
 public:
  explicit Holders(const OperandMap& operand)
      : rows(operand.layout.extent(operand.rows)),
        columns(operand.layout.extent(operand.columns) / operand.columnStep),
        slots_(static_cast<size_t>(rows) * columns) {
    for (const Slot& slot : operand.slots()) {
      slots_[slot.row * columns + slot.column / operand.columnStep].push_back(slot);
    }
  }

  [[nodiscard]] const std::vector<Slot>& at(int row, int column) const {
    return slots_[row * columns + column];
  }

  const int rows, columns;

 private:
  std::vector<std::vector<Slot>> slots_;
};

/// `v1`, or `v1.2` for the third of the elements that share register 1.
std::string registerOf(const OperandMap& operand, const Slot& slot) {
  if (operand.strideBits >= 32) return fmt::format("v{}", slot.word);
  return fmt::format("v{}.{}", slot.word, slot.bitOffset / operand.strideBits);
}

std::string titleOf(const OperandMap& operand) {
  return fmt::format("{}[{}, {}]: {} bits {}", operand.name, nameOf(operand.rows),
                     nameOf(operand.columns), operand.bits,
                     operand.columnStep == 1 ? "each"
                     : operand.columnStep == 4
                         ? "for each four columns"
                         : fmt::format("for each {} columns", operand.columnStep));
}

std::string tableOf(const OperandMap& operand) {
  const Holders holders(operand);
  std::string text = fmt::format("\n{}\n{}\n", titleOf(operand), operand.layout.text());
  if (const std::vector<Slot>& copies = holders.at(0, 0); copies.size() > 1) {
    text += fmt::format("Lane l + {} repeats lane l.\n", copies[1].lane);
  }
  const int width = operand.strideBits >= 32 ? 7 : 8;
  const int perBlock = holders.columns <= 16 && width == 7 ? 16 : 8;
  for (int first = 0; first < holders.columns; first += perBlock) {
    const int last = std::min(first + perBlock, holders.columns);
    text += "\n   ";
    for (int column = first; column < last; ++column)
      text += fmt::format("{:>{}}", column * operand.columnStep, width);
    for (int row = 0; row < holders.rows; ++row) {
      text += fmt::format("\n{:3}", row);
      for (int column = first; column < last; ++column) {
        const Slot& slot = holders.at(row, column).front();
        text += fmt::format("{:>{}}", fmt::format("{}:{}", slot.lane, registerOf(operand, slot)),
                            width);
      }
    }
    text += "\n";
  }
  return text;
}

Picture pictureOf(const OperandMap& operand) {
  const Holders holders(operand);
  const bool repeated = holders.at(0, 0).size() > 1;
  const CellGrid grid = {.title = titleOf(operand),
                         .subtitle = operand.layout.text(),
                         .rows = holders.rows,
                         .columns = holders.columns,
                         .cellWidth = repeated ? 34 : 26,
                         .columnStep = operand.columnStep};
  return drawGrid(grid, [&](int row, int column) {
    std::vector<int> lanes;
    for (const Slot& slot : holders.at(row, column)) lanes.push_back(slot.lane);
    const Slot& slot = holders.at(row, column).front();
    const std::string label = fmt::to_string(fmt::join(lanes, ","));
    return Cell{colourOf(slot.lane), label, registerOf(operand, slot),
                fmt::format("{}[{}, {}]: lane {}, register {}, bits {} to {}", operand.name,
                            slot.row, slot.column, label, slot.word, slot.bitOffset,
                            slot.bitOffset + operand.bits - 1)};
  });
}

}  // namespace

std::string laneMapTable(const LaneMap& map) {
  std::string text = fmt::format(
      "{}: D = A x B + C with m = {}, n = {}, k = {}\n"
      "A cell is lane:register, and then the element's place in that register.\n",
      map.mnemonic, map.m, map.n, map.k);
  for (const OperandMap& operand : map.operands) text += tableOf(operand);
  return text;
}

std::string laneMapTsv(const LaneMap& map) {
  std::string text = "operand\tlane\tregister\tbit_offset\tbit_width\trow\tcolumn\n";
  for (const OperandMap& operand : map.operands) {
    for (const Slot& slot : operand.slots()) {
      text += fmt::format("{}\t{}\t{}\t{}\t{}\t{}\t{}\n", operand.name, slot.lane, slot.word,
                          slot.bitOffset, operand.bits, slot.row, slot.column);
    }
  }
  return text;
}

std::string laneMapSvg(const LaneMap& map) {
  constexpr int kWidth = 1450;
  Picture heading =
      drawGrid({.title = map.mnemonic,
                .subtitle = "Each cell shows the lane that holds it, over the register."},
               {});
  heading.height = 30;
  std::vector<Picture> operands;
  operands.reserve(map.operands.size());
  for (const OperandMap& operand : map.operands) operands.push_back(pictureOf(operand));
  return flow(std::array{heading, flow(operands, kWidth)}, 0).svg();
}

}  // namespace lanewise
