// Gives every use of LDS its bytes.
//
// A buffer lives from its first access to its last, and through the whole of any loop that accesses
// it. Buffers that live equally long and have as many slots form a ring, and lie slot by slot, so
// that one offset selects a slot of them all:
//
//   | a[0] b[0] | a[1] b[1] |
//
// Each ring takes the lowest place that is free for all its life. A conversion or an arrival needs
// LDS only while it runs, and takes what lies above the rings that are live then. Reuse is safe
// since every use of LDS starts with a barrier. A loader's mbarriers live for the whole kernel.
#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "dialect/warpgroups.h"
#include "passes/passes.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

using mlir::Operation;

/// A whole number of rows of banks on any target, so that a swizzle does what it was made for.
constexpr int kAlignment = 256;

/// The first and the last of some ops, which are numbered in the order of the text.
struct Lifetime {
  int first = std::numeric_limits<int>::max(), last = 0;

  [[nodiscard]] bool overlaps(const Lifetime& other) const {
    return first <= other.last && other.first <= last;
  }
  bool operator==(const Lifetime&) const = default;
};

/// Of each op, with all that is nested in it.
using Lifetimes = llvm::DenseMap<Operation*, Lifetime>;

Lifetimes numberOps(mlir::func::FuncOp kernel) {
  Lifetimes lifetimes;
  int next = 0;
  kernel->walk([&](Operation* op, const mlir::WalkStage& stage) {
    if (stage.isBeforeAllRegions()) lifetimes[op].first = next++;
    if (stage.isAfterAllRegions()) lifetimes[op].last = next - 1;
  });
  return lifetimes;
}

struct Ring {
  Lifetime lifetime;
  int slots = 1;
  llvm::SmallVector<lw::LdsBufferOp> buffers;
  int64_t base = 0, stride = 0;
  int alignment = 16;  ///< Of each buffer.

  [[nodiscard]] int64_t bytesOf(lw::LdsBufferOp buffer) const {
    return roundUp(buffer.getType().getLdsBytes(), alignment);
  }
  [[nodiscard]] int64_t end() const { return base + slots * stride; }
};

std::vector<Ring> ringsOf(mlir::func::FuncOp kernel, const Lifetimes& lifetimes) {
  std::vector<Ring> rings;
  kernel.walk([&](lw::LdsBufferOp buffer) {
    Lifetime lifetime;
    for (Operation* user : buffer->getUsers()) {
      const Lifetime use = lifetimes.at(buffer->getBlock()->findAncestorOpInBlock(*user));
      lifetime = {std::min(lifetime.first, use.first), std::max(lifetime.last, use.last)};
      if (isa<lw::LoaderOp>(user)) lifetime = lifetimes.at(kernel);
    }
    const int slots = static_cast<int>(buffer.getSlots());
    auto ring = llvm::find_if(
        rings, [&](const Ring& each) { return each.lifetime == lifetime && each.slots == slots; });
    if (ring == rings.end()) ring = rings.insert(ring, {lifetime, slots});
    ring->buffers.push_back(buffer);
    if (lw::isReadByProducts(buffer)) ring->alignment = kSwizzleAlignment;
  });
  for (Ring& ring : rings) {
    for (const lw::LdsBufferOp buffer : ring.buffers) ring.stride += ring.bytesOf(buffer);
  }
  return rings;
}

int64_t lowestPlaceFor(const Ring& ring, std::span<const Ring> placed) {
  int64_t base = 0;
  for (bool moved = true; std::exchange(moved, false);) {
    for (const Ring& other : placed) {
      if (!other.lifetime.overlaps(ring.lifetime) || other.end() <= base ||
          base + ring.slots * ring.stride <= other.base)
        continue;
      base = roundUp(other.end(), std::max(kAlignment, ring.alignment));
      moved = true;
    }
  }
  return base;
}

}  // namespace

Status allocateLds(mlir::func::FuncOp kernel) {
  const Lifetimes lifetimes = numberOps(kernel);
  std::vector<Ring> rings = ringsOf(kernel, lifetimes);
  for (auto [number, ring] : llvm::enumerate(rings)) {
    const Architecture& architecture = *LW_TRY(lw::targetOf(kernel)).architecture;
    ring.base = lowestPlaceFor(ring, std::span(rings).first(number));
    if (ring.end() > architecture.ldsBytesPerWorkgroup) {
      return badInput("the tiles that are live together need {} bytes of LDS, but {} has {}",
                      ring.end(), architecture.name, architecture.ldsBytesPerWorkgroup);
    }
    int64_t base = ring.base;
    for (lw::LdsBufferOp buffer : ring.buffers) {
      buffer.setBase(base);
      buffer.setStride(ring.stride);
      base += ring.bytesOf(buffer);
    }
  }
  kernel.walk([&](Operation* op) {
    if (!isa<lw::ConvertLayoutOp, lw::ArriveOp>(op)) return;
    int64_t top = 0;
    for (const Ring& ring : rings) {
      if (ring.lifetime.overlaps(lifetimes.at(op))) top = std::max(top, ring.end());
    }
    lw::setNumber(op, lw::kLdsBase, static_cast<int>(roundUp(top, kAlignment)));
  });
  return {};
}

}  // namespace lanewise
