// Combines a tile's elements along k, and repeats them along it again.
#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using llvm::Value;

Value* combine(IrBuilder& builder, Combiner combiner, Value* first, Value* second) {
  namespace intrinsic = llvm::Intrinsic;
  const auto call = [&](intrinsic::ID id) {
    return builder.CreateBinaryIntrinsic(id, first, second);
  };
  switch (combiner) {
    case Combiner::addf: return builder.CreateFAdd(first, second);
    case Combiner::addi: return builder.CreateAdd(first, second);
    case Combiner::mulf: return builder.CreateFMul(first, second);
    case Combiner::muli: return builder.CreateMul(first, second);
    case Combiner::andi: return builder.CreateAnd(first, second);
    case Combiner::ori: return builder.CreateOr(first, second);
    case Combiner::maximumf: return call(intrinsic::maximum);
    case Combiner::minimumf: return call(intrinsic::minimum);
    case Combiner::maxnumf: return call(intrinsic::maxnum);
    case Combiner::minnumf: return call(intrinsic::minnum);
    case Combiner::maxs: return call(intrinsic::smax);
    case Combiner::mins: return call(intrinsic::smin);
    case Combiner::maxu: return call(intrinsic::umax);
    case Combiner::minu: return call(intrinsic::umin);
    default: return builder.CreateXor(first, second);
  }
}

/// As a tree, which rounds least and leaves the fewest instructions waiting for one another. It has
/// three branches a node, since most targets take the greatest of three in one instruction.
Value* combineAll(IrBuilder& builder, Combiner combiner, std::span<Value* const> terms) {
  if (terms.size() == 1) return terms[0];
  const size_t share = (terms.size() + 2) / 3;
  Value* total = combineAll(builder, combiner, terms.first(share));
  for (size_t first = share; first < terms.size(); first += share) {
    Value* part =
        combineAll(builder, combiner, terms.subspan(first, std::min(share, terms.size() - first)));
    total = combine(builder, combiner, total, part);
  }
  return total;
}

/// A maximum that must pass over a signalling NaN takes a further instruction for each term.
Value* combineInLane(IrBuilder& builder, lw::ReduceOp op, std::span<Value* const> terms) {
  if (!op->hasAttr(lw::kIgnoresNans)) return combineAll(builder, op.getCombiner(), terms);
  const IrBuilder::FastMathFlagGuard guard(builder);
  builder.getFastMathFlags().setNoNaNs();
  // A chain takes two terms with each instruction.
  Value* total = terms[0];
  for (Value* term : terms.subspan(1)) total = combine(builder, op.getCombiner(), total, term);
  return builder.CreateFreeze(total);
}

/// The register of `reduced`, which has none along some axes, that belongs to register `reg` of
/// `whole`.
int registerIn(const TileLayout& reduced, const TileLayout& whole, int reg) {
  PerAxis<int> element = whole.elementAt(reg);
  for (const Axis axis : kTileAxes) {
    if (reduced.repeats[axis] == 1 &&
        basesAlong(reduced.linear[Dim::Register], dimOf(axis)).empty())
      element[axis] = 0;
  }
  return reduced.registerOf(element);
}

/// What each lane XORs its number with, step by step, to meet every lane that differs only in
/// `bits`. A step may flip the bits that are done as well, since those lanes agree by then. That
/// turns the steps among the first 16 lanes into mirror images, which every target has an
/// instruction for.
std::vector<int> exchangesFor(int bits) {
  std::vector<int> steps;
  for (int bit = 1; bit <= bits; bit *= 2) {
    if ((bits & bit) == 0) continue;
    const int mirror = 2 * bit - 1;
    steps.push_back(bit < 16 && (bits & mirror) == mirror ? mirror : bit);
  }
  return steps;
}

}  // namespace

void emit(Emitter& emitter, lw::ReduceOp op) {
  const TileLayout& from = lw::layoutOf(op.getSource());
  const TileLayout& to = op.getType().getLayout();
  const int elementBits = op.getType().getElementBits();
  std::vector<std::vector<Value*>> terms(to.registers());
  for (int reg = 0; reg < from.registers(); ++reg)
    terms[registerIn(to, from, reg)].push_back(scalarAt(emitter, op.getSource(), reg));

  int laneBits = 0;
  for (const auto [bit, basis] : llvm::enumerate(from.linear[Dim::Lane]))
    laneBits |= basis && !to.linear[Dim::Lane][bit] ? 1 << bit : 0;
  const LinearLayout ownLane =
      LinearLayout::identity(Dim::Lane, Dim::Lane, from.linear.bits(Dim::Lane));
  Registers& totals = emitter.tile(op) = {};
  for (const std::vector<Value*>& each : terms) {
    Value* total = combineInLane(emitter.builder, op, each);
    for (const int flipped : exchangesFor(laneBits)) {
      const Registers other = shuffle(emitter, {{total}}, ownLane, flipped, elementBits);
      total = combine(emitter.builder, op.getCombiner(), total,
                      emitter.packer.pack(other, elementBits, total->getType()));
    }
    totals.push_back({total});
  }
}

void emit(Emitter& emitter, lw::BroadcastOp op) {
  const TileLayout& layout = op.getType().getLayout();
  Registers repeated;
  for (int reg = 0; reg < layout.registers(); ++reg) {
    repeated.push_back(
        emitter.tile(op.getSource())[registerIn(lw::layoutOf(op.getSource()), layout, reg)]);
  }
  emitter.tile(op) = repeated;
}

void emit(Emitter& emitter, lw::RelabelOp op) {
  emitter.tile(op) = Registers(emitter.tile(op.getSource()));
}

void emit(Emitter& emitter, lw::UniformOp op) {
  Value* element = emitter.platform.uniform(scalarAt(emitter, op.getSource(), 0));
  emitter.scalar(op) = element;
}

void emit(Emitter& emitter, lw::AnyOp op) {
  IrBuilder& builder = emitter.builder;
  Value* inLane = builder.getFalse();
  for (int reg = 0; reg < lw::layoutOf(op.getConditions()).registers(); ++reg) {
    Value* holds = builder.CreateIsNotNull(scalarAt(emitter, op.getConditions(), reg));
    inLane = builder.CreateOr(holds, inLane);
  }
  emitter.scalar(op) = emitter.platform.anyLane(inLane);
}

}  // namespace lanewise
