// The ops of arith and math, on scalars and on tensors alike.

#include "passes/Upstream/Importer.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace pw::upstream {
namespace {

template <typename Upstream, typename Own>
DenseMap<TypeID, StringRef>::value_type means() {
  return {TypeID::get<Upstream>(), Own::getOperationName()};
}

/// The name of the pw op that means the same; empty if there is none.
StringRef findEquivalent(Operation *op) {
  static const DenseMap<TypeID, StringRef> equivalents{
      means<arith::AddFOp, AddOp>(),
      means<arith::AddIOp, AddOp>(),
      means<arith::AndIOp, AndOp>(),
      means<arith::DivFOp, DivOp>(),
      means<arith::DivSIOp, DivOp>(),
      means<arith::MaximumFOp, MaxOp>(),
      means<arith::MaxSIOp, MaxOp>(),
      means<arith::MinimumFOp, MinOp>(),
      means<arith::MinSIOp, MinOp>(),
      means<arith::MulFOp, MulOp>(),
      means<arith::MulIOp, MulOp>(),
      means<arith::NegFOp, NegOp>(),
      means<arith::OrIOp, OrOp>(),
      means<arith::RemFOp, FmodOp>(),
      means<arith::RemSIOp, FmodOp>(),
      means<arith::SelectOp, SelectOp>(),
      means<arith::SubFOp, SubOp>(),
      means<arith::SubIOp, SubOp>(),
      means<arith::XOrIOp, XorOp>(),
      means<math::AbsFOp, AbsOp>(),
      means<math::AbsIOp, AbsOp>(),
      means<math::AcosOp, AcosOp>(),
      means<math::AcoshOp, AcoshOp>(),
      means<math::AsinOp, AsinOp>(),
      means<math::AsinhOp, AsinhOp>(),
      means<math::AtanOp, AtanOp>(),
      means<math::Atan2Op, Atan2Op>(),
      means<math::AtanhOp, AtanhOp>(),
      means<math::CbrtOp, CbrtOp>(),
      means<math::CeilOp, CeilOp>(),
      means<math::ClampFOp, ClampOp>(),
      means<math::CopySignOp, CopysignOp>(),
      means<math::CosOp, CosOp>(),
      means<math::CoshOp, CoshOp>(),
      means<math::ErfOp, ErfOp>(),
      means<math::ErfcOp, ErfcOp>(),
      means<math::ExpOp, ExpOp>(),
      means<math::Exp2Op, Exp2Op>(),
      means<math::ExpM1Op, Expm1Op>(),
      means<math::FloorOp, FloorOp>(),
      means<math::FmaOp, FusedMultiplyAddOp>(),
      means<math::IPowIOp, PowOp>(),
      means<math::IsFiniteOp, IsFiniteOp>(),
      means<math::IsNaNOp, IsNanOp>(),
      means<math::LogOp, LogOp>(),
      means<math::Log10Op, Log10Op>(),
      means<math::Log1pOp, Log1pOp>(),
      means<math::Log2Op, Log2Op>(),
      means<math::PowFOp, PowOp>(),
      means<math::RoundOp, RoundOp>(),
      means<math::RoundEvenOp, RoundEvenOp>(),
      means<math::RsqrtOp, RsqrtOp>(),
      means<math::SinOp, SinOp>(),
      means<math::SinhOp, SinhOp>(),
      means<math::SqrtOp, SqrtOp>(),
      means<math::TanOp, TanOp>(),
      means<math::TanhOp, TanhOp>(),
      means<math::TruncOp, TruncOp>(),
  };
  return equivalents.lookup(op->getName().getTypeID());
}

unsigned getWidth(Expr x) { return x.getElementType().getIntOrFloatBitWidth(); }
Expr toWidth(Expr x, unsigned width) {
  return x.cast(x.getBuilder().getIntegerType(width));
}
Expr select(Expr condition, Expr a, Expr b) {
  return condition.apply<SelectOp>(a, b);
}
Expr getSignBit(Expr x) {
  return x.constant(-std::ldexp(1, static_cast<int>(getWidth(x)) - 1));
}

/// As a signed number, `true` is -1.
Expr asSigned(Expr x) { return getWidth(x) == 1 ? -toWidth(x, 32) : x; }

Expr extendUnsigned(Expr x) {
  Expr wide = toWidth(x, 64);
  return getWidth(x) == 32 ? wide & wide.constant(UINT32_MAX) : wide;
}

/// Keeps the low bits, where pw.cast to i1 would ask for any.
Expr truncate(Expr x, Type element) {
  return (element.isInteger(1) ? x & x.constant(1) : x).cast(element);
}

Expr isBelowUnsigned(Expr a, Expr b) {
  return a.apply<XorOp>(getSignBit(a)) < b.apply<XorOp>(getSignBit(b));
}

Expr powerOfTwo(Expr n) { return n.constant(2).apply<PowOp>(n); }

/// In two steps, since the greatest power of two is negative. A shift past the
/// width, which upstream leaves open, leaves only the sign.
Expr shiftRight(Expr x, Expr n) {
  Expr most = n.constant(getWidth(n) - 1);
  n = select(isBelowUnsigned(n, most), n, most);
  return floorDivide(floorDivide(x, powerOfTwo(n / 2)), powerOfTwo(n - n / 2));
}

Expr halveUnsigned(Expr x) {
  return floorDivide(x, x.constant(2)) & invert(getSignBit(x));
}

Expr divideUnsigned(Expr a, Expr b) {
  Expr even = select(b < 0, a.constant(0), halveUnsigned(a) / b * 2);
  return even +
         invert(isBelowUnsigned(a - even * b, b)).cast(a.getElementType());
}

/// Past 2^63, the lowest bit only has to break a tie.
Expr convertUnsigned(Expr x, Type element) {
  Expr wide = extendUnsigned(x);
  if (getWidth(x) < 64)
    return wide.cast(element);
  return select(
      wide < 0,
      2 * (halveUnsigned(wide) | (wide & wide.constant(1))).cast(element),
      wide.cast(element));
}

Expr convertToUnsigned(Expr x, Type element) {
  Expr wide = x.widen(), low = toWidth(wide, 64);
  if (!element.isInteger(64))
    return truncate(low, element);
  return select(wide < 0x1p63, low,
                toWidth(wide - 0x1p63, 64).apply<XorOp>(getSignBit(low)));
}

Expr compare(arith::CmpIPredicate predicate, Expr a, Expr b) {
  using enum arith::CmpIPredicate;
  if (predicate == eq || predicate == ne)
    return predicate == eq ? a.apply<EqOp>(b) : a.apply<NeOp>(b);
  if (llvm::is_contained({sgt, sle, ugt, ule}, predicate))
    std::swap(a, b);
  a = asSigned(a), b = asSigned(b);
  Expr isBelow = predicate >= ult ? isBelowUnsigned(a, b) : a < b;
  return llvm::is_contained({slt, sgt, ult, ugt}, predicate) ? isBelow
                                                             : invert(isBelow);
}

Expr compare(arith::CmpFPredicate predicate, Expr a, Expr b) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case AlwaysFalse:
    return (a < b) & (a > b);
  case OEQ:
    return a.apply<EqOp>(b);
  case OGT:
    return a > b;
  case OGE:
    return a >= b;
  case OLT:
    return a < b;
  case OLE:
    return a <= b;
  case ONE:
    return (a < b) | (a > b);
  case ORD:
    return (a < b) | (a >= b);
  default:
    // Those from UEQ on are each the opposite of one above.
    static constexpr std::array opposites{ONE, OLE, OLT, OGE,
                                          OGT, OEQ, ORD, AlwaysFalse};
    return invert(compare(
        opposites[static_cast<size_t>(predicate) - static_cast<size_t>(UEQ)], a,
        b));
  }
}

