#include "frontend/convolutions/ways.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "frontend/convolutions/convolution.h"
#include "frontend/import/interface.h"
#include "frontend/limits.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// With more output channels to a group, a matrix instruction is at least half full.
constexpr double kMostFoldedChannels = 8;

ArrayRef<int64_t> shapeOf(const OperandDimension& place) {
  return cast<ShapedType>(place.operand->get().getType()).getShape();
}

/// A loop that indexes a dimension by itself, and that dimension before any padding or view.
struct Channel {
  int loop;
  OperandDimension source;

  [[nodiscard]] bool isInnermost() const {
    return llvm::all_of(shapeOf(source).drop_front(source.dimension + 1),
                        [](int64_t extent) { return extent == 1; });
  }
};

/// Those of an operand, innermost in memory last. A group's loop, which all three tensors have, is
/// none of them.
SmallVector<Channel> channelsOf(const Convolution& convolution, OpOperand* operand) {
  linalg::LinalgOp op = convolution.op;
  const SmallVector<int64_t> extents = op.getStaticLoopRanges();
  SmallVector<Channel> channels;
  const AffineMap map = op.getMatchingIndexingMap(operand);
  for (const auto [dimension, index] : llvm::enumerate(map.getResults())) {
    if (!isa<AffineDimExpr>(index)) continue;
    const int loop = static_cast<int>(cast<AffineDimExpr>(index).getPosition());
    const bool isGroup = convolution.indexes(loop, convolution.image) &&
                         convolution.indexes(loop, convolution.filter) &&
                         !convolution.isSummedOver(loop);
    if (extents[loop] == 1 || isGroup || convolution.slidesAlong(loop)) continue;
    OperandDimension source{operand, static_cast<unsigned>(dimension)};
    while (const std::optional<OperandDimension> earlier = source.earlier()) source = *earlier;
    channels.push_back({loop, source});
  }
  llvm::sort(channels, [](const Channel& one, const Channel& other) {
    return std::pair(one.source.dimension, one.loop) <
           std::pair(other.source.dimension, other.loop);
  });
  return channels;
}

bool isWorthMoving(const Channel& channel) {
  // A copy is quick only in blocks, and those need all sizes static but the outermost.
  const ArrayRef<int64_t> shape = shapeOf(channel.source);
  if (ShapedType::isDynamicShape(shape.drop_front(channel.source.dimension == 0 ? 0 : 1)))
    return false;
  double elements = 1;
  for (const int64_t extent : shape)
    elements *= ShapedType::isDynamic(extent) ? 1 : static_cast<double>(extent);
  SplatElementsAttr splat;
  return !channel.isInnermost() && elements > 0 && elements <= kMaxAxisExtent &&
         !matchPattern(channel.source.operand->get(), m_Constant(&splat));
}

/// The dimensions that a way moves to the end of their tensors.
using Moves = SmallVector<OperandDimension>;

std::map<Way, Moves> waysOf(const Convolution& convolution) {
  double outputChannels = 1;
  bool sumsChannels = false;
  for (const auto [loop, extent] :
       llvm::enumerate(linalg::LinalgOp(convolution.op).getStaticLoopRanges())) {
    const int number = static_cast<int>(loop);
    if (extent == 1 || convolution.slidesAlong(number)) continue;
    sumsChannels |= convolution.isSummedOver(number);
    if (!convolution.indexes(number, convolution.image))
      outputChannels *= ShapedType::isDynamic(extent) ? INFINITY : static_cast<double>(extent);
  }
  std::map<Way, Moves> ways;
  // A depthwise convolution is folded anyway.
  if (outputChannels == 1 && !sumsChannels) return ways;
  if (outputChannels <= kMostFoldedChannels) ways[Way::Folded];
  const SmallVector<Channel> image = channelsOf(convolution, convolution.image);
  const SmallVector<Channel> filter = channelsOf(convolution, convolution.filter);
  if (image.empty() || outputChannels == 1) return ways;

  Moves moves;
  const Channel& channel = image.back();
  if (isWorthMoving(channel)) moves.push_back(channel.source);
  if (moves.empty() && !channel.isInnermost()) return ways;
  // A channel that is summed over becomes the innermost loop of k, for the filter too.
  const auto* same =
      llvm::find_if(filter, [&](const Channel& each) { return each.loop == channel.loop; });
  if (!filter.empty() && !filter.back().isInnermost()) {
    if (same == filter.end() && !moves.empty()) ways[Way::CopyImage] = moves;
    const Channel& other = same == filter.end() ? filter.back() : *same;
    if (isWorthMoving(other)) moves.push_back(other.source);
  }
  if (!moves.empty()) ways[Way::CopyBoth] = moves;
  return ways;
}

