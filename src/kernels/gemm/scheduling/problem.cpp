#include "kernels/gemm/scheduling/problem.h"

#include <algorithm>

namespace lanewise::gemm {

bool Problem::hasScales() const {
  return std::ranges::any_of(operands, [](const Operand& each) { return each.scale.has_value(); });
}

bool Problem::mustScaleSums() const {
  return std::ranges::any_of(
      operands, [](const Operand& each) { return each.scale && each.scale->isRequired; });
}

ElementType Problem::storedType(Axis rows) const {
  const Operand& source = operand(rows);
  // No tensor has a type of four bits. An fp8 holds every E2M1.
  if (source.codes && source.codes->decoding.codes == ElementType::U4)
    return source.type == ElementType::E2M1 ? ElementType::F8E4M3FN : source.type;
  std::optional<ElementType> widest;
  for (const Transfer& read : source.reads) {
    // Scales and the like lack one of the two axes, unless it has only one point.
    const auto spans = [&](Axis axis) { return read.access.uses(axis) || expected[axis] == 1; };
    if (spans(rows) && spans(Axis::K) && (!widest || bitsOf(read.type) > bitsOf(*widest)))
      widest = read.type;
  }
  return widest && bitsOf(*widest) < bitsOf(source.type) ? *widest : source.type;
}

std::string Problem::text() const {
  std::string text;
  for (const Axis axis : kAxes) {
    text += fmt::format("{} = {} ({}); ", nameOf(axis), extents[axis].text(), expected[axis]);
  }
  const auto add = [&](std::string_view verb, const std::vector<Transfer>& transfers) {
    for (const Transfer& transfer : transfers) {
      text += fmt::format("{} {} at {}; ", verb, nameOf(transfer.type), transfer.access.text());
    }
  };
  for (const Operand& operand : operands) {
    add("read", operand.reads);
    text += fmt::format("{} ops give {}; ", operand.ops, nameOf(operand.type));
    if (operand.scale) text += fmt::format("scaled every {}; ", operand.scale->group);
  }
  if (skipsBatches) text += "skips batches; ";
  add("read", epilogue.reads);
  add("write", writes);
  if (parts > 1) text += fmt::format("{} parts; ", parts);
  if (columnGrain > 0) text += fmt::format("grain {}; ", columnGrain);
  return text + fmt::format("{} ops on {}", epilogue.arithmetic, nameOf(accumulator));
}

}  // namespace lanewise::gemm
