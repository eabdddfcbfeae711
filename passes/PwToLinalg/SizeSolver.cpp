#include "passes/PwToLinalg/SizeSolver.h"

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Ops.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using mlir::arith::CmpIPredicate;

namespace pw {
namespace {

/// The factors of a number of elements. A 0 does not excuse the others, since
/// strides leave it out.
struct Volume {
  explicit Volume(const Shape &shape) {
    for (Size size : shape) {
      if (std::optional<int64_t> value = knownSize(size))
        known *= std::max(static_cast<double>(*value), 1.0);
      else
        unknown.push_back(size.getOpaqueValue());
    }
    llvm::sort(unknown);
  }

  bool covers(const Volume &other) const {
    return known >= other.known &&
           std::ranges::includes(unknown, other.unknown);
  }

  double known = 1;
  std::vector<const void *> unknown;
};

/// In f64, which cannot wrap. A size that has wrapped counts as huge.
Value isWithinLimit(ImplicitLocOpBuilder builder, const Shape &shape) {
  auto constant = [&](double value) -> Value {
    return arith::ConstantOp::create(builder, builder.getF64FloatAttr(value));
  };
  Value one = constant(1), volume = constant(Volume(shape).known);
  for (Size size : shape) {
    if (knownSize(size))
      continue;
    Value factor = arith::UIToFPOp::create(
        builder, builder.getF64Type(),
        arith::IndexCastOp::create(builder, builder.getI64Type(),
                                   cast<Value>(size)));
    volume = arith::MulFOp::create(
        builder, volume, arith::MaximumFOp::create(builder, factor, one));
  }
  return arith::CmpFOp::create(builder, arith::CmpFPredicate::OLE, volume,
                               constant(maxElements));
}

} // namespace

std::string formatPlace(Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  return llvm::formatv("{0}:{1}:{2}: ", place.getFilename().getValue(),
                       place.getLine(), place.getColumn());
}

Size SizeSolver::find(Size size) const {
  while (Size parent = parents.lookup(size))
    size = parent;
  return size;
}

Shape SizeSolver::shapeOf(Value tensor) {
  return llvm::map_to_vector(shapes.at(tensor),
                             [&](Size size) { return find(size); });
}

Size SizeSolver::sizeOf(Value index) { return find(scalars.at(index)); }

// The base class reports an overflow of known sizes.
Size SizeSolver::add(Size a, Size b) {
  Size known = ShapeSolver::add(a, b);
  return known ? known : find(sizes.add(a, b));
}

Size SizeSolver::subtract(Size a, Size b) {
  Size known = ShapeSolver::subtract(a, b);
  return known ? known : find(sizes.subtract(a, b));
}

Size SizeSolver::multiply(Size a, Size b) {
  Size known = ShapeSolver::multiply(a, b);
  return known ? known : find(sizes.multiply(a, b));
}

Size SizeSolver::ceilDivide(Size a, int64_t divisor) {
  return find(sizes.ceilDivide(a, constant(divisor)));
}

Value SizeSolver::isEqual(Size a, Size b) {
  return sizes.compare(CmpIPredicate::eq, a, b);
}

void SizeSolver::require(ArrayRef<Value> alternatives, Describe describe) {
  std::string message = formatPlace(current);
  SmallVector<Value> values;
  message += llvm::formatv("'{0}' op {1}", current->getName(),
                           format(describe(), [&](Size size) {
                             values.push_back(cast<Value>(size));
                             return "{}";
                           }));
  sizes.insert([&](OpBuilder &builder, Location) {
    Value holds = alternatives.front();
    for (Value alternative : alternatives.drop_front())
      holds = builder.createOrFold<arith::OrIOp>(current->getLoc(), holds,
                                                 alternative);
    return kernel::RequireOp::create(builder, current->getLoc(), holds, message,
                                     values);
  });
}

Size SizeSolver::equalUnknown(Size a, Size b, Describe describe) {
  a = find(a), b = find(b);
  if (a == b || (knownSize(a) && knownSize(b)))
    return equal(a, b, describe);
  require(isEqual(a, b), describe);
  // Prefer what is known, then what is computed first: it says more.
  if (knownSize(b) ||
      (!knownSize(a) && cast<Value>(b).getDefiningOp()->isBeforeInBlock(
                            cast<Value>(a).getDefiningOp())))
    std::swap(a, b);
  parents[b] = a;
  return a;
}

std::vector<const void *> SizeSolver::getSources(Size size) const {
  auto known = sources.find(size);
  if (known != sources.end())
    return known->second;
  return {size.getOpaqueValue()};
}

Size SizeSolver::broadcastUnknown(Size a, Size b, Describe describe) {
  if (!stretches) {
    assumed = true;
    return equalUnknown(a, b, describe);
  }
  if (knownSize(a))
    std::swap(a, b);
  if (knownSize(b)) {
    stretchUnknown(a, b, describe);
    return b;
  }
  std::vector<const void *> both;
  std::ranges::set_union(getSources(a), getSources(b),
                         std::back_inserter(both));
  Size &result = broadcasts[both];
  if (!result) {
    Value aIsOne = isEqual(a, constant(1));
    require({aIsOne, isEqual(b, constant(1)), isEqual(a, b)}, describe);
    result = sizes.select(aIsOne, b, a);
    sources[result] = both;
  }
  return find(result);
}

void SizeSolver::stretchUnknown(Size from, Size to, Describe describe) {
  if (!stretches) {
    assumed = true;
    equalUnknown(from, to, describe);
  } else if (!std::ranges::includes(getSources(to), getSources(from))) {
    require({isEqual(from, constant(1)), isEqual(from, to)}, describe);
  }
}

void SizeSolver::atMostUnknown(Size a, Size b, Describe describe) {
  auto bound = dyn_cast<Value>(b);
  bool isPlain = knownSize(a) == 0 && bound.getDefiningOp<tensor::DimOp>();
  if (!isPlain && checkedBounds.insert({a, b}).second)
    require(sizes.compare(CmpIPredicate::sle, a, b), describe);
}

/// A tensor that is never stored meets no allocation that would refuse it.
void SizeSolver::limitVolume(const Shape &shape) {
  auto describe = [&] {
    return Clash{"cannot make shape {0}: it has more than 2^48 elements",
                 {shape}};
  };
  Volume volume(shape);
  if (volume.known > maxElements) {
    fail(describe());
    return;
  }
  auto isAsLarge = [&](Value operand) {
    return shapes.contains(operand) && Volume(shapeOf(operand)).covers(volume);
  };
  if (volume.unknown.empty() ||
      llvm::any_of(current->getOperands(), isAsLarge) ||
      limitedVolumes[volume.unknown] >= volume.known)
    return;
  limitedVolumes[volume.unknown] = volume.known;
  require(sizes.insert([&](OpBuilder &builder, Location) {
    return isWithinLimit({current->getLoc(), builder}, shape);
  }),
          describe);
}

void SizeSolver::setShape(Value tensor, const Shape &inferred) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || !isPwTensor(type)) {
    fail(llvm::formatv(
        "has type {0}, but pw takes tensors of {1}, of rank 0 to {2}",
        tensor.getType(), elementList, maxRank));
    return;
  }
  if (getError())
    return;
  for (auto [size, declared] : llvm::zip(inferred, type.getShape()))
    if (ShapedType::isStatic(declared))
      equal(size, constant(declared), [&] {
        return Clash{llvm::formatv("gives {{0}, but is declared as {0}", type),
                     {inferred}};
      });
  shapes[tensor] = inferred;
  limitVolume(shapeOf(tensor));
}

