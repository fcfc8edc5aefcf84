// Hopper's copies between global and shared memory: of a run of bytes, or of a box of a tensor.
//
// One thread starts a copy. A load reports its bytes to an mbarrier, and stores are waited for in
// groups. Here either takes effect at once, with a stamp that lets the sanitizer judge it.

#include <cstring>

#include "emulator/ptx/ops/access.h"
#include "emulator/ptx/ops/atomics.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr int kPieceBytes = 16;
constexpr int kBoxAlignment = 128;
/// Repeated, it is a NaN in every float type. The manual does not give hardware's.
constexpr uint32_t kNanFill = 0x7ff77ff7;

/// Sixteen bytes of shared memory, of which the first `bytes` have a place in global memory.
struct Piece {
  uint64_t shared = 0;
  DeviceAddress global = 0;
  int bytes = kPieceBytes;
};

struct Transfer {
  std::vector<Piece> pieces;
  std::string_view type;
  uint32_t fill = 0;
};

/// A copy as it is written.
struct BulkCopy {
  bool loads = false;
  Address shared, global;         ///< The second is that of the tensor map, if there is one.
  std::vector<Slot> coordinates;  ///< Empty for a run of bytes.
  Slot size;
  Address mbarrier;
  std::optional<Atomic> reduction;
  std::string_view type;  ///< Of a reduction with no tensor map.
};

Failure tooLarge(uint64_t bytes, uint64_t sharedBytes) {
  return fault("a copy of {} bytes is larger than the {} bytes of shared memory allocated", bytes,
               sharedBytes)
      .note("--shared (in Python, shared=) may be missing, or too small");
}

Status checkSupported(const TensorMapArguments& map) {
  if (map.interleave != 0) return badInput("the emulator does not support interleaved tensor maps");
  if (map.typeName().ends_with(".ftz")) {
    return badInput("the emulator does not support tensor maps of {}", map.typeName());
  }
  if (map.swizzle != 0 && map.box[0] * map.elementBytes() != map.swizzleBytes()) {
    return badInput("the emulator does not support a box whose rows are shorter than its swizzle");
  }
  return {};
}

/// The box lies densely in shared memory, dimension 0 fastest. A swizzle then exchanges the pieces
/// of each 128 bytes, by the next bits of their address.
Result<Transfer> boxAt(const TensorMapArguments& map, std::span<const int64_t> first,
                       uint64_t shared, uint64_t sharedBytes) {
  LW_TRY(checkSupported(map));
  if (first.size() != map.rank) {
    return fault("this gives {} coordinates in a tensor of rank {}", first.size(), map.rank);
  }
  const int64_t elementBytes = map.elementBytes(), rowBytes = map.box[0] * elementBytes;
  if (first[0] * elementBytes % kPieceBytes != 0) {
    return fault("a box that starts at element {} of its row is misaligned", first[0]);
  }
  const auto taken = [&](size_t i) { return (map.box[i] + map.steps[i] - 1) / map.steps[i]; };
  uint64_t rows = 1;
  for (size_t i = 1; i < map.rank; ++i) rows *= taken(i);
  if (rows * rowBytes > sharedBytes) {
    return tooLarge(rows * rowBytes, sharedBytes);
  }

  Transfer transfer{.type = map.typeName(), .fill = map.fill != 0 ? kNanFill : 0};
  for (uint64_t row = 0; row < rows; ++row) {
    DeviceAddress start = map.address;
    bool isInside = true;
    for (uint64_t i = 1, rest = row; i < map.rank; rest /= taken(i++)) {
      const uint64_t index = first[i] + rest % taken(i) * map.steps[i];
      isInside &= index < map.sizes[i];
      start += index * map.strides[i - 1];
    }
    for (int64_t byte = 0; byte < rowBytes; byte += kPieceBytes, shared += kPieceBytes) {
      const int64_t offset = first[0] * elementBytes + byte;
      const int64_t left = static_cast<int64_t>(map.sizes[0]) * elementBytes - offset;
      const int64_t bytes = isInside && offset >= 0 ? std::clamp<int64_t>(left, 0, kPieceBytes) : 0;
      transfer.pieces.push_back({shared ^ (shared >> 3 & (map.swizzleBytes() - kPieceBytes)),
                                 start + offset, static_cast<int>(bytes)});
    }
  }
  return transfer;
}

