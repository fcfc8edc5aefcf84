#include <fmt/ranges.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <set>

#include "emulator/isa.h"
#include "emulator/ptx/decoder.h"
#include "emulator/ptx/warp.h"
#include "emulator/tensor_map.h"

namespace lanewise::emulator {
namespace ptx {
namespace {

// The limits of CUDA, from compute capability 8.0 to 9.0.
constexpr std::array<uint32_t, 3> kLargestGrid = {0x7fffffff, 65535, 65535};
constexpr uint32_t kDeepestBlock = 64;
constexpr uint64_t kMostStaticSharedBytes = 48 << 10, kMostLocalBytes = 512 << 10;
constexpr uint64_t kMostParameterBytes = 32764;

// Ours: every warp holds a copy.
constexpr uint32_t kMostSlots = 1 << 18;

Status checkTarget(const Syntax& syntax, const Architecture& architecture) {
  int own = 0;
  (void)llvm::StringRef(architecture.name).drop_front(3).consumeInteger(10, own);
  const bool isForHopperAlone = syntax.isSpecific && syntax.target == 90;
  if (isForHopperAlone ? own == 90 : syntax.target <= own) return {};
  return errorAt(syntax.targetPosition,
                 fmt::format("this PTX is for sm_{}{}, which {} cannot run", syntax.target,
                             isForHopperAlone ? "a" : "", architecture.name));
}

/// Without `.maxnreg`, `ptxas` takes the most registers with which the blocks still fit.
int startingRegisters(const Entry& entry) {
  constexpr double kRegistersPerUnit = 65536, kMostPerThread = 256;
  if (entry.mostRegisters) return static_cast<int>(llvm::alignTo(*entry.mostRegisters, 8));
  const auto block = entry.requiredBlock ? entry.requiredBlock : entry.largestBlock;
  if (!block) return 0;
  const double threads = 1.0 * (*block)[0] * (*block)[1] * (*block)[2] * entry.leastBlocksPerUnit;
  return static_cast<int>(std::min(kRegistersPerUnit / std::max(threads, 1.0), kMostPerThread)) /
         8 * 8;
}

void addNames(const std::vector<Operand>& operands, std::set<std::string_view>& names) {
  for (const Operand& operand : operands) {
    names.insert(operand.name);
    addNames(operand.parts, names);
  }
}

/// Ranks instructions in reverse post-order, so both sides of a branch come before the place where
/// they meet, wherever the compiler has put them. Trying the later successor first ranks a loop's
/// exit after its body.
void rankInstructions(Kernel& kernel) {
  const int count = static_cast<int>(kernel.instructions.size());
  std::vector<bool> seen(count);
  std::vector<int> stack = {0};
  seen[0] = true;
  for (int rank = count; !stack.empty();) {
    const int at = stack.back();
    const InstructionInfo& info = kernel.info.instructions[at];
    const Instruction& instruction = kernel.instructions[at];
    const bool jumps = info.branchTarget >= 0 || !instruction.targets.empty() || instruction.leaves;
    int next = -1;
    const auto consider = [&](int successor) {
      if (successor > next && !seen[successor]) next = successor;
    };
    consider(info.branchTarget);
    std::ranges::for_each(instruction.targets, consider);
    if (instruction.guard || !jumps) consider(at + 1);
    if (next < 0) {
      kernel.instructions[at].rank = --rank;
      stack.pop_back();
    } else {
      seen[next] = true;
      stack.push_back(next);
    }
  }
}

class PtxDispatch final : public Dispatch {
 public:
  PtxDispatch(const Kernel& kernel, std::span<const std::byte> arguments)
      : kernel_(kernel), arguments_(arguments.begin(), arguments.end()) {}

  [[nodiscard]] std::unique_ptr<Wave> makeWave(Workgroup& workgroup, int index) const override {
    return std::make_unique<Warp>(workgroup, index, kernel_, arguments_);
  }

 private:
  const Kernel& kernel_;
  std::vector<std::byte> arguments_;
};

class PtxProgram final : public Program {
 public:
  PtxProgram(std::shared_ptr<const Module> module, const Entry& entry, Kernel kernel)
      : module_(std::move(module)),
        entry_(entry),
        kernel_(std::make_shared<Kernel>(std::move(kernel))) {}

