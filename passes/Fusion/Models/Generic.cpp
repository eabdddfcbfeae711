// linalg.generic, in the three forms that --pw-to-linalg writes. One with a
// reduction loop is a root. One that only copies its operand, as a transpose or
// a broadcast does, is a layout op. Any other is pointwise.

#include "passes/Fusion/Indexing.h"
#include "passes/Fusion/KernelWriter.h"
#include "passes/Fusion/Models/Models.h"
#include "passes/Fusion/Trial.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using mlir::linalg::GenericOp;

namespace pw::fusion {
namespace {

bool isReduction(GenericOp op) {
  return llvm::any_of(
      op.getIteratorTypes()
          .getAsValueRange<linalg::IteratorTypeAttr, utils::IteratorType>(),
      [](utils::IteratorType type) {
        return type == utils::IteratorType::reduction;
      });
}

bool isCopy(GenericOp op) {
  Block &body = *op.getBody();
  return op.getInputs().size() == 1 &&
         body.getTerminator()->getOperand(0) == body.getArgument(0);
}

StringRef checkReduction(GenericOp op) {
  Block &body = *op.getBody();
  auto combiner = kernel::matchCombiner(&body.front());
  if (op.getNumDpsInputs() != 1 || !op.getIndexingMapsArray()[0].isIdentity() ||
      body.getOperations().size() != 2 || !combiner ||
      body.getTerminator()->getOperand(0) != body.front().getResult(0) ||
      !std::ranges::is_permutation(llvm::to_vector(body.front().getOperands()),
                                   SmallVector<Value>(body.getArguments())))
    return "a reduction must only combine the elements of one operand";
  SmallVector<unsigned> kept;
  op.getParallelDims(kept);
  if (op.getIndexingMapsArray().back() !=
      AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), kept,
                                           op.getContext()))
    return "a reduction must keep its other axes in order";
  return isNeutral(op.getDpsInits()[0], *combiner)
             ? ""
             : "a reduction must start from its neutral value";
}

StringRef checkMap(GenericOp op) {
  if (!op.getIndexingMapsArray().back().isIdentity() ||
      !op.getDpsInits()[0].getDefiningOp<tensor::EmptyOp>() ||
      !op.getBody()->getArguments().back().use_empty())
    return "it must write a new tensor in the order of its loops";
  for (Operation &inner : *op.getBody())
    if (inner.getNumRegions() || !isMemoryEffectFree(&inner) ||
        (&inner != findLookup(op) &&
         llvm::any_of(inner.getOperandTypes(), llvm::IsaPred<ShapedType>)))
      return "its body must be straight-line work on scalars, with one lookup "
             "at most";
  return "";
}

/// The loops of a reduction are the dimensions of its operand.
void addReduction(GenericOp op, Trial &trial, Node &node, const Point &loops) {
  node.element.point = applyMap(op.getIndexingMapsArray().back(), loops,
                                trial.getRank(), trial.sizes);
  node.isReduction = true;
  node.per = getAxes(node.element.point);
  node.over = getAxes(loops) & ~node.per;
  trial.offerResult();
  node.inputs.push_back(trial.need({op.getInputs()[0], loops}));
}

void addMap(GenericOp op, Trial &trial, Node &node, const Point &loops) {
  unsigned rank = trial.getRank();
  for (auto [input, map] : llvm::zip(op.getInputs(), op.getIndexingMapsArray()))
    node.inputs.push_back(
        trial.need({input, applyMap(map, loops, rank, trial.sizes)}));
  if (tensor::ExtractOp extract = findLookup(op)) {
    Lookup lookup(extract, loops, rank, trial.sizes);
    node.inputs.push_back(
        trial.needStored(skipLayout({extract.getTensor(), lookup.point},
                                    rank + lookup.data.size(), trial.sizes)));
  }
}

Value writeReduction(GenericOp op, KernelWriter &writer, const Node &node) {
  Value input = writer.get(node.inputs.front());
  if (!node.over)
    return input;
  return kernel::ReduceOp::create(
      writer.builder, kernel::matchCombiner(&op.getBody()->front()).value(),
      input, kernel::toList(node.over), kernel::toList(node.per));
}

Value writeGather(tensor::ExtractOp extract, KernelWriter &writer,
                  const Node &node, const IRMapping &mapping) {
  unsigned rank = writer.getRank();
  SmallVector<Value> indices = getIndices(
      Lookup(extract, node.element.point, rank, writer.sizes), mapping);
  auto [buffer, position] =
      writer.findStored(node.inputs.back(), rank + indices.size());
  Value at =
      writeOffset(writer.builder, indices,
                  ArrayRef(position.strides).drop_front(rank), writer.sizes);
  position.strides.truncate(rank);
  return fromStorage(writer.builder,
                     kernel::createAccess<kernel::GatherOp>(
                         writer.builder, writer.builder.getLoc(), position,
                         getElementTypeOrSelf(buffer), at, buffer),
                     extract.getType());
}

