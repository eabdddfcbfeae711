// Each element has a 64-bit word for every 16 or 32 exponents. A term is an
// integer in the unit of its word, so the words hold the sum exactly, in
// whatever order the terms come. In f32, 1.5 · 2⁻¹⁰ has the exponent field 117,
// and goes to word (117 - 1) / 16 = 7 as 0xC00000 << (117 - 1) % 16.
//
// The words lie plane by plane, since a table's terms use only a few planes.
// Where more terms could meet than a word has room for, each part of them gets
// a copy of the planes.

#include "passes/GPU/Scatters/Methods.h"

#include "dialects/kernel/Schedule.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::AddIOp;
using mlir::arith::AndIOp;
using mlir::arith::CmpIPredicate;
using mlir::arith::MulIOp;
using mlir::arith::ShLIOp;
using mlir::arith::ShRUIOp;

namespace pw::gpu {
namespace {

struct Format {
  /// The planes with digits, those that one term reaches, and those that a
  /// table's terms usually reach.
  int64_t planes, digits, busyPlanes;
  /// Plane p has the unit 2^(p · planeBits + leastExponent).
  int64_t planeBits, leastExponent;
  /// A word has room for 2^termBits digits.
  int64_t termBits;
  int64_t fractionBits = 0;
};

/// A digit has up to 24 + 15 bits in f32, 32 in f64, and 20 in a count.
constexpr Format singles{16, 1, 2, 16, -149, 24, 23},
    doubles{66, 3, 4, 32, -1074, 31, 52}, counts{1, 1, 1, 0, 0, 43};
constexpr double maxCount = 1 << 20;

/// The word for terms that are not finite counts those that pull the sum to
/// +inf in its lower half, and to -inf in its upper half. A NaN does both.
constexpr int64_t pullsUp = 1, pullsDown = int64_t{1} << 32;

/// Whether the term is always a small whole number, as in a histogram.
bool isCount(Value term, int depth = 4) {
  if (APFloat known(0.0); matchPattern(term, m_ConstantFloat(&known)))
    return known.isInteger() && std::abs(known.convertToDouble()) <= maxCount;
  if (auto select = term.getDefiningOp<arith::SelectOp>())
    return depth && isCount(select.getTrueValue(), depth - 1) &&
           isCount(select.getFalseValue(), depth - 1);
  auto flag = term.getDefiningOp<arith::UIToFPOp>();
  return flag && flag.getIn().getType().isInteger(1);
}

/// Where a table's words lie.
struct Planes {
  Planes(const Table &table, Sizes &sizes)
      : format(llvm::all_of(table.scatters,
                            [](ScatterOp op) { return isCount(op.getValue()); })
                   ? counts
               : table.getTermType().isF32() ? singles
                                             : doubles),
        count(format.planes) {
    if (format.fractionBits)
      notFinite = count++;
    if (!table.start || cast<FloatAttr>(table.start).getValue().isNegZero())
      touched = count++;
    copyBits = format.termBits - llvm::Log2_64_Ceil(table.scatters.size());
    copies = sizes.constant(1);
    for (ScatterOp scatter : table.scatters) {
      Shape over = pick(cast<FusedOp>(scatter->getParentOp()).getSizes(),
                        toAxes(scatter.getOver()));
      copies = sizes.max(
          copies, sizes.ceilDivide(sizes.product(sizes.getBounds(over)),
                                   sizes.constant(int64_t{1} << copyBits)));
    }
  }

  Format format;
  int64_t count;
  std::optional<int64_t> notFinite;
  /// An element that starts as -0 stays so, unless it gets a term that is not.
  /// This plane counts those terms.
  std::optional<int64_t> touched;
  /// Each copy takes 2^copyBits points of each scatter.
  int64_t copyBits;
  Size copies;
};

class ExactSum {
public:
  ExactSum(Site &site, const Table &table)
      : site(site), sizes(site.sizes), table(table), planes(table, sizes),
        format(planes.format),
        copyLength(sizes.multiply(table.count, sizes.constant(planes.count))),
        length(sizes.multiply(planes.copies, copyLength)),
        words(site.addFilled(Builder(site.kernel).getI64IntegerAttr(0),
                             length)) {}

