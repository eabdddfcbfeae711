// A radix sort from the lowest digit up. Each block owns a range of the keys,
// and each pass takes three launches:
//
// 1. Every block counts the digits in its range.
// 2. A block for each digit sums those counts from block to block.
// 3. Every block goes through its range a tile at a time. It sorts the tile by
//    the digit in shared memory, and then writes each digit's keys side by
//    side.
//
// No block waits for another. A block has one thread for each value of a digit.

#include "passes/GPU/Grid.h"
#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ScalarBuilder.h"
#include "passes/GPU/ThreadBlock.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/Lowering/Notes.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Target/ScatterCost.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::AddIOp;
using mlir::arith::CmpIPredicate;
using mlir::arith::MulIOp;
using mlir::arith::SubIOp;

namespace pw {

#define GEN_PASS_DEF_GPULOWERSORTSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// The keys of a tile that one thread has in registers.
constexpr int64_t keysPerThread = 8;
/// One block sums the counts of all blocks, with a thread for each.
constexpr int64_t maxBlocks = 512;
/// Up to this many blocks, each does that for itself, which saves a launch.
constexpr int64_t fewBlocks = 16;
/// Each then has 64 registers. One block ranks its keys while another waits.
constexpr int64_t residentThreads = 1024;

class SortLowering {
public:
  SortLowering(SortOp sort, Sizes &sizes)
      : sort(sort), sizes(sizes), b(sort), i32(b.getI32Type()),
        count(getAsOpFoldResult(sort.getCount())) {
    Size bits = getAsOpFoldResult(sort.getBits());
    passes = countSortPasses(bits, sizes);
    // A narrower digit is quicker, if it takes no more passes or launches.
    int64_t widerTile = keysPerThread << digitBits,
            keyCount = getConstantIntValue(count).value_or(0);
    if (auto known = getConstantIntValue(bits);
        known && *known <= *getConstantIntValue(passes) * (digitBits - 1) &&
        (keyCount <= widerTile / 2 || keyCount > widerTile))
      --digitBits;
    digits = int64_t{1} << digitBits;
    tile = digits * keysPerThread;
    Size tiles = sizes.ceilDivide(count, sizes.constant(tile)),
         each = sizes.max(sizes.ceilDivide(tiles, sizes.constant(maxBlocks)),
                          sizes.constant(1));
    range = sizes.multiply(each, sizes.constant(tile));
    blocks = sizes.ceilDivide(tiles, each);
  }

  void run() {
    Size spareCount = isOneInteger(passes) ? sizes.constant(0) : count;
    Value spareKeys = addTemporary(spareCount),
          spareOrder = addTemporary(spareCount);
    counts = addTemporary(sizes.constant(digits * maxBlocks));
    totals = addTemporary(sizes.constant(digits));
    Value steps = sizes.value(
        sizes.select(sizes.compare(CmpIPredicate::sgt, sizes.getBound(count),
                                   sizes.constant(0)),
                     passes, sizes.constant(0)));
    b.repeat(b.index(0), steps, b.index(1), [&](Value pass) {
      // The passes alternate between two places, and end in the results.
      Value writesResults =
          b.compare(CmpIPredicate::ne,
                    b.apply<arith::AndIOp>(b.apply<SubIOp>(steps, pass), 1), 0);
      isFirstPass = b.compare(CmpIPredicate::eq, pass, 0);
      shift = b.convert(b.apply<MulIOp>(pass, digitBits), i32);
      keys = b.select(isFirstPass, sort.getKeys(),
                      b.select(writesResults, spareKeys, sort.getSorted()));
      order = b.select(writesResults, spareOrder, sort.getOrder());
      nextKeys = b.select(writesResults, sort.getSorted(), spareKeys);
      nextOrder = b.select(writesResults, sort.getOrder(), spareOrder);
      if (!isOneTile())
        launch(blocks, digits, "counts the digits", [&] { countDigits(); });
      if (!hasFewBlocks())
        launch(sizes.constant(digits), maxBlocks, "sums the counts",
               [&] { sumCounts(); });
      launch(blocks, digits, "moves the keys", [&] { moveKeys(); });
      current->setAttr(minBlocksAttrName,
                       b.getI64IntegerAttr(residentThreads / digits));
    });
    sort.erase();
  }

private:
  bool isOneTile() const {
    return getConstantIntValue(count).value_or(INT64_MAX) <= tile;
  }
  bool hasFewBlocks() const {
    return getConstantIntValue(blocks).value_or(INT64_MAX) <= fewBlocks;
  }

