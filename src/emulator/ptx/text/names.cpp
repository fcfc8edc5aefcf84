#include "emulator/ptx/text/names.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

namespace lanewise::emulator::ptx {
namespace {

using Triple = std::array<uint32_t, 3>;

template <int Axis>
uint32_t threadId(const LaunchGeometry& geometry, const Triple& /*block*/, uint32_t thread) {
  for (int axis = 0; axis < Axis; ++axis) thread /= geometry.block[axis];
  return thread % geometry.block[Axis];
}

template <int Axis>
uint32_t blockId(const LaunchGeometry& /*geometry*/, const Triple& block, uint32_t /*thread*/) {
  return block[Axis];
}

template <Triple LaunchGeometry::* Sizes, int Axis>
uint32_t extent(const LaunchGeometry& geometry, const Triple& /*block*/, uint32_t /*thread*/) {
  return (geometry.*Sizes)[Axis];
}

constexpr auto kSpecialRegisters = std::to_array<SpecialRegister>({
    {"%tid.x", threadId<0>},
    {"%tid.y", threadId<1>},
    {"%tid.z", threadId<2>},
    {"%ctaid.x", blockId<0>},
    {"%ctaid.y", blockId<1>},
    {"%ctaid.z", blockId<2>},
    {"%ntid.x", extent<&LaunchGeometry::block, 0>},
    {"%ntid.y", extent<&LaunchGeometry::block, 1>},
    {"%ntid.z", extent<&LaunchGeometry::block, 2>},
    {"%nctaid.x", extent<&LaunchGeometry::grid, 0>},
    {"%nctaid.y", extent<&LaunchGeometry::grid, 1>},
    {"%nctaid.z", extent<&LaunchGeometry::grid, 2>},
    {"%laneid", [](auto&, auto&, uint32_t thread) { return thread % kWarpSize; }},
    {"%warpid", [](auto&, auto&, uint32_t thread) { return thread / kWarpSize; }},
    {"%lanemask_eq", [](auto&, auto&, uint32_t thread) { return 1U << thread % kWarpSize; }},
    {"%lanemask_lt", [](auto&, auto&, uint32_t thread) { return ~(~0U << thread % kWarpSize); }},
    {"%lanemask_le", [](auto&, auto&, uint32_t thread) { return ~(~1U << thread % kWarpSize); }},
    {"%lanemask_gt", [](auto&, auto&, uint32_t thread) { return ~1U << thread % kWarpSize; }},
    {"%lanemask_ge", [](auto&, auto&, uint32_t thread) { return ~0U << thread % kWarpSize; }},
    {"%dynamic_smem_size", [](auto& launch, auto&, uint32_t) { return launch.dynamicLdsBytes; }},
    {"WARP_SZ", [](auto&, auto&, uint32_t) { return uint32_t{kWarpSize}; }},
});

std::optional<int> declaredBits(const Scope& scope, llvm::StringRef name) {
  if (const auto found = scope.registerBits.find(name); found != scope.registerBits.end()) {
    return found->second;
  }
  const llvm::StringRef stem = name.rtrim("0123456789");
  const auto found = scope.numbered.find(stem);
  uint64_t number = 0;
  if (found == scope.numbered.end() || name.substr(stem.size()).getAsInteger(10, number) ||
      number >= found->second.count) {
    return std::nullopt;
  }
  return found->second.bits;
}

}  // namespace

Names::Names(const Entry& entry, Symbols symbols, Kernel& kernel)
    : sink{kernel.slots++},
      undefined{kernel.slots++},
      carry{kernel.slots++, 1},
      entry_(entry),
      symbols_(std::move(symbols)),
      kernel_(kernel) {}

std::pair<uint32_t, bool> Names::slotFor(int scope, std::string_view name) {
  const auto [found, isNew] = registers_.try_emplace({scope, name}, kernel_.slots);
  if (isNew) ++kernel_.slots;
  return {found->second, isNew};
}

std::optional<Slot> Names::declaredRegister(int scope, std::string_view name) {
  for (; scope >= 0; scope = entry_.scopes[scope].parent) {
    if (const auto bits = declaredBits(entry_.scopes[scope], name)) {
      return Slot{slotFor(scope, name).first, *bits};
    }
  }
  return std::nullopt;
}

std::optional<Slot> Names::specialRegister(std::string_view name) {
  const auto* found = std::ranges::find(kSpecialRegisters, name, &SpecialRegister::name);
  if (found == kSpecialRegisters.end()) return std::nullopt;
  const auto [index, isNew] = slotFor(-1, found->name);
  if (isNew) kernel_.specialRegisters.emplace_back(index, found);
  return Slot{index};
}

std::optional<Symbol> Names::symbol(std::string_view name) const {
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Names::label(int scope, std::string_view name) const {
  for (; scope >= 0; scope = entry_.scopes[scope].parent) {
    const auto& labels = entry_.scopes[scope].labels;
    if (const auto found = labels.find(name); found != labels.end()) return found->second;
  }
  return std::nullopt;
}

std::span<const std::string_view> Names::branchTargets(int scope, std::string_view name) const {
  for (; scope >= 0; scope = entry_.scopes[scope].parent) {
    const auto& lists = entry_.scopes[scope].branchTargets;
    if (const auto found = lists.find(name); found != lists.end()) return found->second;
  }
  return {};
}

Slot Names::constant(uint64_t value, int bits) {
  const auto [found, isNew] = constants_.try_emplace(value, kernel_.slots);
  if (isNew) kernel_.constants.emplace_back(kernel_.slots++, value);
  return {found->second, bits};
}

}  // namespace lanewise::emulator::ptx
