#include "kernels/gemm/quantised/read_codes.h"

#include <mlir/IR/IRMapping.h>

#include "dialect/build/number.h"
#include "kernels/backward_slice.h"
#include "kernels/gemm/contraction.h"
#include "kernels/gemm/quantised/recognise.h"
#include "kernels/gemm/rewrites/packed_operand.h"
#include "kernels/unrounded.h"
#include "kernels/views.h"
#include "support/arithmetic.h"
#include "target/instruction.h"

namespace lanewise::gemm {
namespace {

using namespace mlir;
using namespace mlir::arith;
using Builder = ImplicitLocOpBuilder;

/// No 16-bit matrix instruction of today takes fewer along k.
constexpr int64_t kSmallestGroup = 16;
/// To scale more seldom than this saves nothing more.
constexpr int64_t kLargestGroup = 128;

int widthOf(Value value) { return static_cast<int>(value.getType().getIntOrFloatBitWidth()); }

/// The f32 of an E8M0, but infinity for 255. 2^-127 is a denormal.
Value powerOfTwo(Builder& builder, Value exponent) {
  const Number bits = Number(builder, exponent).cast<ExtUIOp>(builder.getI32Type()) << 23;
  return bits.apply<MaxUIOp>(1 << 22).cast<BitcastOp>(builder.getF32Type()).value();
}

/// To nearest even, in half the instructions of a conversion. No NaN may have a bit set in its
/// lower half, as none has that comes from bf16 factors.
Value roundedToBf16(Builder& builder, Value wide) {
  const Number bits = Number(builder, wide).bits();
  return ((bits + ((bits >> 16) & 1) + 0x7fff) >> 16)
      .cast<TruncIOp>(builder.getI16Type())
      .cast<BitcastOp>(builder.getBF16Type())
      .value();
}

/// One operand of the product, as it is being rewritten.
struct Side {
  Axis rows = Axis::M;
  Operation* yield = nullptr;
  std::optional<QuantisedOperand> quantised;
  Value codes;  ///< As they are read now.
  /// The product of its factors, in f32, if sums may take that. Likewise as an E8M0, if it is one.
  Value factor, exponent;
  int64_t group = 0;

  [[nodiscard]] Value yielded() const { return yield->getOperand(0); }
  [[nodiscard]] Builder builder() const { return {yield->getLoc(), yield}; }
  [[nodiscard]] bool isInteger() const { return quantised->decoding.encoding != Encoding::Float; }
  [[nodiscard]] bool isE2m1() const {
    return quantised && !isInteger() && quantised->decoding.codes == ElementType::U4;
  }
  /// Whether it could go into the product as the bare value of its codes.
  [[nodiscard]] bool canBeBare() const {
    return quantised && quantised->isOnlyScaled && (quantised->scalings.empty() || factor);
  }
  [[nodiscard]] int bareWidth() const {
    return !canBeBare() ? widthOf(yielded()) : isInteger() ? 16 : 8;
  }
};

class CodeReader {
 public:
  CodeReader(KernelCall& kernel, const Target& target, const Options& options, bool strict)
      : kernel_(kernel),
        op_(lw::contractionOf(kernel.function)),
        extents_(op_.getExtents().getValue()),
        architecture_(*target.architecture),
        options_(options),
        strict_(strict) {}

  bool run() {
    for (const Axis rows : kRowAxes) sides_[rows] = sideOf(rows);
    if (!sides_.m.quantised && !sides_.n.quantised) return false;
    const bool inInstruction = fitsScaledInstruction(sides_.m) && fitsScaledInstruction(sides_.n);
    for (const Axis rows : kRowAxes) {
      if (!inInstruction && sides_[rows].isE2m1()) scaleAsItIsDecoded(sides_[rows]);
    }
    const bool narrows =
        instructionWidth(std::max(sides_.m.bareWidth(), sides_.n.bareWidth())) <
        instructionWidth(std::max(widthOf(sides_.m.yielded()), widthOf(sides_.n.yielded())));
    for (const Axis rows : kRowAxes) {
      Side& side = sides_[rows];
      if (!side.quantised) continue;
      side.canBeBare() && (narrows || side.group == 0) ? makeBare(side) : decodeInPlace(side);
    }
    lw::eraseDeadOps(kernel_.function);
    return hasChanged_;
  }