  Value addTemporary(Size length) {
    return allocate(b, b.getLoc(), i32, sizes.value(length));
  }

  void launch(Size grid, int64_t threads, StringRef job,
              function_ref<void()> write) {
    Value one = b.index(1);
    current = mlir::gpu::LaunchOp::create(b, sizes.value(grid), one, one,
                                          b.index(threads), one, one);
    current->setAttr(maxThreadsAttrName, b.getI64IntegerAttr(threads));
    current->setAttr(narrowAttrName, b.getUnitAttr());
    addNote(current, job + " in each pass of a radix sort of " +
                         formatShape(count) + " keys");
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&current.getBody().front());
    b.setInsertionPoint(mlir::gpu::TerminatorOp::create(b));
    block = current.getBlockIds().x;
    thread = current.getThreadIds().x;
    write();
  }

  Value number(int64_t value) { return b.integer(value, i32); }
  Value toIndex(Value x) { return b.convert(x, b.getIndexType()); }
  Value load(Value buffer, Value at) {
    return memref::LoadOp::create(b, buffer, at);
  }
  void store(Value value, Value buffer, Value at) {
    memref::StoreOp::create(b, value, buffer, at);
  }
  Value loadIf(Value condition, Value buffer, Value at, Value otherwise) {
    return choose(
               b, condition, [&]() -> Values { return {load(buffer, at)}; },
               [&]() -> Values { return {otherwise}; })
        .front();
  }
  void barrier() { mlir::gpu::BarrierOp::create(b); }

