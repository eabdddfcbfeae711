// Writes the code of one thread of a PairSweep:
//
//   compute the fixed values
//   for each tile of the block's part:
//     compute the streamed values of some terms, into shared memory
//     for each of the thread's terms in the tile:
//       compute the paired values, and accumulate
//   store the partial results

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Layout.h"
#include "passes/GPU/PairSweep.h"
#include "passes/GPU/SharedTable.h"
#include "passes/GPU/ThreadCode.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/Lowering/Notes.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// A point of the kernel, and the values that are known there.
struct Point {
  Shape position;
  IRMapping values = {};
};

class SweepWriter {
public:
  SweepWriter(const PairSweep &sweep, const Variation &variation, Sizes &host)
      : sweep(sweep), fused(sweep.fused), variation(variation), host(host),
        builder(ReduceOp(sweep.sums.front()).getLoc(), fused),
        tile(sweep.streamed), parking(sweep.parked),
        terms(host.product(pick(sweep.shape, sweep.over))),
        batch(firstAxes(sweep.shape.size()) & ~sweep.over &
              ~axisBit(sweep.keptAxis)) {}

  void run(ArrayRef<PartialPlace> places) {
    enterLaunch(places);
    computeFixed();
    Size span = at().multiply(sweep.tilesPerPart, at().constant(sweep.tile)),
         first = at().multiply(part, span);
    Values totals = writeLoop(
        first, at().min(at().add(first, span), terms), sweep.tile, start(true),
        [&](Size next, ValueRange now) { return writeTile(next, now); });
    storeResults(totals, places);
  }

private:
  /// Each is new, since what one has built may be out of reach at another
  /// place.
  Sizes at() { return {builder, builder.getLoc()}; }

  Values writeLoop(Size begin, Size end, int64_t step, Values carried,
                   function_ref<Values(Size, ValueRange)> write) {
    gpu::writeLoop(
        builder, begin, end, at().constant(step),
        llvm::to_vector(llvm::make_pointer_range(carried)),
        [&](Size next) { llvm::copy(write(next, carried), carried.begin()); });
    return carried;
  }

  Value isBelow(Size a, Size b) {
    return at().compare(arith::CmpIPredicate::slt, a, b);
  }

  void decode(Axes axes, Size number, Shape &position) {
    SmallVector<int64_t> list = toList(axes);
    for (int64_t axis : llvm::reverse(list)) {
      bool isFirst = axis == list.front();
      position[axis] =
          isFirst ? number : at().modulo(number, sweep.shape[axis]);
      if (!isFirst)
        number = at().divide(number, sweep.shape[axis]);
    }
  }

  Size locate(const Linear &linear, const Shape &position) {
    Size index = linear.offset;
    for (int64_t axis : toList(getAxes(linear)))
      index =
          at().add(index, at().multiply(position[axis], linear.strides[axis]));
    return index;
  }

  /// Neighbouring blocks take the same terms, which then stay in the cache.
  void enterLaunch(ArrayRef<PartialPlace> places) {
    Size items = host.product(pick(sweep.shape, batch)),
         blocks = host.product({items, sweep.parts, sweep.keptBlocks});
    Value one = host.value(host.constant(1));
    auto launch = mlir::gpu::LaunchOp::create(
        builder, host.value(blocks), one, one,
        host.value(host.constant(sweep.threads)), one, one);
    launch->setAttr(maxThreadsAttrName,
                    builder.getI64IntegerAttr(sweep.threads));
    auto fits = [&](const PartialPlace &place) {
      return getVolume({place.stride, sweep.parts}).value_or(INT64_MAX) <
             INT32_MAX;
    };
    if (hasNarrowIndices(fused) && llvm::all_of(places, fits))
      launch->setAttr(narrowAttrName, builder.getUnitAttr());
    describe(launch, blocks);
    builder.setInsertionPointToEnd(&launch.getBody().front());
    builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
    tile.allocate(launch, sweep.tile);
    parking.allocate(launch, sweep.countOwners());

    Size block = launch.getBlockIds().x, warp = at().constant(warpSize);
    thread = launch.getThreadIds().x;
    owner = sweep.isByWarps ? at().divide(thread, warp) : thread;
    lane = sweep.isByWarps ? at().modulo(thread, warp) : at().constant(0);
    Size rest = at().divide(block, sweep.keptBlocks);
    part = at().modulo(rest, sweep.parts);
    origin.assign(sweep.shape.size(), at().constant(0));
    decode(batch, at().divide(rest, sweep.parts), origin);
    Size first = at().add(
        at().multiply(at().modulo(block, sweep.keptBlocks),
                      at().constant(sweep.countOwners() * sweep.copies)),
        owner);
    // A point past the end repeats the last one, and stores nothing.
    Size end = sweep.shape[sweep.keptAxis];
    for (int64_t copy : llvm::seq(sweep.copies)) {
      Size own = at().add(first, at().constant(copy * sweep.countOwners()));
      exists.push_back(isBelow(own, end));
      points.push_back({origin});
      points.back().position[sweep.keptAxis] =
          at().min(own, at().subtract(end, at().constant(1)));
    }
  }

