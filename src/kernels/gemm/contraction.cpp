#include "kernels/gemm/contraction.h"

#include "dialect/rows.h"
#include "kernels/backward_slice.h"
#include "kernels/gemm/quantised/describe.h"
#include "kernels/gemm/unused_sums.h"
#include "kernels/op_length.h"
#include "kernels/views.h"

namespace lanewise::gemm {
namespace {

constexpr llvm::StringLiteral kSchedule = "lw.schedule";
constexpr llvm::StringLiteral kExpected = "lw.expected";
constexpr llvm::StringLiteral kWidths = "lw.widths", kPart = "lw.part";
constexpr PerAxis<int64_t> kLarge = {8, 4096, 4096, 4096};

/// The ops of type `Root`, and what only they need. Those are computed once, before the K loop.
template <class Root>
llvm::DenseSet<mlir::Operation*> opsOnlyFor(mlir::Region& region) {
  llvm::DenseSet<mlir::Operation*> found;
  for (mlir::Operation& op : llvm::reverse(region.front())) {
    if (isa<Root>(op) ||
        (!op.use_empty() &&
         llvm::all_of(op.getUsers(), [&](mlir::Operation* user) { return found.contains(user); })))
      found.insert(&op);
  }
  return found;
}

/// Of a region that yields several parts, only the first's ops.
ScalarProgram programOf(mlir::Region& region) {
  const mlir::ValueRange yielded = region.front().back().getOperands();
  llvm::SetVector<mlir::Operation*> first;
  if (yielded.size() > 1) first = opsBehind(yielded[0]);
  const llvm::DenseSet<mlir::Operation*> places = opsOnlyFor<lw::ViewOp>(region);
  ScalarProgram program;
  for (mlir::Operation& op : region.getOps()) {
    if ((yielded.size() > 1 && !first.contains(&op)) || places.contains(&op)) continue;
    if (auto read = dyn_cast<lw::ReadOp>(op)) {
      program.reads.push_back(transferOf(read));
    } else if (!isa<lw::WriteOp, lw::YieldOp>(op)) {
      ++program.arithmetic;
    }
  }
  return program;
}

Problem::Folding foldingOf(mlir::Region& lhs) {
  Problem::Folding folding;
  for (mlir::Operation* op : opsOnlyFor<lw::FoldOp>(lhs)) {
    folding.folds += isa<lw::FoldOp>(op) ? 1 : 0;
    folding.length += static_cast<int>(lengthOf(op));
    folding.isInF64 |= op->getResult(0).getType().isF64();
  }
  folding.isInLoop = lhs.front().back().getNumOperands() > 1;
  return folding;
}

Operand operandOf(lw::ContractionOp contraction, Axis rows, bool isUnsigned) {
  mlir::Region& region = prologueOf(contraction, rows);
  const ElementType type = elementTypeOf(region.front().back().getOperand(0).getType()).value();
  return {programOf(region), rows, isUnsigned && type == ElementType::I8 ? ElementType::U8 : type};
}

}  // namespace

double lengthPerPoint(mlir::Region& region, std::array<Axis, 2> axes, const Problem& problem) {
  const auto along = [&](const auto& index) {
    const auto varies = [&](Axis axis) { return index.uses(axis) || problem.expected[axis] == 1; };
    return int{varies(axes[0])} + 2 * int{varies(axes[1])};
  };
  constexpr int kBoth = 3;
  llvm::DenseMap<mlir::Value, int> varies;
  for (const mlir::Value sum : region.getArguments()) varies[sum] = kBoth;
  double length = 0;
  const llvm::DenseSet<mlir::Operation*> beforehand = opsOnlyFor<lw::FoldOp>(region);
  for (mlir::Operation& op : region.getOps()) {
    int own = 0;
    if (auto access = op.getAttrOfType<lw::AccessAttr>("access")) own = along(access.getValue());
    if (auto coordinate = dyn_cast<lw::CoordinateOp>(op))
      own = along(coordinate.getForm().getValue());
    for (const mlir::Value operand : op.getOperands()) own |= varies.lookup(operand);
    if (isa<lw::FoldOp>(op)) own = 0;
    for (const mlir::Value result : op.getResults()) varies[result] = own;
    if (own == kBoth && !beforehand.contains(&op)) length += lengthOf(&op);
  }
  return length;
}

Problem problemOf(lw::ContractionOp contraction) {
  Problem problem{.extents = contraction.getExtents().getValue()};
  const auto expected = contraction->getAttrOfType<mlir::DenseI64ArrayAttr>(kExpected);
  for (const auto [index, axis] : llvm::enumerate(kAxes)) {
    const bool given = expected && expected.size() == std::ssize(kAxes);
    problem.expected[axis] = std::max<int64_t>(
        1, problem.extents[axis].constant().value_or(given ? expected[index] : kLarge[axis]));
  }
  mlir::Region& epilogue = contraction.getEpilogue();
  if (!contraction.getLhs().empty()) {
    problem.operands = {operandOf(contraction, Axis::M, contraction.getLhsUnsigned()),
                        operandOf(contraction, Axis::N, contraction.getRhsUnsigned())};
    problem.accumulator = elementTypeOf(epilogue.getArgument(0).getType()).value();
    problem.folding = foldingOf(contraction.getLhs());
    problem.skipsBatches = widthsOf(contraction).empty() && whetherSumsAreUsed(contraction);
    for (const int64_t width : widthsOf(contraction))
      problem.columnGrain = std::gcd(problem.columnGrain, width);
    if (problem.columnGrain == 0) problem.parts = static_cast<int>(epilogue.getNumArguments());
    if (problem.extents.n.constant() || !expected) problem.expected.n *= problem.parts;
  }
  for (Operand& operand : problem.operands) {
    mlir::Region& region = prologueOf(contraction, operand.rows);
    const double length = lengthPerPoint(region, {operand.rows, Axis::K}, problem) /
                          (operand.rows == Axis::N ? epilogue.getNumArguments() : 1);
    operand.ops = operand.arithmetic;
    operand.arithmetic = std::max(std::min(operand.ops, 1), static_cast<int>(length));
    describeCodes(region, operand);
  }
  problem.epilogue = programOf(epilogue);
  // The ops of all the parts are spread over the columns of them all.
  problem.epilogue.arithmetic /= std::max(1, static_cast<int>(epilogue.getNumArguments()));
  for (lw::WriteOp write : epilogue.getOps<lw::WriteOp>()) {
    problem.writes.push_back(
        {write.getAccess().getValue(), elementTypeOf(write.getValue().getType()).value()});
  }
  return problem;
}

void setExpected(lw::ContractionOp contraction, const PerAxis<int64_t>& extents) {
  contraction->setAttr(
      kExpected, mlir::DenseI64ArrayAttr::get(contraction.getContext(),
                                              {extents.batch, extents.m, extents.n, extents.k}));
}

llvm::ArrayRef<int64_t> widthsOf(lw::ContractionOp contraction) {
  const auto widths = contraction->getAttrOfType<mlir::DenseI64ArrayAttr>(kWidths);
  return widths ? widths.asArrayRef() : llvm::ArrayRef<int64_t>();
}

void setWidths(lw::ContractionOp contraction, llvm::ArrayRef<int64_t> widths) {
  contraction->setAttr(kWidths, mlir::DenseI64ArrayAttr::get(contraction.getContext(), widths));
}

size_t partOf(lw::WriteOp write) {
  const auto part = write->getAttrOfType<mlir::IntegerAttr>(kPart);
  return part ? part.getInt() : 0;
}

void setPart(lw::WriteOp write, size_t part) {
  write->setAttr(kPart, mlir::Builder(write).getI64IntegerAttr(static_cast<int64_t>(part)));
}

Result<Schedule> scheduleOf(mlir::Operation* op) {
  const auto fields = op->getAttrOfType<mlir::DictionaryAttr>(kSchedule);
  if (!fields) return badInput("there is no lw.schedule").note("run lw-select-schedule first");
  Constraints constraints;
  for (const mlir::NamedAttribute field : fields) {
    const auto number = dyn_cast<mlir::IntegerAttr>(field.getValue());
    const auto word = dyn_cast<mlir::StringAttr>(field.getValue());
    if (!number && !word) return badInput("a schedule's fields are numbers and strings");
    const std::string value = word ? word.str() : std::to_string(number.getValue().getZExtValue());
    LW_TRY(constraints.set(field.getName().str() + "=" + value));
  }
  return constraints.over({});
}

void setSchedule(mlir::Operation* op, const Schedule& schedule) {
  mlir::Builder builder(op);
  mlir::NamedAttrList fields;
  for (const auto& [name, text] : schedule.fields()) {
    int64_t number = 0;
    fields.append(name, llvm::to_integer(text, number)
                            ? mlir::Attribute(builder.getI64IntegerAttr(number))
                            : builder.getStringAttr(text));
  }
  op->setAttr(kSchedule, fields.getDictionary(op->getContext()));
}

mlir::ImplicitLocOpBuilder emptied(mlir::Region& region) {
  region.dropAllReferences();
  region.getBlocks().clear();
  return mlir::ImplicitLocOpBuilder::atBlockEnd(region.getLoc(), &region.emplaceBlock());
}

void makeElementwise(lw::ContractionOp contraction,
                     llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder&, mlir::Type)> sum) {
  mlir::Block& epilogue = contraction.getEpilogue().front();
  auto builder = mlir::ImplicitLocOpBuilder::atBlockBegin(contraction.getLoc(), &epilogue);
  for (mlir::Value argument : epilogue.getArguments())
    argument.replaceAllUsesWith(sum(builder, argument.getType()));
  epilogue.eraseArguments(0, epilogue.getNumArguments());
  contraction.getLhs().getBlocks().clear();
  contraction.getRhs().getBlocks().clear();
  PerAxis<Polynomial> extents = contraction.getExtents().getValue();
  extents.k = 1;
  contraction.setExtentsAttr(lw::ExtentsAttr::get(contraction.getContext(), extents));
}

}  // namespace lanewise::gemm
