// Scatters that come down to a maximum or a minimum of integers.

#include "passes/GPU/Scatters/Methods.h"

#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::gpu {

/// As integers, the results have the floats' order. It is its own inverse.
static Value flipNegative(ScalarBuilder &b, Value bits) {
  Value sign =
      b.apply<arith::ShRSIOp>(bits, bits.getType().getIntOrFloatBitWidth() - 1);
  return b.apply<arith::XOrIOp>(bits, b.apply<arith::ShRUIOp>(sign, 1));
}

/// The last integer on each side is a NaN. The one that a combiner prefers
/// stands for every NaN, and the other for no term.
void compareBits(Site &site, const Table &table) {
  Type real = table.getTermType(),
       type = IntegerType::get(real.getContext(), real.getIntOrFloatBitWidth());
  TypedAttr none = getIdentity(table.combiner, type);
  Value keys = site.addFilled(none, table.count);
  for (ScatterOp scatter : table.scatters) {
    ScalarBuilder b(scatter);
    Value value = b.convert(scatter.getValue(), real),
          isNan =
              arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value),
          key = flipNegative(b, b.getBits(value));
    key = b.select(isNan, b.integer(~cast<IntegerAttr>(none).getInt(), type),
                   key);
    site.scatterLike(b, scatter, table.combiner, key, scatter.getAt(), keys,
                     table.count, table.count);
    scatter.erase();
  }
  site.finish(table, [&](ScalarBuilder &b, Value old) {
    Value key = createAccess<LoadOp>(b, b.getLoc(), site.getOwnElement(), keys),
          best = arith::BitcastOp::create(b, real, flipNegative(b, key)),
          both = combine(b, b.getLoc(), table.combiner, old,
                         b.convert(best, old.getType()));
    return b.select(b.compare(CmpIPredicate::eq, key, b.constant(none)), old,
                    both);
  });
}

namespace {

/// An earlier kernel finds the last point that has each key.
class LastWrites {
public:
  LastWrites(Site &site, ScatterOp scatter)
      : site(site), sizes(site.sizes), scatter(scatter), keying(scatter, sizes),
        points(sizes.product(pick(site.kernel.getSizes(), keying.axes))),
        type(IntegerType::get(scatter.getContext(),
                              getConstantIntValue(points).value_or(INT64_MAX) <=
                                      INT32_MAX
                                  ? 32
                                  : 64)) {}

  void run() {
    ScalarBuilder b(scatter);
    // If rows have no elements, the keys can exceed their limit.
    Value key = keying.writeKey(sizes);
    key = b.apply<arith::MinUIOp>(
        key, b.word(sizes.subtract(keying.limit, sizes.constant(1))));

    // An atomic costs as much as clearing this many winners.
    constexpr int64_t clearedPerAtomic = 16;
    if (getConstantIntValue(keying.limit).value_or(INT64_MAX) /
            clearedPerAtomic <=
        getConstantIntValue(points).value_or(0)) {
      winners = site.addFilled(b.getIntegerAttr(type, -1), keying.limit);
    } else {
      winners = site.addTemporary(type, keying.limit);
      offer(key, Combiner::min, "clears the winners that a scatter needs");
    }
    offer(key, Combiner::max, "finds the last write to each place");

    Linear origin = getPackedPosition(site.kernel.getSizes(), 0, sizes);
    Value winner =
        createAccess<GatherOp>(b, b.getLoc(), origin, type, key, winners);
    scatterExclusively(b, Combiner::set, scatter.getValue(), scatter.getAt(),
                       b.compare(CmpIPredicate::eq, winner,
                                 getPoint(b, site.kernel, keying.axes)),
                       scatter.getBuffer(), scatter.getCount(),
                       toAxes(scatter.getOver()), scatter.getPosition());
    scatter.erase();
  }

private:
  Value getPoint(ScalarBuilder &b, FusedOp kernel, Axes axes) {
    return b.convert(
        createAccess<IndexOp>(
            b, b.getLoc(), getPackedPosition(kernel.getSizes(), axes, sizes)),
        type);
  }

  void offer(Value key, Combiner combiner, StringRef job) {
    auto [kernel, at, axes] = site.repeatBefore(key, keying.axes, job);
    auto b = ScalarBuilder::atEndOf(kernel);
    auto [known, terms] =
        packLinear(getPackedPosition(kernel.getSizes(), 0, sizes));
    Value offered = combiner == Combiner::min ? b.integer(-1, type)
                                              : getPoint(b, kernel, axes);
    site.adviseAtomics(ScatterOp::create(b, combiner, offered, at, winners,
                                         sizes.value(keying.limit),
                                         toList(axes), terms, known),
                       keying.limit);
  }

  Site &site;
  Sizes &sizes;
  ScatterOp scatter;
  Keying keying;
  Size points;
  Type type;
  Value winners;
};

} // namespace

void setLast(Site &site, const Table &table) {
  site.fillWithStart(table);
  // Each one's kernel lands right behind the site's, so the last goes first.
  for (ScatterOp scatter : llvm::reverse(table.scatters)) {
    Site own(site.isolate(scatter), site.sizes);
    LastWrites(own, scatter).run();
  }
}

} // namespace pw::gpu
