#include "dialects/kernel/Split.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// Keeps the product of a split's counts in range.
constexpr int64_t maxIterations = int64_t{1} << 40;

/// The blocks that the split needs for all its points, if that is known.
std::optional<int64_t> countNeededBlocks(FusedOp kernel, const Split &split,
                                         bool isSkewed) {
  Shape lengths = pick(kernel.getSizes(), split.axes);
  std::optional<int64_t> last =
                             lengths.empty()
                                 ? 1
                                 : getConstantIntValue(lengths.pop_back_val()),
                         others = getVolume(lengths),
                         each = getVolume({split.iterations, split.threads});
  if (!last || !others || !each || !*each)
    return std::nullopt;
  int64_t slack = isSkewed && *last % split.lanes ? split.lanes - 1 : 0;
  return llvm::divideCeilSigned(
      llvm::divideCeilSigned(*last + slack, split.lanes) * *others,
      *each * split.vectors);
}

} // namespace

LogicalResult SplitAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                DenseI64ArrayAttr axes,
                                std::optional<int64_t> blocks,
                                std::optional<int64_t> iterations,
                                std::optional<int64_t> vectors,
                                std::optional<int64_t> threads,
                                std::optional<int64_t> lanes) {
  auto known = [](std::optional<int64_t> count) {
    return count == ShapedType::kDynamic ? 1 : count.value_or(1);
  };
  auto isPowerOfTwo = [](int64_t count, int64_t most) {
    return count >= 1 && count <= most && llvm::isPowerOf2_64(count);
  };
  if (!axes)
    return emitError() << "a split needs its axes";
  if (known(blocks) < 0 || known(iterations) < 1 ||
      known(iterations) > maxIterations)
    return emitError() << "blocks must be at least 0, and iterations from 1 to "
                       << maxIterations;
  if (!isPowerOfTwo(known(threads), maxCudaThreads))
    return emitError() << "threads must be a power of two up to "
                       << maxCudaThreads;
  if (!isPowerOfTwo(lanes.value_or(1), maxCopies))
    return emitError() << "lanes must be a power of two up to " << maxCopies;
  if (vectors.value_or(1) < 1 || vectors > maxCopies)
    return emitError() << "vectors must be from 1 to " << maxCopies;
  return success();
}

size_t countUnknown(ArrayRef<SplitAttr> layout) {
  size_t unknown = 0;
  for (SplitAttr split : layout)
    unknown += llvm::count(std::array{split.getBlocks(), split.getIterations(),
                                      split.getThreads()},
                           ShapedType::kDynamic);
  return unknown;
}

SmallVector<Split, 3> unpackLayout(ArrayRef<SplitAttr> layout,
                                   ValueRange values) {
  auto next = values.begin();
  return llvm::map_to_vector<3>(layout, [&](SplitAttr split) {
    auto unpack = [&](std::optional<int64_t> count) -> Size {
      if (count == ShapedType::kDynamic)
        return getAsOpFoldResult(*next++);
      return getAsIndexOpFoldResult(split.getContext(), count.value_or(1));
    };
    return Split{toAxes(split.getAxes()),
                 split.getBlocks() ? unpack(split.getBlocks()) : Size(),
                 unpack(split.getIterations()),
                 unpack(split.getThreads()),
                 split.getVectors().value_or(1),
                 split.getLanes().value_or(1)};
  });
}

SmallVector<SplitAttr> packLayout(ArrayRef<Split> layout,
                                  SmallVectorImpl<Value> &values,
                                  MLIRContext *context) {
  auto pack = [&](Size size) -> std::optional<int64_t> {
    if (!size)
      return std::nullopt;
    if (std::optional<int64_t> known = getConstantIntValue(size))
      return known;
    values.push_back(cast<Value>(size));
    return ShapedType::kDynamic;
  };
  auto unlessOne = [](std::optional<int64_t> count) {
    return count == 1 ? std::nullopt : count;
  };
  return llvm::map_to_vector(layout, [&](const Split &split) {
    std::optional<int64_t> blocks = pack(split.blocks),
                           iterations = pack(split.iterations),
                           threads = pack(split.threads);
    return SplitAttr::get(
        context, DenseI64ArrayAttr::get(context, toList(split.axes)), blocks,
        unlessOne(iterations), unlessOne(split.vectors), unlessOne(threads),
        unlessOne(split.lanes));
  });
}

LogicalResult verifyLayout(FusedOp kernel, ArrayRef<Split> layout, Axes row,
                           bool isSkewed) {
  Axes all = firstAxes(kernel.getRank()), last = all & ~(all >> 1), seen = 0;
  bool repeats = false;
  for (const Split &split : layout) {
    repeats |= (seen & split.axes) != 0;
    seen |= split.axes;
  }
  if (!layout.empty() && (repeats || seen != all))
    return kernel.emitOpError("needs each axis in one split of its layout");
  for (const Split &split : layout) {
    if (split.lanes > 1 && !(split.axes & last))
      return kernel.emitOpError("can have lanes only along its last axis");
    std::optional<int64_t> blocks = split.blocks
                                        ? getConstantIntValue(split.blocks)
                                        : std::nullopt,
                           needed = countNeededBlocks(kernel, split, isSkewed);
    if ((split.axes & row) && (split.axes != row || blocks.value_or(1) != 1))
      return kernel.emitOpError() << "needs a split of one block for its row ["
                                  << toList(row) << "]";
    // An empty axis may have a block, which stores the sum of no terms.
    if (blocks && needed && blocks != needed && (*needed || *blocks > 1))
      return kernel.emitOpError()
             << "has " << *blocks << " blocks along [" << toList(split.axes)
             << "], but its layout needs " << *needed;
  }
  return success();
}

} // namespace pw::kernel
