// How a kernel finds a tensor map, and how it makes or changes one.

#include <cstddef>
#include <cstring>

#include "emulator/ptx/ops/access.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr int kMapBytes = sizeof(TensorMap), kMapAlignment = 64;

struct Field {
  size_t offset;
  int bytes;
  uint64_t count;
};

/// In the order of the modifiers in `replace`. Those with a count of 0 take no ordinal.
constexpr auto kFields = std::to_array<Field>({
    {offsetof(TensorMap, address), 8, 0},
    {offsetof(TensorMap, strides), 8, kMostTensorDimensions - 1},
    {offsetof(TensorMap, sizes), 8, kMostTensorDimensions},
    {offsetof(TensorMap, box), 2, kMostTensorDimensions},
    {offsetof(TensorMap, steps), 2, kMostTensorDimensions},
    {offsetof(TensorMap, lastDimension), 2, 0},
    {offsetof(TensorMap, type), 2, 0},
    {offsetof(TensorMap, interleave), 2, 0},
    {offsetof(TensorMap, swizzle), 2, 0},
    {offsetof(TensorMap, fill), 2, 0},
});

/// PTX numbers f32.ftz, f64 and bf16 from 8, where the driver has f64, bf16 and f32.ftz.
uint64_t driversType(uint64_t type) {
  return type == 8 ? 10 : type == 9 || type == 10 ? type - 1 : type;
}

void noteWritten(Warp& warp, DeviceAddress map) {
  warp.block()->writtenMaps[map] = {warp.timeline().latest(Unit::Threads), &warp.instruction()};
}

void replace(Decoder& d) {
  d.needSpecificTarget(/*laterOnesToo=*/true);
  d.need("tile");
  const int index =
      d.needOneOf({"global_address", "global_stride", "global_dim", "box_dim", "element_stride",
                   "rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"});
  const Field field = kFields[index];
  const Space space = takeSpace(d);
  if (space > Space::Shared) d.refuse("works only on global and shared memory");
  d.need("b1024");
  const Type type = d.type(index < 2 ? "b64" : "b32");
  const Address address = d.address(space);
  const uint64_t ordinal = field.count != 0 ? d.literal() : 0;
  if (ordinal != 0 && ordinal >= field.count) d.refuse("names a dimension that no tensor has");
  const Slot source = d.source(type);
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    warp.needDefined(source, lanes, "a field of a tensor map");
    Places places = locate(warp, address, space, lanes, kMapAlignment);
    if (places.local != 0) return warp.fail(fault("a tensor map cannot be in local memory"));
    Staging staged = {};
    forEachLane(places.other, [&](int lane) { noteWritten(warp, places.access.addresses[lane]); });
    forEachLane(lanes, [&](int lane) {
      uint64_t value = get<uint64_t>(warp.values(source), lane) & lowBits(type.bits);
      if (field.offset == offsetof(TensorMap, type)) value = driversType(value);
      value = std::min(value, lowBits(8 * field.bytes));  // What is too large stays invalid.
      staged.values[0][lane] = value;
      staged.values[1][lane] = value >> 32;
      places.access.addresses[lane] += field.offset + ordinal * field.bytes;
    });
    places.access.bytes = field.bytes;
    if (const auto* access = places.only(places.shared)) warp.storeLds(*access, staged.data());
    if (const auto* access = places.only(places.other)) warp.storeGlobal(*access, staged.data());
  };
}

void takeScopeAndSize(Decoder& d) {
  d.needOneOf({"cta", "cluster", "gpu", "sys"});
  if (d.literal() != kMapBytes) d.refuse(fmt::format("needs a size of {}", kMapBytes));
}

