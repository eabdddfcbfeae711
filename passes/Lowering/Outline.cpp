// Splits a function into the entry points that include/pw/abi.h describes.
// `prepare` checks the arguments and computes the sizes, and `run` launches the
// kernels. The body of each kernel becomes a function of its own.

#include "passes/Lowering/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/RuntimeCalls.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_OUTLINEPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

/// A new function whose first argument is the address of an array of words.
class FrameFunction {
public:
  FrameFunction(func::FuncOp beside, const Twine &name, unsigned arguments,
                unsigned results, SymbolTable &symbols)
      : builder(beside.getLoc(), beside.getContext()) {
    Type index = builder.getIndexType();
    function = func::FuncOp::create(
        beside.getLoc(), name.str(),
        builder.getFunctionType(SmallVector<Type>(arguments, index),
                                SmallVector<Type>(results, index)));
    symbols.insert(function, beside->getIterator());
    builder.setInsertionPointToEnd(function.addEntryBlock());
    frame = BufferOp::create(builder, getBufferType(index),
                             function.getArgument(0));
  }

  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(builder, value);
  }

  /// Reads a word as an index, an integer or the address of a buffer.
  Value read(int64_t slot, Type type = {}) {
    Value word = memref::LoadOp::create(builder, frame, constant(slot));
    if (isa_and_nonnull<MemRefType>(type))
      return BufferOp::create(builder, type, word);
    return !type || type.isIndex()
               ? word
               : arith::IndexCastOp::create(builder, type, word);
  }

  void write(int64_t slot, Value value, Value words = {}) {
    if (isa<MemRefType>(value.getType()))
      value = memref::ExtractAlignedPointerAsIndexOp::create(builder, value);
    else if (!value.getType().isIndex())
      value =
          arith::IndexCastOp::create(builder, builder.getIndexType(), value);
    memref::StoreOp::create(builder, value, words ? words : frame,
                            constant(slot));
  }

  /// Continues in a new block if `condition` holds, and runs `otherwise` if
  /// not. Returns the block of that, which later conditions can share.
  Block *proceedIf(Value condition, function_ref<void()> otherwise,
                   Block *shared = nullptr) {
    Block *passed = function.addBlock();
    Block *refused = shared ? shared : function.addBlock();
    cf::CondBranchOp::create(builder, condition, passed, refused);
    if (!shared) {
      builder.setInsertionPointToEnd(refused);
      otherwise();
    }
    builder.setInsertionPointToEnd(passed);
    return refused;
  }

  ValueRange forwardTo(const Twine &name) {
    return func::CallOp::create(builder, name.str(), function.getResultTypes(),
                                function.getArguments())
        .getResults();
  }

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  Value frame;
};

class Outliner {
public:
  Outliner(func::FuncOp function, SymbolTable &symbols)
      : function(function), symbols(symbols),
        fallback(function->getAttrOfType<FlatSymbolRefAttr>(fallbackAttrName)) {
  }

  /// `prepare` computes from the arguments alone, and a frame holds words.
  LogicalResult check() {
    auto isWord = [](Value value) {
      auto buffer = dyn_cast<MemRefType>(value.getType());
      return buffer ? buffer.getRank() == 1
                    : value.getType().isSignlessIntOrIndex();
    };
    if (!llvm::all_of(function.getArguments(), isWord))
      return function.emitOpError("must take flat buffers and integers");
    DenseSet<Value> prepared(llvm::from_range, function.getArguments());
    for (Operation &op : function.front()) {
      bool isPrepared = llvm::all_of(
          op.getOperands(), [&](Value v) { return prepared.contains(v); });
      if (isPrepared && Sizes::belongsToPrologue(&op))
        prepared.insert_range(op.getResults());
      if (!isPrepared && isa<RequireOp, func::ReturnOp>(op))
        return op.emitOpError(
            "needs operands that follow from the arguments by arithmetic");
    }
    WalkResult walk =
        function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
          auto chunks = dyn_cast<ParallelOp>(op);
          if (isa<LoopOp>(op) || (chunks && !chunks.getOrdered() &&
                                  op->getParentOfType<ParallelOp>()))
            return op->emitOpError("needs --pw-lower-loops first");
          if (chunks && chunks.getOrdered() && !chunks.getThreads())
            return op->emitOpError("needs --pw-plan-scratch first");
          llvm::SetVector<Value> used;
          if (chunks)
            getUsedValuesDefinedAbove(op->getRegions(), used);
          if (!llvm::all_of(used,
                            [&](Value v) { return isWord(v) || isCopied(v); }))
            return op->emitOpError("may use only constants, flat buffers and "
                                   "integers from outside");
          return WalkResult::advance();
        });
    return failure(walk.wasInterrupted());
  }

  void run() {
    writePrepare();
    writeRun();
    symbols.erase(function);
  }

