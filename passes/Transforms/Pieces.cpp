#include "passes/Transforms/Pieces.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::unroll {
namespace {

/// A 4×4 matrix as a row. A longer axis fills the lanes of a vector itself.
constexpr int64_t maxShortAxis = 16;

ArrayRef<int64_t> getShape(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

} // namespace

ArrayRef<int64_t> getInnerShape(Value tensor) {
  ArrayRef<int64_t> shape = getShape(tensor);
  auto isShort = [](int64_t size) { return size >= 1 && size <= maxShortAxis; };
  return shape.take_back(llvm::find_if_not(llvm::reverse(shape), isShort) -
                         shape.rbegin());
}

ArrayRef<int64_t> getOuterShape(Value tensor) {
  return getShape(tensor).drop_back(getInnerShape(tensor).size());
}

int64_t countPieces(Value tensor) {
  return ShapedType::getNumElements(getInnerShape(tensor));
}

SmallVector<Index> listIndices(ArrayRef<int64_t> shape) {
  SmallVector<Index> indices;
  SmallVector<int64_t> strides = computeStrides(shape);
  for (int64_t position : llvm::seq(ShapedType::getNumElements(shape)))
    indices.emplace_back(delinearize(position, strides));
  return indices;
}

bool hasConstantPieces(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto constant = dyn_cast_or_null<ConstantOp>(op))
    return constant.getValue().isSplat() || getOuterShape(tensor).empty();
  if (auto iota = dyn_cast_or_null<IotaOp>(op))
    return !iota.getType().getElementType().isInteger(1) &&
           wrapAxis(iota.getAxis(), iota.getType().getRank()) >=
               std::ssize(getOuterShape(tensor));
  return isa_and_nonnull<ZerosOp, OnesOp>(op);
}

void Pieces::moveAfter(Operation *op) {
  builder.setInsertionPointAfter(op);
  location = op->getLoc();
}

void Pieces::define(Value tensor, ArrayRef<Value> pieces) {
  known[tensor].assign(pieces.begin(), pieces.end());
}

Expr Pieces::get(Value tensor, ArrayRef<int64_t> index) {
  ArrayRef<int64_t> shape = getInnerShape(tensor);
  Index own(shape.size());
  for (auto [i, size, given] : llvm::zip(
           llvm::reverse(own), llvm::reverse(shape), llvm::reverse(index)))
    i = size == 1 ? 0 : given;
  int64_t position = linearize(own, computeStrides(shape));
  SmallVector<Value> &pieces = known[tensor];
  pieces.resize(countPieces(tensor));
  if (!pieces[position])
    pieces[position] = extract(tensor, own, position);
  return at(pieces[position]);
}

Expr Pieces::extract(Value tensor, const Index &index, int64_t position) {
  Expr x = at(tensor);
  int64_t outer = std::ssize(getOuterShape(tensor));
  if (!hasConstantPieces(tensor)) {
    if (index.empty())
      return x;
    for (auto [axis, i] : llvm::enumerate(index))
      x = x.slice(outer + axis, x.index(i), x.index(1));
    return x.reshape(getSizes(tensor));
  }
  Operation *op = tensor.getDefiningOp();
  if (auto iota = dyn_cast<IotaOp>(op))
    return x.constant(index[wrapAxis(iota.getAxis(), x.getRank()) - outer]);
  auto constant = dyn_cast<ConstantOp>(op);
  if (!constant)
    return x.constant(isa<OnesOp>(op));
  auto type = x.getType().clone(ArrayRef<int64_t>());
  Attribute element = constant.getValue().getValues<Attribute>()[position];
  return at(ConstantOp::create(
      builder, location, type,
      cast<DenseIntOrFPElementsAttr>(DenseElementsAttr::get(type, element))));
}

Shape Pieces::getSizes(Value tensor) {
  Shape sizes;
  for (int64_t axis = 0; axis < std::ssize(getOuterShape(tensor)); ++axis)
    sizes.push_back(at(tensor).size(axis));
  return sizes;
}

Expr Pieces::fill(Expr piece, Value tensor) {
  if (piece.getType().hasStaticShape() &&
      piece.getType().getShape() == getOuterShape(tensor))
    return piece;
  return piece.expand(getSizes(tensor));
}

Expr Pieces::join(Value tensor) {
  Expr whole = at(tensor);
  SmallVector<Value> columns = known.at(tensor);
  if (getInnerShape(tensor).empty())
    return fill(at(columns.front()), tensor).retype(tensor.getType());
  for (Value &column : columns)
    column = fill(at(column), tensor).insertAxes(-1);
  Expr joined = whole.concat(columns, -1);
  if (getInnerShape(tensor).size() > 1)
    joined = joined.reshape(whole.shape());
  return joined.retype(tensor.getType());
}

} // namespace pw::unroll