  [[nodiscard]] std::shared_ptr<const KernelInfo> info() const override {
    return {kernel_, &kernel_->info};
  }

  [[nodiscard]] Result<std::unique_ptr<Dispatch>> dispatch(
      const LaunchGeometry& geometry, std::span<const std::byte> arguments) const override {
    if (entry_.requiredBlock && geometry.block != *entry_.requiredBlock) {
      return badInput("'{}' needs a block of {} threads, not {}", entry_.name,
                      fmt::join(*entry_.requiredBlock, "x"), fmt::join(geometry.block, "x"));
    }
    if (geometry.block[2] > kDeepestBlock) {
      return badInput("CUDA allows a block at most {} threads in z", kDeepestBlock);
    }
    if (!std::ranges::equal(geometry.grid, kLargestGrid, std::less_equal())) {
      return badInput("a grid of {} blocks is past CUDA's limit of {}",
                      fmt::join(geometry.grid, "x"), fmt::join(kLargestGrid, "x"));
    }
    return std::make_unique<PtxDispatch>(*kernel_, arguments);
  }

 private:
  std::shared_ptr<const Module> module_;
  const Entry& entry_;
  std::shared_ptr<const Kernel> kernel_;
};

class PtxModule final : public Module, public std::enable_shared_from_this<PtxModule> {
 public:
  PtxModule(std::span<const std::byte> image, GlobalMemory& memory)
      : text_(reinterpret_cast<const char*>(image.data()), image.size()), memory_(memory) {}

  Status load(const Architecture& architecture) {
    syntax_ = LW_TRY(parse(text_));
    return checkTarget(syntax_, architecture);
  }

  [[nodiscard]] std::vector<std::string> kernelNames() const override {
    std::vector<std::string> names;
    names.reserve(syntax_.entries.size());
    for (const Entry& entry : syntax_.entries) names.emplace_back(entry.name);
    return names;
  }

  Result<std::unique_ptr<Program>> decode(std::string_view name) override {
    const Entry& entry = *std::ranges::find(syntax_.entries, name, &Entry::name);
    Kernel kernel{.info = {.name = std::string(name), .waveSize = kWarpSize}};
    if (const auto& block = entry.largestBlock) {
      kernel.info.maxWorkgroupSize =
          std::min(1024.0, 1.0 * (*block)[0] * (*block)[1] * (*block)[2]);
    }
    kernel.startingRegisters = startingRegisters(entry);
    kernel.declaresRegisters = entry.mostRegisters.has_value();
    Names names(entry, LW_TRY(placeVariables(entry, kernel.info)), kernel);
    for (const Statement& statement : entry.statements) {
      InstructionInfo& info = kernel.info.instructions.emplace_back();
      info.index = static_cast<int>(kernel.instructions.size());
      info.source = sourceOf(statement.source);
      kernel.info.prints |=
          statement.opcode == "call" && llvm::StringRef(statement.text).contains("vprintf");
      kernel.instructions.push_back(LW_TRY(Decoder(statement, names, syntax_, info).decode()));
      kernel.needsBlock |= kernel.instructions.back().needsBlock;
      kernel.hasGroupProducts |= kernel.instructions.back().isGroupProduct;
      if (kernel.slots > kMostSlots) {
        return errorAt(
            statement.position,
            fmt::format("'{}' uses more than {} registers and constants", name, kMostSlots));
      }
    }
    rankInstructions(kernel);
    return std::make_unique<PtxProgram>(shared_from_this(), entry, std::move(kernel));
  }

 private:
  [[nodiscard]] SourcePlace sourceOf(const LineDirective& directive) const {
    const auto lineIn = [&](uint32_t file, uint32_t line) {
      const auto found = syntax_.files.find(file);
      if (found == syntax_.files.end() || line == 0) return SourceLine{};
      return SourceLine{found->second, static_cast<int>(line)};
    };
    const SourceLine own = lineIn(directive.file, directive.line);
    return {own.line == 0 ? own : lineIn(directive.callerFile, directive.callerLine), own};
  }

