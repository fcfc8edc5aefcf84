#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bundle/bundle.h"
#include "frontend/judge.h"
#include "hardware/chip.h"
#include "kernels/attention/explanation.h"
#include "kernels/attention/options.h"
#include "kernels/gemm/explanation.h"
#include "kernels/gemm/options.h"
#include "kernels/rows/explanation.h"

namespace lanewise {

Result<gemm::DataTiling> parseDataTiling(std::string_view text);
Result<Fusing> parseFusing(std::string_view text);
Result<gemm::Preference> parsePreference(std::string_view text);

struct CompileOptions {
  Target target;
  /// The function to compile. It may be left empty if the source has one public function.
  std::string function;
  gemm::Options gemm;
  rows::Constraints rows;
  attention::Constraints attention;
  Fusing fusing = Fusing::Auto;
  /// By a dynamic size's name: the values that it should be quick for. Others are still right.
  std::map<std::string, gemm::Interval> ranges;
  /// Keep every rounding of the source, as docs/numerics.md has it.
  bool strict = false;
  /// Files for people, which go into `Bundle::extras`.
  bool emitAssembly = false, emitLlvm = false, emitMlir = false;
  /// A line table in the code itself, by which findings and profiles name the source's lines.
  bool emitLines = false;

  /// Takes `--set`, and gives each field to its family.
  Status set(std::string_view assignments);
  /// Those of products that apply to attention too, with its own.
  [[nodiscard]] attention::Options forAttention() const {
    return {attention, gemm.candidates, gemm.remembered};
  }
  /// Takes `--range`, such as "m=1..512,k=64..".
  Status setRanges(std::string_view text);
};

struct Compilation {
  Bundle bundle;
  /// Between them, one for each launch. A report and its launch have the same symbol.
  std::vector<gemm::KernelReport> kernels;
  std::vector<rows::KernelReport> rowKernels;
  std::vector<attention::KernelReport> attentionKernels;
};

/// Compiles MLIR text or bytecode. `fileName` only appears in errors and line tables.
/// Safe from several threads.
Result<Compilation> compile(std::string_view source, std::string_view fileName,
                            const CompileOptions& options);

/// Changes whenever `compile` might give another bundle for the same arguments: with the compiler's
/// version, and with what has been tuned.
std::string compilerStamp();

/// What `lanewise explain` prints.
std::string explanationText(const Compilation& compilation);
/// The same as JSON text: an object with "target", "chip" and "kernels".
std::string explanationJson(const Compilation& compilation);

}  // namespace lanewise
