#include "backend/scalar/scalar_functions.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include "backend/scalar/activations.h"
#include "backend/scalar/elementary.h"
#include "backend/scalar/fp8.h"

namespace lanewise {
namespace {

using namespace mlir;
using scalar::isFp8;

bool isNarrowFloat(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32; }

/// The f32 ops that LLVM turns into the hardware's exponential and logarithm, to within 2 ulp.
bool isNative(Operation* op, const Architecture& architecture) {
  // Every platform has an instruction for this one.
  if (auto power = dyn_cast<math::Exp2Op>(op);
      power && bitEnumContainsAll(power.getFastmath(), arith::FastMathFlags::afn))
    return true;
  return architecture.hasAccurateExpAndLog &&
         isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::Log10Op>(op);
}

/// The f32 ops that activations use, for which MLIR's polynomials are short and accurate.
bool hasPolynomial(StringRef name) {
  return llvm::is_contained({"math.exp", "math.expm1", "math.tanh", "math.erf"}, name);
}

/// What replaces an op's results. If it is empty, the op stays.
using Replacement = SmallVector<Number>;

Replacement computeInF32(Operation* op, ArrayRef<Number> operands) {
  ImplicitLocOpBuilder& builder = operands[0].builder();
  const auto widened = [&](Type type) { return isNarrowFloat(type) ? builder.getF32Type() : type; };
  OperationState state(op->getLoc(), op->getName());
  for (const Number& operand : operands) {
    state.addOperands(operand.toFloat(widened(operand.type())).value());
  }
  for (const Type type : op->getResultTypes()) state.addTypes(widened(type));
  state.addAttributes(op->getAttrs());
  Replacement results;
  for (const auto [wide, type] :
       llvm::zip(builder.create(state)->getResults(), op->getResultTypes())) {
    results.push_back(Number(builder, wide).toFloat(type));
  }
  return results;
}

/// Leaves no op on fp8, and none on f16 or bf16 that would take several roundings.
Replacement legaliseTypes(Operation* op, ArrayRef<Number> operands,
                          const Architecture& architecture) {
  const Number& x = operands[0];
  const Type type = op->getResult(0).getType();
  if (isa<arith::ExtFOp>(op) && isFp8(x.type())) return {scalar::extendFp8(x, type, architecture)};
  if (auto truncation = dyn_cast<arith::TruncFOp>(op)) {
    if (isFp8(type)) return {scalar::roundToFp8(x, type, architecture)};
    if (truncation.getRoundingmode() == arith::RoundingMode::to_nearest_even)
      return {x.toFloat(type)};
  }
  if (isa<math::IsNormalOp>(op)) {
    const auto& semantics = cast<FloatType>(x.type()).getFloatSemantics();
    const double least = APFloat::getSmallestNormalized(semantics).convertToDouble();
    return {x.cast<math::IsFiniteOp>(type).unless(x.abs() < least, 0)};
  }
  const bool needsF32 = isa<arith::RemFOp>(op) || (isa<math::MathDialect>(op->getDialect()) &&
                                                   !isa<math::AbsFOp, math::CopySignOp>(op));
  if (isFp8(type) || isFp8(x.type()) || (needsF32 && isNarrowFloat(x.type()))) {
    return computeInF32(op, operands);
  }
  return {};
}

/// For the functions that neither LLVM nor MLIR lowers well.
Replacement expandMath(Operation* op, ArrayRef<Number> operands, const Architecture& architecture) {
  const Number& x = operands[0];
  const Type type = op->getResult(0).getType();
  if (isa<math::SincosOp>(op)) return {x.apply<math::SinOp>(), x.apply<math::CosOp>()};
  if (const auto value = scalar::expandByIdentity(op, operands)) return {*value};
  if (type.isF32() && architecture.hasAccurateExpAndLog) {
    if (const auto value = scalar::expandActivation(op, x)) return {*value};
  }
  if (!scalar::hasF64Expansion(op) || (type.isF32() && isNative(op, architecture))) return {};
  const auto wide = llvm::map_to_vector(operands, [&](const Number& operand) {
    return operand.type() == type ? operand.toFloat(x.builder().getF64Type()) : operand;
  });
  return {scalar::expandInF64(op, wide).toFloat(type)};
}

/// Applies one of those rules to the ops that compute something.
class Rewrite : public RewritePattern {
 public:
  using Rule = Replacement (*)(Operation*, ArrayRef<Number>, const Architecture&);

