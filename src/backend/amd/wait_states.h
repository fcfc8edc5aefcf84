#pragma once

#include <llvm/Pass.h>

#include <memory>

#include "hardware/architecture.h"
#include "target/instruction.h"

namespace lanewise {

/// A pass over machine code that adds the waits which LLVM leaves out on CDNA. It is null for other
/// architectures.
///
/// CDNA does not interlock on a matrix instruction's registers: software must put enough other
/// instructions (wait states) between it and whatever touches them next. LLVM 22 falls short in
/// three ways. It looks back 19 wait states where gfx950 can need 20. Where two paths join, it may
/// count only the longer. And on gfx90a it lets the addend be overwritten after 7 wait states,
/// where the manual asks for 11. Nor does it wait between a store of more than 64 bits and a load
/// that overwrites the stored registers.
///
/// `product` is the only matrix instruction in the kernel, or null.
std::unique_ptr<llvm::Pass> makeWaitStatePass(const Architecture& architecture,
                                              const Instruction* product);

}  // namespace lanewise
