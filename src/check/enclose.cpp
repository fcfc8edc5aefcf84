#include "check/enclose.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/IR/IRMapping.h>

#include <cmath>

#include "check/accumulators.h"
#include "check/generic.h"
#include "check/lookups.h"
#include "check/names.h"
#include "check/product.h"
#include "check/softmax.h"
#include "check/unrounded.h"

namespace lanewise::check {
namespace {

using namespace mlir;

Failure unsupported(Operation* op, std::string_view why) {
  return badInput("the CPU reference cannot bound '{}': {}", op->getName().getStringRef().str(),
                  why);
}

bool isReduction(Operation* op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && linalgOp.getNumReductionLoops() > 0;
}

bool feedsReduction(Operation* op) {
  llvm::SetVector<Operation*> reached;
  reached.insert(op);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation* user : reached[i]->getUsers()) {
      if (!isa<tensor::DimOp>(user)) reached.insert(op->getBlock()->findAncestorOpInBlock(*user));
    }
  }
  return llvm::any_of(llvm::drop_begin(reached), isReduction);
}

/// Whether an 8-bit float goes into the contraction, other than through an earlier one. If not, it
/// is on no fp8 instruction, whatever the function's other contractions are.
bool takesFp8(Operation* contraction) {
  llvm::SetVector<Operation*> reached;
  reached.insert(contraction);
  bool found = false;
  for (size_t i = 0; i < reached.size(); ++i) {
    reached[i]->walk([&](Operation* op) {
      for (Value operand : op->getOperands()) {
        auto type = dyn_cast<FloatType>(getElementTypeOrSelf(operand));
        found |= type && type.getWidth() <= 8;
        Operation* producer = operand.getDefiningOp();
        if (producer && !isReduction(producer) && !isa<tensor::DimOp>(producer))
          reached.insert(producer);
      }
    });
  }
  return found;
}

/// Operands reach the instructions as f16 at the narrowest, and every other type has f32's range.
double flushThreshold(func::FuncOp function) {
  const auto isNarrow = [](Type shaped) {
    auto type = dyn_cast<FloatType>(getElementTypeOrSelf(shaped));
    return type && (type.isF16() || type.getWidth() <= 8);
  };
  const WalkResult found = function.walk([&](Operation* op) {
    return llvm::any_of(op->getOperandTypes(), isNarrow) ? WalkResult::interrupt()
                                                         : WalkResult::advance();
  });
  return found.wasInterrupted() ? 0x1p-14 : 0x1p-126;
}

/// The elements of a constant that is more than one repeated value, if they are whole bytes.
const void* storedElements(Operation* op) {
  auto constant = dyn_cast<arith::ConstantOp>(op);
  auto type = constant ? dyn_cast<RankedTensorType>(constant.getType()) : nullptr;
  if (!type || !type.getElementType().isIntOrFloat() || type.getElementTypeBitWidth() % 8 != 0) {
    return nullptr;
  }
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue())) {
    const int64_t bytes = type.getNumElements() * type.getElementTypeBitWidth() / 8;
    return std::ssize(resource.getData()) == bytes ? resource.getData().data() : nullptr;
  }
  auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
  return dense && !dense.isSplat() ? dense.getRawData().data() : nullptr;
}

/// Copies a function op by op, keeping the two bounds of each of its values.
class Encloser {
 public:
  Encloser(func::FuncOp target, SumOptions sumOptions, const ReferenceOptions& options,
           std::deque<Tally>& tallies)
      : target_(target),
        b_(target.getLoc(), target.getContext()),
        sumOptions_(std::move(sumOptions)),
        treeSums_(options.treeSums),
        movedRoundings_(options.movedRoundings),
        attentionWeights_(options.attentionWeights),
        tallies_(tallies) {}

  Result<std::vector<HostBuffer>> run(func::FuncOp source) {
    unrounded_ = addUnroundedTerms(source, movedRoundings_);
    if (attentionWeights_) softmax_ = {source, *attentionWeights_};
    b_.setInsertionPointToStart(target_.addEntryBlock());
    for (Value argument : source.getArguments()) addArgumentFor(argument);
    Block& block = source.front();
    for (Operation& op : block.without_terminator()) LW_TRY(visit(&op));
    SmallVector<Value> results;
    for (Value result : block.getTerminator()->getOperands()) {
      results.append({boundsOf(result).low, boundsOf(result).high});
    }
    func::ReturnOp::create(b_, results);
    guardLookups(target_);
    target_.setType(
        b_.getFunctionType(target_.front().getArgumentTypes(), ValueRange(results).getTypes()));
    for (unsigned i = 0; i < target_.getNumArguments(); ++i) {
      target_.setArgAttr(i, "bufferization.writable", b_.getBoolAttr(false));
    }
    return constants_;
  }

 private:
  Bounds boundsOf(Value value) const { return {low_.lookup(value), high_.lookup(value)}; }

  void record(Value value, Bounds bounds) {
    low_.map(value, bounds.low);
    high_.map(value, bounds.high);
  }