  Rewrite(MLIRContext* context, Rule rule, const Architecture& architecture, PatternBenefit benefit)
      : RewritePattern(MatchAnyOpTypeTag(), benefit, context),
        rule_(rule),
        architecture_(architecture) {}

  LogicalResult matchAndRewrite(Operation* op, PatternRewriter& rewriter) const override {
    if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
        isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op)) {
      return failure();
    }
    ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
    SmallVector<Number> operands;
    for (const Value operand : op->getOperands()) operands.emplace_back(builder, operand);
    const Replacement results = rule_(op, operands, architecture_);
    if (results.empty()) return failure();
    rewriter.replaceOp(op, llvm::map_to_vector(results, std::mem_fn(&Number::value)));
    return success();
  }

 private:
  Rule rule_;
  const Architecture& architecture_;
};

LogicalResult expandOps(ModuleOp functions, const Architecture& architecture) {
  MLIRContext* context = functions.getContext();
  RewritePatternSet patterns(context);
  // MLIR's patterns have a benefit of 1. They would evaluate an f16 function's polynomial in f16.
  patterns.add<Rewrite>(context, legaliseTypes, architecture, /*benefit=*/2);
  patterns.add<Rewrite>(context, expandMath, architecture, /*benefit=*/0);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  math::populateExpansionPatterns(patterns, {"clampf"});
  populateMathAlgebraicSimplificationPatterns(patterns);
  populateMathPolynomialApproximationPatterns(patterns, [&](StringRef name) {
    return hasPolynomial(name) && (name == "math.expm1" || !architecture.hasAccurateExpAndLog);
  });
  return applyPatternsGreedily(functions, std::move(patterns));
}

LogicalResult convertToLlvmDialect(ModuleOp functions) {
  MLIRContext* context = functions.getContext();
  const LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  ConversionTarget target(*context);
  target.addLegalDialect("llvm");
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(functions, target, std::move(patterns));
}

/// Leaves no way for the function to give poison or to divide by zero.
void makeTotal(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    instruction.dropPoisonGeneratingAnnotations();
    llvm::IRBuilder<> builder(&instruction);
    if (instruction.isIntDivRem()) {
      llvm::Value *dividend = instruction.getOperand(0), *divisor = instruction.getOperand(1);
      const unsigned width = divisor->getType()->getIntegerBitWidth();
      const auto is = [&](llvm::Value* value, const APInt& constant) {
        return builder.CreateICmpEQ(value, builder.getInt(constant));
      };
      llvm::Value* undefined = is(divisor, APInt::getZero(width));
      if (llvm::is_contained({llvm::Instruction::SDiv, llvm::Instruction::SRem},
                             instruction.getOpcode())) {
        undefined = builder.CreateOr(
            undefined, builder.CreateAnd(is(dividend, APInt::getSignedMinValue(width)),
                                         is(divisor, APInt::getAllOnes(width))));
      }
      instruction.setOperand(1,
                             builder.CreateSelect(undefined, builder.getIntN(width, 1), divisor));
    } else if ((instruction.isShift() && !isa<llvm::Constant>(instruction.getOperand(1))) ||
               isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction)) {
      builder.SetInsertPoint(instruction.getNextNode());
      llvm::Value* frozen = builder.CreateFreeze(&instruction);
      instruction.replaceUsesWithIf(frozen,
                                    [&](llvm::Use& use) { return use.getUser() != frozen; });
    }
  }
}

}  // namespace

Result<std::unique_ptr<llvm::Module>> lowerScalarFunctions(ModuleOp functions,
                                                           llvm::LLVMContext& context,
                                                           const Architecture& architecture) {
  MLIRContext& mlirContext = *functions.getContext();
  registerBuiltinDialectTranslation(mlirContext);
  registerLLVMDialectTranslation(mlirContext);
  mlirContext.loadDialect<arith::ArithDialect, math::MathDialect>();
  mlirContext.getOrLoadDialect("llvm");

  std::string diagnostics;
  const ScopedDiagnosticHandler handler(&mlirContext,
                                        [&](Diagnostic& found) { diagnostics += found.str(); });
  std::unique_ptr<llvm::Module> module;
  if (succeeded(expandOps(functions, architecture)) && succeeded(convertToLlvmDialect(functions))) {
    module = translateModuleToLLVMIR(functions, context, "scalar", /*disableVerification=*/true);
  }
  if (!module) return internalError("cannot lower an elementwise op: {}", diagnostics);
  for (llvm::Function& function : *module) makeTotal(function);
  return module;
}

}  // namespace lanewise
