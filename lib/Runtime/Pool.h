// Persistent threads that share out the chunks of any number of callers.

#ifndef PW_LIB_RUNTIME_POOL_H
#define PW_LIB_RUNTIME_POOL_H

#include "lib/Runtime/Job.h"
#include "lib/Runtime/Threads.h"

namespace pw::runtime {

/// Runs the job on `threads` threads, of which the caller is one. The others
/// are those of `team`, or else are among the pool's first `limit` - 1 workers.
/// False, with nothing run, if too many other jobs are running.
bool runOnPool(const Job &job, int64_t threads, int64_t limit,
               const Team *team);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_POOL_H
