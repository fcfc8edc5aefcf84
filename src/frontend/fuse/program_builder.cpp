#include "frontend/fuse/program_builder.h"

#include "frontend/fuse/elements.h"
#include "frontend/import/function.h"
#include "frontend/import/interface.h"
#include "frontend/limits.h"
#include "frontend/match/narrowing.h"
#include "frontend/refusal.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// A value that a kernel must leave in memory.
struct Output {
  Value value;
  KernelArgument buffer;
  /// At the kernel's current point.
  Value element;
  TensorIndex index;
};

/// Builds the kernels from the last to the first, so that each knows which of its values the later
/// ones read, and what nothing reads is never built.
class ProgramBuilder {
 public:
  ProgramBuilder(func::FuncOp function, Shapes shapes, const FusionPlan& plan,
                 Separations& separations, const ValueNames& names, const Gathering& gathering)
      : function_(function),
        shapes_(std::move(shapes)),
        plan_(plan),
        separations_(separations),
        names_(names),
        gathering_(gathering) {}

  Result<FormedProgram> build() && {
    program_.interface = LW_TRY(describeFunction(function_, shapes_));
    program_.module = ModuleOp::create(function_.getLoc());
    for (const auto [i, returned] : llvm::enumerate(function_.front().back().getOperands())) {
      store(beforeReshapes(returned), KernelArgument::result(i));
    }
    while (!pending_.empty()) {
      const auto last = pending_.extract(std::prev(pending_.end()));
      LW_TRY(addKernels(last.key(), last.mapped()));
    }
    if (isIncomplete_) return refuse(function_, "has too many lookups in operands of products");
    std::ranges::reverse(program_.formed);
    program_.rewrites = plan_.rewrites();
    program_.producers = plan_.producers();
    program_.interface.requirements = shapes_.sizes().requirements();
    return std::move(program_);
  }

 private:
  /// Orders the launches: after each group come the elementwise kernels that waited for it.
  struct Stage {
    int group;
    std::optional<int> elementwiseOrder;
    auto operator<=>(const Stage&) const = default;
  };

  void store(Value value, const KernelArgument& buffer) {
    if (llvm::is_contained(shapes_.of(value), 0)) return;
    const FusionPlan::Placement& placement = plan_[value];
    Stage stage{placement.latest};
    if (!placement.index) stage.elementwiseOrder = placement.order;
    pending_[stage].push_back({value, buffer});
    if (!isa<BlockArgument>(value) && !value.getDefiningOp<arith::ConstantOp>()) {
      homes_.try_emplace(value, buffer);
    }
  }

