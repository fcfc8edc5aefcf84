#include "kernels/approximations.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include <cfloat>

#include "kernels/least_value.h"
#include "kernels/rows/places.h"
#include "kernels/rows/segments.h"

namespace lanewise {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using mlir::Operation;
using mlir::Value;

bool isConstantWithin(Value value, double least, double most) {
  llvm::APFloat constant(0.0F);
  return matchPattern(value, mlir::m_ConstantFloat(&constant)) &&
         constant.convertToDouble() >= least && constant.convertToDouble() <= most;
}

/// An exponential plus a constant that keeps it clear of the denormals.
bool isRaisedExponential(Operation* op) {
  if (!isa_and_present<arith::AddFOp>(op)) return false;
  return llvm::any_of(llvm::seq(2), [&](int side) {
    return op->getOperand(side).getDefiningOp<math::ExpOp>() &&
           isConstantWithin(op->getOperand(1 - side), FLT_MIN, FLT_MAX);
  });
}

/// The test of a clamp that is written as `select(x < limit, limit, x)`.
bool choosesBetweenItsOperands(arith::CmpFOp test) {
  using enum arith::CmpFPredicate;
  return llvm::is_contained({OLT, OLE, OGT, OGE, ULT, ULE, UGT, UGE}, test.getPredicate()) &&
         llvm::all_of(test->getUsers(), [&](Operation* user) {
           return isa<arith::SelectOp>(user) &&
                  llvm::is_contained(user->getOperands(), test.getLhs()) &&
                  llvm::is_contained(user->getOperands(), test.getRhs());
         });
}

/// Whether a relative error in an operand is no larger in the result.
bool keepsRelativeErrors(Operation* op) {
  if (auto fold = dyn_cast<lw::FoldOp>(op))
    return fold.getCombiner() == Combiner::addf && fold.getTerm().getDefiningOp<math::ExpOp>();
  return isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp, arith::MinimumFOp,
             arith::MaximumFOp, arith::MinNumFOp, arith::MaxNumFOp, math::ClampFOp>(op) ||
         isRaisedExponential(op);
}

/// Whether a whole number is only clamped, and then kept in 8 bits or fewer.
bool endsAsCode(Operation* op) {
  return llvm::all_of(op->getUsers(), [](Operation* user) {
    if (isa<arith::FPToSIOp, arith::FPToUIOp>(user))
      return user->getResult(0).getType().getIntOrFloatBitWidth() <= 8;
    if (auto test = dyn_cast<arith::CmpFOp>(user)) return choosesBetweenItsOperands(test);
    return isa<arith::SelectOp, arith::MinimumFOp, arith::MaximumFOp, arith::MinNumFOp,
               arith::MaxNumFOp, math::ClampFOp>(user) &&
           endsAsCode(user);
  });
}

/// The ops whose error vanishes in a later rounding, or in their own.
llvm::SetVector<Operation*> coarseOps(mlir::Block& block) {
  llvm::SetVector<Operation*> coarse;
  const auto hides = [&](Operation* user) {
    if (auto rounding = dyn_cast<arith::TruncFOp>(user))
      return rounding.getType().getIntOrFloatBitWidth() <= 16;
    if (auto test = dyn_cast<arith::CmpFOp>(user)) return choosesBetweenItsOperands(test);
    if (isa<math::RoundEvenOp, math::RoundOp>(user)) return endsAsCode(user);
    return coarse.contains(user) && keepsRelativeErrors(user);
  };
  for (Operation& op : llvm::reverse(block)) {
    if (op.getNumResults() != 1) continue;
    const mlir::Type type = op.getResult(0).getType();
    const bool isShort = isa<math::ExpOp>(op) && type.getIntOrFloatBitWidth() <= 16;
    if (isShort || (type.isF32() && llvm::all_of(op.getUsers(), hides))) coarse.insert(&op);
  }
  return coarse;
}

/// x / d becomes x * (1 / (d * s)) * s. The scale s is 1 unless 1 / d would overflow.
void multiplyByReciprocal(arith::DivFOp division) {
  mlir::ImplicitLocOpBuilder builder(division.getLoc(), division);
  const auto constant = [&](float value) -> Value {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
  };
  const Value divisor = division.getRhs();
  const Value one = constant(1);
  const Value size = math::AbsFOp::create(builder, divisor);
  const Value isTiny =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, size, constant(FLT_MIN));
  const Value scale = leastOf(divisor) >= FLT_MIN
                          ? one
                          : arith::SelectOp::create(builder, isTiny, constant(0x1p24F), one);
  const Value reciprocal =
      arith::DivFOp::create(builder, one, builder.createOrFold<arith::MulFOp>(divisor, scale));
  const Value product = arith::MulFOp::create(builder, division.getLhs(), reciprocal);
  division.replaceAllUsesWith(builder.createOrFold<arith::MulFOp>(product, scale));
  division.erase();
}

void approximate(mlir::Block& block, const Architecture& architecture,
                 std::set<std::string>& notes) {
  std::optional<rows::Places> places;
  if (auto contraction = dyn_cast<lw::ContractionOp>(block.getParentOp());
      !contraction || contraction.getLhs().empty())
    places.emplace(block);
  const llvm::DenseSet<Value> ofSegments = rows::valuesOfSegments(block);
  const auto isSharedByARow = [&](arith::DivFOp division) {
    const auto isShared = [&](Value value) {
      return (*places)[value].scope == rows::Scope::Row || ofSegments.contains(value);
    };
    return places && !isShared(division.getLhs()) && isShared(division.getRhs());
  };
  llvm::SmallVector<arith::DivFOp> shared;
  for (Operation* op : coarseOps(block)) {
    auto division = dyn_cast<arith::DivFOp>(op);
    if (division && isSharedByARow(division)) {
      shared.push_back(division);
      notes.emplace("a division by a row's value is a multiplication by its reciprocal");
    } else if (!architecture.hasAccurateExpAndLog) {
      continue;
    } else if (auto power = dyn_cast<math::ExpOp>(op)) {
      power.setFastmath(power.getFastmath() | arith::FastMathFlags::afn);
      notes.emplace("an exponential is the hardware's own");
    } else if (division && isConstantWithin(division.getLhs(), 1, 1) &&
               isRaisedExponential(division.getRhs().getDefiningOp())) {
      division.setFastmath(division.getFastmath() | arith::FastMathFlags::afn);
      notes.emplace("a reciprocal is the hardware's own");
    }
  }
  for (const arith::DivFOp division : shared) multiplyByReciprocal(division);
}

}  // namespace

void approximate(KernelCall& kernel, const Architecture& architecture) {
  std::set<std::string> notes;
  for (mlir::Region& region : kernel.function.front().front().getRegions()) {
    if (!region.empty()) approximate(region.front(), architecture, notes);
  }
  for (const std::string& note : notes)
    kernel.notes.push_back(note +
                           ", as the result is rounded to 16 bits or fewer (not with --strict)");
}

}  // namespace lanewise
