// Foresees how many registers ptxas will give a thread.

#ifndef PW_LIB_ESTIMATE_REGISTERS_H
#define PW_LIB_ESTIMATE_REGISTERS_H

#include "llvm/Analysis/LoopInfo.h"

namespace pw::estimate {

/// The most 32-bit words that are live at once.
struct Pressure {
  /// Anywhere, if the instructions keep their order.
  double inOrder = 0;
  /// Between the basic blocks of each loop, where no order can lower it. The
  /// null loop is the kernel itself.
  llvm::DenseMap<const llvm::Loop *, double> betweenBlocks;
};

Pressure findPressure(const llvm::Function &kernel,
                      const llvm::LoopInfo &loops);

/// The most that a thread may have, by the bounds of its launch.
int64_t getRegisterLimit(const llvm::Function &kernel, int64_t threads);
int64_t foreseeRegisters(const Pressure &pressure, int64_t threads,
                         int64_t limit);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_REGISTERS_H
