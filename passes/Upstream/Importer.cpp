// The values of a function, and the choice of a rule for each op.

#include "passes/Upstream/Importer.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Transforms/Calls.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pw::upstream {
namespace {

DenseElementsAttr readElements(Attribute value) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return dyn_cast<DenseElementsAttr>(value);
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  if (type.getElementType().isInteger(1))
    return std::ssize(bytes) == type.getNumElements()
               ? DenseElementsAttr::get(type, SmallVector<bool>(bytes))
               : nullptr;
  if (std::ssize(bytes) !=
      type.getNumElements() * convertType(type).getElementTypeBitWidth() / 8)
    return nullptr;
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

} // namespace

bool isImported(Operation *op) {
  return isa_and_nonnull<arith::ArithDialect, math::MathDialect,
                         tensor::TensorDialect, linalg::LinalgDialect,
                         scf::SCFDialect, cf::ControlFlowDialect>(
      op->getDialect());
}

bool passesOnlyTensors(func::FuncOp function) {
  return llvm::all_of(function.getArgumentTypes(), isPwTensor) &&
         llvm::all_of(function.getResultTypes(), isPwTensor);
}

RankedTensorType convertType(Type type) {
  auto tensor = type.isIntOrIndexOrFloat() ? RankedTensorType::get({}, type)
                                           : dyn_cast<RankedTensorType>(type);
  if (tensor && tensor.getElementType().isIndex())
    tensor = tensor.clone(IntegerType::get(type.getContext(), 64));
  return tensor && isPwTensor(tensor) ? tensor : nullptr;
}

InFlightDiagnostic refuse(Operation *op) {
  return op->emitOpError("cannot be taken: ");
}

Expr Importer::constant(Attribute scalar, Type element) const {
  auto type = RankedTensorType::get({}, element);
  if (auto integer = dyn_cast<IntegerAttr>(scalar))
    scalar = IntegerAttr::get(element, integer.getValue());
  return wrap(ConstantOp::create(
      *scope.builder, location, type,
      cast<DenseIntOrFPElementsAttr>(DenseElementsAttr::get(type, scalar))));
}

Expr Importer::fromSize(Size size) const {
  Type i64 = scope.builder->getI64Type();
  if (auto known = dyn_cast<Attribute>(size))
    return constant(known, i64);
  return wrap({}).construct<FromSizeOp>({}, i64, cast<Value>(size));
}

Expr Importer::iota(const Shape &shape, int64_t axis) const {
  Shape line(shape.size(), wrap({}).index(1));
  line[axis] = shape[axis];
  return wrap({}).construct<IotaOp>(
      line, scope.builder->getI64Type(), {},
      {{"axis", scope.builder->getI64IntegerAttr(axis)}});
}

Expr Importer::get(OpFoldResult scalarOrTensor) const {
  auto value = dyn_cast<Value>(scalarOrTensor);
  if (!value)
    return fromSize(scalarOrTensor);
  Value size = sizes.lookup(value);
  if (!size)
    return wrap(tensors.at(value));
  Type element = convertType(value.getType()).getElementType();
  if (auto known = dyn_cast<Attribute>(getAsOpFoldResult(size)))
    return constant(known, element);
  if (!size.getType().isIndex())
    size = arith::IndexCastOp::create(*scope.builder, location,
                                      scope.builder->getIndexType(), size);
  return fromSize(size).cast(element);
}

Exprs Importer::getAll(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return get(value); });
}

Size Importer::findSize(OpFoldResult index) const {
  auto value = dyn_cast<Value>(index);
  if (!value)
    return index;
  Value size = sizes.lookup(value);
  if (size && !size.getType().isIndex())
    size = scope.builder->createOrFold<arith::IndexCastOp>(
        location, scope.builder->getIndexType(), size);
  return size ? getAsOpFoldResult(size) : Size();
}

