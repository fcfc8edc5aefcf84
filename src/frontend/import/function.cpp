#include "frontend/import/function.h"

#include <mlir/Transforms/RegionUtils.h>

#include "dialect/dialect.h"
#include "frontend/import/composite_ops.h"
#include "frontend/import/microscaling.h"
#include "frontend/import/other_dialects.h"
#include "frontend/import/value_names.h"
#include "frontend/limits.h"
#include "frontend/refusal.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

size_t countOps(Operation* root) {
  size_t count = 0;
  root->walk([&](Operation*) { ++count; });
  return count;
}

std::string namesOf(ArrayRef<func::FuncOp> functions) {
  constexpr size_t kMostShown = 12;
  const auto names = llvm::map_range(functions.take_front(kMostShown),
                                     [](func::FuncOp function) { return function.getName(); });
  return llvm::join(names, ", ") + (functions.size() > kMostShown ? ", ..." : "");
}

Result<func::FuncOp> findNamed(ModuleOp module, StringRef name) {
  SmallVector<func::FuncOp> all, named;
  module.walk([&](func::FuncOp function) {
    if (function.isExternal()) return;
    all.push_back(function);
    if (function.getName() == name) named.push_back(function);
  });
  if (named.size() == 1) return named[0];
  if (!named.empty())
    return refuse(named[1], "@{} has the name of a function in another module", name.str());
  if (name.consume_front("@")) return findNamed(module, name);
  return badInput("the source has no function '{}'", name.str())
      .note("it has {}", all.empty() ? "none" : namesOf(all));
}

Result<func::FuncOp> findEntry(ModuleOp module) {
  DenseSet<StringRef> called;
  module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });
  SmallVector<func::FuncOp> entries;
  module.walk([&](func::FuncOp function) {
    if (!function.isExternal() && !called.contains(function.getName())) entries.push_back(function);
  });
  if (llvm::any_of(entries, [](func::FuncOp function) { return function.isPublic(); })) {
    llvm::erase_if(entries, [](func::FuncOp function) { return !function.isPublic(); });
  }
  if (entries.empty()) return badInput("the source has no 'func.func' to compile");
  if (entries.size() > 1) {
    return refuse(entries[1], "@{} is a second public function, after @{}",
                  entries[1].getName().str(), entries[0].getName().str())
        .note("a bundle holds one function: choose it with --function, from {}", namesOf(entries));
  }
  return entries[0];
}

Status inlineCalls(func::FuncOp function) {
  size_t count = countOps(function);
  SymbolTableCollection symbols;
  SmallVector<func::CallOp> calls;
  const auto findCalls = [&](Operation* root) {
    root->walk([&](func::CallOp call) { calls.push_back(call); });
  };
  findCalls(function);
  while (!calls.empty() && count <= kMaxOperations) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
    if (!callee || !callee.getBody().hasOneBlock()) {
      return refuse(call, "calls @{}, whose body is missing or branches", call.getCallee().str());
    }
    count += countOps(callee);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    OpBuilder builder(call);
    for (Operation& op : callee.front().without_terminator()) {
      Operation* copy = builder.clone(op, mapping);
      nameInlinedOp(copy, call);
      findCalls(copy);
    }
    for (auto [result, returned] :
         llvm::zip(call.getResults(), callee.front().back().getOperands())) {
      result.replaceAllUsesWith(mapping.lookup(returned));
    }
    call.erase();
  }
  if (count > kMaxOperations) {
    return refuse(function, "has more than the limit of {} ops", kMaxOperations);
  }
  return {};
}

Status checkType(Operation* op, Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (tensor.getEncoding()) return refuse(op, "uses a tensor with an encoding");
    if (std::cmp_greater(tensor.getRank(), kMaxRank)) {
      return refuse(op, "uses a tensor of rank {}, past the limit of {}", tensor.getRank(),
                    kMaxRank);
    }
    type = tensor.getElementType();
  }
  const bool isInteger =
      type.isInteger() && type.getIntOrFloatBitWidth() >= 1 && type.getIntOrFloatBitWidth() <= 64;
  if (isInteger || type.isIndex() || isSubByteFloat(type) || elementTypeOf(type)) return {};
  if (isa<BaseMemRefType>(type)) {
    return refuse(op, "uses {}, but only tensors are supported", textOf(type))
        .note("compile the function as it was before bufferization");
  }
  return refuse(op, "uses the unsupported type {}", textOf(type));
}

