// Runs a kernel whose chunks take turns in some sections of their code.
//
// The pool gives out chunks in any order, so a chunk that waited for an earlier
// one could wait forever. Here the pool's chunks are only workers, and each
// worker takes the next chunk of the kernel from a counter. Every chunk that is
// waited for has then been started.

#include "lib/Runtime/Cores.h"
#include "lib/Runtime/Job.h"
#include "lib/Runtime/Spin.h"
#include "lib/Runtime/Threads.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

namespace pw::runtime {
namespace {

struct alignas(PW_ALIGNMENT) Counter {
  std::atomic<int64_t> value;
};

struct Queue {
  Job job;
  Counter started = {};
  /// For each section, the chunk whose turn it is.
  std::array<Counter, PW_MAX_SECTIONS> turns = {};
};

/// The ordered chunk that a thread is running. With neither a queue nor a
/// runner, the chunks run one after the other and need not wait.
struct Current {
  Queue *queue = nullptr;
  int64_t chunk = 0;
  JobRunner *runner = nullptr;
};
constinit thread_local Current current;

void runWorker(const int64_t *captures, int64_t, int64_t, int64_t thread) {
  Queue &queue = *std::bit_cast<Queue *>(*captures);
  while (!isInterrupted()) {
    int64_t chunk = queue.started.value.fetch_add(1, std::memory_order_relaxed);
    if (chunk >= queue.job.chunks)
      return;
    current = {&queue, chunk};
    queue.job.kernel(queue.job.captures, chunk, chunk + 1, thread);
  }
}

/// With more threads than cores, a worker would often wait for the turn of one
/// that is not running. So the share counts only threads that have a core.
int64_t countWorkers(int64_t useful, int64_t share, int64_t threads) {
  int64_t workers = std::min(useful, share);
  if (workers < 2)
    return 1;
  refreshCores();
  return std::min(
      workers,
      (std::min(share, threads) * countAllowedCores() - 1) / threads + 1);
}

void runOnWorkers(const Job &job, int64_t workers, int64_t threads,
                  bool hasAllThreads) {
  Queue queue{job};
  auto address = std::bit_cast<int64_t>(&queue);
  // OpenMP's threads may be busy with a kernel around this one.
  const Team *team = borrowThreads(nullptr);
  borrowThreads(hasAllThreads ? team : nullptr);
  pwrt_parallel(runWorker, &address, workers, job.work, threads);
  borrowThreads(team);
}

} // namespace
} // namespace pw::runtime

using namespace pw::runtime;

void pwrt_ordered(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                  int64_t work, int64_t threads, int64_t share) {
  Job job{kernel, captures, chunks, work, InterruptScope::getCurrent()};
  int64_t useful = countUsefulThreads(job);
  JobRunner *runner = useful > 1 ? getJobRunner() : nullptr;
  Current outer = std::exchange(current, {.runner = runner});
  int64_t workers = countWorkers(useful, share, threads);
  if (runner)
    runner->run(*runner, job);
  else if (workers > 1)
    runOnWorkers(job, workers, threads, share >= threads);
  else
    job.run(0, chunks, 0);
  current = outer;
}

void pwrt_begin_turn(int64_t section) {
  auto [queue, chunk, runner] = current;
  if (runner)
    runner->noteTurn(*runner, section, true);
  if (!queue)
    return;
  const std::atomic<int64_t> &turn = queue->turns[section].value;
  // After an interruption, the chunk before may never end its turn. The results
  // are then thrown away.
  for (unsigned spins = 1; turn.load(std::memory_order_acquire) != chunk &&
                           (spins % spinsPerYield || !isInterrupted());
       ++spins)
    relax(spins);
}

void pwrt_end_turn(int64_t section) {
  auto [queue, chunk, runner] = current;
  if (runner)
    runner->noteTurn(*runner, section, false);
  if (queue)
    queue->turns[section].value.store(chunk + 1, std::memory_order_release);
}
