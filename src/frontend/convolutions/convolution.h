#pragma once

#include <mlir/Dialect/Linalg/IR/Linalg.h>

#include <optional>

namespace lanewise::frontend {

/// A sum of products in which a window slides over one factor, the image. The other is the filter.
/// That is all that is asked, so an op's name, its rank and the order of its dimensions do not
/// matter, and a convolution's two gradients are convolutions too.
struct Convolution {
  /// A dimension of the image that is indexed by `output * stride + tap * dilation`.
  struct Slide {
    unsigned dimension;
    int output, tap;  ///< Loops. Only the second is summed over.
    int64_t stride, dilation;
  };

  mlir::linalg::LinalgOp op;
  mlir::OpOperand* image;
  mlir::OpOperand* filter;
  llvm::SmallVector<Slide> slides;

  [[nodiscard]] bool isSummedOver(int loop) const;
  [[nodiscard]] bool indexes(int loop, mlir::OpOperand* operand) const;
  [[nodiscard]] bool slidesAlong(int loop) const;
};

/// Each factor must be an operand's element, perhaps extended.
std::optional<Convolution> matchConvolution(mlir::linalg::LinalgOp op);

/// One dimension of the tensor that an op takes.
struct OperandDimension {
  mlir::OpOperand* operand;
  unsigned dimension;

  /// The same dimension one op earlier, if that op only pads, slices, spreads, reshapes, transposes
  /// or widens. A reshape may merge it with others.
  [[nodiscard]] std::optional<OperandDimension> earlier() const;
};

}  // namespace lanewise::frontend
