#include "emulator/ptx/ops/access.h"

namespace lanewise::emulator::ptx {

LW_VECTORISED Register unstage(const Register* words, const Type type, int element) {
  const int first = element * type.bits;
  const Register& low = words[first / 32];
  const Register& high = words[(first + type.bits - 1) / 32];
  Register to;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t value = (low[lane] | uint64_t{high[lane]} << 32) >> first % 32;
    put(to, lane, extend(value, type.bits, type.isSigned()));
  }
  return to;
}

bool takeScope(Decoder& d) { return d.takeOneOf({"cta", "gpu", "sys"}).value_or(1) != 0; }

Ordering takeOrdering(Decoder& d) {
  if (d.take("volatile")) return {.isStrong = true};
  const auto semantics = d.takeOneOf({"relaxed", "acquire", "release", "acq_rel"});
  if (!semantics) d.take("weak");
  if (!semantics || !takeScope(d)) return {};
  return {true, (*semantics & 1) != 0, (*semantics & 2) != 0};
}

Space takeSpace(Decoder& d) {
  if (d.take("shared::cta")) return Space::Shared;
  const auto index = d.takeOneOf({"global", "shared", "local", "const", "param"});
  return index ? static_cast<Space>(*index + 1) : Space::Generic;
}

void takeCachePolicy(Decoder& d) {
  if (d.take("L2::cache_hint")) d.source(kB64);
}

LW_VECTORISED Places locate(Warp& warp, const Address& address, Space space, LaneMask lanes,
                            int bytes) {
  warp.needDefined(address.base, lanes, "an address");
  const bool isWide = space == Space::Generic || space == Space::Global || space == Space::Constant;
  const uint64_t mask = isWide ? ~0ULL : kWindowBytes - 1, offset = address.offset;
  const Register& base = warp.values(address.base);

  Places places;
  places.access.bytes = bytes;
  auto& addresses = places.access.addresses;
  LaneMask misaligned = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    addresses[lane] = (get<uint64_t>(base, lane) + offset) & mask;
    misaligned |= LaneMask{(addresses[lane] & (bytes - 1)) != 0} << lane;
  }
  if (space == Space::Generic) {
    forEachLane(lanes, [&](int lane) {
      const uint64_t window = addresses[lane] & -kWindowBytes;
      if (window != kSharedWindow && window != kLocalWindow) return;
      (window == kSharedWindow ? places.shared : places.local) |= LaneMask{1} << lane;
      addresses[lane] -= window;
    });
  }
  if (space == Space::Shared) places.shared = lanes;
  if (space == Space::Local) places.local = lanes;
  places.other = lanes & ~places.shared & ~places.local;
  if ((misaligned & lanes) == 0) return places;

  const int lane = std::countr_zero(misaligned & lanes);
  const std::string where = isWide && hasLane(places.other, lane)
                                ? warp.workgroup().memory.describe(addresses[lane])
                                : fmt::format("address {}", addresses[lane]);
  warp.fail(fault("lane {}'s access of {} bytes at {} is misaligned", lane, bytes, where));
  places.shared = places.local = places.other = 0;
  return places;
}

}  // namespace lanewise::emulator::ptx
