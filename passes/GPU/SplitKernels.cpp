// Threads can sum along a kernel's inner axes, its strip axes, or both. A
// reduction over any other set gets a copy of the kernel, which reads what the
// first one found for each row.

#include "passes/GPU/Passes.h"
#include "passes/GPU/Schedule.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITKERNELSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

class Splitter {
public:
  Splitter(FusedOp fused, Sizes &sizes)
      : fused(fused), sizes(sizes), shape(fused.getSizes()) {}

  /// Both parts get new roles, so either may have to be split again.
  void run() {
    FusedOp rest = splitOnce();
    if (!rest)
      return;
    Splitter(fused, sizes).run();
    Splitter(rest, sizes).run();
  }

private:
  /// Returns the kernel of the reductions that were left, if any were.
  FusedOp splitOnce() {
    Roles roles(fused);
    llvm::SetVector<Operation *> moved;
    for (ReduceOp reduce : fused.getOps<ReduceOp>())
      if (!roles.serves(reduce))
        moved.insert_range(reduce->getUsers());
    if (moved.empty())
      return nullptr;
    deferOverwrites();

    IRMapping mapping;
    auto rest =
        cast<FusedOp>(OpBuilder(fused->getNextNode()).clone(*fused, mapping));
    rest->removeAttr(notesAttrName);
    addNote(rest, "separate because its sums run across the other kernel's "
                  "threads");
    for (StoreOp store : llvm::to_vector(fused.getOps<StoreOp>()))
      (moved.contains(store) ? store : mapping.lookup(&*store))->erase();
    for (ReduceOp reduce : llvm::to_vector(fused.getOps<ReduceOp>()))
      if (auto copy = cast<ReduceOp>(mapping.lookup(&*reduce));
          roles.isRowReduction(reduce) && !copy->use_empty())
        passOn(reduce, copy);
    eraseDeadOps(*fused.getBody());
    eraseDeadOps(*rest.getBody());
    return rest;
  }

  Value allocateAlong(Axes axes, Type element) {
    return allocateFor(fused, element, sizes.product(pick(shape, axes)), sizes);
  }

  void passOn(ReduceOp reduce, ReduceOp copy) {
    Axes per = toAxes(reduce.getPer());
    Linear position = getPackedPosition(shape, per, sizes);
    Value buffer = allocateAlong(per, reduce.getType());
    auto builder = OpBuilder::atBlockEnd(fused.getBody());
    createAccess<StoreOp>(builder, reduce.getLoc(), position,
                          reduce.getResult(), buffer);
    builder.setInsertionPoint(copy);
    copy.replaceAllUsesWith(
        createAccess<LoadOp>(builder, reduce.getLoc(), position, buffer)
            .getResult());
  }

  /// The copies still need the arguments, so a result that is in place waits in
  /// a temporary.
  void deferOverwrites() {
    DenseSet<Value> loaded = findLoadedBuffers(fused);
    for (StoreOp store : fused.getOps<StoreOp>()) {
      if (!loaded.contains(store.getBuffer()))
        continue;
      Linear target = store.getPosition();
      Axes axes = getAxes(target);
      Linear packed = getPackedPosition(shape, axes, sizes);
      Value buffer = allocateAlong(axes, store.getValue().getType());
      OpBuilder builder(fused->getNextNode());
      auto copy = FusedOp::create(builder, store.getLoc(), pick(shape, axes));
      addNote(copy, "separate because writing in place would overwrite "
                    "elements that are still needed");
      builder.setInsertionPointToEnd(copy.getBody());
      Value value = createAccess<LoadOp>(
          builder, store.getLoc(), {packed.offset, pick(packed.strides, axes)},
          buffer);
      createAccess<StoreOp>(builder, store.getLoc(),
                            {target.offset, pick(target.strides, axes)}, value,
                            store.getBuffer());
      store.getBufferMutable().assign(buffer);
      store.setPosition(packed);
    }
  }

  FusedOp fused;
  Sizes &sizes;
  Shape shape;
};

/// A size of 0 makes strides of 0, which would pass for a broadcast.
void eraseEmptyStores(FusedOp fused) {
  Shape shape = fused.getSizes();
  for (StoreOp store : llvm::to_vector(fused.getOps<StoreOp>()))
    if (llvm::any_of(pick(shape, getAxes(store.getPosition())), isZeroInteger))
      store.erase();
  eraseDeadOps(*fused.getBody());
}

SmallVector<FusedOp> addFormForLongRows(FusedOp fused, Sizes &sizes) {
  Roles roles(fused);
  Size vectors = countVectors(fused, roles, sizes);
  if (!getRowAxes(fused) || roles.isStrided || getConstantIntValue(vectors))
    return {fused};
  OpBuilder builder(fused);
  auto fits = [&](arith::CmpIPredicate predicate) {
    return scf::IfOp::create(
        builder, fused.getLoc(),
        sizes.compare(predicate, vectors,
                      sizes.constant(roles.steps * maxBlockThreads)),
        false);
  };
  // Two branches, so that the forms share their scratch.
  scf::IfOp held = fits(arith::CmpIPredicate::sle),
            looped = fits(arith::CmpIPredicate::sgt);
  auto copy = cast<FusedOp>(looped.getThenBodyBuilder().clone(*fused));
  fused->setAttr(heldRowAttrName,
                 builder.getDenseI64ArrayAttr({roles.lanes, roles.steps}));
  addNote(fused, "runs only if a row fits in registers");
  addNote(copy, "runs only if a row does not fit in registers");
  fused->moveBefore(held.thenYield());
  return {fused, copy};
}

} // namespace
} // namespace gpu

namespace {

struct GpuSplitKernels : impl::GpuSplitKernelsPassBase<GpuSplitKernels> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (FusedOp fused : llvm::to_vector(getOperation().getOps<FusedOp>())) {
      gpu::eraseEmptyStores(fused);
      if (fused.getBody()->empty()) {
        fused.erase();
        continue;
      }
      for (FusedOp form : gpu::addFormForLongRows(fused, sizes))
        gpu::Splitter(form, sizes).run();
    }
  }
};

} // namespace
} // namespace pw
