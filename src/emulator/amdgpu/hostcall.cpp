// The layouts are those that ROCm's device library (ockl) reads and writes.

#include "emulator/amdgpu/hostcall.h"

#include <cstring>

#include "emulator/printf.h"

namespace lanewise::emulator::amdgpu {
namespace {

// A wave holds one packet at a time, and only one workgroup runs at a time.
constexpr uint64_t kPackets = 64;
constexpr uint32_t kPrintfService = 2;

struct PacketHeader {
  uint64_t next;  ///< On its stack: a packet's index, under a tag that counts its uses. 0 for none.
  LaneMask lanes;
  uint32_t service, isReady;
};

struct HostcallBuffer {
  DeviceAddress headersAt, payloadsAt, doorbellAt;
  uint64_t freeStack, readyStack, indexMask;
  /// An HSA signal. A wave raises its interrupt only if the signal has a mailbox.
  struct {
    uint64_t kind, value;
    DeviceAddress mailboxAt;
    uint64_t event;
  } doorbell;
  uint64_t mailbox;
  std::array<PacketHeader, kPackets> headers;
  std::array<std::array<std::array<uint64_t, 8>, kMaxLanes>, kPackets> payloads;
};

// A payload's first word describes the rest.
constexpr uint64_t kBegins = 1, kEnds = 2;
constexpr int kLengthShift = 5, kIdShift = 8;

/// A string lies among the words, padded to a whole number of them.
void print(Wave& wave, std::span<const uint64_t> words) {
  const auto number = [&](int /*bytes*/) {
    return words.empty() ? 0 : std::exchange(words, words.subspan(1)).front();
  };
  const auto text = [&] {
    const std::string_view rest(reinterpret_cast<const char*>(words.data()), words.size_bytes());
    std::string found(rest.substr(0, rest.find('\0')));
    words = words.subspan(std::min(words.size(), found.size() / 8 + 1));
    return found;
  };
  const bool isComplaint = (number(8) & 1) != 0;
  const std::string format = text();
  const std::string message = formatPrintf(format, {number, text});
  isComplaint ? wave.workgroup().complain(message) : wave.workgroup().print(message);
}

}  // namespace

Result<std::unique_ptr<HostcallServer>> HostcallServer::open(GlobalMemory& memory) {
  auto server = std::make_unique<HostcallServer>();
  server->buffer_ = LW_TRY(memory.provide(sizeof(HostcallBuffer), "the buffer for printf"));
  server->buffer_->mayRace = true;
  auto& shared = *server->buffer_->contents.data<HostcallBuffer>();
  shared.headersAt = server->address() + offsetof(HostcallBuffer, headers);
  shared.payloadsAt = server->address() + offsetof(HostcallBuffer, payloads);
  shared.doorbellAt = server->address() + offsetof(HostcallBuffer, doorbell);
  shared.doorbell.mailboxAt = server->address() + offsetof(HostcallBuffer, mailbox);
  shared.indexMask = kPackets - 1;
  for (uint64_t index = 0; index < kPackets; ++index) {
    shared.headers[index].next = std::exchange(shared.freeStack, kPackets + index);
  }
  return server;
}

void HostcallServer::serve(Wave& wave) {
  auto& shared = *buffer_->contents.data<HostcallBuffer>();
  uint64_t packet = std::exchange(shared.readyStack, 0);
  for (uint64_t served = 0; packet != 0 && served < kPackets; ++served) {
    PacketHeader& header = shared.headers[packet % kPackets];
    if (header.service != kPrintfService) {
      return wave.fail(
          badInput("the emulator serves only printf, and not hostcall {}, which may "
                   "be a device's malloc",
                   header.service));
    }
    auto& payload = shared.payloads[packet % kPackets];
    forEachLane(header.lanes, [&](int lane) { payload[lane][0] = receive(wave, payload[lane]); });
    header.isReady = 0;
    packet = header.next;
  }
}

uint64_t HostcallServer::receive(Wave& wave, const std::array<uint64_t, 8>& words) {
  const uint64_t descriptor = words[0];
  const uint64_t id = (descriptor & kBegins) != 0 ? ++lastId_ : descriptor >> kIdShift;
  std::vector<uint64_t>& message = unfinished_[id];
  message.insert(message.end(), words.begin() + 1,
                 words.begin() + 1 + (descriptor >> kLengthShift & 7));
  if ((descriptor & kEnds) == 0) return id << kIdShift;
  print(wave, message);
  unfinished_.erase(id);
  return 0;
}

}  // namespace lanewise::emulator::amdgpu
