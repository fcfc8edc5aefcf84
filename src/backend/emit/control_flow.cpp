// Walks a kernel: loops, branches and the scalar arithmetic between its tile ops.
#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using llvm::Value;

/// A tile where control flow joins. Its phis have the types of the values that make up the tile on
/// one path, so that a vector which was loaded whole stays whole.
///
/// Each register gets a place of its own, even where several share an element on that path. They
/// need not share on the others: a K step that lies in padding is all one constant zero. Phis that
/// prove equal on every path are merged later.
class Join {
 public:
  /// `shape` says which value, and where in it, each register is.
  /// If it `keepsCopies`, registers that share a loaded element of the shape do so in every tile
  /// that is passed, and in the result.
  Join(Emitter& emitter, const Registers& shape, int elementBits, bool keepsCopies = false)
      : emitter_(emitter), elementBits_(elementBits) {
    llvm::DenseMap<std::pair<Value*, int>, int> sharers;
    for (const auto [reg, element] : llvm::enumerate(shape)) {
      const bool isKept = keepsCopies && !isa<llvm::Constant>(element.source);
      const Piece piece(element.source, isKept ? 0 : sharers[{element.source, element.index}]++);
      std::vector<int>& held = pieces_[piece];
      held.resize(unpack(element.source, elementBits).size(), static_cast<int>(reg));
      held[element.index] = static_cast<int>(reg);
      places_.emplace_back(pieces_.find(piece) - pieces_.begin(), element.index);
    }
  }

  /// The values to pass for a tile, made where the builder points.
  std::vector<Value*> pack(const Registers& registers) const {
    std::vector<Value*> values;
    for (const auto& [piece, held] : pieces_) {
      values.push_back(
          emitter_.packer.pack(pick(registers, 0, held), elementBits_, piece.first->getType()));
    }
    return values;
  }

  Registers makePhis() {
    for (const auto& [piece, held] : pieces_)
      phis_.push_back(emitter_.builder.CreatePHI(piece.first->getType(), 2));
    Registers joined;
    for (const auto& [phi, index] : places_) joined.push_back({phis_[phi], index});
    return joined;
  }

  void addIncoming(const std::vector<Value*>& values, llvm::BasicBlock* from) {
    for (const auto [phi, value] : llvm::zip(phis_, values)) phi->addIncoming(value, from);
  }

 private:
  /// A value of the shape, and which of its copies this is.
  using Piece = std::pair<Value*, int>;

  Emitter& emitter_;
  int elementBits_;
  llvm::MapVector<Piece, std::vector<int>> pieces_;  ///< The register in each place of each.
  std::vector<std::pair<size_t, int>> places_;       ///< Each register's piece, and place in it.
  std::vector<llvm::PHINode*> phis_;
};

/// Zeros have no structure of their own, so give them that of the sums that replace them.
Registers shapedLike(Emitter& emitter, mlir::Value start, mlir::Value next) {
  auto product = next.getDefiningOp<lw::MmaOp>();
  if (!product || scalesSums(product)) return emitter.tile(start);
  const lw::TileType type = lw::tileOf(start);
  const int size =
      instructionsOf(emitter.architecture)[product.getRow()].result().layout.size(Dim::Register);
  llvm::Type* vector = llvm::FixedVectorType::get(emitter.elementType(type.getElementType()), size);
  Registers shaped;
  for (int first = 0; first < type.getLayout().registers(); first += size) {
    Value* piece =
        emitter.packer.pack(std::span(emitter.tile(start)).subspan(first, size),
                            type.getElementBits(), size == 1 ? vector->getScalarType() : vector);
    llvm::append_range(shaped, unpack(piece, type.getElementBits()));
  }
  return shaped;
}

/// Whether the same registers share an element in both, as those of one group share its scale. What
/// is computed from such a tile is then computed once for them all.
bool areLoadedAlike(mlir::Value one, mlir::Value other) {
  auto first = one.getDefiningOp<lw::LoadOp>(), second = other.getDefiningOp<lw::LoadOp>();
  return first && second && first.getBuffer() == second.getBuffer() &&
         first.getAccess() == second.getAccess() && first.getLimits() == second.getLimits();
}

llvm::BasicBlock* addBlock(IrBuilder& builder) {
  return llvm::BasicBlock::Create(builder.getContext(), "", builder.GetInsertBlock()->getParent());
}

