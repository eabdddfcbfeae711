// With 3 colours or 10 classes on the last axis, most lanes would idle.
// Unrolling that axis gives each lane a row of its own, and turns its
// reductions into plain arithmetic. The vectoriser reads the strided rows with
// shuffles.

#include "passes/CPU/Passes.h"
#include "passes/CPU/Replicate.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_UNROLLSHORTAXESPASS
#include "passes/CPU/Passes.h.inc"

namespace {

constexpr int64_t maxUnrolledOps = 1500;

bool shouldUnroll(FusedOp fused, int64_t vectorBits) {
  if (fused.getRank() < 2 || !fused.getOps<DotOp>().empty())
    return false;
  int64_t last = fused.getRank() - 1, length = fused.getStaticSizes()[last];
  for (auto access : fused.getOps<AccessOpInterface>())
    if (getBuffer(access) &&
        getConstantIntValue(access.getPosition().strides[last - 1])
                .value_or(INT64_MAX) > 32)
      return false;
  int64_t lanes = cpu::getLaneCount(fused, vectorBits);
  bool isReduced = llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return llvm::is_contained(reduce.getOver(), last);
  });
  return length > 0 && length <= (isReduced ? 16 : lanes * 5 / 8) &&
         getVolume(ArrayRef<Size>(fused.getSizes()).drop_back())
                 .value_or(INT64_MAX) >= 4 * lanes &&
         length * getCostPerPoint(fused) <= maxUnrolledOps;
}

void unrollLastAxis(FusedOp fused, Sizes &sizes) {
  Shape shape = fused.getSizes();
  int64_t last = fused.getRank() - 1;
  int64_t length = fused.getStaticSizes().back();
  cpu::replicate(fused, last, length, sizes);
  selectAxes(fused, toList(firstAxes(last)), ArrayRef(shape).drop_back());
  addNote(fused, "a last axis of " + Twine(length) + " is unrolled");
}

struct UnrollShortAxes : impl::UnrollShortAxesPassBase<UnrollShortAxes> {
  using Base::Base;

  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (FusedOp fused : getOperation().getOps<FusedOp>())
      while (shouldUnroll(fused, vectorBits))
        unrollLastAxis(fused, sizes);
  }
};

} // namespace
} // namespace pw
