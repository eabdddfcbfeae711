#include "passes/GPU/Kernels.h"

#include "dialects/kernel/Launches.h"
#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/GPU/Scatters/Cones.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

FailureOr<SmallVector<FusedOp>> getWholeKernels(func::FuncOp function,
                                                Sizes &sizes) {
  SmallVector<FusedOp> kernels;
  function.walk([&](FusedOp fused) { kernels.push_back(fused); });
  for (FusedOp fused : kernels) {
    Operation *place = fused;
    if (auto branch = dyn_cast<scf::IfOp>(fused->getParentOp());
        branch && fused->getBlock() == branch.thenBlock() &&
        sizes.isInPrologue(branch.getCondition()))
      place = branch;
    while (isa<LoopOp>(place->getParentOp()) ||
           (isa<ParallelOp>(place->getParentOp()) &&
            place->getParentOp()->hasAttr(loopingAttrName)))
      place = place->getParentOp();
    if (place->getParentOp() != function)
      return fused.emitOpError(
          "must be in the function itself, or behind a condition on sizes");
    if (failed(checkWhole(fused, sizes)))
      return failure();
  }
  return kernels;
}

FailureOr<SmallVector<FusedOp>> getPlacedKernels(func::FuncOp function,
                                                 Sizes &sizes) {
  auto kernels = getWholeKernels(function, sizes);
  if (succeeded(kernels))
    llvm::erase_if(*kernels, [](FusedOp fused) {
      return fused->hasAttr(blockLayoutAttrName) &&
             getLevelAround(fused) == Level::block;
    });
  for (FusedOp fused : kernels.value_or(SmallVector<FusedOp>())) {
    Operation *launch = findLaunch(fused);
    if (getLevelAround(fused) !=
        (launch ? std::max(getStatedLevel(launch).value_or(Level::block),
                           Level::block)
                : Level::device))
      return fused.emitOpError("needs --pw-place-loops first");
  }
  return kernels;
}

bool isAtomic(ScatterOp scatter) {
  auto cast = scatter.getBuffer().getDefiningOp<memref::CastOp>();
  return scatter.getValue().getType().isInteger() &&
         !scatter->hasAttr(exclusiveAttrName) &&
         !llvm::is_contained({Combiner::set, Combiner::mul},
                             scatter.getCombiner()) &&
         !(cast && cast.getSource().getDefiningOp<memref::AllocaOp>());
}

arith::AtomicRMWKind getAtomicKind(Combiner combiner) {
  if (combiner == Combiner::add)
    return arith::AtomicRMWKind::addi;
  return combiner == Combiner::max ? arith::AtomicRMWKind::maxs
                                   : arith::AtomicRMWKind::mins;
}

bool dependsOnOrder(ScatterOp scatter) {
  if (isAtomic(scatter) || scatter->hasAttr(exclusiveAttrName))
    return false;
  auto fused = scatter->getParentOfType<FusedOp>();
  std::optional<int64_t> terms =
      getVolume(pick(fused.getSizes(), toAxes(scatter.getOver())));
  // One thread takes the terms in order, but a long sum in f32 would drift.
  if (getLevelAround(scatter) == Level::thread &&
      scatter.getCombiner() != Combiner::set)
    return scatter.getCombiner() == Combiner::add &&
           getElementTypeOrSelf(scatter.getBuffer()).isF32() &&
           terms.value_or(INT64_MAX) > maxSumTerms;
  return terms != 1 ||
         llvm::any_of(fused.getOps<ScatterOp>(), [&](ScatterOp other) {
           return other != scatter && other.getBuffer() == scatter.getBuffer();
         });
}

Axes getDistinctAxes(ScatterOp scatter, const Variation &variation) {
  Axes axes = variation.of(scatter);
  if (!isAtomic(scatter) || scatter.getCombiner() == Combiner::add)
    return axes;
  Axes needed = getAxes(scatter.getPosition()) |
                variation.of(scatter.getValue()) |
                variation.of(scatter.getAt());
  // An empty axis would leave no point at all.
  for (auto [axis, size] :
       llvm::enumerate(scatter->getParentOfType<FusedOp>().getStaticSizes()))
    needed |= size > 0 ? 0 : axisBit(axis);
  return axes & needed;
}

/// How far behind its position an access may reach.
static std::optional<int64_t> findExtraReach(AccessOpInterface access) {
  auto gather = dyn_cast<GatherOp>(*access);
  auto scatter = dyn_cast<ScatterOp>(*access);
  if (!gather && !scatter)
    return 0;
  if (scatter)
    return getConstantIntValue(scatter.getCount());
  auto temporary = gather.getBuffer().getDefiningOp<memref::AllocOp>();
  std::optional<int64_t> count =
      temporary ? getConstantIntValue(temporary.getMixedSizes().front())
                : std::nullopt;
  return count ? count : findLimit(gather.getAt());
}

bool hasNarrowIndices(FusedOp fused) {
  // That leaves room for the threads that lie past the end.
  constexpr int64_t limit = INT32_MAX - (1 << 26);
  Shape shape = fused.getSizes();
  auto fits = [&](AccessOpInterface access) {
    Linear position = access.getPosition();
    int64_t reach =
        std::abs(getConstantIntValue(position.offset).value_or(limit));
    reach += std::min(findExtraReach(access).value_or(limit), limit);
    for (auto [size, stride] : llvm::zip(shape, position.strides))
      reach += std::min(std::abs(getConstantIntValue(stride).value_or(limit)),
                        limit) *
               getConstantIntValue(size).value_or(0);
    return reach < limit;
  };
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(fused.getRegion(), captured);
  auto isNarrow = [&](Value value) {
    return !value.getType().isIndex() ||
           std::abs(getConstantIntValue(value).value_or(limit)) < limit;
  };
  // Other arithmetic on indices has a range that is not known here.
  auto staysNarrow = [&](Operation &op) {
    return llvm::all_of(op.getResults(), [&](Value result) {
      auto cast = result.getDefiningOp<arith::IndexCastOp>();
      return isNarrow(result) ||
             (cast && cast.getIn().getDefiningOp<IndexOp>());
    });
  };
  return getVolume(llvm::filter_to_vector(shape, std::not_fn(isZeroInteger)))
                 .value_or(limit) < limit &&
         llvm::all_of(captured, isNarrow) &&
         llvm::all_of(fused.getOps<AccessOpInterface>(), fits) &&
         llvm::all_of(*fused.getBody(), staysNarrow);
}

Value allocateFor(FusedOp fused, Type element, Size count, Sizes &sizes) {
  OpBuilder builder(fused);
  if (auto branch = dyn_cast<scf::IfOp>(fused->getParentOp())) {
    builder.setInsertionPoint(branch);
    count = sizes.select(branch.getCondition(), count, sizes.constant(0));
  }
  Value buffer = allocate(builder, fused.getLoc(), element, sizes.value(count));
  if (Level level = getLevelAround(fused); level != Level::device)
    setLevel(buffer.getDefiningOp(), level);
  return buffer;
}

} // namespace pw::gpu