Result<Transfer> transferOf(const BulkCopy& copy, Warp& warp, int lane) {
  const LaneMask own = LaneMask{1} << lane;
  const auto valueOf = [&](Slot slot) {
    warp.needDefined(slot, own, "the extent of a copy");
    return warp.values(slot)[lane];
  };
  const bool isBox = !copy.coordinates.empty();
  const uint64_t shared =
      locate(warp, copy.shared, Space::Shared, own, kPieceBytes).access.addresses[lane];
  const uint64_t sharedBytes = warp.workgroup().lds.size();
  if (isBox) {
    if (shared % kBoxAlignment != 0) {
      return fault("a box at shared address {} is misaligned: it needs a multiple of {}", shared,
                   kBoxAlignment);
    }
    std::vector<int64_t> first;
    first.reserve(copy.coordinates.size());
    for (const Slot slot : copy.coordinates) first.push_back(static_cast<int32_t>(valueOf(slot)));
    return boxAt(LW_TRY(readTensorMap(warp, copy.global, lane)), first, shared, sharedBytes);
  }
  const uint64_t global =
      locate(warp, copy.global, Space::Global, own, kPieceBytes).access.addresses[lane];
  const uint64_t size = valueOf(copy.size);
  if (size % kPieceBytes != 0) {
    return fault("a bulk copy moves a multiple of {} bytes, not {}", kPieceBytes, size);
  }
  if (size > sharedBytes) return tooLarge(size, sharedBytes);
  Transfer transfer{.type = copy.type};
  for (uint64_t at = 0; at < size; at += kPieceBytes)
    transfer.pieces.push_back({shared + at, global + at});
  return transfer;
}

/// Moves the pieces of one lane's copy.
class Mover {
 public:
  Mover(Warp& warp, int lane) : warp_(warp), group_(warp.workgroup()), lane_(lane) {}

  void load(const Piece& piece, const Transfer& transfer) {
    std::array<uint32_t, kPieceBytes / 4> words, undefined = {};
    words.fill(transfer.fill);
    forEachPart(piece, piece.bytes == kPieceBytes ? kPieceBytes : 1, [&](auto bytes, int at) {
      warp_.loadGlobal(access_, staged_.data());
      writeLane<bytes>(reinterpret_cast<uint8_t*>(words.data()) + at, staged_.values.data(), lane_);
      writeLane<bytes>(reinterpret_cast<uint8_t*>(undefined.data()) + at, staged_.undefined.data(),
                       lane_);
    });
    if (transfer.type == "tf32") std::ranges::transform(words, words.begin(), roundedToTf32);
    std::memcpy(&group_.lds[piece.shared], words.data(), kPieceBytes);
    if (warp_.sanitizing())
      std::memcpy(&group_.ldsUndefined[piece.shared], undefined.data(), kPieceBytes);
  }

  void store(const Piece& piece) {
    forEachPart(piece, piece.bytes == kPieceBytes ? kPieceBytes : 1, [&](auto bytes, int at) {
      stage<bytes>(piece.shared + at);
      warp_.storeGlobal(access_, staged_.data());
    });
  }

  void reduce(const Piece& piece, Atomic operation, const Type& type) {
    forEachPart(piece, type.bits / 8, [&](auto bytes, int at) {
      stage<bytes>(piece.shared + at);
      const auto whole = [&](const auto& words) {
        return (words[0][lane_] | uint64_t{words[1][lane_]} << 32) & lowBits(type.bits);
      };
      const AtomicUpdate update = [&](int /*lane*/, uint64_t old) {
        return atomicResult(operation, type, true, old, whole(staged_.values), 0);
      };
      warp_.atomicGlobal(access_, update, whole(staged_.undefined) != 0 ? access_.lanes : 0, {});
    });
  }

 private:
  /// To nearest even.
  static uint32_t roundedToTf32(uint32_t bits) {
    constexpr uint32_t kExponent = 0x7f800000, kDropped = 0x1fff;
    if ((bits & kExponent) == kExponent) return bits;
    return (bits + kDropped / 2 + (bits >> 13 & 1)) & ~kDropped;
  }

  template <class Visit>
  void forEachPart(const Piece& piece, int partBytes, Visit visit) {
    access_.lanes = LaneMask{1} << lane_;
    access_.bytes = partBytes;
    withWidth(partBytes, [&](auto bytes) {
      for (int at = 0; at < piece.bytes; at += bytes) {
        access_.addresses[lane_] = piece.global + at;
        visit(bytes, at);
      }
    });
  }

  template <int Bytes>
  void stage(uint64_t shared) {
    readLane<Bytes>(staged_.values.data(), lane_, &group_.lds[shared]);
    if (warp_.sanitizing())
      readLane<Bytes>(staged_.undefined.data(), lane_, &group_.ldsUndefined[shared]);
  }

  Warp& warp_;
  Workgroup& group_;
  int lane_;
  LaneAccess access_ = {};
  Staging staged_ = {};
};

