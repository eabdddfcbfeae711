// Clocks, threads and signals, without the C++ library.

#ifndef PW_LIB_RUNTIME_SYSTEM_H
#define PW_LIB_RUNTIME_SYSTEM_H

#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <pthread.h>

namespace pw::runtime {

inline int64_t getNanoseconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

/// For a scope, keeps from this thread the signals that ask a process to end.
class DeferredSignals {
public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM})
      sigaddset(&deferred, number);
    pthread_sigmask(SIG_BLOCK, &deferred, &before);
  }
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  DeferredSignals(const DeferredSignals &) = delete;

private:
  sigset_t before{};
};

/// Starts a detached thread, which leaves those signals to the host's threads.
inline bool startThread(void *(*run)(void *), void *data) {
  DeferredSignals inherited;
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, run, data) != 0)
    return false;
  pthread_detach(thread);
  return true;
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_SYSTEM_H
