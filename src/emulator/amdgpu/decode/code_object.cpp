#include "emulator/amdgpu/decode/code_object.h"

#include <llvm/BinaryFormat/MsgPackReader.h>
#include <llvm/Object/ELF.h>

#include <cstring>

namespace lanewise::emulator::amdgpu {
namespace {

namespace elf = llvm::ELF;
using File = llvm::object::ELF64LEFile;

constexpr uint64_t kLargestImage = 1 << 28;

Failure corrupt(const std::string& why) {
  return badInput("the code object is truncated or corrupt: {}", why);
}

template <class T>
Result<T> checked(llvm::Expected<T> value) {
  if (!value) return corrupt(llvm::toString(value.takeError()));
  return std::move(*value);
}

Status readArchitecture(const File::Elf_Ehdr& header, CodeObject& object) {
  struct Machine {
    unsigned number;
    std::string_view architecture;
    bool isGeneric = false;
  };
  static constexpr Machine kMachines[] = {
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX908, "gfx908"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX90A, "gfx90a"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX942, "gfx942"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX950, "gfx950"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1100, "gfx1100"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1101, "gfx1101"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1102, "gfx1102"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1103, "gfx1103"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1150, "gfx1150"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1151, "gfx1151"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1200, "gfx1200"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1201, "gfx1201"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX11_GENERIC, "gfx1100", true},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX12_GENERIC, "gfx1200", true}};
  const unsigned number = header.e_flags & elf::EF_AMDGPU_MACH;
  const auto* machine = std::ranges::find(kMachines, number, &Machine::number);
  if (machine == std::end(kMachines)) {
    return badInput("the code object is for an unsupported architecture (ELF machine {:#x})",
                    number)
        .note("'lanewise targets' lists the supported ones");
  }
  object.architecture = machine->architecture;
  object.isGeneric = machine->isGeneric;
  object.requiresXnackOff =
      (header.e_flags & elf::EF_AMDGPU_FEATURE_XNACK_V4) == elf::EF_AMDGPU_FEATURE_XNACK_OFF_V4;
  object.requiresEccOff =
      (header.e_flags & elf::EF_AMDGPU_FEATURE_SRAMECC_V4) == elf::EF_AMDGPU_FEATURE_SRAMECC_OFF_V4;
  return {};
}

Result<File> openFile(llvm::StringRef bytes) {
  if (bytes.starts_with("__CLANG_OFFLOAD_BUNDLE__") || bytes.starts_with("CCOB")) {
    return badInput("this is an offload bundle, not a code object")
        .note("compile with --no-gpu-bundle-output, or use clang-offload-bundler --unbundle");
  }
  if (!bytes.starts_with(elf::ElfMagic))
    return badInput("this is not a code object: it is not ELF");
  File file = LW_TRY(checked(File::create(bytes)));
  const File::Elf_Ehdr& header = file.getHeader();
  if (header.e_machine != elf::EM_AMDGPU || header.getFileClass() != elf::ELFCLASS64 ||
      header.e_ident[elf::EI_OSABI] != elf::ELFOSABI_AMDGPU_HSA) {
    return badInput("this ELF file is not a code object for amdgcn-amd-amdhsa");
  }
  if (header.e_type != elf::ET_DYN) {
    return badInput("the code object has not been linked").note("link it with 'ld.lld -shared'");
  }
  if (header.e_phoff % 8 != 0) return corrupt("its program headers are misaligned");
  return file;
}

/// Returns the executable segments.
Result<std::vector<Extent>> loadSegments(const File& file, CodeObject& object) {
  std::vector<Extent> executable;
  for (const auto& segment : LW_TRY(checked(file.program_headers()))) {
    if (segment.p_type != elf::PT_LOAD) continue;
    const llvm::ArrayRef<uint8_t> contents = LW_TRY(checked(file.getSegmentContents(segment)));
    if (segment.p_vaddr > kLargestImage || segment.p_memsz > kLargestImage - segment.p_vaddr) {
      return badInput("the code object needs more than the limit of {} bytes", kLargestImage);
    }
    if (contents.size() > segment.p_memsz) return corrupt("a segment overflows its memory");
    object.image.resize(std::max<uint64_t>(object.image.size(), segment.p_vaddr + segment.p_memsz));
    std::ranges::copy(contents, object.image.begin() + segment.p_vaddr);
    if ((segment.p_flags & elf::PF_X) != 0) {
      executable.push_back({segment.p_vaddr, segment.p_vaddr + contents.size()});
    }
  }
  return executable;
}

