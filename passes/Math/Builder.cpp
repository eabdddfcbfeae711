#include "passes/Math/Builder.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using mlir::arith::CmpFPredicate;
using mlir::arith::CmpIPredicate;
using pw::kernel::Instruction;

namespace pw::math {
namespace {

Type withElement(Num x, Type element) {
  auto vector = dyn_cast<VectorType>(x.value.getType());
  return vector ? vector.clone(element) : element;
}

template <typename FloatOp, typename IntegerOp>
Num binary(Num a, Operand b) {
  return a.element().isFloat() ? a.builder->make<FloatOp>(a, b.as(a))
                               : a.builder->make<IntegerOp>(a, b.as(a));
}

Num compare(CmpFPredicate onFloats, CmpIPredicate onIntegers, Num a,
            Operand b) {
  return a.element().isFloat()
             ? a.builder->make<arith::CmpFOp>(onFloats, a, b.as(a))
             : a.builder->make<arith::CmpIOp>(onIntegers, a, b.as(a));
}

/// The high half of an f64, such that products of halves are exact (Dekker).
Num highHalf(Num x) {
  Num scaled = x * (0x1p27 + 1);
  return scaled - (scaled - x);
}

double exponentBias(Num x) { return x.pick(127, 1023); }

/// 2ⁿ, from n + bias + the rounding magic.
Num powerOfTwo(Num biased) {
  return fromBits(toBits(biased) << static_cast<double>(biased.fractionBits()));
}

/// An integer whose low bits are n + 2·bias. Most such n come from taking that
/// very magic away.
Num getLowBits(Num n) {
  if (auto difference = n.value.getDefiningOp<arith::SubFOp>();
      difference &&
      n.builder->wrap(difference.getRhs()).getConstant() == scalingMagic(n))
    return toBits(n.builder->wrap(difference.getLhs()));
  return toBits(n + scalingMagic(n));
}

/// What `splitBits` must take from the exponent's field to leave the exponent.
double fieldOffset(Num x) { return x.pick(0x1p23, 0x1p52) + exponentBias(x); }

Split splitBits(Num x, Num offset) {
  Num start = toBits(x.constant(0.75));
  Num moved = toBits(x) + (toBits(x.constant(1)) - start);
  double unit = std::ldexp(1.0, static_cast<int>(x.fractionBits()));
  Num field = fromBits((moved >> static_cast<double>(x.fractionBits())) |
                       toBits(x.constant(unit)));
  return {field - offset, fromBits((moved & (unit - 1)) + start)};
}

SmallVector<Value> toValues(ArrayRef<Num> nums) {
  return {nums.begin(), nums.end()};
}

} // namespace

const Features &Num::features() const { return builder->features; }
Type Num::element() const { return getElementTypeOrSelf(value); }

Num Num::constant(double number) const {
  if (!element().isFloat())
    return integer(static_cast<int64_t>(number));
  return builder->constant(value.getType(), FloatAttr::get(element(), number));
}

Num Num::integer(const APInt &bits) const {
  return builder->constant(value.getType(), IntegerAttr::get(element(), bits));
}

Num Num::integer(uint64_t bits) const {
  return integer(APInt(64, bits).zextOrTrunc(width()));
}

std::optional<double> Num::getConstant() const {
  APFloat number(0.0);
  APInt whole;
  if (matchPattern(value, m_ConstantFloat(&number)))
    return number.convertToDouble();
  if (matchPattern(value, m_ConstantInt(&whole)))
    return whole.signedRoundToDouble();
  return std::nullopt;
}

Value Builder::built(std::vector<Key> key, function_ref<Value()> build) {
  Value &value = known[std::move(key)];
  if (!value)
    value = build();
  return value;
}

Builder::Nums Builder::wrapAll(ValueRange values) {
  return llvm::map_to_vector<3>(values,
                                [&](Value value) { return wrap(value); });
}

Num Builder::constant(Type type, TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(type))
    scalar = DenseElementsAttr::get(vector, scalar);
  return wrap(
      built({scalar}, [&] { return arith::ConstantOp::create(ops, scalar); }));
}

Num Builder::instruction(Instruction instruction, ArrayRef<Value> operands) {
  return wrap(built({instruction, operands.front(), operands.back()}, [&] {
    return kernel::Avx512Op::create(ops, operands.front().getType(),
                                    instruction, operands);
  }));
}

Num Builder::approximate(StringRef function, Num x, bool keepsSubnormals) {
  return make<kernel::ApproxOp>(x.value.getType(), ops.getStringAttr(function),
                                x,
                                keepsSubnormals ? ops.getUnitAttr() : nullptr);
}

std::pair<Num, Num> Builder::inFirstOrder(Num a, Num b) {
  if (orders.contains({b, a}))
    return {b, a};
  orders.insert({a, b});
  return {a, b};
}

