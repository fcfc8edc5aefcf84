#include "frontend/launches/row_factor.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include "kernels/least_value.h"
#include "kernels/rows/places.h"
#include "kernels/unrounded.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// How far back through the ops factors are looked for.
constexpr int kLookBack = 12;
/// The reciprocal of a divisor that is no less is far from overflowing an f32.
constexpr double kLeastDivisor = 1e-30;

bool isNeverInfinite(Value value) {
  Operation* op = value.getDefiningOp();
  if (isa<ExtFOp, TruncFOp>(op)) return isNeverInfinite(op->getOperand(0));
  if (isa<math::RsqrtOp>(op)) return leastOf(op->getOperand(0)) >= kLeastDivisor;
  return isa<DivFOp>(op) && matchPattern(op->getOperand(0), m_OneFloat()) &&
         leastOf(op->getOperand(1)) >= kLeastDivisor;
}

/// A value as a product, but for its roundings.
class Factors {
 public:
  struct Factor {
    Value value;
    bool divides;
  };

  explicit Factors(Block& lhs) : places_(lhs) { add(lhs.back().getOperand(0), false, kLookBack); }

  SmallVector<Factor> ofFolds, others;

  [[nodiscard]] bool isOfRow(Value value) const { return places_[value].scope == rows::Scope::Row; }

 private:
  void add(Value value, bool divides, int lookBack) {
    Operation* op = value.getDefiningOp();
    const bool needsFold = places_[value].pass > 0;
    const bool isProduct =
        needsFold && !isOfRow(value) && isa<MulFOp, DivFOp, ExtFOp, TruncFOp>(op);
    const auto isWidenable = [](Type type) {
      return type.isF16() || type.isBF16() || type.isF32();
    };
    if (lookBack == 0 || !isProduct || !isWidenable(value.getType()) ||
        !llvm::all_of(op->getOperandTypes(), isWidenable)) {
      (needsFold ? ofFolds : others).push_back({value, divides});
      return;
    }
    add(op->getOperand(0), divides, lookBack - 1);
    if (op->getNumOperands() == 2) add(op->getOperand(1), divides != isa<DivFOp>(op), lookBack - 1);
  }

  rows::Places places_;
};

Value productOf(ImplicitLocOpBuilder& builder, ArrayRef<Factors::Factor> factors) {
  Value product = ConstantOp::create(builder, builder.getF32FloatAttr(1));
  for (const auto& [value, divides] : factors) {
    const Value wide = unrounded(builder, value);
    product = divides ? builder.createOrFold<DivFOp>(product, wide)
                      : builder.createOrFold<MulFOp>(wide, product);
  }
  return product;
}

/// The one factor that is left, if `type` holds it as it was read.
Value exactRest(ArrayRef<Factors::Factor> others, Type type) {
  if (others.size() != 1 || others[0].divides) return {};
  Value value = others[0].value;
  if (auto extension = value.getDefiningOp<ExtFOp>(); extension && value.getType() != type)
    value = extension.getIn();
  return value.getType() == type && value.getDefiningOp<lw::ReadOp>() ? value : Value();
}

}  // namespace

std::optional<HoistedFactor> hoistRowFactor(lw::ContractionOp product) {
  Block& lhs = product.getLhs().front();
  auto folds = llvm::to_vector(lhs.getOps<lw::FoldOp>());
  if (folds.size() != 1 || folds[0].getCombiner() != Combiner::addf ||
      !folds[0].getType().isF32() || !product.getEpilogue().getArgument(0).getType().isF32())
    return std::nullopt;
  const Factors factors(lhs);
  if (factors.ofFolds.size() != 1) return std::nullopt;
  const auto [factor, divides] = factors.ofFolds[0];
  if (!factors.isOfRow(factor) ||
      !(divides ? leastOf(factor) >= kLeastDivisor : isNeverInfinite(factor)))
    return std::nullopt;

  Operation& yield = lhs.back();
  const Type type = yield.getOperand(0).getType();
  Value rest = exactRest(factors.others, type);
  // Before the factor has scaled it, an f16 could overflow or lose its bits as a denormal.
  if (!rest && type.isF16()) return std::nullopt;

  ImplicitLocOpBuilder builder(yield.getLoc(), &yield);
  HoistedFactor hoisted;
  if (!rest) {
    rest = productOf(builder, factors.others);
    if (type.isBF16()) {
      rest = builder.createOrFold<TruncFOp>(type, rest);
      hoisted.roundedTo = ElementType::BF16;
    }
  }
  yield.setOperands({rest, productOf(builder, factors.ofFolds)});
  return hoisted;
}

}  // namespace lanewise::frontend
