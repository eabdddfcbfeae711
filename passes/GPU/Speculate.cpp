// A branch costs a thread about four instructions, and keeps ptxas from
// overlapping the work on both sides of it. And div.rn computes the reciprocal
// anew each time, and takes its slow path for a dividend of 0.

#include "passes/GPU/Assembly.h"
#include "passes/GPU/Halves.h"
#include "passes/GPU/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/Math/Quotients.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_GPUSPECULATEPASS
#include "passes/GPU/Passes.h.inc"

namespace {

using math::Guess;
using math::Num;

/// The values that a branch may keep alive for its slow path. With more, rows
/// that are held in registers spill, and other kernels gain nothing.
constexpr int64_t maxKeptValues = 4;
/// The ops that the slow path may repeat to take in one more member.
constexpr size_t maxRepeatedOps = 40;

/// What kernel.rarely has become: a call, or else the usual values.
bool isRareCall(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  if (!branch || !branch.getNumResults() ||
      !llvm::hasSingleElement(*branch.elseBlock()) ||
      !llvm::hasNItems(*branch.thenBlock(), 2))
    return false;
  auto call = dyn_cast<func::CallOp>(branch.thenBlock()->front());
  return call && call.getCallee().starts_with("pw.") &&
         llvm::equal(call.getResults(), branch.thenYield().getOperands());
}

/// Whether a division takes two halves of this type, and gives only one.
bool dividesHalves(Operation *op, Type half) {
  return isa<arith::DivFOp>(op) && op->getResult(0).getType().isF32() &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) {
                        if (auto negation =
                                operand.getDefiningOp<arith::NegFOp>())
                          operand = negation.getOperand();
                        return gpu::findHalf(operand, half) ||
                               gpu::findConstantHalf(operand, half);
                      }) &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           return isa<arith::TruncFOp>(user) &&
                  user->getResult(0).getType() == half;
         });
}

bool hasSlowPath(Operation *op) {
  if (isa<arith::DivFOp>(op))
    return isa<Float32Type, Float64Type>(op->getResult(0).getType());
  if (isa<mlir::math::SqrtOp>(op))
    return op->getResult(0).getType().isF32();
  return isRareCall(op);
}

SetVector<Value> getInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

/// Ops with slow paths, and those between them that use their results.
using Group = SetVector<Operation *>;

bool isUsedAfter(Value value, Operation *op) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    Operation *own = op->getBlock()->findAncestorOpInBlock(*user);
    return !own || op->isBeforeInBlock(own);
  });
}

/// Those that only the slow path needs at the group's end.
int64_t countKeptValues(const Group &group) {
  SetVector<Value> inputs;
  for (Operation *op : group)
    inputs.set_union(getInputs(op));
  return llvm::count_if(inputs, [&](Value input) {
    return !group.contains(input.getDefiningOp()) &&
           input.getParentBlock() == group.back()->getBlock() &&
           !matchPattern(input, m_Constant()) &&
           !isUsedAfter(input, group.back());
  });
}

Group findGroup(Operation *first) {
  Group group;
  group.insert(first);
  size_t settled = 1;
  for (Operation *op = first->getNextNode();
       op && group.size() <= settled + maxRepeatedOps; op = op->getNextNode()) {
    if (hasSlowPath(op)) {
      group.insert(op);
      if (countKeptValues(group) > maxKeptValues)
        break;
      settled = group.size();
      continue;
    }
    bool isPlain = isPure(op) && !op->getNumRegions() &&
                   isa<arith::ArithDialect, mlir::math::MathDialect,
                       kernel::KernelDialect>(op->getDialect());
    if (!isPlain)
      break;
    if (llvm::any_of(op->getOperands(), [&](Value operand) {
          return group.contains(operand.getDefiningOp());
        }))
      group.insert(op);
  }
  while (group.size() > settled)
    group.pop_back();
  return group;
}

/// LLVM would take a lone division out of its branch, and select its result.
void pinDown(Operation &op) {
  if (isRareCall(&op))
    return;
  gpu::hideFromLLVM(matchPattern(op.getOperand(0), m_Constant())
                        ? op.getOpOperands().back()
                        : op.getOpOperands().front());
}

class Speculator {
public:
  explicit Speculator(mlir::gpu::GPUModuleOp device)
      : symbols(device), location(device.getLoc()) {}

  /// Outer blocks go first, so that inner ones see only repaired values.
  void run(Block &block) {
    math::Builder builder = createBuilder();
    // Before any use of a quotient is moved to a branch's result.
    for (auto op : llvm::make_early_inc_range(block.getOps<arith::DivFOp>())) {
      builder.ops.setInsertionPoint(op);
      if (dividesHalves(op, builder.ops.getBF16Type()))
        bfloatDivisions.insert(op);
      if (!dividesHalves(op, builder.ops.getF16Type()))
        continue;
      op.replaceAllUsesWith(
          divideHalves(builder.wrap(op.getLhs()), builder.wrap(op.getRhs()))
              .value);
      op.erase();
    }
    SmallVector<Block *> inner;
    for (Operation &op : block)
      if (!isRareCall(&op))
        for (Region &region : op.getRegions())
          llvm::append_range(inner, llvm::make_pointer_range(region));
    // A builder reuses what it has built, so it must not go back to earlier
    // ops.
    math::Builder guesses = createBuilder();
    for (Operation *op = &block.front(); op; op = op->getNextNode())
      if (hasSlowPath(op))
        op = speculate(findGroup(op), guesses);
    for (Block *nested : inner)
      run(*nested);
  }

