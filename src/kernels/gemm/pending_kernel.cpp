#include "kernels/gemm/pending_kernel.h"

#include <llvm/Support/xxhash.h>

#include "kernels/gemm/dynamic/size_grid.h"
#include "schedule/tuning_store.h"

namespace lanewise::gemm {

PendingKernel PendingKernel::copy(std::string_view suffix) const {
  PendingKernel other = *this;
  other.preferred.reset();
  other.copyFunction(suffix);
  return other;
}

bool PendingKernel::canShareWith(const PendingKernel& other) const {
  const auto preference = [](const PendingKernel& kernel) {
    return kernel.preferred ? std::optional(kernel.preferred->schedule) : std::nullopt;
  };
  return contraction().getExtents() == other.contraction().getExtents() &&
         constraints == other.constraints && multiplyAdds == other.multiplyAdds &&
         preference(*this) == preference(other) && doesSameWorkAs(other);
}

std::string tuningKey(const Problem& problem, const Constraints& constraints, const Chip& chip) {
  const std::string text = problem.text() + constraints.text();
  return fmt::format("{}-{:016x}", chip.name, llvm::xxh3_64bits(text));
}

std::string cellKey(const Problem& problem, const Constraints& constraints, const Chip& chip) {
  return tuningKey(problem, constraints, chip) + "-cell";
}

std::optional<std::string> tunedKey(Problem problem, const Constraints& constraints,
                                    const Chip& chip) {
  if (std::string key = tuningKey(problem, constraints, chip); rememberedSchedule(key)) return key;
  const SizeGrid grid(problem, {});
  for (size_t cell = 0; !grid.dimensions().empty() && cell < grid.cells(); ++cell) {
    problem.expected = grid.endOf(cell);
    if (std::string key = cellKey(problem, constraints, chip); rememberedSchedule(key)) return key;
  }
  return std::nullopt;
}

std::optional<Candidate> candidateFor(const Problem& problem, const Target& target,
                                      std::string_view schedule) {
  Constraints constraints;
  if (!constraints.set(schedule)) return std::nullopt;
  const auto ranked = rankSchedules(problem, target, constraints, 1);
  return ranked ? std::optional(ranked->front()) : std::nullopt;
}

}  // namespace lanewise::gemm
