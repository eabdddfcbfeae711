// Writes the code of one thread of a network. A block takes a tile of points
// through all layers, and then its next tile. Sums over the points end as a
// partial result for each warp or block, which later kernels merge.

#include "passes/GPU/Grid.h"
#include "passes/GPU/LayerWriter.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/Notes.h"
#include "passes/Lowering/Partials.h"
#include "passes/Target/CostModel.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

class NetworkWriter {
public:
  NetworkWriter(const Network &network, const NetworkLayout &layout,
                const OpBuilder &place, Sizes &host)
      : network(network), layout(layout), host(host),
        builder(FusedOp(network.layers.front().fused).getLoc(), place) {}

  void run() {
    // An accumulator takes one term from each of its block's tiles.
    Size tile = host.constant(layout.warps * layout.points),
         tiles = host.ceilDivide(network.points, tile);
    Size processors = host.constant(
        CostModel(builder.getBlock()->getParentOp()).target.processors);
    Size waves = host.ceilDivide(
        tiles, host.multiply(processors, host.constant(maxSumTerms)));
    blocks = host.min(tiles, host.multiply(waves, processors));
    allocatePartials();
    enterLaunch();
    WarpRows rows(layout, launch, builder);
    SmallVector<Value *> carried;
    for (Total &total : totals) {
      total.values.assign(
          total.places.size() * countOwnFeatures(total.features),
          arith::ConstantOp::create(
              builder,
              getIdentity(total.sum.getCombiner(), total.sum.getType())));
      llvm::append_range(carried, llvm::make_pointer_range(total.values));
    }
    Sizes at(builder, builder.getLoc());
    Size block = launch.getBlockIds().x, start = at.multiply(block, tile);
    writeLoop(builder, start, network.points, host.multiply(blocks, tile),
              carried, [&](Size first) {
                rows.moveTo(first, network.points);
                Value isFirst =
                    Sizes(builder, builder.getLoc())
                        .compare(arith::CmpIPredicate::eq, first, start);
                writeTile(rows, block, isFirst);
              });
    Size part =
        at.add(at.multiply(block, at.constant(layout.warps)), rows.getWarp());
    for (Total &total : totals)
      storeTotal(total, rows, part);
    addMerges();
  }

private:
  /// A sum over the points, with an accumulator for each place and each of the
  /// thread's features.
  struct Total {
    const Layer *layer;
    ReduceOp sum;
    SmallVector<Place> places;
    int64_t features;
    Partials partials;
    Values values = {};
  };

  static std::array<int64_t, 2> getPaddedShape(DotOp dot) {
    ArrayRef<int64_t> shape = dot->getParentOfType<FusedOp>().getStaticSizes();
    return {static_cast<int64_t>(llvm::alignTo(shape[0], 4)),
            static_cast<int64_t>(llvm::alignTo(shape[1], 4))};
  }

  Value allocate(Type element, Size count) {
    return kernel::allocate(builder, builder.getLoc(), element,
                            host.value(count));
  }

  void allocatePartials() {
    Size parts = host.multiply(blocks, host.constant(layout.warps));
    for (const Layer &layer : network.layers) {
      FusedOp fused = layer.fused;
      for (ReduceOp sum : fused.getOps<ReduceOp>()) {
        if (!isOverPoints(layer, sum))
          continue;
        Axes per = toAxes(sum.getPer());
        Size stride = host.product(pick(fused.getSizes(), per));
        bool widens =
            sum.getCombiner() == Combiner::add && sum.getType().isF32();
        Value buffer = allocate(widens ? builder.getF64Type() : sum.getType(),
                                host.multiply(parts, stride));
        totals.push_back({&layer,
                          sum,
                          listPlaces(layer, per),
                          countFeatures(layer, per),
                          {buffer, parts, stride}});
      }
    }
    for (const Gradient &gradient : network.gradients) {
      auto [height, width] = getPaddedShape(gradient.dot);
      Size stride = host.constant(height * width);
      matrices.push_back(
          {allocate(builder.getF32Type(), host.multiply(blocks, stride)),
           blocks, stride});
    }
  }

  void enterLaunch() {
    int64_t threads = layout.warps * warpSize;
    Value one = host.value(host.constant(1));
    launch = mlir::gpu::LaunchOp::create(builder, host.value(blocks), one, one,
                                         host.value(host.constant(threads)),
                                         one, one);
    launch->setAttr(maxThreadsAttrName, builder.getI64IntegerAttr(threads));
    addNote(launch, "runs over " + formatShape(network.points) + " points in " +
                        formatShape(blocks) + " blocks of " + Twine(threads) +
                        " threads");
    addNote(launch, "takes " + Twine(layout.points) +
                        " points in each warp through " +
                        Twine(network.layers.size()) + " layers");
    builder.setInsertionPointToEnd(&launch.getBody().front());
    builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
  }

  /// Whether anything but the launch needs the buffer.
  bool isKept(Value buffer) const {
    auto isInside = [&](Operation *user) {
      Operation *kernel = user->getParentOp();
      auto isOwn = [&](Operation *reader) {
        return llvm::is_contained(
            llvm::map_range(
                network.gradients,
                [](Gradient each) { return each.dot.getOperation(); }),
            reader);
      };
      return launch->isAncestor(user) ||
             llvm::any_of(
                 network.layers,
                 [&](const Layer &layer) { return layer.fused == kernel; }) ||
             (isa<FiberOp>(user) && llvm::all_of(user->getUsers(), isOwn));
    };
    return !buffer.getDefiningOp<memref::AllocOp>() ||
           !llvm::all_of(buffer.getUsers(), isInside);
  }

