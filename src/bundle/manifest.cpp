#include "bundle/manifest.h"

#include <algorithm>
#include <array>
#include <limits>

#include "bundle/json.h"

namespace lanewise {
namespace {

using Names = std::span<const std::string>;

constexpr std::string_view kFormat = "lanewise-bundle";
constexpr int64_t kLargestInt = std::numeric_limits<int>::max();

/// In the order of KernelArgument::Kind.
constexpr std::array<std::string_view, 5> kArgumentKinds = {"argument", "result", "constant",
                                                            "scratch", "i64"};

template <class Items, class Write>
OrderedJson arrayOf(const Items& items, Write write) {
  OrderedJson array = OrderedJson::array();
  for (const auto& item : items) array.push_back(write(item));
  return array;
}

template <class Item>
OrderedJson arrayOf(const std::vector<Item>& items, Names sizes,
                    OrderedJson (*write)(const Item&, Names)) {
  return arrayOf(items, [&](const Item& item) { return write(item, sizes); });
}

template <class Item>
std::vector<Item> listOf(const JsonCursor& array, Names sizes,
                         Item (*read)(const JsonCursor&, Names)) {
  std::vector<Item> items;
  for (const JsonCursor& item : array.items()) items.push_back(read(item, sizes));
  return items;
}

std::vector<JsonCursor> exactly(size_t count, const JsonCursor& array) {
  std::vector<JsonCursor> items = array.items();
  if (items.size() != count) array.reject(fmt::format("must have {} items", count));
  items.resize(count, array);
  return items;
}

OrderedJson writeExprs(std::span<const Expr> exprs, Names sizes) {
  return arrayOf(exprs, [&](const Expr& expr) { return toJson(expr, sizes); });
}

OrderedJson writeFields(const Fields& fields) {
  return arrayOf(fields,
                 [](const auto& field) { return OrderedJson::array({field.first, field.second}); });
}

Fields readFields(const JsonCursor& json) {
  Fields fields;
  for (const JsonCursor& item : json.items()) {
    const std::vector<JsonCursor> pair = exactly(2, item);
    fields.emplace_back(pair[0].string(), pair[1].string());
  }
  return fields;
}

OrderedJson writeTensor(const TensorSpec& spec, Names sizes) {
  OrderedJson json = {{"name", spec.name},
                      {"type", nameOf(spec.type)},
                      {"shape", writeExprs(spec.shape, sizes)},
                      {"alignment", spec.alignment}};
  if (spec.packed) json["packed"] = toJson(*spec.packed);
  if (spec.mayAlias) json["may_alias"] = *spec.mayAlias;
  if (spec.isSigned) json["signed"] = true;
  if (spec.indexBelow) json["index_below"] = toJson(*spec.indexBelow, sizes);
  if (!spec.randomBytes.empty()) json["random_bytes"] = spec.randomBytes;
  return json;
}

TensorSpec readTensor(const JsonCursor& json, Names sizes) {
  TensorSpec spec = {.name = json["name"].string(), .type = json["type"].elementType()};
  for (const JsonCursor& extent : json["shape"].items()) spec.shape.push_back(extent.expr(sizes));
  spec.alignment = static_cast<int>(json["alignment"].integer(1, kLargestInt));
  if (json["packed"]) spec.packed = json["packed"].packedLayout();
  if (json["may_alias"]) spec.mayAlias = json["may_alias"].integer(0, kLargestInt);
  spec.isSigned = json["signed"] && json["signed"].boolean();
  if (json["index_below"]) spec.indexBelow = json["index_below"].expr(sizes);
  if (json["random_bytes"]) spec.randomBytes = json["random_bytes"].string();
  return spec;
}

OrderedJson writeRequirement(const Requirement& requirement, Names sizes) {
  return {{"condition", toJson(requirement.condition, sizes)}, {"message", requirement.message}};
}

Requirement readRequirement(const JsonCursor& json, Names sizes) {
  return {json["condition"].expr(sizes), json["message"].string()};
}

OrderedJson writeScratch(const Scratch& scratch, Names sizes) {
  return {
      {"name", scratch.name}, {"bytes", toJson(scratch.bytes, sizes)}, {"zeroed", scratch.zeroed}};
}

Scratch readScratch(const JsonCursor& json, Names sizes) {
  return {json["name"].string(), json["bytes"].expr(sizes), json["zeroed"].boolean()};
}

OrderedJson writeArgument(const KernelArgument& argument, Names sizes) {
  const std::string_view kind = kArgumentKinds[static_cast<size_t>(argument.kind)];
  if (argument.kind == KernelArgument::Kind::Scalar) {
    return {{"kind", kind}, {"value", toJson(argument.value, sizes)}};
  }
  OrderedJson json = {{"kind", kind}, {"index", argument.index}};
  if (!argument.holds.empty()) json["holds"] = argument.holds;
  if (argument.heldBytes != 0) json["held_bytes"] = toJson(argument.heldBytes, sizes);
  return json;
}

KernelArgument readArgument(const JsonCursor& json, Names sizes) {
  const auto* found = std::ranges::find(kArgumentKinds, json["kind"].string());
  if (found == kArgumentKinds.end()) {
    json["kind"].reject("is not a kind of kernel argument");
    return {};
  }
  const auto kind = static_cast<KernelArgument::Kind>(found - kArgumentKinds.begin());
  if (kind == KernelArgument::Kind::Scalar)
    return KernelArgument::scalar(json["value"].expr(sizes));
  return {.kind = kind,
          .index = static_cast<int>(json["index"].integer(0, kLargestInt)),
          .holds = json["holds"] ? json["holds"].string() : "",
          .heldBytes = json["held_bytes"] ? json["held_bytes"].expr(sizes) : 0};
}

OrderedJson writeMovedRoundings(const MovedRoundings& moved) {
  OrderedJson json = {
      {"values", moved.sums}, {"group", moved.group}, {"code_offset", moved.codeOffset}};
  if (moved.roundedTo) json["rounded_to"] = nameOf(*moved.roundedTo);
  return json;
}

MovedRoundings readMovedRoundings(const JsonCursor& json) {
  MovedRoundings moved = {.group = json["group"].integer(0, kLargestInt),
                          .codeOffset = json["code_offset"].integer(0, kLargestInt)};
  for (const JsonCursor& name : json["values"].items()) moved.sums.push_back(name.string());
  if (json["rounded_to"]) moved.roundedTo = json["rounded_to"].elementType();
  return moved;
}

OrderedJson writeTensorMap(const TensorMapSpec& map, Names sizes) {
  return {{"argument", map.argument},
          {"element_bytes", map.elementBytes},
          {"sizes", writeExprs(map.sizes, sizes)},
          {"strides", writeExprs(map.strides, sizes)},
          {"box", map.box}};
}

TensorMapSpec readTensorMap(const JsonCursor& json, Names sizes) {
  TensorMapSpec map = {.argument = static_cast<int>(json["argument"].integer(0, kLargestInt)),
                       .elementBytes = static_cast<int>(json["element_bytes"].integer(1, 2))};
  for (const JsonCursor& size : json["sizes"].items()) map.sizes.push_back(size.expr(sizes));
  for (const JsonCursor& stride : json["strides"].items())
    map.strides.push_back(stride.expr(sizes));
  for (const JsonCursor& side : json["box"].items())
    map.box.push_back(side.integer(1, kLargestInt));
  return map;
}

/// The oldest that has all that the bundle needs, so that earlier runtimes load whatever they can.
int versionOf(const Bundle& bundle) {
  for (const Variant& variant : bundle.variants) {
    for (const Launch& launch : variant.launches) {
      if (!launch.tensorMaps.empty()) return 2;
    }
  }
  return 1;
}

OrderedJson writeLaunch(const Launch& launch, Names sizes) {
  OrderedJson json = {{"module", launch.module},
                      {"symbol", launch.symbol},
                      {"guard", toJson(launch.guard, sizes)},
                      {"grid", writeExprs(launch.grid, sizes)},
                      {"block", launch.block},
                      {"lds_bytes", launch.ldsBytes},
                      {"dynamic_lds_bytes", launch.dynamicLdsBytes},
                      {"arguments", arrayOf(launch.arguments, sizes, writeArgument)},
                      {"schedule", writeFields(launch.schedule)},
                      {"resources", launch.resources},
                      {"multiply_adds", toJson(launch.multiplyAdds, sizes)},
                      {"operand_types", arrayOf(launch.operandTypes,
                                                [](ElementType type) { return nameOf(type); })}};
  if (!launch.tensorMaps.empty())
    json["tensor_maps"] = arrayOf(launch.tensorMaps, sizes, writeTensorMap);
  if (!launch.treeSums.empty())
    json["tree_sums"] = {{"values", launch.treeSums}, {"width", launch.treeWidth}};
  if (launch.movedRoundings) json["moved_roundings"] = writeMovedRoundings(*launch.movedRoundings);
  return json;
}

Launch readLaunch(const JsonCursor& json, Names sizes) {
  Launch launch = {.module = static_cast<int>(json["module"].integer(0, kLargestInt)),
                   .symbol = json["symbol"].string(),
                   .guard = json["guard"].expr(sizes)};
  const std::vector<JsonCursor> grid = exactly(3, json["grid"]);
  const std::vector<JsonCursor> block = exactly(3, json["block"]);
  for (size_t axis = 0; axis < 3; ++axis) {
    launch.grid[axis] = grid[axis].expr(sizes);
    launch.block[axis] = block[axis].integer(1, kLargestInt);
  }
  launch.ldsBytes = json["lds_bytes"].integer(0, kLargestInt);
  launch.dynamicLdsBytes = json["dynamic_lds_bytes"].integer(0, kLargestInt);
  launch.arguments = listOf(json["arguments"], sizes, readArgument);
  if (json["tensor_maps"]) launch.tensorMaps = listOf(json["tensor_maps"], sizes, readTensorMap);
  launch.schedule = readFields(json["schedule"]);
  for (const auto& [name, value] : json["resources"].members()) {
    launch.resources[name] = value.integer(std::numeric_limits<int64_t>::min());
  }
  launch.multiplyAdds = json["multiply_adds"].expr(sizes);
  if (json["operand_types"]) {
    for (const JsonCursor& type : json["operand_types"].items())
      launch.operandTypes.push_back(type.elementType());
  }
  if (const JsonCursor sums = json["tree_sums"]) {
    for (const JsonCursor& name : sums["values"].items()) launch.treeSums.push_back(name.string());
    launch.treeWidth = sums["width"].integer(1, kLargestInt);
  }
  if (const JsonCursor moved = json["moved_roundings"])
    launch.movedRoundings = readMovedRoundings(moved);
  return launch;
}

OrderedJson writeVariant(const Variant& variant, Names sizes) {
  return {{"guard", toJson(variant.guard, sizes)},
          {"scratch", arrayOf(variant.scratch, sizes, writeScratch)},
          {"launches", arrayOf(variant.launches, sizes, writeLaunch)}};
}

Variant readVariant(const JsonCursor& json, Names sizes) {
  return {json["guard"].expr(sizes), listOf(json["scratch"], sizes, readScratch),
          listOf(json["launches"], sizes, readLaunch)};
}

OrderedJson writeBlob(const Blob& blob) {
  const Fingerprint fingerprint = Fingerprint::of(blob.data);
  return {{"file", blob.name}, {"bytes", fingerprint.bytes}, {"crc32", fingerprint.crc32}};
}

std::vector<Blob> readBlobs(const JsonCursor& json, std::vector<Fingerprint>& fingerprints) {
  std::vector<Blob> blobs;
  for (const JsonCursor& item : json.items()) {
    blobs.push_back({item["file"].string()});
    fingerprints.push_back({static_cast<uint64_t>(item["bytes"].integer()),
                            static_cast<uint32_t>(item["crc32"].integer(0, 0xffffffff))});
  }
  return blobs;
}

Manifest readManifest(const JsonCursor& json) {
  if (!json["format"] || json["format"].string() != kFormat) {
    json.reject("is not the manifest of a Lanewise bundle");
  }
  if (const int64_t version = json["version"].integer(1); version > kBundleFormatVersion) {
    json["version"].reject(fmt::format("is {}, but this Lanewise reads bundles up to version {}",
                                       version, kBundleFormatVersion));
  }
  Manifest manifest;
  Bundle& bundle = manifest.bundle;
  bundle.name = json["name"].string();
  bundle.target = json["target"].string();
  bundle.chip = json["chip"].string();
  bundle.compiler = json["compiler"].string();
  bundle.options = readFields(json["options"]);
  for (const JsonCursor& size : json["sizes"].items()) bundle.sizes.push_back(size.string());
  bundle.requirements = listOf(json["requirements"], bundle.sizes, readRequirement);
  bundle.arguments = listOf(json["arguments"], bundle.sizes, readTensor);
  bundle.results = listOf(json["results"], bundle.sizes, readTensor);
  bundle.modules = readBlobs(json["modules"], manifest.fingerprints);
  bundle.constants = readBlobs(json["constants"], manifest.fingerprints);
  bundle.variants = listOf(json["variants"], bundle.sizes, readVariant);
  for (const JsonCursor& extra : json["extras"].items()) {
    bundle.extras.push_back({extra["file"].string()});
  }
  return manifest;
}

}  // namespace

Fingerprint Fingerprint::of(std::string_view data) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
      table[byte] = crc;
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const unsigned char byte : data) crc = crc >> 8 ^ kTable[(crc ^ byte) & 0xff];
  return {data.size(), ~crc};
}

