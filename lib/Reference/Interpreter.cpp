#include "lib/Reference/Interpreter.h"

#include "dialects/pw/Ops.h"
#include "lib/IO/Status.h"
#include "lib/Reference/History.h"
#include "lib/Runtime/Interrupt.h"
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

func::FuncOp findCallee(Operation *op, FlatSymbolRefAttr name) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, name);
}

class Frame {
public:
  explicit Frame(History *history) : history(history) {}

  FailureOr<std::vector<Tensor>> run(func::FuncOp function,
                                     ArrayRef<Tensor> inputs) {
    for (auto [argument, input] :
         llvm::zip_equal(function.getArguments(), inputs)) {
      if (!toTensorType(argument.getType())
               .value_or(input.type)
               .accepts(input.type.element, input.type.shape))
        return function.emitOpError() << "takes " << argument.getType()
                                      << ", but is given " << input.type.str();
      tensors[argument] = input;
    }
    if (failed(executeBody(function)))
      return failure();
    std::vector<Tensor> results;
    for (Value value : function.front().getTerminator()->getOperands())
      results.push_back(tensors.at(value));
    return results;
  }

private:
  Result takeExample(const Tensor &batch, int64_t example) const {
    const Index &shape = batch.type.shape;
    TensorType type{batch.type.element, Index(shape.begin() + 1, shape.end())};
    int64_t next = example * type.getCount();
    Result part = generate(type, [&](const Index &) {
      return example < shape.front() ? readFlat(batch, next++) : 0;
    });
    if (part && history)
      history->addPart(batch, example, *part);
    return part;
  }