  void describe(Operation *launch, Size blocks) {
    addNote(launch, "runs over " + formatShape(sweep.shape) + " in " +
                        formatShape(blocks) + " blocks of " +
                        Twine(sweep.threads) + " threads");
    addNote(launch, "takes " + Twine(sweep.sums.size()) +
                        " reductions over all pairs, for " +
                        Twine(sweep.copies) + " points in each " +
                        (sweep.isByWarps ? "warp" : "thread"));
    addNote(launch, "streams " + Twine(sweep.streamed.size()) +
                        " values through shared memory, " + Twine(sweep.tile) +
                        " terms at a time");
  }

  void writeOp(Operation *op, Point &point) {
    builder.setLoc(op->getLoc());
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value value) {
      return point.values.lookupOrDefault(value);
    });
    Values results;
    if (auto access = dyn_cast<AccessOpInterface>(op)) {
      Value index = at().value(locate(access.getPosition(), point.position));
      results = {
          getBuffer(access)
              ? Value(memref::LoadOp::create(builder, getBuffer(access), index))
              : arith::IndexCastOp::create(builder, builder.getI64Type(),
                                           index)};
    } else {
      Operation *clone = builder.clone(*op);
      clone->setOperands(operands);
      results = clone->getResults();
    }
    point.values.map(op->getResults(), results);
  }

  /// Computes the values at the point, with all that they need.
  void compute(ArrayRef<Value> values, Point &point) {
    llvm::SetVector<Operation *> cone;
    auto need = [&](ValueRange operands) {
      for (Value value : operands)
        if (value.getParentBlock() == fused.getBody() &&
            !point.values.contains(value))
          cone.insert(value.getDefiningOp());
    };
    need(values);
    for (size_t i = 0; i < cone.size(); ++i)
      need(cone[i]->getOperands());
    SmallVector<Operation *> ops = cone.takeVector();
    llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
    for (Operation *op : ops)
      writeOp(op, point);
  }

  void computeFixed() {
    for (Point &point : points) {
      for (Value value : sweep.fixed)
        if (&point != points.data() &&
            !hasAxis(variation.of(value), sweep.keptAxis))
          point.values.map(value, points.front().values.lookup(value));
      compute(sweep.fixed, point);
    }
    if (sweep.parked.empty())
      return;
    writeIf(builder, isBelow(lane, at().constant(1)), [&] {
      Point own{points.front().position};
      compute(sweep.parked, own);
      parking.write(builder, owner, own.values);
    });
  }

  bool hasTotal(ReduceOp sum) const {
    return sweep.totalType && PairSweep::needsTotal(sum);
  }

  /// An accumulator, or a total, for each reduction and each kept point.
  Values start(bool isTotal) {
    Values values;
    for (ReduceOp sum : sweep.sums) {
      Type type = isTotal && hasTotal(sum) ? sweep.totalType : sum.getType();
      values.append(sweep.copies,
                    arith::ConstantOp::create(
                        builder, getIdentity(sum.getCombiner(), type)));
    }
    return values;
  }

  Values writeTile(Size first, ValueRange totals) {
    Size count =
        at().divideExactly(terms, at().constant(sweep.tile))
            ? at().constant(sweep.tile)
            : at().min(at().subtract(terms, first), at().constant(sweep.tile));
    // All threads must be done with the tile before.
    mlir::gpu::BarrierOp::create(builder);
    writeLoop(thread, count, sweep.threads, {}, [&](Size row, ValueRange) {
      Point term{origin};
      decode(sweep.over, at().add(first, row), term.position);
      compute(sweep.streamed, term);
      tile.write(builder, row, term.values);
      return Values();
    });
    mlir::gpu::BarrierOp::create(builder);

    Values sums = start(false);
    auto isFresh = [&](size_t i) {
      return hasTotal(sweep.sums[i / sweep.copies]);
    };
    for (size_t i = 0; i < sums.size(); ++i)
      if (!isFresh(i))
        sums[i] = totals[i];
    sums = writeLoop(at().constant(0), count, sweep.isByWarps ? warpSize : 1,
                     sums, [&](Size row, ValueRange now) {
                       return writeStep(first, row, count, now);
                     });
    for (size_t i = 0; i < sums.size(); ++i)
      if (isFresh(i))
        sums[i] = arith::AddFOp::create(builder, totals[i],
                                        convert(sums[i], sweep.totalType));
    return sums;
  }

  Value convert(Value value, Type type) {
    if (value.getType() == type)
      return value;
    if (type.isF64())
      return arith::ExtFOp::create(builder, type, value);
    return arith::TruncFOp::create(builder, type, value);
  }

  Values writeStep(Size first, Size row, Size count, ValueRange sums) {
    if (!sweep.isByWarps)
      return addTerm(first, row, sums);
    // Or the code generator would move the parked values back into registers.
    if (!sweep.parked.empty())
      mlir::gpu::BarrierOp::create(builder);
    row = at().add(row, lane);
    Value hasWork =
        arith::AndIOp::create(builder, isBelow(row, count), exists.front());
    return choose(
        builder, hasWork, [&] { return addTerm(first, row, sums); },
        [&] { return Values(sums); });
  }

  Values addTerm(Size first, Size row, ValueRange before) {
    SmallVector<Point, 0> pairs = points;
    for (Point &pair : pairs)
      decode(sweep.over, at().add(first, row), pair.position);
    // Each vector is read where it is first needed.
    Values streamed(sweep.streamed.size()), parked(sweep.parked.size());
    auto fetch = [&](PairSweep::Read read) {
      Values &known = read.isParked ? parked : streamed;
      if (!known[read.column])
        (read.isParked ? parking : tile)
            .read(builder, read.isParked ? owner : row, read.column, known);
      for (Point &pair : pairs)
        pair.values.map(
            (read.isParked ? sweep.parked : sweep.streamed)[read.column],
            known[read.column]);
    };
    Values after;
    for (Operation *op : sweep.paired) {
      auto sum = dyn_cast<ReduceOp>(op);
      arith::MulFOp product = sum ? PairSweep::findProduct(sum) : nullptr;
      llvm::for_each(sweep.reads.lookup(op), fetch);
      for (Point &pair : pairs) {
        if (!sum) {
          writeOp(op, pair);
          continue;
        }
        auto get = [&](Value x) { return pair.values.lookupOrDefault(x); };
        Value total = before[after.size()];
        after.push_back(
            product ? math::FmaOp::create(builder, get(product.getLhs()),
                                          get(product.getRhs()), total)
                    : combine(builder, sum.getLoc(), sum.getCombiner(), total,
                              get(sum.getValue())));
      }
    }
    return after;
  }

  void storeResults(Values totals, ArrayRef<PartialPlace> places) {
    SmallVector<int32_t> combiners;
    for (auto [i, total] : llvm::enumerate(totals)) {
      ReduceOp sum = sweep.sums[i / sweep.copies];
      total = convert(total, sum.getType());
      combiners.push_back(static_cast<int32_t>(sum.getCombiner()));
    }
    if (sweep.isByWarps) {
      Value count = at().value(at().constant(warpSize)),
            stride = at().value(at().constant(1));
      totals = AllReduceOp::create(builder, ValueRange(totals).getTypes(),
                                   combiners, totals, count, stride, false)
                   .getTotals();
    }
    for (auto [copy, point] : llvm::enumerate(points)) {
      Value stores = builder.createOrFold<arith::AndIOp>(
          exists[copy], isBelow(lane, at().constant(1)));
      writeIf(builder, stores, [&] {
        for (auto [number, place] : llvm::enumerate(places)) {
          Value index =
              at().value(at().add(locate(place.position, point.position),
                                  at().multiply(part, place.stride)));
          memref::StoreOp::create(builder, totals[number * sweep.copies + copy],
                                  place.buffer, index);
        }
      });
    }
  }

  const PairSweep &sweep;
  FusedOp fused;
  const Variation &variation;
  Sizes &host;
  ImplicitLocOpBuilder builder;
  SharedTable tile, parking;
  Size terms;
  Axes batch;

  Size thread, owner, lane, part;
  /// The block's item of the batch.
  Shape origin;
  /// The thread's kept points.
  SmallVector<Point, 0> points;
  Values exists;
};

} // namespace

void writeSweep(const PairSweep &sweep, ArrayRef<PartialPlace> places,
                const Variation &variation, Sizes &sizes) {
  SweepWriter(sweep, variation, sizes).run(places);
}

} // namespace pw::gpu
