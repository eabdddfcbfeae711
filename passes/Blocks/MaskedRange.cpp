#include "passes/Blocks/MaskedRange.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::fusion;
using mlir::arith::CmpIPredicate;
using pw::kernel::Combiner;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

bool isInside(Value value, Operation *op) {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

/// The ops in `around` that give `tensor`, each after its operands. Nothing if
/// it needs more than pointwise work, and the step of `loop`.
std::optional<SetVector<Operation *>> findCone(Value tensor, LoopOp loop,
                                               Operation *around) {
  SetVector<Operation *> ops;
  SetVector<Value> needed;
  needed.insert(tensor);
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    if (!isInside(value, around) || value == loop.getStep())
      continue;
    Operation *op = value.getDefiningOp();
    if (!op || (isa<TensorType>(value.getType()) && !isDestination(value) &&
                !isPointwise(value) && !isLayout(value)))
      return std::nullopt;
    ops.insert(op);
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (!isInside(operand, op))
          needed.insert(operand);
    });
  }
  auto sorted = ops.takeVector();
  computeTopologicalSorting(sorted);
  return SetVector<Operation *>(llvm::from_range, sorted);
}

/// The first position at which the mask is not `outside`, and the one after the
/// last, as vectors of one i64.
SmallVector<Value> writeEnds(BlockBuilder &builder, Value mask, int64_t dim,
                             TypedAttr outside) {
  Type i32 = builder.getBuilder().getI32Type();
  Value isLive = builder.map(
      mask, i32, [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Value other = arith::ConstantOp::create(at, outside);
        Value differs =
            outside.getType().isFloat()
                ? arith::CmpFOp::create(at, arith::CmpFPredicate::UNE, x[0],
                                        other)
                      .getResult()
                : arith::CmpIOp::create(at, CmpIPredicate::ne, x[0], other);
        return arith::ExtUIOp::create(at, i32, differs);
      });
  auto others =
      llvm::to_vector(llvm::seq(cast<ShapedType>(mask.getType()).getRank()));
  llvm::erase(others, dim);
  isLive = builder.reduce(isLive, others, Combiner::max);
  auto findEnd = [&](Combiner combiner, int64_t past, int64_t none) {
    Value positions = builder.map(
        isLive, builder.getBuilder().getI64Type(),
        [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
          Value position = arith::AddIOp::create(
              at,
              arith::IndexCastOp::create(at, at.getI64Type(),
                                         linalg::IndexOp::create(at, 0)),
              arith::ConstantIntOp::create(at, past, 64));
          return arith::SelectOp::create(
              at, arith::TruncIOp::create(at, at.getI1Type(), x[0]), position,
              arith::ConstantIntOp::create(at, none, 64));
        });
    return builder.lift(builder.reduce(positions, 0, combiner));
  };
  return {findEnd(Combiner::min, 0, INT64_MAX), findEnd(Combiner::max, 1, 0)};
}

} // namespace

bool isKnownAhead(Value tensor, LoopOp loop, int64_t maxCost) {
  std::optional<SetVector<Operation *>> ops = findCone(tensor, loop, loop);
  if (!ops)
    return false;
  int64_t cost = 0;
  for (Operation *op : *ops) {
    // A test of stored scores seldom removes a whole range.
    if (llvm::any_of(op->getOperands(),
                     [](Value operand) { return isProduct(operand); }))
      return false;
    if (isPointwise(op->getResult(0)))
      cost += cast<FusibleOpInterface>(op).getElementCost();
  }
  return cost <= maxCost;
}

Window::Range findRange(Value mask, int64_t dim, TypedAttr outside, LoopOp loop,
                        Sizes &sizes) {
  Operation *around = loop;
  while (isa<LoopOp>(around->getParentOp()) &&
         findCone(mask, loop, around->getParentOp()))
    around = around->getParentOp();

  ImplicitLocOpBuilder builder(mask.getLoc(), around);
  Type ends =
      getTensorType({getAsOpFoldResult(loop.getSteps())}, builder.getI64Type());
  auto search = LoopOp::create(builder, TypeRange{ends, ends}, loop.getSteps(),
                               ValueRange(), ArrayRef<int64_t>{0, 0});
  search.setIndependent(true);
  kernel::addNote(search, "finds the range of each block that a mask leaves");
  builder.setInsertionPointToEnd(search.getBody());
  IRMapping copies;
  copies.map(loop.getStep(), search.getStep());
  for (Operation *op :
       findCone(mask, loop, around).value_or(SetVector<Operation *>()))
    builder.clone(*op, copies);
  auto next = kernel::NextOp::create(builder, ValueRange());
  BlockBuilder inside(next, mask.getLoc(), sizes);
  next->setOperands(
      writeEnds(inside, copies.lookupOrDefault(mask), dim, outside));

  builder.setInsertionPointToStart(loop.getBody());
  auto read = [&](Value all) -> Size {
    return arith::IndexCastOp::create(
               builder, builder.getIndexType(),
               tensor::ExtractOp::create(builder, all, loop.getStep()))
        .getResult();
  };
  Size first = read(search.getStacks()[0]), last = read(search.getStacks()[1]);
  // A range starts and ends on a cache line.
  Size all = getShape(mask, sizes)[dim], one = sizes.constant(1),
       line = sizes.constant(CostModel(loop).getLineElements());
  // A kernel of no points would leave its sums unwritten.
  first = sizes.min(first, sizes.subtract(sizes.max(all, one), one));
  Size start = sizes.subtract(first, sizes.modulo(first, line));
  Size lines =
      sizes.ceilDivide(sizes.max(sizes.subtract(last, start), one), line);
  if (Size count = sizes.divideExactly(all, line))
    return {start, sizes.multiply(sizes.min(lines, count), line)};
  return {start,
          sizes.min(sizes.multiply(lines, line), sizes.subtract(all, start))};
}

} // namespace pw::blocks
