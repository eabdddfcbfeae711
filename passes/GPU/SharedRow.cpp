#include "passes/GPU/SharedRow.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Footprint.h"
#include "passes/GPU/ThreadBlock.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

SharedRow::SharedRow(FusedOp fused, ThreadPoints &points)
    : points(points), grid(points.grid), builder(points.builder) {
  if (!grid.sharedRow)
    return;
  for (auto [load, stage] : Footprint(fused, grid.inner.axes).rereadLoads) {
    arrays[load] = addArray(load.getType());
    groups[stage].push_back(load);
  }
}

Value SharedRow::addArray(Type element) {
  return addSharedArray(findLaunch(&builder.getBlock()->front()), element,
                        grid.sharedRow, maxVectorBytes);
}

void SharedRow::sweep(function_ref<void()> visit) {
  writeLoop(builder, points.place.innerThread, grid.innerVectors,
            points.getInnerSpan(), {}, [&](Size first) {
              points.moveAlongInner(first, true);
              visit();
            });
}

void SharedRow::fill() {
  for (ArrayRef<LoadOp> loads : llvm::make_second_range(groups)) {
    SmallVector<Transfer> transfers;
    Values targets;
    for (LoadOp load : loads) {
      transfers.push_back({load.getBuffer(), load.getPosition()});
      targets.push_back(find(load));
    }
    sweep([&] { ThreadAccess(points).copyToShared(transfers, targets); });
    CommitCopiesOp::create(builder);
  }
}

void SharedRow::await(unsigned stage) {
  if (auto group = groups.find(stage); group != groups.end())
    AwaitCopiesOp::create(builder, std::distance(group, groups.end()) - 1);
}

Value SharedRow::locate(int64_t vector) {
  Sizes at(builder, builder.getLoc());
  return at.value(
      at.multiply(points.getNumber(vector), at.constant(grid.inner.lanes)));
}

Values SharedRow::read(Value array, Axes axes) {
  Type type = getPackedType(getElementTypeOrSelf(array), grid.inner.lanes);
  Values values;
  for (int64_t vector : llvm::seq(grid.inner.vectors)) {
    Values packed = choose(
        builder, points.hasVector(axes, vector), type,
        [&]() -> Values {
          return {loadPacked(builder, array, locate(vector), grid.inner.lanes)};
        },
        [&]() -> Values {
          return {
              arith::ConstantOp::create(builder, builder.getZeroAttr(type))};
        });
    values.append(unpack(builder, packed.front()));
  }
  return values;
}

void SharedRow::write(Value array, ArrayRef<Value> values) {
  int64_t lanes = grid.inner.lanes;
  for (int64_t vector : llvm::seq(grid.inner.vectors))
    writeIf(builder, points.hasVector(grid.inner.axes, vector), [&] {
      storePacked(builder, pack(builder, values.slice(vector * lanes, lanes)),
                  array, locate(vector));
    });
}

} // namespace pw::gpu