 private:
  Side sideOf(Axis rows) {
    Region& region = prologueOf(op_, rows);
    Side side{rows, region.front().getTerminator(), recognise(region, rows)};
    if (side.quantised) side.codes = codesOf(*side.quantised, rows);
    if (!side.codes) side.quantised.reset();
    if (side.quantised && side.quantised->isOnlyScaled && !strict_) findFactor(side);
    return side;
  }

  /// Reads the codes as elements of their own. Null if that would make narrow loads of wide ones.
  Value codesOf(QuantisedOperand& operand, Axis rows) {
    if (!operand.field) return operand.read;
    const Transfer fields{operand.field->access, operand.decoding.codes};
    const Type type = mlirTypeOf(fields.type, op_.getContext());
    if (type == operand.read.getType()) return operand.read;
    const BlockArgument buffer = argumentBehind(operand.read.getBuffer());
    auto shifted = operand.read.getBuffer().getDefiningOp<lw::ViewOp>();
    const KernelArgument source = kernel_.buffers[buffer.getArgNumber()];
    const bool hasWords =
        runAlong(fields, Axis::K, extents_.k, {}).length * bitsOf(fields.type) >= 32;
    const bool isPackable = !hasViews(op_) && buffer.hasOneUse() && mayPack(source, rows) &&
                            DenseOperand::of(fields, extents_, rows);
    // Layouts of version 1 move whole elements.
    const bool isPackedWhole =
        options_.packedLike && options_.packedLike->version == 1 && rows == Axis::N;
    if ((!hasWords && !isPackable) || isPackedWhole) return nullptr;
    Value view = buffer;
    if (buffer.hasOneUse() && operand.read.getBuffer().hasOneUse()) {
      lw::setElementType(buffer, type);
    } else {
      view = kernel_.addBuffer(source, type);
    }
    Builder builder(operand.read.getLoc(), operand.read);
    if (shifted) {
      const int perWord = widthOf(operand.read) / operand.field->bits;
      view = lw::ViewOp::create(
          builder, view.getType(), view, (Number(builder, shifted.getShift()) * perWord).value(),
          shifted.getValid(), shifted.getMultiple() * perWord, shifted.getPlaces());
    }
    hasChanged_ = true;
    return lw::ReadOp::create(builder, type, view,
                              lw::AccessAttr::get(op_.getContext(), fields.access));
  }

  [[nodiscard]] bool mayPack(const KernelArgument& source, Axis rows) const {
    const bool isAsked = options_.dataTiling == DataTiling::Rhs || options_.packedLike;
    if (source.kind == KernelArgument::Kind::Argument) return isAsked && rows == Axis::N;
    return source.kind == KernelArgument::Kind::Constant && options_.dataTiling != DataTiling::Off;
  }

  void findFactor(Side& side) {
    const auto& scalings = side.quantised->scalings;
    int64_t group = 0;
    for (Operation* each : scalings) group = std::gcd(group, groupOf(each->getOperand(1)));
    side.group = group == 0 ? 0 : std::min(powerOfTwoFactor(group), kLargestGroup);
    const bool countsGroups =
        extents_.k.constant() || extents_.k.knownFactor() % std::max<int64_t>(side.group, 1) == 0;
    if (scalings.empty() || (side.group > 0 && side.group < kSmallestGroup) || !countsGroups)
      return;
    Builder builder = side.builder();
    if (scalings.size() == 1 && isa<MulFOp>(scalings[0]))
      side.exponent = exponentOf(scalings[0]->getOperand(1));
    if (side.exponent) {
      side.factor = powerOfTwo(builder, side.exponent);
      return;
    }
    side.factor = ConstantOp::create(builder, builder.getF32FloatAttr(1));
    for (Operation* each : scalings) {
      const Value wide = unrounded(builder, each->getOperand(1));
      side.factor = isa<MulFOp>(each) ? builder.createOrFold<MulFOp>(wide, side.factor)
                                      : builder.createOrFold<DivFOp>(side.factor, wide);
    }
  }

  [[nodiscard]] int instructionWidth(int operandWidth) const {
    const auto takesFp8 = [](const Instruction& row) {
      return isFloat(row.lhs().type) && bitsOf(row.lhs().type) == 8;
    };
    return std::max(operandWidth, llvm::any_of(instructionsOf(architecture_), takesFp8) ? 8 : 16);
  }

  [[nodiscard]] bool fitsScaledInstruction(const Side& side) const {
    return llvm::any_of(instructionsOf(architecture_), std::mem_fn(&Instruction::takesScales)) &&
           side.bareWidth() == 8 &&
           (side.group == 0 || (side.exponent && side.group % kScaleBlock == 0));
  }

