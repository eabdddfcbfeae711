// Moves each concat towards the function's results. There its parts are written
// side by side, and it costs no copy. An op that read the concat is replaced by
// one op for each part.
//
// The gradient of a slice is a concat. So this pass is also what lets the
// gradients of several slices share a kernel with the forward computation.

#include "passes/Fusion/Fusible.h"
#include "passes/Fusion/Passes.h"
#include "passes/Fusion/Seams.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace pw::fusion;

namespace pw {

#define GEN_PASS_DEF_SINKCONCATPASS
#include "passes/Fusion/Passes.h.inc"

namespace {

/// The most stores that one part of a concat may stand for; see limitLeaves.
constexpr int64_t maxLeaves = 16;
/// All copies together may be this many for each op of the function, and this
/// many more. Concats along several axes would otherwise multiply without end.
constexpr int64_t copiesPerOp = 4, spareCopies = 256;
/// A concat does not sink into an op that lies behind more products than this.
/// Beside a residual connection, its seam would cut every layer of a model.
constexpr int64_t maxProductsPassed = 1;

/// A range along one dimension. If `isLast`, it reaches the end.
struct Range {
  Size start, length;
  bool isLast = false;
};

class ConcatSinker {
public:
  explicit ConcatSinker(func::FuncOp function)
      : sizes(function), builder(function.getLoc(), function.getContext()),
        budget(spareCopies +
               copiesPerOp * std::ssize(kernel::listOps(function))),
        splintered(findSplintered(function, sizes)) {}

  void visit(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    Value replacement;
    noteDepth(op);
    if (splintered.contains(op) && !isa<tensor::ConcatOp>(op))
      return;
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      replacement = sinkThrough(generic);
    else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      replacement = sinkThrough(slice);
    else if (auto scatter = dyn_cast<kernel::ScatteredOp>(op))
      replacement = sinkThrough(scatter);
    else if (auto concat = dyn_cast<tensor::ConcatOp>(op))
      limitLeaves(concat);
    if (!replacement || replacement.getType() != op->getResult(0).getType())
      return;
    if (Operation *heir = replacement.getDefiningOp())
      depths.try_emplace(heir, depths.lookup(op));
    op->getResult(0).replaceAllUsesWith(replacement);
  }

private:
  void noteDepth(Operation *op) {
    int64_t depth = 0;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup(operand.getDefiningOp()));
    if (op->getNumResults() && isProduct(op->getResult(0)))
      ++depth;
    if (depth)
      depths[op] = depth;
  }

  /// Each leaf of nested concats is a store of its own, and doubling a tensor
  /// doubles them. A copy gives the inner concat a buffer instead.
  void limitLeaves(tensor::ConcatOp concat) {
    for (OpOperand &use : concat->getOpOperands()) {
      int64_t count =
          std::max<int64_t>(leaves.lookup(skipUnitViews(use.get(), sizes)), 1);
      if (count > maxLeaves) {
        use.set(copyTensor(builder, use.get(), sizes));
        count = 1;
      }
      leaves[concat] += count;
    }
  }

  SmallVector<Range> getRanges(tensor::ConcatOp concat) {
    SmallVector<Range> ranges;
    Size start = sizes.constant(0);
    for (Value part : concat.getInputs()) {
      ranges.push_back({start, getShape(part, sizes)[concat.getDim()]});
      start = sizes.add(start, ranges.back().length);
    }
    ranges.back().isLast = true;
    return ranges;
  }

  Value join(ArrayRef<Value> pieces, int64_t dim) {
    SmallVector<Value> parts;
    for (Value piece : pieces) {
      auto inner = piece.getDefiningOp<tensor::ConcatOp>();
      if (inner && static_cast<int64_t>(inner.getDim()) == dim)
        llvm::append_range(parts, inner.getInputs());
      else
        parts.push_back(piece);
    }
    return parts.size() == 1 ? parts.front()
                             : tensor::ConcatOp::create(builder, dim, parts);
  }

  /// The parts of `concat` that `range` covers; null if that is not known.
  Value takeParts(tensor::ConcatOp concat, const Range &range) {
    auto start = getConstantIntValue(range.start),
         length = getConstantIntValue(range.length);
    auto dim = static_cast<int64_t>(concat.getDim());
    SmallVector<Value> pieces;
    for (auto [part, own] : llvm::zip(concat.getInputs(), getRanges(concat))) {
      if (own.start == range.start && own.length == range.length)
        return part;
      auto ownStart = getConstantIntValue(own.start),
           ownLength = getConstantIntValue(own.length);
      if (!start || !ownStart || !(length || range.isLast) ||
          !(ownLength || own.isLast)) {
        start.reset();
        continue;
      }
      constexpr int64_t end = std::numeric_limits<int64_t>::max();
      int64_t from = std::max(*start, *ownStart);
      int64_t to = std::min(length ? *start + *length : end,
                            ownLength ? *ownStart + *ownLength : end);
      if (from >= to)
        continue;
      Size skipped = sizes.constant(from - *ownStart);
      pieces.push_back(take(part, dim,
                            {skipped,
                             to == end ? sizes.subtract(own.length, skipped)
                                       : sizes.constant(to - from),
                             to == end}));
    }
    return start && !pieces.empty() ? join(pieces, dim) : nullptr;
  }

