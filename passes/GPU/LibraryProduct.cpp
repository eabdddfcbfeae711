#include "passes/GPU/LibraryProduct.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Target/SumError.h"
#include "pw/product_form.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// cuBLAS gives a block a tile of about 128 by 128 results, and a
/// multiprocessor should have two blocks.
constexpr int64_t resultsPerProcessor = int64_t{2} * 128 * 128;
constexpr int64_t typicalLength = 1024;

int64_t guess(Size size) {
  Sizes::Factors factors = Sizes::factorize(size);
  return llvm::SaturatingMultiply<uint32_t>(
      std::min<uint64_t>(factors.constant, UINT32_MAX),
      factors.unknown.empty() ? 1 : typicalLength);
}

/// The host may have to queue it while the device is idle.
double addLaunch(Time time) {
  return time.microseconds + TimeModel::launchTime;
}

} // namespace

// A batch of unknown size says nothing about the cost of one product.
ProductSizes::ProductSizes(const Matrices &lhs, const Matrices &rhs)
    : shape{.batch = Sizes::factorize(lhs.shape[0]).constant,
            .rows = guess(lhs.shape[1]),
            .columns = guess(rhs.shape[1]),
            .terms = guess(lhs.shape[2])} {
  auto batch = static_cast<double>(shape.batch);
  results = batch * shape.rows * shape.columns;
  factors = batch * (shape.rows + shape.columns) * shape.terms;
}

double ProductSizes::getTime(const TimeModel &costs, int64_t width,
                             int64_t times, int64_t block, bool adds) const {
  ProductWork call = shape;
  int64_t terms = times * shape.terms,
          calls = std::max<int64_t>(llvm::divideCeil(terms, block), 1);
  call.width = width;
  call.terms = llvm::divideCeil(terms, calls);
  // Each call writes the results, and all but a first one read them.
  call.memoryBytes = (factors * times * width + 8 * results * calls -
                      (adds ? 0 : 4) * results) /
                     calls;
  // For few results, the blocks of terms are one batch.
  if (results >= costs.target.processors * resultsPerProcessor)
    return calls * addLaunch(costs.getTime(call));
  call.batch *= calls;
  call.memoryBytes *= calls;
  return addLaunch(costs.getTime(call));
}

double getCopyTime(const TimeModel &costs, double bytes, int64_t kernels) {
  return kernels * addLaunch(costs.getTime(KernelWork{
                       .blocks = static_cast<double>(costs.target.wantedBlocks),
                       .memoryBytes = bytes / kernels}));
}

Value LibraryWriter::allocate(Type element, ArrayRef<Size> shape) {
  return kernel::allocate(builder, builder.getLoc(), element,
                          sizes.value(sizes.product(shape)));
}

Size LibraryWriter::align(Size size) const {
  return getConstantIntValue(size) ? sizes.roundUp(size, alignedHalves) : size;
}

/// One axis must be contiguous, and its runs must not overlap.
bool LibraryWriter::suitsLibrary(const Matrices &matrices) {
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
         Sizes::factorize(matrices.position.strides[0]).constant >= 0 &&
         (isLeading(1, 2) || isLeading(2, 1));
}

bool LibraryWriter::mayBeAligned(const Matrices &matrices) {
  int inner = matrices.getInnerAxis();
  const Linear &position = matrices.position;
  return llvm::all_of(
      ArrayRef{position.offset, position.strides[0],
               position.strides[3 - inner], matrices.shape[inner]},
      [](Size size) {
        return getConstantIntValue(size).value_or(0) % alignedHalves == 0;
      });
}

Matrices LibraryWriter::allocateMatrices(Type element, const Shape &shape,
                                         int innerAxis) {
  Shape strides(3, sizes.multiply(shape[1], shape[2]));
  strides[innerAxis] = sizes.constant(1);
  strides[3 - innerAxis] = shape[innerAxis];
  return {allocate(element, shape), shape, {sizes.constant(0), strides}};
}

void LibraryWriter::clearMargins(const Matrices &matrices, const Shape &used) {
  for (int axis : {1, 2}) {
    if (matrices.shape[axis] == used[axis])
      continue;
    Shape margin = matrices.shape;
    margin[axis] = sizes.subtract(margin[axis], used[axis]);
    Linear position = matrices.position;
    position.offset = sizes.add(
        position.offset, sizes.multiply(used[axis], position.strides[axis]));
    auto clear = FusedOp::create(builder, margin);
    addNote(clear, "separate because it pads an operand for the tensor cores");
    auto inside =
        ImplicitLocOpBuilder::atBlockEnd(builder.getLoc(), clear.getBody());
    Value zero = arith::ConstantOp::create(
        inside, inside.getZeroAttr(getElementTypeOrSelf(matrices.buffer)));
    createAccess<StoreOp>(inside, inside.getLoc(), position, zero,
                          matrices.buffer);
  }
}

