#include "passes/GPU/Scatters/Cones.h"

#include "dialects/kernel/Order.h"
#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// Whether nothing writes the buffer from the start of `kernel` to the start of
/// `later`.
bool staysUnchanged(Value buffer, FusedOp kernel, FusedOp later) {
  // Any other buffer may be a second name for the same memory.
  if (!isa<BlockArgument>(buffer) && !buffer.getDefiningOp<memref::AllocOp>())
    return false;
  Block *block = kernel->getBlock();
  while (!block->findAncestorOpInBlock(*later))
    block = block->getParentOp()->getBlock();
  Operation *from = block->findAncestorOpInBlock(*kernel),
            *to = block->findAncestorOpInBlock(*later);
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if (isa<LoadOp, GatherOp, FiberOp, memref::LoadOp>(user))
      return true;
    Operation *place = block->findAncestorOpInBlock(*user);
    return isa<StoreOp, ScatterOp>(user) &&
           (!place || place->isBeforeInBlock(from) ||
            to->isBeforeInBlock(place) || user->getParentOp() == to);
  });
}

class FieldComparer {
public:
  FieldComparer(const Field &a, const Field &b) : first(a), second(b) {}

  bool areEqual(Value a, Value b) {
    if (!compared.insert({a, b}).second)
      return true;
    Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
    bool isOutside = !x || !y || x->getParentOp() != first.kernel ||
                     y->getParentOp() != second.kernel;
    if (isOutside)
      return a.getType() == b.getType() &&
             getAsOpFoldResult(a) == getAsOpFoldResult(b);
    if (x->getName() != y->getName() || a.getType() != b.getType() ||
        cast<OpResult>(a).getResultNumber() !=
            cast<OpResult>(b).getResultNumber() ||
        isa<ReduceOp, RunningOp, DotOp>(x))
      return false;
    if (auto access = dyn_cast<AccessOpInterface>(x))
      return areEqual(access, cast<AccessOpInterface>(y));
    // Equal indices pass or fail together, whatever the message.
    return (isa<GuardOp>(x) ||
            x->getAttrDictionary() == y->getAttrDictionary()) &&
           llvm::equal(x->getOperands(), y->getOperands(),
                       [&](Value p, Value q) { return areEqual(p, q); });
  }

private:
  bool areEqual(AccessOpInterface x, AccessOpInterface y) {
    Linear p = x.getPosition(), q = y.getPosition();
    Value buffer = getBuffer(x);
    auto gather = dyn_cast<GatherOp>(*x);
    return buffer == getBuffer(y) && p.offset == q.offset &&
           pick(p.strides, first.axes) == pick(q.strides, second.axes) &&
           (!buffer || first.kernel == second.kernel ||
            staysUnchanged(buffer, first.kernel, second.kernel)) &&
           (!gather || areEqual(gather.getAt(), cast<GatherOp>(*y).getAt()));
  }

  Field first, second;
  /// One difference ends the whole comparison, so these were all equal.
  DenseSet<std::pair<Value, Value>> compared;
};

constexpr int64_t noLimit = INT64_MAX;

int64_t findReach(IndexOp index) {
  Linear position = index.getPosition();
  Shape shape = cast<FusedOp>(index->getParentOp()).getSizes();
  auto magnitude = [](Size size) -> uint64_t {
    return std::abs(getConstantIntValue(size).value_or(noLimit));
  };
  uint64_t reach = magnitude(position.offset);
  for (auto [size, stride] : llvm::zip(shape, position.strides))
    reach =
        llvm::SaturatingMultiplyAdd(magnitude(size), magnitude(stride), reach);
  return static_cast<int64_t>(std::min<uint64_t>(reach, noLimit));
}

int64_t findLimit(Value value, int depth) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return *known == nowhere ? 0 : std::abs(*known);
  Operation *op = value.getDefiningOp();
  if (!op || !depth)
    return noLimit;
  auto of = [&](Value operand) { return findLimit(operand, depth - 1); };
  auto ofConstant = [](Value operand) {
    int64_t known = getConstantIntValue(operand).value_or(-1);
    return known < 0 ? noLimit : known;
  };
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    // A range check bounds the index that it lets pass.
    auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
    auto ofArm = [&](Value arm, arith::CmpIPredicate passes) {
      return test && test.getPredicate() == passes && test.getLhs() == arm
                 ? ofConstant(test.getRhs())
                 : of(arm);
    };
    return std::max(ofArm(select.getTrueValue(), arith::CmpIPredicate::ult),
                    ofArm(select.getFalseValue(), arith::CmpIPredicate::uge));
  }
  if (auto index = dyn_cast<IndexOp>(op))
    return findReach(index);
  if (isa<arith::MinUIOp, arith::RemUIOp, arith::AndIOp>(op))
    return ofConstant(op->getOperand(1));
  if (isa<arith::ExtSIOp>(op))
    return of(op->getOperand(0));
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
      !value.getType().isInteger(64))
    return noLimit;
  uint64_t a = of(op->getOperand(0)), b = of(op->getOperand(1));
  return static_cast<int64_t>(std::min<uint64_t>(
      isa<arith::MulIOp>(op) ? llvm::SaturatingMultiply(a, b) : a + b,
      noLimit));
}

} // namespace

SmallVector<Operation *> listCone(FusedOp kernel, ValueRange values,
                                  function_ref<bool(Value)> stopsAt) {
  llvm::SetVector<Operation *> cone;
  auto need = [&](ValueRange operands) {
    for (Value value : operands)
      if (value.getParentBlock() == kernel.getBody() &&
          !(stopsAt && stopsAt(value)))
        cone.insert(value.getDefiningOp());
  };
  need(values);
  for (size_t i = 0; i < cone.size(); ++i)
    need(cone[i]->getOperands());
  SmallVector<Operation *> ops = llvm::to_vector(cone);
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

bool isOverwritten(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  return load &&
         llvm::any_of(load.getBuffer().getUsers(), [&](Operation *user) {
           auto store = dyn_cast<StoreOp>(user);
           return store && user->getBlock() == op->getBlock() &&
                  getOrigin(store) == getOrigin(load);
         });
}

bool canRepeat(Operation *op) {
  return !isa<ReduceOp, RunningOp, DotOp>(op) && !isOverwritten(op);
}

bool areEqual(const Field &earlier, const Field &later) {
  return pick(FusedOp(earlier.kernel).getSizes(), earlier.axes) ==
             pick(FusedOp(later.kernel).getSizes(), later.axes) &&
         FieldComparer(earlier, later).areEqual(earlier.value, later.value);
}

std::optional<int64_t> findLimit(Value value) {
  // Each step may branch, so this bounds the time.
  constexpr int maxDepth = 12;
  int64_t limit = findLimit(value, maxDepth);
  return limit == noLimit ? std::nullopt : std::optional(limit);
}

} // namespace pw::gpu