FailureOr<Shape> Importer::getShape(Operation *op,
                                    ArrayRef<OpFoldResult> indices) {
  Shape shape;
  for (OpFoldResult index : indices) {
    if (!shape.emplace_back(findSize(index)))
      return refuse(op) << "a size depends on data or on a loop's step, but pw "
                           "must know every size before it runs";
    if (knownSize(shape.back()).value_or(0) < 0)
      return refuse(op) << "a size is negative";
  }
  return shape;
}

void Importer::define(Value value, Value tensor) {
  // A callee's values are defined again at each call.
  sizes.erase(value);
  tensors[value] = isa<TensorType>(value.getType())
                       ? wrap(tensor).retype(convertType(value.getType()))
                       : tensor;
}

void Importer::alias(ValueRange values, ValueRange sources) {
  for (auto [value, source] : llvm::zip_equal(values, sources))
    if (Value size = sizes.lookup(source))
      sizes[value] = size;
    else
      define(value, tensors.at(source));
}

LogicalResult Importer::run(bool isRoot) {
  auto isKept = [&](Type type) { return !isRoot && type.isIndex(); };
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!convertType(type))
      return function.emitError()
             << "@" << function.getName() << " takes or returns " << type
             << ", but pw runs functions on tensors of " << elementList
             << ", of rank 0 to " << maxRank;
  mlir::Region written;
  written.takeBody(function.getBody());
  OpBuilder builder(function.getContext());
  Block *body = builder.createBlock(&function.getBody());
  scope = {&builder, {}};
  for (BlockArgument old : written.getArguments())
    if (isKept(old.getType()))
      sizes[old] = body->addArgument(old.getType(), old.getLoc());
    else
      tensors[old] =
          body->addArgument(convertType(old.getType()), old.getLoc());
  if (failed(importBlock(written.front())))
    return failure();

  Operation *end = written.front().getTerminator();
  location = end->getLoc();
  SmallVector<Value> results;
  for (Value result : end->getOperands()) {
    results.push_back(isKept(result.getType()) ? sizes.lookup(result)
                                               : afterChecks(get(result)));
    if (!results.back())
      return refuse(end) << "an index that it returns depends on data";
  }
  func::ReturnOp::create(builder, location, results);
  function.setType(builder.getFunctionType(body->getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  return success();
}

LogicalResult Importer::importBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    llvm::SaveAndRestore at(location, op.getLoc());
    if (++count > maxOps)
      return refuse(&op) << "@" << function.getName() << " has more than "
                         << maxOps << " ops once its calls are inlined";
    if (failed(importOp(&op)))
      return failure();
  }
  return success();
}

LogicalResult Importer::importConstant(arith::ConstantOp op) {
  RankedTensorType type = convertType(op.getType());
  if (isa<FloatAttr>(op.getValue())) {
    define(op, constant(op.getValue(), type.getElementType()));
    return success();
  }
  DenseElementsAttr data = readElements(op.getValue());
  if (!data)
    return refuse(op) << "its elements are missing, or are not dense";
  if (data.getElementType().isIndex())
    data = data.mapValues(type.getElementType(), std::identity());
  define(op, ConstantOp::create(*scope.builder, location, type,
                                cast<DenseIntOrFPElementsAttr>(data)));
  return success();
}

bool Importer::importSizeArithmetic(Operation *op) {
  if (!isa<arith::ArithDialect>(op->getDialect()) || op->getNumResults() != 1 ||
      !op->getResult(0).getType().isIntOrIndex() ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return sizes.contains(operand); }))
    return false;
  Type type = op->getResult(0).getType(), own = type;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return sizes.at(operand); });
  // pw divides sizes only as index values, and by positive ones.
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op) &&
      !type.isIndex())
    return false;
  if (isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
          arith::FloorDivSIOp>(op)) {
    if (getConstantIntValue(operands[1]).value_or(1) < 1)
      return false;
    own = scope.builder->getIndexType();
    operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return wrap({}).indexValue(findSize(operand));
    });
  }
  Operation *copy = scope.builder->insert(op->clone());
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(own);
  if (SmallVector<Value> folded;
      succeeded(scope.builder->tryFold(copy, folded)) && !folded.empty())
    result = folded.front();
  sizes[op->getResult(0)] =
      own == type ? result
                  : scope.builder->createOrFold<arith::IndexCastOp>(
                        location, type, result);
  return true;
}

