#include "backend/emit/tile_window.h"

#include "support/arithmetic.h"

namespace lanewise {

using llvm::Value;

namespace {

Value* lesser(IrBuilder& builder, Value* first, Value* second) {
  return builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, first, second);
}

Value* roundDown(IrBuilder& builder, Value* value, int multiple) {
  if (isPowerOfTwo(multiple)) return builder.CreateAnd(value, builder.getInt32(-multiple));
  return builder.CreateSub(value, builder.CreateURem(value, builder.getInt32(multiple)));
}

Value* shiftInBytes(Emitter& emitter, lw::ShiftOp op, int reg) {
  IrBuilder& builder = emitter.builder;
  Value* elements = scalarAt(emitter, op.getShifts(), reg);
  const int bits = bitsOf(*elementTypeOf(op.getType().getElementType()));
  return bits == 4 ? builder.CreateAShr(elements, 1)
                   : builder.CreateMul(elements, builder.getInt64(bits / 8));
}

}  // namespace

/// A shift that all lanes share moves the buffer. Others are added to each lane's offsets.
void emit(Emitter& emitter, lw::ShiftOp op) {
  IrBuilder& builder = emitter.builder;
  Value* start = emitter.scalar(op.getBuffer());
  if (lw::shiftOf(op)->along == PerAxis<bool>()) {
    Value* isValid = builder.CreateTrunc(scalarAt(emitter, op.getValid(), 0), builder.getInt1Ty());
    Value* bytes = builder.CreateSelect(isValid, shiftInBytes(emitter, op, 0), builder.getInt64(0));
    const auto half = [&](int from) {
      Value* word = builder.CreateTrunc(builder.CreateLShr(bytes, from), builder.getInt32Ty());
      return builder.CreateShl(builder.CreateZExt(emitter.platform.uniform(word), bytes->getType()),
                               from);
    };
    Value* low = half(0);
    start = builder.CreatePtrAdd(start, builder.CreateOr(low, half(32)));
  }
  emitter.scalar(op) = start;
}

TilePoints::TilePoints(Emitter& emitter, const TileLayout& layout, mlir::ValueRange origin)
    : emitter_(emitter), builder_(emitter.builder), layout_(layout) {
  for (const auto [axis, value] : llvm::zip(kAxes, origin)) origin_[axis] = emitter.scalar(value);
}

void TilePoints::clamp(Axis axis, Value* last) {
  last_[axis] = last;
  origin_[axis] = lesser(builder_, origin_[axis], roundDown(builder_, last, layout_.extent(axis)));
}

std::pair<Value*, int> TilePoints::local(Axis axis, int element) {
  if (axis == Axis::Batch) return {builder_.getInt32(0), 0};
  int shift = 0;
  Value* lane = emitter_.atThread(layout_.linear, dimOf(axis), element, shift);
  return {lane, shift};
}

Value* TilePoints::coordinate(Axis axis, const PerAxis<int>& element) {
  const auto [lane, shift] = local(axis, element[axis]);
  return builder_.CreateAdd(builder_.CreateAdd(lane, origin_[axis]), builder_.getInt32(shift));
}

Value* TilePoints::termsAt(const IndexForm& form, Axis axis, Value* point, llvm::Type* type,
                           bool inTile) {
  Value* sum = llvm::ConstantInt::get(type, 0);
  for (const auto& [quotient, coefficient] : form.terms()) {
    if (quotient.axis != axis) continue;
    if (inTile && quotient.divisor.knownFactor() % layout_.extent(axis) == 0) continue;
    Value* divisor = emitter_.valueOf(quotient.divisor, point->getType());
    // An extent of an empty tensor that is padded. No index into that is used.
    if (!quotient.divisor.constant()) {
      divisor =
          builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, divisor, builder_.getInt32(1));
    }
    Value* digit = builder_.CreateUDiv(point, divisor);
    Value* term =
        builder_.CreateMul(builder_.CreateZExt(digit, type), emitter_.valueOf(coefficient, type));
    sum = builder_.CreateAdd(term, sum);
  }
  return sum;
}

// The origin is a whole number of tiles, so the terms that divide a tile add up to one stride. That
// spares a loop over a packed operand a shift and a multiplication for each of them.
Value* TilePoints::termsAtOrigin(const IndexForm& form, Axis axis, llvm::Type* type) {
  const int extent = axis == Axis::Batch ? 1 : layout_.extent(axis);
  Polynomial stride;
  IndexForm rest;
  for (const auto& [quotient, coefficient] : form.terms()) {
    if (quotient.axis != axis) continue;
    const std::optional<int64_t> divisor = quotient.divisor.constant();
    if (divisor && extent % *divisor == 0) {
      stride = stride + coefficient * (extent / *divisor);
    } else {
      rest = rest + IndexForm::quotient(axis, quotient.divisor) * coefficient;
    }
  }
  const std::optional<Polynomial> each = stride.dividedBy(extent);
  rest = rest +
         (each ? IndexForm::quotient(axis) * *each : IndexForm::quotient(axis, extent) * stride);
  return termsAt(rest, axis, origin_[axis], type, false);
}

