// cuBLAS writes each product to a temporary, which the kernel then reads.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITPRODUCTSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// A batch of matrices. Its axes are the batch, the rows or columns, and the
/// terms.
struct Matrices {
  Value buffer;
  Shape shape;
  Linear position;
};

class ProductSplitter {
public:
  ProductSplitter(FusedOp fused, Sizes &sizes)
      : builder(fused.getLoc(), fused), sizes(sizes), shape(fused.getSizes()),
        rows(shape.size() - 2), columns(shape.size() - 1) {}

  void split(DotOp dot) {
    builder.setLoc(dot.getLoc());
    Size terms = getAsOpFoldResult(dot.getLength());
    Matrices lhs = prepare(dot.getLhs(), rows, terms, dot.getType()),
             rhs = prepare(dot.getRhs(), columns, terms, dot.getType());
    Value product = allocate(builder, dot.getLoc(), dot.getType(),
                             sizes.value(sizes.product(shape)));
    auto matmul = kernel::MatmulOp::create(
        builder, getValues({lhs.shape[0], shape[rows], shape[columns], terms}),
        lhs.buffer, getLayout(lhs), rhs.buffer, getLayout(rhs), product);
    addNote(matmul, "is a matrix product by cuBLAS");
    OpBuilder inside(dot);
    dot.replaceAllUsesWith(
        createAccess<LoadOp>(
            inside, dot.getLoc(),
            getPackedPosition(shape, firstAxes(shape.size()), sizes), product)
            .getResult());
  }

private:
  SmallVector<Value> getValues(ArrayRef<Size> list) {
    return llvm::map_to_vector(list, [&](Size s) { return sizes.value(s); });
  }

  SmallVector<Value> getLayout(const Matrices &matrices) {
    return getValues(llvm::to_vector(llvm::concat<const Size>(
        ArrayRef(matrices.position.offset), matrices.position.strides)));
  }

  /// One axis must be contiguous, and its runs must not overlap.
  bool suitsLibrary(const Matrices &matrices) {
    auto isLeading = [&](int inner, int outer) {
      Size stride = matrices.position.strides[outer],
           length = matrices.shape[inner];
      auto known = getConstantIntValue(stride);
      return isOneInteger(matrices.position.strides[inner]) &&
             (stride == length ||
              (known &&
               *known >= getConstantIntValue(length).value_or(INT64_MAX)));
    };
    // The host does not know where a constant lies on the device.
    return !matrices.buffer.getDefiningOp<memref::GetGlobalOp>() &&
           (isLeading(1, 2) || isLeading(2, 1));
  }

  Matrices prepare(Value operand, size_t axis, Size terms, Type element) {
    auto fiber = operand.getDefiningOp<FiberOp>();
    Linear position = fiber.getPosition();
    Size step = getAsOpFoldResult(fiber.getStep());
    bool isBatched = shape.size() > 2;
    Matrices matrices{
        fiber.getBuffer(),
        {isBatched ? shape[0] : sizes.constant(1), shape[axis], terms},
        {position.offset,
         {isBatched ? position.strides[0] : sizes.constant(0),
          position.strides[axis], step}}};
    bool isReady =
        suitsLibrary(matrices) && fiber.getType().getElementType() == element;
    return isReady ? matrices : pack(matrices, element);
  }

  Matrices pack(const Matrices &from, Type element) {
    Location loc = builder.getLoc();
    Matrices to{
        allocate(builder, loc, element, sizes.value(sizes.product(from.shape))),
        from.shape, getPackedPosition(from.shape, firstAxes(3), sizes)};
    auto copy = FusedOp::create(builder, from.shape);
    addNote(copy, "separate because cuBLAS cannot read an operand as it is");
    auto inside = OpBuilder::atBlockEnd(copy.getBody());
    Value value = createAccess<LoadOp>(inside, loc, from.position, from.buffer);
    // A bf16 is the upper half of its f32.
    if (value.getType() != element) {
      value = arith::ShLIOp::create(
          inside, loc,
          arith::ExtUIOp::create(inside, loc, inside.getI32Type(), value),
          arith::ConstantIntOp::create(inside, loc, 16, 32));
      value = arith::BitcastOp::create(inside, loc, element, value);
    }
    createAccess<StoreOp>(inside, loc, to.position, value, to.buffer);
    return to;
  }

  ImplicitLocOpBuilder builder;
  Sizes &sizes;
  Shape shape;
  size_t rows, columns;
};

struct GpuSplitProducts : impl::GpuSplitProductsPassBase<GpuSplitProducts> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getWholeKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      for (DotOp dot : fused.getOps<DotOp>()) {
        if (fused.getRank() != 2 && fused.getRank() != 3) {
          dot.emitOpError("needs a kernel of two or three axes");
          return signalPassFailure();
        }
        ProductSplitter(fused, sizes).split(dot);
      }
      eraseDeadOps(*fused.getBody());
    }
  }
};

} // namespace
} // namespace pw