  Value exists(Value position) {
    return b.compare(CmpIPredicate::slt, position, sort.getCount());
  }
  Value getDigit(Value key) {
    return b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(key, shift),
                                  digits - 1);
  }
  Value locateCount(Value digit, Value owner) {
    // Whoever sums them should find them side by side.
    return hasFewBlocks()
               ? b.apply<AddIOp>(b.apply<MulIOp>(owner, digits), digit)
               : b.apply<AddIOp>(b.apply<MulIOp>(digit, maxBlocks), owner);
  }
  /// Where the block's range begins and ends.
  std::pair<Value, Value> getRange() {
    Value length = sizes.value(range), begin = b.apply<MulIOp>(block, length);
    return {begin, b.apply<arith::MinSIOp>(b.apply<AddIOp>(begin, length),
                                           sort.getCount())};
  }
  /// The sum over all threads, and the sum over the earlier ones.
  std::pair<Value, Value> scan(Value value, int64_t threads) {
    SmallVector<Value> sums =
        createAllReduce(b, Combiner::add, value,
                        {sizes.constant(1), sizes.constant(threads)}, true);
    return {sums[0], sums[1]};
  }

  void countDigits() {
    Value histogram = addSharedArray(current, i32, digits);
    store(number(0), histogram, thread);
    barrier();
    auto [begin, end] = getRange();
    b.repeat(begin, end, b.index(tile), [&](Value start) {
      SmallVector<std::pair<Value, Value>> own;
      for (int64_t i : llvm::seq(keysPerThread)) {
        Value at = b.apply<AddIOp>(b.apply<AddIOp>(start, thread), i * digits),
              isThere = exists(at);
        own.emplace_back(isThere, loadIf(isThere, keys, at, number(0)));
      }
      for (auto [isThere, key] : own)
        writeIf(b, isThere, [&] {
          memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addi, number(1),
                                      histogram, toIndex(getDigit(key)));
        });
    });
    barrier();
    store(load(histogram, thread), counts, locateCount(thread, block));
  }

  void sumCounts() {
    Value at = locateCount(block, thread),
          isThere = b.compare(CmpIPredicate::slt, thread, sizes.value(blocks));
    auto [total, before] =
        scan(loadIf(isThere, counts, at, number(0)), maxBlocks);
    store(before, counts, at);
    writeIf(b, b.compare(CmpIPredicate::eq, thread, 0),
            [&] { store(total, totals, block); });
  }

  /// A key in a thread's registers.
  struct Item {
    Value position, key;
    /// The counter of its digit and warp, and the keys that this had before it.
    Value counter = {}, rank = {};
    Value origin = {};
  };

  /// A warp takes neighbouring keys, so that it can rank them in their order.
  SmallVector<Item> loadKeys(Value start, Value warp, Value lane) {
    Value first = b.apply<AddIOp>(
        b.apply<AddIOp>(start, b.apply<MulIOp>(warp, warpSize * keysPerThread)),
        lane);
    SmallVector<Item> items;
    for (int64_t i : llvm::seq(keysPerThread)) {
      Value at = b.apply<AddIOp>(first, i * warpSize);
      // No key has a greater digit, so places past the end stay behind all
      // keys.
      items.push_back({at, loadIf(exists(at), keys, at, number(-1))});
    }
    return items;
  }

  void loadOrigins(MutableArrayRef<Item> items) {
    Value isLater =
        b.apply<arith::XOrIOp>(isFirstPass, b.constant(b.getBoolAttr(true)));
    for (Item &item : items)
      item.origin =
          loadIf(b.apply<arith::AndIOp>(exists(item.position), isLater), order,
                 item.position, b.convert(item.position, i32));
  }

  /// The lanes that have the same digit as this one.
  Value findPeers(Value digit) {
    Value peers = number(-1);
    for (int64_t bit : llvm::seq(digitBits)) {
      Value isSet =
                b.compare(CmpIPredicate::ne,
                          b.apply<arith::AndIOp>(digit, int64_t{1} << bit), 0),
            flip = b.select(isSet, number(0), number(-1));
      peers = b.apply<arith::AndIOp>(
          peers, b.apply<arith::XOrIOp>(b.ballot(isSet), flip));
    }
    return peers;
  }

  void rankInWarp(MutableArrayRef<Item> items, Value counters, Value warp,
                  Value lane) {
    Value own = b.apply<MulIOp>(warp, digits),
          earlierLanes = b.apply<SubIOp>(
              b.apply<arith::ShLIOp>(number(1), b.convert(lane, i32)), 1);
    for (int64_t first = 0; first < digits; first += warpSize)
      store(number(0), counters,
            b.apply<AddIOp>(b.apply<AddIOp>(own, lane), first));
    for (Item &item : items) {
      Value digit = getDigit(item.key), peers = findPeers(digit),
            earlier = math::CtPopOp::create(
                b, b.apply<arith::AndIOp>(peers, earlierLanes));
      item.counter = b.apply<AddIOp>(own, toIndex(digit));
      b.syncWarp();
      Value before = load(counters, item.counter);
      item.rank = b.apply<AddIOp>(before, earlier);
      b.syncWarp();
      writeIf(b, b.compare(CmpIPredicate::eq, earlier, 0), [&] {
        store(b.apply<AddIOp>(before, math::CtPopOp::create(b, peers)),
              counters, item.counter);
      });
    }
  }

  /// Turns each counter into the keys of its digit in earlier warps, and gives
  /// the count of the thread's digit.
  Value sumCounters(Value counters) {
    Value total = number(0);
    for (int64_t warp : llvm::seq(digits / warpSize)) {
      Value place = b.apply<AddIOp>(thread, warp * digits),
            own = load(counters, place);
      store(total, counters, place);
      total = b.apply<AddIOp>(total, own);
    }
    return total;
  }

  void writeTile(Value start, Value staged, Value offsets) {
    for (int64_t i : llvm::seq(keysPerThread)) {
      Value place = b.apply<AddIOp>(thread, i * digits);
      writeIf(b, exists(b.apply<AddIOp>(start, place)), [&] {
        Value key = load(staged, place),
              offset = load(offsets, toIndex(getDigit(key))),
              to = b.apply<AddIOp>(place, toIndex(offset));
        store(key, nextKeys, to);
        store(load(staged, b.apply<AddIOp>(place, tile)), nextOrder, to);
      });
    }
  }

  /// Where the block's first key with the thread's digit goes.
  Value findFirstPlace() {
    Value total = number(0), inEarlierBlocks = total;
    if (hasFewBlocks()) {
      for (int64_t other : llvm::seq(*getConstantIntValue(blocks))) {
        inEarlierBlocks = b.select(b.compare(CmpIPredicate::eq, block, other),
                                   total, inEarlierBlocks);
        total = b.apply<AddIOp>(
            total, load(counts, locateCount(thread, b.index(other))));
      }
    } else {
      inEarlierBlocks = load(counts, locateCount(thread, block));
      total = load(totals, thread);
    }
    return b.apply<AddIOp>(scan(total, digits).second, inEarlierBlocks);
  }

  void moveKeys() {
    // First the warps' counters, and then the sorted tile.
    Value room = addSharedArray(current, i32,
                                std::max(digits / warpSize * digits, 2 * tile)),
          // Where each digit begins in the sorted tile, and how much further on
          // it goes in memory.
        starts = addSharedArray(current, i32, digits),
          offsets = addSharedArray(current, i32, digits);
    Value warp = b.apply<arith::DivUIOp>(thread, warpSize),
          lane = b.apply<arith::RemUIOp>(thread, warpSize);
    Value first = isOneTile() ? number(0) : findFirstPlace();
    auto [begin, end] = getRange();
    b.repeat(begin, end, b.index(tile), first, [&](Value start, Value next) {
      SmallVector<Item> items = loadKeys(start, warp, lane);
      rankInWarp(items, room, warp, lane);
      barrier();
      Value total = sumCounters(room), place = scan(total, digits).second;
      store(place, starts, thread);
      // Any earlier, they would take registers that the ranking needs.
      loadOrigins(items);
      store(isOneTile() ? number(0) : b.apply<SubIOp>(next, place), offsets,
            thread);
      barrier();
      for (Item &item : items)
        item.rank = b.apply<AddIOp>(
            b.apply<AddIOp>(item.rank, load(room, item.counter)),
            load(starts, b.apply<arith::AndIOp>(item.counter, digits - 1)));
      barrier();
      for (Item &item : items) {
        store(item.key, room, toIndex(item.rank));
        store(item.origin, room, b.apply<AddIOp>(toIndex(item.rank), tile));
      }
      barrier();
      writeTile(start, room, offsets);
      barrier();
      return b.apply<AddIOp>(next, total);
    });
  }

  SortOp sort;
  Sizes &sizes;
  ScalarBuilder b;
  Type i32;
  int64_t digitBits = maxSortDigitBits, digits, tile;
  Size count, passes, range, blocks;
  Value counts, totals;
  /// Of the pass.
  Value isFirstPass, shift, keys, order, nextKeys, nextOrder;
  /// Of the launch.
  mlir::gpu::LaunchOp current;
  Value block, thread;
};

} // namespace
} // namespace gpu

namespace {

struct GpuLowerSorts : impl::GpuLowerSortsPassBase<GpuLowerSorts> {
  void runOnOperation() override {
    SmallVector<SortOp> sorts;
    getOperation().walk([&](SortOp sort) { sorts.push_back(sort); });
    if (sorts.empty())
      return;
    Sizes sizes(getOperation());
    for (SortOp sort : sorts) {
      if (gpu::findLaunch(sort) ||
          !isa<func::FuncOp, LoopOp>(sort->getParentOp())) {
        sort.emitOpError("must be in the function itself, or in a host's loop");
        return signalPassFailure();
      }
      if (failed(checkBounded(sort, Size(sort.getCount()), sizes)))
        return signalPassFailure();
      gpu::SortLowering(sort, sizes).run();
    }
  }
};

} // namespace
} // namespace pw
