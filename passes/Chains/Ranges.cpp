#include "passes/Chains/Ranges.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using arith::CmpIPredicate;

bool isUniform(Value value, TraitAnalysis &traits) {
  return traits.of(value).axes < axisBit(traits.axes.row);
}

bool hasRule(Operation *op) {
  if (!op->getResult(0).getType().isInteger())
    return false;
  if (auto index = dyn_cast<IndexOp>(op))
    return index.getDynamicTerms().empty();
  bool isCondition = op->getOperands().empty() ||
                     op->getOperands().back().getType().isInteger(1);
  if (isCondition)
    return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compare.getPredicate() < CmpIPredicate::ult &&
           compare.getLhs().getType().isInteger();
  if (isa<arith::DivSIOp, arith::RemSIOp>(op))
    return getConstantIntValue(op->getOperand(1)).value_or(0) > 0;
  return isa<arith::AddIOp, arith::SubIOp, arith::MaxSIOp, arith::MinSIOp,
             arith::ExtSIOp, arith::TruncIOp, arith::SelectOp, math::AbsIOp>(
             op) &&
         op->getResult(0).getType().getIntOrFloatBitWidth() >= 32;
}

} // namespace

bool hasRange(Value value, TraitAnalysis &traits) {
  SetVector<Value> cone;
  cone.insert(value);
  for (size_t i = 0; i < cone.size(); ++i) {
    if (isUniform(cone[i], traits))
      continue;
    if (!hasRule(cone[i].getDefiningOp()))
      return false;
    cone.insert_range(cone[i].getDefiningOp()->getOperands());
  }
  return true;
}

Value RangeWriter::constant(const APInt &value) {
  return arith::ConstantOp::create(
      builder, builder.getIntegerAttr(
                   builder.getIntegerType(value.getBitWidth()), value));
}

Interval RangeWriter::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Interval range;
  if (isUniform(value, traits))
    range.low = range.high = getUniform(value);
  else
    range = compute(value.getDefiningOp());
  return known[value] = range;
}

/// Integers wrap, and a range that has is the whole type. That shows in its
/// ends, if the operands' ranges are short.
Interval RangeWriter::checkSum(Interval range, Interval a, Interval b) {
  unsigned width = range.low.getType().getIntOrFloatBitWidth();
  Value hasWrapped =
      arith::CmpIOp::create(builder, CmpIPredicate::sgt, range.low, range.high);
  for (Interval operand : {a, b}) {
    Value length =
        builder.createOrFold<arith::SubIOp>(operand.high, operand.low);
    hasWrapped = builder.createOrFold<arith::OrIOp>(
        hasWrapped, builder.createOrFold<arith::CmpIOp>(
                        CmpIPredicate::ugt, length,
                        constant(APInt(length.getType().getIntOrFloatBitWidth(),
                                       INT32_MAX / 2))));
  }
  return {arith::SelectOp::create(builder, hasWrapped,
                                  constant(APInt::getSignedMinValue(width)),
                                  range.low),
          arith::SelectOp::create(builder, hasWrapped,
                                  constant(APInt::getSignedMaxValue(width)),
                                  range.high)};
}

Interval RangeWriter::negate(Interval condition) {
  Value one = constant(APInt(1, 1));
  return applyToEnds<arith::XOrIOp>({condition.high, condition.low},
                                    {one, one});
}

Interval RangeWriter::compare(CmpIPredicate predicate, Interval a, Interval b) {
  using enum CmpIPredicate;
  if (predicate == eq)
    return applyToEnds<arith::AndIOp>(compare(sle, a, b), compare(sle, b, a));
  if (predicate != sle && predicate != slt)
    return negate(compare(arith::invertPredicate(predicate), a, b));
  return {builder.createOrFold<arith::CmpIOp>(predicate, a.high, b.low),
          builder.createOrFold<arith::CmpIOp>(predicate, a.low, b.high)};
}

