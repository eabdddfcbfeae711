// The ways to scatter so that every run gives the same bits. Each replaces the
// table's scatters.

#ifndef PW_PASSES_GPU_SCATTERS_METHODS_H
#define PW_PASSES_GPU_SCATTERS_METHODS_H

#include "passes/GPU/Scatters/Site.h"
#include "passes/Target/ScatterCost.h"

namespace pw::gpu {

// ExactSums.cpp

/// Adds floats as integers in one pass, in words that span all exponents.
void addExactly(Site &site, const Table &table);
AtomicWork describeExactSum(const Table &table, kernel::Sizes &sizes);

// ScaledSums.cpp

/// Adds floats as integers in two passes, in a few words for each element.
void addScaled(Site &site, const Table &table);
AtomicWork describeScaledSum(const Table &table, kernel::Sizes &sizes);
/// For one thread, which takes the terms in order.
void addInDoubles(Site &site, const Table &table);

// Extremes.cpp

/// Takes a maximum or a minimum on the floats' bits.
void compareBits(Site &site, const Table &table);
/// Lets only the last point of each row write it.
void setLast(Site &site, const Table &table);

// SparseTables.cpp

/// Makes the table's readers take its start for each row that gets no term, if
/// that is possible and pays.
bool leaveUnfilled(Site &site, const Table &table);

// Sorts.cpp

/// The sorts of a function, which scatters with equal keys share.
class Sorts {
public:
  struct Sorted {
    /// The keys in rising order, and the point that each came from.
    mlir::Value keys, order;
  };

  /// Both lists have this many places more, so that a whole piece can be read.
  static constexpr int64_t spareKeys = 16;

  /// Whether the points of `key` are sorted for another scatter already.
  bool contains(const Site &site, const Field &key, Size limit);
  Sorted get(Site &site, const Field &key, Size limit);

private:
  struct Entry {
    Field key;
    Size limit;
    mlir::Operation *sort;
    Sorted sorted;
  };
  Entry *find(const Site &site, const Field &key, Size limit);

  llvm::SmallVector<Entry> entries;
};

/// The bits of a key below `limit`.
Size countKeyBits(Size limit, kernel::Sizes &sizes);

// SortedRuns.cpp

/// Sorts the points by their keys, and combines each run of equal keys. If
/// that takes all the work of the site's kernel, the kernel is erased.
void combineSortedRuns(Site &site, const Table &table, Sorts &sorts);
/// Whether the kernel can do all its work in the sorted order of this scatter,
/// once the scatters that have no term for each element of a row are elsewhere.
bool canReorderKernel(kernel::ScatterOp scatter, kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCATTERS_METHODS_H
