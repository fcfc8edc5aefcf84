#include "frontend/import/quantised/stored_matrix.h"

#include <array>

#include "frontend/import/product_text.h"
#include "frontend/import/quantised/gguf_blocks.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

using enum ElementType;
using enum QuantisedFormat;

constexpr std::array<float, 16> kFp4Values = {0.0F,  0.5F,  1,  1.5F,  2,  3,  4,  6,
                                              -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

/// What random data is like. See `lanewise.random` in docs/inputs.md.
std::string randomBytes(std::string_view pattern) {
  return fmt::format("lanewise.random = \"{}\"", pattern);
}
constexpr std::string_view kAnyBits = "??";
/// From 2^-15 to 1.
constexpr std::string_view kModestExponents = "7?";

std::string floorDiv(std::string_view index, int64_t divisor) {
  if (divisor == kWholeDimension) return "0";
  return divisor == 1 ? std::string(index) : fmt::format("{} floordiv {}", index, divisor);
}

}  // namespace

TextScalar powerOfTwo(const TextScalar& exponent) {
  // The byte is an f32's exponent field, but for the two ends, which need a fraction bit too.
  const TextScalar byte = exponent.to(I32);
  const TextScalar isAnEnd = byte.is("eq", 0) | byte.is("eq", 255);
  const TextScalar bits = byte << 23;
  return isAnEnd.select(bits + (1 << 22), bits).as(F32);
}

StoredMatrix::StoredMatrix(TextFunction& function, const Quantisation& how, char row)
    : function_(function), how_(how), row_(row) {
  if (how.isFp4()) fp4Values_ = function.table(tensorName("_fp4_values"), kFp4Values);
}

bool StoredMatrix::isScaledAfterwards() const {
  return !how_.isGguf() && how_.order != GroupOrder::Listed &&
         how_.group >= function_.extentOf('k');
}

bool StoredMatrix::isTransposed() const { return how_.format == Gptq || how_.format == Awq; }

bool StoredMatrix::hasByteValues() const {
  const bool isInteger = !isFloat(how_.storage) && !how_.isFp4();
  return isInteger && isScaledAfterwards() && (how_.bits < 8 || !how_.hasZeroPoints);
}

std::string StoredMatrix::tensorName(std::string_view suffix) const {
  return fmt::format("{}{}", row_ == 'n' ? "weight" : "input", suffix);
}

char StoredMatrix::oneForEvery(int64_t count, char label) const {
  if (count == 1) return label;
  return function_.newLabel(count == kWholeDimension ? 1
                                                     : ceilDiv(function_.extentOf(label), count));
}

std::string StoredMatrix::labelsOf(char rows, char columns) const {
  return isTransposed() ? std::string{columns, rows} : std::string{rows, columns};
}

void StoredMatrix::declare() {
  if (how_.isGguf()) {
    ggufFields_ = declareGgufFields(function_, how_);
    return;
  }
  declareCodes();
  declareGroupValues();
  declareGlobalScale();
  if (how_.order == GroupOrder::Plain) return;
  const std::string listed = isTransposed() ? "g_idx" : "weight_g_idx";
  order = declareNumbers(function_, how_.order == GroupOrder::Listed ? listed : "order", "k", I32);
}

void StoredMatrix::declareCodes() {
  const int count = bitsOf(how_.storage) / how_.bits;
  if (count == 1) {
    codes = declareNumbers(function_, tensorName(""), {row_, 'k'}, how_.storage);
    return;
  }
  const std::string labels = how_.format == Awq ? labelsOf(oneForEvery(count, row_), 'k')
                                                : labelsOf(row_, oneForEvery(count, 'k'));
  const std::string name = isTransposed() ? "qweight" : tensorName(how_.modelOpt ? "" : "_packed");
  codes = function_.argument(name, labels, how_.storage, randomBytes(kAnyBits));
}

void StoredMatrix::declareGroupValues() {
  const char groups = oneForEvery(how_.group, 'k');
  const std::string labels = how_.groupRows == kWholeDimension
                                 ? std::string{groups}
                                 : labelsOf(oneForEvery(how_.groupRows, row_), groups);
  const auto declareZeroPoints = [&](const std::string& name) {
    if (!how_.hasZeroPoints) return;
    zeroPoints = how_.storage == I8
                     ? declareNumbers(function_, name, labels, I8)
                     : function_.argument(name, labelsOf(oneForEvery(32 / how_.bits, row_), groups),
                                          I32, randomBytes(kAnyBits));
  };
  const bool isDeepSeeks = how_.format == Fp8Block && row_ == 'n';
  const std::string name =
      isTransposed() ? "scales" : tensorName(isDeepSeeks ? "_scale_inv" : "_scale");
  if (isTransposed()) declareZeroPoints("qzeros");
  scales = function_.argument(name, labels, how_.scales,
                              how_.scales == U8 ? randomBytes(kModestExponents) : "");
  if (!isTransposed()) declareZeroPoints("weight_zero_point");
}

