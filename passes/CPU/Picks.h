// What the arithmetic behind a gather's or a scatter's offset says of its
// table.

#ifndef PW_PASSES_CPU_PICKS_H
#define PW_PASSES_CPU_PICKS_H

#include "dialects/kernel/Ops.h"

namespace pw::cpu {

/// An offset that is `index` times `stride`, with the index below `count`.
struct Pick {
  mlir::Value index;
  int64_t count, stride = 1;
};

/// Nothing if the count is unknown, or the offset has several indices.
std::optional<Pick> matchPick(mlir::Value at);

/// About how many elements the offset ranges over; nothing if that is unknown.
std::optional<int64_t> getReach(mlir::Value at);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_PICKS_H