/// The builder simplifies as it goes, and would prove anything of a phi with no inputs, such as
/// that it is never zero. So while a loop's body is built, each of its phis has two unknown ones.
Status emitBody(Emitter& emitter, scf::ForOp loop, llvm::BasicBlock* before) {
  llvm::BasicBlock* body = emitter.builder.GetInsertBlock();
  for (llvm::PHINode& phi : body->phis()) {
    while (phi.getNumIncomingValues() < 2) {
      Value* anything = llvm::PoisonValue::get(phi.getType());
      phi.addIncoming(new llvm::FreezeInst(anything, "", before->getTerminator()->getIterator()),
                      before);
    }
  }
  LW_TRY(emitBlock(emitter, *loop.getBody()));
  for (llvm::PHINode& phi : body->phis()) {
    while (phi.getNumIncomingValues() > 0) {
      cast<llvm::Instruction>(phi.removeIncomingValue(0U, false))->eraseFromParent();
    }
  }
  return {};
}

Status emit(Emitter& emitter, scf::ForOp loop) {
  IrBuilder& builder = emitter.builder;
  std::vector<Join> carried;
  std::vector<std::vector<Value*>> starts;
  for (const auto [start, next] : llvm::zip(loop.getInitArgs(), loop.getYieldedValues())) {
    const Registers shape = shapedLike(emitter, start, next);
    starts.push_back(carried
                         .emplace_back(emitter, shape, lw::tileOf(start).getElementBits(),
                                       areLoadedAlike(start, next))
                         .pack(shape));
  }
  Value* begin = emitter.scalar(loop.getLowerBound());
  Value* end = emitter.scalar(loop.getUpperBound());
  Value* enters = builder.CreateICmpSGT(builder.CreateSub(end, begin), builder.getInt32(0));
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* body = addBlock(builder);
  auto* after = llvm::BasicBlock::Create(builder.getContext());
  const bool certain = isConstant(enters, 1);
  certain ? builder.CreateBr(body) : builder.CreateCondBr(enters, body, after);

  builder.SetInsertPoint(body);
  llvm::PHINode* index = builder.CreatePHI(begin->getType(), 2);
  emitter.scalar(loop.getInductionVar()) = index;
  std::vector<Join> results = carried;
  for (const auto [join, argument] : llvm::zip(carried, loop.getRegionIterArgs())) {
    emitter.tile(argument) = join.makePhis();
  }
  LW_TRY(emitBody(emitter, loop, before));
  std::vector<std::vector<Value*>> nexts;
  for (const auto [join, next] : llvm::zip(carried, loop.getYieldedValues()))
    nexts.push_back(join.pack(emitter.tile(next)));
  Value* following = builder.CreateNSWAdd(index, emitter.scalar(loop.getStep()));
  builder.CreateCondBr(builder.CreateICmpSLT(following, end), body, after);
  llvm::BasicBlock* last = builder.GetInsertBlock();
  index->addIncoming(begin, before);
  index->addIncoming(following, last);

  after->insertInto(body->getParent());
  builder.SetInsertPoint(after);
  for (const auto [at, result] : llvm::enumerate(loop.getResults())) {
    carried[at].addIncoming(starts[at], before);
    carried[at].addIncoming(nexts[at], last);
    if (result.use_empty()) continue;
    emitter.tile(result) = results[at].makePhis();
    if (!certain) results[at].addIncoming(starts[at], before);
    results[at].addIncoming(nexts[at], last);
  }
  return {};
}

Status emit(Emitter& emitter, scf::IfOp branch) {
  if (branch.elseBlock() && !llvm::hasSingleElement(*branch.elseBlock()))
    return badInput("an else branch may only yield");
  IrBuilder& builder = emitter.builder;
  std::vector<Join> joins;
  std::vector<std::vector<Value*>> skipped;
  std::vector<std::vector<Value*>> computed;
  for (unsigned at = 0; at < branch.getNumResults(); ++at) {
    const mlir::Value tile = branch.elseYield().getOperand(at);
    skipped.push_back(
        joins.emplace_back(emitter, emitter.tile(tile), lw::tileOf(tile).getElementBits())
            .pack(emitter.tile(tile)));
  }
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* taken = addBlock(builder);
  auto* after = llvm::BasicBlock::Create(builder.getContext());
  builder.CreateCondBr(emitter.scalar(branch.getCondition()), taken, after);
  builder.SetInsertPoint(taken);
  LW_TRY(emitBlock(emitter, *branch.thenBlock()));
  for (const auto [join, tile] : llvm::zip(joins, branch.thenYield().getOperands())) {
    computed.push_back(join.pack(emitter.tile(tile)));
  }
  llvm::BasicBlock* last = builder.CreateBr(after)->getParent();
  after->insertInto(taken->getParent());
  builder.SetInsertPoint(after);
  for (const auto [at, result] : llvm::enumerate(branch.getResults())) {
    emitter.tile(result) = joins[at].makePhis();
    joins[at].addIncoming(skipped[at], before);
    joins[at].addIncoming(computed[at], last);
  }
  return {};
}

