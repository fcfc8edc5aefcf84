#include "check/for_bundle.h"

#include "support/memory.h"
#include "target/instruction.h"

namespace lanewise {
namespace {

/// Those of a tile, if the launch is a fused attention.
std::optional<int64_t> columnsOfAttention(const Launch& launch) {
  for (const auto& [field, value] : launch.schedule) {
    if (field == "attention_tile_n")
      return std::max<int64_t>(std::strtol(value.c_str(), nullptr, 10), 1);
  }
  return std::nullopt;
}

}  // namespace

Result<ReferenceOptions> licencesOf(const Bundle& bundle, Sizes sizes,
                                    const Architecture& architecture) {
  ReferenceOptions options;
  for (const auto& [name, value] : bundle.options) {
    if (name == "function") options.function = bundle.name;
  }
  for (const Launch* launch : LW_TRY(launchesFor(bundle, sizes))) {
    for (const std::string& sum : launch->treeSums) options.treeSums[sum] = launch->treeWidth;
    if (launch->movedRoundings) options.movedRoundings.push_back(*launch->movedRoundings);
    if (launch->movedRoundings && columnsOfAttention(*launch))
      options.attentionWeights = launch->movedRoundings->roundedTo;
    for (const Instruction& row : instructionsOf(architecture)) {
      if (std::ranges::count(launch->schedule, Fields::value_type("instruction", row.mnemonic)) ==
          0)
        continue;
      options.flushesDenormalOperands |= row.flushesDenormals;
      options.reducedPrecisionOperands |= row.mnemonic.ends_with("tf32");
      if (row.sumBits) options.fp8SumBits = row.sumBits;
    }
  }
  return options;
}

// The reference holds three sums in f64 for each element, and two copies of each bound.
Status checkReferenceMemory(const Bundle& bundle, Sizes sizes) {
  uint64_t bytes = 0;
  for (const TensorSpec& spec : bundle.results) {
    const uint64_t plain = LW_TRY(denseBytes(LW_TRY(shapeOf(spec, sizes)), spec.type));
    bytes += plain / bytesOf(spec.type) * 24 + 5 * plain;
  }
  // A temporary is kept as it was read, as the reference reads it, as it is compared, and with two
  // copies of each bound.
  const Variant& variant = *LW_TRY(selectVariant(bundle, sizes));
  std::map<std::string_view, int> temporaries;
  for (const Launch* launch : LW_TRY(launchesFor(bundle, sizes))) {
    // A fused attention stores no scores, but the reference does, in several tensors at once. Each
    // score takes about two rows of multiply-adds, and a mask may hide half of them.
    if (const std::optional<int64_t> columns = columnsOfAttention(*launch))
      bytes += launch->multiplyAdds.evaluate(sizes).value_or(0) / *columns * 48;
    for (const KernelArgument& argument : launch->arguments) {
      if (argument.kind == KernelArgument::Kind::Scratch && !argument.holds.empty())
        temporaries[argument.holds] = argument.index;
    }
  }
  std::vector<uint64_t> scratch(variant.scratch.size());
  LW_TRY(scratchBytes(variant, sizes, scratch));
  for (const auto& [value, index] : temporaries) bytes += 7 * scratch[index];
  return checkHostMemory(bytes, "the check");
}

}  // namespace lanewise
