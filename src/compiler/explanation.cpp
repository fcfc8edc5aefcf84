#include <nlohmann/json.hpp>

#include "compiler/compiler.h"

namespace lanewise {
namespace {

/// Calls `visit` with each launch and its report, whichever family that is of.
template <class Visit>
void forEachLaunch(const Compilation& compilation, Visit visit) {
  auto product = compilation.kernels.begin();
  auto fused = compilation.attentionKernels.begin();
  auto rows = compilation.rowKernels.begin();
  for (const Launch& launch : compilation.bundle.variants.front().launches) {
    if (product != compilation.kernels.end() && product->symbol == launch.symbol) {
      visit(*product++, launch);
    } else if (fused != compilation.attentionKernels.end() && fused->symbol == launch.symbol) {
      visit(*fused++, launch);
    } else {
      visit(*rows++, launch);
    }
  }
}

}  // namespace

std::string explanationText(const Compilation& compilation) {
  const Bundle& bundle = compilation.bundle;
  std::string text = fmt::format("{} for {} ({})\n", bundle.name, bundle.chip, bundle.target);
  forEachLaunch(compilation, [&](const auto& report, const Launch& launch) {
    text += "\n" + explanationText(report, launch);
  });
  return text;
}

std::string explanationJson(const Compilation& compilation) {
  using Json = nlohmann::ordered_json;
  const Bundle& bundle = compilation.bundle;
  Json kernels = Json::array();
  forEachLaunch(compilation, [&](const auto& report, const Launch& launch) {
    kernels.push_back(explanationJson(report, launch));
  });
  return Json{{"target", bundle.target}, {"chip", bundle.chip}, {"kernels", kernels}}.dump(2);
}

}  // namespace lanewise