Status execute(const BulkCopy& copy, Warp& warp, int lane) {
  const Transfer transfer = LW_TRY(transferOf(copy, warp, lane));
  if (warp.state() == Wave::State::Ended) return {};
  const Type* type = findType(transfer.type);
  if (copy.reduction && (type->elementBits() == 8 || type->name == "u16" || type->name == "tf32" ||
                         (type->isFloat() && *copy.reduction > Atomic::Max))) {
    return fault("this reduction cannot be done on {}", type->name);
  }
  Mbarrier* barrier = nullptr;
  Stamp stamp;
  if (copy.loads) {
    barrier = findMbarrier(warp, copy.mbarrier, Space::Shared, lane, Stamp());
    if (barrier == nullptr) return {};
    stamp = barrier->startLoad(warp.instruction());
    warp.block()->use(warp, lane, stamp, LdsUse::Atomic, barrier->address(), sizeof(uint64_t));
  } else {
    stamp = warp.timeline().start(Unit::BulkStores, warp.instruction());
  }

  Mover mover(warp, lane);
  for (const Piece& piece : transfer.pieces) {
    if (!warp.isInShared(lane, piece.shared, kPieceBytes)) continue;
    warp.block()->use(warp, lane, stamp, copy.loads ? LdsUse::AsyncWrite : LdsUse::Read,
                      piece.shared, kPieceBytes);
    copy.loads       ? mover.load(piece, transfer)
    : copy.reduction ? mover.reduce(piece, *copy.reduction, *type)
                     : mover.store(piece);
  }
  const auto bytes = static_cast<int64_t>(transfer.pieces.size()) * kPieceBytes;
  Counters& counters = warp.workgroup().counters;
  (copy.loads ? counters.ldsBytesWritten : counters.ldsBytesRead) += bytes;
  if (!copy.loads) return {};
  warp.block()->noteProgress();
  warp.workgroup().globalRaces.orderWaves();
  return barrier->expectBytes(-bytes);
}

/// The operand in global memory: an address, or a tensor map with coordinates.
void takeGlobal(Decoder& d, BulkCopy& copy, int rank) {
  copy.global = rank == 0 ? d.address(Space::Global) : d.tensorAddress(rank, copy.coordinates);
}

void bulkGroups(Decoder& d, bool waits) {
  // Nothing checks a store's arrival in global memory, so both forms of the wait are alike.
  if (waits) d.take("read");
  const uint64_t left = waits ? d.literal() : 0;
  d.info.kind = waits ? InstructionClass::Wait : InstructionClass::Other;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    Timeline& timeline = warp.timeline();
    waits ? timeline.finishGroups(Unit::BulkStores, left) : timeline.commit(Unit::BulkStores);
  };
}

}  // namespace

void bulkCopy(Decoder& d, bool reduces) {
  d.needTarget(90);
  d.instruction.needsBlock = true;
  if (const auto form = d.takeOneOf({"commit_group", "wait_group"}))
    return bulkGroups(d, form == 1);

  BulkCopy copy;
  const int rank = d.take("tensor") ? 1 + d.needOneOf({"1d", "2d", "3d", "4d", "5d"}) : 0;
  if (rank != 0) d.take("tile");
  d.need("global");
  const bool prefetches = !reduces && d.take("prefetch");
  if (prefetches) {
    d.need("L2");
  } else {
    copy.loads = !reduces && d.needOneOf({"bulk_group", "mbarrier::complete_tx::bytes"}) == 1;
    // With no clusters, a block is its own cluster.
    if (!copy.loads || !d.take("shared::cluster")) d.need("shared::cta");
  }
  if (reduces) {
    d.need("bulk_group");
    copy.reduction =
        static_cast<Atomic>(d.needOneOf({"add", "min", "max", "inc", "dec", "and", "or", "xor"}));
    d.take("noftz");
    if (rank == 0) copy.type = d.type("u32 s32 u64 s64 b32 b64 f16 bf16 f32 f64").name;
  }

  if (copy.loads) copy.shared = d.address(Space::Shared);
  takeGlobal(d, copy, rank);
  if (!copy.loads && !prefetches) copy.shared = d.address(Space::Shared);
  if (rank == 0) copy.size = d.source(kB32);
  if (copy.loads) copy.mbarrier = d.address(Space::Shared);
  takeCachePolicy(d);
  if (prefetches) return d.hasNoEffect();

  d.info.kind = copy.loads ? InstructionClass::GlobalLoad
                : reduces  ? InstructionClass::GlobalAtomic
                           : InstructionClass::GlobalStore;
  d.info.bytesPerLane = kPieceBytes;
  d.info.loadsIntoLds = copy.loads;
  d.instruction.effect = [copy](Warp& warp, const Instruction&, LaneMask lanes) {
    forEachLane(lanes, [&](int lane) {
      if (const Status status = execute(copy, warp, lane); !status)
        warp.fail(Failure(status.error()));
    });
  };
}

}  // namespace lanewise::emulator::ptx
