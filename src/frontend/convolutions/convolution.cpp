#include "frontend/convolutions/convolution.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "frontend/limits.h"
#include "frontend/match/sum.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

bool isExtension(Operation* op) {
  return isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::SIToFPOp,
                         arith::UIToFPOp>(op);
}

/// The operand whose element a value of the body is, perhaps extended. Null if there is none.
OpOperand* operandBehind(linalg::LinalgOp op, Value value) {
  while (isExtension(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  const auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != op.getBlock()) return nullptr;
  return op.getOpOperandsMatchingBBargs()[argument.getArgNumber()];
}

/// The loop and the factor of `loop` or `loop * factor`.
std::optional<std::pair<int, int64_t>> matchMultiple(AffineExpr term) {
  int64_t factor = 1;
  if (term.getKind() == AffineExprKind::Mul) {
    const auto product = cast<AffineBinaryOpExpr>(term);
    const auto constant = dyn_cast<AffineConstantExpr>(product.getRHS());
    factor = constant ? constant.getValue() : 0;
    term = product.getLHS();
  }
  const auto loop = dyn_cast<AffineDimExpr>(term);
  if (!loop || factor < 1 || factor > kMaxAxisExtent) return std::nullopt;
  return std::pair(static_cast<int>(loop.getPosition()), factor);
}

void findSlides(Convolution& convolution) {
  const AffineMap map = convolution.op.getMatchingIndexingMap(convolution.image);
  const auto isUsedOnce = [&](int loop) {
    return llvm::count_if(map.getResults(),
                          [&](AffineExpr index) { return index.isFunctionOfDim(loop); }) == 1;
  };
  for (const auto [dimension, index] : llvm::enumerate(map.getResults())) {
    if (index.getKind() != AffineExprKind::Add) continue;
    auto output = matchMultiple(cast<AffineBinaryOpExpr>(index).getLHS());
    auto tap = matchMultiple(cast<AffineBinaryOpExpr>(index).getRHS());
    if (!output || !tap) continue;
    if (convolution.isSummedOver(output->first)) std::swap(output, tap);
    if (convolution.isSummedOver(output->first) || !convolution.isSummedOver(tap->first) ||
        !isUsedOnce(output->first) || !isUsedOnce(tap->first) ||
        convolution.indexes(output->first, convolution.filter))
      continue;
    convolution.slides.push_back(
        {static_cast<unsigned>(dimension), output->first, tap->first, output->second, tap->second});
  }
}

std::optional<OperandDimension> throughStructured(linalg::LinalgOp op, unsigned dimension) {
  if (op->getNumResults() != 1) return std::nullopt;
  OpOperand* source = operandBehind(op, op.getBlock()->back().getOperand(0));
  if (!source) return std::nullopt;
  const AffineMap from = op.getMatchingIndexingMap(source), to = op.getIndexingMapsArray().back();
  if (!from.isPermutation() || !to.isPermutation()) return std::nullopt;
  return OperandDimension{source, *from.getResultPosition(to.getResult(dimension))};
}

}  // namespace

bool Convolution::indexes(int loop, OpOperand* operand) const {
  return linalg::LinalgOp(op).getMatchingIndexingMap(operand).isFunctionOfDim(loop);
}

bool Convolution::isSummedOver(int loop) const {
  return !indexes(loop, linalg::LinalgOp(op).getDpsInitOperand(0));
}

bool Convolution::slidesAlong(int loop) const {
  return llvm::any_of(
      slides, [&](const Slide& slide) { return slide.output == loop || slide.tap == loop; });
}

std::optional<Convolution> matchConvolution(linalg::LinalgOp op) {
  const std::optional<Sum> sum = matchSum(op);
  if (!sum || sum->factors.size() != 2) return std::nullopt;
  OpOperand *first = operandBehind(op, sum->factors[0]),
            *second = operandBehind(op, sum->factors[1]);
  if (!first || !second) return std::nullopt;
  for (Convolution convolution : {Convolution{op, first, second}, Convolution{op, second, first}}) {
    findSlides(convolution);
    if (!convolution.slides.empty()) return convolution;
  }
  return std::nullopt;
}

std::optional<OperandDimension> OperandDimension::earlier() const {
  Operation* op = operand->get().getDefiningOp();
  if (!op || op->getNumOperands() == 0) return std::nullopt;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return throughStructured(structured, dimension);
  OpOperand* source = &op->getOpOperand(0);
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    const auto groups = collapse.getReassociationIndices();
    return OperandDimension{source, static_cast<unsigned>(groups[dimension].back())};
  }
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    const auto groups = expand.getReassociationIndices();
    for (const auto [number, group] : llvm::enumerate(groups)) {
      if (llvm::is_contained(group, dimension))
        return OperandDimension{source, static_cast<unsigned>(number)};
    }
  }
  if (!isExtension(op) &&
      !isa<tensor::PadOp, tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::CastOp>(op))
    return std::nullopt;
  const auto rankOf = [](Value value) { return cast<ShapedType>(value.getType()).getRank(); };
  if (rankOf(source->get()) != rankOf(operand->get())) return std::nullopt;
  return OperandDimension{source, dimension};
}

}  // namespace lanewise::frontend
