#include "passes/Blocks/Window.h"

#include "passes/Fusion/Indexing.h"

using namespace mlir;
using pw::conversion::Tensor;
using pw::kernel::Combiner;
using pw::kernel::LoopOp;

namespace pw::blocks {

//===----------------------------------------------------------------------===//
// BlockBuilder
//===----------------------------------------------------------------------===//

BlockBuilder::BlockBuilder(Operation *before, Location location, Sizes &sizes)
    : TensorBuilder(before, sizes) {
  builder.setLoc(location);
}

Tensor BlockBuilder::wrap(Value x) { return {x, fusion::getShape(x, sizes)}; }

Value BlockBuilder::reshape(Value x, const Shape &shape) {
  return view(wrap(x), shape).value;
}

Value BlockBuilder::lift(Value x) {
  Shape shape = wrap(x).shape;
  shape.insert(shape.begin(), sizes.constant(1));
  return reshape(x, shape);
}

Value BlockBuilder::slice(Value x, int64_t dim, Size start, Size length) {
  Shape shape = wrap(x).shape, offsets(shape.size(), sizes.constant(0));
  offsets[dim] = start;
  shape[dim] = length;
  return tensor::ExtractSliceOp::create(builder, x, offsets, shape,
                                        Shape(shape.size(), sizes.constant(1)));
}

Value BlockBuilder::splat(const Shape &shape, TypedAttr value) {
  return materialize({{}, shape, value});
}

Value BlockBuilder::convert(Value x, Type element) {
  return convertTo(wrap(x), element).value;
}

Value BlockBuilder::combine(Value a, Value b, Combiner combiner) {
  return fusion::mapTensors(
      builder, {a, b}, sizes, [&](OpBuilder &at, Location loc, ValueRange x) {
        return kernel::combine(at, loc, combiner, x[0], x[1]);
      });
}

Value BlockBuilder::reduce(Value x, ArrayRef<int64_t> dims, Combiner combiner) {
  return TensorBuilder::reduce(wrap(x), dims, combiner).value;
}

Value BlockBuilder::sumTerms(Operation *product) {
  Tensor a = wrap(product->getOperand(0)), b = wrap(product->getOperand(1));
  return contract(a, b,
                  Subscripts::split(a.shape.size() == 2 ? "ik,kj->ij"
                                                        : "bik,bkj->bij"))
      .value;
}

Value BlockBuilder::map(Value x, Type element, ScalarBody body) {
  return TensorBuilder::map(wrap(x), wrap(x).shape, element, body).value;
}

//===----------------------------------------------------------------------===//
// Window
//===----------------------------------------------------------------------===//

Shape Window::getShape(Value tensor, Part part) {
  Shape shape = fusion::getShape(tensor, sizes);
  if (part >= 0)
    shape[part] = sizes.multiply(range.length, axis.getScale(tensor, part));
  return shape;
}

Value Window::takeOnce(Value tensor) {
  return map(tensor, getElementTypeOrSelf(tensor),
             [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
               Value zero = arith::ConstantOp::create(
                   at, at.getZeroAttr(x[0].getType()));
               return arith::SelectOp::create(at, range.takesBase, x[0], zero);
             });
}

Value Window::get(Value tensor, Part part) {
  if (!isa<TensorType>(tensor.getType()))
    return scalars.lookupOrDefault(tensor);
  if (Value known = copies.lookup({tensor, part}))
    return known;
  // Another op may not share it.
  if (isDestination(tensor))
    return write(tensor.getDefiningOp(),
                 axis.findCut(tensor, part).value_or(Cut()));
  if (part == partial)
    return takeOnce(get(tensor, whole));
  std::optional<Cut> cut;
  if (tensor.getDefiningOp() && isPulled(tensor, part))
    cut = part == whole ? Cut() : axis.findCut(tensor, part);
  Value own = tensor;
  if (cut)
    own = write(tensor.getDefiningOp(), *cut);
  else if (part != whole)
    own = slice(get(tensor, whole), part,
                sizes.multiply(range.start, axis.getScale(tensor, part)),
                getShape(tensor, part)[part]);
  return copies[{tensor, part}] = own;
}

void Window::copy(Operation *op) {
  if (auto loop = dyn_cast<LoopOp>(op))
    return writeLoop(loop);
  Value result = op->getResult(0);
  if (!isa<TensorType>(result.getType()))
    builder.clone(*op, scalars);
  else if (!isDestination(result))
    copies[{result, axis.getPart(result)}] = write(op, axis.getCut(op));
}

Value Window::write(Operation *op, const Cut &cut) {
  auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) {
    return get(use.get(), cut.getPart(use));
  });
  auto generic = dyn_cast<linalg::GenericOp>(op);
  tensor::ExtractOp lookup = generic ? fusion::findLookup(generic) : nullptr;
  Value table =
      lookup ? get(lookup.getTensor(), cut.getPart(lookup.getTensorMutable()))
             : nullptr;
  Shape shape = getShape(op->getResult(0), cut.result);
  builder.setLoc(op->getLoc());
  Value result = cast<fusion::FusibleOpInterface>(op).cloneForRange(
      builder, operands, shape, scalars);
  if (cut.result >= 0)
    result.setType(getTensorType(shape, getElementTypeOrSelf(result)));
  Operation *copy = result.getDefiningOp();
  if (lookup)
    fusion::findLookup(cast<linalg::GenericOp>(copy))
        .getTensorMutable()
        .assign(table);
  if (generic && cut.loop)
    shiftIndices(generic, cast<linalg::GenericOp>(copy), cut);
  return result;
}

