#include "compiler/plan.h"

#include "compiler/convolutions.h"
#include "compiler/estimates.h"
#include "dialect/attention.h"
#include "dialect/rows.h"
#include "kernels/approximations.h"
#include "kernels/gemm/quantised/read_codes.h"
#include "kernels/gemm/rewrites/rewrites.h"
#include "kernels/gemm/rewrites/unsigned_bytes.h"
#include "schedule/tuning_store.h"

namespace lanewise {
namespace {

Result<KernelPlan> rewrite(Program program, const ImportOptions& how,
                           const CompileOptions& options) {
  lw::setTarget(*program.module, options.target);
  program.interface.variants = {{.scratch = program.scratch}};
  for (TensorSpec& tensor :
       llvm::concat<TensorSpec>(program.interface.arguments, program.interface.results)) {
    const Architecture& architecture = *options.target.architecture;
    tensor.alignment =
        architecture.unalignedGlobalAccess ? bytesOf(tensor.type) : architecture.maxLoadBits / 8;
  }
  std::vector<AnyKernel> rows;
  for (KernelCall& call : program.kernels) {
    const bool attends = lw::attentionOf(call.function) != nullptr;
    if (!options.strict && !attends) approximate(call, *options.target.architecture);
    if (!how.asWritten.contains(Rewrite::ReadCodes) &&
        gemm::readCodes(call, options.target, options.gemm, options.strict))
      program.rewrites.insert(Rewrite::ReadCodes);
    if (attends || lw::rowsOf(call.function)) rows.emplace_back(call);
  }
  const std::vector<gemm::PendingKernel> products =
      LW_TRY(gemm::rewrite(program.kernels, program.interface, options.target, options.gemm));
  std::vector<AnyKernel> kernels;
  std::ranges::merge(
      rows, products, std::back_inserter(kernels), {},
      [](const AnyKernel& each) { return callOf(each).position; }, &KernelCall::position);
  return KernelPlan{std::move(program), std::move(kernels)};
}

bool asksForPacking(const gemm::Options& options) {
  return options.packedLike || options.dataTiling == gemm::DataTiling::Rhs ||
         options.dataTiling == gemm::DataTiling::All;
}

bool steersProducts(const gemm::Options& options) {
  return options.constraints != gemm::Constraints() || asksForPacking(options);
}

bool multiplies(const KernelCall& call) {
  lw::ContractionOp contraction = lw::contractionOf(call.function);
  return contraction && !contraction.getLhs().empty();
}

/// How many of the plan's different products have a tuning result.
size_t countTuned(const KernelPlan& plan, const Target& target) {
  std::set<std::string> keys;
  for (const AnyKernel& kernel : plan.kernels) {
    if (!multiplies(callOf(kernel))) continue;
    for (const auto& special : gemm::specialise(std::get<gemm::PendingKernel>(kernel), target)) {
      const auto key =
          gemm::tunedKey(special.kernel.problem(), special.kernel.constraints, *target.chip);
      if (key) keys.insert(*key);
    }
  }
  return keys.size();
}

/// The rewrites that the options rule out by themselves.
std::set<Rewrite> ruledOutBy(const CompileOptions& options) {
  std::set<Rewrite> rewrites;
  // An inserted zero times an infinite weight is a NaN, which skipping it would lose.
  if (options.strict)
    rewrites.insert({Rewrite::SplitPhases, Rewrite::FuseAttention, Rewrite::HoistRowFactors});
  if (asksForPacking(options.gemm))
    rewrites.insert({Rewrite::SplitPhases, Rewrite::ArrangeConvolutions, Rewrite::MergeProducts});
  return rewrites;
}

class Planner {
 public:
  Planner(std::string_view source, std::string_view fileName, mlir::MLIRContext& context,
          const CompileOptions& options)
      : source_(source),
        fileName_(fileName),
        context_(context),
        options_(options),
        estimates_(options) {}

