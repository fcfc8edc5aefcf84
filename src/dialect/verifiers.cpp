// What each tile op requires beyond its types. The back end relies on all of it.
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "dialect/kernel.h"
#include "dialect/warpgroups.h"
#include "support/arithmetic.h"
#include "target/decoding.h"
#include "target/instruction.h"

namespace lanewise::lw {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;
using mlir::Value;

bool haveOneShape(const TileLayout& first, const TileLayout& second) {
  return llvm::all_of(kTileAxes,
                      [&](Axis axis) { return first.extent(axis) == second.extent(axis); });
}

LogicalResult verifyOneElementType(Operation* op, TileType first, TileType second) {
  if (first.getElementType() == second.getElementType()) return success();
  return op->emitOpError("cannot change the type of the elements");
}

/// Every symbol of a size must be one of the kernel's arguments.
LogicalResult verifySizes(Operation* op, llvm::ArrayRef<IndexForm> forms) {
  auto kernel = op->getParentOfType<mlir::func::FuncOp>();
  if (!kernel) return op->emitOpError("must be in a kernel");
  const int64_t given = llvm::count_if(kernel.getArgumentTypes(), llvm::IsaPred<mlir::IndexType>);
  int highest = -1;
  const auto note = [&](const Polynomial& size) {
    for (const auto& [symbols, factor] : size.terms()) {
      for (const int symbol : symbols) highest = std::max(highest, symbol);
    }
  };
  for (const IndexForm& form : forms) {
    note(form.constant());
    for (const auto& [quotient, coefficient] : form.terms()) {
      note(quotient.divisor);
      note(coefficient);
    }
  }
  if (highest < given) return success();
  return op->emitOpError() << "uses s" << highest << ", but the kernel has " << given << " sizes";
}

LogicalResult verifyOrigin(Operation* op, mlir::ValueRange origin) {
  if (origin.size() == kAxes.size()) return success();
  return op->emitOpError("needs an origin of b, m, n and k");
}

template <class Op>
LogicalResult verifyWindow(Op op, TileType tile) {
  if (op.getBuffer().getType().getElementType() != tile.getElementType())
    return op.emitOpError("needs the tile and the buffer to have one type of element");
  const Access& access = op.getAccess().getValue();
  llvm::SmallVector<IndexForm> forms = {access.offset, access.elements};
  for (const Bound& bound : access.bounds) forms.append({bound.index, bound.extent});
  if (const ExtentsAttr limits = op.getLimitsAttr()) {
    for (const Axis axis : kAxes) forms.emplace_back(limits.getValue()[axis]);
  }
  return success(succeeded(verifyOrigin(op, op.getOrigin())) && succeeded(verifySizes(op, forms)));
}

template <class Op>
LogicalResult verifySlot(Op op, TileType tile) {
  auto buffer = op.getLds().template getDefiningOp<LdsBufferOp>();
  if (!buffer) return op.emitOpError("must take its buffer straight from an lw.lds_buffer");
  const int64_t slot = mlir::getConstantIntValue(op.getSlot()).value_or(0);
  if (slot < 0 || slot >= buffer.getSlots())
    return op.emitOpError() << "uses slot " << slot << " of " << buffer.getSlots();
  return verifyOneElementType(op, tile, buffer.getType());
}

template <class Op>
LogicalResult verifyFillsSlot(Op op, TileType tile) {
  if (!haveOneShape(tile.getLayout(), layoutOf(op.getLds())) ||
      !tile.getLayout().linear.isSurjective())
    return op.emitOpError("must fill the whole slot");
  return verifySlot(op, tile);
}

/// `wide` must be `narrow` with further register bits, all along k.
LogicalResult verifyPartialSums(Operation* op, TileType narrow, TileType wide) {
  TileLayout summed = wide.getLayout();
  std::erase_if(summed.linear[Dim::Register], [](Point basis) { return basis[Dim::K] != 0; });
  if (summed != narrow.getLayout())
    return op->emitOpError("needs layouts that differ only in register bits along k");
  return verifyOneElementType(op, narrow, wide);
}

/// Whether the tile's lanes and lowest registers lie along the same axes as an instruction's. Their
/// labels may differ, since any order of rows or of k will do if all the operands agree.
bool startsLike(const TileLayout& tile, const LinearLayout& fragment, bool swapped) {
  const LinearLayout wanted = swapped ? transpose(fragment, Dim::M, Dim::N) : fragment;
  const auto alike = [](Point first, Point second) {
    return llvm::all_of(kTileAxes,
                        [&](Axis axis) { return (first[axis] == 0) == (second[axis] == 0); });
  };
  return llvm::all_of(std::array{Dim::Register, Dim::Lane}, [&](Dim in) {
    return tile.linear.bits(in) >= wanted.bits(in) &&
           std::equal(wanted[in].begin(), wanted[in].end(), tile.linear[in].begin(), alike);
  });
}

LogicalResult verifyScales(MmaOp op, const Instruction& instruction) {
  const PerAxis<Value> scales = {.m = op.getLhsScale(), .n = op.getRhsScale()};
  if (scales.m && scales.n && failed(verifyOneElementType(op, tileOf(scales.m), tileOf(scales.n))))
    return mlir::failure();
  const TileLayout& sums = op.getType().getLayout();
  for (const Axis rows : kRowAxes) {
    if (!scales[rows]) continue;
    const TileLayout& layout = layoutOf(scales[rows]);
    const mlir::Type type = tileOf(scales[rows]).getElementType();
    const auto alongRows = [&](Point first, Point second) { return first[rows] == second[rows]; };
    const bool fits =
        type.isInteger(8)
            ? instruction.takesScales() &&
                  layout.extent(Axis::K) * kScaleBlock == layoutOf(op.getLhs()).extent(Axis::K) &&
                  startsLike(layout, instruction.scaleFor(rows, op.getSwapped()).layout,
                             op.getSwapped())
            : type.isF32() && op.getType().getElementType().isF32() &&
                  basesAlong(layout.linear[Dim::Register], Dim::K).empty() &&
                  std::ranges::equal(layout.linear[Dim::Lane], sums.linear[Dim::Lane], alongRows);
    if (!fits || layout.extent(rows) != sums.extent(rows))
      return op.emitOpError(
          "needs scales as its instruction takes them, or of f32 as its sums lie");
  }
  return success();
}

LogicalResult verifyFragments(MmaOp op, const Instruction& instruction) {
  const bool swapped = op.getSwapped();
  for (const auto& [name, tile, operand] :
       {std::tuple("lhs", tileOf(op.getLhs()), &instruction.operandFor(Axis::M, swapped)),
        {"rhs", tileOf(op.getRhs()), &instruction.operandFor(Axis::N, swapped)},
        {"accumulator", op.getType(), &instruction.result()}}) {
    if (tile.getElementType() != mlirTypeOf(operand->type, op.getContext()))
      return op.emitOpError() << "needs its " << name << " to hold " << nameOf(operand->type);
    if (!startsLike(tile.getLayout(), operand->layout, swapped))
      return op.emitOpError() << "needs its " << name << " laid out as the instruction takes it";
  }
  return verifyScales(op, instruction);
}

}  // namespace