template <typename Extremum>
Expr ignoreNan(Expr a, Expr b) {
  return select(a.apply<IsNanOp>(), b,
                select(b.apply<IsNanOp>(), a, a.apply<Extremum>(b)));
}

Expr importCast(Operation *op, Expr x, Type element) {
  return TypeSwitch<Operation *, Expr>(op)
      .Case<arith::ExtFOp>([&](auto) { return x.cast(element); })
      .Case([&](arith::TruncFOp narrow) {
        auto usual = arith::RoundingMode::to_nearest_even;
        return narrow.getRoundingmode().value_or(usual) == usual
                   ? x.cast(element)
                   : Expr();
      })
      .Case([&](arith::SIToFPOp) { return asSigned(x).cast(element); })
      .Case([&](arith::UIToFPOp) { return convertUnsigned(x, element); })
      .Case([&](arith::FPToSIOp) {
        return (element.isInteger(1) ? x.apply<TruncOp>() : x).cast(element);
      })
      .Case([&](arith::FPToUIOp) { return convertToUnsigned(x, element); })
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(
          [&](auto) { return truncate(asSigned(x), element); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>(
          [&](auto) { return truncate(extendUnsigned(x), element); })
      .Default(Expr());
}

Expr importArithmetic(Operation *op, ArrayRef<Expr> in) {
  Expr a = in.front(), b = in.back();
  return TypeSwitch<Operation *, Expr>(op)
      .Case<arith::CmpFOp, arith::CmpIOp>(
          [&](auto test) { return compare(test.getPredicate(), a, b); })
      .Case([&](arith::MaxNumFOp) { return ignoreNan<MaxOp>(a, b); })
      .Case([&](arith::MinNumFOp) { return ignoreNan<MinOp>(a, b); })
      .Case([&](arith::MaxUIOp) { return select(isBelowUnsigned(a, b), b, a); })
      .Case([&](arith::MinUIOp) { return select(isBelowUnsigned(a, b), a, b); })
      .Case([&](arith::FloorDivSIOp) { return floorDivide(a, b); })
      .Case([&](arith::CeilDivSIOp) { return ceilDivide(a, b); })
      .Case([&](arith::DivUIOp) { return divideUnsigned(a, b); })
      .Case([&](arith::CeilDivUIOp) {
        return unless(a.apply<EqOp>(0), divideUnsigned(a - 1, b) + 1);
      })
      .Case([&](arith::RemUIOp) { return a - divideUnsigned(a, b) * b; })
      .Case([&](arith::ShLIOp) { return a * powerOfTwo(b); })
      .Case([&](arith::ShRSIOp) { return shiftRight(a, b); })
      .Case([&](arith::ShRUIOp) {
        return select(b.apply<EqOp>(0), a, shiftRight(halveUnsigned(a), b - 1));
      })
      .Case([&](math::FPowIOp) {
        // A large odd exponent would be even as a float.
        Expr n = asSigned(b), x = a.widen();
        Expr exponent = n.cast(x.getElementType());
        Expr power = x.apply<PowOp>(exponent);
        Expr hasLostParity = truncate(n, a.getBuilder().getI1Type()) &
                             exponent.apply<FmodOp>(2).apply<EqOp>(0);
        return select(hasLostParity, power.apply<CopysignOp>(x), power)
            .cast(a.getElementType());
      })
      .Case(
          [&](math::IsInfOp) { return a.apply<AbsOp>().apply<EqOp>(INFINITY); })
      .Default([&](Operation *) {
        StringRef name = findEquivalent(op);
        return name.empty() ? Expr() : a.build(name, SmallVector<Value>(in));
      });
}

} // namespace

Expr floorDivide(Expr a, Expr b) {
  Expr rest = a.apply<FmodOp>(b);
  Expr isAbove = rest.apply<NeOp>(0) & (rest.apply<XorOp>(b) < 0);
  return a / b - isAbove.cast(a.getElementType());
}

Expr ceilDivide(Expr a, Expr b) {
  return floorDivide(a, b) +
         a.apply<FmodOp>(b).apply<NeOp>(0).cast(a.getElementType());
}

Expr importElementwise(Operation *op, ArrayRef<Expr> operands) {
  if (op->getNumResults() != 1 || operands.empty() ||
      !isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return {};
  Type element = convertType(op->getResult(0).getType()).getElementType();
  if (isa<CastOpInterface>(op))
    return importCast(op, operands.front(), element);
  if (getWidth(operands.front()) != 1 ||
      isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp,
          arith::CmpIOp>(op))
    return importArithmetic(op, operands);
  // pw has no arithmetic on i1.
  Expr wide = importArithmetic(op, llvm::map_to_vector(operands, asSigned));
  return wide ? truncate(wide, element) : wide;
}

} // namespace pw::upstream
