// Decides how many threads a kernel gets, and whose.

#include "lib/Runtime/Threads.h"

#include "lib/Runtime/Arithmetic.h"
#include "lib/Runtime/Cores.h"
#include "lib/Runtime/Pool.h"

#include <algorithm>
#include <utility>

namespace pw::runtime {
namespace {

/// A thread that would get fewer cycles than this is not worth the hand-off.
constexpr int64_t minWorkPerThread = 6000;
/// The same for a thread beyond the number of cores, which must be woken and
/// switched to, and whose scratch memory is in no cache.
constexpr int64_t minWorkPerSurplusThread = 8'000'000;

constinit thread_local const Team *borrowedTeam = nullptr;
constinit thread_local JobRunner *currentRunner = nullptr;

/// For a job that can use `useful` threads. False if it is left to the caller.
bool share(const Job &job, int64_t useful, int64_t limit) {
  if (JobRunner *runner = currentRunner) {
    runner->run(*runner, job);
    return true;
  }
  refreshCores();
  if (limit < 2)
    return false;
  // In a child process, OpenMP would wait for threads that only the parent has.
  const Team *team = isForked() ? nullptr : borrowedTeam;
  limit = std::min(
      {limit, maxThreads,
       std::max(countAllowedCores(), job.work / minWorkPerSurplusThread)});
  return limit > 1 && runOnPool(job, std::min(useful, limit), limit, team);
}

} // namespace

const Team *borrowThreads(const Team *team) {
  return std::exchange(borrowedTeam, team);
}

JobRunner *setJobRunner(JobRunner *runner) {
  return std::exchange(currentRunner, runner);
}

JobRunner *getJobRunner() { return currentRunner; }

int64_t countUsefulThreads(const Job &job) {
  return std::min(job.chunks, job.work / minWorkPerThread);
}

int64_t getDefaultThreads() { return std::min(countWantedCores(), maxThreads); }

} // namespace pw::runtime

void pwrt_parallel(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                   int64_t work, int64_t threads) {
  using namespace pw::runtime;
  Job job{kernel, captures, chunks, work, InterruptScope::getCurrent()};
  if (job.scope && job.scope->poll())
    return;
  int64_t useful = countUsefulThreads(job);
  if (useful > 1 && share(job, useful, threads))
    return;
  DefaultArithmetic arithmetic;
  job.run(0, chunks, 0);
  if (work > minWorkPerThread)
    drainStores();
}
