#include "frontend/import/interface.h"

#include <mlir/IR/DialectResourceBlobManager.h>

#include "frontend/fuse/kernel_builder.h"
#include "frontend/import/microscaling.h"
#include "frontend/refusal.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

Result<TensorSpec> describe(func::FuncOp function, const Shapes& shapes, Value value,
                            std::string name, DictionaryAttr attributes) {
  const Type element = getElementTypeOrSelf(value);
  std::optional<ElementType> type = elementTypeOf(scalarTypeOf(element));
  if (!type || isSubByteFloat(element)) {
    Failure failure = refuse(function, "cannot pass {} as {}", name, textOf(value.getType()));
    if (isSubByteFloat(element)) {
      return std::move(failure)
          .note("libraries differ on whether each such value takes a byte or they are packed")
          .note("pass an i8 tensor, and unpack it with shifts, 'arith.trunci' and 'arith.bitcast'");
    }
    if (!element.isInteger(4)) return failure;
    return std::move(failure).note(
        "pass 4-bit values packed in an i8 tensor, and unpack them with "
        "shifts and masks");
  }
  if (type == ElementType::I8 &&
      (element.isUnsignedInteger() || (attributes && attributes.contains("lanewise.unsigned")))) {
    type = ElementType::U8;
  }
  const bool isSigned =
      element.isSignedInteger() || (attributes && attributes.contains("lanewise.signed"));
  const auto random = attributes ? attributes.getAs<StringAttr>("lanewise.random") : StringAttr();
  const auto below = attributes ? attributes.getAs<IntegerAttr>("lanewise.below") : IntegerAttr();
  return TensorSpec{
      .name = std::move(name),
      .type = *type,
      .shape = shapes.hostShapeOf(value),
      .isSigned = isSigned,
      .indexBelow =
          below ? std::optional<Expr>(below.getValue().getLimitedValue(INT64_MAX)) : std::nullopt,
      .randomBytes = random ? random.str() : ""};
}

}  // namespace

Result<Bundle> describeFunction(func::FuncOp function, Shapes& shapes) {
  Bundle bundle{.name = function.getName().str(), .sizes = shapes.sizes().names()};
  if (bundle.sizes.size() > kMaxSizes) {
    return refuse(function, "has {} dynamic sizes, past the limit of {}", bundle.sizes.size(),
                  kMaxSizes);
  }
  if (const size_t tensors = function.getNumArguments() + function.getNumResults();
      tensors > kMaxTensors) {
    return refuse(function, "has {} arguments and results, past the limit of {}", tensors,
                  kMaxTensors);
  }
  for (const BlockArgument argument : function.getArguments()) {
    bundle.arguments.push_back(LW_TRY(describe(function, shapes, argument, nameOf(argument),
                                               function.getArgAttrDict(argument.getArgNumber()))));
  }
  for (const auto [i, value] : llvm::enumerate(function.front().back().getOperands())) {
    const std::string name = function.getNumResults() == 1 ? "result" : fmt::format("result{}", i);
    bundle.results.push_back(
        LW_TRY(describe(function, shapes, value, name, function.getResultAttrDict(i))));
  }
  return bundle;
}

Result<std::string> bytesOfConstant(arith::ConstantOp constant) {
  const auto type = cast<ShapedType>(constant.getType());
  const size_t width = storageTypeOf(type).getIntOrFloatBitWidth() / 8;
  ArrayRef<char> bytes;
  if (const auto dense = dyn_cast<DenseIntOrFPElementsAttr>(constant.getValue())) {
    if (storageTypeOf(type) != scalarTypeOf(type)) {
      std::string widened;
      const DenseElementsAttr codes = DenseElementsAttr(dense).bitcast(
          IntegerType::get(type.getContext(), scalarTypeOf(type).getIntOrFloatBitWidth()));
      for (const APInt& element : codes.getValues<APInt>()) {
        const uint64_t bits = element.getZExtValue();
        widened.append(reinterpret_cast<const char*>(&bits), width);
      }
      return widened;
    }
    bytes = dense.getRawData();
  } else if (const auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue())) {
    const AsmResourceBlob* blob = resource.getRawHandle().getBlob();
    if (!blob) {
      return refuse(constant, "names the resource '{}', whose data is not in the file",
                    resource.getRawHandle().getKey().str())
          .note("export the model with its weights, or pass them as arguments");
    }
    bytes = blob->getData();
  } else {
    return refuse(constant, "must be 'dense' or a 'dense_resource'");
  }
  if (bytes.size() != type.getNumElements() * width) {
    return refuse(constant, "has {} bytes of data, but {} needs {}", bytes.size(), textOf(type),
                  type.getNumElements() * width);
  }
  return std::string(bytes.begin(), bytes.end());
}

std::string kernelName(StringRef function, size_t index) {
  std::string name = function.take_front(64).str();
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  if (name.empty() || !llvm::isAlpha(name[0])) name.insert(0, "kernel");
  return fmt::format("{}_{}", name, index);
}

}  // namespace lanewise::frontend
