// What stands beside linalg, in upstream's own ops.

#include "passes/Upstream/Passes.h"

#include "dialects/Elements.h"
#include "dialects/kernel/Functions.h"
#include "dialects/kernel/Ops.h"
#include "dialects/pw/Ops.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw {

#define GEN_PASS_DEF_TOUPSTREAMPASS
#define GEN_PASS_DEF_USEMATHDIALECTPASS
#include "passes/Upstream/Passes.h.inc"

namespace {

using Values = SmallVector<Value>;

class Lowering {
public:
  explicit Lowering(Operation *op) : b(op->getLoc(), op) {}

  Values lower(RequireOp op) {
    check(op.getCondition(), op.getMessage());
    return {};
  }

  Values lower(GuardOp op) {
    Value index = op.getIndex(),
          size = arith::IndexCastOp::create(b, index.getType(), op.getSize());
    Value zero = arith::ConstantIntOp::create(b, 0, 64);
    Value wrapped = arith::SelectOp::create(
        b, arith::CmpIOp::create(b, CmpIPredicate::slt, index, zero),
        arith::AddIOp::create(b, index, size), index);
    check(arith::CmpIOp::create(b, CmpIPredicate::ult, wrapped, size),
          op.getMessage());
    return {wrapped};
  }

  Values lower(RarelyOp op) {
    auto branch =
        scf::IfOp::create(b, op.getResultTypes(), op.getCondition(), true);
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, op.getUsual());
    b.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(b, func::CallOp::create(b, op.getCallee(),
                                                 op.getResultTypes(),
                                                 op.getInputs())
                                .getResults());
    return branch.getResults();
  }

  Values lower(ViewOp op) {
    RankedTensorType from = op.getSource().getType(), to = op.getType();
    auto shape = getMixedValues(to.getShape(), op.getSizes(), b);
    // pw-to-linalg states the sizes of each argument in a view.
    if (isa<BlockArgument>(op.getSource()) && !from.hasStaticShape() &&
        isa<func::FuncOp>(op.getSource().getParentBlock()->getParentOp()) &&
        succeeded(verifyCompatibleShape(from, to)))
      return {retype(op.getSource(), to)};
    // Upstream's lowering of the ops below crashes on some `?` sizes.
    if (!from.hasStaticShape() || !to.hasStaticShape())
      return {pickEach(op.getSource(), shape, to, [&](const Values &point) {
        return moveToShape(
            point, shape, tensor::getMixedSizes(b, b.getLoc(), op.getSource()));
      })};
    Value flat = op.getSource();
    if (!from.getRank())
      flat = tensor::ExpandShapeOp::create(b, from.clone({1}), flat,
                                           joinAxes(from));
    else if (from.getRank() > 1)
      flat = tensor::CollapseShapeOp::create(b, flat, joinAxes(from));
    if (!to.getRank())
      return {tensor::CollapseShapeOp::create(b, flat, joinAxes(to))};
    if (to.getRank() == 1)
      return {flat};
    return {tensor::ExpandShapeOp::create(b, to, flat, joinAxes(to))};
  }

  /// pw also stretches with a stride of 0, and reverses with -1.
  Values lower(tensor::ExtractSliceOp op) {
    return {pickEach(
        op.getSource(), op.getMixedSizes(), op.getType(), [&](Values point) {
          for (auto [index, offset, stride] :
               llvm::zip(point, op.getMixedOffsets(), op.getMixedStrides()))
            index = b.createOrFold<arith::AddIOp>(
                value(multiply(index, stride)), value(offset));
          return point;
        })};
  }

  Values lower(ScatteredOp op) {
    return updateAtEachPoint(
        op.getUpdates(), op.getBase(), -1, [&](ValueRange point, Value table) {
          Values place;
          auto index = op.getIndices().begin();
          for (int64_t dim : op.getDims())
            place.push_back(
                dim >= 0 ? point[dim]
                         : arith::IndexCastOp::create(b, b.getIndexType(),
                                                      read(*index++, point)));
          Value old = read(table, place), term = read(op.getUpdates(), point);
          if (term.getType() != old.getType())
            term = arith::ExtFOp::create(b, old.getType(), term);
          return tensor::InsertOp::create(
              b, combine(b, b.getLoc(), op.getCombiner(), old, term), table,
              place);
        });
  }

