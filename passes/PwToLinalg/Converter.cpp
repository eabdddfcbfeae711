#include "passes/PwToLinalg/Converter.h"

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Expansions.h"
#include "dialects/pw/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/PwToLinalg/Loops.h"
#include "passes/PwToLinalg/ScalarMeaning.h"
#include "passes/PwToLinalg/TensorBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pw::conversion;
using pw::kernel::Combiner;

namespace pw {
namespace {

Value indexAsInteger(ImplicitLocOpBuilder &builder, Value index) {
  return arith::IndexCastOp::create(builder, builder.getI64Type(), index);
}

class Converter : LoopBuilder {
public:
  Converter(Operation *terminator, SizeSolver &solver, kernel::Sizes &sizes)
      : LoopBuilder(terminator, solver, sizes) {
    for (BlockArgument argument : terminator->getBlock()->getArguments())
      tensors[argument] = receive(argument, solver.shapeOf(argument));
  }

  void convert(Operation *op) {
    builder.setLoc(op->getLoc());
    if (isa<func::ReturnOp>(op)) {
      for (OpOperand &use : op->getOpOperands())
        use.set(Expr(builder, op->getLoc(), materialize(tensors.at(use.get())))
                    .retype(use.get().getType()));
    } else if (isa<ControlOpInterface>(op)) {
      auto cond = dyn_cast<CondOp>(op);
      define(op->getResults(),
             cond ? buildCond(cond, getOperands(op))
                  : buildLoop(cast<LoopOpInterface>(op), getOperands(op)));
    } else if (isa<RankedTensorType>(op->getResult(0).getType())) {
      Tensor result = build(op, solver.shapeOf(op->getResult(0)));
      tensors[op->getResult(0)] = std::move(result);
    }
  }

private:
  void define(ValueRange values, ArrayRef<Tensor> converted) {
    for (auto [value, tensor] : llvm::zip_equal(values, converted))
      tensors[value] = tensor;
  }

  /// The tensors whose elements the op reads.
  Tensors getOperands(Operation *op) const {
    Tensors in;
    for (OpOperand &use : op->getOpOperands())
      if (isa<TensorType>(use.get().getType()) && !usesOnlyShape(use))
        in.push_back(tensors.at(use.get()));
    return in;
  }

  Tensors convertBody(func::FuncOp body, ArrayRef<Tensor> arguments) override {
    define(body.getArguments(), arguments);
    for (Operation &op : body.front().without_terminator())
      convert(&op);
    return getOperands(body.front().getTerminator());
  }

  Tensor receive(BlockArgument argument, const Shape &shape) {
    auto given = cast<func::FuncOp>(argument.getOwner()->getParentOp())
                     .getArgAttrOfType<DenseI64ArrayAttr>(
                         argument.getArgNumber(), kernel::stridesAttrName);
    if (!given || static_cast<size_t>(given.size()) != shape.size())
      return view({argument, {}}, shape);
    SmallVector<Value> lengths, strides;
    for (auto [axis, length, stride] :
         llvm::enumerate(shape, given.asArrayRef())) {
      lengths.push_back(sizes.value(length));
      strides.push_back(
          stride >= 0
              ? sizes.value(sizes.constant(stride))
              : sizes.insert(
                    [&, axis = axis](OpBuilder &at, Location loc) -> Value {
                      return kernel::StrideOp::create(at, loc, argument, axis);
                    }));
    }
    auto type = RankedTensorType::get(decomposeMixedValues(shape).first,
                                      getElementTypeOrSelf(argument));
    return {
        kernel::StridedOp::create(builder, type, argument, lengths, strides),
        shape};
  }

