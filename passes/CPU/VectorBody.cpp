#include "passes/CPU/VectorBody.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "pw/abi.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {

Value convertFloat(ImplicitLocOpBuilder &builder, Value value, Type element) {
  auto vector = dyn_cast<VectorType>(value.getType());
  Type type = vector ? vector.clone(element) : element;
  if (type == value.getType())
    return value;
  if (getByteWidth(type) > getByteWidth(value.getType()))
    return builder.createOrFold<arith::ExtFOp>(type, value);
  return builder.createOrFold<arith::TruncFOp>(type, value);
}

VectorBody::VectorBody(FusedOp fused, int64_t lanes)
    : variation(fused), lanes(lanes),
      lastAxis(static_cast<int64_t>(fused.getRank()) - 1), fused(fused) {
  fused.walk([&](LoadOp load) { loadedBuffers.insert(load.getBuffer()); });
  scopes.emplace_back(fused.getLoc(), OpBuilder(fused));
  fused.walk([&](Block *block) {
    findNeighbours(*block);
    for (Interleaving &found : findInterleavings(*block, lanes)) {
      const Interleaving &group = interleavings.emplace_back(std::move(found));
      for (AccessOpInterface member : group.members)
        if (member)
          interleavingOf[member] = &group;
    }
  });
}

/// Opens a scope for a loop. The enclosing scope goes on inserting ops before
/// that loop, because that is where hoisted ops belong.
void VectorBody::enter(Operation *op) {
  Scope &outer = current();
  outer.builder.setInsertionPoint(op);
  Block &body = op->getRegion(0).front();
  Scope &inner =
      scopes.emplace_back(op->getLoc(), OpBuilder::atBlockEnd(&body));
  if (body.mightHaveTerminator())
    body.getTerminator()->erase();
  inner.bound = outer.bound;
}

void VectorBody::leave() {
  Operation *op = current().builder.getInsertionBlock()->getParentOp();
  scopes.pop_back();
  current().builder.setInsertionPointAfter(op);
}

bool VectorBody::isVector(Operation *op) const {
  return lastAxis >= 0 && hasAxis(variation.of(op), lastAxis);
}

/// A value from outside the kernel counts as being of the outermost scope.
size_t VectorBody::findScope(Value value) const {
  size_t depth = scopes.size() - 1;
  while (depth && !scopes[depth].values.contains(value))
    --depth;
  return depth;
}

Value VectorBody::getScalar(Value value) const {
  Pack pack = scopes[findScope(value)].values.lookup(value);
  return pack.empty() ? value : pack.front();
}

Value VectorBody::splat(TypedAttr scalar) {
  return arith::ConstantOp::create(
      scopes.front().builder,
      DenseElementsAttr::get(VectorType::get(lanes, scalar.getType()), scalar));
}

Value VectorBody::getConstant(int64_t value) {
  Sizes &sizes = scopes.front().sizes;
  return sizes.value(sizes.constant(value));
}

Value VectorBody::createSlot(Type element, int64_t count) {
  ImplicitLocOpBuilder &builder = scopes.front().builder;
  return memref::AllocaOp::create(builder, MemRefType::get(count, element),
                                  builder.getI64IntegerAttr(PW_ALIGNMENT));
}

Value VectorBody::spill(ArrayRef<Value> vectors) {
  Value slot = createSlot(getElementTypeOrSelf(vectors.front()),
                          static_cast<int64_t>(vectors.size()) * lanes);
  for (auto [number, vector] : llvm::enumerate(vectors))
    vector::StoreOp::create(current().builder, vector, slot,
                            getConstant(static_cast<int64_t>(number) * lanes));
  return slot;
}

Pack VectorBody::getVectors(Value value, TypedAttr identity) {
  Scope &scope = scopes[findScope(value)];
  Pack pack = scope.values.lookup(value);
  if (pack.empty() || !isa<VectorType>(pack.front().getType())) {
    Value &vector = scope.splats[value];
    if (!vector)
      vector = scope.builder.createOrFold<vector::BroadcastOp>(
          VectorType::get(lanes, value.getType()), getScalar(value));
    pack.assign(loop.copies, vector);
  }
  if (identity && loop.active)
    pack[0] = arith::SelectOp::create(current().builder, getLanes().getMask(),
                                      pack[0], splat(identity));
  return pack;
}

/// Each scope adds its own axis's term and remembers the sum, so accesses with
/// equal strides share their arithmetic, and the inner loop adds only once.
Size VectorBody::locateIn(size_t depth, const Linear &position) {
  Size index = position.offset;
  for (Scope &scope : llvm::make_range(
           scopes.begin(), scopes.begin() + static_cast<int64_t>(depth) + 1))
    if (scope.position && position.variesAlong(scope.axis))
      index = scope.sizes.add(
          scope.sizes.multiply(scope.position, position.strides[scope.axis]),
          index);
  return index;
}

