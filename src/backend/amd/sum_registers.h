#pragma once

#include <llvm/Pass.h>

#include <memory>

// Two passes over machine code that keep a tile of sums where it is, so that a K loop has no moves.
namespace lanewise {

/// Makes each matrix instruction write the registers that it adds to.
///
/// LLVM lets the two differ, and where nearly all registers are taken, it then shuffles sums about
/// to have them back in place for the next trip. This runs once the code has left SSA form.
std::unique_ptr<llvm::Pass> makeSumInPlacePass();

/// Moves each sum from its AGPRs to general registers only just before it is first needed there.
///
/// LLVM moves it as soon as it is complete. A whole tile of sums then takes every general register,
/// and all else spills. This runs on machine code in SSA form.
std::unique_ptr<llvm::Pass> makeLateMovePass();

}  // namespace lanewise
