// With 3 colours or 10 classes on the last axis, most lanes would idle. Unrolling
// that axis gives each lane a row of its own, and turns its reductions into plain
// arithmetic. The vectoriser reads the strided rows with shuffles.

#include "passes/CPU/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/IR/IRMapping.h"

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
  int64_t last = fused.getRank() - 1, length = fused.getStaticSizes()[last], widest = 4;
  for (auto access : fused.getOps<AccessOpInterface>()) {
    if (!getBuffer(access))
      continue;
    widest = std::max(widest, getByteWidth(getBuffer(access).getType()));
    if (getConstantIntValue(access.getPosition().strides[last - 1]).value_or(INT64_MAX) > 32)
      return false;
  }
  int64_t lanes = vectorBits / 8 / widest;
  bool isReduced = llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return llvm::is_contained(reduce.getOver(), last);
  });
  return length > 0 && length <= (isReduced ? 16 : lanes * 5 / 8) &&
         getVolume(ArrayRef<Size>(fused.getSizes()).drop_back()).value_or(INT64_MAX) >= 4 * lanes &&
         length * getCostPerPoint(fused) <= maxUnrolledOps;
}

void unrollLastAxis(FusedOp fused, Sizes &sizes) {
  Shape shape = fused.getSizes();
  int64_t last = fused.getRank() - 1;
  Variation variation(fused);
  SmallVector<IRMapping> copies(fused.getStaticSizes().back());
  auto ops = llvm::to_vector(llvm::make_pointer_range(*fused.getBody()));
  auto builder = OpBuilder::atBlockEnd(fused.getBody());
  auto share = [&](Value old, Value value) {
    for (IRMapping &copy : copies)
      copy.map(old, value);
  };
  for (Operation *op : ops) {
    if (auto reduce = dyn_cast<ReduceOp>(op); reduce && llvm::is_contained(reduce.getOver(), last)) {
      Value total = arith::ConstantOp::create(builder, op->getLoc(),
                                              getIdentity(reduce.getCombiner(), reduce.getType()));
      for (IRMapping &copy : copies)
        total = combine(builder, op->getLoc(), reduce.getCombiner(), total,
                        copy.lookupOrDefault(reduce.getValue()));
      if (reduce.getOver().size() > 1)
        total = ReduceOp::create(builder, op->getLoc(), reduce.getCombiner(), total,
                                 reduce.getOver(), reduce.getPer());
      share(reduce, total);
    } else if (!hasAxis(variation.of(op), last)) {
      Operation *single = builder.clone(*op, copies.front());
      for (auto [old, value] : llvm::zip(op->getResults(), single->getResults()))
        share(old, value);
    } else {
      for (auto [index, copy] : llvm::enumerate(copies)) {
        auto access = dyn_cast<AccessOpInterface>(builder.clone(*op, copy));
        if (!access)
          continue;
        Linear position = access.getPosition();
        Size distance = sizes.multiply(position.strides.back(), sizes.constant(static_cast<int64_t>(index)));
        position.offset = sizes.add(position.offset, distance);
        access.setPosition(position);
      }
    }
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  selectAxes(fused, toList(firstAxes(last)), ArrayRef(shape).drop_back());
  addNote(fused, "a last axis of " + Twine(copies.size()) + " is unrolled");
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
