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
