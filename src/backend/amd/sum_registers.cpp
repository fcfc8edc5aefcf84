#include "backend/amd/sum_registers.h"

#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/CodeGen/TargetInstrInfo.h>

namespace lanewise {
namespace {

using llvm::MachineInstr;

class SumsInPlace : public llvm::MachineFunctionPass {
 public:
  SumsInPlace() : MachineFunctionPass(identity) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(llvm::MachineFunction& function) override {
    llvm::MachineRegisterInfo& registers = function.getRegInfo();
    const llvm::TargetInstrInfo& instructions = *function.getSubtarget().getInstrInfo();
    std::vector<MachineInstr*> products;
    for (llvm::MachineBasicBlock& block : function) {
      for (MachineInstr& op : block) {
        if (instructions.getName(op.getOpcode()).starts_with("V_MFMA") && mayReplace(op, registers))
          products.push_back(&op);
      }
    }
    for (const MachineInstr* op : products) {
      const llvm::Register sum = op->getOperand(kAddend).getReg();
      registers.replaceRegWith(op->getOperand(0).getReg(), sum);
      registers.clearKillFlags(sum);
    }
    return !products.empty();
  }

 private:
  static constexpr unsigned kAddend = 3;

  /// Whether the addend lives only from earlier in this block up to `op`.
  static bool mayReplace(const MachineInstr& op, const llvm::MachineRegisterInfo& registers) {
    const llvm::MachineOperand &result = op.getOperand(0), &addend = op.getOperand(kAddend);
    if (!addend.isReg() || addend.isTied() || addend.getSubReg() != 0 || result.isEarlyClobber())
      return false;
    const llvm::Register sum = addend.getReg();
    return registers.hasOneDef(sum) && registers.hasOneNonDBGUse(sum) &&
           registers.hasOneDef(result.getReg()) &&
           registers.def_instr_begin(sum)->getParent() == op.getParent() &&
           registers.getRegClass(sum) == registers.getRegClass(result.getReg());
  }

  static inline char identity = 0;
};

class LateMoves : public llvm::MachineFunctionPass {
 public:
  LateMoves() : MachineFunctionPass(identity) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(llvm::MachineFunction& function) override {
    registers_ = &function.getRegInfo();
    for (llvm::MachineBasicBlock& block : function) {
      llvm::DenseMap<llvm::Register, MachineInstr*> waiting;
      for (MachineInstr& op : llvm::make_early_inc_range(block)) {
        for (const llvm::MachineOperand& use : op.all_uses()) {
          if (MachineInstr* move = std::exchange(waiting[use.getReg()], nullptr))
            move->moveBefore(&op);
        }
        if (op.isRegSequence()) keepOutOfAgprs(op.getOperand(0).getReg());
        if (!leavesAgprs(op)) continue;
        waiting[op.getOperand(0).getReg()] = &op;
        registers_->clearKillFlags(op.getOperand(1).getReg());
      }
    }
    return true;
  }

 private:
  /// LLVM does not install the headers of its AMD back end, so classes are known by their names.
  [[nodiscard]] llvm::StringRef nameOf(const llvm::TargetRegisterClass* kind) const {
    return registers_->getTargetRegisterInfo()->getRegClassName(kind);
  }

  [[nodiscard]] bool isAgpr(llvm::Register reg) const {
    const llvm::StringRef name = nameOf(registers_->getRegClass(reg));
    return name.starts_with("AReg") || name.starts_with("AGPR");
  }

  /// A store can take either kind. But a vector of sums from several instructions would then be put
  /// together in AGPRs, of which there may be none to spare.
  void keepOutOfAgprs(llvm::Register vector) const {
    llvm::StringRef size = nameOf(registers_->getRegClass(vector));
    if (!size.consume_front("AV_")) return;
    for (const auto* kind : registers_->getTargetRegisterInfo()->regclasses()) {
      if (llvm::StringRef name = nameOf(kind); name.consume_front("VReg_") && name == size)
        registers_->setRegClass(vector, kind);
    }
  }

  [[nodiscard]] bool leavesAgprs(const MachineInstr& op) const {
    if (!op.isCopy()) return false;
    const llvm::Register to = op.getOperand(0).getReg(), from = op.getOperand(1).getReg();
    return to.isVirtual() && from.isVirtual() && isAgpr(from) && !isAgpr(to);
  }

  static inline char identity = 0;
  llvm::MachineRegisterInfo* registers_ = nullptr;
};

}  // namespace

std::unique_ptr<llvm::Pass> makeSumInPlacePass() { return std::make_unique<SumsInPlace>(); }

std::unique_ptr<llvm::Pass> makeLateMovePass() { return std::make_unique<LateMoves>(); }

}  // namespace lanewise
