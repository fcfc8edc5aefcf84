#include "runtime/stored_type.h"

#include <algorithm>
#include <array>

namespace lanewise {
namespace {

using enum ElementType;
using Kind = StoredType::Kind;

constexpr auto kStoredTypes = std::to_array<StoredType>({
    {"bool", "b1", "BOOL", I1},
    {"int8", "i1", "I8", I8},
    {"uint8", "u1", "U8", U8},
    {"int16", "i2", "I16", I16},
    {"int32", "i4", "I32", I32},
    {"int64", "i8", "I64", I64},
    {"float16", "f2", "F16", F16},
    {"float32", "f4", "F32", F32},
    {"float64", "f8", "F64", F64},
    {"bfloat16", "", "BF16", BF16},
    {"float8_e4m3fn", "", "F8_E4M3", F8E4M3FN},
    {"float8_e5m2", "f1", "F8_E5M2", F8E5M2},
    {"float8_e4m3fnuz", "", "F8_E4M3FNUZ", F8E4M3FNUZ},
    {"float8_e5m2fnuz", "", "F8_E5M2FNUZ", F8E5M2FNUZ},
    {"float8_e8m0fnu", "", "F8_E8M0", F8E8M0FNU},
    {"uint16", "u2", "U16", I16, Kind::Unsigned},
    {"uint32", "u4", "U32", I32, Kind::Unsigned},
    {"uint64", "u8", "U64", I64, Kind::Unsigned},
    {"raw 1-byte values", "V1", "", U8, Kind::Void},
    {"raw 2-byte values", "V2", "", I16, Kind::Void},
});

/// Whether some element is one number if signed and another if unsigned.
bool usesSignBit(const TensorView& tensor) {
  const size_t width = bytesOf(tensor.type);
  for (size_t top = width - 1; top < tensor.data.size(); top += width) {
    if (tensor.data[top] >= std::byte{0x80}) return true;
  }
  return false;
}

Result<Tensor> takeAsNumpyType(Tensor tensor, const StoredType& stored, WantedType wanted) {
  if (stored.kind == Kind::Void || !fits(stored.type, wanted.type)) {
    return badInput("the file holds {}, but {} is needed", stored.name, nameOf(wanted.type))
        .note("convert it with .astype(numpy.{})", storedTypeOf(wanted.type).name);
  }
  if (stored.kind == Kind::Unsigned && wanted.isSigned && usesSignBit(tensor)) {
    return badInput("the file holds {} values that {} cannot hold", stored.name,
                    nameOf(wanted.type));
  }
  if (tensor.type != wanted.type && !usesSignBit(tensor)) tensor.type = wanted.type;
  return tensor;
}

}  // namespace

std::span<const StoredType> storedTypes() { return kStoredTypes; }

const StoredType& storedTypeOf(ElementType type) {
  return *std::ranges::find(kStoredTypes, type, &StoredType::type);
}

bool isNumpyType(ElementType type) {
  return !isFloat(type) || type == F16 || type == F32 || type == F64;
}

Result<Tensor> takeAs(Tensor tensor, const StoredType& stored, std::optional<WantedType> wanted) {
  if (!wanted) return tensor;
  const ElementType type = wanted->type;
  // A function may take such exponents as bytes.
  if (stored.type == F8E8M0FNU && fits(U8, type))
    return Tensor{type, tensor.shape, std::move(tensor.data)};
  if (isNumpyType(type)) return takeAsNumpyType(std::move(tensor), stored, *wanted);
  if (stored.type == F32) return convert(tensor, type);
  const bool isBits = stored.kind != Kind::Exact || stored.type == U8;
  if (stored.type != type && (!isBits || bytesOf(stored.type) != bytesOf(type))) {
    return badInput("the file holds {}, but {} is needed", stored.name, nameOf(type))
        .note("give its values as float32, or its bits as uint{}", 8 * bytesOf(type));
  }
  tensor.type = type;
  return tensor;
}

Status checkType(const TensorView& tensor, const TensorSpec& spec, size_t index) {
  if (!fits(tensor.type, spec.type)) {
    return badInput("argument {} has the element type {}, but must have {}", index,
                    nameOf(tensor.type), nameOf(spec.type));
  }
  const bool hasSign = spec.isSigned || spec.type == U8;
  if (tensor.type == spec.type || !hasSign || !usesSignBit(tensor)) return {};
  return badInput("argument {} has {} ({}) values that its element type, {} ({}), cannot hold",
                  index, nameOf(tensor.type), storedTypeOf(tensor.type).name, nameOf(spec.type),
                  storedTypeOf(spec.type).name)
      .note("compile for {}, or convert the values", nameOf(tensor.type));
}

}  // namespace lanewise
