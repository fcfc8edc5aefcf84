#include "frontend/fuse/kernel_builder.h"

#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>

#include "dialect/kernel.h"
#include "frontend/import/microscaling.h"
#include "frontend/match/index_checks.h"
#include "frontend/shapes/size_table.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// Index arithmetic with larger numbers is left to the kernel, where it wraps as it should.
constexpr int64_t kMaxSymbolicFactor = int64_t{1} << 24;

bool hasSmallFactors(const IndexForm& form) {
  const auto isSmall = [](const Polynomial& polynomial) {
    return polynomial.terms().size() <= 4 && llvm::all_of(polynomial.terms(), [](const auto& term) {
             return term.first.size() <= 4 && term.second >= -kMaxSymbolicFactor &&
                    term.second <= kMaxSymbolicFactor;
           });
  };
  return isSmall(form.constant()) &&
         llvm::all_of(form.terms(), [&](const auto& term) { return isSmall(term.second); });
}

Type bitsTypeOf(Type type) {
  return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
}

}  // namespace

Type scalarTypeOf(Type type) {
  type = getElementTypeOrSelf(type);
  if (isa<FloatType>(type)) return type;
  return IntegerType::get(type.getContext(), type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
}

Type storageTypeOf(Type type) {
  type = scalarTypeOf(type);
  if (isa<FloatType>(type) && !isSubByteFloat(type)) return type;
  return IntegerType::get(type.getContext(),
                          std::max(8U, std::bit_ceil(type.getIntOrFloatBitWidth())));
}

KernelBuilder::KernelBuilder(ModuleOp module, Location location, Space space, Family family)
    : space_(std::move(space)),
      ops_(ImplicitLocOpBuilder::atBlockBegin(location, module.getBody())) {
  function_ = func::FuncOp::create(ops_, "kernel", ops_.getFunctionType({}, {}));
  ops_.setInsertionPointToStart(function_.addEntryBlock());
  const auto extents = lw::ExtentsAttr::get(ops_.getContext(), space_.extents());
  root_ = family == Family::Rows ? lw::RowsOp::create(ops_, extents).getOperation()
                                 : lw::ContractionOp::create(ops_, extents, UnitAttr(), UnitAttr());
  func::ReturnOp::create(ops_);
}

void KernelBuilder::enter(Region& region) {
  ops_.setInsertionPointToEnd(region.empty() ? &region.emplaceBlock() : &region.front());
}

Value KernelBuilder::addBuffer(Type element) {
  return function_.front().addArgument(
      MemRefType::get({ShapedType::kDynamic}, storageTypeOf(element)), ops_.getLoc());
}

Value KernelBuilder::read(Value buffer, const IndexForm& offset, const Polynomial& elements,
                          Type type) {
  Value element;
  if (isKnownAtRunTime(offset) ||
      llvm::any_of(bounds_, [](const Bound& bound) { return isKnownAtRunTime(bound.index); })) {
    element = lookUp(buffer, offset, elements);
  } else {
    const auto access = lw::AccessAttr::get(ops_.getContext(), {offset, elements, bounds_});
    element = lw::ReadOp::create(ops_, storageTypeOf(type), buffer, access);
  }
  boundsHeeded_[element.getDefiningOp()] = bounds_.size();
  type = scalarTypeOf(type);
  if (!isSubByteFloat(type)) return convert(element, type);
  return BitcastOp::create(ops_, type, convert(element, bitsTypeOf(type)));
}

void KernelBuilder::write(Value value, Value buffer, const IndexForm& offset,
                          const Polynomial& elements) {
  const Type stored = storageTypeOf(value.getType());
  if (isSubByteFloat(value.getType()))
    value = ops_.createOrFold<BitcastOp>(bitsTypeOf(value.getType()), value);
  if (stored != value.getType()) value = ops_.createOrFold<ExtUIOp>(stored, value);
  lw::WriteOp::create(ops_, value, buffer,
                      lw::AccessAttr::get(ops_.getContext(), {offset, elements, bounds_}));
}

Value KernelBuilder::constant(Attribute value) {
  if (const auto integer = dyn_cast<IntegerAttr>(value)) {
    value = IntegerAttr::get(scalarTypeOf(integer.getType()), integer.getValue());
  }
  return ConstantOp::create(ops_, cast<TypedAttr>(value));
}

Value KernelBuilder::zero(Type type) { return constant(ops_.getZeroAttr(scalarTypeOf(type))); }

Value KernelBuilder::coordinate(const IndexForm& form, Type type) {
  if (isKnownAtRunTime(form)) {
    IndexForm rest = form;
    const Value part = takeRunTimePart(rest).first;
    return convert(ops_.createOrFold<AddIOp>(part, coordinate(rest, part.getType())),
                   scalarTypeOf(type));
  }
  Value value;
  if (form.terms().empty() && form.constant().constant()) {
    value = constant(ops_.getI64IntegerAttr(*form.constant().constant()));
  } else {
    value =
        lw::CoordinateOp::create(ops_, ops_.getIntegerType(space_.fitsSigned(form, 32) ? 32 : 64),
                                 lw::IndexAttr::get(ops_.getContext(), form));
  }
  value = convert(value, scalarTypeOf(type));
  if (space_.fitsSigned(form, value.getType().getIntOrFloatBitWidth())) forms_[value] = form;
  return value;
}

std::optional<IndexForm> KernelBuilder::formOf(Value value) const {
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant))) {
    return IndexForm(constant.getSExtValue());
  }
  const auto found = forms_.find(value);
  return found == forms_.end() ? std::nullopt : std::optional(found->second);
}

