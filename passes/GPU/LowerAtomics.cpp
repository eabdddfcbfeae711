// Atomics on one address wait for each other, and each one in global memory
// costs as much as 45 bytes of traffic. So terms are combined on their way:
//
// 1. Where many neighbouring lanes have the same index, as sorted indices do,
//    the first lane of each run takes the terms of the others.
// 2. A block has a direct-mapped cache of the table in shared memory. An
// element
//    keeps the slot that it claims, and one that finds its slot taken goes to
//    global memory. The block empties the cache when it ends.
//
// All terms are integers, so who wins a slot changes no result.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Layout.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ScalarBuilder.h"
#include "passes/GPU/ThreadBlock.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/Target/ScatterCost.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::AddIOp;
using mlir::arith::AndIOp;
using mlir::arith::CmpIPredicate;
using mlir::gpu::LaunchOp;

namespace pw {

#define GEN_PASS_DEF_GPULOWERATOMICSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// Merging pays if at least this many lanes have their neighbour's index.
constexpr int64_t minMergedLanes = 12;
/// The slots for a small table, with room for more exponents than are usual.
constexpr int64_t usualSlots = 2048, fewestSlots = 256;
constexpr int64_t freeSlot = -1;

class AtomicWriter : public ScalarBuilder {
public:
  AtomicWriter(Operation *before, Operation *launch, Combiner combiner)
      : ScalarBuilder(before), launch(launch), combiner(combiner) {}

  Value getThread() {
    return Sizes(*this, getLoc()).value(getThreadNumber(launch, *this));
  }
  Value getIdentityOf(Value like) {
    return constant(getIdentity(combiner, like.getType()));
  }
  void unlessIdentity(Value value, function_ref<void()> write) {
    writeIf(*this, compare(CmpIPredicate::ne, value, getIdentityOf(value)),
            write);
  }
  Value update(Value value, Value buffer, Value at) {
    return memref::AtomicRMWOp::create(*this, getAtomicKind(combiner), value,
                                       buffer, at);
  }

  /// Among the lanes that are `stride` apart, the first of each run of equal
  /// addresses gets the run's total, and the others the identity.
  Value mergeRuns(Value value, Value address, int64_t stride) {
    Type i32 = getI32Type();
    // A lane with no neighbour in the warp gets its own address back.
    Value goesOn = apply<AndIOp>(
        ballot(compare(CmpIPredicate::eq, address, shiftDown(address, stride))),
        (int64_t{1} << (warpSize - stride)) - 1);
    Value pays = compare(CmpIPredicate::uge,
                         math::CtPopOp::create(*this, goesOn), minMergedLanes);
    auto merge = [&]() -> Values {
      Value lane = apply<AndIOp>(convert(getThread(), i32), warpSize - 1),
            ahead = apply<arith::ShRUIOp>(goesOn, lane), total = value;
      int64_t links = 1;
      for (int64_t distance = stride; distance < warpSize; distance *= 2) {
        Value reaches =
            compare(CmpIPredicate::eq, apply<AndIOp>(ahead, links), links);
        total = combine(
            *this, getLoc(), combiner, total,
            select(reaches, shiftDown(total, distance), getIdentityOf(value)));
        links |= links << distance;
      }
      Value follows = apply<AndIOp>(
          apply<arith::ShRUIOp>(apply<arith::ShLIOp>(goesOn, stride), lane), 1);
      return {select(compare(CmpIPredicate::eq, follows, 0), total,
                     getIdentityOf(value))};
    };
    return choose(*this, pays, merge, [&]() -> Values { return {value}; })
        .front();
  }

  std::pair<Value, Value> splitHalves(Value x) {
    return {convert(x, getI32Type()),
            convert(apply<arith::ShRUIOp>(x, 32), getI32Type())};
  }
  Value joinHalves(Value low, Value high) {
    return apply<arith::OrIOp>(
        convertUnsigned(low, getI64Type()),
        apply<arith::ShLIOp>(convertUnsigned(high, getI64Type()), 32));
  }

private:
  /// The value of the lane that is `distance` further.
  Value shiftDown(Value x, int64_t distance) {
    if (x.getType().isInteger(64)) {
      auto [low, high] = splitHalves(x);
      low = shiftDown(low, distance);
      return joinHalves(low, shiftDown(high, distance));
    }
    return mlir::gpu::ShuffleOp::create(*this, x, distance, warpSize,
                                        mlir::gpu::ShuffleMode::DOWN)
        .getShuffleResult();
  }

