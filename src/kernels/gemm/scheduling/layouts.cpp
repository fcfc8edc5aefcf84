#include "kernels/gemm/scheduling/layouts.h"

#include <algorithm>

#include "index/memory_order.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// One axis of a tile. Its bits are first numbered instruction, waves, repeats, and may then be
/// given other labels: any will do, so long as all who share the axis agree.
struct AxisBits {
  AxisBits(Dim dim, int instruction, int waveCount, int repeatCount) : dim(dim) {
    const int first = log2Of(instruction);
    const int second = first + log2Of(waveCount);
    waves = bitRange(dim, first, second);
    repeats = bitRange(dim, second, second + log2Of(powerOfTwoFactor(repeatCount)));
    order = bitRange(dim, 0, second + log2Of(powerOfTwoFactor(repeatCount)));
  }

  /// Puts `front` first, `run` bits of it at least if `spare` can make them up, and then `next`.
  void lead(const std::vector<Point>& front, std::span<const Point> spare, int run,
            const std::vector<Point>& next) {
    std::vector<Point> bits = front;
    append(bits, spare);
    bits.resize(std::min<size_t>(bits.size(), log2Of(run)));
    for (const std::vector<Point>& more :
         {next, front, std::vector<Point>(spare.begin(), spare.end()), order}) {
      for (const Point bit : more) {
        if (std::ranges::count(bits, bit) == 0) bits.push_back(bit);
      }
    }
    order = bits;
  }

  void addLabels(LinearLayout& labels) const {
    labels[dim].resize(order.size());
    for (size_t label = 0; label < order.size(); ++label) {
      labels[dim][log2Of(order[label][dim])] = Point::bit(dim, static_cast<int>(label));
    }
  }

  Dim dim;
  std::vector<Point> waves, repeats, order;
};

/// A sum ignores order, so a lane may take adjacent k's and read them all at once.
void leadWithRun(AxisBits& k, const Instruction& instruction, std::span<const Point> spare,
                 int run) {
  k.lead(basesAlong(instruction.rhs().layout[Dim::Register], Dim::K), spare, run,
         basesAlong(instruction.rhs().layout[Dim::Lane], Dim::K));
}

/// The instruction's layouts, in the problem's axes.
struct Oriented {
  PerAxis<LinearLayout> operands;
  LinearLayout result;
};

Oriented orient(const Instruction& instruction, bool swapped) {
  if (!swapped)
    return {{.m = instruction.lhs().layout, .n = instruction.rhs().layout},
            instruction.result().layout};
  const auto flip = [](const LinearLayout& layout) { return transpose(layout, Dim::M, Dim::N); };
  return {{.m = flip(instruction.rhs().layout), .n = flip(instruction.lhs().layout)},
          flip(instruction.result().layout)};
}

/// One slice of the scales that an instruction takes, from that of their operand.
LinearLayout scalesBeside(const LinearLayout& slice, const Instruction& instruction, bool swapped,
                          Axis rows) {
  LinearLayout scales = slice;
  std::vector<Point>& registers = scales[Dim::Register];
  registers.erase(
      registers.begin(),
      registers.begin() + instruction.operandFor(rows, swapped).layout.bits(Dim::Register));
  const std::vector<Point>& lanes = instruction.scaleFor(rows, swapped).layout[Dim::Lane];
  for (size_t bit = 0; bit < lanes.size(); ++bit) {
    if (lanes[bit][Dim::K] != 0) scales[Dim::Lane][bit] = lanes[bit];
  }
  for (const Dim in : kPositionDims) {
    for (Point& basis : scales[in])
      basis ^= Point(Dim::K, basis[Dim::K] ^ basis[Dim::K] / kScaleBlock);
  }
  return scales;
}

/// One slice of the scales that sums take: those of the rows that a lane has sums of.
LinearLayout scalesOver(LinearLayout sums, Axis rows) {
  const Dim other = dimOf(otherRows(rows));
  std::erase_if(sums[Dim::Register], [&](Point basis) { return basis[other] != 0; });
  for (const Dim in : {Dim::Lane, Dim::Wave}) {
    for (Point& basis : sums[in]) basis ^= Point(other, basis[other]);
  }
  return sums;
}

OperandLayouts scaleLayouts(const Facts& facts, const Schedule& schedule, const Plan& plan,
                            const KernelLayouts& others, Axis rows) {
  const int depth = schedule.tile.k / plan.scaleUnit;
  OperandLayouts scales;
  scales.slice = {plan.scalesInInstruction
                      ? scalesBeside(others.operands[rows].slice.linear, *plan.instruction,
                                     schedule.swapOperands, rows)
                      : scalesOver(others.accumulator.linear, rows),
                  others.operands[rows].slice.repeats};
  scales.fragments = scales.slice;
  append(scales.fragments.linear[Dim::Register],
         bitRange(Dim::K, log2Of(depth / plan.slices), log2Of(powerOfTwoFactor(depth))));
  scales.fragments.repeats.k = oddPart(depth);
  scales.loaded = scales.fragments;
  const ScalePlan& scale = plan.operands[rows].scale;
  if (scale.ldsBytes == 0) return scales;
  const Axis axis = facts.scales[rows].axis;
  Blocking blocking{.tile = {1, 1, 1, depth},
                    .axis = axis,
                    .span = scale.span,
                    .waveSize = facts.architecture.waveSize,
                    .waves = schedule.waveCount()};
  blocking.tile[rows] = schedule.tile[rows];
  const IndexForm order = IndexForm::quotient(axis) +
                          IndexForm::quotient(axis == rows ? Axis::K : rows) * blocking.tile[axis];
  scales.loaded = blockedLayout(blocking, order);
  return scales;
}

}  // namespace

