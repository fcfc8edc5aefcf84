#include "compiler/generation.h"

#include <llvm/Support/ThreadPool.h>

#include "backend/backend.h"
#include "dialect/attention.h"
#include "passes/passes.h"

namespace lanewise {
namespace {

/// The error is that of the first set to have one, whichever thread met it first.
template <class Work>
Status inParallel(std::span<AnyKernelSet> sets, Work work) {
  if (sets.size() == 1) return std::visit(work, sets[0]);
  std::vector<Status> outcomes(sets.size());
  // Its threads end with it, so a process that forks later has none to lose.
  llvm::StdThreadPool pool(llvm::hardware_concurrency());
  for (size_t index = 0; index < sets.size(); ++index)
    pool.async([&, index] { outcomes[index] = std::visit(work, sets[index]); });
  pool.wait();
  const auto failed = llvm::find_if(outcomes, [](const Status& outcome) { return !outcome; });
  return failed == outcomes.end() ? Status() : *failed;
}

/// From tile ops to machine code. Threads take turns for the short part that uses MLIR.
Result<KernelCode> generate(TileProgram program, const CompileOptions& options,
                            std::mutex& mlirTurn) {
  std::string listing;
  const auto emit = [&]() -> Result<LlvmKernel> {
    const std::scoped_lock lock(mlirTurn);
    const mlir::OwningOpRef<mlir::func::FuncOp> function = LW_TRY(program());
    LW_TRY(runTilePasses(*function));
    if (options.emitMlir) {
      llvm::raw_string_ostream stream(listing);
      function.get()->print(stream, mlir::OpPrintingFlags().useLocalScope());
    }
    return LlvmKernel::emit(*function, options.emitLines);
  };
  KernelCode code = LW_TRY(LW_TRY(emit()).compile({options.emitAssembly, options.emitLlvm}));
  code.mlir = std::move(listing);
  return code;
}

bool canShare(const AnyKernel& one, const AnyKernel& other) {
  if (one.index() != other.index()) return false;
  if (const auto* product = std::get_if<gemm::PendingKernel>(&one))
    return product->canShareWith(std::get<gemm::PendingKernel>(other));
  return callOf(one).doesSameWorkAs(callOf(other));
}

AnyKernelSet setFor(const AnyKernel& kernel, const CompileOptions& options) {
  if (const auto* product = std::get_if<gemm::PendingKernel>(&kernel))
    return gemm::KernelSet(*product, options.target, options.gemm);
  if (lw::attentionOf(callOf(kernel).function))
    return attention::KernelSet(callOf(kernel), options.target, options.forAttention());
  return rows::KernelSet(callOf(kernel), options.target,
                         {options.rows, options.strict, options.gemm.candidates});
}

}  // namespace

const KernelCall& callOf(const AnyKernel& kernel) {
  return *std::visit([](const KernelCall& call) { return &call; }, kernel);
}

Result<GeneratedCode> generateAll(std::span<const AnyKernel> kernels,
                                  const CompileOptions& options) {
  GeneratedCode code;
  std::vector<const AnyKernel*> distinct;
  for (const AnyKernel& kernel : kernels) {
    const auto same =
        llvm::find_if(distinct, [&](const AnyKernel* other) { return canShare(kernel, *other); });
    code.setOf.push_back(same - distinct.begin());
    if (same != distinct.end()) continue;
    distinct.push_back(&kernel);
    code.sets.push_back(setFor(kernel, options));
  }
  LW_TRY(inParallel(code.sets, [](auto& set) { return set.schedule(); }));
  std::mutex mlirTurn;
  const auto generator = [&](TileProgram program) { return generate(program, options, mlirTurn); };
  LW_TRY(inParallel(code.sets, [&](auto& set) { return set.generate(generator); }));
  return code;
}

}  // namespace lanewise
