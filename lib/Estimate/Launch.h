// Counts the work of a whole launch, from a few of its warps.

#ifndef PW_LIB_ESTIMATE_LAUNCH_H
#define PW_LIB_ESTIMATE_LAUNCH_H

#include "lib/Estimate/Warp.h"

namespace pw::estimate {

/// What work does with one piece of global memory.
struct Use {
  /// The parameter that points to it, and where it starts from there.
  unsigned parameter;
  int64_t offset;
  /// The distinct bytes that it reads, and that it writes.
  double readBytes, writtenBytes;
};

struct LaunchWork {
  /// Its bytes of main memory are only those that it moves more than once, and
  /// it has no cycles yet. The rest depends on what is in L2.
  gpu::KernelWork work;
  std::vector<Use> uses;
  /// The bytes that it reads from L2, and from main memory for a second time.
  double readBytes = 0, rereadBytes = 0;
  Cycles average, longest, tail;
  /// Whether data decides the length of one of its loops.
  bool isGuess = false;
};

/// What launches leave of each Buffer, by its address: `held` and `listBytes`.
using Contents = llvm::DenseMap<int64_t, std::pair<Range, double>>;

/// Updates `contents` with what the launch stores.
LaunchWork countWork(const ThreadCode &code, const Event &launch,
                     const Recording &recording, const gpu::TimeModel &model,
                     Contents &contents);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_LAUNCH_H
