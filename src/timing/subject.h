#pragma once

#include <bit>
#include <span>
#include <vector>

#include "emulator/emulator.h"

namespace lanewise::timing {

struct Buffer {
  DeviceAddress address = 0;
  uint64_t bytes = 0;
  /// What it starts with, where that is known: these bytes, or else zeros.
  std::span<const std::byte> contents;
  bool zeroed = false;
  /// Written by this very call before it is read, so that a cache may still hold it.
  bool isTemporary = false;
};

/// A launch that is ready to run on the emulator, any part of it and any number of times.
struct Subject {
  Emulator& emulator;
  DeviceKernel& kernel;
  LaunchGeometry geometry;
  std::vector<std::byte> arguments;
  std::span<const Buffer> buffers;
  /// Whether the data that a loop loads is known not to steer the kernel.
  bool maySkim = false;
  /// Whether the matrix instructions' results can steer nothing, as their operands are all zeros.
  bool maySkipProducts = false;
  /// Whether later launches may be steered by what it writes, so that all of it must be run.
  bool makesTables = false;

  /// An index into `buffers`, or their number for private scratch and all else.
  [[nodiscard]] size_t bufferAt(DeviceAddress address) const {
    size_t index = 0;
    while (index < buffers.size() && address - buffers[index].address >= buffers[index].bytes) {
      ++index;
    }
    return index;
  }

  /// That of the first lane.
  [[nodiscard]] size_t bufferOf(const TraceEvent& event) const {
    if (event.memoryLanes == 0) return buffers.size();
    return bufferAt(event.addresses[std::countr_zero(event.memoryLanes)]);
  }

  /// The kernel's facts and the geometry, checked but with nothing run.
  [[nodiscard]] Result<LaunchRecord> describe() const;

  /// Runs those workgroups, one after another, each with a tracer from `trace`.
  Status run(
      const std::vector<uint64_t>& workgroups,
      const std::function<std::unique_ptr<WorkgroupTracer>(uint64_t workgroup)>& trace) const;

  /// Gives counters the values that they had before any workgroup ran.
  Status restore(std::span<const DeviceAddress> counters) const;
};

/// Appends the numbers of the aligned blocks that the event touches, each once. Every lane's
/// access is `bytes` long.
void appendBlocks(const TraceEvent& event, int bytes, int blockBytes,
                  std::vector<uint64_t>& blocks);

/// Appends the address of each counter that the event bumps: an atomic whose result is used.
void appendCounters(const TraceEvent& event, std::vector<DeviceAddress>& counters);

}  // namespace lanewise::timing
