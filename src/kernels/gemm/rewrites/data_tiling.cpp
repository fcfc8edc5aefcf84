#include "kernels/gemm/rewrites/data_tiling.h"

#include "dialect/directives.h"
#include "dialect/rows.h"
#include "kernels/gemm/quantised/packed_codes.h"
#include "kernels/gemm/quantised/prepare_lhs.h"
#include "kernels/gemm/rewrites/pack_kernels.h"
#include "kernels/gemm/rewrites/packed_operand.h"
#include "kernels/gemm/rewrites/packed_scheduler.h"
#include "kernels/gemm/rewrites/variants.h"
#include "kernels/gemm/scheduling/packing.h"
#include "kernels/views.h"
#include "schedule/tuning_store.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// Packing on every call must save this share of the time, since both figures are estimates.
constexpr double kWorthPacking = 0.15;
/// What it saves by widening is arithmetic, which is estimated more surely than narrow loads are.
constexpr double kWorthWidening = 0.03;
/// Packed weights get a schedule of their own only if it is estimated to save this share. Under the
/// plain weights' schedule they make the same accesses to fewer cache lines, and lose little if
/// anything.
constexpr double kWorthChanging = 0.06;

/// An operand whose one large buffer nothing else reads, so that it can be stored in any order.
struct Weights {
  Axis rows;
  lw::ReadOp read;
  size_t readIndex;  ///< Among the operand's reads.
  KernelArgument source;
  DenseOperand dense;
  bool areCodes = false;  ///< Whether they are decoded, or have scales, which are packed with them.
  bool inPairs = false;   ///< Whether each word's nibbles are put in the order of pairs.
  bool isHalved = false;  ///< As in `PackedLayout`.
};

/// Follows a layout's tile in its description.
constexpr llvm::StringLiteral kHalved = ", halved";

class DataTiler {
 public:
  DataTiler(Bundle& bundle, const Target& target, const Options& options,
            std::span<const KernelArgument> passed)
      : bundle_(bundle), options_(options), target_(target), passed_(passed) {}

  Status add(PendingKernel kernel) {
    if (hasViews(kernel.contraction())) {
      if (options_.dataTiling == DataTiling::Rhs || options_.dataTiling == DataTiling::All)
        kernel.notes.emplace_back("nothing is packed, as a table says where an operand lies");
      kernels_.push_back(kernel);
      return {};
    }
    std::optional<PendingKernel> unpacker;
    const Problem problem = kernel.problem();
    const bool seeksMatch = problem.multiplies() && options_.packedLike && !matched_;
    if (seeksMatch) LW_TRY(packLike(kernel, *options_.packedLike));
    const bool isPacked = seeksMatch && matched_;
    // Weights are packed for a product that has a launch to itself.
    if (kernel.contraction().getEpilogue().getNumArguments() == 1 && !isPacked) {
      if (options_.dataTiling == DataTiling::All) unpacker = LW_TRY(packAll(kernel));
      if (options_.dataTiling == DataTiling::Rhs) LW_TRY(packRhs(kernel));
      if (options_.dataTiling == DataTiling::Auto) LW_TRY(packWhereItPays(kernel));
    }
    if (options_.dataTiling != DataTiling::Off) {
      if (auto preparer = prepareLhs(kernel, target_, bundle_.variants.front().scratch))
        kernels_.push_back(*preparer);
    }
    kernels_.push_back(kernel);
    if (unpacker) kernels_.push_back(*unpacker);
    return {};
  }

  Result<std::vector<PendingKernel>> finish() {
    if (options_.packedLike && !matched_) {
      return badInput(
          "no contraction takes weights of type {} and shape {} that can be stored as the packed "
          "ones are",
          nameOf(options_.packedLike->type), fmt::join(options_.packedLike->shape, "x"));
    }
    return std::move(kernels_);
  }

