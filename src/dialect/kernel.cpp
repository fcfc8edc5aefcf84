#include "dialect/kernel.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Iterators.h>

namespace lanewise::lw {
namespace {

constexpr llvm::StringLiteral kTarget = "lw.target";

}  // namespace

ContractionOp contractionOf(mlir::func::FuncOp kernel) {
  auto contractions = kernel.getOps<ContractionOp>();
  return contractions.empty() ? nullptr : *contractions.begin();
}

Result<Target> targetOf(mlir::Operation* op) {
  const auto module = op->getParentOfType<mlir::ModuleOp>();
  const auto name = module ? module->getAttrOfType<mlir::StringAttr>(kTarget) : nullptr;
  if (!name) return badInput("the module has no lw.target");
  return parseTarget(name.strref());
}

void setTarget(mlir::ModuleOp module, const Target& target) {
  // sm_90 is scheduled for an H100, whose name would say sm_90a.
  const bool isChips = target.chip->architecture == target.architecture->name;
  const std::string name = isChips ? std::string(target.chip->name) + target.features : target.id();
  module->setAttr(kTarget, mlir::StringAttr::get(module.getContext(), name));
}

void setElementType(mlir::BlockArgument buffer, mlir::Type element) {
  buffer.setType(mlir::MemRefType::get({mlir::ShapedType::kDynamic}, element));
  cast<mlir::func::FuncOp>(buffer.getOwner()->getParentOp())
      .setType(
          mlir::FunctionType::get(element.getContext(), buffer.getOwner()->getArgumentTypes(), {}));
}

unsigned bufferCount(mlir::func::FuncOp kernel) {
  return llvm::count_if(kernel.getArgumentTypes(), llvm::IsaPred<mlir::MemRefType>);
}

mlir::Value addBuffer(mlir::func::FuncOp kernel, mlir::Type element) {
  const unsigned index = bufferCount(kernel);
  const auto type = mlir::MemRefType::get({mlir::ShapedType::kDynamic}, element);
  (void)kernel.insertArgument(index, type, {}, kernel.getLoc());
  return kernel.getArgument(index);
}

void rewriteIndices(mlir::Operation* root, llvm::function_ref<Axis(Axis)> axis,
                    llvm::function_ref<Polynomial(const Polynomial&)> size) {
  const auto form = [&](const IndexForm& old) {
    IndexForm result = size(old.constant());
    for (const auto& [quotient, coefficient] : old.terms()) {
      result = result +
               IndexForm::quotient(axis(quotient.axis), size(quotient.divisor)) * size(coefficient);
    }
    return result;
  };
  mlir::MLIRContext* context = root->getContext();
  root->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (auto coordinate = dyn_cast<CoordinateOp>(op)) {
      coordinate.setFormAttr(IndexAttr::get(context, form(coordinate.getForm().getValue())));
    } else if (auto stated = op->getAttrOfType<ExtentsAttr>("extents")) {
      PerAxis<Polynomial> extents = stated.getValue();
      for (const Axis each : kAxes) extents[each] = size(extents[each]);
      op->setAttr("extents", ExtentsAttr::get(context, extents));
    } else if (auto old = op->getAttrOfType<AccessAttr>("access")) {
      Access access{form(old.getValue().offset), size(old.getValue().elements)};
      for (const Bound& bound : old.getValue().bounds)
        access.bounds.push_back({form(bound.index), size(bound.extent)});
      op->setAttr("access", AccessAttr::get(context, access));
    }
  });
}

void countInUnits(mlir::Region& program, Axis axis, int64_t unit) {
  mlir::MLIRContext* context = program.getContext();
  for (mlir::Operation& op : program.getOps()) {
    if (auto coordinate = dyn_cast<CoordinateOp>(op)) {
      coordinate.setFormAttr(
          IndexAttr::get(context, coordinate.getForm().getValue().inUnitsOf(axis, unit)));
    } else if (const auto access = op.getAttrOfType<AccessAttr>("access")) {
      op.setAttr("access", AccessAttr::get(context, access.getValue().inUnitsOf(axis, unit)));
    }
  }
}

void eraseDeadOps(mlir::func::FuncOp kernel) {
  kernel.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](mlir::Operation* op) {
    if (mlir::isOpTriviallyDead(op)) op->erase();
  });
}

}  // namespace lanewise::lw
