// Writes the launch of a kernel.chain, and the loop of one of its blocks:
//
//   copy the kept tiles, and the first streamed ones
//   for each tile that the masks leave:
//     wait for its copies, and start those of the next
//     take the dots; do the pointwise work; add to the totals
//   store what follows from the totals

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Chains/DiagonalSums.h"
#include "passes/Chains/Passes.h"
#include "passes/Chains/Staging.h"
#include "passes/Chains/Totals.h"
#include "passes/GPU/ThreadCode.h"
#include "passes/Lowering/Notes.h"

using namespace mlir;
using namespace pw::chains;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_LOWERCHAINSPASS
#include "passes/Chains/Passes.h.inc"

namespace {

constexpr int32_t warpSize = 32;

class BlockWriter {
public:
  BlockWriter(ChainOp chain, const Tiling &tiling, mlir::gpu::LaunchOp launch,
              ImplicitLocOpBuilder &builder)
      : chain(chain), tiling(tiling), launch(launch), builder(builder),
        traits(chain), axes(traits.axes), masks(chain.getOps<TileMaskOp>()),
        thread(builder, launch.getThreadIds().x),
        top(builder, launch.getBlockIds().x), part(thread),
        block(locateBlock()) {}

  void run() {
    SharedTiles shared(tiling, launch, thread, block, builder);
    MatrixUnit unit(tiling, shared, thread, builder);
    Totals totals(tiling, unit, builder);
    SmallVector<Operation *> loop = listLoopOps();
    Staging staging(loop, traits, tiling.columns, launch, thread, builder);
    shared.copyKept(top, block.rows);
    hoistInvariants(loop);
    DiagonalSums diagonals(tiling, launch, thread, top, block, builder);
    auto [first, end] = findTiles();
    pw::gpu::writeIf(builder, first < end, [&] {
      shared.copyStreamed(constant(0), first * tiling.columns, block.across);
      staging.write(staging.load(block, top, first * tiling.columns),
                    constant(0));
    });
    auto gather = [&] {
      return llvm::to_vector(
          llvm::concat<Value>(totals.gather(), diagonals.sums));
    };
    auto scatter = [&](ValueRange carried) {
      totals.scatter(carried);
      diagonals.sums = carried.take_back(diagonals.sums.size());
    };
    scatter(repeat(
        builder, first, end, 1, gather(), [&](Word number, ValueRange carried) {
          scatter(carried);
          Word stage = (number - first) % 2, left = number * tiling.columns,
               next = left + tiling.columns;
          // The barrier also says that no warp still reads the other stage.
          shared.await();
          pw::gpu::writeIf(builder, number + 1 < end, [&] {
            shared.copyStreamed(stage ^ 1, next, block.across);
          });
          Staging::Loaded ahead = staging.load(block, top, next);
          Fragments tile = block;
          tile.across.first = left + thread % 4 * 2;
          staging.serve(tile, stage);
          for (TileDotOp dot : tiling.dots)
            for (auto [place, value] :
                 llvm::enumerate(unit.multiply(dot, stage)))
              tile.define(dot, Spot::ofRegister(static_cast<int64_t>(place)),
                          value);
          SmallVector<Value> terms = pw::gpu::choose(
              builder, isInterior(left),
              [&] { return visit(tile, true, totals, diagonals); },
              [&] { return visit(tile, false, totals, diagonals); });
          staging.write(std::move(ahead), stage ^ 1);
          totals.accumulate(terms, stage);
          diagonals.addTile(left);
          return gather();
        }));
    diagonals.finish(end.max(first) * tiling.columns);
    shared.finish();
    totals.finish(block);
    storeResults();
  }

private:
  Word constant(int64_t number) { return {builder, number}; }
  Word getSize(unsigned axis) {
    return {builder,
            Sizes(builder, builder.getLoc()).value(chain.getSizes()[axis])};
  }

  Side getSide(unsigned axis, Word first, int64_t tile) {
    return {axis, first, getSize(axis),
            Sizes::factorize(chain.getSizes()[axis]).constant % tile
                ? 0
                : INT64_MAX};
  }