/// Null unless the value is a constant whose elements are whole bytes.
Value transposeConstant(ImplicitLocOpBuilder& builder, Value value, ArrayRef<int64_t> order,
                        unsigned moved) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  const auto type = cast<RankedTensorType>(value.getType());
  if (!constant || !type.hasStaticShape() || !type.getElementType().isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, type.getElementTypeBitWidth()))
    return {};
  const Result<std::string> from = bytesOfConstant(constant);
  if (!from) return {};
  const size_t width = type.getElementTypeBitWidth() / 8, channels = type.getDimSize(moved);
  const size_t inner = ShapedType::getNumElements(type.getShape().drop_front(moved + 1));
  std::vector<char> to(from->size());
  for (size_t element = 0; element < to.size() / width; ++element) {
    const size_t place = element % inner, channel = element / inner % channels;
    const size_t outer = element / (inner * channels);
    std::copy_n(&(*from)[element * width], width,
                &to[((outer * inner + place) * channels + channel) * width]);
  }
  const auto transposed = cast<ShapedType>(type.clone(applyPermutation(type.getShape(), order)));
  return arith::ConstantOp::create(builder, DenseElementsAttr::getFromRawBuffer(transposed, to));
}

Value transpose(ImplicitLocOpBuilder& builder, Value value, ArrayRef<int64_t> order) {
  const SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, builder.getLoc(), value);
  const Value empty =
      tensor::EmptyOp::create(builder, applyPermutation(sizes, order), getElementTypeOrSelf(value));
  return linalg::TransposeOp::create(builder, value, empty, order)->getResult(0);
}

/// Returns the copy, or null if it is a constant.
Value moveToEnd(const OperandDimension& place, Location location) {
  const Value value = place.operand->get();
  ImplicitLocOpBuilder builder(location, place.operand->getOwner());
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shapeOf(place))));
  std::rotate(order.begin() + place.dimension, order.begin() + place.dimension + 1, order.end());
  const Value constant = transposeConstant(builder, value, order, place.dimension);
  const Value copy = constant ? constant : transpose(builder, value, order);
  place.operand->set(transpose(builder, copy, invertPermutationVector(order)));
  return constant ? Value() : copy;
}

}  // namespace

Arrangement arrangeConvolutions(func::FuncOp function, std::span<const Way> ways) {
  Arrangement arrangement;
  // All are looked at before any is changed, as two may share the ops that pad an operand.
  SmallVector<std::pair<Operation*, OperandDimension>> moves;
  for (const linalg::LinalgOp op : function.getOps<linalg::LinalgOp>()) {
    const std::optional<Convolution> convolution = matchConvolution(op);
    if (!convolution) continue;
    const size_t number = arrangement.numbers[op] = arrangement.offered.size();
    std::vector<Way>& offered = arrangement.offered.emplace_back();
    for (const auto& [way, places] : waysOf(*convolution)) {
      offered.push_back(way);
      if (number >= ways.size() || way != ways[number]) continue;
      arrangement.changesAny = true;
      if (way == Way::Folded) arrangement.folded.insert(op);
      for (const OperandDimension& place : places) moves.emplace_back(op, place);
    }
  }
  DenseSet<OpOperand*> moved;
  for (const auto& [op, place] : moves) {
    if (!moved.insert(place.operand).second) continue;
    function.getContext()->loadDialect<tensor::TensorDialect>();
    const Value copy = moveToEnd(place, op->getLoc());
    if (!copy) continue;
    const size_t number = arrangement.numbers.at(op);
    arrangement.numbers[copy.getDefiningOp()] = number;
    arrangement.copies.insert(copy);
  }
  return arrangement;
}

}  // namespace lanewise::frontend
