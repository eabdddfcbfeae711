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

Value fromStorage(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (type.isInteger(1))
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, value,
                                 arith::ConstantIntOp::create(builder, 0, 8));
  return type == value.getType()
             ? value
             : arith::BitcastOp::create(builder, type, value);
}

Operation *findNextLoop(Block::iterator from) {
  while (!isa<kernel::LoopOp>(*from) &&
         !from->hasTrait<OpTrait::IsTerminator>())
    ++from;
  return &*from;
}

Buffers::Buffers(func::FuncOp function, ValueRange arguments,
                 ValueRange results, const Updates &updates, Plan &plan,
                 const CostModel &costs, Sizes &sizes)
    : function(function), arguments(arguments), updates(updates), plan(plan),
      costs(costs), sizes(sizes) {
  SmallVector<BlockArgument> hosts(results.size());
  for (unsigned i = 0; i < arguments.size(); ++i)
    if (auto position =
            function.getArgAttrOfType<IntegerAttr>(i, kernel::inPlaceAttrName))
      hosts[position.getValue().getZExtValue()] = function.getArgument(i);

  for (auto [returned, own, host] : llvm::zip(
           function.front().getTerminator()->getOpOperands(), results, hosts)) {
    Value tensor = skipViews(returned.get());
    if (updates.isLinked(returned))
      store(tensor, whole(tensor, arguments[host.getArgNumber()]));
    else if (host)
      overwrite(tensor, host, arguments[host.getArgNumber()]);
    else
      store(tensor, whole(tensor, own));
  }
  placeUpdates(function.front());
  for (const Group &group : plan.groups)
    for (const Node &node : group.nodes)
      if (node.isLoad)
        provide(node.element);
  for (auto read : kernel::listOps<tensor::ExtractOp>(function))
    provide({read.getTensor(), {}, true});
}

void Buffers::overwrite(Value tensor, Value old, Value buffer) {
  if (!orderInPlace(tensor, old)) {
    finalCopies.push_back({old.getParentBlock(), allocate(tensor), buffer,
                           sizes.product(getShape(tensor, sizes))});
    buffer = finalCopies.back().from;
  }
  store(tensor, whole(tensor, buffer));
}

/// Backwards, since a base may be an update itself.
void Buffers::placeUpdates(Block &block) {
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    for (Value result : op->getResults()) {
      if (OpOperand *base = updates.getBase(result)) {
        provide({result, {}, true});
        store(base->get(), Place(getTargets(result).front()));
      }
    }
    if (auto loop = dyn_cast<kernel::LoopOp>(op)) {
      placeCarries(loop);
      placeUpdates(*loop.getBody());
    }
  }
}

void Buffers::placeCarries(kernel::LoopOp loop) {
  DenseMap<Value, unsigned> followers;
  for (OpOperand &next : loop.getNext())
    followers[next.get()] = next.getOperandNumber();
  for (auto [slot, current, next, last] :
       llvm::enumerate(loop.getCurrent(), loop.getNext(), loop.getLast())) {
    if (updates.getBase(last)) {
      Place place = getTargets(last).front();
      store(current, place);
      if (updates.getBase(next.get()))
        store(next.get(), place);
      else if (next.get() != current)
        overwrite(skipViews(next.get()), current, place.buffer);
    } else if (!isa<BlockArgument>(next.get())) {
      SmallVector<unsigned> ring{static_cast<unsigned>(slot)};
      while (followers.contains(loop.getCurrent()[ring.back()]))
        ring.push_back(followers.at(loop.getCurrent()[ring.back()]));
      placeRing(loop, ring);
    }
  }
  if (loop.getGuarded())
    loop.getFlagMutable().assign(
        getTargets(loop.getLast().front()).front().buffer);
}

/// Each of `slots` after the first takes over the value of the one before. They
/// move on by one place at each step, so nothing is copied. The new value goes
/// over the oldest if it can, and else into a spare place.
void Buffers::placeRing(kernel::LoopOp loop, ArrayRef<unsigned> slots) {
  Value newest = skipViews(loop.getNext()[slots.front()].get());
  int64_t places = std::ssize(slots) +
                   !orderInPlace(newest, loop.getCurrent()[slots.back()]);
  Size stride = sizes.product(getShape(newest, sizes));
  // Each place starts on a cache line.
  if (places > 1)
    stride = sizes.roundUp(stride, costs.getLineElements());
  Value buffer = allocate(newest, loop->getBlock(),
                          sizes.multiply(stride, sizes.constant(places)));
  auto storeAt = [&](Value tensor, Size step, int64_t age) {
    Place place = whole(tensor, buffer);
    Size count = sizes.constant(places);
    if (places > 1)
      place.layout.offset = sizes.multiply(
          sizes.modulo(sizes.add(step, sizes.constant((places - age) % places)),
                       count),
          stride);
    store(tensor, place);
  };
  storeAt(newest, loop.getStep(), -1);
  for (auto [number, slot] : llvm::enumerate(slots)) {
    auto age = static_cast<int64_t>(number);
    storeAt(loop.getCarries()[slot], sizes.constant(0), age);
    storeAt(loop.getCurrent()[slot], loop.getStep(), age);
    storeAt(loop.getLast()[slot],
            loop.getGuarded() ? loop.getTaken() : loop.getSteps(), age);
  }
}