  /// The blocks of one batch run together, so that their tiles stay in cache.
  Fragments locateBlock() {
    Word count = getSize(axes.row).ceilDivide(keptRows), number = top % count,
         rest = top / count;
    Shape batch(axes.row);
    for (unsigned axis : llvm::reverse(llvm::seq(axes.row))) {
      batch[axis] = getAsOpFoldResult((rest % getSize(axis)).toIndex());
      rest = rest / getSize(axis);
    }
    part = Word(builder, Sizes(builder, builder.getLoc()).value(batch.back()));
    Fragments fragments(chain, traits, builder, batch,
                        getSide(axes.row, thread, keptRows),
                        getSide(axes.column, thread, tiling.columns));
    // If the first rows miss the last column, the later ones likely take
    // longer. They go first, so that the short ones fill the gaps at the end.
    Word last = fragments.across.size - 1;
    measureBounds(fragments, constant(0));
    Value isEven =
        testMasks(fragments, {constant(0), constant(0)}, {last, last}).high;
    top = number.where(isEven, count - 1 - number) * keptRows;
    fragments.rows.first = top + getFirstRow(thread);
    measureBounds(fragments, top);
    return fragments;
  }

  void measureBounds(Fragments &fragments, Word first) {
    SmallVector<Value> tests;
    for (TileMaskOp mask : masks)
      tests.append({mask.getInner(), mask.getOuter()});
    for (Operation *op : findCone(chain, tests))
      if (auto load = dyn_cast<LoadOp>(op);
          load && traits.variesAlong(load, axes.row))
        fragments.measureBound(load, first, thread % warpSize);
  }

  Interval testMasks(Fragments fragments, Interval rows, Interval columns) {
    Value yes = arith::ConstantIntOp::create(builder, 1, 1);
    Interval all{yes, yes};
    for (TileMaskOp mask : masks) {
      Interval own = fragments.getRange(mask, rows, columns);
      all = {builder.createOrFold<arith::AndIOp>(all.low, own.low),
             builder.createOrFold<arith::AndIOp>(all.high, own.high)};
    }
    return all;
  }

  Interval testTile(Word left) {
    return testMasks(block, {top, top + (keptRows - 1)},
                     {left, left + (tiling.columns - 1)});
  }

  /// Whether the tile from column `left` on is whole, and needs no mask.
  Value isInterior(Word left) {
    return builder.createOrFold<arith::AndIOp>(
        testTile(left).low, block.exists({axes.column, left, block.across.size,
                                          block.across.safeOffsets},
                                         tiling.columns - 1));
  }

  /// The block's share of the tiles, less those at its ends that a mask rules
  /// out. Each lane of a warp tests one.
  std::pair<Word, Word> findTiles() {
    Word all = block.across.size.ceilDivide(tiling.columns),
         share = all.ceilDivide(chain.getStaticSizes()[axes.part]);
    Word first = (part * share).min(all), end = (first + share).min(all);
    if (masks.empty())
      return {first, end};
    SmallVector<Value> found =
        repeat(builder, first, end, warpSize, {end, first},
               [&](Word done, ValueRange ends) -> SmallVector<Value> {
                 Word own = done + thread % warpSize, low(builder, ends[0]),
                      high(builder, ends[1]);
                 Value isLeft = arith::AndIOp::create(
                     builder, own < end, testTile(own * tiling.columns).high);
                 return {low.min(own).where(isLeft, low),
                         (own + 1).where(isLeft, high)};
               });
    return {
        Word(builder, combineLanes(builder, Combiner::min, found[0], warpSize)),
        Word(builder,
             combineLanes(builder, Combiner::max, found[1], warpSize))};
  }

  SmallVector<Operation *> listLoopOps() {
    SmallVector<Value> roots;
    SmallVector<Operation *> stores;
    for (Operation &op : *chain.getBody())
      if (isTotal(&op) || storesTile(&op)) {
        roots.push_back(isa<StoreOp>(op) ? op.getOperand(0) : op.getResult(0));
        stores.append(isa<StoreOp>(op), &op);
      }
    SmallVector<Operation *> ops = findCone(chain, roots);
    ops.append(stores);
    return ops;
  }

  void hoistInvariants(ArrayRef<Operation *> loop) {
    for (Operation *op : loop)
      for (Value result : op->getResults())
        if (!isa<FiberOp>(op) && !traits.variesAlong(result, axes.column) &&
            !traits.of(result).needsTotal)
          for (int row : {0, 1})
            block.get(result, {row});
  }