/// Null if the op is not the arithmetic of indices.
Value* scalarOf(Emitter& emitter, mlir::Operation* op) {
  IrBuilder& builder = emitter.builder;
  const auto in = [&](int index) { return emitter.scalar(op->getOperand(index)); };
  return llvm::TypeSwitch<mlir::Operation*, Value*>(op)
      .Case([&](arith::ConstantIntOp constant) {
        return builder.getInt(cast<mlir::IntegerAttr>(constant.getValue()).getValue());
      })
      .Case([&](arith::AddIOp) { return builder.CreateAdd(in(0), in(1)); })
      .Case([&](arith::SubIOp) { return builder.CreateSub(in(0), in(1)); })
      .Case([&](arith::MulIOp) { return builder.CreateMul(in(0), in(1)); })
      .Case([&](arith::AndIOp) { return builder.CreateAnd(in(0), in(1)); })
      .Case([&](arith::DivUIOp) { return builder.CreateUDiv(in(0), in(1)); })
      .Case([&](arith::RemUIOp) { return builder.CreateURem(in(0), in(1)); })
      .Case([&](arith::MinSIOp) {
        return builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, in(0), in(1));
      })
      .Case([&](arith::MaxSIOp) {
        return builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, in(0), in(1));
      })
      .Case([&](arith::SelectOp) { return builder.CreateSelect(in(0), in(1), in(2)); })
      .Case([&](arith::CmpIOp comparison) {
        using enum llvm::CmpInst::Predicate;
        constexpr std::array kPredicates = {ICMP_EQ,  ICMP_NE,  ICMP_SLT, ICMP_SLE, ICMP_SGT,
                                            ICMP_SGE, ICMP_ULT, ICMP_ULE, ICMP_UGT, ICMP_UGE};
        return builder.CreateICmp(kPredicates[static_cast<size_t>(comparison.getPredicate())],
                                  in(0), in(1));
      })
      .Case([&](lw::WorkgroupIdOp) { return emitter.platform.workgroupId(); })
      .Case([&](lw::CoordinateOp size) {
        return emitter.valueOf(size.getForm().getValue().constant(),
                               emitter.elementType(size.getType()));
      })
      .Default(nullptr);
}

Status emitOp(Emitter& emitter, mlir::Operation* op) {
  if (emitter.enter) emitter.enter(op);
  if (Value* value = scalarOf(emitter, op)) {
    emitter.scalar(op->getResult(0)) = value;
    return {};
  }
  if (!llvm::all_of(op->getResultTypes(), llvm::IsaPred<lw::TileType>) &&
      isa<scf::ForOp, scf::IfOp>(op))
    return badInput("a loop or a branch may pass on only tiles");
  Status status;
  llvm::TypeSwitch<mlir::Operation*>(op)
      .Case<lw::ShiftOp, lw::LoadOp, lw::StoreOp, lw::IotaOp, lw::ArriveOp, lw::LdsWriteOp,
            lw::LdsReadOp, lw::ZerosOp, lw::MapOp, lw::MaskOp, lw::SliceOp, lw::ExpandOp,
            lw::CollapseOp, lw::MmaOp, lw::DecodeOp, lw::GatherOp, lw::AlertOp, lw::ReduceOp,
            lw::BroadcastOp, lw::RelabelOp, lw::UniformOp, lw::AnyOp, lw::LdsMmaOp,
            lw::AwaitProductsOp, lw::TakeSlotOp, lw::FreeSlotOp>(
          [&](auto known) { emit(emitter, known); })
      .Case<lw::LdsBufferOp, lw::LdsCopyOp, lw::ConvertLayoutOp, lw::LoaderOp, lw::TensorCopyOp,
            scf::ForOp, scf::IfOp>([&](auto known) { status = emit(emitter, known); })
      .Case([&](lw::BarrierOp) {
        if (op->hasAttr(lw::kPublishes)) publishToProducts(emitter);
        emitter.platform.barrier();
      })
      .Case([&](lw::AwaitCopiesOp wait) {
        emitter.platform.awaitCopies(static_cast<int>(wait.getPending()));
      })
      .Default([&](mlir::Operation*) {
        status = badInput("no code for {}", op->getName().getStringRef().str());
      });
  return status;
}

}  // namespace

Status emitBlock(Emitter& emitter, mlir::Block& block) {
  for (mlir::Operation& op : block.without_terminator()) LW_TRY(emitOp(emitter, &op));
  return {};
}

}  // namespace lanewise
