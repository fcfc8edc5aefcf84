#include <fmt/ranges.h>

#include "api/handles.h"
#include "emulator/emulator.h"
#include "emulator/mapped_arguments.h"
#include "report/lane_map.h"
#include "runtime/stored_type.h"
#include "support/files.h"
#include "timing/profile_json.h"

using namespace lanewise;
using namespace lanewise::api;

namespace {

/// The chip that the bundle was scheduled for, with its target's features.
Result<Target> targetOf(const Bundle& bundle) {
  const size_t features = std::min(bundle.target.find(':'), bundle.target.size());
  return parseTarget(bundle.chip.empty() ? bundle.target
                                         : bundle.chip + bundle.target.substr(features));
}

Result<std::string> disassemble(const Bundle& bundle) {
  const auto emulator = LW_TRY(makeEmulator(LW_TRY(targetOf(bundle))));
  std::string text;
  for (const Blob& module : bundle.modules) {
    if (module.name.ends_with(".ptx")) {
      text += module.data;
      continue;
    }
    for (const auto& kernel : LW_TRY(emulator->inspect(asBytes(module.data)))) {
      text += kernel->name + ":\n";
      for (const InstructionInfo& instruction : kernel->instructions) {
        text += fmt::format("  {:6x}:  {}\n", instruction.offset, instruction.text);
      }
    }
  }
  return text;
}

}  // namespace

lanewise_status lanewise_bundle_assembly(const lanewise_bundle* bundle, char** text) {
  return produce(text, [&]() -> Result<char*> {
    LW_REQUIRE(bundle);
    std::string emitted;
    for (const Blob& extra : bundle->bundle->extras) {
      if (extra.name.ends_with(".s")) emitted += extra.data;
    }
    return newText(emitted.empty() ? LW_TRY(disassemble(*bundle->bundle)) : emitted);
  });
}

lanewise_status lanewise_bundle_profile(const lanewise_bundle* bundle, const int64_t* sizes,
                                        char** json) {
  return produce(json, [&]() -> Result<char*> {
    LW_REQUIRE(bundle);
    const Bundle& held = *bundle->bundle;
    const Sizes checked = LW_TRY(sizesOf(held, sizes));
    const Bundle plain = LW_TRY(withMapsAsArguments(held, checked));
    return newText(jsonOf(LW_TRY(profileBundle(plain, checked, LW_TRY(targetOf(held))))).dump());
  });
}

lanewise_status lanewise_bundle_profile_with(const lanewise_bundle* bundle, const int64_t* sizes,
                                             const lanewise_tensor* const* contents, char** json) {
  return produce(json, [&]() -> Result<char*> {
    LW_REQUIRE(bundle);
    const Bundle& held = *bundle->bundle;
    if (!held.arguments.empty()) LW_REQUIRE(contents);
    const Sizes checked = LW_TRY(sizesOf(held, sizes));
    std::vector<std::span<const std::byte>> data(held.arguments.size());
    for (size_t i = 0; i < data.size(); ++i) {
      if (contents[i] == nullptr) continue;
      const TensorSpec& spec = held.arguments[i];
      const TensorView& given = contents[i]->view;
      LW_TRY(checkType(given, spec, i));
      const std::vector<int64_t> shape = LW_TRY(shapeOf(spec, checked));
      if (spec.packed || given.packed != nullptr || !std::ranges::equal(given.shape, shape))
        return badInput("argument {} must be plain, with the shape [{}]", i,
                        fmt::join(shape, ", "));
      data[i] = given.data;
    }
    const Target target = LW_TRY(targetOf(held));
    return newText(
        jsonOf(LW_TRY(profileBundle(held, checked, target, {.arguments = data}))).dump());
  });
}

lanewise_status lanewise_instruction_layout(const char* mnemonic, const char* target,
                                            const char* format, char** text) {
  return produce(text, [&]() -> Result<char*> {
    LW_REQUIRE(mnemonic);
    LW_REQUIRE(target);
    LW_REQUIRE(format);
    const LaneMap map = LW_TRY(findLaneMap(mnemonic, *LW_TRY(parseTarget(target)).architecture));
    const std::string_view form = format;
    if (form == "table") return newText(laneMapTable(map));
    if (form == "tsv") return newText(laneMapTsv(map));
    if (form == "svg") return newText(laneMapSvg(map));
    return badInput("unknown format '{}'", form).note("the formats are table, tsv and svg");
  });
}
