// The processor that code is compiled for.

#ifndef PW_PASSES_PIPELINES_CPUTARGET_H
#define PW_PASSES_PIPELINES_CPUTARGET_H

#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace pw {

namespace kernel {
struct Target;
} // namespace kernel

class CpuTarget {
public:
  /// `name` is "native", or LLVM's name of an x86-64 or AArch64 processor.
  static llvm::Expected<CpuTarget> create(llvm::StringRef name);
  /// It must be a processor of the triple's architecture.
  static llvm::Expected<CpuTarget> create(llvm::StringRef name,
                                          const llvm::Triple &triple);

  llvm::TargetMachine &getMachine() const { return *machine; }
  bool isX86() const { return machine->getTargetTriple().isX86(); }
  bool hasAvx512() const {
    return isX86() && has("+avx512f,+avx512dq,+avx512bw,+avx512vl");
  }
  bool hasFma() const { return !isX86() || has("+fma"); }
  bool hasRounding() const { return !isX86() || has("+sse4.1"); }
  bool hasF16() const { return !isX86() || has("+f16c"); }
  int64_t getVectorBits() const;
  kernel::Target describe() const;

  /// Its x86-64 level, from 1 to 4; 1 for other processors.
  int64_t getLevel() const;

  /// Fails, naming what is missing, if this machine cannot run the code.
  llvm::Error checkRunsHere() const;

private:
  explicit CpuTarget(llvm::TargetMachine *machine) : machine(machine) {}
  bool has(llvm::StringRef features) const;

  std::shared_ptr<llvm::TargetMachine> machine;
};

} // namespace pw

#endif // PW_PASSES_PIPELINES_CPUTARGET_H
