// Writes a kernel's scalar ops as vector ops, each in the outermost loop that
// it can be in.
//
// Vectorize.cpp builds the loops from the outside in, and hands over the
// kernel's ops once for each loop along the last axis: the main loop, and the
// masked tail. This class keeps a stack of *scopes*, one for each loop that is
// open, and decides where an op goes and what it becomes:
//
// - An op that does not vary along the last axis stays scalar. It is written in
//   the outermost scope that has its axes and its operands, just before the
//   inner loop. So nothing needs hoisting later, and the tail finds it there.
// - Any other op is written once for each *copy*: the main loop works on
//   several vectors at a time. The copies of one op stand side by side, so the
//   processor always has independent work. Their values are a *pack*.
// - A scalar that a vector op uses is broadcast once, in its own scope.
//
// A value is forgotten when its scope ends. That is how the tail comes to write
// the vector ops anew, but not the scalar ones.

#ifndef PW_PASSES_CPU_VECTORBODY_H
#define PW_PASSES_CPU_VECTORBODY_H

#include "dialects/kernel/Analysis.h"
#include "passes/CPU/VectorAccess.h"

#include <deque>

namespace pw::cpu {

/// A value in a loop: one scalar, or one vector for each interleaved copy.
using Pack = llvm::SmallVector<mlir::Value, 4>;

/// The body of a loop.
struct Scope {
  Scope(mlir::Location location, mlir::OpBuilder at)
      : builder(location, at), sizes(builder, location) {}

  void moveAlong(int64_t loopAxis, mlir::Value loopPosition) {
    bound |= kernel::axisBit(loopAxis);
    axis = loopAxis;
    position = loopPosition;
  }

  /// Writes at the end of the body, or before the inner loop that is being
  /// written.
  mlir::ImplicitLocOpBuilder builder;
  kernel::Sizes sizes;
  /// The axes of this loop and those around it.
  kernel::Axes bound = 0;
  /// This loop's own axis and the position on it. A loop that only groups
  /// another's rounds has none.
  int64_t axis = -1;
  mlir::Value position;
  /// What the kernel's values have become here, and the broadcast scalars.
  llvm::DenseMap<mlir::Value, Pack> values;
  llvm::DenseMap<mlir::Value, mlir::Value> splats;
  /// For an offset, that of a later point.
  llvm::DenseMap<mlir::Value, mlir::Value> offsetsAhead;
};

/// How the loop along the last axis runs.
struct VectorLoop {
  int64_t copies = 1;
  /// In a tail, the number of lanes that hold elements.
  mlir::Value active = {};
  /// Whether stores go past the cache; null for never.
  mlir::Value streaming = {};
};

class VectorBody {
public:
  VectorBody(kernel::FusedOp fused, int64_t lanes);

  Scope &current() { return scopes.back(); }
  /// Until `leave`, ops go into the body of this loop.
  void enter(mlir::Operation *op);
  void leave();

  /// Writes an op that has no region. Stores that may stream wait for
  /// `flushStores`.
  void write(mlir::Operation *op);
  void flushStores();
  /// Adds a total to the memory of an accumulate op.
  void accumulate(kernel::AccumulateOp op, mlir::Value scalar);

  /// Sets a running value to its start, before the loops of its sweep.
  void startRunning(kernel::RunningOp op, int64_t copies);

  void define(mlir::Value value, const Pack &pack) {
    current().values[value] = pack;
  }
  /// The value in every copy, with `identity` in the lanes that are not active.
  Pack getVectors(mlir::Value value, mlir::TypedAttr identity = {});
  mlir::Value splat(mlir::TypedAttr scalar);
  /// An access's position in the loops that have been entered.
  kernel::Size locate(kernel::AccessOpInterface access);
  /// Whether the store fills whole vectors that the kernel does not read. A
  /// line that is read is in the cache anyway, and streaming would evict it.
  bool canStream(kernel::StoreOp store) const;
  /// Whether no store that is interleaved with this one lies before it in
  /// memory.
  bool leadsStores(kernel::StoreOp store) const;

  const kernel::Variation variation;
  const int64_t lanes, lastAxis;
  VectorLoop loop;
  bool hasFastGather = false;

private:
  struct PendingStore {
    mlir::Value value, buffer, index;
    Lanes lanes;
  };

