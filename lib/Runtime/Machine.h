// How much of the machine this process may use.

#ifndef PW_LIB_RUNTIME_MACHINE_H
#define PW_LIB_RUNTIME_MACHINE_H

#include <cstdint>

namespace pw::runtime {

struct Quota {
  /// Processor time, rounded up to whole cores.
  int64_t cores = INT64_MAX;
  int64_t bytes = INT64_MAX;
};

/// The tightest limits of the process's control groups, of version 1 or 2, and
/// of the groups above them. `root` is the folder that holds proc and sys.
Quota readQuota(const char *root);
/// This process's, which are read once.
const Quota &getQuota();

/// The machine's memory, or the quota if that is less.
int64_t getMemoryLimit();
/// What the process holds now that no file backs.
int64_t getMemoryInUse();
/// Its address space. Both are 0 if /proc is not there.
int64_t getMappedBytes();

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MACHINE_H