private:
  /// Whether a kernel makes the value again, instead of being handed it.
  static bool isCopied(Value value) {
    return isa_and_nonnull<arith::ConstantOp, memref::GetGlobalOp>(
        value.getDefiningOp());
  }

  /// Returns the slot after the arguments'.
  int64_t readArguments(FrameFunction &entry, IRMapping &mapping) {
    int64_t slot = PW_FRAME_HEADER;
    for (Value argument : function.getArguments().drop_back(2))
      mapping.map(argument, entry.read(slot++, argument.getType()));
    mapping.map(
        function.getArguments().take_back(2),
        ValueRange{entry.read(PW_FRAME_SCRATCH), entry.read(PW_FRAME_THREADS)});
    for (FrameOp frame : function.getOps<FrameOp>())
      mapping.map(frame.getResult(), entry.function.getArgument(0));
    return slot;
  }

  void writePrepare() {
    FrameFunction entry(function, function.getName() + ".prepare", 1, 1,
                        symbols);
    IRMapping mapping;
    int64_t slot = readArguments(entry, mapping);
    Block *refusal = nullptr;
    for (Operation &op : function.front()) {
      if (auto require = dyn_cast<RequireOp>(op))
        refusal = entry.proceedIf(
            mapping.lookup(require.getCondition()),
            [&] { refuse(entry, require, mapping); },
            fallback ? refusal : nullptr);
      else if (Sizes::belongsToPrologue(&op) && !isa<FrameOp>(op) &&
               llvm::all_of(op.getOperands(),
                            [&](Value v) { return mapping.contains(v); }))
        entry.builder.clone(op, mapping);
    }
    ValueRange results = function.front().getTerminator()->getOperands();
    for (Value size : results.drop_back())
      entry.write(slot++, mapping.lookup(size));
    entry.write(PW_FRAME_SCRATCH_BYTES, mapping.lookup(results.back()));
    entry.write(PW_FRAME_FORM, entry.constant(0));
    func::ReturnOp::create(entry.builder, entry.constant(0));
  }

  void refuse(FrameFunction &entry, RequireOp require,
              const IRMapping &mapping) {
    if (fallback) {
      Value status = entry.forwardTo(fallback.getValue() + ".prepare").front();
      entry.write(PW_FRAME_FORM, entry.constant(1));
      func::ReturnOp::create(entry.builder, status);
      return;
    }
    entry.write(PW_FRAME_MESSAGE, getMessageAddress(entry.builder, symbols,
                                                    require.getMessage()));
    int64_t slot = PW_FRAME_MESSAGE_SIZES;
    for (Value size : require.getSizes().take_front(PW_FRAME_HEADER - slot))
      entry.write(slot++, mapping.lookup(size));
    func::ReturnOp::create(entry.builder, entry.constant(1));
  }

  void writeRun() {
    FrameFunction entry(function, function.getName() + ".run", 1, 0, symbols);
    if (fallback) {
      Value isChosen =
          arith::CmpIOp::create(entry.builder, arith::CmpIPredicate::eq,
                                entry.read(PW_FRAME_FORM), entry.constant(0));
      entry.proceedIf(isChosen, [&] {
        entry.forwardTo(fallback.getValue() + ".run");
        func::ReturnOp::create(entry.builder);
      });
    }
    IRMapping mapping;
    readArguments(entry, mapping);
    for (Operation &op : function.front().without_terminator()) {
      if (auto parallel = dyn_cast<ParallelOp>(op))
        launch(entry, parallel, mapping);
      else if (!isa<RequireOp, FrameOp>(op))
        launchWithin(entry, entry.builder.clone(op, mapping), mapping);
    }
    func::ReturnOp::create(entry.builder);
  }

  /// Replaces each kernel inside `op`, which may be a loop or a chunk's body,
  /// with a call of the runtime.
  void launchWithin(FrameFunction &caller, Operation *op,
                    const IRMapping &mapping) {
    OpBuilder::InsertionGuard guard(caller.builder);
    op->walk<WalkOrder::PreOrder>([&](ParallelOp parallel) {
      caller.builder.setInsertionPoint(parallel);
      launch(caller, parallel, mapping);
      parallel.erase();
      return WalkResult::skip();
    });
  }

  void launch(FrameFunction &caller, ParallelOp parallel,
              const IRMapping &mapping) {
    FrameFunction chunks(
        function,
        function.getName() + ".kernel" + Twine(kernels++) +
            (parallel->hasAttr(loopingAttrName) ? ".loop" : ""),
        4, 0, symbols);
    chunks.function.setPrivate();
    llvm::SetVector<Value> used;
    getUsedValuesDefinedAbove(parallel.getRegion(), used);
    Value threads = function.getArguments().back();
    if (parallel.getBody()
            ->walk([](ParallelOp) { return WalkResult::interrupt(); })
            .wasInterrupted())
      used.insert(threads);
    SmallVector<Value> captures;
    IRMapping insides;
    for (Value value : used) {
      Value inside;
      if (isCopied(value)) {
        inside = chunks.builder.clone(*value.getDefiningOp())->getResult(0);
      } else {
        inside =
            chunks.read(static_cast<int64_t>(captures.size()), value.getType());
        captures.push_back(mapping.lookupOrDefault(value));
      }
      insides.map(value, inside);
    }
    // Not by each value's uses, which may be in any number of other kernels.
    parallel.getBody()->walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        use.set(insides.lookupOrDefault(use.get()));
    });
    // In the loop over chunks, each round would take more of the stack.
    for (auto slot : llvm::to_vector(parallel.getOps<memref::AllocaOp>()))
      if (slot->getOperands().empty())
        slot->moveBefore(&chunks.function.front(),
                         chunks.function.front().begin());
    ValueRange arguments = chunks.function.getArguments();
    auto loop = scf::ForOp::create(chunks.builder, arguments[1], arguments[2],
                                   chunks.constant(1));
    func::ReturnOp::create(chunks.builder);
    IRRewriter(function.getContext())
        .inlineBlockBefore(parallel.getBody(), loop.getBody()->getTerminator(),
                           {loop.getInductionVar(), arguments[3]});
    launchWithin(chunks, loop, insides);

    ImplicitLocOpBuilder &builder = caller.builder;
    auto atEntry = OpBuilder::atBlockBegin(&caller.function.front());
    Value words = memref::AllocaOp::create(
        atEntry, parallel.getLoc(),
        MemRefType::get(static_cast<int64_t>(captures.size()),
                        builder.getIndexType()));
    for (auto [slot, value] : llvm::enumerate(captures))
      caller.write(static_cast<int64_t>(slot), value, words);
    Value callee = func::ConstantOp::create(
        builder, chunks.function.getFunctionType(), chunks.function.getName());
    SmallVector<Value> operands{
        callee, memref::ExtractAlignedPointerAsIndexOp::create(builder, words),
        mapping.lookupOrDefault(Value(parallel.getChunks())),
        mapping.lookupOrDefault(Value(parallel.getWork())),
        mapping.lookup(threads)};
    if (parallel.getOrdered())
      operands.push_back(mapping.lookupOrDefault(Value(parallel.getThreads())));
    callRuntime(builder, parallel.getLoc(), symbols,
                parallel.getOrdered() ? "pwrt_ordered" : "pwrt_parallel",
                operands);
  }

  func::FuncOp function;
  SymbolTable &symbols;
  FlatSymbolRefAttr fallback;
  unsigned kernels = 0;
};

struct Outline : impl::OutlinePassBase<Outline> {
  void runOnOperation() override {
    auto functions = getPlannedFunctions(getOperation());
    if (failed(functions))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : *functions) {
      Outliner outliner(function, symbols);
      if (failed(outliner.check()))
        return signalPassFailure();
      outliner.run();
    }
  }
};

} // namespace
} // namespace pw
