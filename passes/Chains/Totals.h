// What a thread carries from one tile of a chain to the next, and how a tile
// adds to that.

#ifndef PW_PASSES_CHAINS_TOTALS_H
#define PW_PASSES_CHAINS_TOTALS_H

#include "passes/Chains/MatrixUnit.h"

namespace pw::chains {

class Totals {
public:
  using Registers = MatrixUnit::Registers;

  Totals(const Tiling &tiling, MatrixUnit &unit,
         mlir::ImplicitLocOpBuilder &builder);

  /// All registers, for a loop to carry.
  Registers gather() const;
  void scatter(mlir::ValueRange registers);

  /// The pointwise work of a tile, once `tile` has its dots. Gives what
  /// `accumulate` takes, so that the two can be in different branches.
  Registers computeTerms(Fragments &tile);
  void accumulate(mlir::ValueRange terms, Word stage);
  /// Lets `fragments` compute with the finished totals.
  void finish(Fragments &fragments);

private:
  mlir::Value getTerm(Fragments &tile, mlir::Value value, Spot spot,
                      kernel::Combiner combiner);
  mlir::Value reduceRow(Fragments &tile, kernel::TileReduceOp reduce, int row,
                        mlir::Value total);
  mlir::Value convert(mlir::Value x, mlir::Type type);

  const Tiling &tiling;
  MatrixUnit &unit;
  mlir::ImplicitLocOpBuilder &builder;
  /// Two for each reduction: one for each of the thread's rows. A maximum is
  /// the row's, and a sum has only the thread's own terms.
  Registers ofReductions;
  llvm::SmallVector<Registers> ofProducts;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_TOTALS_H
