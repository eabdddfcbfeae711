// Writes kernel.loop, and the kernels that one thread runs in it, as scf.

#include "passes/Lowering/LoopWork.h"
#include "passes/Lowering/Passes.h"
#include "passes/Lowering/RuntimeCalls.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/Target/CostModel.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw {

#define GEN_PASS_DEF_LOWERLOOPSPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

/// A loop runs in strips of about this many cycles, and between them asks
/// whether to stop. So its steps have no call in them.
constexpr int64_t cyclesPerStrip = 1 << 20;

class LoopWriter {
public:
  /// `frame` is null if the function checks no index.
  LoopWriter(LoopOp loop, Value frame, SymbolTable &symbols)
      : loop(loop), frame(frame), symbols(symbols),
        builder(loop.getLoc(), loop),
        zero(arith::ConstantIndexOp::create(builder, 0)),
        one(arith::ConstantIndexOp::create(builder, 1)) {}

  void run(Size strip) {
    loop.getBody()->getTerminator()->erase();
    Value taken = getConstantIntValue(loop.getSteps()).value_or(INT64_MAX) <=
                          getConstantIntValue(strip).value_or(1)
                      ? writeSteps(zero, loop.getSteps())
                      : writeStrips(getValueOrCreateConstantIndexOp(
                            builder, builder.getLoc(), strip));
    loop.getTaken().replaceAllUsesWith(taken);
    loop.erase();
  }

private:
  Value isSet(Value word) {
    return arith::CmpIOp::create(
        builder, CmpIPredicate::ne, word,
        arith::ConstantOp::create(builder,
                                  builder.getZeroAttr(word.getType())));
  }

  Value goesOn(Value step, Value end) {
    Value holds = arith::CmpIOp::create(builder, CmpIPredicate::slt, step, end);
    if (!loop.getFlag())
      return holds;
    return arith::AndIOp::create(
        builder, holds,
        isSet(memref::LoadOp::create(builder, loop.getFlag(), zero)));
  }

  /// After a bad index, a loop might never find the end that it looks for.
  Value mustStop() {
    Value stops =
        isSet(callRuntime(builder, builder.getLoc(), symbols,
                          "pwrt_interrupted", {}, builder.getI64Type())
                  .front());
    if (!frame)
      return stops;
    Value words =
        BufferOp::create(builder, getBufferType(builder.getIndexType()), frame);
    Value slot = arith::ConstantIndexOp::create(builder, PW_FRAME_MESSAGE);
    return arith::OrIOp::create(
        builder, stops, isSet(memref::LoadOp::create(builder, words, slot)));
  }

  /// Counts from `begin` for as long as `test` holds. Gives where it ended.
  Value writeWhile(Value begin, function_ref<Value(Value)> test,
                   function_ref<Value(Value)> advance) {
    auto op = scf::WhileOp::create(builder, begin.getType(), begin);
    OpBuilder::InsertionGuard guard(builder);
    auto enter = [&](Region &region) {
      return builder
          .createBlock(&region, {}, begin.getType(), builder.getLoc())
          ->getArgument(0);
    };
    Value step = enter(op.getBefore());
    scf::ConditionOp::create(builder, test(step), step);
    scf::YieldOp::create(builder, advance(enter(op.getAfter())));
    return op.getResult(0);
  }

  void inlineStep(Value step) {
    IRRewriter(builder).inlineBlockBefore(loop.getBody(),
                                          builder.getInsertionBlock(),
                                          builder.getInsertionPoint(), step);
  }

  Value writeSteps(Value begin, Value end) {
    return writeWhile(
        begin, [&](Value step) { return goesOn(step, end); },
        [&](Value step) -> Value {
          inlineStep(step);
          return arith::AddIOp::create(builder, step, one);
        });
  }

  Value writeStrips(Value strip) {
    auto test = [&](Value step) -> Value {
      Value holds = goesOn(step, loop.getSteps());
      auto asks = scf::IfOp::create(
          builder, holds.getType(),
          arith::AndIOp::create(builder, holds, isSet(step)), true);
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToEnd(asks.thenBlock());
      Value stays = arith::XOrIOp::create(builder, mustStop(), holds);
      scf::YieldOp::create(builder, stays);
      builder.setInsertionPointToEnd(asks.elseBlock());
      scf::YieldOp::create(builder, holds);
      return asks.getResult(0);
    };
    return writeWhile(zero, test, [&](Value begin) {
      return writeSteps(begin, arith::MinSIOp::create(
                                   builder,
                                   arith::AddIOp::create(builder, begin, strip),
                                   loop.getSteps()));
    });
  }