 private:
  [[nodiscard]] std::optional<Weights> weightsOf(const PendingKernel& kernel, Axis rows,
                                                 KernelArgument::Kind kind) const {
    const Problem problem = kernel.problem();
    const Transfer* main = Facts(problem, target_, 16).operands[rows].main;
    if (!main) return std::nullopt;
    const size_t index = main - problem.operand(rows).reads.data();
    mlir::Region& region = prologueOf(kernel.contraction(), rows);
    lw::ReadOp read =
        *std::next(region.getOps<lw::ReadOp>().begin(), static_cast<ptrdiff_t>(index));
    const std::optional<KernelArgument> source = soleSourceOf(kernel, read);
    const std::optional<DenseOperand> dense = DenseOperand::of(*main, problem.extents, rows);
    if (!source || source->kind != kind || !dense) return std::nullopt;
    const Operand& operand = problem.operand(rows);
    const auto usable = usableInstructions(problem, target_, kernel.constraints);
    return Weights{rows,
                   read,
                   index,
                   *source,
                   *dense,
                   operand.scale || (operand.codes && operand.codes->decodedTo),
                   !usable.empty() &&
                       wantsPairs(operand, usable[0].first->operandFor(rows, usable[0].second).type,
                                  *target_.architecture)};
  }

  /// The buffer, if nothing else reads it.
  [[nodiscard]] std::optional<KernelArgument> soleSourceOf(const PendingKernel& kernel,
                                                           lw::ReadOp read) const {
    const KernelArgument& source =
        kernel.buffers[cast<mlir::BlockArgument>(read.getBuffer()).getArgNumber()];
    const bool isSole = read.getBuffer().hasOneUse() && llvm::count(passed_, source) == 1 &&
                        llvm::count(kernel.buffers, source) == 1;
    return isSole ? std::optional(source) : std::nullopt;
  }

  static TileLayout tileOf(const Candidate& choice, const Weights& weights) {
    const TileLayout tile = packedTileOf(choice, weights.rows, weights.dense.run());
    return weights.inPairs ? inPairs(tile) : tile;
  }

  static constexpr std::array kTile = {Field::TileM, Field::TileN, Field::TileK};

  static Problem withPacked(Problem problem, const Weights& weights, const TileLayout& tile) {
    Operand& operand = problem.operand(weights.rows);
    operand.reads[weights.readIndex].access = weights.dense.packedAccess(tile);
    if (weights.inPairs) operand.codes->areInOrder = false;
    return problem;
  }

  [[nodiscard]] bool mayBeTuned() const {
    return options_.constraints == Constraints() && hasTuningResults(target_.chip->name);
  }

  /// The instruction and tile of a layout for which a tuning result is stored. It is kept even if
  /// another ranks better now, since the result would no longer apply.
  [[nodiscard]] std::optional<Candidate> tunedLayout(const PendingKernel& kernel,
                                                     const Weights& weights) const {
    if (!mayBeTuned()) return std::nullopt;
    std::vector<std::pair<Problem, Constraints>> variants;
    for (const Specialisation& special : specialise(kernel, target_))
      variants.emplace_back(special.kernel.problem(), special.kernel.constraints);
    for (const auto& [instruction, swapped] :
         usableInstructions(kernel.problem(), target_, kernel.constraints)) {
      Candidate choice{{.instruction = instruction->mnemonic, .swapOperands = swapped},
                       {.instruction = instruction}};
      const int rows = (weights.rows == Axis::M) != swapped ? instruction->m() : instruction->n();
      for (int count = 1; count <= 128; ++count) {
        if (count / powerOfTwoFactor(count) > 7) continue;
        choice.schedule.tile[weights.rows] = count * rows;
        const TileLayout tile = tileOf(choice, weights);
        for (const auto& [problem, constraints] : variants) {
          if (problem.multiplies() && tunedKey(withPacked(problem, weights, tile),
                                               fixing(constraints, choice.schedule), *target_.chip))
            return choice;
        }
      }
    }
    return std::nullopt;
  }

