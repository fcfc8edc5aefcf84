#include "targets.h"

#include <cstring>

#include "bundle/binding.h"
#include "bundle/manifest.h"
#include "emulator/emulator.h"
#include "kernels/gemm/scheduling/schedule.h"
#include "layout/tile_layout.h"
#include "runtime/npy.h"
#include "runtime/packing.h"
#include "runtime/safetensors.h"
#include "schedule/tuning_store.h"
#include "support/files.h"

namespace lanewise::fuzz {
namespace {

/// Loads, decodes and briefly runs each kernel, with a buffer for every eight-byte argument.
Status feedKernels(std::string_view input) {
  const std::span<const std::byte> image = asBytes(input);
  const Target target = LW_TRY(parseTarget(LW_TRY(architectureOfImage(image))));
  const auto emulator =
      LW_TRY(makeEmulator(target, {.sanitize = true, .instructionBudget = 1000, .threads = 1}));
  const auto module = LW_TRY(emulator->load(image));
  const DeviceAddress buffer = LW_TRY(emulator->allocate(1 << 16, "buffer"));
  LW_TRY(emulator->zero(buffer, 1 << 16, nullptr));
  for (const auto& kernel : LW_TRY(emulator->inspect(image))) {
    std::vector<std::byte> arguments;
    for (const KernelParameter& parameter :
         kernel->parameters.value_or(std::vector<KernelParameter>{{0, 8}})) {
      arguments.resize(parameter.offset + parameter.bytes, std::byte{1});
      if (parameter.bytes == 8) std::memcpy(&arguments[parameter.offset], &buffer, 8);
    }
    const LaunchGeometry geometry{{2, 1, 1}, {static_cast<uint32_t>(kernel->waveSize), 1, 1}, 1024};
    LW_TRY(LW_TRY(module->kernel(kernel->name))->launch(geometry, arguments, nullptr));
  }
  return {};
}

Status feedNpy(std::string_view input) {
  (void)parseNpy(input, ElementType::BF16);
  LW_TRY(parseNpy(input));
  return {};
}

/// A few bytes of JSON can describe a tensor that takes minutes to pack, and that is no fault.
Status checkIsSmall(const Shape& shape) {
  if (LW_TRY(denseBytes(shape, ElementType::I8)) <= 1 << 12) return {};
  return badInput("too large to be worth the time");
}

Status feedSafetensors(std::string_view input) {
  (void)parseSafetensors(input, "b", ElementType::BF16);
  const Tensor tensor = LW_TRY(parseSafetensors(input));
  if (!tensor.packed) return {};
  LW_TRY(checkIsSmall(tensor.shape));
  LW_TRY(unpack(tensor));
  return {};
}

/// Packs and unpacks a tensor with it too, and reads its description as `--packed-like` does.
Status feedPackedLayout(std::string_view input) {
  const PackedLayout layout = LW_TRY(parsePackedLayout(input));
  if (parsePackedLayout(serialise(layout)) != layout)
    return internalError("the layout is another once it is written and read again");
  const Result<TileLayout> tile = TileLayout::parse(layout.description);
  Shape shape = layout.shape;
  std::ranges::replace(shape, kDynamicExtent, 3);
  LW_TRY(checkIsSmall(shape));
  LW_TRY(checkIsSmall(LW_TRY(paddedShape(layout, shape))));
  LW_TRY(unpack(LW_TRY(pack(LW_TRY(Tensor::zeros(layout.type, shape)), layout))));
  if (!tile) return tl::unexpected(tile.error());
  return {};
}

/// The schedule in it is read as `--set` is, and must print as it reads.
Status feedTuningResult(std::string_view input) {
  const std::optional<TuningResult> result = parseTuningResult(input);
  if (!result) return badInput("this is no tuning result");
  gemm::Constraints given, printed;
  LW_TRY(given.set(result->schedule));
  const std::string text = given.over({}).text();
  if (printed.set(text) && printed.over({}).text() != text)
    return internalError("'{}' is another schedule once it is read again", text);
  return {};
}

/// Evaluates the expressions too, as a call would.
Status feedManifest(std::string_view input) {
  const Bundle bundle = LW_TRY(parseManifest(input)).bundle;
  const std::vector<int64_t> sizes(bundle.sizes.size(), 4096);
  for (const Launch* launch : LW_TRY(launchesFor(bundle, sizes))) LW_TRY(gridOf(*launch, sizes));
  return {};
}

}  // namespace

std::span<const Parser> parsers() {
  static constexpr auto kParsers = std::to_array<Parser>({
      {"code-object", feedKernels},
      {"ptx", feedKernels, true},
      {"npy", feedNpy},
      {"safetensors", feedSafetensors},
      {"packed-layout", feedPackedLayout, true},
      {"manifest", feedManifest, true},
      {"tuning", feedTuningResult},
      {"shorthand", feedShorthand},
      {"ranges", feedRanges},
      {"mlir", feedMlir, true},
  });
  return kParsers;
}

}  // namespace lanewise::fuzz
