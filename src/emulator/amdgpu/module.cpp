// From a code object to waves that are ready to run.

#include <algorithm>
#include <cstring>

#include "emulator/amdgpu/amd_wave.h"
#include "emulator/amdgpu/decode/disassembler.h"
#include "emulator/amdgpu/decode/line_table.h"
#include "emulator/amdgpu/hazards/hazards.h"
#include "emulator/amdgpu/hostcall.h"
#include "emulator/isa.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace emulator {
namespace amdgpu {
namespace {

namespace hsa = llvm::amdhsa;

constexpr uint32_t kLargestScratch = 1 << 17;  // Bytes a lane.
constexpr uint32_t kLargestArguments = 1 << 20;
constexpr uint32_t kDynamicStackBytes = 4096;
// With preloaded arguments, hardware skips a prologue that would load them.
constexpr uint64_t kPreloadPrologueBytes = 256;

bool hasProperty(const KernelSymbol& symbol, int32_t property) {
  return (symbol.descriptor.kernel_code_properties & property) != 0;
}

int preloadedDwords(const KernelSymbol& symbol) {
  return symbol.descriptor.kernarg_preload & hsa::KERNARG_PRELOAD_SPEC_LENGTH;
}

Status readDescriptor(const Target& target, const CodeObject& object, DecodedKernel& kernel) {
  const KernelSymbol& symbol = kernel.symbol;
  const hsa::kernel_descriptor_t& descriptor = symbol.descriptor;
  Dialect& dialect = kernel.dialect;
  KernelInfo& info = *kernel.info;
  dialect.family = target.architecture->family;
  dialect.hasEcc = !dialect.isRdna() && !object.requiresEccOff;
  dialect.mayReplay = !dialect.isRdna() && !object.requiresXnackOff;
  const bool isWave32 = hasProperty(symbol, hsa::KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32);
  dialect.waveSize = dialect.isRdna() && isWave32 ? 32 : 64;

  const int granules = (descriptor.compute_pgm_rsrc1 & 63) + 1;
  if (dialect.isRdna()) {
    dialect.vectorRegisters = dialect.accumulatorBase = granules * 256 / dialect.waveSize;
  } else if (dialect.family == Family::Cdna1) {
    dialect.accumulatorBase = granules * 4;
    dialect.vectorRegisters = granules * 8;
  } else {
    dialect.vectorRegisters = granules * 8;
    dialect.accumulatorBase =
        std::min<int>(((descriptor.compute_pgm_rsrc3 & 63) + 1) * 4, granules * 8);
  }

  if (descriptor.private_segment_fixed_size > kLargestScratch ||
      descriptor.kernarg_size > kLargestArguments) {
    return badInput(
        "'{}' asks for {} bytes of scratch a lane and {} of arguments; the limits are {} and {}",
        info.name, descriptor.private_segment_fixed_size, descriptor.kernarg_size, kLargestScratch,
        kLargestArguments);
  }
  if ((descriptor.compute_pgm_rsrc1 >> hsa::COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32_SHIFT & 15) !=
      0) {
    return badInput("'{}' uses a rounding mode other than to nearest, which is unsupported",
                    info.name);
  }
  const bool hasStack = hasProperty(symbol, hsa::KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK);
  info.scratchBytesPerLane =
      descriptor.private_segment_fixed_size + (hasStack ? kDynamicStackBytes : 0);
  dialect.hasScratch = info.scratchBytesPerLane > 0;
  info.waveSize = dialect.waveSize;
  info.vectorRegisters = dialect.vectorRegisters;
  info.accumulatorRegisters = dialect.vectorRegisters - dialect.accumulatorBase;
  info.scalarRegisters = symbol.scalarRegisters;
  info.staticLdsBytes = descriptor.group_segment_fixed_size;
  info.maxWorkgroupSize = symbol.maxWorkgroupSize;
  info.spansUnit = !dialect.isRdna() ||
                   (descriptor.compute_pgm_rsrc1 & hsa::COMPUTE_PGM_RSRC1_GFX10_PLUS_WGP_MODE) != 0;
  info.parameters = symbol.parameters;
  return {};
}

std::vector<SlotRange> slotsOf(const std::vector<RegisterRange>& ranges, const Dialect& dialect) {
  std::vector<SlotRange> slots;
  for (const RegisterRange range : ranges) {
    int first = range.first;
    if (range.file != RegisterFile::Scalar) first += kScalarSlots;
    if (range.file == RegisterFile::Accumulator) first += dialect.accumulatorBase;
    slots.push_back({static_cast<uint16_t>(first), range.count});
  }
  return slots;
}

bool isSkimmed(InstructionClass kind) {
  using enum InstructionClass;
  return kind == Matrix || kind == LdsRead || kind == LdsWrite || kind == LdsPermute ||
         kind == GlobalLoad || kind == GlobalStore || kind == Wait;
}

/// Code that is never reached may hold anything, so a refusal waits until a wave gets there.
Instruction refusal(InstructionInfo& info, const std::string& message) {
  info = {info.index, info.offset, info.bytes, info.text, info.mnemonic};
  return {[message](AmdWave& wave) { wave.fail(badInput("{}", message)); }, &info, info.index};
}

Instruction decode(const Disassembled& line, const Dialect& dialect, InstructionInfo& info,
                   Indexing indexing = {}) {
  if (line.text.empty()) {
    info.text = fmt::format(".long {:#010x}", line.firstWord);
    return refusal(info,
                   "the code object is corrupt: a wave reached a word that is no instruction");
  }
  const auto [text, secondText] = llvm::StringRef(line.text).split(" :: ");
  Statement statement(text, line.firstWord, dialect, info);
  Statement second(secondText, 0, dialect, info);
  info.mnemonic = statement.mnemonic;
  statement.indexing = indexing;
  Action action = secondText.empty() ? nullptr : decodeDual(statement, second);
  for (const auto decoder :
       {decodeIndexedMove, decodeControl, decodeScalarAlu, decodeCrossLane, decodeMatrix,
        decodeMemory, decodeLds, decodeScaledConversion, decodeVectorAlu}) {
    if (!action && secondText.empty()) action = decoder(statement);
  }
  if (!action) {
    return refusal(info,
                   fmt::format("the emulator does not support the instruction {}", info.mnemonic));
  }
  if (const std::string problem = statement.problem() + second.problem(); !problem.empty()) {
    return refusal(info,
                   fmt::format("the emulator does not support {} in {}", problem, info.mnemonic));
  }
  if (statement.indexIsOutOfRange) {
    return {[index = indexing.index](AmdWave& wave) {
              wave.fail(fault("an index of {} is outside the kernel's registers", index));
            },
            &info};
  }
  const bool skipped = isSkimmed(info.kind) && !statement.mayAccessScratch;
  return {std::move(action),
          &info,
          skipped ? -1 : info.index,
          slotsOf(info.reads, dialect),
          slotsOf(info.writes, dialect),
          statement.isPure,
          statement.finishesInOrder,
          llvm::is_contained(info.waits, 0)};
}

/// Only the code between `s_set_gpr_idx_on` and `s_set_gpr_idx_off` pays for indexing. So a branch,
/// which could carry the mode elsewhere, is refused there.
void applyIndexMode(const std::vector<Disassembled>& lines, DecodedKernel& kernel) {
  bool isOn = false;
  for (InstructionInfo& info : kernel.info->instructions) {
    Instruction& instruction = kernel.instructions[info.index];
    if (info.mnemonic == "s_set_gpr_idx_on") isOn = true;
    if (info.mnemonic == "s_set_gpr_idx_off") isOn = false;
    if (isOn && info.kind == InstructionClass::Branch) {
      instruction = refusal(info, "the emulator does not support a branch under s_set_gpr_idx_on");
    } else if (isOn && info.mnemonic.starts_with("v_")) {
      makeIndexable(instruction, [line = lines[info.index], dialect = kernel.dialect](
                                     Indexing indexing, InstructionInfo& indexedInfo) {
        return decode(line, dialect, indexedInfo, indexing);
      });
      info.reads.push_back({RegisterFile::Scalar, kM0});
    }
  }
}

void decodeAll(const std::vector<Disassembled>& lines, DecodedKernel& kernel) {
  std::vector<InstructionInfo>& infos = kernel.info->instructions;
  for (const Disassembled& line : lines) {
    infos.push_back({static_cast<int>(infos.size()), line.offset, line.bytes, line.text});
  }
  for (InstructionInfo& info : infos) {
    kernel.instructions.push_back(decode(lines[info.index], kernel.dialect, info));
    if (info.branchTarget < 0) continue;
    const auto words = static_cast<int16_t>(lines[info.index].firstWord);
    info.branchTarget = kernel.indexAt(info.offset + 4 + 4 * words);
  }
  applyIndexMode(lines, kernel);
  kernel.instructions.push_back(
      {[](AmdWave& wave) { wave.fail(badInput("a wave ran past the end of its kernel's code")); },
       &infos.back(), static_cast<int>(infos.size())});
  for (size_t i = infos.size(); i-- > 0;) {
    int& next = kernel.instructions[i].nextWhenSkimming;
    if (next < 0) next = kernel.instructions[i + 1].nextWhenSkimming;
  }
}

template <class T>
void put(const Buffer& buffer, uint64_t offset, T value, size_t bytes = sizeof(T)) {
  std::memcpy(buffer.contents.data() + offset, &value, std::min(bytes, sizeof(T)));
}

class AmdDispatch final : public Dispatch {
 public:
  AmdDispatch(const DecodedKernel& kernel, std::shared_ptr<Buffer> arguments,
              std::shared_ptr<Buffer> packet, std::unique_ptr<HostcallServer> host,
              const LaunchGeometry& geometry)
      : kernel_(kernel),
        arguments_(std::move(arguments)),
        packet_(std::move(packet)),
        host_(std::move(host)) {
    arguments_->readOnly = packet_->readOnly = true;
    fillHiddenArguments(geometry);
    fillPacket(geometry);
    chooseUserScalars();
  }

