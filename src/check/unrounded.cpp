#include "check/unrounded.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/Utils/Utils.h>
#include <mlir/IR/IRMapping.h>

#include "check/accumulators.h"
#include "check/generic.h"
#include "check/names.h"

namespace lanewise::check {
namespace {

using namespace mlir;

/// A narrower float is a code, and to round to it is to quantise. No kernel may leave that out.
bool isWidenable(Value value) {
  const Type type = getElementTypeOrSelf(value);
  return type.isF16() || type.isBF16() || type.isF32();
}

bool onlyMoves(Operation* op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp,
             tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::ConcatOp, tensor::PadOp,
             tensor::SplatOp, tensor::ExtractOp, arith::SelectOp>(op);
}

Type inF32(Type type) {
  const Type f32 = Float32Type::get(type.getContext());
  const auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? Type(RankedTensorType::get(tensor.getShape(), f32)) : f32;
}

Builder builderAfter(Value value) {
  Builder b(UnknownLoc::get(value.getContext()), value.getContext());
  b.setInsertionPointAfterValue(value);
  return b;
}

Value emptyLike(Builder& b, Value tensor) {
  return tensor::EmptyOp::create(b, inF32(tensor.getType()),
                                 tensor::createDynamicDimValues(b, b.getLoc(), tensor));
}

/// A named op cannot take further inputs.
void generalise(linalg::LinalgOp op) {
  if (isa<linalg::GenericOp>(op)) return;
  Builder b(op.getLoc(), op);
  auto generic =
      linalg::GenericOp::create(b, op->getResultTypes(), op.getDpsInputs(), op.getDpsInits(),
                                op.getIndexingMapsArray(), op.getIteratorTypesArray());
  generic.getRegion().takeBody(op->getRegion(0));
  op->replaceAllUsesWith(generic);
  op->erase();
}

/// Gives a scalar or a tensor a twin in f32, by following the arithmetic that it comes from back to
/// whatever is no arithmetic: an argument, a temporary, a sum, a conversion of a code, a `math` op.
class Twins {
 public:
  enum Kind {
    Unrounded,
    Size,        ///< All terms are added up as if positive.
    OffsetSize,  ///< The same, with one integer of each product at least `codeOffset` in size.
  };

  explicit Twins(int64_t codeOffset) : codeOffset_(static_cast<double>(codeOffset)) {}

  /// Null if it would be the value itself, or for a size its absolute value.
  Value find(Value value, Kind kind) {
    if (!isWidenable(value)) return {};
    if (const auto found = known_.find({value, kind}); found != known_.end()) return found->second;
    const Value twin = make(value, kind);
    return known_[{value, kind}] = twin;
  }

 private:
  Value make(Value value, Kind kind) {
    if (auto argument = dyn_cast<BlockArgument>(value)) return ofElement(argument, kind);
    Operation* op = value.getDefiningOp();
    if (isa<linalg::GenericOp>(op)) return ofElementwise(cast<OpResult>(value), kind);
    if (onlyMoves(op)) return ofMove(op, kind);
    if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) && kind == OffsetSize) {
      Builder b = builderAfter(value);
      return arith::MaximumFOp::create(b, plain(b, value, kind),
                                       constant(b, b.getF32Type(), codeOffset_));
    }
    const bool isArithmetic = isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                                  arith::NegFOp, arith::ExtFOp, arith::TruncFOp>(op);
    return isArithmetic && isWidenable(op->getOperand(0)) ? ofArithmetic(op, kind) : Value();
  }

  bool anyOperandDiffers(Operation* op, Kind kind) {
    return llvm::count_if(op->getOperands(), [&](Value x) { return find(x, kind) != nullptr; }) > 0;
  }

  Value get(Builder& b, Value value, Kind kind) {
    const Value twin = find(value, kind);
    return twin ? twin : plain(b, value, kind);
  }

  static Value plain(Builder& b, Value value, Kind kind) {
    if (const auto tensor = dyn_cast<RankedTensorType>(value.getType())) {
      const AffineMap identity = b.getMultiDimIdentityMap(tensor.getRank());
      const Value empty = emptyLike(b, value);
      Generic each(b, SmallVector(tensor.getRank(), utils::IteratorType::parallel));
      const Value element = each.input(value, identity);
      each.output(empty, identity);
      return each.finish(plain(b, element, kind)).getResult(0);
    }
    if (!value.getType().isF32()) value = arith::ExtFOp::create(b, b.getF32Type(), value);
    return kind == Unrounded ? value : math::AbsFOp::create(b, value);
  }

  Value ofElement(BlockArgument element, Kind kind) {
    auto op = dyn_cast<linalg::GenericOp>(element.getOwner()->getParentOp());
    OpOperand* operand = op ? op.getMatchingOpOperand(element) : nullptr;
    const Value tensor = op && op.isDpsInput(operand) ? find(operand->get(), kind) : Value();
    if (!tensor) return {};
    const auto position = static_cast<unsigned>(op.getNumDpsInputs());
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.insert(maps.begin() + position, op.getMatchingIndexingMap(operand));
    op.getInputsMutable().append(tensor);
    op.setIndexingMapsAttr(mlir::Builder(op).getAffineMapArrayAttr(maps));
    return op.getBlock()->insertArgument(position, inF32(element.getType()), op.getLoc());
  }