Value writeMap(GenericOp op, KernelWriter &writer, const Node &node) {
  ImplicitLocOpBuilder &builder = writer.builder;
  IRMapping mapping;
  for (auto [argument, input] : llvm::zip(op.getRegionInputArgs(), node.inputs))
    mapping.map(argument, writer.get(input));
  for (Operation &inner : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      Value position = kernel::createAccess<kernel::IndexOp>(
          builder, inner.getLoc(), node.element.point[index.getDim()]);
      mapping.map(index.getResult(),
                  arith::IndexCastOp::create(builder, builder.getIndexType(),
                                             position));
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(inner)) {
      mapping.map(extract.getResult(),
                  writeGather(extract, writer, node, mapping));
    } else {
      builder.clone(inner, mapping);
    }
  }
  return mapping.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
}

struct GenericModel
    : FusibleOpInterface::ExternalModel<GenericModel, GenericOp> {
  StringRef checkForm(Operation *op) const {
    auto generic = cast<GenericOp>(op);
    if (op->getNumResults() != 1 ||
        !llvm::all_of(op->getOperandTypes(), isSupportedTensor))
      return "it must take tensors, and give one";
    if (!llvm::all_of(generic.getIndexingMapsArray(), [](AffineMap map) {
          return map.isProjectedPermutation(true);
        }))
      return "each index must be a loop or 0";
    return isReduction(generic) ? checkReduction(generic) : checkMap(generic);
  }

  Shape getResultShape(Operation *op, unsigned, Sizes &sizes) const {
    return getShape(cast<GenericOp>(op).getOutputs().front(), sizes);
  }

  Shape getIterationShape(Operation *op, Sizes &sizes) const {
    return getLoopShape(cast<GenericOp>(op), sizes);
  }

  bool isRoot(Operation *op) const { return isReduction(cast<GenericOp>(op)); }
  bool isLayout(Operation *op) const {
    return isCopy(cast<GenericOp>(op)) && !isRoot(op);
  }
  bool isPointwise(Operation *op) const {
    return !isCopy(cast<GenericOp>(op)) && !isRoot(op);
  }

  Element getSourceElement(Operation *op, const Element &element, unsigned rank,
                           Sizes &sizes) const {
    AffineMap map = cast<GenericOp>(op).getIndexingMapsArray().front();
    return {op->getOperand(0), applyMap(map, element.point, rank, sizes)};
  }

  int64_t getElementCost(Operation *op) const {
    int64_t cost = 0;
    for (Operation &inner : *cast<GenericOp>(op).getBody())
      cost += kernel::getCost(&inner);
    return cost;
  }

  void addToKernel(Operation *op, Trial &trial, Node &node,
                   const Point &loops) const {
    (isRoot(op) ? addReduction : addMap)(cast<GenericOp>(op), trial, node,
                                         loops);
  }

  Value writeElement(Operation *op, KernelWriter &writer,
                     const Node &node) const {
    return (node.isReduction ? writeReduction : writeMap)(cast<GenericOp>(op),
                                                          writer, node);
  }

  /// The table of a lookup is cut too, in a dimension that the loop indexes.
  SmallVector<Cut> listCuts(Operation *op, Sizes &) const {
    auto generic = cast<GenericOp>(op);
    SmallVector<Cut> cuts = cutEachLoop(generic);
    tensor::ExtractOp lookup = findLookup(generic);
    if (!lookup)
      return cuts;
    OpOperand &table = lookup.getTensorMutable();
    for (auto [dim, index] : llvm::enumerate(lookup.getIndices()))
      if (auto loop = index.getDefiningOp<linalg::IndexOp>();
          loop && cuts[loop.getDim()].getPart(table) == whole)
        cuts[loop.getDim()].uses.emplace_back(&table, dim);
    return cuts;
  }

  bool isAdditive(Operation *op) const {
    Block &body = *cast<GenericOp>(op).getBody();
    return isLayout(op) || (llvm::hasNItems(body, 2) &&
                            isa<arith::AddFOp, arith::SubFOp, arith::NegFOp,
                                arith::ExtFOp, arith::AddIOp>(body.front()) &&
                            llvm::all_of(body.front().getOperands(),
                                         llvm::IsaPred<BlockArgument>));
  }
};

} // namespace

void registerGenericModel(DialectRegistry &registry) {
  attachModel<linalg::LinalgDialect, GenericOp, GenericModel>(registry);
}

} // namespace pw::fusion