  /// One of the results of the first `count` examples, along a new first axis
  /// that zeros fill up to `size`.
  Result stack(ArrayRef<std::vector<Tensor>> examples, size_t result,
               int64_t size, int64_t count) const {
    SmallVector<Tensor> parts;
    for (const std::vector<Tensor> &example : examples)
      parts.push_back(example[result]);
    TensorType type = parts.front().type;
    type.shape.insert(type.shape.begin(), size);
    Result whole = generate(type, [&](const Index &index) {
      return index.front() < count
                 ? read(parts[index.front()], ArrayRef(index).drop_front())
                 : 0;
    });
    if (whole && history)
      history->addStack(std::move(parts), *whole);
    return whole;
  }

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
    if (auto loop = dyn_cast<LoopOpInterface>(op))
      return executeLoop(loop);
    if (auto cond = dyn_cast<CondOp>(op))
      return executeCond(cond);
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
    if (history)
      history->addResult(call, *result);
    tensors[op->getResult(0)] = std::move(*result);
    return success();
  }

  LogicalResult executeCall(func::CallOp call) {
    func::FuncOp callee = findCallee(call, call.getCalleeAttr());
    Frame inner(history);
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
    func::FuncOp callee = findCallee(op, op.getCalleeAttr());
    std::vector<Tensor> batches = getTensors(op.getInputs());
    int64_t size = batches[op.getOver().front()].type.shape.front();
    for (int64_t position : op.getOver())
      if (const Index &shape = batches[position].type.shape; shape[0] != size)
        return op.emitOpError()
               << "expected size " << size << " on axis 0, but found shape "
               << formatShape(shape);
    // An empty batch runs an example of zeros, to find the results' shapes.
    std::vector<std::vector<Tensor>> examples;
    for (int64_t example = 0; example < std::max<int64_t>(size, 1); ++example) {
      std::vector<Tensor> inputs = batches;
      for (int64_t position : op.getOver())
        if (llvm::Error error = takeExample(batches[position], example)
                                    .moveInto(inputs[position]))
          return op.emitOpError(toString(std::move(error)));
      FailureOr<std::vector<Tensor>> results =
          Frame(history).run(callee, inputs);
      if (failed(results))
        return failure();
      examples.push_back(std::move(*results));
    }
    for (OpResult result : op.getResults())
      if (llvm::Error error =
              stack(examples, result.getResultNumber(), size, size)
                  .moveInto(tensors[result]))
        return op.emitOpError(toString(std::move(error)));
    return success();
  }

  std::vector<Tensor> getTensors(ValueRange values) const {
    std::vector<Tensor> found;
    for (Value value : values)
      found.push_back(tensors.at(value));
    return found;
  }

  FailureOr<int64_t> countSteps(LoopOpInterface op) const {
    std::optional<int64_t> steps;
    if (op.getSteps())
      steps = cast<IntegerAttr>(scalars.at(op.getSteps())).getInt();
    for (const Tensor &input : getTensors(op.getInputs())) {
      if (steps && *steps != input.type.shape.front())
        return op.emitOpError()
               << "takes " << *steps << " steps, but has shape "
               << formatShape(input.type.shape);
      steps = input.type.shape.front();
    }
    if (steps < 0 && steps)
      return op.emitOpError() << "cannot take " << *steps << " steps";
    return steps.value_or(INT64_MAX);
  }

  /// Gives the next carries, and then the outputs.
  FailureOr<std::vector<Tensor>>
  takeStep(LoopOpInterface op, ArrayRef<Tensor> carries, int64_t position) {
    if (runtime::isInterrupted())
      return failure();
    std::vector<Tensor> inputs = carries;
    for (Value whole : op.getInputs())
      if (llvm::Error error = takeExample(tensors.at(whole), position)
                                  .moveInto(inputs.emplace_back()))
        return op.emitOpError(toString(std::move(error)));
    llvm::append_range(inputs, getTensors(op.getShared()));
    FailureOr<std::vector<Tensor>> given =
        Frame(history).run(findCallee(op, op.getCalleeAttr()), inputs);
    if (failed(given))
      return failure();
    for (auto [before, after] : llvm::zip(carries, *given))
      if (before.type != after.type)
        return op.emitOpError() << "carries " << before.type.str()
                                << ", but hands on " << after.type.str();
    return given;
  }

  LogicalResult executeLoop(LoopOpInterface op) {
    FailureOr<int64_t> steps = countSteps(op);
    if (failed(steps))
      return failure();
    std::vector<Tensor> carries = getTensors(op.getCarries());
    ResultRange stacks = op->getResults().drop_front(carries.size());
    std::vector<std::vector<Tensor>> outputs;
    int64_t count = *steps;
    if (op.getCount())
      count = std::clamp<int64_t>(
          static_cast<int64_t>(readFlat(tensors.at(op.getCount()), 0)), 0,
          count);
    for (int64_t step = 0;
         isa<WhileOp>(op) ? readFlat(carries.front(), 0) != 0 : step < count;
         ++step) {
      if (step == count)
        return op.emitOpError() << "has not ended after its bound of " << count
                                << " steps (max_steps in Python)";
      FailureOr<std::vector<Tensor>> given =
          takeStep(op, carries, op.getReverse() ? count - 1 - step : step);
      if (failed(given))
        return failure();
      std::copy_n(given->begin(), carries.size(), carries.begin());
      if (!stacks.empty())
        outputs.push_back(std::move(*given));
    }
    if (op.getReverse())
      std::ranges::reverse(outputs);
    for (auto [result, last] : llvm::zip(op->getResults(), carries))
      tensors[result] = last;

    for (OpResult result : stacks) {
      TensorType type = toTensorType(result.getType()).value_or(TensorType());
      type.shape.front() = *steps;
      // With no steps, one on zeros finds what the types leave open.
      if (outputs.empty() &&
          llvm::is_contained(type.shape, TensorType::anySize)) {
        FailureOr<std::vector<Tensor>> given = takeStep(op, carries, 0);
        if (failed(given))
          return failure();
        outputs.push_back(std::move(*given));
      }
      Result whole =
          outputs.empty()
              ? generate(type, [](const Index &) { return 0; })
              : stack(outputs, result.getResultNumber(), *steps, count);
      if (llvm::Error error = std::move(whole).moveInto(tensors[result]))
        return op.emitOpError(toString(std::move(error)));
    }
    return success();
  }

  LogicalResult executeCond(CondOp op) {
    bool isTrue = readFlat(tensors.at(op.getCondition()), 0) != 0;
    FailureOr<std::vector<Tensor>> given = Frame(history).run(
        findCallee(op, op.getBodies()[!isTrue]), getTensors(op.getShared()));
    if (failed(given))
      return failure();
    for (auto [result, tensor] : llvm::zip(op.getResults(), *given))
      tensors[result] = tensor;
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

  History *history;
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

FailureOr<std::vector<Tensor>>
interpret(func::FuncOp function, ArrayRef<Tensor> inputs, History *history) {
  return Frame(history).run(function, inputs);
}

} // namespace pw::reference
