#include "passes/GPU/Prefetcher.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

Prefetcher::Prefetcher(FusedOp fused, ThreadPoints &points, ThreadBody &body,
                       Size first, Size end)
    : next(points), grid(points.grid), body(body), end(end) {
  for (LoadOp load : fused.getOps<LoadOp>()) {
    Axes axes = getAxes(load.getPosition());
    if (!(axes & grid.outer.axes) || body.records.moves(load))
      continue;
    if (!(axes & grid.inner.axes))
      outerLoads.push_back(load);
    else if (!grid.sharedRow)
      innerLoads.push_back(load);
  }
  fetch(first);
  body.sharedRow.fill(next);
}

void Prefetcher::fetch(Size number) {
  Sizes at(next.builder, next.builder.getLoc());
  next.moveAlongOuter(at.add(number, next.place.outerThread), end);
  // The loop has the addresses of these values, so the list must stay in place.
  size_t count = 0;
  packed.resize(innerLoads.size() * grid.inner.vectors + outerLoads.size());
  auto load = [&](ArrayRef<LoadOp> loads, Axes axes, size_t lanes) {
    auto transfers = llvm::map_to_vector(loads, [](LoadOp op) {
      return Transfer{op.getBuffer(), op.getPosition()};
    });
    ThreadAccess(next).load(transfers, axes);
    for (const Transfer &transfer : transfers)
      for (size_t first = 0; first < transfer.values.size(); first += lanes)
        packed[count++] =
            pack(next.builder, ArrayRef(transfer.values).slice(first, lanes));
  };
  load(innerLoads, grid.inner.axes | grid.outer.axes, grid.inner.lanes);
  load(outerLoads, grid.outer.axes, 1);
}

void Prefetcher::advance(Size number) {
  const Value *arrived = packed.begin();
  for (LoadOp load : innerLoads) {
    Values values;
    for (int64_t vector = 0; vector < grid.inner.vectors; ++vector)
      values.append(unpack(next.builder, *arrived++));
    body.define(load, values);
  }
  for (LoadOp load : outerLoads)
    body.define(load, *arrived++);
  fetch(Sizes(next.builder, next.builder.getLoc())
            .add(number, grid.outer.threads));
}

} // namespace pw::gpu
