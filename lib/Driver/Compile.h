// From a program to machine code, or to the text of a stage on the way.

#ifndef PW_LIB_DRIVER_COMPILE_H
#define PW_LIB_DRIVER_COMPILE_H

#include "lib/Driver/Assumptions.h"
#include "lib/Driver/CodeGen.h"
#include "lib/Driver/Gpus.h"
#include "lib/Driver/Program.h"
#include "mlir/Support/Timing.h"
#include "passes/Pipelines/Pipelines.h"

namespace pw {

/// The version, and a hash of the compiler's sources.
const char *getBuildId();

/// What can be shown of a compilation. The first ones are numbered as Stage's,
/// and those from NVVM on are a GPU's.
enum class Emit : uint8_t {
  Pw,
  Linalg,
  Kernel,
  Vector,
  LLVM,
  Assembly,
  Target,
  NVVM,
  Ptx
};
constexpr std::array<llvm::StringLiteral, 9> emitNames{
    "pw", "linalg", "kernel", "vector", "llvm", "asm", "target", "nvvm", "ptx"};
std::optional<Emit> parseEmit(llvm::StringRef name);

class Compilation {
public:
  /// The code's symbols start with `symbol`. The entry's own name could be one
  /// that LLVM or the runtime reserves. Where the options name no GPU, the
  /// code is for `gpu`, or else for this machine's first one.
  Compilation(const Program &program, const CpuTarget &target,
              PipelineOptions options, const Assumptions &assumptions,
              std::string symbol = "main", std::optional<Capacity> gpu = {});

  /// Makes every later compilation obey MLIR's flags for printing and timing,
  /// which must be registered. The scope must outlive them.
  static void obeyMlirFlags(mlir::TimingScope &timing);

  /// Runs the stages that are left, up to `stage`.
  llvm::Error lowerTo(Stage stage);
  bool hasReached(Stage stage) const {
    return nextStage > static_cast<uint8_t>(stage);
  }
  mlir::ModuleOp getModule() const { return *module; }
  const Signature &getSignature() const { return program.getSignature(); }
  const CpuTarget &getTarget() const { return target; }
  Backend getBackend() const { return options.backend; }
  /// Valid from Stage::Vector on.
  int64_t getKernelCount() const { return kernels; }

  /// Text that differs whenever the machine code would. Valid before lowering.
  std::string getFingerprint() const;

  /// Once only.
  llvm::Expected<std::string> generate(Output output);
  llvm::Expected<std::string> print(Emit what);

private:
  const Program &program;
  const CpuTarget &target;
  PipelineOptions options;
  std::string symbol;
  /// Nothing for a CPU, or for a GPU that the options name.
  std::optional<Capacity> gpu;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  uint8_t nextStage = 0;
  int64_t kernels = 0;
};

/// The outermost ops in `around` that run a kernel or a loop, at Stage::Vector.
llvm::SmallVector<mlir::Operation *> findKernels(mlir::Operation *around);

} // namespace pw

#endif // PW_LIB_DRIVER_COMPILE_H
