#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <tuple>
#include <vector>

#include "hardware/chip.h"
#include "hardware/identify.h"
#include "support/spelling.h"

namespace lanewise {
namespace {

std::string inLowerCase(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return result;
}

/// "rx 7900 xtx" and "sm80" name what "rx7900xtx" and "sm_80" do.
std::string withoutSeparators(std::string_view name) {
  std::string result(name);
  std::erase_if(result,
                [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return result;
}

const Architecture* architectureNamed(std::string_view name) {
  std::string wanted = withoutSeparators(name);
  for (const Architecture& architecture : architectures()) {
    if (withoutSeparators(architecture.name) == wanted) return &architecture;
  }
  // nvcc's sm_100a and sm_100f allow more instructions on the same chips, and we use none of those.
  if (!wanted.starts_with("sm") || !(wanted.ends_with('a') || wanted.ends_with('f')))
    return nullptr;
  wanted.pop_back();
  return std::isdigit(static_cast<uint8_t>(wanted.back())) != 0 ? architectureNamed(wanted)
                                                                : nullptr;
}

const Chip* findChip(std::string_view name) {
  const std::string wanted = withoutSeparators(name);
  for (const std::span<const Chip> table : {chips(), partitions()}) {
    for (const Chip& chip : table) {
      if (withoutSeparators(chip.name) == wanted) return &chip;
    }
  }
  return nullptr;
}

/// 90 for "sm_90", and 0 for an AMD architecture.
int capabilityOf(std::string_view name) {
  int capability = 0;
  if (name.starts_with("sm_")) std::from_chars(name.begin() + 3, name.end(), capability);
  return capability;
}

/// The GPU's own architecture, unless it is one of NVIDIA's that we do not know. PTX runs on any
/// later architecture that has the shared memory for it.
std::string_view nearestArchitecture(const GpuFacts& gpu) {
  std::string_view nearest = gpu.architecture;
  if (const Architecture* specific = findArchitecture(gpu.architecture + "a");
      specific != nullptr && specific->vendor == Vendor::Nvidia)
    return specific->name;
  if (findArchitecture(nearest) != nullptr) return nearest;
  for (const Architecture& known : architectures()) {
    if (known.vendor == Vendor::Nvidia && !known.name.ends_with('a') &&
        capabilityOf(known.name) <= capabilityOf(gpu.architecture) &&
        std::cmp_less_equal(known.ldsBytesPerWorkgroup, gpu.ldsBytes)) {
      nearest = known.name;
    }
  }
  return nearest;
}

/// How unlike a GPU a chip is. The earlier members matter more.
auto distance(const Chip& chip, const GpuFacts& gpu) {
  const std::string_view product = chip.name.substr(0, chip.name.find('-'));
  const bool named = withoutSeparators(inLowerCase(gpu.name)).find(product) != std::string::npos;
  const bool isDefault = product == findArchitecture(chip.architecture)->defaultChip;
  const double unitsApart = std::abs(std::log(1.0 * std::max(gpu.units, 1) / chip.units));
  return std::tuple(!named, unitsApart, product != chip.name, !isDefault);
}

Failure unknownTarget(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Architecture& architecture : architectures()) names.push_back(architecture.name);
  for (const Chip& chip : chips()) names.push_back(chip.name);
  Failure failure = badInput("unknown target '{}'", name);
  if (const auto near = nearestNames(name, names); !near.empty()) {
    failure = std::move(failure).note("did you mean {}?", fmt::join(near, " or "));
  }
  return std::move(failure).note("`lanewise targets` lists them");
}

/// LLVM and the HIP loader compare target ids as text, with the features in alphabetical order.
Result<std::string> canonicalFeatures(const Architecture& architecture, std::string_view suffixes) {
  std::map<std::string_view, char> settings;
  while (!suffixes.empty()) {
    const std::string_view suffix = suffixes.substr(1, suffixes.find(':', 1) - 1);
    suffixes.remove_prefix(1 + suffix.size());
    const bool hasSign = suffix.ends_with('+') || suffix.ends_with('-');
    const std::string_view feature = suffix.substr(0, suffix.size() - (hasSign ? 1 : 0));
    if (std::ranges::count(architecture.features, feature) == 0) {
      Failure failure = badInput("{} has no feature '{}'", architecture.name, feature);
      if (architecture.features.empty()) return std::move(failure).note("it takes no suffixes");
      return std::move(failure).note("it has {}", fmt::join(architecture.features, " and "));
    }
    if (!hasSign) {
      return badInput("the feature '{}' needs a sign", feature).note("try :{0}+ or :{0}-", feature);
    }
    if (!settings.emplace(feature, suffix.back()).second) {
      return badInput("the feature '{}' is given twice", feature);
    }
  }
  std::string result;
  for (const auto& [feature, sign] : settings) result += fmt::format(":{}{}", feature, sign);
  return result;
}

}  // namespace

Result<Target> parseTarget(std::string_view text) {
  const size_t colon = std::min(text.find(':'), text.size());
  const std::string name = inLowerCase(text.substr(0, colon));
  Target target{.architecture = architectureNamed(name)};
  target.chip = findChip(target.architecture ? target.architecture->defaultChip : name);
  if (!target.chip) return unknownTarget(name);
  if (!target.architecture) target.architecture = findArchitecture(target.chip->architecture);
  target.features =
      LW_TRY(canonicalFeatures(*target.architecture, inLowerCase(text.substr(colon))));
  return target;
}

Result<Target> identifyChip(const GpuFacts& gpu) {
  Target target = LW_TRY(parseTarget(nearestArchitecture(gpu)));
  for (const std::span<const Chip> table : {chips(), partitions()}) {
    for (const Chip& chip : table) {
      if (chip.architecture == target.architecture->name &&
          distance(chip, gpu) < distance(*target.chip, gpu)) {
        target.chip = &chip;
      }
    }
  }
  return target;
}

}  // namespace lanewise
