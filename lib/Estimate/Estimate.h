// Foresees the time of a call on a GPU, from a recording of it.

#ifndef PW_LIB_ESTIMATE_ESTIMATE_H
#define PW_LIB_ESTIMATE_ESTIMATE_H

#include "lib/Estimate/Recording.h"
#include "passes/Target/GpuTime.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/Error.h"

namespace pw::estimate {

/// All launches of one kernel, or all products or copies of one shape.
struct Part {
  int64_t launches = 0;
  /// Both are totals. The bytes are those of main memory.
  double microseconds = 0, bytes = 0;
  /// Those of its longest launch.
  gpu::Time longest;
  gpu::KernelWork work = {};
  /// Whether data decides the length of one of its loops.
  bool isGuess = false;
};

struct Estimate {
  /// Of a call from Python in a queue of calls, where the host prepares one
  /// while the device runs the one before.
  double microseconds = 0;
  /// How long each of the two is busy.
  double hostMicroseconds = 0, deviceMicroseconds = 0;
  int64_t launches = 0;
  double bytes = 0;
  /// By a kernel's name, or else by a description.
  llvm::MapVector<std::string, Part, llvm::StringMap<unsigned>> parts;
};

/// LLVM's NVPTX target must be initialised.
llvm::Expected<Estimate> predict(const Recording &recording,
                                 const kernel::Target &target);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_ESTIMATE_H