  Result<KernelPlan> plan() {
    const ImportOptions wanted{
        .function = options_.function,
        .signedBytesOnly = gemm::UnsignedBytes::needFlipping(options_.target),
        .asWritten = ruledOutBy(options_),
        .judge = std::bind_front(&Estimates::acrossSizes, &estimates_),
        .fusing = options_.fusing,
        .keepsRhsFused = asksForPacking(options_.gemm)};
    Program program = LW_TRY(import(wanted));
    // The user who sets a field of rows wants rows.
    std::set<Rewrite> revocable = program.rewrites;
    if (!options_.rows.text().empty()) revocable.erase(Rewrite::FoldSums);
    const bool hasProduct = llvm::any_of(program.kernels, multiplies);
    Result<KernelPlan> plan = rewrite(std::move(program), wanted, options_);
    if (plan && plan->program.rewrites.contains(Rewrite::ReadCodes))
      revocable.insert(Rewrite::ReadCodes);
    if (!options_.attention.text().empty()) revocable.erase(Rewrite::FuseAttention);
    if (revocable.contains(Rewrite::FuseAttention) && (!plan || isSteeredAway(*plan)))
      return planWithout(wanted, {Rewrite::FuseAttention});

    if (revocable.contains(Rewrite::FoldSums) && steersProducts(options_.gemm) &&
        (!hasProduct || !plan))
      return planWithout(wanted, {Rewrite::FoldSums});
    // The packed operand may be the lhs.
    if (!plan && revocable.contains(Rewrite::StoreProducers))
      return planWithout(wanted, {Rewrite::StoreProducers});
    if (options_.fusing != Fusing::Auto) {
      for (const Rewrite asked : {Rewrite::StoreProducers, Rewrite::MergeProducts})
        revocable.erase(asked);
    }
    const bool mayBeTuned = plan && !options_.gemm.remembered &&
                            options_.gemm.constraints == gemm::Constraints() &&
                            hasTuningResults(options_.target.chip->name);
    if (!mayBeTuned || revocable.empty()) return plan;
    return keepTuningResults(*std::move(plan), wanted, revocable);
  }

 private:
  /// Whether the user has settings that no kernel of the plan would take.
  [[nodiscard]] bool isSteeredAway(const KernelPlan& plan) const {
    const auto hasRows = [](const KernelCall& call) { return lw::rowsOf(call.function); };
    return (steersProducts(options_.gemm) && llvm::none_of(plan.program.kernels, multiplies)) ||
           (!options_.rows.text().empty() && llvm::none_of(plan.program.kernels, hasRows));
  }

  Result<Program> import(const ImportOptions& how) {
    return importWithQuickestWays(how, options_, estimates_, [&](const ImportOptions& each) {
      return importProgram(source_, fileName_, context_, each);
    });
  }

  Result<KernelPlan> planWithout(ImportOptions how, const std::set<Rewrite>& rewrites) {
    how.asWritten.insert(rewrites.begin(), rewrites.end());
    return rewrite(LW_TRY(import(how)), how, options_);
  }

  /// If the function as it is written has more tuning results than `plan`, gives up the rewrites
  /// that lose some.
  KernelPlan keepTuningResults(KernelPlan plan, const ImportOptions& wanted,
                               std::set<Rewrite> revocable) {
    // A result may be stored for a norm that was joined to its product in the other way.
    if (revocable.contains(Rewrite::HoistRowFactors)) {
      Result<KernelPlan> joined = planWithout(wanted, {Rewrite::HoistRowFactors});
      if (joined && countTuned(*joined, options_.target) > countTuned(plan, options_.target))
        plan = *std::move(joined);
    }
    // Without its phases, a convolution may go another way than it does with them.
    if (revocable.contains(Rewrite::SplitPhases)) revocable.insert(Rewrite::ArrangeConvolutions);
    Result<KernelPlan> written = planWithout(wanted, revocable);
    const size_t tuned = written ? countTuned(*written, options_.target) : 0;
    if (tuned <= countTuned(plan, options_.target)) return plan;
    std::set<Rewrite> givenUp = revocable;
    for (const Rewrite each : revocable) {
      std::set<Rewrite> fewer = givenUp;
      fewer.erase(each);
      if (fewer.empty()) break;
      Result<KernelPlan> trial = planWithout(wanted, fewer);
      if (!trial || countTuned(*trial, options_.target) < tuned) continue;
      givenUp = fewer;
      written = std::move(trial);
    }
    return *std::move(written);
  }

  std::string_view source_, fileName_;
  mlir::MLIRContext& context_;
  const CompileOptions& options_;
  Estimates estimates_;
};

}  // namespace

Result<KernelPlan> planKernels(std::string_view source, std::string_view fileName,
                               mlir::MLIRContext& context, const CompileOptions& options) {
  return Planner(source, fileName, context, options).plan();
}

}  // namespace lanewise