  void run() {
    for (ScatterOp scatter : table.scatters) {
      addTerms(scatter);
      scatter.erase();
    }
    if (isOneInteger(planes.copies))
      site.finish(table, [&](ScalarBuilder &b, Value old) {
        auto read = [&](int64_t plane) -> Value {
          return createAccess<LoadOp>(b, b.getLoc(),
                                      site.getOwnElement(locate(plane)), words);
        };
        return addToOld(b, old, sumPlanes(b, read),
                        planes.touched ? read(*planes.touched) : nullptr);
      });
    else
      finishCopies();
  }

private:
  Size locate(int64_t plane) {
    return sizes.multiply(table.count, sizes.constant(plane));
  }

  static Value isMinusZero(ScalarBuilder &b, Value x) {
    return b.compare(CmpIPredicate::eq, b.getBits(x),
                     x.getType().isF32() ? INT32_MIN : INT64_MIN);
  }

  /// The first plane that a term reaches, and its digits from there up.
  std::pair<Value, SmallVector<Value>> split(ScalarBuilder &b, Value term) {
    Type i32 = b.getI32Type(), i64 = b.getI64Type();
    if (!format.fractionBits)
      return {b.integer(0, i32), {arith::FPToSIOp::create(b, i64, term)}};
    Value bits = b.getBits(term);
    Type type = bits.getType();
    int64_t most = term.getType().isF32() ? INT32_MAX : INT64_MAX,
            lastField = most >> format.fractionBits;
    Value magnitude = b.apply<AndIOp>(bits, most),
          isNegative = b.compare(CmpIPredicate::slt, bits, 0),
          field =
              b.convert(b.apply<ShRUIOp>(magnitude, format.fractionBits), i32),
          exponent =
              b.apply<arith::SubIOp>(b.apply<arith::MaxSIOp>(field, 1), 1);
    // What stays of the field is the leading 1 of a normal number.
    Value whole = b.convertUnsigned(
        b.apply<arith::SubIOp>(
            magnitude,
            b.apply<ShLIOp>(b.convert(exponent, type), format.fractionBits)),
        i64);
    Value shift =
        b.convertUnsigned(b.apply<AndIOp>(exponent, format.planeBits - 1), i64);
    SmallVector<Value> digits{b.apply<ShLIOp>(whole, shift)};
    if (format.digits > 1) {
      Value rest =
          b.apply<ShRUIOp>(whole, b.apply<arith::SubIOp>(b.word(32), shift));
      digits = {b.apply<AndIOp>(digits.front(), UINT32_MAX),
                b.apply<AndIOp>(rest, UINT32_MAX), b.apply<ShRUIOp>(rest, 32)};
    }

    Value isOdd = b.compare(CmpIPredicate::eq, field, lastField),
          pull = b.select(
              b.compare(CmpIPredicate::sgt, magnitude,
                        lastField << format.fractionBits),
              b.word(pullsUp + pullsDown),
              b.select(isNegative, b.word(pullsDown), b.word(pullsUp)));
    for (Value &digit : digits)
      digit =
          b.select(isOdd, std::exchange(pull, b.word(0)),
                   b.select(isNegative,
                            b.apply<arith::SubIOp>(b.word(0), digit), digit));
    // A zero goes where 1 does, so that it breaks no run of equal addresses.
    exponent = b.select(b.compare(CmpIPredicate::eq, magnitude, 0),
                        b.integer(lastField / 2 - 1, i32), exponent);
    return {b.select(isOdd, b.integer(*planes.notFinite, i32),
                     b.apply<arith::DivUIOp>(exponent, format.planeBits)),
            digits};
  }

