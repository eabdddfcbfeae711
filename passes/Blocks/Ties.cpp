#include "passes/Blocks/Ties.h"

#include "passes/Blocks/Axis.h"

using namespace mlir;
using namespace pw::fusion;
using pw::kernel::Combiner;

namespace pw::blocks {
namespace {

constexpr StringLiteral tieSourceAttrName = "pw.tie_source";

/// The tensor of which `tensor` holds maxima or minima, or null.
Value findExtremumSource(Value tensor) {
  auto isExtremum = [](std::optional<Combiner> combiner) {
    return combiner == Combiner::max || combiner == Combiner::min;
  };
  tensor = skipLayouts(tensor);
  if (auto running = tensor.getDefiningOp<kernel::ScannedOp>())
    return isExtremum(running.getCombiner()) ? running.getSource() : Value();
  auto reduction = tensor.getDefiningOp<linalg::GenericOp>();
  return reduction && reduction.getNumReductionLoops() &&
                 isExtremum(
                     kernel::matchCombiner(&reduction.getBody()->front()))
             ? reduction.getInputs().front()
             : Value();
}

/// The inputs that the op compares with another input, or subtracts on the way
/// to a comparison.
SmallVector<Value> findCompared(linalg::GenericOp op) {
  auto compares = [](Operation *user) {
    auto generic = dyn_cast<linalg::GenericOp>(user);
    return generic && llvm::any_of(generic.getOps<arith::CmpFOp>(),
                                   [](arith::CmpFOp test) {
                                     return test.getLhs() != test.getRhs();
                                   });
  };
  bool isDifference = !op.getOps<arith::SubFOp>().empty() &&
                      llvm::any_of(op->getUsers(), compares);
  if (op.getNumDpsInputs() < 2 || !(compares(op) || isDifference))
    return {};
  return op.getInputs();
}

} // namespace

void markTieSources(Operation *root) {
  llvm::SetVector<Value> behind;
  root->walk([&](linalg::GenericOp op) {
    for (Value input : findCompared(op))
      if (Value source = findExtremumSource(input))
        behind.insert(source);
  });
  for (size_t next = 0; next < behind.size(); ++next) {
    Value tensor = behind[next];
    Operation *op = tensor.getDefiningOp();
    if (!op || !isa<TensorType>(tensor.getType()) || isa<kernel::LoopOp>(op))
      continue;
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (isProduct(tensor) || isa<kernel::ScannedOp, kernel::ScatteredOp>(op) ||
        (generic && generic.getNumReductionLoops()))
      op->setAttr(tieSourceAttrName, UnitAttr::get(op->getContext()));
    else
      behind.insert_range(op->getOperands());
  }
}

void clearTieSources(Operation *root) {
  root->walk([](Operation *op) { op->removeAttr(tieSourceAttrName); });
}

bool isTieSource(Operation *op) { return op->hasAttr(tieSourceAttrName); }

} // namespace pw::blocks
