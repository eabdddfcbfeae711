// Combines values across threads in a fixed tree: first inside each warp, by
// shuffles, and then across the warps, through shared memory.

#include "passes/GPU/Grid.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPULOWERREDUCTIONSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// For the arrays that serve one reduction alone, which saves it a barrier.
constexpr int64_t maxPrivateBytes = 4 << 10;
/// The others take turns at one array for each of the four element types.
constexpr int64_t maxSharedBytes = (maxStaticSharedBytes - maxPrivateBytes) / 4;
/// A thread adds up this many warps' totals itself. For more, each lane reads
/// one, and the warp shuffles again.
constexpr int64_t maxPartsInTurn = 4;
/// The most posts that a thread reads for all terms together.
constexpr int64_t maxPostsRead = 32;

struct Term {
  Combiner combiner;
  Value value;
  /// If not null, it also takes in the values of the group's earlier threads.
  Value before = nullptr;
};

/// Lowers the reductions of one launch, which share its arrays.
class BlockReducer {
public:
  BlockReducer(Operation *launch, int64_t maxThreads)
      : launch(launch), maxThreads(maxThreads),
        builder(launch->getLoc(), launch->getContext()) {}

  void lower(AllReduceOp op);

private:
  void reduce(MutableArrayRef<Term> terms, ThreadGroup group);
  void repeat(MutableArrayRef<Term> terms, Size from, Size to,
              function_ref<Size(Sizes &, Size)> advance,
              function_ref<void(Size)> write);
  void reduceInWarp(MutableArrayRef<Term> terms, ThreadGroup group);
  void reduceAcrossWarps(MutableArrayRef<Term> terms, ThreadGroup group);
  void reducePosts(MutableArrayRef<Term> terms, Size parts, Size own);
  void reduceOwnTerms(ArrayRef<Term> terms, Value array, int64_t count,
                      Size first, Size part, ThreadGroup posts);
  int64_t countPosts(ThreadGroup group) const;
  void takeIn(Term &term, Value isEarlier, Value other);
  Value shuffle(Value value, Value distance);
  Value getShared(Type element, int64_t count);

  Operation *launch;
  int64_t maxThreads;
  ImplicitLocOpBuilder builder;
  DenseMap<Type, Value> shared;
  int64_t privateRoom = maxPrivateBytes;
  /// Whether the threads meet again before the present reduction can recur.
  bool hasOtherBarrier = false;
};

SmallVector<Value> getValues(ArrayRef<Term> terms) {
  SmallVector<Value> values;
  for (const Term &term : terms) {
    values.push_back(term.value);
    if (term.before)
      values.push_back(term.before);
  }
  return values;
}

void setValues(MutableArrayRef<Term> terms, ValueRange values) {
  auto next = values.begin();
  for (Term &term : terms) {
    term.value = *next++;
    if (term.before)
      term.before = *next++;
  }
}

void BlockReducer::takeIn(Term &term, Value isEarlier, Value other) {
  term.before = arith::SelectOp::create(
      builder, isEarlier,
      combine(builder, builder.getLoc(), term.combiner, other, term.before),
      term.before);
}

/// Runs `write` for each counter below `to`: unrolled where the bounds are
/// known, and as a loop that carries the terms where not.
void BlockReducer::repeat(MutableArrayRef<Term> terms, Size from, Size to,
                          function_ref<Size(Sizes &, Size)> advance,
                          function_ref<void(Size)> write) {
  Sizes sizes(builder, builder.getLoc());
  if (getConstantIntValue(from) && getConstantIntValue(to)) {
    for (; getConstantIntValue(from) < getConstantIntValue(to);
         from = advance(sizes, from))
      write(from);
    return;
  }
  SmallVector<Value> state = getValues(terms);
  state.push_back(sizes.value(from));
  Value end = sizes.value(to);
  OpBuilder outside = builder;
  auto loop = scf::WhileOp::create(
      outside, builder.getLoc(), TypeRange(ValueRange(state)), state,
      [&](OpBuilder &nested, Location loc, ValueRange now) {
        scf::ConditionOp::create(
            nested, loc,
            arith::CmpIOp::create(nested, loc, arith::CmpIPredicate::slt,
                                  now.back(), end),
            now);
      },
      [&](OpBuilder &nested, Location, ValueRange now) {
        OpBuilder::InsertionGuard guard(builder);
        builder.restoreInsertionPoint(nested.saveInsertionPoint());
        setValues(terms, now);
        write(now.back());
        Sizes inside(builder, builder.getLoc());
        SmallVector<Value> next = getValues(terms);
        next.push_back(inside.value(advance(inside, now.back())));
        scf::YieldOp::create(builder, next);
      });
  setValues(terms, loop.getResults());
}

