// Accesses that take the fields of one record at each point, as those of a
// tensor with a short last axis do:
//
//   kernel.store %x, %out[0] [3]
//   kernel.store %y, %out[1] [3]
//   kernel.store %z, %out[2] [3]
//
// Each alone would use a small part of every sector that it touches. So the
// threads move their records as one contiguous run, through a tile in shared
// memory, where each thread has the fields of its own points.

#ifndef PW_PASSES_GPU_RECORDS_H
#define PW_PASSES_GPU_RECORDS_H

#include "passes/GPU/ThreadAccess.h"

namespace pw::gpu {

/// What the tiles of one block may take together.
constexpr int64_t maxTileBytes = 48 << 10;

struct Record {
  /// All loads or all stores, by rising offset.
  llvm::SmallVector<kernel::AccessOpInterface> fields;
  /// The elements from one record to the next.
  int64_t stride;
  mlir::Value tile = {};

  /// An odd stride in the tile puts neighbouring threads on different banks.
  int64_t getTileStride() const { return stride | 1; }
  int64_t getTileBytes() const;
};

/// The records that a layout with these axes could move, if it had no lanes.
llvm::SmallVector<Record> findRecords(kernel::FusedOp fused,
                                      const Layout &layout);

class RecordMover {
public:
  RecordMover(kernel::FusedOp fused, ThreadPoints &points);

  /// Whether the threads of a block must go along the inner axes together.
  bool hasBarriers() const { return !records.empty(); }
  bool moves(mlir::Operation *access) const {
    return recordOf.contains(access);
  }
  /// Loads the records that have any of these fields. The whole block must get
  /// here.
  void load(llvm::ArrayRef<kernel::LoadOp> loads,
            llvm::function_ref<void(mlir::Value, Values)> define);
  /// Stores all records, under the same rule.
  void store(llvm::function_ref<Values(mlir::Value)> get);

private:
  /// An element of the run that the inner threads move together.
  struct Piece {
    mlir::Value exists, inBuffer, inTile;
  };

  llvm::SmallVector<Piece> listPieces(const Record &record);
  mlir::Value locateField(const Record &record, kernel::AccessOpInterface field,
                          int64_t vector);
  void freeTiles();

  ThreadPoints &points;
  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
  llvm::SmallVector<Record> records;
  llvm::DenseMap<mlir::Operation *, size_t> recordOf;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_RECORDS_H
