#include "passes/GPU/Layers.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/GPU/Layout.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// A thread has at most four features of a row, as one vector.
constexpr int64_t maxFeatures = 4 * warpSize;
/// An axis of up to this size is unrolled, and all such axes of a layer up to
/// the second.
constexpr int64_t maxShortAxis = 8, maxPlaces = 16;
/// Fewer points cannot be told from features.
constexpr int64_t minPoints = 512;
/// Each is written for each of a thread's points and features.
constexpr size_t maxLayerOps = 600;

int64_t getKnown(Size size) { return getConstantIntValue(size).value_or(-1); }

bool isFeatures(Size size) {
  return getKnown(size) > 0 && getKnown(size) <= maxFeatures;
}

bool isPlain(DotOp dot) {
  return dot.getLhs().getType().getElementType().isF32() &&
         dot->getParentOfType<FusedOp>().getRank() == 2;
}

/// Whether it multiplies rows by small weights.
bool isByWeights(DotOp dot) {
  return isPlain(dot) && isFeatures(dot.getLength()) &&
         isFeatures(dot->getParentOfType<FusedOp>().getSizes().back());
}

bool writes(AccessOpInterface access) {
  return isa<StoreOp, ScatterOp>(access);
}

class NetworkFinder {
public:
  NetworkFinder(Size points, Sizes &sizes) : network{points}, sizes(sizes) {}

  void visit(FusedOp fused) {
    std::optional<Layer> layer = describe(fused);
    if (layer && canJoin(*layer))
      return join(std::move(*layer));
    bool follows =
        llvm::any_of(fused.getOps<AccessOpInterface>(), [&](auto access) {
          Value buffer = getBuffer(access);
          return rows.contains(buffer) || late.contains(buffer) ||
                 (writes(access) && read.contains(buffer));
        });
    if (!follows)
      return;
    for (DotOp dot : fused.getOps<DotOp>())
      takeGradient(dot);
    network.followers.push_back(fused);
    for (auto access : fused.getOps<AccessOpInterface>())
      if (Value buffer = getBuffer(access))
        (writes(access) ? late : read).insert(buffer);
  }

  Network finish() {
    for (size_t layer = 0; layer < network.layers.size(); ++layer) {
      int64_t words = 0;
      for (const Row &row : llvm::make_second_range(rows))
        if (row.first <= layer && layer < row.last)
          words += row.length / row.features * countOwnFeatures(row.features);
      network.liveWords = std::max(network.liveWords, words);
    }
    return std::move(network);
  }

private:
  /// What layers write of a point in a buffer. It is alive from the `first`
  /// layer until the `last`.
  struct Row {
    int64_t length, features;
    size_t first, last;
  };

  /// How many times the size has the points; -1 if not a known number of times.
  int64_t countEach(Size size) {
    Size each = sizes.divideExactly(size, network.points);
    return each ? getKnown(each) : -1;
  }

  /// Those of its product, or else of a row that it loads.
  int64_t guessFeatures(FusedOp fused) const {
    if (!fused.getOps<DotOp>().empty())
      return fused.getStaticSizes().back();
    int64_t features = 1;
    for (LoadOp load : fused.getOps<LoadOp>())
      if (auto found = rows.find(load.getBuffer()); found != rows.end())
        features = std::max(features, found->second.features);
    return features;
  }