TilePoints::Parts TilePoints::evaluate(const IndexForm& form, const PerAxis<int>& element,
                                       llvm::Type* type) {
  Value* zero = llvm::ConstantInt::get(type, 0);
  Parts parts{builder_.getInt64(0), zero, zero};
  Value* constant = emitter_.valueOf(form.constant(), type);
  const auto add = [&](Value*& to, Value* term) { to = builder_.CreateAdd(to, term); };
  for (const Axis axis : kAxes) {
    if (!form.uses(axis)) continue;
    if (axis != Axis::Batch && !separates(form, axis, layout_.extent(axis))) {
      Value* point = coordinate(axis, element);
      if (last_[axis]) point = lesser(builder_, point, last_[axis]);
      add(parts.lane, termsAt(form, axis, point, type, false));
      continue;
    }
    Value*& uniform = axis == Axis::K ? parts.step : parts.base;
    add(uniform, termsAtOrigin(form, axis, uniform->getType()));
    if (axis == Axis::Batch) continue;
    auto [lane, shift] = local(axis, element[axis]);
    if (last_[axis]) {
      lane = lesser(builder_, builder_.CreateAdd(lane, builder_.getInt32(shift)),
                    builder_.CreateSub(last_[axis], origin_[axis]));
    } else {
      add(constant, termsAt(form, axis, builder_.getInt32(shift), type, true));
    }
    add(parts.lane, termsAt(form, axis, lane, type, true));
  }
  add(parts.lane, constant);
  return parts;
}

Value* TilePoints::sum(const Parts& parts) {
  Value* base = builder_.CreateTrunc(parts.base, parts.lane->getType());
  return builder_.CreateAdd(builder_.CreateAdd(parts.lane, base), parts.step);
}

TileWindow::TileWindow(Emitter& emitter, mlir::Value buffer, const Access& access,
                       mlir::ValueRange origin, lw::ExtentsAttr limits, lw::TileType type)
    : points(emitter, type.getLayout(), origin),
      emitter_(emitter),
      builder_(emitter.builder),
      buffer_(emitter.scalar(buffer)),
      shift_(buffer.getDefiningOp<lw::ShiftOp>()),
      access_(access),
      layout_(type.getLayout()),
      elementBits_(type.getElementBits()),
      offsetType_(builder_.getIntNTy(emitter.config.addressBits)) {
  if (limits) limits_ = limits.getValue();
  const Transfer transfer{access, elementTypeOf(type.getElementType()).value(),
                          lw::shiftOf(buffer)};
  const VectorRules rules{
      std::min(emitter.config.vectorBytes, emitter.architecture.maxLoadBits / 8),
      emitter.architecture.unalignedGlobalAccess};
  if (elementBits_ == 4) nibbleOrder_ = nibbleOrderOf(access.offset);
  for (const Axis axis : {Axis::K, Axis::N, Axis::M}) {
    Run& run = runs_[axis] = runAlong(transfer, axis, limits_[axis], rules);
    // Of the points that share an element, it does not matter who holds which.
    LinearLayout elements = layout_.linear;
    for (const Dim in : kPositionDims) {
      for (Point& basis : elements[in])
        basis ^= Point(dimOf(axis), basis[axis] ^ basis[axis] / run.repeat);
    }
    run.length = static_cast<int>(vectorRegisters(elements, dimOf(axis), run.length).size());
    if (nibbleOrder_ && run.length < kNibblesPerWord) run.length = 1;
    if (run.repeat < powerOfTwoFactor(0))
      run.repeat = std::min<int64_t>(run.repeat, layout_.linear.extent(dimOf(axis)));
    if (run.length > runs_[axis_].length) axis_ = axis;
  }
  for (const Axis axis : kTileAxes) {
    if (axis != axis_) runs_[axis].length = 1;
  }
  if (runs_.k.length == 1) nibbleOrder_.reset();
  if (nibbleOrder_) access_.offset = withNibblesInOrder(access.offset, *nibbleOrder_);
}

std::pair<PerAxis<int>, int> TileWindow::accessFor(int reg) const {
  PerAxis<int> element = layout_.elementAt(reg);
  int index = static_cast<int>(element[axis_] / run().repeat % run().length);
  if (nibbleOrder_) index += (*nibbleOrder_)[index % kNibblesPerWord] - index % kNibblesPerWord;
  for (const Axis axis : kTileAxes)
    element[axis] -= static_cast<int>(element[axis] % runs_[axis].span());
  return {element, index};
}

