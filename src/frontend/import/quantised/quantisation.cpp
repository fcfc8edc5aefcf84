#include "frontend/import/quantised/quantisation.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <array>

#include "frontend/limits.h"
#include "support/spelling.h"

namespace lanewise {
namespace {

using enum ElementType;
using enum QuantisedFormat;

struct FormatRow {
  Quantisation usual;
  std::string_view options;  ///< Those that weights may have, with spaces between.
  /// The same for activations, if they can have this format.
  std::optional<std::string_view> lhsOptions = std::nullopt;
};

constexpr auto kFormats = std::to_array<FormatRow>({
    {{Gptq, "gptq", 4, I32, F16, 128, 1, F16, true, true}, "group scales bits v2 act-order sorted"},
    {{Awq, "awq", 4, I32, F16, 128, 1, F16, true}, "group scales"},
    {{Int4, "int4", 4, I32, BF16, 128}, "group scales asymmetric act-order sorted"},
    {{Int8, "int8", 8, I8, BF16, kWholeDimension},
     "group scales asymmetric packed act-order sorted",
     "group scales static"},
    {{Fp8, "fp8", 8, F8E4M3FN, BF16, kWholeDimension},
     "group scales codes",
     "group scales codes static"},
    {{Fp8Block, "fp8_block", 8, F8E4M3FN, F32, 128, 128},
     "group scales codes",
     "group scales codes"},
    {{Mxfp4, "mxfp4", 4, U8, U8, 32}, "", ""},
    {{Mxfp8, "mxfp8", 8, F8E4M3FN, U8, 32}, "codes", "codes"},
    {{Nvfp4, "nvfp4", 4, U8, F8E4M3FN, 16}, "modelopt", "modelopt"},
    {{GgufQ40, "q4_0", 4, U8, F16, 32, 1, F16}, ""},
    {{GgufQ80, "q8_0", 8, U8, F16, 32, 1, F16}, ""},
    {{GgufQ4K, "q4_k", 4, U8, F16, 256, 1, F16}, ""},
    {{GgufQ6K, "q6_k", 6, U8, F16, 256, 1, F16}, ""},
});

Result<const FormatRow*> findFormat(std::string_view typed, QuantisedRole role) {
  std::vector<std::string_view> names;
  for (const FormatRow& row : kFormats) {
    if (role != QuantisedRole::Weights && !row.lhsOptions) continue;
    if (folded(row.usual.name) == folded(typed)) return &row;
    names.push_back(row.usual.name);
  }
  const std::string_view what = role == QuantisedRole::Weights ? "weights" : "activations";
  return badInput("there is no format '{}' for {}", typed, what)
      .note("the formats are {}", fmt::join(names, ", "));
}

Status setGroup(Quantisation& how, llvm::StringRef value) {
  const std::string word = folded(value);
  if (word == "row" || word == "tensor") {
    how.group = kWholeDimension;
    how.groupRows = word == "row" ? 1 : kWholeDimension;
    return {};
  }
  const auto isExtent = [](llvm::StringRef digits, int64_t& extent) {
    return !digits.trim().getAsInteger(10, extent) && extent > 0 && extent <= kMaxAxisExtent;
  };
  const size_t times = value.find_first_of("xX*");
  how.groupRows = 1;
  const bool isValid = times == llvm::StringRef::npos
                           ? isExtent(value, how.group)
                           : isExtent(value.take_front(times), how.groupRows) &&
                                 isExtent(value.drop_front(times + 1), how.group);
  if (isValid) return {};
  return badInput(
      "the group is '{}', but must be a length such as 128, a block such as 128x128, "
      "row or tensor",
      value.str());
}

Status setScales(Quantisation& how, std::string_view value) {
  const bool isExponent = folded(value) == "e8m0" || folded(value) == "f8e8m0fnu";
  how.scales = isExponent ? U8 : LW_TRY(parseElementType(value));
  if (isExponent || how.scales == F16 || how.scales == BF16 || how.scales == F32) return {};
  return badInput("scales must be f16, bf16, f32 or e8m0, not {}", value);
}

Status setOption(Quantisation& how, std::string_view name, std::string_view value) {
  if (name == "group") return setGroup(how, value);
  if (name == "scales") return setScales(how, value);
  if (name == "codes") {
    how.storage = LW_TRY(parseElementType(value));
    if (isFloat(how.storage) && bitsOf(how.storage) == 8) return {};
    return badInput("the codes of {} must have an fp8 type, not {}", how.name, value);
  }
  if (name == "bits") {
    if (value != "2" && value != "4" && value != "8")
      return badInput("{} may have 2, 4 or 8 bits, but not '{}'", how.name, value);
    how.bits = value[0] - '0';
    return {};
  }
  if (!value.empty()) return badInput("the option {} of {} takes no value", name, how.name);
  if (name == "v2") how.zeroPointsLessOne = false;
  if (name == "act-order") how.order = GroupOrder::Listed;
  if (name == "sorted") how.order = GroupOrder::Sorted;
  if (name == "asymmetric") how.hasZeroPoints = true;
  if (name == "packed") how.storage = I32;
  if (name == "modelopt") how.modelOpt = true;
  if (name == "static") how.isStatic = true;
  return {};
}

Status checkGroup(const Quantisation& how, QuantisedRole role) {
  if (how.groupRows == 1) return {};
  if (role == QuantisedRole::Weights) {
    if (how.storage != I32) return {};
    return badInput("a group of {} that is packed in words lies in one row", how.name);
  }
  if (how.isStatic || (role == QuantisedRole::GivenLhs && how.groupRows == kWholeDimension))
    return {};
  return badInput("a group of activations lies in one row")
      .note("for one scale that is known beforehand, write {},static", how.name);
}

}  // namespace

Result<Quantisation> parseQuantisation(std::string_view text, QuantisedRole role) {
  const std::string plain = withPlainSigns(text);
  const auto [format, options] = llvm::StringRef(plain).split(',');
  const FormatRow& row = *LW_TRY(findFormat(format.trim(), role));
  Quantisation how = row.usual;
  if (role != QuantisedRole::Weights) {
    how.groupRows = 1;
    if (how.scales == BF16) how.scales = F32;
  }
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(role == QuantisedRole::Weights ? row.options : row.lhsOptions.value_or(""),
                    words);
  const std::vector<std::string_view> allowed(words.begin(), words.end());
  for (const llvm::StringRef option : llvm::split(options, ',')) {
    if (option.trim().empty()) continue;
    const auto [name, value] = option.split('=');
    const std::optional<size_t> index = findWord(name, allowed);
    if (!index) {
      Failure failure = badInput("{} has no option '{}'", how.name, name.trim().str());
      if (allowed.empty()) return failure;
      return std::move(failure).note("its options are {}", fmt::join(allowed, ", "));
    }
    LW_TRY(setOption(how, allowed[*index], value.trim()));
  }
  if (how.isStatic) how.group = how.groupRows = kWholeDimension;
  LW_TRY(checkGroup(how, role));
  return how;
}

}  // namespace lanewise
