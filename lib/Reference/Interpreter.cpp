#include "lib/Reference/Interpreter.h"

#include "dialects/pw/Ops.h"
#include "lib/IO/Status.h"
#include "lib/Reference/Array.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::reference {
namespace {

Result readConstant(DenseElementsAttr data, const TensorType &type) {
  ptrdiff_t next = 0;
  return generate(type, [&](const Index &) -> Number {
    if (isFloat(type.element))
      return (*(data.getValues<APFloat>().begin() + next++)).convertToDouble();
    APInt value = *(data.getValues<APInt>().begin() + next++);
    return value.getSExtValue();
  });
}

/// The status goes along, so that a caller can tell a bad index.
LogicalResult reportAt(Operation *op, llvm::Error error) {
  auto [status, text] = takeStatus(std::move(error));
  InFlightDiagnostic diagnostic = op->emitOpError(text);
  diagnostic.getUnderlyingDiagnostic()->getMetadata().emplace_back(
      static_cast<int64_t>(status));
  return diagnostic;
}

Result takeExample(const Tensor &batch, int64_t example) {
  const Index &shape = batch.type.shape;
  TensorType type{batch.type.element, Index(shape.begin() + 1, shape.end())};
  int64_t next = example * type.getCount();
  return generate(type, [&](const Index &) {
    return example < shape.front() ? readFlat(batch, next++) : 0;
  });
}

/// One of the results of the first `size` examples, along a new first axis.
Result stack(ArrayRef<std::vector<Tensor>> examples, size_t result,
             int64_t size) {
  TensorType type = examples.front()[result].type;
  type.shape.insert(type.shape.begin(), size);
  return generate(type, [&](const Index &index) {
    return read(examples[index.front()][result], ArrayRef(index).drop_front());
  });
}

class Frame {
public:
  FailureOr<std::vector<Tensor>> run(func::FuncOp function,
                                     ArrayRef<Tensor> inputs) {
    for (auto [argument, input] :
         llvm::zip_equal(function.getArguments(), inputs))
      tensors[argument] = input;
    if (failed(executeBody(function)))
      return failure();
    std::vector<Tensor> results;
    for (Value value : function.front().getTerminator()->getOperands())
      results.push_back(tensors.at(value));
    return results;
  }

private:
  LogicalResult executeBody(func::FuncOp function) {
    DenseMap<Value, Operation *> lastUsers;
    for (Operation &op : function.front())
      for (Value operand : op.getOperands())
        lastUsers[operand] = &op;
    for (Operation &op : function.front().without_terminator()) {
      if (failed(execute(&op)))
        return failure();
      for (Value operand : op.getOperands())
        if (lastUsers[operand] == &op)
          tensors.erase(operand);
    }
    return success();
  }

  LogicalResult execute(Operation *op) {
    if (auto call = dyn_cast<func::CallOp>(op))
      return executeCall(call);
    if (auto vmap = dyn_cast<VmapOp>(op))
      return executeVmap(vmap);
    std::optional<TensorType> type =
        op->getNumResults() == 1 ? toTensorType(op->getResult(0).getType())
                                 : std::nullopt;
    if (!type)
      return executeSize(op);
    Call call{op, {}, {}, *type};
    for (Value operand : op->getOperands()) {
      if (tensors.contains(operand))
        call.tensors.push_back(tensors.at(operand));
      else
        call.sizes.push_back(cast<IntegerAttr>(scalars.at(operand)).getInt());
    }
    DenseElementsAttr data;
    Result result = matchPattern(op, m_Constant(&data))
                        ? readConstant(data, *type)
                    : op->hasTrait<Broadcasts>() ? evaluatePointwise(call)
                                                 : evaluateStructural(call);
    if (!result)
      return reportAt(op, result.takeError());
    if (!type->accepts(result->type.element, result->type.shape))
      return op->emitOpError() << "gives " << result->type.str()
                               << ", but is declared as " << type->str();
    tensors[op->getResult(0)] = std::move(*result);
    return success();
  }

