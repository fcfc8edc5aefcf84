#include "harness.h"

#include <llvm/ExecutionEngine/ExecutionEngine.h>
#include <llvm/ExecutionEngine/MCJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>
#include <mlir/Parser/Parser.h>

#include "backend/scalar/scalar_functions.h"

namespace lanewise::testing {
namespace {

std::unique_ptr<llvm::Module> lower(const std::string& source, const std::string& architecture) {
  static llvm::LLVMContext llvmContext;
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  llvm::InitializeAllTargets();
  llvm::InitializeAllTargetMCs();
  llvm::InitializeAllAsmPrinters();
  context
      .loadDialect<mlir::func::FuncDialect, mlir::arith::ArithDialect, mlir::math::MathDialect>();
  auto functions = mlir::parseSourceString<mlir::ModuleOp>(source, &context);
  if (!functions) throw std::runtime_error("cannot parse " + source);
  auto module = lowerScalarFunctions(*functions, llvmContext, *findArchitecture(architecture));
  if (!module) throw std::runtime_error(module.error().text());
  if (llvm::verifyModule(**module, &llvm::errs())) throw std::runtime_error("invalid LLVM IR");
  return *std::move(module);
}

const llvm::fltSemantics& semanticsOf(const std::string& name) {
  static const std::map<std::string, const llvm::fltSemantics*> kSemantics = {
      {"f8E4M3FN", &llvm::APFloat::Float8E4M3FN()},
      {"f8E5M2", &llvm::APFloat::Float8E5M2()},
      {"f8E4M3FNUZ", &llvm::APFloat::Float8E4M3FNUZ()},
      {"f8E5M2FNUZ", &llvm::APFloat::Float8E5M2FNUZ()},
      {"f8E8M0FNU", &llvm::APFloat::Float8E8M0FNU()},
      {"f6E2M3FN", &llvm::APFloat::Float6E2M3FN()},
      {"f6E3M2FN", &llvm::APFloat::Float6E3M2FN()},
      {"f4E2M1FN", &llvm::APFloat::Float4E2M1FN()},
      {"f16", &llvm::APFloat::IEEEhalf()},
      {"bf16", &llvm::APFloat::BFloat()},
      {"f32", &llvm::APFloat::IEEEsingle()},
      {"f64", &llvm::APFloat::IEEEdouble()}};
  return *kSemantics.at(name);
}

}  // namespace

std::function<uint64_t(uint64_t, uint64_t)> compileForHost(const std::string& source,
                                                           const std::string& architecture) {
  const std::shared_ptr<llvm::ExecutionEngine> engine(
      llvm::EngineBuilder(lower(source, architecture))
          .setMCPU(llvm::sys::getHostCPUName())
          .create());
  const auto function =
      std::bit_cast<uint64_t (*)(uint64_t, uint64_t)>(engine->getFunctionAddress("f"));
  return [engine, function](uint64_t x, uint64_t y) { return function(x, y); };
}

std::string assemblyOf(const std::string& source, const std::string& architecture) {
  const auto module = lower(source, architecture);
  const bool isAmd = findArchitecture(architecture)->vendor == Vendor::Amd;
  const llvm::Triple triple(isAmd ? "amdgcn-amd-amdhsa" : "nvptx64-nvidia-cuda");
  std::string error;
  const std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, architecture, "", {}, std::nullopt));
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(*module);
  return std::string(text);
}

std::pair<uint64_t, bool> convertExactly(uint64_t bits, const std::string& from,
                                         const std::string& to) {
  const llvm::fltSemantics& source = semanticsOf(from);
  llvm::APFloat value(source, llvm::APInt(llvm::APFloat::getSizeInBits(source), bits));
  bool inexact = false;
  value.convert(semanticsOf(to), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return {value.bitcastToAPInt().getZExtValue(), value.isNaN()};
}

}  // namespace lanewise::testing
