// Applies an `lw.map`'s scalar program to each register of its tiles.
//
// A short program is written out once for each register. A long one, such as a sine, would then
// take LLVM many seconds and overflow the instruction cache, so it runs in a loop.
#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using llvm::Value;
using Values = llvm::SmallVector<Value*>;

/// In instructions. The usual activations are shorter, and so never pay for a loop.
constexpr int kLongProgram = 80;
/// How many instructions a loop's body may hold, in copies of a long program.
constexpr int kLoopBody = 320;

/// About how many machine instructions the program becomes. An f64 op counts twice, for its pairs
/// of registers and the moves that make its constants.
int lengthOf(const llvm::Function& program) {
  constexpr int kDivision = 10;
  int length = 0;
  for (const llvm::Instruction& op : program.getEntryBlock()) {
    const bool divides = op.isIntDivRem() || op.getOpcode() == llvm::Instruction::FDiv ||
                         op.getOpcode() == llvm::Instruction::FRem;
    const int each = divides && !isa<llvm::ConstantInt>(op.getOperand(1)) ? kDivision : 1;
    length += op.getType()->isDoubleTy() ? 2 * each : each;
  }
  return length;
}

/// A copy of the function's one block, where the builder points.
Value* inlineCall(IrBuilder& builder, llvm::Function& function, llvm::ArrayRef<Value*> arguments) {
  llvm::DenseMap<Value*, Value*> copies;
  for (const auto [parameter, argument] : llvm::zip(function.args(), arguments))
    copies[&parameter] = builder.CreateTruncOrBitCast(argument, parameter.getType());
  const auto copyOf = [&](Value* value) { return copies.lookup_or(value, value); };
  llvm::BasicBlock& block = function.getEntryBlock();
  for (llvm::Instruction& original : llvm::drop_end(block)) {
    llvm::Instruction* copy = builder.Insert(original.clone());
    for (llvm::Use& operand : copy->operands()) operand.set(copyOf(operand));
    copies[&original] = copy;
  }
  return copyOf(block.getTerminator()->getOperand(0));
}

/// The results for one element, in the types that tiles hold them in.
Values apply(Emitter& emitter, lw::MapOp op, llvm::ArrayRef<Value*> arguments) {
  IrBuilder& builder = emitter.builder;
  Value* all = inlineCall(builder, *emitter.programs[op], arguments);
  Values results;
  for (const mlir::OpResult tile : op.getResults()) {
    Value* result =
        op.getNumResults() > 1 ? builder.CreateExtractValue(all, tile.getResultNumber()) : all;
    results.push_back(builder.CreateZExtOrBitCast(
        result, emitter.elementType(lw::tileOf(tile).getElementType())));
  }
  return results;
}

/// Runs the program in a loop. Registers cannot be indexed, so the elements wait in a queue: each
/// trip takes `width` of them from the front, moves the others up, and puts its results at the
/// back. With four elements and a width of two:
///
///   x0 x1 x2 x3  ->  x2 x3 y0 y1  ->  y0 y1 y2 y3
///
/// An element's results take the places of its inputs, so the loop needs no further registers.
class MapLoop {
 public:
  MapLoop(Emitter& emitter, lw::MapOp op) : emitter_(emitter), builder_(emitter.builder), op_(op) {
    for (const mlir::ValueRange tiles : {mlir::ValueRange(op.getInputs()), {op.getResults()}}) {
      slotBits_.resize(std::max(slotBits_.size(), tiles.size()), 32);
      for (auto [bits, tile] : llvm::zip(slotBits_, tiles))
        bits = std::max(bits, lw::tileOf(tile).getElementBits());
    }
  }

