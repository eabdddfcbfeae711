// What the structural ops become when pw.vmap adds a first axis.

#include "dialects/pw/Ops.h"

using namespace mlir;

namespace pw {
namespace {

/// `x`, which has the batch, with 1s after it up to `rank` further axes.
Expr padAfterBatch(Expr x, int64_t rank) {
  return x.insertAxes(
      llvm::to_vector(llvm::seq<int64_t>(1, rank + 2 - x.getRank())));
}

/// The op with the batch before the shape that it states.
template <typename Op>
Expr batchStated(Op op, const Batch &b) {
  SmallVector<Value> sizes(llvm::drop_begin(b.inputs));
  Shape shape = getMixedValues(op.getType().getShape(), sizes, op.getContext());
  return b.inputs[0].construct<Op>(
      b.prefix(shape), op.getType().getElementType(), Value(b.inputs[0]));
}

} // namespace

Expr Batch::mapped(unsigned operand) const {
  Expr x = inputs[operand];
  return isMapped[operand] ? x : x.expand(prefix(x.shape()));
}

Expr Batch::aligned(unsigned operand, int64_t rank) const {
  return isMapped[operand] ? padAfterBatch(inputs[operand], rank)
                           : inputs[operand];
}

Shape Batch::exampleShape(unsigned operand) const {
  Shape shape = inputs[operand].shape();
  return Shape(llvm::drop_begin(shape, isMapped[operand]));
}

Shape Batch::prefix(const Shape &shape) const {
  Shape whole{size};
  whole.append(shape);
  return whole;
}

Expr Batch::rebuild(ArrayRef<Value> operands,
                    ArrayRef<NamedAttribute> changed) const {
  NamedAttrList attributes(op->getAttrs());
  for (NamedAttribute attribute : changed)
    attributes.set(attribute.getName(), attribute.getValue());
  // The old result lends its element type to an op that states one.
  return inputs[0]
      .with(op->getResult(0))
      .build(op->getName().getStringRef(), operands, attributes);
}

Expr batchAlongAxes(const Batch &b) {
  SmallVector<Value> operands;
  for (auto [position, input] : llvm::enumerate(b.inputs))
    operands.push_back(
        isa<TensorType>(Value(input).getType()) ? b.mapped(position) : input);
  Builder builder(b.op);
  NamedAttrList changed;
  if (auto axis = b.op->getAttrOfType<IntegerAttr>("axis"))
    changed.append("axis",
                   builder.getI64IntegerAttr(Batch::shift(axis.getInt())));
  if (auto axes = b.op->getAttrOfType<DenseI64ArrayAttr>("axes"))
    changed.append("axes", builder.getDenseI64ArrayAttr(llvm::map_to_vector(
                               axes.asArrayRef(), Batch::shift)));
  return b.rebuild(operands, changed);
}

Expr ExpandOp::batch(const Batch &b) {
  Expr x = b.aligned(0, getType().getRank());
  return x.apply<ExpandOp>(b.mapped(1));
}

Expr UnexpandOp::batch(const Batch &b) {
  Expr like = b.mapped(1);
  Expr total = b.inputs[0].apply<UnexpandOp>(
      padAfterBatch(like, getX().getType().getRank()));
  return total.getRank() == like.getRank() ? total
                                           : total.reshape(like.shape());
}

Expr ConformOp::batch(const Batch &b) { return batchAlongAxes(b); }

Expr TransposeOp::batch(const Batch &b) {
  SmallVector<int64_t> permutation{0};
  for (int64_t axis : getPermutation())
    permutation.push_back(Batch::shift(axis));
  return b.inputs[0].transpose(permutation);
}

Expr ReshapeOp::batch(const Batch &b) { return batchStated(*this, b); }
Expr RandOp::batch(const Batch &b) { return batchStated(*this, b); }
Expr RandnOp::batch(const Batch &b) { return batchStated(*this, b); }
Expr RandpermOp::batch(const Batch &b) { return batchStated(*this, b); }

} // namespace pw