  [[nodiscard]] std::unique_ptr<Wave> makeWave(Workgroup& workgroup, int index) const override {
    return std::make_unique<AmdWave>(workgroup, index, kernel_, userScalars_, host_.get());
  }

 private:
  /// Those not named here, such as remainders and offsets, are zero.
  void fillHiddenArguments(const LaunchGeometry& geometry) const {
    const auto set = [&](const std::string& name, uint64_t value) {
      const auto found = kernel_.symbol.hiddenParameters.find("hidden_" + name);
      if (found == kernel_.symbol.hiddenParameters.end()) return;
      put(*arguments_, found->second.offset, value, found->second.bytes);
    };
    for (int axis = 0; axis < 3; ++axis) {
      set(std::string("block_count_") + "xyz"[axis], geometry.grid[axis]);
      set(std::string("group_size_") + "xyz"[axis], geometry.block[axis]);
    }
    set("grid_dims", dimensions(geometry));
    set("dynamic_lds_size", geometry.dynamicLdsBytes);
    if (host_) set("hostcall_buffer", host_->address());
    set("shared_base", kSharedAperture >> 32);
    set("private_base", kPrivateAperture >> 32);
  }

  /// HSA's `hsa_kernel_dispatch_packet_t`.
  void fillPacket(const LaunchGeometry& geometry) const {
    put<uint16_t>(*packet_, 2, dimensions(geometry));
    for (int axis = 0; axis < 3; ++axis) {
      put<uint16_t>(*packet_, 4 + 2 * axis, geometry.block[axis]);
      put<uint32_t>(*packet_, 12 + 4 * axis, geometry.grid[axis] * geometry.block[axis]);
    }
    put<uint32_t>(*packet_, 24, kernel_.info->scratchBytesPerLane);
    put<uint32_t>(*packet_, 28, kernel_.info->staticLdsBytes + geometry.dynamicLdsBytes);
    put<uint64_t>(*packet_, 40, arguments_->address);
  }

