// Turns a register of quantised codes into all the values that it holds, exactly.
//
// Each method yields the values wherever they fall, and says which field of the word each came
// from. So codes in any order are right, and those in the order that suits a method need no move.
#include "backend/emit/emitter.h"
#include "target/decoding.h"

namespace lanewise {
namespace {

using llvm::Value;
using enum ElementType;

constexpr std::array<double, 8> kE2m1Magnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr uint32_t kEachByte = 0x01010101, kEachHalf = 0x00010001;

class Decoder {
 public:
  Decoder(Emitter& emitter, const Decoding& decoding, ElementType to, llvm::Type* type)
      : emitter_(emitter),
        builder_(emitter.builder),
        platform_(emitter.platform),
        codes_(decoding.codes),
        encoding_(decoding.encoding),
        to_(to),
        type_(type) {}

  [[nodiscard]] int fields() const { return 32 / bitsOf(codes_); }

  /// A value for each field. `zero` and `scale` may be null.
  Registers decode(Value* word, Value* zero, Value* scale) {
    if (encoding_ == Encoding::Halved) return unpack(halve(word), 8);
    if (encoding_ == Encoding::Float) return codes_ == U4 ? fromE2m1(word, scale) : fromFp8(word);
    if (!zero) zero = builder_.getInt32(0);
    if (encoding_ == Encoding::Signed) {
      word = builder_.CreateXor(word, (codes_ == U4 ? 0x88 : 0x80) * uint64_t{kEachByte});
      zero = builder_.CreateAdd(zero, builder_.getInt32(codes_ == U4 ? 8 : 128));
    }
    return to_ == F16 ? integersAsF16(word, zero) : narrowed(integersAsF32(word, zero));
  }

 private:
  Value* mask(Value* word, uint32_t bits) { return builder_.CreateAnd(word, bits); }
  Value* plus(Value* word, uint32_t bits) {
    return builder_.CreateAdd(word, builder_.getInt32(bits));
  }
  static llvm::Type* pairOf(llvm::Type* element) { return llvm::FixedVectorType::get(element, 2); }
  Value* asHalves(Value* word) {
    return builder_.CreateBitCast(word, pairOf(builder_.getHalfTy()));
  }
  Value* fma(Value* pair, double factor, Value* term) {
    return builder_.CreateIntrinsic(llvm::Intrinsic::fma, pair->getType(),
                                    {pair, llvm::ConstantFP::get(pair->getType(), factor), term});
  }
  /// -(zero + offset), twice.
  Value* minus(Value* zero, int offset, llvm::Type* type) {
    Value* negated = builder_.CreateSub(builder_.getInt32(-offset), zero);
    return builder_.CreateVectorSplat(2, builder_.CreateSIToFP(negated, type));
  }
  static void put(Registers& values, Value* pair, int first, int second) {
    values[first] = {pair, 0};
    values[second] = {pair, 1};
  }

  /// An f16 of 1024 has a last place of 1, so a code in its lowest bits makes it 1024 + code. Four
  /// bits higher, it is 1024 + 16 * code.
  Registers integersAsF16(Value* word, Value* zero) {
    constexpr uint32_t k1024 = 0x6400;
    Registers values(fields());
    Value* offset = minus(zero, 1024, type_);
    if (codes_ != U4) {
      for (const int first : {0, 2}) {
        Value* pair =
            platform_.permuteBytes(word, builder_.getInt32(k1024), {first, 5, first + 1, 5});
        put(values, builder_.CreateFAdd(asHalves(pair), offset), first, first + 1);
      }
      return values;
    }
    Value* sixteenth =
        builder_.CreateFAdd(offset, llvm::ConstantFP::get(offset->getType(), 1024 - 64));
    Value* both1024 = platform_.inRegister(k1024 * kEachHalf);
    for (const int first : {0, 2}) {
      Value* shifted = builder_.CreateLShr(word, 4 * first);
      const auto take = [&](uint32_t bits) {
        return asHalves(builder_.CreateOr(mask(shifted, bits * kEachHalf), both1024));
      };
      put(values, builder_.CreateFAdd(take(0x0f), offset), first, first + 4);
      put(values, fma(take(0xf0), 1.0 / 16, sixteenth), first + 1, first + 5);
    }
    return values;
  }

