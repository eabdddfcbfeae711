// Takes the reductions out of each all-pairs kernel, a sweep at a time, and
// lets the kernel load their results. What is then left varies along few axes,
// and becomes small ordinary kernels. PairSweep.h describes a sweep.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/PairSweep.h"
#include "passes/GPU/Passes.h"

#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Order.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Lowering/Partials.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSWEEPPAIRSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// A kernel that also reads or writes a whole tensor is better off in one pass,
/// unless this many of its other loads follow each axis.
constexpr int64_t minLoadsBesideTraffic = 4;
/// The further launches that a sweep usually takes.
constexpr int64_t extraLaunches = 2;

class PairSplitter {
public:
  PairSplitter(FusedOp fused, const CostModel &costs, Sizes &sizes)
      : fused(fused), costs(costs), sizes(sizes), shape(fused.getSizes()),
        all(firstAxes(fused.getRank())) {}

  bool suits() {
    if (fused.getRank() < 2 || getLevelAround(fused) != Level::device ||
        !isUnscheduled(fused) || isa<scf::IfOp>(fused->getParentOp()) ||
        llvm::any_of(shape,
                     [&](Size size) {
                       return isZeroInteger(size) || !sizes.isInPrologue(size);
                     }) ||
        llvm::any_of(*fused.getBody(),
                     llvm::IsaPred<GatherOp, ScatterOp, GuardOp, RunningOp>))
      return false;
    SmallVector<ReduceOp> sums = listSums();
    if (sums.empty() || listPartsInPlace().size() > 1)
      return false;
    Variation variation(fused);
    int64_t cost = 0, traffic = 0;
    SmallVector<int64_t> loads(shape.size());
    for (Operation &op : *fused.getBody()) {
      if (variation.of(&op) != all) {
        for (int64_t axis : toList(isa<LoadOp>(op) ? variation.of(&op) : 0))
          ++loads[axis];
        cost += isa<ReduceOp>(op);
      } else if (isa<LoadOp, StoreOp>(op)) {
        traffic +=
            costs.getLoadCost(Level::device) *
            getByteWidth(getBuffer(cast<AccessOpInterface>(op)).getType()) / 4;
      } else {
        cost += getCost(&op);
      }
    }
    // The instructions that the device finishes in the time of those launches.
    const Target &target = costs.target;
    double least = static_cast<double>(extraLaunches * target.launchCycles) *
                   static_cast<double>(target.processors * target.f32Lanes);
    return std::ranges::max(loads) &&
           static_cast<double>(getVolume(shape).value_or(INT64_MAX)) *
                   static_cast<double>(cost) >=
               least &&
           (!traffic || (cost > traffic &&
                         std::ranges::min(loads) >= minLoadsBesideTraffic)) &&
           llvm::all_of(sums, [&](ReduceOp sum) { return reusesLoads(sum); });
  }

  void run() {
    for (SmallVector<ReduceOp> sums; !(sums = findNextSums()).empty();) {
      Variation variation(fused);
      Axes over = getSweptAxes(sums.front());
      int64_t launches =
          PairSweep(sums, over, variation, costs.target, sizes).countLaunches();
      size_t each = llvm::divideCeil(sums.size(), launches);
      for (ArrayRef<ReduceOp> rest = sums; !rest.empty();
           rest = rest.drop_front(std::min(each, rest.size())))
        takeOut({rest.take_front(each), over, variation, costs.target, sizes},
                variation);
      eraseDeadOps(*fused.getBody());
    }
    splitRest();
  }

private:
  /// The reductions that have a term at each point.
  SmallVector<ReduceOp> listSums() {
    return llvm::filter_to_vector(fused.getOps<ReduceOp>(), [&](ReduceOp sum) {
      return (toAxes(sum.getOver()) | toAxes(sum.getPer())) == all;
    });
  }

  /// A sum over all axes is taken along rows, and its merge does the rest.
  Axes getSweptAxes(ReduceOp sum) const {
    Axes over = toAxes(sum.getOver());
    return over == all ? axisBit(std::ssize(shape) - 1) : over;
  }

