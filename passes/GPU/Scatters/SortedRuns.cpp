// The points are sorted by their keys, stably, and the order is cut into
// *pieces* of a few points. A new kernel has a point for each piece and element
// of a row, and a copy of the old body for each point of the piece. It computes
// the terms there, combines each run of equal keys, and writes the total where
// the run ends.
//
// A run that goes on into the next piece leaves its total so far as the piece's
// *edge*. The next level takes those edges as its terms, until one piece has
// them all. With pieces of 4:
//
//   keys    1 1 2 2 | 2 2 2 2 | 2 3 5 5
//   writes    1               | 2 3   5
//   edges         2 |       2 |       -     which the next level adds to row 2

#include "passes/GPU/Scatters/Methods.h"

#include "dialects/kernel/GpuOps.h"
#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Order.h"
#include "dialects/kernel/Schedule.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Kernels.h"
#include "passes/Lowering/Partials.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::AddIOp;
using mlir::arith::AndIOp;
using mlir::arith::CmpIPredicate;
using mlir::arith::MulIOp;

namespace pw::gpu {
namespace {

/// The points of a piece, and the edges of a piece at each later level. All are
/// in a thread's registers at once.
constexpr int64_t piecePoints = 8, edgeBits = 4, pieceEdges = 1 << edgeBits;
constexpr int64_t maxLevels = 7;
static_assert(piecePoints < Sorts::spareKeys &&
              piecePoints << (edgeBits * maxLevels) >= SortOp::maxCount &&
              piecePoints + maxLevels * pieceEdges <= maxSumTerms);
/// The most that one copy of a whole kernel's body may cost.
constexpr int64_t maxCopiedCost = 250;

/// It changes no value, but shows later passes how far an index can reach.
Value showLimit(ScalarBuilder &b, Value x, Size limit) {
  std::optional<int64_t> known = getConstantIntValue(limit);
  return known ? b.apply<arith::MinUIOp>(x, *known) : x;
}

/// Writes copies of a kernel's ops for the points of a piece.
class PieceWriter {
public:
  /// `points` number the points of `axes`. The new kernel has the pieces as its
  /// first axis, and then the other axes of `source`.
  PieceWriter(FusedOp source, Axes axes, ScalarBuilder &b, Sizes &sizes,
              ArrayRef<Value> points, ArrayRef<Value> exist)
      : b(b), sizes(sizes), shape(source.getSizes()), axes(axes),
        rest(firstAxes(source.getRank()) & ~axes), variation(source),
        exist(exist), mappings(points.size()) {
    SmallVector<int64_t> list = toList(axes);
    for (Value point : points) {
      Values &own = coordinates.emplace_back(shape.size());
      for (int64_t axis : llvm::reverse(list)) {
        Value position = point;
        if (axis != list.front()) {
          Value length =
              b.convert(b.word(sizes.max(shape[axis], sizes.constant(1))),
                        b.getI32Type());
          position = b.apply<arith::RemUIOp>(point, length);
          point = b.apply<arith::DivUIOp>(point, length);
        }
        own[axis] = b.convert(
            list.size() > 1 ? showLimit(b, position, shape[axis]) : position,
            b.getI64Type());
      }
    }
  }

  void define(Value value, ArrayRef<Value> copies) {
    for (auto [mapping, copy] : llvm::zip(mappings, copies))
      mapping.map(value, copy);
  }
  Values get(Value value) const {
    return llvm::map_to_vector(mappings, [&](const IRMapping &mapping) {
      return mapping.lookupOrDefault(value);
    });
  }
  Linear getRestPosition(const Linear &position) const {
    Shape strides = pick(position.strides, rest);
    strides.insert(strides.begin(), sizes.constant(0));
    return {position.offset, strides};
  }

