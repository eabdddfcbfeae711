#include "passes/GPU/Loops/Staging.h"

#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Loops/Offsets.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// Shared memory has 32 banks of four bytes, and a vector covers four banks.
constexpr int64_t bankRowBytes = 128, vectorBytes = 16;
/// A matrix of this size is worth a little padding.
constexpr int64_t minPaddedBytes = 4096;
/// No larger stream could be on the chip.
constexpr int64_t maxStreamElements = 1 << 20;

std::optional<Stream> findStream(LoadOp load, Sizes &sizes) {
  auto fused = load->getParentOfType<FusedOp>();
  Linear position = load.getPosition();
  Axes axes = getAxes(position);
  Stream stream{nullptr,
                load.getBuffer(),
                position.offset,
                sizes.constant(0),
                pick(fused.getSizes(), axes),
                pick(position.strides, axes),
                {load}};
  int64_t volume = getVolume(stream.extents).value_or(0);
  if (!volume || volume > maxStreamElements ||
      !getVolume(fused.getSizes()).value_or(0))
    return std::nullopt;
  auto canRead = [&](LoopOp loop) {
    return loop && isDefinedOutside(stream.buffer, loop) &&
           !isWrittenIn(loop, stream.buffer) &&
           llvm::all_of(stream.strides, [&](Size stride) {
             return isDefinedOutside(stride, loop);
           });
  };
  auto innermost = dyn_cast<LoopOp>(fused->getParentOp());
  for (LoopOp loop = innermost;
       canRead(loop) && isDefinedOutside(position.offset, loop);
       loop = dyn_cast<LoopOp>(loop->getParentOp()))
    stream.loop = loop;
  if (stream.loop)
    return stream;
  // A loop that may end early need not have its later inputs.
  if (!canRead(innermost) || innermost.getFlag() ||
      !innermost.getOps<LoopOp>().empty())
    return std::nullopt;
  std::optional<Progression> steps =
      findProgression(position.offset, innermost, sizes);
  if (!steps)
    return std::nullopt;
  stream.loop = innermost;
  stream.first = steps->first;
  stream.stride = steps->stride;
  return stream;
}

/// A thread has its copy on the stack, of which LLVM makes registers.
Value allocateCopy(const Stream &stream, Size count, Operation *before,
                   Sizes &sizes) {
  ImplicitLocOpBuilder builder(before->getLoc(), before);
  Type element = getElementTypeOrSelf(stream.buffer);
  if (getLevelAround(before) == Level::thread)
    return memref::CastOp::create(
        builder, getBufferType(element),
        memref::AllocaOp::create(
            builder,
            MemRefType::get(getConstantIntValue(count).value_or(1), element),
            builder.getI64IntegerAttr(vectorBytes)));
  Value copy = allocate(builder, builder.getLoc(), element, sizes.value(count));
  setLevel(copy.getDefiningOp(), Level::block);
  return copy;
}

void redirect(const Stream &stream, Value copy, Size offset,
              ArrayRef<Size> strides) {
  for (LoadOp load : stream.loads) {
    Linear position = load.getPosition();
    position.offset = offset;
    for (auto [axis, stride] : llvm::zip(toList(getAxes(position)), strides))
      position.strides[axis] = stride;
    load.getBufferMutable().assign(copy);
    load.setPosition(position);
  }
}

Shape prepend(Size size, ArrayRef<Size> shape) {
  Shape longer{size};
  llvm::append_range(longer, shape);
  return longer;
}

/// Reads the stream for the steps from `start` on, along the kernel's first
/// axis. If `last` is not null, the steps after it read the same as that one.
Value readSpan(ImplicitLocOpBuilder &builder, const Stream &stream, Size start,
               Size last, Sizes &sizes) {
  Location loc = builder.getLoc();
  if (!last)
    return createAccess<LoadOp>(
        builder, loc,
        {sizes.add(stream.first, sizes.multiply(start, stream.stride)),
         prepend(stream.stride, stream.strides)},
        stream.buffer);
  auto toWord = [&](Size size) {
    return arith::IndexCastOp::create(builder, builder.getI64Type(),
                                      sizes.value(size));
  };
  Size zero = sizes.constant(0);
  Value step = createAccess<IndexOp>(
      builder, loc,
      {start, prepend(sizes.constant(1), Shape(stream.strides.size(), zero))});
  step = arith::MinSIOp::create(builder, step, toWord(last));
  Value at = arith::MulIOp::create(builder, step, toWord(stream.stride));
  return createAccess<GatherOp>(builder, loc,
                                {stream.first, prepend(zero, stream.strides)},
                                at, stream.buffer);
}

} // namespace

int64_t Stream::countBytes() const {
  return getVolume(extents).value_or(0) * getByteWidth(buffer.getType());
}

