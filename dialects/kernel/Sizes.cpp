#include "dialects/kernel/Sizes.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pw::kernel {
namespace {

bool isDefinedBefore(Value a, Value b) {
  Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
  if (a.getParentBlock() != b.getParentBlock())
    return a.getParentRegion()->isProperAncestor(b.getParentRegion());
  if (!x && !y)
    return cast<BlockArgument>(a).getArgNumber() <
           cast<BlockArgument>(b).getArgNumber();
  return !x || (y && x->isBeforeInBlock(y));
}

} // namespace

Shape normalize(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [](Size size) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return known ? getAsIndexOpFoldResult(size.getContext(), *known) : size;
  });
}

Sizes::Sizes(func::FuncOp function)
    : entry(&function.front()), location(function.getLoc()) {
  for (Operation &op : *entry) {
    if (!belongsToPrologue(&op))
      break;
    lastOfPrologue = &op;
    if (op.getNumOperands() == 2 && op.getNumResults() == 1)
      built.try_emplace({op.getName().getTypeID(),
                         getAsOpFoldResult(op.getOperand(0)),
                         getAsOpFoldResult(op.getOperand(1))},
                        op.getResult(0));
  }
}

bool Sizes::belongsToPrologue(Operation *op) {
  return isa_and_nonnull<arith::ArithDialect>(op->getDialect()) ||
         isa<tensor::DimOp, FrameOp, RequireOp, StrideOp>(op);
}

bool Sizes::isInPrologue(Size size) const {
  if (getConstantIntValue(size))
    return true;
  auto value = cast<Value>(size);
  Operation *op = value.getDefiningOp();
  return value.getParentBlock() == entry &&
         (!op || (lastOfPrologue && !lastOfPrologue->isBeforeInBlock(op)));
}

/// No size is negative, and no divisor is 0 where its code runs.
Size Sizes::getBound(Size size) {
  if (isInPrologue(size))
    return size;
  auto value = cast<Value>(size);
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() < 2 || !belongsToPrologue(op))
    return {};
  if (auto known = bounds.find(value); known != bounds.end())
    return known->second;
  Shape operands = normalize(getAsOpFoldResult(op->getOperands().take_back(2)));
  Size a = getBound(operands[0]), b = getBound(operands[1]), bound;
  if (isa<arith::MinSIOp>(op))
    bound = a && b ? min(a, b) : (a ? a : b);
  else if (isa<arith::DivUIOp>(op) && a && b == operands[1])
    bound = divide(a, max(b, constant(1)));
  else if (isa<arith::SubIOp, arith::DivUIOp, arith::RemUIOp>(op))
    bound = a;
  else if (a && b && isa<arith::MaxSIOp, arith::SelectOp>(op))
    bound = max(a, b);
  else if (a && b && isa<arith::AddIOp, arith::MulIOp>(op))
    bound = isa<arith::AddIOp>(op) ? add(a, b) : multiply(a, b);
  return bounds[value] = bound;
}

Shape Sizes::getBounds(ArrayRef<Size> shape) {
  return llvm::map_to_vector(shape, [&](Size size) { return getBound(size); });
}

Value Sizes::findLastOutside(ValueRange values) const {
  Value last;
  for (Value value : values)
    if (!builder && !isInPrologue(value) &&
        (!last || isDefinedBefore(last, value)))
      last = value;
  return last;
}

OpBuilder Sizes::getBuilder(Value after) const {
  if (builder)
    return *builder;
  if (after) {
    OpBuilder at(after.getContext());
    at.setInsertionPointAfterValue(after);
    return at;
  }
  return {entry, lastOfPrologue ? std::next(lastOfPrologue->getIterator())
                                : entry->begin()};
}

void Sizes::finish(const OpBuilder &at) {
  if (!builder && at.getInsertionPoint() != entry->begin())
    lastOfPrologue = &*std::prev(at.getInsertionPoint());
}

bool Sizes::areEqual(Size a, Size b) {
  // The factor of each term in a - b; the constant's is under null.
  llvm::SmallDenseMap<Value, uint64_t> factors;
  SmallVector<std::pair<Size, uint64_t>> pending{{a, 1}, {b, -1}};
  constexpr int maxTerms = 128;
  for (int visited = 0; !pending.empty(); ++visited) {
    auto [size, factor] = pending.pop_back_val();
    if (std::optional<int64_t> known = getConstantIntValue(size)) {
      factors[Value()] += factor * *known;
      continue;
    }
    Operation *op = cast<Value>(size).getDefiningOp();
    if (visited < maxTerms && isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op))
      pending.append(
          {{op->getOperand(0), factor},
           {op->getOperand(1), isa<arith::AddIOp>(op) ? factor : -factor}});
    else
      factors[cast<Value>(size)] += factor;
  }
  return llvm::all_of(llvm::make_second_range(factors), std::logical_not<>());
}

Size Sizes::constant(int64_t value) const {
  return getAsIndexOpFoldResult(location.getContext(), value);
}

Value Sizes::value(Size size) {
  auto known = dyn_cast<Attribute>(size);
  if (!known)
    return cast<Value>(size);
  Value &cached = constants[size];
  if (!cached)
    cached = insert([&](OpBuilder &at, Location loc) {
      return arith::ConstantOp::create(at, loc, cast<TypedAttr>(known));
    });
  return cached;
}