  Operation *launch;
  Combiner combiner;
};

/// One table's slots in a block. A tiny table has `copies` slots for each
/// element, so that the lanes of a warp seldom meet.
class Cache {
public:
  explicit Cache(AtomicOp op)
      : table(op.getBuffer()), combiner(op.getCombiner()),
        element(op.getBuffer().getType().getElementType()),
        count(getConstantIntValue(op.getCount())), busy(op.getBusy()) {
    if (busy) {
      copies = std::clamp<int64_t>(
          llvm::bit_floor<uint64_t>(usualSlots / 2 / busy), 1, warpSize);
      slots = static_cast<int64_t>(llvm::PowerOf2Ceil(busy * copies));
    }
    if (busy && hasTags())
      slots = std::max(slots, usualSlots);
    streamingSlots = ScatterCosts(op).countStreamingSlots(op.getTerms());
    if (!busy)
      slots = streamingSlots;
  }

  /// Gives up slots until the cache fits. False if it does not.
  bool shrinkTo(int64_t room) {
    if (getBytes() > room) {
      busy = 0;
      copies = 1;
      slots = std::min(slots, streamingSlots);
    }
    while (getBytes() > room && slots > fewestSlots)
      slots /= 2;
    return getBytes() <= room;
  }
  int64_t getBytes() const {
    return slots * (getByteWidth(element) + (hasTags() ? 4 : 0));
  }
  bool holdsTable() const { return busy; }
  bool separatesLanes() const { return copies == warpSize; }

  void clear(LaunchOp launch, Operation *before) {
    AtomicWriter b(before, launch, combiner);
    Type i32 = b.getI32Type(), stored = isSplit() ? i32 : element;
    values = addSharedArray(launch, stored, slots);
    if (isSplit())
      highs = addSharedArray(launch, i32, slots);
    if (hasTags())
      tags = addSharedArray(launch, i32, slots);
    b.repeat(
        b.getThread(), b.index(slots), countThreads(launch, b),
        [&](Value slot) {
          for (Value array : {values, highs})
            if (array)
              memref::StoreOp::create(
                  b, b.constant(getIdentity(combiner, stored)), array, slot);
          if (tags)
            memref::StoreOp::create(b, b.integer(freeSlot, i32), tags, slot);
        });
  }

  void add(AtomicWriter &b, Value value, Value index) const {
    Value place = b.apply<AddIOp>(b.apply<arith::MulIOp>(index, copies),
                                  b.apply<AndIOp>(b.getThread(), copies - 1));
    if (!tags)
      return addToSlot(b, value, place);
    Value slot = b.apply<AndIOp>(place, slots - 1),
          tag =
              b.convert(b.apply<arith::DivUIOp>(place, slots), b.getI32Type()),
          seen = PeekOp::create(b, tags, slot);
    // With a slot for each busy element, it has usually been claimed already.
    if (busy)
      seen = LLVM::ExpectOp::create(b, seen, tag);
    auto isFree = [&](Value owner) {
      return b.compare(CmpIPredicate::eq, owner, freeSlot);
    };
    auto claim = [&]() -> Values {
      Value owner = SwapIfOp::create(b, tags, slot, seen, tag);
      return {b.select(isFree(owner), tag, owner)};
    };
    Value owner = choose(b, isFree(seen), claim, [&]() -> Values {
                    return {seen};
                  }).front();
    writeIf(
        b, b.compare(CmpIPredicate::eq, owner, tag),
        [&] { addToSlot(b, value, slot); },
        [&] { b.update(value, table, index); });
  }

  void flush(LaunchOp launch, Operation *before) const {
    AtomicWriter b(before, launch, combiner);
    // A warp's lanes leave the loop together, since it has whole warps of
    // slots.
    b.repeat(b.getThread(), b.index(slots), countThreads(launch, b),
             [&](Value slot) { flushSlot(b, slot); });
  }

private:
  bool hasTags() const { return !count || *count > slots / copies; }
  /// Shared memory has no sum of 64 bits, but a loop of compare-and-swap.
  bool isSplit() const {
    return combiner == Combiner::add && element.isInteger(64);
  }

  static Value countThreads(LaunchOp launch, ScalarBuilder &b) {
    return b.apply<arith::MulIOp>(launch.getBlockSizeX(),
                                  launch.getBlockSizeY());
  }

  void addToSlot(AtomicWriter &b, Value value, Value slot) const {
    if (!isSplit())
      return (void)b.update(value, values, slot);
    auto [low, high] = b.splitHalves(value);
    Value sum = b.apply<AddIOp>(b.update(low, values, slot), low),
          carried = b.apply<AddIOp>(
              high, b.convertUnsigned(b.compare(CmpIPredicate::ult, sum, low),
                                      high.getType()));
    b.unlessIdentity(carried, [&] { b.update(carried, highs, slot); });
  }

