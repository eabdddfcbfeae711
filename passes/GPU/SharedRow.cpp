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
    // The copies of a prefetched row are all one group.
    groups[grid.prefetches && !isOneInteger(grid.outer.iterations) ? 0 : stage]
        .push_back(load);
  }
  Sizes at(builder, builder.getLoc());
  end = grid.innerVectors;
  if (grid.mayOverflow(fused)) {
    Size span = points.getInnerSpan();
    end = at.min(
        end,
        at.multiply(
            at.divide(at.constant(grid.sharedRow / grid.inner.lanes), span),
            span));
  }
}

Value SharedRow::addArray(Type element) {
  return addSharedArray(findLaunch(&builder.getBlock()->front()), element,
                        grid.sharedRow, maxVectorBytes);
}

void SharedRow::sweep(ThreadPoints &row, function_ref<void()> visit) const {
  writeLoop(builder, row.place.innerThread, end, row.getInnerSpan(), {},
            [&](Size first) {
              row.moveAlongInner(first, true);
              visit();
            });
}

void SharedRow::copy(ThreadPoints &row, ArrayRef<LoadOp> loads) const {
  SmallVector<Transfer> transfers;
  Values targets;
  for (LoadOp load : loads) {
    transfers.push_back({load.getBuffer(), load.getPosition()});
    targets.push_back(arrays.at(load));
  }
  ThreadAccess(row).copyToShared(transfers, targets);
}

void SharedRow::fill(ThreadPoints row) {
  for (ArrayRef<LoadOp> loads : llvm::make_second_range(groups)) {
    sweep(row, [&] { copy(row, loads); });
    commit();
  }
}

void SharedRow::refill(ThreadPoints row) {
  row.moveAlongInner(points.getNumber(0));
  for (ArrayRef<LoadOp> loads : llvm::make_second_range(groups))
    copy(row, loads);
}

void SharedRow::commit() { CommitCopiesOp::create(builder); }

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
        builder, points.hasVector(axes, vector),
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
