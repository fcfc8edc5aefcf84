#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/outputs.h"
#include "compiler/compiler.h"
#include "frontend/import/shorthand.h"

namespace lanewise::cli {

struct Source {
  std::string text;  ///< MLIR text or bytecode.
  std::string name;  ///< For errors.
};

/// PROBLEM, and the options that say what it is, what it is for and how to schedule it.
class ProblemArguments {
 public:
  Options options();

  [[nodiscard]] bool isBundle() const;

  /// Every file that the problem and its options are read from.
  [[nodiscard]] Paths files() const;

  /// `cli::checkOutputs`, for a command that reads the problem and these tensors of `-i`.
  [[nodiscard]] Status checkOutputs(std::span<const std::string> outputs,
                                    std::span<const std::string> tensors = {}) const;

  /// A bundle's is the one that it was compiled from. Standard input is read once and kept.
  Result<Source> source();

  /// With no `-t`, the target is a bundle's own, or else this machine's GPU of that kind.
  Result<CompileOptions> compileOptions(std::string_view device = "auto");

  Result<Compilation> compile(const CompileOptions& options);

  /// What to run: a bundle as it is stored, or anything else compiled.
  Result<Bundle> bundle(std::string_view device = "auto");

  /// The chip to run `bundle` as: that of `-t`, or else the one that it was scheduled for.
  [[nodiscard]] Result<Target> targetFor(const Bundle& bundle) const;

  /// The values that `--size` gives to the bundle's dynamic sizes. Each needs one.
  [[nodiscard]] Result<std::vector<int64_t>> sizes(const Bundle& bundle) const;
  /// The same, with -1 for each that has none.
  [[nodiscard]] Result<std::vector<int64_t>> givenSizes(const Bundle& bundle) const;

  /// Refuses such values, for a command that has no use for them.
  [[nodiscard]] Status refuseSizes(std::string_view why) const;

 private:
  struct SizeWords {
    std::vector<std::string> ofEinsum, ofRun;
  };

  [[nodiscard]] Result<Bundle> storedManifest() const;
  [[nodiscard]] bool isShorthand() const;
  [[nodiscard]] bool isSteered() const;
  [[nodiscard]] SizeWords sizeWords() const;
  [[nodiscard]] Status refuseShorthandOptions() const;

  Shorthand shorthand_;  ///< Its `problem` is PROBLEM, whatever that is.
  std::vector<std::string> sizes_, ranges_, settings_;
  std::string target_, function_, fusing_, dataTiling_, packedLike_, virtualDense_;
  bool strict_ = false;
  std::optional<Source> source_;
};

/// Such as "mi300x (gfx942)".
std::string describeTarget(const Bundle& bundle);

}  // namespace lanewise::cli
