// Persistent threads that share out a kernel's chunks.
//
// Each thread starts on the same share in every call, so its part of the data
// is still in its cache, and then steals from the others. The caller waits for
// chunks and never for threads, so one that is asleep or descheduled delays
// nothing.

#include "lib/Runtime/Threads.h"
#include "lib/Runtime/Arithmetic.h"

#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/Machine.h"
#include "lib/Runtime/System.h"
#include "pw/abi.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <linux/futex.h>
#include <new>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

namespace pw::runtime {
namespace {

/// A thread that would get fewer cycles than this is not worth the hand-off.
constexpr int64_t minWorkPerThread = 6000;
constexpr int64_t spinNanoseconds = 200'000;
constexpr unsigned spinsPerYield = 512;
/// The cycles between two chances to interrupt. The estimate of the work may be
/// a hundred times too low.
constexpr int64_t maxWorkPerSlice = 4'000'000;

constinit thread_local const Team *borrowedTeam = nullptr;

/// std::atomic's own wait would need the C++ library.
void futex(std::atomic<int> &word, int operation, int value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

void relax(unsigned spins) {
  if (spins % spinsPerYield == 0)
    sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Linux may start or wake a thread on the core of the one that woke it, and
/// leave the two there for many milliseconds. This moves it off without pinning
/// it.
void leaveCore(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/// Makes streaming stores visible to other threads.
void drainStores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

struct Job {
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

/// Units of work that are left. The number of threads is part of the same word,
/// and so is whether they are borrowed. So a thread that is late from one job
/// cannot join the next one uninvited.
struct Share {
  uint64_t begin : 24, end : 24, threads : 15, isBorrowed : 1;
};
constexpr int64_t maxUnits = (1 << 24) - 1;

struct alignas(2 * PW_ALIGNMENT) Worker {
  std::atomic<Share> share{};
  /// Counts the jobs that the worker was invited to.
  std::atomic<int> invitations = 0;
  std::atomic<bool> isAsleep = false;
  /// The caller's core, if there are enough for each thread to have its own.
  std::atomic<int> takenCore = -1;
};

class Pool {
public:
  static Pool &get() {
    alignas(Pool) static std::byte storage[sizeof(Pool)];
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
      new (storage) Pool;
      // A child process has none of the threads, and OpenMP would wait for its
      // own.
      pthread_atfork(nullptr, nullptr,
                     [] { (new (storage) Pool)->isForked = true; });
    });
    return *std::launder(reinterpret_cast<Pool *>(storage));
  }

  /// False if another caller has the threads.
  bool run(const Job &next, int64_t threads) {
    if (isBusy.exchange(true, std::memory_order_acquire))
      return false;
    const Team *team = isForked ? nullptr : borrowedTeam;
    if (!team)
      start(threads);
    job = next;
    chunksPerUnit = job.chunks / maxUnits + 1;
    int64_t units = (job.chunks + chunksPerUnit - 1) / chunksPerUnit;
    unfinished.store(units, std::memory_order_relaxed);
    int core = threads <= cores ? sched_getcpu() : -1;
    for (int64_t i = 0; i < threads; ++i) {
      auto bound = [&](int64_t n) {
        return static_cast<uint64_t>(units * n / threads);
      };
      workers[i].share.store({bound(i), bound(i + 1),
                              static_cast<uint64_t>(threads), team != nullptr},
                             std::memory_order_release);
      if (i == 0 || team)
        continue;
      workers[i].takenCore.store(core, std::memory_order_relaxed);
      workers[i].invitations.fetch_add(1);
      if (workers[i].isAsleep.load())
        futex(workers[i].invitations, FUTEX_WAKE_PRIVATE, 1);
    }
    // libgomp ends the threads that a smaller team leaves over, and starts them
    // again for the next. So take the usual team, though some find no work.
    auto join = [](void *borrowed) {
      get().join(static_cast<Team *>(borrowed)->getThreadNumber(), true);
    };
    if (team)
      team->fork(join, const_cast<Team *>(team), 0, 0);
    else
      this->join(0, false);
    isBusy.store(false, std::memory_order_release);
    return true;
  }

private:
  /// If a thread cannot be started, the others steal its share.
  void start(int64_t threads) {
    for (; started < threads; ++started) {
      auto serve = [](void *number) -> void * {
        get().serve(std::bit_cast<int64_t>(number));
      };
      startThread(serve, std::bit_cast<void *>(started));
    }
  }

  [[noreturn]] void serve(int64_t self) {
    Worker &worker = workers[self];
    for (int seen = 0;;) {
      int64_t deadline = getNanoseconds() + spinNanoseconds;
      for (unsigned spins = 1;
           worker.invitations.load(std::memory_order_acquire) == seen;
           ++spins) {
        relax(spins);
        if (spins % spinsPerYield || getNanoseconds() < deadline)
          continue;
        worker.isAsleep.store(true);
        futex(worker.invitations, FUTEX_WAIT_PRIVATE, seen);
        worker.isAsleep.store(false);
      }
      seen = worker.invitations.load();
      if (int core = sched_getcpu();
          core == worker.takenCore.load(std::memory_order_relaxed))
        leaveCore(core);
      work(self, false);
    }
  }

  /// Thread 0 is the caller, which alone can notice an interruption. So it
  /// waits here, and not in the barrier of a borrowed team.
  void join(int64_t self, bool isBorrowed) {
    if (self < maxThreads)
      work(self, isBorrowed);
    for (unsigned spins = 1;
         self == 0 && unfinished.load(std::memory_order_acquire); ++spins) {
      relax(spins);
      if (spins % spinsPerYield == 0)
        isInterrupted();
    }
  }

  void work(int64_t self, bool isBorrowed) {
    DefaultArithmetic arithmetic;
    auto threads = static_cast<int64_t>(
        workers[self].share.load(std::memory_order_relaxed).threads);
    for (int64_t distance = 0; distance < threads; ++distance) {
      std::atomic<Share> &share = workers[(self + distance) % threads].share;
      int64_t done = 0;
      while (int64_t count =
                 claimAndRun(share, self, isBorrowed, distance == 0))
        done += count;
      if (done) {
        drainStores();
        unfinished.fetch_sub(done, std::memory_order_release);
      }
    }
  }

  /// The owner takes from the front, and thieves from the back. Returns the
  /// units run.
  int64_t claimAndRun(std::atomic<Share> &share, int64_t self, bool isBorrowed,
                      bool isOwner) {
    Share old = share.load(std::memory_order_relaxed), left{};
    int64_t count = 0;
    do {
      if (old.begin == old.end || self >= static_cast<int64_t>(old.threads) ||
          old.isBorrowed != isBorrowed)
        return 0;
      count =
          std::max<int64_t>(static_cast<int64_t>(old.end - old.begin) / 4, 1);
      left = old;
      if (isOwner)
        left.begin += count;
      else
        left.end -= count;
    } while (!share.compare_exchange_weak(old, left, std::memory_order_acquire,
                                          std::memory_order_relaxed));
    // The job cannot end before these units do, so it is safe to read.
    auto first = static_cast<int64_t>(isOwner ? old.begin : left.end);
    job.run(first * chunksPerUnit,
            std::min((first + count) * chunksPerUnit, job.chunks), self);
    return count;
  }

  Job job{};
  int64_t chunksPerUnit = 1, started = 1, cores = countAllowedCores();
  bool isForked = false;
  std::atomic<bool> isBusy = false;
  alignas(2 * PW_ALIGNMENT) std::atomic<int64_t> unfinished = 0;
  std::array<Worker, maxThreads> workers;
};

} // namespace

const Team *borrowThreads(const Team *team) {
  return std::exchange(borrowedTeam, team);
}

int64_t getDefaultThreads() { return std::min(countUsableCores(), maxThreads); }

} // namespace pw::runtime

void pwrt_parallel(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                   int64_t work, int64_t threads) {
  using namespace pw::runtime;
  Job job{kernel, captures, chunks, work, InterruptScope::getCurrent()};
  if (job.scope && job.scope->poll())
    return;
  threads = std::min({threads, chunks, work / minWorkPerThread, maxThreads});
  if (threads > 1 && Pool::get().run(job, threads))
    return;
  DefaultArithmetic arithmetic;
  job.run(0, chunks, 0);
  if (work > minWorkPerThread)
    drainStores();
}
