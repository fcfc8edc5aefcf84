#include "kernels/attention/schedule.h"

#include "support/arithmetic.h"
#include "target/staging.h"

namespace lanewise::attention {
namespace {

struct NamedMember : FieldInfo {
  int Schedule::* member;
  bool isPowerOfTwo = false;
};

constexpr std::array<std::string_view, 2> kHomes = {"registers", "lds"};

constexpr auto kFields = std::to_array<NamedMember>({
    {{"attention_side", 64}, &Schedule::side, true},
    {{"attention_tile_m", 512}, &Schedule::tileM, true},
    {{"attention_tile_n", 1024}, &Schedule::tileN},
    {{"attention_tile_k", 512}, &Schedule::tileK, true},
    {{"attention_waves_m", 16}, &Schedule::wavesM, true},
    {{"attention_waves_n", 8}, &Schedule::wavesN, true},
    {{"attention_waves_k", 16}, &Schedule::wavesK, true},
    {{"attention_split", 512}, &Schedule::split},
    {{"attention_path", 0, kPathNames}, &Schedule::path},
    {{"attention_buffers", 3}, &Schedule::buffers},
    {{"attention_stages", 3}, &Schedule::stages},
    {{"attention_queries", 0, kHomes}, &Schedule::queriesInLds},
    {{"attention_sums_apart", 0, kOffOn}, &Schedule::sumsApart},
});

}  // namespace

std::vector<std::pair<std::string, std::string>> Schedule::fields() const {
  std::vector<std::pair<std::string, std::string>> all = {{"instruction", instruction->mnemonic}};
  for (const NamedMember& field : kFields)
    all.emplace_back(field.name, field.print(this->*field.member));
  return all;
}

std::string Schedule::text() const {
  const auto setting = [&](const NamedMember& field) {
    return fmt::format("{}={}", field.name, field.print(this->*field.member));
  };
  return fmt::to_string(fmt::join(kFields | std::views::transform(setting), " "));
}

Status Constraints::set(const Assignment& assignment) {
  const auto* field = std::ranges::find(kFields, assignment.field, &NamedMember::name);
  if (field == kFields.end()) {
    return badInput("a schedule has no field '{}'", assignment.field)
        .note("those of attention are {}",
              fmt::join(kFields | std::views::transform(&NamedMember::name), ", "));
  }
  const int value = LW_TRY(field->parse(assignment.value));
  if (field->isPowerOfTwo && !isPowerOfTwo(value))
    return badInput("{} takes a power of two, not {}", field->name, value);
  values_[field - kFields.begin()] = value;
  return {};
}

std::optional<int> Constraints::operator[](int Schedule::* field) const {
  const auto found =
      values_.find(std::ranges::find(kFields, field, &NamedMember::member) - kFields.begin());
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::string Constraints::text() const {
  std::vector<std::string> settings;
  settings.reserve(values_.size());
  for (const auto& [number, value] : values_)
    settings.push_back(fmt::format("{}={}", kFields[number].name, kFields[number].print(value)));
  return fmt::to_string(fmt::join(settings, " "));
}

}  // namespace lanewise::attention
