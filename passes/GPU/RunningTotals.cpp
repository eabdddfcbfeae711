#include "passes/GPU/RunningTotals.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

RunningTotals::RunningTotals(FusedOp fused, const Grid &grid,
                             BlockReducer &reducer,
                             ImplicitLocOpBuilder &builder)
    : grid(grid), reducer(reducer), builder(builder) {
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
RunningTotals::Values RunningTotals::advance(RunningOp op, const Values &terms,
                                             const Values &factors) {
  Value &total = totals[op];
  Type wide = total.getType();
  Combiner combiner = op.getCombiner();
  Values results;
  if (isOneInteger(grid.members)) {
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
  Value identity =
      arith::ConstantOp::create(builder, getExactIdentity(combiner, wide));
  SmallVector<Term> vectors;
  for (auto [copy, term] : llvm::enumerate(terms)) {
    Value own = convert(term, wide);
    results.push_back(copy % grid.lanes ? join(results.back(), own) : own);
    if ((copy + 1) % grid.lanes == 0)
      vectors.push_back({combiner, results.back(), identity});
  }
  reducer.reduce(vectors, grid.getMembers());
  auto *result = results.begin();
  for (const Term &vector : vectors) {
    Value before = join(total, vector.before);
    for (int64_t lane = 0; lane < grid.lanes; ++lane, ++result)
      *result = convert(join(before, *result), op.getType());
    total = join(total, vector.value);
  }
  return results;
}

} // namespace pw::gpu
