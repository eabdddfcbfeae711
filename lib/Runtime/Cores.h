// The cores that this process may use, which can change while it runs.

#ifndef PW_LIB_RUNTIME_CORES_H
#define PW_LIB_RUNTIME_CORES_H

#include <cstdint>

namespace pw::runtime {

/// The cores that the process may be scheduled on.
int64_t countAllowedCores();
/// The same, or fewer if its cgroup's quota is less.
int64_t countUsableCores();
/// The same, or fewer if OMP_NUM_THREADS or OMP_THREAD_LIMIT is less.
int64_t countWantedCores();

/// Reads the affinity mask again, unless that was done a moment ago.
void refreshCores();
/// Gives this thread the process's cores, if they changed since `version`. A
/// new thread has only those of the thread that started it.
void adoptCores(int64_t &version);
/// Linux may start or wake a thread on the core of the one that woke it, and
/// leave the two there for many milliseconds. This moves it off without pinning
/// it.
void leaveCore(int core);

/// Whether the process came from `fork` after pw was loaded.
bool isForked();

/// An OpenMP library's omp_get_num_places, omp_get_place_num_procs and
/// omp_get_place_proc_ids. Under OMP_PROC_BIND it binds the main thread to the
/// first place, so only it still knows the process's cores.
struct OpenMpPlaces {
  int (*count)();
  int (*countCores)(int place);
  void (*listCores)(int place, int *cores);
};
/// By default, only a library that the program was linked with is asked.
void setOpenMpFinder(OpenMpPlaces (*find)());

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_CORES_H
