// The first pass finds each element's largest exponent, and stores the terms.
// The second adds them as fixed-point numbers of that scale. That takes little
// memory for each element, so it suits a table with few terms in each place.

#include "passes/GPU/Scatters/Methods.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::AddFOp;
using mlir::arith::AddIOp;
using mlir::arith::CmpIPredicate;
using mlir::arith::MulFOp;
using mlir::arith::SubIOp;

namespace pw::gpu {
namespace {

/// Of an f64.
constexpr int64_t fractionBits = 52, bias = 1023, notFinite = 2047;

/// Where a term is not finite, the first two words count the terms that pull
/// the sum to +inf and to -inf. A NaN does both.
constexpr std::array infinities{HUGE_VAL, -HUGE_VAL};

/// The words of a sum. With 2³⁰ terms each has 32 bits, so what all terms lose
/// together stays below the rounding of the largest.
int64_t countDigits(const Table &table) {
  return table.getTermType().isF32() ? 2 : 3;
}

Value isEqual(ScalarBuilder &b, Value x, int64_t y) {
  return b.compare(CmpIPredicate::eq, x, y);
}

/// The biased exponent, but at least 1; and 0 for -0, which changes no sum.
Value getExponent(ScalarBuilder &b, Value term) {
  Value bits = b.getBits(b.convert(term, b.getF64Type())),
        field = b.apply<arith::AndIOp>(
            b.apply<arith::ShRUIOp>(bits, fractionBits), notFinite);
  return b.select(isEqual(b, bits, INT64_MIN), b.word(0),
                  b.apply<arith::MaxSIOp>(field, 1));
}

Value powerOfTwo(ScalarBuilder &b, Value exponent, bool inverts = false) {
  Value biased = inverts ? b.apply<SubIOp>(b.word(bias), exponent)
                         : b.apply<AddIOp>(exponent, bias);
  return b.createOrFold<arith::BitcastOp>(
      b.getF64Type(), b.apply<arith::ShLIOp>(biased, fractionBits));
}

class ScaledSum {
public:
  ScaledSum(Site &site, const Table &table)
      : site(site), sizes(site.sizes), table(table),
        terms(table.countTerms(sizes)) {}

  void run() {
    Builder builder(site.kernel);
    exponents = site.addFilled(builder.getI32IntegerAttr(0), table.count);
    sums.resize(countDigits(table));
    for (Value &sum : sums)
      sum = site.addFilled(builder.getI64IntegerAttr(0), table.count);
    site.finish(table, [&](ScalarBuilder &b, Value old) {
      return b.convert(
          b.apply<AddFOp>(b.convert(old, b.getF64Type()), readSum(b)),
          old.getType());
    });
    FusedOp second = site.addAfter(
        site.kernel.getSizes(),
        "adds a scatter's terms as integers, once their scale is known");
    for (ScatterOp scatter : table.scatters) {
      ScalarBuilder b(scatter);
      site.scatterLike(
          b, scatter, Combiner::max,
          b.convert(getExponent(b, scatter.getValue()), b.getI32Type()),
          scatter.getAt(), exponents, table.count, table.count);
      addTerms(scatter, second);
      scatter.erase();
    }
  }

private:
  /// The bits of a term in each word, so that the sum of all terms fits.
  Value getDigitBits(ScalarBuilder &b) {
    return b.apply<SubIOp>(
        b.createOrFold<math::CountLeadingZerosOp>(b.word(terms)), 1);
  }

  /// Takes a term with at most that exponent to less than one word's range, or
  /// back. One factor alone could overflow.
  Value scale(ScalarBuilder &b, Value x, Value exponent, bool goesBack) {
    Value shift = b.apply<SubIOp>(b.apply<AddIOp>(getDigitBits(b), bias - 1),
                                  exponent),
          half = b.apply<arith::ShRSIOp>(shift, 1);
    for (Value part : {half, b.apply<SubIOp>(shift, half)})
      x = b.apply<MulFOp>(x, powerOfTwo(b, part, goesBack));
    return x;
  }

