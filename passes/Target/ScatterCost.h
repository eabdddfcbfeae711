// What each way of scattering costs on a GPU. The unit is the time in which
// main memory moves one byte. A cost is a size, so the host can compare two at
// run time where the compiler cannot.

#ifndef PW_PASSES_TARGET_SCATTERCOST_H
#define PW_PASSES_TARGET_SCATTERCOST_H

#include "dialects/kernel/Target.h"

namespace pw {

/// The widest digit of a radix sort.
constexpr int64_t maxSortDigitBits = 9;
kernel::Size countSortPasses(kernel::Size bits, kernel::Sizes &sizes);

/// `rows` rows of `width` terms go into a table of `count` elements.
struct ScatterWork {
  kernel::Size rows, width, count;
  int64_t termBytes;
  /// Whether a row's terms go to neighbouring elements.
  bool isContiguous;
};

/// Integers that take a scatter's terms by atomics.
struct AtomicWork {
  /// For each element of the table: all words, and those that usually get
  /// terms.
  kernel::Size words;
  int64_t busyWords;
  int64_t atomicsPerTerm, wordBytes;
};

class ScatterCosts {
public:
  explicit ScatterCosts(mlir::Operation *op) : target(kernel::Target::of(op)) {}

  /// To clear the integers, add the terms, and read the integers again.
  kernel::Size getAtomicCost(const ScatterWork &work, const AtomicWork &atomics,
                             kernel::Sizes &sizes) const;
  /// To store each term and its index, and read them in a second kernel.
  kernel::Size getStoringCost(const ScatterWork &work,
                              kernel::Sizes &sizes) const;
  /// To sort the rows by keys of that many bits.
  kernel::Size getSortCost(kernel::Size rows, kernel::Size bits,
                           kernel::Sizes &sizes) const;
  /// To read the rows in sorted order, and write each run's total.
  kernel::Size getSegmentCost(const ScatterWork &work,
                              kernel::Sizes &sizes) const;

  /// The shared memory that a block may have, with its caches of atomics.
  int64_t getCacheRoom() const;
  /// Whether a block should have a slot for each of `busy` elements.
  bool prefersWholeCache(int64_t busy, std::optional<int64_t> terms) const;
  /// The slots for a table that does not fit. They catch skewed and local
  /// indices. `terms` is 0 if it is not known.
  int64_t countStreamingSlots(uint64_t terms) const;
  /// The most blocks of a kernel with that much shared memory. Each empties its
  /// caches once, so few is good if they hold whole tables.
  int64_t countCachingBlocks(int64_t bytes, bool holdsTable) const;

private:
  kernel::Size getLaunchCost(kernel::Size launches, kernel::Sizes &sizes) const;

  kernel::Target target;
};

} // namespace pw

#endif // PW_PASSES_TARGET_SCATTERCOST_H
