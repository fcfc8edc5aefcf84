#include "backend/amd/alu_waits.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/MachineInstrBundle.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

namespace lanewise {
namespace {

class AluWaitPass : public llvm::MachineFunctionPass {
 public:
  AluWaitPass() : MachineFunctionPass(identity) {}

  [[nodiscard]] llvm::StringRef getPassName() const override { return "Add ALU waits"; }

  bool runOnMachineFunction(llvm::MachineFunction& function) override {
    const llvm::TargetInstrInfo& instructions = *function.getSubtarget().getInstrInfo();
    const llvm::TargetRegisterInfo& registers = *function.getSubtarget().getRegisterInfo();
    const auto named = [&](llvm::StringRef start) {
      return [&registers, start](const llvm::MachineOperand& operand) {
        return operand.isReg() &&
               llvm::StringRef(registers.getName(operand.getReg())).starts_with(start);
      };
    };
    const unsigned upperHalf = numberOf("VCC_HI", registers, registers.getNumRegs());
    const auto isUpperHalf = [&](const llvm::MachineOperand& result) {
      return registers.regsOverlap(result.getReg(), upperHalf);
    };
    const llvm::MCInstrDesc& wait =
        instructions.get(numberOf("S_WAITCNT_DEPCTR", instructions, instructions.getNumOpcodes()));

    for (llvm::MachineBasicBlock& block : function) {
      bool vectorMayBeWriting = !block.isEntryBlock();
      for (llvm::MachineInstr& op : block.instrs()) {
        if (op.isMetaInstruction() || op.isBundle()) continue;
        const auto waitAt = [&](auto place, int counters) {
          llvm::BuildMI(block, place, op.getDebugLoc(), wait).addImm(counters);
        };
        if (llvm::any_of(op.defs(), isUpperHalf)) {
          waitAt(llvm::getBundleStart(op.getIterator()), kWritesToVcc);
          waitAt(llvm::getBundleEnd(op.getIterator()), kWritesToVcc);
        }
        if (instructions.getName(op.getOpcode()).starts_with("V_"))
          vectorMayBeWriting |= llvm::any_of(op.defs(), named("SGPR"));
        else if (vectorMayBeWriting && llvm::any_of(op.explicit_uses(), named("TTMP")))
          waitAt(llvm::getBundleStart(op.getIterator()), kVectorWritesToSgprs);
      }
    }
    return true;
  }

 private:
  /// Of a register or an opcode, among the `count` that `table` names.
  static unsigned numberOf(llvm::StringRef name, const auto& table, unsigned count) {
    return *llvm::find_if(llvm::seq(count), [&](unsigned i) { return table.getName(i) == name; });
  }

  /// `s_wait_alu` waits for each counter whose bits are 0. Bit 0 is for the scalar ALU's writes,
  /// bit 1 for the vector ALU's to VCC, and bits 9 to 11 for the vector ALU's to other scalar
  /// registers.
  static constexpr int kWritesToVcc = 0xfffc, kVectorWritesToSgprs = 0xf1ff;
  static inline char identity = 0;
};

}  // namespace

std::unique_ptr<llvm::Pass> makeAluWaitPass() { return std::make_unique<AluWaitPass>(); }

}  // namespace lanewise
