#include "kernels/gemm/quantised/recognise.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "dialect/directives.h"
#include "dialect/rows.h"
#include "kernels/backward_slice.h"
#include "kernels/gemm/quantised/folder.h"
#include "kernels/whole_numbers.h"

namespace lanewise::gemm {
namespace {

using namespace mlir;
using namespace mlir::arith;
using Table = std::vector<double>;

/// Every 16-bit float holds these whole numbers.
constexpr WholeRange kExact = {-256, 256};

int widthOf(Value value) { return static_cast<int>(value.getType().getIntOrFloatBitWidth()); }

/// The read that takes the most bits for each point.
lw::ReadOp largestRead(Region& region, Axis rows) {
  lw::ReadOp largest;
  double most = 0;
  for (auto read : region.getOps<lw::ReadOp>()) {
    const Access& access = read.getAccess().getValue();
    if (!access.uses(Axis::K) || read->hasAttr(lw::kValues)) continue;
    const double bits = double(widthOf(read)) /
                        double(access.grain(Axis::K) * std::max<int64_t>(access.grain(rows), 1));
    if (bits > most) std::tie(largest, most) = std::pair(read, bits);
  }
  return largest;
}

bool isSame(double first, double second) {
  return first == second || (std::isnan(first) && std::isnan(second));
}

bool isTableOf(const Table& table, llvm::function_ref<double(int)> expected) {
  return llvm::all_of(llvm::enumerate(table), [&](auto entry) {
    return isSame(entry.value(), expected(static_cast<int>(entry.index())));
  });
}

/// Fills in the decoding and the constant zero, if the table is one that has a decoding.
bool identify(const Table& table, QuantisedOperand& operand) {
  const int bits = operand.field->bits;
  const ElementType integers = bits == 4 ? ElementType::U4 : ElementType::I8;
  for (const Encoding encoding : {Encoding::Unsigned, Encoding::Signed}) {
    const auto number = [&](int code) {
      return table[0] + (encoding == Encoding::Signed ? llvm::SignExtend32(code, bits) : code);
    };
    if (std::abs(table[0]) > kExact.most || table[0] != std::round(table[0]) ||
        !isTableOf(table, number))
      continue;
    operand.decoding = {integers, encoding};
    operand.constantZero = -static_cast<int>(table[0]);
    return true;
  }
  for (const auto& [type, semantics] : {std::pair(ElementType::U4, &APFloat::Float4E2M1FN()),
                                        {ElementType::F8E4M3FN, &APFloat::Float8E4M3FN()},
                                        {ElementType::F8E5M2, &APFloat::Float8E5M2()}}) {
    const auto number = [&](int code) {
      return APFloat(*semantics, APInt(bits, code)).convertToDouble();
    };
    if (bitsOf(type) != bits || !isTableOf(table, number)) continue;
    operand.decoding = {type, Encoding::Float};
    return true;
  }
  return false;
}

/// The last value that depends on the code alone and has a decoding, with its range.
std::optional<std::pair<Value, WholeRange>> findNumber(QuantisedOperand& operand) {
  const BitField& field = *operand.field;
  std::vector<Folder> codes(size_t{1} << field.bits);
  for (auto [code, folder] : llvm::enumerate(codes))
    folder.set(field.value, field.valueFor(static_cast<int>(code)));
  const auto tableOf = [&](Value value) {
    Table table;
    for (Folder& folder : codes) {
      const std::optional<double> number = folder.numberOf(value);
      if (!number) return Table();
      table.push_back(*number);
    }
    return table;
  };
  Block& block = *operand.read->getBlock();
  for (auto report : llvm::make_early_inc_range(block.getOps<lw::BadIndexOp>())) {
    if (tableOf(report.getCondition()) == Table(codes.size(), 0)) report.erase();
  }
  if (!block.getOps<lw::BadIndexOp>().empty()) return std::nullopt;
  for (Operation& op : llvm::reverse(block)) {
    if (op.getNumResults() != 1 || !isCut(field.value, op.getResult(0))) continue;
    const Table table = tableOf(op.getResult(0));
    if (table.empty() || !identify(table, operand)) continue;
    const auto [least, most] = std::ranges::minmax(table);
    return std::pair(op.getResult(0), WholeRange{least, most});
  }
  return std::nullopt;
}

/// The op that alone takes the value, which is then its first operand. Null if there is none.
Operation* followerOf(Value value) {
  if (!value.hasOneUse()) return nullptr;
  Operation* op = *value.user_begin();
  if (op->getOperand(0) != value && op->hasTrait<OpTrait::IsCommutative>())
    op->setOperands({value, op->getOperand(0)});
  return op->getOperand(0) == value ? op : nullptr;
}

/// Follows a whole number through conversions and one zero point, for as long as it stays exact.
/// Gives the last float on that way.
Value takeZeroPoint(Value value, WholeRange range, QuantisedOperand& operand) {
  Value last;
  while (range.within(kExact)) {
    if (isa<FloatType>(value.getType())) last = value;
    Operation* op = followerOf(value);
    if (!op || op->getNumResults() != 1) break;
    const bool isZeroPoint = isa<SubIOp, AddIOp, SubFOp, AddFOp>(op) && !operand.zero;
    const bool subtracts = isa<SubIOp, SubFOp>(op);
    if (isZeroPoint) {
      const auto [least, most] = rangeOf(op->getOperand(1));
      range = subtracts ? WholeRange{range.least - most, range.most - least}
                        : WholeRange{range.least + least, range.most + most};
    } else if (!isa<ExtSIOp, TruncIOp, SIToFPOp, ExtFOp, TruncFOp>(op) &&
               (!isa<ExtUIOp, UIToFPOp>(op) || range.least < 0)) {
      break;
    }
    value = op->getResult(0);
    const bool fits = value.getType().isInteger()
                          ? range.within(WholeRange::ofSigned(widthOf(value)))
                          : widthOf(value) >= 16;
    if (!fits || !range.within(kExact)) break;
    if (isZeroPoint)
      std::tie(operand.zero, operand.subtractsZero) = std::pair(op->getOperand(1), subtracts);
  }
  return last;
}

void takeScalings(QuantisedOperand& operand) {
  for (Operation* op = followerOf(operand.exact); op; op = followerOf(op->getResult(0))) {
    operand.isOnlyScaled = isa<lw::YieldOp>(op);
    if (!isa<MulFOp, DivFOp, ExtFOp, TruncFOp>(op)) return;
    const int width = widthOf(op->getResult(0));
    if (width != 16 && width != 32) return;
    if (isa<MulFOp, DivFOp>(op)) operand.scalings.push_back(op);
    if (width == 16 && !isa<ExtFOp>(op) && !operand.scalings.empty()) ++operand.roundings;
  }
}

}  // namespace

std::optional<QuantisedOperand> recognise(Region& region, Axis rows) {
  QuantisedOperand operand{.read = largestRead(region, rows)};
  if (!operand.read || !region.getOps<lw::FoldOp>().empty()) return std::nullopt;
  if (isa<FloatType>(operand.read.getType())) {
    const ElementType type = *elementTypeOf(operand.read.getType());
    if (!llvm::is_contained({ElementType::F8E4M3FN, ElementType::F8E5M2, ElementType::F8E4M3FNUZ,
                             ElementType::F8E5M2FNUZ},
                            type))
      return std::nullopt;
    operand.decoding = {type, Encoding::Float};
    Operation* next = followerOf(operand.read);
    operand.exact = isa_and_present<ExtFOp>(next) ? next->getResult(0) : operand.read.getResult();
  } else {
    operand.field = findBitField(operand.read, rows);
    const auto number = operand.field ? findNumber(operand) : std::nullopt;
    if (!number) return std::nullopt;
    operand.exact = operand.decoding.encoding == Encoding::Float
                        ? number->first
                        : takeZeroPoint(number->first, number->second, operand);
  }
  if (!operand.exact || widthOf(operand.exact) > 32) return std::nullopt;
  takeScalings(operand);
  return operand;
}

Value exponentOf(Value factor) {
  constexpr int kBias = 127, kNan = 255;
  const auto slice = opsBehind(factor, false);
  auto reads = llvm::make_filter_range(slice, llvm::IsaPred<lw::ReadOp>);
  if (!llvm::hasSingleElement(reads)) return nullptr;
  const Value byte = (*reads.begin())->getResult(0);
  if (!byte.getType().isInteger(8)) return nullptr;
  for (int exponent = 0; exponent <= kNan; ++exponent) {
    Folder folder;
    folder.set(byte, APInt(8, exponent));
    const std::optional<double> value = folder.numberOf(factor);
    const bool isRight = exponent == kNan ? value && (std::isnan(*value) || *value == INFINITY)
                                          : value == std::ldexp(1.0, exponent - kBias);
    if (!isRight) return nullptr;
  }
  return byte;
}

int64_t groupOf(Value value) {
  int64_t group = 0;
  for (Operation* op : opsBehind(value)) {
    if (auto read = dyn_cast<lw::ReadOp>(op))
      group = std::gcd(group, read.getAccess().getValue().grain(Axis::K));
    if (auto coordinate = dyn_cast<lw::CoordinateOp>(op))
      group = std::gcd(group, coordinate.getForm().getValue().grain(Axis::K));
  }
  return group;
}

}  // namespace lanewise::gemm
