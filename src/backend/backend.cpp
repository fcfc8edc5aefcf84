#include "backend/backend.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils/Local.h>

#include "backend/emit/emitter.h"
#include "backend/emit/source_lines.h"
#include "backend/order/code_motion.h"
#include "backend/order/interleave.h"
#include "backend/order/ring_counters.h"
#include "backend/order/weave.h"
#include "backend/scalar/scalar_functions.h"
#include "dialect/kernel.h"

namespace lanewise {
namespace {

using mlir::func::FuncOp;

/// A little more than an L1 can fetch from the L2, so that copies at this pace keep it busy.
constexpr double kFillBytesPerCycle = 40;
/// In cycles, on a busy chip. An L1 can have no more on its way for so long than it holds.
constexpr double kLoadLatency = 800;

/// A module with one function for each distinct `lw.map` body.
Result<std::unique_ptr<llvm::Module>> lowerPrograms(FuncOp kernel, llvm::LLVMContext& context,
                                                    Emitter& emitter) {
  const mlir::OwningOpRef<mlir::ModuleOp> functions = mlir::ModuleOp::create(kernel.getLoc());
  auto builder = mlir::ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), functions.get().getBody());
  std::vector<lw::MapOp> distinct;
  llvm::DenseMap<mlir::Operation*, size_t> numbers;
  kernel.walk([&](lw::MapOp map) {
    const auto same = llvm::find_if(distinct, [&](lw::MapOp other) {
      return mlir::OperationEquivalence::isRegionEquivalentTo(
          &map.getBody(), &other.getBody(), mlir::OperationEquivalence::IgnoreLocations);
    });
    numbers[map] = same - distinct.begin();
    if (same == distinct.end()) distinct.push_back(map);
  });
  if (distinct.empty()) return std::make_unique<llvm::Module>("", context);

  const auto nameOf = [](size_t number) { return fmt::format("program.{}", number); };
  for (auto [number, map] : llvm::enumerate(distinct)) {
    mlir::Block& body = map.getBody().front();
    auto function = FuncOp::create(
        builder, nameOf(number),
        builder.getFunctionType(body.getArgumentTypes(), body.back().getOperandTypes()));
    mlir::IRMapping mapping;
    map.getBody().cloneInto(&function.getBody(), mapping);
    mlir::Operation& yield = function.front().back();
    mlir::OpBuilder atEnd(&yield);
    mlir::func::ReturnOp::create(atEnd, yield.getLoc(), yield.getOperands());
    yield.erase();
  }
  auto module = LW_TRY(lowerScalarFunctions(*functions, context, emitter.architecture));
  for (const auto& [map, number] : numbers)
    emitter.programs[map] = module->getFunction(nameOf(number));
  return module;
}

/// A map is passed by value, and the copy unit reads it where it lies among the arguments.
void declareTensorMap(llvm::Argument& parameter) {
  constexpr int kBytes = 128, kAlignment = 64;
  llvm::AttrBuilder attributes(parameter.getContext());
  attributes
      .addByValAttr(llvm::ArrayType::get(llvm::Type::getInt8Ty(parameter.getContext()), kBytes))
      .addAlignmentAttr(kAlignment)
      .addAttribute("nvvm.grid_constant");
  parameter.addAttrs(attributes);
}

std::vector<TensorMapParameter> tensorMapsOf(FuncOp kernel) {
  std::vector<TensorMapParameter> maps;
  kernel.walk([&](lw::TensorCopyOp copy) {
    if (!llvm::is_contained(maps, tensorMapOf(copy))) maps.push_back(tensorMapOf(copy));
  });
  return maps;
}