Value KernelBuilder::convert(Value value, Type type) {
  if (value.getType() == type) return value;
  const bool widens = type.getIntOrFloatBitWidth() > value.getType().getIntOrFloatBitWidth();
  if (isa<FloatType>(type)) {
    return widens ? ops_.createOrFold<ExtFOp>(type, value)
                  : ops_.createOrFold<TruncFOp>(type, value);
  }
  return widens ? ops_.createOrFold<ExtSIOp>(type, value)
                : ops_.createOrFold<TruncIOp>(type, value);
}

std::optional<IndexForm> KernelBuilder::symbolicResult(Operation* op, ValueRange operands) const {
  if (operands.empty() || operands.size() > 2) return std::nullopt;
  auto x = formOf(operands.front()), y = formOf(operands.back());
  if (!x || !y || !hasSmallFactors(*x) || !hasSmallFactors(*y)) return std::nullopt;
  if (isa<IndexCastOp, ExtSIOp, TruncIOp>(op)) return x;
  if (isa<IndexCastUIOp, ExtUIOp>(op) && space_.isNonNegative(*x)) return x;
  if (isa<AddIOp>(op)) return *x + *y;
  if (isa<SubIOp>(op)) return *x - *y;
  if (isa<MulIOp>(op) && x->terms().empty()) return *y * x->constant();
  if (isa<MulIOp>(op) && y->terms().empty()) return *x * y->constant();

  int64_t by = y->terms().empty() ? y->constant().constant().value_or(-1) : -1;
  if (isa<ShLIOp, ShRSIOp, ShRUIOp>(op)) by = by >= 0 && by < 24 ? int64_t{1} << by : -1;
  if (isa<AndIOp>(op)) by = std::has_single_bit<uint64_t>(by + 1) ? by + 1 : -1;
  if (by < 1) return std::nullopt;
  if (isa<ShLIOp>(op)) return *x * by;
  if (!isa<FloorDivSIOp, ShRSIOp, AndIOp>(op) &&
      !(isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp, ShRUIOp>(op) && space_.isNonNegative(*x))) {
    return std::nullopt;
  }
  const auto quotient = space_.floorDiv(*x, by);
  return quotient && isa<RemSIOp, RemUIOp, AndIOp>(op) ? *x - *quotient * by : quotient;
}

SmallVector<Value> KernelBuilder::replay(Operation* op, ValueRange operands) {
  const Type type = scalarTypeOf(op->getResultTypes()[0]);
  if (const auto form = symbolicResult(op, operands)) return {coordinate(*form, type)};
  // PyTorch asks of each index whether it counts from the end.
  if (auto test = dyn_cast<CmpIOp>(op);
      test && test.getPredicate() == CmpIPredicate::slt && matchPattern(operands[1], m_Zero())) {
    const std::optional<IndexForm> form = formOf(operands[0]);
    if (form && space_.isNonNegative(*form)) return {constant(ops_.getBoolAttr(false))};
  }
  if (isa<IndexCastUIOp>(op) &&
      type.getIntOrFloatBitWidth() > operands[0].getType().getIntOrFloatBitWidth()) {
    return {ops_.createOrFold<ExtUIOp>(type, operands[0])};
  }
  if (isa<IndexCastOp, IndexCastUIOp>(op)) return {convert(operands[0], type)};
  if (isa<tensor::BitcastOp, UnrealizedConversionCastOp>(op)) {
    return {ops_.createOrFold<BitcastOp>(type, operands[0])};
  }
  if (const Value expanded = expandMicroscaling(ops_, op, operands)) return {expanded};
  Operation* copy = ops_.clone(*op);
  copy->setDiscardableAttrs(ops_.getDictionaryAttr({}));
  copy->setOperands(operands);
  for (Value result : copy->getResults()) result.setType(scalarTypeOf(result.getType()));
  SmallVector<Value> folded;
  if (succeeded(ops_.tryFold(copy, folded)) && !folded.empty() &&
      llvm::none_of(folded, [](Value value) { return matchPattern(value, m_Op("ub.poison")); })) {
    return folded;
  }
  return copy->getResults();
}

