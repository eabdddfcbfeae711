#include "lib/Runtime/Cores.h"

#include "lib/Runtime/Lock.h"
#include "lib/Runtime/Machine.h"
#include "lib/Runtime/System.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <sched.h>
#include <span>
#include <unistd.h>

// NOLINTBEGIN(readability-identifier-naming): the names are OpenMP's.
extern "C" {
[[gnu::weak]] int omp_get_num_places();
[[gnu::weak]] int omp_get_place_num_procs(int place);
[[gnu::weak]] void omp_get_place_proc_ids(int place, int *cores);
}
// NOLINTEND(readability-identifier-naming)

namespace pw::runtime {
namespace {

constexpr int64_t refreshNanoseconds = 100'000'000;

class CoreSet {
public:
  /// Linux refuses less room than it could need.
  static constexpr int capacity = 8 * CPU_SETSIZE;

  /// 0 is the calling thread.
  static CoreSet ofThread(pid_t thread) {
    CoreSet cores;
    sched_getaffinity(thread, sizeof sets, cores.sets.data());
    return cores;
  }
  bool applyToThisThread() const {
    return sched_setaffinity(0, sizeof sets, sets.data()) == 0;
  }

  int64_t count() const { return CPU_COUNT_S(sizeof sets, sets.data()); }
  void add(int core) { CPU_SET_S(core, sizeof sets, sets.data()); }
  void remove(int core) { CPU_CLR_S(core, sizeof sets, sets.data()); }
  void operator|=(const CoreSet &other) {
    CPU_OR_S(sizeof sets, sets.data(), sets.data(), other.sets.data());
  }
  bool operator==(const CoreSet &other) const {
    return CPU_EQUAL_S(sizeof sets, sets.data(), other.sets.data());
  }

private:
  std::array<cpu_set_t, capacity / CPU_SETSIZE> sets{};
};

struct State {
  /// All are 0 until the first use.
  std::atomic<int64_t> allowed, usable, wanted, version;
  std::atomic<OpenMpPlaces (*)()> findOpenMp;
  bool isForked = false;
  std::atomic<int64_t> nextRefresh;

  /// Guards the rest.
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  CoreSet cores;
  /// The mask from which `cores` was found.
  CoreSet affinity;
  int64_t openMpLimit = 0;
};
constinit State state;

/// A child often takes cores and settings of its own before its first call.
[[gnu::constructor]] void forgetCoresAtFork() {
  pthread_atfork(nullptr, nullptr, [] {
    state.allowed = state.usable = state.wanted = 0;
    state.isForked = true;
    pthread_mutex_init(&state.mutex, nullptr);
  });
}

/// OMP_NUM_THREADS may be a list, whose first number is for the outer level.
int64_t readOpenMpLimit() {
  int64_t limit = INT64_MAX;
  for (const char *name : {"OMP_NUM_THREADS", "OMP_THREAD_LIMIT"})
    if (const char *text = std::getenv(name))
      if (int64_t number = std::strtoll(text, nullptr, 10); number > 0)
        limit = std::min(limit, number);
  return limit;
}

CoreSet getPlace(const OpenMpPlaces &places, int place) {
  CoreSet cores;
  int count = places.countCores(place);
  auto *list = static_cast<int *>(std::calloc(count + 1, sizeof(int)));
  if (!list)
    return cores;
  places.listCores(place, list);
  for (int core : std::span(list, count))
    cores.add(core);
  std::free(list);
  return cores;
}

/// The cores that the process had before OpenMP narrowed it to `affinity`. A
/// child's mask may be of its own choosing, so that stays.
CoreSet undoOpenMpBinding(CoreSet affinity) {
  // To be asked would start some libraries, and bind the thread.
  constexpr std::array settings{"OMP_PROC_BIND", "OMP_PLACES",
                                "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (state.isForked || std::ranges::none_of(settings, std::getenv))
    return affinity;
  auto *find = state.findOpenMp.load();
  OpenMpPlaces places =
      find ? find()
           : OpenMpPlaces{omp_get_num_places, omp_get_place_num_procs,
                          omp_get_place_proc_ids};
  int count = places.count && places.countCores && places.listCores
                  ? places.count()
                  : 0;
  if (count && getPlace(places, 0) == affinity)
    for (int place = 1; place < count; ++place)
      affinity |= getPlace(places, place);
  return affinity;
}

[[gnu::cold]] void readCores() {
  // One thread that is pinned does not speak for the process.
  CoreSet affinity = CoreSet::ofThread(0);
  affinity |= CoreSet::ofThread(getpid());
  if (Lock lock(state.mutex); state.wanted && affinity == state.affinity)
    return;
  // Outside the lock, since these may wait for the dynamic loader.
  CoreSet cores = undoOpenMpBinding(affinity);
  int64_t quota = getQuota().cores;

  Lock lock(state.mutex);
  if (!state.wanted)
    state.openMpLimit = readOpenMpLimit();
  state.affinity = affinity;
  state.cores = cores;
  state.allowed = std::max<int64_t>(cores.count(), 1);
  state.usable = std::min(state.allowed.load(), quota);
  state.wanted = std::min(state.usable.load(), state.openMpLimit);
  ++state.version;
}

int64_t get(const std::atomic<int64_t> &count) {
  if (!count.load(std::memory_order_relaxed))
    readCores();
  return count.load(std::memory_order_relaxed);
}

} // namespace

int64_t countAllowedCores() { return get(state.allowed); }
int64_t countUsableCores() { return get(state.usable); }
int64_t countWantedCores() { return get(state.wanted); }

void refreshCores() {
  int64_t now = getNanoseconds(CLOCK_MONOTONIC_COARSE);
  if (now < state.nextRefresh.load(std::memory_order_relaxed))
    return;
  state.nextRefresh.store(now + refreshNanoseconds, std::memory_order_relaxed);
  readCores();
}

void adoptCores(int64_t &version) {
  if (version == state.version.load(std::memory_order_relaxed))
    return;
  CoreSet cores;
  {
    Lock lock(state.mutex);
    version = state.version;
    cores = state.cores;
  }
  cores.applyToThisThread();
}

void leaveCore(int core) {
  CoreSet allowed = CoreSet::ofThread(0), others = allowed;
  others.remove(core);
  if (others.applyToThisThread())
    allowed.applyToThisThread();
}

bool isForked() { return state.isForked; }

void setOpenMpFinder(OpenMpPlaces (*find)()) { state.findOpenMp = find; }

} // namespace pw::runtime
