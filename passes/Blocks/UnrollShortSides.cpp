// Writes each op of a web once for each place on its short loops. A *piece* is
// a tensor at one such place, without those dimensions. ShortSides.h says which
// ops these are.

#include "passes/Blocks/Passes.h"
#include "passes/Blocks/ShortSides.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace pw::fusion;
using namespace pw::kernel;
using linalg::GenericOp;

namespace pw {

#define GEN_PASS_DEF_UNROLLSHORTSIDESPASS
#include "passes/Blocks/Passes.h.inc"

namespace blocks {
namespace {

/// A position on each loop of an op. Only those of unrolled loops count.
using Place = SmallVector<int64_t>;
using Body = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

/// A tensor, with the loop along each of its dimensions, or -1 for index 0.
using Access = LoopNest::Access;

/// The pieces of each tensor, in row-major order.
using Pieces = DenseMap<std::pair<Value, Axes>, SmallVector<Value>>;

/// Whether no element can be -0.
bool isSquare(Value tensor) {
  auto op = tensor.getDefiningOp<GenericOp>();
  auto product = op ? op.getBody()
                          ->getTerminator()
                          ->getOperand(0)
                          .getDefiningOp<arith::MulFOp>()
                    : nullptr;
  return product && product.getLhs() == product.getRhs();
}

/// The same elements, in the first tensor that is no transpose or broadcast.
Access skipCopies(Access access) {
  while (auto copy = access.tensor.getDefiningOp<GenericOp>()) {
    if (!isLayout(access.tensor))
      break;
    Access source{copy.getInputs().front(), {}};
    for (AffineExpr index : copy.getIndexingMapsArray().front().getResults()) {
      auto dim = dyn_cast<AffineDimExpr>(index);
      source.loops.push_back(dim ? access.loops[dim.getPosition()] : -1);
    }
    access = source;
  }
  return access;
}

class OpUnroller {
public:
  OpUnroller(Operation *op, const Web &web, Pieces &pieces, Sizes &sizes)
      : op(op), web(web), pieces(pieces), sizes(sizes),
        builder(op->getLoc(), op), nest(LoopNest::of(op, sizes).value()),
        unrolled(web.loops.at(op)),
        left(toList(firstAxes(nest.loops.size()) & ~unrolled)),
        element(getElementTypeOrSelf(op->getResult(0))) {}

  void run() {
    Axes dims = nest.result.findDims(unrolled);
    SmallVector<int64_t> order;
    for (int64_t dim : toList(dims))
      order.push_back(nest.result.loops[dim]);
    SmallVector<Value> built;
    for (const Place &place : listPlaces(order, Place(nest.loops.size())))
      built.push_back(buildPiece(place));
    Value result = op->getResult(0);
    if (web.dims.contains(result)) {
      pieces[{result, dims}] = built;
      return;
    }
    Value whole = dims ? join(built, dims) : built.front();
    result.replaceAllUsesWith(whole);
    pieces[{whole, dims}] = built;
  }

private:
  /// `start` with each position on these loops, in row-major order.
  SmallVector<Place> listPlaces(ArrayRef<int64_t> loops, const Place &start) {
    SmallVector<Place> places{start};
    for (int64_t loop : loops)
      for (Place &place : std::exchange(places, {}))
        for (place[loop] = 0; place[loop] < getLength(loop); ++place[loop])
          places.push_back(place);
    return places;
  }

  int64_t getLength(int64_t loop) {
    return getConstantIntValue(nest.loops[loop]).value();
  }

  Shape getShapeOf(ArrayRef<int64_t> loops) {
    return llvm::map_to_vector(loops,
                               [&](int64_t loop) { return nest.loops[loop]; });
  }

  /// An input at a place: its piece, or else a slice.
  Access read(const Access &input, const Place &place) {
    Axes dims = input.findDims(unrolled);
    if (!dims)
      return input;
    Shape shape = getShape(input.tensor, sizes),
          offsets(shape.size(), sizes.constant(0)),
          steps(shape.size(), sizes.constant(1));
    Access slice = input, piece;
    int64_t number = 0;
    for (auto [dim, loop] : llvm::enumerate(input.loops)) {
      if (!hasAxis(dims, static_cast<int64_t>(dim))) {
        piece.loops.push_back(loop);
        continue;
      }
      number = number * getLength(loop) + place[loop];
      offsets[dim] = sizes.constant(place[loop]);
      shape[dim] = sizes.constant(1);
      slice.loops[dim] = -1;
    }
    // A later web may have replaced the piece of an earlier one.
    if (auto found = pieces.find({input.tensor, dims});
        found != pieces.end() &&
        found->second[number].getParentBlock() == op->getBlock()) {
      piece.tensor = found->second[number];
      return piece;
    }
    Value &known = slices[{input.tensor, dims, number}];
    if (!known)
      known = tensor::ExtractSliceOp::create(builder, input.tensor, offsets,
                                             shape, steps);
    slice.tensor = known;
    return slice;
  }

