#include "passes/Fusion/Buffers.h"

#include "dialects/Elements.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw::fusion {

Type getStorageType(Type element) {
  if (element.isInteger(1))
    return IntegerType::get(element.getContext(), 8);
  if (isHalf(element))
    return IntegerType::get(element.getContext(), 16);
  return element;
}

Buffers::Buffers(func::FuncOp function, ValueRange arguments,
                 ValueRange results, Plan &plan, Sizes &sizes)
    : function(function), arguments(arguments), plan(plan), sizes(sizes),
      builder(function.front().getTerminator()) {
  SmallVector<BlockArgument> hosts(results.size());
  for (unsigned i = 0; i < arguments.size(); ++i)
    if (auto position =
            function.getArgAttrOfType<IntegerAttr>(i, kernel::inPlaceAttrName))
      hosts[position.getValue().getZExtValue()] = function.getArgument(i);

  for (auto [returned, own, host] : llvm::zip(
           function.front().getTerminator()->getOperands(), results, hosts)) {
    Value tensor = skipViews(returned);
    Value buffer = host ? arguments[host.getArgNumber()] : own;
    if (host && !orderInPlace(tensor, host)) {
      finalCopies.push_back(
          {allocate(tensor), buffer, sizes.product(getShape(tensor, sizes))});
      buffer = finalCopies.back().from;
    }
    store(tensor, whole(tensor, buffer));
  }
  for (const Group &group : plan.groups)
    for (const Step &step : group.steps)
      if (step.isLoad)
        provide(step.element);
  // Backwards, since a base may be a scatter itself.
  auto scatters = llvm::to_vector(function.getOps<kernel::ScatteredOp>());
  for (auto scatter : llvm::reverse(scatters)) {
    provide({scatter, {}, true});
    store(scatter.getBase(), Place(getTargets(scatter).front()));
  }
}

Place Buffers::whole(Value tensor, Value buffer) {
  return {buffer, getContiguousLayout(getShape(tensor, sizes), sizes)};
}

/// The roots that together write `tensor` at `place`.
void Buffers::listTargets(Value tensor, const Place &place, Targets &targets) {
  targets.emplace_back(tensor, place);
  auto concat = tensor.getDefiningOp<tensor::ConcatOp>();
  if (!concat)
    return;
  Size offset = place.layout.offset;
  for (Value part : concat.getInputs()) {
    Shape shape = getShape(part, sizes), strides;
    for (auto [size, stride] : llvm::zip(shape, place.layout.strides))
      if (!isOneInteger(size))
        strides.push_back(stride);
    Value root = skipUnitViews(part, sizes);
    Place inner{place.buffer, {offset, {}}, false};
    auto *next = strides.begin();
    for (Size size : getShape(root, sizes))
      inner.layout.strides.push_back(isOneInteger(size) ? sizes.constant(0)
                                                        : *next++);
    listTargets(root, inner, targets);
    offset = sizes.add(offset,
                       sizes.multiply(shape[concat.getDim()],
                                      place.layout.strides[concat.getDim()]));
  }
}

void Buffers::store(Value tensor, const Place &place) {
  Targets targets;
  listTargets(tensor, place, targets);
  for (auto &[root, target] : targets)
    places[root].push_back(target);
}

Value Buffers::allocate(Value tensor) {
  return kernel::allocate(builder, tensor.getLoc(),
                          getStorageType(getElementTypeOrSelf(tensor)),
                          sizes.value(sizes.product(getShape(tensor, sizes))));
}

Value Buffers::embedConstant(arith::ConstantOp constant) {
  auto data = cast<DenseElementsAttr>(constant.getValue());
  Type storage = getStorageType(data.getElementType());
  data = data.getElementType().isInteger(1)
             ? data.mapValues(storage,
                              [](const APInt &bit) { return bit.zext(8); })
             : data.bitcast(storage);
  data = data.reshape(RankedTensorType::get(data.getNumElements(), storage));
  auto type = MemRefType::get(data.getNumElements(), storage);
  std::string name =
      (function.getName() + ".constant" + Twine(constants.size())).str();
  OpBuilder outside(function);
  memref::GlobalOp::create(outside, constant.getLoc(), name,
                           outside.getStringAttr("private"), type, data, true,
                           outside.getI64IntegerAttr(64));
  return memref::GetGlobalOp::create(builder, constant.getLoc(), type, name);
}

void Buffers::provide(const Element &element) {
  Value tensor = element.tensor;
  if (isa<BlockArgument>(tensor) || constants.contains(tensor))
    return;
  if (auto constant = tensor.getDefiningOp<arith::ConstantOp>()) {
    Value buffer = embedConstant(constant);
    constants[tensor] = buffer;
    return;
  }
  auto serves = [&](const Place &place) {
    return place.isContiguous || !element.isFlat;
  };
  if (llvm::none_of(getTargets(tensor), serves))
    store(tensor, whole(tensor, allocate(tensor)));
}

ArrayRef<Place> Buffers::getTargets(Value root) const {
  auto found = places.find(root);
  return found == places.end() ? ArrayRef<Place>() : found->second;
}

std::pair<Value, Linear> Buffers::find(const Element &element, unsigned rank) {
  Value tensor = element.tensor, buffer = constants.lookup(tensor);
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    buffer = arguments[argument.getArgNumber()];
  if (element.isFlat) {
    if (!buffer)
      buffer = llvm::find_if(getTargets(tensor), [](auto &p) {
                 return p.isContiguous;
               })->buffer;
    return {buffer, element.point.front()};
  }
  Place place = buffer ? whole(tensor, buffer) : getTargets(tensor).front();
  return {place.buffer, locate(element.point, place.layout, rank, sizes)};
}

/// The one place that decides whether a result may overwrite its argument
/// directly; if not, it waits in a temporary. Every other kernel that reads the
/// argument must be able to run first. A kernel may do both where each of its
/// points reads only elements that the same point writes, or each row those of
/// the same row. `Order::mustRunLast` then tells every schedule what follows.
bool Buffers::orderInPlace(Value result, BlockArgument argument) {
  Targets targets;
  listTargets(result, whole(result, nullptr), targets);
  llvm::MapVector<Group *, SmallVector<Linear>> writes;
  for (auto &[tensor, place] : targets) {
    Group *home = plan.homes.lookup(tensor);
    if (!home)
      continue;
    const Root &root = *llvm::find_if(
        home->roots, [&](auto &r) { return r.tensor == tensor; });
    writes[home].push_back(
        locate(root.point, place.layout, home->getRank(), sizes));
  }

  auto isOwnElement = [&](Group &group, const Element &element) {
    // Other threads may still read what a smaller result would overwrite.
    auto belongsToOneThread = [&](const Linear &position) {
      Axes lacking =
          kernel::firstAxes(group.getRank()) & ~kernel::getAxes(position);
      return !lacking || lacking == group.rowAxes;
    };
    unsigned rank = element.point.empty()
                        ? group.getRank()
                        : element.point.front().strides.size();
    return llvm::all_of(writes[&group], belongsToOneThread) &&
           llvm::is_contained(writes[&group], find(element, rank).second);
  };
  for (Group &reader : plan.groups) {
    for (const Step &step : reader.steps) {
      if (!step.isLoad || step.element.tensor != argument)
        continue;
      for (Group *writer : llvm::make_first_range(writes)) {
        if (writer == &reader ? !isOwnElement(reader, step.element)
                              : writer->findLater().contains(&reader))
          return false;
        if (writer != &reader)
          writer->runAfter(&reader);
      }
    }
  }
  return true;
}

} // namespace pw::fusion