Builder::Nums Builder::rarely(Num condition, StringRef name,
                              ArrayRef<Num> inputs, ArrayRef<Num> usual,
                              SlowPath slowPath) {
  std::string symbol =
      llvm::formatv("pw.{0}.{1}", name, inputs.front().element());
  if (!symbols.lookup(symbol)) {
    auto elements = [](ArrayRef<Num> nums) {
      return llvm::map_to_vector(nums, [](Num x) { return x.element(); });
    };
    auto function = func::FuncOp::create(
        ops.getLoc(), symbol,
        ops.getFunctionType(elements(inputs), elements(usual)));
    function.setPrivate();
    Builder inner(symbols, features, ops.getLoc());
    inner.ops.setInsertionPointToEnd(function.addEntryBlock());
    func::ReturnOp::create(
        inner.ops, toValues(slowPath(inner.wrapAll(function.getArguments()))));
    symbols.insert(function);
  }
  std::vector<Key> key{ops.getStringAttr(symbol), condition};
  key.insert(key.end(), inputs.begin(), inputs.end());
  key.insert(key.end(), usual.begin(), usual.end());
  Value first = built(std::move(key), [&] {
    SmallVector<Value> defaults = toValues(usual);
    return kernel::RarelyOp::create(ops, TypeRange(ValueRange(defaults)),
                                    condition, symbol, toValues(inputs),
                                    defaults)
        .getResult(0);
  });
  return wrapAll(first.getDefiningOp()->getResults());
}

Builder::Nums Builder::loop(ArrayRef<Num> state,
                            function_ref<Num(ArrayRef<Num>)> goesOn,
                            SlowPath step) {
  // What a region builds is not visible after it.
  auto inRegion = [&](OpBuilder &nested, auto build) {
    OpBuilder::InsertionGuard guard(ops);
    auto outside = known;
    ops.restoreInsertionPoint(nested.saveInsertionPoint());
    build();
    known = std::move(outside);
  };
  SmallVector<Value> initial = toValues(state);
  OpBuilder outer = ops;
  auto op = scf::WhileOp::create(
      outer, ops.getLoc(), TypeRange(ValueRange(initial)), initial,
      [&](OpBuilder &nested, Location, ValueRange now) {
        inRegion(nested, [&] {
          scf::ConditionOp::create(ops, goesOn(wrapAll(now)), now);
        });
      },
      [&](OpBuilder &nested, Location, ValueRange now) {
        inRegion(nested, [&] {
          scf::YieldOp::create(ops, toValues(step(wrapAll(now))));
        });
      });
  return wrapAll(op.getResults());
}

Num operator-(Num x) { return x.builder->make<arith::NegFOp>(x); }
Num operator!(Num x) { return x ^ x.integer(1); }
Num operator+(Num a, Operand b) {
  return binary<arith::AddFOp, arith::AddIOp>(a, b);
}
Num operator-(Num a, Operand b) {
  return binary<arith::SubFOp, arith::SubIOp>(a, b);
}
Num operator*(Num a, Operand b) {
  return binary<arith::MulFOp, arith::MulIOp>(a, b);
}
Num operator/(Num a, Operand b) {
  return a.builder->make<arith::DivFOp>(a, b.as(a));
}
Num operator&(Num a, Operand b) {
  return a.builder->make<arith::AndIOp>(a, b.as(a));
}
Num operator|(Num a, Operand b) {
  return a.builder->make<arith::OrIOp>(a, b.as(a));
}
Num operator^(Num a, Operand b) {
  return a.builder->make<arith::XOrIOp>(a, b.as(a));
}
Num operator<<(Num a, Operand b) {
  return a.builder->make<arith::ShLIOp>(a, b.as(a));
}
Num operator>>(Num a, Operand b) {
  return a.builder->make<arith::ShRUIOp>(a, b.as(a));
}
Num operator<(Num a, Operand b) {
  return compare(CmpFPredicate::OLT, CmpIPredicate::slt, a, b);
}
Num operator>(Num a, Operand b) { return b.as(a) < a; }
Num operator>=(Num a, Operand b) {
  return compare(CmpFPredicate::OGE, CmpIPredicate::sge, a, b);
}
Num equal(Num a, Operand b) {
  return compare(CmpFPredicate::OEQ, CmpIPredicate::eq, a, b);
}
Num isNaN(Num x) {
  return x.builder->make<arith::CmpFOp>(CmpFPredicate::UNO, x, x);
}

Num select(Num condition, Num a, Operand b) {
  return a.builder->make<arith::SelectOp>(condition, a, b.as(a));
}
Num select(Num condition, double a, Num b) {
  return select(condition, b.constant(a), b);
}
Num sqrt(Num x) { return x.builder->make<mlir::math::SqrtOp>(x); }
Num atMost(Num x, Operand limit) { return select(x > limit, limit.as(x), x); }
Num atLeast(Num x, Operand limit) { return select(x < limit, limit.as(x), x); }

Num abs(Num x) {
  if (auto negation = x.value.getDefiningOp<arith::NegFOp>())
    x.value = negation.getOperand();
  return x.builder->make<mlir::math::AbsFOp>(x);
}

Num copySign(Num magnitude, Num sign) {
  return sign.builder->make<mlir::math::CopySignOp>(magnitude, sign);
}