Value BlockReducer::shuffle(Value value, Value distance) {
  Type type = value.getType(), word = builder.getI32Type();
  if (type.getIntOrFloatBitWidth() == 32)
    return mlir::gpu::ShuffleOp::create(
               builder, value, distance,
               arith::ConstantIntOp::create(builder, warpSize, 32),
               mlir::gpu::ShuffleMode::XOR)
        .getShuffleResult();
  Type wide = builder.getI64Type();
  Value bits = builder.createOrFold<arith::BitcastOp>(wide, value),
        shift = arith::ConstantIntOp::create(builder, 32, 64);
  auto move = [&](Value half) -> Value {
    return arith::ExtUIOp::create(
        builder, wide,
        shuffle(arith::TruncIOp::create(builder, word, half), distance));
  };
  Value low = move(bits),
        high = move(arith::ShRUIOp::create(builder, bits, shift));
  return builder.createOrFold<arith::BitcastOp>(
      type, arith::OrIOp::create(builder, low,
                                 arith::ShLIOp::create(builder, high, shift)));
}

void BlockReducer::reduceInWarp(MutableArrayRef<Term> terms,
                                ThreadGroup group) {
  Sizes sizes(builder, builder.getLoc());
  Size end = sizes.min(sizes.multiply(group.stride, group.count),
                       sizes.constant(warpSize));
  repeat(
      terms, group.stride, end,
      [](Sizes &at, Size distance) { return at.add(distance, distance); },
      [&](Size distance) {
        Sizes at(builder, builder.getLoc());
        Value lanes = builder.createOrFold<arith::IndexCastOp>(
            builder.getI32Type(), at.value(distance));
        for (Term &term : terms) {
          Value other = shuffle(term.value, lanes);
          if (term.before)
            takeIn(term,
                   at.compare(arith::CmpIPredicate::ne,
                              builder.createOrFold<arith::AndIOp>(
                                  at.value(getThreadNumber(launch, builder)),
                                  at.value(distance)),
                              at.constant(0)),
                   other);
          term.value = combine(builder, builder.getLoc(), term.combiner,
                               term.value, other);
        }
      });
}

Value BlockReducer::getShared(Type element, int64_t count) {
  Value &buffer = shared[element];
  if (!buffer)
    buffer = addSharedArray(launch, element, count);
  else if (auto type = cast<MemRefType>(buffer.getType());
           type.getNumElements() < count)
    buffer.setType(type.clone(ArrayRef(count)));
  return buffer;
}

/// The most totals of one value that the warps post.
int64_t BlockReducer::countPosts(ThreadGroup group) const {
  int64_t stride = getConstantIntValue(group.stride).value_or(warpSize);
  return llvm::divideCeilSigned(maxThreads, warpSize) *
         std::min(stride, warpSize);
}

/// Each of `parts` neighbouring lanes has one warp's total, and `own` is the
/// place of the thread's warp among those.
void BlockReducer::reducePosts(MutableArrayRef<Term> terms, Size parts,
                               Size own) {
  Sizes sizes(builder, builder.getLoc());
  SmallVector<Term> posts(terms);
  for (Term &post : posts)
    if (post.before)
      post.before = arith::ConstantOp::create(
          builder, getExactIdentity(post.combiner, post.value.getType()));
  reduceInWarp(posts, {sizes.constant(1), parts});
  for (auto [term, post] : llvm::zip(terms, posts)) {
    term.value = post.value;
    if (!term.before)
      continue;
    Value distance = arith::IndexCastOp::create(
        builder, builder.getI32Type(),
        arith::XOrIOp::create(builder, sizes.value(own),
                              sizes.value(sizes.modulo(
                                  getThreadNumber(launch, builder), parts))));
    term.before = combine(builder, builder.getLoc(), term.combiner,
                          shuffle(post.before, distance), term.before);
  }
}

/// Whether the warps of a group should each add up some of its many terms. If
/// each took all, the loads would need more registers than the kernel's loop.
bool sharesTerms(ArrayRef<Term> terms, ThreadGroup group, Size parts) {
  auto isAlike = [&](const Term &term) {
    return !term.before && term.combiner == terms.front().combiner &&
           term.value.getType() == terms.front().value.getType();
  };
  return getConstantIntValue(group.stride) > 1 &&
         getConstantIntValue(parts).value_or(0) * std::ssize(terms) >
             maxPostsRead &&
         llvm::all_of(terms, isAlike);
}

