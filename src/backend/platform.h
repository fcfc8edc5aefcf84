#pragma once

#include <llvm/Analysis/InstSimplifyFolder.h>
#include <llvm/IR/IRBuilder.h>

#include <memory>

#include "backend/roles.h"
#include "dialect/directives.h"
#include "hardware/chip.h"
#include "target/instruction.h"
#include "target/kernel_code.h"

namespace llvm {
class TargetMachine;
class TargetPassConfig;
}  // namespace llvm

namespace lanewise {

using IrBuilder = llvm::IRBuilder<llvm::InstSimplifyFolder>;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kLdsSpace = 3;

/// base + step + lane, in bytes. The parts differ in how often they change, so that a K loop need
/// do no vector arithmetic.
struct GlobalAddress {
  llvm::Value* buffer = nullptr;  ///< Its start, which is always safe to read.
  llvm::Value* base = nullptr;    ///< The same in every lane and every K step.
  llvm::Value* step = nullptr;    ///< The same in every lane.
  llvm::Value* lane = nullptr;
  llvm::Value* live = nullptr;   ///< The same in every lane. If false, a load may give anything.
  llvm::Value* valid = nullptr;  ///< If false, a load gives zero and a store does nothing.
  int alignment = 1;
  int stepsInFlight = 0;       ///< Of a load in a pipelined loop.
  bool isNonTemporal = false;  ///< Whether what is loaded need not stay in the caches.
};

/// The lane that each lane reads from.
struct Shuffle {
  llvm::Value* sourceLane = nullptr;
  std::vector<int> table;  ///< The same as constants; empty if it differs between waves.
};

/// An E8M0 scale, as one byte of a register.
struct ScaleByte {
  llvm::Value* word = nullptr;
  int byte = 0;
};

/// All that differs between vendors, from instructions to the final image.
class Platform {
 public:
  Platform(IrBuilder& builder, const Target& target, const lw::KernelConfig& config)
      : builder_(builder), target_(target), config_(config) {}
  virtual ~Platform() = default;

  [[nodiscard]] virtual std::unique_ptr<llvm::TargetMachine> makeMachine() const = 0;
  virtual void declareKernel(llvm::Function& kernel) const = 0;
  virtual llvm::GlobalVariable* declareLds(llvm::Module& module, int bytes) const = 0;
  virtual Status finish(llvm::Module& module, llvm::TargetMachine& machine, bool listAssembly,
                        KernelCode& code) const = 0;

  virtual llvm::Value* threadId() = 0;
  virtual llvm::Value* workgroupId() = 0;
  /// Tells the code generator that all lanes hold the same value.
  virtual llvm::Value* uniform(llvm::Value* value) { return value; }
  /// Whether the condition holds in any lane of the wave.
  virtual llvm::Value* anyLane(llvm::Value* condition) = 0;
  virtual void barrier() = 0;
  /// The scope that takes in every workgroup.
  [[nodiscard]] virtual llvm::SyncScope::ID deviceScope() const = 0;
  /// Stops the code generator from moving instructions across this point.
  virtual void pinOrder() {}

  /// An instruction that does nothing on a GPU, and that the sanitizer reports.
  virtual void signalBadIndex() = 0;
  /// Turns the ops of a scalar program that are marked `afn` into the hardware's own instructions.
  virtual void approximate(llvm::Function& /*program*/) {}

  /// Whether a load that is not live costs nothing.
  [[nodiscard]] virtual bool skipsDeadLoads() const { return false; }
  virtual llvm::Value* load(const GlobalAddress& address, llvm::Type* type);
  /// Takes offsets of any width. A lane that is not valid reads zeros from the kernel's own image,
  /// so nothing has to wait for the load before its value is used.
  llvm::Value* loadOrZeros(const GlobalAddress& address, llvm::Type* type);
  virtual void store(const GlobalAddress& address, llvm::Value* value);
  /// These two are for architectures that have a `narrowestAsyncCopy`. Where copies are in lane
  /// order, `to` is the first lane's place.
  virtual void copyToLds(const GlobalAddress& /*from*/, llvm::Value* /*to*/, int /*bytes*/) {}
  virtual void awaitCopies(int /*pending*/) {}
  /// Runs `reorder`, which may start copies later than they stand, and then completes the waits.
  virtual void keepingWaits(llvm::Function& /*kernel*/, llvm::function_ref<void()> reorder) {
    reorder();
  }

