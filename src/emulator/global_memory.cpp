#include "emulator/global_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "emulator/lanes.h"
#include "support/arithmetic.h"

namespace lanewise::emulator {
namespace {

// Buffers lie so far apart that no 32-bit offset from one reaches another.
constexpr uint64_t kGap = uint64_t{1} << 33;
constexpr uint64_t kAddressSpace = uint64_t{1} << 47;
constexpr uint64_t kLargestBuffer = uint64_t{1} << 42;

void copyFlipped(void* to, const void* from, uint64_t bytes, uint8_t flip) {
  const auto* first = static_cast<const uint8_t*>(from);
  std::transform(first, first + bytes, static_cast<uint8_t*>(to),
                 [flip](uint8_t byte) { return byte ^ flip; });
}

std::optional<Site> storeSite(const Buffer& buffer, uint64_t offset) {
  if (buffer.undefinedStores.empty()) return std::nullopt;
  auto found = buffer.undefinedStores.upper_bound(offset);
  if (found != buffer.undefinedStores.begin()) --found;
  const UndefinedStore& store = found->second;
  return Site{store.kernel->name,
              store.instruction->text,
              store.instruction->offset,
              store.workgroup,
              store.wave,
              store.lane,
              store.instruction->bytes == 0,
              true,
              store.instruction->source};
}

}  // namespace

LazyPages::~LazyPages() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

bool LazyPages::reserve(uint64_t bytes) {
  bytes_ = std::max<uint64_t>(bytes, 1);
  void* pages = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  data_ = pages == MAP_FAILED ? nullptr : pages;
  return data_ != nullptr;
}

void LazyPages::clear() {
  if (data_ != nullptr) madvise(data_, bytes_, MADV_DONTNEED);
}

void Buffer::setState(uint64_t offset, uint64_t bytes, ByteState state) {
  if (state == ByteState::Defined && allDefined) return;
  if (state != ByteState::Defined) allDefined = false;
  std::memset(states.data() + offset, static_cast<int>(state) ^ static_cast<int>(freshState),
              bytes);
}

void Buffer::noteUndefinedStore(uint64_t offset, const UndefinedStore& store) {
  constexpr size_t kKept = 4096;
  const std::scoped_lock lock(mutex);
  if (undefinedStores.size() == kKept && offset > undefinedStores.rbegin()->first) return;
  undefinedStores[offset] = store;
  if (undefinedStores.size() > kKept) undefinedStores.erase(std::prev(undefinedStores.end()));
}

Result<DeviceAddress> GlobalMemory::allocate(uint64_t bytes, std::string_view label) {
  if (bytes > kLargestBuffer) {
    return badInput("'{}' needs {} bytes, but the emulator's largest buffer has {}", label, bytes,
                    kLargestBuffer);
  }
  // Addresses are reused as late as can be, so that a stale pointer stays a fault.
  const uint64_t span = roundUp(bytes, kGap) + kGap;
  const auto isFree = [&](DeviceAddress address) {
    if (address == 0 || address + span > kAddressSpace) return false;
    const auto after = buffers_.lower_bound(address + span);
    if (after == buffers_.begin()) return true;
    const Buffer& before = std::prev(after)->second;
    return before.address + before.size + kGap <= address;
  };
  for (uint64_t tried = 0; !isFree(next_); tried += kGap) {
    if (tried > kAddressSpace)
      return badInput("the emulator has no addresses left for '{}'", label);
    next_ = (next_ + kGap) % kAddressSpace;
  }

  Buffer& buffer = buffers_[next_];
  buffer.address = next_;
  buffer.size = bytes;
  buffer.label = label;
  buffer.flip = kPoison;
  const uint64_t dwords = bytes / 4 + 1;
  if (!buffer.contents.reserve(bytes) ||
      (sanitize_ &&
       !(buffer.states.reserve(bytes) && buffer.writers.reserve(dwords * 8) &&
         buffer.readers.reserve(dwords * 4) && buffer.writingWaves.reserve(dwords * 4)))) {
    buffers_.erase(next_);
    return badInput("the host cannot map {} bytes for '{}'", bytes, label);
  }
  return std::exchange(next_, next_ + span);
}

Status GlobalMemory::release(DeviceAddress address) {
  if (buffers_.erase(address) == 0) return badInput("no buffer starts at {:#x}", address);
  return {};
}

Result<std::shared_ptr<Buffer>> GlobalMemory::provide(uint64_t bytes, std::string_view label) {
  Buffer* buffer = &buffers_.at(LW_TRY(allocate(bytes, label)));
  LW_TRY(zero(buffer->address, bytes));
  return std::shared_ptr<Buffer>(buffer, [this](Buffer* done) { (void)release(done->address); });
}

Result<Buffer*> GlobalMemory::hostRange(DeviceAddress address, uint64_t bytes) const {
  if (Buffer* buffer = find(address, bytes)) return buffer;
  return badInput("a copy of {} bytes at {} is out of bounds", bytes, describe(address));
}

void GlobalMemory::define(Buffer& buffer, uint64_t offset, uint64_t bytes) const {
  if (bytes < buffer.size) {
    if (sanitize_) buffer.setState(offset, bytes, ByteState::Defined);
    return;
  }
  buffer.flip = 0;
  buffer.states.clear();
  buffer.freshState = ByteState::Defined;
  buffer.allDefined = true;
  buffer.undefinedStores.clear();
}

Status GlobalMemory::upload(DeviceAddress to, std::span<const std::byte> from) {
  if (from.empty()) return {};
  Buffer& buffer = *LW_TRY(hostRange(to, from.size()));
  const uint64_t offset = to - buffer.address;
  define(buffer, offset, from.size());
  copyFlipped(buffer.contents.data() + offset, from.data(), from.size(), buffer.flip);
  return {};
}

Status GlobalMemory::download(std::span<std::byte> to, DeviceAddress from) {
  if (to.empty()) return {};
  const Buffer& buffer = *LW_TRY(hostRange(from, to.size()));
  copyFlipped(to.data(), buffer.contents.data() + (from - buffer.address), to.size(), buffer.flip);
  return {};
}

Status GlobalMemory::zero(DeviceAddress address, uint64_t bytes) {
  if (bytes == 0) return {};
  Buffer& buffer = *LW_TRY(hostRange(address, bytes));
  const uint64_t offset = address - buffer.address;
  define(buffer, offset, bytes);
  if (bytes == buffer.size) {
    buffer.contents.clear();
  } else {
    std::memset(buffer.contents.data() + offset, static_cast<uint8_t>(buffer.flip), bytes);
  }
  return {};
}

Buffer* GlobalMemory::find(DeviceAddress address, uint64_t bytes) const {
  const auto after = buffers_.upper_bound(address);
  if (after == buffers_.begin()) return nullptr;
  const Buffer& buffer = std::prev(after)->second;
  return buffer.holds(address, bytes) ? const_cast<Buffer*>(&buffer) : nullptr;
}

const Buffer* GlobalMemory::nearest(DeviceAddress address) const {
  const auto after = buffers_.upper_bound(address + kGap / 4);
  if (after == buffers_.begin()) return nullptr;
  const Buffer& buffer = std::prev(after)->second;
  const auto offset = static_cast<int64_t>(address - buffer.address);
  return offset < static_cast<int64_t>(buffer.size + kGap) ? &buffer : nullptr;
}

std::string GlobalMemory::describe(DeviceAddress address) const {
  const Buffer* buffer = nearest(address);
  if (buffer == nullptr) return fmt::format("address {:#x} (near no buffer)", address);
  return fmt::format("offset {} of '{}' ({} bytes)",
                     static_cast<int64_t>(address - buffer->address), buffer->label, buffer->size);
}

std::vector<Finding> GlobalMemory::checkOutput(DeviceAddress address, uint64_t bytes) const {
  const Buffer* buffer = find(address, bytes);
  if (buffer == nullptr || buffer->allDefined) return {};

  std::array<uint64_t, 2> count = {}, first = {};
  const uint64_t start = address - buffer->address;
  for (uint64_t offset = start; offset < start + bytes; ++offset) {
    const ByteState state = buffer->state(offset);
    if (state == ByteState::Defined) continue;
    const bool written = state == ByteState::Undefined;
    if (count[written]++ == 0) first[written] = offset;
  }

  std::vector<Finding> findings;
  if (count[1] > 0) {
    findings.push_back({FindingKind::UndefinedValue,
                        fmt::format("{} bytes of output are undefined, the first at {}", count[1],
                                    describe(buffer->address + first[1])),
                        storeSite(*buffer, first[1]), buffer->address + first[1]});
  }
  if (count[0] > 0) {
    findings.push_back({FindingKind::UnwrittenOutput,
                        fmt::format("{} bytes of output were never written, the first at {}",
                                    count[0], describe(buffer->address + first[0])),
                        std::nullopt, buffer->address + first[0]});
  }
  return findings;
}

void GlobalMemory::forgetAccesses() {
  for (auto& [address, buffer] : buffers_) {
    if (buffer.hasWriters.exchange(false)) {
      buffer.writers.clear();
      buffer.writingWaves.clear();
    }
    if (buffer.hasReaders.exchange(false)) buffer.readers.clear();
  }
}

}  // namespace lanewise::emulator
