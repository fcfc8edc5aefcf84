#include <algorithm>
#include <cctype>
#include <set>

#include "bundle/bundle.h"
#include "bundle/manifest.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

constexpr uint64_t kMostLanes = 1024;
constexpr int kWidestAlignment = 256;

bool usesOnly(const Expr& expr, size_t variables) {
  if (const auto index = expr.asVariable()) return static_cast<size_t>(*index) < variables;
  return expr.asConstant() || (usesOnly(expr.lhs(), variables) && usesOnly(expr.rhs(), variables));
}

Status checkExprs(std::span<const Expr> exprs, size_t variables, std::string_view owner) {
  for (const Expr& expr : exprs) {
    if (!usesOnly(expr, variables)) return badInput("{} uses a size that does not exist", owner);
  }
  return {};
}

Status checkLimit(size_t count, size_t most, std::string_view what) {
  if (count > most) return badInput("there are {} {}, but the limit is {}", count, what, most);
  return {};
}

Status checkFileNames(const Bundle& bundle) {
  std::set<std::string_view> names = {kManifestName, kSourceName};
  for (const auto* blobs : {&bundle.modules, &bundle.constants, &bundle.extras}) {
    for (const Blob& blob : *blobs) {
      if (!isPlainFileName(blob.name)) return badInput("'{}' is not a plain file name", blob.name);
      if (!names.insert(blob.name).second) return badInput("two files are named '{}'", blob.name);
    }
  }
  return {};
}

Status checkSizeNames(const Bundle& bundle) {
  LW_TRY(checkLimit(bundle.sizes.size(), kMaxSizes, "dynamic sizes"));
  for (size_t i = 0; i < bundle.sizes.size(); ++i) {
    const std::string& name = bundle.sizes[i];
    if (name.empty() || std::ranges::count(bundle.sizes, name) > 1) {
      return badInput("the size '{}' needs a name of its own", name);
    }
    const auto binds = [&](const TensorSpec& argument) {
      return std::ranges::count(argument.shape, Expr::variable(static_cast<int>(i))) > 0;
    };
    if (std::ranges::none_of(bundle.arguments, binds)) {
      return badInput("no argument has the size '{}' as a dimension", name);
    }
  }
  return {};
}

Status checkTensor(const Bundle& bundle, const TensorSpec& spec) {
  LW_TRY(checkLimit(spec.shape.size(), kMaxRank, "dimensions"));
  LW_TRY(checkExprs(spec.shape, bundle.sizes.size(), spec.name));
  if (!isPowerOfTwo(spec.alignment) || spec.alignment > kWidestAlignment) {
    return badInput("the alignment of {} must be a power of two up to {}", spec.name,
                    kWidestAlignment);
  }
  if (spec.mayAlias && static_cast<size_t>(*spec.mayAlias) >= bundle.arguments.size()) {
    return badInput("{} may alias an argument that does not exist", spec.name);
  }
  if (!spec.packed) return {};
  const PackedLayout& layout = *spec.packed;
  if (bytesOf(layout.type) != bytesOf(spec.type) || layout.shape.size() != spec.shape.size()) {
    return badInput("the packed layout of {} is for another type or rank", spec.name);
  }
  LW_TRY(checkExprs(layout.padded, 2 * layout.shape.size(), spec.name));
  return checkExprs({&layout.offset, 1}, 2 * layout.shape.size(), spec.name);
}

size_t choicesFor(KernelArgument::Kind kind, const Bundle& bundle, const Variant& variant) {
  switch (kind) {
    case KernelArgument::Kind::Argument: return bundle.arguments.size();
    case KernelArgument::Kind::Result: return bundle.results.size();
    case KernelArgument::Kind::Constant: return bundle.constants.size();
    case KernelArgument::Kind::Scratch: return variant.scratch.size();
    case KernelArgument::Kind::Scalar: break;
  }
  return 1;
}

