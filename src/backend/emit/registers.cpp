#include "backend/emit/registers.h"

namespace lanewise {
namespace {

using llvm::Value;

int sizeOf(Value* value) {
  return static_cast<int>(value->getType()->getPrimitiveSizeInBits() / 8);
}

bool areAdjacent(std::span<const Element> elements) {
  for (size_t at = 0; at < elements.size(); ++at) {
    if (elements[at].source != elements[0].source ||
        elements[at].index != elements[0].index + static_cast<int>(at)) {
      return false;
    }
  }
  return elements[0].index % elements.size() == 0;
}

}  // namespace

llvm::Type* wordsType(llvm::LLVMContext& context, int bytes) {
  if (bytes <= 4) return llvm::Type::getIntNTy(context, 8 * bytes);
  return llvm::FixedVectorType::get(llvm::Type::getInt32Ty(context), bytes / 4);
}

Registers unpack(Value* value, int elementBits) {
  Registers registers(sizeOf(value) * 8 / elementBits, {value});
  for (size_t index = 0; index < registers.size(); ++index)
    registers[index].index = static_cast<int>(index);
  return registers;
}

Registers pick(const Registers& registers, int first, std::span<const int> offsets) {
  Registers picked;
  for (const int offset : offsets) picked.push_back(registers[first + offset]);
  return picked;
}

Value* Packer::wordAt(Value* source, int byte) {
  Value* words = builder_.CreateBitCast(source, wordsType(builder_.getContext(), sizeOf(source)));
  if (sizeOf(source) > 4) return builder_.CreateExtractElement(words, byte / 4);
  return builder_.CreateZExt(words, builder_.getInt32Ty());
}

/// Narrow elements from different words.
Value* Packer::permute(std::span<const Element> elements, int elementBits) {
  const auto byteOf = [&](const Element& element) { return element.index * elementBits / 8; };
  const auto word = [&](const Element& element) { return wordAt(element.source, byteOf(element)); };
  if (elementBits == 16) {
    const int low = byteOf(elements[0]) % 4;
    const int high = byteOf(elements[1]) % 4 + 4;
    Value* first = word(elements[0]);
    return platform_.permuteBytes(first, word(elements[1]), {low, low + 1, high, high + 1});
  }
  // Each pair also takes along its neighbouring bytes. In a transposition they are wanted next, so
  // four words take eight permutes rather than twelve.
  std::array<Value*, 2> pairs{};
  std::array<int, 4> places{};
  for (size_t pair = 0; pair < 2; ++pair) {
    const Element& even = elements[2 * pair % elements.size()];
    const Element& odd = elements[(2 * pair + 1) % elements.size()];
    const int low = even.index & 2;
    const int high = (odd.index & 2) + 4;
    Value* first = word(even);
    pairs[pair] = platform_.permuteBytes(first, word(odd), {low, low + 1, high, high + 1});
    places[2 * pair] = static_cast<int>(4 * pair) + even.index % 2;
    places[2 * pair + 1] = static_cast<int>(4 * pair) + 2 + odd.index % 2;
  }
  return platform_.permuteBytes(pairs[0], pairs[1], places);
}

/// One by one, as no instruction permutes them. It is only for loads that are not of whole words.
Value* Packer::joinNibbles(std::span<const Element> elements) {
  Value* word = builder_.getInt32(0);
  for (const auto [place, element] : llvm::enumerate(elements)) {
    Value* nibble = builder_.CreateAnd(
        builder_.CreateLShr(wordAt(element.source, element.index / 2), element.index % 8 * 4), 15);
    word = builder_.CreateOr(word, builder_.CreateShl(nibble, 4 * place));
  }
  return word;
}

/// Four bytes or fewer, as an integer.
Value* Packer::part(std::span<const Element> elements, int elementBits) {
  llvm::Type* type = builder_.getIntNTy(elementBits * elements.size());
  if (areAdjacent(elements)) {
    const int byte = elements[0].index * elementBits / 8;
    return builder_.CreateTrunc(builder_.CreateLShr(wordAt(elements[0].source, byte), byte % 4 * 8),
                                type);
  }
  if (elementBits == 4) return builder_.CreateTrunc(joinNibbles(elements), type);
  const auto standsAlone = [&](const Element& element) {
    return 8 * sizeOf(element.source) == elementBits;
  };
  if (!llvm::all_of(elements, standsAlone))
    return builder_.CreateTrunc(permute(elements, elementBits), type);

  // In their own type, so that LLVM can use its packing conversions.
  llvm::Type* scalar = elements[0].source->getType();
  Value* vector = llvm::PoisonValue::get(llvm::FixedVectorType::get(scalar, elements.size()));
  for (const auto [index, element] : llvm::enumerate(elements)) {
    vector =
        builder_.CreateInsertElement(vector, builder_.CreateBitCast(element.source, scalar), index);
  }
  return builder_.CreateBitCast(vector, type);
}

Value* Packer::pack(std::span<const Element> elements, int elementBits, llvm::Type* type) {
  const int bytes = static_cast<int>(elements.size()) * elementBits / 8;
  llvm::Type* words = wordsType(builder_.getContext(), bytes);
  if (!type) type = words;
  if (sizeOf(elements[0].source) == bytes && areAdjacent(elements)) {
    return builder_.CreateBitCast(elements[0].source, type);
  }
  if (bytes <= 4) return builder_.CreateBitCast(part(elements, elementBits), type);
  Value* packed = llvm::PoisonValue::get(words);
  for (int byte = 0; byte < bytes; byte += 4) {
    const Element& first = elements[byte * 8 / elementBits];
    Value* word =
        elementBits >= 32
            ? wordAt(first.source, first.index * elementBits / 8 + byte % (elementBits / 8))
            : part(elements.subspan(byte * 8 / elementBits, 32 / elementBits), elementBits);
    packed = builder_.CreateInsertElement(packed, word, byte / 4);
  }
  return builder_.CreateBitCast(packed, type);
}

}  // namespace lanewise
