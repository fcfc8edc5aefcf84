#include "kernels/gemm/kernel_set.h"

#include "kernels/gemm/build/build.h"
#include "kernels/gemm/dynamic/cover.h"
#include "kernels/gemm/launch.h"
#include "schedule/tuning_store.h"

namespace lanewise::gemm {
namespace {

/// The kernels that may divide a problem's sizes. Each takes about as long to compile as a static
/// product, and one that gathers its operands takes longer.
constexpr int kMostParts = 6, kMostGatheringParts = 3, kMostUnalignedParts = 3;

void putFirst(std::vector<Candidate>& ranked, const Candidate& first) {
  std::erase_if(ranked, [&](const Candidate& other) { return other.schedule == first.schedule; });
  ranked.insert(ranked.begin(), first);
}

}  // namespace

KernelSet::KernelSet(const PendingKernel& kernel, const Target& target, const Options& options)
    : target_(target), options_(options) {
  for (const Specialisation& special : specialise(kernel, target)) {
    tiers_.push_back({special,
                      {.symbol = mlir::SymbolTable::getSymbolName(special.kernel.function).str(),
                       .guard = special.purpose,
                       .problem = special.kernel.problem(),
                       .notes = special.kernel.notes}});
  }
}

Expr KernelSet::assumedBy(const Tier& tier, const Member& member) const {
  const KernelReport& report = member.report;
  return tier.condition && tier.kernel.guardOf(assumptionsOf(report.problem, target_,
                                                             report.candidates.front().schedule));
}

Expr KernelSet::appliesWhen(const Tier& tier, const Member& member) const {
  return liesIn(member.boxes, member.report.problem, tier.kernel) && assumedBy(tier, member);
}

Expr KernelSet::appliesWhen(const Tier& tier) const {
  const std::vector<Member>& members = *tier.members;
  const auto assumed = [&](const Member& member) { return assumedBy(tier, member); };
  if (tier.use == Specialisation::Use::Divided && !members.empty() &&
      llvm::all_equal(llvm::map_range(members, assumed)))
    return assumed(members[0]);
  Expr any = 0;
  for (const Member& member : members) any = any || appliesWhen(tier, member);
  return any;
}

Status KernelSet::schedule() {
  for (Tier& tier : tiers_) {
    LW_TRY(schedule(tier));
    if (appliesWhen(tier) == 1) break;
  }
  return {};
}

Status KernelSet::schedule(Tier& tier) const {
  if (tier.members) return {};
  tier.members =
      LW_TRY(tier.use == Specialisation::Use::Divided ? scheduleParts(tier) : scheduleOne(tier));
  for (Member& member : *tier.members) {
    std::string& guard = member.report.guard;
    const std::string sizes = boxesText(member.boxes);
    guard += (guard.empty() || sizes.empty() ? "" : " and ") + sizes;
  }
  return {};
}

// A remembered schedule that is no longer legal is passed over.
bool KernelSet::recall(Member& member, const Problem& problem, const std::string& key) const {
  if (!problem.multiplies() || options_.constraints != Constraints()) return false;
  const std::optional<std::string> text =
      options_.remembered ? options_.remembered(key) : rememberedSchedule(key);
  const std::optional<Candidate> tuned =
      text ? candidateFor(member.report.problem, target_, *text) : std::nullopt;
  if (!tuned) return false;
  putFirst(member.report.candidates, *tuned);
  member.report.notes.emplace_back("the schedule was found by `lanewise tune`");
  return true;
}

Result<std::vector<KernelSet::Member>> KernelSet::scheduleOne(const Tier& tier) const {
  const PendingKernel& kernel = tier.kernel;
  Member member{tier.blank, {tier.box}};
  KernelReport& report = member.report;
  report.key = tuningKey(report.problem, kernel.constraints, *target_.chip);
  if (Member trial = member;
      tier.use == Specialisation::Use::IfTuned && !recall(trial, report.problem, report.key))
    return std::vector<Member>();
  std::vector<Candidate>& ranked = report.candidates;
  ranked = LW_TRY(rankSchedules(report.problem, target_, kernel.constraints,
                                std::max(options_.candidates, kReserve)));
  if (!recall(member, report.problem, report.key) && kernel.preferred &&
      kernel.preferred->schedule != ranked.front().schedule) {
    putFirst(ranked, *kernel.preferred);
    report.notes.emplace_back(
        "the schedule is the one for plain weights, since no other is estimated clearly quicker");
  }
  return std::vector{member};
}

Result<std::vector<KernelSet::Member>> KernelSet::scheduleParts(const Tier& tier) const {
  const Constraints& constraints = tier.kernel.constraints;
  Problem problem = tier.blank.problem;
  const Facts facts(problem, target_, 16);
  const int most = constraints[Field::TileM]                                ? 1
                   : tier.isFallback                                        ? kMostUnalignedParts
                   : facts.operands.m.gathered || facts.operands.n.gathered ? kMostGatheringParts
                                                                            : kMostParts;
  const std::vector<RangePart> parts = LW_TRY(
      coverSizes(problem, target_, constraints, rangeOf(problem, tier.kernel, options_.ranges),
                 {most, std::max(options_.candidates, kReserve)}));
  const bool mayBeTuned = options_.remembered || hasTuningResults(target_.chip->name);
  std::vector<Member> members;
  for (const auto& [number, part] : llvm::enumerate(parts)) {
    Member& member = members.emplace_back(tier.blank, part.boxes);
    KernelReport& report = member.report;
    if (parts.size() > 1) report.symbol += fmt::format("_part{}", number);
    report.problem.expected = part.cellEnds[0];
    report.key = cellKey(report.problem, constraints, *target_.chip);
    report.candidates = part.candidates;
    // Another range, or another version, may have made a different cell the middle one.
    for (const PerAxis<int64_t>& end : part.cellEnds) {
      problem.expected = end;
      if (!mayBeTuned || recall(member, problem, cellKey(problem, constraints, *target_.chip)))
        break;
    }
  }
  return members;
}

Status KernelSet::generate(CodeGenerator generator) {
  Expr taken = 0;
  for (Tier& tier : tiers_) {
    // The schedule that replaces one that spills may assume more, and so leave sizes over.
    LW_TRY(schedule(tier));
    for (Member& member : *tier.members) {
      KernelReport& report = member.report;
      KernelCode code = LW_TRY(generateWithoutSpills(tier, report, generator));
      report.candidates.resize(
          std::clamp<size_t>(options_.candidates, 1, report.candidates.size()));
      built_.push_back({report, std::move(code)});
      describeLaunch(built_.back(), tier.kernel, equal(taken, 0) && appliesWhen(tier, member),
                     target_);
    }
    const Expr applies = appliesWhen(tier);
    if (applies == 1) break;
    taken = taken || applies;
  }
  return {};
}

Result<KernelCode> KernelSet::generateWithoutSpills(const Tier& tier, KernelReport& report,
                                                    CodeGenerator generator) {
  const PendingKernel& kernel = tier.kernel;
  std::vector<Candidate>& ranked = report.candidates;
  const auto program = [&]() -> Result<mlir::OwningOpRef<mlir::func::FuncOp>> {
    mlir::OwningOpRef<mlir::func::FuncOp> function = kernel.copy("").function;
    function->setName(report.symbol);
    if (kernel.isDynamic()) setExpected(lw::contractionOf(*function), report.problem.expected);
    LW_TRY(build(*function, ranked.front().schedule));
    return function;
  };
  // A part's runners-up were ranked over all its sizes, which makes them better than a smaller
  // tile.
  Retreat retreat(report.problem, target_, kernel.constraints,
                  kernel.isDynamic() && tier.use != Specialisation::Use::Divided);
  const std::vector<Spill> earlier = spills_;
  for (;;) {
    const Schedule attempt = ranked.front().schedule;
    const std::optional<int> known = spilledBefore(earlier, attempt);
    KernelCode code;
    if (!known) {
      code = LW_TRY(generator(program));
      if (code.spills() == 0) return code;
      if (attempt.persistent == 0) spills_.push_back({attempt, code.spills()});
    }
    const int lacking = known.value_or(code.spills());
    // The loop over tiles holds a few registers more, and gains less than any other change loses.
    if (attempt.persistent > 0 && !kernel.constraints[Field::Persistent]) {
      ranked.front().schedule.persistent = 0;
      continue;
    }
    std::vector<Candidate> rest = retreat.from(ranked, lacking);
    report.notes.push_back(fmt::format(
        "a {}x{}x{} tile on {} waves spills {} registers{}, {}", attempt.tile.m, attempt.tile.n,
        attempt.tile.k, attempt.waveCount(), lacking, known ? " in a kernel for other sizes" : "",
        rest.empty() ? "but there is no other choice" : "so it was passed over"));
    if (rest.empty()) return known ? generator(program) : code;
    ranked = std::move(rest);
  }
}

}  // namespace lanewise::gemm
