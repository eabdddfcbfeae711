// Replaces the sinks of each middle with as few chains as their order and the
// chip allow. Each chain computes the dots that it needs again.

#include "dialects/kernel/Target.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "passes/Chains/Draft.h"
#include "passes/Chains/Passes.h"
#include "passes/Chains/RowSums.h"
#include "passes/Chains/Scatters.h"
#include "passes/Chains/Tiling.h"

using namespace mlir;
using namespace pw::chains;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_FORMCHAINSPASS
#include "passes/Chains/Passes.h.inc"

namespace {

void requireShortSides(const Sink &sink, Sizes &sizes) {
  for (Size side : sink.getSpace().take_back(2)) {
    if (getConstantIntValue(side))
      continue;
    Value bound = sizes.value(sizes.getBound(side)),
          fits = sizes.compare(arith::CmpIPredicate::sle, bound,
                               sizes.constant(maxSide));
    sizes.insert([&](OpBuilder &builder, Location) {
      return RequireOp::create(builder, sink.op->getLoc(), fits,
                               "on a GPU, a chain of products takes at most " +
                                   std::to_string(maxSide) +
                                   " rows and columns, but has {}",
                               bound);
    });
  }
}

void formChains(Middle &middle, Block &block, Sizes &sizes) {
  TailBuilder tensors(block, sizes);
  findDiagonalSinks(middle, tensors, sizes);
  if (!fitsMemory(middle))
    return;
  // One sink that stayed behind would keep the whole middle in memory.
  for (const Sink &sink : middle.sinks)
    if (llvm::any_of(sink.getSpace(),
                     [](Size size) {
                       return getConstantIntValue(size).value_or(0) > maxSide;
                     }) ||
        !Draft(sink, middle, tensors, sizes).tryToAdd(sink))
      return;
  requireShortSides(middle.sinks.front(), sizes);
  shortenRowSums(middle, tensors, sizes);
  auto pending = llvm::to_vector(llvm::make_pointer_range(middle.sinks));
  while (!pending.empty()) {
    sortTopologically(&block);
    llvm::stable_sort(pending, [](Sink *a, Sink *b) {
      return a->op->isBeforeInBlock(b->op);
    });
    Draft draft(*pending.front(), middle, tensors, sizes);
    bool hasStarted = draft.tryToAdd(*pending.front());
    pending.erase(pending.begin());
    if (!hasStarted)
      continue;
    SmallVector<Sink *> later;
    for (Sink *sink : pending)
      if (!draft.tryToAdd(*sink))
        later.push_back(sink);
    pending = std::move(later);
    draft.finish();
  }
}

void visit(Block &block, func::FuncOp function) {
  if (block.getOps<linalg::ContractionOpInterface>().empty())
    return;
  eraseDeadOps(block);
  DenseSet<Operation *> seen;
  while (true) {
    // Erasing ops leaves the old one with values that are gone.
    Sizes sizes(function);
    std::optional<Middle> middle = findMiddle(block, seen, sizes);
    if (!middle)
      return;
    formChains(*middle, block, sizes);
    sortTopologically(&block);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (auto chain = dyn_cast<ChainOp>(op);
          chain &&
          llvm::any_of(chain.getTensors(), std::mem_fn(&Value::use_empty)))
        pruneChain(chain);
      else if (isOpTriviallyDead(&op))
        op.erase();
    }
    eraseDeadOps(block);
  }
}

struct FormChains : impl::FormChainsPassBase<FormChains> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration() || !Target::of(function).computeCapability)
      return;
    if (failed(fusion::checkFusable(function)))
      return signalPassFailure();
    visit(function.front(), function);
    for (LoopOp loop : listOps<LoopOp>(function))
      visit(*loop.getBody(), function);
  }
};

} // namespace
} // namespace pw
