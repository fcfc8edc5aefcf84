#include "dialect/directives.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "dialect/kernel.h"
#include "support/arithmetic.h"

namespace lanewise::lw {
namespace {

using mlir::Attribute;
using mlir::Operation;

constexpr int kLargestNumber = 1 << 20;

bool isNumber(Attribute value) {
  const auto number = dyn_cast<mlir::IntegerAttr>(value);
  return number && number.getValue().ule(kLargestNumber);
}

bool isUnit(Attribute value) { return isa<mlir::UnitAttr>(value); }

bool isSize(Attribute value) {
  const auto index = dyn_cast<IndexAttr>(value);
  return index && index.getValue().terms().empty();
}

bool isPath(Attribute value) {
  const auto word = dyn_cast<mlir::StringAttr>(value);
  return word && llvm::is_contained(kPathNames, std::string_view(word.strref()));
}

bool isStepCount(Attribute value) {
  const auto counts = dyn_cast<mlir::DenseI64ArrayAttr>(value);
  return counts && (counts.size() == 1 || counts.size() == 2) && counts[0] >= 0 &&
         counts[0] <= counts.asArrayRef().back();
}

template <class... Ops>
bool isOneOf(Operation* op) {
  return isa<Ops...>(op);
}

bool isAnyOp(Operation* /*op*/) { return true; }

struct Directive {
  llvm::StringLiteral name;
  bool (*suits)(Operation*);
  const char* where;
  bool (*holds)(Attribute);
  const char* what;
};

constexpr auto kIsLoop = isOneOf<mlir::scf::ForOp>;
constexpr auto kDirectives = std::to_array<Directive>({
    {kKLimit, isOneOf<mlir::scf::ForOp, ConvertLayoutOp>, "a loop or a conversion", isSize,
     "a size"},
    {kSteps, kIsLoop, "a loop", isStepCount, "the fewest steps, and perhaps the most"},
    {kDrain, kIsLoop, "a loop", isUnit, "nothing"},
    {kOverlaps, kIsLoop, "a loop", isUnit, "nothing"},
    {kPublishes, isOneOf<BarrierOp>, "a barrier", isUnit, "nothing"},
    {kMostUnrolled, kIsLoop, "a loop", isNumber, "a number"},
    {kFill, isAnyOp, "",
     [](Attribute value) { return isa<mlir::IntegerAttr, mlir::FloatAttr>(value); }, "an element"},
    {kPath, isOneOf<ConvertLayoutOp>, "a conversion", isPath, "lds, async, registers or tensor"},
    {kSlots, isOneOf<ConvertLayoutOp>, "a conversion", isNumber, "a number"},
    {kStage,
     isOneOf<LoadOp, GatherOp, ConvertLayoutOp, SliceOp, LdsWriteOp, LdsReadOp, LdsCopyOp,
             AwaitCopiesOp, BarrierOp>,
     "an op that moves a tile", isNumber, "a number"},
    {kValues, isOneOf<ReadOp>, "a read",
     [](Attribute value) { return isa<mlir::DenseElementsAttr>(value); }, "a constant's elements"},
    {kNonTemporal, isOneOf<LoadOp, GatherOp, LdsCopyOp>, "a load or a copy", isUnit, "nothing"},
    {kIgnoresNans, isOneOf<ReduceOp>, "a reduction", isUnit, "nothing"},
    {kLdsBase, isOneOf<ConvertLayoutOp, ArriveOp>, "a conversion or an arrival", isNumber,
     "a number"},
    {kInFlight, isOneOf<LoadOp, GatherOp>, "a load", isNumber, "a number"},
});

/// The fields of `lw.config` that are numbers.
constexpr std::array<std::pair<llvm::StringLiteral, int KernelConfig::*>, 5> kConfigNumbers = {{
    {"waves", &KernelConfig::waves},
    {"address_bits", &KernelConfig::addressBits},
    {"vector_bytes", &KernelConfig::vectorBytes},
    {"products_per_burst", &KernelConfig::productsPerBurst},
    {"loader_waves", &KernelConfig::loaderWaves},
}};
/// Those that are there or not.
constexpr std::array<std::pair<llvm::StringLiteral, bool KernelConfig::*>, 3> kConfigFlags = {{
    {"interleaves", &KernelConfig::interleaves},
    {"weaves", &KernelConfig::weaves},
    {"sums_apart", &KernelConfig::sumsApart},
}};

/// Every tile in registers must be spread over exactly the workgroup's lanes and waves.
mlir::LogicalResult verifyConfig(mlir::func::FuncOp kernel) {
  const Result<KernelConfig> config = configOf(kernel);
  if (!config) return kernel.emitOpError(config.error().message);
  const Result<Target> target = targetOf(kernel);
  const mlir::WalkResult walked = kernel.walk([&](Operation* op) -> mlir::WalkResult {
    for (const mlir::Type type : op->getResultTypes()) {
      const auto tile = dyn_cast<TileType>(type);
      if (!tile || isa<LdsBufferOp>(op)) continue;
      const int lanes = tile.getLayout().linear.size(Dim::Lane);
      const int waves = tile.getLayout().linear.size(Dim::Wave);
      if (waves == config->waves && (!target || lanes == target->architecture->waveSize)) continue;
      return op->emitOpError() << "spreads a tile over " << waves << " waves of " << lanes
                               << " lanes, which is not the workgroup";
    }
    return mlir::WalkResult::advance();
  });
  return mlir::failure(walked.wasInterrupted());
}

}  // namespace

mlir::LogicalResult LwDialect::verifyOperationAttribute(Operation* op,
                                                        mlir::NamedAttribute attribute) {
  const llvm::StringRef name = attribute.getName();
  if (auto kernel = dyn_cast<mlir::func::FuncOp>(op); kernel && name == kConfig)
    return verifyConfig(kernel);
  const auto* known =
      llvm::find_if(kDirectives, [&](const Directive& each) { return each.name == name; });
  if (known == kDirectives.end()) return mlir::success();
  if (!known->suits(op))
    return op->emitOpError() << "has " << name << ", which is for " << known->where;
  if (!known->holds(attribute.getValue()))
    return op->emitOpError() << "needs " << name << " to hold " << known->what;
  return mlir::success();
}

int numberOn(Operation* op, llvm::StringRef directive) {
  const auto number = dyn_cast_or_null<mlir::IntegerAttr>(op->getDiscardableAttr(directive));
  return number ? static_cast<int>(number.getValue().getZExtValue()) : 0;
}

void setNumber(Operation* op, llvm::StringRef directive, int value) {
  if (value == 0) {
    op->removeDiscardableAttr(directive);
  } else {
    op->setDiscardableAttr(directive, mlir::Builder(op).getI64IntegerAttr(value));
  }
}

std::optional<Path> pathOf(ConvertLayoutOp convert) {
  const auto word = convert->getAttrOfType<mlir::StringAttr>(kPath);
  if (!word) return std::nullopt;
  return static_cast<Path>(llvm::find(kPathNames, std::string_view(word.strref())) -
                           kPathNames.begin());
}

void setPath(ConvertLayoutOp convert, Path path) {
  convert->setAttr(
      kPath, mlir::StringAttr::get(convert.getContext(), kPathNames[static_cast<size_t>(path)]));
}

StepCount stepsOf(mlir::scf::ForOp loop) {
  if (const auto stated = loop->getAttrOfType<mlir::DenseI64ArrayAttr>(kSteps))
    return {stated[0], stated.size() > 1 ? std::optional(stated[1]) : std::nullopt};
  const std::optional<int64_t> begin = mlir::getConstantIntValue(loop.getLowerBound());
  const std::optional<int64_t> end = mlir::getConstantIntValue(loop.getUpperBound());
  if (!begin || !end) return {};
  const int64_t steps = std::max<int64_t>(*end - *begin, 0);
  return {steps, steps};
}

void setSteps(mlir::scf::ForOp loop, const StepCount& count) {
  llvm::SmallVector<int64_t> numbers = {count.fewest};
  if (count.most) numbers.push_back(*count.most);
  loop->setAttr(kSteps, mlir::DenseI64ArrayAttr::get(loop.getContext(), numbers));
}

Result<KernelConfig> configOf(mlir::func::FuncOp kernel) {
  const auto fields = kernel->getAttrOfType<mlir::DictionaryAttr>(kConfig);
  if (!fields) return badInput("has no dictionary lw.config");
  KernelConfig config;
  for (const mlir::NamedAttribute field : fields) {
    const auto isNamed = [&](const auto& each) { return field.getName() == each.first; };
    if (const auto* flag = llvm::find_if(kConfigFlags, isNamed); flag != kConfigFlags.end()) {
      config.*flag->second = true;
      continue;
    }
    const auto* known = llvm::find_if(kConfigNumbers, isNamed);
    if (known == kConfigNumbers.end() || !isNumber(field.getValue()))
      return badInput("has '{}' in lw.config, which is not one of its numbers",
                      field.getName().str());
    config.*known->second =
        static_cast<int>(cast<mlir::IntegerAttr>(field.getValue()).getValue().getZExtValue());
  }
  if (!isPowerOfTwo(config.waves) || !isPowerOfTwo(config.vectorBytes) ||
      (config.addressBits != 32 && config.addressBits != 64)) {
    return badInput("needs waves and vector_bytes to be powers of two, and address_bits 32 or 64");
  }
  return config;
}

void setConfig(mlir::func::FuncOp kernel, const KernelConfig& config) {
  mlir::Builder builder(kernel);
  mlir::NamedAttrList fields;
  for (const auto& [name, member] : kConfigNumbers) {
    if (config.*member != 0) fields.append(name, builder.getI64IntegerAttr(config.*member));
  }
  for (const auto& [name, member] : kConfigFlags) {
    if (config.*member) fields.append(name, builder.getUnitAttr());
  }
  kernel->setAttr(kConfig, fields.getDictionary(kernel.getContext()));
}

}  // namespace lanewise::lw
