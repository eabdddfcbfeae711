// From a program to machine code, or to the text of a stage on the way.

#ifndef PW_LIB_DRIVER_COMPILE_H
#define PW_LIB_DRIVER_COMPILE_H

#include "lib/Driver/Program.h"
#include "passes/Pipelines/Pipelines.h"

namespace pw {

/// The version, and a hash of the compiler's sources.
const char *getBuildId();

/// For each argument, the sizes that the code may assume, with -1 for any.
using Assumptions = std::vector<std::vector<int64_t>>;

/// The sizes that are worth code of their own: 0, 1 and a short last axis. All
/// others stay symbolic, so a new size is no new compile.
Assumptions specialize(const runtime::Signature &signature,
                       llvm::ArrayRef<Tensor> inputs);

class Compilation {
public:
  Compilation(const Program &program, const CpuTarget &target,
              PipelineOptions options, const Assumptions &assumptions);

  /// Runs the stages that are left, up to `stage`.
  llvm::Error lowerTo(Stage stage);
  mlir::ModuleOp getModule() const { return *module; }
  /// Valid from Stage::Vector on.
  int64_t getKernelCount() const { return kernels; }

  /// Text that differs whenever the machine code would. Valid before lowering.
  std::string getFingerprint() const;

  enum class Output : uint8_t { LLVMIR, Assembly, Object };
  llvm::Expected<std::string> generate(Output output);

private:
  const Program &program;
  const CpuTarget &target;
  PipelineOptions options;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  uint8_t nextStage = 0;
  int64_t kernels = 0;
};

/// Lists the kernels of a module at Stage::Vector.
void explain(mlir::ModuleOp module, llvm::raw_ostream &stream);

} // namespace pw

#endif // PW_LIB_DRIVER_COMPILE_H