  /// All copies of an op are side by side, so that their loads overlap.
  void write(Operation *op) {
    if (auto reduce = dyn_cast<ReduceOp>(op);
        reduce && (toAxes(reduce.getOver()) & axes))
      return reduceOverPoints(reduce);
    for (size_t copy : llvm::seq(mappings.size())) {
      if (copy && !(variation.of(op) & axes))
        mappings[copy].map(
            op->getResults(),
            llvm::map_to_vector(op->getResults(),
                                [&](Value result) { return get(result)[0]; }));
      else
        writeCopy(op, copy);
    }
  }

private:
  SmallVector<int64_t> renumber(ArrayRef<int64_t> old) const {
    SmallVector<int64_t> list;
    if (toAxes(old) & axes)
      list.push_back(0);
    for (auto [number, axis] : llvm::enumerate(toList(rest)))
      if (llvm::is_contained(old, axis))
        list.push_back(static_cast<int64_t>(number) + 1);
    return list;
  }

  void reduceOverPoints(ReduceOp reduce) {
    Combiner combiner = reduce.getCombiner();
    Value none = b.constant(getIdentity(combiner, reduce.getType()));
    Values terms = get(reduce.getValue());
    for (auto [term, exists] : llvm::zip(terms, exist))
      term = b.select(exists, term, none);
    for (size_t half = terms.size() / 2; half; half /= 2)
      for (size_t i : llvm::seq(half))
        terms[i] = combine(b, b.getLoc(), combiner, terms[i], terms[half + i]);
    mappings.front().map(reduce.getResult(),
                         ReduceOp::create(b, combiner, terms.front(),
                                          renumber(reduce.getOver()),
                                          renumber(reduce.getPer())));
  }

  /// The elements that a store's buffer has at least.
  Size getReach(const Linear &position) {
    Size reach = sizes.add(position.offset, sizes.constant(1));
    for (auto [size, stride] : llvm::zip(shape, position.strides))
      if (getConstantIntValue(stride).value_or(1) > 0)
        reach = sizes.add(reach, sizes.multiply(size, stride));
    return reach;
  }

  void writeCopy(Operation *op, size_t copy) {
    IRMapping &mapping = mappings[copy];
    auto access = dyn_cast<AccessOpInterface>(op);
    if (!access) {
      if (auto reduce = dyn_cast<ReduceOp>(b.clone(*op, mapping))) {
        reduce.setOver(renumber(reduce.getOver()));
        reduce.setPer(renumber(reduce.getPer()));
      }
      return;
    }
    Linear old = access.getPosition(), position = getRestPosition(old);
    if (!(getAxes(old) & axes))
      return cast<AccessOpInterface>(b.clone(*op, mapping))
          .setPosition(position);
    Value at = b.word(0);
    for (int64_t axis : toList(getAxes(old) & axes))
      at = b.apply<AddIOp>(
          b.apply<MulIOp>(coordinates[copy][axis], b.word(old.strides[axis])),
          at);
    if (auto store = dyn_cast<StoreOp>(op))
      return scatterExclusively(
          b, Combiner::set, mapping.lookupOrDefault(store.getValue()), at,
          exist[copy], store.getBuffer(), sizes.value(getReach(old)),
          axisBit(0), position);
    if (auto gather = dyn_cast<GatherOp>(op))
      at = b.apply<AddIOp>(at, mapping.lookupOrDefault(gather.getAt()));
    Value result = op->getResult(0);
    mapping.map(result, isa<IndexOp>(op)
                            ? b.apply<AddIOp>(at, createAccess<IndexOp>(
                                                      b, b.getLoc(), position))
                            : createAccess<GatherOp>(b, op->getLoc(), position,
                                                     result.getType(), at,
                                                     getBuffer(access)));
  }

  ScalarBuilder &b;
  Sizes &sizes;
  Shape shape;
  Axes axes, rest;
  Variation variation;
  ArrayRef<Value> exist;
  SmallVector<IRMapping> mappings;
  SmallVector<Values> coordinates;
};

class RunCombiner {
public:
  /// `start` is what the rows hold, if that is known.
  RunCombiner(Site &site, ScatterOp scatter, TypedAttr start, Sorts &sorts)
      : site(site), sizes(site.sizes), scatter(scatter), start(start),
        keying(scatter, sizes), key(keying.writeKey(sizes)),
        points(sizes.product(pick(site.kernel.getSizes(), keying.axes))),
        row(pick(site.kernel.getSizes(), keying.row)),
        width(sizes.product(row)),
        sorted(sorts.get(site, {site.kernel, key, keying.axes}, keying.limit)),
        pieces(sizes.ceilDivide(points, sizes.constant(piecePoints))),
        // The levels take turns with two parts, of which the first is longer.
        secondPart(sizes.roundUp(
            sizes.max(sizes.multiply(pieces, width), sizes.constant(1)),
            PW_ALIGNMENT)) {}