void TileWindow::clamp(Axis axis) {
  if (limits_[axis] == 0) return;
  Value* last = emitter_.valueOf(limits_[axis] - 1, builder_.getInt32Ty());
  points.clamp(axis, runs_[axis].length > 1
                         ? roundDown(builder_, last, static_cast<int>(runs_[axis].span()))
                         : last);
}

TilePoints::Parts TileWindow::bytesTo(const PerAxis<int>& element, Value** nibble) {
  if (elementBits_ >= 8)
    return points.evaluate(access_.offset * (elementBits_ / 8), element, offsetType_);
  if (run().length > 1) {
    // A run starts with a byte, so all that is left of its offset is even.
    const IndexForm even = access_.offset - IndexForm::digit(axis_, run().repeat, 2);
    IndexForm halved(even.constant().dividedBy(2).value());
    for (const auto& [each, coefficient] : even.terms())
      halved = halved + IndexForm::quotient(each.axis, each.divisor) * *coefficient.dividedBy(2);
    return points.evaluate(halved, element, offsetType_);
  }
  Value* nibbles = points.sum(points.evaluate(access_.offset, element, builder_.getInt64Ty()));
  *nibble = builder_.CreateTrunc(builder_.CreateAnd(nibbles, 1), builder_.getInt8Ty());
  return {builder_.getInt64(0), llvm::ConstantInt::get(offsetType_, 0),
          builder_.CreateTrunc(builder_.CreateLShr(nibbles, 1), offsetType_)};
}

void TileWindow::addShift(const PerAxis<int>& element, GlobalAddress& address) {
  const TileLayout& layout = lw::layoutOf(shift_.getShifts());
  const PerAxis<bool> along = lw::shiftOf(shift_)->along;
  const int reg = layout.registerOf({.m = along.m ? element.m : 0, .n = along.n ? element.n : 0});
  address.valid = builder_.CreateAnd(
      address.valid,
      builder_.CreateTrunc(scalarAt(emitter_, shift_.getValid(), reg), builder_.getInt1Ty()));
  if (along == PerAxis<bool>()) return;
  address.lane = builder_.CreateAdd(
      address.lane, builder_.CreateTrunc(shiftInBytes(emitter_, shift_, reg), offsetType_));
}

GlobalAddress TileWindow::address(const PerAxis<int>& element, Value** nibble) {
  TilePoints::Parts parts = bytesTo(element, nibble);
  // Each part is an offset that exists only if the first point has the lowest.
  if (!access_.bounds.empty() || access_.offset.constant() != 0) {
    parts = {builder_.getInt64(0), llvm::ConstantInt::get(offsetType_, 0), points.sum(parts)};
  }
  GlobalAddress address{buffer_,
                        builder_.CreatePtrAdd(buffer_, parts.base),
                        parts.step,
                        parts.lane,
                        builder_.getTrue(),
                        builder_.getTrue()};
  for (const Bound& bound : access_.bounds) {
    Value* index = points.sum(points.evaluate(bound.index, element, offsetType_));
    Value* holds = builder_.CreateICmpULT(index, emitter_.valueOf(bound.extent, offsetType_));
    address.valid = builder_.CreateAnd(address.valid, holds);
  }
  if (shift_) addShift(element, address);
  address.alignment =
      emitter_.architecture.unalignedGlobalAccess ? std::max(elementBits_ / 8, 1) : bytes();
  return address;
}

Value* TileWindow::isWithin(Axis axis, const PerAxis<int>& element, int count) {
  if (limits_[axis] == 0) return builder_.getTrue();
  PerAxis<int> first;
  first[axis] = element[axis];
  return builder_.CreateICmpSLE(points.coordinate(axis, first),
                                emitter_.valueOf(limits_[axis] - count, builder_.getInt32Ty()));
}

Value* TileWindow::pullBack(GlobalAddress& address) {
  llvm::Type* wide = builder_.getInt64Ty();
  Value* start =
      builder_.CreateAdd(builder_.CreatePtrDiff(builder_.getInt8Ty(), address.base, buffer_),
                         builder_.CreateZExt(address.step, wide));
  Value* latest = emitter_.valueOf(
      ((access_.elements - run().length) * elementBits_).dividedBy(8).value(), wide);
  Value* base = lesser(builder_, start, latest);
  Value* room = lesser(builder_, builder_.CreateSub(latest, base),
                       builder_.getInt64(llvm::maxIntN(offsetType_->getIntegerBitWidth())));
  Value* wanted = builder_.CreateAdd(
      address.lane, builder_.CreateTrunc(builder_.CreateSub(start, base), offsetType_));
  address.base = builder_.CreatePtrAdd(buffer_, base);
  address.step = llvm::ConstantInt::get(offsetType_, 0);
  address.lane = lesser(builder_, wanted, builder_.CreateTrunc(room, offsetType_));
  return builder_.CreateSub(wanted, address.lane);
}

}  // namespace lanewise
