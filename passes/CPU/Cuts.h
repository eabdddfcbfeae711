// Where to cut a long run of ops, so that code which repeats is cut alike each
// time, and pw-cpu-merge-functions finds the parts equal.

#ifndef PW_PASSES_CPU_CUTS_H
#define PW_PASSES_CPU_CUTS_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/xxhash.h"

namespace pw::cpu {

/// How many of `ops` go into the first part, which weighs from `least` to about
/// `most`, unless fewer are left. The part ends where the hash of the last 64
/// ops is smallest: that depends on the code, and not on where the part began.
inline size_t chooseCut(llvm::ArrayRef<mlir::Operation *> ops, int64_t least,
                        int64_t most,
                        llvm::function_ref<int64_t(mlir::Operation *)> weigh) {
  size_t length = ops.size();
  int64_t weight = 0;
  uint64_t hash = 0, smallest = std::numeric_limits<uint64_t>::max();
  for (auto [position, op] : llvm::enumerate(ops)) {
    weight += weigh(op);
    hash = 2 * hash + llvm::xxh3_64bits(op->getName().getStringRef());
    if (weight >= least && hash < smallest) {
      smallest = hash;
      length = position + 1;
    }
    if (weight >= most)
      return length;
  }
  return ops.size();
}

} // namespace pw::cpu

#endif // PW_PASSES_CPU_CUTS_H