  /// The packed problem with the plain one's schedule. A dynamic one has no single schedule.
  [[nodiscard]] std::optional<Candidate> underPlainSchedule(const PendingKernel& kernel,
                                                            const Problem& plain,
                                                            const Weights& weights) const {
    if (kernel.isDynamic() || weights.areCodes) return std::nullopt;
    const auto usual = scheduler_.bestFor(plain, kernel.constraints);
    if (!usual) return std::nullopt;
    const TileLayout tile = tileOf(*usual, weights);
    return candidateFor(withPacked(plain, weights, tile), target_, usual->schedule.text());
  }

  /// Stores the weights in the layout that suits the kernel best.
  Status storeBest(PendingKernel& kernel, Weights weights) {
    prepareCodes(kernel, weights);
    if (const std::optional<Candidate> tuned = tunedLayout(kernel, weights)) {
      storeFor(kernel, weights, *tuned);
      return {};
    }
    const Problem plain = kernel.problem();
    TileLayout any =
        LW_TRY(scheduler_.standIn(plain, kernel.constraints, weights.rows, weights.dense.run()));
    if (weights.inPairs) any = inPairs(any);
    // Only the instruction and the tile's rows are kept, and codes have many more pipelines to try.
    Candidate choice =
        LW_TRY(scheduler_.bestFor(withPacked(plain, weights, any), kernel.constraints,
                                  weights.areCodes ? Effort::Quick : Effort::Full));
    const std::optional<Candidate> same = underPlainSchedule(kernel, plain, weights);
    if (same && choice.estimate.seconds > (1 - kWorthChanging) * same->estimate.seconds)
      kernel.preferred = choice = *same;
    storeFor(kernel, weights, choice);
    return {};
  }

  /// What is done to quantised weights whatever their tile is.
  void prepareCodes(PendingKernel& kernel, Weights& weights, bool mayHalve = true) {
    if (!weights.areCodes) return;
    const bool isConstant = weights.source.kind == KernelArgument::Kind::Constant;
    if (mayHalve &&
        (isConstant || bundle_.arguments[weights.source.index].type == ElementType::F8E4M3FN))
      weights.isHalved = readHalved(kernel, weights.rows) != nullptr;
    const PerAxis<Polynomial> extents = kernel.contraction().getExtents().getValue();
    for (auto read : prologueOf(kernel.contraction(), weights.rows).getOps<lw::ReadOp>()) {
      const std::optional<KernelArgument> source = soleSourceOf(kernel, read);
      if (read == weights.read || !source || source->kind != weights.source.kind) continue;
      const std::optional<GroupValues> values = GroupValues::of(
          {read.getAccess().getValue(), *elementTypeOf(read.getType())}, extents, weights.rows);
      if (!values) continue;
      storeAs({weights.rows, read, 0, *source, values->dense}, values->tile,
              values->packedAccess());
      read->removeAttr(lw::kValues);
    }
  }

  void storeAs(Weights weights, const TileLayout& tile, const Access& access) {
    weights.read.setAccessAttr(lw::AccessAttr::get(weights.read.getContext(), access));
    if (weights.source.kind == KernelArgument::Kind::Argument) {
      bundle_.arguments[weights.source.index].packed = layoutFor(weights, tile);
      return;
    }
    std::string& bytes = bundle_.constants[weights.source.index].data;
    bytes = weights.dense.pack(tile, bytes);
    if (weights.isHalved) std::ranges::transform(bytes, bytes.begin(), halvedFp8);
  }

  void store(PendingKernel& kernel, const Weights& weights, const TileLayout& tile) {
    storeAs(weights, tile, weights.dense.packedAccess(tile));
    kernel.notes.push_back(
        fmt::format("the {} is stored packed as {}", nameOfOperand(weights.rows), tile.text()));
  }

  void storeFor(PendingKernel& kernel, const Weights& weights, const Candidate& choice) {
    store(kernel, weights, tileOf(choice, weights));
    kernel.constraints = fixing(kernel.constraints, choice.schedule);
  }

