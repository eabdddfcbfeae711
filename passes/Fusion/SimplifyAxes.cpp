// Puts a kernel's axes in the order in which they lie in memory. Then merges
// two neighbouring axes wherever every access is contiguous across them. Both
// make the inner loop long and contiguous.

#include "passes/Fusion/Passes.h"

#include "dialects/kernel/Analysis.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_SIMPLIFYAXESPASS
#include "passes/Fusion/Passes.h.inc"

namespace {

/// A scatter costs more than a gather, but less than two.
constexpr int64_t loadVotes = 2, storeVotes = 3;

/// Moves the axis that the most accesses walk contiguously to the end.
SmallVector<int64_t> chooseOrder(FusedOp fused) {
  SmallVector<int64_t> votes(fused.getRank());
  for (auto access : fused.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    // What is broadcast stays in cache.
    bool isFullSize = getAxes(position) == firstAxes(fused.getRank());
    for (auto [vote, stride] : llvm::zip(votes, position.strides))
      if (isFullSize && isOneInteger(stride) && getBuffer(access))
        vote += isa<StoreOp>(access) ? storeVotes : loadVotes;
  }
  SmallVector<int64_t> order = toList(firstAxes(fused.getRank()));
  auto *best = llvm::max_element(votes);
  if (fused.getOps<DotOp>().empty() && !getOrderedAxes(fused) &&
      *best > votes.back())
    std::rotate(order.begin() + (best - votes.begin()),
                order.begin() + (best - votes.begin()) + 1, order.end());
  return order;
}

bool canMerge(FusedOp fused, int64_t outer, int64_t inner, Sizes &sizes) {
  Size length = fused.getSizes()[inner];
  auto treatsAlike = [&](ArrayRef<int64_t> axes) {
    return llvm::is_contained(axes, outer) == llvm::is_contained(axes, inner);
  };
  bool splitsProduct =
      inner + 1 == fused.getRank() && !fused.getOps<DotOp>().empty();
  return !splitsProduct &&
         llvm::all_of(
             fused.getOps<ScatterOp>(),
             [&](ScatterOp op) { return treatsAlike(op.getOver()); }) &&
         llvm::all_of(fused.getOps<RunningOp>(),
                      [&](RunningOp op) {
                        return treatsAlike(static_cast<int64_t>(op.getAxis()));
                      }) &&
         llvm::all_of(fused.getOps<ReduceOp>(),
                      [&](ReduceOp op) {
                        return treatsAlike(op.getOver()) &&
                               treatsAlike(op.getPer());
                      }) &&
         llvm::all_of(
             fused.getOps<AccessOpInterface>(), [&](AccessOpInterface access) {
               Shape strides = access.getPosition().strides;
               return strides[outer] == sizes.multiply(strides[inner], length);
             });
}

void simplify(FusedOp fused, Sizes &sizes) {
  Shape old = fused.getSizes(), merged;
  SmallVector<int64_t> kept;
  for (int64_t axis : chooseOrder(fused)) {
    if (!kept.empty() && canMerge(fused, kept.back(), axis, sizes)) {
      kept.back() = axis;
      merged.back() = sizes.multiply(merged.back(), old[axis]);
    } else {
      kept.push_back(axis);
      merged.push_back(old[axis]);
    }
  }
  selectAxes(fused, kept, merged);
}

struct SimplifyAxes : impl::SimplifyAxesPassBase<SimplifyAxes> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (FusedOp fused : listOps<FusedOp>(getOperation()))
      if (fused.getRank() > 1 && isUnscheduled(fused))
        simplify(fused, sizes);
  }
};

} // namespace
} // namespace pw
