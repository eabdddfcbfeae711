#include "passes/PwToLinalg/ScalarMeaning.h"

#include "dialects/Precision.h"
#include "dialects/kernel/Ops.h"
#include "dialects/pw/Expansions.h"
#include "dialects/pw/Ops.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using mlir::arith::CmpFPredicate;
using mlir::arith::CmpIPredicate;

namespace pw {
namespace {

/// Arithmetic on scalars of one type, float or integer.
class Scalars {
public:
  Scalars(ImplicitLocOpBuilder &builder, Type type)
      : builder(builder), type(type) {}

  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return builder.createOrFold<Op>(arguments...);
  }
  template <typename FloatOp, typename IntegerOp, typename... Arguments>
  Value either(Arguments... arguments) {
    return type.isFloat() ? make<FloatOp>(arguments...)
                          : make<IntegerOp>(arguments...);
  }

  Value constant(double number) {
    if (type.isFloat())
      return make<arith::ConstantOp>(builder.getFloatAttr(type, number));
    return make<arith::ConstantOp>(
        builder.getIntegerAttr(type, static_cast<int64_t>(number)));
  }
  Value add(Value a, Value b) {
    return either<arith::AddFOp, arith::AddIOp>(a, b);
  }
  Value sub(Value a, Value b) {
    return either<arith::SubFOp, arith::SubIOp>(a, b);
  }
  Value mul(Value a, Value b) {
    return either<arith::MulFOp, arith::MulIOp>(a, b);
  }
  Value max(Value a, Value b) {
    return either<arith::MaximumFOp, arith::MaxSIOp>(a, b);
  }
  Value min(Value a, Value b) {
    return either<arith::MinimumFOp, arith::MinSIOp>(a, b);
  }
  Value abs(Value x) { return either<math::AbsFOp, math::AbsIOp>(x); }
  Value neg(Value x) {
    return type.isFloat() ? make<arith::NegFOp>(x) : sub(constant(0), x);
  }
  Value select(Value c, Value a, Value b) {
    return make<arith::SelectOp>(c, a, b);
  }

  Value compare(CmpFPredicate onFloats, CmpIPredicate onIntegers, Value a,
                Value b) {
    if (type.isFloat())
      return make<arith::CmpFOp>(onFloats, a, b);
    // As a signed bit true is -1, so it would come before false.
    return type.isInteger(1) ? make<arith::CmpIOp>(onIntegers, b, a)
                             : make<arith::CmpIOp>(onIntegers, a, b);
  }
  Value eq(Value a, Value b) {
    return compare(CmpFPredicate::OEQ, CmpIPredicate::eq, a, b);
  }
  Value ne(Value a, Value b) {
    return compare(CmpFPredicate::UNE, CmpIPredicate::ne, a, b);
  }
  Value lt(Value a, Value b) {
    return compare(CmpFPredicate::OLT, CmpIPredicate::slt, a, b);
  }
  Value le(Value a, Value b) {
    return compare(CmpFPredicate::OLE, CmpIPredicate::sle, a, b);
  }

  Value call(kernel::Function function, ValueRange operands) {
    return kernel::MathOp::create(builder, type, function, operands);
  }

  Value sign(Value x) {
    Value zero = constant(0);
    return select(lt(zero, x), constant(1),
                  select(lt(x, zero), constant(-1), zero));
  }

  /// Integers never trap: the divisors 0 and -1 are replaced by 1.
  Value safeDivisor(Value b) {
    Value traps = make<arith::OrIOp>(eq(b, constant(0)), eq(b, constant(-1)));
    return select(traps, constant(1), b);
  }
  Value div(Value a, Value b) {
    if (type.isFloat())
      return make<arith::DivFOp>(a, b);
    Value divisor = safeDivisor(b);
    return select(eq(b, divisor), make<arith::DivSIOp>(a, divisor), mul(a, b));
  }
  Value fmod(Value a, Value b) {
    return type.isFloat() ? call(kernel::Function::fmod, {a, b})
                          : make<arith::RemSIOp>(a, safeDivisor(b));
  }
  Value remainder(Value a, Value b) {
    if (type.isFloat())
      return call(kernel::Function::remainder, {a, b});
    Value rest = fmod(a, b), zero = constant(0);
    Value signsDiffer = lt(make<arith::XOrIOp>(rest, b), zero);
    return select(make<arith::AndIOp>(signsDiffer, ne(rest, zero)),
                  add(rest, b), rest);
  }
  Value axpy(Value x, Value y, Value alpha) {
    return type.isFloat() ? call(kernel::Function::axpy, {x, y, alpha})
                          : add(x, mul(y, alpha));
  }
  Value addcmul(ArrayRef<Value> x) {
    return type.isFloat() ? call(kernel::Function::addcmul, x)
                          : axpy(x[0], mul(x[3], x[1]), x[2]);
  }
  Value addcdiv(ArrayRef<Value> x) {
    return type.isFloat() ? call(kernel::Function::addcdiv, x)
                          : add(x[0], div(mul(x[3], x[1]), x[2]));
  }

