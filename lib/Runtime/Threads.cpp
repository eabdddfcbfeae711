// Persistent threads that share out a kernel's chunks.
//
// Each thread starts on the same share in every call, so its part of the data
// is still in its cache, and then steals from the others. The caller waits for
// chunks and never for threads, so one that is asleep or descheduled delays
// nothing.

#include "lib/Runtime/Threads.h"

#include "pw/abi.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <ctime>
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

constinit thread_local const Team *borrowedTeam = nullptr;

int64_t getNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

/// std::atomic's own wait would need the C++ library.
void futex(std::atomic<int> &word, int operation, int value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

/// A thread may have been told to flush subnormals or to round another way, as
/// by a library built with -ffast-math. Kernels must not.
class DefaultArithmetic {
public:
  DefaultArithmetic() {
    if ((saved & modes) != usual)
      write((saved & ~modes) | usual);
  }
  ~DefaultArithmetic() {
    if ((saved & modes) != usual)
      write(saved);
  }
  DefaultArithmetic(const DefaultArithmetic &) = delete;

private:
#if defined(__x86_64__)
  static constexpr uint64_t modes = 0xFFC0, usual = 0x1F80;
  static void write(uint64_t word) { __builtin_ia32_ldmxcsr(word); }
  uint64_t saved = __builtin_ia32_stmxcsr();
#else
  static constexpr uint64_t modes = 0x3C89F00, usual = 0;
  static void write(uint64_t word) { __builtin_arm_wsr64("fpcr", word); }
  uint64_t saved = __builtin_arm_rsr64("fpcr");
#endif
};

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
  bool run(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
           int64_t threads) {
    if (isBusy.exchange(true, std::memory_order_acquire))
      return false;
    const Team *team = isForked ? nullptr : borrowedTeam;
    if (!team)
      start(threads);
    job = {kernel, captures, chunks, chunks / maxUnits + 1};
    int64_t units = (chunks + job.chunksPerUnit - 1) / job.chunksPerUnit;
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
    auto join = [](void *borrowed) {
      get().work(static_cast<Team *>(borrowed)->getThreadNumber(), true);
    };
    if (team)
      team->fork(join, const_cast<Team *>(team), static_cast<unsigned>(threads),
                 0);
    else
      work(0, false);
    for (unsigned spins = 1; unfinished.load(std::memory_order_acquire);
         ++spins)
      relax(spins);
    isBusy.store(false, std::memory_order_release);
    return true;
  }

private:
  /// If a thread cannot be started, the others steal its share.
  void start(int64_t threads) {
    for (; started < threads; ++started) {
      pthread_t thread{};
      auto serve = [](void *number) -> void * {
        get().serve(std::bit_cast<int64_t>(number));
      };
      if (pthread_create(&thread, nullptr, serve,
                         std::bit_cast<void *>(started)) == 0)
        pthread_detach(thread);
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
    job.kernel(job.captures, first * job.chunksPerUnit,
               std::min((first + count) * job.chunksPerUnit, job.chunks), self);
    return count;
  }

  struct {
    pwrt_kernel kernel;
    const int64_t *captures;
    int64_t chunks, chunksPerUnit;
  } job{};
  int64_t started = 1, cores = getDefaultThreads();
  bool isForked = false;
  std::atomic<bool> isBusy = false;
  alignas(2 * PW_ALIGNMENT) std::atomic<int64_t> unfinished = 0;
  std::array<Worker, maxThreads> workers;
};

} // namespace

const Team *borrowThreads(const Team *team) {
  return std::exchange(borrowedTeam, team);
}

int64_t getDefaultThreads() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : 1;
}

} // namespace pw::runtime

void pwrt_parallel(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                   int64_t work, int64_t threads) {
  using namespace pw::runtime;
  threads = std::min({threads, chunks, work / minWorkPerThread, maxThreads});
  if (threads > 1 && Pool::get().run(kernel, captures, chunks, threads))
    return;
  DefaultArithmetic arithmetic;
  kernel(captures, 0, chunks, 0);
  if (work > minWorkPerThread)
    drainStores();
}
