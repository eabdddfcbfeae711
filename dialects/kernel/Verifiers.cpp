// The invariants of the kernel dialect. Passes assume them without looking.

#include "dialects/kernel/Figures.h"
#include "dialects/kernel/GpuOps.h"
#include "dialects/kernel/Launches.h"
#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Order.h"
#include "dialects/kernel/ProductCall.h"
#include "dialects/kernel/Schedule.h"
#include "dialects/kernel/Target.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// Points and positions stay so far below 2⁶³ that a schedule's arithmetic on
/// them cannot wrap.
constexpr double maxReach = 0x1p56;

/// The least magnitude, other than 0, that a size or stride can have.
double getLeast(Size size) {
  return std::max(
      std::abs(static_cast<double>(getConstantIntValue(size).value_or(1))),
      1.0);
}

bool isScalar(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                              type.getIntOrFloatBitWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
      type);
}

/// Checks the body of a kernel whose ops are valid each by itself.
class BodyVerifier {
public:
  explicit BodyVerifier(FusedOp kernel)
      : kernel(kernel), shape(kernel.getSizes()), variation(kernel),
        order(kernel), row(order.getRow()),
        isStaged(!kernel.getOps<SweepOp>().empty()) {}

  LogicalResult run() {
    WalkResult walk = kernel.getBody()->walk([&](Operation *op) -> WalkResult {
      return success(succeeded(verifyOperands(op)) &&
                     succeeded(verifyDataflow(op)));
    });
    if (walk.wasInterrupted())
      return failure();
    for (Operation &op : *kernel.getBody())
      if (failed(verifyRow(&op)))
        return failure();
    return success(succeeded(verifyBuffers()) &&
                   succeeded(verifySchedule(kernel, row)));
  }

private:
  bool isInside(Value value) {
    return kernel.getRegion().isAncestor(value.getParentRegion());
  }

  LogicalResult verifyOperands(Operation *op) {
    auto access = dyn_cast<AccessOpInterface>(op);
    if (!access && !isa<DotOp, GuardOp>(op))
      return success();
    // The data comes first, and then where it lies.
    unsigned data = isa<DotOp, ScatterOp>(op)
                        ? 2
                        : isa<StoreOp, AccumulateOp, GatherOp, GuardOp>(op);
    if (llvm::any_of(op->getOperands().drop_front(data),
                     [&](Value operand) { return isInside(operand); }))
      return op->emitOpError(
          "needs its offset, strides and sizes from outside the kernel");
    if (!access)
      return success();
    Linear position = access.getPosition();
    double reach = getLeast(position.offset);
    for (auto [stride, size] : llvm::zip(position.strides, shape))
      reach += getLeast(stride) * getLeast(size);
    if (reach > 4 * maxReach)
      return op->emitOpError("reaches beyond any buffer");
    return success();
  }

  LogicalResult verifyWithin(Operation *op, Value value, Axes axes) {
    if (Axes beyond = variation.of(value) & ~axes)
      return op->emitOpError()
             << "takes a value that varies along [" << toList(beyond)
             << "], where it neither moves nor reduces";
    return success();
  }

  LogicalResult verifyDot(DotOp dot) {
    auto lhs = dot.getLhs().getDefiningOp<FiberOp>(),
         rhs = dot.getRhs().getDefiningOp<FiberOp>();
    unsigned rank = kernel.getRank();
    if (!lhs || !rhs || rank < 2 || lhs.getPosition().variesAlong(rank - 1) ||
        rhs.getPosition().variesAlong(rank - 2))
      return dot.emitOpError("needs two fibers, the left constant along the "
                             "last axis and the right along the one before");
    Type factor = lhs.getType().getElementType();
    if (factor.isInteger() ? !dot.getType().isF32() : factor != dot.getType())
      return dot.emitOpError("must give its factors' type, or f32 for bf16");
    return success();
  }

