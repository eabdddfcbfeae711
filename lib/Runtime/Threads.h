// The threads behind pwrt_parallel.

#ifndef PW_LIB_RUNTIME_THREADS_H
#define PW_LIB_RUNTIME_THREADS_H

#include <cstdint>

namespace pw::runtime {

constexpr int64_t maxThreads = 256;

/// What `countWantedCores` gives, up to `maxThreads`. It is cheap enough for
/// every call to ask.
int64_t getDefaultThreads();

/// The threads of an OpenMP library: GOMP_parallel and omp_get_thread_num.
struct Team {
  void (*fork)(void (*work)(void *), void *data, unsigned threads,
               unsigned flags);
  int (*getThreadNumber)();
};

/// Makes this thread's calls run on `team`, or on pw's own threads if null. Two
/// sets of threads that spin after their work would fight for the cores.
/// A call gets no more threads than the team has. Returns the team before.
const Team *borrowThreads(const Team *team);

struct Job;
struct JobRunner {
  void (*run)(JobRunner &self, const Job &job);
  /// Called where a chunk of an ordered job begins or ends its turn.
  void (*noteTurn)(JobRunner &self, int64_t section, bool begins);
};

/// Hands `runner` each of this thread's jobs that is large enough to share, in
/// place of any threads. Returns the runner before.
JobRunner *setJobRunner(JobRunner *runner);
JobRunner *getJobRunner();

/// How many threads would each get enough of the job to repay the hand-off.
int64_t countUsefulThreads(const Job &job);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_THREADS_H
