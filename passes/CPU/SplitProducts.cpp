// A matrix product with few rows and columns has too few tiles to keep the
// threads busy. If its sums are long, this pass cuts them into parts (split-K).
// A new kernel computes the parts as a batch, and the original one adds them.

#include "passes/CPU/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/CPU/TileSizes.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_SPLITPRODUCTSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// The least size of a part. With fewer terms, storing and adding it would take
/// a noticeable share of the time. With fewer multiplications in all, it is not
/// worth giving to another thread.
constexpr int64_t minTerms = 512, minProducts = 1 << 18;

int64_t countParts(FusedOp fused, DotOp dot, int64_t processors) {
  std::optional<int64_t> points = getVolume(fused.getSizes()),
                         length = getConstantIntValue(dot.getLength());
  if (points.value_or(0) == 0 || !length || fused.getRank() == maxAxes)
    return 1;
  int64_t terms = std::max(minTerms, minProducts / *points);
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::min(processors / cpu::countSmallestTiles(fused.getStaticSizes()),
               *length / terms)));
}

/// Adds pairwise, so that the rounding error grows only with the logarithm of
/// the number of terms.
Value addInPairs(ImplicitLocOpBuilder &builder, ArrayRef<Value> terms) {
  if (terms.size() == 1)
    return terms.front();
  Value low = addInPairs(builder, terms.take_front(terms.size() / 2));
  return arith::AddFOp::create(
      builder, low, addInPairs(builder, terms.drop_front(terms.size() / 2)));
}

void split(FusedOp fused, DotOp dot, int64_t parts, Sizes &sizes) {
  Location loc = dot.getLoc();
  Size count = sizes.constant(parts),
       length = getAsOpFoldResult(dot.getLength());
  Size each = sizes.divide(length, count), rest = sizes.modulo(length, count);
  Shape shape = fused.getSizes();
  shape.insert(shape.begin(), count);
  OpBuilder outside(fused);
  Value buffer =
      allocate(outside, loc, dot.getType(), sizes.value(sizes.product(shape)));
  auto batch = FusedOp::create(outside, loc, shape);
  addNote(batch, "separate because threads share a product's long sums");

  // The old product keeps the terms that are left over.
  auto inside = ImplicitLocOpBuilder::atBlockEnd(loc, batch.getBody());
  ImplicitLocOpBuilder builder(loc, dot);
  SmallVector<Value, 2> fibers;
  for (OpOperand &use : dot->getOpOperands().take_front(2)) {
    auto fiber = use.get().getDefiningOp<FiberOp>();
    Size stride = sizes.multiply(each, getAsOpFoldResult(fiber.getStep()));
    Linear part = fiber.getPosition(), last = part;
    part.strides.insert(part.strides.begin(), stride);
    last.offset = sizes.add(last.offset, sizes.multiply(stride, count));
    auto copy = [&](OpBuilder &at, const Linear &position) {
      auto moved = cast<FiberOp>(at.clone(*fiber));
      moved.setPosition(position);
      return moved.getResult();
    };
    fibers.push_back(copy(inside, part));
    use.set(copy(builder, last));
  }
  dot.getLengthMutable().assign(sizes.value(rest));
  Linear packed = getPackedPosition(shape, firstAxes(shape.size()), sizes);
  Value product = DotOp::create(inside, dot.getType(), fibers[0], fibers[1],
                                sizes.value(each));
  createAccess<StoreOp>(inside, loc, packed, product, buffer);

  SmallVector<Value> terms;
  Size stride = packed.strides.front();
  packed.strides.erase(packed.strides.begin());
  for (int64_t part : llvm::seq(parts)) {
    packed.offset = sizes.multiply(stride, sizes.constant(part));
    terms.push_back(createAccess<LoadOp>(builder, loc, packed, buffer));
  }
  if (!isZeroInteger(rest))
    terms.push_back(builder.clone(*dot)->getResult(0));
  dot.replaceAllUsesWith(addInPairs(builder, terms));
}

struct SplitProducts : impl::SplitProductsPassBase<SplitProducts> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    int64_t processors = Target::of(getOperation()).processors;
    for (FusedOp fused : llvm::filter_to_vector(
             listOps<FusedOp>(getOperation()), isUnscheduled)) {
      if (getLevelAround(fused) != Level::device)
        continue;
      for (DotOp dot : llvm::to_vector(fused.getOps<DotOp>()))
        if (int64_t parts = countParts(fused, dot, processors); parts > 1)
          split(fused, dot, parts, sizes);
      eraseDeadOps(*fused.getBody());
    }
  }
};

} // namespace
} // namespace pw