llvm::Function* declareKernel(FuncOp kernel, std::span<const TensorMapParameter> maps,
                              llvm::Module& module, Emitter& emitter) {
  IrBuilder& builder = emitter.builder;
  const unsigned buffers = lw::bufferCount(kernel);
  llvm::SmallVector<llvm::Type*> types(buffers, builder.getPtrTy(kGlobalSpace));
  types.resize(kernel.getNumArguments(), builder.getInt64Ty());
  types.append(maps.size(), builder.getPtrTy());
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), types, false),
                             llvm::Function::ExternalLinkage, kernel.getName(), module);
  for (const auto [argument, parameter] : llvm::zip(kernel.getArguments(), function->args())) {
    emitter.scalar(argument) = &parameter;
    if (argument.getArgNumber() >= buffers) emitter.sizes.push_back(&parameter);
  }
  for (llvm::Argument& parameter : llvm::drop_begin(function->args(), kernel.getNumArguments()))
    declareTensorMap(parameter);
  kernel.walk([&](lw::TensorCopyOp copy) {
    const auto number = llvm::find(maps, tensorMapOf(copy)) - maps.begin();
    emitter.tensorMaps[copy] = function->getArg(kernel.getNumArguments() + number);
  });
  emitter.platform.declareKernel(*function);
  return function;
}

/// The size of LDS is known only once the kernel has been emitted.
void settleLds(llvm::Module& module, Emitter& emitter) {
  auto* placeholder = cast<llvm::GlobalVariable>(emitter.lds);
  if (emitter.ldsBytes > 0) {
    llvm::GlobalVariable* lds = emitter.platform.declareLds(module, emitter.ldsBytes);
    lds->takeName(placeholder);
    placeholder->replaceAllUsesWith(lds);
  }
  placeholder->eraseFromParent();
}

Pace paceOf(FuncOp kernel, const Emitter& emitter) {
  const Architecture& architecture = emitter.architecture;
  const int waves = emitter.config.waves;
  const int units = architecture.computeUnitsPerUnit;
  const double lanes = double(waves) * architecture.waveSize / units;  // That share an L1 and LDS.
  Pace pace{
      .ldsPerByte = lanes / (4 * architecture.ldsReads.bytes16.banks),
      .fillPerByte = lanes / std::min(kFillBytesPerCycle, architecture.cacheBytes / kLoadLatency),
      .load = lanes / 4,
      .lineBytes = architecture.cacheLineBytes};
  if (architecture.copiesInLaneOrder)
    pace.copy = pace.fillPerByte * architecture.narrowestAsyncCopy;
  // With one wave on a SIMD, nothing covers for a read that finds the queue of LDS full.
  if (emitter.config.sumsApart) pace.readSpacing = 1.5;
  // A second wave would fill the gaps by itself, and has fewer registers to spare.
  if (!architecture.matrixOccupiesVectorUnit && waves <= architecture.simdsPerUnit)
    pace.freeSlots = 2;
  kernel.walk([&](lw::MmaOp product) {
    const Instruction& instruction = instructionsOf(architecture)[product.getRow()];
    pace.matrix = instruction.cycles * std::max(1, waves / architecture.simdsPerUnit);
    // For m by n by k instructions, the three tiles have m * k, n * k and m * n fragments.
    const auto fragments = [](mlir::Value tile, const LinearLayout& fragment) {
      return double(lw::layoutOf(tile).registers()) / fragment.size(Dim::Register);
    };
    pace.slice = pace.matrix * std::sqrt(fragments(product.getLhs(), instruction.lhs().layout) *
                                         fragments(product.getRhs(), instruction.rhs().layout) *
                                         fragments(product, instruction.result().layout));
    // A slice of the lhs may meet several right-hand sides.
    pace.slice *= static_cast<double>(product.getLhs().getNumUses());
    pace.burst = pace.slice * emitter.config.productsPerBurst;
  });
  return pace;
}

/// The emitter repeats itself freely. Nothing else needs LLVM's optimiser.
void tidy(llvm::Function& function) {
  llvm::legacy::FunctionPassManager passes(function.getParent());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  passes.doInitialization();
  for (bool merged = true; merged;) {
    passes.run(function);
    merged = false;
    for (llvm::BasicBlock& block : function) merged |= llvm::EliminateDuplicatePHINodes(&block);
  }
  passes.doFinalization();
}

}  // namespace

