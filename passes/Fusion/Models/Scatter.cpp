// kernel.scattered updates a table, its *base*, in place. An earlier kernel
// writes the base into the scatter's buffer. The scatter's loops are the
// dimensions of its updates.

#include "passes/Fusion/Indexing.h"
#include "passes/Fusion/KernelWriter.h"
#include "passes/Fusion/Models/Models.h"
#include "passes/Fusion/Trial.h"

using namespace mlir;
using pw::kernel::Combiner;
using pw::kernel::ScatteredOp;

namespace pw::fusion {
namespace {

/// Whether each update goes to an element of its own, at a place that does not
/// depend on data. It is then a load and a store like any other.
bool isWindowUpdate(ScatteredOp op) {
  RankedTensorType updates = op.getUpdates().getType();
  return op.getIndices().empty() &&
         updates.getRank() == op.getType().getRank() &&
         updates.getElementType() == op.getType().getElementType();
}

/// Whether the base is a scatter of the same kernel, and the updates of both
/// may come in any order.
bool commutesWithBase(ScatteredOp op, const Group &group, const Node &node) {
  auto earlier = op.getBase().getDefiningOp<ScatteredOp>();
  return earlier && !isWindowUpdate(op) && !isWindowUpdate(earlier) &&
         earlier.getCombiner() == op.getCombiner() &&
         op.getCombiner() != Combiner::set &&
         llvm::any_of(group.roots, [&](const Root &other) {
           return other.tensor == earlier &&
                  other.point == node.element.point &&
                  group.nodes[other.node].over == node.over;
         });
}

struct ScatterModel
    : FusibleOpInterface::ExternalModel<ScatterModel, ScatteredOp> {
  Shape getResultShape(Operation *op, unsigned, Sizes &sizes) const {
    return getShape(cast<ScatteredOp>(op).getBase(), sizes);
  }

  Shape getIterationShape(Operation *op, Sizes &sizes) const {
    return getShape(cast<ScatteredOp>(op).getUpdates(), sizes);
  }

  OpOperand *getUpdatedOperand(Operation *op) const {
    return &cast<ScatteredOp>(op).getBaseMutable();
  }

  /// The node's point has index 0 in the dimensions that data indexes.
  void addToKernel(Operation *op, Trial &trial, Node &node,
                   const Point &loops) const {
    auto scatter = cast<ScatteredOp>(op);
    Sizes &sizes = trial.sizes;
    if (!isWindowUpdate(scatter))
      trial.requireScatterTiles();
    Point &point = node.element.point;
    point.clear();
    for (int64_t dim : scatter.getDims())
      point.push_back(dim < 0 ? getZeroIndex(trial.getRank(), sizes)
                              : loops[dim]);
    for (auto [index, start] : llvm::zip(point, scatter.getStarts()))
      index.offset = sizes.add(index.offset, getAsOpFoldResult(start));
    node.over = getAxes(loops) & ~getAxes(point);
    if (scatter.getCombiner() == Combiner::set && node.over)
      trial.runAlone("its writes must come in order");
    node.inputs.push_back(trial.need({scatter.getUpdates(), loops}));
    for (Value index : scatter.getIndices())
      node.inputs.push_back(trial.need({index, loops}));
    if (!fusion::isInMemory(getStored(scatter.getBase())) &&
        !commutesWithBase(scatter, trial.getGroup(), node))
      trial.waitFor(scatter.getBase());
  }

  Value writeElement(Operation *op, KernelWriter &writer,
                     const Node &node) const {
    auto scatter = cast<ScatteredOp>(op);
    if (!isWindowUpdate(scatter)) {
      for (unsigned input : node.inputs)
        writer.get(input);
      return nullptr;
    }
    if (scatter.getCombiner() == Combiner::set)
      return writer.get(node.inputs.front());
    const Place &place = writer.getTargets(scatter).front();
    Value old = kernel::createAccess<kernel::LoadOp>(
        writer.builder, op->getLoc(), writer.locate(node.element.point, place),
        place.buffer);
    return kernel::combine(writer.builder, op->getLoc(), scatter.getCombiner(),
                           old, writer.get(node.inputs.front()));
  }

  void writeUpdate(Operation *op, KernelWriter &writer,
                   const Node &node) const {
    auto scatter = cast<ScatteredOp>(op);
    Sizes &sizes = writer.sizes;
    const Place &place = writer.getTargets(scatter).front();
    Shape strides;
    for (auto [dim, stride] :
         llvm::zip(scatter.getDims(), place.layout.strides))
      if (dim < 0)
        strides.push_back(stride);
    Value at = writeOffset(
        writer.builder,
        llvm::map_to_vector(llvm::drop_begin(node.inputs),
                            [&](unsigned input) { return writer.get(input); }),
        strides, writer.sizes);
    auto [known, terms] =
        kernel::packLinear(writer.locate(node.element.point, place));
    kernel::ScatterOp::create(
        writer.builder, scatter.getCombiner(),
        writer.toStorage(writer.get(node.inputs.front())), at, place.buffer,
        sizes.value(sizes.product(getShape(scatter, sizes))),
        kernel::toList(node.over), terms, known);
  }

  /// A range of a dimension that the table also has updates that range of the
  /// table. A range of any other gives a partial table, which only sums allow.
  SmallVector<Cut> listCuts(Operation *op, Sizes &) const {
    auto scatter = cast<ScatteredOp>(op);
    SmallVector<Cut> cuts;
    if (!scatter.getStarts().empty())
      return cuts;
    ArrayRef<int64_t> dims = scatter.getDims();
    for (int64_t dim : llvm::seq(scatter.getUpdates().getType().getRank())) {
      const auto *kept = llvm::find(dims, dim);
      if (kept == dims.end() && scatter.getCombiner() != Combiner::add)
        continue;
      Cut &cut = cuts.emplace_back(cutAlike(op, dim));
      cut.result = kept == dims.end() ? partial : kept - dims.begin();
      cut.uses[scatter.getBaseMutable().getOperandNumber()].second = cut.result;
    }
    return cuts;
  }
};

} // namespace

void registerScatterModel(DialectRegistry &registry) {
  attachModel<kernel::KernelDialect, ScatteredOp, ScatterModel>(registry);
}

} // namespace pw::fusion