  LoopOp loop;
  Value frame;
  SymbolTable &symbols;
  ImplicitLocOpBuilder builder;
  Value zero, one;
};

/// The chunks run in turn, on the thread that is there.
void inlineKernel(ParallelOp kernel, ParallelOp outermost) {
  IRRewriter rewriter(kernel);
  Location loc = kernel.getLoc();
  Value zero = arith::ConstantIndexOp::create(rewriter, loc, 0), chunk = zero;
  Operation *before = kernel;
  if (!isOneInteger(kernel.getChunks())) {
    auto chunks =
        scf::ForOp::create(rewriter, loc, zero, kernel.getChunks(),
                           arith::ConstantIndexOp::create(rewriter, loc, 1));
    chunk = chunks.getInductionVar();
    before = chunks.getBody()->getTerminator();
  }
  rewriter.inlineBlockBefore(kernel.getBody(), before,
                             {chunk, outermost.getBody()->getArgument(1)});
  kernel.erase();
}

/// The other kernels, which are ordered, get threads of their own.
void inlineKernels(ParallelOp launched) {
  Block *body = launched.getBody();
  SmallVector<ParallelOp> inlined;
  body->walk<WalkOrder::PreOrder>([&](ParallelOp kernel) {
    if (kernel.getOrdered()) {
      inlineKernels(kernel);
      return WalkResult::skip();
    }
    inlined.push_back(kernel);
    return WalkResult::advance();
  });
  for (ParallelOp kernel : llvm::reverse(inlined))
    inlineKernel(kernel, launched);
  // In a loop, each round would take more of the stack.
  SmallVector<Operation *> slots;
  body->walk([&](memref::AllocaOp slot) {
    if (slot->getOperands().empty() && slot->getBlock() != body &&
        slot->getParentOfType<ParallelOp>() == launched)
      slots.push_back(slot);
  });
  for (Operation *slot : slots)
    slot->moveBefore(body, body->begin());
}

/// Where the steps stay a plain loop, each has its turn anyway.
template <typename TurnOp>
void lowerTurns(func::FuncOp function, StringRef callee, SymbolTable &symbols) {
  function.walk([&](TurnOp turn) {
    ImplicitLocOpBuilder builder(turn.getLoc(), turn);
    if (auto chunks = dyn_cast<ParallelOp>(turn->getParentOp());
        chunks && chunks.getOrdered())
      callRuntime(builder, turn.getLoc(), symbols, callee,
                  arith::ConstantIndexOp::create(
                      builder, static_cast<int64_t>(turn.getSection()))
                      .getResult());
    turn.erase();
  });
}

struct LowerLoops : impl::LowerLoopsPassBase<LowerLoops> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.isDeclaration() && failed(lower(function, symbols)))
        return signalPassFailure();
  }

  LogicalResult lower(func::FuncOp function, SymbolTable &symbols) {
    Sizes sizes(function);
    if (failed(checkLoops(function, sizes)))
      return failure();
    // Only code that can call the runtime can ask whether to stop.
    Level runtimeLevel = Target::of(function).runtimeLevel;
    SmallVector<std::pair<LoopOp, Size>> strips;
    function.walk([&](LoopOp loop) {
      strips.emplace_back(loop,
                          getLevelAround(loop) > runtimeLevel
                              ? sizes.constant(INT64_MAX)
                              : sizes.ceilDivide(sizes.constant(cyclesPerStrip),
                                                 estimateStep(loop, sizes)));
    });
    lowerTurns<BeginTurnOp>(function, "pwrt_begin_turn", symbols);
    lowerTurns<EndTurnOp>(function, "pwrt_end_turn", symbols);
    auto frames = function.getOps<FrameOp>();
    for (auto [loop, strip] : strips)
      LoopWriter(loop, frames.empty() ? Value() : *frames.begin(), symbols)
          .run(strip);
    function.walk<WalkOrder::PreOrder>([](ParallelOp outermost) {
      inlineKernels(outermost);
      return WalkResult::skip();
    });
    return success();
  }
};

} // namespace
} // namespace pw
