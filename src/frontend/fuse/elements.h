#pragma once

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "frontend/fuse/fusion_plan.h"
#include "frontend/fuse/kernel_builder.h"

namespace lanewise::frontend {

/// Fuses by evaluating backwards: the element of a value at an index is its op's scalar code, on
/// the elements of its inputs, and so on until a value is in memory. One serves one region of a
/// kernel.
class Elements {
 public:
  /// Which indices may come from tables. A product's operands take those that are the same along k.
  enum class Lookups { None, Steady, Any };

  /// What the regions of one kernel share.
  struct Context {
    mlir::Operation* op;  ///< That the kernel is made for.
    const Shapes& shapes;
    const FusionPlan& plan;
    KernelBuilder& kernel;
    /// The kernel's argument that holds a stored value.
    llvm::function_ref<Result<mlir::Value>(mlir::Value)> bufferOf;
    /// Gains the value at fault when an index cannot be expressed.
    Separations& separations;
    /// How many more scalar ops the kernel may have.
    int64_t budget;
    /// Set when an operand of a product needs a lookup. The value is then separated, and a zero
    /// stands in, so that one attempt finds all such values.
    bool isIncomplete = false;
    /// The results of the float sums that were folded.
    std::vector<mlir::Value> foldedSums;
    /// What the kernel computes, unless it is elementwise: a group, and perhaps just one phase.
    const Group* group = nullptr;
    const Phase* phase = nullptr;

    /// Of the group's first op, at the kernel's points.
    [[nodiscard]] const TensorIndex& loops() const {
      return phase ? phase->loops : group->space.loops();
    }
    /// An index of the plan, which is over the group's points, at the kernel's.
    [[nodiscard]] TensorIndex located(const TensorIndex& index) const {
      return phase ? group->space.atLoops(index, phase->loops).value() : index;
    }
  };

  /// `group` is the one whose results this region computes, or -1.
  Elements(Context& context, int group, Lookups lookups = Lookups::Any)
      : context_(context), kernel_(context.kernel), group_(group), lookups_(lookups) {}

  /// Gives a value of the group its element at the current point.
  void define(mlir::Value value, mlir::Value element);
  /// If each point has computed an element of `value` of its own: that element, and its index.
  std::optional<std::pair<mlir::Value, TensorIndex>> computedOnTheWay(mlir::Value value);

  Result<mlir::Value> at(mlir::Value value, TensorIndex index);
  /// From its op, even if the value is stored.
  Result<mlir::Value> compute(mlir::Value value, const TensorIndex& index);
  /// A value that the op's body can see, at given values of its loops.
  Result<mlir::Value> inBody(mlir::linalg::LinalgOp op, mlir::Value value,
                             const TensorIndex& loops);

 private:
  using Arguments = llvm::function_ref<Result<mlir::Value>(mlir::BlockArgument)>;

  struct Known {
    TensorIndex index;
    std::vector<Bound> bounds;
    mlir::Value element;
  };

  [[nodiscard]] bool isInThisEpilogue(mlir::Value value) const;
  Result<mlir::Value> load(mlir::Value value, const IndexForm& offset);
  Result<mlir::Value> ofReshape(mlir::Value value, const TensorIndex& index);
  Result<mlir::Value> ofStructured(mlir::OpResult result, const TensorIndex& index);
  Result<mlir::Value> ofIndexedBody(mlir::Operation* op, const TensorIndex& index);
  Result<mlir::Value> ofSlice(mlir::tensor::ExtractSliceOp slice, const TensorIndex& index);
  Result<mlir::Value> ofInsertion(mlir::tensor::InsertSliceOp slice, const TensorIndex& index);
  Result<mlir::Value> ofPad(mlir::tensor::PadOp pad, const TensorIndex& index);
  Result<mlir::Value> ofPieces(mlir::ValueRange pieces, size_t along, const TensorIndex& index);
  Result<mlir::Value> ofElement(mlir::tensor::ExtractOp extract, mlir::ValueRange positions);
  Result<mlir::Value> operandOf(mlir::linalg::LinalgOp op, mlir::BlockArgument argument,
                                const TensorIndex& loops);
  Result<mlir::Value> run(mlir::Block& body, mlir::Value wanted, Arguments arguments,
                          const TensorIndex& loops);
  Result<llvm::SmallVector<mlir::Value>> step(mlir::Operation* op, mlir::ValueRange operands);
  /// Nothing if it needs a quotient that is no index form. `divisor` then gets the one at fault.
  std::optional<IndexForm> formOf(mlir::AffineExpr expr, const TensorIndex& operands,
                                  unsigned dimensions, Polynomial& divisor);
  mlir::Value valueOf(mlir::AffineExpr expr, mlir::ValueRange operands, unsigned dimensions);
  IndexForm runTimeIndex(mlir::Operation* op, mlir::Value index, const Polynomial& extent);
  Failure cannotIndex(mlir::Operation* op, mlir::Value obstacle, const Polynomial& divisor = 1);

  // reductions.cpp
  Result<mlir::Value> ofReduction(mlir::OpResult result, const Reduction& reduction);
  Result<mlir::Value> startOf(mlir::linalg::LinalgOp op, size_t number, const TensorIndex& loops);
  Result<mlir::Value> ofFold(mlir::OpResult result, const Fold& fold, const TensorIndex& loops);
  Result<mlir::Value> ofCompanion(mlir::OpResult result, const Reduction& reduction);
  Result<mlir::Value> ofRecurrence(mlir::OpResult result, const Reduction& reduction);

  Context& context_;
  KernelBuilder& kernel_;
  int group_;
  Lookups lookups_;
  llvm::DenseMap<mlir::Value, std::vector<Known>> known_;
};

}  // namespace lanewise::frontend