  /// Takes each element's inputs, and gives its results. `width` divides their number.
  std::vector<Values> run(std::vector<Values> elements, int width) {
    for (Values& element : elements) element = inSlots(element);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    auto* body = llvm::BasicBlock::Create(builder_.getContext(), "", before->getParent());
    auto* after = llvm::BasicBlock::Create(builder_.getContext(), "", before->getParent());
    builder_.CreateBr(body);
    builder_.SetInsertPoint(body);

    // The phis get their inputs last, as the builder would otherwise take them for constants.
    const auto phiLike = [&](Value* value) -> Value* {
      return builder_.CreatePHI(value->getType(), 2);
    };
    Value* done = phiLike(builder_.getInt32(0));
    std::vector<Values> queue;
    queue.reserve(elements.size());
    for (const Values& element : elements)
      queue.push_back(llvm::map_to_vector<6>(element, phiLike));
    std::vector<Values> moved(queue.begin() + width, queue.end());
    for (const Values& element : std::span(queue).first(width))
      moved.push_back(inSlots(apply(emitter_, op_, fromSlots(element, op_.getInputs()))));
    Value* next = builder_.Insert(llvm::BinaryOperator::CreateAdd(done, builder_.getInt32(width)));
    Value* more = builder_.Insert(
        new llvm::ICmpInst(llvm::CmpInst::ICMP_NE, next, builder_.getInt32(elements.size())));
    builder_.CreateCondBr(more, body, after);

    const auto close = [&](Value* phi, Value* first, Value* later) {
      cast<llvm::PHINode>(phi)->addIncoming(first, before);
      cast<llvm::PHINode>(phi)->addIncoming(later, body);
    };
    close(done, builder_.getInt32(0), next);
    for (const auto [phis, firsts, laters] : llvm::zip(queue, elements, moved)) {
      for (const auto [phi, first, later] : llvm::zip(phis, firsts, laters))
        close(phi, first, later);
    }
    builder_.SetInsertPoint(after);
    for (Values& element : moved) element = fromSlots(element, op_.getResults());
    return moved;
  }

 private:
  Value* bitsOf(Value* value) {
    return builder_.CreateBitCast(value,
                                  builder_.getIntNTy(value->getType()->getPrimitiveSizeInBits()));
  }

  Values inSlots(const Values& values) {
    Values slots;
    for (const auto [slot, bits] : llvm::enumerate(slotBits_)) {
      slots.push_back(slot < values.size()
                          ? builder_.CreateZExt(bitsOf(values[slot]), builder_.getIntNTy(bits))
                          : builder_.getIntN(bits, 0));
    }
    return slots;
  }

  Values fromSlots(const Values& slots, mlir::ValueRange tiles) {
    Values values;
    for (const auto [slot, tile] : llvm::zip(slots, tiles)) {
      const lw::TileType type = lw::tileOf(tile);
      Value* bits = builder_.CreateTrunc(slot, builder_.getIntNTy(type.getElementBits()));
      values.push_back(builder_.CreateBitCast(bits, emitter_.elementType(type.getElementType())));
    }
    return values;
  }

  Emitter& emitter_;
  IrBuilder& builder_;
  lw::MapOp op_;
  std::vector<int> slotBits_;
};

/// How many elements to compute side by side. It divides `count`.
int widthFor(const llvm::Function& program, int count) {
  const int length = lengthOf(program);
  if (length < kLongProgram) return count;
  int width = std::clamp(kLoopBody / length, 1, count);
  while (count % width != 0) --width;
  return width;
}

bool isDecoded(mlir::Value tile) { return tile.getDefiningOp<lw::DecodeOp>() != nullptr; }

/// Decoded values come two to a register, and there are instructions for such pairs. That takes a
/// program of only arithmetic and conversions, on values of 16 or 32 bits.
bool worksOnPairs(lw::MapOp op, const llvm::Function& program) {
  const auto fits = [](const Value& value) {
    return llvm::is_contained({16U, 32U}, value.getType()->getScalarSizeInBits());
  };
  const auto hasPairs = [&](const llvm::Instruction& each) {
    return isa<llvm::BinaryOperator, llvm::CastInst>(each) && fits(each);
  };
  return llvm::any_of(op.getInputs(), isDecoded) && op.getNumResults() == 1 &&
         lw::layoutOf(op.getResult(0)).registers() % 2 == 0 && llvm::all_of(program.args(), fits) &&
         llvm::all_of(llvm::drop_end(program.getEntryBlock()), hasPairs);
}

/// How many registers apart the two values of a decoded pair are. That depends on the method, and
/// on the order of the codes in their word.
int distanceInPairs(Emitter& emitter, lw::MapOp op) {
  const Registers& values = emitter.tile(*llvm::find_if(op.getInputs(), isDecoded));
  for (const int distance : {1, 2, 4}) {
    if (std::ssize(values) % (2 * distance) == 0 && values[0].source == values[distance].source)
      return distance;
  }
  return 1;
}

