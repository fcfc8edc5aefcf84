#include "kernels/rows/kernel_set.h"

#include "kernels/rows/blocks/block.h"
#include "kernels/rows/build.h"
#include "kernels/rows/describe.h"
#include "kernels/rows/folds.h"

namespace lanewise::rows {
namespace {

/// Dynamic rows up to each of these lengths get a kernel that keeps them in registers.
constexpr std::array<int64_t, 3> kRowLengths = {128, 1024, 4096};
/// So few dynamic rows, if they are long, get a kernel that is scheduled for an eighth as many.
constexpr int64_t kFewRows = 64;
constexpr int64_t kAlignment = 8;
/// How many schedules are kept, to go on to if the best spill.
constexpr size_t kReserve = 64;

int launchesOf(const Problem& problem, const Schedule& schedule) {
  return schedule.split > 1 ? problem.sliced->launches : 1;
}

int pointsInLane(const Schedule& schedule) {
  return schedule.vector * schedule.depth * schedule.rowsInBlock();
}

std::string symbolOf(const KernelReport& report, int launch) {
  return launch == 0 ? report.symbol : fmt::format("{}_then{}", report.symbol, launch);
}

}  // namespace

KernelSet::KernelSet(const KernelCall& kernel, const Target& target, Options options)
    : target_(target),
      options_(std::move(options)),
      name_(mlir::SymbolTable::getSymbolName(kernel.function).str()) {
  const Forms plain = formsOf(kernel, 1);
  if (plain.problem.extents.m == 0) return;
  if (!kernel.isDynamic()) {
    add(plain, "", "");
    return;
  }
  // Rows that start anywhere can be read in wide accesses only on some targets.
  KernelCall multiples = kernel;
  multiples.copyFunction("");
  std::set<int> lengths;
  for (const auto& [symbols, factor] : plain.problem.extents.k.terms())
    lengths.insert(symbols.begin(), symbols.end());
  const Expr areAligned = multiples.assumeMultiples(lengths, kAlignment);
  const Forms aligned = formsOf(multiples, areAligned);
  const bool gains = spanAlong(aligned.problem, Axis::K, *target.architecture) >
                     spanAlong(plain.problem, Axis::K, *target.architecture);
  addBySize(gains ? aligned : plain);
  if (gains) add(plain, "_unaligned", "unaligned rows");
  add(plain, "_any", "any sizes").assumesNothing = true;
}

KernelSet::Forms KernelSet::formsOf(const KernelCall& kernel, const Expr& condition) const {
  Forms forms{kernel, kernel, condition};
  forms.whole.copyFunction("");
  lw::RowsOp whole = lw::rowsOf(forms.whole.function), sliced;
  foldWholeRows(whole);
  if (whole.getBody().getOps<lw::FinalOp>().empty()) {
    forms.sliced.copyFunction("");
    sliced = lw::rowsOf(forms.sliced.function);
    llvm::append_range(forms.sliced.notes, foldInSlices(sliced, !options_.strict));
    for (lw::FoldOp fold : sharedFolds(sliced))
      forms.sharedBytes.push_back(static_cast<int>(fold.getType().getIntOrFloatBitWidth() / 8));
  }
  forms.problem = problemOf(whole, sliced);
  if (options_.expectedRows && !forms.problem.nest)
    forms.problem.expected.m = *options_.expectedRows;
  return forms;
}

KernelSet::Member& KernelSet::add(const Forms& forms, std::string_view suffix,
                                  std::string purpose) {
  return members_.emplace_back(
      forms, KernelReport{name_ + std::string(suffix), std::move(purpose), forms.problem});
}

void KernelSet::addBySize(const Forms& forms) {
  const Problem& problem = forms.problem;
  const auto addUpTo = [&](Axis axis, int64_t most) -> Problem& {
    Member& member = add(forms, fmt::format("_{}{}", nameOf(axis), most),
                         fmt::format("{} <= {}", nameOf(axis), most));
    member.forms.condition =
        forms.condition && forms.whole.hostValue(problem.extents[axis]) <= most;
    return member.report.problem;
  };
  if (problem.sliced && !problem.isBounded) {
    // With one pass, a loop reads a row once too, and only short rows need fewer lanes.
    for (const int64_t length :
         std::span(kRowLengths).first(problem.whole.passes > 1 ? kRowLengths.size() : 1)) {
      Problem& bounded = addUpTo(Axis::K, length);
      bounded.expected.k = length;
      bounded.isBounded = true;
    }
  }
  if (problem.sliced && !problem.extents.m.constant() && problem.expected.k > kRowLengths[1])
    addUpTo(Axis::M, kFewRows).expected.m = kFewRows / 8;
  add(forms, "", "other sizes");
}

Expr KernelSet::appliesWhen(const Member& member, const Schedule& schedule) const {
  const Problem& problem = member.report.problem;
  const KernelCall& kernel = member.forms.whole;
  const Expr applies = member.forms.condition &&
                       kernel.guardOf(assumptionsOf(problem, *target_.architecture, schedule));
  // Only a loop can take no step at all.
  return schedule.loops ? applies : applies && kernel.hostValue(problem.extents.k) >= 1;
}

Status KernelSet::schedule() {
  for (Member& member : members_) {
    std::vector<Candidate>& ranked = member.report.candidates;
    const Problem& problem = member.report.problem;
    Constraints constraints = options_.constraints;
    if (member.assumesNothing) {
      constraints = {};
      for (const Assignment& each : {Assignment{"rows_vector", "1"},
                                     {"rows_depth", "1"},
                                     {"rows_split", "1"},
                                     {"rows_loop", "on"}})
        LW_TRY(constraints.set(each));
    }
    ranked = LW_TRY(
        rankSchedules(problem, target_, constraints, std::max(options_.candidates, kReserve)));
    for (Candidate& candidate : ranked) {
      Schedule& schedule = candidate.schedule;
      if (member.assumesNothing || appliesWhen(member, schedule) == 0) schedule.addressBits = 64;
      if (member.assumesNothing || appliesWhen(member, schedule) == 0) schedule.vectorBytes = 1;
    }
  }
  return {};
}

double KernelSet::estimatedSeconds() const {
  const auto general =
      llvm::find_if(members_, [&](const Member& member) { return member.report.symbol == name_; });
  return general == members_.end() ? 0 : general->report.candidates.front().estimate.seconds;
}

Result<std::vector<KernelCode>> KernelSet::generateWithoutSpills(Member& member,
                                                                 CodeGenerator generator) {
  KernelReport& report = member.report;
  for (std::vector<Candidate>& ranked = report.candidates;;) {
    const Schedule schedule = ranked.front().schedule;
    std::vector<KernelCode> codes;
    int spills = 0;
    for (int launch = 0; launch < launchesOf(report.problem, schedule); ++launch) {
      codes.push_back(LW_TRY(generator([&]() -> Result<mlir::OwningOpRef<mlir::func::FuncOp>> {
        KernelCall copy = schedule.split > 1 ? member.forms.sliced : member.forms.whole;
        copy.copyFunction("");
        copy.function.setName(symbolOf(report, launch));
        mlir::OwningOpRef<mlir::func::FuncOp> function = copy.function;
        LW_TRY(build(*function, schedule, launch, options_.strict));
        return function;
      })));
      spills += codes.back().spills();
    }
    const int points = pointsInLane(schedule);
    const auto holdsAsMany = [&](const Candidate& other) {
      return pointsInLane(other.schedule) >= points;
    };
    if (spills == 0 || llvm::all_of(ranked, holdsAsMany)) return codes;
    report.notes.push_back(
        fmt::format("with {} points in a lane it spills {} registers, so that was passed over",
                    points, spills));
    std::erase_if(ranked, holdsAsMany);
  }
}

BuiltKernel<KernelReport> KernelSet::describe(const Member& member, int launch, KernelCode code,
                                              const Expr& guard) const {
  const Schedule& schedule = member.report.candidates.front().schedule;
  const KernelCall& kernel = schedule.split > 1 ? member.forms.sliced : member.forms.whole;
  const int waveSize = target_.architecture->waveSize;
  const Problem& problem = member.report.problem;
  const Expr rows = kernel.hostValue(schedule.blocks ? Block(*problem.nest, schedule).count()
                                                     : problem.extents.m);
  const Expr tiles = ceilDiv(rows, schedule.tileM(waveSize));

  BuiltKernel<KernelReport> built{member.report, std::move(code)};
  built.report.symbol = symbolOf(member.report, launch);
  llvm::append_range(built.report.notes, kernel.notes);
  built.launch = {.symbol = built.report.symbol,
                  .guard = guard,
                  .grid = {tiles * schedule.split, 1, 1},
                  .block = {static_cast<uint32_t>(schedule.waveCount() * waveSize), 1, 1},
                  .ldsBytes = static_cast<uint32_t>(built.code.ldsBytes),
                  .dynamicLdsBytes = static_cast<uint32_t>(built.code.dynamicLdsBytes),
                  .schedule = schedule.fields(),
                  .resources = built.code.resources,
                  .treeWidth = int64_t{schedule.tileK()} * schedule.split};
  for (const Expr& size : kernel.sizes)
    built.launch.arguments.push_back(KernelArgument::scalar(size));
  if (schedule.split == 1) return built;
  for (const auto [number, bytes] : llvm::enumerate(member.forms.sharedBytes))
    built.scratch.push_back(
        {fmt::format("slice_folds_{}", number), guard * rows * (schedule.split * bytes)});
  built.scratch.push_back(arrivalCounters(guard * tiles));
  return built;
}

Status KernelSet::generate(CodeGenerator generator) {
  Expr taken = 0;
  for (Member& member : members_) {
    std::vector<KernelCode> codes = LW_TRY(generateWithoutSpills(member, generator));
    std::vector<Candidate>& ranked = member.report.candidates;
    ranked.resize(std::clamp<size_t>(options_.candidates, 1, ranked.size()));
    const Expr applies = appliesWhen(member, ranked.front().schedule);
    for (auto [launch, code] : llvm::enumerate(codes)) {
      built_.push_back(
          describe(member, static_cast<int>(launch), std::move(code), equal(taken, 0) && applies));
    }
    if (applies == 1) break;
    taken = taken || applies;
  }
  return {};
}

}  // namespace lanewise::rows
