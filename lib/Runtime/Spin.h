// What a thread does in each round of a busy wait.

#ifndef PW_LIB_RUNTIME_SPIN_H
#define PW_LIB_RUNTIME_SPIN_H

#include <sched.h>

namespace pw::runtime {

constexpr unsigned spinsPerYield = 512;

/// Now and then it lets another thread have the core.
inline void relax(unsigned spins) {
  if (spins % spinsPerYield == 0)
    sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_SPIN_H
