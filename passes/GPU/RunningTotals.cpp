#include "passes/GPU/RunningTotals.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

RunningTotals::RunningTotals(FusedOp fused, const Grid &grid,
                             ImplicitLocOpBuilder &builder)
    : grid(grid), builder(builder) {
  for (RunningOp op : fused.getOps<RunningOp>())
    totals[op] = nullptr;
}

/// In f64, a sum of any length stays within the error bound of f32.
void RunningTotals::start() {
  for (auto &[op, total] : totals) {
    bool widens = op.getCombiner() == Combiner::add && op.getType().isF32();
    total = arith::ConstantOp::create(
        builder,
        getExactIdentity(op.getCombiner(),
                         widens ? builder.getF64Type() : op.getType()));
  }
}

SmallVector<Value *> RunningTotals::getCarried() {
  return llvm::map_to_vector(totals, [](auto &entry) { return &entry.second; });
}

Value RunningTotals::convert(Value value, Type type) {
  if (!value || value.getType() == type)
    return value;
  if (type.isF64())
    return arith::ExtFOp::create(builder, type, value);
  return arith::TruncFOp::create(builder, type, value);
}

/// Points that do not exist come last, so what they hold reaches no other.
Values RunningTotals::advance(RunningOp op, const Values &terms,
                              const Values &factors) {
  Value &total = totals[op];
  Type wide = total.getType();
  Combiner combiner = op.getCombiner();
  Values results;
  if (isOneInteger(grid.inner.threads)) {
    for (auto [term, factor] : llvm::zip(terms, factors)) {
      total = advanceRunning(builder, combiner, total, convert(term, wide),
                             convert(factor, wide));
      results.push_back(convert(total, op.getType()));
    }
    return results;
  }

  auto join = [&](Value a, Value b) {
    return combine(builder, op.getLoc(), combiner, a, b);
  };
  Values ends;
  for (auto [copy, term] : llvm::enumerate(terms)) {
    Value own = convert(term, wide);
    results.push_back(copy % grid.inner.lanes ? join(results.back(), own)
                                              : own);
    if ((copy + 1) % grid.inner.lanes == 0)
      ends.push_back(results.back());
  }
  Values scanned =
      createAllReduce(builder, SmallVector<Combiner>(ends.size(), combiner),
                      ends, grid.getInnerThreads(), true);
  auto *result = results.begin();
  for (auto [whole, earlier] :
       llvm::zip(scanned, ArrayRef(scanned).drop_front(ends.size()))) {
    Value before = join(total, earlier);
    for (int64_t lane = 0; lane < grid.inner.lanes; ++lane, ++result)
      *result = convert(join(before, *result), op.getType());
    total = join(total, whole);
  }
  return results;
}

} // namespace pw::gpu
