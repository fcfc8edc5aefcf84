#include "kernels/rows/blocks/unroll.h"

#include <mlir/IR/IRMapping.h>

#include "dialect/build/number.h"
#include "kernels/rows/places.h"

namespace lanewise::rows {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;

constexpr size_t kLoadsPerMilestone = 8;
/// Terms in the border are ordered just below this, and so after all others.
constexpr int64_t kBorder = INT64_MAX;

/// The product of two f16 is exact in f32.
bool isExact(arith::MulFOp product) {
  return llvm::all_of(product->getOperands(), [](Value factor) {
    auto extension = factor.getDefiningOp<arith::ExtFOp>();
    return extension && extension.getIn().getType().isF16();
  });
}

class Unroller {
 public:
  Unroller(lw::RowsOp op, const Block& block, int vectorBytes, bool strict)
      : body_(op.getBody().front()),
        places_(body_),
        block_(block),
        builder_(op.getLoc(), op.getContext()),
        strict_(strict),
        rows_(block.rows().size()) {
    builder_.setInsertionPointToEnd(unrolled_.program.get());
    int64_t most = 0;
    for (auto [read, reference] : llvm::zip(body_.getOps<lw::ReadOp>(), block.nest().reads)) {
      const Read& added =
          reads_.try_emplace(read, Patch(block, reference, vectorBytes)).first->second;
      const int64_t elements = reference.elements.constant().value_or(INT64_MAX);
      if (reference.offset.taps.size() == 1 || elements <= most) continue;
      most = elements;
      image_ = &added.patch;
    }
  }

  Unrolled run() && {
    for (size_t row = 0; row < rows_.size(); ++row) evaluate(Scope::Row, 0, row, 0);
    std::vector<mlir::IRMapping> borders(rows_.size());
    for (const auto [key, tap, row] : termsInOrder()) {
      evaluate(Scope::Point, 0, row, tap);
      for (const lw::FoldOp fold : body_.getOps<lw::FoldOp>())
        addTerm(fold, rows_[row], key > kBorder - std::ssize(rows_) ? borders[row] : rows_[row]);
      noteProgress();
    }
    for (auto [row, border] : llvm::zip(rows_, borders)) addBorder(border, row);
    for (size_t row = 0; row < rows_.size(); ++row) evaluate(Scope::Row, 1, row, 0);
    for (lw::WriteOp write : body_.getOps<lw::WriteOp>()) {
      for (const mlir::IRMapping& row : rows_)
        unrolled_.results.push_back(row.lookup(write.getValue()));
    }
    return std::move(unrolled_);
  }

 private:
  struct Read {
    Patch patch;
    std::map<Patch::Element, Value> loaded;
  };

  /// In the order of the image's elements, so that each one's register is soon free. The border
  /// is folded apart, from the taps that most rows have there. Rows then have the same partial sums
  /// of it, which are computed once.
  [[nodiscard]] std::vector<std::tuple<int64_t, int, size_t>> termsInOrder() const {
    std::vector<std::tuple<int64_t, int, size_t>> terms;
    for (int tap = 0; tap < block_.nest().taps; ++tap) {
      std::vector<size_t> inBorder;
      for (const auto [number, row] : llvm::enumerate(block_.rows())) {
        if (const auto element = image_ ? image_->elementAt(row, tap) : std::nullopt) {
          terms.emplace_back(element->offset, tap, number);
        } else {
          inBorder.push_back(number);
        }
      }
      for (const size_t number : inBorder)
        terms.emplace_back(kBorder - (std::ssize(inBorder) - 1), tap, number);
    }
    llvm::sort(terms);
    return terms;
  }

  void noteProgress() {
    std::vector<Unrolled::Milestone>& milestones = unrolled_.milestones;
    const size_t loads = unrolled_.loads.size();
    if (loads < (milestones.empty() ? 0 : milestones.back().loads) + kLoadsPerMilestone) return;
    llvm::SetVector<Value> totals;
    for (lw::FoldOp fold : body_.getOps<lw::FoldOp>()) {
      for (const mlir::IRMapping& row : rows_) {
        if (const Value total = row.lookupOrNull(fold.getResult())) totals.insert(total);
      }
    }
    if (!totals.empty()) milestones.push_back({loads, llvm::to_vector(totals)});
  }

  void evaluate(Scope scope, int pass, size_t row, int tap) {
    mlir::IRMapping& values = rows_[row];
    for (Operation& op : body_.without_terminator()) {
      const Place place = places_[&op];
      if (place.scope != scope || place.pass != pass || isa<lw::FoldOp, lw::WriteOp>(op)) continue;
      if (auto read = dyn_cast<lw::ReadOp>(op)) {
        values.map(op.getResult(0), elementOf(read, block_.rows()[row], tap));
      } else if (auto coordinate = dyn_cast<lw::CoordinateOp>(op)) {
        values.map(op.getResult(0), valueOf(coordinate, block_.rows()[row], tap));
      } else if (!isFusedProduct(&op)) {
        copy(&op, values);
      }
    }
  }