LogicalResult ShiftOp::verify() {
  const TileType shifts = getShifts().getType(), valid = getValid().getType();
  if (!shifts.getElementType().isInteger(64) || !valid.getElementType().isInteger(1) ||
      shifts.getLayout() != valid.getLayout())
    return emitOpError("needs shifts of i64 and conditions of i1, in one layout");
  for (Operation* user : (*this)->getUsers()) {
    if (isa<TensorCopyOp>(user)) continue;
    auto copy = dyn_cast<LdsCopyOp>(user);
    if (!copy && !isa<LoadOp>(user)) return emitOpError("is only for loads and copies");
    const TileType tile = copy ? cast<TileType>(copy.getThrough()) : tileOf(user->getResult(0));
    if (shifts.getLayout() != layoutOfShifts(tile.getLayout(), shiftOf(*this)->along))
      return emitOpError("needs its shifts laid out as the rows that are loaded");
  }
  return success();
}

LogicalResult LoadOp::verify() { return verifyWindow(*this, getType()); }
LogicalResult StoreOp::verify() { return verifyWindow(*this, getValue().getType()); }

LogicalResult GatherOp::verify() {
  if (getBuffer().getType().getElementType() != getType().getElementType())
    return emitOpError("needs the tile and the buffer to have one type of element");
  if (layoutOf(getOffsets()) != getType().getLayout() ||
      layoutOf(getValid()) != getType().getLayout())
    return emitOpError("needs all its tiles in one layout");
  if (!tileOf(getOffsets()).getElementType().isInteger(64) ||
      !tileOf(getValid()).getElementType().isInteger(1))
    return emitOpError("needs offsets of i64 and conditions of i1");
  const auto fitsOneAccess = [&](int run) {
    return isPowerOfTwo(run) && run <= 128 / getType().getElementBits();
  };
  if (llvm::all_of(getRun(), fitsOneAccess)) return success();
  return emitOpError("needs each run to be a power of two, of 16 bytes at most");
}

