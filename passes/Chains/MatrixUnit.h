// The two products of a chain on tensor cores: by mma.sync on any GPU, or by
// wgmma on Hopper. Both leave their result in the layout of Fragments.h, and
// two neighbouring registers of it, packed as halves, are the next left
// operand.

#ifndef PW_PASSES_CHAINS_MATRIXUNIT_H
#define PW_PASSES_CHAINS_MATRIXUNIT_H

#include "passes/Chains/SharedTiles.h"

namespace pw::chains {

class MatrixUnit {
public:
  using Registers = llvm::SmallVector<mlir::Value>;

  MatrixUnit(const Tiling &tiling, const SharedTiles &shared, Word thread,
             mlir::ImplicitLocOpBuilder &builder)
      : tiling(tiling), shared(shared), thread(thread), builder(builder) {}

  /// The thread's fragment of the dot, for the columns in `stage`.
  Registers multiply(kernel::TileDotOp dot, Word stage);
  /// A fragment as the left operand of `product`, one part after the other.
  Registers pack(kernel::TileProductOp product, mlir::ValueRange fragment);
  /// `totals`, plus the packed fragment times the columns in `stage`.
  Registers accumulate(kernel::TileProductOp product, mlir::ValueRange packed,
                       Word stage, Registers totals);

private:
  /// One matrix instruction along the terms. The left operand is at an offset
  /// among the kept tiles, or starts at a register of the packed ones.
  struct Step {
    int64_t left, right, number;
  };
  /// The products of one sum, which start from `totals` or else from 0.
  struct Sum {
    llvm::SmallVector<Step> steps;
    mlir::Type half;
    int64_t columns;
    mlir::ValueRange packed, totals;
  };

  Registers run(const Sum &sum, Word stage) {
    return tiling.usesWarpGroup ? runInWarpGroup(sum, stage)
                                : runInWarp(sum, stage);
  }
  Registers runInWarp(const Sum &sum, Word stage);
  Registers runInWarpGroup(const Sum &sum, Word stage);
  Registers loadMatrices(Word offset, bool isTransposed);
  mlir::Value describe(Word offset, int64_t panelBytes);
  Registers unpack(mlir::Value structure);

  const Tiling &tiling;
  const SharedTiles &shared;
  Word thread;
  mlir::ImplicitLocOpBuilder &builder;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_MATRIXUNIT_H