Status readKernels(const File& file, const File::Elf_Shdr& table,
                   std::span<const Extent> executable, CodeObject& object) {
  const llvm::StringRef names = LW_TRY(checked(file.getStringTableForSymtab(table)));
  const auto symbols = LW_TRY(checked(file.symbols(&table)));
  std::map<uint64_t, uint64_t> functionSizes;
  for (const auto& symbol : symbols) {
    if (symbol.getType() == elf::STT_FUNC) functionSizes[symbol.st_value] = symbol.st_size;
  }
  for (const auto& symbol : symbols) {
    llvm::StringRef name = LW_TRY(checked(symbol.getName(names)));
    if (!name.consume_back(".kd")) continue;
    KernelSymbol kernel;
    if (symbol.st_value > object.image.size() ||
        object.image.size() - symbol.st_value < sizeof kernel.descriptor) {
      return corrupt("a kernel descriptor lies outside it");
    }
    std::memcpy(&kernel.descriptor, &object.image[symbol.st_value], sizeof kernel.descriptor);
    const uint64_t entry = symbol.st_value + kernel.descriptor.kernel_code_entry_byte_offset;
    const auto segment = std::ranges::find_if(
        executable, [&](Extent extent) { return extent.start <= entry && entry < extent.end; });
    if (segment == executable.end()) return corrupt("a kernel's entry point lies outside its code");
    const uint64_t size = functionSizes[entry];
    kernel.segment = *segment;
    kernel.code = {entry, size == 0 || size > segment->end - entry ? segment->end : entry + size};
    object.kernels[name.str()] = kernel;
  }
  return {};
}

Status relocate(const File& file, const File::Elf_Shdr& section, CodeObject& object) {
  const auto* table = LW_TRY(checked(file.getSection(section.sh_link)));
  for (const auto& relocation : LW_TRY(checked(file.relas(section)))) {
    const unsigned type = relocation.getType(false);
    uint64_t value = relocation.r_addend;
    if (type == elf::R_AMDGPU_ABS64) {
      const auto* symbol = LW_TRY(checked(file.getRelocationSymbol(relocation, table)));
      if (symbol == nullptr || symbol->isUndefined()) {
        return badInput("the code object uses a symbol that it does not define")
            .note("link it with the device libraries; 'llvm-nm -u' lists what is missing");
      }
      value += symbol->st_value;
    } else if (type != elf::R_AMDGPU_RELATIVE64) {
      return badInput("the code object has a relocation of unsupported type {}", type);
    }
    if (object.image.size() < 8 || relocation.r_offset > object.image.size() - 8) {
      return corrupt("a relocation lies outside it");
    }
    std::memcpy(&object.image[relocation.r_offset], &value, 8);
    object.relocations.push_back(relocation.r_offset);
  }
  return {};
}

/// A MessagePack value. LLVM's document class aborts on some keys that a corrupt file can hold.
struct Node {
  llvm::StringRef text;
  uint64_t number = 0;
  std::vector<Node> items;  ///< A map's keys and values alternate.

  const Node& operator[](llvm::StringRef key) const {
    static const Node missing;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      if (items[i].text == key) return items[i + 1];
    }
    return missing;
  }
};

Result<Node> readNode(llvm::msgpack::Reader& reader, int depth = 0) {
  using llvm::msgpack::Type;
  llvm::msgpack::Object value;
  if (depth > 16 || !LW_TRY(checked(reader.read(value))))
    return corrupt("its metadata is malformed");
  Node node;
  if (value.Kind == Type::String) node.text = value.Raw;
  if (value.Kind == Type::UInt || value.Kind == Type::Int) node.number = value.UInt;
  const size_t items = value.Kind == Type::Map     ? 2 * value.Length
                       : value.Kind == Type::Array ? value.Length
                                                   : 0;
  for (size_t i = 0; i < items; ++i) node.items.push_back(LW_TRY(readNode(reader, depth + 1)));
  return node;
}

