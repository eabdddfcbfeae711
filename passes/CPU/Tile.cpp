// Wraps each kernel in a kernel.parallel over its chunks.

#include "dialects/kernel/ProductCall.h"
#include "passes/CPU/Passes.h"
#include "passes/CPU/PrivateTables.h"
#include "passes/CPU/Scheduler.h"

#include "passes/Lowering/Notes.h"
#include "passes/Lowering/Partials.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/RuntimeCalls.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_TILEPASS
#include "passes/CPU/Passes.h.inc"

namespace cpu {
namespace {

/// The runtime writes a matrix product straight into its result if it has at
/// least this many terms, or if its tile has at most this many columns.
constexpr int64_t minDirectTerms = 64, maxDirectColumns = 64;

class Tiler {
public:
  Tiler(FusedOp fused, const CostModel &costs, Sizes &sizes,
        SymbolTable &symbols)
      : fused(fused), target(costs.target), sizes(sizes), symbols(symbols),
        loc(fused.getLoc()), builder(fused), local(builder, loc),
        shape(fused.getSizes()) {
    Scheduler scheduler(fused, costs);
    given = scheduler.decideTile(sizes);
    row = *scheduler.schedule.row;
    tile = getChunkBounds(fused, scheduler.schedule);
    scheduler.record();
  }

  /// The runtime multiplies one matrix at a time.
  LogicalResult check() {
    if (fused.getOps<DotOp>().empty())
      return success();
    size_t rows = shape.size() - 2;
    if (llvm::all_of(ArrayRef(tile).take_front(rows),
                     [](Size extent) {
                       return getConstantIntValue(extent).value_or(1) <= 1;
                     }) &&
        !isUnbounded(firstAxes(rows)))
      return success();
    return fused.emitOpError()
           << "has a product, so a chunk must be within one matrix";
  }

  /// Returns the kernels that merge partial sums.
  SmallVector<FusedOp> run() {
    for (auto [size, extent] : llvm::zip(shape, given))
      grid.push_back(isZeroInteger(extent) ? sizes.constant(1)
                                           : sizes.ceilDivide(size, extent));
    Size traffic = countTraffic(fused, sizes);
    parallel =
        ParallelOp::create(builder, loc, sizes.value(sizes.product(grid)),
                           sizes.value(estimateWork(traffic)));
    describe();
    builder.createBlock(&parallel.getRegion(), {},
                        {builder.getIndexType(), builder.getIndexType()},
                        {loc, loc});
    findChunk(parallel.getBody()->getArgument(0));

    for (ReduceOp reduce : llvm::to_vector(fused.getOps<ReduceOp>()))
      if (toAxes(reduce.getOver()) != row ||
          (row | toAxes(reduce.getPer())) != firstAxes(shape.size()))
        lowerToPartials(reduce);
    for (auto access : fused.getOps<AccessOpInterface>())
      if (!isa<AccumulateOp>(access))
        access.setPosition(shift(access.getPosition()));
    for (DotOp dot : llvm::to_vector(fused.getOps<DotOp>()))
      lowerProduct(dot);
    SmallVector<FusedOp> later = separateTables();
    eraseDeadOps(*fused.getBody());

    fused.setSizes(extents);
    Value streaming = sizes.compare(arith::CmpIPredicate::sgt, traffic,
                                    sizes.constant(target.deviceBytes));
    if (!isZeroInteger(streaming) && getLevelAround(fused) == Level::device)
      fused.getStreamingMutable().assign(streaming);
    fused->moveBefore(parallel.getBody(), parallel.getBody()->end());
    later.append(merges.getKernels());
    return later;
  }

private:
  Size estimateWork(Size traffic) {
    Size cost = sizes.constant(getCostPerPoint(fused));
    for (DotOp dot : fused.getOps<DotOp>())
      cost = sizes.add(cost, getAsOpFoldResult(dot.getLength()));
    return sizes.divide(
        sizes.add(sizes.multiply(sizes.product(shape), cost), traffic),
        sizes.constant(target.instructionsPerCycle));
  }

  /// Returns a merge for each table that several chunks may meet in.
  SmallVector<FusedOp> separateTables() {
    llvm::MapVector<Value, SmallVector<ScatterOp>> tables;
    for (ScatterOp scatter : fused.getOps<ScatterOp>())
      tables[scatter.getBuffer()].push_back(scatter);
    SmallVector<FusedOp> later;
    for (auto &[table, scatters] : tables)
      if (llvm::any_of(scatters, [&](ScatterOp scatter) {
            Size count = sizes.product(pick(grid, toAxes(scatter.getOver())));
            return getConstantIntValue(count).value_or(INT64_MAX) > 1;
          }))
        later.push_back(
            givePrivateTable(scatters, parallel, builder, local, sizes));
    if (!later.empty())
      addNote(parallel, "scatters into a copy of the table for each chunk");
    return later;
  }

