#include "kernels/gemm/kernel_set.h"

#include "kernels/gemm/build/build.h"
#include "schedule/tuning_store.h"

namespace lanewise::gemm {
namespace {

/// A remembered schedule that is no longer legal is passed over.
std::optional<Candidate> recall(const KernelReport& report, const Target& target,
                                const Options& options) {
  if (!report.problem.multiplies() || options.constraints != Constraints()) return std::nullopt;
  const std::optional<std::string> text =
      options.remembered ? options.remembered(report.key) : rememberedSchedule(report.key);
  return text ? candidateFor(report.problem, target, *text) : std::nullopt;
}

void putFirst(std::vector<Candidate>& ranked, const Candidate& first) {
  std::erase_if(ranked, [&](const Candidate& other) { return other.schedule == first.schedule; });
  ranked.insert(ranked.begin(), first);
}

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
  for (const auto& [name, type] : {std::pair("lhs", lhs), {"rhs", rhs}}) {
    if (bitsOf(type) == bitsOf(instruction->lhs().type)) continue;
    report.notes.push_back(fmt::format("the {} is widened, exactly, from {} to {}", name,
                                       nameOf(type), nameOf(instruction->lhs().type)));
  }
  if (!instruction->caveat.empty()) {
    report.notes.push_back(
        fmt::format("{} was asked for: {}", instruction->mnemonic, instruction->caveat));
  }
}

/// Fills in the launch and its scratch, from the report and the code.
void describeLaunch(BuiltKernel<KernelReport>& built, const PendingKernel& kernel,
                    const Expr& guard, const Target& target) {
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
      .grid = {map.workgroups(), 1, 1},
      .block = {static_cast<uint32_t>(schedule.waveCount() * target.architecture->waveSize), 1, 1},
      .ldsBytes = static_cast<uint32_t>(built.code.ldsBytes),
      .dynamicLdsBytes = static_cast<uint32_t>(built.code.dynamicLdsBytes),
      .schedule = schedule.fields(),
      .resources = built.code.resources};
  for (const Expr& size : kernel.sizes) launch.arguments.push_back(KernelArgument::scalar(size));
  for (const Operand& operand : problem.operands)
    launch.operandTypes.push_back(problem.storedType(operand.rows));
  if (problem.multiplies())
    launch.multiplyAdds =
        kernel.multiplyAdds.value_or(points * kernel.hostValue(problem.extents.k));
  if (schedule.splitK == 1) return;
  const int64_t tileBytes =
      int64_t{schedule.tile.m} * schedule.tile.n * bitsOf(problem.accumulator) / 8;
  built.scratch = {
      {"partial_sums", guard * map.cut * ((map.slices + (schedule.counters() - 1)) * tileBytes)},
      arrivalCounters(guard * map.cut * schedule.counters())};
}

}  // namespace

KernelSet::KernelSet(const PendingKernel& kernel, const Target& target, const Options& options)
    : target_(target), options_(options) {
  for (const Specialisation& special : specialise(kernel, target)) {
    members_.push_back({special,
                        {.symbol = mlir::SymbolTable::getSymbolName(special.kernel.function).str(),
                         .guard = special.purpose,
                         .problem = special.kernel.problem(),
                         .notes = special.kernel.notes}});
  }
}

Expr KernelSet::appliesWhen(const Member& member) const {
  const KernelReport& report = member.report;
  return member.condition && member.kernel.guardOf(assumptionsOf(
                                 report.problem, target_, report.candidates.front().schedule));
}

Status KernelSet::schedule() {
  for (Member& member : members_) {
    LW_TRY(schedule(member));
    if (appliesWhen(member) == 1) break;
  }
  return {};
}

Status KernelSet::schedule(Member& member) const {
  const PendingKernel& kernel = member.kernel;
  KernelReport& report = member.report;
  report.key = tuningKey(report.problem, kernel.constraints, *target_.chip);
  std::vector<Candidate>& ranked = report.candidates;
  ranked = LW_TRY(rankSchedules(report.problem, target_, kernel.constraints,
                                std::max(options_.candidates, kReserve)));
  if (const std::optional<Candidate> tuned = recall(report, target_, options_)) {
    putFirst(ranked, *tuned);
    report.notes.emplace_back("the schedule was found by `lanewise tune`");
  } else if (kernel.preferred && kernel.preferred->schedule != ranked.front().schedule) {
    putFirst(ranked, *kernel.preferred);
    report.notes.emplace_back(
        "the schedule is the one for plain weights, since no other is estimated clearly quicker");
  }
  return {};
}

Status KernelSet::generate(CodeGenerator generator) {
  Expr taken = 0;
  for (Member& member : members_) {
    // The schedule that replaces one that spills may assume more, and so leave sizes over.
    std::vector<Candidate>& ranked = member.report.candidates;
    if (ranked.empty()) LW_TRY(schedule(member));
    KernelCode code = LW_TRY(generateWithoutSpills(member, generator));
    ranked.resize(std::clamp<size_t>(options_.candidates, 1, ranked.size()));
    noteTypes(member.report);

    const Expr applies = appliesWhen(member);
    built_.push_back({member.report, std::move(code)});
    describeLaunch(built_.back(), member.kernel, equal(taken, 0) && applies, target_);
    if (applies == 1) break;
    taken = taken || applies;
  }
  return {};
}

Result<KernelCode> KernelSet::generateWithoutSpills(Member& member, CodeGenerator generator) {
  const PendingKernel& kernel = member.kernel;
  std::vector<Candidate>& ranked = member.report.candidates;
  const auto program = [&]() -> Result<mlir::OwningOpRef<mlir::func::FuncOp>> {
    mlir::OwningOpRef<mlir::func::FuncOp> function = kernel.copy("").function;
    LW_TRY(build(*function, ranked.front().schedule));
    return function;
  };
  Retreat retreat(member.report.problem, target_, kernel.constraints, kernel.isDynamic());
  const std::vector<Spill> earlier = spills_;
  for (;;) {
    const Schedule attempt = ranked.front().schedule;
    const std::optional<int> known = spilledBefore(earlier, attempt);
    KernelCode code;
    if (!known) {
      code = LW_TRY(generator(program));
      if (code.spills() == 0) return code;
      spills_.push_back({attempt, code.spills()});
    }
    const int lacking = known.value_or(code.spills());
    std::vector<Candidate> rest = retreat.from(ranked, lacking);
    member.report.notes.push_back(fmt::format(
        "a {}x{}x{} tile on {} waves spills {} registers{}, {}", attempt.tile.m, attempt.tile.n,
        attempt.tile.k, attempt.waveCount(), lacking, known ? " in a kernel for other sizes" : "",
        rest.empty() ? "but there is no other choice" : "so it was passed over"));
    if (rest.empty()) return known ? generator(program) : code;
    ranked = std::move(rest);
  }
}

}  // namespace lanewise::gemm
