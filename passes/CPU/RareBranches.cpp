#include "passes/CPU/RareBranches.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using pw::kernel::RarelyOp;

namespace pw::cpu {
namespace {

using Values = SmallVector<Value>;

Value anyLane(ImplicitLocOpBuilder &builder, Value condition) {
  if (!isa<VectorType>(condition.getType()))
    return condition;
  return vector::ReductionOp::create(builder, vector::CombiningKind::OR,
                                     condition);
}

/// condition ? rare() : usual
Values branch(ImplicitLocOpBuilder &builder, Value condition, ValueRange usual,
              function_ref<Values()> rare) {
  Value seldom = LLVM::ExpectOp::create(
      builder, condition, arith::ConstantIntOp::create(builder, 0, 1));
  auto op = scf::IfOp::create(builder, usual.getTypes(), seldom, true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(op.thenBlock());
  scf::YieldOp::create(builder, rare());
  builder.setInsertionPointToEnd(op.elseBlock());
  scf::YieldOp::create(builder, usual);
  return op.getResults();
}

Values selectEach(ImplicitLocOpBuilder &builder, Value condition,
                  ValueRange chosen, ValueRange others) {
  Values results;
  for (auto [a, b] : llvm::zip(chosen, others))
    results.push_back(arith::SelectOp::create(builder, condition, a, b));
  return results;
}

/// Whether the op may also run in lanes that did not ask for it.
bool canWiden(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrFloat(); };
  if (!llvm::all_of(op->getOperandTypes(), isScalar) ||
      !llvm::all_of(op->getResultTypes(), isScalar))
    return false;
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return llvm::equal(loop.getConditionOp().getArgs(),
                       loop.getBeforeArguments());
  // An integer division may trap, and has no vector instruction anyway.
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          RarelyOp>(op))
    return false;
  return isa<func::FuncOp, func::ReturnOp, scf::ConditionOp, scf::YieldOp,
             arith::ConstantOp>(op) ||
         (op->hasTrait<OpTrait::Vectorizable>() && isPure(op)) ||
         isa<kernel::Avx512Op>(op);
}

bool canWidenBody(func::FuncOp function) {
  return function.getBody().hasOneBlock() &&
         !function
              .walk([](Operation *op) {
                return canWiden(op) ? WalkResult::advance()
                                    : WalkResult::interrupt();
              })
              .wasInterrupted();
}

/// Copies scalar code as vector code.
class Widener {
public:
  Widener(ImplicitLocOpBuilder &builder, VectorType mask)
      : builder(builder), mask(mask) {}

  /// The operands of the block's terminator. Only the `active` lanes count.
  Values widen(Block &block, ValueRange arguments, Value active) {
    vectors.map(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator()) {
      if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
        vectors.map(constant.getResult(), splat(constant.getValue()));
      } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        vectors.map(loop.getResults(), widenLoop(loop, active));
      } else {
        for (Value result : builder.clone(op, vectors)->getResults())
          result.setType(mask.clone(result.getType()));
      }
    }
    return lookup(block.getTerminator()->getOperands());
  }

private:
  Value splat(TypedAttr scalar) {
    return arith::ConstantOp::create(
        builder, DenseElementsAttr::get(mask.clone(scalar.getType()), scalar));
  }

  Values lookup(ValueRange scalars) {
    return llvm::map_to_vector(scalars,
                               [&](Value x) { return vectors.lookup(x); });
  }

  /// Runs until its last lane ends; the others keep their state meanwhile. The
  /// lanes that go on are carried after the state.
  Values widenLoop(scf::WhileOp loop, Value active) {
    Values initial = lookup(loop.getInits());
    initial.push_back(active);
    auto wide = scf::WhileOp::create(builder, ValueRange(initial).getTypes(),
                                     initial, nullptr, nullptr);
    OpBuilder::InsertionGuard guard(builder);

    builder.setInsertionPointToEnd(wide.getBeforeBody());
    Values state(wide.getBeforeArguments());
    Value live = state.pop_back_val();
    // A select, since an idle lane may compute poison.
    Value goesOn = widen(*loop.getBeforeBody(), state, live).front();
    state.push_back(arith::SelectOp::create(builder, live, goesOn, live));
    scf::ConditionOp::create(builder, anyLane(builder, state.back()), state);

    builder.setInsertionPointToEnd(wide.getAfterBody());
    state = Values(wide.getAfterArguments());
    live = state.pop_back_val();
    state = selectEach(builder, live, widen(*loop.getAfterBody(), state, live),
                       state);
    state.push_back(live);
    scf::YieldOp::create(builder, state);
    return wide.getResults().drop_back();
  }

  ImplicitLocOpBuilder &builder;
  VectorType mask;
  IRMapping vectors;
};

