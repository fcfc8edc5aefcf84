#include <mlir/IR/DialectRegistry.h>
#include <mlir/IR/MLIRContext.h>

#include "compiler/size_ranges.h"
#include "frontend/frontend.h"
#include "frontend/import/shorthand.h"
#include "hardware/chip.h"
#include "targets.h"

namespace lanewise::fuzz {

Status feedMlir(std::string_view input) {
  mlir::DialectRegistry registry;
  registerInputDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  LW_TRY(importProgram(input, "input.mlir", context));
  return {};
}

/// A line for each of the problem, its options, the target and the quantised formats.
Status feedShorthand(std::string_view input) {
  Shorthand shorthand;
  std::string bias, target;
  llvm::StringRef rest = input;
  for (std::string* field :
       {&shorthand.problem, &shorthand.types, &shorthand.lhs, &shorthand.rhs, &shorthand.batch,
        &shorthand.sizes, &shorthand.activation, &bias, &target, &shorthand.weights,
        &shorthand.lhsFormat, &shorthand.quantizeLhs}) {
    const auto [line, after] = rest.split('\n');
    *field = line;
    rest = after;
  }
  shorthand.bias = !bias.empty();
  (void)parseTarget(target);
  (void)looksLikeShorthand(shorthand.problem);
  return feedMlir(LW_TRY(shorthandToMlir(shorthand)));
}

/// A manifest keeps the ranges as text, which must give them back.
Status feedRanges(std::string_view input) {
  CompileOptions options, again;
  LW_TRY(options.setRanges(input));
  const std::string text = rangesText(options);
  if (!again.setRanges(text) || rangesText(again) != text)
    return internalError("'{}' are other ranges once they are read again", text);
  LW_TRY(rangesFor({.sizes = {"m", "n", "k"}}, options));
  return {};
}

}  // namespace lanewise::fuzz