  SmallVector<Value> visit(Fragments tile, bool isInterior, Totals &totals,
                           DiagonalSums &diagonals) {
    tile.isInterior = isInterior;
    if (isInterior)
      tile.across.safeOffsets = INT64_MAX;
    for (StoreOp store : chain.getOps<StoreOp>())
      if (storesTile(store))
        tile.store(store, static_cast<int>(tiling.columns / 4));
    diagonals.writeTerms(tile);
    return totals.computeTerms(tile);
  }

  void storeResults() {
    for (StoreOp store : chain.getOps<StoreOp>()) {
      if (store.getPosition().variesAlong(axes.column))
        continue;
      Fragments own = block;
      SmallVector<Operation *> cone = findCone(chain, store.getValue());
      auto *product = llvm::find_if(cone, llvm::IsaPred<TileProductOp>);
      int64_t width =
          product == cone.end()
              ? 1
              : static_cast<int64_t>(cast<TileProductOp>(*product).getWidth());
      // With a width of 1, the first of the four threads in a row stores.
      own.across = {axes.narrow, thread % 4 * 2, constant(width),
                    width / 8 * 8};
      own.store(store, static_cast<int>(std::min(
                           width, 2 * llvm::divideCeilSigned(width, 8))));
    }
  }

  ChainOp chain;
  const Tiling &tiling;
  mlir::gpu::LaunchOp launch;
  ImplicitLocOpBuilder &builder;
  TraitAnalysis traits;
  ChainAxes axes;
  SmallVector<TileMaskOp> masks;
  /// The thread's number, the block's first row, and its part of the columns.
  Word thread, top, part;
  /// The values that are the same for all tiles.
  Fragments block;
};

void describe(ChainOp chain, const Tiling &tiling, Size blocks,
              Operation *launch) {
  Shape shape = chain.getSizes();
  Size parts = shape[chain.getAxes().part];
  shape.pop_back();
  shape.erase(shape.end() - 3);
  addNote(launch, "runs over " + formatShape(shape) + " in " +
                      formatShape(blocks) + " blocks of " +
                      Twine(chainThreads) + " threads");
  addNote(launch,
          "keeps " + Twine(keptRows) + " rows on the chip, and streams " +
              Twine(tiling.columns) + " columns at a time through " +
              Twine(tiling.dots.size() + tiling.products.size()) +
              " products by " + (tiling.usesWarpGroup ? "wgmma" : "mma.sync"));
  if (!chain.getOps<TileMaskOp>().empty())
    addNote(launch, "skips the tiles that a mask rules out");
  if (!isOneInteger(parts))
    addNote(launch, "shares each row among " + formatShape(parts) + " blocks");
}

LogicalResult lower(ChainOp chain, Sizes &host) {
  if (!chain.getInputs().empty() || chain.getNumResults() ||
      chain->getParentOfType<ParallelOp>())
    return chain.emitOpError("must be on buffers, and run by the host");
  eraseDeadOps(*chain.getBody());
  std::optional<Tiling> tiling = Tiling::choose(
      chain, llvm::map_to_vector(chain.getOps<StoreOp>(), [](StoreOp store) {
        return store.getValue();
      }));
  if (!tiling || tiling->dots.empty() ||
      ShapedType::isDynamic(chain.getStaticSizes()[chain.getAxes().part]))
    return chain.emitOpError(
        "needs a dot, a known number of parts, and tiles that fit the chip");
  Shape grid = chain.getSizes();
  grid.truncate(chain.getAxes().column);
  grid.back() = host.ceilDivide(grid.back(), host.constant(keptRows));
  Size blocks = host.product(grid);

  ImplicitLocOpBuilder builder(chain.getLoc(), chain);
  Value one = host.value(host.constant(1));
  auto launch = mlir::gpu::LaunchOp::create(
      builder, host.value(blocks), one, one,
      host.value(host.constant(chainThreads)), one, one);
  launch->setAttr(maxThreadsAttrName, builder.getI64IntegerAttr(chainThreads));
  describe(chain, *tiling, blocks, launch);
  builder.setInsertionPointToEnd(&launch.getBody().front());
  builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
  BlockWriter(chain, *tiling, launch, builder).run();
  chain.erase();
  return success();
}

struct LowerChains : impl::LowerChainsPassBase<LowerChains> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    SmallVector<ChainOp> all;
    getOperation().walk([&](ChainOp chain) { all.push_back(chain); });
    for (ChainOp chain : all)
      if (failed(lower(chain, sizes)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace pw