  /// A byte below 16, read as an E4M3, is that many of its least denormal. Any byte in the lowest
  /// bits of the f32 2^23 adds itself to that.
  Registers integersAsF32(Value* word, Value* zero) {
    constexpr uint32_t kTwoTo23 = 0x4b000000;
    const Fp8Encoding native = emitter_.architecture.fp8Conversions;
    llvm::Type* f32 = builder_.getFloatTy();
    const int sets = fields() / 4;
    Registers values(fields());
    for (int set = 0; set < sets; ++set) {
      Value* bytes = sets == 1 ? word : mask(builder_.CreateLShr(word, 4 * set), 15 * kEachByte);
      for (const int first : {0, 2}) {
        Value* pair = nullptr;
        if (codes_ == U4 && native != Fp8Encoding::None) {
          pair = fma(platform_.widenPair(bytes, F8E4M3FN, first / 2, F32, nullptr),
                     native == Fp8Encoding::Ocp ? 512 : 1024, minus(zero, 0, f32));
        } else {
          const auto biased = [&](int byte) {
            return Element{
                platform_.permuteBytes(bytes, builder_.getInt32(kTwoTo23), {byte, 4, 4, 7})};
          };
          pair = builder_.CreateFAdd(
              emitter_.packer.pack(std::array{biased(first), biased(first + 1)}, 32, pairOf(f32)),
              minus(zero, 1 << 23, f32));
        }
        put(values, pair, first * sets + set, (first + 1) * sets + set);
      }
    }
    return values;
  }

  /// From f32 values that the result's type holds. A bf16 is then the upper half.
  Registers narrowed(Registers values) {
    for (Element& value : values) {
      if (to_ == BF16) value.index = 2 * value.index + 1;
      if (to_ == F16) value.source = builder_.CreateFPTrunc(value.source, pairOf(type_));
    }
    return values;
  }

  Registers fromFp8(Value* word) {
    const Architecture& architecture = emitter_.architecture;
    const bool isNative =
        convertsNatively(architecture, codes_) && (codes_ != F8E5M2 || to_ != F16);
    const bool isDirect = to_ != F32 && (isNative ? architecture.hasScaledConversions : to_ == F16);
    Registers values(fields());
    for (const int first : {0, 2}) {
      Value* pair = isNative ? platform_.widenPair(word, codes_, first / 2, isDirect ? to_ : F32,
                                                   llvm::ConstantFP::get(builder_.getFloatTy(), 1))
                             : fp8AsF16(word, first);
      if (!isNative && !isDirect) pair = builder_.CreateFPExt(pair, pairOf(builder_.getFloatTy()));
      put(values, pair, first, first + 1);
    }
    return isDirect ? values : narrowed(values);
  }

  /// An E5M2 is the upper half of an f16. An E4M3 there, with its exponent one bit lower, is 2^-8
  /// of its value, denormals too. Only NaN carries into the exponent's top bit if it is counted up.
  Value* fp8AsF16(Value* word, int first) {
    Value* tops = platform_.permuteBytes(word, builder_.getInt32(0), {4, first, 4, first + 1});
    if (codes_ == F8E5M2) return asHalves(tops);
    Value* lower =
        builder_.CreateAShr(builder_.CreateBitCast(tops, pairOf(builder_.getInt16Ty())), 1);
    Value* small = mask(builder_.CreateBitCast(lower, word->getType()), 0xbf80 * kEachHalf);
    Value* pair = asHalves(
        builder_.CreateOr(mask(plus(small, 0x0080 * kEachHalf), 0x4000 * kEachHalf), small));
    return builder_.CreateFMul(pair, llvm::ConstantFP::get(pair->getType(), 256));
  }

  /// The top bit of each byte whose lower seven, in `magnitudes`, are not all zero.
  Value* unlessZero(Value* signs, Value* magnitudes) {
    return builder_.CreateAnd(signs, plus(magnitudes, 0x7f * kEachByte));
  }

  /// Minus zero, 0x80, becomes 0. NaN, 0x7f or 0xff, becomes 0x80.
  Value* halve(Value* word) {
    Value* magnitudes = mask(word, 0x7f * kEachByte);
    Value* isNan = mask(builder_.CreateLShr(plus(magnitudes, kEachByte), 7), kEachByte);
    return builder_.CreateOr(mask(unlessZero(word, magnitudes), 0x80 * kEachByte),
                             builder_.CreateAdd(magnitudes, isNan));
  }

  Registers fromE2m1(Value* word, Value* scale) {
    if (bitsOf(to_) == 8) return e2m1ByTable(word, fp8Magnitudes());
    const ElementType narrow = to_ == F32 ? BF16 : to_;
    const bool isExponent = !scale || scale->getType()->isIntegerTy();
    Value* factor = scale ? scale : llvm::ConstantFP::get(builder_.getFloatTy(), 1);
    Registers values(fields());
    if (isExponent && emitter_.architecture.hasScaledConversions) {
      if (scale) factor = builder_.CreateShl(builder_.CreateZExt(scale, word->getType()), 23);
      for (int first = 0; first < fields(); first += 2)
        put(values, platform_.widenPair(word, E2M1, first / 2, narrow, factor), first, first + 1);
    } else {
      if (scale && isExponent) factor = powerOfTwo(scale);
      values = e2m1ByTable(word, scaledMagnitudes(factor, narrow, isExponent));
    }
    for (Element& value : std::span(values).first(to_ == F32 ? fields() : 0)) {
      Value* bits = emitter_.packer.pack(std::span(&value, 1), 16);
      value = {builder_.CreateShl(builder_.CreateZExt(bits, word->getType()), 16)};
    }
    return values;
  }