  void chooseUserScalars() {
    const KernelSymbol& symbol = kernel_.symbol;
    // By property bit: scratch resource, packet, queue, arguments, dispatch id, flat scratch, and
    // the size of scratch.
    const std::array<std::pair<uint64_t, int>, 7> kinds = {
        {{kPrivateAperture, 4},
         {packet_->address, 2},
         {0, 2},
         {arguments_->address, 2},
         {0, 2},
         {0, 2},
         {kernel_.info->scratchBytesPerLane, 1}}};
    for (size_t bit = 0; bit < kinds.size(); ++bit) {
      const auto [value, dwords] = kinds[bit];
      for (int i = 0; i < dwords && hasProperty(symbol, 1 << bit); ++i) {
        userScalars_.push_back(i < 2 ? value >> 32 * i : 0);
      }
    }
    const uint64_t first =
        symbol.descriptor.kernarg_preload >> hsa::KERNARG_PRELOAD_SPEC_OFFSET_SHIFT;
    for (uint64_t i = first; i < first + preloadedDwords(symbol) && userScalars_.size() < 32; ++i) {
      userScalars_.push_back(i < arguments_->size / 4 ? arguments_->contents.data<uint32_t>()[i]
                                                      : 0);
    }
  }

  static int dimensions(const LaunchGeometry& geometry) {
    const auto isUsed = [&](int axis) {
      return geometry.grid[axis] > 1 || geometry.block[axis] > 1;
    };
    return isUsed(2) ? 3 : isUsed(1) ? 2 : 1;
  }

