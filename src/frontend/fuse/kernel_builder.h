#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialect/rows.h"
#include "frontend/shapes/space.h"

namespace lanewise::frontend {

/// The type of a value's elements in a kernel, where integers are signless and an index is an i64.
mlir::Type scalarTypeOf(mlir::Type type);
/// The type that holds them in memory: an i1, an i4 or a 4-bit float takes a byte.
mlir::Type storageTypeOf(mlir::Type type);

/// Builds one kernel, whose regions are scalar programs over a space's points.
///
/// An index that is known only when the kernel runs, such as a token's id, gets a symbol, as a size
/// has. So it passes through reshapes, slices and padding like any other, and a read whose place or
/// bounds hold such a symbol becomes an `lw.lookup`.
class KernelBuilder {
 public:
  /// Chooses a value by where the point is. `outside` may give null, if any value will do.
  struct Choice {
    std::vector<Bound> bounds;
    llvm::function_ref<Result<mlir::Value>()> inside, outside;
  };

  enum class Family { Contraction, Rows };

  /// The kernel goes at the start of `module`.
  KernelBuilder(mlir::ModuleOp module, mlir::Location location, Space space, Family family);

  [[nodiscard]] const Space& space() const { return space_; }
  [[nodiscard]] mlir::func::FuncOp function() const { return function_; }
  /// Null in a kernel of rows.
  [[nodiscard]] lw::ContractionOp contraction() const {
    return mlir::dyn_cast<lw::ContractionOp>(root_);
  }
  /// The region that writes the results.
  [[nodiscard]] mlir::Region& lastRegion() const { return root_->getRegions().back(); }
  mlir::ImplicitLocOpBuilder& ops() { return ops_; }
  /// Starts to append to one of the kernel's regions.
  void enter(mlir::Region& region);

  /// A new argument of the kernel.
  mlir::Value addBuffer(mlir::Type element);
  mlir::Value read(mlir::Value buffer, const IndexForm& offset, const Polynomial& elements,
                   mlir::Type type);
  void write(mlir::Value value, mlir::Value buffer, const IndexForm& offset,
             const Polynomial& elements);

  mlir::Value constant(mlir::Attribute value);
  mlir::Value zero(mlir::Type type);
  mlir::Value coordinate(const IndexForm& form, mlir::Type type);
  /// The form of an integer, if it is known to have one.
  [[nodiscard]] std::optional<IndexForm> formOf(mlir::Value value) const;
  /// Extends or rounds, between floats or between signed integers.
  mlir::Value convert(mlir::Value value, mlir::Type type);
  template <class FloatOp, class IntegerOp>
  mlir::Value arithmetic(mlir::Value lhs, mlir::Value rhs) {
    return lhs.getType().isInteger() ? ops_.createOrFold<IntegerOp>(lhs, rhs)
                                     : ops_.createOrFold<FloatOp>(lhs, rhs);
  }
  /// The arithmetic op's results on other, scalar operands.
  llvm::SmallVector<mlir::Value> replay(mlir::Operation* op, mlir::ValueRange operands);

  /// Whatever `inside` reads is not touched where a bound fails.
  Result<mlir::Value> choose(const Choice& choice);
  /// From now on, nothing is read or written where a loop has run past its extent in `extents`.
  void keepWithin(const Extents& extents);
  /// From now on, nothing is read or written where one of these fails. Returns those that held.
  std::vector<Bound> exchangeBounds(std::vector<Bound> bounds) {
    return std::exchange(bounds_, std::move(bounds));
  }
  /// Those of the choices being built.
  [[nodiscard]] const std::vector<Bound>& bounds() const { return bounds_; }

  /// The form of an i64 that has none. Any value outside [0, extent) counts as `extent`, and is
  /// reported to the sanitizer.
  IndexForm runTimeIndex(mlir::Value index, const Polynomial& extent);
  /// Adds those reports, which must follow the reads. They would keep equal reads from merging.
  void reportBadIndices();
  /// The buffers whose elements serve as indices, each with an extent that they must be below.
  [[nodiscard]] const auto& indexBuffers() const { return indexBuffers_; }

  /// Removes what is unused or repeated, and adds an argument for each size in use. Returns the
  /// buffers that remain, by the order they were added in, and the sizes' former symbols.
  std::pair<std::vector<int>, std::vector<int>> finish();

 private:
  [[nodiscard]] std::optional<IndexForm> symbolicResult(mlir::Operation* op,
                                                        mlir::ValueRange operands) const;
  mlir::Value holds(std::span<const Bound> bounds);
  static bool isKnownAtRunTime(const IndexForm& form);
  /// Takes the run-time symbols out of `form`, and returns their sum and a number that divides it.
  std::pair<mlir::Value, int64_t> takeRunTimePart(IndexForm& form);
  mlir::Value lookUp(mlir::Value buffer, IndexForm offset, const Polynomial& elements);
  bool isZeroWhereUnread(mlir::Value value);
  void dropNeedlessBounds();
  std::vector<int> renumberSymbols();

  Space space_;
  mlir::ImplicitLocOpBuilder ops_;
  mlir::func::FuncOp function_;
  mlir::Operation* root_;  ///< The contraction, or the rows.
  std::vector<Bound> bounds_;
  llvm::DenseMap<mlir::Value, IndexForm> forms_;
  /// The reads whose zero bits stand in for a choice.
  llvm::DenseSet<mlir::Operation*> masked_;
  llvm::DenseMap<mlir::Operation*, size_t> boundsHeeded_;  ///< By each read.
  std::vector<mlir::Value> runTimeIndices_, badIndices_;
  std::vector<std::pair<mlir::BlockArgument, Polynomial>> indexBuffers_;
};

}  // namespace lanewise::frontend