  void run() {
    Size fewer = sizes.ceilDivide(pieces, sizes.constant(pieceEdges));
    edges =
        site.addTemporary(scatter.getValue().getType(),
                          sizes.add(secondPart, sizes.multiply(fewer, width)));
    FusedOp first = site.addAfter(getShape(pieces), "takes its points in the "
                                                    "order of a sorted index");
    first->setLoc(site.kernel.getLoc());
    writeFirstLevel(first);
    Site last(first, sizes);
    if (std::optional<int64_t> known = getConstantIntValue(pieces))
      unrollLevels(last, *known);
    else
      loopOverLevels(last);
    site.getAnchor()->erase();
  }

private:
  static constexpr StringLiteral joinJob =
      "joins the runs that several threads had parts of";

  Shape getShape(Size count) const {
    Shape shape = row;
    shape.insert(shape.begin(), count);
    return shape;
  }

  /// Element `offset` of each piece of `length`, the same all along the row.
  Linear alongPieces(int64_t offset, int64_t length) const {
    Shape strides(row.size() + 1, sizes.constant(0));
    strides.front() = sizes.constant(length);
    return {sizes.constant(offset), strides};
  }
  Value getPosition(ScalarBuilder &b, int64_t offset, int64_t length) const {
    return b.apply<AddIOp>(
        createAccess<IndexOp>(b, b.getLoc(), alongPieces(0, length)), offset);
  }
  Linear locateEdge(Size part) {
    return {part, sizes.strides(getShape(pieces))};
  }

  void writeFirstLevel(FusedOp kernel) {
    auto b = ScalarBuilder::atEndOf(kernel);
    Type i32 = b.getI32Type();
    bool isWhole =
        !sizes.divideExactly(points, sizes.constant(piecePoints)).isNull();
    Values exist, keys, origins, knownKeys;
    for (int64_t i = 0; i <= piecePoints; ++i) {
      auto read = [&](Value buffer) -> Value {
        return createAccess<LoadOp>(b, b.getLoc(), alongPieces(i, piecePoints),
                                    buffer);
      };
      Value exists =
          i < (isWhole ? piecePoints : 1)
              ? b.constant(b.getBoolAttr(true))
              : b.compare(CmpIPredicate::slt, getPosition(b, i, piecePoints),
                          b.word(points));
      keys.push_back(b.select(exists, read(sorted.keys), b.integer(-1, i32)));
      if (i == piecePoints)
        break;
      // A copy past the end computes the first point again, and drops it.
      Value origin = showLimit(b, read(sorted.order), points),
            known = b.convert(showLimit(b, keys.back(), keying.limit),
                              b.getI64Type());
      exist.push_back(exists);
      origins.push_back(i ? b.select(exists, origin, origins.front()) : origin);
      knownKeys.push_back(i ? b.select(exists, known, knownKeys.front())
                            : known);
    }

    FusedOp source = site.kernel;
    PieceWriter writer(source, keying.axes, b, sizes, origins, exist);
    writer.define(key, knownKeys);
    Values roots{scatter.getValue()};
    for (StoreOp store : source.getOps<StoreOp>())
      roots.push_back(store.getValue());
    for (Operation *op :
         listCone(source, roots, [&](Value value) { return value == key; }))
      writer.write(op);
    for (StoreOp store : source.getOps<StoreOp>())
      writer.write(store);
    position = writer.getRestPosition(scatter.getPosition());
    combineRuns(kernel, keys, writer.get(scatter.getValue()), start,
                sizes.constant(0));
  }