Status readMetadata(llvm::StringRef bytes, CodeObject& object) {
  llvm::msgpack::Reader reader(bytes);
  const Node root = LW_TRY(readNode(reader));
  for (const Node& entry : root["amdhsa.kernels"].items) {
    const auto found =
        object.kernels.find(std::string_view(entry[".symbol"].text.rsplit('.').first));
    if (found == object.kernels.end()) continue;
    KernelSymbol& kernel = found->second;
    if (const uint64_t size = entry[".max_flat_workgroup_size"].number; size > 0 && size < 1024) {
      kernel.maxWorkgroupSize = size;
    }
    kernel.scalarRegisters = entry[".sgpr_count"].number % 256;
    // A size of zero in the descriptor means "unspecified", and is usual in hand-written assembly.
    if (kernel.descriptor.kernarg_size == 0) {
      kernel.descriptor.kernarg_size =
          std::min<uint64_t>(entry[".kernarg_segment_size"].number, UINT32_MAX);
    }
    kernel.parameters.emplace();
    for (const Node& argument : entry[".args"].items) {
      const uint64_t offset = argument[".offset"].number, size = argument[".size"].number;
      if (offset > kernel.descriptor.kernarg_size ||
          size > kernel.descriptor.kernarg_size - offset) {
        return corrupt("an argument lies outside its kernel's segment");
      }
      const llvm::StringRef kind = argument[".value_kind"].text;
      const KernelParameter parameter{static_cast<uint32_t>(offset), static_cast<uint32_t>(size),
                                      kind == "global_buffer"};
      if (kind.starts_with("hidden_")) {
        kernel.hiddenParameters[kind.str()] = parameter;
      } else {
        kernel.parameters->push_back(parameter);
      }
    }
  }
  return {};
}

Status readNotes(const File& file, const File::Elf_Shdr& section, CodeObject& object) {
  (void)LW_TRY(checked(file.getSectionContents(section)));
  if (section.sh_offset % 4 != 0 || section.sh_addralign > 4)
    return corrupt("a note is misaligned");
  llvm::Error error = llvm::Error::success();
  std::vector<llvm::StringRef> documents;
  for (const auto note : file.notes(section, error)) {
    if (note.getType() == elf::NT_AMDGPU_METADATA) documents.push_back(note.getDescAsStringRef(4));
  }
  if (error) return corrupt(llvm::toString(std::move(error)));
  for (const llvm::StringRef document : documents) LW_TRY(readMetadata(document, object));
  return {};
}

void keepIfDebug(const File& file, const File::Elf_Shdr& section, CodeObject& object) {
  const auto name = checked(file.getSectionName(section));
  if (!name || !name->starts_with(".debug_") || (section.sh_flags & elf::SHF_COMPRESSED) != 0)
    return;
  if (const auto contents = checked(file.getSectionContents(section))) {
    object.debugSections[name->drop_front().str()].assign(contents->begin(), contents->end());
  }
}

}  // namespace

Result<CodeObject> parseCodeObject(std::span<const std::byte> bytes) {
  const std::vector<std::byte> aligned(bytes.begin(), bytes.end());
  const File file =
      LW_TRY(openFile({reinterpret_cast<const char*>(aligned.data()), aligned.size()}));
  CodeObject object;
  LW_TRY(readArchitecture(file.getHeader(), object));
  const std::vector<Extent> executable = LW_TRY(loadSegments(file, object));
  const auto sections = LW_TRY(checked(file.sections()));
  for (const auto& section : sections) {
    const bool isLoaded = (section.sh_flags & elf::SHF_ALLOC) != 0;
    if (section.sh_type == elf::SHT_DYNSYM) LW_TRY(readKernels(file, section, executable, object));
    if (section.sh_type == elf::SHT_RELA && isLoaded) LW_TRY(relocate(file, section, object));
    object.hasVariables |=
        (section.sh_flags & elf::SHF_WRITE) != 0 &&
        (section.sh_type == elf::SHT_PROGBITS || section.sh_type == elf::SHT_NOBITS);
  }
  for (const auto& section : sections) {
    if (section.sh_type == elf::SHT_NOTE) LW_TRY(readNotes(file, section, object));
    if (section.sh_type == elf::SHT_PROGBITS) keepIfDebug(file, section, object);
  }
  if (object.kernels.empty()) return badInput("the code object has no kernels");
  return object;
}

}  // namespace lanewise::emulator::amdgpu
