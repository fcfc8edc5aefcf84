// Writes an `lw.mma` out as matrix instructions.
#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using llvm::Value;

/// The E8M0 of 1.
constexpr int kUnitScale = 127;

/// One instruction's share of an operand.
struct Fragment {
  int first, row;
};

std::vector<Fragment> fragmentsOf(const TileLayout& layout, Axis rows, int size) {
  std::vector<Fragment> fragments;
  for (int first = 0; first < layout.registers(); first += size)
    fragments.push_back({first, layout.elementAt(first)[rows]});
  return fragments;
}

/// Each streamed fragment with each held one of the same k. Both lists go row by row, and take a
/// row's k in the same order. If `staggered`, neighbouring pairs differ in k, and so in their
/// operands' register banks: RDNA issues two multiply-adds at once only then.
std::vector<std::pair<Fragment, Fragment>> pairsOf(std::span<const Fragment> streamed,
                                                   std::span<const Fragment> held, bool staggered) {
  const size_t depth = std::ranges::count(held, held[0].row, &Fragment::row);
  std::vector<std::pair<Fragment, Fragment>> pairs;
  for (size_t outer = 0; outer < streamed.size(); ++outer) {
    for (size_t row = 0; row < held.size() / depth; ++row) {
      const size_t k = (outer + (staggered ? row : 0)) % depth;
      pairs.emplace_back(streamed[outer - outer % depth + k], held[row * depth + k]);
    }
  }
  return pairs;
}

Value* multiplyAdd(Emitter& emitter, Value* lhs, Value* rhs, Value* sum) {
  IrBuilder& builder = emitter.builder;
  llvm::Type* type = sum->getType();
  lhs = builder.CreateBitCast(lhs, type);
  rhs = builder.CreateBitCast(rhs, type);
  Value* result = type->isIntegerTy()
                      ? builder.CreateAdd(builder.CreateMul(lhs, rhs), sum)
                      : builder.CreateIntrinsic(llvm::Intrinsic::fma, type, {lhs, rhs, sum});
  if (auto* op = dyn_cast<llvm::Instruction>(result); op && op != sum)
    emitter.platform.roles().mark(op, Role::Matrix);
  return result;
}

class ProductEmitter {
 public:
  ProductEmitter(Emitter& emitter, lw::MmaOp op)
      : emitter_(emitter),
        op_(op),
        instruction_(instructionsOf(emitter.architecture)[op.getRow()]),
        operands_{.m = op.getLhs(), .n = op.getRhs()},
        scales_{.m = op.getLhsScale(), .n = op.getRhsScale()},
        size_(instruction_.result().layout.size(Dim::Register)),
        sums_(emitter.tile(op.getAccumulator())) {}

  Registers run() {
    PerAxis<std::vector<Fragment>> fragments;
    for (const Axis rows : kRowAxes)
      fragments[rows] = fragmentsOf(lw::layoutOf(operands_[rows]), rows, sizeOf(rows));
    // The operand with fewer registers stays put while the other's fragments stream past it.
    const Axis held =
        emitter_.tile(operands_.m).size() < emitter_.tile(operands_.n).size() ? Axis::M : Axis::N;
    const Axis streamed = otherRows(held);
    const auto depth = std::ranges::count(fragments.m, fragments.m[0].row, &Fragment::row);
    const bool isApart = scalesSums(op_);
    Registers partial(sums_.size(), {llvm::ConstantFP::get(emitter_.builder.getFloatTy(), 0)});
    std::vector<int> added(sums_.size());
    for (const auto& [outer, inner] :
         pairsOf(fragments[streamed], fragments[held], instruction_.signature == Signature::Fma)) {
      PerAxis<Fragment> pair;
      pair[streamed] = outer;
      pair[held] = inner;
      const int reg = op_.getType().getLayout().registerOf({.m = pair.m.row, .n = pair.n.row});
      multiply(pair, std::span(isApart ? partial : sums_).subspan(reg, size_));
      if (isApart && ++added[reg] == depth) addScaled(partial, reg);
    }
    return sums_;
  }