  [[nodiscard]] PackedLayout layoutFor(const Weights& weights, const TileLayout& tile) const {
    const TensorSpec& argument = bundle_.arguments[weights.source.index];
    std::vector<int64_t> shape;
    shape.reserve(argument.shape.size());
    for (const Expr& extent : argument.shape) shape.push_back(extent.asConstant().value());
    PackedLayout layout = weights.areCodes ? weights.dense.layoutOfCodes(tile, shape, argument.type)
                                           : weights.dense.packedLayout(tile, shape);
    layout.type = argument.type;
    layout.isHalved = weights.isHalved;
    if (weights.isHalved) layout.description += kHalved;
    return layout;
  }

  Status packLike(PendingKernel& kernel, const PackedLayout& stored) {
    const TileLayout tile =
        LW_TRY(TileLayout::parse(llvm::StringRef(stored.description).split(kHalved).first));
    const Axis rows = tile.extent(Axis::M) > 1 ? Axis::M : Axis::N;
    if (!isPackingOf(tile, rows))
      return badInput("'{}' is not a packed layout", stored.description);
    std::optional<Weights> weights = weightsOf(kernel, rows, KernelArgument::Kind::Argument);
    if (!weights) return {};
    weights->areCodes = stored.version > 1;
    weights->isHalved = stored.isHalved;
    if (layoutFor(*weights, tile) != stored) return {};
    prepareCodes(kernel, *weights, stored.isHalved);
    if (weights->isHalved != stored.isHalved) return {};
    matched_ = true;
    store(kernel, *weights, tile);

    // Any instruction gives the right answer, but only those it was made for read it in wide runs.
    std::optional<Candidate> best;
    for (const auto& [instruction, swapped] :
         usableInstructions(kernel.problem(), target_, kernel.constraints)) {
      const TileLayout own =
          packedOperand(*instruction, swapped, rows, tile.extent(rows), weights->dense.run());
      if (own != tile && !(weights->areCodes && inPairs(own) == tile)) continue;
      const Constraints constraints = fixing(
          kernel.constraints, {.instruction = instruction->mnemonic, .swapOperands = swapped});
      const auto found = scheduler_.bestFor(kernel.problem(), constraints);
      if (found && (!best || found->estimate.seconds < best->estimate.seconds)) best = *found;
    }
    if (best) kernel.constraints = fixing(kernel.constraints, best->schedule);
    return {};
  }

  void packOnDevice(PendingKernel& kernel, Axis rows, const Candidate& choice) {
    const TileLayout tile = packedTileOf(choice, rows, packedRunOf(kernel.problem(), rows));
    const PerAxis<Polynomial> padded =
        roundExtents(kernel, {1, tile.extent(Axis::M), tile.extent(Axis::N), tile.extent(Axis::K)});
    kernels_.push_back(packOperand(kernel, rows, tile, padded, bundle_.variants.front().scratch));
    kernel.constraints = fixing(kernel.constraints, choice.schedule);
  }

  Status packRhs(PendingKernel& kernel) {
    for (const auto kind : {KernelArgument::Kind::Argument, KernelArgument::Kind::Constant}) {
      if (const std::optional<Weights> weights = weightsOf(kernel, Axis::N, kind)) {
        return storeBest(kernel, *weights);
      }
    }
    const Operand rhs = kernel.problem().operand(Axis::N);
    if (rhs.scale || (rhs.codes && rhs.codes->decodedTo)) {
      kernel.notes.emplace_back(
          "the rhs is not packed, as its codes are not a dense argument of static size that "
          "nothing else reads");
      return {};
    }
    packOnDevice(
        kernel, Axis::N,
        LW_TRY(scheduler_.choosePacked(kernel.problem(), kernel.constraints, std::array{Axis::N})));
    kernel.notes.emplace_back(
        "the rhs is packed in each call, as it is not a dense argument of static size that nothing "
        "else reads");
    return {};
  }