  /// Whether a chunk has all of an axis of unknown size. An unknown extent is
  /// the rules' own, and within their bounds.
  bool isUnbounded(Axes axes) const {
    return llvm::any_of(toList(axes), [&](int64_t axis) {
      return isZeroInteger(given[axis]) && !getConstantIntValue(shape[axis]);
    });
  }

  /// Whether f32 holds the sum of a chunk's terms within the error bound.
  bool isShallow(ReduceOp reduce) {
    Axes over = toAxes(reduce.getOver());
    Shape known =
        llvm::filter_to_vector(pick(tile, over), llvm::IsaPred<Attribute>);
    // The rules cut a scatter into few chunks, however deep those get.
    bool isBounded = fused.getOps<ScatterOp>().empty() ||
                     known.size() == reduce.getOver().size();
    return isBounded && isColumnReduction(reduce, shape.size()) &&
           !(over & row) && !isUnbounded(over) &&
           getVolume(known) <= maxSumTerms;
  }

  /// Leaves on the parallel op what --explain reports.
  void describe() {
    if (shape.empty())
      addNote(parallel, "runs on scalars");
    else
      addNote(parallel, "runs over " + formatShape(shape) + " in " +
                            formatShape(sizes.product(grid)) + " chunks of " +
                            formatShape(tile));
    handOverNotes(fused, parallel, sizes);
  }

  void findChunk(Size chunk) {
    coordinates.assign(shape.size(), sizes.constant(0));
    starts = coordinates;
    extents = shape;
    auto isCut = [](Size count) {
      return !isOneInteger(count) && !isZeroInteger(count);
    };
    for (size_t axis = shape.size(); axis--;) {
      if (!isCut(grid[axis]))
        continue;
      bool isOutermost = llvm::none_of(ArrayRef(grid).take_front(axis), isCut);
      coordinates[axis] = isOutermost ? chunk : local.modulo(chunk, grid[axis]);
      if (!isOutermost)
        chunk = local.divide(chunk, grid[axis]);
      starts[axis] = local.multiply(coordinates[axis], tile[axis]);
      extents[axis] = sizes.divideExactly(shape[axis], tile[axis])
                          ? tile[axis]
                          : local.min(local.subtract(shape[axis], starts[axis]),
                                      tile[axis]);
    }
  }

  /// The position, counted from the chunk's first point.
  Linear shift(Linear position) {
    Size distance = sizes.constant(0);
    for (auto [start, stride] : llvm::zip(starts, position.strides))
      distance = local.add(distance, local.multiply(start, stride));
    position.offset = local.add(distance, position.offset);
    return position;
  }

  void lowerToPartials(ReduceOp reduce) {
    Axes over = toAxes(reduce.getOver()), per = toAxes(reduce.getPer());
    auto stores =
        llvm::map_to_vector(reduce->getUsers(), llvm::CastTo<StoreOp>);
    bool isSum =
        reduce.getCombiner() == Combiner::add && reduce.getType().isF32();
    Type type =
        isSum && !isShallow(reduce) ? builder.getF64Type() : reduce.getType();

    Size count = sizes.product(pick(grid, over));
    Value buffer = stores.front().getBuffer();
    Linear position = shift(stores.front().getPosition());
    if (!isOneInteger(count) || type != reduce.getType() || stores.size() > 1) {
      // Rounded up, so that two threads do not share a cache line.
      Size stride = sizes.roundUp(sizes.product(pick(shape, per)),
                                  per ? PW_ALIGNMENT / getByteWidth(type) : 1);
      OpBuilder outside(parallel);
      buffer = allocate(outside, loc, type,
                        sizes.value(sizes.multiply(count, stride)));
      position = getPackedPosition(shape, per, sizes);
      merges.add(reduce, {buffer, count, stride}, parallel);
      Size number = sizes.constant(0);
      for (int64_t axis : toList(over))
        number =
            local.add(local.multiply(number, grid[axis]), coordinates[axis]);
      position.offset = local.multiply(number, stride);
      position = shift(position);
    }
    clear(reduce, buffer, position, type);
    OpBuilder inside(stores.front());
    createAccess<AccumulateOp>(inside, reduce.getLoc(), position,
                               reduce.getCombiner(), reduce.getValue(), buffer,
                               reduce.getOver());
    for (StoreOp store : stores)
      store.erase();
    reduce.erase();
  }

