#include "passes/GPU/Kernels.h"

#include "dialects/kernel/Launches.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/Lowering/Preconditions.h"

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
         !llvm::is_contained({Combiner::set, Combiner::mul},
                             scatter.getCombiner()) &&
         !(cast && cast.getSource().getDefiningOp<memref::AllocaOp>());
}

bool dependsOnOrder(ScatterOp scatter) {
  if (isAtomic(scatter) || (getLevelAround(scatter) == Level::thread &&
                            scatter.getCombiner() != Combiner::set))
    return false;
  auto fused = scatter->getParentOfType<FusedOp>();
  return getVolume(pick(fused.getSizes(), toAxes(scatter.getOver()))) != 1 ||
         llvm::any_of(fused.getOps<ScatterOp>(), [&](ScatterOp other) {
           return other != scatter && other.getBuffer() == scatter.getBuffer();
         });
}

bool hasNarrowIndices(FusedOp fused) {
  // How far an index reaches is not known here.
  if (llvm::any_of(*fused.getBody(), llvm::IsaPred<GatherOp, ScatterOp>))
    return false;
  // That leaves room for the threads that lie past the end.
  constexpr int64_t limit = INT32_MAX - (1 << 20);
  Shape shape = fused.getSizes();
  auto fits = [&](AccessOpInterface access) {
    Linear position = access.getPosition();
    int64_t reach =
        std::abs(getConstantIntValue(position.offset).value_or(limit));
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