  /// A run ends where the next key differs, and the key -1 is never written.
  /// `keys` may have the first key of the next piece too.
  void combineRuns(FusedOp kernel, ArrayRef<Value> keys, ArrayRef<Value> terms,
                   TypedAttr known, Size edgePart) {
    auto b = ScalarBuilder::atEndOf(kernel);
    Combiner combiner = scatter.getCombiner();
    Value total, ends;
    for (auto [i, term] : llvm::enumerate(terms)) {
      total = total ? b.select(ends, term,
                               combine(b, b.getLoc(), combiner, total, term))
                    : term;
      if (i + 1 == keys.size())
        break;
      ends = b.compare(CmpIPredicate::ne, keys[i], keys[i + 1]);
      Value value = total;
      if (known)
        value = combine(b, b.getLoc(), combiner, b.constant(known),
                        b.convert(total, known.getType()));
      Value at = b.apply<MulIOp>(b.convert(keys[i], b.getI64Type()),
                                 b.word(keying.granule));
      scatterExclusively(
          b, known ? Combiner::set : combiner, value, at,
          b.apply<AndIOp>(ends, b.compare(CmpIPredicate::sge, keys[i], 0)),
          scatter.getBuffer(), scatter.getCount(), axisBit(0), position);
    }
    createAccess<StoreOp>(b, b.getLoc(), locateEdge(edgePart), total, edges);
    eraseDeadOps(*kernel.getBody());
    // The copies keep enough loads in flight.
    if (row.empty())
      setSchedule(kernel, {.lanes = 1, .vectors = 1});
  }

  /// Each of the edges at `from` stands for `span` points. Its run goes on if
  /// the last of those has the same key as the next point.
  void writeLaterLevel(FusedOp kernel, Size span, Size from, Size to) {
    auto b = ScalarBuilder::atEndOf(kernel);
    Type i32 = b.getI32Type(), term = scatter.getValue().getType();
    Linear edge = locateEdge(from);
    edge.strides.front() = sizes.constant(0);
    Values keys, terms;
    for (int64_t i : llvm::seq(pieceEdges)) {
      Value number = getPosition(b, i, pieceEdges),
            next = b.apply<MulIOp>(b.apply<AddIOp>(number, 1), b.word(span)),
            hasNext = b.compare(CmpIPredicate::slt, next, b.word(points));
      next = b.select(hasNext, next, b.word(1));
      auto read = [&](Value at) -> Value {
        return createAccess<GatherOp>(b, b.getLoc(), alongPieces(0, 0), i32, at,
                                      sorted.keys);
      };
      Value own = read(b.apply<arith::SubIOp>(next, 1)),
            goesOn = b.apply<AndIOp>(
                hasNext, b.compare(CmpIPredicate::eq, own, read(next)));
      keys.push_back(b.select(goesOn, own, b.integer(-1, i32)));
      terms.push_back(createAccess<GatherOp>(
          b, b.getLoc(), edge, term,
          b.apply<MulIOp>(b.select(hasNext, number, b.word(0)), b.word(width)),
          edges));
    }
    combineRuns(kernel, keys, terms, nullptr, to);
    // With whole vectors of so many edges and old rows, one block would be
    // resident.
    constexpr int64_t bytesPerEdge = 8;
    if (!row.empty())
      setSchedule(kernel,
                  {.lanes = bytesPerEdge / getByteWidth(term), .vectors = 1});
  }

  void unrollLevels(Site &last, int64_t count) {
    Size from = sizes.constant(0), to = secondPart;
    for (int64_t span = piecePoints; count > 1; span *= pieceEdges) {
      count = llvm::divideCeilSigned(count, pieceEdges);
      last.kernel = last.addAfter(getShape(sizes.constant(count)), joinJob);
      writeLaterLevel(last.kernel, sizes.constant(span), from, to);
      std::swap(from, to);
    }
  }

