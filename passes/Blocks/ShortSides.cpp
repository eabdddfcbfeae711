#include "passes/Blocks/ShortSides.h"

#include "dialects/Elements.h"
#include "passes/Fusion/Indexing.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::fusion;
using pw::kernel::axisBit;
using pw::kernel::firstAxes;
using pw::kernel::hasAxis;
using pw::kernel::toList;

namespace pw::blocks {
namespace {

/// Beyond this, a side of a product fills the tiles of cuBLAS.
constexpr int64_t maxProductSide = 16;
/// A thread can keep a point with this many coordinates in registers.
constexpr int64_t maxReducedSide = 64;
/// A product with fewer columns than this arrives as a reduction.
constexpr int64_t minMatrixSide = 4;
/// How many times as many points as its largest source a reduction must have.
constexpr double minExpansion = 8;
/// The most copies of one op, and the most scalar ops of a web. Those take
/// about a second to compile.
constexpr int64_t maxPieces = 256, maxGrowth = 8000;
/// A result's piece whose place depends on a `?` takes a few of a launch's
/// parameters.
constexpr int64_t maxUnknownPlaces = PW_MAX_KERNEL_WORDS / 4;
/// With the short axes left out, a large tensor has about the anchor's points.
constexpr double largeShare = 0.75;

bool isShort(Size size, int64_t limit) {
  int64_t known = getConstantIntValue(size).value_or(0);
  return known > 1 && known <= limit;
}

double countPoints(ArrayRef<Size> shape, Axes without = 0) {
  double points = 1;
  for (int64_t axis : toList(firstAxes(shape.size()) & ~without))
    points *= estimate(shape[axis]);
  return points;
}

/// A view keeps a dimension if both its size and its stride stay the same.
LoopNest describeView(kernel::ViewOp view, Sizes &sizes) {
  Shape from = getShape(view.getSource(), sizes), to = getShape(view, sizes),
        strides = sizes.strides(from);
  LoopNest nest{from, 0, {}, {view, {}}};
  nest.inputs.push_back({view.getSource(), toList(firstAxes(from.size()))});
  for (auto [size, stride] : llvm::zip(to, sizes.strides(to))) {
    nest.result.loops.push_back(-1);
    for (size_t dim = 0; dim < from.size(); ++dim)
      if (from[dim] == size && strides[dim] == stride)
        nest.result.loops.back() = static_cast<int64_t>(dim);
  }
  return nest;
}

/// The loops of a product are its batch if it has one, rows, columns and terms.
Axes findShortLoops(Operation *op, const LoopNest &nest) {
  int64_t count = std::ssize(nest.loops);
  Axes found = 0;
  if (isProduct(op->getResult(0))) {
    for (int64_t loop : llvm::seq(count - 3, count))
      if (isShort(nest.loops[loop], maxProductSide))
        found |= axisBit(loop);
    return found;
  }
  for (int64_t loop : toList(nest.reduced))
    if (isShort(nest.loops[loop], maxReducedSide))
      found |= axisBit(loop);
  if (nest.reduced && isShort(nest.loops.back(), minMatrixSide - 1))
    found |= axisBit(count - 1);
  return found;
}

class WebFinder {
public:
  WebFinder(Block &block, const CostModel &costs, Sizes &sizes)
      : block(block), costs(costs), sizes(sizes) {
    for (Operation &op : block)
      if (std::optional<LoopNest> nest = LoopNest::of(&op, sizes)) {
        // A long sum is stored, and so is a source itself.
        if (!(nest->reduced & ~findShortLoops(&op, *nest))) {
          Source own = describeSource(op.getResult(0)),
                 from = findLargestSource(*nest);
          sources[op.getResult(0)] = from.points < own.points ? from : own;
        }
        nests.try_emplace(&op, std::move(*nest));
      }
  }

  /// The loops that `op` would unroll as an anchor.
  Axes chooseLoops(Operation *op) {
    auto found = nests.find(op);
    if (found == nests.end())
      return 0;
    const LoopNest &nest = found->second;
    Axes loops = findShortLoops(op, nest);
    Source source = findLargestSource(nest);
    double expansion = countPoints(nest.loops) / source.points;
    // What is left of a reduction must still pair up the rows of its sources.
    if (!loops || (isProduct(op->getResult(0))
                       ? expansion <= maxProductSide
                       : expansion < minExpansion ||
                             countPoints(nest.loops, loops) < 2 * source.rows))
      return 0;
    // The body of a small loop is better off as it is, on one block or thread.
    double least =
        isa<func::FuncOp>(block.getParentOp()) ? 1 : double{maxReducedSide};
    auto left = llvm::count_if(
        toList(firstAxes(nest.loops.size()) & ~loops),
        [&](int64_t loop) { return estimate(nest.loops[loop]) > least; });
    return left >= 2 && countPoints(nest.loops, loops) >=
                            static_cast<double>(costs.getSmallVolume())
               ? loops
               : 0;
  }

