#include "passes/Lowering/Replicate.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pw::kernel {
namespace {

class Replicator {
public:
  Replicator(FusedOp fused, int64_t axis, int64_t count, Sizes &sizes)
      : axis(axis), variation(fused), copies(count),
        builder(OpBuilder::atBlockEnd(fused.getBody())), sizes(sizes) {}

  void visit(Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    auto accumulate = dyn_cast<AccumulateOp>(op);
    if (reduce && llvm::is_contained(reduce.getOver(), axis)) {
      Value total = combineCopies(reduce);
      if (reduce.getOver().size() > 1)
        total = ReduceOp::create(builder, op->getLoc(), reduce.getCombiner(),
                                 total, reduce.getOver(), reduce.getPer());
      share(reduce->getResults(), total);
    } else if (accumulate && llvm::is_contained(accumulate.getOver(), axis)) {
      Value total = combineCopies(accumulate);
      cast<AccumulateOp>(builder.clone(*op)).getValueMutable().assign(total);
    } else if (auto running = dyn_cast<RunningOp>(op);
               running && std::cmp_equal(running.getAxis(), axis)) {
      chainCopies(running);
    } else if (!hasAxis(variation.of(op), axis)) {
      share(op->getResults(), builder.clone(*op, copies.front())->getResults());
    } else {
      for (auto [index, copy] : llvm::enumerate(copies))
        if (auto access = dyn_cast<AccessOpInterface>(builder.clone(*op, copy)))
          advance(access, static_cast<int64_t>(index));
    }
  }

private:
  template <typename Op>
  Value combineCopies(Op op) {
    Value total = arith::ConstantOp::create(
        builder, op.getLoc(),
        getIdentity(op.getCombiner(), op.getValue().getType()));
    for (IRMapping &copy : copies)
      total = combine(builder, op.getLoc(), op.getCombiner(), total,
                      copy.lookupOrDefault(op.getValue()));
    return total;
  }

  void chainCopies(RunningOp op) {
    ImplicitLocOpBuilder at(op.getLoc(), builder);
    Value total = arith::ConstantOp::create(
        at, getExactIdentity(op.getCombiner(), op.getType()));
    for (IRMapping &copy : copies) {
      total = advanceRunning(
          at, op.getCombiner(), total, copy.lookupOrDefault(op.getValue()),
          op.getFactor() ? copy.lookupOrDefault(Value(op.getFactor()))
                         : nullptr);
      copy.map(op.getResult(), total);
    }
  }

  void share(ValueRange old, ValueRange values) {
    for (IRMapping &copy : copies)
      copy.map(old, values);
  }

  void advance(AccessOpInterface access, int64_t steps) {
    Linear position = access.getPosition();
    position.offset =
        sizes.add(position.offset, sizes.multiply(position.strides[axis],
                                                  sizes.constant(steps)));
    access.setPosition(position);
  }

  int64_t axis;
  Variation variation;
  SmallVector<IRMapping> copies;
  OpBuilder builder;
  Sizes &sizes;
};

} // namespace

void replicate(FusedOp fused, int64_t axis, int64_t count, Sizes &sizes) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(*fused.getBody()));
  Replicator replicator(fused, axis, count, sizes);
  for (Operation *op : ops)
    replicator.visit(op);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

void unrollLastAxis(FusedOp fused, Sizes &sizes) {
  Shape shape = fused.getSizes();
  int64_t last = fused.getRank() - 1;
  int64_t length = fused.getStaticSizes().back();
  replicate(fused, last, length, sizes);
  selectAxes(fused, toList(firstAxes(last)), ArrayRef(shape).drop_back());
  addNote(fused, "a last axis of " + Twine(length) + " is unrolled");
}

} // namespace pw::kernel