  void loopOverLevels(Site &last) {
    Size zero = sizes.constant(0), one = sizes.constant(1), levels = zero;
    for (int64_t level : llvm::seq(maxLevels))
      levels = sizes.select(
          sizes.compare(CmpIPredicate::sgt, pieces,
                        sizes.constant(int64_t{1} << (edgeBits * level))),
          sizes.constant(level + 1), levels);
    if (Value condition = last.getCondition())
      levels = sizes.select(condition, levels, zero);
    ScalarBuilder b(last.getAnchor());
    b.setInsertionPointAfter(last.getAnchor());
    auto loop = LoopOp::create(b, TypeRange(), sizes.value(levels),
                               ValueRange(), ArrayRef<int64_t>());
    setLevel(loop, Level::device);
    addNote(loop, "runs on the host, with a step for each level of a sum");
    b.setInsertionPointToEnd(loop.getBody());
    Operation *end = NextOp::create(b, ValueRange());
    b.setInsertionPoint(end);
    Size merged = b.apply<arith::ShLIOp>(
        b.index(1), b.apply<MulIOp>(loop.getStep(), edgeBits));
    Size edgeCount = sizes.add(
             sizes.divide(sizes.subtract(sizes.max(pieces, one), one), merged),
             one),
         from = sizes.multiply(sizes.modulo(loop.getStep(), sizes.constant(2)),
                               secondPart);
    auto kernel = FusedOp::create(
        b, getShape(sizes.ceilDivide(edgeCount, sizes.constant(pieceEdges))));
    addNote(kernel, "separate because it " + joinJob);
    writeLaterLevel(kernel, sizes.multiply(merged, sizes.constant(piecePoints)),
                    from, sizes.subtract(secondPart, from));
  }

  Site &site;
  Sizes &sizes;
  ScatterOp scatter;
  TypedAttr start;
  Keying keying;
  Value key;
  Size points;
  Shape row;
  Size width;
  Sorts::Sorted sorted;
  Size pieces, secondPart;
  Value edges;
  /// Of the scatter, in the new kernels.
  Linear position;
};

} // namespace

bool canReorderKernel(ScatterOp scatter, Sizes &sizes) {
  auto kernel = cast<FusedOp>(scatter->getParentOp());
  Keying keying(scatter, sizes);
  Axes axes = keying.axes;
  Variation variation(kernel);
  Order order(kernel);
  // Short rows that are stored out of order would waste most of each sector.
  constexpr int64_t minRowElements = 8;
  if ((axes | keying.row) != firstAxes(kernel.getRank()) ||
      (order.getRow() & axes) || getCostPerPoint(kernel) > maxCopiedCost ||
      getVolume(pick(kernel.getSizes(), keying.row)).value_or(minRowElements) <
          minRowElements ||
      !llvm::all_of(listCone(kernel, scatter.getAt()), canRepeat))
    return false;
  auto isAllOrNone = [&](Axes set) {
    return !(set & axes) || (set & axes) == axes;
  };
  return llvm::all_of(*kernel.getBody(), [&](Operation &op) {
    if (auto other = dyn_cast<ScatterOp>(op))
      return other == scatter ||
             !(getDistinctAxes(other, variation) & keying.row);
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return isAllOrNone(toAxes(reduce.getOver())) &&
             isAllOrNone(toAxes(reduce.getPer()));
    if (auto store = dyn_cast<StoreOp>(op)) {
      // A reduction that becomes a scatter's value must be over the row.
      auto reduce = store.getValue().getDefiningOp<ReduceOp>();
      Axes own = getAxes(store.getPosition());
      return !(own & axes) || own == (axes | keying.row)
                 ? !reduce || !(own & axes) || order.isConsumed(reduce)
                 : own == axes &&
                       (!order.getRow() || order.getRow() == keying.row) &&
                       (!reduce || toAxes(reduce.getOver()) == keying.row);
    }
    return canRepeat(&op);
  });
}

void combineSortedRuns(Site &site, const Table &table, Sorts &sorts) {
  if (!leaveUnfilled(site, table))
    site.fillWithStart(table);
  // Each one's kernels land right behind the site's, so the last goes first.
  for (ScatterOp scatter : llvm::reverse(table.scatters)) {
    bool isFirst = scatter == table.scatters.front(),
         takesAll = llvm::hasSingleElement(site.kernel.getOps<ScatterOp>()) &&
                    canReorderKernel(scatter, site.sizes);
    Site own(takesAll ? site.kernel : site.isolate(scatter), site.sizes);
    RunCombiner(own, scatter, isFirst ? table.start : nullptr, sorts).run();
  }
}

} // namespace pw::gpu
