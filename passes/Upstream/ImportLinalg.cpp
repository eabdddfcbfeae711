// linalg.generic, and every named op that has the form of one.

#include "passes/Upstream/Importer.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using namespace mlir;

namespace pw::upstream {
namespace {

/// The loop that runs along each axis of an operand, with -1 for an axis of
/// size 1 that none does. Nothing if the map computes an index.
std::optional<SmallVector<int64_t>> findLoops(linalg::LinalgOp op,
                                              OpOperand &operand) {
  SmallVector<int64_t> loops;
  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                 op.getShape(&operand))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop && !llvm::is_contained(loops, loop.getPosition()))
      loops.push_back(loop.getPosition());
    else if (index == 0 && size == 1)
      loops.push_back(-1);
    else
      return std::nullopt;
  }
  return loops;
}

Expr transposeUnlessSorted(Expr x, ArrayRef<int64_t> permutation) {
  return llvm::is_sorted(permutation) ? x : x.transpose(permutation);
}

/// `x`, with an axis for each of `rank` loops.
Expr alignWithLoops(Expr x, ArrayRef<int64_t> loops, int64_t rank) {
  auto order = llvm::to_vector(llvm::seq(x.getRank()));
  llvm::stable_sort(order,
                    [&](int64_t a, int64_t b) { return loops[a] < loops[b]; });
  Shape shape(rank, x.index(1));
  for (auto [axis, loop] : llvm::enumerate(loops))
    if (loop >= 0)
      shape[loop] = x.size(static_cast<int64_t>(axis));
  Expr sorted = transposeUnlessSorted(x, order);
  bool hasAll = x.getRank() == rank && !llvm::is_contained(loops, -1);
  return hasAll || loops.empty() ? sorted : sorted.reshape(shape);
}

/// The inverse, for an `x` that has size 1 on the other loops.
Expr alignWithOperand(Expr x, ArrayRef<int64_t> loops, Expr like) {
  auto order = llvm::filter_to_vector(loops, [](int64_t a) { return a >= 0; });
  bool hasAll =
      std::ssize(order) == x.getRank() && order.size() == loops.size();
  bool isSorted = llvm::is_sorted(order);
  for (int64_t loop = 0; loop < x.getRank(); ++loop)
    if (!llvm::is_contained(loops, loop))
      order.push_back(loop);
  Expr turned = isSorted ? x : x.transpose(order);
  return hasAll ? turned : turned.reshape(like.shape());
}

/// The op that alone joins the output's total with a term, if the order of the
/// terms does not matter to it.
Operation *findCombiner(linalg::LinalgOp op, unsigned output) {
  Value total = op.getRegionOutputArgs()[output],
        next = op.getBlock()->getTerminator()->getOperand(output);
  Operation *combiner = next.getDefiningOp();
  if (!total.hasOneUse() || !next.hasOneUse() ||
      *total.user_begin() != combiner)
    return nullptr;
  bool isKnown =
      total.getType().isInteger(1)
          ? isa<arith::AndIOp, arith::OrIOp>(combiner)
          : isa<arith::AddFOp, arith::AddIOp, arith::MulFOp, arith::MulIOp,
                arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp,
                arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp>(combiner);
  return isKnown ? combiner : nullptr;
}

/// Most often, `alignWithLoops` has just added them.
Expr dropUnitAxes(Expr x, const Shape &shape) {
  auto added = Value(x).getDefiningOp<ReshapeOp>();
  RankedTensorType type = getTensorType(shape, x.getElementType());
  if (added && added.getX().getType() == type && type.getNumDynamicDims() <= 1)
    return x.with(added.getX());
  return x.reshape(shape);
}