template <typename Op, typename Fold>
Size Sizes::apply(Size a, Size b, Fold fold) {
  auto x = getConstantIntValue(a), y = getConstantIntValue(b);
  if (x && y)
    return constant(static_cast<int64_t>(fold(*x, *y)));
  Size &result = built[{TypeID::get<Op>(), a, b}];
  if (result)
    return result;
  Value lhs = value(a), rhs = value(b);
  return result = getAsOpFoldResult(insert(
             [&](OpBuilder &at, Location loc) {
               return at.createOrFold<Op>(loc, lhs, rhs);
             },
             {lhs, rhs}));
}

Size Sizes::add(Size a, Size b) {
  if (isZeroInteger(a) || isZeroInteger(b))
    return isZeroInteger(a) ? b : a;
  return apply<arith::AddIOp>(a, b, std::plus<uint64_t>());
}

Size Sizes::subtract(Size a, Size b) {
  return apply<arith::SubIOp>(a, b, std::minus<uint64_t>());
}
// A divisor of 0 comes from an empty axis, whose code never runs.
Size Sizes::divide(Size a, Size b) {
  return apply<arith::DivUIOp>(
      a, b, [](uint64_t x, uint64_t y) { return y ? x / y : 0; });
}
Size Sizes::modulo(Size a, Size b) {
  return apply<arith::RemUIOp>(
      a, b, [](uint64_t x, uint64_t y) { return y ? x % y : 0; });
}
Size Sizes::min(Size a, Size b) {
  return apply<arith::MinSIOp>(a, b, std::ranges::min);
}
Size Sizes::max(Size a, Size b) {
  return apply<arith::MaxSIOp>(a, b, std::ranges::max);
}

Size Sizes::ceilDivide(Size a, Size b) {
  return divide(add(a, subtract(b, constant(1))), b);
}

Size Sizes::roundUp(Size a, int64_t multiple) {
  return multiply(ceilDivide(a, constant(multiple)), constant(multiple));
}

Sizes::Factors Sizes::factorize(Size size) {
  Factors factors;
  SmallVector<Size, 4> pending{size};
  constexpr int maxFactors = 128;
  int visited = 0;
  while (!pending.empty()) {
    // Each squaring of a size doubles its factors.
    if (++visited > maxFactors)
      return {1, {cast<Value>(size)}};
    Size next = pending.pop_back_val();
    if (auto known = getConstantIntValue(next))
      factors.constant = static_cast<int64_t>(
          static_cast<uint64_t>(factors.constant) * *known);
    else if (auto product = cast<Value>(next).getDefiningOp<arith::MulIOp>())
      pending.append({product.getLhs(), product.getRhs()});
    else
      factors.unknown.push_back(cast<Value>(next));
  }
  return factors;
}

Size Sizes::rebuild(Factors factors) {
  if (factors.constant == 0 || factors.unknown.empty())
    return constant(factors.constant);
  llvm::sort(factors.unknown, isDefinedBefore);
  Size result = factors.unknown.front();
  for (Value factor : llvm::drop_begin(factors.unknown))
    result = apply<arith::MulIOp>(result, factor, std::multiplies<>());
  if (factors.constant == 1)
    return result;
  return apply<arith::MulIOp>(result, constant(factors.constant),
                              std::multiplies<>());
}

Size Sizes::multiply(Size a, Size b) { return product({a, b}); }

Size Sizes::product(ArrayRef<Size> sizes) {
  Factors all;
  for (Size size : sizes) {
    Factors factors = factorize(size);
    all.constant = static_cast<int64_t>(static_cast<uint64_t>(all.constant) *
                                        factors.constant);
    all.unknown.append(factors.unknown);
  }
  return rebuild(std::move(all));
}

Size Sizes::divideExactly(Size a, Size b) {
  Factors dividend = factorize(a), divisor = factorize(b);
  if (divisor.constant == 0 || dividend.constant % divisor.constant)
    return {};
  dividend.constant /= divisor.constant;
  for (Value factor : divisor.unknown) {
    auto *match = llvm::find(dividend.unknown, factor);
    if (match == dividend.unknown.end())
      return {};
    dividend.unknown.erase(match);
  }
  return rebuild(std::move(dividend));
}

Shape Sizes::strides(ArrayRef<Size> shape) {
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    result.push_back(product(shape.drop_front(axis + 1)));
  return result;
}

Value Sizes::compare(arith::CmpIPredicate predicate, Size a, Size b) {
  Value x = value(a), y = value(b);
  return insert(
      [&](OpBuilder &at, Location loc) {
        return at.createOrFold<arith::CmpIOp>(loc, predicate, x, y);
      },
      {x, y});
}

Size Sizes::select(Value condition, Size a, Size b) {
  Value x = value(a), y = value(b);
  return getAsOpFoldResult(insert(
      [&](OpBuilder &at, Location loc) {
        return at.createOrFold<arith::SelectOp>(loc, condition, x, y);
      },
      {condition, x, y}));
}

} // namespace pw::kernel
