#include "lib/Driver/Forks.h"

#include <pthread.h>

namespace pw {
namespace {

/// Writers go first, or compiles that overlap would hold off a fork for ever.
constexpr pthread_rwlock_t unlocked =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = unlocked;
thread_local int depth = 0;

void close() { pthread_rwlock_wrlock(&gate); }
void open() { pthread_rwlock_unlock(&gate); }

} // namespace

DeferredForks::DeferredForks() {
  // Unlike a static's guard, pthread_once survives a fork on another thread.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once,
               [] { pthread_atfork(close, open, [] { gate = unlocked; }); });
  if (!depth++)
    pthread_rwlock_rdlock(&gate);
}

DeferredForks::~DeferredForks() {
  if (!--depth)
    open();
}

void DeferredForks::waitForAll() {
  close();
  open();
}

} // namespace pw