/// The sum of a·b over `axes`; null unless it is a product in pw's sense.
Expr contract(Expr a, Expr b, ArrayRef<int64_t> axes, const Shape &points) {
  if (!a.getRank() || !b.getRank())
    return {};
  std::array<std::string, 3> terms;
  std::array<Shape, 3> shapes;
  for (auto [axis, size] : llvm::enumerate(points)) {
    bool inA = a.getType().getDimSize(axis) != 1,
         inB = b.getType().getDimSize(axis) != 1,
         isSummed = llvm::is_contained(axes, static_cast<int64_t>(axis));
    if (isSummed && !(inA && inB) && (inA || inB || knownSize(size) != 1))
      return {};
    std::array stands{inA, inB, !isSummed && (inA || inB)};
    for (auto [term, shape, isThere] : llvm::zip(terms, shapes, stands)) {
      if (isThere)
        term += static_cast<char>('a' + axis);
      if (isThere || &shape == &shapes[2])
        shape.push_back(isThere ? size : a.index(1));
    }
  }
  std::string subscripts = terms[0] + "," + terms[1] + "->" + terms[2];
  return a
      .build(ContractOp::getOperationName(),
             {dropUnitAxes(a, shapes[0]), dropUnitAxes(b, shapes[1])},
             {{"subscripts", a.getBuilder().getStringAttr(subscripts)}})
      .reshape(shapes[2]);
}

Expr isAny(Expr bits, ArrayRef<int64_t> axes) {
  return bits.cast(bits.getBuilder().getI64Type()).sum(axes, true) > 0;
}

/// A maximum or minimum that gives `neutral` where a `?` axis is empty.
template <typename Reduction>
Expr findExtremum(Expr x, ArrayRef<int64_t> axes, Expr neutral) {
  for (int64_t axis : axes) {
    if (!x.getType().isDynamicDim(axis))
      continue;
    Shape edge = x.shape();
    edge[axis] = x.index(1);
    x = x.concat({x, neutral.expand(edge)}, axis);
  }
  return x.along<Reduction>(axes, true);
}

template <typename Reduction>
Expr reduceIgnoringNan(Expr x, ArrayRef<int64_t> axes, double identity) {
  Expr isNumber = x.apply<EqOp>(x);
  return isAny(isNumber, axes)
      .apply<SelectOp>(findExtremum<Reduction>(
                           isNumber.apply<SelectOp>(x, x.constant(identity)),
                           axes, x.constant(identity)),
                       x.constant(NAN));
}

} // namespace

Expr Importer::evaluate(AffineExpr index) const {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return wrap(domain->positions[loop.getPosition()]);
  if (auto number = dyn_cast<AffineConstantExpr>(index))
    return fromSize(scope.builder->getIndexAttr(number.getValue()));
  auto binary = cast<AffineBinaryOpExpr>(index);
  Expr a = evaluate(binary.getLHS()), b = evaluate(binary.getRHS());
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return a * b;
  case AffineExprKind::Mod:
    return a.apply<RemainderOp>(b);
  case AffineExprKind::FloorDiv:
    return floorDivide(a, b);
  default:
    return ceilDivide(a, b);
  }
}

Expr Importer::readOperand(linalg::LinalgOp op, OpOperand &operand) const {
  Expr x = get(operand.get());
  std::optional<SmallVector<int64_t>> loops = findLoops(op, operand);
  // A loop that is taken step by step has a position with no axes.
  if (loops && llvm::all_of(*loops, [&](int64_t loop) {
        return loop < 0 || domain->positions[loop].getRank();
      }))
    return alignWithLoops(x, *loops, op.getNumLoops());
  return pick(x, llvm::map_to_vector(
                     op.getMatchingIndexingMap(&operand).getResults(),
                     [&](AffineExpr index) { return evaluate(index); }));
}

FailureOr<Exprs> Importer::importPoint(linalg::LinalgOp op,
                                       const Exprs &outputs) {
  Exprs arguments;
  for (OpOperand *input : op.getDpsInputOperands())
    arguments.push_back(op.getMatchingBlockArgument(input).use_empty()
                            ? get(input->get())
                            : readOperand(op, *input));
  arguments.append(outputs);
  return importBody(*op.getBlock(), arguments);
}

/// Right for any body, such as one that finds where the maximum is.
FailureOr<Exprs> Importer::reduceInOrder(linalg::LinalgOp op,
                                         ArrayRef<int64_t> axes,
                                         const Shape &kept,
                                         const Exprs &starts) {
  Shape all = std::exchange(domain->shape, kept);
  Size steps = wrap({}).index(1);
  for (int64_t axis : axes)
    steps = wrap({}).combine<arith::MulIOp>(steps, all[axis]);
  return repeat(steps, starts, [&](Exprs totals) {
    Expr rest = totals.pop_back_val();
    for (int64_t axis : llvm::reverse(axes.drop_front())) {
      domain->positions[axis] = rest.apply<FmodOp>(fromSize(all[axis]));
      rest = rest / fromSize(all[axis]);
    }
    domain->positions[axes.front()] = rest;
    return importPoint(op, totals);
  });
}

