#include "timing/loaded_call.h"

#include <algorithm>
#include <set>

#include "runtime/tensor.h"
#include "support/files.h"

namespace lanewise::timing {
namespace {

Result<int64_t> valueOf(const Expr& expr, Sizes sizes) {
  const std::optional<int64_t> value = expr.evaluate(sizes);
  if (!value) return badInput("the sizes are too large for this bundle");
  return *value;
}

Status addBuffer(LoadedCall& call, std::string_view label, Buffer buffer) {
  buffer.address = LW_TRY(call.emulator->allocate(buffer.bytes, label));
  if (buffer.zeroed) LW_TRY(call.emulator->zero(buffer.address, buffer.bytes, nullptr));
  if (!buffer.contents.empty()) LW_TRY(call.emulator->upload(buffer.address, buffer.contents));
  call.buffers.push_back(buffer);
  return {};
}

Status addBuffers(LoadedCall& call, const Bundle& bundle, Sizes sizes,
                  std::span<const std::span<const std::byte>> arguments) {
  for (const auto* specs : {&bundle.arguments, &bundle.results}) {
    for (const TensorSpec& spec : *specs) {
      Buffer buffer{.bytes = LW_TRY(bytesOf(spec, sizes))};
      if (call.buffers.size() < arguments.size()) buffer.contents = arguments[call.buffers.size()];
      LW_TRY(addBuffer(call, spec.name, buffer));
      if (!arguments.empty() || !spec.indexBelow) continue;
      // Zeros would all pick one row or one expert, which the caches then hold.
      Tensor indices = LW_TRY(Tensor::zeros(spec.type, LW_TRY(shapeOf(spec, sizes))));
      drawIndices(indices, spec.indexBelow->evaluate(sizes).value_or(0), call.buffers.size());
      LW_TRY(call.emulator->upload(call.buffers.back().address, indices.data));
    }
  }
  for (const Blob& constant : bundle.constants) {
    LW_TRY(addBuffer(call, constant.name,
                     {.bytes = constant.data.size(), .contents = asBytes(constant.data)}));
  }
  for (const Scratch& scratch : LW_TRY(selectVariant(bundle, sizes))->scratch) {
    const auto bytes = static_cast<uint64_t>(LW_TRY(valueOf(scratch.bytes, sizes)));
    LW_TRY(addBuffer(call, scratch.name,
                     {.bytes = bytes, .zeroed = scratch.zeroed, .isTemporary = true}));
  }
  return {};
}

Result<std::vector<std::byte>> argumentsOf(const Launch& launch, const Bundle& bundle, Sizes sizes,
                                           std::span<const Buffer> buffers) {
  const size_t results = bundle.arguments.size(), constants = results + bundle.results.size();
  // In the order of KernelArgument::Kind.
  const std::array<size_t, 4> firstOfKind = {0, results, constants,
                                             constants + bundle.constants.size()};
  std::vector<uint64_t> values;
  for (const KernelArgument& argument : launch.arguments) {
    if (argument.kind == KernelArgument::Kind::Scalar) {
      values.push_back(LW_TRY(valueOf(argument.value, sizes)));
    } else {
      values.push_back(
          buffers[firstOfKind[static_cast<size_t>(argument.kind)] + argument.index].address);
    }
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return std::vector(bytes.begin(), bytes.end());
}

/// Whether a launch works on nothing but the function's tables of integers, and what has been made
/// of them. `tables` has the scratch buffers that hold such, and is brought up to date.
bool makesTables(const Launch& launch, const Bundle& bundle, std::set<int64_t>& tables) {
  using Kind = KernelArgument::Kind;
  bool takesTables = false, takesOthers = launch.multiplyAdds.asConstant() != 0;
  for (const KernelArgument& argument : launch.arguments) {
    const bool isGiven = argument.kind == Kind::Argument;
    const bool isTable = isGiven && !isFloat(bundle.arguments[argument.index].type) &&
                         bitsOf(bundle.arguments[argument.index].type) >= 32;
    takesTables |= isTable || (argument.kind == Kind::Scratch && tables.contains(argument.index));
    takesOthers |= argument.kind == Kind::Result || (isGiven && !isTable);
  }
  if (!takesTables || takesOthers) return false;
  for (const KernelArgument& argument : launch.arguments) {
    if (argument.kind == Kind::Scratch) tables.insert(argument.index);
  }
  return true;
}

/// Whether a launch takes indices that were drawn, or a table that was made. A workgroup that goes
/// from tile to tile may then find in each trip whether it has anything to do.
bool readsTables(const Launch& launch, const Bundle& bundle, const std::set<int64_t>& tables) {
  return std::ranges::any_of(launch.arguments, [&](const KernelArgument& argument) {
    using Kind = KernelArgument::Kind;
    return (argument.kind == Kind::Scratch && tables.contains(argument.index)) ||
           (argument.kind == Kind::Argument && bundle.arguments[argument.index].indexBelow);
  });
}

}  // namespace

Result<LoadedCall> loadCall(const Bundle& bundle, Sizes sizes, const Target& target,
                            std::span<const std::span<const std::byte>> contents) {
  LW_TRY(checkSizes(bundle, sizes));
  LoadedCall call{.emulator = LW_TRY(makeEmulator(target))};
  LW_TRY(addBuffers(call, bundle, sizes, contents));
  call.modules.resize(bundle.modules.size());
  call.launches = LW_TRY(launchesFor(bundle, sizes));
  std::set<int64_t> tables;
  for (const Launch* launch : call.launches) {
    std::unique_ptr<DeviceModule>& module = call.modules[launch->module];
    if (!module) module = LW_TRY(call.emulator->load(asBytes(bundle.modules[launch->module].data)));
    call.kernels.push_back(LW_TRY(module->kernel(launch->symbol)));
    const LaunchGeometry geometry{*LW_TRY(gridOf(*launch, sizes)), launch->block,
                                  launch->dynamicLdsBytes};
    std::vector<std::byte> arguments = LW_TRY(argumentsOf(*launch, bundle, sizes, call.buffers));
    call.subjects.push_back({.emulator = *call.emulator,
                             .kernel = *call.kernels.back(),
                             .geometry = geometry,
                             .arguments = std::move(arguments),
                             .buffers = call.buffers,
                             .maySkim = contents.empty() && !readsTables(*launch, bundle, tables),
                             .maySkipProducts = contents.empty(),
                             .makesTables = makesTables(*launch, bundle, tables)});
  }
  return call;
}

}  // namespace lanewise::timing