std::string manifestOf(const Bundle& bundle) {
  const auto writeExtra = [](const Blob& blob) { return OrderedJson{{"file", blob.name}}; };
  return readableText(
      {{"format", kFormat},
       {"version", versionOf(bundle)},
       {"name", bundle.name},
       {"target", bundle.target},
       {"chip", bundle.chip},
       {"compiler", bundle.compiler},
       {"options", writeFields(bundle.options)},
       {"source", kSourceName},
       {"sizes", bundle.sizes},
       {"requirements", arrayOf(bundle.requirements, bundle.sizes, writeRequirement)},
       {"arguments", arrayOf(bundle.arguments, bundle.sizes, writeTensor)},
       {"results", arrayOf(bundle.results, bundle.sizes, writeTensor)},
       {"modules", arrayOf(bundle.modules, writeBlob)},
       {"constants", arrayOf(bundle.constants, writeBlob)},
       {"variants", arrayOf(bundle.variants, bundle.sizes, writeVariant)},
       {"extras", arrayOf(bundle.extras, writeExtra)}});
}

Result<Manifest> parseManifest(std::string_view text) {
  Manifest manifest = LW_TRY(readJson(text, readManifest));
  LW_TRY(validate(manifest.bundle));
  return manifest;
}

std::vector<std::string> filesNamedBy(std::string_view manifest) {
  const auto document = parseJson(manifest);
  std::string ignored;
  const JsonCursor json(document ? &*document : nullptr, "", ignored);
  if (json["format"].string() != kFormat) return {};
  std::vector<std::string> names = {std::string(kManifestName), std::string(kSourceName)};
  for (const char* list : {"modules", "constants", "extras"}) {
    for (const JsonCursor& item : json[list].items()) names.push_back(item["file"].string());
  }
  std::erase_if(names, [](const std::string& name) { return !isPlainFileName(name); });
  return names;
}

}  // namespace lanewise
