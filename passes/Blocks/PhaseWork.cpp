#include "passes/Blocks/PhaseWork.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "passes/Fusion/Indexing.h"

using namespace mlir;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// The operand or result that has the most elements.
Value getLargest(Operation *op, Sizes &sizes) {
  SmallVector<Value> tensors(op->getResults());
  for (Value operand : op->getOperands())
    if (isa<RankedTensorType>(operand.getType()))
      tensors.push_back(operand);
  return std::ranges::max(
      tensors, {}, [&](Value tensor) { return estimateVolume(tensor, sizes); });
}

struct WorkCounter {
  /// Returns whether the work is known. The op runs that many `times`.
  bool add(Operation *op, double times, bool isInLoop) {
    if (auto loop = dyn_cast<LoopOp>(op)) {
      times *= estimate(loop.getSteps());
      work.kernels += times;
      return !loop.getIndependent() &&
             llvm::all_of(*loop.getBody(), [&](Operation &inner) {
               return add(&inner, times, true);
             });
    }
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic || !op->getNumResults())
      return true;
    Value largest = getLargest(op, sizes);
    int64_t cost = 0;
    for (Operation &scalar : *generic.getBody())
      cost += kernel::getCost(&scalar);
    work.cost +=
        times * estimateVolume(largest, sizes) * static_cast<double>(cost);
    work.kernels += generic.getNumReductionLoops() ? times : 0;
    return !isInLoop ||
           llvm::all_of(fusion::getShape(largest, sizes), [&](Size size) {
             return size == length || getConstantIntValue(size);
           });
  }

  Size length;
  Sizes &sizes;
  LoopWork work = {};
};

} // namespace

std::optional<LoopWork> estimateWork(const Phase &phase, Size length,
                                     Sizes &sizes) {
  WorkCounter counter{length, sizes};
  for (Operation *op : phase.ops)
    if (!counter.add(op, 1, false))
      return std::nullopt;
  return counter.work;
}

} // namespace pw::blocks
