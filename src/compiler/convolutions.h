#pragma once

#include "compiler/estimates.h"
#include "frontend/frontend.h"

namespace lanewise {

using Importer = llvm::function_ref<Result<Program>(const ImportOptions&)>;

/// The program in which each convolution goes the `Way` that is estimated to be the quickest, with
/// a note on its kernels that gives the estimates.
///
/// The function is imported once for each way that any convolution is offered, and once more with
/// the choices. So the work does not grow with the number of convolutions.
Result<Program> importWithQuickestWays(ImportOptions how, const CompileOptions& options,
                                       Estimates& estimates, Importer import);

}  // namespace lanewise