  LogicalResult verifyDataflow(Operation *op) {
    return TypeSwitch<Operation *, LogicalResult>(op)
        .Case([&](StoreOp store) {
          // A sweep may keep a value in one place for row after row.
          if (isa<SweepOp>(op->getParentOp()) || isEmpty(store))
            return success();
          return verifyWithin(op, store.getValue(),
                              getAxes(store.getPosition()));
        })
        .Case([&](ReduceOp reduce) {
          return verifyWithin(op, reduce.getValue(),
                              toAxes(reduce.getOver()) |
                                  toAxes(reduce.getPer()));
        })
        .Case<AccumulateOp, ScatterOp>([&](auto sum) -> LogicalResult {
          Axes over = toAxes(sum.getOver()), per = getAxes(sum.getPosition());
          if (over & per)
            return sum.emitOpError("moves along an axis that it reduces");
          return success(llvm::all_of(op->getOperands(), [&](Value operand) {
            return succeeded(verifyWithin(op, operand, over | per));
          }));
        })
        .Case([&](DotOp dot) { return verifyDot(dot); })
        .Default(success());
  }

  LogicalResult verifyRow(Operation *op) {
    if (Axes needed = order.getRowFor(op); needed && needed != row)
      return op->emitOpError()
             << "needs the row [" << toList(needed)
             << "], but an earlier op needs [" << toList(row) << "]";
    auto reduce = dyn_cast<ReduceOp>(op);
    if (reduce && order.isConsumed(reduce) &&
        (row | toAxes(reduce.getPer())) != firstAxes(kernel.getRank()))
      return op->emitOpError(
          "is computed with, so `over` and `per` must have every axis");
    if (isStaged && (reduce || isa<DotOp>(op) || (variation.of(op) & row)))
      return op->emitOpError("runs along the row, but is outside the sweeps");
    return success();
  }

  /// Sweeps also keep values in buffers, which they store and then load.
  LogicalResult verifyBuffers() {
    if (isStaged)
      return success();
    DenseMap<Origin, AccessOpInterface> writes;
    for (auto access : kernel.getOps<AccessOpInterface>())
      if (isa<StoreOp, AccumulateOp, ScatterOp>(access))
        writes.try_emplace(getOrigin(access), access);
    for (auto read : kernel.getOps<AccessOpInterface>()) {
      AccessOpInterface write = writes.lookup(getOrigin(read));
      if (!isa<LoadOp, FiberOp, GatherOp>(read) || !write)
        continue;
      if (!isa<LoadOp>(read) || !isa<StoreOp>(write) ||
          !read->isBeforeInBlock(write) ||
          read.getPosition() != write.getPosition())
        return read.emitOpError(
            "reads what the kernel writes, so it must be a load before a store "
            "with the same strides");
    }
    return success();
  }

  FusedOp kernel;
  Shape shape;
  Variation variation;
  Order order;
  Axes row;
  bool isStaged;
};

/// What must hold before any analysis may look at the body.
LogicalResult verifyMember(Operation *op, FusedOp kernel) {
  if (auto access = dyn_cast<AccessOpInterface>(op)) {
    if (access.getPosition().strides.size() != kernel.getRank())
      return op->emitOpError() << "needs a stride for each of the kernel's "
                               << kernel.getRank() << " axes";
    return success();
  }
  if (isa<ReduceOp, DotOp, RunningOp, SweepOp, YieldOp>(op))
    return success();
  bool isElementwise = isa<GuardOp>(op) ||
                       op->hasTrait<OpTrait::Elementwise>() ||
                       op->hasTrait<OpTrait::ConstantLike>();
  if (!isElementwise || op->getNumRegions() || !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperandTypes(), isScalar) ||
      !llvm::all_of(op->getResultTypes(), isScalar))
    return op->emitOpError("cannot be in a kernel, which computes elementwise "
                           "on scalars of up to 64 bits");
  return success();
}

} // namespace

