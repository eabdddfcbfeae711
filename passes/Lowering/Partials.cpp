#include "passes/Lowering/Partials.h"

#include "dialects/kernel/Schedule.h"

using namespace mlir;

namespace pw::kernel {

Linear getPackedPosition(ArrayRef<Size> shape, Axes axes, Sizes &sizes) {
  Linear position{sizes.constant(0), Shape(shape.size(), sizes.constant(0))};
  for (auto [axis, stride] :
       llvm::zip(toList(axes), sizes.strides(pick(shape, axes))))
    position.strides[axis] = stride;
  return position;
}

void Merges::add(ReduceOp reduce, const Partials &partials,
                 Operation *producer) {
  Axes per = toAxes(reduce.getPer());
  auto behind = [&](Size first, ArrayRef<Size> rest) {
    Shape list = pick(rest, per);
    list.insert(list.begin(), first);
    return list;
  };
  FusedOp &kernel = kernels[{toAxes(reduce.getOver()), per}];
  if (!kernel) {
    OpBuilder after(producer);
    after.setInsertionPointAfter(producer);
    kernel =
        FusedOp::create(after, reduce.getLoc(), behind(partials.count, shape));
    setSchedule(kernel, {.row = axisBit(0)});
    addNote(kernel, "separate because it merges the chunks' partial results");
  }
  ImplicitLocOpBuilder inside(reduce.getLoc(), kernel.getBody(),
                              kernel.getBody()->end());
  Linear layout = getPackedPosition(shape, per, sizes);
  Value value = createAccess<LoadOp>(
      inside, reduce.getLoc(),
      {layout.offset, behind(partials.stride, layout.strides)},
      partials.buffer);
  value = ReduceOp::create(inside, reduce.getCombiner(), value,
                           ArrayRef<int64_t>{0},
                           toList(firstAxes(kernel.getRank()) & ~axisBit(0)));
  if (value.getType() != reduce.getType())
    value = arith::TruncFOp::create(inside, reduce.getType(), value);
  for (Operation *user : reduce->getUsers()) {
    auto store = cast<StoreOp>(user);
    Linear target = store.getPosition();
    createAccess<StoreOp>(
        inside, reduce.getLoc(),
        {target.offset, behind(sizes.constant(0), target.strides)}, value,
        store.getBuffer());
  }
}

} // namespace pw::kernel
