#include "backend/platform.h"

#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

namespace lanewise {

using llvm::Value;

namespace {

/// LLVM's straight-line strength reduction walks the code again for each pair of similar indices.
/// With the many of a convolution or of dynamic strides, it takes longer than all else together.
/// AMD's accesses add up the parts of an address themselves, which leaves it nothing to gain.
void limitStrengthReduction(llvm::Module& module) {
  constexpr int kMostMultiplications = 100;
  struct Gate : llvm::OptPassGate {
    [[nodiscard]] bool isEnabled() const override { return true; }
    [[nodiscard]] bool shouldRunPass(llvm::StringRef pass, llvm::StringRef) const override {
      return pass != "slsr";
    }
  };
  static Gate gate;
  const auto multiplies = [](const llvm::Instruction& op) {
    return op.getOpcode() == llvm::Instruction::Mul;
  };
  for (llvm::Function& function : module) {
    if (module.getTargetTriple().isAMDGPU() ||
        llvm::count_if(llvm::instructions(function), multiplies) > kMostMultiplications)
      module.getContext().setOptPassGate(gate);
  }
}

/// The steps of `TargetMachine::addPassesToEmitFile`, which has no way to take one more pass.
Status addCodeGenerator(llvm::legacy::PassManager& passes, llvm::TargetMachine& machine,
                        llvm::raw_pwrite_stream& stream, llvm::CodeGenFileType type,
                        PassEditor editPasses) {
  llvm::TargetPassConfig* pipeline = machine.createPassConfig(passes);
  auto* info = new llvm::MachineModuleInfoWrapperPass(&machine);
  passes.add(pipeline);
  passes.add(info);
  pipeline->setDisableVerify(true);
  if (editPasses) editPasses(*pipeline);
  if (pipeline->addISelPasses()) return internalError("LLVM cannot select instructions");
  pipeline->addMachinePasses();
  pipeline->setInitialized();
  if (machine.addAsmPrinter(passes, stream, nullptr, type, info->getMMI().getContext()))
    return internalError("LLVM cannot write this kind of file");
  passes.add(llvm::createFreeMachineFunctionPass());
  return {};
}

}  // namespace

llvm::CallInst* Platform::call(llvm::StringRef name, llvm::ArrayRef<Value*> arguments,
                               llvm::ArrayRef<llvm::Type*> overloads) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(("llvm." + name).str());
  llvm::Function* callee = llvm::Intrinsic::getOrInsertDeclaration(
      builder_.GetInsertBlock()->getModule(), id, overloads);
  llvm::SmallVector<Value*> cast;
  for (const auto [argument, parameter] : llvm::zip_equal(arguments, callee->args())) {
    cast.push_back(builder_.CreateBitCast(argument, parameter.getType()));
  }
  return builder_.CreateCall(callee, cast);
}

Value* Platform::pointerTo(const GlobalAddress& address) {
  Value* pointer = address.base;
  for (Value* offset : {address.step, address.lane}) {
    pointer = builder_.CreatePtrAdd(pointer, builder_.CreateZExt(offset, builder_.getInt64Ty()));
  }
  return pointer;
}

llvm::Instruction* Platform::markRead(llvm::Instruction* read, Role role,
                                      const GlobalAddress& address) {
  if (address.isNonTemporal) {
    llvm::Metadata* yes = llvm::ConstantAsMetadata::get(builder_.getInt32(1));
    read->setMetadata(llvm::LLVMContext::MD_nontemporal,
                      llvm::MDNode::get(builder_.getContext(), yes));
  }
  return roles_.mark(read, role, address.stepsInFlight);
}

