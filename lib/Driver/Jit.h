// Runs a program on this machine, and compiles it when a call needs new code.

#ifndef PW_LIB_DRIVER_JIT_H
#define PW_LIB_DRIVER_JIT_H

#include "lib/Driver/Callable.h"
#include "lib/Driver/Compile.h"

#include <atomic>
#include <chrono>
#include <mutex>

namespace pw {

struct JitOptions {
  bool fastMath = false;
  bool usesCache = true;
  /// Whether code may assume some of the inputs' sizes.
  bool specializes = true;
};

/// Programs from one source share a context, so threads take turns to compile
/// or copy them. `fork` waits for its turn too.
[[nodiscard]] std::unique_lock<std::mutex> lockCompiler();

/// Finishes the compilation, and loads the code into this process.
llvm::Expected<Code> load(Compilation &compilation, bool usesCache);

class Jit : public Callable {
public:
  /// The program must outlive it.
  Jit(const Program &program, CpuTarget target, JitOptions options);
  ~Jit() override;

  llvm::Expected<const Code *> getCode(llvm::ArrayRef<View> inputs,
                                       Backend backend, int attempt) override;

  using Milliseconds = std::chrono::duration<double, std::milli>;
  Milliseconds getCompileTime() const;

private:
  struct Key {
    Backend backend;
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
};

} // namespace pw

#endif // PW_LIB_DRIVER_JIT_H
