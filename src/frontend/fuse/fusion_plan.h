#pragma once

#include <llvm/ADT/MapVector.h>

#include "frontend/convolutions/ways.h"
#include "frontend/fuse/group.h"
#include "frontend/fuse/separation.h"

namespace lanewise::frontend {

/// An op whose result is computed in the K loops of products.
struct Producer {
  llvm::SmallVector<mlir::Operation*> readers;  ///< The products.
  bool feedsRhs = false;                        ///< Of any of them.
};
using Producers = llvm::MapVector<mlir::Value, Producer>;

/// Which ops are fused into which kernel. Each reduction starts a group, or joins one along the
/// same rows. An elementwise op joins the kernel of the last group that it depends on, if it maps
/// that one's points, or its rows, to its own one to one. Any other is computed afresh wherever it
/// is read.
class FusionPlan {
 public:
  struct Placement {
    int order = 0;    ///< In the function.
    int latest = -1;  ///< The last group that the value depends on.
    /// If that group's kernel can compute the value: the element at each of its points.
    std::optional<TensorIndex> index;
    /// Whether other kernels read it from memory, and do not compute it.
    bool stored = false;
    /// Whether it is widened or scaled from codes that its rows give. Its readers take the codes.
    bool isDecoded = false;
    int depth = 0;  ///< The longest chain of ops back to memory.
    Footprint footprint;
  };

  /// The `stored` values go through memory, from the kernel of an earlier group if one can store
  /// them.
  static Result<FusionPlan> make(mlir::func::FuncOp function, const Shapes& shapes,
                                 const Separations& separations,
                                 const llvm::DenseSet<mlir::Value>& stored,
                                 const Arrangement& arrangement,
                                 const std::set<Rewrite>& asWritten);

  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  /// Null unless the op is a reduction in a group of rows.
  [[nodiscard]] const Reduction* reductionOf(mlir::Operation* op) const;
  /// Of each operand, the last ops that do more than move or widen it.
  [[nodiscard]] Producers producers() const;
  /// Those that changed the plan.
  [[nodiscard]] const std::set<Rewrite>& rewrites() const { return rewrites_; }
  [[nodiscard]] const Arrangement& arrangement() const { return *arrangement_; }
  [[nodiscard]] const Placement& operator[](mlir::Value value) const {
    return placements_.at(value);
  }

 private:
  FusionPlan(const Shapes& shapes, const Arrangement& arrangement, std::set<Rewrite> asWritten)
      : shapes_(&shapes), arrangement_(&arrangement), asWritten_(std::move(asWritten)) {}

  Status place(mlir::Operation* op, bool separate, const llvm::DenseSet<mlir::Value>& stored);
  /// Returns the group's number, or -1 if the op reduces nothing.
  Result<int> addIfReduction(mlir::linalg::LinalgOp op, int latest, bool separate);
  void splitIntoPhases(Group& group);
  int addRows(Group own, int latest, bool separate);
  [[nodiscard]] std::optional<TensorIndex> loopsInGroup(const Group& own, int number,
                                                        int latest) const;
  [[nodiscard]] std::optional<TensorIndex> fusedIndex(mlir::OpResult result, int latest) const;
  [[nodiscard]] std::optional<TensorIndex> fusedLoops(mlir::linalg::LinalgOp op, int latest) const;
  [[nodiscard]] bool isWorthStoring(mlir::OpResult result, const TensorIndex& index,
                                    int latest) const;
  /// Whether it quantises, or puts several codes in a byte. A product reads those as it does
  /// weights.
  [[nodiscard]] bool makesCodes(mlir::Value value) const;
  [[nodiscard]] bool decodes(mlir::Value value, int latest) const;
  [[nodiscard]] Footprint footprintOf(mlir::OpResult result) const;
  [[nodiscard]] Footprint footprintOverLoops(mlir::linalg::LinalgOp op,
                                             llvm::ArrayRef<mlir::Value> values) const;

  const Shapes* shapes_;
  const Arrangement* arrangement_;
  std::set<Rewrite> asWritten_, rewrites_;
  std::vector<Group> groups_;
  llvm::DenseMap<mlir::Operation*, Reduction> reductions_;
  llvm::DenseMap<mlir::Value, Placement> placements_;
};

}  // namespace lanewise::frontend