  Result<PendingKernel> packAll(PendingKernel& kernel) {
    const Candidate choice =
        LW_TRY(scheduler_.choosePacked(kernel.problem(), kernel.constraints, kRowAxes));
    const Problem problem = kernel.problem();
    PerAxis<TileLayout> tiles;
    PerAxis<int> multiples = choice.schedule.tile;
    for (const Axis rows : kRowAxes) {
      tiles[rows] = packedTileOf(choice, rows, packedRunOf(problem, rows));
      multiples.k = std::lcm(multiples.k, tiles[rows].extent(Axis::K));
    }
    const PerAxis<Polynomial> padded = roundExtents(kernel, multiples);
    std::vector<Scratch>& scratch = bundle_.variants.front().scratch;
    for (const Axis rows : kRowAxes)
      kernels_.push_back(packOperand(kernel, rows, tiles[rows], padded, scratch));
    kernel.constraints = fixing(kernel.constraints, choice.schedule, kTile);
    return packResult(
        kernel,
        packedResult(*choice.plan.instruction, choice.schedule.swapOperands, choice.schedule.tile),
        padded, scratch);
  }

  Status packWhereItPays(PendingKernel& kernel) {
    if (kernel.constraints != Constraints()) return {};
    for (const Axis rows : {Axis::N, Axis::M}) {
      if (const std::optional<Weights> weights =
              weightsOf(kernel, rows, KernelArgument::Kind::Constant)) {
        return storeBest(kernel, *weights);
      }
    }
    const Problem problem = kernel.problem();
    if (!kernel.contraction().getLhs().getOps<lw::FoldOp>().empty()) return {};
    if (kernel.isDynamic() || rememberedSchedule(tuningKey(problem, {}, *target_.chip))) return {};
    return packInEachCall(kernel, problem);
  }

  /// That can pay only for an operand that loads badly as it is, or is widened again for each tile.
  Status packInEachCall(PendingKernel& kernel, const Problem& problem) {
    const Facts facts(problem, target_, 16);
    const auto usable = usableInstructions(problem, target_, {});
    if (usable.empty()) return {};
    const ElementType taken = usable.front().first->lhs().type;
    std::vector<Axis> axes, widened;
    Problem ready = problem;
    double packing = 0;
    for (const Axis rows : kRowAxes) {
      const TensorOrder& traffic = facts.operands[rows];
      const Operand& operand = problem.operand(rows);
      const bool widens =
          bitsOf(operand.type) == 8 && bitsOf(taken) == 16 && operand.arithmetic == 0;
      if (operand.scale || bitsOf(operand.type) == 4) continue;
      if (!traffic.main || !DenseOperand::of(*traffic.main, problem.extents, rows) ||
          (traffic.span * traffic.mainBytesPerPoint > 4 && !widens))
        continue;
      axes.push_back(rows);
      if (widens) {
        widened.push_back(rows);
        ready.operand(rows).type = taken;
      }
      const double points =
          static_cast<double>(problem.expected.batch) * problem.expected[rows] * problem.expected.k;
      packing += 2 * target_.chip->launchSeconds +
                 points * (traffic.bytesPerPoint + bitsOf(widens ? taken : operand.type) / 8.0) /
                     target_.chip->memoryBytesPerSecond;
    }
    if (axes.empty()) return {};
    const double plain = LW_TRY(scheduler_.bestFor(problem, {})).estimate.seconds;
    const Candidate choice = LW_TRY(scheduler_.choosePacked(ready, {}, axes));
    const double worth = widened == axes ? kWorthWidening : kWorthPacking;
    if (choice.estimate.seconds + packing > plain * (1 - worth)) return {};
    for (const Axis rows : widened) widenOperand(kernel, rows, taken);
    for (const Axis rows : axes) packOnDevice(kernel, rows, choice);
    return {};
  }

  Bundle& bundle_;
  const Options& options_;
  const Target& target_;
  std::span<const KernelArgument> passed_;
  std::vector<PendingKernel> kernels_;
  bool matched_ = false;
  PackedScheduler scheduler_{target_};
};

}  // namespace

Result<std::vector<PendingKernel>> applyDataTiling(std::vector<PendingKernel> kernels,
                                                   std::span<const KernelArgument> passed,
                                                   Bundle& bundle, const Target& target,
                                                   const Options& options) {
  DataTiler tiler(bundle, target, options, passed);
  for (PendingKernel& kernel : kernels) LW_TRY(tiler.add(std::move(kernel)));
  return tiler.finish();
}

}  // namespace lanewise::gemm
