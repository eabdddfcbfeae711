// cuBLAS writes each product to memory, from where the kernel then reads it.

#include "passes/GPU/HalfParts.h"
#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"

#include "dialects/Elements.h"
#include "dialects/kernel/ProductCall.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "pw/product_form.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITPRODUCTSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// About how many times as long cuBLAS takes over halves that are not aligned.
constexpr double unalignedSlowdown = 3;

/// A `?` that is shorter than this does not repay splitting the other factor.
constexpr int64_t minSplitSide = 512;

/// Whether the value is rounded to a half on each way to a result. Its error
/// as an f32 then does not matter.
bool endsInHalves(Value start) {
  llvm::SetVector<Value> reached;
  reached.insert(start);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation *user : reached[i].getUsers()) {
      if (isa<StoreOp, ScatterOp>(user)) {
        Value buffer = getBuffer(cast<AccessOpInterface>(user));
        if (!buffer.getDefiningOp<memref::AllocOp>())
          return false;
        reached.insert(buffer);
      } else if (!isa<FusedOp>(user->getParentOp())) {
        return false;
      } else if (!isa<arith::TruncFOp>(user) ||
                 !isHalf(user->getResult(0).getType())) {
        reached.insert_range(user->getResults());
      }
    }
  }
  return true;
}

/// The stores of the value as it is, or of its bits.
SmallVector<StoreOp> findStores(Value value) {
  SmallVector<StoreOp> stores;
  for (Operation *user : value.getUsers()) {
    if (auto store = dyn_cast<StoreOp>(user))
      stores.push_back(store);
    else if (isa<arith::BitcastOp>(user) && isHalf(value.getType()) &&
             user->getResult(0).getType().isInteger())
      stores.append(findStores(user->getResult(0)));
  }
  return stores;
}

class ProductSplitter {
public:
  ProductSplitter(DotOp dot, Sizes &sizes)
      : dot(dot), fused(dot->getParentOfType<FusedOp>()), sizes(sizes),
        writer(fused, dot.getLoc(), sizes), shape(fused.getSizes()),
        rows(shape.size() - 2), columns(shape.size() - 1),
        factor(getFactorType(dot)), lhs(describe(dot.getLhs(), rows)),
        rhs(describe(dot.getRhs(), columns)), product(dot) {}

  void run() {
    bool usesParts =
        factor.isF32() &&
        llvm::all_of(listSides(),
                     [&](Size side) { return sizes.isInPrologue(side); }) &&
        gainsFromHalfParts(lhs, rhs, writer.costs);
    bool needsBlocks = factor.isF32() || (isHalf(factor) && !endsInHalves(dot));
    takeRounding();
    bool pads = usesParts || (isHalf(factor) && gainsFromPadding());
    std::optional<Destination> to;
    if (!pads || (isAligned(shape[rows]) && isAligned(shape[columns])))
      to = findDestination(!usesParts);
    std::array padded{lhs.shape, rhs.shape};
    if (pads)
      padded = pad();
    Linear position = getPosition(padded[0][1], padded[1][1]);
    Type stored = isHalf(product.getType()) ? writer.builder.getI16Type()
                                            : product.getType();
    if (!to)
      to = {writer.allocate(stored, {padded[0][0], padded[0][1], padded[1][1]}),
            sizes.constant(0)};
    position.offset = to->offset;

    if (usesParts)
      multiplyLongSides(padded, *to);
    if (!usesParts || !getVolume(listSides())) {
      Matrices left = prepare(lhs, padded[0], pads),
               right = prepare(rhs, padded[1], pads);
      writer.multiply(factor, left, right, *to,
                      needsBlocks ? PW_PRODUCT_TERMS : 0);
    }
    ImplicitLocOpBuilder inside(dot.getLoc(), dot);
    Value value =
        createAccess<LoadOp>(inside, dot.getLoc(), position, to->buffer);
    if (stored != product.getType())
      value = arith::BitcastOp::create(inside, product.getType(), value);
    product.replaceAllUsesWith(value);
  }

private:
  Shape listSides() const { return {lhs.shape[1], rhs.shape[1], lhs.shape[2]}; }

  /// Multiplies the parts, if each `?` turns out to be long. The batch is empty
  /// otherwise, and what is left of it is for the product in f32.
  void multiplyLongSides(std::array<Shape, 2> &padded, const Destination &to) {
    Size all = lhs.shape[0], taken = all, none = sizes.constant(0);
    for (Size side : listSides())
      if (!getConstantIntValue(side))
        taken = sizes.select(sizes.compare(arith::CmpIPredicate::sge, side,
                                           sizes.constant(minSplitSide)),
                             taken, none);
    auto setBatch = [&](Size batch) {
      lhs.shape[0] = rhs.shape[0] = padded[0][0] = padded[1][0] = batch;
    };
    setBatch(taken);
    multiplyHalfParts(writer, lhs, rhs, padded, to);
    setBatch(sizes.subtract(all, taken));
  }

  Matrices describe(Value operand, size_t axis) {
    auto fiber = operand.getDefiningOp<FiberOp>();
    Linear position = fiber.getPosition();
    bool isBatched = shape.size() > 2;
    return {fiber.getBuffer(),
            {isBatched ? shape[0] : sizes.constant(1), shape[axis],
             getAsOpFoldResult(dot.getLength())},
            {position.offset,
             {isBatched ? position.strides[0] : sizes.constant(0),
              position.strides[axis], getAsOpFoldResult(fiber.getStep())}}};
  }

