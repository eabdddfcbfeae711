#include "passes/Fusion/KernelWriter.h"

#include "mlir/IR/TypeUtilities.h"
#include "passes/Fusion/Models/Chain.h"

using namespace mlir;
using pw::kernel::createAccess;

namespace pw::fusion {

KernelWriter::KernelWriter(const Group &group, Buffers &buffers, Sizes &sizes)
    : builder(group.roots.front().tensor.getLoc(),
              group.roots.front().tensor.getContext()),
      sizes(sizes), group(group), buffers(buffers), values(group.nodes.size()) {
}

void KernelWriter::write(OpBuilder &outside) {
  auto fused = kernel::FusedOp::create(outside, builder.getLoc(), group.sizes);
  builder.setInsertionPointToEnd(fused.getBody());
  SmallVector<std::pair<FusibleOpInterface, unsigned>> computed;
  for (auto [number, node] : llvm::enumerate(group.nodes))
    if (!node.isLoad)
      if (auto op = getProducer(node.element.tensor); !op.getUpdatedOperand())
        computed.emplace_back(op, number);
  llvm::stable_sort(computed, [](auto a, auto b) {
    return a.first->isBeforeInBlock(b.first);
  });
  for (auto [op, number] : computed) {
    builder.setLoc(op.getLoc());
    values[number] = op.writeElement(*this, group.nodes[number]);
  }
  // A kernel's loads precede its stores.
  for (const Root &root : group.roots)
    values[root.node] = findUpdatedOperand(root.tensor.getDefiningOp())
                            ? getProducer(root.tensor)
                                  .writeElement(*this, group.nodes[root.node])
                            : get(root.node);
  for (const Root &root : group.roots) {
    builder.setLoc(root.tensor.getLoc());
    if (values[root.node])
      store(root, values[root.node]);
    else
      getProducer(root.tensor).writeUpdate(*this, group.nodes[root.node]);
  }

  kernel::eraseIdleWork(fused);
  if (fused.getBody()->empty())
    fused.erase();
  else if (!group.reason.empty())
    kernel::addNote(fused, "separate because " + group.reason);
}

Value KernelWriter::get(unsigned number) {
  Value &value = values[number];
  if (value)
    return value;
  const Element &element = group.nodes[number].element;
  auto [buffer, position] = buffers.find(element, group.getRank());
  return value = fromStorage(builder,
                             createAccess<kernel::LoadOp>(
                                 builder, builder.getLoc(), position, buffer),
                             getElementTypeOrSelf(element.tensor));
}

Value KernelWriter::toStorage(Value value) {
  Type storage = getStorageType(value.getType());
  if (value.getType().isInteger(1))
    return arith::ExtUIOp::create(builder, storage, value);
  return storage == value.getType()
             ? value
             : builder.createOrFold<arith::BitcastOp>(storage, value);
}

void KernelWriter::store(const Root &root, Value element) {
  Value value = toStorage(element);
  for (const Place &place : getTargets(root.tensor))
    createAccess<kernel::StoreOp>(builder, builder.getLoc(),
                                  locate(root.point, place), value,
                                  place.buffer);
}

namespace {

void writeCopy(OpBuilder &outside, const FinalCopy &copy, Sizes &sizes) {
  Location loc = copy.from.getLoc();
  auto fused = kernel::FusedOp::create(outside, loc, copy.count);
  auto builder = OpBuilder::atBlockEnd(fused.getBody());
  Linear position{sizes.constant(0), {sizes.constant(1)}};
  Value value = createAccess<kernel::LoadOp>(builder, loc, position, copy.from);
  createAccess<kernel::StoreOp>(builder, loc, position, value, copy.to);
  kernel::addNote(fused, "separate because writing in place would overwrite "
                         "elements that are still needed");
}

} // namespace

void writeKernels(Block &block, Plan &plan, Buffers &buffers, Sizes &sizes) {
  OpBuilder builder(findNextLoop(block.begin()));
  DenseSet<Group *> written;
  for (Group &last : plan.groups) {
    SmallVector<Group *> pending(last.block == &block, &last);
    while (!pending.empty()) {
      Group *group = pending.back();
      auto waiting = llvm::find_if(
          group->before, [&](Group *g) { return !written.contains(g); });
      if (waiting != group->before.end()) {
        pending.push_back(*waiting);
      } else if (!written.insert(pending.pop_back_val()).second) {
        continue;
      } else if (kernel::LoopOp loop = group->loop) {
        writeKernels(*loop.getBody(), plan, buffers, sizes);
        builder.setInsertionPoint(findNextLoop(std::next(loop->getIterator())));
      } else if (isFromChain(group->roots.front().tensor)) {
        writeChain(*group, buffers, builder, sizes);
      } else {
        KernelWriter(*group, buffers, sizes).write(builder);
      }
    }
  }
  for (const FinalCopy &copy : buffers.getFinalCopies())
    if (copy.block == &block)
      writeCopy(builder, copy, sizes);
}

} // namespace pw::fusion
