#include "backend/amd/wait_states.h"

#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineInstrBundle.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

namespace lanewise {
namespace {

using llvm::MachineInstr;

/// No instruction needs more wait states.
constexpr int kLongestWait = 20;

/// The wait states that a matrix instruction needs before each use of its registers.
struct Distances {
  int read = 0;            ///< Its result is read, other than as an addend or by memory.
  int stored = read;       ///< Its result is read by a memory instruction.
  int overwritten = read;  ///< Its result is overwritten.
  int partlyAdded = 0;     ///< Another's addend overlaps its result, but is not the same.
  int addendReplaced = 0;  ///< The vector ALU overwrites its addend.
};

/// From the table of required NOPs in the matrix chapter of each generation's ISA manual.
Distances distancesOf(Family family, const Instruction& instruction) {
  const int passes = instruction.cycles / 4;
  if (instruction.lhs().type == ElementType::F64)
    return {.read = passes + 3, .stored = 18, .partlyAdded = passes + 1};
  if (family == Family::Cdna1) {
    return {.read = passes + 2,
            .overwritten = passes - 1,
            .partlyAdded = 2,
            .addendReplaced = passes - 3};
  }
  if (family == Family::Cdna2)
    return {.read = passes + 3, .partlyAdded = passes, .addendReplaced = passes + 3};
  if (instruction.lhs().type == ElementType::F32)
    return {.read = passes + 2, .partlyAdded = passes};
  const int extra = family == Family::Cdna4 ? 1 : 0;
  return {
      .read = passes + 3 + extra, .partlyAdded = passes + 1 + extra, .addendReplaced = passes - 1};
}

/// LLVM installs no header with AMD's opcodes, so they are told apart by name.
class Padder {
 public:
  Padder(const llvm::MachineFunction& function, const Distances& distances)
      : instructions_(*function.getSubtarget().getInstrInfo()),
        registers_(*function.getSubtarget().getRegisterInfo()),
        distances_(distances) {}

  [[nodiscard]] bool isMatrix(const MachineInstr& op) const {
    return nameOf(op).starts_with("V_MFMA") || nameOf(op).starts_with("V_SMFMAC");
  }

  [[nodiscard]] bool isWideStore(const MachineInstr& op) const {
    return op.mayStore() && (nameOf(op).contains("DWORDX3") || nameOf(op).contains("DWORDX4"));
  }

  /// Follows every path from `first` for as long as anything could need to wait for it.
  void padAfter(MachineInstr& first) const {
    const int longest = isMatrix(first) ? kLongestWait : 1;
    struct Path {
      llvm::MachineBasicBlock* block;
      llvm::MachineBasicBlock::instr_iterator next;
      int waited;
    };
    llvm::SmallVector<Path> paths = {{first.getParent(), std::next(first.getIterator()), 0}};
    llvm::SmallDenseMap<llvm::MachineBasicBlock*, int> soonest;
    const auto follow = [&](llvm::MachineBasicBlock* block, int waited) {
      if (waited >= soonest.lookup_or(block, longest)) return;
      soonest[block] = waited;
      paths.push_back({block, block->instr_begin(), waited});
    };
    while (!paths.empty()) {
      auto [block, next, waited] = paths.pop_back_val();
      for (; next != block->instr_end() && waited < longest; ++next) {
        if (next->isBundle() || next->isMetaInstruction()) continue;
        const int needed = isMatrix(first) ? afterProduct(first, *next) : afterStore(first, *next);
        if (const int lacking = needed - waited; lacking > 0) {
          instructions_.insertNoops(*block, llvm::getBundleStart(next), lacking);
          waited += lacking;
        }
        waited += nameOf(*next) == "S_NOP" ? static_cast<int>(next->getOperand(0).getImm()) + 1 : 1;
        if (next->isBranch() && next->getOperand(0).isMBB())
          follow(next->getOperand(0).getMBB(), waited);
      }
      if (waited >= longest) continue;
      if (llvm::MachineBasicBlock* below = block->getFallThrough()) follow(below, waited);
    }
  }

 private:
  [[nodiscard]] llvm::StringRef nameOf(const MachineInstr& op) const {
    return instructions_.getName(op.getOpcode());
  }

  /// A sparse instruction adds to its own result. A dense one's addend may be a constant.
  [[nodiscard]] const llvm::MachineOperand& addendOf(const MachineInstr& product) const {
    return product.getOperand(
        nameOf(product).starts_with("V_SMFMAC") ? product.findTiedOperandIdx(0) : kAddendOperand);
  }

  [[nodiscard]] int afterStore(const MachineInstr& store, const MachineInstr& next) const {
    const auto isStored = [&](const llvm::MachineOperand& result) {
      return store.readsRegister(result.getReg(), &registers_);
    };
    return next.mayLoad() && llvm::any_of(next.defs(), isStored) ? 1 : 0;
  }

  [[nodiscard]] int afterProduct(const MachineInstr& product, const MachineInstr& user) const {
    const llvm::Register result = product.getOperand(0).getReg();
    const llvm::MachineOperand& addend = addendOf(product);
    int most = 0;
    for (const llvm::MachineOperand& operand : user.explicit_operands()) {
      if (!operand.isReg() || !operand.getReg()) continue;
      if (registers_.regsOverlap(operand.getReg(), result))
        most = std::max(most, neededForResult(user, operand, result));
      if (operand.isDef() && !isMatrix(user) && !user.mayLoad() && addend.isReg() &&
          registers_.regsOverlap(operand.getReg(), addend.getReg()))
        most = std::max(most, distances_.addendReplaced);
    }
    return most;
  }

  [[nodiscard]] int neededForResult(const MachineInstr& user, const llvm::MachineOperand& operand,
                                    llvm::Register result) const {
    if (operand.isDef()) return isMatrix(user) ? 0 : distances_.overwritten;
    if (isMatrix(user) && &operand == &addendOf(user))
      return operand.getReg() == result ? 0 : distances_.partlyAdded;
    return user.mayLoadOrStore() ? distances_.stored : distances_.read;
  }

  static constexpr unsigned kAddendOperand = 3;

  const llvm::TargetInstrInfo& instructions_;
  const llvm::TargetRegisterInfo& registers_;
  Distances distances_;
};

class WaitStatePass : public llvm::MachineFunctionPass {
 public:
  explicit WaitStatePass(const Distances& distances)
      : MachineFunctionPass(identity), distances_(distances) {}

  [[nodiscard]] llvm::StringRef getPassName() const override { return "Pad matrix wait states"; }

  bool runOnMachineFunction(llvm::MachineFunction& function) override {
    const Padder padder(function, distances_);
    for (llvm::MachineBasicBlock& block : function) {
      for (MachineInstr& op : block.instrs()) {
        if (padder.isMatrix(op) || padder.isWideStore(op)) padder.padAfter(op);
      }
    }
    return true;
  }

 private:
  static inline char identity = 0;  ///< LLVM knows a pass by this address.
  Distances distances_;
};

}  // namespace

std::unique_ptr<llvm::Pass> makeWaitStatePass(const Architecture& architecture,
                                              const Instruction* product) {
  using enum Family;
  if (!llvm::is_contained({Cdna1, Cdna2, Cdna3, Cdna4}, architecture.family)) return nullptr;
  return std::make_unique<WaitStatePass>(product ? distancesOf(architecture.family, *product)
                                                 : Distances());
}

}  // namespace lanewise
