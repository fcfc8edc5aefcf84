// Writes an `lw.lds_mma` out as `wgmma`, for which LLVM has no intrinsic.
//
// LLVM takes each to be over at once. So the fence before a run of them, and the wait after it, are
// assembly too, and name the registers: nothing that makes or uses those can then move between
// them.
#include <fmt/ranges.h>
#include <llvm/IR/InlineAsm.h>

#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using llvm::Value;
using Values = llvm::SmallVector<Value*>;

/// The part of a descriptor that is an address counts in these, and has 14 bits.
constexpr int kAddressShift = 4, kAddressMask = 0x3fff;

std::string constraintFor(Value* value) {
  return value->getType()->isFloatTy() ? "f" : value->getType()->isIntegerTy(64) ? "l" : "r";
}

/// `text` calls the `changed` values $0, $1 and so on, and the `inputs` by the numbers that follow.
/// Unless it `readsChanged`, only their types matter.
void assemble(IrBuilder& builder, const std::string& text, std::span<Value*> changed,
              const Values& inputs = {}, bool readsChanged = true) {
  std::vector<std::string> constraints;
  llvm::SmallVector<llvm::Type*> results;
  for (Value* value : changed) {
    constraints.push_back("=" + constraintFor(value));
    results.push_back(value->getType());
  }
  Values arguments = inputs;
  for (Value* value : inputs) constraints.push_back(constraintFor(value));
  for (size_t index = 0; readsChanged && index < changed.size(); ++index) {
    constraints.push_back(std::to_string(index));
    arguments.push_back(changed[index]);
  }
  constraints.emplace_back("~{memory}");
  llvm::Type* type =
      changed.empty() ? builder.getVoidTy() : llvm::StructType::get(builder.getContext(), results);
  const auto types = llvm::map_to_vector(arguments, [](Value* value) { return value->getType(); });
  llvm::CallInst* call =
      builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(type, types, false), text,
                                              fmt::to_string(fmt::join(constraints, ",")), true),
                         arguments);
  call->setConvergent();
  for (unsigned index = 0; index < changed.size(); ++index)
    changed[index] = builder.CreateExtractValue(call, index);
}

Values scalarsOf(Emitter& emitter, mlir::Value tile) {
  Values scalars;
  for (int reg = 0; reg < lw::layoutOf(tile).registers(); ++reg)
    scalars.push_back(scalarAt(emitter, tile, reg));
  return scalars;
}

Registers registersOf(std::span<Value* const> scalars) {
  Registers registers;
  for (Value* scalar : scalars) registers.push_back({scalar});
  return registers;
}

void awaitProducts(Emitter& emitter, bool commits, uint32_t pending, std::span<Value*> sums) {
  if (commits) emitter.platform.call("nvvm.wgmma.commit_group.sync.aligned", {});
  assemble(emitter.builder, fmt::format("wgmma.wait_group.sync.aligned {};", pending), sums);
}

/// One operand of the op.
struct Source {
  mlir::Value tile, slot, scale;
  int k = 0;
  Axis rows = Axis::M;
  std::optional<SwizzledTile> stored;  ///< Nothing if it is in registers.
  Value* address = nullptr;            ///< Of this warpgroup's rows, as a descriptor has it.

  [[nodiscard]] PerAxis<int> at(int row, int depth) const {
    PerAxis<int> element{.k = k + depth};
    element[rows] = row;
    return element;
  }
  [[nodiscard]] int isTurned() const { return stored && stored->inner != Axis::K ? 1 : 0; }
};

/// The sums of one instruction: it starts at these rows of the first operand and of the second.
struct Block {
  int row = 0, column = 0;
  std::vector<int> registers;  ///< The tile's, in the instruction's order.
};

class WarpgroupProduct {
 public:
  WarpgroupProduct(Emitter& emitter, lw::LdsMmaOp op)
      : emitter_(emitter),
        builder_(emitter.builder),
        op_(op),
        instruction_(instructionsOf(emitter.architecture)[op.getRow()]),
        layout_(op.getType().getLayout()),
        first_{op.getLhs(), op.getLhsSlot(), op.getLhsScale(), int(op.getLhsK()), Axis::M},
        second_{op.getRhs(), op.getRhsSlot(), op.getRhsScale(), int(op.getRhsK()), Axis::N},
        sums_(scalarsOf(emitter, op.getAccumulator())) {
    if (op.getSwapped()) std::swap(first_, second_);
    for (Source* source : {&first_, &second_}) {
      if (source->slot) locate(*source);
    }
  }

