// Threads reach an element in any order. Integers do not mind that, so each
// scatter whose result would is done on integers, in tables of its own. A last
// kernel then combines those with the real table.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpFPredicate;
using mlir::arith::CmpIPredicate;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITSCATTERSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// Of an f64.
constexpr int64_t fractionBits = 52, bias = 1023, notFinite = 2047;
/// The words of a sum. With 2³⁰ terms each has 32 bits, so what all terms lose
/// together stays below the rounding of the largest.
constexpr int64_t singleDigits = 2, doubleDigits = 3;

/// A kernel's value that a later kernel reads.
struct Kept {
  Value buffer;
  Linear position;
};

class ScatterSplitter {
public:
  ScatterSplitter(ScatterOp scatter, Sizes &sizes)
      : scatter(scatter), fused(cast<FusedOp>(scatter->getParentOp())),
        last(fused), sizes(sizes), shape(fused.getSizes()),
        count(getAsOpFoldResult(scatter.getCount())),
        over(toAxes(scatter.getOver())),
        axes(over | getAxes(scatter.getPosition())),
        builder(scatter.getLoc(), scatter), i64(builder.getI64Type()),
        f64(builder.getF64Type()),
        element(getElementTypeOrSelf(scatter.getBuffer())) {}

  void run() {
    if (scatter.getCombiner() == Combiner::set)
      setLast();
    else if (scatter.getCombiner() == Combiner::add)
      addInFixedPoint();
    else
      compareBits();
    scatter.erase();
  }

private:
  Value integer(int64_t value, Type type = {}) {
    return arith::ConstantOp::create(
        builder, builder.getIntegerAttr(type ? type : i64, value));
  }
  Value real(double value) {
    return arith::ConstantOp::create(builder, builder.getF64FloatAttr(value));
  }
  template <typename Op>
  Value apply(auto... operands) {
    return builder.createOrFold<Op>(operands...);
  }
  Value select(Value condition, Value a, Value b) {
    return apply<arith::SelectOp>(condition, a, b);
  }
  Value isEqual(Value a, int64_t b) {
    return apply<arith::CmpIOp>(CmpIPredicate::eq, a, integer(b));
  }
  Value convert(Value x, Type to) {
    if (x.getType() == to)
      return x;
    return to.isF64() ? apply<arith::ExtFOp>(to, x)
                      : apply<arith::TruncFOp>(to, x);
  }

  //===--------------------------------------------------------------------===//
  // Tables and kernels
  //===--------------------------------------------------------------------===//

  Linear getOwnElement() { return {sizes.constant(0), {sizes.constant(1)}}; }
  Value load(Value buffer, const Linear &position) {
    return createAccess<LoadOp>(builder, builder.getLoc(), position, buffer);
  }
  void store(Value value, Value buffer, const Linear &position) {
    createAccess<StoreOp>(builder, builder.getLoc(), position, value, buffer);
  }

