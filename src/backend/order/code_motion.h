#pragma once

#include "backend/platform.h"

// Moves that make a kernel's loops cheap. Each loop is of one block.
namespace lanewise {

bool isLoop(const llvm::BasicBlock* block);

/// Gives each load its own copy of a constant that it can take in its offset field. The code
/// generator sees one block at a time, and would keep a sum from another in a register.
void sinkOffsets(llvm::Function& function, const Roles& roles);

/// Sends out the loads that a block starts with before any of them is waited for. Otherwise the
/// shifts and masks of one operand hold up the loads of the other by a trip to memory.
void loadBeforeUsing(llvm::BasicBlock& block, const Roles& roles);

void hoistInvariants(llvm::BasicBlock& loop, const Roles& roles);

/// A wait in the loop must suit the first trip as well as the others. If the loads that fill the
/// pipeline went out in another order than the loop's, every trip would wait for too many.
void fillInLoopOrder(llvm::BasicBlock& loop, IrBuilder& builder, Platform& platform);

/// A constant that an access can take in its offset field costs no register if it stays with it.
bool foldsIntoAccess(const llvm::Instruction& op, const Roles& roles);

}  // namespace lanewise
