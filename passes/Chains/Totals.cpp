#include "passes/Chains/Totals.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

Totals::Totals(const Tiling &tiling, MatrixUnit &unit,
               ImplicitLocOpBuilder &builder)
    : tiling(tiling), unit(unit), builder(builder) {
  auto start = [&](Combiner combiner, bool isWide) -> Value {
    return arith::ConstantOp::create(
        builder, getIdentity(combiner, isWide ? builder.getF64Type()
                                              : builder.getF32Type()));
  };
  // An f32 sum keeps its error bound at any length.
  bool isRelaxed =
      llvm::all_of(tiling.dots, [](TileDotOp dot) { return dot.getRelaxed(); });
  for (TileReduceOp reduce : tiling.reductions)
    ofReductions.append(
        2, start(reduce.getCombiner(),
                 reduce.getCombiner() == Combiner::add && !isRelaxed));
  for (TileProductOp product : tiling.products)
    ofProducts.emplace_back(
        tiling.countTotals(product),
        start(Combiner::add,
              tiling.hasManyTiles && product.getFibers().size() > 1));
}

Totals::Registers Totals::gather() const {
  Registers all = ofReductions;
  for (const Registers &own : ofProducts)
    all.append(own);
  return all;
}

void Totals::scatter(ValueRange registers) {
  auto next = registers.begin();
  for (Value &total : ofReductions)
    total = *next++;
  for (Registers &own : ofProducts)
    for (Value &total : own)
      total = *next++;
}

Value Totals::convert(Value x, Type type) {
  if (x.getType() == type)
    return x;
  return type.isF64() ? builder.createOrFold<arith::ExtFOp>(type, x)
                      : arith::TruncFOp::create(builder, type, x);
}

Value Totals::getTerm(Fragments &tile, Value value, Spot spot,
                      Combiner combiner) {
  Value term = tile.get(value, spot);
  return builder.createOrFold<arith::SelectOp>(
      tile.exists(tile.across, spot.getOffsetAcross()), term,
      arith::ConstantOp::create(builder,
                                getIdentity(combiner, term.getType())));
}

Value Totals::reduceRow(Fragments &tile, TileReduceOp reduce, int row,
                        Value total) {
  Combiner combiner = reduce.getCombiner();
  auto join = [&](Value a, Value b) {
    return combiner == Combiner::add
               ? builder.createOrFold<arith::AddFOp>(a, b)
               : combine(builder, reduce.getLoc(), combiner, a, b);
  };
  auto terms = llvm::map_to_vector(
      llvm::seq(static_cast<int>(tiling.columns / 4)), [&](int across) {
        return getTerm(tile, reduce.getValue(), {row, across}, combiner);
      });
  for (size_t next = 0; next + 1 < terms.size(); next += 2)
    terms.push_back(join(terms[next], terms[next + 1]));
  if (combiner != Combiner::add) {
    tile.define(reduce.getBefore(), {row}, total);
    total = join(total, combineLanes(builder, combiner, terms.back(), 4));
    tile.define(reduce.getTotal(), {row}, total);
    return total;
  }
  if (Value factor = reduce.getFactor())
    total = arith::MulFOp::create(
        builder, total, convert(tile.get(factor, {row}), total.getType()));
  return join(total, convert(terms.back(), total.getType()));
}

Totals::Registers Totals::computeTerms(Fragments &tile) {
  Registers results = ofReductions;
  auto reduceAll = [&](bool takesSums) {
    for (auto [number, total] : llvm::enumerate(results))
      if (TileReduceOp reduce = tiling.reductions[number / 2];
          takesSums == (reduce.getCombiner() == Combiner::add))
        total = reduceRow(tile, reduce, static_cast<int>(number % 2), total);
  };
  // Point by point, so that few values and conditions are alive at once.
  for (int64_t number : llvm::seq(tiling.columns / 2))
    for (TileReduceOp reduce : tiling.reductions)
      if (reduce.getCombiner() != Combiner::add)
        tile.get(reduce.getValue(), Spot::ofRegister(number));
  reduceAll(false);
  SmallVector<Registers> fragments(tiling.products.size());
  for (int64_t number : llvm::seq(tiling.columns / 2))
    for (auto [fragment, product] : llvm::zip(fragments, tiling.products))
      fragment.push_back(getTerm(tile, product->getOperand(0),
                                 Spot::ofRegister(number), Combiner::add));
  reduceAll(true);
  for (auto [number, fragment] : llvm::enumerate(fragments)) {
    TileProductOp product = tiling.products[number];
    if (Value factor = product.getFactor())
      results.append({tile.get(factor, {0}), tile.get(factor, {1})});
    results.append(unit.pack(product, fragment));
  }
  return results;
}

void Totals::accumulate(ValueRange terms, Word stage) {
  auto take = [&](size_t count) {
    return std::exchange(terms, terms.drop_front(count)).take_front(count);
  };
  ofReductions = take(ofReductions.size());
  for (auto [number, totals] : llvm::enumerate(ofProducts)) {
    TileProductOp product = tiling.products[number];
    builder.setLoc(product.getLoc());
    if (product.getFactor()) {
      ValueRange factors = take(2);
      for (auto [place, total] : llvm::enumerate(totals))
        total = arith::MulFOp::create(
            builder, total,
            convert(factors[Spot::ofRegister(static_cast<int64_t>(place)).row],
                    total.getType()));
    }
    totals = unit.accumulate(
        product, take(product.getFibers().size() * tiling.columns / 4), stage,
        totals);
  }
}

void Totals::finish(Fragments &fragments) {
  for (auto [number, total] : llvm::enumerate(ofReductions)) {
    TileReduceOp reduce = tiling.reductions[number / 2];
    Value whole = convert(total, builder.getF32Type());
    if (reduce.getCombiner() == Combiner::add)
      whole = combineLanes(builder, Combiner::add, whole, 4);
    for (Value result : reduce.getResults())
      fragments.define(result, {static_cast<int>(number % 2)}, whole);
  }
  for (auto [product, totals] : llvm::zip(tiling.products, ofProducts))
    for (auto [number, total] : llvm::enumerate(totals))
      fragments.define(product->getResult(0),
                       Spot::ofRegister(static_cast<int64_t>(number)),
                       convert(total, builder.getF32Type()));
}

} // namespace pw::chains
