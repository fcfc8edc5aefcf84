#include "backend/emit/source_lines.h"

#include <llvm/IR/Module.h>

#include "backend/emit/emitter.h"

namespace lanewise {
namespace {

using mlir::FileLineColLoc;

FileLineColLoc placeOf(mlir::Operation* op) {
  const auto own = op->getLoc()->findInstanceOf<FileLineColLoc>();
  auto map = dyn_cast<lw::MapOp>(op);
  if (!map) return own;
  for (mlir::Operation& scalar : llvm::reverse(map.getBody().front())) {
    const auto place = scalar.getLoc()->findInstanceOf<FileLineColLoc>();
    if (place && place != own) return place;
  }
  return own;
}

}  // namespace

SourceLines::SourceLines(llvm::Function& kernel, mlir::Location location, Vendor vendor)
    : debugInfo_(*kernel.getParent()) {
  const auto place = location->findInstanceOf<FileLineColLoc>();
  llvm::DIFile* file = debugInfo_.createFile(place ? place.getFilename().getValue() : "source", "");
  // With a whole table, PTX would ask ptxas for a build that is not optimised.
  const auto kind = vendor == Vendor::Amd ? llvm::DICompileUnit::LineTablesOnly
                                          : llvm::DICompileUnit::DebugDirectivesOnly;
  debugInfo_.createCompileUnit(llvm::dwarf::DW_LANG_C, file, "lanewise", true, "", 0, "", kind);
  kernel.getParent()->addModuleFlag(llvm::Module::Warning, "Debug Info Version",
                                    llvm::DEBUG_METADATA_VERSION);
  kernel_ = debugInfo_.createFunction(
      file, kernel.getName(), "", file, 0,
      debugInfo_.createSubroutineType(debugInfo_.getOrCreateTypeArray({})), 0,
      llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition);
  kernel.setSubprogram(kernel_);
}

void SourceLines::enter(mlir::Operation* op, IrBuilder& builder) {
  const FileLineColLoc place = placeOf(op);
  llvm::DIScope* scope = kernel_;
  if (place && place.getFilename().getValue() != kernel_->getFilename()) {
    scope =
        debugInfo_.createLexicalBlockFile(kernel_, debugInfo_.createFile(place.getFilename(), ""));
  }
  builder.SetCurrentDebugLocation(
      llvm::DILocation::get(builder.getContext(), place ? place.getLine() : 0, 0, scope));
}

}  // namespace lanewise