/// The array has `count` posts for each term. The warp at `part` of its group
/// takes every so many terms, and leaves their totals in the `first` post.
void BlockReducer::reduceOwnTerms(ArrayRef<Term> terms, Value array,
                                  int64_t count, Size first, Size part,
                                  ThreadGroup posts) {
  Sizes sizes(builder, builder.getLoc());
  int64_t parts = getVolume(posts.count).value_or(1);
  for (int64_t done = 0; done < std::ssize(terms); done += parts) {
    Size term = sizes.add(part, sizes.constant(done));
    Value exists = sizes.compare(arith::CmpIPredicate::slt, term,
                                 sizes.constant(std::ssize(terms)));
    writeIf(builder, exists, [&] {
      Sizes at(builder, builder.getLoc());
      Size start = at.add(at.multiply(term, at.constant(count)), first);
      Value total;
      for (int64_t post : llvm::seq(parts)) {
        Value next = memref::LoadOp::create(
            builder, array,
            at.value(
                at.add(start, at.multiply(posts.stride, at.constant(post)))));
        total = total ? combine(builder, builder.getLoc(),
                                terms.front().combiner, total, next)
                      : next;
      }
      memref::StoreOp::create(builder, total, array, at.value(start));
    });
  }
}

/// Each warp posts its totals, and every thread adds up those of its group.
void BlockReducer::reduceAcrossWarps(MutableArrayRef<Term> terms,
                                     ThreadGroup group) {
  Sizes sizes(builder, builder.getLoc());
  Size thread = getThreadNumber(launch, builder),
       warp = sizes.constant(warpSize), lane = sizes.modulo(thread, warp);
  // A warp has a total for each of the groups that it is part of.
  Size perWarp = sizes.min(group.stride, warp),
       own = sizes.add(sizes.multiply(sizes.divide(thread, warp), perWarp),
                       sizes.modulo(lane, perWarp));
  Size distance = group.stride,
       parts = sizes.divide(sizes.multiply(group.stride, group.count),
                            sizes.max(group.stride, warp)),
       span = sizes.multiply(distance, parts);
  Size first = sizes.add(sizes.subtract(own, sizes.modulo(own, span)),
                         sizes.modulo(own, distance));

  int64_t count = countPosts(group), bytes = 0;
  for (Term &term : terms)
    bytes += padSharedArray(count * getByteWidth(term.value.getType()), 0);
  bool isShared = sharesTerms(terms, group, parts),
       isPrivate = !isShared && hasOtherBarrier && bytes <= privateRoom;
  privateRoom -= isPrivate ? bytes : 0;
  DenseMap<Type, int64_t> used;
  SmallVector<std::pair<Value, Size>> posts;
  for (Term &term : terms) {
    Type type = term.value.getType();
    int64_t start =
        isPrivate ? 0 : std::exchange(used[type], used[type] + count);
    posts.emplace_back(isPrivate ? addSharedArray(launch, type, count)
                                 : getShared(type, start + count),
                       sizes.constant(start));
  }
  auto locate = [&](size_t term, Size place) {
    Sizes at(builder, builder.getLoc());
    return at.value(at.add(posts[term].second, place));
  };
  writeIf(builder, sizes.compare(arith::CmpIPredicate::slt, lane, perWarp),
          [&] {
            for (auto [number, term] : llvm::enumerate(terms))
              memref::StoreOp::create(builder, term.value, posts[number].first,
                                      locate(number, own));
          });
  mlir::gpu::BarrierOp::create(builder);
  if (isShared) {
    Size part = sizes.divide(sizes.subtract(own, first), distance);
    writeIf(builder, sizes.compare(arith::CmpIPredicate::slt, lane, perWarp),
            [&] {
              reduceOwnTerms(terms, posts.front().first, count, first, part,
                             {distance, parts});
            });
    mlir::gpu::BarrierOp::create(builder);
    span = distance;
  }
  auto read = [&](size_t term, Size place) -> Value {
    return memref::LoadOp::create(builder, posts[term].first,
                                  locate(term, place));
  };
  bool isTree = isOneInteger(group.stride) &&
                getConstantIntValue(parts).value_or(INT64_MAX) > maxPartsInTurn;
  Size start = isTree ? sizes.add(first, sizes.modulo(lane, parts)) : first;
  for (auto [number, term] : llvm::enumerate(terms))
    term.value = read(number, start);
  if (isTree)
    reducePosts(terms, parts, sizes.subtract(own, first));
  else
    repeat(
        terms, distance, span,
        [&](Sizes &at, Size offset) { return at.add(offset, distance); },
        [&](Size offset) {
          Sizes at(builder, builder.getLoc());
          Size place = at.add(first, offset);
          for (auto [number, term] : llvm::enumerate(terms)) {
            if (term.before)
              takeIn(term, at.compare(arith::CmpIPredicate::eq, place, own),
                     term.value);
            term.value = combine(builder, builder.getLoc(), term.combiner,
                                 term.value, read(number, place));
          }
        });
  // Otherwise the next reduction, or this one, posts to the same places.
  if (!isPrivate)
    mlir::gpu::BarrierOp::create(builder);
}

