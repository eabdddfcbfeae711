// Calls, assertions, loops and branches.

#include "passes/Upstream/Importer.h"

#include "passes/Transforms/Bodies.h"
#include "passes/Transforms/Calls.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pw::upstream {
namespace {

/// Each level takes a few KiB of the stack.
constexpr size_t maxInlinedDepth = 64;

} // namespace

/// A function of scalars has no meaning of its own in pw, so it is inlined.
LogicalResult Importer::importCall(func::CallOp op) {
  auto callee = symbols.lookup<func::FuncOp>(op.getCallee());
  if (!domain && passesOnlyTensors(callee))
    return copyOp(op);
  if (callee == function || llvm::is_contained(callers, callee))
    return op.emitError() << op.getCalleeAttr()
                          << " calls itself; pw has no recursion";
  if (!callee.getBody().hasOneBlock())
    return refuse(op) << op.getCalleeAttr()
                      << " needs a body of exactly one block";
  if (callers.size() == maxInlinedDepth)
    return refuse(op) << "calls on scalars nest more than " << maxInlinedDepth
                      << " deep";
  if (hasCustomRule(callee))
    return refuse(op) << "a function with a custom rule must take only tensors";
  callers.push_back(callee);
  alias(callee.getArguments(), op.getOperands());
  if (failed(importBlock(callee.front())))
    return failure();
  alias(op.getResults(), callee.front().getTerminator()->getOperands());
  callers.pop_back();
  return success();
}

/// A bad index is the one way in which data can make a pw program fail.
LogicalResult Importer::importAssert(cf::AssertOp op) {
  Expr holds = get(op.getArg());
  if (matchPattern(Value(holds), m_One()))
    return success();
  Expr fails = invert(holds);
  if (domain && domain->mask)
    fails = fails & wrap(domain->mask);
  Expr counted = fails.cast(scope.builder->getI64Type());
  if (domain)
    counted =
        counted.expand(domain->shape)
            .sum(llvm::to_vector(llvm::seq<int64_t>(domain->shape.size())),
                 false);
  Expr one = fails.construct<OnesOp>({fails.index(1)}, fails.getElementType());
  scope.checks.push_back(one.apply<GatherOp>(counted));
  return success();
}

Value Importer::afterChecks(Value result) const {
  for (Value passed : scope.checks)
    result = where(wrap(passed), wrap(result)).retype(result.getType());
  return result;
}

FailureOr<Exprs> Importer::within(OpenBody &body,
                                  function_ref<FailureOr<Exprs>()> build) {
  llvm::SaveAndRestore inside(scope, {&body.builder, {}});
  FailureOr<Exprs> results = build();
  if (failed(results))
    return failure();
  if (results->empty() && !scope.checks.empty())
    return emitError(scope.checks.front().getLoc())
           << "'cf.assert' op cannot be taken in a body that gives nothing";
  for (Expr &result : *results)
    result = wrap(afterChecks(result));
  return results;
}

FailureOr<Exprs> Importer::importBody(Block &block, ArrayRef<Expr> arguments) {
  for (auto [argument, given] : llvm::zip(block.getArguments(), arguments))
    define(argument, given);
  if (failed(importBlock(block)))
    return failure();
  return getAll(block.getTerminator()->getOperands());
}

FailureOr<Exprs> Importer::closeLoop(OpenLoop &loop, ArrayRef<Expr> firsts,
                                     Step step) {
  // In a domain, a carry may come to vary along any axis.
  auto spread = [&](Value x) {
    return domain ? wrap(x).expand(domain->shape) : wrap(x);
  };
  Exprs carries;
  for (Expr first : firsts)
    carries.push_back(loop.inside(loop.addCarry(spread(first)).current));
  FailureOr<Exprs> next = within(loop, [&]() -> FailureOr<Exprs> {
    FailureOr<Exprs> given = step(carries);
    if (failed(given))
      return failure();
    return llvm::map_to_vector(*given, spread);
  });
  if (failed(next))
    return failure();
  for (auto [carry, value] : llvm::zip_equal(loop.carries, *next))
    loop.set(carry.slot, value);
  return llvm::map_to_vector(loop.close(symbols),
                             [&](Value last) { return wrap(last); });
}

FailureOr<Exprs> Importer::repeat(Size steps, ArrayRef<Expr> firsts,
                                  Step step) {
  Expr numbers = iota({steps}, 0);
  OpenLoop loop(*scope.builder, location, numbers.indexValue(steps));
  return closeLoop(loop, firsts, [&](Exprs carries) {
    carries.push_back(loop.addInput(numbers));
    return step(carries);
  });
}