  /// Where the kernel finds a contiguous result of so many rows and columns.
  Linear getPosition(Size height, Size width) {
    Shape strides(shape.size(), sizes.multiply(height, width));
    strides[rows] = width;
    strides[columns] = sizes.constant(1);
    return {sizes.constant(0), strides};
  }

  /// cuBLAS rounds the product if nothing needs it otherwise.
  void takeRounding() {
    auto rounds = [&](Operation *user) {
      return isa<arith::TruncFOp>(user) &&
             user->getResult(0).getType() == factor;
    };
    if (!isHalf(factor) || !llvm::all_of(dot->getUsers(), rounds))
      return;
    ImplicitLocOpBuilder inside(dot.getLoc(), dot->getNextNode());
    SmallVector<Operation *> roundings(dot->getUsers());
    product = arith::TruncFOp::create(inside, factor, dot);
    for (Operation *rounding : roundings)
      rounding->getResult(0).replaceAllUsesWith(product);
  }

  bool isAligned(Size size) { return writer.align(size) == size; }

  bool gainsFromPadding() {
    ProductSizes work(lhs, rhs);
    return !(LibraryWriter::mayBeAligned(lhs) &&
             LibraryWriter::mayBeAligned(rhs) && isAligned(shape[columns])) &&
           getCopyTime(writer.costs, 4 * (work.factors + work.results), 4) <
               (unalignedSlowdown - 1) *
                   (work.getTime(writer.costs, 2) - 2 * TimeModel::launchTime);
  }

  /// The shapes of the operands, with whole vectors along each axis that is
  /// contiguous in one of them or in the result.
  std::array<Shape, 2> pad() {
    std::array padded{lhs.shape, rhs.shape};
    if (lhs.getInnerAxis() == 1)
      padded[0][1] = writer.align(padded[0][1]);
    padded[1][1] = writer.align(padded[1][1]);
    if (lhs.getInnerAxis() == 2 || rhs.getInnerAxis() == 2)
      padded[0][2] = padded[1][2] = writer.align(padded[0][2]);
    return padded;
  }

  Matrices prepare(const Matrices &operand, const Shape &padded, bool aligns) {
    bool isReady = LibraryWriter::suitsLibrary(operand) &&
                   padded == operand.shape &&
                   (!aligns || LibraryWriter::mayBeAligned(operand));
    return isReady ? operand : writer.pack(operand, padded);
  }

  /// Whether cuBLAS can do the store before the kernel runs. The kernel must
  /// not read that buffer, other than by `total`.
  bool canTakeOver(StoreOp store, Operation *total) {
    return llvm::none_of(fused.getOps<AccessOpInterface>(), [&](auto access) {
      return getBuffer(access) == store.getBuffer() && access != total &&
             !isa<StoreOp>(access);
    });
  }

  /// The same for a contiguous store. If that is transposed, so is the product
  /// from here on.
  std::optional<Destination> takeOver(StoreOp store, Operation *total) {
    Linear position = store.getPosition();
    auto fits = [&] {
      return position.strides ==
             getPosition(shape[rows], shape[columns]).strides;
    };
    if (!canTakeOver(store, total))
      return std::nullopt;
    if (!fits()) {
      std::swap(rows, columns);
      if (!fits()) {
        std::swap(rows, columns);
        return std::nullopt;
      }
      std::swap(lhs, rhs);
    }
    Destination to{store.getBuffer(), position.offset, total != nullptr};
    store.erase();
    return to;
  }

  /// Where the kernel would only store the product, or add it to a total.
  std::optional<Destination> findDestination(bool mayAdd) {
    SmallVector<StoreOp> stores = findStores(product);
    for (StoreOp store : stores)
      if (std::optional<Destination> to = takeOver(store, nullptr))
        return to;
    auto sum = product.hasOneUse() && mayAdd
                   ? dyn_cast<arith::AddFOp>(*product.user_begin())
                   : nullptr;
    auto store = sum && sum->hasOneUse() ? dyn_cast<StoreOp>(*sum->user_begin())
                                         : nullptr;
    auto total =
        store ? sum.getOperand(sum.getLhs() == product).getDefiningOp<LoadOp>()
              : nullptr;
    if (total && total->hasOneUse() && total.getBuffer() == store.getBuffer() &&
        total.getPosition() == store.getPosition())
      return takeOver(store, total);
    return std::nullopt;
  }

  DotOp dot;
  FusedOp fused;
  Sizes &sizes;
  LibraryWriter writer;
  Shape shape;
  /// The kernel's axes along the rows and the columns of cuBLAS's result.
  size_t rows, columns;
  Type factor;
  Matrices lhs, rhs;
  /// What cuBLAS computes: the dot, or its rounded value.
  Value product;
};

} // namespace
} // namespace gpu

namespace {

struct GpuSplitProducts : impl::GpuSplitProductsPassBase<GpuSplitProducts> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getWholeKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      if (fused.getOps<DotOp>().empty())
        continue;
      eraseDeadOps(*fused.getBody());
      while (!fused.getOps<DotOp>().empty()) {
        DotOp dot = *fused.getOps<DotOp>().begin();
        if (fused.getRank() != 2 && fused.getRank() != 3) {
          dot.emitOpError("needs a kernel of two or three axes");
          return signalPassFailure();
        }
        gpu::ProductSplitter(dot, sizes).run();
        eraseDeadOps(*fused.getBody());
      }
      if (fused.getBody()->empty())
        fused.erase();
    }
  }
};

} // namespace
} // namespace pw
