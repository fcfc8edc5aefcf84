#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bundle/expr.h"
#include "bundle/moved_roundings.h"
#include "bundle/packed_layout.h"
#include "support/element_type.h"
#include "support/error.h"

namespace lanewise {

/// The latest. A bundle is stored as version 1 unless it has tensor maps.
inline constexpr int kBundleFormatVersion = 2;

/// Limits that let a launch keep its working state on the stack.
inline constexpr size_t kMaxSizes = 64;
inline constexpr size_t kMaxRank = 32;
inline constexpr size_t kMaxTensors = 4096;
inline constexpr size_t kMaxKernelArguments = 256;
inline constexpr size_t kMaxScratchBuffers = 256;
inline constexpr size_t kMaxTensorMaps = 8;
inline constexpr size_t kMaxTensorMapRank = 5;

/// Ordered field and value pairs, which the runtime only carries.
using Fields = std::vector<std::pair<std::string, std::string>>;

/// An argument or result of the function: dense and row-major, unless packed. Arguments are only
/// read, and may overlap one another. A result overlaps nothing, but for `mayAlias`.
struct TensorSpec {
  std::string name;
  ElementType type = ElementType::F32;
  /// A dynamic size takes its value from the first argument dimension that is exactly it. Every
  /// other dimension is checked.
  std::vector<Expr> shape;
  int alignment = 16;  ///< In bytes, of the first element.
  std::optional<PackedLayout> packed;
  std::optional<int> mayAlias;  ///< For a result: the argument whose very buffer it may be.
  /// For an integer argument that is declared signed. Otherwise it is signless, as MLIR's integers
  /// are: the function's own ops say what its bits mean, so data of either sign may be passed.
  bool isSigned = false;
  /// For an argument that holds indices: what they must be below. Random data keeps to it.
  std::optional<Expr> indexBelow;
  /// For an argument whose bytes are codes or fields: what random ones look like. It has two hex
  /// digits for each byte, with `?` for any digit, and repeats to the end of the tensor.
  std::string randomBytes;

  bool operator==(const TensorSpec&) const = default;
};

/// Something that the dynamic sizes must satisfy.
struct Requirement {
  Expr condition;
  std::string message;  ///< Such as "k must be a multiple of 128, the group size".

  bool operator==(const Requirement&) const = default;
};

/// A code object (named *.hsaco), PTX text (*.ptx) or a constant's raw bytes (*.bin). The name is
/// that of its file in the bundle's folder.
struct Blob {
  std::string name;
  std::string data;

  bool operator==(const Blob&) const = default;
};

/// Device memory that lives for one call, aligned to 256 bytes. It takes no room in a call where no
/// launch that runs is passed it.
struct Scratch {
  std::string name;
  Expr bytes;
  /// Must be zero before the first launch, and the kernels leave it zero.
  bool zeroed = false;

  bool operator==(const Scratch&) const = default;
};

/// Eight bytes of a kernel's arguments: a pointer or an i64.
struct KernelArgument {
  enum class Kind { Argument, Result, Constant, Scratch, Scalar };

  Kind kind = Kind::Scalar;
  int index = 0;  ///< Into the bundle's arguments, results or constants, or the variant's scratch.
  Expr value;     ///< A scalar's.
  /// A hint for the check, on a buffer that a later launch reads: the name in the source, such as
  /// "%x3", of the value that is in it after the last launch that says so.
  std::string holds;
  /// How much of it that value takes, since scratch serves values of several sizes. 0 means all.
  Expr heldBytes;

  static KernelArgument argument(int index) { return {Kind::Argument, index}; }
  static KernelArgument result(int index) { return {Kind::Result, index}; }
  static KernelArgument constant(int index) { return {Kind::Constant, index}; }
  static KernelArgument scratch(int index) { return {Kind::Scratch, index}; }
  static KernelArgument scalar(Expr value) { return {Kind::Scalar, 0, std::move(value)}; }

  bool operator==(const KernelArgument&) const = default;
};

/// Tells Hopper's copy unit how a buffer lies, and what box of it one copy moves into shared
/// memory. The runtime has the driver encode it for each launch. Dimension 0 is the contiguous one.
struct TensorMapSpec {
  int argument = 0;  ///< The launch's argument that points at the buffer.
  int elementBytes = 1;
  std::vector<Expr> sizes;    ///< In elements. A copy gives zeros beyond them.
  std::vector<Expr> strides;  ///< In bytes, from dimension 1 on.
  /// In elements. Its rows have 16, 32, 64 or 128 bytes, and are swizzled within that length.
  std::vector<uint32_t> box;

  bool operator==(const TensorMapSpec&) const = default;
};

/// It is skipped if its guard is false or its grid is empty.
struct Launch {
  int module = 0;
  std::string symbol;
  Expr guard = 1;
  std::array<Expr, 3> grid = {1, 1, 1};  ///< In workgroups.
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t ldsBytes = 0;         ///< All that a workgroup uses.
  uint32_t dynamicLdsBytes = 0;  ///< The part of it that the launch call must ask for.
  std::vector<KernelArgument> arguments;
  std::vector<TensorMapSpec> tensorMaps;  ///< They are passed after the arguments, by value.

  Fields schedule;
  std::map<std::string, int64_t> resources;  ///< Such as "vgprs", "sgprs" and "spills".
  Expr multiplyAdds;                         ///< The useful ones, with no padding.
  std::vector<ElementType> operandTypes;     ///< In which their factors are stored. May be empty.
  /// A hint for the check: the names in the source of the sums that this launch adds as trees, and
  /// the terms that a tree takes at a time.
  std::vector<std::string> treeSums;
  int64_t treeWidth = 0;
  std::optional<MovedRoundings> movedRoundings;

  bool operator==(const Launch&) const = default;
};

/// One way to compute the function. Its launches run in order, on one stream.
struct Variant {
  Expr guard = 1;
  std::vector<Scratch> scratch;
  std::vector<Launch> launches;

  bool operator==(const Variant&) const = default;
};

/// A compiled function. docs/bundle-format.md describes its stored form.
struct Bundle {
  std::string name;      ///< The function's.
  std::string target;    ///< The architecture with its features, such as "gfx942:xnack-".
  std::string chip;      ///< The one that it was scheduled for.
  std::string compiler;  ///< The compiler's version.
  Fields options;        ///< What steered the compiler.
  std::string source;    ///< MLIR text.

  std::vector<std::string> sizes;  ///< The dynamic sizes' names. Expr::variable(i) is sizes[i].
  std::vector<Requirement> requirements;
  std::vector<TensorSpec> arguments;
  std::vector<TensorSpec> results;

  std::vector<Blob> modules;
  std::vector<Blob> constants;    ///< Each is loaded at an address aligned to 256 bytes.
  std::vector<Variant> variants;  ///< The first whose guard holds is run.

  /// Files for people, such as "kernels.s". A stored bundle still loads if they are deleted.
  std::vector<Blob> extras;

  bool operator==(const Bundle&) const = default;
};

/// Checks every index, name and limit. Loading and saving both do so.
Status validate(const Bundle& bundle);

/// The text of manifest.json.
std::string manifestOf(const Bundle& bundle);

/// Replaces a bundle that is already there. No file that is not a bundle's own is touched.
Status saveBundle(const Bundle& bundle, const std::filesystem::path& folder);
Result<Bundle> loadBundle(const std::filesystem::path& folder);

}  // namespace lanewise