void BlockReducer::reduce(MutableArrayRef<Term> terms, ThreadGroup group) {
  if (terms.empty() || isOneInteger(group.count))
    return;
  reduceInWarp(terms, group);
  Sizes sizes(builder, builder.getLoc());
  Size span = sizes.multiply(group.stride, group.count);
  Value isWide =
      sizes.compare(arith::CmpIPredicate::sgt, span,
                    sizes.max(group.stride, sizes.constant(warpSize)));
  if (isZeroInteger(isWide))
    return;

  auto acrossWarps = [&] {
    int64_t widest = 4;
    for (Term &term : terms)
      widest = std::max(widest, getByteWidth(term.value.getType()));
    size_t batch = maxSharedBytes / (widest * countPosts(group));
    for (size_t done = 0; done < terms.size(); done += batch)
      reduceAcrossWarps(terms.drop_front(done).take_front(batch), group);
  };
  if (getConstantIntValue(isWide))
    return acrossWarps();
  SmallVector<Value> before = getValues(terms);
  auto branch =
      scf::IfOp::create(builder, TypeRange(ValueRange(before)), isWide, true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, before);
  builder.setInsertionPointToEnd(branch.thenBlock());
  acrossWarps();
  scf::YieldOp::create(builder, getValues(terms));
  setValues(terms, branch.getResults());
}

/// Whether the reduction surely has a barrier.
bool crossesWarps(AllReduceOp op) {
  std::optional<int64_t> count = getConstantIntValue(op.getCount()),
                         stride = getConstantIntValue(op.getStride());
  return count > 1 && stride && *count * *stride > warpSize;
}

void BlockReducer::lower(AllReduceOp op) {
  hasOtherBarrier = op->getParentOp() == launch ||
                    llvm::any_of(*op->getBlock(), [&](Operation &other) {
                      auto reduce = dyn_cast<AllReduceOp>(other);
                      return isa<mlir::gpu::BarrierOp>(other) ||
                             (reduce && reduce != op && crossesWarps(reduce));
                    });
  builder.setLoc(op.getLoc());
  builder.setInsertionPoint(op);
  SmallVector<Term> terms;
  for (auto [number, value] : llvm::zip(op.getCombiners(), op.getValues())) {
    Term &term = terms.emplace_back(Term{static_cast<Combiner>(number), value});
    if (op.getScan())
      term.before = arith::ConstantOp::create(
          builder, getExactIdentity(term.combiner, value.getType()));
  }
  reduce(terms,
         {getAsOpFoldResult(op.getStride()), getAsOpFoldResult(op.getCount())});
  SmallVector<Value> results;
  for (Value Term::*part : {&Term::value, &Term::before})
    for (const Term &term : terms)
      if (term.*part)
        results.push_back(term.*part);
  op->replaceAllUsesWith(results);
  op.erase();
}

} // namespace
} // namespace gpu

namespace {

struct GpuLowerReductions
    : impl::GpuLowerReductionsPassBase<GpuLowerReductions> {
  void runOnOperation() override {
    llvm::MapVector<Operation *, SmallVector<AllReduceOp>> byLaunch;
    getOperation().walk(
        [&](AllReduceOp op) { byLaunch[gpu::findLaunch(op)].push_back(op); });
    for (auto &[launch, ops] : byLaunch) {
      if (!launch || getLevelAround(ops.front()) == Level::thread) {
        ops.front().emitOpError("must be run by a block of threads");
        return signalPassFailure();
      }
      gpu::BlockReducer reducer(launch, gpu::countThreadsAround(ops.front()));
      for (AllReduceOp op : ops)
        reducer.lower(op);
    }
  }
};

} // namespace
} // namespace pw