FailureOr<Exprs> Importer::repeatWhile(ArrayRef<Expr> firsts, Step step) {
  OpenLoop loop(*scope.builder, location, Value());
  loop.isWhile = true;
  return closeLoop(loop, firsts, step);
}

FailureOr<Exprs> Importer::importFor(scf::ForOp op) {
  if (op.getUnsignedCmp() || op.getStep().getType().isInteger(1))
    return refuse(op) << "its bounds must be signed numbers";
  Exprs firsts = getAll(op.getInitArgs());
  Expr from = get(op.getLowerBound()), to = get(op.getUpperBound()),
       stride = get(op.getStep());
  Size low = findSize(op.getLowerBound()), high = findSize(op.getUpperBound()),
       step = findSize(op.getStep());
  if (low && high && step) {
    if (knownSize(step).value_or(1) < 1)
      return refuse(op) << "its step must be positive";
    // Unsigned, since the span may not fit a signed size.
    Size span = from.combine<arith::SubIOp>(
        from.combine<arith::MaxSIOp>(high, low), low);
    return repeat(from.combine<arith::CeilDivUIOp>(span, step), firsts,
                  [&](Exprs arguments) {
                    Expr number = arguments.pop_back_val();
                    arguments.insert(
                        arguments.begin(),
                        number.cast(from.getElementType()) * stride + from);
                    return importBody(*op.getBody(), arguments);
                  });
  }
  if (domain)
    return refuse(op) << "inside another op, its bounds may not depend on data";
  firsts.insert(firsts.begin(), {from < to, from});
  FailureOr<Exprs> lasts = repeatWhile(firsts, [&](Exprs carries) {
    FailureOr<Exprs> next =
        importBody(*op.getBody(), ArrayRef(carries).drop_front());
    // A counter that wraps round has passed the bound too.
    if (Expr at = carries[1] + stride; succeeded(next))
      next->insert(next->begin(), {(at < to) & (at > carries[1]), at});
    return next;
  });
  if (failed(lasts))
    return failure();
  return Exprs(llvm::drop_begin(*lasts, 2));
}

/// The first region runs once before the loop, and then after each step.
FailureOr<Exprs> Importer::importWhile(scf::WhileOp op) {
  if (domain)
    return refuse(op) << "it is inside another op's body";
  FailureOr<Exprs> firsts =
      importBody(*op.getBeforeBody(), getAll(op.getInits()));
  if (failed(firsts))
    return failure();
  FailureOr<Exprs> lasts = repeatWhile(*firsts, [&](const Exprs &carries) {
    FailureOr<Exprs> next =
        importBody(*op.getAfterBody(), ArrayRef(carries).drop_front());
    return failed(next) ? next : importBody(*op.getBeforeBody(), *next);
  });
  if (failed(lasts))
    return failure();
  return Exprs(llvm::drop_begin(*lasts));
}

FailureOr<Exprs> Importer::importIf(scf::IfOp op) {
  OpenCond cond(*scope.builder, location, get(op.getCondition()));
  for (auto [branch, region] : llvm::zip(cond.branches, op.getRegions())) {
    if (region->empty())
      continue;
    FailureOr<Exprs> given = within(branch, [&, &block = region->front()] {
      return importBody(block, {});
    });
    if (failed(given))
      return failure();
    for (Expr result : *given)
      branch.addSlot(result);
  }
  return llvm::map_to_vector(cond.close(symbols),
                             [&](Value result) { return wrap(result); });
}

FailureOr<Exprs> Importer::importBothBranches(scf::IfOp op) {
  Expr condition = get(op.getCondition());
  std::array<Exprs, 2> branches;
  for (auto [branch, region, taken] : llvm::zip(
           branches, op.getRegions(), Exprs{condition, invert(condition)})) {
    if (region->empty())
      continue;
    llvm::SaveAndRestore masked(domain->mask,
                                domain->mask ? taken & domain->mask : taken);
    FailureOr<Exprs> given = importBody(region->front(), {});
    if (failed(given))
      return failure();
    branch = *given;
  }
  Exprs results;
  for (auto [a, b] : llvm::zip_equal(branches[0], branches[1]))
    results.push_back(condition.apply<SelectOp>(a, b));
  return results;
}

} // namespace pw::upstream
