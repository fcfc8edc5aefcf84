#pragma once

#include <llvm/IR/Module.h>
#include <mlir/IR/BuiltinOps.h>

#include <memory>

#include "hardware/architecture.h"
#include "support/error.h"

namespace lanewise {

/// Turns `func.func`s of `arith` and `math` ops on scalars into LLVM functions of the same names,
/// each one basic block that needs no device library. `functions` is changed on the way.
///
/// An fp8 becomes an i8, an fp4 an i4, an index an i64, and several results a struct. Every result
/// is defined whatever the arguments, so a function may run on padding: an integer division by zero
/// gives some value, never poison or a trap.
Result<std::unique_ptr<llvm::Module>> lowerScalarFunctions(mlir::ModuleOp functions,
                                                           llvm::LLVMContext& context,
                                                           const Architecture& architecture);

}  // namespace lanewise
