#include "frontend/frontend.h"

#include "frontend/attention/attention.h"
#include "frontend/fuse/storage.h"
#include "frontend/import/function.h"
#include "frontend/import/interface.h"
#include "frontend/launches/merge.h"
#include "frontend/launches/producers.h"
#include "frontend/limits.h"
#include "frontend/match/zero_points.h"
#include "frontend/refusal.h"
#include "kernels/views.h"

namespace lanewise {
namespace {

using namespace mlir;
using namespace frontend;

constexpr int kMaxAttempts = 64;

/// Says which kernels each convolution takes: its own, its copies', and those that compute its
/// operands beforehand.
void listConvolutions(FormedProgram& program, Arrangement arrangement, const Producers& producers) {
  for (const std::vector<Way>& offered : arrangement.offered)
    program.convolutions.push_back({offered});
  for (const auto& [value, producer] : producers) {
    const auto found = arrangement.numbers.find(producer.readers[0]);
    if (found != arrangement.numbers.end())
      arrangement.numbers.try_emplace(value.getDefiningOp(), size_t{found->second});
  }
  for (const auto [i, kernel] : llvm::enumerate(program.formed)) {
    const auto number = arrangement.numbers.find(kernel.ops[0]);
    if (number != arrangement.numbers.end())
      program.convolutions[number->second].kernels.push_back(i);
  }
  if (arrangement.changesAny) program.rewrites.insert(Rewrite::ArrangeConvolutions);
}

bool takesItsLookups(const FormedKernel& kernel) {
  return !kernel.contraction() || lookUpThroughViews(kernel.contraction());
}

/// Names the kernels, and lets their intermediate tensors share memory.
Result<Program> finish(FormedProgram program, func::FuncOp function) {
  for (auto [i, kernel] : llvm::enumerate(program.formed)) {
    kernel.function.setName(kernelName(function.getName(), i));
    kernel.position = i;
    program.kernels.push_back(kernel);
  }
  shareScratch(program);
  if (program.scratch.size() > kMaxLiveTensors)
    return refuse(function, "needs more than {} intermediate tensors at once", kMaxLiveTensors);
  markAliases(program);
  return std::move(static_cast<Program&>(program));
}

struct FormContractionsPass : PassWrapper<FormContractionsPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FormContractionsPass)

  [[nodiscard]] StringRef getArgument() const override { return "lw-form-contractions"; }
  [[nodiscard]] StringRef getDescription() const override {
    return "Replace a linalg function by kernels that each hold one lw.contraction or lw.rows";
  }

  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<arith::ArithDialect, lw::LwDialect>();
  }

  void runOnOperation() override {
    Result<Program> program = formContractions(getOperation());
    if (!program) {
      emitError(UnknownLoc::get(&getContext()), program.error().text());
      signalPassFailure();
      return;
    }
    getOperation().getBodyRegion().takeBody(program->module->getBodyRegion());
  }
};

}  // namespace

Result<Program> formContractions(ModuleOp module, const ImportOptions& options) {
  module.getContext()->loadDialect<arith::ArithDialect, lw::LwDialect>();
  const func::FuncOp function = LW_TRY(prepareFunction(module, options.function));
  hoistZeroPoints(function, options.signedBytesOnly);
  const bool arranges = !options.asWritten.contains(Rewrite::ArrangeConvolutions);
  const Arrangement arrangement =
      arrangeConvolutions(function, arranges ? options.ways : std::span<const Way>());
  const ValueNames names = takeNames(function);
  const Shapes shapes = LW_TRY(Shapes::infer(function));

  const bool attends = options.judge && options.fusing != Fusing::None &&
                       !options.asWritten.contains(Rewrite::FuseAttention);
  const bool merges = options.judge && options.fusing != Fusing::None &&
                      !options.asWritten.contains(Rewrite::MergeProducts);
  const bool looksUp = func::FuncOp(function)
                           .walk([](tensor::ExtractOp) { return WalkResult::interrupt(); })
                           .wasInterrupted();
  // A value that proves impossible to index into goes through memory, first by a kernel with long
  // rows, then by ones with simpler indices.
  const auto formWith = [&](const DenseSet<Value>& stored,
                            const Gathering& gathering) -> Result<FormedProgram> {
    Separations separations;
    for (int attempt = 1;; ++attempt) {
      const Separations before = separations;
      const FusionPlan plan = LW_TRY(
          FusionPlan::make(function, shapes, separations, stored, arrangement, options.asWritten));
      Result<FormedProgram> program =
          buildProgram(function, shapes, plan, separations, names, gathering);
      if (program && attends && fuseAttention(program->formed, program->interface, options.judge))
        program->rewrites.insert(Rewrite::FuseAttention);
      if (program && !llvm::all_of(program->formed, takesItsLookups))
        return refuse(function, "has a lookup in an operand of a product");
      if (program && merges)
        program->rewrites.merge(mergeKernels(program->formed, program->interface, options));
      const bool hasAnotherWay = llvm::any_of(separations, [&](const auto& entry) {
        return entry.second.changesKernelFrom(before.lookup(entry.first));
      });
      if (program || !hasAnotherWay || attempt == kMaxAttempts) return program;
    }
  };
  const auto form = [&](const DenseSet<Value>& stored) -> Result<FormedProgram> {
    // Attention is first found with its operands copied, and then takes its lookups back.
    Gathering gathering{.throughViews = false};
    std::optional<Result<FormedProgram>> copying;
    if (looksUp) copying = formWith(stored, gathering);
    if (copying && *copying) gathering.freely = opsThatCouldGather((*copying)->formed);
    gathering.throughViews = true;
    Result<FormedProgram> inPlace = formWith(stored, gathering);
    if (!inPlace) return copying ? *std::move(copying) : std::move(inPlace);
    // A copy of paged keys would take room and time for every entry of the table, used or not.
    inPlace->producers.remove_if([&](const auto& each) {
      return each.second.feedsRhs && gathering.freely.contains(each.second.readers.front());
    });
    return inPlace;
  };
  FormedProgram program = LW_TRY(placeProducers(form, options));
  listConvolutions(program, arrangement, program.producers);
  return finish(std::move(program), function);
}

void registerFrontendPasses() { PassRegistration<FormContractionsPass>(); }

}  // namespace lanewise