  void addTerms(ScatterOp scatter) {
    ScalarBuilder b(scatter);
    Value term = b.convert(scatter.getValue(), table.getTermType()),
          at = scatter.getAt(), count = b.word(table.count);
    if (!isOneInteger(planes.copies)) {
      Value point = createAccess<IndexOp>(
          b, b.getLoc(),
          getPackedPosition(site.kernel.getSizes(), toAxes(scatter.getOver()),
                            sizes));
      at = b.apply<AddIOp>(
          at, b.apply<MulIOp>(b.apply<ShRUIOp>(point, planes.copyBits),
                              b.word(copyLength)));
    }
    auto [plane, digits] = split(b, term);
    Value place = b.apply<AddIOp>(
        at, b.apply<MulIOp>(b.convertUnsigned(plane, b.getI64Type()), count));
    for (Value digit : digits) {
      site.scatterLike(b, scatter, Combiner::add, digit, place, words, length,
                       locate(format.busyPlanes));
      place = b.apply<AddIOp>(place, count);
    }
    if (!planes.touched)
      return;
    Value old =
        table.start
            ? b.constant(table.start)
            : createAccess<GatherOp>(b, b.getLoc(), scatter.getPosition(),
                                     table.getElementType(), scatter.getAt(),
                                     table.buffer);
    Value changesSign =
        b.select(isMinusZero(b, term), b.constant(b.getBoolAttr(false)),
                 isMinusZero(b, old));
    site.scatterLike(b, scatter, Combiner::add,
                     b.convertUnsigned(changesSign, b.getI64Type()),
                     b.apply<AddIOp>(at, b.word(locate(*planes.touched))),
                     words, length, {});
  }

  /// From the highest plane down, so that what cancels does so exactly.
  Value sumPlanes(ScalarBuilder &b, function_ref<Value(int64_t)> read) {
    Value total = b.real(0);
    for (int64_t plane : llvm::reverse(llvm::seq(format.planes)))
      total = math::FmaOp::create(
          b, arith::SIToFPOp::create(b, b.getF64Type(), read(plane)),
          b.real(std::ldexp(1.0, static_cast<int>(plane * format.planeBits +
                                                  format.leastExponent))),
          total);
    if (!planes.notFinite)
      return total;
    Value pulls = read(*planes.notFinite);
    auto pull = [&](int64_t half, double infinity) {
      return b.select(
          b.compare(CmpIPredicate::eq, b.apply<AndIOp>(pulls, half), 0),
          b.real(0), b.real(infinity));
    };
    return b.select(b.compare(CmpIPredicate::eq, pulls, 0), total,
                    b.apply<arith::AddFOp>(pull(pullsDown - 1, HUGE_VAL),
                                           pull(-pullsDown, -HUGE_VAL)));
  }

  Value addToOld(ScalarBuilder &b, Value old, Value total, Value touched) {
    Value sum =
        b.convert(b.apply<arith::AddFOp>(b.convert(old, b.getF64Type()), total),
                  old.getType());
    if (!touched)
      return sum;
    return b.select(b.apply<AndIOp>(isMinusZero(b, old),
                                    b.compare(CmpIPredicate::eq, touched, 0)),
                    old, sum);
  }

  void finishCopies() {
    FusedOp finisher =
        site.addAfter({planes.copies, table.count},
                      "combines a scatter's totals with its table");
    auto b = ScalarBuilder::atEndOf(finisher);
    Size zero = sizes.constant(0), one = sizes.constant(1);
    auto read = [&](int64_t plane) -> Value {
      return createAccess<LoadOp>(b, b.getLoc(),
                                  {locate(plane), {copyLength, one}}, words);
    };
    auto sumCopies = [&](Value value) -> Value {
      return ReduceOp::create(b, Combiner::add, value, ArrayRef<int64_t>{0},
                              ArrayRef<int64_t>{1});
    };
    Linear own{zero, {zero, one}};
    Value old = table.start
                    ? b.constant(table.start)
                    : createAccess<LoadOp>(b, b.getLoc(), own, table.buffer),
          total = sumCopies(sumPlanes(b, read)),
          touched = planes.touched ? sumCopies(read(*planes.touched)) : nullptr;
    createAccess<StoreOp>(b, b.getLoc(), own, addToOld(b, old, total, touched),
                          table.buffer);
  }

  Site &site;
  Sizes &sizes;
  const Table &table;
  Planes planes;
  Format format;
  Size copyLength, length;
  Value words;
};

} // namespace

AtomicWork describeExactSum(const Table &table, Sizes &sizes) {
  Planes planes(table, sizes);
  return {sizes.multiply(planes.copies, sizes.constant(planes.count)),
          planes.format.busyPlanes, planes.format.digits, sizeof(int64_t)};
}

void addExactly(Site &site, const Table &table) { ExactSum(site, table).run(); }

} // namespace pw::gpu
