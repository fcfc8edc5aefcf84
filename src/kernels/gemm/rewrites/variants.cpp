#include "kernels/gemm/rewrites/variants.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

namespace lanewise::gemm {
namespace {

constexpr int64_t kAlignment = 16;

PendingKernel withoutProduct(const PendingKernel& kernel) {
  PendingKernel empty = kernel.copy("_empty");
  makeElementwise(empty.contraction(), [](mlir::ImplicitLocOpBuilder& builder, mlir::Type type) {
    return mlir::arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  });
  return empty;
}

/// Right for all sizes, and quick to compile, but slow.
PendingKernel assumingNothing(PendingKernel kernel) {
  kernel.constraints = {};
  kernel.constraints[Field::AddressBits] = 64;
  kernel.constraints[Field::VectorBytes] = 1;
  setExpected(kernel.contraction(), {kernel.problem().expected.batch, 64, 64, 64});
  return kernel;
}

Specialisation withMultiples(const PendingKernel& kernel, const std::set<int>& sizes,
                             int64_t factor) {
  Specialisation aligned{kernel.copy("")};
  aligned.condition = aligned.kernel.assumeMultiples(sizes, factor);
  return aligned;
}

/// The mildest assumption about multiples that gives the widest accesses, if any helps.
std::optional<Specialisation> withAlignedRows(const PendingKernel& kernel, const Target& target) {
  const auto widths = [&](const std::set<int>& sizes, int64_t factor) {
    Specialisation trial = withMultiples(kernel, sizes, factor);
    const Problem problem = trial.kernel.problem();
    trial.kernel.function.erase();
    const Facts facts(problem, target, 16);
    return std::array{facts.operands.m.span, facts.operands.n.span, facts.result.span};
  };
  std::set<int> sizes;
  const int count = static_cast<int>(kernel.sizes.size());
  for (int size = 0; size < count; ++size) sizes.insert(size);
  const auto widest = widths(sizes, kAlignment);
  if (widest == widths({}, 1)) return std::nullopt;
  for (int size = 0; size < count; ++size) {
    sizes.erase(size);
    if (widths(sizes, kAlignment) != widest) sizes.insert(size);
  }
  int64_t factor = kAlignment;
  while (widths(sizes, factor / 2) == widest) factor /= 2;
  return withMultiples(kernel, sizes, factor);
}

/// Tuning results of format 1 may be stored for these classes of sizes: up to 16 rows, up to 16
/// columns, up to 128 rows, and the rest. Each is scheduled for its largest extent.
void addTunedClasses(const Specialisation& usual, bool byRows, std::vector<Specialisation>& all) {
  const Problem problem = usual.kernel.problem();
  SizeBox rest;
  const auto add = [&](const SizeBox& box, const std::string& suffix) {
    return all
        .emplace_back(usual.kernel.copy(suffix), usual.condition, "", Specialisation::Use::IfTuned,
                      box)
        .kernel.contraction();
  };
  for (const auto& [axis, most] : {std::pair(Axis::M, 16), {Axis::N, 16}, {Axis::M, 128}}) {
    if (!byRows || problem.extents[axis].constant()) continue;
    SizeBox box = rest;
    box[axis].most = most;
    rest[axis].least = most + 1;
    PerAxis<int64_t> expected = problem.expected;
    expected[axis] = most;
    setExpected(add(box, fmt::format("_{}{}", nameOf(axis), most)), expected);
  }
  add(rest, "_tuned");
}

}  // namespace

std::vector<Specialisation> specialise(const PendingKernel& kernel, const Target& target) {
  const Problem problem = kernel.problem();
  if (problem.extents.batch == 0 || problem.extents.m == 0 || problem.extents.n == 0) return {};
  if (problem.multiplies() && problem.extents.k == 0)
    return specialise(withoutProduct(kernel), target);
  if (!kernel.isDynamic()) return {{kernel}};

  std::vector<Specialisation> all;
  const auto add = [&](const Specialisation& from, std::string_view suffix,
                       std::string purpose) -> Specialisation& {
    return all.emplace_back(from.kernel.copy(suffix), from.condition, std::move(purpose));
  };
  if (problem.multiplies() && !problem.extents.k.constant()) {
    all.push_back({assumingNothing(withoutProduct(kernel)),
                   equal(kernel.hostValue(problem.extents.k), 0), "k = 0"});
  }

  const Specialisation plain{kernel};
  const std::optional<Specialisation> aligned = withAlignedRows(kernel, target);
  const Specialisation& usual = aligned ? *aligned : plain;
  const bool divides = problem.multiplies() && llvm::any_of(kAxes, [&](Axis axis) {
                         return !problem.extents[axis].constant();
                       });
  const Specialisation::Use use =
      divides ? Specialisation::Use::Divided : Specialisation::Use::Once;
  if (divides) {
    const Facts facts(problem, target, 16);
    addTunedClasses(usual,
                    !facts.operands.m.gathered && !facts.operands.n.gathered &&
                        !kernel.constraints[Field::TileM],
                    all);
  }
  add(usual, "", divides ? "" : "other sizes").use = use;
  if (aligned && divides)
    add(plain, "_unaligned_tuned", "unaligned rows").use = Specialisation::Use::IfTuned;
  if (aligned) {
    Specialisation& unaligned = add(plain, "_unaligned", "unaligned rows");
    unaligned.use = use;
    unaligned.isFallback = true;
  }
  if (problem.multiplies() && kernel.constraints[Field::AddressBits] != 64) {
    add(plain, "_far", "offsets past 2 GiB").kernel.constraints[Field::AddressBits] = 64;
  }
  all.push_back({assumingNothing(kernel.copy("_any")), 1, "any sizes, however short the rows"});
  return all;
}

}  // namespace lanewise::gemm
