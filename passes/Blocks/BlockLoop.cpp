#include "passes/Blocks/BlockLoop.h"

#include "passes/Blocks/Window.h"
#include "passes/Fusion/Indexing.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using pw::fusion::getShape;
using pw::kernel::Combiner;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

Combiner getCombiner(Value part) {
  auto op = part.getDefiningOp<linalg::GenericOp>();
  return op ? kernel::matchCombiner(&op.getBody()->front())
                  .value_or(Combiner::add)
            : Combiner::add;
}

class BlockWriter {
public:
  BlockWriter(const Phase &phase, const Axis &axis, const Blocking &blocking,
              Sizes &sizes)
      : phase(phase), axis(axis), blocking(blocking), sizes(sizes),
        end(phase.ops.back()->getNextNode()),
        outside(end, phase.ops.front()->getLoc(), sizes),
        covered(sizes.multiply(blocking.steps, blocking.length)),
        hasRest(!isZeroInteger(blocking.rest)) {
    for (Value output : phase.outputs)
      (blocking.isOrdered && axis.getPart(output) == partial ? carried
                                                             : stacked)
          .push_back(output);
  }

  LoopOp run() {
    Operation *last = end->getPrevNode();
    auto markDone = [&](bool isDone) {
      while (last->getNextNode() != end) {
        last = last->getNextNode();
        if (isDone)
          last->setAttr(doneAttrName, outside.getBuilder().getUnitAttr());
      }
    };
    LoopOp loop = writeLoop();
    markDone(true);
    SmallVector<Value> outputs(carried), rests;
    outputs.append(stacked);
    if (hasRest) {
      Value yes = sizes.compare(arith::CmpIPredicate::eq, covered, covered);
      rests = copyPhase(end, {covered, blocking.rest, yes}, outputs);
      markDone(!blocking.cutsRest);
    }
    for (auto [slot, output] : llvm::enumerate(outputs))
      output.replaceAllUsesWith(join(output, loop.getTensors()[slot],
                                     hasRest ? rests[slot] : nullptr));
    markDone(true);
    return loop;
  }

private:
  SmallVector<Value> copyPhase(Operation *before, Window::Range range,
                               ValueRange outputs) {
    auto isPulled = [&](Value tensor, Part part) {
      return isGenerated(tensor, sizes) ||
             (part != whole && fusion::isUniform(tensor));
    };
    Window window(before, axis, range, isPulled, sizes);
    for (Operation *op : phase.ops)
      window.copy(op);
    return llvm::map_to_vector(outputs, [&](Value output) {
      return window.get(output, axis.getPart(output));
    });
  }

  Value startTotal(Value output) {
    Type element = getElementTypeOrSelf(output);
    if (element.isF32() && getCombiner(output) == Combiner::add &&
        getConstantIntValue(blocking.steps).value_or(INT64_MAX) > maxSumParts)
      element = outside.getBuilder().getF64Type();
    return outside.splat(getShape(output, sizes),
                         kernel::getIdentity(getCombiner(output), element));
  }

  LoopOp writeLoop() {
    auto firsts = llvm::map_to_vector(
        carried, [&](Value output) { return startTotal(output); });
    SmallVector<Type> types(ValueRange(firsts).getTypes());
    SmallVector<int64_t> dims;
    for (Value output : stacked) {
      Part part = axis.getPart(output);
      Shape shape = getShape(output, sizes);
      if (part >= 0)
        shape[part] = sizes.multiply(covered, axis.getScale(output, part));
      else
        shape.insert(shape.begin(), blocking.steps);
      types.push_back(getTensorType(shape, getElementTypeOrSelf(output)));
      dims.push_back(std::max<Part>(part, 0));
    }
    auto loop = LoopOp::create(outside.getBuilder(), types,
                               sizes.value(blocking.steps), firsts, dims);
    loop.setIndependent(!blocking.isOrdered);
    loop.setOrdered(blocking.isOrdered);
    auto atEnd = OpBuilder::atBlockEnd(loop.getBody());
    auto next = kernel::NextOp::create(atEnd, loop.getLoc(), ValueRange());

    // A result that adds to an initial value must include that value only once.
    // The remainder after the last block always runs, so it does that if there
    // is one. Otherwise the first step does.
    Value takesBase =
        hasRest ? sizes.compare(arith::CmpIPredicate::ne, covered, covered)
                : sizes.compare(arith::CmpIPredicate::eq, loop.getStep(),
                                sizes.constant(0));
    SmallVector<Value> outputs(carried);
    outputs.append(stacked);
    SmallVector<Value> handed =
        copyPhase(next,
                  {sizes.multiply(loop.getStep(), blocking.length),
                   blocking.length, takesBase},
                  outputs);
    BlockBuilder inside(next, loop.getLoc(), sizes);
    for (auto [slot, output, own] : llvm::enumerate(outputs, handed)) {
      inside.getBuilder().setLoc(output.getLoc());
      if (slot < carried.size()) {
        Value total = loop.getCurrent()[slot];
        own = inside.combine(total,
                             inside.convert(own, getElementTypeOrSelf(total)),
                             getCombiner(output));
      } else if (axis.getPart(output) < 0) {
        own = inside.lift(own);
      }
    }
    next->setOperands(handed);
    return loop;
  }

  Value join(Value output, Value blocks, Value rest) {
    outside.getBuilder().setLoc(output.getLoc());
    Part part = axis.getPart(output);
    Shape shape = getShape(output, sizes);
    if (part == whole)
      return rest ? rest
                  : outside.reshape(outside.slice(blocks, 0, sizes.constant(0),
                                                  sizes.constant(1)),
                                    shape);
    if (part != partial)
      return rest ? outside.reshape(
                        tensor::ConcatOp::create(outside.getBuilder(), part,
                                                 ValueRange{blocks, rest}),
                        shape)
                  : blocks;
    Combiner combiner = getCombiner(output);
    Value total = outside.convert(
        blocking.isOrdered ? blocks : outside.reduce(blocks, 0, combiner),
        getElementTypeOrSelf(output));
    return rest ? outside.combine(total, rest, combiner) : total;
  }

  const Phase &phase;
  const Axis &axis;
  const Blocking &blocking;
  Sizes &sizes;
  /// The new ops go before this one.
  Operation *end;
  BlockBuilder outside;
  Size covered;
  bool hasRest;
  SmallVector<Value> carried, stacked;
};

} // namespace

LoopOp writeBlocks(const Phase &phase, const Axis &axis,
                   const Blocking &blocking, Sizes &sizes) {
  return BlockWriter(phase, axis, blocking, sizes).run();
}

} // namespace pw::blocks
