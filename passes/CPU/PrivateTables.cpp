#include "passes/CPU/PrivateTables.h"

#include "dialects/kernel/Schedule.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Lowering/Partials.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::cpu {
namespace {

/// Combines the chunks' copies of a table. A sum starts from +0, which would
/// turn a -0 that no update touched into +0. Read as an integer, -0 is the
/// least value, so the integer maximum of the copies tells whether all are -0.
Value reduceCopies(ImplicitLocOpBuilder builder, Combiner combiner,
                   Value copy) {
  auto reduce = [&](Combiner how, Value value) -> Value {
    return ReduceOp::create(builder, how, value, ArrayRef<int64_t>{0},
                            ArrayRef<int64_t>{1});
  };
  Type type = copy.getType();
  Value total = reduce(combiner, copy);
  if (combiner != Combiner::add || !type.isFloat())
    return total;
  Type bits = builder.getIntegerType(type.getIntOrFloatBitWidth());
  Value isUntouched = arith::CmpIOp::create(
      builder, CmpIPredicate::eq,
      reduce(Combiner::max, arith::BitcastOp::create(builder, bits, copy)),
      arith::ConstantOp::create(builder, getIdentity(Combiner::max, bits)));
  return arith::SelectOp::create(
      builder, isUntouched,
      arith::ConstantOp::create(builder, getExactIdentity(combiner, type)),
      total);
}

FusedOp writeMerge(ScatterOp scatter, const Partials &copies,
                   ParallelOp parallel, Sizes &sizes) {
  Size zero = sizes.constant(0), one = sizes.constant(1);
  Size count =
      sizes.select(sizes.compare(CmpIPredicate::eq, copies.count, zero), zero,
                   scatter.getCount());
  Location loc = scatter.getLoc();
  OpBuilder builder(parallel);
  builder.setInsertionPointAfter(parallel);
  auto merge = FusedOp::create(builder, loc, Shape{copies.count, count});
  setSchedule(merge, {.row = axisBit(0)});
  addNote(merge, "separate because it merges the chunks' copies of a table");

  builder.setInsertionPointToEnd(merge.getBody());
  Linear element{zero, {zero, one}};
  Value first =
      createAccess<LoadOp>(builder, loc, element, scatter.getBuffer());
  Value others = createAccess<LoadOp>(
      builder, loc, {zero, {copies.stride, one}}, copies.buffer);
  others = reduceCopies({loc, builder}, scatter.getCombiner(), others);
  createAccess<StoreOp>(
      builder, loc, element,
      combine(builder, loc, scatter.getCombiner(), first, others),
      scatter.getBuffer());
  return merge;
}

} // namespace

FusedOp givePrivateTable(ArrayRef<ScatterOp> scatters, ParallelOp parallel,
                         OpBuilder &builder, Sizes &local, Sizes &sizes) {
  ScatterOp leader = scatters.front();
  Location loc = leader.getLoc();
  Value table = leader.getBuffer();
  Type element = getElementTypeOrSelf(table);
  Size zero = sizes.constant(0), one = sizes.constant(1),
       count = getAsOpFoldResult(leader.getCount());
  auto lessOne = [&](Sizes &at, Size size) {
    return at.max(at.subtract(size, one), zero);
  };

  // Rounded up, so that two threads do not share a cache line.
  Partials copies{nullptr,
                  lessOne(sizes, getAsOpFoldResult(parallel.getChunks())),
                  sizes.roundUp(count, PW_ALIGNMENT / getByteWidth(element))};
  OpBuilder outside(parallel);
  copies.buffer =
      allocate(outside, loc, element,
               sizes.value(sizes.multiply(copies.count, copies.stride)));
  FusedOp merge = writeMerge(leader, copies, parallel, sizes);

  Value chunk = parallel.getBody()->getArgument(0);
  Value isFirst = local.compare(CmpIPredicate::eq, chunk, zero);
  Size start = local.multiply(lessOne(local, chunk), copies.stride);
  auto fill = FusedOp::create(builder, loc, local.select(isFirst, zero, count));
  auto inside = OpBuilder::atBlockEnd(fill.getBody());
  Value identity = arith::ConstantOp::create(
      inside, loc, getExactIdentity(leader.getCombiner(), element));
  createAccess<StoreOp>(inside, loc, {start, {one}}, identity, copies.buffer);

  if (table.getType() != copies.buffer.getType())
    table =
        memref::CastOp::create(builder, loc, copies.buffer.getType(), table);
  Value own =
      arith::SelectOp::create(builder, loc, isFirst, table, copies.buffer);
  for (ScatterOp scatter : scatters) {
    Linear position = scatter.getPosition();
    position.offset = local.add(start, position.offset);
    scatter.setPosition(position);
    scatter.getBufferMutable().assign(own);
  }
  return merge;
}

} // namespace pw::cpu