  Value saturate(Value x, IntegerType to) {
    unsigned width = to.getWidth();
    auto integer = [&](const APInt &value) {
      return make<arith::ConstantOp>(builder.getIntegerAttr(to, value));
    };
    Value limit = constant(std::ldexp(1.0, static_cast<int>(width) - 1));
    Value inside = lt(abs(x), limit);
    Value result = make<arith::FPToSIOp>(to, select(inside, x, constant(0)));
    result =
        select(le(limit, x), integer(APInt::getSignedMaxValue(width)), result);
    return select(le(x, neg(limit)), integer(APInt::getSignedMinValue(width)),
                  result);
  }

private:
  ImplicitLocOpBuilder &builder;
  Type type;
};

Value compute(Scalars s, Operation *op, ArrayRef<Value> x) {
  bool isFloat = x.back().getType().isFloat();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AbsOp) { return s.abs(x[0]); })
      .Case([&](NegOp) { return s.neg(x[0]); })
      .Case([&](SignOp) { return s.sign(x[0]); })
      .Case([&](SqrOp) { return s.mul(x[0], x[0]); })
      .Case([&](SqrtOp) { return s.make<math::SqrtOp>(x[0]); })
      .Case([&](ReciprocalOp) { return s.div(s.constant(1), x[0]); })
      .Case([&](AddOp) { return s.add(x[0], x[1]); })
      .Case([&](SubOp) { return s.sub(x[0], x[1]); })
      .Case([&](MulOp) { return s.mul(x[0], x[1]); })
      .Case([&](DivOp) { return s.div(x[0], x[1]); })
      .Case([&](MaxOp) { return s.max(x[0], x[1]); })
      .Case([&](MinOp) { return s.min(x[0], x[1]); })
      .Case([&](FmodOp) { return s.fmod(x[0], x[1]); })
      .Case([&](RemainderOp) { return s.remainder(x[0], x[1]); })
      .Case([&](EqOp) { return s.eq(x[0], x[1]); })
      .Case([&](NeOp) { return s.ne(x[0], x[1]); })
      .Case([&](LtOp) { return s.lt(x[0], x[1]); })
      .Case([&](LeOp) { return s.le(x[0], x[1]); })
      .Case([&](GtOp) { return s.lt(x[1], x[0]); })
      .Case([&](GeOp) { return s.le(x[1], x[0]); })
      .Case([&](IsNanOp) { return s.ne(x[0], x[0]); })
      .Case([&](IsFiniteOp) {
        return isFloat ? s.lt(s.abs(x[0]), s.constant(INFINITY))
                       : s.eq(x[0], x[0]);
      })
      .Case([&](AndOp) { return s.make<arith::AndIOp>(x[0], x[1]); })
      .Case([&](OrOp) { return s.make<arith::OrIOp>(x[0], x[1]); })
      .Case([&](XorOp) { return s.make<arith::XOrIOp>(x[0], x[1]); })
      .Case([&](NotOp) { return s.make<arith::XOrIOp>(x[0], s.constant(-1)); })
      .Case([&](SelectOp) { return s.select(x[0], x[1], x[2]); })
      .Case([&](ClampOp) { return s.min(s.max(x[0], x[1]), x[2]); })
      .Case([&](AddcmulOp) { return s.addcmul(x); })
      .Case([&](AddcdivOp) { return s.addcdiv(x); })
      .Case([&](AxpyOp) { return s.axpy(x[0], x[1], x[2]); })
      .Default([&](Operation *) {
        // Every other op has a function of kernel.math.
        return s.call(findExpansion(op).value(), x);
      });
}

} // namespace

Value convertScalar(ImplicitLocOpBuilder &builder, Value value, Type type) {
  Type from = value.getType();
  if (from == type)
    return value;
  if (Type wide = getComputeType(from); wide != from)
    return convertScalar(
        builder, builder.createOrFold<arith::ExtFOp>(wide, value), type);
  Scalars s(builder, from);
  bool widens = type.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
  if (type.isInteger(1))
    return s.ne(value, s.constant(0));
  if (from.isFloat() && type.isFloat())
    return widens ? s.make<arith::ExtFOp>(type, value)
                  : s.make<arith::TruncFOp>(type, value);
  if (from.isFloat())
    return s.saturate(value, cast<IntegerType>(type));
  // A half comes from a float that holds the integer exactly, so it rounds
  // once.
  if (isHalf(type)) {
    Type exact =
        from.isInteger(1) ? builder.getF32Type() : builder.getF64Type();
    return convertScalar(builder, convertScalar(builder, value, exact), type);
  }
  if (from.isInteger(1)) {
    Scalars to(builder, type);
    return to.select(value, to.constant(1), to.constant(0));
  }
  if (type.isFloat())
    return s.make<arith::SIToFPOp>(type, value);
  return widens ? s.make<arith::ExtSIOp>(type, value)
                : s.make<arith::TruncIOp>(type, value);
}

Value buildScalarMeaning(ImplicitLocOpBuilder &builder, Operation *op,
                         ValueRange operands) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (isa<CastOp, StopGradientOp>(op))
    return convertScalar(builder, operands.front(), element);
  auto wide = llvm::map_to_vector(operands, [&](Value operand) {
    return convertScalar(builder, operand, getComputeType(operand.getType()));
  });
  Value result = compute({builder, wide.back().getType()}, op, wide);
  if (auto call = result.getDefiningOp<kernel::MathOp>();
      call && !llvm::is_contained(wide, result)) {
    if (isHalf(element))
      call->setAttr(roundedToAttrName, TypeAttr::get(element));
    if (op->hasAttr(relaxedAttrName))
      call->setAttr(relaxedAttrName, builder.getUnitAttr());
  }
  return convertScalar(builder, result, element);
}

} // namespace pw