  void writeTile(WarpRows &rows, Size block, Value isFirst) {
    for (auto [number, layer] : llvm::enumerate(network.layers)) {
      FusedOp fused = layer.fused;
      builder.setLoc(fused.getLoc());
      LayerWriter writer(layer, layout.points, rows, host, builder);
      for (StoreOp store : fused.getOps<StoreOp>())
        if (!isOverPoints(layer, store.getValue().getDefiningOp<ReduceOp>()))
          writer.store(store, isKept(store.getBuffer()));
      for (Total &total : totals)
        if (total.layer == &layer)
          accumulate(total, writer);
      for (auto [gradient, matrix] : llvm::zip(network.gradients, matrices))
        if (gradient.layer == number)
          addGradient(
              gradient, rows, matrix.buffer,
              Sizes(builder, builder.getLoc()).multiply(block, matrix.stride),
              isFirst);
    }
  }

  void accumulate(Total &total, LayerWriter &writer) {
    int64_t count = countOwnFeatures(total.features);
    for (int64_t i = 0; i < std::ssize(total.values); ++i)
      total.values[i] = combine(
          builder, total.sum.getLoc(), total.sum.getCombiner(), total.values[i],
          writer.combineTerms(total.sum, total.places[i / count], 0,
                              i % count));
  }

  void addGradient(Gradient gradient, WarpRows &rows, Value matrix, Size offset,
                   Value isFirst) {
    ArrayRef<int64_t> shape =
        gradient.dot->getParentOfType<FusedOp>().getStaticSizes();
    std::array<SmallVector<Values>, 2> factors;
    for (unsigned side : {0, 1}) {
      auto fiber = gradient.dot.getOperand(side).getDefiningOp<FiberOp>();
      Linear position = fiber.getPosition();
      auto getSteps = [&](int64_t count) {
        return host.multiply(getAsOpFoldResult(fiber.getStep()),
                             host.constant(count));
      };
      for (int64_t term : llvm::seq(gradient.terms))
        factors[side].push_back(rows.load(
            {fiber.getBuffer(), host.add(position.offset, getSteps(term)),
             getSteps(gradient.terms), position.strides[side], shape[side]}));
    }
    rows.addOuterProducts(factors, {shape[0], shape[1]}, matrix, offset,
                          isFirst);
  }

  void storeTotal(Total &total, WarpRows &rows, Size part) {
    const Layer &layer = *total.layer;
    ReduceOp sum = total.sum;
    if (countFeatures(layer, toAxes(sum.getOver())) > 1)
      total.values = createAllReduce(
          builder,
          SmallVector<Combiner>(total.values.size(), sum.getCombiner()),
          total.values, {host.constant(1), host.constant(warpSize)}, false);
    Linear packed = getPackedPosition(FusedOp(layer.fused).getSizes(),
                                      toAxes(sum.getPer()), host);
    Value buffer = total.partials.buffer;
    Type stored = cast<MemRefType>(buffer.getType()).getElementType();
    int64_t count = countOwnFeatures(total.features);
    for (int64_t i = 0; i < std::ssize(total.values); ++i) {
      RowPlace row =
          locate(layer, buffer, packed, total.places[i / count], host);
      writeIf(builder, rows.ownsFeature(i % count, row.features), [&] {
        Sizes at(builder, builder.getLoc());
        Size start =
            at.add(row.offset, at.multiply(part, total.partials.stride));
        Size index =
            at.add(start, at.multiply(rows.getFeature(i % count, row.features),
                                      row.stride));
        Value value = total.values[i];
        if (value.getType() != stored)
          value = arith::ExtFOp::create(builder, stored, value);
        memref::StoreOp::create(builder, value, buffer, at.value(index));
      });
    }
  }

  void addMerges() {
    for (const Layer &layer : network.layers) {
      Merges merges(FusedOp(layer.fused).getSizes(), host);
      for (Total &total : totals)
        if (total.layer == &layer)
          merges.add(total.sum, total.partials, launch);
    }
    // Matrices of one size share a kernel.
    DenseMap<SizeKey, FusedOp> kernels;
    for (auto [gradient, matrix] : llvm::zip(network.gradients, matrices)) {
      DotOp dot = gradient.dot;
      Location loc = dot.getLoc();
      builder.setInsertionPoint(launch);
      Value merged = allocate(dot.getType(), matrix.stride);
      FusedOp &kernel = kernels[matrix.stride];
      if (!kernel) {
        builder.setInsertionPointAfter(launch);
        kernel = FusedOp::create(builder, Shape{blocks, matrix.stride});
        addNote(kernel,
                "separate because it merges the blocks' partial results");
      }
      builder.setInsertionPointToEnd(kernel.getBody());
      Size zero = host.constant(0), one = host.constant(1);
      Value sum = ReduceOp::create(
          builder, Combiner::add,
          createAccess<LoadOp>(builder, loc, {zero, {matrix.stride, one}},
                               matrix.buffer),
          ArrayRef<int64_t>{0}, ArrayRef<int64_t>{1});
      createAccess<StoreOp>(builder, loc, {zero, {zero, one}}, sum, merged);
      builder.setInsertionPoint(dot);
      Linear position{zero, {host.constant(getPaddedShape(dot)[1]), one}};
      dot.replaceAllUsesWith(
          createAccess<LoadOp>(builder, loc, position, merged).getResult());
    }
  }

  const Network &network;
  const NetworkLayout &layout;
  Sizes &host;
  ImplicitLocOpBuilder builder;
  mlir::gpu::LaunchOp launch;
  Size blocks;
  SmallVector<Total, 0> totals;
  /// For each gradient.
  SmallVector<Partials> matrices;
};

} // namespace

void writeNetwork(const Network &network, const NetworkLayout &layout,
                  const OpBuilder &place, Sizes &sizes) {
  NetworkWriter(network, layout, place, sizes).run();
}

} // namespace pw::gpu
