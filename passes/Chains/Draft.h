// A kernel.chain that is being put together. Sinks join it one by one, while
// one pass over the middle can serve them all.

#ifndef PW_PASSES_CHAINS_DRAFT_H
#define PW_PASSES_CHAINS_DRAFT_H

#include "passes/Chains/BodyBuilder.h"
#include "passes/Chains/Online.h"

namespace pw::chains {

class Draft {
public:
  /// For sinks with the axes of `first`.
  Draft(const Sink &first, Middle &middle, TailBuilder &tensors, Sizes &sizes)
      : body(first.extents, middle, tensors, sizes), middle(middle),
        tensors(tensors), sizes(sizes) {}

  bool tryToAdd(const Sink &sink);
  /// Builds the chain, and has its results take the place of the sinks'.
  void finish();

private:
  struct Member {
    const Sink *sink;
    /// One, but a sink of diagonals also has their indices.
    llvm::SmallVector<mlir::Value, 2> elements;
  };
  /// A result of the chain, and the tensor that it stands for.
  struct Output {
    Placed placed;
    mlir::Value element;
    /// The axes that ordinary ops then reduce, and the factor that they apply.
    llvm::SmallVector<int64_t> summed;
    double scale;
  };

  llvm::SmallVector<mlir::Value, 2> buildElements(const Sink &sink,
                                                  mlir::Value term);
  mlir::Value buildTotal(const Sink &sink, mlir::Value term);
  llvm::SmallVector<mlir::Value> listInputs(mlir::ValueRange elements);
  bool needsOwnResult(mlir::ValueRange elements);
  int64_t chooseParts();
  Output chooseOutput(const Member &member, bool hasParts);
  void replace(const Sink &sink, const Output &output, mlir::Value result);

  BodyBuilder body;
  Middle &middle;
  TailBuilder &tensors;
  Sizes &sizes;
  llvm::SmallVector<Member> members;
};

/// Drops the results of a chain on tensors that have no use.
void pruneChain(ChainOp chain);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_DRAFT_H
