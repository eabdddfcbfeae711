// What ptxas makes of one instruction of LLVM IR, and what that costs.

#ifndef PW_LIB_ESTIMATE_PRICES_H
#define PW_LIB_ESTIMATE_PRICES_H

#include "passes/Target/GpuTime.h"
#include "llvm/IR/Instruction.h"

namespace pw::estimate {

/// What each thread does at an address. It is priced when that is known.
struct Access {
  enum class Kind : uint8_t { Load, Store, Atomic, AsyncLoad };
  Kind kind;
  /// The operand that has the address, and what is added to that.
  unsigned address;
  int64_t offset = 0, bytes = 4;
  /// The operand that is stored, if there is a single one.
  std::optional<unsigned> value = {};
  /// The threads that give an address.
  unsigned lanes = gpu::warpLanes;
  /// Whether the address is in shared memory, whatever it came from.
  bool isShared = false;
  /// Whether a load passes by the first-level cache.
  bool skipsL1 = false;
};

struct Price {
  gpu::Instructions instructions;
  /// The cycles until an instruction that needs the result can start.
  double latency = 0;
  llvm::SmallVector<Access, 1> accesses = {};
  /// Whether no access may move across it.
  bool isBarrier = false;
  /// Whether it ends a group of asynchronous copies.
  bool commitsCopies = false;
  /// If it waits for such groups, how many may still be under way.
  std::optional<unsigned> pendingCopies = {};
};

Price getPrice(const llvm::Instruction &instruction);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_PRICES_H