  /// Those that it names, its own last, so that they hide the module's.
  [[nodiscard]] std::vector<const Variable*> variablesOf(const Entry& entry) const {
    std::set<std::string_view> named;
    for (const Statement& statement : entry.statements) addNames(statement.operands, named);
    std::vector<const Variable*> variables;
    for (const auto* list : {&syntax_.variables, &entry.variables}) {
      for (const Variable& variable : *list) {
        if (named.contains(variable.name)) variables.push_back(&variable);
      }
    }
    return variables;
  }

  Result<Symbols> placeVariables(const Entry& entry, KernelInfo& info) {
    Symbols symbols;
    std::map<Space, uint64_t> used;
    const auto place = [&](const Variable& variable) {
      const uint64_t offset = llvm::alignTo(used[variable.space], variable.alignment);
      used[variable.space] = offset + variable.bytes;
      symbols[variable.name] = {variable.space, offset};
      return static_cast<uint32_t>(offset);
    };
    info.parameters.emplace();
    for (const Variable& parameter : entry.parameters) {
      // PTX has no type for a tensor map, but nothing else has its size and alignment.
      const bool isTensorMap = parameter.bytes == sizeof(TensorMap) && parameter.alignment >= 64;
      info.parameters->push_back(
          {place(parameter), parameter.bytes, parameter.isPointer, isTensorMap});
    }
    // Every `.extern .shared` array starts where the launch's dynamic bytes do.
    std::vector<const Variable*> dynamic;
    uint32_t dynamicAlignment = 1;
    for (const Variable* variable : variablesOf(entry)) {
      if (variable->space == Space::Global || variable->space == Space::Constant) {
        symbols[variable->name] = {variable->space, LW_TRY(addressOf(*variable))};
      } else if (variable->isExtern) {
        dynamic.push_back(variable);
        dynamicAlignment = std::max(dynamicAlignment, variable->alignment);
      } else {
        place(*variable);
      }
    }
    if (used[Space::Shared] > kMostStaticSharedBytes || used[Space::Local] > kMostLocalBytes ||
        used[Space::Parameter] > kMostParameterBytes) {
      return badInput("'{}' declares more memory than CUDA allows", entry.name)
          .note("the limits are {} bytes of .shared, {} of .local and {} of .param",
                kMostStaticSharedBytes, kMostLocalBytes, kMostParameterBytes);
    }
    info.staticLdsBytes = llvm::alignTo(used[Space::Shared], dynamicAlignment);
    info.scratchBytesPerLane = used[Space::Local];
    for (const Variable* array : dynamic)
      symbols[array->name] = {Space::Shared, info.staticLdsBytes};
    return symbols;
  }

  /// The module's kernels share its variables.
  Result<DeviceAddress> addressOf(const Variable& variable) {
    if (variable.isExtern) {
      return errorAt(variable.position,
                     fmt::format("'{}' is defined in another module", variable.name));
    }
    std::shared_ptr<Buffer>& buffer = buffers_[&variable];
    if (!buffer) {
      buffer = LW_TRY(memory_.provide(variable.bytes, variable.name));
      std::ranges::copy(variable.initial, buffer->contents.data());
      buffer->readOnly = variable.space == Space::Constant;
    }
    return buffer->address;
  }

  const std::string text_;
  GlobalMemory& memory_;
  Syntax syntax_;
  std::map<const Variable*, std::shared_ptr<Buffer>> buffers_;
};

}  // namespace
}  // namespace ptx

Result<std::shared_ptr<Module>> loadPtxModule(std::span<const std::byte> image,
                                              const Target& target, GlobalMemory& memory) {
  auto module = std::make_shared<ptx::PtxModule>(image, memory);
  LW_TRY(module->load(*target.architecture));
  return module;
}

Result<std::string> architectureOfPtx(std::string_view text) {
  const ptx::Syntax syntax = LW_TRY(ptx::parse(text));
  Status status;
  for (const Architecture& architecture : architectures()) {
    if (architecture.vendor != Vendor::Nvidia) continue;
    status = ptx::checkTarget(syntax, architecture);
    if (status) return std::string(architecture.name);
  }
  return tl::unexpected(status.error());
}

}  // namespace lanewise::emulator
