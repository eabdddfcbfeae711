#include "passes/Fusion/KernelWriter.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Fusion/Indexing.h"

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
      if (!step.isLoad && !isa<kernel::ScatteredOp>(getOp(step)))
        order.push_back(number);
    llvm::stable_sort(order, [&](unsigned a, unsigned b) {
      return getOp(group.steps[a])->isBeforeInBlock(getOp(group.steps[b]));
    });
    for (unsigned number : order)
      values[number] = compute(group.steps[number]);
    // A kernel's loads precede its stores.
    for (const Root &root : group.roots) {
      auto op = root.tensor.getDefiningOp<kernel::ScatteredOp>();
      if (!op)
        get(root.step);
      else if (isWindowUpdate(op))
        values[root.step] = combineWithWindow(op, root);
      else
        llvm::for_each(group.steps[root.step].inputs,
                       [&](unsigned input) { get(input); });
    }
    for (const Root &root : group.roots) {
      builder.setLoc(root.tensor.getLoc());
      values[root.step] ? store(root) : scatter(root);
    }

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
    return value = fromStorage(createAccess<kernel::LoadOp>(
                                   builder, builder.getLoc(), position, buffer),
                               getElementTypeOrSelf(element.tensor));
  }

  Value fromStorage(Value value, Type type) {
    if (type.isInteger(1))
      return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, value,
                                   arith::ConstantIntOp::create(builder, 0, 8));
    return type == value.getType()
               ? value
               : arith::BitcastOp::create(builder, type, value);
  }

  Value toStorage(Value value) {
    Type storage = getStorageType(value.getType());
    if (value.getType().isInteger(1))
      return arith::ExtUIOp::create(builder, storage, value);
    return storage == value.getType()
               ? value
               : builder.createOrFold<arith::BitcastOp>(storage, value);
  }

  /// Σ indices·strides, as an i64.
  Value weigh(ValueRange indices, ArrayRef<Size> strides) {
    auto asInteger = [&](Value value) {
      return value.getType().isIndex()
                 ? builder.createOrFold<arith::IndexCastOp>(
                       builder.getI64Type(), value)
                 : value;
    };
    Value sum = arith::ConstantIntOp::create(builder, 0, 64);
    for (auto [index, stride] : llvm::zip_equal(indices, strides)) {
      Value term = asInteger(index);
      Value step = asInteger(sizes.value(stride));
      // A product with 0 would fold, and take the check of the index with it.
      term = isZeroInteger(step)
                 ? builder.createOrFold<arith::MinSIOp>(term, step)
                 : builder.createOrFold<arith::MulIOp>(term, step);
      sum = builder.createOrFold<arith::AddIOp>(term, sum);
    }
    return sum;
  }

  Value gather(tensor::ExtractOp extract, const Step &step,
               const IRMapping &mapping) {
    unsigned rank = group.getRank();
    auto indices = llvm::map_to_vector(
        Lookup(extract, step.element.point, rank, sizes).data,
        [&](Value index) {
          auto cast = index.getDefiningOp<arith::IndexCastOp>();
          return mapping.lookupOrDefault(
              cast && cast.getIn().getType().isInteger(64) ? cast.getIn()
                                                           : index);
        });
    auto [buffer, position] = buffers.find(
        group.steps[step.inputs.back()].element, rank + indices.size());
    Value at = weigh(indices, ArrayRef(position.strides).drop_front(rank));
    position.strides.truncate(rank);
    return fromStorage(createAccess<kernel::GatherOp>(
                           builder, builder.getLoc(), position,
                           getElementTypeOrSelf(buffer), at, buffer),
                       extract.getType());
  }

  Value combineWithWindow(kernel::ScatteredOp op, const Root &root) {
    if (op.getCombiner() == kernel::Combiner::set)
      return get(group.steps[root.step].inputs.front());
    const Place &place = buffers.getTargets(op).front();
    Value old = createAccess<kernel::LoadOp>(
        builder, op.getLoc(),
        locate(root.point, place.layout, group.getRank(), sizes), place.buffer);
    return kernel::combine(builder, op.getLoc(), op.getCombiner(), old,
                           get(group.steps[root.step].inputs.front()));
  }

  void scatter(const Root &root) {
    auto op = root.tensor.getDefiningOp<kernel::ScatteredOp>();
    const Step &step = group.steps[root.step];
    const Place &place = buffers.getTargets(op).front();
    Shape strides;
    for (auto [dim, stride] : llvm::zip(op.getDims(), place.layout.strides))
      if (dim < 0)
        strides.push_back(stride);
    Value at =
        weigh(llvm::map_to_vector(llvm::drop_begin(step.inputs),
                                  [&](unsigned input) { return get(input); }),
              strides);
    auto [known, terms] = kernel::packLinear(
        locate(root.point, place.layout, group.getRank(), sizes));
    kernel::ScatterOp::create(
        builder, op.getCombiner(), toStorage(get(step.inputs.front())), at,
        place.buffer, sizes.value(sizes.product(getShape(op, sizes))),
        kernel::toList(step.over), terms, known);
  }

  void store(const Root &root) {
    Value value = toStorage(get(root.step));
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
    if (auto scan = dyn_cast<kernel::ScannedOp>(getOp(step))) {
      Value term = get(step.inputs.front()),
            factor = scan.getFactors() ? get(step.inputs.back()) : nullptr;
      if (!step.over)
        return term;
      return kernel::RunningOp::create(builder, term.getType(),
                                       scan.getCombiner(), term, factor,
                                       kernel::toList(step.over).front());
    }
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
         llvm::zip(op.getRegionInputArgs(), step.inputs))
      mapping.map(argument, get(input));
    for (Operation &inner : op.getBody()->without_terminator()) {
      if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
        Value position = createAccess<kernel::IndexOp>(
            builder, inner.getLoc(), step.element.point[index.getDim()]);
        mapping.map(index.getResult(),
                    arith::IndexCastOp::create(builder, builder.getIndexType(),
                                               position));
      } else if (auto extract = dyn_cast<tensor::ExtractOp>(inner)) {
        mapping.map(extract.getResult(), gather(extract, step, mapping));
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
          RankedTensorType::get(ShapedType::kDynamic,
                                getElementTypeOrSelf(buffer)),
          buffer, along);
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