Expr Importer::reduceAtOnce(Operation *combiner, Value total, Expr start,
                            ArrayRef<int64_t> axes) const {
  if (llvm::any_of(axes, [&](int64_t axis) {
        return knownSize(domain->shape[axis]) == 0;
      }))
    return start;
  Value term = combiner->getOperand(combiner->getOperand(0) == total);
  Expr x = get(term).expand(domain->shape);
  auto getNeutral = [&] {
    return constant(arith::getNeutralElement(combiner).value(),
                    x.getElementType());
  };
  Expr reduced =
      TypeSwitch<Operation *, Expr>(combiner)
          .Case<arith::AddFOp, arith::AddIOp>([&](auto) {
            Operation *source = term.getDefiningOp();
            Expr product;
            if (isa_and_nonnull<arith::MulFOp, arith::MulIOp>(source))
              product =
                  contract(get(source->getOperand(0)),
                           get(source->getOperand(1)), axes, domain->shape);
            return product ? product : x.sum(axes, true);
          })
          .Case<arith::MulFOp, arith::MulIOp>(
              [&](auto) { return x.along<ProdOp>(axes, true); })
          .Case<arith::MaximumFOp, arith::MaxSIOp>([&](auto) {
            return findExtremum<ReduceMaxOp>(x, axes, getNeutral());
          })
          .Case<arith::MinimumFOp, arith::MinSIOp>([&](auto) {
            return findExtremum<ReduceMinOp>(x, axes, getNeutral());
          })
          .Case([&](arith::MaxNumFOp) {
            return reduceIgnoringNan<ReduceMaxOp>(x, axes, -INFINITY);
          })
          .Case([&](arith::MinNumFOp) {
            return reduceIgnoringNan<ReduceMinOp>(x, axes, INFINITY);
          })
          .Case([&](arith::OrIOp) { return isAny(x, axes); })
          .Case([&](arith::AndIOp) { return invert(isAny(invert(x), axes)); });
  // At a tie, the derivative then goes to the terms.
  return importElementwise(combiner, {start, reduced});
}

FailureOr<Exprs> Importer::importLinalg(linalg::LinalgOp op) {
  if (op.getNumLoops() > maxRank)
    return refuse(op) << "it has more than " << maxRank << " loops";
  Shape shape(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [axis, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        if (Size &size = shape[loop.getPosition()];
            !size || ShapedType::isStatic(op.getShape(&operand)[axis]))
          size = get(operand.get()).size(static_cast<int64_t>(axis));
  llvm::SaveAndRestore inside(domain, std::optional(makeDomain(shape)));

  SmallVector<int64_t> axes;
  Shape kept = shape;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
    if (kind == utils::IteratorType::reduction)
      kept[axes.emplace_back(loop)] = wrap({}).index(1);
  Exprs starts;
  SmallVector<SmallVector<int64_t>> places;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    std::optional<SmallVector<int64_t>> loops = findLoops(op, output);
    if (!loops ||
        !llvm::all_of(llvm::seq(std::ssize(shape)), [&](int64_t loop) {
          return knownSize(shape[loop]) == 1 ||
                 llvm::is_contained(*loops, loop) !=
                     llvm::is_contained(axes, loop);
        }))
      return refuse(op) << "an output must have an axis for each parallel "
                           "loop, and no other";
    places.push_back(*loops);
    starts.push_back(readOperand(op, output));
  }

  auto combiners = llvm::map_to_vector(
      llvm::seq<unsigned>(starts.size()),
      [&](unsigned output) { return findCombiner(op, output); });
  bool isInOrder = !axes.empty() && llvm::is_contained(combiners, nullptr);
  FailureOr<Exprs> results = isInOrder ? reduceInOrder(op, axes, kept, starts)
                                       : importPoint(op, starts);
  if (failed(results))
    return failure();
  for (auto [output, result] : llvm::enumerate(*results)) {
    if (!axes.empty() && !isInOrder)
      result = reduceAtOnce(combiners[output], op.getRegionOutputArgs()[output],
                            starts[output], axes);
    result = alignWithOperand(result.expand(kept), places[output],
                              get(op.getDpsInits()[output]));
  }
  return results;
}

} // namespace pw::upstream
