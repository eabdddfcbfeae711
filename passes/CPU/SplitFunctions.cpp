// LLVM's time grows faster than a function's length, so a very long function is
// cut into parts, each a function of its own. A value that one part gives to
// another travels through a *tape*: an array on the long function's stack, one
// for each type. So no value is alive in a register for long, and parts that do
// the same work differ only in constants, which pw-cpu-merge-functions then
// uses.

#include "passes/CPU/Cuts.h"
#include "passes/CPU/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_SPLITFUNCTIONSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// A part has between one and two tenths of the ops that a function may have.
/// That is enough to outweigh the call, and the fixed time that LLVM spends on
/// any function.
constexpr int64_t partsPerFunction = 10;
/// A loop with at least a quarter of a part's ops ends the part, because parts
/// that hold a single loop are more often alike. Fewer ops than that are not
/// worth a call.
constexpr int64_t loopsPerPart = 4;

bool fitsTape(Type type) {
  return type.isIntOrIndexOrFloat() || isa<VectorType>(type);
}

/// Whether it is cheaper to repeat the op in each part than to pass its result.
bool isRepeated(Operation *op) {
  return op &&
         (op->hasTrait<OpTrait::ConstantLike>() ||
          isa<kernel::BufferOp, memref::GetGlobalOp, vector::BroadcastOp>(op));
}

int64_t countOps(Operation *op) {
  int64_t count = 0;
  op->walk([&](Operation *inner) { count += !isRepeated(inner); });
  return count;
}

class Splitter {
public:
  Splitter(func::FuncOp whole, int64_t maxOps, SymbolTable &symbols)
      : whole(whole), maxOps(maxOps), partOps(maxOps / partsPerFunction),
        symbols(symbols) {}

  void run() {
    for (Block &block : whole.getBody())
      cut(block);
    for (func::FuncOp part : llvm::make_first_range(calls))
      fetchOperands(part);
    // What the parts have repeated may no longer be needed here. It is not
    // freed yet, or a new value could take over its entries in `fetched`.
    Block unused;
    whole.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (isRepeated(op) && op->use_empty()) {
        op->dropAllReferences();
        op->moveBefore(&unused, unused.end());
      }
    });
    fetchOperands(whole);

    for (auto [part, call] : calls)
      part.setType(
          FunctionType::get(part.getContext(), call.getOperandTypes(), {}));
    for (Tape &tape : llvm::make_second_range(tapes)) {
      OpBuilder builder(tape.buffer);
      tape.buffer.getDynamicSizesMutable().assign(
          arith::ConstantIndexOp::create(builder, whole.getLoc(), tape.length));
    }
  }

