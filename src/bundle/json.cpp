#include "bundle/json.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace lanewise {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestExpr = 256;
constexpr size_t kLineWidth = 80;

/// "i0", "d0", "i1", "d1" and so on: each dimension's index and extent.
std::vector<std::string> packedVariables(size_t rank) {
  std::vector<std::string> names;
  for (size_t dimension = 0; dimension < rank; ++dimension) {
    names.push_back(fmt::format("i{}", dimension));
    names.push_back(fmt::format("d{}", dimension));
  }
  return names;
}

std::string indented(const OrderedJson& value, size_t indent) {
  if (!value.is_structured()) return compactText(value);
  std::vector<std::string> parts;
  for (const auto& member : value.items()) {
    const std::string key = value.is_object() ? compactText(member.key()) + ": " : "";
    parts.push_back(key + indented(member.value(), indent + 2));
  }
  const auto [open, close] = value.is_object() ? std::pair('{', '}') : std::pair('[', ']');
  std::string line = fmt::format("{}{}{}", open, fmt::join(parts, ", "), close);
  if (line.size() <= kLineWidth && line.find('\n') == std::string::npos) return line;
  const std::string newline = "\n" + std::string(indent, ' ');
  return fmt::format("{}{}  {}{}{}", open, newline, fmt::join(parts, "," + newline + "  "), newline,
                     close);
}

}  // namespace

void JsonCursor::reject(std::string_view why) const {
  if (problem_->empty()) *problem_ = fmt::format("{} {}", path_.empty() ? "the JSON" : path_, why);
}

bool JsonCursor::is(bool (Json::*test)() const noexcept, std::string_view kind) const {
  if (value_ != nullptr && (value_->*test)()) return true;
  reject(value_ == nullptr ? "is missing" : fmt::format("must be {}", kind));
  return false;
}

JsonCursor JsonCursor::operator[](const std::string& key) const {
  const bool found = is(&Json::is_object, "an object") && value_->contains(key);
  return {found ? &(*value_)[key] : nullptr, path_.empty() ? key : path_ + "." + key, *problem_};
}

std::vector<JsonCursor> JsonCursor::items() const {
  std::vector<JsonCursor> items;
  if (!is(&Json::is_array, "an array")) return items;
  for (const Json& item : *value_) {
    items.emplace_back(&item, fmt::format("{}[{}]", path_, items.size()), *problem_);
  }
  return items;
}

std::vector<std::pair<std::string, JsonCursor>> JsonCursor::members() const {
  std::vector<std::pair<std::string, JsonCursor>> members;
  if (!is(&Json::is_object, "an object")) return members;
  for (const auto& member : value_->items())
    members.emplace_back(member.key(), (*this)[member.key()]);
  return members;
}

std::string JsonCursor::string() const {
  return is(&Json::is_string, "a string") ? value_->get<std::string>() : "";
}

bool JsonCursor::boolean() const {
  return is(&Json::is_boolean, "true or false") && value_->get<bool>();
}

int64_t JsonCursor::integer(int64_t least, int64_t most) const {
  if (!is(&Json::is_number_integer, "an integer")) return least;
  const auto value = value_->get<int64_t>();
  const bool wrapped = value_->is_number_unsigned() && value < 0;
  if (!wrapped && value >= least && value <= most) return value;
  reject(fmt::format("must be from {} to {}", least, most));
  return least;
}

ElementType JsonCursor::elementType() const {
  const Result<ElementType> type = parseElementType(string());
  if (!type) reject("is an " + type.error().message);
  return type.value_or(ElementType::F32);
}

Expr JsonCursor::expr(std::span<const std::string> variables, int depth) const {
  if (value_ != nullptr && value_->is_string()) {
    const auto found = std::ranges::find(variables, string());
    if (found == variables.end()) reject(fmt::format("names an unknown size '{}'", string()));
    return Expr::variable(static_cast<int>(found - variables.begin()));
  }
  if (value_ == nullptr || !value_->is_array()) return integer(std::numeric_limits<int64_t>::min());

  const std::vector<JsonCursor> parts = items();
  const auto op = parts.size() == 3 ? parseExprOp(parts[0].string()) : std::nullopt;
  if (!op || depth > kDeepestExpr) {
    reject(op ? "is nested too deeply"
              : "must be [operation, left, right], with a known operation");
    return {};
  }
  return Expr::binary(*op, parts[1].expr(variables, depth + 1),
                      parts[2].expr(variables, depth + 1));
}

PackedLayout JsonCursor::packedLayout() const {
  const JsonCursor& self = *this;
  PackedLayout layout;
  layout.version = static_cast<int>(self["version"].integer(1, std::numeric_limits<int>::max()));
  if (layout.version > kPackedFormatVersion) {
    self["version"].reject(
        fmt::format("is {}, but this Lanewise reads packed layouts up to version {}",
                    layout.version, kPackedFormatVersion));
  }
  layout.type = self["type"].elementType();
  for (const JsonCursor& extent : self["shape"].items()) {
    layout.shape.push_back(extent ? extent.integer() : kDynamicExtent);
  }
  layout.description = self["description"].string();
  const std::vector<std::string> names = packedVariables(layout.shape.size());
  for (const JsonCursor& extent : self["padded"].items())
    layout.padded.push_back(extent.expr(names));
  layout.offset = self["offset"].expr(names);
  if (layout.version < 2) return layout;
  layout.fieldBits = static_cast<int>(self["field_bits"].integer(0, 8));
  if (layout.fieldBits % 4 != 0) self["field_bits"].reject("must be 0, 4 or 8");
  layout.isHalved = self["halved"].boolean();
  if (layout.isHalved && (layout.type != ElementType::F8E4M3FN || layout.fieldBits != 0))
    self["halved"].reject("is only for whole elements of f8E4M3FN");
  return layout;
}

Result<Json> parseJson(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    return badInput("malformed JSON: {}", cause.substr(cause.find(' ') + 1, 200));
  }
}

OrderedJson toJson(const Expr& expr, std::span<const std::string> variables) {
  if (const auto constant = expr.asConstant()) return *constant;
  if (expr.asVariable()) return expr.text(variables);
  return OrderedJson::array(
      {nameOf(expr.op()), toJson(expr.lhs(), variables), toJson(expr.rhs(), variables)});
}

OrderedJson toJson(const PackedLayout& layout) {
  const std::vector<std::string> names = packedVariables(layout.shape.size());
  OrderedJson shape = OrderedJson::array();
  for (const int64_t extent : layout.shape) {
    shape.push_back(extent == kDynamicExtent ? OrderedJson() : OrderedJson(extent));
  }
  OrderedJson padded = OrderedJson::array();
  for (const Expr& extent : layout.padded) padded.push_back(toJson(extent, names));
  OrderedJson json = {{"version", layout.version},
                      {"type", nameOf(layout.type)},
                      {"shape", shape},
                      {"description", layout.description},
                      {"padded", padded},
                      {"offset", toJson(layout.offset, names)}};
  if (layout.version >= 2)
    json.update({{"field_bits", layout.fieldBits}, {"halved", layout.isHalved}});
  return json;
}

std::string compactText(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string readableText(const OrderedJson& value) { return indented(value, 0) + "\n"; }

}  // namespace lanewise