  void clear(ReduceOp reduce, Value buffer, const Linear &position, Type type) {
    Axes per = toAxes(reduce.getPer());
    FusedOp &fill = fills[per];
    if (!fill)
      fill = FusedOp::create(builder, loc, pick(extents, per));
    // After the position, which may have been built since.
    fill->moveBefore(parallel.getBody(), parallel.getBody()->end());
    auto inside = OpBuilder::atBlockEnd(fill.getBody());
    Value identity = arith::ConstantOp::create(
        inside, loc, getIdentity(reduce.getCombiner(), type));
    createAccess<StoreOp>(inside, loc,
                          {position.offset, pick(position.strides, per)},
                          identity, buffer);
  }

  /// The kernel's only store, if it takes the product as it is, and a tile is
  /// contiguous there.
  StoreOp findPlainStore(DotOp dot) {
    size_t rows = shape.size() - 2, columns = shape.size() - 1;
    auto store = dyn_cast_or_null<StoreOp>(dot->getNextNode());
    if (!store || !dot->hasOneUse() || store.getValue() != dot ||
        store->getNextNode() || !fused.getOps<LoadOp>().empty())
      return nullptr;
    // Long rows of few terms are bound by memory, and the kernel streams them.
    if (getConstantIntValue(dot.getLength()).value_or(0) < minDirectTerms &&
        getConstantIntValue(extents[columns]).value_or(INT64_MAX) >
            maxDirectColumns)
      return nullptr;
    Shape strides = store.getPosition().strides;
    return isOneInteger(strides[columns]) && strides[rows] == extents[columns]
               ? store
               : nullptr;
  }

  /// The runtime multiplies the chunk's tile, and the kernel reads it from
  /// cache.
  void lowerProduct(DotOp dot) {
    size_t rows = shape.size() - 2, columns = shape.size() - 1;
    StoreOp store = findPlainStore(dot);
    Value product =
        store
            ? store.getBuffer()
            : allocate(builder, loc, dot.getType(),
                       sizes.value(sizes.multiply(tile[rows], tile[columns])));
    if (!matmulScratch)
      matmulScratch =
          allocate(builder, loc, builder.getI8Type(),
                   sizes.value(sizes.constant(PW_MATMUL_SCRATCH_BYTES)));
    Shape operands{
        sizes.constant(getByteWidth(dot.getLhs().getType().getElementType())),
        extents[rows], extents[columns], dot.getLength()};
    for (auto [operand, axis] :
         {std::pair(dot.getLhs(), rows), {dot.getRhs(), columns}}) {
      auto fiber = operand.getDefiningOp<FiberOp>();
      Linear position = fiber.getPosition();
      operands.append(
          {getAddress(builder, loc, fiber.getBuffer(), position.offset),
           position.strides[axis], fiber.getStep()});
    }
    Size zero = sizes.constant(0);
    operands.push_back(getAddress(builder, loc, product,
                                  store ? store.getPosition().offset : zero));
    operands.push_back(getAddress(builder, loc, matmulScratch, zero));
    callRuntime(builder, loc, symbols, "pwrt_matmul",
                llvm::map_to_vector(
                    operands, [&](Size size) { return sizes.value(size); }));
    Operation &call = *std::prev(builder.getInsertionPoint());
    call.setAttr(productCallAttrName, builder.getUnitAttr());
    addNote(parallel, "starts each chunk with a tile of a matrix product");
    if (store)
      return store.erase();

    Linear position =
        getPackedPosition(shape, axisBit(static_cast<int64_t>(columns)), sizes);
    position.strides[rows] = extents[columns];
    OpBuilder inside(dot);
    dot.replaceAllUsesWith(
        createAccess<LoadOp>(inside, dot.getLoc(), position, product)
            .getResult());
  }

  FusedOp fused;
  const Target &target;
  Axes row = 0;
  Sizes &sizes;
  SymbolTable &symbols;
  Location loc;
  OpBuilder builder;
  Sizes local;
  /// `given` is the schedule's tile, and `tile` has sizes in place of its 0s.
  Shape shape, given, tile, grid, coordinates, starts, extents;
  ParallelOp parallel;
  Value matmulScratch;
  llvm::MapVector<Axes, FusedOp> fills;
  Merges merges{shape, sizes};
};

} // namespace
} // namespace cpu

namespace {

struct Tile : impl::TilePassBase<Tile> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    CostModel costs(getOperation());
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function.isDeclaration())
        continue;
      Sizes sizes(function);
      auto kernels = listOps<FusedOp>(function);
      for (FusedOp fused : kernels)
        if (failed(checkWhole(fused, sizes)))
          return signalPassFailure();
      for (FusedOp fused : kernels) {
        eraseIdleWork(fused);
        cpu::Tiler tiler(fused, costs, sizes, symbols);
        if (failed(tiler.check()))
          return signalPassFailure();
        for (FusedOp merge : tiler.run())
          cpu::Tiler(merge, costs, sizes, symbols).run();
      }
    }
  }
};

} // namespace
} // namespace pw