  Value addArgument(mlir::Type type) {
    return unrolled_.program->addArgument(type, builder_.getLoc());
  }

  Value elementOf(lw::ReadOp op, const Block::Row& row, int tap) {
    auto& [patch, loaded] = reads_.at(op);
    const std::optional<Patch::Element> element = patch.elementAt(row, tap);
    if (!element) return constant(builder_.getZeroAttr(op.getType()));
    if (!loaded.contains(*element)) {
      const Patch::Vector& vector = patch.vectorWith(*element);
      Unrolled::Load& load = unrolled_.loads.emplace_back(op.getBuffer(), patch.accessOf(vector));
      for (Patch::Element each = vector.first; std::ssize(load.elements) < vector.length;
           ++each.offset)
        load.elements.push_back(loaded[each] = addArgument(op.getType()));
    }
    return loaded.at(*element);
  }

  Value valueOf(lw::CoordinateOp op, const Block::Row& row, int tap) {
    auto& [index, origin] = coordinates_[op];
    if (!origin) {
      index = block_.nest().indexOf(op.getForm().getValue());
      origin = addArgument(op.getType());
      unrolled_.coordinates.push_back({block_.formOf(block_.stepsOf(index)), origin});
    }
    return (Number(builder_, origin) + Block::shiftOf(index, row, tap)).value();
  }

  Value constant(mlir::TypedAttr value) {
    Value& known = constants_[value];
    if (!known) known = arith::ConstantOp::create(builder_, value);
    return known;
  }

  void copy(Operation* op, mlir::IRMapping& values) {
    std::vector<const void*> key = {op};
    for (const Value operand : op->getOperands())
      key.push_back(values.lookup(operand).getAsOpaquePointer());
    Operation*& known = copies_[key];
    if (!known) known = builder_.clone(*op, values);
    values.map(op->getResults(), known->getResults());
  }

  /// Whether the op is a product that one multiply-add takes into its sum.
  [[nodiscard]] bool isFusedProduct(Operation* op) const {
    auto product = dyn_cast<arith::MulFOp>(op);
    if (!product || !product->hasOneUse() || (strict_ && !isExact(product))) return false;
    auto fold = dyn_cast<lw::FoldOp>(*product->user_begin());
    return fold && fold.getCombiner() == Combiner::addf;
  }

  void addTerm(lw::FoldOp fold, const mlir::IRMapping& values, mlir::IRMapping& totals) {
    Value total = totals.lookupOrNull(fold.getResult());
    if (!total) total = constant(identityOf(fold.getCombiner(), fold.getType()));
    if (Operation* term = fold.getTerm().getDefiningOp(); isFusedProduct(term)) {
      total = mlir::math::FmaOp::create(builder_, values.lookup(term->getOperand(0)),
                                        values.lookup(term->getOperand(1)), total);
    } else {
      total = arith::getReductionOp(fold.getCombiner(), builder_, builder_.getLoc(), total,
                                    values.lookup(fold.getTerm()));
    }
    totals.map(fold.getResult(), total);
  }

  void addBorder(const mlir::IRMapping& border, mlir::IRMapping& totals) {
    for (lw::FoldOp fold : body_.getOps<lw::FoldOp>()) {
      const Value part = border.lookupOrNull(fold.getResult());
      const Value rest = totals.lookupOrNull(fold.getResult());
      if (!part) continue;
      totals.map(fold.getResult(), rest ? arith::getReductionOp(fold.getCombiner(), builder_,
                                                                builder_.getLoc(), rest, part)
                                        : part);
    }
  }

  mlir::Block& body_;
  Places places_;
  const Block& block_;
  Unrolled unrolled_;
  mlir::ImplicitLocOpBuilder builder_;
  bool strict_;
  /// Each row's values. Those that change along k are of the latest term.
  std::vector<mlir::IRMapping> rows_;
  std::map<Operation*, Read> reads_;
  /// Of the largest buffer among those that change along k.
  const Patch* image_ = nullptr;
  std::map<Operation*, std::pair<Nest::Index, Value>> coordinates_;
  llvm::DenseMap<mlir::Attribute, Value> constants_;
  std::map<std::vector<const void*>, Operation*> copies_;
};

}  // namespace

Unrolled unroll(lw::RowsOp op, const Block& block, int vectorBytes, bool strict) {
  op.getContext()->loadDialect<mlir::math::MathDialect>();
  return Unroller(op, block, vectorBytes, strict).run();
}

}  // namespace lanewise::rows