LogicalResult AlertOp::verify() {
  if (tileOf(getConditions()).getElementType().isInteger(1)) return success();
  return emitOpError("needs conditions of i1");
}

LogicalResult IotaOp::verify() {
  const mlir::Type element = getType().getElementType();
  if (!element.isInteger(32) && !element.isInteger(64)) return emitOpError("gives only i32 or i64");
  return success(succeeded(verifyOrigin(*this, getOrigin())) &&
                 succeeded(verifySizes(*this, getForm().getValue())));
}

LogicalResult MapOp::verifyRegions() {
  if (getNumResults() == 0) return emitOpError("has no result");
  const TileLayout& layout = layoutOf(getResult(0));
  const auto differs = [&](Value tile) { return layoutOf(tile) != layout; };
  if (llvm::any_of(getInputs(), differs) || llvm::any_of(getResults(), differs))
    return emitOpError("needs all its tiles in one layout");

  mlir::Block& body = getBody().front();
  const auto isElementOf = [](mlir::Type element, Value tile) {
    return element == tileOf(tile).getElementType();
  };
  if (!std::ranges::equal(llvm::to_vector(body.getArgumentTypes()), llvm::to_vector(getInputs()),
                          isElementOf))
    return emitOpError("needs its body to take one element of each input");
  if (!isa<YieldOp>(body.back()) ||
      !std::ranges::equal(llvm::to_vector(body.back().getOperandTypes()),
                          llvm::to_vector_of<Value>(getResults()), isElementOf))
    return emitOpError("needs its body to yield one element of each result");
  for (Operation& op : body.without_terminator()) {
    const llvm::StringRef dialect = op.getName().getDialectNamespace();
    if (dialect != "arith" && dialect != "math")
      return op.emitOpError("is not scalar arithmetic, and so cannot be in an lw.map");
  }
  return success();
}

LogicalResult DecodeOp::verify() {
  if (llvm::any_of(getOperands(), [&](Value tile) { return layoutOf(tile) != layoutOf(*this); }))
    return emitOpError("needs all its tiles in one layout");
  const std::optional<Encoding> encoding = parseEncoding(getEncoding());
  if (!encoding) return emitOpError("needs an encoding of unsigned, signed, float or halved");
  const Decoding decoding{*elementTypeOf(getCodes().getType().getElementType()), *encoding};
  const ElementType to = *elementTypeOf(getType().getElementType());
  const Result<Target> target = targetOf(*this);
  if (target && !costOf(decoding, to, *target->architecture))
    return emitOpError() << "has no way from such codes to " << nameOf(to);
  const bool isInteger = encoding == Encoding::Unsigned || encoding == Encoding::Signed;
  if (getZero() && !(isInteger && getZero().getType().getElementType().isInteger(32)))
    return emitOpError("takes a zero only from integers, and as an i32");
  if (getScale() && (isInteger || decoding.codes != ElementType::U4 || bitsOf(to) != 16))
    return emitOpError("scales only an E2M1 that becomes 16 bits");
  return success();
}

LogicalResult MaskOp::verify() {
  const mlir::TypedAttr fill = getFillAttr();
  if (!fill || (isa<mlir::IntegerAttr, mlir::FloatAttr>(fill) &&
                fill.getType() == getType().getElementType()))
    return success();
  return emitOpError("needs its fill to be one of the tile's elements");
}

