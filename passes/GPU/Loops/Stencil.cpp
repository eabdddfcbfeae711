#include "passes/GPU/Loops/Stencil.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/GPU/Loops/BlockLayout.h"
#include "passes/Target/LoopTime.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

constexpr unsigned maxRank = 3;
/// Every tile runs a whole probe, so that must be small.
constexpr int64_t maxProbePoints = 4096;

/// A window's rows are whole warps, and its other sides suit a few of those.
constexpr int64_t rowGrain = 32, sideGrain = 8, maxGrains = 16;
constexpr int64_t spans[] = {2, 3, 4, 6, 8, 12, 16};
/// Tiles must beat a launch for each step by this factor.
constexpr double minGain = 1.2;

/// The position on one axis plus `shift`, kept within the grid, times `stride`.
struct Coordinate {
  int64_t axis, shift = 0, stride = 1;
  bool isClamped = false;
};

/// Reads the index of a gather as --pw-guard-borders writes it: as a sum of
/// such coordinates.
bool parse(Value index, ArrayRef<int64_t> shape,
           SmallVectorImpl<Coordinate> &sum) {
  Operation *op = index.getDefiningOp();
  if (auto position = dyn_cast_or_null<IndexOp>(op)) {
    Linear own = position.getPosition();
    SmallVector<int64_t> axes = toList(getAxes(own));
    if (axes.size() != 1 || !isOneInteger(own.strides[axes[0]]) ||
        !getConstantIntValue(own.offset))
      return false;
    sum.push_back({axes[0], getConstantIntValue(own.offset).value_or(0)});
    return true;
  }
  if (isa_and_nonnull<arith::IndexCastOp>(op))
    return op->getOperand(0).getType().isIndex() !=
               op->getResult(0).getType().isIndex() &&
           (index.getType().isInteger(64) ||
            op->getOperand(0).getType().isInteger(64)) &&
           parse(op->getOperand(0), shape, sum);
  if (!isa_and_nonnull<arith::AddIOp, arith::MulIOp, arith::MinSIOp,
                       arith::MaxSIOp>(op))
    return false;
  size_t count = sum.size();
  if (!parse(op->getOperand(0), shape, sum))
    return false;
  std::optional<int64_t> number = getConstantIntValue(op->getOperand(1));
  if (!number)
    return isa<arith::AddIOp>(op) && parse(op->getOperand(1), shape, sum);
  Coordinate &own = sum.back();
  if (sum.size() != count + 1 || own.stride != 1 ||
      std::abs(*number) > INT32_MAX)
    return false;
  if (isa<arith::MulIOp>(op)) {
    own.stride = *number;
    return true;
  }
  if (isa<arith::AddIOp>(op)) {
    own.shift += *number;
    return !own.isClamped;
  }
  own.isClamped = true;
  return *number == (isa<arith::MinSIOp>(op) ? shape[own.axis] - 1 : 0);
}

class Matcher {
public:
  Matcher(LoopOp loop, Sizes &sizes) : loop(loop), sizes(sizes) {}

  std::optional<Stencil> run() {
    if (!findGrid())
      return std::nullopt;
    llvm::MapVector<Value, SmallVector<AccessOpInterface>> accesses;
    for (FusedOp fused : loop.getOps<FusedOp>())
      for (auto access : fused.getOps<AccessOpInterface>())
        if (Value buffer = getBuffer(access))
          accesses[buffer].push_back(access);
    for (auto &[buffer, own] : accesses) {
      bool isWritten = llvm::any_of(own, llvm::IsaPred<StoreOp>),
           isRead = !llvm::all_of(own, llvm::IsaPred<StoreOp>);
      if (isRead && !addField(buffer, own, isWritten) && isWritten)
        return std::nullopt;
    }
    for (FusedOp fused : loop.getOps<FusedOp>())
      if (!(spansGrid(fused) ? addKernel(fused) : isProbe(fused)))
        return std::nullopt;
    if (llvm::all_of(stencil.radius, std::logical_not()))
      return std::nullopt;
    return stencil;
  }

private:
  bool spansGrid(FusedOp fused) const {
    return fused.getStaticSizes() == ArrayRef(stencil.shape);
  }

