// Writes one layer of a network for one tile of points. Layers.h explains the
// words.

#ifndef PW_PASSES_GPU_LAYERWRITER_H
#define PW_PASSES_GPU_LAYERWRITER_H

#include "passes/GPU/WarpRows.h"

namespace pw::gpu {

/// A position on each short axis of a layer.
using Place = llvm::SmallVector<int64_t, 2>;

/// Each place along the short axes within `axes`, with the others as in
/// `start`.
llvm::SmallVector<Place> listPlaces(const Layer &layer, kernel::Axes axes,
                                    Place start = {});
/// The layer's features if they are within `axes`, and else 1.
int64_t countFeatures(const Layer &layer, kernel::Axes axes);
/// The row that an access has at a place.
RowPlace locate(const Layer &layer, mlir::Value buffer,
                const kernel::Linear &position, const Place &place,
                kernel::Sizes &sizes);
/// False for null.
bool isOverPoints(const Layer &layer, kernel::ReduceOp sum);

/// Each value is computed where it is first needed.
class LayerWriter {
public:
  LayerWriter(const Layer &layer, int64_t points, WarpRows &rows,
              kernel::Sizes &host, mlir::ImplicitLocOpBuilder &builder)
      : layer(layer), fused(layer.fused), variation(fused), points(points),
        rows(rows), host(host), builder(builder) {}

  /// With `isKept`, the value also goes to memory.
  void store(kernel::StoreOp op, bool isKept);
  /// The thread's terms of one result. A sum over the points takes all those.
  mlir::Value combineTerms(kernel::ReduceOp sum, const Place &result,
                           int64_t point, int64_t own);

private:
  /// A value at a place, for one of the thread's points and features.
  using Key = std::tuple<mlir::Value, int64_t, int64_t, int64_t>;

  Key getKey(mlir::Value value, const Place &place, int64_t point, int64_t own);
  void define(mlir::Value value, const Place &place, const Values &row);
  mlir::Value fold(mlir::Operation *op);
  mlir::Value get(mlir::Value value, const Place &place, int64_t point,
                  int64_t own);
  mlir::Value writeIndex(kernel::IndexOp index, const Place &place,
                         int64_t point, int64_t own);
  void multiply(kernel::DotOp dot);
  void reduce(kernel::ReduceOp sum, const Place &place);

  const Layer &layer;
  kernel::FusedOp fused;
  kernel::Variation variation;
  int64_t points;
  WarpRows &rows;
  kernel::Sizes &host;
  mlir::ImplicitLocOpBuilder &builder;
  llvm::DenseMap<Key, mlir::Value> known;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LAYERWRITER_H