  /// The offsets and values of a group of scatters, in slots.
  struct Updates {
    /// `count` neighbouring elements for each lane, from the leader's on.
    struct Record {
      kernel::ScatterOp leader;
      int64_t count;
      mlir::Value values;
    };
    mlir::Value offsets;
    llvm::SmallVector<Record> records = {};
  };

  bool isVector(mlir::Operation *op) const;
  size_t findScope(mlir::Value value) const;
  mlir::Value getScalar(mlir::Value value) const;
  kernel::Size locateIn(size_t depth, const kernel::Linear &position);
  mlir::Value getIndex(kernel::AccessOpInterface access, int64_t copy);
  Lanes getLanes() { return {current().builder, lanes, loop.active}; }

  void writeScalar(mlir::Operation *op);
  void writeElementwise(mlir::Operation *op);
  void writeLoad(kernel::LoadOp load);
  void writeStore(kernel::StoreOp store);
  void writeIndex(kernel::IndexOp index);
  void writeAccumulate(kernel::AccumulateOp op);

  /// Memory on the stack, for a loop's state or for taking vectors apart.
  mlir::Value createSlot(mlir::Type element, int64_t count);
  /// A slot that holds the vectors, end to end.
  mlir::Value spill(llvm::ArrayRef<mlir::Value> vectors);
  mlir::Value getConstant(int64_t value);

  // VectorIndexing.cpp
  void findNeighbours(mlir::Block &block);
  bool isPerLane(mlir::Value at) const;
  mlir::Value shift(mlir::ImplicitLocOpBuilder &builder, mlir::Value index,
                    mlir::Value at);
  Pack getOffsets(kernel::AccessOpInterface access, mlir::Value at);
  void writeGuard(kernel::GuardOp guard);
  void writeGather(kernel::GatherOp gather);
  void gatherFields(llvm::ArrayRef<mlir::Operation *> fields,
                    mlir::Value offsets);
  void writeScatter(kernel::ScatterOp scatter);
  void scatterOne(kernel::ScatterOp scatter, mlir::Value index,
                  mlir::Value value);
  void scatterRows(kernel::ScatterOp scatter);
  Updates spillUpdates(llvm::ArrayRef<mlir::Operation *> group,
                       llvm::ArrayRef<mlir::Value> offsets);
  void scatterLanes(const Updates &updates, int64_t first, int64_t copies);
  void scatterRuns(llvm::ArrayRef<mlir::Operation *> group,
                   const Updates &updates, llvm::ArrayRef<mlir::Value> offsets,
                   int64_t first);

  // VectorPrefetch.cpp
  mlir::Value writeOffsetAhead(mlir::ImplicitLocOpBuilder &builder,
                               llvm::ArrayRef<mlir::Operation *> steps,
                               size_t depth, int64_t axis, mlir::Value position,
                               kernel::Size distance);
  void prefetch(kernel::AccessOpInterface access, mlir::Value index);
  void prefetchRow(kernel::AccessOpInterface access);
  void prefetchTile(kernel::AccessOpInterface access);
  void prefetchLanes(kernel::AccessOpInterface access);

  // VectorRunning.cpp
  void writeRunning(kernel::RunningOp op);

  kernel::FusedOp fused;
  /// Gathers of neighbouring elements, in the order of memory; or scatters with
  /// the same offsets, in the kernel's order.
  std::deque<llvm::SmallVector<mlir::Operation *, 4>> neighbours;
  llvm::DenseMap<mlir::Operation *, llvm::ArrayRef<mlir::Operation *>>
      neighboursOf;
  /// The slot with each running value's total so far.
  llvm::DenseMap<mlir::Operation *, mlir::Value> totals;
  std::deque<Scope> scopes;
  llvm::DenseSet<mlir::Value> loadedBuffers;
  std::deque<Interleaving> interleavings;
  llvm::DenseMap<mlir::Operation *, const Interleaving *> interleavingOf;
  llvm::SmallVector<PendingStore> pendingStores;
};

/// Converts between float widths, for a scalar or a vector.
mlir::Value convertFloat(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                         mlir::Type element);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_VECTORBODY_H
