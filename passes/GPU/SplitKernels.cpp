// Threads can sum along a kernel's inner axes, its outer axes, or both. A
// reduction over any other set gets a copy of the kernel, which reads what the
// first one found for each row.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Scheduler.h"

#include "dialects/kernel/Order.h"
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
      : fused(fused), sizes(sizes), shape(fused.getSizes()), scheduler(fused) {}

  /// The kernel keeps its choices, and what moves out gets new ones.
  void run() {
    scheduler.recordChoices(fused);
    llvm::SetVector<Operation *> unserved, last;
    for (ReduceOp reduce : fused.getOps<ReduceOp>())
      if (!scheduler.layout.serves(reduce))
        unserved.insert_range(reduce->getUsers());
    if (unserved.empty())
      return;
    Order order(fused);
    for (StoreOp store : fused.getOps<StoreOp>())
      if (order.mustRunLast(store))
        last.insert(store);

    // Each lands right behind the kernel, so the one moved first runs last.
    SmallVector<FusedOp> parts;
    if (!last.empty())
      parts.push_back(moveOut(last, "writing in place would overwrite elements "
                                    "that are still needed"));
    parts.push_back(
        moveOut(unserved, "its sums run across the other kernel's threads"));
    eraseDeadOps(*fused.getBody());
    if (fused.getBody()->empty())
      fused.erase();
    for (FusedOp part : parts)
      Splitter(part, sizes).run();
  }

private:
  FusedOp moveOut(const llvm::SetVector<Operation *> &stores,
                  StringRef reason) {
    IRMapping mapping;
    OpBuilder builder(fused);
    builder.setInsertionPointAfter(fused);
    auto part = cast<FusedOp>(builder.clone(*fused, mapping));
    part->removeAttr(notesAttrName);
    part->removeAttr(scheduleAttrName);
    part.getDynamicTile().clear();
    addNote(part, "separate because " + reason);
    for (StoreOp store : llvm::to_vector(fused.getOps<StoreOp>()))
      (stores.contains(store) ? store : mapping.lookup(&*store))->erase();
    for (ScatterOp scatter : llvm::to_vector(part.getOps<ScatterOp>()))
      scatter.erase();
    for (ReduceOp reduce : llvm::to_vector(fused.getOps<ReduceOp>()))
      if (scheduler.layout.isRowReduction(reduce))
        passOn(reduce, toAxes(reduce.getPer()), mapping);
    for (RunningOp running : llvm::to_vector(fused.getOps<RunningOp>()))
      passOn(running, scheduler.layout.all, mapping);
    eraseDeadOps(*part.getBody());
    return part;
  }

  /// The new kernel reads the value, and so needs no row.
  void passOn(Value value, Axes axes, const IRMapping &mapping) {
    Value copy = mapping.lookup(value);
    if (copy.use_empty())
      return;
    Linear position = getPackedPosition(shape, axes, sizes);
    Value &buffer = rowResults[value];
    if (!buffer) {
      buffer = allocateFor(fused, value.getType(),
                           sizes.product(pick(shape, axes)), sizes);
      auto builder = OpBuilder::atBlockEnd(fused.getBody());
      createAccess<StoreOp>(builder, value.getLoc(), position, value, buffer);
    }
    OpBuilder builder(copy.getDefiningOp());
    copy.replaceAllUsesWith(
        createAccess<LoadOp>(builder, value.getLoc(), position, buffer));
  }

  FusedOp fused;
  Sizes &sizes;
  Shape shape;
  Scheduler scheduler;
  DenseMap<Value, Value> rowResults;
};

SmallVector<FusedOp> addFormsForLongRows(FusedOp fused, Sizes &sizes) {
  Scheduler scheduler(fused);
  Layout &layout = scheduler.layout;
  Size vectors = layout.countVectors(fused.getSizes(), sizes);
  Schedule given = getSchedule(fused);
  if (!Order(fused).getRow() || layout.isStrided() || hasSerialRow(fused) ||
      layout.level != Level::device || given.held || !given.layout.empty() ||
      !sizes.isInPrologue(vectors) || getConstantIntValue(vectors) ||
      isa<scf::IfOp>(fused->getParentOp()))
    return {fused};
  SmallVector<Scheduler::Form> forms = scheduler.listForms();
  if (forms.empty())
    return {fused};
  forms.push_back({layout, INT64_MAX});
  OpBuilder builder(fused);
  SmallVector<FusedOp> kernels;
  int64_t least = 0;
  // Each form has a branch of its own, so that they share their scratch.
  for (const Scheduler::Form &form : forms) {
    Size own = sizes.min(sizes.max(vectors, sizes.constant(least)),
                         sizes.constant(form.maxVectors));
    least = std::min(form.maxVectors, INT64_MAX - 1) + 1;
    auto branch = scf::IfOp::create(
        builder, fused.getLoc(),
        sizes.compare(arith::CmpIPredicate::eq, vectors, own), false);
    kernels.push_back(cast<FusedOp>(branch.getThenBodyBuilder().clone(*fused)));
    layout = form.layout;
    scheduler.recordChoices(kernels.back());
    addNote(kernels.back(),
            !layout.streamsRow ? "runs only if a row fits in registers"
            : layout.sharedRow
                ? "runs only if a row fits in shared memory alone"
                : "runs only if a row does not fit on the chip");
  }
  fused.erase();
  return kernels;
}

} // namespace
} // namespace gpu

namespace {

struct GpuSplitKernels : impl::GpuSplitKernelsPassBase<GpuSplitKernels> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getPlacedKernels(getOperation(), sizes);
    if (failed(kernels) || failed(gpu::checkTargetIsGpu(getOperation())))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      if (failed(gpu::Scheduler(fused).check()))
        return signalPassFailure();
      if (fused.getBody()->empty()) {
        fused.erase();
        continue;
      }
      for (FusedOp form : gpu::addFormsForLongRows(fused, sizes))
        gpu::Splitter(form, sizes).run();
    }
  }
};

} // namespace
} // namespace pw