Num mad(Num a, Operand b, Operand c) {
  return a.features().fma ? fma(a, b, c) : a * b + c;
}

Num fma(Num a, Operand factor, Operand addend) {
  Num b = factor.as(a), c = addend.as(a);
  if (a.features().fma)
    return a.builder->make<mlir::math::FmaOp>(a, b, c);
  if (a.isSingle()) {
    Type wide = a.builder->ops.getF64Type();
    return convert(convert(a, wide) * convert(b, wide) + convert(c, wide),
                   a.element());
  }
  Num ah = highHalf(a), al = a - ah, bh = highHalf(b), bl = b - bh,
      product = a * b;
  Num productError = ((ah * bh - product) + ah * bl + al * bh) + al * bl;
  Num sum = product + c, part = sum - product;
  return sum + (((product - (sum - part)) + (c - part)) + productError);
}

Num bitcast(Num x, Type element) {
  return x.builder->make<arith::BitcastOp>(withElement(x, element), x);
}

Num toBits(Num x) {
  return bitcast(x, x.builder->ops.getIntegerType(x.width()));
}

Num fromBits(Num bits) {
  OpBuilder &ops = bits.builder->ops;
  return bitcast(bits,
                 bits.width() == 32 ? ops.getF32Type() : ops.getF64Type());
}

Num convert(Num x, Type element) {
  Builder &b = *x.builder;
  Type type = withElement(x, element);
  bool widens = element.getIntOrFloatBitWidth() > x.width();
  if (element == x.element())
    return x;
  if (element.isFloat() != x.element().isFloat())
    return element.isFloat() ? b.make<arith::SIToFPOp>(type, x)
                             : b.make<arith::FPToSIOp>(type, x);
  if (element.isFloat())
    return widens ? b.make<arith::ExtFOp>(type, x)
                  : b.make<arith::TruncFOp>(type, x);
  return widens ? b.make<arith::ExtUIOp>(type, x)
                : b.make<arith::TruncIOp>(type, x);
}

Num signBit(Num x) {
  Num bits = toBits(x);
  return bits & bits.integer(APInt::getSignMask(x.width()));
}

Num scale(Num x, Num n) {
  if (x.features().avx512)
    return x.builder->instruction(Instruction::scale, {x, n});
  if (x.features().gpu) {
    // The fields of the two exponents add up to n + 2·bias.
    auto shift = static_cast<double>(x.fractionBits());
    Num first = getLowBits(n) << (shift - 1) & toBits(x.constant(INFINITY));
    return x * fromBits(first) * fromBits((getLowBits(n) << shift) - first);
  }
  double biased = roundingMagic(x) + exponentBias(x);
  Num half = mad(n, 0.5, biased);
  return x * powerOfTwo(half) * powerOfTwo((n - (half - biased)) + biased);
}

Num scaleDown(Num x, Num n) {
  if (x.features().avx512)
    return scale(x, n);
  if (x.features().gpu)
    return x *
           fromBits((getLowBits(n) + (64 - exponentBias(x)))
                    << static_cast<double>(x.fractionBits())) *
           0x1p-64;
  return x * powerOfTwo(n + (roundingMagic(x) + exponentBias(x) + 64)) *
         0x1p-64;
}

Split split(Num x) {
  Builder &b = *x.builder;
  if (b.features.avx512) {
    Num mantissa = b.instruction(Instruction::mantissa, {x});
    return {b.instruction(Instruction::exponent, {x}) -
                b.instruction(Instruction::exponent, {mantissa}),
            mantissa};
  }
  Num isSubnormal = x < x.pick(0x1p-126, 0x1p-1022);
  auto [exponent, mantissa] = splitBits(
      select(isSubnormal, x * 0x1p64, x),
      select(isSubnormal, x.constant(fieldOffset(x) + 64), fieldOffset(x)));
  exponent = select(x < INFINITY, exponent, x);
  exponent = select(equal(x, 0), -INFINITY, select(x < 0, NAN, exponent));
  return {exponent, mantissa};
}

Split splitNormal(Num x) {
  return x.features().avx512 ? split(x)
                             : splitBits(x, x.constant(fieldOffset(x)));
}

Num evaluate(const Polynomial &polynomial, Num x) {
  ArrayRef<double> terms = x.pick(polynomial.single, polynomial.wide);
  auto horner = [&](Num at, size_t first, size_t step) {
    size_t index = first + (terms.size() - 1 - first) / step * step;
    Num sum = x.constant(terms[index]);
    while (index > first)
      sum = mad(sum, at, terms[index -= step]);
    return sum;
  };
  if (terms.size() < 12)
    return horner(x, 0, 1);
  // Two chains halve the latency. They would cancel in the leading terms.
  constexpr size_t leading = 5;
  Num sum = mad(horner(x * x, leading + 1, 2), x, horner(x * x, leading, 2));
  for (double term : llvm::reverse(terms.take_front(leading)))
    sum = mad(sum, x, term);
  return sum;
}

} // namespace pw::math
