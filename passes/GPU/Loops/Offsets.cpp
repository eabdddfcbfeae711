#include "passes/GPU/Loops/Offsets.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// Keeps the search short where sums share their operands.
constexpr int maxDepth = 10;
/// A ring of carries has at most a few places.
constexpr size_t maxListedValues = 4;
/// Larger numbers count as unknown, so that no product of two overflows.
constexpr int64_t maxKnown = INT32_MAX;

int64_t getKnown(Value value) {
  int64_t known = getConstantIntValue(value).value_or(0);
  return known > 0 && known <= maxKnown ? known : 0;
}

int64_t countValues(Value source) {
  if (auto remainder = source.getDefiningOp<arith::RemUIOp>())
    return getKnown(remainder.getRhs());
  auto loop = dyn_cast<LoopOp>(source.getParentBlock()->getParentOp());
  if (!loop || source != loop.getStep())
    return 0;
  auto least = loop.getSteps().getDefiningOp<arith::MinSIOp>();
  return getKnown(least ? least.getRhs() : loop.getSteps());
}

std::optional<Progression> follow(Size offset, LoopOp loop, Sizes &sizes,
                                  int depth) {
  if (isDefinedOutside(offset, loop) || getConstantIntValue(offset))
    return Progression{normalize(offset).front(), sizes.constant(0)};
  auto value = cast<Value>(offset);
  if (value == loop.getStep())
    return Progression{sizes.constant(0), sizes.constant(1)};
  Operation *op = value.getDefiningOp();
  if (depth == maxDepth ||
      !isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return std::nullopt;
  auto a = follow(op->getOperand(0), loop, sizes, depth + 1),
       b = follow(op->getOperand(1), loop, sizes, depth + 1);
  if (!a || !b)
    return std::nullopt;
  if (isa<arith::AddIOp>(op))
    return Progression{sizes.add(a->first, b->first),
                       sizes.add(a->stride, b->stride)};
  if (isa<arith::SubIOp>(op))
    return Progression{sizes.subtract(a->first, b->first),
                       sizes.subtract(a->stride, b->stride)};
  if (!isZeroInteger(b->stride))
    std::swap(a, b);
  if (!isZeroInteger(b->stride))
    return std::nullopt;
  return Progression{sizes.multiply(a->first, b->first),
                     sizes.multiply(a->stride, b->first)};
}

} // namespace

Offset::Offset(Size size) {
  add(size, 1, 0);
  llvm::erase_if(terms, [](Term term) { return !term.factor; });
}

void Offset::add(Size size, int64_t factor, int depth) {
  if (std::optional<int64_t> known = getConstantIntValue(size)) {
    constant += factor * *known;
    return;
  }
  auto value = cast<Value>(size);
  Operation *op = depth < maxDepth ? value.getDefiningOp() : nullptr;
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
    add(op->getOperand(0), factor, depth + 1);
    add(op->getOperand(1), isa<arith::AddIOp>(op) ? factor : -factor,
        depth + 1);
    return;
  }
  if (isa_and_nonnull<arith::MulIOp>(op) && std::abs(factor) <= maxKnown)
    for (int side : {0, 1})
      if (int64_t scale = getKnown(op->getOperand(side)))
        return add(op->getOperand(1 - side), factor * scale, depth + 1);
  for (Term &term : terms) {
    if (term.source == value) {
      term.factor += factor;
      return;
    }
  }
  terms.push_back({value, factor, countValues(value)});
}

bool Offset::isMultipleOf(int64_t divisor) const {
  return constant % divisor == 0 && llvm::all_of(terms, [&](Term term) {
           return term.factor % divisor == 0;
         });
}

SmallVector<int64_t, 4> Offset::listValues() const {
  SmallVector<int64_t, 4> values{constant};
  for (Term term : terms) {
    if (!term.count || values.size() * term.count > maxListedValues)
      return {};
    for (int64_t earlier : llvm::to_vector(values))
      for (int64_t source = 1; source < term.count; ++source)
        values.push_back(earlier + source * term.factor);
  }
  return values;
}

std::optional<Progression> findProgression(Size offset, LoopOp loop,
                                           Sizes &sizes) {
  return follow(offset, loop, sizes, 0);
}

bool isDefinedOutside(Size size, Operation *loop) {
  auto value = dyn_cast<Value>(size);
  return !value || !loop->isAncestor(value.getParentBlock()->getParentOp());
}

bool isWrittenIn(Operation *loop, Value buffer) {
  return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
    return loop->isAncestor(user) &&
           !hasSingleEffect<MemoryEffects::Read>(user, buffer);
  });
}

} // namespace pw::gpu
