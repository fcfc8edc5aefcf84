#include "emulator/amdgpu/decode/line_table.h"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Support/MemoryBuffer.h>

namespace lanewise::emulator::amdgpu {

void findSources(const CodeObject& object, std::span<InstructionInfo> instructions) {
  constexpr int kAddressBytes = 8;
  if (!object.debugSections.contains("debug_line")) return;
  llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>> sections;
  for (const auto& [name, bytes] : object.debugSections) {
    sections[name] = llvm::MemoryBuffer::getMemBuffer(bytes);
  }
  const auto ignore = [](llvm::Error error) { llvm::consumeError(std::move(error)); };
  const auto dwarf = llvm::DWARFContext::create(sections, kAddressBytes, true, ignore, ignore);
  const llvm::DILineInfoSpecifier wanted(
      llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath, llvm::DINameKind::None);

  for (InstructionInfo& instruction : instructions) {
    const llvm::DIInliningInfo frames = dwarf->getInliningInfoForAddress(
        {instruction.offset, llvm::object::SectionedAddress::UndefSection}, wanted);
    const auto lineOf = [&](uint32_t frame) {
      const llvm::DILineInfo& info = frames.getFrame(frame);
      return SourceLine{info.FileName, static_cast<int>(info.Line)};
    };
    const uint32_t depth = frames.getNumberOfFrames();
    if (depth == 0 || lineOf(0).line == 0) continue;
    instruction.source = {depth > 1 ? lineOf(depth - 1) : SourceLine{}, lineOf(0)};
  }
}

}  // namespace lanewise::emulator::amdgpu
