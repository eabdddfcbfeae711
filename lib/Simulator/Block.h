// Runs the threads of a launch, one at a time.

#ifndef PW_LIB_SIMULATOR_BLOCK_H
#define PW_LIB_SIMULATOR_BLOCK_H

#include "lib/Simulator/Memory.h"

namespace pw::simulator {

struct Launch {
  const Kernel &kernel;
  int64_t blocks, x, y;
  void **parameters;
  /// The shared memory that the launch adds to what the kernel declares.
  int64_t dynamicBytes = 0;
};

/// Returns the first fault, or nothing. Only one launch may run at a time.
std::string runBlocks(const Launch &launch, Memory &memory, Clock &clock);

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_BLOCK_H
