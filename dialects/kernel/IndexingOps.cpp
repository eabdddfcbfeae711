#include "dialects/kernel/Analysis.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw::kernel {
namespace {

LogicalResult verifyScattering(Operation *op, Combiner combiner, Type term,
                               Type total) {
  if (combiner == Combiner::set ? term == total : canCombine(term, total))
    return success();
  return op->emitOpError() << "cannot " << stringifyCombiner(combiner) << " "
                           << term << " into " << total;
}

LogicalResult verifyRunning(Operation *op, Combiner combiner, bool isScaled,
                            uint64_t axis, int64_t rank) {
  if (std::cmp_greater_equal(axis, rank))
    return op->emitOpError() << "needs an axis below the rank of " << rank;
  bool isSum = combiner == Combiner::add &&
               getElementTypeOrSelf(op->getResult(0)).isFloat();
  if (isScaled && !isSum)
    return op->emitOpError("can scale only a sum of floats");
  return verifyCommutes(op, combiner);
}

} // namespace

LogicalResult ScatteredOp::verify() {
  RankedTensorType updates = getUpdates().getType();
  auto along =
      llvm::filter_to_vector(getDims(), [](int64_t d) { return d != -1; });
  bool isRising =
      std::ranges::adjacent_find(along, std::greater_equal<>()) == along.end();
  if (std::cmp_not_equal(getDims().size(), getType().getRank()) || !isRising ||
      (!along.empty() &&
       (along.front() < 0 || along.back() >= updates.getRank())) ||
      along.size() + getIndices().size() != getDims().size())
    return emitOpError("needs, for each axis of its base, an index or the next "
                       "of the updates' axes");
  if (!getStarts().empty() && getStarts().size() != getDims().size())
    return emitOpError("needs a start for each axis of its base, or none");
  if (llvm::any_of(getIndices().getTypes(), [&](Type type) {
        return failed(verifyCompatibleShape(type, updates));
      }))
    return emitOpError("needs indices in the shape of its updates");
  return verifyScattering(*this, getCombiner(), updates.getElementType(),
                          getType().getElementType());
}

LogicalResult ScatterOp::verify() {
  if (failed(verifyAxes(*this, (*this)->getParentOfType<FusedOp>(), "over",
                        getOver())))
    return failure();
  return verifyScattering(*this, getCombiner(), getValue().getType(),
                          getElementTypeOrSelf(getBuffer()));
}

LogicalResult ScannedOp::verify() {
  return verifyRunning(*this, getCombiner(), getFactors() != nullptr, getAxis(),
                       getType().getRank());
}

LogicalResult RunningOp::verify() {
  if (auto sweep = dyn_cast<SweepOp>((*this)->getParentOp());
      sweep && sweep.getAxes() != ArrayRef(static_cast<int64_t>(getAxis())))
    return emitOpError("must be along the one axis of its sweep");
  return verifyRunning(*this, getCombiner(), getFactor() != nullptr, getAxis(),
                       (*this)->getParentOfType<FusedOp>().getRank());
}

Value advanceRunning(ImplicitLocOpBuilder &builder, Combiner combiner,
                     Value total, Value term, Value factor) {
  if (!factor)
    return combine(builder, builder.getLoc(), combiner, total, term);
  Value zero =
      arith::ConstantOp::create(builder, builder.getZeroAttr(factor.getType()));
  Value starts =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, factor, zero);
  Value sum = arith::AddFOp::create(
      builder, arith::MulFOp::create(builder, factor, total), term);
  return arith::SelectOp::create(builder, starts, term, sum);
}

} // namespace pw::kernel
