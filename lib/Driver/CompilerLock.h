// Programs from one source share a context, so threads take turns to compile,
// copy or destroy them. `fork` waits for its turn too.

#ifndef PW_LIB_DRIVER_COMPILERLOCK_H
#define PW_LIB_DRIVER_COMPILERLOCK_H

#include "lib/IO/Status.h"
#include "llvm/ADT/FunctionExtras.h"

#include <memory>
#include <mutex>
#include <optional>

namespace pw {

[[nodiscard]] std::unique_lock<std::mutex> lockCompiler();

namespace detail {
/// A task may write to its caller's stack only after `isAwaited` gave true.
using CompilerTask =
    llvm::unique_function<void(llvm::function_ref<bool()> isAwaited)>;
void runCompilerTask(CompilerTask task);
} // namespace detail

/// Runs `work`, which returns an Expected, with the lock.
///
/// One pass of LLVM can take seconds, and cannot be stopped. So in an
/// InterruptScope `work` runs on another thread, and an interrupted caller
/// returns at once, while `work` goes on to the end of its pass. It must
/// therefore own what it uses, or use what is destroyed only with the lock.
template <typename Work>
auto runInCompiler(Work work) -> decltype(work()) {
  std::optional<decltype(work())> delivered;
  detail::runCompilerTask([&delivered, work = std::move(work)](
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

/// Destroys `object` with the lock: now, or else after the running compile.
void destroyInCompiler(std::shared_ptr<void> object);

} // namespace pw

#endif // PW_LIB_DRIVER_COMPILERLOCK_H
