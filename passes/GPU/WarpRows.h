// The rows of a network's points in the threads of a block, and their products.
// Layers.h explains the words.
//
// Each warp has a few points, and each of its threads a few neighbouring
// features of all those points. For a product, the warp puts its rows in shared
// memory, where each thread finds all their features beside the weights.

#ifndef PW_PASSES_GPU_WARPROWS_H
#define PW_PASSES_GPU_WARPROWS_H

#include "passes/GPU/Layers.h"
#include "passes/GPU/ThreadCode.h"

namespace pw::gpu {

/// The features at `offset` + point · `length` + feature · `stride`.
struct RowPlace {
  mlir::Value buffer;
  kernel::Size offset, length, stride;
  int64_t features;

  bool operator==(const RowPlace &) const = default;
};

/// A matrix with a row for each term of a product.
struct Weights {
  explicit Weights(kernel::DotOp dot);
  /// In shared memory, with zeros around.
  int64_t countPadded() const;
  bool operator==(const Weights &) const = default;

  /// The terms stand for its points.
  RowPlace place;
  int64_t terms;
};

/// How a launch runs a network.
struct NetworkLayout {
  /// The warps of a block, and the points of each.
  int64_t warps, points;
  llvm::SmallVector<Weights> weights = {};
  /// The floats of shared memory that a warp needs for each of its points.
  int64_t stagedFloats = 0;
};

/// A row is a thread's values for each of its points in turn, and within that
/// for each of its features.
class WarpRows {
public:
  /// Loads the weights. The builder must be at the start of `launch`.
  WarpRows(const NetworkLayout &layout, mlir::Operation *launch,
           mlir::ImplicitLocOpBuilder &builder);

  /// Gives the block its points from `first` on, as far as they are below
  /// `end`.
  void moveTo(kernel::Size first, kernel::Size end);

  kernel::Size getWarp() const { return warp; }
  kernel::Size getPoint(int64_t own) const { return points[own]; }
  kernel::Size getFeature(int64_t own, int64_t features);
  /// Null stands for true.
  mlir::Value hasPoint(int64_t own) const { return exists[own]; }
  mlir::Value hasFeature(int64_t own, int64_t features);
  /// Whether this thread is the one that stores the feature.
  mlir::Value ownsFeature(int64_t own, int64_t features);

  /// With `isKept`, the row also goes to its buffer.
  void store(const RowPlace &place, const Values &row, bool isKept);
  Values load(const RowPlace &place);

  /// Each of the rows times the weights.
  llvm::SmallVector<Values> multiply(llvm::ArrayRef<Values> rows,
                                     const Weights &weights);
  /// Adds the products of each left row's features with those of its right row,
  /// over all points of the block, to the matrix at `offset`. With `isFirst`,
  /// that starts from 0.
  void addOuterProducts(const std::array<llvm::SmallVector<Values>, 2> &rows,
                        std::array<int64_t, 2> features, mlir::Value matrix,
                        kernel::Size offset, mlir::Value isFirst);

private:
  struct Stored {
    RowPlace place;
    Values row;
    bool isInMemory;
  };

  kernel::Sizes at() { return {builder, builder.getLoc()}; }
  kernel::Size addScaled(kernel::Size base, kernel::Size index, int64_t scale);
  mlir::Value locate(const RowPlace &place, int64_t point, int64_t own);
  void writeToMemory(Stored &stored);
  void loadWeights(const Weights &weights, mlir::Value array);
  void stage(llvm::ArrayRef<Values> rows, int64_t features, int64_t start,
             bool clearsPoints);
  Values readShared(mlir::Value array, kernel::Size base, int64_t offset,
                    int64_t lanes);
  void syncWarp();

  const NetworkLayout &layout;
  mlir::ImplicitLocOpBuilder &builder;
  mlir::Value zero, staging;
  Values weightArrays, exists;
  kernel::Size thread, warp, lane;
  kernel::Shape points;
  llvm::SmallVector<Stored, 0> stored;
};

/// Writes the launch at `place`. It leaves the layers' kernels as they are,
/// and makes the gradients' kernels load its results.
void writeNetwork(const Network &network, const NetworkLayout &layout,
                  const mlir::OpBuilder &place, kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_WARPROWS_H
