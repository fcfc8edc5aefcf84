#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/Parser/Parser.h>

#include "check/check.h"
#include "check/execute.h"
#include "check/lookups.h"
#include "check/microscaling.h"
#include "check/names.h"
#include "check/temporaries.h"
#include "check/unfilled.h"
#include "runtime/packing.h"

namespace lanewise {
namespace {

using namespace mlir;
using namespace check;

/// Upstream cannot bufferize the op, which is how a function takes a `ui8` tensor.
void rewriteAsMap(tensor::BitcastOp cast) {
  ImplicitLocOpBuilder b(cast.getLoc(), cast);
  const Type type = getElementTypeOrSelf(cast.getType());
  Value empty =
      tensor::EmptyOp::create(b, tensor::getMixedSizes(b, b.getLoc(), cast.getSource()), type);
  auto map =
      linalg::MapOp::create(b, cast.getSource(), empty, [&](OpBuilder&, Location, ValueRange in) {
        const bool changesSign = type.isInteger() && in[0].getType().isInteger();
        Operation* element = changesSign
                                 ? UnrealizedConversionCastOp::create(b, type, in[0]).getOperation()
                                 : arith::BitcastOp::create(b, type, in[0]);
        linalg::YieldOp::create(b, element->getResults());
      });
  cast->replaceAllUsesWith(map);
  cast.erase();
}

/// Upstream's lowering crashes on a dimension that expands into two dynamic ones.
void rewriteAsReshape(tensor::ExpandShapeOp expand) {
  if (expand.getOutputShape().size() < 2) return;
  ImplicitLocOpBuilder b(expand.getLoc(), expand);
  Value shape = tensor::FromElementsOp::create(
      b, getValueOrCreateConstantIndexOp(b, b.getLoc(), expand.getMixedOutputShape()));
  expand->replaceAllUsesWith(
      tensor::ReshapeOp::create(b, expand.getType(), expand.getSrc(), shape));
  expand.erase();
}

/// Upstream defines these ops by simpler ones.
void expandComposite(Operation* op) {
  IRRewriter rewriter(op);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    rewriter.replaceOp(op, *softmax.decomposeOperation(rewriter));
  else if (auto pack = dyn_cast<linalg::PackOp>(op))
    (void)linalg::lowerPack(rewriter, pack, false);
  else if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    (void)linalg::lowerUnPack(rewriter, unpack, false);
}

/// A bundle gives a scalar result as a tensor of rank 0.
void wrapScalars(func::ReturnOp end) {
  ImplicitLocOpBuilder b(UnknownLoc::get(end.getContext()), end);
  for (OpOperand& result : end->getOpOperands()) {
    const Type type = result.get().getType();
    if (!type.isIntOrIndexOrFloat()) continue;
    result.set(tensor::FromElementsOp::create(b, RankedTensorType::get({}, type), result.get()));
  }
}

/// With fewer elements in the arguments, LLVM's optimiser takes longer than it saves.
constexpr size_t kOptimiseAbove = 1 << 16;

Result<func::FuncOp> findFunction(ModuleOp module, std::string_view name) {
  SmallVector<func::FuncOp> found;
  module.walk([&](func::FuncOp function) {
    if (function.isExternal()) return;
    if (name.empty() ? function.isPublic() : function.getName() == StringRef(name)) {
      found.push_back(function);
    }
  });
  if (found.size() == 1) return found.front();
  if (name.empty()) return badInput("the source has {} public functions", found.size());
  return badInput("the source has no function '{}'", name);
}

Status checkArguments(func::FuncOp function, std::span<const TensorView> arguments) {
  if (arguments.size() != function.getNumArguments()) {
    return badInput("the function takes {} arguments, not {}", function.getNumArguments(),
                    arguments.size());
  }
  for (const auto [number, given, type] : llvm::enumerate(arguments, function.getArgumentTypes())) {
    const auto tensor = dyn_cast<RankedTensorType>(type);
    const ArrayRef<int64_t> shape = tensor ? tensor.getShape() : ArrayRef<int64_t>();
    if (!fits(given.type, LW_TRY(elementTypeOf(type))) ||
        failed(verifyCompatibleShape(shape, given.shape))) {
      return badInput("argument {} cannot be {}", number, describe(given.shape, given.type));
    }
  }
  return {};
}

Result<func::FuncOp> prepare(ModuleOp module, std::string_view name) {
  func::FuncOp function = LW_TRY(findFunction(module, name));
  function.setPublic();  // Or else the inliner drops it.
  if (failed(runPasses(module, "inline{default-pipeline=},convert-elementwise-to-linalg"))) {
    return internalError("the CPU reference cannot prepare the source");
  }
  for (Operation& op : llvm::make_early_inc_range(function.front())) expandComposite(&op);
  expandMicroscaling(function);
  markLookups(function);
  function.walk(rewriteAsMap);
  function.walk(rewriteAsReshape);
  function.walk(wrapScalars);
  return function;
}

Result<HeldTemporary> hold(const Temporary& temporary, Enclosure bounds) {
  const Tensor& like = bounds.low;
  if (temporary.data.size() < like.data.size()) {
    return fault("the bundle keeps {} in {} bytes, but the source makes it {}", temporary.value,
                 temporary.data.size(), describe(like.shape, like.type));
  }
  Tensor actual = {like.type, like.shape};
  actual.data.assign(temporary.data.begin(), temporary.data.begin() + std::ssize(like.data));
  return HeldTemporary{temporary.value, std::move(actual), std::move(bounds)};
}

/// What a reference is computed from.
struct Inputs {
  std::span<const TensorView> arguments;
  std::span<const Temporary> temporaries;
  const ReferenceOptions& options;
};

/// It changes `function` on the way.
Result<Reference> evaluate(func::FuncOp function, const Inputs& inputs) {
  std::vector<Tensor> unpacked;
  std::vector<HostBuffer> buffers;
  for (const TensorView& argument : inputs.arguments) {
    if (argument.packed) unpacked.push_back(LW_TRY(unpack(argument)));
    buffers.push_back(
        {argument.packed ? unpacked.back().data.data() : argument.data.data(), argument.shape});
  }
  const std::vector<const Temporary*> cuts = cutAtTemporaries(function, inputs.temporaries);
  for (const Temporary* cut : cuts) {
    const ElementType type = LW_TRY(elementTypeOf(function.getArgument(buffers.size()).getType()));
    buffers.push_back({cut->data.data(), {std::ssize(cut->data) / bytesOf(type)}});
  }

  OwningOpRef<ModuleOp> enclosing =
      parseSourceString<ModuleOp>(kHostDeclarations, function.getContext());
  auto builder = OpBuilder::atBlockEnd(enclosing->getBody());
  auto target = func::FuncOp::create(builder, builder.getUnknownLoc(), "bounds",
                                     builder.getFunctionType({}, {}));
  target.setNoInline(true);
  Sampler sampler = {.budget = inputs.options.sampleAbove};
  std::deque<Tally> tallies;
  llvm::append_range(buffers, LW_TRY(enclose(function, target, inputs.options, sampler, tallies)));
  size_t elements = 0;
  for (const HostBuffer& each : buffers) elements += llvm::product_of(each.shape);
  std::vector<Tensor> ends = LW_TRY(execute(target, buffers, elements > kOptimiseAbove));

  Reference reference;
  const size_t results = ends.size() / 2 - cuts.size();
  for (size_t i = 0; i < ends.size() / 2; ++i) {
    Enclosure bounds = {std::move(ends[2 * i]), std::move(ends[2 * i + 1])};
    if (i < results) {
      reference.results.push_back(std::move(bounds));
    } else {
      reference.temporaries.push_back(LW_TRY(hold(*cuts[i - results], std::move(bounds))));
    }
  }
  if (sampler.taken < sampler.offered) {
    reference.sampledShare =
        static_cast<double>(sampler.taken) / static_cast<double>(sampler.offered);
  }
  for (const Tally& tally : tallies) {
    if (2 * tally.blind <= tally.sums) continue;
    reference.doubts.push_back(
        fmt::format("the bounds of {} are wide enough to hide a dropped step in {} of its {} sums",
                    tally.value, tally.blind, tally.sums));
  }
  return reference;
}

Result<Reference> run(MLIRContext& context, std::string_view source, const Inputs& inputs) {
  const OwningOpRef<ModuleOp> module = parseWithNames(source, context);
  if (!module) return badInput("the CPU reference cannot parse the source");
  func::FuncOp function = LW_TRY(prepare(*module, inputs.options.function));
  LW_TRY(checkArguments(function, inputs.arguments));

  std::vector<std::string> unfilled;
  const auto withPoisoned = [&](size_t count) {
    const OwningOpRef<func::FuncOp> copy = function.clone();
    unfilled = fillEmptyTensors(*copy, count);
    return evaluate(*copy, inputs);
  };
  Reference reference = LW_TRY(withPoisoned(0));
  const auto changesWith = [&](size_t count) -> Result<bool> {
    const Reference other = LW_TRY(withPoisoned(count));
    return other.results != reference.results || other.temporaries != reference.temporaries;
  };
  if (unfilled.empty() || !LW_TRY(changesWith(unfilled.size()))) return reference;
  size_t culprit = 0;
  while (culprit + 1 < unfilled.size() && !LW_TRY(changesWith(culprit + 1))) ++culprit;
  return badInput("{}", unfilled[culprit])
      .note("the contents of a 'tensor.empty' are undefined, so the source has no right answer")
      .note("fill it first, with zeros if a sum starts from it");
}

}  // namespace

Result<Reference> computeReference(std::string_view source, std::span<const TensorView> arguments,
                                   const ReferenceOptions& options,
                                   std::span<const Temporary> temporaries) {
  const std::unique_ptr<MLIRContext> context = upstreamContext();
  std::vector<std::string> diagnostics;
  const ScopedDiagnosticHandler handler(
      context.get(), [&](Diagnostic& diagnostic) { diagnostics.push_back(diagnostic.str()); });
  Result<Reference> reference = run(*context, source, {arguments, temporaries, options});
  if (!reference) llvm::append_range(reference.error().notes, diagnostics);
  return reference;
}

}  // namespace lanewise
