// Lets a caller stop a long call or compile, as Python does on Ctrl-C.

#ifndef PW_LIB_RUNTIME_INTERRUPT_H
#define PW_LIB_RUNTIME_INTERRUPT_H

#include <atomic>
#include <cstdint>
#include <pthread.h>

namespace pw::runtime {

/// While one exists, the work that its thread starts asks `check` about every
/// 50 ms whether to stop, and then fails with Status::Interrupted. Only that
/// thread runs `check`, and with no lock held, so it may call pw again.
class InterruptScope {
public:
  using Check = bool (*)(void *data);

  explicit InterruptScope(Check check, void *data = nullptr);
  ~InterruptScope();
  InterruptScope(const InterruptScope &) = delete;

  /// The scope of this thread's work, or null.
  static InterruptScope *getCurrent();
  /// For a thread that works for another. Returns the scope before.
  static InterruptScope *setCurrent(InterruptScope *scope);

  /// Whether to stop. Any thread may ask, and a yes is final.
  bool poll();
  /// The same, without running `check`.
  bool isRaised() const { return raised.load(std::memory_order_relaxed); }

private:
  Check check;
  void *data;
  InterruptScope *outer;
  pthread_t owner = pthread_self();
  int64_t nextCheck = 0;
  std::atomic<bool> raised = false;
};

/// Polls the current scope, if there is one.
bool isInterrupted();

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_INTERRUPT_H