void SizeSolver::solveArgument(BlockArgument argument) {
  if (!isPwTensor(argument.getType()))
    return setShape(argument, {});
  Shape shape = ShapeSolver::shapeOf(argument);
  auto given = function.getArgAttrOfType<DenseI64ArrayAttr>(
      argument.getArgNumber(), sizesAttrName);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis])
      continue;
    if (given && given[axis] >= 0) {
      shape[axis] = constant(given[axis]);
      continue;
    }
    Value position = sizes.value(constant(static_cast<int64_t>(axis)));
    shape[axis] = sizes.insert([&](OpBuilder &builder, Location loc) {
      return tensor::DimOp::create(builder, loc, argument, position)
          .getResult();
    });
  }
  shapes[argument] = shape;
  if (Volume(shape).known > maxElements)
    fail("has more than 2^48 elements");
}

/// Refuses what would trap, or give poison.
void SizeSolver::limitSecondOperand(Operation *op, ArrayRef<Size> operands) {
  bool shifts = isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op);
  if (!shifts &&
      !isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
           arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op))
    return;
  Type type = op->getResult(0).getType();
  if (!shifts && !type.isIndex()) {
    fail("must divide sizes as index values");
    return;
  }
  Size amount = operands[1];
  if (Value value = sizes.value(amount); !type.isIndex())
    amount =
        getAsOpFoldResult(sizes.insert([&](OpBuilder &builder, Location loc) {
          return builder.createOrFold<arith::IndexCastOp>(
              loc, builder.getIndexType(), value);
        }));
  auto describe = [&] {
    return Clash{shifts ? "shifts a size by {0}" : "divides a size by {0}",
                 {{amount}}};
  };
  atMost(constant(shifts ? 0 : 1), amount, describe);
  if (shifts)
    atMost(amount,
           constant(type.isIndex() ? 63 : type.getIntOrFloatBitWidth() - 1),
           describe);
}