  AffineMap getMap(ArrayRef<int64_t> along, ArrayRef<int64_t> loops) {
    auto indices = llvm::map_to_vector(along, [&](int64_t loop) {
      return builder.getAffineDimExpr(llvm::find(loops, loop) - loops.begin());
    });
    return AffineMap::get(loops.size(), 0, indices, builder.getContext());
  }

  Value build(ArrayRef<Access> inputs, const Access &output,
              ArrayRef<int64_t> loops, Body body) {
    SmallVector<Value> tensors;
    SmallVector<AffineMap> maps;
    for (const Access &input : inputs) {
      // A map may not have more indices than there are loops.
      auto along = llvm::filter_to_vector(
          input.loops, [](int64_t loop) { return loop >= 0; });
      tensors.push_back(view(input.tensor, getShapeOf(along)));
      maps.push_back(getMap(along, loops));
    }
    maps.push_back(getMap(output.loops, loops));
    auto kinds = llvm::map_to_vector(loops, [&](int64_t loop) {
      return llvm::is_contained(output.loops, loop)
                 ? utils::IteratorType::parallel
                 : utils::IteratorType::reduction;
    });
    return GenericOp::create(
               builder, output.tensor.getType(), tensors, output.tensor, maps,
               kinds,
               [&](OpBuilder &nested, Location loc, ValueRange scalars) {
                 ImplicitLocOpBuilder inside(loc, nested);
                 linalg::YieldOp::create(inside, body(inside, scalars));
               })
        .getResult(0);
  }

  /// A pointwise op along `loops`.
  Access map(ArrayRef<Access> inputs, ArrayRef<int64_t> loops, Body body) {
    Access output{tensor::EmptyOp::create(builder, getShapeOf(loops), element),
                  llvm::to_vector(loops)};
    output.tensor = build(inputs, output, loops, body);
    return output;
  }

  /// The terms with their dimensions in the order of `loops`.
  Value arrange(const Access &terms, ArrayRef<int64_t> loops) {
    if (ArrayRef(terms.loops) == loops)
      return terms.tensor;
    return map(terms, loops,
               [](ImplicitLocOpBuilder &, ValueRange x) { return x[0]; })
        .tensor;
  }

  /// Combines the terms over the reduced loops that are left.
  Value reduce(const Access &terms, Combiner combiner) {
    auto isKept = [&](int64_t loop) { return !hasAxis(nest.reduced, loop); };
    Access total{terms.tensor, llvm::filter_to_vector(terms.loops, isKept)};
    if (total.loops != terms.loops) {
      Value start =
          arith::ConstantOp::create(builder, getIdentity(combiner, element));
      Value empty =
          tensor::EmptyOp::create(builder, getShapeOf(total.loops), element);
      total.tensor = linalg::FillOp::create(builder, start, empty).getResult(0);
      total.tensor =
          build(terms, total, terms.loops,
                [&](ImplicitLocOpBuilder &at, ValueRange x) {
                  return combine(at, at.getLoc(), combiner, x[1], x[0]);
                });
    }
    return arrange(total, llvm::filter_to_vector(left, isKept));
  }

  /// Each input at each place of the short sum.
  SmallVector<Access> readTerms(const Place &place) {
    SmallVector<Access> terms;
    for (const Place &term : listPlaces(toList(unrolled & nest.reduced), place))
      for (const Access &input : nest.inputs)
        terms.push_back(read(input, term));
    return terms;
  }

  Value buildPiece(const Place &place) {
    SmallVector<Access> terms = readTerms(place);
    if (isa<ViewOp>(op))
      return view(terms.front().tensor,
                  pick(getShape(op->getResult(0), sizes),
                       firstAxes(nest.result.loops.size()) &
                           ~nest.result.findDims(unrolled)));
    auto generic = dyn_cast<GenericOp>(op);
    if (!generic)
      return buildProduct(terms);
    return nest.reduced ? buildReduction(generic, terms)
                        : buildPointwise(generic, terms, place);
  }

  Value buildPointwise(GenericOp generic, ArrayRef<Access> inputs,
                       const Place &place) {
    auto body = [&](ImplicitLocOpBuilder &at, ValueRange scalars) {
      IRMapping mapping;
      mapping.map(generic.getBody()->getArguments(), scalars);
      for (Operation &inner : generic.getBody()->without_terminator()) {
        auto index = dyn_cast<linalg::IndexOp>(inner);
        if (!index) {
          at.clone(inner, mapping);
          continue;
        }
        auto loop = static_cast<int64_t>(index.getDim());
        Value position =
            hasAxis(unrolled, loop)
                ? Value(arith::ConstantIndexOp::create(at, place[loop]))
                : linalg::IndexOp::create(at, llvm::find(left, loop) -
                                                  left.begin());
        mapping.map(index.getResult(), position);
      }
      return mapping.lookupOrDefault(
          generic.getBody()->getTerminator()->getOperand(0));
    };
    return map(inputs, left, body).tensor;
  }