/// Each lane copies a word.
void copyAndRelease(Decoder& d) {
  for (const char* modifier :
       {"global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"}) {
    d.need(modifier);
  }
  const Address to = d.address(Space::Global), from = d.address(Space::Shared);
  takeScopeAndSize(d);
  d.instruction.convergence = Convergence::Whole;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    Places source = locate(warp, from, Space::Shared, lanes, kMapAlignment);
    Places target = locate(warp, to, Space::Global, lanes, kMapAlignment);
    if (source.shared == 0 || target.other == 0) return;
    noteWritten(warp, target.access.addresses[0]);
    for (LaneAccess* access : {&source.access, &target.access}) {
      access->bytes = kMapBytes / kWarpSize;
      forEachLane(lanes, [&](int lane) { access->addresses[lane] += lane * access->bytes; });
    }
    Staging staged;
    warp.loadLds(*source.only(lanes), staged.data());
    warp.storeGlobal(*target.only(lanes), staged.data());
  };
}

void tensorMap(Decoder& d) {
  d.needTarget(90);
  d.info.kind = InstructionClass::Other;
  d.instruction.needsBlock = true;
  d.needOneOf({"replace", "cp_fenceproxy"}) == 0 ? replace(d) : copyAndRelease(d);
}

/// The copy unit keeps maps in a cache of its own.
void checkAcquired(Warp& warp, int lane, DeviceAddress map) {
  const auto found = warp.block()->writtenMaps.find(map);
  if (found == warp.block()->writtenMaps.end()) return;
  const Clock& known = warp.timeline().view().finished;
  if (std::ranges::any_of(found->second.acquired, [&](Stamp at) { return known.covers(at); }))
    return;
  warp.report(FindingKind::MissingFence, lane, map,
              "this uses the tensor map that {} wrote, with no fence.proxy.tensormap between",
              mention(*found->second.writer));
}

Result<TensorMap> fetch(Warp& warp, int lane, uint64_t address) {
  TensorMap map;
  const std::span<const std::byte> arguments = warp.arguments();
  if (const uint64_t offset = address - kParameterWindow; offset < arguments.size()) {
    if (offset + kMapBytes > arguments.size()) {
      return fault("a tensor map ends past the kernel's {} bytes of parameters", arguments.size());
    }
    std::memcpy(&map, &arguments[offset], kMapBytes);
    return map;
  }
  const Buffer* buffer = warp.workgroup().memory.find(address, kMapBytes);
  if (buffer == nullptr) {
    return fault("a tensor map must be a parameter or in global memory, not at {}",
                 warp.workgroup().memory.describe(address));
  }
  if (warp.sanitizing()) checkAcquired(warp, lane, address);
  auto* bytes = reinterpret_cast<uint8_t*>(&map);
  for (int i = 0; i < kMapBytes; ++i) {
    bytes[i] = buffer->contents.data()[address - buffer->address + i] ^ buffer->flip;
  }
  return map;
}

constexpr auto kOpcodes = std::to_array<Opcode>({{"tensormap", tensorMap}});

}  // namespace

void tensorMapFence(Decoder& d) {
  if (d.needOneOf({"acquire", "release"}) == 1) {
    d.needOneOf({"cta", "cluster", "gpu", "sys"});
    return d.hasNoEffect();
  }
  const Address address = d.address(Space::Generic);
  takeScopeAndSize(d);
  d.info.kind = InstructionClass::Other;
  d.instruction.needsBlock = true;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    const Places places = locate(warp, address, Space::Generic, lanes, kMapAlignment);
    Timeline& timeline = warp.timeline();
    forEachLane(places.other, [&](int lane) {
      const auto found = warp.block()->writtenMaps.find(places.access.addresses[lane]);
      if (found == warp.block()->writtenMaps.end()) return;
      if (!timeline.view().finished.covers(found->second.written)) return;
      found->second.acquired.push_back(timeline.latest(Unit::Threads));
    });
  };
}

Result<TensorMapArguments> readTensorMap(Warp& warp, const Address& address, int lane) {
  warp.needDefined(address.base, LaneMask{1} << lane, "an address");
  const uint64_t place = get<uint64_t>(warp.values(address.base), lane) + address.offset;
  if (place % kMapAlignment != 0) {
    return fault("a tensor map must be aligned to {} bytes", kMapAlignment);
  }
  Result<TensorMapArguments> map = decodeTensorMap(LW_TRY(fetch(warp, lane, place)));
  if (!map) return fault("{}", map.error().message);
  return map;
}

std::span<const Opcode> tensorMapOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx
