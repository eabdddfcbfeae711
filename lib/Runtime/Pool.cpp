// A caller takes a free *slot* for its job, and gives each thread a *share*: a
// range of neighbouring chunks. A thread has the same share in every call, so
// its part of the data is still in its cache. It takes a quarter of what is
// left at a time, and then steals from the others. A bit mask says which shares
// still have chunks, so no thread searches through empty ones.
//
// The caller invites four workers, and each of those invites four more, so the
// time to wake all is logarithmic. A worker that has several invitations serves
// one job after the other. The caller waits for chunks and never for threads,
// so a worker that is asleep, descheduled or in another job delays nothing. For
// the same reason, a chunk may start a job of its own.

#include "lib/Runtime/Pool.h"

#include "lib/Runtime/Arithmetic.h"
#include "lib/Runtime/Cores.h"
#include "lib/Runtime/Lock.h"
#include "lib/Runtime/Spin.h"
#include "lib/Runtime/System.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <linux/futex.h>
#include <new>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace pw::runtime {
namespace {

using enum std::memory_order;

constexpr int maxSlots = 30;
constexpr int64_t fanOut = 4;
/// To look at so few shares costs less than to mark the empty ones.
constexpr uint64_t maxThreadsToSearch = 4;
constexpr int64_t spinNanoseconds = 200'000;
/// Processors fetch cache lines in pairs.
constexpr size_t linePairBytes = size_t{2} * PW_ALIGNMENT;

/// std::atomic's own wait would need the C++ library.
void sleepWhile(std::atomic<uint32_t> &word, uint32_t value,
                const timespec *longest = nullptr) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, longest, nullptr, 0);
}

void wake(std::atomic<uint32_t> &word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

/// A thread that takes chunks. The caller is number 0 in its own job.
struct Member {
  int64_t number;
  bool isBorrowed;
};

/// The units of work that are left, each of one chunk or more. The same word
/// says who may take them, so that a thread which is late from one job cannot
/// join the next one uninvited.
struct Share {
  uint64_t begin : 23, end : 23;
  /// The job's thread 1 is worker `skipped` + 1.
  uint64_t threads : 9, skipped : 8, isBorrowed : 1;

  /// The number that the kernel knows a member by, or -1 if it has no part.
  int64_t getThread(Member member) const {
    if (!member.number)
      return 0;
    int64_t thread = member.number - static_cast<int64_t>(skipped);
    bool hasPart = thread > 0 && thread < static_cast<int64_t>(threads) &&
                   isBorrowed == member.isBorrowed;
    return hasPart ? thread : -1;
  }
};
constexpr int64_t maxUnits = (1 << 23) - 1;
/// Fewer cycles are not worth taking by themselves. Every thread has more work
/// than this, so each gets a unit.
constexpr int64_t minWorkPerUnit = 500;

struct alignas(linePairBytes) Worker {
  static constexpr uint32_t isIdle = 1U << maxSlots, isAsleep = isIdle << 1,
                            invitations = isIdle - 1;
  /// Those two flags, and a bit for each slot that the worker is invited to.
  std::atomic<uint32_t> state;
  /// The caller's core, if there are enough for each thread to have its own.
  std::atomic<int> takenCore;
  /// One for each slot.
  std::array<std::atomic<Share>, maxSlots> shares;
};

struct Slot {
  static constexpr uint32_t isCallerAsleep = 1U << 31;
  static constexpr int64_t maskWords = maxThreads / 64;

  alignas(linePairBytes) Job job;
  int64_t chunksPerUnit;
  alignas(linePairBytes) std::atomic<Share> callersShare;
  /// The units that have not run to their end, and that flag.
  alignas(linePairBytes) std::atomic<uint32_t> unfinished;
  /// A bit for each member whose share may not be empty.
  alignas(linePairBytes) std::array<std::atomic<uint64_t>, maskWords> nonEmpty;

  /// The first such member from `first` on, or maxThreads.
  int64_t findNonEmpty(int64_t first) const {
    for (; first < maxThreads; first = (first | 63) + 1)
      if (uint64_t bits = nonEmpty[first / 64].load(relaxed) >> first % 64)
        return first + std::countr_zero(bits);
    return maxThreads;
  }
};

class Pool {
public:
  static Pool &get() {
    alignas(Pool) static std::byte storage[sizeof(Pool)];
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
      new (storage) Pool;
      // A child process has none of the threads.
      pthread_atfork(nullptr, nullptr, [] { new (storage) Pool; });
    });
    return *std::launder(reinterpret_cast<Pool *>(storage));
  }

  bool run(const Job &job, int64_t threads, int64_t limit, const Team *team) {
    uint64_t before = callers.load(relaxed), own = 0;
    int slot = 0;
    do {
      slot = std::countr_one(before);
      if (slot >= maxSlots)
        return false;
      own = uint64_t{1} << slot | static_cast<uint64_t>(threads - 1) << 32;
    } while (!callers.compare_exchange_weak(before, before + own, acquire));

    // Jobs that leave room for each other get different workers.
    int64_t skipped =
        team ? 0
             : std::min(static_cast<int64_t>(before >> 32), limit - threads);
    if (!team && started.load(relaxed) < skipped + threads)
      start(skipped + threads);
    bool hasRoom = threads <= countAllowedCores();
    int core = hasRoom ? sched_getcpu() : -1;
    Share share = publish(slot, job, threads, skipped, team);
    if (team) {
      runOnTeam(slot, *team);
    } else {
      inviteChildren(slot, share, 0, core);
      work(slot, {0, false});
      waitForChunks(slots[slot], hasRoom);
    }
    callers.fetch_sub(own, release);
    return true;
  }

