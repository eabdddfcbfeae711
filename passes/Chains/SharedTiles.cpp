#include "passes/Chains/SharedTiles.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "passes/GPU/SharedMemory.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

Value toPointer(Value buffer, NVVM::NVVMMemorySpace space,
                ImplicitLocOpBuilder &builder) {
  return PointerOp::create(
      builder,
      builder.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space)),
      buffer);
}

Value advance(Value pointer, Type element, Value count,
              ImplicitLocOpBuilder &builder) {
  return LLVM::GEPOp::create(builder, pointer.getType(), element, pointer,
                             ValueRange(count));
}

} // namespace

SharedTiles::SharedTiles(const Tiling &tiling, Operation *launch, Word thread,
                         Fragments &fragments, ImplicitLocOpBuilder &builder)
    : tiling(tiling), builder(builder), thread(thread),
      array(
          toPointer(gpu::addSharedArray(
                        launch, builder.getI16Type(),
                        (tiling.keptBytes + 2 * tiling.stageBytes) / halfBytes,
                        gpu::maxSharedAlignment),
                    NVVM::NVVMMemorySpace::Shared, builder)) {
  Sizes at(builder, builder.getLoc());
  auto toInteger = [&](Size size) {
    return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                    at.value(size));
  };
  isAligned.fill(arith::ConstantIntOp::create(builder, 1, 1));
  for (const Tile &tile : tiling.tiles) {
    auto fiber = tile.fiber.getDefiningOp<FiberOp>();
    Linear position = fiber.getPosition();
    Size stride =
        position
            .strides[tile.isKept ? fragments.rows.axis : fragments.across.axis];
    Value start = advance(
        toPointer(fiber.getBuffer(), NVVM::NVVMMemorySpace::Global, builder),
        builder.getI16Type(), toInteger(fragments.locateBatch(position)),
        builder);
    sources.push_back({tile, start, toInteger(stride)});
    for (Word bytes :
         {Word(builder,
               LLVM::PtrToIntOp::create(builder, builder.getI32Type(), start)),
          Word(builder, at.value(stride)) % chunkHalves * halfBytes})
      isAligned[tile.isKept] = builder.createOrFold<arith::AndIOp>(
          isAligned[tile.isKept], bytes % chunkBytes < 1);
  }
}

Value SharedTiles::getPointer(Word offset) const {
  return advance(array, builder.getI8Type(), offset, builder);
}

Value SharedTiles::getElement(const Source &source, Word row,
                              Word element) const {
  auto widen = [&](Word word) {
    return builder.createOrFold<arith::ExtSIOp>(builder.getI64Type(), word);
  };
  return advance(
      advance(source.start, builder.getI16Type(), widen(element), builder),
      builder.getI16Type(),
      builder.createOrFold<arith::MulIOp>(widen(row), source.stride), builder);
}

void SharedTiles::copy(bool isKept, Word start, Word first, const Side &side) {
  auto copyAll = [&](auto method) {
    for (const Source &source : sources)
      if (source.tile.isKept == isKept)
        (this->*method)(source, start + source.tile.offset, first, side);
  };
  gpu::writeIf(
      builder, isAligned[isKept], [&] { copyAll(&SharedTiles::copyChunks); },
      [&] { copyAll(&SharedTiles::copyElements); });
  NVVM::CpAsyncCommitGroupOp::create(builder);
}

/// Eight threads take one row of a panel. A chunk that has fewer bytes to read
/// is filled with zeros.
void SharedTiles::copyChunks(const Source &source, Word start, Word first,
                             const Side &side) {
  constexpr int64_t rowsAtOnce = chainThreads / panelChunks;
  Word row = thread / panelChunks, chunk = thread % panelChunks;
  int64_t rows = countRows(source.tile);
  Word to = start + locate(row, chunk);
  Value from = getElement(source, first + row, chunk * chunkHalves);
  for (int64_t panel : llvm::seq(countPanels(source.tile.width))) {
    int64_t left = (source.tile.width - panel * panelWidth) * halfBytes;
    Word bytes =
        left < panelRowBytes
            ? (Word(builder, left) - chunk * chunkBytes).max(0).min(chunkBytes)
            : Word(builder, chunkBytes);
    for (int64_t down = 0; down < rows; down += rowsAtOnce) {
      Word size = side.safeOffsets == INT64_MAX
                      ? bytes
                      : bytes.where(first + row < side.size - down, 0);
      Value ahead = builder.createOrFold<arith::AddIOp>(
          builder.createOrFold<arith::MulIOp>(
              source.stride, arith::ConstantIntOp::create(builder, down, 64)),
          arith::ConstantIntOp::create(builder, panel * panelWidth, 64));
      NVVM::CpAsyncOp::create(
          builder, getPointer(to + (panel * rows + down) * panelRowBytes),
          advance(from, builder.getI16Type(), ahead, builder),
          static_cast<uint32_t>(chunkBytes), NVVM::LoadCacheModifierKind::CG,
          getConstantIntValue(Value(size)) ? Value() : size);
    }
  }
}

/// For an operand at an odd address, or with an odd stride.
void SharedTiles::copyElements(const Source &source, Word start, Word first,
                               const Side &side) {
  int64_t rows = countRows(source.tile);
  Type half = builder.getI16Type();
  // The bounds are the block's, so the warps stay whole.
  repeat(builder, Word(builder, int64_t{0}),
         Word(builder, countPanels(source.tile.width) * rows * panelWidth),
         chainThreads, {}, [&](Word done, ValueRange) {
           Word line = (done + thread) / panelWidth,
                place = thread % panelWidth;
           Word row = first + line % rows,
                element = line / rows * panelWidth + place;
           Value value =
               gpu::choose(
                   builder,
                   arith::AndIOp::create(builder, row < side.size,
                                         element < source.tile.width),
                   [&] {
                     return SmallVector<Value>{LLVM::LoadOp::create(
                         builder, half, getElement(source, row, element))};
                   },
                   [&] {
                     return SmallVector<Value>{
                         arith::ConstantIntOp::create(builder, half, 0)};
                   })
                   .front();
           LLVM::StoreOp::create(builder, value,
                                 getPointer(start +
                                            locate(line, place / chunkHalves) +
                                            place % chunkHalves * halfBytes));
           return SmallVector<Value>();
         });
}

void SharedTiles::await() {
  finish();
  // wgmma reads through another proxy than the one that the copies wrote by.
  if (tiling.usesWarpGroup)
    NVVM::FenceProxyOp::create(
        builder, NVVM::ProxyKind::async_shared,
        builder.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  mlir::gpu::BarrierOp::create(builder);
}

void SharedTiles::finish() { NVVM::CpAsyncWaitGroupOp::create(builder, 0); }

} // namespace pw::chains
