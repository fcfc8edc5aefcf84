#include "kernels/gemm/quantised/bit_field.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "dialect/directives.h"
#include "kernels/gemm/quantised/folder.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// For each bit of a value: which of the word's it is, or that it is constant.
using Bits = std::vector<int>;
constexpr int kZero = BitField::kZero, kOne = BitField::kOne;

/// Each point of the period is worked out, so this bounds the time.
constexpr int64_t kLongestPeriod = 1024;

/// After so many points along the rows and along k, a value repeats. Both are powers of two.
struct Period {
  int64_t rows = 1, k = 1;
  Period operator|(const Period& other) const {
    return {std::max(rows, other.rows), std::max(k, other.k)};
  }
};

std::optional<Period> periodOf(const IndexForm& form, Axis rows) {
  Period period;
  for (const auto& [quotient, coefficient] : form.terms()) {
    const int64_t divisor = quotient.divisor.constant().value_or(0);
    if (!isPowerOfTwo(divisor) || !coefficient.constant() || quotient.axis == Axis::Batch)
      return std::nullopt;
    int64_t& length = quotient.axis == rows ? period.rows : period.k;
    length = std::max(length, divisor);
  }
  if (!form.constant().constant()) return std::nullopt;
  PerAxis<int64_t> next;
  next[rows] = period.rows;
  if (form.at(next, {}) != form.at({}, {}) || form.at({.k = period.k}, {}) != form.at({}, {}))
    return std::nullopt;
  return period;
}

Bits constantBits(const APInt& constant) {
  Bits bits;
  for (unsigned bit = 0; bit < constant.getBitWidth(); ++bit)
    bits.push_back(constant[bit] ? kOne : kZero);
  return bits;
}

Bits shiftedDown(const Bits& bits, int64_t by, int fill) {
  Bits shifted(bits.size(), fill);
  for (int64_t bit = 0; bit < std::ssize(bits); ++bit) {
    if (bit + by < std::ssize(bits)) shifted[bit] = bit + by < 0 ? kZero : bits[bit + by];
  }
  return shifted;
}

/// `absorbing` is the constant that decides a bit alone: zero for and, one for or.
std::optional<Bits> combined(Bits first, const Bits& second, int absorbing) {
  for (auto [one, other] : llvm::zip(first, second)) {
    if (one >= 0 && other >= 0 && one != other) return std::nullopt;
    one = one == absorbing || other == absorbing ? absorbing : std::max(one, other);
  }
  return first;
}

/// The bits of the values that come from one word, at one point.
class Tracer {
 public:
  Tracer(Value word, const PerAxis<int64_t>& point) : folder_(point) {
    Bits& bits = known_[word].emplace(word.getType().getIntOrFloatBitWidth());
    std::iota(bits.begin(), bits.end(), 0);
  }

  std::optional<Bits> of(Value value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const auto constant = dyn_cast_or_null<IntegerAttr>(folder_.of(value));
    const std::optional<Bits> bits =
        constant ? constantBits(constant.getValue()) : trace(value.getDefiningOp());
    return known_[value] = bits;
  }

 private:
  std::optional<Bits> trace(Operation* op) {
    if (isa<SelectOp>(op)) {
      const std::optional<double> condition = folder_.numberOf(op->getOperand(0));
      return condition ? of(op->getOperand(*condition != 0 ? 1 : 2)) : std::nullopt;
    }
    std::optional<Bits> bits = op->getNumOperands() > 0 && op->getOperand(0).getType().isInteger()
                                   ? of(op->getOperand(0))
                                   : std::nullopt;
    if (!bits) return std::nullopt;
    if (isa<TruncIOp, ExtUIOp, ExtSIOp>(op)) {
      bits->resize(op->getResult(0).getType().getIntOrFloatBitWidth(),
                   isa<ExtSIOp>(op) ? int{bits->back()} : kZero);
      return bits;
    }
    if (isa<AndIOp, OrIOp>(op)) {
      const std::optional<Bits> other = of(op->getOperand(1));
      return other ? combined(*bits, *other, isa<AndIOp>(op) ? kZero : kOne) : std::nullopt;
    }
    return op->getNumOperands() == 2 ? shift(op, *bits) : std::nullopt;
  }

  /// Also a quotient or a remainder by a power of two.
  std::optional<Bits> shift(Operation* op, Bits bits) {
    const auto by = static_cast<int64_t>(folder_.numberOf(op->getOperand(1)).value_or(-1));
    const bool isNatural = bits.back() == kZero;
    if (isPowerOfTwo(by) && (isa<DivUIOp>(op) || (isNatural && isa<DivSIOp, FloorDivSIOp>(op))))
      return shiftedDown(bits, log2Of(by), kZero);
    if (isPowerOfTwo(by) && (isa<RemUIOp>(op) || (isNatural && isa<RemSIOp>(op)))) {
      std::fill(bits.begin() + log2Of(by), bits.end(), kZero);
      return bits;
    }
    if (by < 0 || by >= std::ssize(bits) || !isa<ShLIOp, ShRUIOp, ShRSIOp>(op)) return std::nullopt;
    return shiftedDown(bits, isa<ShLIOp>(op) ? -by : by, isa<ShRSIOp>(op) ? bits.back() : kZero);
  }

