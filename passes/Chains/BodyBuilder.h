// Writes the elements of tensors as scalars in the body of a kernel.chain. It
// computes the middle and cheap pointwise ops, and loads everything else.

#ifndef PW_PASSES_CHAINS_BODYBUILDER_H
#define PW_PASSES_CHAINS_BODYBUILDER_H

#include "passes/Chains/Middle.h"
#include "passes/Chains/Scalars.h"
#include "passes/PwToLinalg/TensorBuilder.h"

namespace pw::chains {

/// Builds ops on tensors at the end of a block, and finds their shapes itself.
struct TailBuilder : conversion::TensorBuilder {
  TailBuilder(mlir::Block &block, Sizes &sizes)
      : TensorBuilder(block.getTerminator(), sizes) {}

  conversion::Tensor wrap(mlir::Value x) {
    return {x, fusion::getShape(x, sizes)};
  }

  using TensorBuilder::builder;
  /// The copies of products' operands that suit tensor cores: by the operand,
  /// the dimension that has become the last, and the number of parts.
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, int64_t>,
                 llvm::SmallVector<mlir::Value, 3>>
      packed;
};

class BodyBuilder {
public:
  /// Starts a chain with these sizes, at the builder's place.
  BodyBuilder(const Shape &extents, const Middle &middle, TailBuilder &tensors,
              Sizes &sizes);
  BodyBuilder(const BodyBuilder &) = delete;
  BodyBuilder &operator=(const BodyBuilder &) = delete;
  ~BodyBuilder() { chain.erase(); }

  /// Null if the middle cannot be followed to that element.
  mlir::Value get(Element element);
  /// The f32 that a reduction or a product takes at each point, or the element
  /// that a store writes.
  mlir::Value getTerm(const Sink &sink);
  /// The fibers of a product's operand along the narrow axis, one for each
  /// part.
  llvm::SmallVector<mlir::Value, 3> getFibers(Element operand, int64_t width,
                                              Encoding encoding);

  /// Lets `value` stand for a tensor that this chain computes, at its own
  /// place.
  void define(const Element &element, mlir::Value value);
  /// Has a pointwise tensor computed here, whatever it costs.
  void absorb(mlir::Value tensor) { absorbed.insert(tensor); }
  /// The tensor behind an argument of the body.
  mlir::Value getInput(mlir::BlockArgument argument) const {
    return inputs[argument.getArgNumber()];
  }

  /// It has no inputs or results yet.
  ChainOp chain;
  Scalars scalars;
  /// The sizes of the axes. That of the narrow one is set by each user.
  Shape extents;
  /// The operands of each tile_dot, with the terms along the narrow axis.
  llvm::DenseMap<mlir::Value, std::array<Element, 2>> factors;
  /// The tensors of indices whose checks were left out here.
  llvm::SetVector<mlir::Value> unchecked;

private:
  bool shouldCompute(const Element &element);
  mlir::Value getBuffer(mlir::Value tensor);
  mlir::Value load(const Element &element);
  mlir::Value computeDot(const Element &element);
  mlir::Value computeMap(const Element &element);
  mlir::Value clampIndex(mlir::Value index, mlir::Value size);
  mlir::Value gather(mlir::tensor::ExtractOp extract, const Point &point,
                     const mlir::IRMapping &values);
  llvm::SmallVector<mlir::Value, 3> pack(mlir::Value tensor, int64_t dim,
                                         Encoding encoding);

  const Middle &middle;
  TailBuilder &tensors;
  Sizes &sizes;
  llvm::SetVector<mlir::Value> inputs;
  llvm::DenseSet<mlir::Value> absorbed;
  /// For each tensor, its elements so far by their positions.
  llvm::DenseMap<mlir::Value,
                 llvm::SmallVector<std::pair<Linear, mlir::Value>, 1>>
      known;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_BODYBUILDER_H
