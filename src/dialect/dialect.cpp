#include "dialect/dialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "dialect/dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/attributes.cpp.inc"

namespace lanewise {

llvm::hash_code hash_value(const IndexForm& form) { return llvm::hash_value(form.text()); }
llvm::hash_code hash_value(const Access& access) { return llvm::hash_value(access.text()); }
llvm::hash_code hash_value(const PerAxis<Polynomial>& extents) {
  return llvm::hash_combine(extents.m.text(), extents.n.text(), extents.k.text());
}

mlir::Type mlirTypeOf(ElementType type, mlir::MLIRContext* context) {
  using enum ElementType;
  switch (type) {
    case I1: return mlir::IntegerType::get(context, 1);
    case F8E4M3FN: return mlir::Float8E4M3FNType::get(context);
    case F8E5M2: return mlir::Float8E5M2Type::get(context);
    case F8E4M3FNUZ: return mlir::Float8E4M3FNUZType::get(context);
    case F8E5M2FNUZ: return mlir::Float8E5M2FNUZType::get(context);
    case F8E8M0FNU: return mlir::Float8E8M0FNUType::get(context);
    case F16: return mlir::Float16Type::get(context);
    case BF16: return mlir::BFloat16Type::get(context);
    case F32: return mlir::Float32Type::get(context);
    case F64: return mlir::Float64Type::get(context);
    case U4:
    case E2M1: return mlir::IntegerType::get(context, 4, mlir::IntegerType::Unsigned);
    default: return mlir::IntegerType::get(context, bitsOf(type));
  }
}

std::optional<ElementType> elementTypeOf(mlir::Type type) {
  if (type.isUnsignedInteger(8)) return ElementType::U8;
  if (type.isUnsignedInteger(4)) return ElementType::U4;
  for (const ElementInfo& info : elementTypes()) {
    if (mlirTypeOf(info.type, type.getContext()) == type) return info.type;
  }
  return std::nullopt;
}

bool combines(Combiner combiner, mlir::Type type) {
  using enum mlir::arith::AtomicRMWKind;
  const bool ofFloats =
      llvm::is_contained({addf, mulf, maximumf, minimumf, maxnumf, minnumf}, combiner);
  return combiner != assign && ofFloats == isa<mlir::FloatType>(type);
}

mlir::TypedAttr identityOf(Combiner combiner, mlir::Type type) {
  mlir::OpBuilder builder(type.getContext());
  return mlir::arith::getIdentityValueAttr(combiner, type, builder, builder.getUnknownLoc());
}

namespace lw {
namespace {

constexpr int kMaxSizes = 64;

std::optional<IndexForm> formOf(mlir::AffineExpr expression) {
  if (auto dim = dyn_cast<mlir::AffineDimExpr>(expression)) {
    return IndexForm::quotient(kAxes[dim.getPosition()]);
  }
  if (auto symbol = dyn_cast<mlir::AffineSymbolExpr>(expression)) {
    return Polynomial::symbol(static_cast<int>(symbol.getPosition()));
  }
  if (auto constant = dyn_cast<mlir::AffineConstantExpr>(expression)) {
    return Polynomial(constant.getValue());
  }
  const auto binary = cast<mlir::AffineBinaryOpExpr>(expression);
  const std::optional<IndexForm> left = formOf(binary.getLHS());
  const std::optional<IndexForm> right = formOf(binary.getRHS());
  if (!left || !right) return std::nullopt;
  if (binary.getKind() == mlir::AffineExprKind::Add) return *left + *right;
  if (!right->terms().empty()) return std::nullopt;
  const Polynomial& size = right->constant();
  if (binary.getKind() == mlir::AffineExprKind::Mul) return *left * size;

  if (size == 0 || left->terms().size() != 1) return std::nullopt;
  const auto& [axis, divisor] = left->terms().begin()->first;
  if (*left != IndexForm::quotient(axis, divisor)) return std::nullopt;
  if (binary.getKind() == mlir::AffineExprKind::Mod) return IndexForm::digit(axis, divisor, size);
  if (binary.getKind() == mlir::AffineExprKind::CeilDiv) return std::nullopt;
  return IndexForm::quotient(axis, divisor * size);
}

mlir::ParseResult parseForm(mlir::AsmParser& parser, IndexForm& form) {
  mlir::MLIRContext* context = parser.getContext();
  llvm::SmallVector<std::pair<llvm::StringRef, mlir::AffineExpr>> names;
  for (const auto [position, axis] : llvm::enumerate(kAxes)) {
    names.emplace_back(nameOf(axis), mlir::getAffineDimExpr(position, context));
  }
  for (int size = 0; size < kMaxSizes; ++size) {
    names.emplace_back(mlir::StringAttr::get(context, "s" + llvm::Twine(size)).getValue(),
                       mlir::getAffineSymbolExpr(size, context));
  }
  const llvm::SMLoc start = parser.getCurrentLocation();
  mlir::AffineExpr expression;
  if (parser.parseAffineExpr(names, expression)) return mlir::failure();
  const std::optional<IndexForm> parsed = formOf(expression);
  if (!parsed) return parser.emitError(start, "only a single axis can be divided");
  form = *parsed;
  return mlir::success();
}

mlir::ParseResult parseSize(mlir::AsmParser& parser, Polynomial& size) {
  const llvm::SMLoc start = parser.getCurrentLocation();
  IndexForm form;
  if (parseForm(parser, form)) return mlir::failure();
  if (!form.terms().empty()) return parser.emitError(start, "a size cannot depend on an axis");
  size = form.constant();
  return mlir::success();
}

}  // namespace

mlir::Attribute AccessAttr::parse(mlir::AsmParser& parser, mlir::Type /*type*/) {
  Access access;
  if (parser.parseLess() || parseForm(parser, access.offset) || parser.parseKeyword("of") ||
      parseSize(parser, access.elements)) {
    return {};
  }
  while (succeeded(parser.parseOptionalKeyword("where"))) {
    Bound& bound = access.bounds.emplace_back();
    if (parseForm(parser, bound.index) || parser.parseKeyword("below") ||
        parseSize(parser, bound.extent)) {
      return {};
    }
  }
  return parser.parseGreater() ? AccessAttr() : get(parser.getContext(), access);
}

void AccessAttr::print(mlir::AsmPrinter& printer) const {
  printer << "<" << getValue().text() << ">";
}

mlir::Attribute IndexAttr::parse(mlir::AsmParser& parser, mlir::Type /*type*/) {
  IndexForm form;
  if (parser.parseLess() || parseForm(parser, form) || parser.parseGreater()) return {};
  return get(parser.getContext(), form);
}

void IndexAttr::print(mlir::AsmPrinter& printer) const {
  printer << "<" << getValue().text() << ">";
}

mlir::Attribute ExtentsAttr::parse(mlir::AsmParser& parser, mlir::Type /*type*/) {
  PerAxis<Polynomial> extents;
  for (const Axis axis : kAxes) {
    if (axis == Axis::Batch ? parser.parseLess() : parser.parseComma()) return {};
    if (parseSize(parser, extents[axis])) return {};
  }
  return parser.parseGreater() ? ExtentsAttr() : get(parser.getContext(), extents);
}

void ExtentsAttr::print(mlir::AsmPrinter& printer) const {
  const PerAxis<Polynomial>& extents = getValue();
  printer << fmt::format("<{}, {}, {}, {}>", extents.batch.text(), extents.m.text(),
                         extents.n.text(), extents.k.text());
}

void LwDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialect/attributes.cpp.inc"
      >();
  addContractionOps();
  addRowsOps();
  addAttentionOps();
  addTiles();
}

}  // namespace lw
}  // namespace lanewise
