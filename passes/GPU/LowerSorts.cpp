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

class SortLowering {
public:
  SortLowering(SortOp sort, Sizes &sizes)
      : sort(sort), sizes(sizes), b(sort), i32(b.getI32Type()),
        count(getAsOpFoldResult(sort.getCount())) {
    Size bits = getAsOpFoldResult(sort.getBits());
    passes = countSortPasses(bits, sizes);
    // A narrower digit is quicker, if it takes no more passes.
    if (auto known = getConstantIntValue(bits);
        known && *known <= *getConstantIntValue(passes) * (digitBits - 1))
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
      launch(blocks, digits, "counts the digits", [&] { countDigits(); });
      launch(sizes.constant(digits), maxBlocks, "sums the counts",
             [&] { sumCounts(); });
      launch(blocks, digits, "moves the keys", [&] { moveKeys(); });
    });
    sort.erase();
  }

private:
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
               b, condition, i32,
               [&]() -> Values { return {load(buffer, at)}; },
               [&]() -> Values { return {otherwise}; })
        .front();
  }
  void barrier() { mlir::gpu::BarrierOp::create(b); }
  void syncWarp() { NVVM::SyncWarpOp::create(b, number(-1)); }

  Value exists(Value position) {
    return b.compare(CmpIPredicate::slt, position, sort.getCount());
  }
  Value getDigit(Value key) {
    return b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(key, shift),
                                  digits - 1);
  }
  Value locateCount(Value digit, Value owner) {
    return b.apply<AddIOp>(b.apply<MulIOp>(digit, maxBlocks), owner);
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
    Value key, origin, digit;
    /// The counter of its digit and warp, and the keys that this had before it.
    Value counter = {}, rank = {};
  };

  /// A warp takes neighbouring keys, so that it can rank them in their order.
  /// Places past the end get the last digit, and so stay behind all keys.
  SmallVector<Item> loadTile(Value start, Value warp, Value lane) {
    Value first = b.apply<AddIOp>(
        b.apply<AddIOp>(start, b.apply<MulIOp>(warp, warpSize * keysPerThread)),
        lane);
    Value isLater =
        b.apply<arith::XOrIOp>(isFirstPass, b.constant(b.getBoolAttr(true)));
    SmallVector<Item> items;
    for (int64_t i : llvm::seq(keysPerThread)) {
      Value at = b.apply<AddIOp>(first, i * warpSize), isThere = exists(at),
            key = loadIf(isThere, keys, at, number(0));
      items.push_back({key,
                       loadIf(b.apply<arith::AndIOp>(isThere, isLater), order,
                              at, b.convert(at, i32)),
                       isThere});
    }
    for (Item &item : items)
      item.digit = b.select(item.digit, getDigit(item.key), number(digits - 1));
    return items;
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
      Value peers = findPeers(item.digit),
            earlier = math::CtPopOp::create(
                b, b.apply<arith::AndIOp>(peers, earlierLanes));
      item.counter = b.apply<AddIOp>(own, toIndex(item.digit));
      syncWarp();
      Value before = load(counters, item.counter);
      item.rank = b.apply<AddIOp>(before, earlier);
      syncWarp();
      writeIf(b, b.compare(CmpIPredicate::eq, earlier, 0), [&] {
        store(b.apply<AddIOp>(before, math::CtPopOp::create(b, peers)),
              counters, item.counter);
      });
    }
  }

  /// Turns each counter into the place of its first key in the sorted tile.
  /// Returns the count and the first place of the thread's digit.
  std::pair<Value, Value> placeCounters(Value counters) {
    SmallVector<Value> places, inWarps;
    Value total = number(0);
    for (int64_t warp : llvm::seq(digits / warpSize)) {
      places.push_back(b.apply<AddIOp>(thread, warp * digits));
      inWarps.push_back(total);
      total = b.apply<AddIOp>(total, load(counters, places.back()));
    }
    Value start = scan(total, digits).second;
    for (auto [place, before] : llvm::zip(places, inWarps))
      store(b.apply<AddIOp>(start, before), counters, place);
    return {total, start};
  }

  void writeTile(Value start, Value staged, Value offsets) {
    for (int64_t i : llvm::seq(keysPerThread)) {
      Value place = b.apply<AddIOp>(thread, i * digits);
      writeIf(b, exists(b.apply<AddIOp>(start, place)), [&] {
        Value key = load(staged, place),
              to = b.apply<AddIOp>(
                  place, toIndex(load(offsets, toIndex(getDigit(key)))));
        store(key, nextKeys, to);
        store(load(staged, b.apply<AddIOp>(place, tile)), nextOrder, to);
      });
    }
  }

  void moveKeys() {
    // First the warps' counters, and then the sorted tile.
    Value room = addSharedArray(current, i32,
                                std::max(digits / warpSize * digits, 2 * tile)),
          offsets = addSharedArray(current, i32, digits);
    Value warp = b.apply<arith::DivUIOp>(thread, warpSize),
          lane = b.apply<arith::RemUIOp>(thread, warpSize);
    // Where the block's next key with the thread's digit goes.
    Value inEarlierBlocks = load(counts, locateCount(thread, block)),
          first = b.apply<AddIOp>(scan(load(totals, thread), digits).second,
                                  inEarlierBlocks);
    auto [begin, end] = getRange();
    b.repeat(begin, end, b.index(tile), first, [&](Value start, Value next) {
      SmallVector<Item> items = loadTile(start, warp, lane);
      rankInWarp(items, room, warp, lane);
      barrier();
      auto [total, place] = placeCounters(room);
      store(b.apply<SubIOp>(next, place), offsets, thread);
      barrier();
      for (Item &item : items)
        item.rank = b.apply<AddIOp>(item.rank, load(room, item.counter));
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