SmallVector<Stream> findStreams(ParallelOp launch,
                                function_ref<bool(Value)> isOffChip,
                                Sizes &sizes) {
  SmallVector<LoadOp> loads;
  launch.walk([&](LoadOp load) {
    if (isOffChip(load.getBuffer()))
      loads.push_back(load);
  });
  SmallVector<Stream> streams;
  for (LoadOp load : loads) {
    std::optional<Stream> own = findStream(load, sizes);
    if (!own)
      continue;
    auto *same = llvm::find_if(streams, [&](const Stream &other) {
      return other.loop == own->loop && other.buffer == own->buffer &&
             other.first == own->first && other.stride == own->stride &&
             other.extents == own->extents && other.strides == own->strides;
    });
    if (same == streams.end())
      streams.push_back(*own);
    else
      same->loads.push_back(load);
  }
  return streams;
}

Value stageOnce(const Stream &stream, Sizes &sizes) {
  // With padding, threads that read down a column use different banks.
  Shape padded = stream.extents;
  int64_t width = getByteWidth(stream.buffer.getType());
  if (padded.size() > 1 && stream.countBytes() >= minPaddedBytes &&
      getVolume(padded.back()).value_or(1) * width % bankRowBytes == 0)
    padded.back() =
        sizes.add(padded.back(), sizes.constant(vectorBytes / width));
  Value copy = allocateCopy(stream, sizes.product(padded), stream.loop, sizes);
  Linear place{sizes.constant(0), sizes.strides(padded)};

  Location loc = LoadOp(stream.loads.front()).getLoc();
  OpBuilder builder(stream.loop);
  auto kernel = FusedOp::create(builder, loc, stream.extents);
  addNote(kernel, "separate because it brings onto the chip what every step "
                  "reads");
  builder.setInsertionPointToEnd(kernel.getBody());
  Value value = createAccess<LoadOp>(
      builder, loc, {stream.first, stream.strides}, stream.buffer);
  createAccess<StoreOp>(builder, loc, place, value, copy);
  redirect(stream, copy, place.offset, place.strides);
  return copy;
}

void stageSpans(ArrayRef<Stream> streams, int64_t span, Sizes &sizes) {
  LoopOp loop = streams.front().loop;
  Size steps = normalize(Size(loop.getSteps())).front(),
       length = sizes.constant(span), start = sizes.constant(0), last;
  auto copies = llvm::map_to_vector(streams, [&](const Stream &stream) {
    return allocateCopy(stream, sizes.product(prepend(length, stream.extents)),
                        loop, sizes);
  });
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  if (steps != length) {
    loop.getTaken().replaceAllUsesWith(loop.getSteps());
    auto spans = LoopOp::create(builder, TypeRange(),
                                sizes.value(sizes.ceilDivide(steps, length)),
                                ValueRange(), ArrayRef<int64_t>());
    addNote(spans, "loads what " + Twine(span) + " steps read at a time");
    builder.setInsertionPointToEnd(spans.getBody());
    loop->moveBefore(NextOp::create(builder, ValueRange()));
    start = sizes.multiply(spans.getStep(), length);
    if (!sizes.divideExactly(steps, length))
      last = sizes.subtract(steps, sizes.constant(1));
    loop.getStepsMutable().assign(sizes.value(
        last ? sizes.min(sizes.subtract(steps, start), length) : length));
    builder.setInsertionPointToStart(loop.getBody());
    auto step =
        arith::AddIOp::create(builder, loop.getStep(), sizes.value(start));
    loop.getStep().replaceAllUsesExcept(step, step);
  }

  // Streams of one shape share a kernel, so that their loads overlap.
  SmallVector<FusedOp> kernels;
  for (auto [stream, copy] : llvm::zip(streams, copies)) {
    Shape shape = prepend(length, stream.extents),
          strides = sizes.strides(shape);
    builder.setLoc(LoadOp(stream.loads.front()).getLoc());
    auto *kernel = llvm::find_if(
        kernels, [&](FusedOp other) { return other.getSizes() == shape; });
    if (kernel == kernels.end()) {
      builder.setInsertionPoint(loop);
      kernel = &kernels.emplace_back(FusedOp::create(builder, shape));
      addNote(*kernel, "separate because it loads for " + Twine(span) +
                           " steps at once");
    }
    builder.setInsertionPointToEnd(kernel->getBody());
    createAccess<StoreOp>(builder, builder.getLoc(),
                          {sizes.constant(0), strides},
                          readSpan(builder, stream, start, last, sizes), copy);
    // Not through `sizes`, which remembers what the step meant before.
    builder.setInsertionPointToStart(loop.getBody());
    Value offset = arith::MulIOp::create(builder, loop.getStep(),
                                         sizes.value(strides.front()));
    redirect(stream, copy, offset, ArrayRef(strides).drop_front());
  }
}

} // namespace pw::gpu