bool isSignCast(Operation* op) {
  if (!isa<UnrealizedConversionCastOp>(op) || op->getNumOperands() != 1 ||
      op->getNumResults() != 1) {
    return false;
  }
  const Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  const Type element = getElementTypeOrSelf(from);
  return succeeded(verifyCompatibleShape(from, to)) && element.isInteger() &&
         getElementTypeOrSelf(to).isInteger(element.getIntOrFloatBitWidth());
}

bool isSupported(Operation* op, bool inBody) {
  const StringRef name = op->getName().getStringRef();
  if (isArithmetic(op)) return true;
  if (isa<arith::ConstantOp, tensor::DimOp, tensor::ExtractOp>(op) || name == "affine.apply" ||
      name == "cf.assert") {
    return true;
  }
  if (inBody) return isa<linalg::IndexOp, linalg::YieldOp, tensor::YieldOp>(op);
  return isReshape(op) || isa<linalg::LinalgOp, func::ReturnOp, tensor::ConcatOp, tensor::EmptyOp,
                              tensor::ExtractSliceOp, tensor::FromElementsOp, tensor::GenerateOp,
                              tensor::InsertSliceOp, tensor::PadOp, tensor::SplatOp>(op);
}

Status checkOp(Operation* op, bool inBody) {
  if (!op->getDialect()) return refuseForeignOp(op->getName().getStringRef()).at(positionOf(op));
  if (!isSupported(op, inBody)) {
    return refuse(op, "is not supported{}", inBody ? " inside another op" : "")
        .note(
            "a function may hold contractions, reductions, and the elementwise ops, reshapes, "
            "slices and padding around them");
  }
  for (const Type type : op->getOperandTypes()) LW_TRY(checkType(op, type));
  for (const Type type : op->getResultTypes()) {
    LW_TRY(checkType(op, type));
    if (inBody && isa<TensorType>(type)) return refuse(op, "makes a tensor inside another op");
  }
  LW_TRY(checkMicroscaling(op));
  // MLIR's verifier leaves this out.
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    const auto agree = [](ArrayRef<int64_t> stated, ValueRange given) {
      return std::cmp_equal(llvm::count_if(stated, ShapedType::isDynamic), given.size());
    };
    if (!agree(pad.getStaticLow(), pad.getLow()) || !agree(pad.getStaticHigh(), pad.getHigh())) {
      return refuse(op, "needs one operand for each dynamic border");
    }
  }
  for (Region& region : op->getRegions()) {
    if (!region.hasOneBlock()) return refuse(op, "needs a body of one block");
    for (Operation& inner : region.front()) LW_TRY(checkOp(&inner, true));
  }
  return {};
}

}  // namespace

Result<func::FuncOp> prepareFunction(ModuleOp module, StringRef name) {
  func::FuncOp function = LW_TRY(name.empty() ? findEntry(module) : findNamed(module, name));
  LW_TRY(inlineCalls(function));
  LW_TRY(expandCompositeOps(function));
  for (Operation& op : function.front()) LW_TRY(checkOp(&op, false));
  for (const Type type : function.getArgumentTypes()) LW_TRY(checkType(function, type));
  if (!function.getBody().hasOneBlock()) return refuse(function, "needs a body of one block");
  if (function.getNumResults() == 0) return refuse(function, "returns nothing");
  return function;
}

bool isArithmetic(Operation* op) {
  return (isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
          !isa<arith::ConstantOp>(op)) ||
         isa<tensor::BitcastOp>(op) || isSignCast(op);
}

bool isReshape(Operation* op) {
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::ReshapeOp>(op);
}

Value beforeReshapes(Value value) {
  while (isReshape(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

SmallVector<Value> dataInputsOf(Operation* op) {
  if (isa<tensor::DimOp, tensor::EmptyOp>(op)) return {};
  if (isReshape(op)) return {op->getOperand(0)};
  SetVector<Value> inputs;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    for (OpOperand* operand : structured.getOpOperandsMatchingBBargs()) {
      if (structured.payloadUsesValueFromOperand(operand)) inputs.insert(operand->get());
    }
  } else {
    inputs.insert_range(op->getOperands());
  }
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return llvm::to_vector(inputs);
}

SmallVector<Operation*> sliceOf(Block& body, Value wanted) {
  DenseSet<Operation*> needed = {wanted.getDefiningOp()};
  SmallVector<Operation*> slice;
  for (Operation& op : llvm::reverse(body)) {
    if (!needed.contains(&op)) continue;
    slice.push_back(&op);
    for (const Value operand : op.getOperands()) needed.insert(operand.getDefiningOp());
  }
  std::ranges::reverse(slice);
  return slice;
}

}  // namespace lanewise::frontend
