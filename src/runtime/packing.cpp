#include "runtime/packing.h"

#include <algorithm>
#include <cstring>

#include "support/encoding.h"

namespace lanewise {
namespace {

/// An offset as a sum, split by what its terms depend on. A row is a run along the last dimension.
struct OffsetTerms {
  Expr row;     ///< Evaluated once a row.
  Expr column;  ///< Evaluated once for all rows.
  Expr mixed;   ///< Evaluated for each element.
};

/// A bit for each variable.
uint64_t variablesOf(const Expr& expr) {
  if (const auto index = expr.asVariable()) return uint64_t{1} << *index;
  return expr.asConstant() ? 0 : variablesOf(expr.lhs()) | variablesOf(expr.rhs());
}

void addTerms(const Expr& expr, const Expr& factor, uint64_t column, OffsetTerms& terms) {
  const uint64_t variables = variablesOf(expr);
  if ((variables & column) == 0) {
    terms.row = terms.row + expr * factor;
  } else if (variables == column) {
    terms.column = terms.column + expr * factor;
  } else if (expr.op() == Expr::Op::Add) {
    addTerms(expr.lhs(), factor, column, terms);
    addTerms(expr.rhs(), factor, column, terms);
  } else if (expr.op() == Expr::Op::Multiply && expr.rhs().asConstant()) {
    addTerms(expr.lhs(), factor * expr.rhs(), column, terms);
  } else if (expr.op() == Expr::Op::Multiply && expr.lhs().asConstant()) {
    addTerms(expr.rhs(), factor * expr.lhs(), column, terms);
  } else {
    terms.mixed = terms.mixed + expr * factor;
  }
}

/// Over variables that are the indices alone.
OffsetTerms splitOffset(const PackedLayout& layout, const Shape& shape) {
  std::vector<Expr> values;
  for (size_t i = 0; i < shape.size(); ++i) {
    values.insert(values.end(), {Expr::variable(static_cast<int>(i)), shape[i]});
  }
  OffsetTerms terms;
  addTerms(layout.offset.substitute(values), 1, uint64_t{1} << (shape.size() - 1), terms);
  return terms;
}

/// Calls `visit(plain, packed)` with the two positions of each element.
template <class Visit>
Status forEachElement(const OffsetTerms& terms, const Shape& shape, uint64_t stored, Visit visit) {
  if (std::ranges::count(shape, 0) > 0) return {};
  const bool separable = terms.mixed.asConstant() == 0;
  Shape index(shape.size());
  // A term that cannot be evaluated takes any sum of three out of bounds.
  const auto valueOf = [&](const Expr& term) {
    return static_cast<uint64_t>(term.evaluate(index).value_or(int64_t{1} << 61));
  };
  int64_t& column = index.back();
  std::vector<uint64_t> columns(shape.back());
  for (column = 0; column < shape.back(); ++column) columns[column] = valueOf(terms.column);

  for (int64_t plain = 0;;) {
    const uint64_t row = valueOf(terms.row);
    for (column = 0; column < shape.back(); ++column) {
      const uint64_t packed = row + columns[column] + (separable ? 0 : valueOf(terms.mixed));
      if (packed >= stored) return badInput("the packed layout places an element out of bounds");
      visit(plain++, packed);
    }
    size_t carry = shape.size() - 1;
    while (carry > 0 && ++index[carry - 1] == shape[carry - 1]) index[--carry] = 0;
    if (carry == 0) return {};
  }
}

/// Moves every element or field from its place in one of the two forms to its place in the other,
/// which starts as zeros.
Status rearrange(const PackedLayout& layout, Shape shape, std::span<const std::byte> source,
                 std::span<std::byte> target, bool packs) {
  const int bits = layout.fieldBits != 0 ? layout.fieldBits : bitsOf(layout.type);
  const Shape logical = shape;
  shape.back() *= bitsOf(layout.type) / bits;
  const uint64_t stored = (packs ? target.size() : source.size()) * 8 / bits;
  const auto forEach = [&](auto move) {
    return forEachElement(
        splitOffset(layout, logical), shape, stored,
        [&](size_t plain, size_t packed) { packs ? move(plain, packed) : move(packed, plain); });
  };
  if (bits == 4)
    return forEach(
        [&](size_t from, size_t to) { copyNibble(source.data(), from, target.data(), to); });
  if (layout.isHalved) {
    return forEach([&](size_t from, size_t to) {
      target[to] = std::byte{(packs ? halvedFp8 : doubledFp8)(static_cast<uint8_t>(source[from]))};
    });
  }
  return withElementWord(bits == 8 ? ElementType::I8 : layout.type, [&](auto word) {
    return forEach([&](size_t from, size_t to) {
      std::memcpy(&target[to * sizeof word], &source[from * sizeof word], sizeof word);
    });
  });
}

Status checkShape(const TensorView& tensor, const PackedLayout& layout) {
  if (layout.shape.empty() || layout.shape.size() > kMaxRank) {
    return badInput("a packed layout must have from 1 to {} dimensions", kMaxRank);
  }
  const auto matches = [](int64_t wanted, int64_t given) {
    return wanted == kDynamicExtent || wanted == given;
  };
  if (!fits(tensor.type, layout.type) || !std::ranges::equal(layout.shape, tensor.shape, matches)) {
    return badInput("the tensor is {}, but the packed layout is for {}",
                    describe(tensor.shape, tensor.type), describe(layout.shape, layout.type));
  }
  return {};
}

}  // namespace

Result<const PackedLayout*> packedLayoutOf(const Bundle& bundle, size_t argument) {
  if (argument < bundle.arguments.size() && bundle.arguments[argument].packed) {
    return &*bundle.arguments[argument].packed;
  }
  const auto other = std::ranges::find_if(
      bundle.arguments, [](const TensorSpec& spec) { return spec.packed.has_value(); });
  const std::string way = other == bundle.arguments.end()
                              ? "compile it with --data-tiling rhs"
                              : fmt::format("argument {} is packed; they count from 0",
                                            other - bundle.arguments.begin());
  return badInput("the bundle takes no packed argument {}", argument).note("{}", way);
}

Result<Tensor> pack(const TensorView& plain, const PackedLayout& layout) {
  if (plain.packed != nullptr) return badInput("the tensor is already packed");
  LW_TRY(checkHasData(plain));
  LW_TRY(checkShape(plain, layout));
  Tensor packed = LW_TRY(Tensor::zeros(layout.type, LW_TRY(paddedShape(layout, plain.shape))));
  packed.shape = plain.shape;
  packed.packed = layout;
  packed.packed->shape = plain.shape;
  LW_TRY(rearrange(layout, plain.shape, plain.data, packed.data, true));
  return packed;
}

Result<Tensor> unpack(const TensorView& packed) {
  if (packed.packed == nullptr) return badInput("the tensor is not packed");
  LW_TRY(checkShape(packed, *packed.packed));
  Tensor plain = LW_TRY(Tensor::zeros(packed.type, packed.shape));
  LW_TRY(rearrange(*packed.packed, packed.shape, packed.data, plain.data, false));
  return plain;
}

}  // namespace lanewise
