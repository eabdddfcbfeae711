#include "dialects/kernel/Order.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::kernel {

Origin getOrigin(AccessOpInterface access) {
  return {getBuffer(access), access.getPosition().offset};
}

Order::Order(FusedOp kernel)
    : kernel(kernel), all(firstAxes(kernel.getRank())) {
  DenseSet<Origin> loaded;
  for (LoadOp load : kernel.getOps<LoadOp>())
    loaded.insert(getOrigin(load));
  for (Operation &op : *kernel.getBody()) {
    unsigned stage = 0;
    for (Value operand : op.getOperands())
      if (Operation *source = operand.getDefiningOp())
        stage = std::max(stage, getStage(source) + isa<ReduceOp>(source));
    if (stage)
      stages[&op] = stage;
    if (auto store = dyn_cast<StoreOp>(op);
        store && loaded.contains(getOrigin(store)))
      last.insert(store);
  }
}

bool Order::isConsumed(ReduceOp reduce) const {
  return llvm::any_of(reduce->getUsers(), [&](Operation *user) {
    // A store may broadcast it back along the reduced axes.
    auto store = dyn_cast<StoreOp>(user);
    return !store || mustRunLast(store) ||
           (getAxes(store.getPosition()) & ~toAxes(reduce.getPer()));
  });
}

Axes Order::getRowFor(Operation *op) const {
  return TypeSwitch<Operation *, Axes>(op)
      .Case([&](ReduceOp reduce) {
        Axes over = toAxes(reduce.getOver());
        return isConsumed(reduce) ? over
                                  : all & ~(over | toAxes(reduce.getPer()));
      })
      .Case([&](StoreOp store) -> Axes {
        Axes axes = getAxes(store.getPosition());
        auto reduce = store.getValue().getDefiningOp<ReduceOp>();
        if (axes == all || isEmpty(store) ||
            (reduce && axes == toAxes(reduce.getPer())))
          return 0;
        return all & ~axes;
      })
      .Case([](RunningOp running) {
        return axisBit(static_cast<int64_t>(running.getAxis()));
      })
      .Case<AccumulateOp, ScatterOp>([&](auto sum) {
        return all & ~(getAxes(sum.getPosition()) | toAxes(sum.getOver()));
      })
      .Case([](SweepOp sweep) { return toAxes(sweep.getAxes()); })
      .Default(Axes(0));
}

Axes Order::getRow() const {
  for (Operation &op : *FusedOp(kernel).getBody())
    if (Axes row = getRowFor(&op))
      return row;
  return 0;
}

} // namespace pw::kernel