void SizeSolver::solveArithmetic(Operation *op) {
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value v) { return sizeOf(v); });
  if (isa<arith::MulIOp>(op) && op->getResult(0).getType().isIndex()) {
    scalars[op->getResult(0)] = multiply(operands[0], operands[1]);
    return;
  }
  limitSecondOperand(op, operands);
  auto values = llvm::map_to_vector(
      operands, [&](Size size) { return sizes.value(size); });
  SmallVector<Value> results = sizes.insert([&](OpBuilder &builder, Location) {
    Operation *copy = builder.clone(*op);
    copy->setOperands(values);
    // A promise that does not hold would give poison.
    if (auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(copy))
      copy->setAttr(flags.getIntegerOverflowAttrName(),
                    builder.getAttr<arith::IntegerOverflowFlagsAttr>(
                        arith::IntegerOverflowFlags::none));
    TypeSwitch<Operation *>(copy)
        .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
            [](auto dividing) { dividing.setIsExact(false); });
    SmallVector<Value> folded;
    if (failed(builder.tryFold(copy, folded)) || folded.empty())
      return SmallVector<Value>(copy->getResults());
    copy->erase();
    return folded;
  });
  for (auto [result, value] : llvm::zip(op->getResults(), results))
    scalars[result] = getAsOpFoldResult(value);
}

void SizeSolver::solveInPlace(Operation *terminator) {
  for (BlockArgument argument : function.getArguments()) {
    auto position = function.getArgAttrOfType<IntegerAttr>(
        argument.getArgNumber(), inPlaceAttrName);
    if (!position)
      continue;
    Shape place = shapeOf(argument);
    Shape result =
        shapeOf(terminator->getOperand(position.getValue().getZExtValue()));
    for (auto [a, b] : llvm::zip(place, result))
      equal(a, b, [&] {
        return Clash{
            "cannot store a result of shape {0} in an argument of shape {1}",
            {result, place}};
      });
  }
}

void SizeSolver::solveOp(Operation *op) {
  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  if (auto rule = dyn_cast<ShapeRuleOpInterface>(op))
    return setShape(op->getResult(0), rule.inferShape(*this));
  if (auto loop = dyn_cast<LoopOpInterface>(op))
    return solveLoop(loop);
  if (auto cond = dyn_cast<CondOp>(op))
    return solveCond(cond);
  if (isa<tensor::CastOp>(op))
    return setShape(op->getResult(0), shapeOf(op->getOperand(0)));
  if (DenseElementsAttr value; matchPattern(op, m_Constant(&value)))
    return setShape(op->getResult(0), ShapeSolver::shapeOf(op->getResult(0)));
  if (isa<func::ReturnOp>(op)) {
    if (llvm::all_of(op->getOperandTypes(), isPwTensor))
      solveInPlace(op);
    else
      fail("can return only tensors; pw.from_size makes one of a size");
    return;
  }
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    Shape shape = shapeOf(dim.getSource());
    auto axis = knownSize(sizeOf(dim.getIndex()));
    if (axis && static_cast<uint64_t>(*axis) < shape.size())
      scalars[dim] = shape[*axis];
    else
      fail("needs a constant axis below the tensor's rank");
  } else if (isa<arith::ArithDialect>(op->getDialect()) &&
             llvm::all_of(op->getResultTypes(), isInteger)) {
    solveArithmetic(op);
  } else {
    fail("cannot be compiled: a program has pw ops, calls, tensor.cast, and "
         "sizes from tensor.dim and integer arithmetic");
  }
}

LogicalResult SizeSolver::solve(ArrayRef<Operation *> ops) {
  for (BlockArgument argument : function.getArguments()) {
    solveArgument(argument);
    if (const auto &error = getError())
      return function.emitError()
             << "argument " << argument.getArgNumber() << " " << *error;
  }
  for (Operation *op : ops) {
    current = op;
    solveOp(op);
    if (const auto &error = getError())
      return current->emitOpError(*error);
  }
  return success();
}

} // namespace pw