  /// An integer for each element of the table, set before the kernel.
  Value addTable(Type type, int64_t first) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(fused);
    if (!clear) {
      clear = FusedOp::create(builder, count);
      addNote(clear, "separate because it clears a scatter's integers");
    }
    Value table = gpu::allocateFor(clear, type, count, sizes);
    builder.setInsertionPointToEnd(clear.getBody());
    store(integer(first, type), table, getOwnElement());
    return table;
  }

  void scatterInto(Value table, Combiner combiner, Value value, Value at) {
    auto [known, terms] = packLinear(scatter.getPosition());
    ScatterOp::create(builder, combiner, value, at, table, scatter.getCount(),
                      toList(over), terms, known);
  }

  /// The buffer is never empty, so that its first element can be read.
  Kept keep(Value value) {
    Size length =
        sizes.max(sizes.product(pick(shape, axes)), sizes.constant(1));
    Kept kept{gpu::allocateFor(fused, value.getType(), length, sizes),
              getPackedPosition(shape, axes, sizes)};
    store(value, kept.buffer, kept.position);
    return kept;
  }

  void startKernel(ArrayRef<Size> points, StringRef reason) {
    builder.setInsertionPointAfter(last);
    last = FusedOp::create(builder, points);
    addNote(last, "separate because it " + reason);
    builder.setInsertionPointToEnd(last.getBody());
  }

  void update(function_ref<Value(Value)> getNew) {
    startKernel(count, "combines a scatter's integers with its table");
    Value old = load(scatter.getBuffer(), getOwnElement());
    store(getNew(old), scatter.getBuffer(), getOwnElement());
  }

  //===--------------------------------------------------------------------===//
  // set, max and min
  //===--------------------------------------------------------------------===//

  void setLast() {
    Value winners = addTable(i64, -1);
    Kept values = keep(scatter.getValue());
    scatterInto(
        winners, Combiner::max,
        createAccess<IndexOp>(builder, builder.getLoc(), values.position),
        scatter.getAt());
    update([&](Value old) {
      Value winner = load(winners, getOwnElement());
      Size zero = sizes.constant(0);
      Value value = createAccess<GatherOp>(
          builder, builder.getLoc(), {zero, {zero}}, element,
          apply<arith::MaxSIOp>(winner, integer(0)), values.buffer);
      return select(isEqual(winner, -1), old, value);
    });
  }

  /// As integers, the results have the floats' order. It is its own inverse.
  Value flipNegative(Value bits) {
    Type type = bits.getType();
    unsigned width = type.getIntOrFloatBitWidth();
    Value sign = apply<arith::ShRSIOp>(bits, integer(width - 1, type));
    return apply<arith::XOrIOp>(bits,
                                apply<arith::ShRUIOp>(sign, integer(1, type)));
  }

  /// The last integer on each side is a NaN. The one that a combiner prefers
  /// stands for every NaN, and the other for no term.
  void compareBits() {
    Combiner combiner = scatter.getCombiner();
    Value value = scatter.getValue();
    Type type = builder.getIntegerType(value.getType().getIntOrFloatBitWidth());
    int64_t none = cast<IntegerAttr>(getIdentity(combiner, type)).getInt();
    Value keys = addTable(type, none);
    scatterInto(keys, combiner,
                select(apply<arith::CmpFOp>(CmpFPredicate::UNO, value, value),
                       integer(~none, type),
                       flipNegative(apply<arith::BitcastOp>(type, value))),
                scatter.getAt());
    update([&](Value old) {
      Value key = load(keys, getOwnElement()),
            best = apply<arith::BitcastOp>(value.getType(), flipNegative(key));
      return select(
          apply<arith::CmpIOp>(CmpIPredicate::eq, key, integer(none, type)),
          old,
          combine(builder, builder.getLoc(), combiner, old,
                  convert(best, element)));
    });
  }

  //===--------------------------------------------------------------------===//
  // Sums of floats
  //===--------------------------------------------------------------------===//

  /// The biased exponent, but at least 1; and 0 for -0, which changes no sum.
  Value getExponent(Value term) {
    Value bits = apply<arith::BitcastOp>(i64, term),
          field = apply<arith::AndIOp>(
              apply<arith::ShRUIOp>(bits, integer(fractionBits)),
              integer(notFinite));
    return select(isEqual(bits, INT64_MIN), integer(0),
                  apply<arith::MaxSIOp>(field, integer(1)));
  }

  Value powerOfTwo(Value exponent, bool inverts = false) {
    Value biased = inverts ? apply<arith::SubIOp>(integer(bias), exponent)
                           : apply<arith::AddIOp>(integer(bias), exponent);
    return apply<arith::BitcastOp>(
        f64, apply<arith::ShLIOp>(biased, integer(fractionBits)));
  }

  /// The bits of a term in each word, so that the sum of all terms fits.
  Value getDigitBits() {
    Size terms = sizes.product(pick(shape, over));
    Value spare = apply<math::CountLeadingZerosOp>(
        apply<arith::IndexCastOp>(i64, sizes.value(terms)));
    return apply<arith::SubIOp>(spare, integer(1));
  }

  /// Takes a term with at most that exponent to less than one word's range, or
  /// back. One factor alone could overflow.
  Value scale(Value x, Value exponent, bool goesBack) {
    Value shift = apply<arith::SubIOp>(
              apply<arith::AddIOp>(getDigitBits(), integer(bias - 1)),
              exponent),
          half = apply<arith::ShRSIOp>(shift, integer(1));
    for (Value part : {half, apply<arith::SubIOp>(shift, half)})
      x = apply<arith::MulFOp>(x, powerOfTwo(part, goesBack));
    return x;
  }

  /// Where a term is not finite, the first two words count the terms that pull
  /// the sum to +inf and to -inf. A NaN does both.
  static constexpr std::array infinities{HUGE_VAL, -HUGE_VAL};

  void addInFixedPoint() {
    Type i32 = builder.getI32Type();
    Value value = scatter.getValue(), exponents = addTable(i32, 0);
    SmallVector<Value> sums(value.getType().isF32() ? singleDigits
                                                    : doubleDigits);
    for (Value &sum : sums)
      sum = addTable(i64, 0);
    Kept values = keep(value), places = keep(scatter.getAt());
    scatterInto(exponents, Combiner::max,
                apply<arith::TruncIOp>(i32, getExponent(convert(value, f64))),
                scatter.getAt());

    startKernel(
        shape, "adds a scatter's terms as integers, once their scale is known");
    Value term = convert(load(values.buffer, values.position), f64),
          at = load(places.buffer, places.position);
    Value exponent = apply<arith::ExtUIOp>(
        i64, createAccess<GatherOp>(builder, builder.getLoc(),
                                    scatter.getPosition(), i32, at, exponents)
                 .getResult());
    Value isOdd = isEqual(exponent, notFinite),
          rest = scale(select(isOdd, real(0), term), exponent, false);
    for (auto [number, sum] : llvm::enumerate(sums)) {
      Value digit = apply<arith::FPToSIOp>(i64, rest);
      rest = apply<arith::MulFOp>(
          apply<arith::SubFOp>(rest, apply<arith::SIToFPOp>(f64, digit)),
          powerOfTwo(getDigitBits()));
      if (number < infinities.size())
        digit = select(apply<arith::CmpFOp>(CmpFPredicate::UEQ, term,
                                            real(infinities[number])),
                       integer(1), digit);
      scatterInto(sum, Combiner::add, digit, at);
    }
    update([&](Value old) {
      return convert(
          apply<arith::AddFOp>(convert(old, f64), readSum(exponents, sums)),
          element);
    });
  }

  Value readSum(Value exponents, ArrayRef<Value> sums) {
    Value exponent =
              apply<arith::ExtUIOp>(i64, load(exponents, getOwnElement())),
          total = real(0), odd = total;
    for (size_t number : llvm::reverse(llvm::seq(sums.size()))) {
      Value digit = load(sums[number], getOwnElement());
      total = apply<arith::AddFOp>(
          apply<arith::MulFOp>(total, powerOfTwo(getDigitBits(), true)),
          apply<arith::SIToFPOp>(f64, digit));
      if (number < infinities.size())
        odd = apply<arith::AddFOp>(
            odd, select(isEqual(digit, 0), real(0), real(infinities[number])));
    }
    total =
        select(isEqual(exponent, notFinite), odd, scale(total, exponent, true));
    return select(isEqual(exponent, 0), real(-0.0), total);
  }

  ScatterOp scatter;
  FusedOp fused, clear, last;
  Sizes &sizes;
  Shape shape;
  Size count;
  Axes over, axes;
  ImplicitLocOpBuilder builder;
  Type i64, f64, element;
};

struct GpuSplitScatters : impl::GpuSplitScattersPassBase<GpuSplitScatters> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getWholeKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      // Each one's kernels land right behind this one, so the last goes first.
      auto scatters = llvm::filter_to_vector(fused.getOps<ScatterOp>(),
                                             gpu::dependsOnOrder);
      for (ScatterOp scatter : llvm::reverse(scatters)) {
        if (scatter.getCombiner() == Combiner::mul) {
          scatter.emitOpError("cannot multiply on a GPU");
          return signalPassFailure();
        }
        ScatterSplitter(scatter, sizes).run();
      }
    }
  }
};

} // namespace
} // namespace pw
