// One run of a kernel's chunks.

#ifndef PW_LIB_RUNTIME_JOB_H
#define PW_LIB_RUNTIME_JOB_H

#include "lib/Runtime/Interrupt.h"
#include "pw/abi.h"

namespace pw::runtime {

struct Job {
  pwrt_kernel kernel;
  const int64_t *captures;
  int64_t chunks, work;
  InterruptScope *scope;

  /// Runs the chunks, or some of them if the call is interrupted.
  void run(int64_t begin, int64_t end, int64_t thread) const {
    if (scope)
      runInScope(begin, end, thread);
    else
      kernel(captures, begin, end, thread);
  }
  void runInScope(int64_t begin, int64_t end, int64_t thread) const;
};

/// Makes streaming stores visible to other threads.
inline void drainStores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_JOB_H