Interval RangeWriter::compute(Operation *op) {
  if (isa<IndexOp, LoadOp>(op))
    return getLeaf(op);
  if (auto mask = dyn_cast<TileMaskOp>(op))
    return {get(mask.getInner()).low, get(mask.getOuter()).high};
  auto in = llvm::map_to_vector(op->getOperands(),
                                [&](Value operand) { return get(operand); });
  Type type = op->getResult(0).getType();
  unsigned width = type.getIntOrFloatBitWidth();
  auto choose = [&](Value condition, Interval a, Interval b) -> Interval {
    return {arith::SelectOp::create(builder, condition, a.low, b.low),
            arith::SelectOp::create(builder, condition, a.high, b.high)};
  };
  auto join = [&](Interval a, Interval b) -> Interval {
    return {arith::MinSIOp::create(builder, a.low, b.low),
            arith::MaxSIOp::create(builder, a.high, b.high)};
  };
  auto number = [&](const APInt &value) -> Interval {
    return {constant(value), constant(value)};
  };
  auto subtract = [&](Interval a, Interval b) {
    return checkSum(applyToEnds<arith::SubIOp>(a, {b.high, b.low}), a, b);
  };
  return TypeSwitch<Operation *, Interval>(op)

      .Case([&](arith::AndIOp) {
        return applyToEnds<arith::AndIOp>(in[0], in[1]);
      })
      .Case(
          [&](arith::OrIOp) { return applyToEnds<arith::OrIOp>(in[0], in[1]); })
      .Case([&](arith::XOrIOp) {
        return applyToEnds<arith::OrIOp>(
            applyToEnds<arith::AndIOp>(in[0], negate(in[1])),
            applyToEnds<arith::AndIOp>(negate(in[0]), in[1]));
      })
      .Case([&](arith::CmpIOp test) {
        return compare(test.getPredicate(), in[0], in[1]);
      })
      .Case([&](arith::AddIOp) {
        return checkSum(applyToEnds<arith::AddIOp>(in[0], in[1]), in[0], in[1]);
      })
      .Case([&](arith::SubIOp) { return subtract(in[0], in[1]); })
      .Case([&](arith::MaxSIOp) {
        return applyToEnds<arith::MaxSIOp>(in[0], in[1]);
      })
      .Case([&](arith::MinSIOp) {
        return applyToEnds<arith::MinSIOp>(in[0], in[1]);
      })
      .Case([&](arith::DivSIOp) {
        return applyToEnds<arith::DivSIOp>(in[0], in[1]);
      })
      .Case([&](arith::RemSIOp) {
        Interval quotient = applyToEnds<arith::DivSIOp>(in[0], in[1]),
                 zero = number(APInt(width, 0));
        Interval largest = number(APInt(
            width, getConstantIntValue(op->getOperand(1)).value_or(1) - 1));
        Interval any{choose(compare(CmpIPredicate::sle, zero, in[0]).low, zero,
                            subtract(zero, largest))
                         .low,
                     largest.high};
        return choose(arith::CmpIOp::create(builder, CmpIPredicate::eq,
                                            quotient.low, quotient.high),
                      applyToEnds<arith::RemSIOp>(in[0], in[1]), any);
      })
      .Case([&](math::AbsIOp) {
        return applyToEnds<arith::MaxSIOp>(
            in[0], subtract(number(APInt(width, 0)), in[0]));
      })
      .Case([&](arith::SelectOp) {
        return choose(in[0].low, in[1],
                      choose(in[0].high, join(in[1], in[2]), in[2]));
      })
      .Case([&](arith::ExtSIOp) -> Interval {
        return {arith::ExtSIOp::create(builder, type, in[0].low),
                arith::ExtSIOp::create(builder, type, in[0].high)};
      })
      .Case([&](arith::TruncIOp) {
        return checkSum({arith::TruncIOp::create(builder, type, in[0].low),
                         arith::TruncIOp::create(builder, type, in[0].high)},
                        in[0], in[0]);
      });
}

} // namespace pw::chains