Size VectorBody::locate(AccessOpInterface access) {
  return locateIn(scopes.size() - 1, access.getPosition());
}

Value VectorBody::getIndex(AccessOpInterface access, int64_t copy) {
  Sizes &sizes = current().sizes;
  Size distance = sizes.multiply(access.getPosition().strides.back(),
                                 sizes.constant(copy * lanes));
  return sizes.value(sizes.add(locate(access), distance));
}

bool VectorBody::canStream(StoreOp store) const {
  return isVector(store) && !loadedBuffers.contains(store.getBuffer()) &&
         lanes * getByteWidth(store.getValue().getType()) >= 16 &&
         (isOneInteger(store.getPosition().strides.back()) ||
          interleavingOf.contains(store));
}

bool VectorBody::leadsStores(StoreOp store) const {
  const Interleaving *group = interleavingOf.lookup(store);
  return !group || group->members.front() == store;
}

void VectorBody::write(Operation *op) {
  // An earlier loop may have hoisted it, or a neighbour loaded it.
  if (op->getNumResults() &&
      scopes[findScope(op->getResult(0))].values.contains(op->getResult(0)))
    return;
  if (!isVector(op))
    return writeScalar(op);
  current().builder.setLoc(op->getLoc());
  TypeSwitch<Operation *>(op)
      .Case([&](LoadOp load) { writeLoad(load); })
      .Case([&](StoreOp store) { writeStore(store); })
      .Case([&](IndexOp index) { writeIndex(index); })
      .Case([&](AccumulateOp accumulate) { writeAccumulate(accumulate); })
      .Case([&](GuardOp guard) { writeGuard(guard); })
      .Case([&](GatherOp gather) { writeGather(gather); })
      .Case([&](ScatterOp scatter) { writeScatter(scatter); })
      .Case([&](RunningOp running) { writeRunning(running); })
      .Default([&](Operation *) { writeElementwise(op); });
}

void VectorBody::writeScalar(Operation *op) {
  // An effect stays where it is, in order with the others. A value goes as far
  // out as its operands and axes allow.
  size_t depth = op->getNumResults() ? 0 : scopes.size() - 1;
  for (Value operand : op->getOperands())
    depth = std::max(depth, findScope(operand));
  while (variation.of(op) & ~scopes[depth].bound)
    ++depth;
  Scope &scope = scopes[depth];
  ImplicitLocOpBuilder &builder = scope.builder;
  builder.setLoc(op->getLoc());
  auto access = dyn_cast<AccessOpInterface>(op);
  Value index = access
                    ? scope.sizes.value(locateIn(depth, access.getPosition()))
                    : nullptr;
  Operation *result =
      TypeSwitch<Operation *, Operation *>(op)
          .Case([&](LoadOp load) {
            return memref::LoadOp::create(builder, load.getBuffer(), index);
          })
          .Case([&](StoreOp store) {
            return memref::StoreOp::create(builder, getScalar(store.getValue()),
                                           store.getBuffer(), index);
          })
          .Case([&](GatherOp gather) {
            return memref::LoadOp::create(
                builder, gather.getBuffer(),
                shift(builder, index, getScalar(gather.getAt())));
          })
          .Case([&](ScatterOp scatter) {
            scatterOne(scatter,
                       shift(builder, index, getScalar(scatter.getAt())),
                       getScalar(scatter.getValue()));
            return op;
          })
          .Case([&](IndexOp) {
            return arith::IndexCastOp::create(builder, builder.getI64Type(),
                                              index);
          })
          .Case([&](AccumulateOp sum) {
            accumulate(sum, getScalar(sum.getValue()));
            return op;
          })
          .Default([&](Operation *) {
            Operation *copy = builder.clone(*op);
            for (OpOperand &use : copy->getOpOperands())
              use.set(getScalar(use.get()));
            return copy;
          });
  for (auto [old, value] : llvm::zip(op->getResults(), result->getResults()))
    scope.values[old] = {value};
}

void VectorBody::writeElementwise(Operation *op) {
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value v) { return getVectors(v); });
  for (int64_t copy = 0; copy < loop.copies; ++copy) {
    Operation *vector = current().builder.clone(*op);
    for (auto [use, pack] : llvm::zip(vector->getOpOperands(), operands))
      use.set(pack[copy]);
    for (auto [old, result] :
         llvm::zip(op->getResults(), vector->getResults())) {
      result.setType(VectorType::get(lanes, old.getType()));
      current().values[old].push_back(result);
    }
  }
}