  Value ofElementwise(OpResult result, Kind kind) {
    auto op = cast<linalg::GenericOp>(result.getOwner());
    const unsigned number = result.getResultNumber();
    if (op.getNumReductionLoops() > 0 || !op.getRegionOutputArgs()[number].use_empty()) return {};
    const Value element = find(op.getBlock()->back().getOperand(number), kind);
    if (!element) return {};
    Builder b = builderAfter(result);
    const Value empty = emptyLike(b, op.getOutputs()[number]);
    IRMapping copies;
    auto copy = cast<linalg::GenericOp>(b.clone(*op, copies));
    copy.getDpsInitOperand(number)->set(empty);
    copy.getRegionOutputArgs()[number].setType(b.getF32Type());
    copy.getBlock()->back().setOperand(number, copies.lookupOrDefault(element));
    copy->getResult(number).setType(empty.getType());
    return copy->getResult(number);
  }

  Value ofMove(Operation* op, Kind kind) {
    if (!anyOperandDiffers(op, kind)) return {};
    Builder b = builderAfter(op->getResult(0));
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return isWidenable(operand) ? get(b, operand, kind) : operand;
    });
    Operation* copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(inF32(op->getResult(0).getType()));
    if (auto pad = dyn_cast<tensor::PadOp>(copy)) {
      Operation* yield = pad.getBody()->getTerminator();
      b.setInsertionPoint(yield);
      yield->setOperand(0, plain(b, yield->getOperand(0), kind));
    }
    return copy->getResult(0);
  }

  Value ofArithmetic(Operation* op, Kind kind) {
    const Value result = op->getResult(0), x = op->getOperand(0), y = op->getOperands().back();
    const bool adds = isa<arith::AddFOp, arith::SubFOp>(op);
    const bool rounds = !result.getType().isF32() && !isa<arith::NegFOp>(op);
    if (!anyOperandDiffers(op, kind) && !(kind == Unrounded ? rounds : adds)) return {};

    Builder b = builderAfter(result);
    const Value first = get(b, x, kind);
    if (op->getNumOperands() == 1)
      return kind == Unrounded && isa<arith::NegFOp>(op) ? arith::NegFOp::create(b, first) : first;
    if (kind == Unrounded) {
      return b
          .create(b.getLoc(), op->getName().getIdentifier(), {first, get(b, y, kind)},
                  first.getType())
          ->getResult(0);
    }
    if (adds) return arith::AddFOp::create(b, first, get(b, y, kind));
    if (isa<arith::DivFOp>(op)) return arith::DivFOp::create(b, first, plain(b, y, kind));
    const Value product = arith::MulFOp::create(b, first, get(b, y, Size));
    if (kind == Size) return product;
    const Value other = get(b, x, Size);
    return arith::MaximumFOp::create(b, product, arith::MulFOp::create(b, other, get(b, y, kind)));
  }

  double codeOffset_;
  DenseMap<std::pair<Value, int>, Value> known_;
};

UnroundedTerms termsOf(const FreeOrder& sum, const MovedRoundings& licence, Twins& twins) {
  UnroundedTerms terms{&licence, {{sum.factors.begin(), sum.factors.end()}}};
  UnroundedTerms::Factors sizes = terms.variants[0];
  for (const auto [side, factor] : llvm::enumerate(sum.factors)) {
    if (const Value unrounded = twins.find(factor, Twins::Unrounded)) {
      for (UnroundedTerms::Factors variant : SmallVector(terms.variants)) {
        variant[side] = unrounded;
        terms.variants.push_back(variant);
      }
    }
    const Twins::Kind kind = licence.codeOffset > 0 ? Twins::OffsetSize : Twins::Size;
    if (const Value size = licence.group > 0 ? twins.find(factor, kind) : Value())
      sizes[side] = size;
  }
  if (sizes != terms.variants[0]) terms.sizes = sizes;
  terms.variants.erase(terms.variants.begin());
  return terms;
}

}  // namespace

DenseMap<Value, UnroundedTerms> addUnroundedTerms(func::FuncOp function,
                                                  std::span<const MovedRoundings> licences) {
  DenseMap<Value, UnroundedTerms> terms;
  if (licences.empty()) return terms;
  function.walk(generalise);
  std::map<int64_t, Twins> byOffset;
  for (auto op : llvm::to_vector(function.getOps<linalg::GenericOp>())) {
    if (op.getNumReductionLoops() == 0 || op->getNumResults() != 1) continue;
    const OpResult result = op->getResult(0);
    const auto licence = std::ranges::find_if(licences, [&](const MovedRoundings& each) {
      return llvm::is_contained(each.sums, nameOf(result)) || llvm::is_contained(each.sums, "");
    });
    if (licence == licences.end() || !isWidenable(result)) continue;
    const std::optional<FreeOrder> sum = freeOrderOf(op, 0);
    if (!sum || sum->multiplies) continue;
    Twins& twins = byOffset.try_emplace(licence->codeOffset, licence->codeOffset).first->second;
    terms[result] = termsOf(*sum, *licence, twins);
  }
  return terms;
}

}  // namespace lanewise::check