Status checkTensorMap(const Bundle& bundle, const Launch& launch, const TensorMapSpec& map) {
  constexpr uint32_t kLongestSide = 256, kShortestRow = 16, kLongestRow = 128;
  const std::string& symbol = launch.symbol;
  if (!bundle.target.starts_with("sm_"))
    return badInput("{} has a tensor map, which {} cannot take", symbol, bundle.target);
  if (static_cast<size_t>(map.argument) >= launch.arguments.size() ||
      launch.arguments[map.argument].kind == KernelArgument::Kind::Scalar)
    return badInput("a tensor map of {} is not of one of its buffers", symbol);
  const size_t rank = map.sizes.size();
  if (rank == 0 || rank > kMaxTensorMapRank || map.box.size() != rank ||
      map.strides.size() != rank - 1) {
    return badInput(
        "a tensor map of {} needs 1 to {} sizes, a box of as many, and one stride fewer", symbol,
        kMaxTensorMapRank);
  }
  const auto isSide = [](uint32_t side) { return side >= 1 && side <= kLongestSide; };
  const uint32_t row = map.box[0] * map.elementBytes;
  if ((map.elementBytes != 1 && map.elementBytes != 2) || !std::ranges::all_of(map.box, isSide) ||
      !isPowerOfTwo(row) || row < kShortestRow || row > kLongestRow) {
    return badInput(
        "a tensor map of {} needs a box with sides up to {}, and rows of 16, 32, 64 or 128 bytes",
        symbol, kLongestSide);
  }
  LW_TRY(checkExprs(map.sizes, bundle.sizes.size(), symbol));
  return checkExprs(map.strides, bundle.sizes.size(), symbol);
}

Status checkLaunch(const Bundle& bundle, const Variant& variant, const Launch& launch) {
  const std::string& symbol = launch.symbol;
  if (symbol.empty()) return badInput("a launch has no symbol");
  if (static_cast<size_t>(launch.module) >= bundle.modules.size()) {
    return badInput("{} is in a module that does not exist", symbol);
  }
  uint64_t lanes = 1;
  for (const uint32_t extent : launch.block) lanes = std::min(lanes * extent, kMostLanes + 1);
  if (lanes == 0 || lanes > kMostLanes) {
    return badInput("the block of {} must have from 1 to {} lanes", symbol, kMostLanes);
  }
  LW_TRY(checkExprs({&launch.guard, 1}, bundle.sizes.size(), symbol));
  LW_TRY(checkExprs({&launch.multiplyAdds, 1}, bundle.sizes.size(), symbol));
  LW_TRY(checkExprs(launch.grid, bundle.sizes.size(), symbol));
  LW_TRY(checkLimit(launch.arguments.size(), kMaxKernelArguments, "kernel arguments"));
  for (const KernelArgument& argument : launch.arguments) {
    LW_TRY(checkExprs({&argument.value, 1}, bundle.sizes.size(), symbol));
    if (static_cast<size_t>(argument.index) >= choicesFor(argument.kind, bundle, variant)) {
      return badInput("{} is passed a buffer that does not exist", symbol);
    }
  }
  LW_TRY(checkLimit(launch.tensorMaps.size(), kMaxTensorMaps, "tensor maps"));
  for (const TensorMapSpec& map : launch.tensorMaps) LW_TRY(checkTensorMap(bundle, launch, map));
  return {};
}

}  // namespace

bool isPlainFileName(std::string_view name) {
  const auto plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-');
  };
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, plain);
}

Status validate(const Bundle& bundle) {
  if (bundle.target.empty()) return badInput("there is no target");
  if (bundle.variants.empty()) return badInput("there is no variant");
  LW_TRY(checkFileNames(bundle));
  LW_TRY(checkSizeNames(bundle));
  LW_TRY(checkLimit(bundle.arguments.size() + bundle.results.size(), kMaxTensors,
                    "arguments and results"));
  for (const TensorSpec& spec : bundle.arguments) LW_TRY(checkTensor(bundle, spec));
  for (const TensorSpec& spec : bundle.results) LW_TRY(checkTensor(bundle, spec));
  for (const Requirement& requirement : bundle.requirements) {
    LW_TRY(checkExprs({&requirement.condition, 1}, bundle.sizes.size(), "a requirement"));
  }
  for (const Variant& variant : bundle.variants) {
    LW_TRY(checkExprs({&variant.guard, 1}, bundle.sizes.size(), "a variant's guard"));
    LW_TRY(checkLimit(variant.scratch.size(), kMaxScratchBuffers, "scratch buffers"));
    for (const Scratch& scratch : variant.scratch) {
      LW_TRY(checkExprs({&scratch.bytes, 1}, bundle.sizes.size(), scratch.name));
    }
    for (const Launch& launch : variant.launches) LW_TRY(checkLaunch(bundle, variant, launch));
  }
  return {};
}

}  // namespace lanewise
