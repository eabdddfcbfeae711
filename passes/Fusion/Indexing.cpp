#include "passes/Fusion/Indexing.h"

using namespace mlir;

namespace pw::fusion {
namespace {

/// `index` as a function of the kernel's axes, if it is made of loops and
/// sizes. Splitting and slicing a loop leave such sums and products.
std::optional<Linear> matchLinear(Value index, Block *body, const Point &loops,
                                  unsigned rank, Sizes &sizes) {
  Shape none(rank, sizes.constant(0));
  if (index.getParentBlock() != body || getConstantIntValue(index))
    return Linear{normalize(Size(index)).front(), none};
  if (auto loop = index.getDefiningOp<linalg::IndexOp>())
    return loops[loop.getDim()];
  Operation *op = index.getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, arith::MulIOp>(op))
    return std::nullopt;
  auto a = matchLinear(op->getOperand(0), body, loops, rank, sizes),
       b = matchLinear(op->getOperand(1), body, loops, rank, sizes);
  if (!a || !b || (isa<arith::MulIOp>(op) && b->strides != none))
    return std::nullopt;
  Size zero = sizes.constant(0), one = sizes.constant(1);
  return isa<arith::AddIOp>(op)
             ? locate({*a, *b}, {zero, {one, one}}, rank, sizes)
             : locate({*a}, {zero, {b->offset}}, rank, sizes);
}

} // namespace

tensor::ExtractOp findLookup(linalg::GenericOp op) {
  auto lookups = op.getBody()->getOps<tensor::ExtractOp>();
  return lookups.empty() ? nullptr : *lookups.begin();
}

bool isUniform(Value tensor) {
  auto op = skipLayouts(tensor).getDefiningOp<linalg::GenericOp>();
  return op && !findLookup(op) && llvm::all_of(op.getInputs(), [](Value input) {
           auto source = input.getDefiningOp<linalg::GenericOp>();
           return source && source.getInputs().empty() && !findLookup(source);
         });
}

Lookup::Lookup(tensor::ExtractOp op, const Point &loops, unsigned rank,
               Sizes &sizes) {
  Size zero = sizes.constant(0);
  for (Value index : op.getIndices()) {
    std::optional<Linear> linear =
        matchLinear(index, op->getBlock(), loops, rank, sizes);
    if (!linear) {
      linear = {zero, Shape(rank + data.size(), zero)};
      linear->strides.push_back(sizes.constant(1));
      data.push_back(index);
    }
    point.push_back(*linear);
  }
  for (Linear &index : point)
    index.strides.resize(rank + data.size(), zero);
}

SmallVector<Value> getIndices(const Lookup &lookup, const IRMapping &copies) {
  return llvm::map_to_vector(lookup.data, [&](Value index) {
    auto cast = index.getDefiningOp<arith::IndexCastOp>();
    return copies.lookupOrDefault(
        cast && cast.getIn().getType().isInteger(64) ? cast.getIn() : index);
  });
}

Value writeOffset(ImplicitLocOpBuilder &builder, ValueRange indices,
                  ArrayRef<Size> strides, Sizes &sizes) {
  auto asInteger = [&](Value value) {
    return value.getType().isIndex() ? builder.createOrFold<arith::IndexCastOp>(
                                           builder.getI64Type(), value)
                                     : value;
  };
  Value sum = arith::ConstantIntOp::create(builder, 0, 64);
  for (auto [index, stride] : llvm::zip_equal(indices, strides)) {
    Value term = asInteger(index);
    Value node = asInteger(sizes.value(stride));
    // A product with 0 would fold, and take the check of the index with it.
    term = isZeroInteger(node)
               ? builder.createOrFold<arith::MinSIOp>(term, node)
               : builder.createOrFold<arith::MulIOp>(term, node);
    sum = builder.createOrFold<arith::AddIOp>(term, sum);
  }
  return sum;
}

} // namespace pw::fusion