LogicalResult verifyAxes(Operation *op, FusedOp kernel, StringRef name,
                         ArrayRef<int64_t> list) {
  int64_t least = 0;
  for (int64_t axis : list) {
    if (axis < least || axis >= kernel.getRank())
      return op->emitOpError()
             << "needs rising axes below the kernel's rank of "
             << kernel.getRank() << ", but its `" << name << "` is [" << list
             << "]";
    least = axis + 1;
  }
  return success();
}

LogicalResult verifyCommutes(Operation *op, Combiner combiner) {
  if (combiner == Combiner::set)
    return op->emitOpError("cannot combine by `set`, which only a scatter can");
  return success();
}

LogicalResult verifyTerms(Operation *op, ArrayRef<int64_t> known,
                          ValueRange values) {
  if (known.empty() ||
      std::cmp_not_equal(llvm::count(known, ShapedType::kDynamic),
                         values.size()))
    return op->emitOpError(
        "needs an offset, and a value for each unknown term");
  return success();
}

LogicalResult ViewOp::verify() {
  if (getType().getNumDynamicDims() != getSizes().size())
    return emitOpError("needs a size for each ? of its result");
  return success();
}

LogicalResult StridedOp::verify() {
  if (std::cmp_not_equal(getSizes().size(), getType().getRank()))
    return emitOpError("needs a size and a stride for each axis");
  return success();
}

LogicalResult StrideOp::verify() {
  if (std::cmp_greater_equal(getAxis(), getSource().getType().getRank()))
    return emitOpError("needs an axis below the tensor's rank");
  return success();
}

LogicalResult FusedOp::verify() {
  if (getRank() > maxAxes)
    return emitOpError() << "has more than " << maxAxes << " axes";
  if (std::cmp_greater(llvm::count(getStaticSizes(), ShapedType::kDynamic),
                       getDynamicSizes().size()))
    return emitOpError("needs a value for each unknown size");
  double points = 1;
  for (Size size : getSizes()) {
    if (getConstantIntValue(size).value_or(0) < 0)
      return emitOpError("has a negative size");
    points *= getLeast(size);
  }
  if (points > maxReach)
    return emitOpError("has more than 2^56 points");
  return success();
}

LogicalResult FusedOp::verifyRegions() {
  WalkResult walk = getBody()->walk<WalkOrder::PreOrder>(
      [&](Operation *op) -> WalkResult { return verifyMember(op, *this); });
  return walk.wasInterrupted() ? failure() : BodyVerifier(*this).run();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyAxes(*this, getParentOp(), "over", getOver())) ||
      failed(verifyAxes(*this, getParentOp(), "per", getPer())))
    return failure();
  if (getOver().empty() || (toAxes(getOver()) & toAxes(getPer())))
    return emitOpError("needs axes in `over`, and none of them in `per`");
  return verifyCommutes(*this, getCombiner());
}

LogicalResult AccumulateOp::verify() {
  Type term = getValue().getType(), total = getElementTypeOrSelf(getBuffer());
  if (failed(verifyCommutes(*this, getCombiner())))
    return failure();
  if (!canCombine(term, total))
    return emitOpError() << "cannot combine " << term << " into " << total;
  return verifyAxes(*this, (*this)->getParentOfType<FusedOp>(), "over",
                    getOver());
}

LogicalResult SweepOp::verifyRegions() {
  if (getAxes().empty())
    return emitOpError("needs an axis");
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  auto isCombiner = [](int32_t number) {
    return symbolizeCombiner(number).value_or(Combiner::set) != Combiner::set;
  };
  if (!yield || yield.getOperandTypes() != getResultTypes() ||
      getCombiners().size() != getNumResults() ||
      !llvm::all_of(getCombiners(), isCombiner))
    return emitOpError(
        "needs a combiner and a yielded value for each result, of its type");
  return verifyAxes(*this, getParentOp(), "axes", getAxes());
}