  const DecodedKernel& kernel_;
  std::shared_ptr<Buffer> arguments_, packet_;
  std::unique_ptr<HostcallServer> host_;
  std::vector<uint32_t> userScalars_;
};

class AmdProgram final : public Program {
 public:
  AmdProgram(DecodedKernel kernel, std::vector<Disassembled> lines,
             const Architecture& architecture, GlobalMemory& memory)
      : kernel_(std::move(kernel)),
        lines_(std::move(lines)),
        architecture_(architecture),
        memory_(memory) {}

  [[nodiscard]] std::shared_ptr<const KernelInfo> info() const override { return kernel_.info; }

  [[nodiscard]] std::vector<Finding> hazards() const override {
    return hazards::findHazards(kernel_.info->name, lines_, kernel_.dialect, architecture_.name);
  }

  [[nodiscard]] Result<std::unique_ptr<Dispatch>> dispatch(
      const LaunchGeometry& geometry, std::span<const std::byte> arguments) const override {
    const uint32_t declared = kernel_.symbol.descriptor.kernarg_size;
    // LLVM widens a scalar load of the last arguments to the next power of two.
    const uint64_t bytes = std::max<uint64_t>(declared, arguments.size()) + 64;
    auto segment = LW_TRY(memory_.provide(bytes, "the kernel's arguments"));
    std::ranges::copy(arguments, segment->contents.data<std::byte>());
    auto packet = LW_TRY(memory_.provide(64, "the dispatch packet"));
    auto host = kernel_.info->prints ? LW_TRY(HostcallServer::open(memory_)) : nullptr;
    return std::make_unique<AmdDispatch>(kernel_, std::move(segment), std::move(packet),
                                         std::move(host), geometry);
  }

 private:
  DecodedKernel kernel_;
  std::vector<Disassembled> lines_;
  const Architecture& architecture_;
  GlobalMemory& memory_;
};

class AmdModule final : public Module {
 public:
  AmdModule(CodeObject object, Target target, GlobalMemory& memory, std::shared_ptr<Buffer> image)
      : object_(std::move(object)),
        target_(std::move(target)),
        memory_(memory),
        image_(std::move(image)) {}