  /// The exact value of the codes, as `type`, unless they are given a scale.
  Value valueOf(Side& side, Builder builder, Type type, Value scale = {}) {
    const QuantisedOperand& operand = *side.quantised;
    Value zero;
    if (side.isInteger() && (operand.zero || operand.constantZero != 0))
      zero = ConstantIntOp::create(builder, operand.constantZero, 32);
    if (Value given = operand.zero) {
      const Type i32 = builder.getI32Type();
      given = isa<FloatType>(given.getType()) ? builder.createOrFold<FPToSIOp>(i32, given)
              : widthOf(given) < 32           ? builder.createOrFold<ExtSIOp>(i32, given)
              : widthOf(given) > 32           ? builder.createOrFold<TruncIOp>(i32, given)
                                              : given;
      zero = operand.subtractsZero ? builder.createOrFold<AddIOp>(given, zero)
                                   : builder.createOrFold<SubIOp>(zero, given);
    }
    hasChanged_ = true;
    return lw::CodeValueOp::create(builder, type, nameOf(operand.decoding.encoding), side.codes,
                                   zero, scale);
  }

  /// An E2M1 has so few magnitudes that it is cheapest to scale those, and look the codes up. A
  /// power of two leaves them exact in a bf16.
  void scaleAsItIsDecoded(Side& side) {
    const QuantisedOperand& operand = *side.quantised;
    if (!operand.isOnlyScaled || operand.scalings.size() != 1 ||
        !isa<MulFOp>(operand.scalings[0]) || (side.factor && side.group == 0))
      return;
    const Side& other = sides_[otherRows(side.rows)];
    Builder builder = side.builder();
    Type type = side.yielded().getType();
    if (operand.roundings == 0 && side.exponent &&
        (other.bareWidth() == 8 || other.yielded().getType().isBF16())) {
      type = builder.getBF16Type();
    } else if (operand.roundings != 1 || widthOf(side.yielded()) != 16) {
      return;
    }
    const Value scale = side.exponent ? side.exponent
                                      : Number(builder, operand.scalings[0]->getOperand(1))
                                            .toFloat(builder.getF32Type())
                                            .value();
    side.yield->setOperand(0, valueOf(side, builder, type, scale));
    side.quantised.reset();
  }

  /// The operand stays what the source makes it. If that has 16 bits, its sums may take the factor.
  void decodeInPlace(Side& side) {
    QuantisedOperand& operand = *side.quantised;
    Type type = operand.exact.getType();
    if (widthOf(operand.exact) < 16) type = Float32Type::get(op_.getContext());
    if (!costOf(operand.decoding, *elementTypeOf(type), architecture_)) return;
    Builder builder(op_.getLoc(), operand.exact.getDefiningOp()->getNextNode());
    Value exact = operand.exact;
    if (type == exact.getType()) {
      exact = valueOf(side, builder, type);
      operand.exact.replaceAllUsesWith(exact);
    } else if (operand.field) {
      exact = valueOf(side, builder, type);
      operand.exact.replaceAllUsesWith(TruncFOp::create(builder, operand.exact.getType(), exact));
    }
    if (side.factor && widthOf(side.yielded()) == 16) {
      Builder atEnd = side.builder();
      lw::GroupScaleOp::create(atEnd, exact, side.factor, Value(), side.group);
    }
    multiplyInBestType(side);
  }

  /// The product of a code and a scale of 16 bits is exact in f32, so it is rounded once whichever
  /// type it is taken in. An f16 takes the fewest instructions. But no AMD chip multiplies bf16, so
  /// there the codes may as well become f32 at once.
  void multiplyInBestType(Side& side) {
    const QuantisedOperand& operand = *side.quantised;
    if (!operand.isOnlyScaled || operand.scalings.size() != 1 || operand.roundings != 1 ||
        !isa<MulFOp>(operand.scalings[0]))
      return;
    const Type type = side.yielded().getType();
    Value scale = operand.scalings[0]->getOperand(1);
    if (auto extension = scale.getDefiningOp<ExtFOp>()) scale = extension.getIn();
    if (scale.getType() != type) return;
    Builder builder = side.builder();
    if (type.isF16() && side.isInteger() && side.canBeBare() &&
        operand.scalings[0]->getResult(0) != side.yielded())
      side.yield->setOperand(0, MulFOp::create(builder, valueOf(side, builder, type), scale));
    if (!type.isBF16()) return;
    const Type f32 = builder.getF32Type();
    const Value wide = valueOf(side, builder, f32);
    const Value product = MulFOp::create(builder, wide, ExtFOp::create(builder, f32, scale));
    side.yield->setOperand(0, architecture_.roundsToBf16 ? TruncFOp::create(builder, type, product)
                                                         : roundedToBf16(builder, product));
  }