LogicalResult SliceOp::verify() {
  const TileLayout& whole = layoutOf(getSource());
  TileLayout part = getType().getLayout();
  for (const Dim in : {Dim::Lane, Dim::Wave}) {
    for (Point& basis : part.linear[in]) {
      for (const Axis axis : kTileAxes) {
        if (whole.extent(axis) == 1) basis ^= Point(dimOf(axis), basis[axis]);
      }
    }
  }
  PerAxis<int> start;
  for (const auto [axis, first] : llvm::zip(kTileAxes, getStart())) {
    start[axis] = first;
    if (first < 0 || first % part.linear.extent(dimOf(axis)) != 0 ||
        first > whole.extent(axis) - part.extent(axis))
      return emitOpError("needs a part that lies inside the tile, at a multiple of its size");
  }
  const Subspace inLane(whole.linear[Dim::Register]);
  const auto isInLane = [&](const PerAxis<int>& element) {
    return inLane.contains(whole.split(element).second);
  };
  const auto isBasisInLane = [&](Point basis) {
    return isInLane({0, basis[Dim::M], basis[Dim::N], basis[Dim::K]});
  };
  if (part.linear[Dim::Lane] != whole.linear[Dim::Lane] ||
      part.linear[Dim::Wave] != whole.linear[Dim::Wave] || !isInLane(start) ||
      !llvm::all_of(part.linear[Dim::Register], isBasisInLane))
    return emitOpError("cannot move an element to another lane");
  return verifyOneElementType(*this, getSource().getType(), getType());
}

LogicalResult ConvertLayoutOp::verify() {
  const TileLayout& source = layoutOf(getSource());
  const TileLayout& target = layoutOf(getResult());
  if (!haveOneShape(source, target) || !source.linear.isSurjective() ||
      !target.linear.isSurjective())
    return emitOpError("needs both layouts to hold all of one tile");
  if (source.linear.bits(Dim::Lane) != target.linear.bits(Dim::Lane) ||
      source.linear.bits(Dim::Wave) != target.linear.bits(Dim::Wave))
    return emitOpError("cannot change the number of lanes or waves");
  return verifyOneElementType(*this, getSource().getType(), getType());
}

LogicalResult ExpandOp::verify() {
  return verifyPartialSums(*this, getSource().getType(), getType());
}
LogicalResult CollapseOp::verify() {
  return verifyPartialSums(*this, getType(), getSource().getType());
}

LogicalResult ReduceOp::verify() {
  const mlir::Type element = getType().getElementType();
  if (!combines(getCombiner(), element) || element.getIntOrFloatBitWidth() < 32)
    return emitOpError("needs elements of 32 or 64 bits, and a combiner of their type");
  const TileLayout& source = layoutOf(getSource());
  const auto isPlain = [&](Dim in) {
    return llvm::all_of(source.linear[in], [](Point basis) {
      return basis[Dim::K] == 0 || basis == Point(Dim::K, powerOfTwoFactor(basis[Dim::K]));
    });
  };
  const std::vector<Point> alongK = [&] {
    std::vector<Point> bases;
    for (const Dim in : kPositionDims) append(bases, basesAlong(source.linear[in], Dim::K));
    return bases;
  }();
  if (!llvm::all_of(kPositionDims, isPlain) || Subspace(alongK).dimension() != std::ssize(alongK))
    return emitOpError("needs each bit of k to be one register, lane or wave bit");
  if (getType().getLayout() != source.reduced(Dim::Register) &&
      getType().getLayout() != source.reduced(Dim::Lane))
    return emitOpError(
        "needs its result to lack the registers along k, and all such lanes or none");
  return verifyOneElementType(*this, getSource().getType(), getType());
}

LogicalResult BroadcastOp::verify() {
  TileLayout once = getType().getLayout();
  for (const Axis axis : {Axis::N, Axis::K}) {
    if (layoutOf(getSource()).extent(axis) == 1) once = without(once, axis);
  }
  if (layoutOf(getSource()) != once)
    return emitOpError("needs layouts that differ only along the axes that its source lacks");
  return verifyOneElementType(*this, getSource().getType(), getType());
}