  std::optional<Web> grow(Operation *anchor, Axes loops) {
    const LoopNest &nest = nests.at(anchor);
    minPoints = largeShare * countPoints(nest.loops, loops);
    web = Web();
    pending.clear();
    addLoops(anchor, loops);
    while (!pending.empty())
      if (!spread(pending.pop_back_val()))
        return std::nullopt;
    if (!isAffordable() || !staysBounded(anchor))
      return std::nullopt;
    return std::move(web);
  }

private:
  /// A stored tensor. Its rows are its points but for a short last axis.
  struct Source {
    double points = 1, rows = 1;
  };

  Source describeSource(Value tensor) {
    Shape shape = getShape(tensor, sizes);
    double points = countPoints(shape);
    bool endsShort = !shape.empty() && isShort(shape.back(), maxReducedSide);
    return {points, endsShort ? points / estimate(shape.back()) : points};
  }

  Source getSource(Value tensor) {
    auto found = sources.find(tensor);
    return found == sources.end() ? describeSource(tensor) : found->second;
  }

  Source findLargestSource(const LoopNest &nest) {
    Source largest;
    for (const LoopNest::Access &input : nest.inputs) {
      Source source = getSource(input.tensor);
      largest = {std::max(largest.points, source.points),
                 std::max(largest.rows, source.rows)};
    }
    return largest;
  }

  void addLoops(Operation *op, Axes loops) {
    Axes &known = web.loops[op];
    if (loops & ~known)
      pending.push_back(op);
    known |= loops;
  }

  /// Returns whether the op can unroll those dimensions of the tensor.
  bool addOp(Operation *op, Value tensor, Axes dims) {
    auto found = nests.find(op);
    if (found == nests.end())
      return false;
    const LoopNest &nest = found->second;
    Axes loops = 0;
    for (const LoopNest::Access &access : llvm::concat<const LoopNest::Access>(
             nest.inputs, ArrayRef(nest.result))) {
      for (int64_t dim : toList(access.tensor == tensor ? dims : 0)) {
        if (access.loops[dim] < 0)
          return false;
        loops |= axisBit(access.loops[dim]);
      }
    }
    addLoops(op, loops);
    return loops;
  }

  /// Takes in the ops that share a large tensor with `op`. It fails if one
  /// cannot be unrolled, since that tensor would then be stored whole.
  bool spread(Operation *op) {
    const LoopNest &nest = nests.at(op);
    Axes &unrolled = web.loops[op];
    // A product that is in the web anyway loses all its short sides.
    if (Axes all = unrolled | findShortLoops(op, nest);
        isProduct(op->getResult(0)) &&
        countPoints(nest.loops, all) >= minPoints)
      unrolled = all;
    Axes loops = unrolled;
    if ((isProduct(op->getResult(0)) && (loops & ~findShortLoops(op, nest))) ||
        (isa<kernel::ViewOp>(op) &&
         llvm::popcount(nest.result.findDims(loops)) != llvm::popcount(loops)))
      return false;
    for (const LoopNest::Access &access : llvm::concat<const LoopNest::Access>(
             nest.inputs, ArrayRef(nest.result))) {
      Value tensor = access.tensor;
      Axes known = web.dims.lookup(tensor),
           dims = access.findDims(loops) | known;
      if (dims == known ||
          (!known && countPoints(getShape(tensor, sizes), dims) < minPoints))
        continue;
      web.dims[tensor] = dims;
      if (!addOp(tensor.getDefiningOp(), tensor, dims) ||
          !llvm::all_of(tensor.getUsers(), [&](Operation *user) {
            return addOp(user, tensor, dims);
          }))
        return false;
    }
    return true;
  }