  bool findGrid() {
    int64_t volume = 0;
    for (Operation &op : *loop.getBody()) {
      auto fused = dyn_cast<FusedOp>(op);
      if (!fused) {
        if (!isa<memref::AllocOp>(op) && !isPure(&op))
          return false;
        continue;
      }
      if (!Dataflow::isSupported(fused) || fused.getRank() > maxRank ||
          llvm::any_of(*fused.getBody(), llvm::IsaPred<ReduceOp, ScatterOp>))
        return false;
      int64_t own = getVolume(fused.getSizes()).value_or(0);
      if (std::pair(own, size_t{fused.getRank()}) >
          std::pair(volume, stencil.shape.size())) {
        volume = own;
        stencil.shape.assign(fused.getStaticSizes());
      }
    }
    stencil.radius.assign(stencil.shape.size(), 0);
    for (FusedOp fused : loop.getOps<FusedOp>())
      if (stencil.shape.size() > 1 &&
          fused.getStaticSizes() == ArrayRef(volume))
        splitAxis(fused);
    return !stencil.shape.empty();
  }

  void splitAxis(FusedOp fused) {
    selectAxes(fused, Extents(stencil.shape.size(), 0),
               getAsIndexOpFoldResult(fused.getContext(), stencil.shape));
    for (auto access : fused.getOps<AccessOpInterface>()) {
      Linear position = access.getPosition();
      for (auto [stride, factor] :
           llvm::zip(position.strides, getStrides(stencil.shape)))
        stride = sizes.multiply(stride, sizes.constant(factor));
      access.setPosition(position);
    }
  }

  std::optional<Neighbour> findNeighbour(AccessOpInterface access) const {
    Neighbour neighbour{Extents(stencil.shape.size(), 0)};
    SmallVector<int64_t, 4> strides = BlockAccess(access).strides;
    SmallVector<Coordinate> sum;
    if (auto gather = dyn_cast<GatherOp>(*access);
        gather && !parse(gather.getAt(), stencil.shape, sum))
      return std::nullopt;
    for (Coordinate own : sum) {
      if (std::exchange(strides[own.axis], own.stride))
        return std::nullopt;
      neighbour.shifts[own.axis] = own.shift;
    }
    if (!llvm::equal(strides, getStrides(stencil.shape)))
      return std::nullopt;
    return neighbour;
  }

  /// The results of the steps go to a second half of the buffer, so all who
  /// read them later must take an offset.
  bool canDouble(memref::AllocOp alloc) const {
    return alloc && alloc->getBlock() == loop->getBlock() &&
           llvm::all_of(alloc->getUsers(), llvm::IsaPred<AccessOpInterface>);
  }

  bool addField(Value buffer, ArrayRef<AccessOpInterface> accesses,
                bool isWritten) {
    auto alloc = buffer.getDefiningOp<memref::AllocOp>();
    Field field{.isWritten = isWritten,
                .isTemporary = alloc && alloc->getParentOp() == loop};
    if (isWritten && !field.isTemporary && !canDouble(alloc))
      return false;
    SmallVector<std::pair<Operation *, Neighbour>> found;
    SmallVector<AccessOpInterface> probed;
    SmallVector<int64_t> starts;
    for (AccessOpInterface access : accesses) {
      if (!spansGrid(access->getParentOfType<FusedOp>())) {
        probed.push_back(access);
        continue;
      }
      std::optional<Neighbour> neighbour = findNeighbour(access);
      SmallVector<int64_t, 4> own =
          Offset(access.getPosition().offset).listValues();
      if (!neighbour || own.empty() || (!isWritten && own.size() > 1))
        return false;
      found.emplace_back(access, *neighbour);
      starts.append(own);
    }
    llvm::sort(starts);
    starts.erase(llvm::unique(starts), starts.end());
    if (starts.empty())
      return false;
    field.first = starts.front();
    field.places = std::ssize(starts);
    field.distance = computeProduct(stencil.shape);
    if (starts.size() > 1) {
      if (starts[1] - starts[0] < field.distance)
        return false;
      field.distance = starts[1] - starts[0];
    }
    for (auto [place, start] : llvm::enumerate(starts))
      if (start != field.first + static_cast<int64_t>(place) * field.distance)
        return false;
    // What is left of a buffer would not reach its second half.
    if (isWritten &&
        (field.first || getConstantIntValue(alloc.getMixedSizes().front()) !=
                            field.places * field.distance))
      return false;
    for (AccessOpInterface access : probed)
      if (isWritten &&
          (isa<StoreOp>(access) ||
           !stencil.probes.try_emplace(access->getParentOp(), access).second))
        return false;
    stencil.neighbours.insert_range(found);
    stencil.fields[buffer] = field;
    return true;
  }