struct LlvmKernel::State {
  Target target;
  lw::KernelConfig config;
  llvm::LLVMContext context;
  llvm::DataLayout dataLayout;
  IrBuilder builder{context, llvm::InstSimplifyFolder(dataLayout)};
  std::unique_ptr<Platform> platform;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
  llvm::Function* function = nullptr;
  int ldsBytes = 0;
  Pace pace;
  std::vector<TensorMapParameter> tensorMaps;
};

Result<LlvmKernel> LlvmKernel::emit(FuncOp kernel, bool withLines) {
  const auto state = std::make_shared<State>();
  auto& [target, config, context, dataLayout, builder, platform, machine, module, function,
         ldsBytes, pace, tensorMaps] = *state;
  target = LW_TRY(lw::targetOf(kernel));
  config = LW_TRY(lw::configOf(kernel));
  platform = target.architecture->vendor == Vendor::Amd
                 ? makeAmdPlatform(builder, target, config)
                 : makeNvidiaPlatform(builder, target, config);
  machine = platform->makeMachine();
  dataLayout = machine->createDataLayout();

  Emitter emitter{builder, *platform, *target.architecture, config};
  module = LW_TRY(lowerPrograms(kernel, context, emitter));
  module->setModuleIdentifier(kernel.getName());
  module->setSourceFileName(kernel.getName());
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(dataLayout);
  for (llvm::Function& program : llvm::make_early_inc_range(*module))
    platform->approximate(program);
  tensorMaps = tensorMapsOf(kernel);
  function = declareKernel(kernel, tensorMaps, *module, emitter);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
  emitter.thread = platform->threadId();
  emitter.lds = platform->declareLds(*module, target.architecture->ldsBytesPerWorkgroup);
  if (kernel.walk([](lw::LdsMmaOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted() ||
      config.loaderWaves > 0)
    findWave(emitter);
  std::optional<SourceLines> lines;
  if (withLines) {
    lines.emplace(*function, kernel.getLoc(), target.architecture->vendor);
    emitter.enter = [&](mlir::Operation* op) { lines->enter(op, emitter.builder); };
  }
  LW_TRY(emitBlock(emitter, kernel.front()));
  builder.CreateRetVoid();
  settleCursors(emitter, *function);
  if (lines) lines->finish();

  for (llvm::Function& other : llvm::make_early_inc_range(*module)) {
    if (&other != function && !other.isDeclaration()) other.eraseFromParent();
  }
  settleLds(*module, emitter);
  ldsBytes = emitter.ldsBytes;
  pace = paceOf(kernel, emitter);
  return LlvmKernel(state);
}

Result<KernelCode> LlvmKernel::compile(Listings listings) && {
  State& state = *state_;
  llvm::Function& function = *state.function;
  for (llvm::BasicBlock& block : function) {
    if (isLoop(&block)) useRingCounters(block, state.builder);
  }
  tidy(function);
  state.platform->keepingWaits(function, [&] {
    if (state.config.interleaves) interleave(function, state.pace, state.builder, *state.platform);
    if (state.config.weaves) {
      weave(function, state.pace, !state.target.architecture->matrixOccupiesVectorUnit,
            state.builder, *state.platform);
    }
  });

  KernelCode code{.ldsBytes = state.ldsBytes,
                  .loaderWaves = state.config.loaderWaves,
                  .tensorMaps = state.tensorMaps};
  std::string complaints;
  llvm::raw_string_ostream stream(complaints);
  if (llvm::verifyFunction(function, &stream))
    return internalError("the LLVM IR is malformed: {}", complaints);
  if (listings.llvm) llvm::raw_string_ostream(code.llvm) << *state.module;
  LW_TRY(state.platform->finish(*state.module, *state.machine, listings.assembly, code));
  return code;
}

}  // namespace lanewise