  Value buildReduction(GenericOp generic, ArrayRef<Access> terms) {
    Combiner combiner = matchCombiner(&generic.getBody()->front()).value();
    // A sum starts from 0, so it is never -0.
    bool addsZero = combiner == Combiner::add && element.isFloat() &&
                    !(nest.reduced & ~unrolled) &&
                    !isSquare(nest.inputs.front().tensor);
    auto body = [&](ImplicitLocOpBuilder &at, ValueRange x) {
      Value total = x.front();
      for (Value term : x.drop_front().drop_back())
        total = combine(at, at.getLoc(), combiner, total, term);
      if (addsZero)
        total = combine(at, at.getLoc(), combiner, total,
                        arith::ConstantOp::create(at, at.getZeroAttr(element)));
      return total;
    };
    return reduce(terms.size() > 1 ? map(terms, left, body) : terms.front(),
                  combiner);
  }

  Value buildProduct(ArrayRef<Access> factors) {
    if (nest.reduced & unrolled)
      return map(factors, left,
                 [&](ImplicitLocOpBuilder &at, ValueRange x) {
                   Value total =
                       arith::ConstantOp::create(at, at.getZeroAttr(element));
                   for (size_t i = 0; i + 1 < x.size(); i += 2)
                     total = math::FmaOp::create(at, x[i], x[i + 1], total);
                   return total;
                 })
          .tensor;
    // The loops follow the large factor, so that its kernel can take the sum.
    std::array sources{skipCopies(factors[0]), skipCopies(factors[1])};
    if (estimateVolume(sources[1].tensor, sizes) >
        estimateVolume(sources[0].tensor, sizes))
      std::swap(sources[0], sources[1]);
    llvm::SetVector<int64_t> order;
    for (int64_t loop : llvm::concat<int64_t>(sources[0].loops, left))
      if (loop >= 0)
        order.insert(loop);
    // The flag lets the sum take each term by a multiply-add.
    return reduce(map(sources, order.getArrayRef(),
                      [](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
                        return arith::MulFOp::create(
                            at, x[0], x[1], arith::FastMathFlags::contract);
                      }),
                  Combiner::add);
  }

  static RankedTensorType getType(const Shape &shape, Value like) {
    return RankedTensorType::get(decomposeMixedValues(shape).first,
                                 getElementTypeOrSelf(like));
  }

  Value view(Value tensor, const Shape &shape) {
    if (shape == getShape(tensor, sizes))
      return tensor;
    return ViewOp::create(builder, getType(shape, tensor), tensor,
                          decomposeMixedValues(shape).second);
  }

  /// The whole result. Pieces along several dimensions are stacked in front.
  Value join(ArrayRef<Value> parts, Axes dims) {
    Shape shape = getShape(op->getResult(0), sizes);
    Axes others = firstAxes(shape.size()) & ~dims;
    bool isStacked = llvm::popcount(dims) > 1;
    int64_t axis = isStacked ? 0 : llvm::countr_zero(dims);
    Shape part = pick(shape, others);
    part.insert(part.begin() + axis, sizes.constant(1));
    auto views = llvm::map_to_vector(
        parts, [&](Value piece) { return view(piece, part); });
    part[axis] = sizes.constant(std::ssize(parts));
    Value all = tensor::ConcatOp::create(builder, getType(part, views.front()),
                                         axis, views);
    if (!isStacked)
      return all;
    Access stack;
    for (Axes group : {dims, others})
      for (int64_t dim : toList(group))
        stack.loops.push_back(nest.result.loops[dim]);
    stack.tensor = view(all, getShapeOf(stack.loops));
    return arrange(stack, nest.result.loops);
  }

  Operation *op;
  const Web &web;
  Pieces &pieces;
  Sizes &sizes;
  ImplicitLocOpBuilder builder;
  LoopNest nest;
  Axes unrolled;
  /// The loops that are not unrolled.
  SmallVector<int64_t> left;
  Type element;
  DenseMap<std::tuple<Value, Axes, int64_t>, Value> slices;
};

void unrollWebs(Block &block, const CostModel &costs, Sizes &sizes) {
  DenseSet<Operation *> declined;
  Pieces pieces;
  // Nothing is freed before the end, since the maps hold addresses.
  Block replaced;
  while (std::optional<Web> web = findWeb(block, declined, costs, sizes)) {
    auto ops = llvm::filter_to_vector(
        llvm::make_pointer_range(block),
        [&](Operation *op) { return web->loops.contains(op); });
    for (Operation *op : ops)
      OpUnroller(op, *web, pieces, sizes).run();
    for (Operation *op : ops) {
      op->dropAllReferences();
      op->moveBefore(&replaced, replaced.end());
    }
  }
  for (LoopOp loop : block.getOps<LoopOp>())
    unrollWebs(*loop.getBody(), costs, sizes);
}

} // namespace
} // namespace blocks

namespace {

struct UnrollShortSides : impl::UnrollShortSidesPassBase<UnrollShortSides> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    CostModel costs(function);
    // A core keeps the tiles of a chain in its cache instead.
    if (function.isDeclaration() || costs.target.runtimeLevel != Level::device)
      return markAllAnalysesPreserved();
    if (failed(checkFusable(function)))
      return signalPassFailure();
    Sizes sizes(function);
    blocks::unrollWebs(function.front(), costs, sizes);
    eraseDeadOps(function.front());
  }
};

} // namespace
} // namespace pw
