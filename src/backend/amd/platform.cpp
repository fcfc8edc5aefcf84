#include "backend/platform.h"

#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MemoryModelRelaxationAnnotations.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <numbers>

#include "backend/amd/alu_waits.h"
#include "backend/amd/code_object.h"
#include "backend/amd/copy_waits.h"
#include "backend/amd/sum_registers.h"
#include "backend/amd/wait_states.h"
#include "backend/emit/registers.h"
#include "support/signals.h"

namespace lanewise {
namespace {

using llvm::Value;

constexpr unsigned kResourceSpace = 8;
/// Descriptors cover all that 31 bits reach. A lane with nothing to do gets an offset past that.
constexpr uint32_t kRecords = 0x7fffffff;
constexpr uint32_t kNowhere = 0x80000000;

/// The instructions of a scalar program that converts a sum, and returns it.
constexpr unsigned kShortProgram = 2;

/// Hidden inputs that LLVM reserves registers and arguments for, unless it is told not to.
constexpr std::array kUnusedInputs = {
    "dispatch-ptr",      "queue-ptr",          "implicitarg-ptr",   "dispatch-id",
    "workgroup-id-y",    "workgroup-id-z",     "workitem-id-y",     "workitem-id-z",
    "lds-kernel-id",     "hostcall-ptr",       "heap-ptr",          "default-queue",
    "completion-action", "multigrid-sync-arg", "flat-scratch-init", "cluster-id-x",
    "cluster-id-y",      "cluster-id-z"};

/// Whether lane l reads from `map(l)`, for every l.
bool follows(const Shuffle& shuffle, llvm::function_ref<int(int)> map) {
  return !shuffle.table.empty() && llvm::all_of(llvm::enumerate(shuffle.table), [&](auto entry) {
    return entry.value() == map(static_cast<int>(entry.index()));
  });
}

/// LLVM makes one `v_fma_mixlo_f16` of an f32 product and its conversion to f16. That skips the
/// product's own rounding, and turns -0 into +0. `softwqm` goes between them: outside a pixel
/// shader it is a copy, which costs nothing, but no instruction is selected across it. LLVM 22
/// crashes on an arithmetic fence of a uniform value, and misencodes `fptrunc.round` on RDNA's
/// upper registers.
void keepConversionsApart(llvm::Function& function) {
  using llvm::Instruction;
  const auto multiplies = [](const Instruction& op) {
    const auto* call = dyn_cast<llvm::IntrinsicInst>(&op);
    return op.getOpcode() == Instruction::FMul || op.getOpcode() == Instruction::FDiv ||
           (call && call->getIntrinsicID() == llvm::Intrinsic::fma);
  };
  if (llvm::none_of(llvm::instructions(function), multiplies)) return;
  for (Instruction& op : llvm::instructions(function)) {
    if (!isa<llvm::FPTruncInst>(op) || !op.getType()->getScalarType()->isHalfTy()) continue;
    Value* wide = op.getOperand(0);
    op.setOperand(0, llvm::IRBuilder<>(&op).CreateIntrinsic(llvm::Intrinsic::amdgcn_softwqm,
                                                            wide->getType(), wide));
  }
}

class AmdPlatform : public Platform {
 public:
  using Platform::Platform;

  [[nodiscard]] std::unique_ptr<llvm::TargetMachine> makeMachine() const override {
    prepareAmdgpu();
    // With RDNA3's halves of registers, LLVM joins two 16-bit loads as soon as they are issued, and
    // so waits for each pair. Whole registers let them stay in flight until they are needed.
    std::string features = "-real-true16,";
    // LLVM 22 makes `v_dot4` of products of bytes without checking that additions join them, so
    // that a * b + (c * d ^ e) comes out as a * b + c * d + e.
    features += "-dot7-insts,";
    for (const llvm::StringRef feature : llvm::split(target_.features, ':')) {
      if (!feature.empty()) features += feature.back() + feature.drop_back().str() + ",";
    }
    return machineFor("amdgcn-amd-amdhsa", target_.architecture->name, features);
  }

  void declareKernel(llvm::Function& kernel) const override {
    const Architecture& architecture = *target_.architecture;
    kernel.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    kernel.setVisibility(llvm::Function::ProtectedVisibility);
    kernel.getParent()->setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
    kernel.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", threads()));
    kernel.addFnAttr("uniform-work-group-size", "true");
    for (const char* input : kUnusedInputs) kernel.addFnAttr(fmt::format("amdgpu-no-{}", input));
    for (llvm::Argument& argument : kernel.args()) {
      if (std::cmp_less(argument.getArgNo(), architecture.preloadedArguments))
        argument.addAttr(llvm::Attribute::InReg);
    }

    // With none set aside, sums start in general registers, and LLVM moves only those that do not
    // fit to the others, and back again in each trip.
    const int others = architecture.registersPerWave - architecture.generalRegisters;
    if (others > 0 && !architecture.separateAccumulatorFile)
      kernel.addFnAttr("amdgpu-agpr-alloc", std::to_string(config_.sumsApart ? others : 0));
  }

