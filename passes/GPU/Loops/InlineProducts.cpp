// A block cannot call cuBLAS, so its products become sums of multiply-adds.

#include "passes/GPU/Passes.h"

#include "dialects/kernel/Levels.h"
#include "dialects/kernel/ProductCall.h"
#include "passes/Lowering/Partials.h"
#include "passes/Target/LoopTime.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUINLINEPRODUCTSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// Whether the tiler gave a loop around `op` to blocks.
bool isInBlock(Operation *op) {
  while (auto loop = op->getParentOfType<LoopOp>()) {
    if (getStatedLevel(loop).value_or(Level::device) != Level::device)
      return true;
    op = loop;
  }
  return false;
}

/// Each part of the terms has loads of its own. So one part of a large matrix
/// can stay in registers, and the rest in shared memory.
int64_t countParts(DotOp dot, ArrayRef<Size> shape) {
  constexpr int64_t maxParts = 4;
  int64_t bytes = 0, room = getRegisterRoom();
  std::optional<int64_t> terms = getConstantIntValue(dot.getLength());
  for (Value operand : {dot.getLhs(), dot.getRhs()}) {
    auto fiber = operand.getDefiningOp<FiberOp>();
    Shape factors = pick(shape, getAxes(fiber.getPosition()));
    factors.push_back(dot.getLength());
    factors.push_back(getAsIndexOpFoldResult(
        dot.getContext(), getByteWidth(fiber.getBuffer().getType())));
    bytes = std::max(bytes, getVolume(factors).value_or(0));
  }
  for (int64_t parts = 1; terms && parts <= maxParts; ++parts)
    if (*terms % parts == 0 && bytes / parts <= room)
      return parts;
  return 1;
}

/// A buffer holds a half as an integer.
Value widen(ImplicitLocOpBuilder &builder, Value stored, DotOp dot) {
  Type sum = dot.getType();
  if (stored.getType() == sum)
    return stored;
  if (dot->hasAttr(f16AttrName))
    return arith::ExtFOp::create(
        builder, sum,
        arith::BitcastOp::create(builder, builder.getF16Type(), stored)
            .getResult());
  // A bf16 is the upper half of its f32.
  Value word = arith::ShLIOp::create(
      builder, arith::ExtUIOp::create(builder, builder.getI32Type(), stored),
      arith::ConstantIntOp::create(builder, 16, 32));
  return arith::BitcastOp::create(builder, sum, word);
}

/// The terms become the axis before the last of a new kernel.
void inlineProduct(DotOp dot, Sizes &sizes) {
  auto fused = dot->getParentOfType<FusedOp>();
  Shape shape = fused.getSizes(), space = shape;
  int64_t parts = countParts(dot, shape), axis = std::ssize(shape) - 1;
  Size terms = sizes.divide(normalize(Size(dot.getLength())).front(),
                            sizes.constant(parts));
  space.insert(space.begin() + axis, terms);

  ImplicitLocOpBuilder builder(dot.getLoc(), fused);
  Value product = allocate(builder, dot.getLoc(), dot.getType(),
                           sizes.value(sizes.product(shape)));
  auto kernel = FusedOp::create(builder, space);
  addNote(kernel, "is a matrix product by the block's own threads");
  builder.setInsertionPointToEnd(kernel.getBody());
  auto load = [&](Value operand, int64_t part) {
    auto fiber = operand.getDefiningOp<FiberOp>();
    Linear position = fiber.getPosition();
    Size step = normalize(Size(fiber.getStep())).front();
    position.strides.insert(position.strides.begin() + axis, step);
    position.offset = sizes.add(
        position.offset, sizes.product({step, terms, sizes.constant(part)}));
    return widen(builder,
                 createAccess<LoadOp>(builder, dot.getLoc(), position,
                                      fiber.getBuffer()),
                 dot);
  };
  Value total;
  for (int64_t part : llvm::seq(parts)) {
    Value lhs = load(dot.getLhs(), part), rhs = load(dot.getRhs(), part);
    Value sum = ReduceOp::create(
        builder, Combiner::add,
        arith::MulFOp::create(builder, lhs, rhs,
                              arith::FastMathFlags::contract),
        ArrayRef(axis), toList(firstAxes(space.size()) & ~axisBit(axis)));
    total = total ? arith::AddFOp::create(builder, total, sum) : sum;
  }
  Linear packed = getPackedPosition(shape, firstAxes(shape.size()), sizes),
         stored = packed;
  stored.strides.insert(stored.strides.begin() + axis, sizes.constant(0));
  createAccess<StoreOp>(builder, dot.getLoc(), stored, total, product);
  builder.setInsertionPoint(dot);
  dot.replaceAllUsesWith(
      createAccess<LoadOp>(builder, dot.getLoc(), packed, product).getResult());
}

struct GpuInlineProducts : impl::GpuInlineProductsPassBase<GpuInlineProducts> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (FusedOp fused : listOps<FusedOp>(getOperation())) {
      if (!fused.getRank() || fused.getRank() == maxAxes ||
          fused.getOps<DotOp>().empty() || !isInBlock(fused))
        continue;
      for (DotOp dot : fused.getOps<DotOp>())
        inlineProduct(dot, sizes);
      eraseDeadOps(*fused.getBody());
    }
  }
};

} // namespace
} // namespace pw
