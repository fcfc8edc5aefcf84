#include "frontend/fuse/storage.h"

#include "dialect/dialect.h"

namespace lanewise::frontend {

using Kind = KernelArgument::Kind;

void shareScratch(Program& program) {
  std::map<int, size_t> lastUse;
  for (const auto [launch, kernel] : llvm::enumerate(program.kernels)) {
    for (const KernelArgument& argument : kernel.buffers) {
      if (argument.kind == Kind::Scratch) lastUse[argument.index] = launch;
    }
  }
  std::vector<Scratch> buffers;
  std::vector<size_t> busyUntil;
  std::map<int, int> assigned;
  for (auto [launch, kernel] : llvm::enumerate(program.kernels)) {
    for (KernelArgument& argument : kernel.buffers) {
      if (argument.kind != Kind::Scratch) continue;
      if (!assigned.contains(argument.index)) {
        // Taking the larger of two dynamic sizes, again and again, would make a long expression.
        const Expr& bytes = program.scratch[argument.index].bytes;
        size_t free = 0;
        while (free < buffers.size() &&
               (busyUntil[free] >= launch ||
                !(buffers[free].bytes == bytes || max(buffers[free].bytes, bytes).asConstant()))) {
          ++free;
        }
        if (free == buffers.size()) {
          buffers.push_back({fmt::format("intermediate{}", free), bytes});
          busyUntil.emplace_back();
        }
        if (bytes.asConstant()) buffers[free].bytes = max(buffers[free].bytes, bytes);
        busyUntil[free] = lastUse.at(argument.index);
        assigned[argument.index] = free;
      }
      argument.index = assigned.at(argument.index);
    }
  }
  program.scratch = std::move(buffers);
}

void markAliases(Program& program) {
  // With one result, which the last kernel writes, nothing can read the argument too late.
  if (program.interface.results.size() != 1 || program.kernels.empty()) return;
  TensorSpec& result = program.interface.results[0];
  KernelCall& kernel = program.kernels.back();
  // A phase of a convolution writes its part while later ones have yet to read.
  if (llvm::any_of(llvm::drop_end(program.kernels), [](const KernelCall& earlier) {
        return llvm::is_contained(earlier.buffers, KernelArgument::result(0));
      }))
    return;
  // Several waves or workgroups may read a row that one of them writes.
  if (!lw::contractionOf(kernel.function)) return;
  mlir::Operation* write = nullptr;
  kernel.function.walk([&](lw::WriteOp op) { write = op; });
  for (const auto [buffer, argument] : llvm::zip(kernel.function.getArguments(), kernel.buffers)) {
    if (argument.kind != Kind::Argument) continue;
    const TensorSpec& input = program.interface.arguments[argument.index];
    const bool readsWhereItWrites = llvm::all_of(buffer.getUsers(), [&](mlir::Operation* read) {
      return isa<lw::ReadOp>(read) && read->getBlock() == write->getBlock() &&
             read->getAttr("access") == write->getAttr("access");
    });
    if (readsWhereItWrites && input.type == result.type && input.shape == result.shape) {
      result.mayAlias = argument.index;
      return;
    }
  }
}

}  // namespace lanewise::frontend
