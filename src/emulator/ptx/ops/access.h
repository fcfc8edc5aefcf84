#pragma once

#include "emulator/ptx/decoder.h"
#include "emulator/ptx/warp.h"
#include "emulator/tensor_map.h"

/// What the instructions that touch memory share.
namespace lanewise::emulator::ptx {

/// Up to 16 bytes a lane, on their way between registers and memory.
struct Staging {
  std::array<Register, 4> values, undefined;

  LaneData data() { return {values.data(), undefined.data()}; }
};

/// Takes one element out of staged words, and extends it to 64 bits.
LW_VECTORISED Register unstage(const Register* words, Type type, int element);

struct Ordering {
  bool isStrong = false, acquires = false, releases = false;

  [[nodiscard]] Coherence coherence() const {
    return isStrong ? Coherence::Device : Coherence::Unit;
  }
};

/// Whether the scope reaches other blocks.
bool takeScope(Decoder& d);
Ordering takeOrdering(Decoder& d);

/// `Space::Generic` if the instruction names none.
Space takeSpace(Decoder& d);

/// Where an instruction's lanes go, each in the addresses of its own state space.
struct Places {
  LaneAccess access;
  LaneMask shared = 0, local = 0, other = 0;

  /// Null if there are no such lanes.
  const LaneAccess* only(LaneMask lanes) {
    access.lanes = lanes;
    return lanes == 0 ? nullptr : &access;
  }
};

/// A misaligned address stops the launch, as it does on hardware, and leaves no lanes.
Places locate(Warp& warp, const Address& address, Space space, LaneMask lanes, int bytes);

/// The last operand, if there is to be one. The emulator has no cache for it to steer.
void takeCachePolicy(Decoder& d);

/// The one that a lane names, whose use is recorded with that stamp. Null after a fault.
Mbarrier* findMbarrier(Warp& warp, const Address& address, Space space, int lane, Stamp stamp);
Result<TensorMapArguments> readTensorMap(Warp& warp, const Address& address, int lane);

// The forms of an opcode that are in another file than its others.

/// `cp.async.bulk`, or `cp.reduce.async.bulk`.
void bulkCopy(Decoder& d, bool reduces);
/// `cp.async.mbarrier.arrive`.
void arriveAfterCopies(Decoder& d);
/// `fence.proxy.tensormap::generic`.
void tensorMapFence(Decoder& d);

}  // namespace lanewise::emulator::ptx
