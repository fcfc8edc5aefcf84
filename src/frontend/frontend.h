#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "bundle/bundle.h"
#include "frontend/judge.h"
#include "kernels/kernel_call.h"
#include "support/error.h"

namespace lanewise {

/// A change that the front end makes to a function's products. What a user has stored for the
/// product as it is written, a tuning result or packed weights, does not fit the changed one. So
/// each can be turned off, and compiler/plan.cpp does that where it would lose such a thing.
enum class Rewrite {
  FoldSums,             ///< A sum with no matrix in it becomes an `lw.rows`.
  SplitPhases,          ///< A transposed convolution skips its inserted zeros.
  ArrangeConvolutions,  ///< A convolution goes the `Way` that is asked for.
  StoreProducers,       ///< What computes an operand does so before the product's launch.
  KeepCodes,            ///< Rows that are quantised store their codes, and not those decoded.
  HoistRowFactors,      ///< A norm's factor is applied to the sums of the product after it.
  MergeProducts,        ///< Products of one lhs share a launch, or one takes in what combines its
                        ///< columns.
  FuseAttention,        ///< A product, a softmax and a second product share a launch.
  ReadCodes,            ///< Quantised operands are decoded by the word, or scale their sums.
};

/// How a convolution is computed. The front end offers these, and leaves the choice to its caller.
enum class Way {
  InPlace,    ///< As a product that reads its operands where they lie.
  CopyImage,  ///< As a product that reads a copy of its image, with the channels innermost.
  CopyBoth,   ///< The same for both operands, as far as they do not lie so already.
  Folded      ///< As rows, with no matrix instructions.
};

/// A user's function as kernels of the `lw` dialect.
struct Program {
  /// The part of a bundle that no target changes: name, source, sizes, requirements, arguments,
  /// results and constants.
  Bundle interface;
  /// The tensors that pass between kernels.
  std::vector<Scratch> scratch;

  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// In launch order. Each holds one `lw.contraction` or `lw.rows`, located at the user's op, and
  /// its name is a C identifier. A buffer is passed once, and is either only read or only written.
  /// A kernel with no points (b, m or n is 0) must be skipped. One whose k is 0 must still run its
  /// epilogue.
  std::vector<KernelCall> kernels;
  /// Those that changed something.
  std::set<Rewrite> rewrites;

  struct Convolution {
    std::vector<Way> offered;     ///< Other than `Way::InPlace`.
    std::vector<size_t> kernels;  ///< That it takes, its copies' included, in launch order.
  };
  /// In the function's order.
  std::vector<Convolution> convolutions;
};

struct ImportOptions {
  /// The function to compile. It may be left empty if the source has one public function.
  std::string function;
  /// Unsigned bytes that have a zero point are made signed, which then costs no further sum.
  bool signedBytesOnly = false;
  /// The rewrites to leave out.
  std::set<Rewrite> asWritten;
  /// For each of `Program::convolutions`. One with no entry, or with a way that is not offered,
  /// stays in place.
  std::vector<Way> ways;
  /// With none, every producer is fused and no products are merged.
  Judge judge;
  Fusing fusing = Fusing::Auto;
  /// Weights that are to be packed must be read by the product itself.
  bool keepsRhsFused = false;
};

/// Adds the dialects that a user's function may be written in. Each is loaded when first used.
void registerInputDialects(mlir::DialectRegistry& registry);

/// The kernels that compute one function of `module`. It is changed on the way,
/// and the program's `source` is left empty.
Result<Program> formContractions(mlir::ModuleOp module, const ImportOptions& options = {});

/// The same, from MLIR text or bytecode. `fileName` only appears in errors. The input dialects are
/// registered with `context`, which must outlive the program, and which no other thread may use.
Result<Program> importProgram(std::string_view source, std::string_view fileName,
                              mlir::MLIRContext& context, const ImportOptions& options = {});

/// `lw-form-contractions`, which replaces a module's function by its kernels.
void registerFrontendPasses();

}  // namespace lanewise