/// Calls the scalar function lane by lane, for a slow path that cannot be
/// vectorized.
Values callForEachLane(ImplicitLocOpBuilder &builder, func::FuncOp callee,
                       Value condition, ValueRange inputs, ValueRange usual) {
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  int64_t lanes = cast<VectorType>(condition.getType()).getNumElements();
  auto loop =
      scf::ForOp::create(builder, index(0), index(lanes), index(1), usual);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  OpFoldResult lane = loop.getInductionVar();
  auto extract = [&](Value vector) -> Value {
    return vector::ExtractOp::create(builder, vector, lane);
  };
  ValueRange vectors = loop.getRegionIterArgs();
  scf::YieldOp::create(
      builder, branch(builder, extract(condition), vectors, [&] {
        Values next = func::CallOp::create(builder, callee,
                                           llvm::map_to_vector(inputs, extract))
                          .getResults();
        for (auto [value, vector] : llvm::zip(next, vectors))
          value = vector::InsertOp::create(builder, value, vector, lane);
        return next;
      }));
  return loop.getResults();
}

/// Returns a vector function that does all that `op` does. Calling it keeps the
/// kernel's loop small.
func::FuncOp getVectorForm(RarelyOp op, SymbolTable &symbols) {
  auto mask = cast<VectorType>(op.getCondition().getType());
  std::string name =
      (op.getCallee() + ".x" + Twine(mask.getNumElements())).str();
  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  FunctionType type =
      builder.getFunctionType(op.getOperandTypes(), op.getResultTypes());
  auto function = symbols.lookup<func::FuncOp>(name);
  if (function && function.getFunctionType() == type)
    return function;
  function = func::FuncOp::create(op.getLoc(), name, type);
  function.setPrivate();
  symbols.insert(function);
  builder.setInsertionPointToEnd(function.addEntryBlock());

  auto callee = symbols.lookup<func::FuncOp>(op.getCallee());
  ValueRange arguments = function.getArguments();
  Value condition = arguments.front();
  ValueRange inputs = arguments.slice(1, op.getInputs().size());
  ValueRange usual = arguments.take_back(op.getNumResults());
  auto rare = [&] {
    if (!canWidenBody(callee))
      return callForEachLane(builder, callee, condition, inputs, usual);
    Values results =
        Widener(builder, mask).widen(callee.front(), inputs, condition);
    return selectEach(builder, condition, results, usual);
  };
  auto any = scf::IfOp::create(builder, usual.getTypes(),
                               anyLane(builder, condition), true);
  func::ReturnOp::create(builder, any.getResults());
  builder.setInsertionPointToEnd(any.thenBlock());
  scf::YieldOp::create(builder, rare());
  builder.setInsertionPointToEnd(any.elseBlock());
  scf::YieldOp::create(builder, usual);
  return function;
}

using Group = SmallVector<RarelyOp, 4>;

bool joins(RarelyOp op, const Group &group) {
  RarelyOp last = group.back();
  Type type = op.getCondition().getType();
  return last->getNextNode() == op && last.getCallee() == op.getCallee() &&
         isa<VectorType>(type) && last.getCondition().getType() == type &&
         llvm::none_of(op->getOperands(), [&](Value operand) {
           return llvm::is_contained(group, operand.getDefiningOp<RarelyOp>());
         });
}

void lower(Group &group, SymbolTable &symbols) {
  RarelyOp first = group.front();
  ImplicitLocOpBuilder builder(first.getLoc(), first);
  Value condition;
  Values usual, old;
  for (RarelyOp op : group) {
    condition =
        condition ? arith::OrIOp::create(builder, condition, op.getCondition())
                  : op.getCondition();
    llvm::append_range(usual, op.getUsual());
    llvm::append_range(old, op.getResults());
  }
  Values results = branch(builder, anyLane(builder, condition), usual, [&] {
    Values all;
    for (RarelyOp op : group) {
      auto call =
          isa<VectorType>(condition.getType())
              ? func::CallOp::create(builder, getVectorForm(op, symbols),
                                     op->getOperands())
              : func::CallOp::create(builder, op.getCallee(),
                                     op.getResultTypes(), op.getInputs());
      llvm::append_range(all, call.getResults());
    }
    return all;
  });
  for (auto [from, to] : llvm::zip(old, results))
    from.replaceAllUsesWith(to);
  for (RarelyOp op : group)
    op.erase();
}

} // namespace

void lowerRareBranches(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<Group> groups;
  llvm::SetVector<Operation *> callees;
  module.walk([&](RarelyOp op) {
    // One in a nested module has other symbols, and a kernel takes no branch.
    if (SymbolTable::getNearestSymbolTable(op) != module ||
        op->getParentOfType<kernel::FusedOp>())
      return;
    if (groups.empty() || !joins(op, groups.back()))
      groups.emplace_back();
    groups.back().push_back(op);
    callees.insert(symbols.lookup(op.getCallee()));
  });
  for (Group &group : groups)
    lower(group, symbols);

  // LLVM would compile a scalar form that only vectors took.
  if (callees.empty())
    return;
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (Operation *callee : callees)
    if (cast<func::FuncOp>(callee).isPrivate() && users.useEmpty(callee))
      symbols.erase(callee);
}

} // namespace pw::cpu
