#include "kernels/attention/schedule.h"

#include "target/staging.h"

namespace lanewise::attention {
namespace {

using NamedMember = MemberField<Schedule>;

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

std::span<const MemberField<Schedule>> Schedule::table() { return kFields; }

}  // namespace lanewise::attention
