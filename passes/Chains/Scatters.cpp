#include "passes/Chains/Scatters.h"

#include "mlir/IR/TypeUtilities.h"
#include "passes/Chains/Tiling.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

/// Whether the op's result, summed, is its operand's sum, but for rounding.
bool keepsSums(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || fusion::isLayout(op->getResult(0)))
    return isa<ViewOp, linalg::GenericOp>(op);
  Block &body = *generic.getBody();
  return generic.getInputs().size() == 1 && llvm::hasNItems(body, 2) &&
         (fusion::isRoot(op->getResult(0))
              ? isa<arith::AddFOp>(body.front())
              : isa<arith::ExtFOp, arith::TruncFOp>(body.front()));
}

std::optional<Sink> findScatter(Sink sink, Sizes &sizes) {
  SmallVector<OpOperand *> path{sink.escapes.front()};
  while (path.front()->get() != sink.getTensor())
    path.insert(path.begin(),
                &path.front()->get().getDefiningOp()->getOpOperand(0));
  for (Operation *op = path.back()->getOwner();
       keepsSums(op) && op->hasOneUse(); op = path.back()->getOwner())
    path.push_back(&*op->use_begin());
  auto scatter = dyn_cast<ScatteredOp>(path.back()->getOwner());
  if (!scatter || path.back() != &scatter.getUpdatesMutable() ||
      scatter->getBlock() != sink.op->getBlock() ||
      scatter.getCombiner() != Combiner::add ||
      scatter.getIndices().size() != 1 || !scatter.getStarts().empty() ||
      !getElementTypeOrSelf(scatter.getUpdates()).isF32())
    return std::nullopt;
  for (OpOperand *use : ArrayRef(path).drop_back()) {
    std::optional<Placement> next =
        followForward(*use, sink.result, sink.extents, sizes);
    if (!next)
      return std::nullopt;
    sink.result = *next;
  }
  ChainAxes axes{static_cast<unsigned>(sink.extents.size())};
  auto isBatch = [&](int64_t dim) {
    return dim < 0 || (sink.result[dim].size() == 1 &&
                       sink.result[dim].front() < axes.row);
  };
  if (!llvm::all_of(scatter.getDims(), isBatch))
    return std::nullopt;
  sink.kind = Sink::Kind::diagonals;
  sink.op = scatter;
  sink.other = &scatter.getIndicesMutable()[0];
  sink.otherPoint = toPoint(sink.result, sink.extents, sizes);
  return sink;
}

} // namespace

void findDiagonalSinks(Middle &middle, TailBuilder &tensors, Sizes &sizes) {
  for (Sink &sink : middle.sinks) {
    if (sink.escapes.size() != 1 || !getVolume(sink.getSpace().take_back(2)))
      continue;
    std::optional<Sink> diagonals = findScatter(sink, sizes);
    if (!diagonals)
      continue;
    BodyBuilder body(sink.extents, middle, tensors, sizes);
    Value index = body.get({diagonals->other->get(), diagonals->otherPoint});
    if (index && !body.scalars.traits.of(index).leavesDiagonal)
      sink = *diagonals;
  }
}

SmallVector<std::pair<int64_t, Size>> listDiagonalAxes(const Sink &sink,
                                                       Sizes &sizes) {
  ChainAxes axes{static_cast<unsigned>(sink.extents.size())};
  SmallVector<std::pair<int64_t, Size>> all;
  for (unsigned axis : llvm::seq(axes.part))
    all.emplace_back(axis, sink.extents[axis]);
  all.emplace_back(axes.row, sizes.ceilDivide(sink.extents[axes.row],
                                              sizes.constant(keptRows)));
  all.emplace_back(
      axes.column,
      sizes.constant(countDiagonals(
          getConstantIntValue(sink.extents[axes.column]).value_or(0))));
  return all;
}

void scatterSums(const Sink &sink, Value sums, Value indices) {
  auto scatter = cast<ScatteredOp>(sink.op);
  scatter.getUpdatesMutable().assign(sums);
  sink.other->set(indices);
  scatter.setDims(llvm::map_to_vector(scatter.getDims(), [&](int64_t dim) {
    return dim < 0 ? dim : sink.result[dim].front();
  }));
}

} // namespace pw::chains