 private:
  [[nodiscard]] int sizeOf(Axis rows) {
    return instruction_.operandFor(rows, op_.getSwapped()).layout.size(Dim::Register);
  }

  void multiply(const PerAxis<Fragment>& pair, std::span<Element> sums) {
    PerAxis<Value*> words;
    for (const Axis rows : kRowAxes) {
      words[rows] = emitter_.packer.pack(
          std::span(emitter_.tile(operands_[rows])).subspan(pair[rows].first, sizeOf(rows)),
          bitsOf(instruction_.operandFor(rows, op_.getSwapped()).type));
    }
    const int sumBits = op_.getType().getElementBits();
    llvm::Type* type = emitter_.elementType(op_.getType().getElementType());
    Value* sum = emitter_.packer.pack(sums, sumBits,
                                      size_ > 1 ? llvm::FixedVectorType::get(type, size_) : type);
    const Axis first = op_.getSwapped() ? Axis::N : Axis::M, second = otherRows(first);
    if (instruction_.signature == Signature::Fma) {
      sum = multiplyAdd(emitter_, words.m, words.n, sum);
    } else if ((scales_.m || scales_.n) && !scalesSums(op_)) {
      sum = emitter_.platform.multiplyScaled(
          instruction_, words[first], words[second], sum,
          {scaleByte(first, pair[first]), scaleByte(second, pair[second])});
    } else {
      sum = emitter_.platform.multiply(instruction_, words[first], words[second], sum);
    }
    llvm::copy(unpack(sum, sumBits), sums.begin());
  }

  ScaleByte scaleByte(Axis rows, const Fragment& fragment) {
    if (!scales_[rows]) return {emitter_.builder.getInt32(kUnitScale)};
    PerAxis<int> block = lw::layoutOf(operands_[rows]).elementAt(fragment.first);
    block.k /= kScaleBlock;
    const Element scale =
        emitter_.tile(scales_[rows])[lw::layoutOf(scales_[rows]).registerOf(block)];
    return {emitter_.packer.wordAt(scale.source, scale.index), scale.index % 4};
  }

  /// Adds one instruction's registers of partial sums, from `first` on.
  void addScaled(const Registers& partial, int first) {
    IrBuilder& builder = emitter_.builder;
    llvm::Type* f32 = builder.getFloatTy();
    for (int reg = first; reg < first + size_; ++reg) {
      Value* factor = nullptr;
      for (const Axis rows : kRowAxes) {
        if (!scales_[rows]) continue;
        PerAxis<int> row;
        row[rows] = op_.getType().getLayout().elementAt(reg)[rows];
        Value* scale =
            scalarAt(emitter_, scales_[rows], lw::layoutOf(scales_[rows]).registerOf(row));
        factor = factor ? builder.CreateFMul(factor, scale) : scale;
      }
      Value* term = emitter_.packer.pack(std::span(partial).subspan(reg, 1), 32, f32);
      Value* sum = emitter_.packer.pack(std::span(sums_).subspan(reg, 1), 32, f32);
      sum = builder.CreateIntrinsic(llvm::Intrinsic::fma, f32, {term, factor, sum});
      sums_[reg] = {emitter_.platform.roles().mark(sum, Role::Scaling)};
    }
  }

  Emitter& emitter_;
  lw::MmaOp op_;
  const Instruction& instruction_;
  PerAxis<mlir::Value> operands_, scales_;
  int size_;  ///< The sums that one instruction gives each lane.
  Registers sums_;
};

}  // namespace

bool scalesSums(lw::MmaOp op) {
  const mlir::Value scale = op.getLhsScale() ? op.getLhsScale() : op.getRhsScale();
  return scale && lw::tileOf(scale).getElementType().isF32();
}

void emit(Emitter& emitter, lw::MmaOp op) {
  Registers sums = ProductEmitter(emitter, op).run();
  emitter.tile(op) = std::move(sums);
}

}  // namespace lanewise