LogicalResult RelabelOp::verify() {
  const TileLayout& from = layoutOf(getSource());
  const TileLayout& to = getType().getLayout();
  const auto keepsSize = [&](Dim in) { return from.linear.bits(in) == to.linear.bits(in); };
  if (!llvm::all_of(kPositionDims, keepsSize) || from.repeatCount() != to.repeatCount() ||
      from.linear.redundantBits() != to.linear.redundantBits())
    return emitOpError("needs layouts with the same positions, and the same copies among them");
  return verifyOneElementType(*this, getSource().getType(), getType());
}

LogicalResult UniformOp::verify() {
  const auto isOne = [&](Axis axis) { return layoutOf(getSource()).extent(axis) == 1; };
  if (llvm::all_of(kTileAxes, isOne) && tileOf(getSource()).getElementType().isInteger(32))
    return success();
  return emitOpError("needs a tile of a single i32");
}

LogicalResult AnyOp::verify() {
  if (tileOf(getConditions()).getElementType().isInteger(1)) return success();
  return emitOpError("needs conditions of i1");
}

LogicalResult MmaOp::verify() {
  const TileLayout& lhs = layoutOf(getLhs());
  const TileLayout& rhs = layoutOf(getRhs());
  const TileLayout& sums = getType().getLayout();
  if (lhs.extent(Axis::M) != sums.extent(Axis::M) || rhs.extent(Axis::N) != sums.extent(Axis::N) ||
      lhs.extent(Axis::K) != rhs.extent(Axis::K) || lhs.extent(Axis::N) * rhs.extent(Axis::M) != 1)
    return emitOpError("needs tiles of m by k, n by k and m by n");

  const auto isNamed = [&](const Instruction& row) {
    return getMnemonic() == llvm::StringRef(row.mnemonic);
  };
  const Result<Target> target = targetOf(*this);
  if (!target) {
    const auto hasIt = [&](const Architecture& each) {
      return llvm::any_of(instructionsOf(each), isNamed);
    };
    if (llvm::any_of(architectures(), hasIt)) return success();
    return emitOpError() << "names '" << getMnemonic() << "', which no target has";
  }
  const std::span<const Instruction> table = instructionsOf(*target->architecture);
  if (getRow() >= table.size() || !isNamed(table[getRow()]))
    return emitOpError() << "names '" << getMnemonic() << "', which is not row " << getRow()
                         << " of " << target->architecture->name;
  return verifyFragments(*this, table[getRow()]);
}

LogicalResult LdsBufferOp::verify() {
  const LinearLayout& layout = getType().getLayout().linear;
  if (!layout.isSurjective() || layout.redundantBits() ||
      layout.bits(Dim::Register) + layout.bits(Dim::Wave) > 0)
    return emitOpError("needs a layout that gives each element one offset");
  if (getBase().has_value() != getStride().has_value())
    return emitOpError("needs both a base and a stride, or neither");
  if (getStride() && std::cmp_less(*getStride(), getType().getLdsBytes()))
    return emitOpError() << "has slots of " << getType().getLdsBytes() << " bytes, which overlap";
  return success();
}

LogicalResult LdsWriteOp::verify() { return verifyFillsSlot(*this, getValue().getType()); }

LogicalResult LdsReadOp::verify() {
  const TileLayout& part = getType().getLayout();
  const TileLayout& storage = layoutOf(getLds());
  const int64_t k = getK();
  if (part.extent(Axis::M) != storage.extent(Axis::M) ||
      part.extent(Axis::N) != storage.extent(Axis::N) || k % part.linear.extent(Dim::K) != 0 ||
      k + part.extent(Axis::K) > storage.extent(Axis::K))
    return emitOpError(
        "needs all the rows of the slot, and a part of its k at a multiple of that part");
  return verifySlot(*this, getType());
}

LogicalResult LdsCopyOp::verify() {
  const auto tile = cast<TileType>(getThrough());
  const Result<Target> target = targetOf(*this);
  if (target && target->architecture->narrowestAsyncCopy == 0)
    return emitOpError() << "is not something that " << target->architecture->name << " can do";
  return success(succeeded(verifyWindow(*this, tile)) && succeeded(verifyFillsSlot(*this, tile)));
}

LogicalResult ArriveOp::verify() {
  if (getCounters().getType().getElementType().isInteger(32)) return success();
  return emitOpError("needs counters of i32");
}

}  // namespace lanewise::lw
