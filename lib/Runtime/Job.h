// One run of a kernel's chunks.

#ifndef PW_LIB_RUNTIME_JOB_H
#define PW_LIB_RUNTIME_JOB_H

#include "lib/Runtime/Interrupt.h"
#include "pw/abi.h"

#include <algorithm>

namespace pw::runtime {

struct Job {
  /// The cycles between two chances to interrupt. The estimate of the work may
  /// be a hundred times too low.
  static constexpr int64_t maxWorkPerSlice = 4'000'000;

  pwrt_kernel kernel;
  const int64_t *captures;
  int64_t chunks, work;
  InterruptScope *scope;

  /// Runs the chunks, or some of them if the call is interrupted.
  void run(int64_t begin, int64_t end, int64_t thread) const {
    if (!scope)
      return kernel(captures, begin, end, thread);
    InterruptScope *own = InterruptScope::setCurrent(scope);
    if (work <= maxWorkPerSlice) {
      kernel(captures, begin, end, thread);
    } else {
      int64_t step = std::max<int64_t>(chunks / (work / maxWorkPerSlice), 1);
      for (; begin < end && !scope->poll(); begin += step)
        kernel(captures, begin, std::min(begin + step, end), thread);
    }
    InterruptScope::setCurrent(own);
  }
};

/// Makes streaming stores visible to other threads.
inline void drainStores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_JOB_H
