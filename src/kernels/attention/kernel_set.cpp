#include "kernels/attention/kernel_set.h"

#include <llvm/Support/xxhash.h>

#include "kernels/attention/build/build.h"
#include "kernels/attention/describe.h"
#include "kernels/attention/scheduler.h"
#include "schedule/tuning_store.h"
#include "support/arithmetic.h"

namespace lanewise::attention {
namespace {

/// So few dynamic queries of one batch get kernels whose waves share the keys.
constexpr int64_t kFewQueries = 32;
/// What dynamic lengths and batches are scheduled as.
constexpr int64_t kLength = 4096, kFewBatches = 8;
/// No schedule's tile is longer along any axis.
constexpr int kLargestTile = 1024;

/// Values of the sizes that bring each dynamic axis near `typical`. An axis's first size that has
/// no value yet takes it all, and the keys come last, since their number may be the queries' too.
std::vector<int64_t> sizesFor(const PerAxis<Polynomial>& extents, const PerAxis<int64_t>& typical,
                              size_t count) {
  std::vector<int64_t> sizes(count, 1);
  std::set<int> settled;
  for (const Axis axis : {Axis::M, Axis::Batch, Axis::K}) {
    for (const auto& [symbols, factor] : extents[axis].terms()) {
      for (const int symbol : symbols) {
        if (!settled.insert(symbol).second) continue;
        sizes[symbol] = std::max<int64_t>(typical[axis] / extents[axis].at(sizes), 1);
      }
    }
  }
  return sizes;
}

/// What a fused kernel does otherwise than its source.
std::vector<std::string> notesOn(const Problem& problem, const Schedule& schedule) {
  const ElementType type = schedule.instruction->lhs().type;
  std::vector<std::string> notes = {fmt::format(
      "the softmax is taken online in f32, with the hardware's exponential; its weights enter the "
      "second product in {}, and are normalised after it (not with --strict)",
      nameOf(type))};
  if (problem.seen.slantedEdges > 0 ||
      problem.seen.longest < static_cast<double>(problem.expected.k) || !problem.seen.isKnown)
    notes.emplace_back("tiles of keys that the mask hides are not read (not with --strict)");
  return notes;
}

}  // namespace

KernelSet::KernelSet(const KernelCall& kernel, const Target& target, Options options)
    : kernel_(kernel), target_(target), options_(std::move(options)) {
  const PerAxis<Polynomial>& extents = lw::attentionOf(kernel.function).getExtents().getValue();
  if (extents.batch * extents.m == 0) return;
  addBySize();
  if (assumptionsOf(members_.back().report.problem) == 1) return;

  // Some sizes, or all, need 64-bit offsets or leave no room for wide accesses.
  const bool isAlone = assumptionsOf(members_.back().report.problem) == 0;
  const auto loosen = [&](Problem& problem) {
    problem.addressBits = 64;
    if (assumptionsOf(problem) != 1) problem.vectorBytes = 1;
  };
  if (isAlone) {
    for (Member& member : members_) loosen(member.report.problem);
    return;
  }
  Member& any = add("_any", "any sizes", {.batch = target.chip->units, .m = 64, .k = 64});
  any.assumesNothing = true;
  any.constraints = {};
  (void)any.constraints.set({"attention_split", "1"});
  loosen(any.report.problem);
}

KernelSet::Member& KernelSet::add(std::string_view suffix, std::string purpose,
                                  const PerAxis<int64_t>& typical) {
  lw::AttentionOp op = lw::attentionOf(kernel_.function);
  const Problem problem =
      problemOf(op, sizesFor(op.getExtents().getValue(), typical, kernel_.sizes.size()));
  const std::string symbol = kernel_.function.getName().str() + std::string(suffix);
  return members_.emplace_back(KernelReport{symbol, std::move(purpose), problem}, 1,
                               options_.constraints);
}

void KernelSet::addBySize() {
  const PerAxis<Polynomial> extents = lw::attentionOf(kernel_.function).getExtents().getValue();
  const int64_t units = target_.chip->units;
  const bool isSteered = !options_.constraints.text().empty();
  const Expr isFew = kernel_.hostValue(extents.m) <= kFewQueries;
  // Where the queries are the keys, few of one are few of the other.
  const bool mayDecode = !isSteered && extents.m.knownFactor() <= kFewQueries &&
                         (extents.m.constant() || !extents.m.dividedBy(extents.k));
  if (mayDecode && !extents.batch.constant()) {
    add("_few", fmt::format("m <= {} and b <= {}", kFewQueries, units / 2),
        {.batch = kFewBatches, .m = kFewQueries / 2, .k = 2 * kLength})
        .condition = isFew && kernel_.hostValue(extents.batch) <= units / 2;
  }
  if (mayDecode && !extents.m.constant()) {
    add(fmt::format("_m{}", kFewQueries), fmt::format("m <= {}", kFewQueries),
        {.batch = 2 * units, .m = kFewQueries / 2, .k = kLength})
        .condition = isFew;
  }
  add("", kernel_.isDynamic() ? "other sizes" : "",
      {.batch = mayDecode && extents.m.constant() ? 2 * units : 4 * kFewBatches,
       .m = kLength * (extents.m.knownFactor() <= kFewQueries ? extents.m.knownFactor() : 1),
       .k = kLength});
}

Expr KernelSet::assumptionsOf(const Problem& problem) const {
  const PerAxis<Polynomial>& own = problem.extents;
  const PerAxis<Polynomial> firstProduct = {own.batch, own.m, own.k, problem.depth};
  std::vector<Assumption> all;
  const auto note = [&](const std::vector<Transfer>& transfers,
                        const PerAxis<Polynomial>& extents) {
    const Addressing addressing{*target_.architecture,
                                extents,
                                {1, kLargestTile, kLargestTile, kLargestTile},
                                problem.vectorBytes,
                                problem.addressBits};
    for (const Transfer& each : transfers)
      addressing.addAssumptions(each, &transfers != &problem.writes, all);
  };
  for (const Input* input : {&problem.query, &problem.key}) note(input->reads, firstProduct);
  for (const Input* input : {&problem.value, &problem.band, &problem.score, &problem.epilogue})
    note(input->reads, own);
  note(problem.writes, own);
  return kernel_.guardOf(all);
}

std::optional<Candidate> KernelSet::tunedFor(const Member& member) const {
  if (!options_.constraints.text().empty()) return std::nullopt;
  const std::string& key = member.report.key;
  const std::optional<std::string> text =
      options_.remembered ? options_.remembered(key) : rememberedSchedule(key);
  const Result<std::vector<Assignment>> fields = parseAssignments(text.value_or(""));
  Constraints fixed;
  if (!text || !fields ||
      !llvm::all_of(*fields, [&](const Assignment& each) { return fixed.set(each).has_value(); }))
    return std::nullopt;
  const Result<std::vector<Candidate>> ranked =
      rankSchedules(member.report.problem, target_, fixed);
  return ranked ? std::optional(ranked->front()) : std::nullopt;
}

Status KernelSet::schedule() {
  for (Member& member : members_) {
    KernelReport& report = member.report;
    report.key =
        fmt::format("{}-{:016x}", target_.chip->name, llvm::xxh3_64bits(report.problem.text()));
    report.candidates = LW_TRY(rankSchedules(report.problem, target_, member.constraints));
    if (const std::optional<Candidate> tuned = tunedFor(member)) {
      std::erase_if(report.candidates,
                    [&](const Candidate& each) { return each.schedule == tuned->schedule; });
      report.candidates.insert(report.candidates.begin(), *tuned);
      report.notes.emplace_back("the schedule is the one that `lanewise tune` found");
    }
  }
  return {};
}

double KernelSet::estimatedSeconds() const {
  for (const Member& member : llvm::reverse(members_)) {
    if (!member.assumesNothing) return member.report.candidates.front().estimate.seconds;
  }
  return 0;
}

Expr KernelSet::tilesOf(const Problem& problem, const Schedule& schedule,
                        const Polynomial& batches) const {
  return kernel_.hostValue(batches) *
         ceilDiv(kernel_.hostValue(problem.extents.m), schedule.tileM) *
         ceilDiv(problem.expected.n, schedule.tileN);
}

/// With dynamic sizes, it keeps the number of workgroups that the schedule has, while each still
/// gets a step. One slice alone would have no barrier between its stores and its loads. Where the
/// device deals them out, some are left for that however many tiles there are.
Expr KernelSet::slicesOf(const Problem& problem, const Schedule& schedule) const {
  const int64_t workgroups = workgroupsOf(problem, schedule, *target_.chip);
  if (isBalanced(problem, schedule)) {
    const Expr all =
        floorDiv(workgroups, max(tilesOf(problem, schedule, problem.seen.batchesAlike), 1));
    // With no sequence there must be no workgroup, as it would have no length to read.
    const Expr sequences = kernel_.hostValue(sequencesOf(problem));
    return min(max(all - sequences, floorDiv(all, 4)), sequences * workgroups);
  }
  if (schedule.split == 1 || !kernel_.isDynamic() || options_.constraints[&Schedule::split])
    return schedule.split;
  return max(min(floorDiv(workgroups, max(tilesOf(problem, schedule, problem.extents.batch), 1)),
                 ceilDiv(kernel_.hostValue(problem.extents.k), schedule.tileK)),
             2);
}

Result<KernelCode> KernelSet::generateWithoutSpills(KernelReport& report, CodeGenerator generator) {
  constexpr int kMostAttempts = 4;
  std::vector<Candidate>& ranked = report.candidates;
  for (int attempt = 1;; ++attempt) {
    const Candidate best = ranked.front();
    KernelCode code = LW_TRY(generator([&]() -> Result<mlir::OwningOpRef<mlir::func::FuncOp>> {
      KernelCall copy = kernel_;
      copy.copyFunction("");
      copy.function.setName(report.symbol);
      mlir::OwningOpRef<mlir::func::FuncOp> function = copy.function;
      const Expr slices = slicesOf(report.problem, best.schedule);
      LW_TRY(build(*function, report.problem, best.schedule,
                   slices.asConstant() ? *slices.asConstant() : copy.addSize(slices)));
      return function;
    }));
    const auto needsAsMany = [&](const Candidate& other) {
      return other.registers > best.registers - std::min(code.spills(), best.registers / 4);
    };
    if (code.spills() == 0 || attempt == kMostAttempts || llvm::all_of(ranked, needsAsMany))
      return code;
    report.notes.push_back(fmt::format("a schedule that spills {} registers was passed over: {}",
                                       code.spills(), best.schedule.text()));
    std::erase_if(ranked, needsAsMany);
  }
}

BuiltKernel<KernelReport> KernelSet::describe(const KernelReport& report, KernelCode code,
                                              const Expr& guard) const {
  constexpr int64_t kShares = 1024;
  const Problem& problem = report.problem;
  const Schedule& schedule = report.candidates.front().schedule;
  const Expr tiles = tilesOf(problem, schedule, problem.extents.batch),
             slices = slicesOf(problem, schedule);
  const Expr workgroups =
      isBalanced(problem, schedule)
          ? tiles + slices * tilesOf(problem, schedule, problem.seen.batchesAlike)
          : tiles * slices;
  const PerAxis<Polynomial>& extents = problem.extents;
  const Expr scores = kernel_.hostValue(extents.batch * extents.m * extents.k);
  const int64_t seen =
      !problem.seen.isKnown
          ? 0
          : std::lround(kShares * problem.seen.mean / static_cast<double>(problem.expected.k));

  BuiltKernel<KernelReport> built{report, std::move(code)};
  llvm::append_range(built.report.notes, notesOn(problem, schedule));
  llvm::append_range(built.report.notes, kernel_.notes);
  built.launch = {
      .symbol = report.symbol,
      .guard = guard,
      .grid = {workgroups, 1, 1},
      .block = {static_cast<uint32_t>(schedule.waveCount() * target_.architecture->waveSize), 1, 1},
      .ldsBytes = static_cast<uint32_t>(built.code.ldsBytes),
      .dynamicLdsBytes = static_cast<uint32_t>(built.code.dynamicLdsBytes),
      .schedule = schedule.fields(),
      .resources = built.code.resources,
      .multiplyAdds = floorDiv(scores * seen, kShares) * (problem.depth + problem.expected.n),
      .operandTypes = {problem.query.type, problem.key.type}};
  built.launch.movedRoundings = {.roundedTo = schedule.instruction->lhs().type};
  for (const Expr& size : kernel_.sizes)
    built.launch.arguments.push_back(KernelArgument::scalar(size));
  if (!slices.asConstant()) built.launch.arguments.push_back(KernelArgument::scalar(slices));
  if (schedule.split == 1) return built;

  const Expr rows = guard * workgroups * rowsOf(problem, schedule);
  built.scratch = {{"attention_sums", rows * (4 * schedule.tileN)},
                   {"attention_totals", rows * 12},
                   arrivalCounters(guard * tiles)};
  return built;
}

Status KernelSet::generate(CodeGenerator generator) {
  Expr taken = 0;
  for (Member& member : members_) {
    KernelReport& report = member.report;
    KernelCode code = LW_TRY(generateWithoutSpills(report, generator));
    report.candidates = variedBest(report.candidates, std::max<size_t>(options_.candidates, 1));
    const Expr applies = member.condition && assumptionsOf(report.problem);
    built_.push_back(describe(report, std::move(code), equal(taken, 0) && applies));
    if (applies == 1) break;
    taken = taken || applies;
  }
  return {};
}

}  // namespace lanewise::attention