/// Runs the program, up to `end`, on two registers at once. Gives the pair that `end` takes.
Value* applyToPair(Emitter& emitter, lw::MapOp op, std::array<int, 2> regs,
                   llvm::BasicBlock::iterator end) {
  IrBuilder& builder = emitter.builder;
  llvm::Function& program = *emitter.programs[op];
  const auto pairOf = [](const Value& one) { return llvm::FixedVectorType::get(one.getType(), 2); };
  llvm::DenseMap<Value*, Value*> pairs;
  for (const auto [parameter, input] : llvm::zip(program.args(), op.getInputs())) {
    const Registers both = pick(emitter.tile(input), 0, regs);
    pairs[&parameter] =
        both[0] == both[1]
            ? builder.CreateVectorSplat(2, scalarAt(emitter, input, regs[0]))
            : emitter.packer.pack(both, lw::tileOf(input).getElementBits(), pairOf(parameter));
  }
  const auto operand = [&](const llvm::Instruction& of, int number) {
    Value* one = of.getOperand(number);
    return isa<llvm::Constant>(one) ? builder.CreateVectorSplat(2, one) : pairs[one];
  };
  for (llvm::Instruction& each : llvm::make_range(program.getEntryBlock().begin(), end)) {
    const auto* binary = dyn_cast<llvm::BinaryOperator>(&each);
    Value* first = operand(each, 0);
    Value* pair =
        binary ? builder.CreateBinOp(binary->getOpcode(), first, operand(each, 1))
               : builder.CreateCast(cast<llvm::CastInst>(each).getOpcode(), first, pairOf(each));
    pairs[&each] = pair;
  }
  return operand(*end, 0);
}

/// The arithmetic takes pairs as they were decoded. A last rounding takes any two registers, and so
/// puts them in order for nothing.
Registers applyToPairs(Emitter& emitter, lw::MapOp op) {
  IrBuilder& builder = emitter.builder;
  const int distance = distanceInPairs(emitter, op);
  const int bits = lw::tileOf(op.getResult(0)).getElementBits();
  llvm::Instruction* end = emitter.programs[op]->getEntryBlock().getTerminator();
  auto* rounding = distance > 1 ? dyn_cast<llvm::FPTruncInst>(end->getOperand(0)) : nullptr;
  if (rounding) end = rounding;
  Registers results(lw::layoutOf(op.getResult(0)).registers());
  for (int first = 0; first < std::ssize(results); first += 2 * distance) {
    Values pairs;
    for (int reg = first; reg < first + distance; ++reg)
      pairs.push_back(applyToPair(emitter, op, {reg, reg + distance}, end->getIterator()));
    for (int number = 0; number < distance; ++number) {
      const int reg = first + (rounding ? 2 * number : number);
      Value* pair = pairs[number];
      if (rounding) {
        const int own = 2 * number % distance, half = 2 * number / distance;
        pair = builder.CreateFPTrunc(
            builder.CreateShuffleVector(pairs[own], pairs[own + 1], {half, half + 2}),
            llvm::FixedVectorType::get(rounding->getType(), 2));
      }
      results[reg] = unpack(pair, bits)[0];
      results[reg + (rounding ? 1 : distance)] = unpack(pair, bits)[1];
    }
  }
  return results;
}

}  // namespace

void emit(Emitter& emitter, lw::MapOp op) {
  const int count = lw::layoutOf(op.getResult(0)).registers();
  if (worksOnPairs(op, *emitter.programs[op])) {
    Registers results = applyToPairs(emitter, op);
    emitter.tile(op.getResult(0)) = std::move(results);
    return;
  }
  // Registers that share all their inputs, as those of one group's scale do, share their results.
  std::map<Registers, int> numbers;
  std::vector<int> firsts, places;
  for (int reg = 0; reg < count; ++reg) {
    Registers inputs;
    for (const mlir::Value input : op.getInputs()) inputs.push_back(emitter.tile(input)[reg]);
    const auto [entry, isNew] = numbers.emplace(inputs, firsts.size());
    if (isNew) firsts.push_back(reg);
    places.push_back(entry->second);
  }
  const int distinct = static_cast<int>(firsts.size());
  const int width = widthFor(*emitter.programs[op], distinct);
  std::vector<Values> elements;
  for (const int reg : firsts) {
    Values& element = elements.emplace_back();
    for (const mlir::Value input : op.getInputs()) element.push_back(scalarAt(emitter, input, reg));
    if (width == distinct) element = apply(emitter, op, element);
  }
  if (width < distinct) elements = MapLoop(emitter, op).run(std::move(elements), width);
  for (const int place : places) {
    for (const auto [tile, result] : llvm::zip(op.getResults(), elements[place]))
      emitter.tile(tile).push_back({result});
  }
}

}  // namespace lanewise
