#include "passes/Chains/Placement.h"

#include "dialects/Elements.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

/// Deals the axes out to the dimensions of `shape`, in order.
std::optional<Placement> regroup(ArrayRef<int64_t> axes, const Shape &shape,
                                 const Shape &extents, Sizes &sizes) {
  Placement placement(shape.size());
  for (auto [own, size] : llvm::zip(placement, shape))
    for (Size rest = size; !isOneInteger(rest);) {
      rest = axes.empty() ? Size()
                          : sizes.divideExactly(rest, extents[axes.front()]);
      if (!rest)
        return std::nullopt;
      own.push_back(axes.consume_front());
    }
  return axes.empty() ? std::optional(placement) : std::nullopt;
}

/// The axes in the order in which a position runs through them, if it visits
/// each element from 0 on once.
std::optional<SmallVector<int64_t>>
findOrder(const Linear &position, const Shape &extents, Sizes &sizes) {
  SmallVector<int64_t> left = toList(getAxes(position)), order;
  for (Size stride = sizes.constant(1); !left.empty();) {
    auto *next = llvm::find_if(
        left, [&](int64_t axis) { return position.strides[axis] == stride; });
    if (next == left.end())
      return std::nullopt;
    stride = sizes.multiply(stride, extents[*next]);
    order.insert(order.begin(), *next);
    left.erase(next);
  }
  return isZeroInteger(position.offset) ? std::optional(order) : std::nullopt;
}

} // namespace

SmallVector<int64_t> flatten(const Placement &placement) {
  SmallVector<int64_t> all;
  for (ArrayRef<int64_t> axes : placement)
    llvm::append_range(all, axes);
  return all;
}

Point toPoint(const Placement &placement, const Shape &extents, Sizes &sizes) {
  Point point(placement.size(), fusion::getZeroIndex(extents.size(), sizes));
  for (auto [index, axes] : llvm::zip(point, placement)) {
    Size stride = sizes.constant(1);
    for (int64_t axis : llvm::reverse(axes))
      index.strides[axis] =
          std::exchange(stride, sizes.multiply(stride, extents[axis]));
  }
  return point;
}

std::optional<Placement> followForward(OpOperand &use,
                                       const Placement &placement,
                                       const Shape &extents, Sizes &sizes) {
  if (auto view = dyn_cast<ViewOp>(use.getOwner()))
    return regroup(flatten(placement), fusion::getShape(view, sizes), extents,
                   sizes);
  auto op = dyn_cast<linalg::GenericOp>(use.getOwner());
  if (!op || !op.isDpsInput(&use))
    return std::nullopt;
  Placement loops(op.getNumLoops());
  for (auto [index, axes] :
       llvm::zip(op.getMatchingIndexingMap(&use).getResults(), placement))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = axes;
  for (auto [axes, size] : llvm::zip(loops, fusion::getLoopShape(op, sizes)))
    if (axes.empty() && !isOneInteger(size))
      return std::nullopt;
  Placement result;
  for (AffineExpr index : op.getIndexingMapsArray().back().getResults())
    result.push_back(loops[cast<AffineDimExpr>(index).getPosition()]);
  return result;
}

SmallVector<Placed> followOnlyUses(Placed start, const Shape &extents,
                                   Sizes &sizes) {
  SmallVector<Placed> path;
  while (start.tensor.hasOneUse()) {
    OpOperand &use = *start.tensor.use_begin();
    std::optional<Placement> next =
        followForward(use, start.placement, extents, sizes);
    if (!next || use.getOwner()->getBlock() != start.tensor.getParentBlock() ||
        fusion::isRoot(use.getOwner()->getResult(0)))
      break;
    start = path.emplace_back(Placed{use.getOwner()->getResult(0), *next});
  }
  return path;
}

Element stepBack(const Element &element, const Shape &extents, Sizes &sizes) {
  Element source = fusion::getProducer(element.tensor)
                       .getSourceElement(element, extents.size(), sizes);
  if (!source.isFlat || isa<BlockArgument>(source.tensor))
    return source;
  if (auto order = findOrder(source.point.front(), extents, sizes))
    if (auto placement = regroup(*order, fusion::getShape(source.tensor, sizes),
                                 extents, sizes))
      return {source.tensor, toPoint(*placement, extents, sizes)};
  return source;
}

bool isWidened(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  return op && op.getInputs().size() == 1 &&
         llvm::hasNItems(*op.getBody(), 2) &&
         isa<arith::ExtFOp>(op.getBody()->front()) &&
         isHalf(getElementTypeOrSelf(op.getInputs()[0])) &&
         getElementTypeOrSelf(tensor).isF32();
}

Type getSourceType(Value tensor) {
  tensor = fusion::skipLayouts(tensor);
  return getElementTypeOrSelf(
      isWidened(tensor) ? tensor.getDefiningOp()->getOperand(0) : tensor);
}

} // namespace pw::chains
