#include "passes/Chains/Scalars.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

/// These keep the time for one op independent of the length of the program.
constexpr int maxDepth = 6;
constexpr size_t maxFactors = 16;

/// Moving a factor like this makes no value overflow or vanish, but for one
/// that nearly did.
bool isModerate(double scale) {
  return std::abs(scale) >= 0x1p-20 && std::abs(scale) <= 0x1p20;
}

/// Whether no positive factor changes the value.
bool ignoresScale(Value x) {
  std::optional<double> number = getNumber(x);
  return number && (*number == 0 || std::isinf(*number));
}

arith::CmpIPredicate swapSides(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  for (auto [one, other] : {std::pair(slt, sgt), std::pair(sle, sge)})
    if (predicate == one || predicate == other)
      return predicate == one ? other : one;
  return predicate;
}

/// A select between a value and 0.
arith::SelectOp matchGate(Value x) {
  auto select = x.getDefiningOp<arith::SelectOp>();
  return select && getNumber(select.getFalseValue()) == 0.0 ? select : nullptr;
}

/// The offset and the strides of an index or a constant, if all are small.
std::optional<SmallVector<int64_t>> matchTerms(Value x, unsigned rank) {
  SmallVector<int64_t> terms(rank + 1);
  if (auto index = x.getDefiningOp<IndexOp>())
    terms.assign(index.getStaticTerms().begin(), index.getStaticTerms().end());
  else
    terms[0] = x.getType().isInteger(64)
                   ? getConstantIntValue(x).value_or(INT64_MAX)
                   : INT64_MAX;
  return llvm::all_of(terms, llvm::isInt<31>) ? std::optional(terms)
                                              : std::nullopt;
}

} // namespace

unsigned Scalars::SameOp::getHashValue(Operation *op) {
  return OperationEquivalence::computeHash(
      op, OperationEquivalence::directHashValue,
      OperationEquivalence::ignoreHashValue,
      OperationEquivalence::IgnoreLocations);
}

bool Scalars::SameOp::isEqual(Operation *a, Operation *b) {
  auto isKey = [](Operation *op) {
    return op == getEmptyKey() || op == getTombstoneKey();
  };
  return a == b || (!isKey(a) && !isKey(b) &&
                    OperationEquivalence::isEquivalentTo(
                        a, b, OperationEquivalence::IgnoreLocations));
}

/// A duplicate stays behind, as a dead op.
Value Scalars::intern(Value value) {
  auto result = dyn_cast<OpResult>(value);
  if (!result || !traits.isInside(value))
    return value;
  return (*built.insert(result.getOwner()).first)
      ->getResult(result.getResultNumber());
}

Value Scalars::apply(Operation *op, ValueRange operands) {
  if (Value result = simplifyIndices(op, operands))
    return result;
  if (llvm::any_of(operands, [&](Value x) { return traits.of(x).isInexact; }))
    if (Value result = simplifyFloats(op, operands))
      return result;
  return intern(cloneOrFold(builder, op, operands).front());
}

Value Scalars::simplifyIndices(Operation *op, ValueRange operands) {
  if (isa<arith::IndexCastOp>(op))
    if (auto inner = operands[0].getDefiningOp<arith::IndexCastOp>();
        inner && inner.getIn().getType() == op->getResult(0).getType())
      return inner.getIn();
  // Sums of narrower integers wrap as the wide ones do.
  auto widen = [](Value x) {
    auto narrowing = x.getDefiningOp<arith::TruncIOp>();
    return narrowing ? narrowing.getIn() : nullptr;
  };
  if (isa<arith::AddIOp, arith::SubIOp>(op) && llvm::all_of(operands, widen))
    if (Value sum = simplifyIndices(op, llvm::map_to_vector(operands, widen)))
      return make<arith::TruncIOp>(op->getResult(0).getType(), sum);
  if (!isa<arith::AddIOp, arith::SubIOp, arith::CmpIOp>(op) ||
      llvm::none_of(operands,
                    [](Value x) { return x.getDefiningOp<IndexOp>(); }))
    return nullptr;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  auto a = matchTerms(operands[0], traits.axes.rank),
       b = matchTerms(operands[1], traits.axes.rank);
  if (!a || !b ||
      (compare && compare.getPredicate() >= arith::CmpIPredicate::ult))
    return nullptr;
  for (auto [own, other] : llvm::zip(*a, *b))
    own += isa<arith::AddIOp>(op) ? other : -other;
  // Tests of one difference then have one index, whichever way they are
  // written.
  auto predicate = compare ? compare.getPredicate() : arith::CmpIPredicate::eq;
  if (compare && (*a)[traits.axes.column + 1] < 0) {
    predicate = swapSides(predicate);
    for (int64_t &term : *a)
      term = -term;
  }
  Value index = access<IndexOp>(unpackLinear(*a, {}, op->getContext()));
  return compare
             ? make<arith::CmpIOp>(predicate, index,
                                   make<arith::ConstantIntOp>(int64_t{0}, 64))
             : index;
}