  std::optional<Layer> describe(FusedOp fused) {
    Layer layer{fused, {-1}, {}};
    for (auto [number, size] : llvm::enumerate(fused.getSizes())) {
      LocalAxis local{static_cast<int64_t>(number), getKnown(size)};
      if (layer.points.axis < 0 && countEach(size) > 0) {
        local.size = countEach(size);
        layer.points = {local.axis, 1, local.size};
      }
      if (local.size <= 0)
        return std::nullopt;
      layer.shorts.push_back(local);
    }
    if (layer.points.axis < 0)
      return std::nullopt;
    int64_t features = guessFeatures(fused);
    auto backwards = llvm::reverse(layer.shorts);
    auto host = llvm::find_if(backwards, [&](const LocalAxis &local) {
      return features > 1 && local.size % features == 0;
    });
    if (host == backwards.end()) {
      host = std::ranges::max_element(backwards, {}, &LocalAxis::size);
      features = host->size > maxShortAxis ? host->size : 1;
    }
    layer.features = {host->axis, features, 1};
    *host = {host->axis, host->size / features, features};
    llvm::erase_if(layer.shorts,
                   [](const LocalAxis &local) { return local.size == 1; });
    int64_t places = 1;
    for (const LocalAxis &local : layer.shorts)
      places *= std::min(local.size, maxPlaces + 1);
    if (features > maxFeatures || places > maxPlaces)
      return std::nullopt;
    return layer;
  }

  /// The length of the row, if the access stays within each point's; else -1.
  /// It goes `extra` elements further than the layer's axes take it.
  static int64_t findRowLength(const Layer &layer, const Linear &position,
                               int64_t extra = 0) {
    auto isKnown = [](Size size) { return getKnown(size) >= 0; };
    if (!isKnown(position.offset) || !llvm::all_of(position.strides, isKnown))
      return -1;
    int64_t reach = getKnown(position.offset) + extra;
    for (const LocalAxis &local :
         llvm::concat<const LocalAxis>(layer.shorts, ArrayRef(layer.features)))
      reach += (local.size - 1) * local.scale *
               getKnown(position.strides[local.axis]);
    int64_t length =
        getKnown(position.strides[layer.points.axis]) * layer.points.scale;
    return extra >= 0 && reach < length ? length : -1;
  }

  bool canRead(Value buffer, int64_t rowLength) const {
    auto found = rows.find(buffer);
    return !late.contains(buffer) &&
           (found == rows.end() || found->second.length == rowLength);
  }

  bool canTake(const Layer &layer, DotOp dot) const {
    auto lhs = dot.getLhs().getDefiningOp<FiberOp>(),
         rhs = dot.getRhs().getDefiningOp<FiberOp>();
    int64_t extra = (getKnown(dot.getLength()) - 1) * getKnown(lhs.getStep());
    return isByWeights(dot) && layer.points.axis == 0 &&
           layer.features.axis == 1 &&
           canRead(lhs.getBuffer(),
                   findRowLength(layer, lhs.getPosition(), extra)) &&
           canRead(rhs.getBuffer(), -1);
  }

  bool canJoin(const Layer &layer) const {
    FusedOp fused = layer.fused;
    Order order(fused);
    auto isOverPoints = [&](ReduceOp sum) {
      return sum && hasAxis(toAxes(sum.getOver()), layer.points.axis);
    };
    auto canStore = [&](StoreOp store) {
      Value buffer = store.getBuffer();
      auto isRead = [&](Operation *user) {
        return user->getParentOp() == fused && !isa<StoreOp>(user);
      };
      return !read.contains(buffer) && !late.contains(buffer) &&
             llvm::none_of(buffer.getUsers(), isRead) &&
             (store.getPosition().variesAlong(layer.points.axis) ||
              isOverPoints(store.getValue().getDefiningOp<ReduceOp>()));
    };
    return isUnscheduled(fused) &&
           fused.getBody()->getOperations().size() <= maxLayerOps &&
           llvm::all_of(*fused.getBody(), [&](Operation &op) {
             return TypeSwitch<Operation *, bool>(&op)
                 .Case<GatherOp, ScatterOp, GuardOp, RunningOp>(
                     [](auto) { return false; })
                 .Case([&](DotOp dot) { return canTake(layer, dot); })
                 .Case([&](LoadOp load) {
                   return canRead(load.getBuffer(),
                                  findRowLength(layer, load.getPosition()));
                 })
                 .Case([&](StoreOp store) { return canStore(store); })
                 .Case([&](ReduceOp sum) {
                   return isOverPoints(sum) ? !order.isConsumed(sum)
                                            : hasAxis(toAxes(sum.getPer()),
                                                      layer.points.axis);
                 })
                 .Default(true);
           });
  }