  Tensor build(Operation *op, const Shape &shape) {
    Type element = getElementTypeOrSelf(op->getResult(0));
    if (isa<ScatterOp, ScatterAddOp, ScatterMaxOp, ScatterMinOp>(op))
      checkEmptyScatter(cast<IndexingOpInterface>(op), shape,
                        tensors.at(op->getOperand(1)).shape);
    if (isEmpty(shape))
      return {{}, shape, builder.getZeroAttr(element)};
    Tensors in = getOperands(op);
    if (op->hasTrait<Broadcasts>())
      return map(in, shape, element,
                 [&](ImplicitLocOpBuilder &b, ValueRange x) {
                   return buildScalarMeaning(b, op, x);
                 });
    return TypeSwitch<Operation *, Tensor>(op)
        .Case<ConstantOp, arith::ConstantOp>(
            [&](auto c) { return constant(c.getValue(), shape); })
        .Case([&](ZerosOp) {
          return Tensor{{}, shape, builder.getZeroAttr(element)};
        })
        .Case([&](OnesOp) {
          return Tensor{{}, shape, builder.getOneAttr(element)};
        })
        .Case<tensor::CastOp, ConformOp, CheckSizeOp>(
            [&](auto) { return in[0]; })
        .Case([&](ExpandOp) { return expand(in[0], shape); })
        .Case([&](UnexpandOp) { return unexpand(in[0], shape); })
        .Case([&](SumOp sum) {
          return reduceAxes(sum, in[0], Combiner::add, shape);
        })
        .Case([&](MeanOp mean) {
          return reduceAxes(mean, in[0], Combiner::add, shape);
        })
        .Case([&](ReduceMaxOp max) {
          return reduceAxes(max, in[0], Combiner::max, shape);
        })
        .Case([&](ReduceMinOp min) {
          return reduceAxes(min, in[0], Combiner::min, shape);
        })
        .Case([&](FiniteMaxOp max) { return finiteMax(max, in[0], shape); })
        .Case([&](GatherOp) { return gather(op, in, shape); })
        .Case([&](ScatterOp) { return scatter(op, in, Combiner::set); })
        .Case([&](ScatterAddOp) { return scatter(op, in, Combiner::add); })
        .Case([&](ScatterMaxOp) { return scatter(op, in, Combiner::max); })
        .Case([&](ScatterMinOp) { return scatter(op, in, Combiner::min); })
        .Case<CumSumOp, RecurrenceOp>(
            [&](auto r) { return runAlong(r, in, Combiner::add); })
        .Case([&](CumProdOp r) { return runAlong(r, in, Combiner::mul); })
        .Case([&](CumMaxOp r) { return runAlong(r, in, Combiner::max); })
        .Case([&](CumMinOp r) { return runAlong(r, in, Combiner::min); })
        .Case([&](ReshapeOp) { return view(in[0], shape); })
        .Case([&](TransposeOp t) {
          return transpose(in[0], wrapAxes(t.getPermutation(), shape.size()));
        })
        .Case([&](SubsampleOp s) { return subsample(s, in[0], shape); })
        .Case([&](ReverseOp r) { return reverse(in[0], r.getAxes()); })
        .Case([&](SliceOp s) {
          return slice(in[0], s.getAxis(), solver.constant(s.getStart()),
                       shape);
        })
        .Case([&](DynamicSliceOp s) {
          return slice(in[0], s.getAxis(), solver.sizeOf(s.getStart()), shape);
        })
        .Case([&](ConcatOp c) { return concat(in, c.getAxis(), shape); })
        .Case([&](IotaOp i) { return iota(i.getAxis(), shape, element); })
        .Case([&](FromSizeOp f) {
          return fromSize(solver.sizeOf(f.getSize()), element);
        })
        .Case<RandOp, RandnOp, RandpermOp>(
            [&](auto) { return random(op, in[0], shape); })
        .Case([&](ContractOp c) {
          if (isEmpty(in[0].shape))
            return Tensor{{}, shape, builder.getZeroAttr(element)};
          return convertTo(
              contract(in[0], in[1], Subscripts::split(c.getSubscripts())),
              element);
        });
  }

  Tensor expand(const Tensor &x, const Shape &shape) {
    if (x.splat || x.shape == shape)
      return {x.value, shape, x.splat};
    return map(x, shape, x.getElementType(), copyScalar);
  }

  /// An axis that may or may not be summed splits into one that is kept and one
  /// that is summed, and at run time one of the two has size 1.
  Tensor unexpand(const Tensor &x, const Shape &like) {
    Size one = solver.constant(1);
    Shape split, padded(x.shape.size() - like.size(), one);
    padded.append(like);
    SmallVector<int64_t> axes;
    for (auto [size, target] : llvm::zip(x.shape, padded)) {
      if (size != target) {
        axes.push_back(static_cast<int64_t>(split.size()));
        split.push_back(sizes.select(
            sizes.compare(arith::CmpIPredicate::eq, target, one), size, one));
      }
      if (size == target || target != one)
        split.push_back(target);
    }
    if (axes.empty())
      return view(x, like);
    return view(convertTo(reduce(view(x, split), axes, Combiner::add),
                          x.getElementType()),
                like);
  }

  template <typename Op>
  Tensor reduceAxes(Op op, const Tensor &x, Combiner combiner,
                    const Shape &shape) {
    SmallVector<int64_t> axes = wrapAxes(op.getAxes(), x.shape.size());
    Tensor total = reduce(x, axes, combiner);
    if (std::is_same_v<Op, MeanOp>) {
      Size count = sizes.product(
          llvm::map_to_vector(axes, [&](int64_t a) { return x.shape[a]; }));
      total = map({total, fromSize(count, total.getElementType())}, total.shape,
                  total.getElementType(),
                  [](ImplicitLocOpBuilder &b, ValueRange s) {
                    return arith::DivFOp::create(b, s[0], s[1]);
                  });
    }
    return view(convertTo(total, x.getElementType()), shape);
  }

