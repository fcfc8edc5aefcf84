#pragma once

#include <span>
#include <vector>

#include "backend/platform.h"

namespace lanewise {

/// One element of a tile: a place within an LLVM value. Renaming and slicing only copy these, and
/// bits move when an instruction needs them in another order.
struct Element {
  llvm::Value* source = nullptr;
  int index = 0;  ///< Counted in elements.
  auto operator<=>(const Element&) const = default;
};

/// A lane's part of a tile, by register.
using Registers = std::vector<Element>;

/// An i8, an i16, an i32 or a vector of i32.
llvm::Type* wordsType(llvm::LLVMContext& context, int bytes);

Registers unpack(llvm::Value* value, int elementBits);
Registers pick(const Registers& registers, int first, std::span<const int> offsets);

class Packer {
 public:
  Packer(IrBuilder& builder, Platform& platform) : builder_(builder), platform_(platform) {}

  /// The elements side by side, as `type`, or else as words.
  llvm::Value* pack(std::span<const Element> elements, int elementBits, llvm::Type* type = nullptr);
  /// The i32 that holds that byte of `source`.
  llvm::Value* wordAt(llvm::Value* source, int byte);

 private:
  llvm::Value* joinNibbles(std::span<const Element> elements);
  llvm::Value* part(std::span<const Element> elements, int elementBits);
  llvm::Value* permute(std::span<const Element> elements, int elementBits);

  IrBuilder& builder_;
  Platform& platform_;
};

}  // namespace lanewise
