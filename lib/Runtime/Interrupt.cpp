#include "lib/Runtime/Interrupt.h"

#include "lib/Runtime/System.h"
#include "pw/abi.h"

#include <utility>

namespace pw::runtime {
namespace {

/// A check may wait 5 ms for Python's lock, so more would slow the call.
constexpr int64_t checkNanoseconds = 50'000'000;

constinit thread_local InterruptScope *current = nullptr;

} // namespace

InterruptScope::InterruptScope(Check check, void *data)
    : check(check), data(data), outer(setCurrent(this)) {}

InterruptScope::~InterruptScope() { setCurrent(outer); }

InterruptScope *InterruptScope::getCurrent() { return current; }

InterruptScope *InterruptScope::setCurrent(InterruptScope *scope) {
  return std::exchange(current, scope);
}

bool InterruptScope::poll() {
  if (isRaised() || !pthread_equal(owner, pthread_self()))
    return isRaised();
  int64_t now = getNanoseconds(CLOCK_MONOTONIC_COARSE);
  if (now < nextCheck)
    return false;
  // The first poll only starts the clock, so a short call never checks.
  if (std::exchange(nextCheck, now + checkNanoseconds)) {
    InterruptScope *suspended = setCurrent(nullptr);
    raised.store(check(data), std::memory_order_relaxed);
    setCurrent(suspended);
  }
  return isRaised();
}

bool isInterrupted() { return current && current->poll(); }

} // namespace pw::runtime

int64_t pwrt_interrupted(void) { return pw::runtime::isInterrupted(); }
