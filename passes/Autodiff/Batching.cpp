// pw.vmap: gives each value that depends on a mapped argument a first axis for
// the batch. The other values are computed once, as they were.

#include "passes/Autodiff/Deriver.h"
#include "passes/Transforms/Calls.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pw {
namespace {

class BatchSweep {
public:
  BatchSweep(int64_t knownSize, Deriver &deriver, MLIRContext *context)
      : knownSize(knownSize), deriver(deriver), builder(context) {}

  Draft run(func::FuncOp single, ArrayRef<int64_t> over) {
    SmallVector<Type> inputs(single.getArgumentTypes());
    for (int64_t position : over)
      inputs[position] = prependSizes(knownSize, inputs[position]);
    Draft function = startFunction(builder, single, inputs);
    values.map(single.getArguments(), function->getArguments());
    for (int64_t position : over)
      receive(single.getArgument(position));
    for (Operation &op : single.front().without_terminator())
      if (failed(visit(&op)))
        return nullptr;

    Batch returned = getBatch(single.front().getTerminator());
    SmallVector<Value> results;
    for (auto [position, type] : llvm::enumerate(single.getResultTypes())) {
      if (!isPwTensor(prependSizes(knownSize, type))) {
        refuseType(returned.op, type);
        return nullptr;
      }
      results.push_back(
          returned.mapped(position).retype(prependSizes(knownSize, type)));
    }
    setResults(*function, results);
    cleanUp(*function);
    return function;
  }

private:
  /// The first mapped argument gives the size, and the others must have it.
  void receive(BlockArgument argument) {
    Expr x(builder, argument.getLoc(), values.lookup(argument));
    if (!size)
      size = x.size(0);
    else if (ShapedType::isDynamic(knownSize))
      x = x.build(CheckSizeOp::getOperationName(), {x, x.indexValue(size)},
                  {{"axis", builder.getI64IntegerAttr(0)}});
    define(argument, x);
  }

  void define(Value single, Expr batched) {
    values.map(single, Value(batched.retype(
                           prependSizes(knownSize, single.getType()))));
    mapped.insert(single);
  }

  Batch getBatch(Operation *op) {
    Batch batch{op, size};
    for (Value operand : op->getOperands()) {
      batch.inputs.emplace_back(builder, op->getLoc(), values.lookup(operand));
      batch.isMapped.push_back(mapped.contains(operand));
    }
    return batch;
  }

  static InFlightDiagnostic refuseType(Operation *op, Type type) {
    return op->emitOpError()
           << "cannot be mapped: a batch of " << type
           << " is not a tensor of rank " << maxRank << " or less";
  }

  bool readsMapped(Operation *op) const {
    llvm::SetVector<Value> read;
    getUsedValuesDefinedAbove(op->getRegions(), read);
    for (OpOperand &use : op->getOpOperands())
      if (!usesOnlyShape(use))
        read.insert(use.get());
    return llvm::any_of(read, [&](Value v) { return mapped.contains(v); });
  }

  LogicalResult visit(Operation *op) {
    Batch batch = getBatch(op);
    if (!readsMapped(op)) {
      share(batch);
      return success();
    }
    for (Type type : op->getResultTypes())
      if (!isPwTensor(prependSizes(knownSize, type)))
        return refuseType(op, type);
    if (auto call = dyn_cast<func::CallOp>(op))
      return visitCall(call, batch);
    if (auto rule = dyn_cast<BatchingOpInterface>(op))
      define(op->getResult(0), rule.batch(batch));
    else if (op->hasTrait<Broadcasts>())
      define(op->getResult(0), batchPointwise(batch));
    else if (isa<tensor::CastOp>(op))
      define(op->getResult(0), batch.inputs.front());
    else
      return op->emitOpError(
          "depends on a mapped argument, but has no batching rule; use pw ops");
    return success();
  }

  /// Copies an op that is the same for all examples. It may still take its
  /// sizes from a mapped value.
  void share(const Batch &batch) {
    if (auto dim = dyn_cast<tensor::DimOp>(batch.op);
        dim && batch.isMapped[0]) {
      Expr x = batch.inputs[0];
      Size axis = x.combine<arith::AddIOp>(Value(batch.inputs[1]), x.index(1));
      values.map(dim.getResult(), builder.createOrFold<tensor::DimOp>(
                                      dim.getLoc(), x, x.indexValue(axis)));
      return;
    }
    SmallVector<Value> operands;
    for (auto [position, input] : llvm::enumerate(batch.inputs))
      operands.push_back(
          batch.isMapped[position]
              ? input
                    .construct<ZerosOp>(batch.exampleShape(position),
                                        input.getElementType())
                    .retype(batch.op->getOperand(position).getType())
              : input);
    builder.clone(*batch.op, values)->setOperands(operands);
  }

  static Expr batchPointwise(const Batch &batch) {
    int64_t rank = cast<ShapedType>(batch.op->getResult(0).getType()).getRank();
    SmallVector<Value> operands;
    for (unsigned position = 0; position < batch.inputs.size(); ++position)
      operands.push_back(batch.aligned(position, rank));
    return batch.rebuild(operands);
  }

  LogicalResult visitCall(func::CallOp call, const Batch &batch) {
    SmallVector<int64_t> over;
    for (auto [position, isMapped] : llvm::enumerate(batch.isMapped))
      if (isMapped)
        over.push_back(static_cast<int64_t>(position));
    func::FuncOp callee = deriver.getBatchedCallee(call, over, knownSize);
    if (!callee)
      return failure();
    ValueRange results =
        callWithCasts(builder, call.getLoc(), callee,
                      SmallVector<Value>(ArrayRef(batch.inputs)));
    for (auto [single, batched] : llvm::zip(call.getResults(), results))
      define(single, {builder, call.getLoc(), batched});
    return success();
  }

  int64_t knownSize;
  Deriver &deriver;
  OpBuilder builder;
  Size size;
  IRMapping values;
  DenseSet<Value> mapped;
};

} // namespace

Draft applyToBatch(func::FuncOp function, ArrayRef<int64_t> over, int64_t size,
                   Deriver &deriver) {
  return BatchSweep(size, deriver, function.getContext()).run(function, over);
}

} // namespace pw