  Values lower(ScannedOp op) {
    auto axis = static_cast<int64_t>(op.getAxis());
    return updateAtEachPoint(
        op.getSource(), op.getSource(), axis,
        [&](ValueRange point, Value totals) {
          Values before(point);
          before[axis] = arith::SubIOp::create(b, point[axis], constant(1));
          Value total = read(totals, before), term = read(totals, point);
          Value next = advanceRunning(
              b, op.getCombiner(), total, term,
              op.getFactors() ? read(op.getFactors(), point) : nullptr);
          return tensor::InsertOp::create(b, next, totals, point);
        });
  }

  /// The loop carries its step, then the op's carries, then its stacks.
  Values lower(LoopOp op) {
    Values firsts{constant(0)};
    llvm::append_range(firsts, op.getCarries());
    SmallVector<SmallVector<OpFoldResult>> slabs;
    for (auto [slab, stack, dim] :
         llvm::zip(op.getSlabs(), op.getStacks(), op.getDims())) {
      auto shape = slabs.emplace_back(getStatedShape(slab.get()));
      shape[dim] = multiply(op.getSteps(), shape[dim]);
      firsts.push_back(
          retype(tensor::EmptyOp::create(b, shape, getElementTypeOrSelf(stack)),
                 stack.getType()));
    }
    auto loop = scf::WhileOp::create(b, TypeRange(ValueRange(firsts)), firsts,
                                     nullptr, nullptr);
    b.setInsertionPointToEnd(loop.getBeforeBody());
    ValueRange now = loop.getBeforeArguments();
    Value goesOn =
        arith::CmpIOp::create(b, CmpIPredicate::slt, now[0], op.getSteps());
    if (op.getGuarded())
      goesOn = arith::AndIOp::create(b, goesOn, read(now[1], {}));
    scf::ConditionOp::create(b, goesOn, now);

    now = loop.getAfterArguments();
    size_t carried = op.getCarries().size();
    Operation *end = op.getBody()->getTerminator();
    IRRewriter(b).mergeBlocks(op.getBody(), loop.getAfterBody(),
                              now.take_front(1 + carried));
    b.setInsertionPoint(end);
    Values next{arith::AddIOp::create(b, now[0], constant(1))};
    llvm::append_range(next, end->getOperands().take_front(carried));
    Value position = op.getReverse()
                         ? arith::SubIOp::create(b, op.getSteps(), next[0])
                         : now[0];
    for (auto [slab, stack, shape, dim] :
         llvm::zip(end->getOperands().drop_front(carried),
                   now.drop_front(1 + carried), slabs, op.getDims())) {
      SmallVector<OpFoldResult> offsets(shape.size(), b.getIndexAttr(0)),
          strides(shape.size(), b.getIndexAttr(1));
      offsets[dim] = multiply(position, shape[dim]);
      next.push_back(tensor::InsertSliceOp::create(b, slab, stack, offsets,
                                                   shape, strides));
    }
    scf::YieldOp::create(b, next);
    end->erase();
    return loop.getResults();
  }

  /// Empty unless the op that makes the tensor has its `?` sizes as operands.
  static SmallVector<OpFoldResult> getStatedShape(Value tensor) {
    if (auto generic = tensor.getDefiningOp<linalg::GenericOp>())
      return getStatedShape(generic.getDpsInits().front());
    auto type = cast<RankedTensorType>(tensor.getType());
    ValueRange sizes;
    if (auto view = tensor.getDefiningOp<ViewOp>())
      sizes = view.getSizes();
    else if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
      sizes = empty.getDynamicSizes();
    if (sizes.size() != type.getNumDynamicDims())
      return {};
    return getMixedValues(type.getShape(), sizes, tensor.getContext());
  }

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value value(OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  }
  OpFoldResult multiply(Value count, OpFoldResult size) {
    return getAsOpFoldResult(b.createOrFold<arith::MulIOp>(count, value(size)));
  }
  Value read(Value tensor, ValueRange place) {
    return tensor::ExtractOp::create(b, tensor, place);
  }
  Value retype(Value tensor, Type type) {
    return b.createOrFold<tensor::CastOp>(type, tensor);
  }

