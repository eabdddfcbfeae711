#include "passes/Fusion/KernelWriter.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using pw::kernel::createAccess;

namespace pw::fusion {
namespace {

class KernelWriter {
public:
  KernelWriter(const Group &group, Buffers &buffers, Sizes &sizes)
      : group(group), buffers(buffers), sizes(sizes),
        builder(group.roots.front().tensor.getLoc(),
                group.roots.front().tensor.getContext()),
        values(group.steps.size()) {}

  void write(OpBuilder &outside) {
    auto fused =
        kernel::FusedOp::create(outside, builder.getLoc(), group.sizes);
    builder.setInsertionPointToEnd(fused.getBody());
    SmallVector<unsigned> order;
    for (auto [number, step] : llvm::enumerate(group.steps))
      if (!step.isLoad)
        order.push_back(number);
    llvm::stable_sort(order, [&](unsigned a, unsigned b) {
      return getOp(group.steps[a])->isBeforeInBlock(getOp(group.steps[b]));
    });
    for (unsigned number : order)
      values[number] = compute(group.steps[number]);
    // A kernel's loads precede its stores.
    for (const Root &root : group.roots)
      get(root.step);
    for (const Root &root : group.roots)
      store(root);

    kernel::eraseIdleWork(fused);
    if (fused.getBody()->empty())
      fused.erase();
    else if (!group.reason.empty())
      kernel::addNote(fused, "separate because " + group.reason);
  }

private:
  static Operation *getOp(const Step &step) {
    return step.element.tensor.getDefiningOp();
  }

  /// Loads are written at their first use, which keeps fewer registers busy.
  Value get(unsigned number) {
    Value &value = values[number];
    if (value)
      return value;
    const Element &element = group.steps[number].element;
    auto [buffer, position] = buffers.find(element, group.getRank());
    value = createAccess<kernel::LoadOp>(builder, builder.getLoc(), position,
                                         buffer);
    Type type = getElementTypeOrSelf(element.tensor);
    if (type.isInteger(1))
      value =
          arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, value,
                                arith::ConstantIntOp::create(builder, 0, 8));
    else if (type != value.getType())
      value = arith::BitcastOp::create(builder, type, value);
    return value;
  }

  void store(const Root &root) {
    builder.setLoc(root.tensor.getLoc());
    Value value = get(root.step);
    Type storage = getStorageType(value.getType());
    if (value.getType().isInteger(1))
      value = arith::ExtUIOp::create(builder, storage, value);
    else if (storage != value.getType())
      value = builder.createOrFold<arith::BitcastOp>(storage, value);
    for (const Place &place : buffers.getTargets(root.tensor))
      createAccess<kernel::StoreOp>(
          builder, builder.getLoc(),
          locate(root.point, place.layout, group.getRank(), sizes), value,
          place.buffer);
  }

  Value compute(const Step &step) {
    builder.setLoc(getOp(step)->getLoc());
    NodeKind kind = classify(step.element.tensor);
    if (kind == NodeKind::Product)
      return computeProduct(step);
    auto op = cast<linalg::GenericOp>(getOp(step));
    if (kind == NodeKind::Map)
      return computeMap(op, step);
    Value input = get(step.inputs.front());
    if (!step.over)
      return input;
    return kernel::ReduceOp::create(
        builder, kernel::matchCombiner(&op.getBody()->front()).value(), input,
        kernel::toList(step.over), kernel::toList(step.per));
  }

  Value computeMap(linalg::GenericOp op, const Step &step) {
    IRMapping mapping;
    for (auto [argument, input] :
         llvm::zip(op.getBody()->getArguments(), step.inputs))
      mapping.map(argument, get(input));
    for (Operation &inner : op.getBody()->without_terminator()) {
      if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
        Value position = createAccess<kernel::IndexOp>(
            builder, inner.getLoc(), step.element.point[index.getDim()]);
        mapping.map(index.getResult(),
                    arith::IndexCastOp::create(builder, builder.getIndexType(),
                                               position));
      } else {
        builder.clone(inner, mapping);
      }
    }
    return mapping.lookupOrDefault(
        op.getBody()->getTerminator()->getOperand(0));
  }

  Value computeProduct(const Step &step) {
    Type element = getElementTypeOrSelf(step.element.tensor);
    auto fiber = [&](unsigned input) -> Value {
      auto [buffer, position] =
          buffers.find(group.steps[input].element, group.getRank() + 1);
      Value along = sizes.value(position.strides.pop_back_val());
      return createAccess<kernel::FiberOp>(
          builder, builder.getLoc(), position,
          RankedTensorType::get(ShapedType::kDynamic, element), buffer, along);
    };
    Value lhs = fiber(step.inputs[0]), rhs = fiber(step.inputs[1]);
    Size length = getShape(getOp(step)->getOperand(0), sizes).back();
    return kernel::DotOp::create(builder, element, lhs, rhs,
                                 sizes.value(length));
  }

  const Group &group;
  Buffers &buffers;
  Sizes &sizes;
  ImplicitLocOpBuilder builder;
  std::vector<Value> values;
};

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

void writeKernels(OpBuilder &builder, Plan &plan, Buffers &buffers,
                  Sizes &sizes) {
  DenseSet<Group *> written;
  for (Group &last : plan.groups) {
    SmallVector<Group *> pending{&last};
    while (!pending.empty()) {
      Group *group = pending.back();
      auto waiting = llvm::find_if(
          group->before, [&](Group *g) { return !written.contains(g); });
      if (waiting != group->before.end())
        pending.push_back(*waiting);
      else if (written.insert(pending.pop_back_val()).second)
        KernelWriter(*group, buffers, sizes).write(builder);
    }
  }
  for (const FinalCopy &copy : buffers.getFinalCopies())
    writeCopy(builder, copy, sizes);
}

} // namespace pw::fusion