  llvm::GlobalVariable* declareLds(llvm::Module& module, int bytes) const override {
    auto* type = llvm::ArrayType::get(builder_.getInt8Ty(), bytes);
    auto* lds = new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::InternalLinkage,
                                         llvm::PoisonValue::get(type), "lds", nullptr,
                                         llvm::GlobalValue::NotThreadLocal, kLdsSpace);
    lds->setAlignment(llvm::Align(16));
    return lds;
  }

  Status finish(llvm::Module& module, llvm::TargetMachine& machine, bool listAssembly,
                KernelCode& code) const override {
    llvm::for_each(module, keepConversionsApart);
    const bool hasSoftCopies = llvm::any_of(module, [](const llvm::Function& each) {
      return each.getIntrinsicID() == llvm::Intrinsic::amdgcn_softwqm;
    });
    const auto generate = [&](llvm::Module& consumed, llvm::CodeGenFileType type) {
      return runCodeGenerator(consumed, machine, type, [&](llvm::TargetPassConfig& passes) {
        editPasses(passes, hasSoftCopies);
      });
    };
    if (listAssembly)
      code.assembly =
          LW_TRY(generate(*llvm::CloneModule(module), llvm::CodeGenFileType::AssemblyFile));
    const std::string object = LW_TRY(generate(module, llvm::CodeGenFileType::ObjectFile));
    code.resources = LW_TRY(resourcesOf(object));
    code.image = LW_TRY(linkCodeObject(object));
    code.extension = "hsaco";
    return {};
  }