  Folder folder_;
  DenseMap<Value, std::optional<Bits>> known_;
};

/// The integers that are computed from the word and from values that repeat, with their periods.
SmallVector<std::pair<Value, Period>> candidatesOf(lw::ReadOp word, Axis rows) {
  DenseMap<Value, Period> periods = {{word, Period()}};
  DenseSet<Value> fromWord = {word};
  SmallVector<std::pair<Value, Period>> candidates = {{word, Period()}};
  for (Operation& op : *word->getBlock()) {
    if (&op == word || op.getNumResults() != 1) continue;
    std::optional<Period> period = Period();
    if (auto coordinate = dyn_cast<lw::CoordinateOp>(op)) {
      period = periodOf(coordinate.getForm().getValue(), rows);
    } else if (auto read = dyn_cast<lw::ReadOp>(op)) {
      const Access& access = read.getAccess().getValue();
      period = op.hasAttr(lw::kValues) && access.bounds.empty() ? periodOf(access.offset, rows)
                                                                : std::nullopt;
    } else if (llvm::all_of(op.getOperands(), [&](Value each) { return periods.contains(each); })) {
      for (const Value operand : op.getOperands()) period = *period | periods[operand];
    } else {
      continue;
    }
    if (!period || period->rows * period->k > kLongestPeriod) continue;
    const Value result = op.getResult(0);
    periods[result] = *period;
    if (llvm::none_of(op.getOperands(), [&](Value each) { return fromWord.contains(each); }))
      continue;
    fromWord.insert(result);
    if (result.getType().isInteger()) candidates.emplace_back(result, *period);
  }
  return candidates;
}

/// Takes the start of the one field that the bits come from out of them, and gives its number.
std::optional<int> takeField(Bits& bits, int width) {
  const int field = *llvm::max_element(bits) / width;
  for (int& bit : bits) {
    if (bit >= 0 && bit / width != field) return std::nullopt;
    if (bit >= 0) bit %= width;
  }
  return field;
}

/// Nothing unless the value takes its bits alike from one field at every point, and that field's
/// number adds up over the bits of the point.
std::optional<BitField> fieldOf(lw::ReadOp word, Value value, const Period& period, Axis rows,
                                int width) {
  BitField found{.bits = width, .value = value};
  IndexForm number;
  for (int64_t place = 0; place < period.rows * period.k; ++place) {
    PerAxis<int64_t> point{.k = place % period.k};
    point[rows] = place / period.k;
    std::optional<Bits> bits = Tracer(word, point).of(value);
    const std::optional<int> field = bits ? takeField(*bits, width) : std::nullopt;
    if (!field || (place > 0 && *bits != found.pattern)) return std::nullopt;
    found.pattern = *bits;
    const int64_t missing = *field - number.at(point, {});
    if (missing == 0) continue;
    if (place != 0 && !isPowerOfTwo(place)) return std::nullopt;
    const Axis axis = point.k > 0 ? Axis::K : rows;
    number =
        number + (place == 0 ? IndexForm(1) : IndexForm::digit(axis, point[axis], 2)) * missing;
  }
  const Access& access = word.getAccess().getValue();
  const int perWord = static_cast<int>(word.getType().getIntOrFloatBitWidth()) / width;
  found.access = {access.offset * perWord + number, access.elements * perWord};
  return found;
}

}  // namespace

APInt BitField::valueFor(int code) const {
  APInt bitsOfValue(pattern.size(), 0);
  for (const auto [place, bit] : llvm::enumerate(pattern))
    bitsOfValue.setBitVal(place, bit == kOne || (bit >= 0 && (code >> bit & 1) != 0));
  return bitsOfValue;
}

bool isCut(Value source, Value cut) {
  llvm::SetVector<Value> reached;
  reached.insert(source);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (reached[next] == cut) continue;
    for (Operation* user : reached[next].getUsers()) {
      if (isa<lw::YieldOp>(user)) return false;
      reached.insert_range(user->getResults());
    }
  }
  return true;
}

std::optional<BitField> findBitField(lw::ReadOp word, Axis rows) {
  if (!word.getAccess().getValue().bounds.empty() || word.getType().getIntOrFloatBitWidth() < 8)
    return std::nullopt;
  const auto candidates = candidatesOf(word, rows);
  for (const auto& [value, period] : llvm::reverse(candidates)) {
    if (!isCut(word, value)) continue;
    for (const int width : {4, 8}) {
      if (std::optional<BitField> field = fieldOf(word, value, period, rows, width)) return field;
    }
  }
  return std::nullopt;
}

}  // namespace lanewise::gemm
