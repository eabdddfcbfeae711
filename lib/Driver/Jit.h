// Runs a program on this machine, and compiles it when a call needs new code.

#ifndef PW_LIB_DRIVER_JIT_H
#define PW_LIB_DRIVER_JIT_H

#include "lib/Driver/Callable.h"
#include "lib/Driver/Compile.h"

#include <atomic>
#include <chrono>

namespace pw {

struct JitOptions {
  bool fastMath = false;
  bool usesCache = true;
  /// Whether code may assume some of the inputs' sizes.
  bool specializes = true;
  /// As in PipelineOptions. The text must outlive the Jit.
  llvm::StringRef device = {};
};

/// Finishes the compilation, and loads the code into this process.
llvm::Expected<Code> load(Compilation &compilation, bool usesCache);

class Jit : public Callable {
public:
  /// The program must outlive it. If a compile may have been interrupted, both
  /// must be destroyed with the program's lock.
  Jit(const Program &program, CpuTarget target, JitOptions options);
  ~Jit() override;

  llvm::Expected<const Code *> getCode(llvm::ArrayRef<View> inputs,
                                       const Place &place,
                                       int attempt) override;
  llvm::Expected<Callable *> getIndexTest() override;

  using Milliseconds = std::chrono::duration<double, std::milli>;
  Milliseconds getCompileTime() const;

private:
  struct Key {
    Backend backend;
    /// A machine may have GPUs of several models.
    Capacity gpu;
    Forms forms;
    Assumptions assumptions;
    bool operator==(const Key &) const = default;
  };
  /// A list that only grows at its front, so that calls read it with no lock.
  struct Variant {
    Key key;
    std::optional<Code> code;
    const Variant *next;
  };

  const Variant *find(const Key &key) const;
  llvm::Expected<const Variant *> compile(const Key &key);

  const Program &program;
  CpuTarget target;
  JitOptions options;
  std::atomic<const Variant *> variants = nullptr;
  Milliseconds compileTime{};
  /// They are set once, before `knowsIndexTest` is.
  std::optional<Program> indexTestProgram;
  std::unique_ptr<Jit> indexTest;
  std::atomic<bool> knowsIndexTest = false;
};

} // namespace pw

#endif // PW_LIB_DRIVER_JIT_H