void StoredMatrix::declareGlobalScale() {
  if (how_.format != Nvfp4) return;
  globalScale = how_.modelOpt
                    ? function_.argument(tensorName("_scale_2"), "", F32)
                    : function_.argument(tensorName("_global_scale"), {function_.newLabel(1)}, F32);
}

/// The code that an integer `word` holds for the loop `along`, which it has several values of.
TextScalar StoredMatrix::field(const TextScalar& word, char along) const {
  // AWQ keeps a word's even columns in its low half, and the odd ones in its high half.
  const std::string shift =
      how_.format == Awq
          ? fmt::format("(({0} floordiv 2) mod 4) * 4 + ({0} mod 2) * 16", along)
          : fmt::format("({} mod {}) * {}", along, bitsOf(word.type) / how_.bits, how_.bits);
  const TextScalar wide = word.to(I32);
  return (wide >> word.body->index(shift)) & ((1 << how_.bits) - 1);
}

TextScalar StoredMatrix::code(TextBody& body) const {
  const int count = bitsOf(how_.storage) / how_.bits;
  const std::string row = {row_};
  if (count == 1) return body.read(codes);
  if (how_.format == Awq) return field(body.read(codes, "k, " + floorDiv(row, count)), row_);
  const std::string word = floorDiv("k", count);
  const TextScalar bits =
      field(body.read(codes, isTransposed() ? word + ", " + row : row + ", " + word), 'k');
  return fp4Values_ ? body.lookUp(*fp4Values_, function_.typeOf(*fp4Values_), {bits}) : bits;
}

TextScalar StoredMatrix::readGroup(TextBody& body, const TextTensor& tensor, const std::string& row,
                                   std::string_view k) const {
  if (how_.groupRows == kWholeDimension) return body.read(tensor, "0");
  if (how_.order == GroupOrder::Listed) {
    std::vector<TextScalar> indices = {body.index(row), body.read(*order)};
    if (isTransposed()) std::swap(indices[0], indices[1]);
    return body.lookUp(tensor, function_.typeOf(tensor), indices);
  }
  const std::string group = isScaledAfterwards() ? "0" : floorDiv(k, how_.group);
  return body.read(tensor, isTransposed() ? group + ", " + row : row + ", " + group);
}

TextScalar StoredMatrix::zeroPoint(TextBody& body) const {
  const std::string row = {row_};
  if (how_.storage == I8)
    return readGroup(body, *zeroPoints, floorDiv(row, how_.groupRows), "k").to(I32);
  TextScalar word = readGroup(body, *zeroPoints, floorDiv(row, 32 / how_.bits), "k");
  // Writers subtract the ones from a whole word, so a zero point of 0 borrows from its neighbour.
  if (how_.zeroPointsLessOne) word = word + UINT32_MAX / ((1U << how_.bits) - 1);
  return field(word, row_);
}

TextScalar StoredMatrix::scaleAt(TextBody& body, std::string_view k) const {
  const TextScalar stored = readGroup(body, scales, floorDiv({&row_, 1}, how_.groupRows), k);
  return stored.type == U8 ? powerOfTwo(stored) : stored.to(F32);
}

TextScalar StoredMatrix::value(TextBody& body, ElementType type) const {
  if (how_.isGguf()) return ggufValue(body, ggufFields_, how_.format).to(type);
  TextScalar value = code(body);
  if (zeroPoints) {
    value = value.to(I32);
    value = value - zeroPoint(body);
  } else if (how_.storage == I32) {
    value = value - (1 << (how_.bits - 1));
  }
  if (isScaledAfterwards()) return value.to(type);
  value = value.to(F32);
  return (value * scaleAt(body, "k")).to(type);
}

TextScalar StoredMatrix::scaleSum(const TextScalar& sum) const {
  TextBody& body = *sum.body;
  TextScalar scaled = isScaledAfterwards() ? sum * scaleAt(body, "0") : sum;
  if (!globalScale) return scaled;
  return how_.modelOpt ? scaled * body.read(*globalScale) : scaled / body.read(*globalScale, "0");
}

}  // namespace lanewise