  Value take(Value tensor, int64_t dim, const Range &range) {
    Shape shape = getShape(tensor, sizes);
    if (isZeroInteger(range.start) && range.length == shape[dim])
      return tensor;
    if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
      if (static_cast<int64_t>(concat.getDim()) != dim)
        return join(llvm::map_to_vector(
                        concat.getInputs(),
                        [&](Value part) { return take(part, dim, range); }),
                    static_cast<int64_t>(concat.getDim()));
      if (Value parts = takeParts(concat, range))
        return parts;
    }
    Shape offsets(shape.size(), sizes.constant(0));
    offsets[dim] = range.start;
    shape[dim] = range.length;
    return tensor::ExtractSliceOp::create(
        builder, tensor, offsets, shape,
        Shape(shape.size(), sizes.constant(1)));
  }

  Value sinkThrough(tensor::ExtractSliceOp slice) {
    Value result = slice.getSource();
    if (!result.getDefiningOp<tensor::ConcatOp>() || !slice.hasUnitStride())
      return nullptr;
    for (auto [dim, start, length] : llvm::enumerate(
             normalize(slice.getMixedOffsets()), getShape(slice, sizes)))
      result = take(result, static_cast<int64_t>(dim), {start, length});
    return result;
  }

  Value sinkThrough(linalg::GenericOp op) {
    for (OpOperand *input : op.getDpsInputOperands()) {
      auto concat = input->get().getDefiningOp<tensor::ConcatOp>();
      if (!concat || concat.getInputs().size() > maxSunkParts || budget <= 0 ||
          depths.lookup(op) - depths.lookup(concat) > maxProductsPassed)
        continue;
      AffineExpr along =
          op.getMatchingIndexingMap(input).getResult(concat.getDim());
      if (!isa<AffineDimExpr>(along))
        continue;
      SmallVector<Value> pieces;
      for (const Range &range : getRanges(concat))
        pieces.push_back(restrict(op, cast<AffineDimExpr>(along), range));
      builder.setInsertionPoint(op);
      if (auto dim = op.getIndexingMapsArray().back().getResultPosition(along))
        return join(pieces, *dim);
      return combine(op, pieces);
    }
    return nullptr;
  }

  /// `op` on one range of a loop.
  Value restrict(linalg::GenericOp op, AffineDimExpr loop, const Range &range) {
    --budget;
    builder.setInsertionPoint(op);
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    SmallVector<Value> inputs(op.getInputs());
    for (auto [input, map] : llvm::zip(inputs, maps))
      if (auto dim = map.getResultPosition(loop))
        input = take(input, *dim, range);
    Shape shape = getShape(op.getResult(0), sizes);
    if (auto dim = maps.back().getResultPosition(loop))
      shape[*dim] = range.length;
    Value start = sizes.value(range.start);
    Value piece = rebuildGeneric(
        op, inputs, maps, op.getIteratorTypesArray(), shape,
        [&](OpBuilder &nested, unsigned dim) -> Value {
          Value index = linalg::IndexOp::create(nested, op.getLoc(), dim);
          if (dim != loop.getPosition())
            return index;
          return arith::AddIOp::create(nested, op.getLoc(), index, start);
        });
    Value deeper = sinkThrough(piece.getDefiningOp<linalg::GenericOp>());
    return deeper ? deeper : piece;
  }

  /// Combines the reductions of the parts, as `op` would.
  Value combine(linalg::GenericOp op, ArrayRef<Value> pieces) {
    kernel::Combiner combiner =
        kernel::matchCombiner(&op.getBody()->front()).value();
    return mapTensors(builder, pieces, sizes,
                      [&](OpBuilder &nested, Location loc, ValueRange scalars) {
                        Value total = scalars.front();
                        for (Value next : scalars.drop_front())
                          total = kernel::combine(nested, loc, combiner, total,
                                                  next);
                        return total;
                      });
  }

  /// Parts along an axis that is not indexed go to parts of the table.
  Value sinkThrough(kernel::ScatteredOp op) {
    auto concat = op.getUpdates().getDefiningOp<tensor::ConcatOp>();
    if (!concat || concat.getInputs().size() > maxSunkParts || budget <= 0 ||
        !op.getStarts().empty() ||
        !llvm::is_contained(op.getDims(), concat.getDim()))
      return nullptr;
    // To update one row, its pieces would each take a copy of the whole table.
    if (op.getUpdates().getType().getRank() < op.getBase().getType().getRank())
      return nullptr;
    auto along = static_cast<int64_t>(concat.getDim());
    int64_t dim = llvm::find(op.getDims(), along) - op.getDims().begin();
    SmallVector<Value> pieces;
    for (auto [part, range] :
         llvm::zip(concat.getInputs(), getRanges(concat))) {
      --budget;
      auto indices = llvm::map_to_vector(op.getIndices(),
                                         [&, &range = range](Value index) {
                                           return take(index, along, range);
                                         });
      Value base = take(op.getBase(), dim, range);
      pieces.push_back(kernel::ScatteredOp::create(
          builder, base.getType(), op.getCombiner(), part, base, indices,
          ValueRange(), op.getDims()));
    }
    return join(pieces, dim);
  }

  Sizes sizes;
  ImplicitLocOpBuilder builder;
  int64_t budget;
  DenseSet<Operation *> splintered;
  DenseMap<Value, int64_t> leaves;
  /// The most products on a path to each op.
  DenseMap<Operation *, int64_t> depths;
};

struct SinkConcat : impl::SinkConcatPassBase<SinkConcat> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration() ||
        kernel::listOps<tensor::ConcatOp>(function).empty())
      return markAllAnalysesPreserved();
    if (failed(checkFusable(function)))
      return signalPassFailure();
    ConcatSinker sinker(function);
    for (Operation *op : kernel::listOps(function))
      sinker.visit(op);
    kernel::eraseDeadOps(function.front());
  }
};

} // namespace
} // namespace pw
