#pragma once

#include <map>
#include <memory>
#include <vector>

#include "emulator/wave.h"

namespace lanewise::emulator::amdgpu {

/// The host's side of ROCm's hostcalls, through which a kernel prints.
///
/// The two sides share a buffer of packets, each with eight words for every lane. A wave pops one
/// from the free stack, fills it, pushes it on the ready stack, raises an interrupt, and spins
/// until the host clears the packet's flag. One `printf` is a message of several packets: a
/// stream's number, the format, and then the arguments.
class HostcallServer {
 public:
  static Result<std::unique_ptr<HostcallServer>> open(GlobalMemory& memory);

  /// What the kernel's `hidden_hostcall_buffer` points to.
  [[nodiscard]] DeviceAddress address() const { return buffer_->address; }

  /// Answers every ready packet, as `wave` has raised an interrupt.
  void serve(Wave& wave);

 private:
  /// Gives the lane's answer.
  uint64_t receive(Wave& wave, const std::array<uint64_t, 8>& words);

  std::shared_ptr<Buffer> buffer_;
  std::map<uint64_t, std::vector<uint64_t>> unfinished_;  ///< Messages, by their ids.
  uint64_t lastId_ = 0;
};

}  // namespace lanewise::emulator::amdgpu