Value Scalars::simplifyFloats(Operation *op, ValueRange x) {
  if (isa<arith::ExtFOp>(op)) {
    auto rounding = x[0].getDefiningOp<arith::TruncFOp>();
    return isRelaxed && rounding && isInexact(rounding.getIn()) &&
                   op->getResult(0).getType().isF32()
               ? rounding.getIn()
               : nullptr;
  }
  if (!x.back().getType().isF32())
    return nullptr;
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp) { return add(unround(x[0]), unround(x[1])); })
      .Case(
          [&](arith::SubFOp) { return subtract(unround(x[0]), unround(x[1])); })
      .Case(
          [&](arith::MulFOp) { return multiply(unround(x[0]), unround(x[1])); })
      .Case([&](arith::NegFOp) { return scale(-1, x[0]); })
      .Case([&](arith::SelectOp) { return select(x[0], x[1], x[2]); })
      .Case([&](arith::DivFOp) {
        double divisor = getNumber(x[1]).value_or(0);
        return isModerate(divisor) ? scale(1 / divisor, x[0]) : nullptr;
      })
      .Case([&](arith::CmpFOp compare) {
        Scaled lhs = unscale(x[0]);
        return lhs.scale > 0 && ignoresScale(x[1])
                   ? make<arith::CmpFOp>(compare.getPredicate(), lhs.value,
                                         x[1])
                   : nullptr;
      })
      .Default(Value());
}

Value Scalars::constant(double number) {
  return make<arith::ConstantOp>(
      TypedAttr(builder.getF32FloatAttr(static_cast<float>(number))));
}

Scaled Scalars::unscale(Value x) {
  if (auto product = x.getDefiningOp<arith::MulFOp>(); product && isInexact(x))
    if (double factor = getNumber(product.getRhs()).value_or(0);
        isModerate(factor))
      return {factor, product.getLhs()};
  return {1, x};
}

Value Scalars::scale(double factor, Value x) {
  if (Scaled inner = unscale(x); isModerate(factor * inner.scale)) {
    factor *= inner.scale;
    x = inner.value;
  }
  return make<arith::MulFOp>(x, constant(factor));
}

Value Scalars::multiply(Value a, Value b) {
  if (getNumber(a))
    std::swap(a, b);
  if (std::optional<double> factor = getNumber(b))
    return scale(*factor, a);
  Scaled lhs = unscale(a), rhs = unscale(b);
  return scale(lhs.scale,
               scale(rhs.scale, make<arith::MulFOp>(lhs.value, rhs.value)));
}

Value Scalars::add(Value a, Value b) {
  Scaled lhs = unscale(a), rhs = unscale(b);
  return lhs.scale == rhs.scale
             ? scale(lhs.scale, make<arith::AddFOp>(lhs.value, rhs.value))
             : make<arith::AddFOp>(a, b);
}

Value Scalars::subtract(Value a, Value b) {
  Scaled lhs = unscale(a), rhs = unscale(b);
  if (lhs.scale != rhs.scale)
    return make<arith::SubFOp>(a, b);
  // p·x - p·y is p·(x - y).
  auto one = lhs.value.getDefiningOp<arith::MulFOp>(),
       other = rhs.value.getDefiningOp<arith::MulFOp>();
  for (unsigned i = 0; one && other && one != other && i < 4; ++i)
    if (Value shared = one->getOperand(i / 2);
        shared == other->getOperand(i % 2) && isInexact(shared))
      return scale(lhs.scale,
                   multiply(shared, subtract(one->getOperand(1 - i / 2),
                                             other->getOperand(1 - i % 2))));
  return scale(lhs.scale, make<arith::SubFOp>(lhs.value, rhs.value));
}

