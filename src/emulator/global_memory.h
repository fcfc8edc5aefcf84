#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "emulator/emulator.h"

namespace lanewise::emulator {

/// Zeroed pages that cost nothing until they are written.
class LazyPages {
 public:
  LazyPages() = default;
  LazyPages(const LazyPages&) = delete;
  LazyPages& operator=(const LazyPages&) = delete;
  ~LazyPages();

  [[nodiscard]] bool reserve(uint64_t bytes);
  void clear();

  template <class T = uint8_t>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  uint64_t bytes_ = 0;
};

enum class ByteState : uint8_t { Unwritten, Undefined, Defined };

/// A lane that stored an undefined value.
struct UndefinedStore {
  std::shared_ptr<const KernelInfo> kernel;
  const InstructionInfo* instruction = nullptr;
  std::array<uint32_t, 3> workgroup = {};
  int wave = 0, lane = 0;
};

/// Contents and states are stored XORed with what a fresh buffer holds, so untouched pages of zeros
/// read as poison.
struct Buffer {
  DeviceAddress address = 0;
  uint64_t size = 0;
  std::string label;
  bool readOnly = false;
  bool mayRace = false;  ///< The host takes part in it, and so the sanitizer cannot judge it.

  LazyPages contents;
  uint32_t flip = 0;

  // The rest is the sanitizer's.
  LazyPages states;
  ByteState freshState = ByteState::Unwritten;
  std::atomic<bool> allDefined = false;

  /// A cell a dword for this launch: see global_races.h.
  LazyPages writers, readers, writingWaves;
  std::atomic<bool> hasWriters = false, hasReaders = false;

  std::mutex mutex;
  std::map<uint64_t, UndefinedStore> undefinedStores;  ///< The lowest few, by offset.

  [[nodiscard]] bool holds(DeviceAddress first, uint64_t bytes) const {
    return first - address <= size && bytes <= size - (first - address);
  }
  [[nodiscard]] ByteState state(uint64_t offset) const {
    return static_cast<ByteState>(states.data()[offset] ^ static_cast<uint8_t>(freshState));
  }
  void setState(uint64_t offset, uint64_t bytes, ByteState state);
  void noteUndefinedStore(uint64_t offset, const UndefinedStore& store);
};

class GlobalMemory {
 public:
  explicit GlobalMemory(bool sanitize) : sanitize_(sanitize) {}

  Result<DeviceAddress> allocate(uint64_t bytes, std::string_view label);
  Status release(DeviceAddress address);

  /// A buffer that the loader provides, such as a launch's arguments. It lasts as long as the
  /// pointer does.
  Result<std::shared_ptr<Buffer>> provide(uint64_t bytes, std::string_view label);

  Status upload(DeviceAddress to, std::span<const std::byte> from);
  Status download(std::span<std::byte> to, DeviceAddress from);
  Status zero(DeviceAddress address, uint64_t bytes);

  /// Null unless one buffer holds the whole range.
  [[nodiscard]] Buffer* find(DeviceAddress address, uint64_t bytes) const;

  /// The buffer that a stray address was probably meant for, if any.
  [[nodiscard]] const Buffer* nearest(DeviceAddress address) const;
  /// Such as "offset 4096 of 'A' (4096 bytes)", by the nearest buffer.
  [[nodiscard]] std::string describe(DeviceAddress address) const;

  /// At most one finding for undefined bytes and one for unwritten ones.
  [[nodiscard]] std::vector<Finding> checkOutput(DeviceAddress address, uint64_t bytes) const;

  /// A launch's end orders every access before it with every one after.
  void forgetAccesses();

 private:
  Result<Buffer*> hostRange(DeviceAddress address, uint64_t bytes) const;
  void define(Buffer& buffer, uint64_t offset, uint64_t bytes) const;

  bool sanitize_;
  std::map<DeviceAddress, Buffer> buffers_;
  DeviceAddress next_ = 0;
};

}  // namespace lanewise::emulator