LinearLayout sliceOf(const Instruction& instruction, bool swapped, Axis rows, int run) {
  AxisBits k(Dim::K, instruction.k(), 1,
             std::max(1, run / instruction.rhs().layout.size(Dim::Register)));
  if (bitsOf(instruction.lhs().type) == bitsOf(instruction.rhs().type))
    leadWithRun(k, instruction, k.repeats, run);
  LinearLayout slice = orient(instruction, swapped).operands[rows];
  append(slice[Dim::Register], k.repeats);
  LinearLayout labels =
      LinearLayout::identity(dimOf(rows), dimOf(rows), log2Of(slice.extent(dimOf(rows))));
  k.addLabels(labels);
  return compose(labels, slice);
}

KernelLayouts layoutsOf(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  const Instruction& instruction = *plan.instruction;
  const Oriented oriented = orient(instruction, schedule.swapOperands);
  const auto rowBits = [&](Axis rows) {
    const OperandPlan& operand = plan.operands[rows];
    return AxisBits(dimOf(rows), operand.instructionRows, schedule.waves[rows], operand.repeats);
  };
  AxisBits m = rowBits(Axis::M);
  AxisBits n = rowBits(Axis::N);
  AxisBits k(Dim::K, instruction.k(), schedule.waves.k, plan.instructionsPerSlice * plan.slices);
  const std::span<const Point> packed =
      std::span(k.repeats).first(log2Of(plan.instructionsPerSlice));

  if (plan.runAlongK > 0) {
    leadWithRun(k, instruction, packed, plan.runAlongK);
  } else {
    k.lead(bitRange(Dim::K, 0, log2Of(instruction.k())), packed, 1, {});
  }
  // As with k, a lane may take adjacent columns of the result, and store them all at once.
  if (plan.interleavesResult) {
    AxisBits& columns = facts.result.axis == Axis::M ? m : n;
    columns.lead(basesAlong(oriented.result[Dim::Register], columns.dim), columns.repeats,
                 facts.result.span, basesAlong(oriented.result[Dim::Lane], columns.dim));
  }
  LinearLayout labels;
  for (const AxisBits* bits : {&m, &n, &k}) bits->addLabels(labels);

  KernelLayouts layouts;
  for (const Axis rows : kRowAxes) {
    LinearLayout linear = oriented.operands[rows];
    append(linear[Dim::Register], packed);
    append(linear[Dim::Register], rows == Axis::M ? m.repeats : n.repeats);
    append(linear[Dim::Wave], rows == Axis::N ? n.waves : std::vector<Point>(n.waves.size()));
    append(linear[Dim::Wave], rows == Axis::M ? m.waves : std::vector<Point>(m.waves.size()));
    append(linear[Dim::Wave], k.waves);
    OperandLayouts& operand = layouts.operands[rows];
    operand.slice.linear = compose(labels, linear);
    operand.slice.repeats[rows] = oddPart(schedule.tile[rows]);
    append(linear[Dim::Register], std::span(k.repeats).subspan(packed.size()));
    operand.fragments = {compose(labels, linear), operand.slice.repeats};
    operand.fragments.repeats.k = oddPart(schedule.tile.k);

    const TensorOrder& stream = facts.operands[rows];
    Blocking blocking{.tile = schedule.tile,
                      .axis = stream.axis,
                      .span = plan.operands[rows].span,
                      .depth = plan.operands[rows].depth,
                      .waveSize = facts.architecture.waveSize,
                      .waves = schedule.waveCount()};
    blocking.tile[otherRows(rows)] = 1;
    operand.loaded =
        schedule.path(rows) == Path::Registers
            ? operand.fragments
            : blockedLayout(blocking, stream.main ? stream.main->access.offset : IndexForm());
  }

  LinearLayout result = oriented.result;
  for (const AxisBits* bits : {&n, &m}) {
    append(result[Dim::Register], bits->repeats);
    append(result[Dim::Wave], bits->waves);
  }
  const int waveBits = log2Of(schedule.waves.k);
  labels[Dim::K] = bitRange(Dim::K, waveBits, waveBits + log2Of(instruction.partialSums()));
  result = compose(labels, result);
  append(result[Dim::Wave], bitRange(Dim::K, 0, waveBits));
  layouts.nativeAccumulator = {result, {1, oddPart(schedule.tile.m), oddPart(schedule.tile.n), 1}};
  layouts.accumulator = layouts.nativeAccumulator;
  std::erase_if(layouts.accumulator.linear[Dim::Register],
                [](Point basis) { return basis[Dim::K] != 0; });
  for (const Axis rows : kRowAxes) {
    if (plan.operands[rows].scale.perSlice > 0)
      layouts.scales[rows] = scaleLayouts(facts, schedule, plan, layouts, rows);
  }
  return layouts;
}

}  // namespace lanewise::gemm
