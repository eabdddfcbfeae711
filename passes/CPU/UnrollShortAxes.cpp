// With 3 colours or 10 classes on the last axis, most lanes would idle.
// Unrolling that axis gives each lane a row of its own, and turns its
// reductions into plain arithmetic. The vectoriser reads the strided rows with
// shuffles.

#include "passes/CPU/Passes.h"
#include "passes/CPU/Scheduler.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/Replicate.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_UNROLLSHORTAXESPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// A body with more ops takes more time to compile than its full vectors save.
constexpr int64_t maxUnrolledOps = 1500;
/// Up to this length of a row, reducing it across the lanes costs more than the
/// shuffles that unrolling needs.
constexpr int64_t maxReducedLength = 16;
/// Without a reduction, unrolling pays only for a row that fills at most this
/// many eighths of a vector.
constexpr int64_t maxEighthsFilled = 5;
/// The rows must fill at least this many vectors. Otherwise the remainder loop
/// would do most of the work.
constexpr int64_t minVectorsOfRows = 4;

/// Rows that an index picks must be transposed to lie across the lanes. That
/// pays only if much is computed once for each row.
bool picksCheapRows(FusedOp fused) {
  int64_t last = fused.getRank() - 1, rowCost = 0, picked = 0;
  Variation variation(fused);
  for (Operation &op : *fused.getBody()) {
    if (variation.of(&op) && !hasAxis(variation.of(&op), last))
      rowCost += getCost(&op);
    if (isa<GatherOp, ScatterOp>(op) &&
        isOneInteger(cast<AccessOpInterface>(op).getPosition().strides[last]))
      picked += fused.getStaticSizes()[last];
  }
  return picked > rowCost;
}

bool shouldUnroll(FusedOp fused, const CostModel &costs) {
  if (fused.getRank() < 2 || !fused.getOps<DotOp>().empty())
    return false;
  int64_t last = fused.getRank() - 1, length = fused.getStaticSizes()[last];
  if (hasAxis(getOrderedAxes(fused), last))
    return false;
  for (auto access : fused.getOps<AccessOpInterface>())
    if (getBuffer(access) &&
        getConstantIntValue(access.getPosition().strides[last - 1])
                .value_or(INT64_MAX) > cpu::maxShuffledStride)
      return false;
  int64_t lanes = cpu::Scheduler(fused, costs).decideLanes();
  if (length > 0 && length % lanes == 0 && picksCheapRows(fused))
    return false;
  bool isReduced = llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return llvm::is_contained(reduce.getOver(), last);
  });
  isReduced |= llvm::any_of(fused.getOps<RunningOp>(), [&](RunningOp running) {
    return std::cmp_equal(running.getAxis(), last);
  });
  return length > 0 &&
         length <=
             (isReduced ? maxReducedLength : lanes * maxEighthsFilled / 8) &&
         getVolume(ArrayRef<Size>(fused.getSizes()).drop_back())
                 .value_or(INT64_MAX) >= minVectorsOfRows * lanes &&
         length * getCostPerPoint(fused) <= maxUnrolledOps;
}

struct UnrollShortAxes : impl::UnrollShortAxesPassBase<UnrollShortAxes> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels =
        llvm::filter_to_vector(listOps<FusedOp>(getOperation()), isUnscheduled);
    CostModel costs(getOperation());
    for (FusedOp fused : kernels)
      if (failed(checkWhole(fused, sizes)))
        return signalPassFailure();
    for (FusedOp fused : kernels)
      while (shouldUnroll(fused, costs))
        unrollLastAxis(fused, sizes);
  }
};

} // namespace
} // namespace pw
