#include "passes/Chains/DiagonalSums.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

/// A thread's second row is this far below its first.
constexpr int64_t rowDistance = Spot{1}.getRowOffset();

int64_t countAll(TileDiagonalsOp op) {
  ChainOp chain = op.getParentOp();
  return countDiagonals(chain.getStaticSizes()[chain.getAxes().column]);
}

} // namespace

DiagonalSums::DiagonalSums(const Tiling &tiling, Operation *launch, Word thread,
                           Word top, Fragments &block,
                           ImplicitLocOpBuilder &builder)
    : tiling(tiling), thread(thread), top(top), block(block), builder(builder),
      zero(arith::ConstantOp::create(builder, builder.getF32FloatAttr(0))) {
  for (TileDiagonalsOp op : tiling.diagonals) {
    repeat(builder, Word(builder, int64_t{0}), Word(builder, countAll(op)),
           chainThreads, {}, [&](Word done, ValueRange) {
             store(op,
                   isTotal(op)
                       ? zero
                       : block.moveTo(top + (keptRows - 1), done + thread)
                             .get(op.getValue()),
                   done + thread);
             return SmallVector<Value>();
           });
    if (!isTotal(op))
      continue;
    Value array = gpu::addSharedArray(launch, zero.getType(),
                                      diagonalLines * diagonalLineLength);
    // A diagonal that misses a line reads this element of it.
    gpu::writeIf(builder, thread < diagonalLines, [&] {
      memref::StoreOp::create(
          builder, zero, array,
          (thread * diagonalLineLength + (tiling.columns + rowDistance))
              .toIndex());
    });
    arrays.emplace_back(op, array);
    sums.push_back(zero);
  }
}

void DiagonalSums::store(TileDiagonalsOp op, Value value, Word diagonal) {
  gpu::writeIf(builder, diagonal < countAll(op), [&] {
    Sizes at(builder, builder.getLoc());
    for (Operation *user : op->getUsers()) {
      Linear position = cast<StoreOp>(user).getPosition();
      Size own = at.add(
          at.multiply((top / keptRows).toIndex(),
                      position.strides[block.rows.axis]),
          at.multiply(diagonal.toIndex(), position.strides[block.across.axis]));
      memref::StoreOp::create(
          builder, value, cast<StoreOp>(user).getBuffer(),
          at.value(at.add(block.locateBatch(position), own)));
    }
  });
}

void DiagonalSums::writeTerms(Fragments &tile) {
  for (auto [op, array] : arrays) {
    llvm::MapVector<int64_t, Value> terms;
    for (int64_t number : llvm::seq(tiling.columns / 2)) {
      Spot spot = Spot::ofRegister(number);
      Value exists = builder.createOrFold<arith::AndIOp>(
          tile.exists(tile.rows, spot.getRowOffset()),
          tile.exists(tile.across, spot.getOffsetAcross()));
      Value term = builder.createOrFold<arith::SelectOp>(
          exists, tile.get(op.getValue(), spot), zero);
      Value &sum =
          terms[spot.getOffsetAcross() - spot.getRowOffset() + rowDistance];
      sum = sum ? arith::AddFOp::create(builder, sum, term) : term;
    }
    Word first = thread / 4 * diagonalLineLength + thread % 4 * 2;
    for (auto [offset, sum] : terms)
      memref::StoreOp::create(builder, sum, array, (first + offset).toIndex());
  }
}

void DiagonalSums::addTile(Word left) {
  if (arrays.empty())
    return;
  mlir::gpu::BarrierOp::create(builder);
  Word own = getOwnDiagonal(left),
       missing(builder, tiling.columns + rowDistance);
  Value isFinished = own < tiling.columns;
  for (auto [entry, sum] : llvm::zip(arrays, sums)) {
    for (int64_t line : llvm::seq(diagonalLines)) {
      Word place = own + getFirstRow(Word(builder, 4 * line)) +
                   (rowDistance + 1 - keptRows);
      place = Word(builder, arith::MinUIOp::create(builder, place, missing));
      sum = arith::AddFOp::create(
          builder, sum,
          memref::LoadOp::create(
              builder, entry.second,
              (place + line * diagonalLineLength).toIndex()));
    }
    gpu::writeIf(builder, isFinished,
                 [&] { store(entry.first, sum, left + own); });
    sum = arith::SelectOp::create(builder, isFinished, zero, sum);
  }
}

void DiagonalSums::finish(Word left) {
  for (auto [entry, sum] : llvm::zip(arrays, sums))
    store(entry.first, sum, left + getOwnDiagonal(left));
}

} // namespace pw::chains