  /// One of the architecture's `MatrixRead`s, as words.
  virtual llvm::Value* readMatrices(llvm::StringRef intrinsic, llvm::Value* address, int bytes) = 0;

  /// Byte i of the result is byte `bytes[i]` of the eight in `low` and `high`.
  virtual llvm::Value* permuteBytes(llvm::Value* low, llvm::Value* high,
                                    std::array<int, 4> bytes) = 0;
  /// The same, where each byte of `places` is a number below 8.
  virtual llvm::Value* lookUpBytes(llvm::Value* low, llvm::Value* high, llvm::Value* places) = 0;
  /// A constant that stays in a vector register, which lets an instruction take a second one.
  virtual llvm::Value* inRegister(uint32_t constant) { return builder_.getInt32(constant); }
  /// Pair number `pair` of a word's fp8 or E2M1 codes, as a vector of `to`. That is f32, or with
  /// scaled conversions a 16-bit type, times the power of two of the f32 `scale`. It is for
  /// architectures that have such instructions.
  virtual llvm::Value* widenPair(llvm::Value* /*word*/, ElementType /*codes*/, int /*pair*/,
                                 ElementType /*to*/, llvm::Value* /*scale*/) {
    return nullptr;
  }
  virtual llvm::Value* shuffle(llvm::Value* word, const Shuffle& shuffle) = 0;
  /// The operands are words, and the accumulator a vector of its own type.
  virtual llvm::Value* multiply(const Instruction& instruction, llvm::Value* lhs, llvm::Value* rhs,
                                llvm::Value* accumulator) = 0;
  /// For an instruction that takes scales.
  virtual llvm::Value* multiplyScaled(const Instruction& /*instruction*/, llvm::Value* /*lhs*/,
                                      llvm::Value* /*rhs*/, llvm::Value* /*accumulator*/,
                                      const std::array<ScaleByte, 2>& /*scales*/) {
    return nullptr;
  }

  /// Calls `llvm.NAME`, casting each argument to the type that it takes.
  llvm::CallInst* call(llvm::StringRef name, llvm::ArrayRef<llvm::Value*> arguments,
                       llvm::ArrayRef<llvm::Type*> overloads = {});

  Roles& roles() { return roles_; }

 protected:
  llvm::Value* pointerTo(const GlobalAddress& address);
  /// Gives a load or a copy its role, and tells LLVM whether it is non-temporal.
  llvm::Instruction* markRead(llvm::Instruction* read, Role role, const GlobalAddress& address);

  IrBuilder& builder_;
  const Target& target_;
  const lw::KernelConfig& config_;
  Roles roles_;
};

std::unique_ptr<Platform> makeAmdPlatform(IrBuilder& builder, const Target& target,
                                          const lw::KernelConfig& config);
std::unique_ptr<Platform> makeNvidiaPlatform(IrBuilder& builder, const Target& target,
                                             const lw::KernelConfig& config);

inline bool isConstant(llvm::Value* value, uint64_t wanted) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
  return constant != nullptr && constant->equalsInt(wanted);
}

/// Runs `body` where `condition` holds, and leaves the builder after it.
void emitIf(IrBuilder& builder, llvm::Value* condition, llvm::function_ref<void()> body);

std::unique_ptr<llvm::TargetMachine> machineFor(llvm::StringRef triple, llvm::StringRef processor,
                                                llvm::StringRef features);
/// Adds passes to those of the code generator, or takes some out.
using PassEditor = llvm::function_ref<void(llvm::TargetPassConfig&)>;
/// Runs LLVM's code generator, which consumes the module.
Result<std::string> runCodeGenerator(llvm::Module& module, llvm::TargetMachine& machine,
                                     llvm::CodeGenFileType type, PassEditor editPasses = nullptr);

}  // namespace lanewise
