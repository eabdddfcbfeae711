// Checks that a loop or a branch fits its functions.

#include "dialects/pw/Ops.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw {
namespace {

/// Null after an error.
func::FuncOp findBody(Operation *op, FlatSymbolRefAttr name,
                      TypeRange arguments, SymbolTableCollection &symbols) {
  auto body = symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name);
  if (!body)
    op->emitOpError() << "names " << name << ", which is not a function";
  else if (!areCompatible(arguments, body.getArgumentTypes()))
    op->emitOpError() << "gives " << name << " (" << arguments
                      << "), but it takes (" << body.getArgumentTypes() << ")";
  else
    return body;
  return nullptr;
}

LogicalResult verifyResults(Operation *op, TypeRange expected) {
  if (areCompatible(op->getResultTypes(), expected))
    return success();
  return op->emitOpError() << "gives (" << expected << "), but is declared as ("
                           << op->getResultTypes() << ")";
}

/// The number of steps, or `?`.
FailureOr<int64_t> verifySteps(LoopOpInterface op) {
  int64_t steps = ShapedType::kDynamic;
  if (APInt stated;
      op.getSteps() && matchPattern(op.getSteps(), m_ConstantInt(&stated))) {
    if (stated.isNegative())
      return op.emitOpError()
             << "cannot take " << stated.getSExtValue() << " steps";
    steps = stated.getSExtValue();
  }
  for (Type type : op.getInputs().getTypes()) {
    ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
    if (shape.empty())
      return op.emitOpError("cannot step over a scalar");
    if (ShapedType::isDynamic(steps))
      steps = shape.front();
    if (ShapedType::isStatic(shape.front()) && shape.front() != steps)
      return op.emitOpError() << "takes " << steps << " steps, but " << type
                              << " has " << shape.front();
  }
  return steps;
}

LogicalResult verifyLoop(LoopOpInterface op, SymbolTableCollection &symbols) {
  FailureOr<int64_t> steps = verifySteps(op);
  if (failed(steps))
    return failure();
  TypeRange carries(op.getCarries());
  SmallVector<Type> arguments(carries);
  for (Type type : op.getInputs().getTypes()) {
    auto input = cast<RankedTensorType>(type);
    arguments.push_back(input.clone(input.getShape().drop_front()));
  }
  llvm::append_range(arguments, op.getShared().getTypes());
  func::FuncOp body = findBody(op, op.getCalleeAttr(), arguments, symbols);
  if (!body)
    return failure();

  ArrayRef<Type> given = body.getResultTypes();
  ArrayRef<Type> next =
      isa<WhileOp>(op) ? given : given.take_front(carries.size());
  if (!areCompatible(next, carries))
    return op.emitOpError()
           << "carries (" << carries << "), but " << op.getCalleeAttr()
           << " hands on (" << next << "); a carry keeps its type and shape";
  SmallVector<Type> results(carries);
  for (Type output : given.drop_front(carries.size()))
    results.push_back(prependSizes(*steps, output));
  return verifyResults(op, results);
}

LogicalResult verifyScan(LoopOpInterface op, SymbolTableCollection &symbols) {
  if (!op.getSteps() && op.getInputs().empty())
    return op.emitOpError("needs tensors in `over`, or a number of `steps`");
  return verifyLoop(op, symbols);
}

} // namespace

SmallVector<FlatSymbolRefAttr, 2> PartialScanOp::getBodies() {
  return {getCalleeAttr()};
}

Value PartialScanOp::getCount() { return getShared().back(); }

SmallVector<FlatSymbolRefAttr, 2> ScanOp::getBodies() {
  return {getCalleeAttr()};
}

SmallVector<FlatSymbolRefAttr, 2> WhileOp::getBodies() {
  return {getCalleeAttr()};
}

SmallVector<FlatSymbolRefAttr, 2> CondOp::getBodies() {
  return {getIfTrueAttr(), getIfFalseAttr()};
}

LogicalResult ScanOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyScan(*this, symbols);
}

LogicalResult PartialScanOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getShared().empty() ||
      getCount().getType() !=
          RankedTensorType::get({}, IntegerType::get(getContext(), 64)))
    return emitOpError("needs a tensor<i64> as the last tensor in `with`");
  return verifyScan(*this, symbols);
}

LogicalResult WhileOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getCarries().empty() ||
      getCarries().front().getType() !=
          RankedTensorType::get({}, IntegerType::get(getContext(), 1)))
    return emitOpError("needs a tensor<i1> as its first carry");
  return verifyLoop(*this, symbols);
}

LogicalResult CondOp::verifySymbolUses(SymbolTableCollection &symbols) {
  for (FlatSymbolRefAttr name : getBodies()) {
    func::FuncOp body = findBody(*this, name, getShared().getTypes(), symbols);
    if (!body || failed(verifyResults(*this, body.getResultTypes())))
      return failure();
  }
  return success();
}

} // namespace pw