private:
  struct Tape {
    memref::AllocaOp buffer;
    int64_t length = 0;
  };

  /// Terminators, allocations and what is itself too long stay where they are.
  void cut(Block &block) {
    kernel::eraseDeadOps(block);
    std::vector<Operation *> run;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (isRepeated(op))
        continue;
      int64_t ops = countOps(op);
      if (ops <= maxOps && !op->hasTrait<OpTrait::IsTerminator>() &&
          llvm::all_of(op->getResultTypes(), fitsTape)) {
        run.push_back(op);
        if (op->getNumRegions() && ops * loopsPerPart >= partOps)
          cutRun(std::exchange(run, {}));
        continue;
      }
      cutRun(std::exchange(run, {}));
      if (ops > maxOps)
        for (Region &region : op->getRegions())
          for (Block &inner : region)
            cut(inner);
    }
    cutRun(run);
  }

  void cutRun(ArrayRef<Operation *> run) {
    while (!run.empty()) {
      ArrayRef<Operation *> part =
          run.take_front(cpu::chooseCut(run, partOps, 2 * partOps, countOps));
      if (llvm::sum_of(llvm::map_range(part, countOps)) * loopsPerPart >=
          partOps)
        outline(part);
      run = run.drop_front(part.size());
    }
  }

  /// Moves the ops to a function. Their operands are mended later.
  void outline(ArrayRef<Operation *> ops) {
    OpBuilder builder(ops.front());
    Location loc = ops.front()->getLoc();
    auto part = func::FuncOp::create(
        loc, (whole.getName() + ".part" + Twine(calls.size())).str(),
        builder.getFunctionType({}, {}));
    part.setPrivate();
    symbols.insert(part);
    calls[part] = func::CallOp::create(builder, loc, part);
    builder.setInsertionPointToEnd(part.addEntryBlock());
    Operation *end = func::ReturnOp::create(builder, loc);
    for (Operation *op : ops)
      op->moveBefore(end);
  }

  void fetchOperands(func::FuncOp function) {
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        if (getFunction(use.get()) != function)
          use.set(fetch(use.get(),
                        function == whole
                            ? op
                            : function.front().findAncestorOpInBlock(*op)));
    });
  }

  static func::FuncOp getFunction(Value value) {
    return value.getParentRegion()->getParentOfType<func::FuncOp>();
  }

  /// `value`, for use by `user` and what follows it.
  Value fetch(Value value, Operation *user) {
    auto function = user->getParentOfType<func::FuncOp>();
    if (getFunction(value) == function)
      return value;
    if (Value known = fetched.lookup({value, user->getBlock()}))
      return known;
    Operation *source = value.getDefiningOp();
    ImplicitLocOpBuilder builder(value.getLoc(), user);
    Value local;
    if (isRepeated(source)) {
      Operation *copy = builder.clone(*source);
      for (OpOperand &use : copy->getOpOperands())
        use.set(fetch(use.get(), copy));
      local = copy->getResult(0);
    } else if (source && fitsTape(value.getType())) {
      int64_t slot = record(value);
      Value tape = fetch(tapes[value.getType()].buffer, user);
      local = memref::LoadOp::create(
          builder, tape, Value(arith::ConstantIndexOp::create(builder, slot)));
    } else {
      local = pass(value, function);
    }
    return fetched[{value, user->getBlock()}] = local;
  }

  /// Stores the value as soon as it exists, and gives its place on its tape.
  int64_t record(Value value) {
    Tape &tape = tapes[value.getType()];
    auto [slot, isNew] = slots.try_emplace(value, tape.length);
    if (!isNew)
      return slot->second;
    auto builder =
        ImplicitLocOpBuilder::atBlockBegin(value.getLoc(), &whole.front());
    if (!tape.buffer)
      tape.buffer = memref::AllocaOp::create(
          builder, kernel::getBufferType(value.getType()));
    builder.setInsertionPointAfterValue(value);
    Value index = arith::ConstantIndexOp::create(builder, tape.length);
    memref::StoreOp::create(builder, value,
                            fetch(tape.buffer, index.getDefiningOp()), index);
    return tape.length++;
  }

  /// Makes a value of the long function an argument of `part`. A flat buffer
  /// goes as its address, if `kernel.buffer` can have its elements.
  Value pass(Value value, func::FuncOp part) {
    func::CallOp call = calls[part];
    auto buffer = dyn_cast<MemRefType>(value.getType());
    bool isFlat = buffer && buffer.getRank() == 1 &&
                  buffer.getLayout().isIdentity() &&
                  !isa<VectorType>(buffer.getElementType()) &&
                  !buffer.getElementType().isInteger(1);
    ImplicitLocOpBuilder builder(value.getLoc(), call);
    if (isFlat)
      value = memref::ExtractAlignedPointerAsIndexOp::create(builder, value);
    call.getOperandsMutable().append(value);
    Value argument = part.front().addArgument(value.getType(), value.getLoc());
    builder.setInsertionPointToStart(&part.front());
    return isFlat ? kernel::BufferOp::create(builder, buffer, argument)
                  : argument;
  }

  func::FuncOp whole;
  int64_t maxOps, partOps;
  SymbolTable &symbols;
  llvm::MapVector<func::FuncOp, func::CallOp> calls;
  llvm::MapVector<Type, Tape> tapes;
  DenseMap<Value, int64_t> slots;
  DenseMap<std::pair<Value, Block *>, Value> fetched;
};

struct SplitFunctions : impl::SplitFunctionsPassBase<SplitFunctions> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (countOps(function) > maxOps)
        Splitter(function, maxOps, symbols).run();
  }
};

} // namespace
} // namespace pw