  Tensor finiteMax(FiniteMaxOp op, const Tensor &x, const Shape &shape) {
    Tensor top =
        reduce(x, wrapAxes(op.getAxes(), x.shape.size()), Combiner::max);
    Tensor finite = map(
        top, top.shape, x.getElementType(),
        [&](ImplicitLocOpBuilder &b, ValueRange s) {
          Value zero =
              arith::ConstantOp::create(b, b.getZeroAttr(s[0].getType()));
          Value isFinite =
              arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ,
                                    arith::SubFOp::create(b, s[0], s[0]), zero);
          return convertScalar(b,
                               arith::SelectOp::create(b, isFinite, s[0], zero),
                               x.getElementType());
        });
    return view(finite, shape);
  }

  template <typename Op>
  Tensor runAlong(Op op, SmallVector<Tensor> in, Combiner combiner) {
    int64_t axis = wrapAxis(op.getAxis(), in[0].shape.size());
    auto turn = [&](const Tensor &x) {
      return op.getReverse() ? reverse(x, axis) : x;
    };
    for (Tensor &x : in)
      x = turn(x);
    return turn(scan(in, axis, combiner));
  }

  Tensor subsample(SubsampleOp op, const Tensor &x, const Shape &shape) {
    int64_t axis = wrapAxis(op.getAxis(), shape.size());
    Shape strides(shape.size(), solver.constant(1));
    if (knownSize(shape[axis]) != 1)
      strides[axis] =
          solver.constant(std::min<int64_t>(op.getStep(), maxElements));
    return extract(x, Shape(shape.size(), solver.constant(0)), shape, strides);
  }

  Tensor reverse(const Tensor &x, ArrayRef<int64_t> axes) {
    Size one = solver.constant(1);
    Shape offsets(x.shape.size(), solver.constant(0)),
        strides(x.shape.size(), one);
    for (int64_t axis : wrapAxes(axes, x.shape.size())) {
      if (x.shape[axis] == one)
        continue;
      offsets[axis] = sizes.subtract(x.shape[axis], one);
      strides[axis] = solver.constant(-1);
    }
    return extract(x, offsets, x.shape, strides);
  }

  Tensor slice(const Tensor &x, int64_t axis, Size start, const Shape &shape) {
    axis = wrapAxis(axis, shape.size());
    Shape offsets(shape.size(), solver.constant(0));
    offsets[axis] = knownSize(start).value_or(0) < 0
                        ? sizes.add(x.shape[axis], start)
                        : start;
    return extract(x, offsets, shape, Shape(shape.size(), solver.constant(1)));
  }

  Tensor concat(SmallVector<Tensor> parts, int64_t axis, const Shape &shape) {
    Tensor first = parts.front();
    llvm::erase_if(parts,
                   [](const Tensor &part) { return isEmpty(part.shape); });
    if (parts.size() <= 1)
      return view(parts.empty() ? first : parts.front(), shape);
    auto values = llvm::map_to_vector(
        parts, [&](const Tensor &x) { return materialize(x); });
    return {tensor::ConcatOp::create(
                builder, getTensorType(shape, parts[0].getElementType()),
                wrapAxis(axis, shape.size()), values),
            shape};
  }

  Tensor iota(int64_t axis, const Shape &shape, Type element) {
    return map({}, shape, element, [&](ImplicitLocOpBuilder &b, ValueRange) {
      Value index = linalg::IndexOp::create(b, wrapAxis(axis, shape.size()));
      return convertScalar(b, indexAsInteger(b, index), element);
    });
  }

  Tensor fromSize(Size size, Type element) {
    Value index = sizes.value(size);
    return map({}, {}, element, [&](ImplicitLocOpBuilder &b, ValueRange) {
      return convertScalar(b, indexAsInteger(b, index), element);
    });
  }

  Tensor random(Operation *op, const Tensor &seed, const Shape &shape) {
    Type element = getElementTypeOrSelf(op->getResult(0));
    // Each seed has a row, and an element's index is its place in that row.
    size_t last = seed.shape.size();
    Size count = sizes.product(ArrayRef(shape).drop_front(last));
    Shape rows = seed.shape, column = seed.shape;
    rows.push_back(count);
    if (last)
      column.push_back(solver.constant(1));
    Value length = sizes.value(count);
    auto function = findExpansion(op).value();
    Tensor flat =
        map(view(seed, column), rows, element,
            [&](ImplicitLocOpBuilder &b, ValueRange s) {
              SmallVector<Value> operands{
                  s[0], indexAsInteger(b, linalg::IndexOp::create(b, last))};
              if (isa<RandpermOp>(op))
                operands.push_back(indexAsInteger(b, length));
              return kernel::MathOp::create(b, element, function, operands);
            });
    return view(flat, shape);
  }

  DenseMap<Value, Tensor> tensors;
};

} // namespace

void convertToLinalg(ArrayRef<Operation *> ops, SizeSolver &solver,
                     kernel::Sizes &sizes) {
  Converter converter(ops.back(), solver, sizes);
  for (Operation *op : ops)
    converter.convert(op);
}

} // namespace pw
