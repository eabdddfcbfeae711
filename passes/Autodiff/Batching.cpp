// pw.vmap: gives each value that depends on a mapped argument a first axis for
// the batch. The other values are computed once, as they were.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Deriver.h"
#include "passes/Transforms/Calls.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pw {
namespace {

InFlightDiagnostic refuseType(Operation *op, Type type) {
  return op->emitOpError() << "cannot be mapped: a batch of " << type
                           << " is not a tensor of rank " << maxRank
                           << " or less";
}

class BatchSweep {
public:
  BatchSweep(OpBuilder &builder, Size size, Deriver &deriver)
      : knownSize(pw::knownSize(size).value_or(ShapedType::kDynamic)),
        deriver(deriver), builder(builder), size(size) {}

  FailureOr<SmallVector<Mapped>> run(ArrayRef<Operation *> ops,
                                     ValueRange sources, ArrayRef<Mapped> given,
                                     ValueRange wanted) {
    for (auto [source, own] : llvm::zip_equal(sources, given))
      define(source, own);
    for (Operation *op : ops)
      if (failed(visit(op)))
        return failure();
    return llvm::map_to_vector(wanted, [&](Value value) {
      return Mapped{values.lookupOrDefault(value), mapped.contains(value)};
    });
  }

private:
  void define(Value single, Mapped own) {
    Expr value(builder, single.getLoc(), own.value);
    if (own.isMapped)
      return define(single, value);
    values.map(single, Value(value.retype(single.getType())));
  }

  void define(Value single, Expr batched) {
    values.map(single, Value(batched.retype(
                           prependSizes(knownSize, single.getType()))));
    mapped.insert(single);
  }

  Batch getBatch(Operation *op) {
    Batch batch{op, size};
    for (Value operand : op->getOperands()) {
      batch.inputs.emplace_back(builder, op->getLoc(),
                                values.lookupOrDefault(operand));
      batch.isMapped.push_back(mapped.contains(operand));
    }
    return batch;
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
    if (isa<ControlOpInterface>(op))
      return visitControl(batch);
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

  LogicalResult visitControl(const Batch &batch) {
    FailureOr<SmallVector<Mapped>> results = batchControl(batch, deriver);
    if (failed(results))
      return failure();
    for (auto [single, own] : llvm::zip(batch.op->getResults(), *results))
      define(single, own);
    return success();
  }

  int64_t knownSize;
  Deriver &deriver;
  OpBuilder &builder;
  Size size;
  IRMapping values;
  DenseSet<Value> mapped;
};

} // namespace

FailureOr<SmallVector<Mapped>> batchOps(OpBuilder &builder, Size size,
                                        ArrayRef<Operation *> ops,
                                        ValueRange sources,
                                        ArrayRef<Mapped> given,
                                        ValueRange wanted, Deriver &deriver) {
  return BatchSweep(builder, size, deriver).run(ops, sources, given, wanted);
}

Draft applyToBatch(func::FuncOp single, ArrayRef<int64_t> over, int64_t known,
                   Deriver &deriver) {
  OpBuilder builder(single.getContext());
  SmallVector<Type> inputs(single.getArgumentTypes());
  for (int64_t position : over)
    inputs[position] = prependSizes(known, inputs[position]);
  Draft function = startFunction(builder, single, inputs);
  auto arguments = llvm::map_to_vector(
      function->getArguments(), [](Value value) { return Mapped{value}; });

  // The first mapped argument gives the size, and the others must have it.
  Size size;
  for (int64_t position : over) {
    Expr x(builder, single.getArgument(position).getLoc(),
           arguments[position].value);
    if (!size)
      size = x.size(0);
    else if (ShapedType::isDynamic(known))
      x = x.build(CheckSizeOp::getOperationName(), {x, x.indexValue(size)},
                  {{"axis", builder.getI64IntegerAttr(0)}});
    arguments[position] = {x, true};
  }

  Operation *end = single.front().getTerminator();
  FailureOr<SmallVector<Mapped>> found =
      batchOps(builder, size,
               llvm::to_vector(llvm::make_pointer_range(
                   single.front().without_terminator())),
               single.getArguments(), arguments, end->getOperands(), deriver);
  if (failed(found))
    return nullptr;
  SmallVector<Value> results;
  for (auto [own, type] : llvm::zip(*found, single.getResultTypes())) {
    if (!isPwTensor(prependSizes(known, type))) {
      refuseType(end, type);
      return nullptr;
    }
    Batch batch{
        end, size, {Expr(builder, end->getLoc(), own.value)}, {own.isMapped}};
    results.push_back(batch.mapped(0).retype(prependSizes(known, type)));
  }
  setResults(*function, results);
  cleanUp(*function);
  return function;
}

} // namespace pw
