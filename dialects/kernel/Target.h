// The description of the machine that a module is compiled for.
//
//   module attributes {pw.target = {name = "h100", block_bytes = 65536}} {
//
// The name chooses a known machine, and each further entry replaces one of its
// facts. Passes know the machine through this description alone.

#ifndef PW_DIALECTS_KERNEL_TARGET_H
#define PW_DIALECTS_KERNEL_TARGET_H

#include "dialects/kernel/Ops.h"
#include "mlir/IR/BuiltinOps.h"

namespace pw::kernel {

/// On a module: its target description.
constexpr llvm::StringLiteral targetAttrName = "pw.target";
/// On a module: the bytes of the memory in which chains of products keep their
/// tiles, whichever level that is. Stored programs have it.
constexpr llvm::StringLiteral cacheBytesAttrName = "pw.cache_bytes";

struct Target {
  /// Nothing if no GPU has that name.
  static std::optional<Target> findGpu(llvm::StringRef name);
  static llvm::SmallVector<llvm::StringRef> getGpuNames();
  /// The description on the module that is or holds `op`. What that leaves out
  /// is as on the GPU that it names, or else as on a CPU with AVX-512.
  static Target of(mlir::Operation *op);
  static std::optional<llvm::StringRef> getStatedName(mlir::ModuleOp module);
  /// Refuses facts that are unknown or out of range.
  static mlir::LogicalResult verify(mlir::Operation *module,
                                    mlir::NamedAttribute attribute);

  /// Takes over the facts that the module states.
  void readFacts(mlir::ModuleOp module);
  /// States every fact on the module.
  void writeTo(mlir::ModuleOp module) const;

  /// The capacity of a level's own memory.
  int64_t getBytes(Level level) const;

  std::string name = "x86-64-v4";
  /// The finest level that can run a step of a loop by itself. The lanes of a
  /// core cannot, since they share one instruction pointer.
  Level loopLevel = Level::block;
  /// The finest level whose code can call the runtime, to multiply matrices or
  /// to ask whether to stop. The threads of a GPU cannot.
  Level runtimeLevel = Level::block;

#define PW_FACT(field, spelling, cpu, gpu, least, most) int64_t field = (cpu);
#include "dialects/kernel/TargetFacts.def"
};

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_TARGET_H