  void makeBare(Side& side) {
    Builder builder = side.builder();
    const Side& other = sides_[otherRows(side.rows)];
    Value bare = side.codes;
    if (side.isInteger() || side.isE2m1()) {
      const bool meetsBf16 = !other.canBeBare() && other.yielded().getType().isBF16();
      bare = valueOf(side, builder, meetsBf16 ? builder.getBF16Type() : builder.getF16Type());
    } else if (wantsHalves(side) && other.bareWidth() <= 16) {
      bare = lw::CodeValueOp::create(builder, Float8E4M3FNUZType::get(op_.getContext()),
                                     nameOf(Encoding::Halved), side.codes, Value(), Value());
      scaleSum(ConstantOp::create(builder, builder.getF32FloatAttr(2)));
      kernel_.notes.push_back(fmt::format(
          "the {} goes in as the f8E4M3FNUZ of half its value, and the sum is doubled, exactly",
          nameOfOperand(side.rows)));
    }
    hasChanged_ |= bare != side.yielded();
    side.yield->setOperand(0, bare);
    if (!side.factor) return;
    if (side.group > 0) {
      lw::GroupScaleOp::create(builder, bare, side.factor, side.exponent, side.group);
      return;
    }
    scaleSum(side.factor);
    kernel_.moveRoundings(
        {}, fmt::format("the {} is scaled after the product", nameOfOperand(side.rows)));
  }

  [[nodiscard]] bool wantsHalves(const Side& side) const {
    const bool arePackedSo =
        options_.packedLike && options_.packedLike->isHalved && side.rows == Axis::N;
    return isa<Float8E4M3FNType>(side.codes.getType()) &&
           (architecture_.fp8Conversions == Fp8Encoding::Fnuz || arePackedSo);
  }

  /// By a value of an operand's region that does not depend on k.
  void scaleSum(Value factor) {
    Block& epilogue = op_.getEpilogue().front();
    Builder builder = Builder::atBlockBegin(op_.getLoc(), &epilogue);
    IRMapping copies;
    for (Operation* op : opsBehind(factor)) builder.clone(*op, copies);
    auto scaled = MulFOp::create(builder, epilogue.getArgument(0), copies.lookup(factor));
    epilogue.getArgument(0).replaceAllUsesExcept(scaled, scaled);
  }

  KernelCall& kernel_;
  lw::ContractionOp op_;
  PerAxis<Polynomial> extents_;
  const Architecture& architecture_;
  const Options& options_;
  bool strict_;
  PerAxis<Side> sides_;  ///< By the axis of their rows.
  bool hasChanged_ = false;
};

bool mayHaveCodes(lw::ContractionOp contraction) {
  auto sums = contraction.getEpilogue().getArgumentTypes();
  const auto holdsCodes = [](lw::ReadOp read) {
    return read.getType().isInteger() || widthOf(read) == 8;
  };
  return llvm::hasSingleElement(sums) && sums.front().isF32() &&
         llvm::any_of(kRowAxes, [&](Axis rows) {
           return llvm::any_of(prologueOf(contraction, rows).getOps<lw::ReadOp>(), holdsCodes);
         });
}

}  // namespace

bool readCodes(KernelCall& kernel, const Target& target, const Options& options, bool strict) {
  const lw::ContractionOp contraction = lw::contractionOf(kernel.function);
  return contraction && options.dataTiling != DataTiling::All && mayHaveCodes(contraction) &&
         CodeReader(kernel, target, options, strict).run();
}

Problem problemWithCodes(KernelCall kernel, const Target& target, const Options& options,
                         bool strict) {
  const lw::ContractionOp contraction = lw::contractionOf(kernel.function);
  if (!mayHaveCodes(contraction)) return problemOf(contraction);
  const OwningOpRef<func::FuncOp> copy = kernel.function.clone();
  kernel.function = *copy;
  readCodes(kernel, target, options, strict);
  return problemOf(lw::contractionOf(kernel.function));
}

}  // namespace lanewise::gemm