  LogicalResult executeCall(func::CallOp call) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    Frame inner;
    for (auto [argument, operand] :
         llvm::zip_equal(callee.getArguments(), call.getOperands()))
      copy(operand, inner, argument);
    if (failed(inner.executeBody(callee)))
      return failure();
    for (auto [returned, result] : llvm::zip_equal(
             callee.front().getTerminator()->getOperands(), call.getResults()))
      inner.copy(returned, *this, result);
    return success();
  }

  /// A plain loop, which owes nothing to the batching rules.
  LogicalResult executeVmap(VmapOp op) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        op, op.getCalleeAttr());
    auto batches = llvm::map_to_vector(
        op.getInputs(), [&](Value input) { return tensors.at(input); });
    int64_t size = batches[op.getOver().front()].type.shape.front();
    for (int64_t position : op.getOver())
      if (const Index &shape = batches[position].type.shape; shape[0] != size)
        return op.emitOpError()
               << "expected size " << size << " on axis 0, but found shape "
               << formatShape(shape);
    // An empty batch runs an example of zeros, to find the results' shapes.
    std::vector<std::vector<Tensor>> examples;
    for (int64_t example = 0; example < std::max<int64_t>(size, 1); ++example) {
      SmallVector<Tensor> inputs = batches;
      for (int64_t position : op.getOver())
        if (llvm::Error error = takeExample(batches[position], example)
                                    .moveInto(inputs[position]))
          return op.emitOpError(toString(std::move(error)));
      FailureOr<std::vector<Tensor>> results = Frame().run(callee, inputs);
      if (failed(results))
        return failure();
      examples.push_back(std::move(*results));
    }
    for (OpResult result : op.getResults())
      if (llvm::Error error = stack(examples, result.getResultNumber(), size)
                                  .moveInto(tensors[result]))
        return op.emitOpError(toString(std::move(error)));
    return success();
  }

  void copy(Value from, Frame &other, Value to) const {
    if (tensors.contains(from))
      other.tensors[to] = tensors.at(from);
    else
      other.scalars[to] = scalars.at(from);
  }

  /// Arithmetic on sizes is upstream's, through its folders.
  LogicalResult executeSize(Operation *op) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value v) { return scalars.lookup(v); });
    SmallVector<OpFoldResult> results;
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      const Index &shape = tensors.at(dim.getSource()).type.shape;
      if (uint64_t axis = cast<IntegerAttr>(operands[1]).getInt();
          axis < shape.size())
        results.push_back(Builder(op).getIndexAttr(shape[axis]));
    } else if (isa<arith::ArithDialect>(op->getDialect())) {
      (void)op->fold(operands, results);
    }
    if (results.empty())
      return op->emitOpError("cannot be interpreted");
    for (auto [result, value] : llvm::zip_equal(op->getResults(), results)) {
      Attribute known = isa<Value>(value) ? scalars.lookup(cast<Value>(value))
                                          : cast<Attribute>(value);
      if (!isa_and_nonnull<IntegerAttr>(known))
        return op->emitOpError("cannot be interpreted");
      scalars[result] = known;
    }
    return success();
  }

  DenseMap<Value, Tensor> tensors;
  DenseMap<Value, Attribute> scalars;
};

} // namespace

std::optional<TensorType> toTensorType(Type type) {
  if (!isPwTensor(type))
    return std::nullopt;
  auto tensor = cast<RankedTensorType>(type);
  TensorType result{
      parseElement(llvm::formatv("{0}", tensor.getElementType()).str())
          .value_or(Element::f32),
      tensor.getShape().vec()};
  llvm::replace(result.shape, ShapedType::kDynamic, TensorType::anySize);
  return result;
}

FailureOr<std::vector<Tensor>> interpret(func::FuncOp function,
                                         ArrayRef<Tensor> inputs) {
  return Frame().run(function, inputs);
}

} // namespace pw::reference