/// Of a group of loads whose elements are interleaved in memory, the first
/// reads for all.
void VectorBody::writeLoad(LoadOp load) {
  const Interleaving *group = interleavingOf.lookup(load);
  prefetchTile(load);
  for (int64_t copy = 0; copy < loop.copies; ++copy) {
    if (!group) {
      Value vector = getLanes().load(load.getBuffer(), getIndex(load, copy),
                                     load.getPosition().strides.back());
      current().values[load].push_back(vector);
      continue;
    }
    auto stride = static_cast<int64_t>(group->members.size()), used = stride;
    while (!group->members[used - 1])
      --used;
    Value index = getIndex(group->members.front(), copy);
    SmallVector<Value> fields =
        group->isBlock
            ? getLanes().loadTransposed(load.getBuffer(), index,
                                        load.getPosition().strides.back())
            : getLanes().loadInterleaved(load.getBuffer(), index, stride, used);
    for (auto [member, field] : llvm::zip(group->members, fields))
      if (member)
        current().values[member->getResult(0)].push_back(field);
  }
}

/// Of a group of stores whose elements are interleaved in memory, the last
/// writes for all, since only then do all their values exist.
void VectorBody::writeStore(StoreOp store) {
  SmallVector<AccessOpInterface> members{store};
  if (const Interleaving *group = interleavingOf.lookup(store))
    members = group->members;
  if (llvm::any_of(members, [&](Operation *other) {
        return store->isBeforeInBlock(other);
      }))
    return;
  if (!loop.streaming || !canStream(store))
    prefetchTile(store);
  Sizes &sizes = current().sizes;
  auto count = static_cast<int64_t>(members.size());
  Size stride =
      count == 1 ? store.getPosition().strides.back() : sizes.constant(1);
  for (int64_t copy = 0; copy < loop.copies; ++copy) {
    auto fields = llvm::map_to_vector(members, [&](Operation *member) {
      return getVectors(cast<StoreOp>(member).getValue())[copy];
    });
    int64_t part = 0;
    for (Value vector : getLanes().interleave(fields)) {
      Value index = sizes.value(sizes.add(getIndex(members.front(), copy),
                                          sizes.constant(part * lanes)));
      Lanes written = getLanes().getPart(part++, count, count);
      if (loop.streaming && canStream(store))
        pendingStores.push_back({vector, store.getBuffer(), index, written});
      else
        written.store(vector, store.getBuffer(), index, stride);
    }
  }
}

/// One branch chooses between non-temporal and plain stores for all stores of a
/// step of the vector loop.
void VectorBody::flushStores() {
  if (pendingStores.empty())
    return;
  ImplicitLocOpBuilder &builder = current().builder;
  auto branch = scf::IfOp::create(builder, loop.streaming, true);
  OpBuilder::InsertionGuard guard(builder);
  for (PendingStore &store : pendingStores) {
    builder.setInsertionPoint(branch.thenYield());
    store.lanes.stream(store.value, store.buffer, store.index);
    builder.setInsertionPoint(branch.elseYield());
    store.lanes.store(store.value, store.buffer, store.index,
                      builder.getIndexAttr(1));
  }
  pendingStores.clear();
}

void VectorBody::writeIndex(IndexOp index) {
  ImplicitLocOpBuilder &builder = current().builder;
  Value steps = getLanes().getSteps(index.getPosition().strides.back());
  for (int64_t copy = 0; copy < loop.copies; ++copy) {
    Value first = arith::IndexCastOp::create(builder, builder.getI64Type(),
                                             getIndex(index, copy));
    current().values[index].push_back(arith::AddIOp::create(
        builder, vector::BroadcastOp::create(builder, steps.getType(), first),
        steps));
  }
}

/// Sums along the last axis are kept in registers by the loop's writer. What
/// comes here is a column's sum, or one in a sweep across the lanes.
void VectorBody::writeAccumulate(AccumulateOp op) {
  ImplicitLocOpBuilder &builder = current().builder;
  Size stride = op.getPosition().strides.back();
  if (isZeroInteger(stride)) {
    for (Value vector :
         getVectors(op.getValue(),
                    getIdentity(op.getCombiner(), op.getValue().getType())))
      accumulate(op, reduceLanes(builder, op.getCombiner(), vector));
    return;
  }
  int64_t copy = 0;
  for (Value vector : getVectors(op.getValue())) {
    Value index = getIndex(op, copy++),
          total = getLanes().load(op.getBuffer(), index, stride);
    total = combine(builder, op.getLoc(), op.getCombiner(), total,
                    convertFloat(builder, vector, getElementTypeOrSelf(total)));
    getLanes().store(total, op.getBuffer(), index, stride);
  }
}

void VectorBody::accumulate(AccumulateOp op, Value scalar) {
  ImplicitLocOpBuilder &builder = current().builder;
  Value index = current().sizes.value(locate(op));
  Value total = memref::LoadOp::create(builder, op.getBuffer(), index);
  total = combine(builder, op.getLoc(), op.getCombiner(), total,
                  convertFloat(builder, scalar, total.getType()));
  memref::StoreOp::create(builder, total, op.getBuffer(), index);
}

} // namespace pw::cpu