  /// 2^-127 is a denormal. 255 gives infinity, and so NaN with any zero.
  Value* powerOfTwo(Value* exponent) {
    Value* bits = builder_.CreateShl(builder_.CreateZExt(exponent, builder_.getInt32Ty()), 23);
    bits = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, bits, builder_.getInt32(1 << 22));
    return builder_.CreateBitCast(bits, builder_.getFloatTy());
  }

  /// Eight bytes, in two words.
  using Table = std::array<Value*, 2>;
  Table tableOf(const Registers& bytes) {
    return {emitter_.packer.pack(std::span(bytes).first(4), 8),
            emitter_.packer.pack(std::span(bytes).last(4), 8)};
  }

  std::vector<Table> fp8Magnitudes() {
    const ElementInfo& info = infoOf(to_);
    Registers bytes;
    for (const double magnitude : kE2m1Magnitudes) {
      const int exponent = magnitude == 0 ? -info.exponentBias : std::ilogb(magnitude);
      const int half = magnitude == std::ldexp(1.5, exponent) ? 1 : 0;
      bytes.push_back({builder_.getInt8((2 * (exponent + info.exponentBias) + half)
                                        << (info.fractionBits - 1))});
    }
    return {tableOf(bytes)};
  }

  /// The lower and the upper bytes of each magnitude times `factor`. A power of two leaves them
  /// exact in a bf16.
  std::vector<Table> scaledMagnitudes(Value* factor, ElementType type, bool isPowerOfTwo) {
    const bool isUpperHalf = type == BF16 && isPowerOfTwo;
    std::array<Registers, 2> bytes;
    for (const double magnitude : kE2m1Magnitudes) {
      Value* value =
          builder_.CreateFMul(factor, llvm::ConstantFP::get(factor->getType(), magnitude));
      if (!isUpperHalf) value = builder_.CreateFPTrunc(value, type_);
      for (const int byte : {0, 1}) bytes[byte].push_back({value, byte + (isUpperHalf ? 2 : 0)});
    }
    return {tableOf(bytes[0]), tableOf(bytes[1])};
  }

  /// Looks each byte of the results up by the magnitude's three bits, and puts the sign in the
  /// last.
  Registers e2m1ByTable(Value* word, const std::vector<Table>& tables) {
    Registers values(fields());
    for (const int set : {0, 1}) {
      Value* places = mask(builder_.CreateLShr(word, 4 * set), 7 * kEachByte);
      Value* signs = mask(builder_.CreateShl(word, 4 - 4 * set), 0x80 * kEachByte);
      if (to_ == F8E4M3FNUZ || to_ == F8E5M2FNUZ) signs = unlessZero(signs, places);
      const auto found = [&](const Table& table) {
        return platform_.lookUpBytes(table[0], table[1], places);
      };
      Value* upper = builder_.CreateXor(found(tables.back()), signs);
      for (const int byte : {0, 1}) {
        const int field = 2 * byte + set;
        if (tables.size() == 1) {
          values[field] = {upper, byte};
          values[field + 4] = {upper, byte + 2};
        } else {
          put(values,
              platform_.permuteBytes(found(tables[0]), upper, {byte, byte + 4, byte + 2, byte + 6}),
              field, field + 4);
        }
      }
    }
    return values;
  }

  Emitter& emitter_;
  IrBuilder& builder_;
  Platform& platform_;
  ElementType codes_;
  Encoding encoding_;
  ElementType to_;
  llvm::Type* type_;  ///< LLVM's for `to_`.
};

}  // namespace

void emit(Emitter& emitter, lw::DecodeOp op) {
  const lw::TileType codes = op.getCodes().getType();
  const mlir::Type to = op.getType().getElementType();
  Decoder decoder(emitter,
                  {*elementTypeOf(codes.getElementType()), *parseEncoding(op.getEncoding())},
                  *elementTypeOf(to), emitter.elementType(to));
  // A word is decoded once for each zero and scale that its codes have. As a rule they have one.
  std::map<std::array<Element, 3>, Registers> decoded;
  Registers values;
  for (int reg = 0; reg < codes.getLayout().registers(); ++reg) {
    const auto elementOf = [&](mlir::Value tile) {
      return tile ? emitter.tile(tile)[reg] : Element();
    };
    const auto valueOf = [&](mlir::Value tile) {
      return tile ? scalarAt(emitter, tile, reg) : nullptr;
    };
    const auto [source, index] = elementOf(op.getCodes());
    const int word = index / decoder.fields();
    Registers& fields =
        decoded[{{{source, word}, elementOf(op.getZero()), elementOf(op.getScale())}}];
    if (fields.empty()) {
      Value* bits = emitter.packer.wordAt(source, 4 * word);
      Value* zero = valueOf(op.getZero());
      fields = decoder.decode(bits, zero, valueOf(op.getScale()));
    }
    values.push_back(fields[index % decoder.fields()]);
  }
  emitter.tile(op) = std::move(values);
}

}  // namespace lanewise
