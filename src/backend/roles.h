#pragma once

#include <llvm/IR/Instruction.h>
#include <llvm/IR/ValueMap.h>

namespace lanewise {

/// What an LLVM instruction is, as far as its place in the order goes.
enum class Role {
  Arithmetic,  ///< It may go wherever its operands and users allow.
  Matrix,      ///< A matrix instruction, or a multiply-add that stands for one.
  Scaling,     ///< Scales a matrix instruction's result and adds it, which frees its register.
  Load,        ///< From global memory.
  Read,        ///< From LDS.
  Write,       ///< To LDS.
  Copy,        ///< From global memory straight into LDS.
  Await,       ///< For copies, on a target that counts them one by one. It belongs to a barrier.
  Pin,         ///< What `Platform::pinOrder` made.
  Barrier,     ///< Anything else with an effect. No access of LDS moves across it.
};

inline bool fillsLds(Role role) { return role == Role::Write || role == Role::Copy; }

/// The code that emits an instruction says here what it is, for the code in order/ to read.
///
/// This is a table beside the IR, since LLVM drops unknown metadata when it merges two loads.
class Roles {
 public:
  /// `inFlight` is a load's: the steps of a pipelined loop between its issue and its use. For an
  /// await it is the steps whose copies may go on.
  template <class T>
  T* mark(T* op, Role role, int inFlight = 0) {
    marks_[op] = {role, inFlight};
    return op;
  }

  [[nodiscard]] Role of(const llvm::Instruction& op) const {
    if (const auto found = marks_.find(&op); found != marks_.end()) return found->second.role;
    return op.mayReadOrWriteMemory() ? Role::Barrier : Role::Arithmetic;
  }
  [[nodiscard]] int stepsInFlight(const llvm::Instruction& op) const {
    return marks_.lookup(&op).inFlight;
  }

 private:
  struct Mark {
    Role role = Role::Arithmetic;
    int inFlight = 0;
  };
  /// What replaces an instruction does not take its role.
  struct Config : llvm::ValueMapConfig<const llvm::Value*> {
    static constexpr bool FollowRAUW = false;  // NOLINT(readability-identifier-naming): LLVM's name
  };

  llvm::ValueMap<const llvm::Value*, Mark, Config> marks_;
};

}  // namespace lanewise
