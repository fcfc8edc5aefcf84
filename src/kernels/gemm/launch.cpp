#include "kernels/gemm/launch.h"

namespace lanewise::gemm {
namespace {

void noteTypes(KernelReport& report) {
  const Candidate& chosen = report.candidates.front();
  const Instruction* instruction = chosen.plan.instruction;
  if (!instruction) return;
  const ElementType lhs = report.problem.operand(Axis::M).type;
  const ElementType rhs = report.problem.operand(Axis::N).type;
  if (instruction->signature == Signature::Fma) {
    report.notes.push_back(fmt::format(
        "no matrix instruction multiplies {} by {} into {} exactly, so this is a tiled FMA kernel",
        nameOf(lhs), nameOf(rhs), nameOf(instruction->result().type)));
  }
  for (const Operand& operand : report.problem.operands) {
    const ElementType taken =
        instruction->operandFor(operand.rows, chosen.schedule.swapOperands).type;
    const std::string_view name = nameOfOperand(operand.rows);
    if (operand.codes && operand.codes->decodedTo && taken != ElementType::E2M1 &&
        operand.codes->decoding.encoding != Encoding::Halved) {
      const Path path = chosen.schedule.path(operand.rows);
      report.notes.push_back(fmt::format(
          "the {} is {}-bit {} codes, which are decoded a word at a time, {}", name,
          bitsOf(operand.codes->decoding.codes), nameOf(operand.codes->decoding.encoding),
          path == Path::Registers ? "in the registers that load them"
          : path == Path::Lds     ? "on their way into LDS"
                                  : "on their way out of LDS"));
    } else if (bitsOf(operand.type) != bitsOf(taken)) {
      report.notes.push_back(fmt::format("the {} is widened, exactly, from {} to {}", name,
                                         nameOf(operand.type), nameOf(taken)));
    }
  }
  if (chosen.plan.scalesInInstruction)
    report.notes.emplace_back("the instruction applies the scales");
  if (chosen.plan.addsScaledSums()) {
    report.notes.push_back(fmt::format(
        "each sum of {} products takes the scales, which moves roundings (not with --strict)",
        chosen.plan.scaleUnit));
  }
  if (!instruction->caveat.empty()) {
    report.notes.push_back(
        fmt::format("{} was asked for: {}", instruction->mnemonic, instruction->caveat));
  }
}

}  // namespace

Expr liesIn(std::span<const SizeBox> boxes, const Problem& problem, const KernelCall& call) {
  // Halving keeps the expression shallow, as a manifest needs it.
  if (const size_t half = boxes.size() / 2; half > 0)
    return liesIn(boxes.first(half), problem, call) || liesIn(boxes.subspan(half), problem, call);
  Expr holds = 1;
  for (const Axis axis : kAxes) {
    const Expr extent = call.hostValue(problem.extents[axis]);
    const auto [least, most] = boxes[0][axis];
    if (least > 0) holds = holds && extent >= least;
    if (most != Interval::kNoEnd) holds = holds && extent <= most;
  }
  return holds;
}

SizeBox rangeOf(const Problem& problem, const KernelCall& call, std::span<const Interval> ranges) {
  // No axis is longer, so an extent that reaches this comes from a size whose range has no end.
  constexpr int64_t kEndless = int64_t{1} << 31;
  std::vector<int64_t> least, most;
  for (const Interval& range : ranges) {
    least.push_back(range.least);
    most.push_back(range.most == Interval::kNoEnd ? kEndless * kEndless : range.most);
  }
  SizeBox box;
  for (const Axis axis : kAxes) {
    const Expr extent = call.hostValue(problem.extents[axis]);
    box[axis].least = std::clamp<int64_t>(extent.evaluate(least).value_or(0), 0, kEndless);
    if (const int64_t end = extent.evaluate(most).value_or(kEndless); end < kEndless)
      box[axis].most = end;
  }
  return box;
}

void describeLaunch(BuiltKernel<KernelReport>& built, const PendingKernel& kernel,
                    const Expr& guard, const Target& target) {
  noteTypes(built.report);
  const Problem& problem = built.report.problem;
  const Schedule& schedule = built.report.candidates.front().schedule;
  Expr tiles = 1;
  Expr points = 1;
  for (const Axis axis : {Axis::Batch, Axis::M, Axis::N}) {
    const Expr extent =
        kernel.hostValue(problem.extents[axis] * (axis == Axis::N ? problem.parts : 1));
    tiles = tiles * ceilDiv(extent, schedule.tile[axis]);
    points = points * extent;
  }
  const WorkMap<Expr>& map = built.report.workMap =
      workMapOf(problem, schedule, *target.chip, tiles, kernel.hostValue(problem.extents.k),
                [](const Expr& lhs, const Expr& rhs) { return floorDiv(lhs, rhs); });
  Launch& launch = built.launch = {
      .symbol = built.report.symbol,
      .guard = guard,
      .grid = {schedule.persistent > 0
                   ? min(tiles, int64_t{schedule.persistent} * target.chip->units)
                   : map.workgroups(),
               1, 1},
      .block = {static_cast<uint32_t>(schedule.waveCount() * target.architecture->waveSize), 1, 1},
      .ldsBytes = static_cast<uint32_t>(built.code.ldsBytes),
      .dynamicLdsBytes = static_cast<uint32_t>(built.code.dynamicLdsBytes),
      .schedule = schedule.fields(),
      .resources = built.code.resources};
  for (const Expr& size : kernel.sizes) launch.arguments.push_back(KernelArgument::scalar(size));
  for (const Operand& operand : problem.operands)
    launch.operandTypes.push_back(problem.storedType(operand.rows));
  if (const int unit = built.report.candidates.front().plan.scaleUnit; unit > 0) {
    launch.movedRoundings = kernel.movedRoundings.value_or(MovedRoundings());
    launch.movedRoundings->group = unit;
  }
  if (problem.multiplies())
    launch.multiplyAdds =
        kernel.multiplyAdds.value_or(points * kernel.hostValue(problem.extents.k));
  if (problem.folding.folds > 0) launch.treeWidth = schedule.tile.k;
  if (schedule.splitK == 1) return;
  // What the slices have folded meets as a further part.
  const int columns =
      schedule.tile.n + (problem.folding.isInLoop ? schedule.tile.n / problem.parts : 0);
  const int64_t tileBytes = int64_t{schedule.tile.m} * columns * bitsOf(problem.accumulator) / 8;
  built.scratch = {
      {"partial_sums", guard * map.cut * ((map.slices + (schedule.counters() - 1)) * tileBytes)},
      arrivalCounters(guard * map.cut * schedule.counters())};
}

}  // namespace lanewise::gemm