bool KernelBuilder::isZeroWhereUnread(Value value) {
  Operation* op = value.getDefiningOp();
  while (isa_and_present<ExtFOp, ExtSIOp, ExtUIOp, TruncFOp, TruncIOp, SIToFPOp, UIToFPOp>(op)) {
    op = op->getOperand(0).getDefiningOp();
  }
  if (boundsHeeded_.lookup(op) < bounds_.size() || isExponentOnly(op->getResult(0).getType()))
    return false;
  masked_.insert(op);
  return true;
}

Result<Value> KernelBuilder::choose(const Choice& choice) {
  std::vector<Bound> bounds = choice.bounds;
  if (llvm::any_of(bounds, [&](const Bound& bound) { return space_.never(bound); })) {
    return choice.outside();
  }
  std::erase_if(bounds, [&](const Bound& bound) { return space_.always(bound); });
  if (bounds.empty()) return choice.inside();

  const Value outside = LW_TRY(choice.outside());
  const std::vector<Bound> enclosing = bounds_;
  llvm::append_range(bounds_, bounds);
  const Value inside = LW_TRY(choice.inside());
  const bool needsNoSelect =
      !outside || ((matchPattern(outside, m_PosZeroFloat()) || matchPattern(outside, m_Zero())) &&
                   isZeroWhereUnread(inside));
  bounds_ = enclosing;
  return needsNoSelect ? inside : SelectOp::create(ops_, holds(bounds), inside, outside);
}

Value KernelBuilder::holds(std::span<const Bound> bounds) {
  Value all = constant(ops_.getBoolAttr(true));
  for (const auto& [index, extent] : bounds) {
    const bool isShort = space_.fitsSigned(index, 32) && space_.fitsSigned(extent, 32);
    const Type type = ops_.getIntegerType(isShort ? 32 : 64);
    const Value lhs = coordinate(index, type), rhs = coordinate(extent, type);
    const Value isInside = isKnownAtRunTime(index)
                               ? isBelow(ops_, lhs, rhs)
                               : CmpIOp::create(ops_, CmpIPredicate::ult, lhs, rhs);
    all = ops_.createOrFold<AndIOp>(isInside, all);
  }
  return all;
}

void KernelBuilder::keepWithin(const Extents& extents) {
  for (const auto [loop, extent, end] : llvm::zip(space_.loops(), space_.loopExtents(), extents)) {
    if (extent != end) bounds_.push_back({loop, end});
  }
}

void KernelBuilder::dropNeedlessBounds() {
  root_->walk([&](lw::ReadOp read) {
    const Access& access = read.getAccess().getValue();
    if (access.bounds.empty() || masked_.contains(read) ||
        !space_.always({access.offset, access.elements})) {
      return;
    }
    read.setAccessAttr(lw::AccessAttr::get(ops_.getContext(), {access.offset, access.elements}));
  });
}

std::vector<int> KernelBuilder::renumberSymbols() {
  std::vector<int> symbols;
  std::map<int, Polynomial> renumbered;
  lw::rewriteIndices(root_, std::identity(), [&](const Polynomial& polynomial) {
    for (const auto& [monomial, factor] : polynomial.terms()) {
      for (const int symbol : monomial) {
        if (renumbered.emplace(symbol, Polynomial::symbol(symbols.size())).second) {
          symbols.push_back(symbol);
        }
      }
    }
    return substitute(polynomial, renumbered);
  });
  return symbols;
}

std::pair<std::vector<int>, std::vector<int>> KernelBuilder::finish() {
  dropNeedlessBounds();
  IRRewriter rewriter(ops_.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function_);
  for (Region& region : root_->getRegions()) {
    if (region.empty()) continue;
    for (Operation& op : llvm::make_early_inc_range(reverse(region.front()))) {
      if (isOpTriviallyDead(&op)) op.erase();
    }
  }
  Block& body = function_.front();
  std::vector<int> buffers;
  for (const BlockArgument buffer : body.getArguments()) {
    if (!buffer.use_empty()) buffers.push_back(buffer.getArgNumber());
  }
  body.eraseArguments([](BlockArgument buffer) { return buffer.use_empty(); });
  const std::vector<int> symbols = renumberSymbols();
  for (size_t i = 0; i < symbols.size(); ++i) body.addArgument(ops_.getIndexType(), ops_.getLoc());
  function_.setType(ops_.getFunctionType(body.getArgumentTypes(), {}));
  return {buffers, symbols};
}

}  // namespace lanewise::frontend