/// For pw's ops, and for those of other dialects, which a later pass refuses if
/// it needs to understand them.
LogicalResult Importer::copyOp(Operation *op) {
  if (domain || op->getNumRegions())
    return refuse(op) << "pw does not know it";
  IRMapping operands;
  for (Value operand : op->getOperands()) {
    Value own = isa<TensorType>(operand.getType()) ? tensors.at(operand)
                                                   : sizes.lookup(operand);
    if (!own || own.getType() != operand.getType())
      return refuse(op) << "it needs a size or a pw tensor, but is given "
                        << operand.getType() << " that depends on data";
    operands.map(operand, own);
  }
  if (!llvm::all_of(op->getResultTypes(), isPwTensor))
    return refuse(op) << "pw does not know it";
  for (auto [result, own] : llvm::zip(
           op->getResults(), scope.builder->clone(*op, operands)->getResults()))
    define(result, own);
  return success();
}

LogicalResult Importer::importOp(Operation *op) {
  for (Type type : op->getResultTypes()) {
    if (!convertType(type))
      return refuse(op) << "it gives " << type << ", but pw takes scalars and "
                        << "tensors of " << elementList << ", of rank 0 to "
                        << maxRank;
    if (domain && isa<TensorType>(type) && !isa<arith::ConstantOp>(op))
      return refuse(op) << "it gives a tensor for each point of another op";
  }
  if (auto call = dyn_cast<func::CallOp>(op))
    return importCall(call);
  if (!isImported(op))
    return copyOp(op);
  if (importSizeArithmetic(op))
    return success();

  auto give = [&](FailureOr<Exprs> results) {
    if (succeeded(results))
      for (auto [result, own] : llvm::zip_equal(op->getResults(), *results))
        define(result, own);
    return LogicalResult(results);
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](arith::ConstantOp c) { return importConstant(c); })
      .Case([&](cf::AssertOp check) { return importAssert(check); })
      .Case([&](scf::ForOp loop) { return give(importFor(loop)); })
      .Case([&](scf::WhileOp loop) { return give(importWhile(loop)); })
      .Case([&](scf::IfOp branch) {
        return give(domain ? importBothBranches(branch) : importIf(branch));
      })
      .Case([&](linalg::LinalgOp all) { return give(importLinalg(all)); })
      .Case([&](linalg::IndexOp index) {
        return give(Exprs{wrap(domain->positions[index.getDim()])});
      })
      .Case([&](linalg::SoftmaxOp softmax) {
        auto axis = static_cast<int64_t>(softmax.getDimension());
        return give(Exprs{get(softmax.getInput()).along<SoftmaxOp>(axis)});
      })
      .Case([&](tensor::DimOp dim) -> LogicalResult {
        Expr x = get(dim.getSource());
        Size index = findSize(dim.getIndex());
        int64_t axis = index ? knownSize(index).value_or(-1) : -1;
        if (axis < 0 || axis >= x.getRank())
          return refuse(op) << "its axis must be a constant below the rank";
        sizes[dim] = x.indexValue(x.size(axis));
        return success();
      })
      .Default([&](Operation *) -> LogicalResult {
        // Shapes travel in small tensors.
        if (auto read = dyn_cast<tensor::ExtractOp>(op))
          if (auto list =
                  read.getTensor().getDefiningOp<tensor::FromElementsOp>();
              list && list.getType().getRank() == 1)
            if (uint64_t at =
                    getConstantIntValue(read.getIndices()[0]).value_or(-1);
                at < list.getNumOperands()) {
              alias(op->getResults(), list.getOperand(at));
              return success();
            }
        FailureOr<Expr> result =
            isa<tensor::TensorDialect>(op->getDialect())
                ? importTensorOp(op)
                : importElementwise(op, getAll(op->getOperands()));
        if (failed(result))
          return failure();
        if (!*result)
          return refuse(op) << "pw has nothing that computes it";
        return give(Exprs{*result});
      });
}

} // namespace pw::upstream