private:
  std::atomic<Share> &getShare(int slot, int64_t member) {
    return member ? workers[member].shares[slot] : slots[slot].callersShare;
  }

  /// If a thread cannot be started, the others steal its share.
  void start(int64_t threads) {
    auto serve = [](void *number) -> void * {
      get().serve(std::bit_cast<int64_t>(number));
    };
    for (Lock lock(starting); started < threads; ++started)
      startThread(serve, std::bit_cast<void *>(started.load()));
  }

  /// Returns one of the shares.
  Share publish(int slot, const Job &job, int64_t threads, int64_t skipped,
                bool isBorrowed) {
    Slot &own = slots[slot];
    own.job = job;
    own.chunksPerUnit = std::max((job.chunks - 1) / maxUnits + 1,
                                 job.chunks / (job.work / minWorkPerUnit));
    int64_t units = (job.chunks - 1) / own.chunksPerUnit + 1;
    own.unfinished.store(units, relaxed);
    auto getMember = [&](int64_t thread) {
      return thread ? skipped + thread : 0;
    };
    std::array<uint64_t, Slot::maskWords> mask{};
    for (int64_t thread = 0; thread < threads; ++thread)
      mask[getMember(thread) / 64] |= uint64_t{1} << getMember(thread) % 64;
    // A mask that stays the same stays in every thread's cache.
    for (int64_t word = 0; word < Slot::maskWords; ++word)
      if (own.nonEmpty[word].load(relaxed) != mask[word])
        own.nonEmpty[word].store(mask[word], relaxed);

    Share share{0, 0, static_cast<uint64_t>(threads),
                static_cast<uint64_t>(skipped), isBorrowed};
    for (int64_t thread = 0; thread < threads; ++thread) {
      share.begin = share.end;
      share.end = units * (thread + 1) / threads;
      getShare(slot, getMember(thread)).store(share, release);
    }
    return share;
  }

  /// libgomp ends the threads that a smaller team leaves over, and starts them
  /// again for the next. So this takes the usual team, though some find no
  /// work.
  void runOnTeam(int slot, const Team &team) {
    struct Borrowed {
      int slot;
      const Team &team;
    } borrowed{slot, team};
    auto join = [](void *data) {
      auto [slot, team] = *static_cast<Borrowed *>(data);
      int64_t number = team.getThreadNumber();
      if (number < maxThreads)
        get().work(slot, {number, true});
      // Only the caller can notice an interruption, so it must not wait in the
      // team's barrier.
      if (!number)
        waitForChunks(get().slots[slot], true);
    };
    team.fork(join, &borrowed, 0, 0);
  }

  void inviteChildren(int slot, Share share, int64_t parent, int core) {
    int64_t end = std::min<int64_t>(fanOut * (parent + 1) + 1, share.threads);
    for (int64_t child = fanOut * parent + 1; child < end; ++child) {
      Worker &worker = workers[share.skipped + child];
      worker.takenCore.store(core, relaxed);
      // To use fetch_or's result would cost x86 a second cache miss.
      worker.state.fetch_or(1U << slot, release);
      uint32_t state = worker.state.load(relaxed) & ~(1U << slot);
      if (state & Worker::isAsleep)
        wake(worker.state);
      // A worker that is busy would pass the invitation on too late.
      if (!(state & Worker::isIdle) || (state & Worker::invitations))
        inviteChildren(slot, share, child, core);
    }
  }

  /// Returns the slots that the worker is invited to.
  static uint32_t waitForInvitations(Worker &worker, bool maySpin) {
    constexpr uint32_t sleeping = Worker::isIdle | Worker::isAsleep;
    worker.state.fetch_or(Worker::isIdle, relaxed);
    int64_t deadline = getNanoseconds() + spinNanoseconds;
    for (unsigned spins = 1;
         !(worker.state.load(relaxed) & Worker::invitations); ++spins) {
      if (maySpin) {
        relax(spins);
        maySpin = spins % spinsPerYield || getNanoseconds() < deadline;
      } else {
        worker.state.fetch_or(Worker::isAsleep, relaxed);
        sleepWhile(worker.state, sleeping);
      }
    }
    return worker.state.exchange(0, acquire) & Worker::invitations;
  }

  [[noreturn]] void serve(int64_t number) {
    Worker &worker = workers[number];
    Member self{number, false};
    for (int64_t coresVersion = 0;;) {
      adoptCores(coresVersion);
      // A worker without a core of its own would spin on another's.
      for (uint32_t invited =
               waitForInvitations(worker, number < countAllowedCores());
           invited; invited &= invited - 1) {
        int slot = std::countr_zero(invited);
        int core = worker.takenCore.load(relaxed);
        Share share = worker.shares[slot].load(relaxed);
        // Nobody is woken for a job whose chunks are all taken.
        if (int64_t thread = share.getThread(self);
            thread > 0 && (share.begin < share.end ||
                           slots[slot].findNonEmpty(0) < maxThreads))
          inviteChildren(slot, share, thread, core);
        if (core >= 0 && core == sched_getcpu())
          leaveCore(core);
        work(slot, self);
      }
    }
  }

  /// With too few cores, the caller leaves its own to those that it waits for.
  static void waitForChunks(Slot &slot, bool maySpin) {
    constexpr timespec betweenPolls{0, 10'000'000};
    for (unsigned spins = 1;
         slot.unfinished.load(acquire) & ~Slot::isCallerAsleep; ++spins) {
      if (maySpin || spins < spinsPerYield) {
        relax(spins);
        if (spins % spinsPerYield)
          continue;
      } else if (uint32_t left = slot.unfinished.fetch_or(Slot::isCallerAsleep);
                 left & ~Slot::isCallerAsleep) {
        sleepWhile(slot.unfinished, left | Slot::isCallerAsleep, &betweenPolls);
      }
      isInterrupted();
    }
  }

  /// Empties the member's own share, and then each that follows it, in a ring.
  void work(int slot, Member self) {
    DefaultArithmetic arithmetic;
    Slot &own = slots[slot];
    auto empty = [&](int64_t owner) {
      uint32_t done = 0;
      while (int64_t count = claimAndRun(slot, owner, self))
        done += count;
      if (!done)
        return;
      drainStores();
      if (own.unfinished.fetch_sub(done, release) ==
          (done | Slot::isCallerAsleep))
        wake(own.unfinished);
    };
    empty(self.number);
    for (int64_t owner = self.number;
         (owner = own.findNonEmpty(owner + 1)) < maxThreads;)
      empty(owner);
    for (int64_t owner = -1;
         (owner = own.findNonEmpty(owner + 1)) < self.number;)
      empty(owner);
  }

  /// The owner takes from the front, and thieves from the back. Returns the
  /// units run.
  int64_t claimAndRun(int slot, int64_t owner, Member self) {
    std::atomic<Share> &share = getShare(slot, owner);
    bool isOwner = owner == self.number;
    Share old = share.load(relaxed), left{};
    int64_t count = 0;
    do {
      if (old.begin == old.end || old.getThread(self) < 0)
        return 0;
      count =
          std::max<int64_t>(static_cast<int64_t>(old.end - old.begin) / 4, 1);
      left = old;
      if (isOwner)
        left.begin += count;
      else
        left.end -= count;
    } while (!share.compare_exchange_weak(old, left, acquire, relaxed));

    // The job cannot end before these units do, so the slot is still its own.
    Slot &own = slots[slot];
    if (left.begin == left.end && old.threads > maxThreadsToSearch)
      own.nonEmpty[owner / 64].fetch_and(~(uint64_t{1} << owner % 64), relaxed);
    auto first = static_cast<int64_t>(isOwner ? old.begin : left.end);
    own.job.run(first * own.chunksPerUnit,
                std::min((first + count) * own.chunksPerUnit, own.job.chunks),
                old.getThread(self));
    return count;
  }

  /// A bit for each slot that is taken, and from bit 32 on, how many workers
  /// their jobs have.
  std::atomic<uint64_t> callers;
  /// Worker 0 is never started.
  std::atomic<int64_t> started = 1;
  pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
  std::array<Slot, maxSlots> slots;
  std::array<Worker, maxThreads> workers;
};

} // namespace

bool runOnPool(const Job &job, int64_t threads, int64_t limit,
               const Team *team) {
  return Pool::get().run(job, threads, limit, team);
}

} // namespace pw::runtime
