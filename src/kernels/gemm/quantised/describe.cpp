#include "kernels/gemm/quantised/describe.h"

#include "kernels/backward_slice.h"
#include "kernels/op_length.h"
#include "kernels/views.h"

namespace lanewise::gemm {
namespace {

using namespace mlir;

/// To convert a zero point, besides unpacking it.
constexpr double kZeroLength = 4;

double lengthBehind(Value value) {
  double length = 0;
  for (Operation* op : opsBehind(value, false))
    length += isa<lw::CoordinateOp, arith::ExtUIOp, arith::BitcastOp>(op) ? 0 : lengthOf(op);
  return length;
}

/// The vector instructions for each element that `value` takes besides decoding. Arithmetic on f16
/// and f32 goes two at a time.
double lengthBeyondDecoding(Value value) {
  DenseSet<Value> decoded;
  double length = 0;
  for (Operation* op : opsBehind(value, false)) {
    const Value result = op->getResult(0);
    if (isa<lw::CodeValueOp>(op)) {
      decoded.insert(result);
    } else if (llvm::any_of(op->getOperands(),
                            [&](Value each) { return decoded.contains(each); })) {
      decoded.insert(result);
      if (!isa<arith::BitcastOp, arith::TruncIOp>(op))
        length += lengthOf(op) / (result.getType().isBF16() ? 1 : 2);
    }
  }
  return length;
}

GroupScale describe(lw::GroupScaleOp op, Value yielded) {
  GroupScale scale{.group = static_cast<int>(op.getGroup()),
                   .isRequired = op.getUnscaled() == yielded,
                   .isExponent = op.getExponent() != nullptr};
  for (Operation* each : opsBehind(op.getFactor(), false)) {
    if (auto read = dyn_cast<lw::ReadOp>(each)) scale.reads.push_back(transferOf(read));
  }
  return scale;
}

lw::CodeValueOp codeValueOf(Value value) {
  for (Operation* op : opsBehind(value, false)) {
    if (isa<lw::CodeValueOp>(op)) return cast<lw::CodeValueOp>(op);
  }
  return nullptr;
}

}  // namespace

lw::ReadOp codesOf(Region& region) {
  const Value yielded = region.front().back().getOperand(0);
  if (lw::CodeValueOp value = codeValueOf(yielded))
    return value.getCode().getDefiningOp<lw::ReadOp>();
  const bool isFp8 =
      isa<FloatType>(yielded.getType()) && yielded.getType().getIntOrFloatBitWidth() == 8;
  return isFp8 && region.front().back().getNumOperands() == 1 ? yielded.getDefiningOp<lw::ReadOp>()
                                                              : nullptr;
}

lw::GroupScaleOp groupScaleOf(Region& region) {
  auto all = region.getOps<lw::GroupScaleOp>();
  return all.empty() ? nullptr : *all.begin();
}

void describeCodes(Region& region, Operand& operand) {
  const Value yielded = region.front().back().getOperand(0);
  if (const lw::GroupScaleOp scale = groupScaleOf(region)) operand.scale = describe(scale, yielded);
  lw::ReadOp read = codesOf(region);
  if (!read) return;
  Codes& codes = operand.codes.emplace(Decoding{*elementTypeOf(read.getType()), Encoding::Float});
  codes.areInOrder =
      bitsOf(codes.decoding.codes) > 4 || !nibbleOrderOf(read.getAccess().getValue().offset);
  lw::CodeValueOp value = codeValueOf(yielded);
  if (!value) return;
  codes.decoding.encoding = *parseEncoding(value.getEncoding());
  codes.decodedTo = elementTypeOf(value.getType());
  codes.isBare = value.getResult() == yielded && !value.getScale();
  codes.hasFloatScale = value.getScale() && value.getScale().getType().isF32();
  codes.arithmetic = lengthBeyondDecoding(yielded);
  if (const Value zero = value.getZero(); zero && !zero.getDefiningOp<arith::ConstantOp>())
    codes.ofZero = kZeroLength + std::min(lengthBehind(zero), kZeroLength);
  codes.ofScale = codes.isBare ? 0 : 2;
  operand.arithmetic = 0;
  if (codes.isBare && codes.decoding.codes == ElementType::U4 &&
      codes.decoding.encoding == Encoding::Float)
    operand.type = ElementType::E2M1;
}

}  // namespace lanewise::gemm