  void check(Value condition, StringRef message) {
    SmallVector<StringRef> pieces;
    message.split(pieces, "{}");
    cf::AssertOp::create(b, condition, llvm::join(pieces, "?"));
  }

  static SmallVector<ReassociationIndices> joinAxes(RankedTensorType type) {
    return SmallVector<ReassociationIndices>(
        type.getRank() > 0, llvm::to_vector<2>(llvm::seq(type.getRank())));
  }

  /// The point of `to` that has the same row-major position.
  Values moveToShape(ValueRange point, ArrayRef<OpFoldResult> from,
                     ArrayRef<OpFoldResult> to) {
    Value position = constant(0);
    for (auto [index, size] : llvm::zip(point, from))
      position =
          b.createOrFold<arith::AddIOp>(value(multiply(position, size)), index);
    Values place(to.size());
    for (size_t axis = to.size(); axis--;) {
      Value size = value(to[axis]);
      place[axis] =
          axis ? b.createOrFold<arith::RemUIOp>(position, size) : position;
      position =
          axis ? b.createOrFold<arith::DivUIOp>(position, size) : position;
    }
    return place;
  }

  /// A tensor that has, at each point, the source's element at `findPlace`.
  Value pickEach(Value source, ArrayRef<OpFoldResult> shape,
                 RankedTensorType type,
                 function_ref<Values(Values)> findPlace) {
    Value init = tensor::EmptyOp::create(b, shape, type.getElementType());
    auto generic = linalg::GenericOp::create(
        b, init.getType(), ValueRange(), init,
        b.getMultiDimIdentityMap(shape.size()),
        SmallVector(shape.size(), utils::IteratorType::parallel),
        [&](OpBuilder &, Location, ValueRange) {
          Values point;
          for (size_t axis = 0; axis < shape.size(); ++axis)
            point.push_back(linalg::IndexOp::create(b, axis));
          linalg::YieldOp::create(b, read(source, findPlace(point)));
        });
    return retype(generic.getResult(0), type);
  }

  /// Goes over the points of `like` in order, but the first along `skipped`.
  Values updateAtEachPoint(Value like, Value start, int64_t skipped,
                           function_ref<Value(ValueRange, Value)> update) {
    Values lows, highs;
    for (int64_t axis : llvm::seq(cast<ShapedType>(like.getType()).getRank())) {
      lows.push_back(constant(axis == skipped));
      highs.push_back(b.createOrFold<tensor::DimOp>(like, axis));
    }
    return scf::buildLoopNest(
               b, b.getLoc(), lows, highs, Values(lows.size(), constant(1)),
               start,
               [&](OpBuilder &, Location, ValueRange point, ValueRange now) {
                 return Values{update(point, now.front())};
               })
        .results;
  }

  ImplicitLocOpBuilder b;
};

bool isPlain(tensor::ExtractSliceOp slice) {
  return slice.getDroppedDims().any() ||
         llvm::all_of(slice.getStaticStrides(),
                      [](int64_t stride) { return stride > 0; });
}

bool isOnTensors(LoopOp loop) {
  return !loop.getFlag() && llvm::all_of(loop.getSlabs(), [](OpOperand &slab) {
    return !Lowering::getStatedShape(slab.get()).empty();
  });
}

