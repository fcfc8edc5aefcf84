#include "dialect/build/index.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

namespace lanewise {

namespace arith = mlir::arith;

Index::Index(mlir::ImplicitLocOpBuilder& builder, mlir::Value value) {
  if (const std::optional<int64_t> known = mlir::getConstantIntValue(value)) {
    constant_ = *known;
  } else {
    builder_ = &builder;
    value_ = value;
  }
}

Index::Index(mlir::ImplicitLocOpBuilder& builder, const Polynomial& size)
    : constant_(size.constant().value_or(0)) {
  if (size.constant()) return;
  builder_ = &builder;
  value_ = lw::CoordinateOp::create(builder, builder.getI32Type(),
                                    lw::IndexAttr::get(builder.getContext(), size));
}

mlir::Value Index::value(mlir::ImplicitLocOpBuilder& builder) const {
  return value_ ? value_ : arith::ConstantIntOp::create(builder, constant_, 32);
}

template <class Op, class Fold>
Index Index::combine(const Index& left, const Index& right, Fold fold) {
  mlir::ImplicitLocOpBuilder* builder = left.builder_ ? left.builder_ : right.builder_;
  if (!builder) return fold(left.constant_, right.constant_);
  const mlir::Value first = left.value(*builder);
  return {*builder, builder->createOrFold<Op>(first, right.value(*builder))};
}

Index operator+(const Index& left, const Index& right) {
  return Index::combine<arith::AddIOp>(left, right, std::plus());
}

Index operator-(const Index& left, const Index& right) {
  return Index::combine<arith::SubIOp>(left, right, std::minus());
}

Index operator*(const Index& left, const Index& right) {
  return Index::combine<arith::MulIOp>(left, right, std::multiplies());
}

Index operator/(const Index& left, const Index& right) {
  return Index::combine<arith::DivUIOp>(left, right, std::divides());
}

Index operator%(const Index& left, const Index& right) {
  return Index::combine<arith::RemUIOp>(left, right, std::modulus());
}

Index min(const Index& left, const Index& right) {
  return Index::combine<arith::MinSIOp>(left, right, std::ranges::min);
}

Index max(const Index& left, const Index& right) {
  return Index::combine<arith::MaxSIOp>(left, right, std::ranges::max);
}

mlir::Value boolean(mlir::ImplicitLocOpBuilder& builder, bool value) {
  return arith::ConstantIntOp::create(builder, value ? 1 : 0, 1);
}

mlir::Value isLess(mlir::ImplicitLocOpBuilder& builder, const Index& left, const Index& right) {
  const mlir::Value first = left.value(builder);
  return builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, first,
                                             right.value(builder));
}

Index choose(mlir::ImplicitLocOpBuilder& builder, mlir::Value condition, const Index& yes,
             const Index& no) {
  const mlir::Value first = yes.value(builder);
  return {builder, builder.createOrFold<arith::SelectOp>(condition, first, no.value(builder))};
}

}  // namespace lanewise
