#include "passes/GPU/ThreadSums.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

ThreadSums::ThreadSums(FusedOp fused, ThreadPoints &points, ThreadBody &body)
    : points(points), grid(points.grid), builder(points.builder), body(body) {
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    Axes over = toAxes(reduce.getOver()), per = toAxes(reduce.getPer());
    Sum &sum = sums.emplace_back(Sum{reduce, (over & grid.inner.axes) != 0,
                                     (over & grid.outer.axes) != 0,
                                     (per & grid.inner.axes) != 0});
    if (sum.isPerInner && grid.sharedRow)
      sum.array = body.sharedRow.addArray(reduce.getType());
  }
}

ThreadSums::Group ThreadSums::select(function_ref<bool(Sum &)> isWanted) {
  return llvm::filter_to_vector(llvm::make_pointer_range(sums),
                                [&](Sum *sum) { return isWanted(*sum); });
}

SmallVector<Value *> ThreadSums::listTotals(ArrayRef<Sum *> group) {
  SmallVector<Value *> totals;
  for (Sum *sum : group)
    llvm::append_range(totals, llvm::make_pointer_range(sum->totals));
  return totals;
}

void ThreadSums::start(Sum &sum, Type type) {
  Values totals(sum.isPerInner ? grid.countRegisters() : 1,
                arith::ConstantOp::create(
                    builder, getIdentity(sum.op.getCombiner(), type)));
  if (sum.array)
    body.sharedRow.sweep([&] { body.sharedRow.write(sum.array, totals); });
  else
    sum.totals = totals;
}

Value ThreadSums::add(Sum &sum, Value total, Value term) {
  if (total.getType() != term.getType())
    term = arith::ExtFOp::create(builder, total.getType(), term);
  return combine(builder, sum.op.getLoc(), sum.op.getCombiner(), total, term);
}

Value ThreadSums::keepIf(Sum &sum, Value condition, Value term) {
  if (!condition)
    return term;
  return arith::SelectOp::create(
      builder, condition, term,
      arith::ConstantOp::create(
          builder, getIdentity(sum.op.getCombiner(), term.getType())));
}

Value ThreadSums::addInTree(Sum &sum, Values terms) {
  while (terms.size() > 1) {
    size_t half = terms.size() / 2;
    for (size_t i = 0; i < half; ++i)
      terms[i] = add(sum, terms[i], terms.pop_back_val());
  }
  return terms.front();
}

/// Only the vectors at the ends of a row pay for masks on their lanes.
Value ThreadSums::addCopies(Sum &sum, ArrayRef<Value> terms) {
  int64_t lanes = grid.inner.lanes;
  Values totals;
  for (int64_t vector : llvm::seq(grid.inner.vectors)) {
    Values own(terms.slice(vector * lanes, lanes));
    Values total = choose(
        builder, points.isWhole(vector),
        [&]() -> Values { return {addInTree(sum, own)}; },
        [&]() -> Values {
          for (int64_t lane : llvm::seq(lanes))
            own[lane] =
                keepIf(sum, points.hasLane(vector * lanes + lane), own[lane]);
          return {addInTree(sum, own)};
        });
    totals.push_back(
        keepIf(sum, points.hasVector(grid.inner.axes, vector), total.front()));
  }
  return addInTree(sum, totals);
}

/// A total for a point that does not exist is never stored, so it may take any
/// terms.
void ThreadSums::accumulate(Sum &sum) {
  body.compute(sum.term());
  Values terms = body.get(sum.term(), sum.isOverInner || sum.isPerInner);
  if (sum.isOverInner)
    terms = {addCopies(sum, terms)};
  Values totals =
      sum.array ? body.sharedRow.read(sum.array, grid.inner.axes) : sum.totals;
  Value exists = sum.isOverOuter ? points.exists(grid.outer.axes) : nullptr;
  for (auto [total, term] : llvm::zip_equal(totals, terms))
    total = add(sum, total, keepIf(sum, exists, term));
  if (sum.array)
    body.sharedRow.write(sum.array, totals);
  else
    sum.totals = totals;
}

void ThreadSums::reduceAcross(ArrayRef<Sum *> group, ThreadGroup threads) {
  SmallVector<Value *> totals = listTotals(group);
  if (totals.empty() || isOneInteger(threads.count))
    return;
  SmallVector<Combiner> combiners;
  for (Sum *sum : group)
    combiners.append(sum->totals.size(), sum->op.getCombiner());
  Values results = createAllReduce(
      builder, combiners, llvm::to_vector(llvm::make_pointee_range(totals)),
      threads, false);
  for (auto [total, result] : llvm::zip(totals, results))
    *total = result;
}

void ThreadSums::listStores(Sum &sum, Size part,
                            SmallVectorImpl<Transfer> &stores) {
  Values totals =
      sum.array ? body.sharedRow.read(sum.array, grid.inner.axes) : sum.totals;
  for (Operation *user : sum.op->getUsers()) {
    auto store = cast<StoreOp>(user);
    Linear position = store.getPosition();
    if (store.getPartial()) {
      Sizes at(builder, builder.getLoc());
      Size stride = at.product(pick(grid.shape, toAxes(sum.op.getPer())));
      position.offset = at.add(position.offset, at.multiply(part, stride));
    }
    stores.push_back({store.getBuffer(), position, totals});
  }
}

} // namespace pw::gpu