/// An index counts from the axis's start, but in a table that is cut too.
void Window::shiftIndices(linalg::GenericOp old, linalg::GenericOp copy,
                          const Cut &cut) {
  OpOperand *local = nullptr;
  if (tensor::ExtractOp lookup = fusion::findLookup(old))
    if (Part dim = cut.getPart(lookup.getTensorMutable()); dim != whole)
      local = &fusion::findLookup(copy).getIndicesMutable()[dim];
  for (auto index : copy.getBody()->getOps<linalg::IndexOp>()) {
    if (index.getDim() != cut.loop)
      continue;
    Size start = sizes.multiply(
        range.start,
        sizes.divideExactly(fusion::getLoopShape(old, sizes)[index.getDim()],
                            axis.length));
    OpBuilder at(index->getNextNode());
    auto shifted =
        arith::AddIOp::create(at, index.getLoc(), index, sizes.value(start));
    index.getResult().replaceUsesWithIf(shifted, [&](OpOperand &use) {
      return &use != local && use.getOwner() != shifted;
    });
  }
}

void Window::writeLoop(LoopOp loop) {
  // What the steps share is built before them.
  forEachInput(loop, [&](OpOperand &use) {
    if (axis.getPart(use) != partial)
      get(use.get(), axis.getPart(use));
  });
  auto getAll = [&](MutableArrayRef<OpOperand> uses) {
    return llvm::map_to_vector(uses, [&](OpOperand &use) {
      return get(use.get(), axis.getPart(use));
    });
  };
  SmallVector<Value> firsts =
      getAll(loop->getOpOperands().take_back(loop.getCarries().size()));
  auto types =
      llvm::map_to_vector(loop.getTensors(), [&](Value result) -> Type {
        return getTensorType(getShape(result, axis.getPart(result)),
                             getElementTypeOrSelf(result));
      });
  builder.setLoc(loop.getLoc());
  auto own = LoopOp::create(builder, types, get(loop.getSteps(), whole), firsts,
                            loop.getDims());
  own.setReverse(loop.getReverse());
  own.setGuarded(loop.getGuarded());
  own.setIndependent(loop.getIndependent());
  own.setOrdered(loop.getOrdered());
  own->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  scalars.map(loop.getStep(), own.getStep());
  for (auto [old, now] : llvm::zip(loop.getCurrent(), own.getCurrent()))
    copies[{old, axis.getPart(old)}] = now;
  for (auto [old, now] : llvm::zip(loop.getTensors(), own.getTensors()))
    copies[{old, axis.getPart(old)}] = now;

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(own.getBody());
  for (Operation &op : loop.getBody()->without_terminator())
    copy(&op);
  SmallVector<Value> handed =
      getAll(loop.getBody()->getTerminator()->getOpOperands());
  kernel::NextOp::create(builder, loop.getLoc(), handed);
}

} // namespace pw::blocks
