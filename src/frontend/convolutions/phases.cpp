#include "frontend/convolutions/phases.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "frontend/convolutions/convolution.h"
#include "frontend/import/function.h"
#include "support/arithmetic.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using Axes = PerAxis<std::vector<int>>;

/// Three dimensions with two kinds of output each make eight. Only dilations make more.
constexpr size_t kMostPhases = 27;

bool isZero(Value value) {
  while (isReshape(value.getDefiningOp()) || value.getDefiningOp<tensor::SplatOp>())
    value = value.getDefiningOp()->getOperand(0);
  if (auto fill = value.getDefiningOp<linalg::FillOp>()) value = fill.getInputs()[0];
  return matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero());
}

/// Along a dimension, the only places that may hold anything but zero: `first` plus multiples of
/// `stride`.
struct Lattice {
  int64_t stride, first;
};

std::optional<Lattice> latticeOf(OperandDimension place, const Shapes& shapes) {
  int64_t shift = 0;
  while (const std::optional<OperandDimension> earlier = place.earlier()) {
    Operation* op = earlier->operand->getOwner();
    const unsigned dimension = place.dimension;
    if (isReshape(op) && shapes.of(place.operand->get())[dimension] !=
                             shapes.of(earlier->operand->get())[earlier->dimension])
      return std::nullopt;
    place = *earlier;
    if (!isa<tensor::PadOp, tensor::ExtractSliceOp, tensor::InsertSliceOp>(op)) continue;

    const std::optional<int64_t> offset = shapes.offsetsOf(op)[dimension].constant();
    if (!offset) return std::nullopt;
    if (auto pad = dyn_cast<tensor::PadOp>(op)) {
      const Value border = pad.getConstantPaddingValue();
      if (!border || !isZero(border)) return std::nullopt;
      shift += *offset;
      continue;
    }
    const int64_t stride =
        getConstantIntValue(cast<OffsetSizeAndStrideOpInterface>(op).getMixedStrides()[dimension])
            .value();
    auto insertion = dyn_cast<tensor::InsertSliceOp>(op);
    if (insertion ? !isZero(insertion.getDest()) : stride != 1) return std::nullopt;
    shift += insertion ? *offset : -*offset;
    if (stride > 1) return Lattice{stride, shift};
  }
  return std::nullopt;
}

/// Outputs along one dimension that have equally many taps. Three new loops number its points:
///
///   output = firstOutput + step * stride + residue * dilation
///   tap    = firstTap - residue + t * tapStride
///
/// The image's index, `output + tap * dilation`, is then on the lattice, whatever the residue.
struct Strand {
  int64_t steps, residues, taps;
  int64_t firstOutput, firstTap, tapStride;
};

std::vector<Strand> strandsOf(const Lattice& lattice, int64_t dilation, int64_t outputs,
                              int64_t taps, bool isProduct) {
  // Taps that lie `period` apart meet the lattice together. If that is less than the stride, the
  // outputs that are `off` places past the others meet it never.
  const int64_t stride = lattice.stride, shared = std::gcd(stride, dilation);
  const int64_t period = stride / shared;
  std::vector<Strand> strands;
  const auto add = [&](int64_t lastTap, int64_t residues, int64_t count, int64_t off) {
    if (residues == 0) return;
    const int64_t base = lattice.first - lastTap * dilation + off;
    const int64_t first = llvm::divideCeilSigned(-base - (residues - 1) * dilation, stride);
    const int64_t last = llvm::divideFloorSigned(outputs - 1 - base, stride);
    strands.push_back({last - first + 1, residues, count, base + first * stride, lastTap, period});
  };
  const int64_t longer = isProduct ? taps % period : period;
  add(longer - 1, longer, ceilDiv(taps, period), 0);
  add(period - 1, period - longer, taps / period, 0);
  for (int64_t off = 1; off < shared && strands.size() <= kMostPhases; ++off)
    add(period - 1, period, 0, off);
  return strands;
}

struct SplitSlide {
  Convolution::Slide slide;
  int64_t stride;
  std::vector<Strand> strands;
};