  /// Each store must have an element for each point, to have one tile for it.
  static bool storesEachPoint(FusedOp fused) {
    return llvm::all_of(fused.getOps<StoreOp>(), [&](StoreOp store) {
      return getAxes(store.getPosition()) == firstAxes(fused.getRank());
    });
  }

  bool isProbe(FusedOp fused) {
    ++stencil.kernels;
    return stencil.probes.contains(fused) && storesEachPoint(fused) &&
           getVolume(fused.getSizes()) <= maxProbePoints;
  }

  bool addKernel(FusedOp fused) {
    ++stencil.kernels;
    Variation variation(fused);
    Axes all = firstAxes(fused.getRank());
    Extents reach(stencil.shape.size(), 0);
    DenseSet<std::tuple<Value, SizeKey, int>> moved;
    for (Operation &op : *fused.getBody()) {
      if (variation.of(&op) != all)
        continue;
      auto access = dyn_cast<AccessOpInterface>(op);
      // An access to shared memory needs an address, and the slower unit.
      stencil.instructions += access ? 2 : static_cast<double>(getCost(&op));
      if (!access || !getBuffer(access))
        continue;
      auto neighbour = stencil.neighbours.find(&op);
      bool isField = neighbour != stencil.neighbours.end();
      if (moved
              .insert({getBuffer(access), access.getPosition().offset,
                       isa<StoreOp>(op)})
              .second)
        (isField ? stencil.fieldBytes : stencil.streamBytes) +=
            static_cast<double>(getByteWidth(getBuffer(access).getType()));
      if (isField)
        for (auto [own, shift] : llvm::zip(reach, neighbour->second.shifts))
          own = std::max(own, std::abs(shift));
    }
    for (auto [radius, own] : llvm::zip(stencil.radius, reach))
      radius += own;
    return storesEachPoint(fused);
  }

  LoopOp loop;
  Sizes &sizes;
  Stencil stencil;
};

} // namespace

std::optional<Stencil> Stencil::match(LoopOp loop, Sizes &sizes) {
  return Matcher(loop, sizes).run();
}

std::optional<Tiling> chooseTiling(const Stencil &stencil, int64_t steps,
                                   const Target &target) {
  StencilWork work{static_cast<double>(computeProduct(stencil.shape)),
                   stencil.instructions, stencil.fieldBytes,
                   stencil.streamBytes, static_cast<double>(stencil.kernels)};
  for (auto [buffer, field] : stencil.fields) {
    auto bytes =
        static_cast<double>(field.places * getByteWidth(buffer.getType()));
    work.heldBytes += bytes;
    work.loadedBytes += field.isTemporary ? 0 : bytes;
    work.storedBytes += field.isWritten && !field.isTemporary ? bytes : 0;
  }
  std::optional<Tiling> best;
  double least = getStepTimeOnHost(work, target) / minGain;
  std::function<void(const Tiling &)> extend = [&](const Tiling &tiling) {
    size_t axis = tiling.window.size();
    if (axis == stencil.shape.size()) {
      double each = static_cast<double>(steps) /
                    static_cast<double>(
                        llvm::divideCeilSigned(steps, tiling.span)),
             time = getStepTimeInTiles(
                 work, static_cast<double>(computeProduct(tiling.counts)),
                 static_cast<double>(computeProduct(tiling.window)), each,
                 target);
      if (time < least && computeProduct(tiling.counts) > 1)
        std::tie(least, best) = std::pair(time, tiling);
      return;
    }
    int64_t extent = stencil.shape[axis],
            halo = tiling.span * stencil.radius[axis],
            grain = axis + 1 == stencil.shape.size()
                        ? rowGrain * (axis ? 1 : sideGrain * 2)
                        : (halo ? sideGrain : 1);
    for (int64_t grains = 1; grains <= maxGrains; ++grains) {
      int64_t window = std::min(grains * grain, extent),
              tile = window == extent ? extent : window - 2 * halo;
      if (tile <= 0)
        continue;
      Tiling longer = tiling;
      longer.window.push_back(window);
      longer.tile.push_back(tile);
      longer.counts.push_back(llvm::divideCeilSigned(extent, tile));
      extend(longer);
      if (window == extent)
        break;
    }
  };
  for (int64_t span : spans)
    if (span <= steps)
      extend({span});
  return best;
}

Extents getStrides(ArrayRef<int64_t> shape) {
  return Extents(ArrayRef(computeSuffixProduct(shape)));
}

} // namespace pw::gpu