  void addArgumentFor(Value value) {
    Value argument = target_.front().addArgument(value.getType(), b_.getLoc());
    record(value, {argument, argument});
  }

  Status visit(Operation* op) {
    // The bundle's own requirements have checked the sizes.
    if (op->getName().getStringRef() == "cf.assert") return {};
    if (const void* data = storedElements(op)) {
      addArgumentFor(op->getResult(0));
      constants_.push_back({data, cast<ShapedType>(op->getResult(0).getType()).getShape().vec()});
      return {};
    }
    if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
      return isReduction(op) ? visitReduction(linalgOp) : visitElementwise(linalgOp);
    }
    // torch-mlir works out dynamic extents in i64.
    const auto isSize = [&](Value x) {
      return (x.getType().isInteger(64) || x.getType().isInteger(1)) && boundsOf(x).exact();
    };
    if (llvm::all_of(op->getOperands(), isSize) &&
        llvm::all_of(op->getResultTypes(), [](Type type) { return type.isInteger(); })) {
      return visitOther(op);
    }
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return boundsOf(x); });
    const bool isCertain = llvm::all_of(operands, std::mem_fn(&Bounds::exact));
    const auto takes = [&](auto isFitting) {
      return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
             !operands.empty() && op->getNumResults() == 1 &&
             isFitting(op->getResult(0).getType()) &&
             llvm::all_of(op->getOperandTypes(), isFitting);
    };
    if (takes([](Type type) { return type.isIntOrFloat(); })) {
      record(op->getResult(0), softmax_.bound(b_, op, operands));
    } else if (!isCertain && takes([](Type type) { return type.isIntOrIndex(); })) {
      record(op->getResult(0), boundIndexOp(b_, op, operands));
    } else if (auto lookup = dyn_cast<tensor::ExtractOp>(op); lookup && !isCertain) {
      record(lookup, boundLookup(b_, lookup, operands));
    } else {
      return visitOther(op);
    }
    return {};
  }

  /// Any op may be copied if its operands are certain. One that only moves elements about, such as
  /// a reshape or a pad, is otherwise copied for each bound.
  Status visitOther(Operation* op) {
    bool certain = true;
    op->walk([&](Operation* inner) {
      for (Value operand : inner->getOperands()) {
        if (low_.contains(operand) && !boundsOf(operand).exact()) certain = false;
      }
    });
    Operation* low = b_.clone(*op, low_);
    if (certain || isa<tensor::DimOp>(op)) {
      high_.map(op->getResults(), low->getResults());
      return {};
    }
    const bool computes = llvm::any_of(
        op->getRegions(), [](Region& region) { return !llvm::hasSingleElement(region.getOps()); });
    if (!isa<tensor::TensorDialect>(op->getDialect()) || isa<tensor::BitcastOp>(op) || computes) {
      return unsupported(op, "its operands depend on rounding");
    }
    b_.clone(*op, high_);
    return {};
  }

  /// Bounds `wanted`, in the body of `generic`. A reduction's accumulators are left to the caller.
  Status visitBody(linalg::LinalgOp op, Generic& generic, ValueRange wanted) {
    const SetVector<Value> needed = valuesBehind(op, wanted);
    for (OpOperand* operand : op.getOpOperandsMatchingBBargs()) {
      Value element = op.getMatchingBlockArgument(operand);
      // An unused input may still be all that gives a loop its extent.
      if (op.isDpsInput(operand) || (needed.contains(element) && !isReduction(op))) {
        record(element,
               generic.input(boundsOf(operand->get()), op.getMatchingIndexingMap(operand)));
      }
    }
    for (Operation& inner : op.getBlock()->without_terminator()) {
      if (llvm::any_of(inner.getResults(), [&](Value x) { return needed.contains(x); }))
        LW_TRY(visit(&inner));
    }
    return {};
  }

  Status visitElementwise(linalg::LinalgOp op) {
    Generic generic(b_, op.getIteratorTypesArray());
    LW_TRY(visitBody(op, generic, op.getBlock()->getTerminator()->getOperands()));
    SmallVector<Value> yielded;
    SmallVector<std::pair<size_t, size_t>> positions;
    for (OpOperand& init : op.getDpsInitsMutable()) {
      const Bounds element = boundsOf(op.getMatchingYieldValue(&init)->get());
      const size_t first = yielded.size();
      yielded.push_back(element.low);
      if (!element.exact()) yielded.push_back(element.high);
      positions.emplace_back(first, yielded.size() - 1);
      for (size_t i = first; i < yielded.size(); ++i) {
        generic.output(boundsOf(init.get()).low, op.getMatchingIndexingMap(&init));
      }
    }
    linalg::GenericOp built = generic.finish(yielded);
    for (const auto [result, position] : llvm::zip(op->getResults(), positions)) {
      record(result, {built.getResult(position.first), built.getResult(position.second)});
    }
    return {};
  }

  SmallVector<Value> loopExtents(linalg::LinalgOp op) {
    SmallVector<Value> sizes;
    for (OpOperand& operand : op->getOpOperands()) {
      for (int64_t axis = 0; axis < op.getRank(&operand); ++axis) {
        sizes.push_back(b_.createOrFold<tensor::DimOp>(low_.lookup(operand.get()), axis));
      }
    }
    return llvm::map_to_vector(op.getShapesToLoopsMap().getResults(), [&](AffineExpr size) {
      return sizes[cast<AffineDimExpr>(size).getPosition()];
    });
  }

  Status visitReduction(linalg::LinalgOp op) {
    SmallVector<OpResult> ordered;
    for (const OpResult result : op->getResults()) {
      if (const std::optional<FreeOrder> terms = freeOrderOf(op, result.getResultNumber())) {
        record(result, LW_TRY(boundInAnyOrder(result, *terms)));
      } else {
        ordered.push_back(result);
      }
    }
    return ordered.empty() ? Status() : visitInOrder(op, ordered);
  }

  Result<Bounds> boundInAnyOrder(OpResult result, const FreeOrder& terms) {
    auto op = cast<linalg::LinalgOp>(result.getOwner());
    const Accumulator accumulator{op.getIteratorTypesArray(), loopExtents(op),
                                  op.getIndexingMapMatchingResult(result),
                                  boundsOf(op.getDpsInits()[result.getResultNumber()])};
    const auto builderOf = [&](ArrayRef<Value> factors) -> BuildFactors {
      return [this, op, factors](Generic& generic) -> Result<SmallVector<Bounds>> {
        LW_TRY(visitBody(op, generic, factors));
        SmallVector<Bounds> bounds(llvm::map_range(factors, [&](Value x) { return boundsOf(x); }));
        softmax_.widen(b_, factors, bounds);
        return bounds;
      };
    };
    const BuildFactors buildFactors = builderOf(terms.factors);
    if (terms.multiplies) return boundProduct(b_, accumulator, buildFactors);
    SumOptions options = sumOptions_;
    if (feedsReduction(op)) options.sampler = nullptr;
    if (options.truncation > 0 && !takesFp8(op)) options.truncation = 0;
    if (const auto tree = treeSums_.find(nameOf(result)); tree != treeSums_.end())
      options = {.treeWidth = tree->second, .sampler = options.sampler};
    if (const auto found = unrounded_.find(result); found != unrounded_.end()) {
      const auto& [licence, variants, sizes] = found->second;
      options.moved = licence;
      for (const auto& factors : variants) options.unrounded.push_back(builderOf(factors));
      if (!sizes.empty()) options.sizes = builderOf(sizes);
    }
    options.tally = &tallies_.emplace_back(mention(result));
    return boundSum(b_, accumulator, buildFactors, options);
  }

  /// Runs the source's own loops, on both bounds of each accumulator.
  Status visitInOrder(linalg::LinalgOp op, ArrayRef<OpResult> results) {
    Generic generic(b_, op.getIteratorTypesArray());
    SmallVector<Value> updates, yielded;
    for (const OpResult result : results) {
      const unsigned number = result.getResultNumber();
      const Bounds init = boundsOf(op.getDpsInits()[number]);
      const AffineMap map = op.getIndexingMapMatchingResult(result);
      record(op.getRegionOutputArgs()[number],
             {generic.output(init.low, map), generic.output(init.high, map)});
      updates.push_back(op.getBlock()->getTerminator()->getOperand(number));
    }
    LW_TRY(visitBody(op, generic, updates));
    for (Value update : updates) yielded.append({boundsOf(update).low, boundsOf(update).high});
    linalg::GenericOp built = generic.finish(yielded);
    for (const auto [i, result] : llvm::enumerate(results))
      record(result, {built.getResult(2 * i), built.getResult(2 * i + 1)});
    return {};
  }

  func::FuncOp target_;
  Builder b_;
  SumOptions sumOptions_;
  const std::map<std::string, int64_t>& treeSums_;
  std::span<const MovedRoundings> movedRoundings_;
  DenseMap<Value, UnroundedTerms> unrounded_;
  std::optional<ElementType> attentionWeights_;
  SoftmaxLicence softmax_;
  std::deque<Tally>& tallies_;
  IRMapping low_, high_;
  std::vector<HostBuffer> constants_;
};

}  // namespace

Result<std::vector<HostBuffer>> enclose(func::FuncOp source, func::FuncOp target,
                                        const ReferenceOptions& options, Sampler& sampler,
                                        std::deque<Tally>& tallies) {
  if (!source.getBody().hasOneBlock()) return unsupported(source, "it has branches");
  const SumOptions sumOptions = {
      .flushBelow = options.flushesDenormalOperands ? flushThreshold(source) : 0,
      // Each of two factors loses less than its tenth fraction bit.
      .productError = options.reducedPrecisionOperands ? 0x1p-9 : 0,
      .truncation = options.fp8SumBits ? std::ldexp(1, -*options.fp8SumBits) : 0,
      .sampler = &sampler};
  return Encloser(target, sumOptions, options, tallies).run(source);
}

}  // namespace lanewise::check