  [[nodiscard]] std::vector<std::string> kernelNames() const override {
    std::vector<std::string> names;
    names.reserve(object_.kernels.size());
    for (const auto& [name, symbol] : object_.kernels) names.push_back(name);
    return names;
  }

  Result<std::unique_ptr<Program>> decode(std::string_view name) override {
    DecodedKernel kernel{.info = std::make_shared<KernelInfo>(std::string(name)),
                         .symbol = object_.kernels.find(name)->second,
                         .image = image_};
    LW_TRY(readDescriptor(target_, object_, kernel));
    const auto linesOf = [&](Extent extent) {
      return disassemble(target_.architecture->name, kernel.dialect.waveSize,
                         std::span(object_.image).subspan(extent.start, extent.end - extent.start),
                         extent.start);
    };
    auto lines = LW_TRY(linesOf(kernel.symbol.code));
    const auto isCall = [](const Disassembled& line) {
      return line.text.starts_with("s_swappc") || line.text.starts_with("s_call");
    };
    if (std::ranges::any_of(lines, isCall)) lines = LW_TRY(linesOf(kernel.symbol.segment));

    if (!lines.empty()) decodeAll(lines, kernel);
    findSources(object_, kernel.info->instructions);
    kernel.info->prints = kernel.symbol.hiddenParameters.contains("hidden_hostcall_buffer") &&
                          std::ranges::any_of(lines, [](const Disassembled& line) {
                            return llvm::StringRef(line.text).contains("MSG_INTERRUPT");
                          });
    const bool preloads = preloadedDwords(kernel.symbol) > 0;
    kernel.entry =
        kernel.indexAt(kernel.symbol.code.start + (preloads ? kPreloadPrologueBytes : 0));
    if (kernel.entry < 0)
      return badInput("the code object is corrupt: '{}' starts at no instruction", name);
    return std::make_unique<AmdProgram>(std::move(kernel), std::move(lines), *target_.architecture,
                                        memory_);
  }

 private:
  CodeObject object_;
  Target target_;
  GlobalMemory& memory_;
  std::shared_ptr<Buffer> image_;
};

}  // namespace

int DecodedKernel::indexAt(uint64_t offset) const {
  const auto found =
      std::ranges::lower_bound(info->instructions, offset, {}, &InstructionInfo::offset);
  return found != info->instructions.end() && found->offset == offset ? found->index : -1;
}

}  // namespace amdgpu

Result<std::shared_ptr<Module>> loadAmdgpuModule(std::span<const std::byte> image,
                                                 const Target& target, GlobalMemory& memory) {
  amdgpu::CodeObject object = LW_TRY(amdgpu::parseCodeObject(image));
  const Architecture* built = findArchitecture(object.architecture);
  if (object.isGeneric ? built->family != target.architecture->family
                       : built != target.architecture) {
    return badInput("the code object is for {}, not {}", object.architecture,
                    target.architecture->name);
  }
  std::shared_ptr<Buffer> loaded = LW_TRY(memory.provide(object.image.size(), "the code object"));
  std::ranges::copy(object.image, loaded->contents.data());
  for (const uint64_t offset : object.relocations) {
    uint64_t address = 0;
    std::memcpy(&address, &object.image[offset], sizeof address);
    amdgpu::put(*loaded, offset, address + loaded->address);
  }
  loaded->readOnly = !object.hasVariables;
  return std::make_shared<amdgpu::AmdModule>(std::move(object), target, memory, std::move(loaded));
}

Result<std::string> architectureOfCodeObject(std::span<const std::byte> image) {
  return LW_TRY(amdgpu::parseCodeObject(image)).architecture;
}

}  // namespace emulator
}  // namespace lanewise