Value* Platform::load(const GlobalAddress& address, llvm::Type* type) {
  // The kernel of last resort also pads empty tensors.
  const bool mayBeEmpty = config_.vectorBytes == 1;
  Value* wanted = builder_.CreateAnd(address.live, address.valid);
  const auto loadFrom = [&](Value* pointer) {
    return markRead(builder_.CreateAlignedLoad(type, pointer, llvm::Align(address.alignment)),
                    Role::Load, address);
  };
  if (mayBeEmpty && !isConstant(address.valid, 1)) {
    if (isConstant(wanted, 0)) return llvm::Constant::getNullValue(type);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::Instruction* value = nullptr;
    emitIf(builder_, wanted, [&] { value = loadFrom(pointerTo(address)); });
    llvm::PHINode* joined = builder_.CreatePHI(type, 2);
    joined->addIncoming(llvm::Constant::getNullValue(type), before);
    joined->addIncoming(value, value->getParent());
    return joined;
  }
  Value* pointer = builder_.CreateSelect(wanted, pointerTo(address), address.buffer);
  Value* value = loadFrom(pointer);
  return builder_.CreateSelect(address.valid, value, llvm::Constant::getNullValue(type));
}

Value* Platform::loadOrZeros(const GlobalAddress& address, llvm::Type* type) {
  constexpr llvm::StringLiteral kName = "lanewise_zeros";
  constexpr int kWidestLoad = 16;
  Value* pointer = pointerTo(address);
  if (!isConstant(address.valid, 1)) {
    llvm::Module& module = *builder_.GetInsertBlock()->getModule();
    llvm::GlobalVariable* zeros = module.getNamedGlobal(kName);
    if (!zeros) {
      auto* bytes = llvm::ArrayType::get(builder_.getInt8Ty(), kWidestLoad);
      zeros = new llvm::GlobalVariable(module, bytes, true, llvm::GlobalValue::InternalLinkage,
                                       llvm::Constant::getNullValue(bytes), kName, nullptr,
                                       llvm::GlobalValue::NotThreadLocal, kGlobalSpace);
      zeros->setAlignment(llvm::Align(kWidestLoad));
    }
    pointer = builder_.CreateSelect(address.valid, pointer, zeros);
  }
  return markRead(builder_.CreateAlignedLoad(type, pointer, llvm::Align(address.alignment)),
                  Role::Load, address);
}

void Platform::store(const GlobalAddress& address, Value* value) {
  emitIf(builder_, address.valid, [&] {
    builder_.CreateAlignedStore(value, pointerTo(address), llvm::Align(address.alignment));
  });
}

void emitIf(IrBuilder& builder, Value* condition, llvm::function_ref<void()> body) {
  if (llvm::isa<llvm::Constant>(condition)) {
    if (isConstant(condition, 1)) body();
    return;
  }
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  auto* taken = llvm::BasicBlock::Create(builder.getContext(), "", function);
  auto* after = llvm::BasicBlock::Create(builder.getContext());
  builder.CreateCondBr(condition, taken, after);
  builder.SetInsertPoint(taken);
  body();
  builder.CreateBr(after);
  after->insertInto(function);
  builder.SetInsertPoint(after);
}

std::unique_ptr<llvm::TargetMachine> machineFor(llvm::StringRef triple, llvm::StringRef processor,
                                                llvm::StringRef features) {
  std::string unused;
  const llvm::Triple parsed(triple);
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(parsed, unused)
          ->createTargetMachine(parsed, processor, features, {}, llvm::Reloc::PIC_));
}

Result<std::string> runCodeGenerator(llvm::Module& module, llvm::TargetMachine& machine,
                                     llvm::CodeGenFileType type, PassEditor editPasses) {
  // Without a handler, LLVM ends the process on an error.
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo* info, void* log) {
        if (info->getSeverity() != llvm::DS_Error) return;
        llvm::raw_string_ostream stream(*static_cast<std::string*>(log));
        llvm::DiagnosticPrinterRawOStream printer(stream);
        info->print(printer);
      },
      &errors);
  limitStrengthReduction(module);
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  {
    llvm::legacy::PassManager passes;
    LW_TRY(addCodeGenerator(passes, machine, stream, type, editPasses));
    passes.run(module);
  }
  if (!errors.empty()) return internalError("LLVM failed: {}", errors);
  return std::string(output);
}

}  // namespace lanewise