  void addTerms(ScatterOp scatter, FusedOp second) {
    auto b = ScalarBuilder::atEndOf(second);
    Shape shape = site.kernel.getSizes();
    Axes axes = toAxes(scatter.getOver()) | getAxes(scatter.getPosition());
    auto passOn = [&](Value value) -> Value {
      Value buffer =
          site.addTemporary(value.getType(), sizes.product(pick(shape, axes)));
      Linear position = getPackedPosition(shape, axes, sizes);
      OpBuilder first(scatter);
      createAccess<StoreOp>(first, b.getLoc(), position, value, buffer);
      return createAccess<LoadOp>(b, b.getLoc(), position, buffer);
    };
    Type i64 = b.getI64Type(), f64 = b.getF64Type();
    Value term = b.convert(passOn(scatter.getValue()), f64),
          at = passOn(scatter.getAt());
    Value exponent = b.convertUnsigned(
        createAccess<GatherOp>(b, b.getLoc(), scatter.getPosition(),
                               b.getI32Type(), at, exponents),
        i64);
    Value rest =
        scale(b, b.select(isEqual(b, exponent, notFinite), b.real(0), term),
              exponent, false);
    for (auto [number, sum] : llvm::enumerate(sums)) {
      Value digit = arith::FPToSIOp::create(b, i64, rest);
      rest = b.apply<MulFOp>(
          b.apply<arith::SubFOp>(rest, arith::SIToFPOp::create(b, f64, digit)),
          powerOfTwo(b, getDigitBits(b)));
      if (number < infinities.size())
        digit =
            b.select(arith::CmpFOp::create(b, arith::CmpFPredicate::UEQ, term,
                                           b.real(infinities[number])),
                     b.word(1), digit);
      site.scatterLike(b, scatter, Combiner::add, digit, at, sum, table.count,
                       table.count);
    }
  }

  Value readSum(ScalarBuilder &b) {
    auto read = [&](Value buffer) -> Value {
      return createAccess<LoadOp>(b, b.getLoc(), site.getOwnElement(), buffer);
    };
    Value exponent = b.convertUnsigned(read(exponents), b.getI64Type()),
          total = b.real(0), odd = total;
    for (size_t number : llvm::reverse(llvm::seq(sums.size()))) {
      Value digit = read(sums[number]),
            lower =
                b.apply<MulFOp>(total, powerOfTwo(b, getDigitBits(b), true));
      total = b.apply<AddFOp>(
          lower, arith::SIToFPOp::create(b, b.getF64Type(), digit));
      if (number < infinities.size())
        odd = b.apply<AddFOp>(odd, b.select(isEqual(b, digit, 0), b.real(0),
                                            b.real(infinities[number])));
    }
    total = b.select(isEqual(b, exponent, notFinite), odd,
                     scale(b, total, exponent, true));
    return b.select(isEqual(b, exponent, 0), b.real(-0.0), total);
  }

  Site &site;
  Sizes &sizes;
  const Table &table;
  Size terms;
  Value exponents;
  SmallVector<Value> sums;
};

} // namespace

AtomicWork describeScaledSum(const Table &table, Sizes &sizes) {
  // The exponent counts as a word, which is also gathered.
  int64_t words = countDigits(table) + 1;
  return {sizes.constant(words), words, words, sizeof(int64_t)};
}

void addScaled(Site &site, const Table &table) { ScaledSum(site, table).run(); }

void addInDoubles(Site &site, const Table &table) {
  Value totals =
      site.addFilled(Builder(site.kernel).getF64FloatAttr(-0.0), table.count);
  for (ScatterOp scatter : table.scatters)
    scatter.getBufferMutable().assign(totals);
  site.finish(table, [&](ScalarBuilder &b, Value old) {
    Value total =
        createAccess<LoadOp>(b, b.getLoc(), site.getOwnElement(), totals);
    return b.convert(b.apply<AddFOp>(b.convert(old, b.getF64Type()), total),
                     old.getType());
  });
}

} // namespace pw::gpu