/// The step takes the output's loop and t the tap's. Each residue gets a loop after the op's own.
Axes axesWithResidues(const Space& space, ArrayRef<SplitSlide> splits, bool isProduct) {
  Axes axes = space.axes();
  int residue = static_cast<int>(space.loops().size());
  int placed = 0;
  for (const SplitSlide& split : splits) {
    if (!llvm::is_contained(axes.k, split.slide.tap))
      axes.k.insert(axes.k.begin(), split.slide.tap);
    const bool isAlongM = llvm::is_contained(axes.m, split.slide.output);
    std::vector<int>& pixels = isAlongM ? axes.m : axes.n;
    std::vector<int>& channels = isAlongM ? axes.n : axes.m;
    if (isProduct) {
      channels.insert(channels.begin() + placed++, residue++);
    } else {
      pixels.insert(llvm::find(pixels, split.slide.output) + 1, residue++);
    }
  }
  return axes;
}

/// `number` has a digit for each split, which picks its strand.
Phase phaseNumber(size_t number, ArrayRef<SplitSlide> splits, const Extents& whole,
                  const Axes& axes) {
  Extents extents = whole;
  std::vector<Strand> chosen;
  for (const SplitSlide& split : splits) {
    const Strand& strand = chosen.emplace_back(split.strands[number % split.strands.size()]);
    number /= split.strands.size();
    extents[split.slide.output] = strand.steps;
    extents[split.slide.tap] = strand.taps;
    extents.emplace_back(strand.residues);
  }
  Phase phase{Space(extents, axes)};
  const TensorIndex& own = phase.space.loops();
  phase.loops.assign(own.begin(), own.end() - std::ssize(splits));
  for (const auto [split, strand, residue] :
       llvm::zip(splits, chosen, ArrayRef(own).take_back(splits.size()))) {
    IndexForm &output = phase.loops[split.slide.output], &tap = phase.loops[split.slide.tap];
    output = output * split.stride + residue * split.slide.dilation + IndexForm(strand.firstOutput);
    tap = tap * strand.tapStride - residue + IndexForm(strand.firstTap);
    const Bound exists{output, whole[split.slide.output]};
    if (!phase.space.always(exists)) phase.bounds.push_back(exists);
    const Bound isTap{tap, whole[split.slide.tap]};
    if (strand.taps == 0 || phase.space.always(isTap)) continue;
    phase.taps.push_back(isTap);
    // A tap that only a missing output has may lie outside the image.
    const int64_t dilation = split.slide.dilation;
    const Bound isInImage{output + tap * dilation, exists.extent + (isTap.extent - 1) * dilation};
    if (!phase.space.always(isInImage)) phase.taps.push_back(isInImage);
  }
  return phase;
}

}  // namespace

std::vector<Phase> phasesOf(linalg::LinalgOp op, const Space& space, bool isProduct,
                            const Shapes& shapes) {
  const std::optional<Convolution> convolution = matchConvolution(op);
  const PerAxis<Polynomial>& extents = space.extents();
  if (!convolution || extents.batch * extents.m * extents.n * extents.k == 0) return {};
  const Extents& loops = space.loopExtents();
  std::vector<SplitSlide> splits;
  size_t count = 1;
  for (const Convolution::Slide& slide : convolution->slides) {
    const std::optional<Lattice> lattice = latticeOf({convolution->image, slide.dimension}, shapes);
    const std::optional<int64_t> outputs = loops[slide.output].constant();
    const std::optional<int64_t> taps = loops[slide.tap].constant();
    if (!lattice || slide.stride != 1 || !taps || outputs.value_or(0) < lattice->stride) continue;
    if (!llvm::is_contained(space.axes().m, slide.output) &&
        !llvm::is_contained(space.axes().n, slide.output))
      continue;
    splits.push_back(
        {slide, lattice->stride, strandsOf(*lattice, slide.dilation, *outputs, *taps, isProduct)});
    count *= splits.back().strands.size();
    if (count > kMostPhases) return {};
  }
  if (splits.empty()) return {};

  const Axes axes = axesWithResidues(space, splits, isProduct);
  std::vector<Phase> phases;
  phases.reserve(count);
  for (size_t number = 0; number < count; ++number)
    phases.push_back(phaseNumber(number, splits, loops, axes));
  return phases;
}

}  // namespace lanewise::frontend