  void noteRead(Value buffer, size_t layer) {
    read.insert(buffer);
    if (auto found = rows.find(buffer); found != rows.end())
      found->second.last = std::max(found->second.last, layer);
  }

  void join(Layer layer) {
    size_t number = network.layers.size();
    for (auto access : layer.fused.getOps<AccessOpInterface>()) {
      Value buffer = getBuffer(access);
      if (!writes(access)) {
        if (buffer)
          noteRead(buffer, number);
        continue;
      }
      Linear position = access.getPosition();
      int64_t length = findRowLength(layer, position),
              features = position.variesAlong(layer.features.axis)
                             ? layer.features.size
                             : 1;
      if (length < 0 ||
          rows.try_emplace(buffer, Row{length, features, number, number})
                  .first->second.length != length)
        late.insert(buffer);
      writers[buffer] = number;
    }
    network.layers.push_back(std::move(layer));
  }

  void takeGradient(DotOp dot) {
    FusedOp fused = dot->getParentOfType<FusedOp>();
    int64_t terms = countEach(getAsOpFoldResult(dot.getLength()));
    if (!isPlain(dot) || !llvm::all_of(fused.getSizes(), isFeatures) ||
        terms <= 0 || terms > maxShortAxis)
      return;
    std::optional<size_t> ready;
    for (auto [axis, factor] :
         llvm::enumerate(dot->getOperands().drop_back())) {
      auto fiber = factor.getDefiningOp<FiberOp>();
      // As a layer sees it, whose points are the terms.
      Layer layer{fused,
                  {0, 1, terms},
                  {1, fused.getStaticSizes()[axis], 1},
                  {{0, terms, 1}}};
      Linear position = fiber.getPosition();
      position.strides = {getAsOpFoldResult(fiber.getStep()),
                          position.strides[axis]};
      if (!canRead(fiber.getBuffer(), findRowLength(layer, position)))
        return;
      if (rows.contains(fiber.getBuffer()))
        ready = std::max(ready.value_or(0), writers.at(fiber.getBuffer()));
    }
    if (!ready)
      return;
    for (Value factor : dot->getOperands().drop_back())
      noteRead(factor.getDefiningOp<FiberOp>().getBuffer(), *ready);
    network.gradients.push_back({dot, terms, *ready});
  }

  Network network;
  Sizes &sizes;
  DenseMap<Value, Row> rows;
  /// The last layer that writes each buffer.
  DenseMap<Value, size_t> writers;
  /// What is read by layers or followers, and what is whole only after the
  /// launch.
  DenseSet<Value> read, late;
};

} // namespace

int64_t countOwnFeatures(int64_t features) {
  return static_cast<int64_t>(
      llvm::bit_ceil<uint64_t>(llvm::divideCeilSigned(features, warpSize)));
}

std::optional<Network> findNetwork(Block::iterator &first, Block::iterator end,
                                   Sizes &sizes) {
  SmallVector<FusedOp> kernels;
  Size points;
  auto isPassed = [](Operation &op) {
    return isa<FusedOp, memref::AllocOp>(op) ||
           (isMemoryEffectFree(&op) && !op.getNumRegions() &&
            !op.hasTrait<OpTrait::IsTerminator>());
  };
  for (; first != end && isPassed(*first); ++first) {
    auto fused = dyn_cast<FusedOp>(*first);
    if (!fused)
      continue;
    kernels.push_back(fused);
    if (llvm::none_of(fused.getOps<DotOp>(), isByWeights))
      continue;
    // Some products have several rows for each point.
    Size height = fused.getSizes().front();
    if (getConstantIntValue(height).value_or(minPoints) >= minPoints &&
        sizes.isInPrologue(height) &&
        (!points || sizes.divideExactly(points, height)))
      points = height;
  }
  if (!points)
    return std::nullopt;
  NetworkFinder finder(points, sizes);
  for (FusedOp fused : kernels)
    finder.visit(fused);
  return finder.finish();
}

} // namespace pw::gpu