  Registers run() {
    const bool isApart = lw::addsApart(op_, emitter_.architecture);
    width_ = second_.stored->widestFor(instruction_,
                                       isApart ? kWidestShortSum : kWidestWarpgroupProduct);
    const std::vector<Block> all = blocks();
    if (!isApart) start(all, sums_, op_.getAccumulator().getDefiningOp<lw::ZerosOp>() != nullptr);
    for (const Block& block : isApart ? std::span(all) : std::span<const Block>()) addApart(block);
    return registersOf(sums_);
  }

 private:
  void locate(Source& source) {
    source.stored = lw::swizzledTileOf(source.tile);
    auto buffer = source.tile.getDefiningOp<lw::LdsBufferOp>();
    const auto units = [&](uint32_t bytes) { return builder_.getInt32(bytes >> kAddressShift); };
    Value* lds = builder_.CreatePtrToInt(emitter_.lds, builder_.getInt32Ty());
    Value* start = builder_.CreateAnd(builder_.CreateLShr(lds, kAddressShift), kAddressMask);
    // The instruction itself tells apart the waves of a warpgroup.
    for (const auto [bit, basis] : llvm::enumerate(layout_.linear[Dim::Wave])) {
      if ((1 << bit) < kWarpgroupWaves) continue;
      PerAxis<int> element;
      element[source.rows] = basis[source.rows];
      Value* isSet = builder_.CreateAnd(builder_.CreateLShr(emitter_.wave, bit), 1);
      start = builder_.CreateAdd(builder_.CreateMul(isSet, units(source.stored->bytesTo(element))),
                                 start);
    }
    source.address = builder_.CreateAdd(
        builder_.CreateMul(emitter_.scalar(source.slot), units(*buffer.getStride())),
        builder_.CreateAdd(start, units(*buffer.getBase())));
  }

  [[nodiscard]] std::vector<Block> blocks() const {
    const LinearLayout& fragment = instruction_.result().layout;
    const int size = fragment.size(Dim::Register);
    std::vector<Block> all;
    for (int reg = 0; reg < layout_.registers(); reg += size) {
      const PerAxis<int> corner = layout_.elementAt(reg);
      if (corner[second_.rows] % width_ != 0) continue;
      Block& block = all.emplace_back(corner[first_.rows], corner[second_.rows]);
      for (int column = 0; column < width_; column += instruction_.n()) {
        PerAxis<int> element = corner;
        element[second_.rows] += column;
        llvm::append_range(block.registers, llvm::seq(layout_.registerOf(element),
                                                      layout_.registerOf(element) + size));
      }
    }
    return all;
  }

  /// A descriptor, or the words of a fragment.
  Values operandAt(const Source& source, int row, int depth) {
    const PerAxis<int> element = source.at(row, depth);
    if (source.stored) {
      const uint64_t fixed =
          source.stored->descriptor() + (source.stored->bytesTo(element) >> kAddressShift);
      Value* low =
          builder_.CreateAdd(source.address, builder_.getInt32(static_cast<uint32_t>(fixed)));
      return {
          builder_.CreateOr(builder_.CreateZExt(low, builder_.getInt64Ty()), fixed >> 32 << 32)};
    }
    const int bits = bitsOf(instruction_.lhs().type), perWord = 32 / bits;
    const std::span fragment = std::span(emitter_.tile(source.tile))
                                   .subspan(lw::layoutOf(source.tile).registerOf(element));
    Values words;
    for (int reg = 0; reg < instruction_.lhs().layout.size(Dim::Register); reg += perWord)
      words.push_back(emitter_.packer.pack(fragment.subspan(reg, perWord), bits));
    return words;
  }

  /// Starts the whole depth of each block, in the registers of `sums` that the block names.
  void start(std::span<const Block> blocks, Values& sums, bool fromZero) {
    const int depth = static_cast<int>(op_.getDepth());
    Values fenced = fromZero ? Values() : sums;
    std::map<std::pair<int, int>, std::pair<size_t, size_t>> held;  // Their places in `fenced`.
    for (int k = 0; !first_.stored && k < depth; k += instruction_.k()) {
      for (const Block& block : blocks) {
        if (held.contains({block.row, k})) continue;
        const Values words = operandAt(first_, block.row, k);
        held[{block.row, k}] = {fenced.size(), words.size()};
        llvm::append_range(fenced, words);
      }
    }
    assemble(builder_, "wgmma.fence.sync.aligned;", fenced);
    if (!fromZero) std::copy_n(fenced.begin(), sums.size(), sums.begin());

    for (int k = 0; k < depth; k += instruction_.k()) {
      for (const Block& block : blocks) {
        const auto [place, count] = held[{block.row, k}];
        Values inputs = first_.stored ? operandAt(first_, block.row, k)
                                      : Values(llvm::ArrayRef(fenced).slice(place, count));
        llvm::append_range(inputs, operandAt(second_, block.column, k));
        Values own = llvm::map_to_vector<6>(block.registers, [&](int reg) { return sums[reg]; });
        const bool adds = !fromZero || k > 0;
        assemble(builder_, textOf(own.size(), inputs.size(), adds), own, inputs, adds);
        for (const auto [reg, sum] : llvm::zip(block.registers, own)) sums[reg] = sum;
      }
    }
  }