Matrices LibraryWriter::pack(const Matrices &from, const Shape &shape) {
  Location loc = builder.getLoc();
  Matrices to = allocateMatrices(getElementTypeOrSelf(from.buffer), shape,
                                 from.getInnerAxis());
  auto copy = FusedOp::create(builder, from.shape);
  addNote(copy, "separate because cuBLAS cannot read an operand as it is");
  auto inside = OpBuilder::atBlockEnd(copy.getBody());
  Value value = createAccess<LoadOp>(inside, loc, from.position, from.buffer);
  createAccess<StoreOp>(inside, loc, to.position, value, to.buffer);
  clearMargins(to, from.shape);
  return to;
}

/// Few results would leave the device idle, and one result must not take too
/// many blocks.
Size LibraryWriter::countParts(Size results, Size terms, int64_t block) {
  Size one = sizes.constant(1);
  if (!block || getConstantIntValue(terms).value_or(INT64_MAX) <= block)
    return one;
  Size blocks = sizes.ceilDivide(terms, sizes.constant(block));
  Size wanted =
      sizes.max(sizes.divide(sizes.constant(costs.target.processors *
                                            resultsPerProcessor),
                             sizes.max(results, one)),
                sizes.ceilDivide(blocks, sizes.constant(maxSumTerms)));
  return sizes.max(sizes.min(wanted, blocks), one);
}

void LibraryWriter::addParts(Value partials, Size parts, Size results,
                             const Destination &to) {
  auto merge = FusedOp::create(builder, Shape{parts, results});
  addNote(merge, "separate because it adds the partial results of a product");
  Location loc = builder.getLoc();
  auto inside = ImplicitLocOpBuilder::atBlockEnd(loc, merge.getBody());
  Size zero = sizes.constant(0), one = sizes.constant(1);
  Linear target{to.offset, {zero, one}};
  Value sum = ReduceOp::create(
      inside, Combiner::add,
      createAccess<LoadOp>(inside, loc, {zero, {results, one}}, partials),
      ArrayRef<int64_t>{0}, ArrayRef<int64_t>{1});
  if (to.adds)
    sum = arith::AddFOp::create(
        inside, createAccess<LoadOp>(inside, loc, target, to.buffer), sum);
  createAccess<StoreOp>(inside, loc, target, sum, to.buffer);
}

void LibraryWriter::multiply(Type factor, const Matrices &lhs,
                             const Matrices &rhs, const Destination &to,
                             int64_t block) {
  auto getValues = [&](ArrayRef<Size> list) {
    return llvm::map_to_vector(list, [&](Size s) { return sizes.value(s); });
  };
  auto getLayout = [&](const Linear &position) {
    Shape list = position.strides;
    list.insert(list.begin(), position.offset);
    return getValues(list);
  };
  Size results = sizes.product({lhs.shape[0], lhs.shape[1], rhs.shape[1]}),
       parts = countParts(results, lhs.shape[2], block);
  Destination first =
      isOneInteger(parts)
          ? to
          : Destination{allocate(builder.getF32Type(), {parts, results}),
                        sizes.constant(0)};
  auto matmul = MatmulOp::create(
      builder, factor,
      getValues({lhs.shape[0], lhs.shape[1], rhs.shape[1], lhs.shape[2]}),
      lhs.buffer, getLayout(lhs.position), rhs.buffer, getLayout(rhs.position),
      first.buffer, sizes.value(first.offset), sizes.value(parts), block,
      first.adds);
  addNote(matmul, "is a matrix product by cuBLAS");
  if (!isOneInteger(parts))
    addParts(first.buffer, parts, results, to);
}

Value describeForm(OpBuilder &builder, MatmulOp matmul) {
  int64_t form = getByteWidth(matmul.getFactor()) |
                 static_cast<int64_t>(matmul.getBlock()) / PW_PRODUCT_TERMS
                     << PW_PRODUCT_BLOCK_SHIFT;
  if (matmul.getFactor().isF16())
    form |= PW_PRODUCT_F16;
  if (getElementTypeOrSelf(matmul.getOut()).isInteger())
    form |= PW_PRODUCT_ROUNDS;
  if (matmul.getAdds())
    form |= PW_PRODUCT_ADDS;
  Sizes at(builder, matmul.getLoc());
  return at.value(
      at.add(at.multiply(getAsOpFoldResult(matmul.getParts()),
                         at.constant(int64_t{1} << PW_PRODUCT_PARTS_SHIFT)),
             at.constant(form)));
}

} // namespace pw::gpu
