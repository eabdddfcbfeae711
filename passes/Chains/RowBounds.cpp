#include "passes/Chains/RowBounds.h"

#include "mlir/IR/IRMapping.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using arith::CmpIPredicate;

/// Shorter rows have too few tiles to repay a launch.
constexpr int64_t minColumns = 512;
/// Of the instructions that the chain takes for a point, this many may go to
/// the bounds. All matrices that share the mask share that cost.
constexpr double maxShare = 4;

} // namespace

bool isWorthBounding(Value condition, ChainOp chain, TraitAnalysis &traits) {
  Traits own = traits.of(condition);
  Shape shape = chain.getSizes();
  if (own.needsDot || own.needsTotal ||
      getConstantIntValue(shape[traits.axes.column]).value_or(minColumns) <
          minColumns)
    return false;
  int64_t cost = 1;
  for (Operation *op : findCone(chain, condition))
    cost += getCost(op);
  Shape sharing = pick(shape, firstAxes(traits.axes.column) & ~own.axes &
                                  ~axisBit(traits.axes.part));
  return static_cast<double>(cost) <=
         maxShare * static_cast<double>(getVolume(sharing).value_or(INT64_MAX));
}

MaskBounds writeRowBounds(Value condition, ChainOp chain, TraitAnalysis &traits,
                          ImplicitLocOpBuilder &inside, Sizes &sizes) {
  unsigned column = traits.axes.column;
  Shape shape = chain.getSizes();
  Axes kept = traits.of(condition).axes & ~axisBit(column);
  Linear place = getPackedPosition(shape, kept, sizes),
         along{sizes.constant(0), Shape(shape.size(), sizes.constant(0))};
  along.strides[column] = sizes.constant(1);
  ImplicitLocOpBuilder builder(condition.getLoc(), chain);
  Type i32 = builder.getI32Type();
  // The first column, the last, and the last again if there is no gap between
  // them.
  std::array<Value, 3> buffers;
  for (Value &buffer : buffers)
    buffer = allocate(builder, builder.getLoc(), i32,
                      sizes.value(sizes.product(pick(shape, kept))));
  auto fused = FusedOp::create(builder, shape);
  addNote(fused, "finds the columns of each row that a mask leaves");
  builder.setInsertionPointToEnd(fused.getBody());
  IRMapping copies;
  for (Operation *op : findCone(chain, condition))
    if (auto mask = dyn_cast<TileMaskOp>(op))
      copies.map(mask.getResult(), copies.lookupOrDefault(mask.getCondition()));
    else
      builder.clone(*op, copies);
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, i32, value);
  };
  auto reduce = [&](Combiner combiner, Value term, int64_t otherwise) -> Value {
    return ReduceOp::create(builder, combiner,
                            arith::SelectOp::create(builder,
                                                    copies.lookup(condition),
                                                    term, number(otherwise)),
                            toList(axisBit(column)), toList(kept));
  };
  Value position = arith::TruncIOp::create(
      builder, i32, createAccess<IndexOp>(builder, builder.getLoc(), along));
  Value first = reduce(Combiner::min, position, INT32_MAX),
        last = reduce(Combiner::max, position, -1);
  Value end = arith::AddIOp::create(builder, first,
                                    reduce(Combiner::add, number(1), 0));
  Value solid = arith::SelectOp::create(
      builder, arith::CmpIOp::create(builder, CmpIPredicate::sgt, end, last),
      last, number(-1));
  for (auto [value, buffer] :
       llvm::zip(std::array{first, last, solid}, buffers))
    createAccess<StoreOp>(builder, builder.getLoc(), place, value, buffer);
  eraseDeadOps(*fused.getBody());
  selectAxes(fused, toList(kept | axisBit(column)),
             pick(shape, kept | axisBit(column)));

  Value own = createAccess<IndexOp>(inside, inside.getLoc(), along);
  auto test = [&](CmpIPredicate predicate, Value buffer) -> Value {
    return arith::CmpIOp::create(
        inside, predicate, own,
        arith::ExtSIOp::create(
            inside, own.getType(),
            createAccess<LoadOp>(inside, inside.getLoc(), place, buffer)));
  };
  Value hasBegun = test(CmpIPredicate::sge, buffers[0]);
  return {arith::AndIOp::create(inside, hasBegun,
                                test(CmpIPredicate::sle, buffers[2])),
          arith::AndIOp::create(inside, hasBegun,
                                test(CmpIPredicate::sle, buffers[1]))};
}

} // namespace pw::chains