  [[nodiscard]] std::string textOf(size_t sums, size_t inputs, bool adds) const {
    const auto list = [](size_t first, size_t end) {
      return fmt::format("${}", fmt::join(llvm::seq(first, end), ", $"));
    };
    const size_t last = sums + inputs - 1;
    // Floats take a sign for each operand, and those of 16 bits say whether each is transposed.
    std::string modifiers = isFloat(instruction_.result().type) ? ", 1, 1" : "";
    for (const Source* source : {&first_, &second_}) {
      if (source->stored && bitsOf(instruction_.lhs().type) == 16)
        modifiers += fmt::format(", {}", source->isTurned());
    }
    return fmt::format("wgmma.mma_async.sync.aligned.m{}n{}k{}.{} {{{}}}, {}, ${}, {}{};",
                       instruction_.m() * kWarpgroupWaves, width_, instruction_.k(),
                       instruction_.intrinsic, list(0, sums),
                       first_.stored ? list(sums, last) : "{" + list(sums, last) + "}", last,
                       adds ? 1 : 0, modifiers);
  }

  /// One block at a time, so that only its partial sums need registers. The other warpgroup has the
  /// matrix cores while this one adds.
  void addApart(const Block& block) {
    Block alone = block;
    std::iota(alone.registers.begin(), alone.registers.end(), 0);
    Values partial(block.registers.size(), sums_[0]);
    start({&alone, 1}, partial, true);
    awaitProducts(emitter_, true, 0, partial);
    for (const auto [reg, term] : llvm::zip(block.registers, partial)) {
      Value* factor = factorOf(reg);
      sums_[reg] = factor ? builder_.CreateIntrinsic(llvm::Intrinsic::fma, term->getType(),
                                                     {term, factor, sums_[reg]})
                          : builder_.CreateFAdd(term, sums_[reg]);
    }
    // Or else LLVM would put off the additions, and keep every block's partial sums until then.
    Values added = llvm::map_to_vector<6>(block.registers, [&](int reg) { return sums_[reg]; });
    assemble(builder_, "", added);
    for (const auto [reg, sum] : llvm::zip(block.registers, added)) sums_[reg] = sum;
  }

  /// Null if there are no scales.
  Value* factorOf(int reg) {
    Value* factor = nullptr;
    for (const Source* source : {&first_, &second_}) {
      if (!source->scale) continue;
      PerAxis<int> row;
      row[source->rows] = layout_.elementAt(reg)[source->rows];
      Value* scale = scalarAt(emitter_, source->scale, lw::layoutOf(source->scale).registerOf(row));
      factor = factor ? builder_.CreateFMul(factor, scale) : scale;
    }
    return factor;
  }

  Emitter& emitter_;
  IrBuilder& builder_;
  lw::LdsMmaOp op_;
  const Instruction& instruction_;
  const TileLayout& layout_;
  Source first_, second_;  ///< As the instruction takes them.
  Values sums_;
  int width_ = 0;  ///< The rows of the second operand that one instruction takes.
};

}  // namespace

void findWave(Emitter& emitter) {
  IrBuilder& builder = emitter.builder;
  Value* own = builder.CreateUDiv(emitter.thread, builder.getInt32(emitter.architecture.waveSize));
  emitter.wave = emitter.platform.shuffle(own, {builder.getInt32(0)});
}

void publishToProducts(Emitter& emitter) {
  emitter.platform.call("nvvm.fence.proxy.async.shared_cta", {});
}

void emit(Emitter& emitter, lw::LdsMmaOp op) {
  Registers sums = WarpgroupProduct(emitter, op).run();
  emitter.tile(op) = std::move(sums);
}

void emit(Emitter& emitter, lw::AwaitProductsOp op) {
  Values sums;
  for (const mlir::Value tile : op.getSums()) llvm::append_range(sums, scalarsOf(emitter, tile));
  awaitProducts(emitter, op.getCommits(), op.getPending(), sums);
  std::span<Value* const> rest = sums;
  for (const mlir::Value tile : op.getResults()) {
    const int count = lw::layoutOf(tile).registers();
    emitter.tile(tile) = registersOf(rest.first(count));
    rest = rest.subspan(count);
  }
}

}  // namespace lanewise