struct ToUpstream : impl::ToUpstreamPassBase<ToUpstream> {
  void runOnOperation() override {
    // A loop comes before its body, whose views state the shapes of its slabs.
    SmallVector<Operation *> ops;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      if (slice ? !isPlain(slice) : isOwn(op) && !isa<NextOp>(op))
        ops.push_back(op);
      if (auto function = dyn_cast<func::FuncOp>(op))
        dropOwnAttributes(function);
    });
    for (Operation *op : ops)
      if (failed(lower(op)))
        return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      function.walk([](FrameOp frame) { frame.erase(); });
  }

  static bool isOwn(Dialect *dialect) {
    return isa_and_nonnull<PwDialect, KernelDialect>(dialect);
  }
  static bool isOwn(Operation *op) { return isOwn(op->getDialect()); }

  static void dropOwnAttributes(func::FuncOp function) {
    auto listOwn = [](ArrayRef<NamedAttribute> attributes) {
      return llvm::filter_to_vector(attributes, [](NamedAttribute attribute) {
        return isOwn(attribute.getNameDialect());
      });
    };
    for (NamedAttribute own : listOwn(function->getAttrs()))
      function->removeAttr(own.getName());
    for (unsigned i = 0; i < function.getNumArguments(); ++i)
      for (NamedAttribute own :
           listOwn(function_interface_impl::getArgAttrs(function, i)))
        function.removeArgAttr(i, own.getName());
  }

  static LogicalResult lower(Operation *op) {
    if (isa<FrameOp>(op) &&
        llvm::all_of(op->getUsers(), llvm::IsaPred<GuardOp>))
      return success();
    auto loop = dyn_cast<LoopOp>(op);
    auto results = TypeSwitch<Operation *, std::optional<Values>>(op)
                       .Case<RequireOp, GuardOp, RarelyOp, ViewOp, ScatteredOp,
                             ScannedOp, tensor::ExtractSliceOp>([](auto known) {
                         return Lowering(known).lower(known);
                       })
                       .Default([&](Operation *) {
                         return loop && isOnTensors(loop)
                                    ? std::optional(Lowering(op).lower(loop))
                                    : std::nullopt;
                       });
    if (!results)
      return op->emitOpError("has no form in upstream's dialects; this pass "
                             "follows --pw-to-linalg and --pw-expand-math");
    op->replaceAllUsesWith(*results);
    op->erase();
    return success();
  }
};

struct UseMathDialect : impl::UseMathDialectPassBase<UseMathDialect> {
  void runOnOperation() override {
    static const std::map<Function, StringRef> namesakes{
        {Function::acos, math::AcosOp::getOperationName()},
        {Function::acosh, math::AcoshOp::getOperationName()},
        {Function::asin, math::AsinOp::getOperationName()},
        {Function::asinh, math::AsinhOp::getOperationName()},
        {Function::atan, math::AtanOp::getOperationName()},
        {Function::atan2, math::Atan2Op::getOperationName()},
        {Function::atanh, math::AtanhOp::getOperationName()},
        {Function::cbrt, math::CbrtOp::getOperationName()},
        {Function::ceil, math::CeilOp::getOperationName()},
        {Function::copysign, math::CopySignOp::getOperationName()},
        {Function::cos, math::CosOp::getOperationName()},
        {Function::cosh, math::CoshOp::getOperationName()},
        {Function::erf, math::ErfOp::getOperationName()},
        {Function::erfc, math::ErfcOp::getOperationName()},
        {Function::exp, math::ExpOp::getOperationName()},
        {Function::exp2, math::Exp2Op::getOperationName()},
        {Function::expm1, math::ExpM1Op::getOperationName()},
        {Function::floor, math::FloorOp::getOperationName()},
        {Function::fma, math::FmaOp::getOperationName()},
        {Function::log, math::LogOp::getOperationName()},
        {Function::log10, math::Log10Op::getOperationName()},
        {Function::log1p, math::Log1pOp::getOperationName()},
        {Function::log2, math::Log2Op::getOperationName()},
        {Function::pow, math::PowFOp::getOperationName()},
        {Function::round, math::RoundOp::getOperationName()},
        {Function::roundeven, math::RoundEvenOp::getOperationName()},
        {Function::rsqrt, math::RsqrtOp::getOperationName()},
        {Function::sin, math::SinOp::getOperationName()},
        {Function::sinh, math::SinhOp::getOperationName()},
        {Function::tan, math::TanOp::getOperationName()},
        {Function::tanh, math::TanhOp::getOperationName()},
        {Function::trunc, math::TruncOp::getOperationName()},
    };
    getOperation()->walk([&](MathOp op) {
      auto namesake = namesakes.find(op.getFunction());
      if (namesake == namesakes.end() || !isa<FloatType>(op.getType()) ||
          op.getInputs().front().getType() != op.getType())
        return;
      OpBuilder builder(op);
      op->replaceAllUsesWith(
          builder.create(op.getLoc(), builder.getStringAttr(namesake->second),
                         op.getInputs(), op.getType()));
      op.erase();
    });
  }
};

} // namespace
} // namespace pw
