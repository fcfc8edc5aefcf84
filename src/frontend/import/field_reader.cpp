#include "frontend/import/field_reader.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <cfloat>
#include <cmath>

#include "bundle/packed_layout.h"
#include "frontend/limits.h"

namespace lanewise {
namespace {

constexpr auto kExamples = std::to_array<std::string_view>({
    "attention:heads=8,queries=512,size=128,causal",
    "paged_attention:heads=8,queries=4,batch=4,size=128,pages=64,table_width=16",
    "grouped_matmul:groups=8,m=512,n=256,k=256",
    "moe:tokens=16,experts=8,top=2,hidden=512,width=256",
});

std::string_view exampleOf(std::string_view problem) {
  const auto* found = std::ranges::find_if(kExamples, [&](std::string_view example) {
    return problem.starts_with(example.substr(0, example.find(':') + 1));
  });
  return found == kExamples.end() ? "" : *found;
}

}  // namespace

std::string_view FieldReader::kindOf(std::string_view problem) {
  const std::string_view example = exampleOf(problem);
  return example.substr(0, example.find(':'));
}

Result<FieldReader> FieldReader::of(std::string_view problem) {
  FieldReader reader;
  reader.kind_ = kindOf(problem);
  for (const llvm::StringRef word : llvm::split(llvm::StringRef(problem).split(':').second, ',')) {
    const auto [name, value] = word.split('=');
    if (!word.trim().empty() &&
        !reader.given_.emplace(name.trim().str(), value.trim().str()).second)
      return badInput("{} is given {} twice", reader.kind_, name.trim().str());
  }
  return reader;
}

std::optional<std::string> FieldReader::text(const std::string& name) {
  known_.push_back(name);
  auto entry = given_.extract(name);
  return entry ? std::optional(entry.mapped()) : std::nullopt;
}

Result<bool> FieldReader::flag(const std::string& name) {
  const std::optional<std::string> value = text(name);
  if (value && !value->empty())
    return badInput("{} takes no value, but is given '{}'", name, *value);
  return value.has_value();
}

Result<int64_t> FieldReader::extent(const std::string& name, std::optional<int64_t> otherwise,
                                    bool mayBeDynamic) {
  const std::optional<std::string> value = text(name);
  if (!value && otherwise) return *otherwise;
  if (!value)
    return badInput("{} needs {}", kind_, name)
        .note("try {}", exampleOf(fmt::format("{}:", kind_)));
  if (mayBeDynamic && *value == "?") return kDynamicExtent;
  const int64_t least = mayBeDynamic ? 0 : 1;
  int64_t number = 0;
  if (llvm::StringRef(*value).getAsInteger(10, number) || number < least ||
      number > kMaxAxisExtent) {
    return badInput("{} must be a whole number from {} to {}{}, not '{}'", name, least,
                    kMaxAxisExtent, mayBeDynamic ? ", or ?" : "", *value);
  }
  return number;
}

Result<std::optional<double>> FieldReader::real(const std::string& name) {
  const std::optional<std::string> value = text(name);
  double number = 0;
  if (value && (llvm::StringRef(*value).getAsDouble(number) || !(std::abs(number) <= FLT_MAX)))
    return badInput("{} must be a finite number, not '{}'", name, *value);
  return value ? std::optional(number) : std::nullopt;
}

Result<std::optional<ElementType>> FieldReader::type(const std::string& name, int leastBits,
                                                     std::string_view bare) {
  const std::optional<std::string> value = text(name);
  if (!value) return std::nullopt;
  const ElementType type = LW_TRY(parseElementType(value->empty() ? bare : *value));
  if ((isFloat(type) && bitsOf(type) >= leastBits && bitsOf(type) <= 32) ||
      (type == ElementType::I1 && leastBits == 1))
    return type;
  return badInput("{} must be f16, bf16{} or f32, not {}", name,
                  leastBits == 1   ? ", i1"
                  : leastBits == 8 ? ", an 8-bit float"
                                   : "",
                  nameOf(type));
}

Result<std::string> FieldReader::some(const std::string& name, std::string_view letters,
                                      std::string otherwise) {
  std::string value = text(name).value_or(std::move(otherwise));
  std::string ordered(letters);
  std::erase_if(ordered, [&](char letter) { return value.find(letter) == std::string::npos; });
  if (ordered == value) return value;
  return badInput("{} takes some of the letters {}, in that order, not '{}'", name, letters, value);
}

Status FieldReader::finish() const {
  if (given_.empty()) return {};
  return badInput("{} has no field '{}'", kind_, given_.begin()->first)
      .note("the fields are {}", fmt::join(known_, ", "));
}

}  // namespace lanewise