  Value* threadId() override {
    llvm::CallInst* id = call("amdgcn.workitem.id.x", {});
    id->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, threads())});
    return thread_ = id;
  }
  Value* workgroupId() override { return call("amdgcn.workgroup.id.x", {}); }
  Value* uniform(Value* value) override {
    return call("amdgcn.readfirstlane", value, value->getType());
  }

  Value* anyLane(Value* condition) override {
    return builder_.CreateIsNotNull(
        call("amdgcn.ballot", condition, builder_.getIntNTy(target_.architecture->waveSize)));
  }

  /// The fence asks for the same wait. But LLVM deletes that one if it finds nothing to wait for on
  /// its first way through a loop, and does not put it back for what the last trip left in flight.
  void barrier() override {
    constexpr uint32_t kOnRdna3 = 0xfc07;
    fenceLds(llvm::AtomicOrdering::Release);
    const Family family = target_.architecture->family;
    if (family == Family::Rdna4) {
      call("amdgcn.s.wait.dscnt", builder_.getInt16(0));
    } else {
      call("amdgcn.s.waitcnt",
           builder_.getInt32(family == Family::Rdna3 ? kOnRdna3 : kLdsAccessesDone));
    }
    call("amdgcn.s.barrier", {});
    fenceLds(llvm::AtomicOrdering::Acquire);
  }
  [[nodiscard]] llvm::SyncScope::ID deviceScope() const override {
    return builder_.getContext().getOrInsertSyncScopeID("agent");
  }
  void pinOrder() override {
    roles_.mark(call("amdgcn.sched.barrier", builder_.getInt32(0)), Role::Pin);
  }

  void signalBadIndex() override {
    call("amdgcn.s.ttracedata", builder_.getInt32(kBadIndexSignal));
  }

  /// LLVM's own approximation takes five more instructions, to keep denormal results.
  void approximate(llvm::Function& program) override {
    longestProgram_ = std::max(longestProgram_, program.getInstructionCount());
    for (llvm::Instruction& op : llvm::make_early_inc_range(llvm::instructions(program))) {
      const auto* power = dyn_cast<llvm::IntrinsicInst>(&op);
      const bool isNatural = power && power->getIntrinsicID() == llvm::Intrinsic::exp;
      const bool isBinary = power && power->getIntrinsicID() == llvm::Intrinsic::exp2;
      if (!(isNatural || isBinary) || !op.getType()->isFloatTy() || !op.hasApproxFunc()) continue;
      builder_.SetInsertPoint(&op);
      Value* exponent = builder_.CreateFMul(
          op.getOperand(0),
          llvm::ConstantFP::get(op.getType(), isNatural ? std::numbers::log2e : 1));
      op.replaceAllUsesWith(call("amdgcn.exp2", exponent, op.getType()));
      op.eraseFromParent();
    }
  }

  [[nodiscard]] bool skipsDeadLoads() const override { return usesDescriptors(); }

  Value* load(const GlobalAddress& address, llvm::Type* type) override {
    if (!usesDescriptors()) return Platform::load(address, type);
    return markRead(call("amdgcn.raw.ptr.buffer.load", bufferArguments(address), type), Role::Load,
                    address);
  }

  /// A lane that is out of the descriptor's range writes zeros.
  void copyToLds(const GlobalAddress& from, Value* to, int bytes) override {
    const llvm::SmallVector<Value*> source = bufferArguments(from);
    Value* size = builder_.getInt32(bytes);
    Value* immediate = builder_.getInt32(0);
    markRead(call("amdgcn.raw.ptr.buffer.load.lds",
                  {source[0], to, size, source[1], source[2], immediate, source[3]}),
             Role::Copy, from);
    copies_ = true;
  }

  void awaitCopies(int pending) override {
    roles_.mark(call("amdgcn.s.waitcnt", builder_.getInt32(0)), Role::Await, pending);
  }

  void keepingWaits(llvm::Function& kernel, llvm::function_ref<void()> reorder) override {
    const CopyWaits waits(kernel, roles_);
    reorder();
    waits.write();
  }

  void store(const GlobalAddress& address, Value* value) override {
    if (!usesDescriptors()) {
      // Such a store is a branch that some lanes skip. LLVM 22 would sink a WMMA into it, though a
      // WMMA needs every lane's operands. A use before the branch keeps it out, and is no code.
      if (product_ && target_.architecture->matrixOccupiesVectorUnit)
        builder_.CreateIntrinsic(llvm::Intrinsic::fake_use, {}, value);
      Platform::store(address, value);
      return;
    }
    llvm::SmallVector<Value*> arguments = bufferArguments(address);
    arguments.insert(arguments.begin(), value);
    call("amdgcn.raw.ptr.buffer.store", arguments, value->getType());
  }

  Value* readMatrices(llvm::StringRef intrinsic, Value* address, int bytes) override {
    llvm::Type* words = wordsType(builder_.getContext(), bytes);
    llvm::Type* halves = llvm::FixedVectorType::get(builder_.getInt16Ty(), bytes / 2);
    Value* read = call(intrinsic, address, intrinsic.contains("tr16") ? halves : words);
    return builder_.CreateBitCast(roles_.mark(read, Role::Read), words);
  }

  Value* permuteBytes(Value* low, Value* high, std::array<int, 4> bytes) override {
    return call(
        "amdgcn.perm",
        {high, low, builder_.getInt32(bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24)});
  }

  Value* lookUpBytes(Value* low, Value* high, Value* places) override {
    return call("amdgcn.perm", {high, low, places});
  }

  /// It adds the lanes of an empty mask, and LLVM does not see through that.
  Value* inRegister(uint32_t constant) override {
    return call("amdgcn.mbcnt.lo", {builder_.getInt32(0), builder_.getInt32(constant)});
  }

  Value* widenPair(Value* word, ElementType codes, int pair, ElementType to,
                   Value* scale) override {
    const bool isFp4 = codes == ElementType::E2M1;
    const char* from = isFp4 ? "fp4" : infoOf(codes).exponentBits == 4 ? "fp8" : "bf8";
    Value* which = builder_.getIntN(isFp4 ? 32 : 1, pair);
    if (to == ElementType::F32)
      return call(fmt::format("amdgcn.cvt.pk.f32.{}", from), {word, which});
    return call(fmt::format("amdgcn.cvt.scalef32.pk.{}.{}", nameOf(to), from),
                {word, scale, which});
  }

  /// From the cheapest: DPP and permlane stay in the vector ALU, the others go through the LDS
  /// unit.
  Value* shuffle(Value* word, const Shuffle& shuffle) override {
    llvm::Type* type = word->getType();
    if (const std::optional<int> control = dppControl(shuffle)) {
      Value* all = builder_.getInt32(0xf);
      return call("amdgcn.update.dpp",
                  {llvm::PoisonValue::get(type), word, builder_.getInt32(*control), all, all,
                   builder_.getTrue()},
                  type);
    }
    if (Value* permuted = permuteLanes(word, shuffle)) return permuted;
    if (!shuffle.table.empty()) {
      const int flipped = shuffle.table[0] & 31;
      const int kept = (shuffle.table[31] ^ flipped) & 31;
      if (follows(shuffle, [&](int lane) { return (lane & (kept | 32)) ^ flipped; })) {
        return call("amdgcn.ds.swizzle", {word, builder_.getInt32(kept | flipped << 10)});
      }
    }
    return call("amdgcn.ds.bpermute", {builder_.CreateShl(shuffle.sourceLane, 2), word});
  }

  Value* multiply(const Instruction& instruction, Value* lhs, Value* rhs, Value* sum) override {
    // With both scales a constant zero, LLVM selects the form that does not scale.
    const ScaleByte none{builder_.getInt32(0)};
    if (instruction.takesScales()) return multiplyScaled(instruction, lhs, rhs, sum, {none, none});
    product_ = &instruction;
    return roles_.mark(callMatrixIntrinsic(instruction, lhs, rhs, sum), Role::Matrix);
  }

  Value* multiplyScaled(const Instruction& instruction, Value* lhs, Value* rhs, Value* sum,
                        const std::array<ScaleByte, 2>& scales) override {
    product_ = &instruction;
    const auto format = [&](ElementType type) {
      return builder_.getInt32(type == ElementType::E2M1 ? 4 : type == ElementType::F8E5M2 ? 1 : 0);
    };
    return roles_.mark(call(instruction.intrinsic,
                            {lhs, rhs, sum, format(instruction.lhs().type),
                             format(instruction.rhs().type), builder_.getInt32(scales[0].byte),
                             scales[0].word, builder_.getInt32(scales[1].byte), scales[1].word},
                            {lhs->getType(), rhs->getType()}),
                       Role::Matrix);
  }

 private:
  void editPasses(llvm::TargetPassConfig& passes, bool hasSoftCopies) const {
    const Architecture& architecture = *target_.architecture;
    std::unique_ptr<llvm::Pass> waits = architecture.family == Family::Rdna4
                                            ? makeAluWaitPass()
                                            : makeWaitStatePass(architecture, product_);
    if (waits) passes.insertPass(&llvm::PostRAHazardRecognizerID, waits.release());
    if (config_.sumsApart) {
      // LLVM sinks the moves of finished sums out of the loop before it finds that the loop itself
      // does not need them. So it must look again.
      passes.insertPass(&llvm::DetectDeadLanesID, &llvm::MachineSinkingLegacyID);
      passes.insertPass(&llvm::DetectDeadLanesID, makeLateMovePass().release());
      passes.insertPass(&llvm::TwoAddressInstructionPassID, makeSumInPlacePass().release());
    }
    // LLVM's scheduler takes a seventh of its time. With the loop's order pinned, it gains nothing
    // unless there are chains of arithmetic to overlap, or registers are short. The pass that
    // lowers `softwqm` is tied to it, and would be skipped too.
    const bool isRoomy = architecture.registersPerWave > architecture.generalRegisters &&
                         config_.waves <= architecture.simdsPerUnit;
    if (config_.interleaves && product_ && longestProgram_ <= kShortProgram && isRoomy &&
        !hasSoftCopies)
      passes.disablePass(&llvm::MachineSchedulerID);
  }

  Value* callMatrixIntrinsic(const Instruction& instruction, Value* lhs, Value* rhs, Value* sum) {
    Value* zero = builder_.getInt32(0);
    const auto isSigned = [&](ElementType type) {
      return builder_.getInt1(type == ElementType::I8);
    };
    switch (instruction.signature) {
      case Signature::Sparse: {
        // Each nibble keeps positions 0 and 1 of four in an even lane, and 2 and 3 in an odd one.
        Value* odd = builder_.CreateTrunc(thread_, builder_.getInt1Ty());
        Value* kept = builder_.CreateSelect(odd, builder_.getInt32(0xEEEEEEEE),
                                            builder_.getInt32(0x44444444));
        return call(instruction.intrinsic, {lhs, rhs, sum, kept, zero, zero});
      }
      case Signature::Wmma:
        return call(instruction.intrinsic, {lhs, rhs, sum},
                    {sum->getType(), wmmaOperand(instruction, lhs)});
      case Signature::WmmaSigns:
        return call(instruction.intrinsic,
                    {isSigned(instruction.lhs().type), lhs, isSigned(instruction.rhs().type), rhs,
                     sum, builder_.getFalse()},
                    {sum->getType(), lhs->getType()});
      default: return call(instruction.intrinsic, {lhs, rhs, sum, zero, zero, zero});
    }
  }

  [[nodiscard]] int threads() const { return config_.waves * target_.architecture->waveSize; }
  [[nodiscard]] bool usesDescriptors() const { return config_.addressBits == 32; }

  /// Without the annotation, the fence would also wait for global loads and invalidate caches. Even
  /// with it, a workgroup's fence waits for every copy. So a kernel that copies takes a wave's,
  /// which only keeps LLVM from moving accesses, and does its own waiting.
  void fenceLds(llvm::AtomicOrdering ordering) {
    llvm::LLVMContext& context = builder_.getContext();
    builder_
        .CreateFence(ordering, context.getOrInsertSyncScopeID(copies_ ? "wavefront" : "workgroup"))
        ->setMetadata(llvm::LLVMContext::MD_mmra,
                      llvm::MMRAMetadata::getTagMD(context, "amdgpu-synchronize-as", "local"));
  }

  /// The scalar offset is in range whenever the load is live, so it does not matter whether the
  /// hardware counts it in its range check.
  llvm::SmallVector<Value*> bufferArguments(const GlobalAddress& address) {
    const uint32_t flags = target_.architecture->descriptorFlags;
    Value* records =
        builder_.CreateSelect(address.live, builder_.getInt32(kRecords), builder_.getInt32(0));
    Value* descriptor =
        call("amdgcn.make.buffer.rsrc",
             {address.base, builder_.getInt16(0),
              builder_.CreateZExt(records, builder_.getInt64Ty()), builder_.getInt32(flags)},
             {builder_.getPtrTy(kResourceSpace), address.base->getType()});
    return {descriptor,
            builder_.CreateSelect(address.valid, address.lane, builder_.getInt32(kNowhere)),
            address.step, builder_.getInt32(0)};
  }

  llvm::Type* wmmaOperand(const Instruction& instruction, Value* words) {
    if (bitsOf(instruction.lhs().type) != 16) return words->getType();
    llvm::Type* element =
        instruction.lhs().type == ElementType::F16 ? builder_.getHalfTy() : builder_.getInt16Ty();
    return llvm::FixedVectorType::get(element, instruction.lhs().layout.size(Dim::Register));
  }

  [[nodiscard]] std::optional<int> dppControl(const Shuffle& shuffle) const {
    const std::vector<int>& table = shuffle.table;
    if (follows(shuffle, [&](int lane) { return (lane & ~3) | table[lane & 3] % 4; })) {
      return table[0] | table[1] << 2 | table[2] << 4 | table[3] << 6;
    }
    if (!follows(shuffle, [&](int lane) { return lane ^ table[0] % 16; })) return std::nullopt;
    if (target_.architecture->hasRowPermutes) return 0x160 + table[0];  // row_xmask
    if (table[0] == 7) return 0x141;                                    // row_half_mirror
    if (table[0] == 8) return 0x128;                                    // row_ror:8
    if (table[0] == 15) return 0x140;                                   // row_mirror
    return std::nullopt;
  }

  Value* permuteLanes(Value* word, const Shuffle& shuffle) {
    const std::vector<int>& table = shuffle.table;
    Value* no = builder_.getFalse();
    if (target_.architecture->hasRowPermutes && follows(shuffle, [&](int lane) {
          return ((lane ^ table[0]) & 16) | table[lane & 15] % 16;
        })) {
      uint64_t selectors = 0;
      for (int lane = 0; lane < 16; ++lane)
        selectors |= static_cast<uint64_t>(table[lane] % 16) << 4 * lane;
      return call(
          table[0] < 16 ? "amdgcn.permlane16" : "amdgcn.permlanex16",
          {word, word, builder_.getInt32(selectors), builder_.getInt32(selectors >> 32), no, no},
          word->getType());
    }
    for (const int distance : {16, 32}) {
      if (!target_.architecture->hasPermlaneSwap ||
          !follows(shuffle, [&](int lane) { return lane ^ distance; }))
        continue;
      // The first result has the lower rows' values in both, and the second the upper rows'.
      Value* both = call(fmt::format("amdgcn.permlane{}.swap", distance), {word, word, no, no});
      Value* upper = builder_.CreateIsNotNull(builder_.CreateAnd(thread_, distance));
      Value* lower = builder_.CreateExtractValue(both, 0);
      return builder_.CreateSelect(upper, lower, builder_.CreateExtractValue(both, 1));
    }
    return nullptr;
  }

  Value* thread_ = nullptr;
  unsigned longestProgram_ = 0;
  bool copies_ = false;                   ///< Whether any copy into LDS has been emitted.
  const Instruction* product_ = nullptr;  ///< The kernel's matrix instruction, if it has one.
};

}  // namespace

std::unique_ptr<Platform> makeAmdPlatform(IrBuilder& builder, const Target& target,
                                          const lw::KernelConfig& config) {
  return std::make_unique<AmdPlatform>(builder, target, config);
}

}  // namespace lanewise
