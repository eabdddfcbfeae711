// Programs from one source share an MLIR context, so threads take turns to
// compile, copy or destroy them. Programs from different sources compile at
// the same time.

#ifndef PW_LIB_DRIVER_COMPILERLOCK_H
#define PW_LIB_DRIVER_COMPILERLOCK_H

#include "lib/Driver/Forks.h"
#include "lib/IO/Status.h"
#include "llvm/ADT/FunctionExtras.h"

#include <memory>
#include <optional>

namespace pw {

/// A handle: copies are the same lock.
class CompilerLock {
  struct State;

public:
  CompilerLock();

  /// Holds the lock for a scope, and makes `fork` wait.
  class Guard {
  public:
    explicit Guard(const CompilerLock &lock);
    ~Guard();

  private:
    DeferredForks deferred;
    std::shared_ptr<State> state;
  };

  /// Destroys `object` with the lock: now, or else after the running compile.
  void destroy(std::shared_ptr<void> object) const;

private:
  std::shared_ptr<State> state;
};

namespace detail {
/// A task may write to its caller's stack only after `isAwaited` gave true.
using CompilerTask =
    llvm::unique_function<void(llvm::function_ref<bool()> isAwaited)>;
void runCompilerTask(const CompilerLock &lock, CompilerTask task);
} // namespace detail

/// Runs `work`, which returns an Expected, with the lock.
///
/// One pass of LLVM can take seconds, and cannot be stopped. So in an
/// InterruptScope `work` runs on another thread, and an interrupted caller
/// returns at once, while `work` goes on to the end of its pass. It must
/// therefore own what it uses, or use what is destroyed only with the lock.
template <typename Work>
auto runInCompiler(const CompilerLock &lock, Work work) -> decltype(work()) {
  std::optional<decltype(work())> delivered;
  detail::runCompilerTask(lock,
                          [&delivered, work = std::move(work)](
                              llvm::function_ref<bool()> isAwaited) mutable {
                            auto result = work();
                            if (isAwaited())
                              delivered.emplace(std::move(result));
                            else
                              consumeError(result.takeError());
                          });
  if (!delivered)
    return makeInterruptedError();
  return std::move(*delivered);
}

} // namespace pw

#endif // PW_LIB_DRIVER_COMPILERLOCK_H