  /// A free slot has the identity, so its index is never used.
  void flushSlot(AtomicWriter &b, Value slot) const {
    Value value = memref::LoadOp::create(b, values, slot), place = slot;
    if (highs)
      value = b.joinHalves(value, memref::LoadOp::create(b, highs, slot));
    if (tags)
      place = b.apply<AddIOp>(
          slot, b.apply<arith::MulIOp>(
                    b.convert(memref::LoadOp::create(b, tags, slot),
                              b.getIndexType()),
                    slots));
    Value index = b.apply<arith::DivUIOp>(place, copies);
    if (copies > 1)
      value = b.mergeRuns(value, b.convert(index, b.getI32Type()), 1);
    b.unlessIdentity(value, [&] { b.update(value, table, index); });
  }

  Value table;
  Combiner combiner;
  Type element;
  std::optional<int64_t> count;
  int64_t busy, copies = 1, slots = 0, streamingSlots;
  Value tags, values, highs;
};

using Caches = llvm::MapVector<std::pair<Value, Combiner>, Cache>;

int64_t countSharedBytes(LaunchOp launch) {
  // The arrays of its reductions are declared later.
  constexpr int64_t reductionBytes = 4 << 10;
  bool reduces =
      launch.walk([](AllReduceOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  int64_t bytes = reduces ? reductionBytes : 0;
  for (memref::AllocaOp array : getSharedArrays(launch))
    bytes += padSharedArray(array.getType().getNumElements() *
                                getByteWidth(array.getType()),
                            maxSharedAlignment);
  return bytes;
}

/// Tables that fit whole come first, and of those the smallest.
Caches planCaches(ArrayRef<AtomicOp> ops, int64_t room) {
  SmallVector<std::pair<AtomicOp, Cache>> wanted;
  for (AtomicOp op : ops)
    wanted.emplace_back(op, Cache(op));
  std::ranges::stable_sort(wanted, {}, [](const auto &each) {
    return std::pair(!each.second.holdsTable(), each.second.getBytes());
  });
  Caches caches;
  for (auto &[op, cache] : wanted)
    if (cache.shrinkTo(room) &&
        caches.insert({{op.getBuffer(), op.getCombiner()}, cache}).second)
      room -= cache.getBytes();
  return caches;
}

/// Launches at most `most` blocks, each of which does the work of several
/// neighbouring ones. Returns its loop over those.
scf::ForOp mergeBlocks(LaunchOp launch, int64_t most) {
  bool sharesMemory = countSharedBytes(launch) > 0;
  ScalarBuilder b(launch);
  Sizes host(b, b.getLoc());
  Size blocks = getAsOpFoldResult(launch.getGridSizeX()),
       each = host.max(host.ceilDivide(blocks, host.constant(most)),
                       host.constant(1));
  Value all = launch.getGridSizeX(), rounds = host.value(each);
  launch.getGridSizeXMutable().assign(
      host.value(host.ceilDivide(blocks, each)));

  Block &body = launch.getBody().front();
  auto work = llvm::filter_to_vector(
      llvm::make_pointer_range(body.without_terminator()),
      std::not_fn(llvm::IsaPred<memref::AllocaOp>));
  b.setInsertionPoint(body.getTerminator());
  Value own = launch.getBlockIds().x,
        begin = arith::MulIOp::create(b, own, rounds);
  auto loop = scf::ForOp::create(
      b, begin, b.apply<arith::MinSIOp>(b.apply<AddIOp>(begin, rounds), all),
      b.index(1));
  b.setInsertionPoint(loop.getBody()->getTerminator());
  for (Operation *op : work)
    op->moveBefore(loop.getBody()->getTerminator());
  if (sharesMemory)
    mlir::gpu::BarrierOp::create(b);
  own.replaceAllUsesExcept(loop.getInductionVar(), begin.getDefiningOp());
  launch.getGridSize().x.replaceAllUsesWith(all);
  return loop;
}

Caches addCaches(LaunchOp launch, ArrayRef<AtomicOp> ops) {
  ScatterCosts costs(launch);
  int64_t taken = countSharedBytes(launch);
  Caches caches = planCaches(ops, costs.getCacheRoom() - taken);
  if (caches.empty())
    return caches;
  bool holdsTable = false;
  for (Cache &cache : llvm::make_second_range(caches)) {
    taken += cache.getBytes();
    holdsTable |= cache.holdsTable();
  }
  scf::ForOp loop =
      mergeBlocks(launch, costs.countCachingBlocks(taken, holdsTable));
  Operation *end = loop->getNextNode();
  for (Cache &cache : llvm::make_second_range(caches))
    cache.clear(launch, loop);
  for (Operation *before : {loop.getOperation(), end}) {
    OpBuilder builder(before);
    mlir::gpu::BarrierOp::create(builder, launch.getLoc());
  }
  for (Cache &cache : llvm::make_second_range(caches))
    cache.flush(launch, end);
  addNote(launch, "combines atomics in " + Twine(taken >> 10) +
                      " KiB of shared memory, with fewer blocks");
  return caches;
}

/// The type in which indices are compared and passed between threads.
Type getAddressType(AtomicOp op) {
  bool isShort =
      getConstantIntValue(op.getCount()).value_or(INT64_MAX) <= INT32_MAX;
  return IntegerType::get(op.getContext(), isShort ? 32 : 64);
}

/// Where each thread has a short row, one atomic of the warp would touch 32
/// sectors. This deals the rows out through shared memory, so that neighbouring
/// lanes get neighbouring elements.
class RowDealer {
public:
  explicit RowDealer(LaunchOp launch) : launch(launch) {}

  /// Replaces an op that gains from it, and adds the new ones to `dealt`.
  bool deal(AtomicOp op, SmallVectorImpl<AtomicOp> &dealt) {
    constexpr int64_t maxElements = 2304;
    // An odd pitch keeps the threads in different banks.
    int64_t width = std::ssize(op.getValues()), pitch = width | 1,
            elements = pitch * countThreadsAround(op);
    if (width == 1 || op.getBusy() || elements > maxElements)
      return false;
    AtomicWriter b(op, launch, op.getCombiner());
    auto getArray = [&](Type type, bool isForIndices) {
      Value &array = arrays[{type, 2 * pitch + isForIndices}];
      return array ? array : array = addSharedArray(launch, type, elements);
    };
    Value terms = getArray(op.getValues().front().getType(), false),
          indices = getArray(getAddressType(op), true), thread = b.getThread(),
          lane = b.apply<AndIOp>(thread, warpSize - 1);
    auto locate = [&](Value row, Value column) {
      return b.apply<AddIOp>(b.apply<arith::MulIOp>(row, pitch), column);
    };
    b.syncWarp();
    for (int64_t column : llvm::seq(width)) {
      Value place = locate(thread, b.index(column));
      memref::StoreOp::create(b, op.getValues()[column], terms, place);
      memref::StoreOp::create(
          b, b.convert(op.getIndices()[column], getAddressType(op)), indices,
          place);
    }
    b.syncWarp();
    for (int64_t turn : llvm::seq(width)) {
      Value number = b.apply<AddIOp>(lane, turn * warpSize),
            row = b.apply<AddIOp>(b.apply<arith::SubIOp>(thread, lane),
                                  b.apply<arith::DivUIOp>(number, width)),
            place = locate(row, b.apply<arith::RemUIOp>(number, width)),
            term = memref::LoadOp::create(b, terms, place),
            index = b.convert(memref::LoadOp::create(b, indices, place),
                              b.getIndexType());
      dealt.push_back(AtomicOp::create(b, op.getCombiner(), op.getBuffer(),
                                       index, term, op.getCount(), 0, width,
                                       op.getTerms()));
    }
    op.erase();
    return true;
  }

private:
  LaunchOp launch;
  DenseMap<std::pair<Type, int64_t>, Value> arrays;
};

void lower(AtomicOp op, Operation *launch, const Caches &caches) {
  AtomicWriter b(op, launch, op.getCombiner());
  const auto *found = caches.find({op.getBuffer(), op.getCombiner()});
  const Cache *cache = found == caches.end() ? nullptr : &found->second;
  auto stride = static_cast<int64_t>(op.getStride());
  for (auto [term, index] : llvm::zip(op.getValues(), op.getIndices())) {
    Value value = term;
    if (stride + minMergedLanes <= warpSize &&
        !(cache && cache->separatesLanes()))
      value = b.mergeRuns(value, b.convert(index, getAddressType(op)), stride);
    b.unlessIdentity(value, [&] {
      if (cache)
        cache->add(b, value, index);
      else
        b.update(value, op.getBuffer(), index);
    });
  }
  op.erase();
}

} // namespace
} // namespace gpu

namespace {

struct GpuLowerAtomics : impl::GpuLowerAtomicsPassBase<GpuLowerAtomics> {
  void runOnOperation() override {
    llvm::MapVector<Operation *, SmallVector<AtomicOp>> byLaunch;
    getOperation().walk(
        [&](AtomicOp op) { byLaunch[gpu::findLaunch(op)].push_back(op); });
    for (auto &[launch, ops] : byLaunch) {
      if (!launch || getLevelAround(ops.front()) == Level::thread) {
        ops.front().emitOpError("must be run by a block of threads");
        return signalPassFailure();
      }
      // The kernels of a block's loop read each other's results at once.
      gpu::Caches caches;
      if (auto whole = dyn_cast<LaunchOp>(launch)) {
        gpu::RowDealer dealer(whole);
        for (AtomicOp op : std::exchange(ops, {}))
          if (!dealer.deal(op, ops))
            ops.push_back(op);
        caches = gpu::addCaches(whole, ops);
      }
      for (AtomicOp op : ops)
        gpu::lower(op, launch, caches);
    }
  }
};

} // namespace
} // namespace pw