  /// Whether some kept axis lets a block reuse each load of less than a whole
  /// tensor.
  bool reusesLoads(ReduceOp sum) {
    Axes over = getSweptAxes(sum);
    return llvm::any_of(toList(all & ~over), [&](int64_t kept) {
      return llvm::none_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
        Axes axes = getAxes(load.getPosition());
        return axes != all && (axes & over) && hasAxis(axes, kept);
      });
    });
  }

  /// The reductions of one sweep. Those that others wait for come first, and
  /// take along all that are ready and have their axes.
  SmallVector<ReduceOp> findNextSums() {
    Order order(fused);
    SmallVector<ReduceOp> ready = llvm::filter_to_vector(
        listSums(), [&](ReduceOp sum) { return !order.getStage(sum); });
    auto *first = llvm::find_if(
        ready, [&](ReduceOp sum) { return order.isConsumed(sum); });
    if (ready.empty())
      return ready;
    Axes over = getSweptAxes(first == ready.end() ? ready.front() : *first);
    llvm::erase_if(ready,
                   [&](ReduceOp sum) { return getSweptAxes(sum) != over; });
    return ready;
  }

  void takeOut(const PairSweep &sweep, const Variation &variation) {
    // Reductions of one kind share a buffer, and the kernel that merges it.
    llvm::MapVector<std::tuple<unsigned, Type, Axes>, SmallVector<size_t>>
        kinds;
    for (auto [number, reduce] : llvm::enumerate(sweep.sums)) {
      ReduceOp sum = reduce;
      kinds[{static_cast<unsigned>(sum.getCombiner()), sum.getType(),
             toAxes(sum.getPer())}]
          .push_back(number);
    }
    Axes kept = all & ~sweep.over;
    Size points = sizes.product(pick(shape, kept));
    SmallVector<PartialPlace> places(sweep.sums.size());
    for (auto &[kind, numbers] : kinds) {
      Size stride = sizes.multiply(points, sizes.constant(std::ssize(numbers)));
      Value buffer = allocateFor(fused, std::get<Type>(kind),
                                 sizes.multiply(stride, sweep.parts), sizes);
      for (auto [slot, number] : llvm::enumerate(numbers))
        places[number] = {buffer, getSlot(kept, slot), stride};
    }
    writeSweep(sweep, places, variation, sizes);
    for (auto &[kind, numbers] : kinds) {
      ReduceOp first = sweep.sums[numbers.front()];
      Value buffer = merge(first, places[numbers.front()].buffer, sweep.parts,
                           std::ssize(numbers), kept);
      for (auto [slot, number] : llvm::enumerate(numbers))
        replace(sweep.sums[number], buffer, slot);
    }
  }

  /// Where one of several results along these axes lies.
  Linear getSlot(Axes axes, size_t slot) {
    Linear position = getPackedPosition(shape, axes, sizes);
    position.offset =
        sizes.multiply(sizes.product(pick(shape, axes)),
                       sizes.constant(static_cast<int64_t>(slot)));
    return position;
  }

  /// Combines the partial results of `count` reductions like `sum`. Sums of f32
  /// are merged in f64, since the sweep has used up their error.
  Value merge(ReduceOp sum, Value partials, Size parts, int64_t count,
              Axes kept) {
    Size points = sizes.product(pick(shape, kept)),
         slots = sizes.constant(count);
    bool isTotal = sum.getPer().empty();
    if (isOneInteger(parts) && !isTotal)
      return partials;
    Shape space = isTotal ? Shape{parts, slots, points}
                          : Shape{parts, sizes.multiply(slots, points)};
    Axes axes = firstAxes(space.size()), per = axisBit(1);
    ImplicitLocOpBuilder builder(sum.getLoc(), fused);
    Type type =
        PairSweep::needsTotal(sum) ? builder.getF64Type() : sum.getType();
    Value results = allocateFor(fused, type, space[1], sizes);
    auto kernel = FusedOp::create(builder, space);
    addNote(kernel, "separate because it merges the blocks' partial results");
    builder.setInsertionPointToEnd(kernel.getBody());
    Value value = createAccess<LoadOp>(
        builder, sum.getLoc(), getPackedPosition(space, axes, sizes), partials);
    if (type != sum.getType())
      value = arith::ExtFOp::create(builder, type, value);
    value = ReduceOp::create(builder, sum.getCombiner(), value,
                             toList(axes & ~per), toList(per));
    createAccess<StoreOp>(builder, sum.getLoc(),
                          getPackedPosition(space, per, sizes), value, results);
    return results;
  }

  void replace(ReduceOp sum, Value results, size_t slot) {
    ImplicitLocOpBuilder builder(sum.getLoc(), sum);
    Value value = createAccess<LoadOp>(
        builder, sum.getLoc(), getSlot(toAxes(sum.getPer()), slot), results);
    if (value.getType() != sum.getType())
      value = arith::TruncFOp::create(builder, sum.getType(), value);
    sum.replaceAllUsesWith(value);
  }

  /// The axes that a store needs, once the sweeps are taken out.
  Axes getSpace(StoreOp store) const {
    Axes axes = getAxes(store.getPosition());
    if (auto sum = store.getValue().getDefiningOp<ReduceOp>())
      if (Axes own = toAxes(sum.getOver()) | toAxes(sum.getPer()); own != all)
        axes |= own;
    return axes;
  }

  /// The spaces of the stores to buffers that the kernel also reads.
  llvm::SmallSetVector<Axes, 2> listPartsInPlace() {
    DenseSet<Value> read;
    for (LoadOp load : fused.getOps<LoadOp>())
      read.insert(load.getBuffer());
    llvm::SmallSetVector<Axes, 2> spaces;
    for (StoreOp store : fused.getOps<StoreOp>())
      if (read.contains(store.getBuffer()))
        spaces.insert(getSpace(store));
    return spaces;
  }

  /// Gives the stores of each space a kernel. One that writes in place is last.
  void splitRest() {
    llvm::SmallSetVector<Axes, 2> spaces = listPartsInPlace();
    for (StoreOp store : fused.getOps<StoreOp>())
      spaces.insert(getSpace(store));
    OpBuilder builder(fused);
    for (Axes space : llvm::reverse(spaces)) {
      auto part = cast<FusedOp>(builder.clone(*fused));
      part->removeAttr(notesAttrName);
      addNote(part, "separate because it needs reductions over all pairs");
      for (StoreOp store : llvm::to_vector(part.getOps<StoreOp>()))
        if (getSpace(store) != space)
          store.erase();
      eraseDeadOps(*part.getBody());
      selectAxes(part, toList(space), pick(shape, space));
    }
    fused.erase();
  }

  FusedOp fused;
  const CostModel &costs;
  Sizes &sizes;
  Shape shape;
  Axes all;
};

} // namespace
} // namespace gpu

namespace {

struct GpuSweepPairs : impl::GpuSweepPairsPassBase<GpuSweepPairs> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    CostModel costs(getOperation());
    auto kernels = gpu::getPlacedKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    if (costs.target.loopLevel != Level::thread)
      return markAllAnalysesPreserved();
    for (FusedOp fused : *kernels)
      if (gpu::PairSplitter splitter(fused, costs, sizes); splitter.suits())
        splitter.run();
  }
};

} // namespace
} // namespace pw
