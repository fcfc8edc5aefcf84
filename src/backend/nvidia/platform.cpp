#include "backend/platform.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "backend/emit/registers.h"
#include "backend/llvm_option.h"
#include "support/signals.h"
#include "target/warpgroup.h"

namespace lanewise {
namespace {

using llvm::Value;

class NvidiaPlatform : public Platform {
 public:
  using Platform::Platform;

  [[nodiscard]] std::unique_ptr<llvm::TargetMachine> makeMachine() const override {
    static std::once_flag once;
    std::call_once(once, [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
      setLlvmOption("nvptx-short-ptr", true);  // Shared addresses have 32 bits.
    });
    // PTX 8.4 (CUDA 12.4) is the first with fp8 in mma.sync.
    // It knows no target after Hopper, and the later ones run the code for sm_90.
    const std::string_view name = target_.architecture->name;
    const bool isLater = llvm::StringRef(name).compare_numeric("sm_90a") > 0;
    return machineFor("nvptx64-nvidia-cuda", isLater ? "sm_90" : name, "+ptx84");
  }

  void declareKernel(llvm::Function& kernel) const override {
    kernel.setCallingConv(llvm::CallingConv::PTX_Kernel);
    kernel.addFnAttr("nvvm.reqntid", std::to_string((config_.waves + config_.loaderWaves) *
                                                    target_.architecture->waveSize));
    // Otherwise ptxas spills to make room for more blocks.
    kernel.addFnAttr("nvvm.minctasm", "1");
  }

  /// Static shared memory stops at 48 KiB, so all of it is dynamic.
  llvm::GlobalVariable* declareLds(llvm::Module& module, int /*bytes*/) const override {
    auto* lds = new llvm::GlobalVariable(module, llvm::ArrayType::get(builder_.getInt8Ty(), 0),
                                         false, llvm::GlobalValue::ExternalLinkage, nullptr, "lds",
                                         nullptr, llvm::GlobalValue::NotThreadLocal, kLdsSpace);
    lds->setAlignment(llvm::Align(hasWarpgroups(*target_.architecture) ? kSwizzleAlignment : 128));
    return lds;
  }

  Status finish(llvm::Module& module, llvm::TargetMachine& machine, bool listAssembly,
                KernelCode& code) const override {
    code.image = LW_TRY(runCodeGenerator(module, machine, llvm::CodeGenFileType::AssemblyFile));
    code.extension = "ptx";
    code.dynamicLdsBytes = code.ldsBytes;
    if (listAssembly) code.assembly = code.image;
    return {};
  }

  Value* threadId() override { return call("nvvm.read.ptx.sreg.tid.x", {}); }
  Value* workgroupId() override { return call("nvvm.read.ptx.sreg.ctaid.x", {}); }
  Value* anyLane(Value* condition) override {
    return call("nvvm.vote.any.sync", {builder_.getInt32(~0U), condition});
  }

  /// LLVM has no exponential of its own for NVIDIA, and the hardware's is good to 2 ulp.
  void approximate(llvm::Function& program) override {
    for (llvm::Instruction& op : llvm::make_early_inc_range(llvm::instructions(program))) {
      const auto* power = dyn_cast<llvm::IntrinsicInst>(&op);
      if (!power || power->getIntrinsicID() != llvm::Intrinsic::exp2) continue;
      builder_.SetInsertPoint(&op);
      op.replaceAllUsesWith(call("nvvm.ex2.approx.ftz", op.getOperand(0), op.getType()));
      op.eraseFromParent();
    }
  }

  /// A loader takes no part, so the others then meet at a barrier that counts only them.
  void barrier() override {
    if (config_.loaderWaves == 0) {
      call("nvvm.barrier.cta.sync.aligned.all", builder_.getInt32(0));
    } else {
      call("nvvm.barrier.cta.sync.aligned.count",
           {builder_.getInt32(1),
            builder_.getInt32(config_.waves * target_.architecture->waveSize)});
    }
  }
  [[nodiscard]] llvm::SyncScope::ID deviceScope() const override {
    return builder_.getContext().getOrInsertSyncScopeID("device");
  }

  void signalBadIndex() override { call("nvvm.pm.event.mask", builder_.getInt16(kBadIndexSignal)); }

  /// A source size of zero reads nothing and writes zeros. Only 16-byte copies can bypass L1.
  void copyToLds(const GlobalAddress& from, Value* to, int bytes) override {
    const std::string name =
        fmt::format("nvvm.cp.async.{}.shared.global.{}", bytes == 16 ? "cg" : "ca", bytes);
    Value* wanted = builder_.CreateAnd(from.live, from.valid);
    if (isConstant(wanted, 1)) {
      roles_.mark(call(name, {to, pointerTo(from)}), Role::Copy);
    } else {
      roles_.mark(call(name + ".s", {to, pointerTo(from),
                                     builder_.CreateSelect(wanted, builder_.getInt32(bytes),
                                                           builder_.getInt32(0))}),
                  Role::Copy);
    }
  }

  void awaitCopies(int pending) override {
    call("nvvm.cp.async.commit.group", {});
    call("nvvm.cp.async.wait.group", builder_.getInt32(pending));
  }

  Value* readMatrices(llvm::StringRef intrinsic, Value* address, int bytes) override {
    return asVector(roles_.mark(call(intrinsic, address, address->getType()), Role::Read),
                    wordsType(builder_.getContext(), bytes));
  }

  Value* permuteBytes(Value* low, Value* high, std::array<int, 4> bytes) override {
    return call(
        "nvvm.prmt",
        {low, high, builder_.getInt32(bytes[0] | bytes[1] << 4 | bytes[2] << 8 | bytes[3] << 12)});
  }

  /// `prmt` takes a nibble for each byte.
  Value* lookUpBytes(Value* low, Value* high, Value* places) override {
    Value* pairs = builder_.CreateOr(places, builder_.CreateLShr(places, 4));
    return call("nvvm.prmt", {low, high, permuteBytes(pairs, pairs, {0, 2, 0, 2})});
  }

  Value* shuffle(Value* word, const Shuffle& shuffle) override {
    return call("nvvm.shfl.sync.idx.i32",
                {builder_.getInt32(-1), word, shuffle.sourceLane, builder_.getInt32(31)});
  }

  Value* multiply(const Instruction& instruction, Value* lhs, Value* rhs, Value* sum) override {
    llvm::SmallVector<Value*> arguments;
    for (Value* operand : {lhs, rhs, sum}) {
      if (operand != sum && instruction.lhs().type == ElementType::F64) {
        arguments.push_back(operand);
        continue;
      }
      for (unsigned index = 0;
           index < cast<llvm::FixedVectorType>(operand->getType())->getNumElements(); ++index) {
        arguments.push_back(builder_.CreateExtractElement(operand, index));
      }
    }
    return asVector(roles_.mark(call(instruction.intrinsic, arguments), Role::Matrix),
                    sum->getType());
  }

 private:
  /// These intrinsics return their registers in a struct.
  Value* asVector(Value* registers, llvm::Type* type) {
    if (!registers->getType()->isStructTy()) return registers;
    Value* vector = llvm::PoisonValue::get(type);
    for (unsigned index = 0; index < registers->getType()->getStructNumElements(); ++index) {
      vector = builder_.CreateInsertElement(vector, builder_.CreateExtractValue(registers, index),
                                            index);
    }
    return vector;
  }
};

}  // namespace

std::unique_ptr<Platform> makeNvidiaPlatform(IrBuilder& builder, const Target& target,
                                             const lw::KernelConfig& config) {
  return std::make_unique<NvidiaPlatform>(builder, target, config);
}

}  // namespace lanewise