Place Buffers::whole(Value tensor, Value buffer) {
  return {buffer, getContiguousLayout(getShape(tensor, sizes), sizes)};
}

/// The roots that together write `tensor` at `place`.
void Buffers::listTargets(Value tensor, const Place &place, Targets &targets) {
  targets.emplace_back(tensor, place);
  auto getLength = [&](Value part, int64_t dim) {
    return sizes.multiply(getShape(part, sizes)[dim],
                          place.layout.strides[dim]);
  };
  Size offset = place.layout.offset;
  if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
    for (Value part : concat.getInputs()) {
      listPart(part, place, offset, targets);
      offset = sizes.add(
          offset, getLength(part, static_cast<int64_t>(concat.getDim())));
    }
  } else if (auto loop = tensor.getDefiningOp<kernel::LoopOp>()) {
    Size position = loop.getStep();
    if (loop.getReverse())
      position = sizes.subtract(
          sizes.subtract(loop.getSteps(), sizes.constant(1)), position);
    for (auto [stack, slab, dim] :
         llvm::zip(loop.getStacks(), loop.getSlabs(), loop.getDims()))
      if (stack == tensor)
        listPart(slab.get(), place,
                 sizes.add(offset, sizes.multiply(position,
                                                  getLength(slab.get(), dim))),
                 targets);
  }
}

void Buffers::listPart(Value part, const Place &place, Size offset,
                       Targets &targets) {
  Shape strides;
  for (auto [size, stride] :
       llvm::zip(getShape(part, sizes), place.layout.strides))
    if (!isOneInteger(size))
      strides.push_back(stride);
  Value root = skipUnitViews(part, sizes);
  Place inner{place.buffer, {offset, {}}, false};
  auto *next = strides.begin();
  // An axis of size 1 may have parts of `?` size. With a stride of 0, an empty
  // one would pass for a broadcast, and be written.
  for (Size size : getShape(root, sizes))
    inner.layout.strides.push_back(isOneInteger(size) ? sizes.constant(1)
                                                      : *next++);
  listTargets(root, inner, targets);
}

void Buffers::store(Value tensor, const Place &place) {
  Targets targets;
  listTargets(tensor, place, targets);
  for (auto &[root, target] : targets)
    places[root].push_back(target);
}

Operation *Buffers::getStart(Block *block) {
  Operation *&start = starts[block];
  return start ? start : start = findNextLoop(block->begin());
}

Value Buffers::allocate(Value tensor, Block *block, Size count) {
  Value length = sizes.value(count);
  OpBuilder builder(getStart(block));
  return kernel::allocate(builder, tensor.getLoc(),
                          getStorageType(getElementTypeOrSelf(tensor)), length);
}

Value Buffers::allocate(Value tensor) {
  return allocate(tensor, tensor.getParentBlock(),
                  sizes.product(getShape(tensor, sizes)));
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
  OpBuilder builder(getStart(&function.front()));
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
  if (auto argument = dyn_cast<BlockArgument>(tensor);
      argument && argument.getOwner() == &function.front())
    buffer = arguments[argument.getArgNumber()];
  if (buffer)
    return {buffer, getPosition(element, rank, sizes)};
  const Place &place = *llvm::find_if(getTargets(tensor), [&](const Place &p) {
    return p.isContiguous || !element.isFlat;
  });
  Linear layout = element.isFlat
                      ? Linear{place.layout.offset, {sizes.constant(1)}}
                      : place.layout;
  return {place.buffer, locate(element.point, layout, rank, sizes)};
}

/// The one place that decides whether a result may overwrite its argument
/// directly; if not, it waits in a temporary. Every other kernel that reads the
/// argument must be able to run first. A kernel may do both where each of its
/// points reads only elements that the same point writes, or each row those of
/// the same row. `Order::mustRunLast` then tells every schedule what follows.
bool Buffers::orderInPlace(Value result, Value argument) {
  Block *block = argument.getParentBlock();
  Targets targets;
  listTargets(result, whole(result, nullptr), targets);
  llvm::MapVector<Group *, SmallVector<Linear>> writes;
  for (auto &[tensor, place] : targets) {
    Group *home = plan.homes.lookup(tensor);
    if (!home || home->block != block)
      continue;
    if (home->loop) {
      writes.try_emplace(home);
      continue;
    }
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
           llvm::is_contained(writes[&group],
                              getPosition(element, rank, sizes));
  };
  for (Group &kernel : plan.groups) {
    for (const Node &node : kernel.nodes) {
      if (!node.isLoad || node.element.tensor != argument)
        continue;
      Group *reader = kernel.liftTo(block);
      for (Group *writer : llvm::make_first_range(writes)) {
        if (writer == reader
                ? reader->loop || !isOwnElement(kernel, node.element)
                : writer->findLater().contains(reader))
          return false;
        if (writer != reader)
          writer->runAfter(reader);
      }
    }
  }
  return true;
}

} // namespace pw::fusion
