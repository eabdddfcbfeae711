// Runs a program on this machine, and compiles it when a call needs new code.

#ifndef PW_LIB_DRIVER_JIT_H
#define PW_LIB_DRIVER_JIT_H

#include "lib/Driver/Compile.h"

#include <chrono>
#include <map>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace pw {

struct JitOptions {
  bool fastMath = false;
  bool usesCache = true;
  /// Whether code may assume the sizes that `specialize` picks.
  bool specializes = true;
  int64_t threads = runtime::getDefaultThreads();
};

class Jit {
public:
  Jit(const Program &program, CpuTarget target, JitOptions options);
  ~Jit();

  /// Overwrites the inputs that host a result.
  llvm::Expected<std::vector<Tensor>> call(llvm::ArrayRef<Tensor> inputs);

  struct Statistics {
    std::chrono::duration<double, std::milli> compileTime{};
    /// Of the last call. The kernels are counted only if they were compiled.
    int64_t kernels = 0;
    size_t scratchBytes = 0;
  };
  const Statistics &getStatistics() const { return statistics; }

private:
  struct Code {
    std::unique_ptr<llvm::orc::LLJIT> linker;
    runtime::EntryPoints entry;
    int64_t kernels;
  };
  llvm::Expected<Code> compile(const Assumptions &assumptions, Forms forms);

  const Program &program;
  CpuTarget target;
  JitOptions options;
  std::map<Assumptions, Code> equalForms, stretchedForms;
  Statistics statistics;
};

} // namespace pw

#endif // PW_LIB_DRIVER_JIT_H