  Result<KernelArgument> homeOf(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      return KernelArgument::argument(argument.getArgNumber());
    }
    readLater_.insert(value);
    if (homes_.contains(value)) return homes_.at(value);
    if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      std::vector<Blob>& constants = program_.interface.constants;
      constants.push_back(
          {fmt::format("constant{}.bin", constants.size()), LW_TRY(bytesOfConstant(constant))});
      return homes_[value] = KernelArgument::constant(constants.size() - 1);
    }
    const int width = storageTypeOf(value.getType()).getIntOrFloatBitWidth() / 8;
    program_.scratch.push_back(
        {.bytes = shapes_.sizes().exprOf(productOf(shapes_.of(value)) * width)});
    store(value, KernelArgument::scratch(program_.scratch.size() - 1));
    return homes_.at(value);
  }

  [[nodiscard]] Separation separationOf(Value value) const {
    Operation* op = value.getDefiningOp();
    return op ? separations_.lookup(op->getResult(0)) : Separation();
  }

  Status addKernels(const Stage& stage, const std::vector<Output>& outputs) {
    const std::span<const Phase> phases =
        stage.elementwiseOrder ? std::span<const Phase>() : plan_.groups()[stage.group].phases;
    if (phases.empty()) return addKernel(stage, outputs, nullptr);
    for (const Phase& phase : llvm::reverse(phases)) {
      LW_TRY(addKernel(stage, outputs, &phase));
      program_.formed.back().notes.push_back(fmt::format(
          "the inserted zeros are skipped, {} (not with --strict)",
          phases.size() == 1
              ? "as every output has equally many taps that miss them"
              : fmt::format("in {} launches for outputs with different taps", phases.size())));
    }
    return {};
  }

  /// A copy for a convolution is a kernel of rows with nothing to fold, as a lane that has a block
  /// of them can both load and store whole vectors. Such a kernel has one axis for all the
  /// elements, so their number must be known to fit.
  [[nodiscard]] bool isCopyInRows(Value value) const {
    return plan_.arrangement().copies.contains(value) && separationOf(value).failures == 0 &&
           productOf(shapes_.of(value)).constant().value_or(INT64_MAX) <= kMaxAxisExtent;
  }

  /// If the value's rows are a half, a third or a quarter of those of the product before it: that
  /// product's batches and rows. A kernel over them may then become part of its epilogue.
  [[nodiscard]] std::optional<PerAxis<std::vector<int>>> axesOfProduct(Value value) const {
    const Extents extents = shapes_.of(value);
    const int latest = plan_[value].latest, last = static_cast<int>(extents.size()) - 1;
    if (latest < 0 || extents.empty() || !plan_.groups()[latest].product ||
        separationOf(value).failures > 0)
      return std::nullopt;
    const PerAxis<Polynomial>& product = plan_.groups()[latest].space.extents();
    PerAxis<std::vector<int>> axes{.n = {last}};
    Polynomial batches = 1, rows = 1;
    for (const int dimension : llvm::seq(last)) {
      const bool isBatch = batches != product.batch;
      (isBatch ? axes.batch : axes.m).push_back(dimension);
      (isBatch ? batches : rows) = (isBatch ? batches : rows) * extents[dimension];
    }
    const auto divides = [&](int runs) { return extents.back() * runs == product.n; };
    if (batches != product.batch || rows != product.m || llvm::none_of(llvm::seq(2, 5), divides))
      return std::nullopt;
    return axes;
  }

  [[nodiscard]] Space spaceOfElements(Value value) const {
    const Extents extents = shapes_.of(value);
    if (const auto own = axesOfProduct(value); own && !isCopyInRows(value)) return {extents, *own};
    if (!isCopyInRows(value)) return elementwiseSpace(extents, separationOf(value));
    PerAxis<std::vector<int>> axes;
    llvm::append_range(axes.m, llvm::seq(static_cast<int>(extents.size())));
    return {extents, axes};
  }

  Status addKernel(const Stage& stage, std::vector<Output> outputs, const Phase* phase) {
    const Value first = outputs[0].value;
    const Group* group = stage.elementwiseOrder ? nullptr : &plan_.groups()[stage.group];
    Operation* op = group ? group->op : first.getDefiningOp();
    if (!op) op = function_;
    const Space space = phase ? phase->space : group ? group->space : spaceOfElements(first);
    LW_TRY(limitAxes(op, space));
    // With nothing to reduce, the result is the initial value.
    const bool reduces = group && space.extents().k != 0;
    const bool isRows = group ? !group->product : isCopyInRows(first);
    KernelBuilder kernel(*program_.module, op->getLoc(), reduces ? space : space.withoutK(),
                         isRows ? KernelBuilder::Family::Rows : KernelBuilder::Family::Contraction);

    std::vector<KernelArgument> buffers;
    DenseMap<Value, Value> arguments;
    const auto bufferOf = [&](Value value) -> Result<Value> {
      if (arguments.contains(value)) return arguments.at(value);
      buffers.push_back(LW_TRY(homeOf(value)));
      return arguments[value] = kernel.addBuffer(value.getType());
    };
    Elements::Context context{op, shapes_, plan_, kernel, bufferOf, separations_, kMaxOperations};
    context.group = group;
    context.phase = phase;
    if (reduces && !isRows) LW_TRY(buildOperands(context, *group));

    Elements elements(context, group ? stage.group : -1);
    kernel.enter(kernel.lastRegion());
    if (!group) kernel.keepWithin(shapes_.of(first));
    if (phase) kernel.exchangeBounds(phase->bounds);
    if (group && !isRows)
      elements.define(op->getResult(0), LW_TRY(finishSum(context, elements, *group)));
    for (Output& output : outputs) {
      output.index = group ? context.located(*plan_[output.value].index) : space.loops();
      output.element = LW_TRY(group ? elements.at(output.value, {})
                                    : elements.compute(output.value, output.index));
    }
    if (isRows && reduces && !phase) adoptProducers(elements, outputs);
    kernel.reportBadIndices();
    const bool isLast = !phase || phase == &group->phases.back();
    for (const Output& output : outputs) {
      const Extents shape = shapes_.of(output.value);
      buffers.push_back(output.buffer);
      if (isLast && readLater_.contains(output.value) &&
          homes_.lookup(output.value) == output.buffer) {
        buffers.back().holds = names_.lookup(output.value);
        if (output.buffer.kind == KernelArgument::Kind::Scratch)
          buffers.back().heldBytes = program_.scratch[output.buffer.index].bytes;
      }
      kernel.write(output.element, kernel.addBuffer(output.element.getType()),
                   linearise(output.index, shape), productOf(shape));
    }
    lw::YieldOp::create(kernel.ops(), ValueRange());
    LW_TRY(record(context, buffers));
    for (const Output& output : outputs) {
      if (Operation* stored = output.value.getDefiningOp())
        program_.formed.back().ops.insert(stored);
    }
    return {};
  }

  /// A result that the rows are computed from, such as the sum before a norm, is written by their
  /// kernel, and not by one of its own.
  void adoptProducers(Elements& elements, std::vector<Output>& outputs) {
    constexpr size_t kMostOutputs = 8;
    std::erase_if(pending_, [&](const auto& entry) {
      const Value value = entry.second[0].value;
      if (!entry.first.elementwiseOrder || plan_[value].stored ||
          outputs.size() + entry.second.size() > kMostOutputs)
        return false;
      const auto computed = elements.computedOnTheWay(value);
      if (!computed) return false;
      for (const Output& output : entry.second)
        outputs.push_back({value, output.buffer, computed->first, computed->second});
      return true;
    });
  }

  Status buildOperands(Elements::Context& context, const Group& group) const {
    KernelBuilder& kernel = context.kernel;
    const auto multiply = [&](Region& region, ArrayRef<Value> factors) -> Result<Value> {
      kernel.enter(region);
      using enum Elements::Lookups;
      Elements elements(context, -1,
                        gathering_.freely.contains(group.op) ? Any
                        : gathering_.throughViews            ? Steady
                                                             : None);
      Value product;
      for (const Value factor : factors) {
        const Value value = LW_TRY(elements.inBody(group.op, factor, context.loops()));
        product = product ? kernel.arithmetic<arith::MulFOp, arith::MulIOp>(product, value) : value;
      }
      kernel.reportBadIndices();
      return product;
    };
    const Value lhs = LW_TRY(multiply(kernel.contraction().getLhs(), group.product->lhs));
    const Value rhs = LW_TRY(multiply(kernel.contraction().getRhs(), group.product->rhs));
    yieldNarrowest(kernel, lhs, rhs);
    return {};
  }

  /// Adds the initial value to the sum, and only then rounds to the result's type.
  static Result<Value> finishSum(Elements::Context& context, Elements& elements,
                                 const Group& group) {
    KernelBuilder& kernel = context.kernel;
    linalg::LinalgOp op = group.op;
    const Value accumulator = op.getMatchingBlockArgument(op.getDpsInitOperand(0));
    const Value initial = LW_TRY(elements.inBody(op, accumulator, context.loops()));
    if (kernel.contraction().getLhs().empty()) return initial;

    const Type type = initial.getType();
    Type wide = type;
    if (type.getIntOrFloatBitWidth() < 32) {
      wide = type.isInteger() ? Type(kernel.ops().getI32Type()) : kernel.ops().getF32Type();
    }
    Value sum = kernel.contraction().getEpilogue().addArgument(wide, op.getLoc());
    const Value start = kernel.convert(initial, wide);
    if (group.product->subtracts) {
      sum = kernel.arithmetic<arith::SubFOp, arith::SubIOp>(start, sum);
    } else if (!matchPattern(start, m_AnyZeroFloat())) {
      sum = kernel.arithmetic<arith::AddFOp, arith::AddIOp>(sum, start);
    }
    return kernel.convert(sum, type);
  }

  Status limitAxes(Operation* op, const Space& space) {
    for (const Axis axis : kAxes) {
      const Polynomial& extent = space.extents()[axis];
      if (!shapes_.sizes().require(shapes_.sizes().exprOf(extent) <= kMaxAxisExtent,
                                   "that is the limit of a kernel's axis")) {
        return refuse(op, "has {} points along {}, past the limit of {}", extent.text(),
                      lanewise::nameOf(axis), kMaxAxisExtent);
      }
    }
    return {};
  }

  Status record(const Elements::Context& context, const std::vector<KernelArgument>& buffers) {
    KernelBuilder& kernel = context.kernel;
    isIncomplete_ |= context.isIncomplete;
    for (const auto& [buffer, extent] : kernel.indexBuffers()) {
      const KernelArgument& home = buffers[buffer.getArgNumber()];
      if (home.kind != KernelArgument::Kind::Argument) continue;
      std::optional<Expr>& limit = program_.interface.arguments[home.index].indexBelow;
      const Expr own = shapes_.sizes().exprOf(extent);
      if (!limit || (limit->asConstant() && own.asConstant()))
        limit = min(limit.value_or(own), own);
    }
    const auto [used, symbols] = kernel.finish();
    if (used.size() > kMaxKernelTensors || symbols.size() > kMaxSizes) {
      return refuse(context.op,
                    "would use {} tensors and {} sizes in one kernel, past the limits of {} and {}",
                    used.size(), symbols.size(), kMaxKernelTensors, kMaxSizes);
    }
    FormedKernel& added = program_.formed.emplace_back();
    added.function = kernel.function();
    added.ops.insert(context.op);
    for (const Value sum : context.foldedSums) {
      if (names_.contains(sum)) added.foldedSums.push_back(nameOfWhole(names_.at(sum)));
    }
    if (context.group && context.group->product)
      added.products = {nameOfWhole(names_.lookup(context.op->getResult(0)))};
    for (const int buffer : used) added.buffers.push_back(buffers[buffer]);
    for (const int symbol : symbols)
      added.sizes.push_back(shapes_.sizes().exprOf(Polynomial::symbol(symbol)));
    return {};
  }

  func::FuncOp function_;
  Shapes shapes_;
  const FusionPlan& plan_;
  Separations& separations_;
  const ValueNames& names_;
  const Gathering& gathering_;
  FormedProgram program_;
  std::map<Stage, std::vector<Output>> pending_;
  DenseMap<Value, KernelArgument> homes_;
  DenseSet<Value> readLater_;  ///< From memory, by the kernels built so far.
  bool isIncomplete_ = false;
};

}  // namespace

Result<FormedProgram> buildProgram(func::FuncOp function, const Shapes& shapes,
                                   const FusionPlan& plan, Separations& separations,
                                   const ValueNames& names, const Gathering& gathering) {
  return ProgramBuilder(function, shapes, plan, separations, names, gathering).build();
}

}  // namespace lanewise::frontend