  /// Only now, since values are keys until then.
  void eraseReplaced() {
    for (Operation *op : replaced)
      op->erase();
  }

private:
  math::Builder createBuilder() {
    return {symbols, {true, true, true, false, false, true}, location};
  }

  Guess getInverse(Value divisor, math::Builder &builder) {
    if (divisor.getParentBlock() == builder.ops.getBlock() ||
        matchPattern(divisor, m_Constant()))
      return guessInverse(builder.wrap(divisor));
    auto &[value, isRight] = hoistedInverses[divisor];
    if (!value) {
      math::Builder outer = createBuilder();
      outer.ops.setInsertionPointAfterValue(divisor);
      Guess inverse = guessInverse(outer.wrap(divisor));
      value = inverse.value, isRight = inverse.isRight;
    }
    return {builder.wrap(value), builder.wrap(isRight)};
  }

  Guess guess(Operation *op, math::Builder &builder) {
    Num a = builder.wrap(op->getOperand(0));
    if (isa<mlir::math::SqrtOp>(op))
      return guessRoot(a);
    Value b = op->getOperand(1);
    if (auto negation = b.getDefiningOp<arith::NegFOp>())
      a = -a, b = negation.getOperand();
    Guess inverse = getInverse(b, builder);
    if (bfloatDivisions.contains(op))
      return guessBfloatQuotient(a, inverse);
    return a.getConstant() == 1 ? inverse
                                : guessQuotient(a, builder.wrap(b), inverse);
  }

  /// Returns the branch.
  Operation *speculate(const Group &group, math::Builder &builder) {
    Operation *last = group.back();
    SmallVector<Value> results;
    for (Operation *op : group)
      for (Value result : op->getResults())
        if (isUsedAfter(result, last))
          results.push_back(result);

    ImplicitLocOpBuilder slow(last->getLoc(), last->getNextNode());
    Value never = arith::ConstantIntOp::create(slow, 0, 1);
    auto isRare = LLVM::ExpectOp::create(slow, never, never);
    auto branch =
        scf::IfOp::create(slow, ValueRange(results).getTypes(), isRare,
                          /*addThenBlock=*/true, /*addElseBlock=*/true);
    for (auto [result, repaired] : llvm::zip(results, branch.getResults()))
      result.replaceUsesWithIf(repaired, [&](OpOperand &use) {
        Operation *user =
            last->getBlock()->findAncestorOpInBlock(*use.getOwner());
        return !user || last->isBeforeInBlock(user);
      });
    IRMapping copies;
    slow.setInsertionPointToStart(branch.thenBlock());
    for (Operation *op : group)
      slow.clone(*op, copies);
    pinDown(branch.thenBlock()->front());
    scf::YieldOp::create(slow, llvm::map_to_vector(results, [&](Value result) {
                           return copies.lookup(result);
                         }));
    slow.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(slow, results);

    std::optional<Num> allRight;
    for (Operation *op : llvm::make_filter_range(group, hasSlowPath)) {
      builder.ops.setInsertionPoint(op);
      builder.ops.setLoc(op->getLoc());
      Num isRight;
      if (auto call = dyn_cast<scf::IfOp>(op)) {
        op->replaceAllUsesWith(call.elseYield().getOperands());
        isRight = !builder.wrap(call.getCondition());
      } else {
        Guess usual = guess(op, builder);
        op->getResult(0).replaceAllUsesWith(usual.value);
        isRight = usual.isRight;
      }
      allRight = allRight ? *allRight & isRight : isRight;
      replaced.push_back(op);
    }
    isRare.getValMutable().set((!*allRight).value);
    return branch;
  }

  SymbolTable symbols;
  Location location;
  DenseMap<Value, std::pair<Value, Value>> hoistedInverses;
  DenseSet<Operation *> bfloatDivisions;
  SmallVector<Operation *> replaced;
};

struct GpuSpeculate : impl::GpuSpeculatePassBase<GpuSpeculate> {
  void runOnOperation() override {
    for (auto device : getOperation().getOps<mlir::gpu::GPUModuleOp>()) {
      Speculator speculator(device);
      for (auto function : device.getOps<mlir::gpu::GPUFuncOp>())
        for (Block &block : function.getBody())
          speculator.run(block);
      speculator.eraseReplaced();
    }
  }
};

} // namespace
} // namespace pw
