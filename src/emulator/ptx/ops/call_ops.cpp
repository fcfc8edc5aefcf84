// Calls of the two functions that CUDA's driver provides for printing and for assertions.

#include <llvm/Support/MathExtras.h>

#include "emulator/printf.h"
#include "emulator/ptx/ops/access.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr size_t kLongestText = 1 << 16;

/// One thread's view of generic addresses.
struct ThreadMemory {
  Warp& warp;
  int lane;

  [[nodiscard]] uint64_t valueOf(Slot slot) const {
    return get<uint64_t>(warp.values(slot), lane) & lowBits(slot.bits);
  }

  [[nodiscard]] uint64_t read(uint64_t address, int bytes) const {
    const uint64_t window = address & -kWindowBytes;
    const bool isGlobal = window != kLocalWindow && window != kSharedWindow;
    LaneAccess access{LaneMask{1} << lane, bytes};
    access.addresses[lane] = isGlobal ? address : address - window;
    Staging staged = {};
    if (isGlobal) warp.loadGlobal(access, staged.data());
    if (window == kLocalWindow) warp.loadScratch(access, staged.data());
    if (window == kSharedWindow) warp.loadLds(access, staged.data());
    return staged.values[0][lane] | uint64_t{staged.values[1][lane]} << 32;
  }

  [[nodiscard]] std::string text(uint64_t address) const {
    if (address == 0) return "(null)";
    std::string found;
    // What lies out of bounds reads as poison, a byte that no UTF-8 has.
    while (found.size() < kLongestText) {
      const auto byte = static_cast<uint8_t>(read(address + found.size(), 1));
      if (byte == 0 || byte == static_cast<uint8_t>(kPoison)) break;
      found += static_cast<char>(byte);
    }
    return found;
  }
};

/// `vprintf(format, arguments)`, where each argument lies at its natural alignment. Gives how many
/// there were.
uint32_t print(const ThreadMemory& memory, std::span<const Slot> parameters) {
  uint64_t next = memory.valueOf(parameters[1]);
  uint32_t count = 0;
  const auto number = [&](int bytes) {
    ++count;
    next = llvm::alignTo(next, bytes) + bytes;
    return memory.read(next - bytes, bytes);
  };
  const auto text = [&] { return memory.text(number(8)); };
  memory.warp.workgroup().print(
      formatPrintf(memory.text(memory.valueOf(parameters[0])), {number, text}));
  return count;
}

/// `__assertfail(message, file, line, function, size of a character)`.
void failAssertion(const ThreadMemory& memory, std::span<const Slot> parameters) {
  const auto text = [&](int index) { return memory.text(memory.valueOf(parameters[index])); };
  memory.warp.fail(fault("device assertion failed: '{}', in {} at {}:{}", text(0), text(3), text(1),
                         memory.valueOf(parameters[2])));
}

void call(Decoder& d) {
  d.take("uni");
  d.info.kind = InstructionClass::Other;
  const std::vector<Slot> results = d.registerList();
  const std::string function = d.name();
  const bool prints = function == "vprintf";
  if (!prints && function != "__assertfail") {
    return d.refuse(
        fmt::format("of '{}' is not emulated: only vprintf and __assertfail are, so "
                    "inline it",
                    function));
  }
  const std::vector<Slot> parameters = d.registerList();
  if (parameters.size() != (prints ? 2 : 5)) d.refuse("has the wrong number of arguments");
  d.instruction.effect = [=](Warp& warp, const Instruction& /*instruction*/, LaneMask lanes) {
    if (!prints) return failAssertion({warp, std::countr_zero(lanes)}, parameters);
    Register counts = {};
    forEachLane(lanes, [&](int lane) { counts[lane] = print({warp, lane}, parameters); });
    for (const Slot result : results) warp.write(result, lanes, counts, nullptr);
  };
}

constexpr auto kOpcodes = std::to_array<Opcode>({{"call", call}});

}  // namespace

std::span<const Opcode> callOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx
