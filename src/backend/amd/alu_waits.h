#pragma once

#include <llvm/Pass.h>

#include <memory>

namespace lanewise {

/// A pass over RDNA4's machine code that adds the waits which LLVM leaves out.
///
/// RDNA4 needs an `s_wait_alu` between a write to VCC and a read, for the ALU that wrote it. LLVM
/// remembers only the last writer of the whole pair. But in a wave of 32 lanes the upper half is a
/// spare scalar register, so a write to one half makes LLVM forget the wait for the other. It also
/// takes a scalar read of a trap register, such as the workgroup's number, for a read of an SGPR,
/// which would wait for the vector ALU's writes by itself.
std::unique_ptr<llvm::Pass> makeAluWaitPass();

}  // namespace lanewise
