// From the LLVM dialect to machine code and PTX.

#ifndef PW_LIB_DRIVER_CODEGEN_H
#define PW_LIB_DRIVER_CODEGEN_H

#include "mlir/IR/BuiltinOps.h"
#include "passes/Pipelines/Backend.h"
#include "passes/Pipelines/CpuTarget.h"

namespace pw {

/// The first four are the host's code, and the last two the device's.
enum class Output : uint8_t { LLVMIR, Assembly, Object, Bitcode, NVVM, Ptx };

/// A device's kernels become the host's global `image`. The module is used up.
llvm::Expected<std::string> generateCode(mlir::ModuleOp module,
                                         const CpuTarget &target,
                                         Backend backend, llvm::StringRef image,
                                         Output output);

/// `pipeline` is as LLVM's `opt` takes it.
void runPasses(llvm::Module &module, llvm::TargetMachine &machine,
               llvm::StringRef pipeline);
std::string writeObject(llvm::Module &module, const CpuTarget &target);

} // namespace pw

#endif // PW_LIB_DRIVER_CODEGEN_H