  bool isAffordable() {
    int64_t growth = 0, unknownPlaces = 0;
    for (auto [op, loops] : web.loops) {
      const LoopNest &nest = nests.at(op);
      int64_t pieces = kernel::getVolume(kernel::pick(nest.loops, loops))
                           .value_or(INT64_MAX);
      if (pieces > maxPieces)
        return false;
      Value result = op->getResult(0);
      // These take no slices, so their operands must be in pieces.
      bool needsPieces =
          isa<kernel::ViewOp>(op) || (nest.reduced && !isProduct(result));
      if (needsPieces && !web.dims.contains(nest.inputs.front().tensor))
        return false;
      auto type = cast<ShapedType>(result.getType());
      if (!web.dims.contains(result) && !type.hasStaticShape())
        unknownPlaces +=
            kernel::getVolume(kernel::pick(getShape(result, sizes),
                                           nest.result.findDims(loops)))
                .value();
      growth +=
          pieces *
          (isPointwise(result) ? getProducer(result).getElementCost() : 1);
    }
    return growth <= maxGrowth && unknownPlaces <= maxUnknownPlaces;
  }

  /// The tiler bounds the memory of a chain only by its products. Without them,
  /// no op around may need a huge tensor stored.
  bool staysBounded(Operation *anchor) {
    if (!isProduct(anchor->getResult(0)) ||
        (minPoints < static_cast<double>(costs.getCapacity(Level::device)) &&
         kernel::getVolume(nests.at(anchor).loops)))
      return true;
    llvm::SetVector<Operation *> ops;
    ops.insert(anchor);
    for (size_t i = 0; i < ops.size(); ++i) {
      auto found = nests.find(ops[i]);
      if (found == nests.end()) {
        if (ops[i]->hasTrait<OpTrait::IsTerminator>() ||
            isa<linalg::MatmulOp, linalg::BatchMatmulOp>(ops[i]))
          continue;
        return false;
      }
      for (const LoopNest::Access &access :
           llvm::concat<const LoopNest::Access>(
               found->second.inputs, ArrayRef(found->second.result))) {
        double points = estimateVolume(access.tensor, sizes);
        if (points < minPoints || getSource(access.tensor).points >= points)
          continue;
        ops.insert(access.tensor.getDefiningOp());
        ops.insert_range(access.tensor.getUsers());
      }
    }
    return true;
  }

  Block &block;
  const CostModel &costs;
  Sizes &sizes;
  DenseMap<Operation *, LoopNest> nests;
  /// The largest stored tensor that each one is computed from.
  DenseMap<Value, Source> sources;

  Web web;
  SmallVector<Operation *> pending;
  double minPoints = 0;
};

} // namespace

Axes LoopNest::Access::findDims(Axes wanted) const {
  Axes dims = 0;
  for (auto [dim, loop] : llvm::enumerate(loops))
    if (loop >= 0 && hasAxis(wanted, loop))
      dims |= axisBit(static_cast<int64_t>(dim));
  return dims;
}

std::optional<LoopNest> LoopNest::of(Operation *op, Sizes &sizes) {
  if (auto view = dyn_cast<kernel::ViewOp>(op))
    return describeView(view, sizes);
  auto generic = dyn_cast<linalg::GenericOp>(op);
  // The tensor cores take halves at any size.
  if (generic ? static_cast<bool>(findLookup(generic))
              : !isa<linalg::MatmulOp, linalg::BatchMatmulOp>(op) ||
                    isHalf(op->getOperand(0).getType()))
    return std::nullopt;
  auto loops = cast<linalg::LinalgOp>(op);
  LoopNest nest{Shape(loops.getNumLoops(), sizes.constant(1)), 0, {}, {}};
  for (auto [use, map] :
       llvm::zip(op->getOpOperands(), loops.getIndexingMapsArray())) {
    Access access{use.get(), {}};
    for (auto [index, size] :
         llvm::zip(map.getResults(), getShape(use.get(), sizes))) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      access.loops.push_back(loop ? int64_t{loop.getPosition()} : -1);
      if (loop)
        nest.loops[loop.getPosition()] = size;
    }
    nest.inputs.push_back(std::move(access));
  }
  nest.result = {op->getResult(0), nest.inputs.pop_back_val().loops};
  nest.reduced = firstAxes(loops.getNumLoops());
  for (int64_t loop : nest.result.loops)
    nest.reduced &= ~axisBit(loop);
  return nest;
}

std::optional<Web> findWeb(Block &block, DenseSet<Operation *> &declined,
                           const CostModel &costs, Sizes &sizes) {
  WebFinder finder(block, costs, sizes);
  // Products come first, since a reduction would unroll only some of their
  // short sides.
  for (bool takesProducts : {true, false})
    for (Operation &op : block) {
      Axes loops = declined.contains(&op) ? 0 : finder.chooseLoops(&op);
      if (!loops || isProduct(op.getResult(0)) != takesProducts)
        continue;
      if (std::optional<Web> web = finder.grow(&op, loops))
        return web;
      declined.insert(&op);
    }
  return std::nullopt;
}

} // namespace pw::blocks
