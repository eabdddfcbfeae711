#include "passes/Fusion/Models/Chain.h"

#include "dialects/kernel/ChainOps.h"
#include "passes/Fusion/KernelWriter.h"
#include "passes/Fusion/Models/Models.h"

using namespace mlir;
using pw::kernel::ChainOp;

namespace pw::fusion {
namespace {

struct ChainModel : FusibleOpInterface::ExternalModel<ChainModel, ChainOp> {
  Shape getResultShape(Operation *op, unsigned number, Sizes &sizes) const {
    auto chain = cast<ChainOp>(op);
    Shape all = chain.getSizes(), shape;
    for (auto [axis, known] : llvm::zip(
             chain.getAxesOf(number),
             cast<ShapedType>(op->getResult(number).getType()).getShape()))
      shape.push_back(ShapedType::isStatic(known) ? sizes.constant(known)
                                                  : all[axis]);
    return shape;
  }

  Shape getIterationShape(Operation *op, Sizes &) const {
    return cast<ChainOp>(op).getSizes();
  }

  SmallVector<Cut> listCuts(Operation *, Sizes &) const { return {}; }
};

} // namespace

void registerChainModel(DialectRegistry &registry) {
  attachModel<kernel::KernelDialect, ChainOp, ChainModel>(registry);
}

bool isFromChain(Value tensor) { return tensor.getDefiningOp<ChainOp>(); }

void describeChain(Operation *op, Group &group, Sizes &sizes) {
  auto chain = cast<ChainOp>(op);
  group.sizes = chain.getSizes();
  group.isClosed = true;
  Linear start = getZeroIndex(group.getRank(), sizes);
  for (Value input : chain.getInputs()) {
    while (auto view = input.getDefiningOp<kernel::ViewOp>())
      input = view.getSource();
    group.nodes.push_back({{input, {start}, true}, true});
  }
  for (OpResult result : chain.getTensors()) {
    Point point;
    for (int64_t axis : chain.getAxesOf(result.getResultNumber()))
      point.emplace_back(start).strides[axis] = sizes.constant(1);
    group.roots.push_back({result, point, 0});
  }
}

void writeChain(const Group &group, Buffers &buffers, OpBuilder &outside,
                Sizes &sizes) {
  auto old = group.roots.front().tensor.getDefiningOp<ChainOp>();
  auto chain = ChainOp::create(outside, old.getLoc(), group.sizes);
  chain->setDiscardableAttrs(old->getDiscardableAttrDictionary());
  KernelWriter writer(group, buffers, sizes);
  writer.builder.createBlock(&chain.getRegion());
  IRMapping copies;
  DenseMap<Value, Size> offsets;
  for (BlockArgument argument : old.getBody()->getArguments()) {
    auto [buffer, start] =
        writer.findStored(argument.getArgNumber(), group.getRank());
    copies.map(argument, buffer);
    offsets[argument] = start.offset;
  }
  for (Operation &op : old.getBody()->without_terminator()) {
    auto access =
        dyn_cast<kernel::AccessOpInterface>(writer.builder.clone(op, copies));
    if (!access || !getBuffer(access))
      continue;
    Linear position = access.getPosition();
    position.offset =
        sizes.add(position.offset,
                  offsets.at(getBuffer(cast<kernel::AccessOpInterface>(op))));
    access.setPosition(position);
  }
  for (auto [root, element] :
       llvm::zip(group.roots, old.getBody()->getTerminator()->getOperands()))
    writer.store(root, copies.lookup(element));
  kernel::ChainYieldOp::create(writer.builder, ValueRange());
}

} // namespace pw::fusion