LogicalResult ParallelOp::verify() {
  if (!(*this)->getParentOfType<func::FuncOp>())
    return emitOpError("must be in a function");
  Type index = IndexType::get(getContext());
  if (getBody()->getArgumentTypes() != ArrayRef{index, index})
    return emitOpError("needs a body that takes the chunk and the thread");
  return success();
}

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op,
                                                      NamedAttribute named) {
  Attribute value = named.getValue();
  auto isFallback = [&] {
    auto name = dyn_cast<FlatSymbolRefAttr>(value);
    return isa<func::FuncOp>(op) && name && op->getParentOp() &&
           SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op->getParentOp(),
                                                              name);
  };
  auto isNotes = [&] {
    auto notes = dyn_cast<ArrayAttr>(value);
    return notes && llvm::all_of(notes, llvm::IsaPred<StringAttr>);
  };
  auto check = [&](bool isValid, StringRef expected) -> LogicalResult {
    if (isValid)
      return success();
    return op->emitOpError() << "has " << named.getName().getValue()
                             << ", which must be " << expected;
  };
  StringRef name = named.getName();
  if (name == scheduleAttrName)
    return check(isa<FusedOp>(op) && isa<ScheduleAttr>(value),
                 "a #kernel.schedule, on a kernel");
  if (name == fallbackAttrName)
    return check(isFallback(), "the name of a function, on a function");
  if (name == notesAttrName)
    return check(isNotes(), "a list of strings");
  if (name == exampleAttrName)
    return check(isa<func::FuncOp>(op) && isa<DenseI64ArrayAttr>(value),
                 "a list of sizes, on a function");
  if (name == workAttrName)
    return check(isa<DenseF64ArrayAttr>(value) &&
                     cast<DenseF64ArrayAttr>(value).size() == 2,
                 "the bytes and the operations");
  if (name == productCallAttrName)
    return check(isa<CallOpInterface>(op) && isa<UnitAttr>(value),
                 "a unit, on a call");
  if (name == f16AttrName)
    return check(isa<DotOp>(op) && isa<UnitAttr>(value) &&
                     Target::of(op).tensorLanes,
                 "a unit, on a dot for a GPU");
  if (name == levelAttrName)
    return verifyLevel(op);
  if (name == narrowAttrName || name == tailAttrName || name == loopingAttrName)
    return check(isa<UnitAttr>(value), "a unit");
  if (name == blockLayoutAttrName)
    return check(isa<FusedOp>(op) && isa<ArrayAttr>(value),
                 "a list with an entry for each axis, on a kernel");
  if (name == memoryAttrName)
    return check(isa<StringAttr>(value) &&
                     llvm::is_contained({"registers", "global"},
                                        cast<StringAttr>(value).getValue()),
                 "\"registers\" or \"global\"");
  if (name == sharedAlignmentsAttrName)
    return check(isa<DenseI64ArrayAttr>(value), "a list of alignments");
  if (name == maxThreadsAttrName || name == minBlocksAttrName)
    return check(isa<IntegerAttr>(value) &&
                     cast<IntegerAttr>(value).getType().isSignlessInteger(64),
                 "an i64");
  return op->emitOpError() << "has the unknown attribute " << named.getName();
}

LogicalResult KernelDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                      unsigned argument,
                                                      NamedAttribute named) {
  auto function = dyn_cast<func::FuncOp>(op);
  auto strides = dyn_cast<DenseI64ArrayAttr>(named.getValue());
  auto type =
      function
          ? dyn_cast<RankedTensorType>(function.getArgumentTypes()[argument])
          : nullptr;
  if (named.getName() == stridesAttrName && strides && type &&
      strides.size() == type.getRank())
    return success();
  return op->emitError() << "argument " << argument << " may only have "
                         << stridesAttrName << ", with one for each axis";
}

} // namespace pw::kernel