Value Scalars::select(Value condition, Value a, Value b) {
  if (getNumber(b) == 0.0) {
    SmallVector<Value> gates;
    listConjuncts(condition, gates);
    a = ungate(a, gates);
  }
  if (Scaled lhs = unscale(a); lhs.scale > 0 && ignoresScale(b))
    return scale(lhs.scale, make<arith::SelectOp>(condition, lhs.value, b));
  if (Scaled rhs = unscale(b); rhs.scale > 0 && ignoresScale(a))
    return scale(rhs.scale, make<arith::SelectOp>(condition, a, rhs.value));
  return make<arith::SelectOp>(condition, a, b);
}

/// `x` where the gates are known to hold.
Value Scalars::ungate(Value x, ArrayRef<Value> gates, int depth) {
  if (!isInexact(x) || depth > maxDepth)
    return x;
  if (arith::SelectOp select = matchGate(x)) {
    SmallVector<Value> all(gates);
    listConjuncts(select.getCondition(), all);
    return all.size() == gates.size() ? select.getTrueValue() : x;
  }
  Operation *op = x.getDefiningOp();
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    return x;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return ungate(operand, gates, depth + 1);
  });
  return llvm::equal(operands, op->getOperands()) ? x : apply(op, operands);
}

/// A value that is about to meet an inexact one, without the roundings of the
/// arithmetic that each point would repeat. Its other uses keep them, so that
/// no mask changes.
Value Scalars::unround(Value x, int depth) {
  if (!isRelaxed || depth > maxDepth || isInexact(x) || !traits.fillsTile(x))
    return x;
  Operation *op = x.getDefiningOp();
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp>(op))
    return apply(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                   return unround(operand, depth + 1);
                 }));
  auto rounding = isa<arith::ExtFOp>(op)
                      ? op->getOperand(0).getDefiningOp<arith::TruncFOp>()
                      : nullptr;
  if (!rounding)
    return x;
  if (auto conversion = rounding.getIn().getDefiningOp<arith::SIToFPOp>())
    return make<arith::SIToFPOp>(x.getType(), conversion.getIn());
  return rounding.getIn().getType().isF32() &&
                 isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                                 arith::NegFOp>(
                     rounding.getIn().getDefiningOp())
             ? unround(rounding.getIn(), depth)
             : x;
}

Product Scalars::factorize(Value x) {
  Product product;
  SmallVector<Value> pending{x};
  while (!pending.empty()) {
    Scaled next = unscale(pending.pop_back_val());
    product.scale *= next.scale;
    Operation *op =
        isInexact(next.value) &&
                traits.variesAlong(next.value, traits.axes.column) &&
                product.factors.size() + pending.size() < maxFactors
            ? next.value.getDefiningOp()
            : nullptr;
    if (isa_and_nonnull<arith::MulFOp>(op)) {
      pending.append({op->getOperand(1), op->getOperand(0)});
    } else if (isa_and_nonnull<arith::DivFOp>(op) &&
               !traits.variesAlong(op->getOperand(1), traits.axes.column)) {
      pending.push_back(op->getOperand(0));
      product.divisors.push_back(op->getOperand(1));
    } else if (arith::SelectOp select = op ? matchGate(next.value) : nullptr) {
      pending.push_back(select.getTrueValue());
      listConjuncts(select.getCondition(), product.gates);
    } else {
      product.factors.push_back(next.value);
    }
  }
  return product;
}

Value Scalars::multiplyOut(const Product &product) {
  Value x = product.factors.front();
  for (Value factor : llvm::drop_begin(product.factors))
    x = make<arith::MulFOp>(x, factor);
  for (Value divisor : product.divisors)
    x = make<arith::DivFOp>(x, divisor);
  for (Value gate : product.gates)
    x = make<arith::SelectOp>(gate, x, constant(0));
  return scale(product.scale, x);
}

} // namespace pw::chains
