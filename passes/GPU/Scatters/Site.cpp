#include "passes/GPU/Scatters/Site.h"

#include "dialects/kernel/Order.h"
#include "dialects/kernel/Scatters.h"
#include "dialects/kernel/Schedule.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Kernels.h"
#include "passes/Lowering/Partials.h"
#include "passes/Target/CostModel.h"
#include "passes/Target/ScatterCost.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

static Shape getShapeAround(Operation *op) {
  return cast<FusedOp>(op->getParentOp()).getSizes();
}

Type Table::getElementType() const { return getElementTypeOrSelf(buffer); }

Type Table::getTermType() const {
  auto types = llvm::map_range(
      scatters, [](ScatterOp scatter) { return scatter.getValue().getType(); });
  return *llvm::max_element(
      types, [](Type a, Type b) { return getByteWidth(a) < getByteWidth(b); });
}

Size Table::countTerms(Sizes &sizes) const {
  Size terms = sizes.constant(0);
  for (ScatterOp scatter : scatters)
    terms = sizes.add(
        terms, sizes.product(sizes.getBounds(
                   pick(getShapeAround(scatter), toAxes(scatter.getOver())))));
  return terms;
}

//===----------------------------------------------------------------------===//
// Keys
//===----------------------------------------------------------------------===//

namespace {

/// An offset is a sum of indices times strides.
struct OffsetTerm {
  Value index;
  Size stride;
};

void listTerms(Value offset, SmallVectorImpl<OffsetTerm> &terms, Sizes &sizes) {
  constexpr size_t maxTerms = 8;
  if (isZeroInteger(offset))
    return;
  if (auto sum = offset.getDefiningOp<arith::AddIOp>();
      sum && terms.size() < maxTerms &&
      llvm::any_of(sum->getOperands(), [](Value part) {
        return part.getDefiningOp<arith::MulIOp>() != nullptr;
      })) {
    listTerms(sum.getLhs(), terms, sizes);
    return listTerms(sum.getRhs(), terms, sizes);
  }
  if (auto product = offset.getDefiningOp<arith::MulIOp>()) {
    Value stride = product.getRhs();
    auto cast = stride.getDefiningOp<arith::IndexCastOp>();
    if (int64_t known = getConstantIntValue(stride).value_or(0); known > 0)
      return terms.push_back({product.getLhs(), sizes.constant(known)});
    if (cast && sizes.isInPrologue(cast.getIn()))
      return terms.push_back({product.getLhs(), cast.getIn()});
  }
  terms.push_back({offset, sizes.constant(1)});
}

} // namespace

Keying::Keying(ScatterOp scatter, Sizes &sizes) : scatter(scatter) {
  Linear position = scatter.getPosition();
  axes = toAxes(scatter.getOver()) |
         Variation(cast<FusedOp>(scatter->getParentOp())).of(scatter.getAt());
  row = getAxes(position) & ~axes;
  SmallVector<OffsetTerm> terms;
  listTerms(scatter.getAt(), terms, sizes);
  Shape strides = pick(position.strides, getAxes(position) & axes);
  for (const OffsetTerm &term : terms)
    strides.push_back(term.stride);
  const auto *least = llvm::find_if(strides, [&](Size divisor) {
    return llvm::all_of(strides, [&](Size stride) {
      return !sizes.divideExactly(stride, divisor).isNull();
    });
  });
  Size one = sizes.constant(1);
  granule =
      least == strides.end() || !sizes.isInPrologue(*least) ? one : *least;
  limit = sizes.max(
      sizes.ceilDivide(sizes.getBound(getAsOpFoldResult(scatter.getCount())),
                       sizes.max(granule, one)),
      one);
}

Value Keying::writeKey(Sizes &sizes) const {
  ScatterOp op = scatter;
  ScalarBuilder b(op);
  SmallVector<OffsetTerm> terms;
  listTerms(op.getAt(), terms, sizes);
  Value key = b.word(0);
  for (auto [index, stride] : terms)
    key = b.apply<arith::AddIOp>(
        b.apply<arith::MulIOp>(index,
                               b.word(sizes.divideExactly(stride, granule))),
        key);
  Linear batch = op.getPosition();
  batch.offset = sizes.constant(0);
  for (auto [axis, stride] : llvm::enumerate(batch.strides))
    stride = hasAxis(axes, axis) && !isZeroInteger(stride)
                 ? sizes.divideExactly(stride, granule)
                 : batch.offset;
  if (getAxes(batch))
    key = b.apply<arith::AddIOp>(key,
                                 createAccess<IndexOp>(b, b.getLoc(), batch));
  return key;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

Site::Site(FusedOp kernel, Sizes &sizes) : kernel(kernel), sizes(sizes) {}

Operation *Site::getAnchor() const {
  return isa<scf::IfOp>(kernel->getParentOp()) ? kernel->getParentOp() : kernel;
}

Value Site::getCondition() const {
  auto branch = dyn_cast<scf::IfOp>(getAnchor());
  return branch ? branch.getCondition() : nullptr;
}

FusedOp Site::add(OpBuilder builder, ArrayRef<Size> shape, StringRef job) {
  if (Value condition = getCondition())
    builder.setInsertionPoint(
        scf::IfOp::create(builder, kernel.getLoc(), condition, false)
            .thenYield());
  auto added = FusedOp::create(builder, kernel.getLoc(), shape);
  addNote(added, "separate because it " + job);
  return added;
}

FusedOp Site::addBefore(ArrayRef<Size> shape, StringRef job) {
  return add(OpBuilder(getAnchor()), shape, job);
}

FusedOp Site::addAfter(ArrayRef<Size> shape, StringRef job) {
  OpBuilder builder(getAnchor());
  builder.setInsertionPointAfter(getAnchor());
  return add(builder, shape, job);
}

Field Site::repeatBefore(Value value, Axes axes, StringRef job) {
  Shape shape = kernel.getSizes();
  FusedOp added = addBefore(shape, job);
  auto builder = OpBuilder::atBlockEnd(added.getBody());
  IRMapping mapping;
  for (Operation *op : listCone(kernel, value))
    builder.clone(*op, mapping);
  selectAxes(added, toList(axes), pick(shape, axes));
  return {added, mapping.lookupOrDefault(value), firstAxes(added.getRank())};
}

std::pair<Value, Linear> Site::keep(Value value, Axes axes) {
  for (Operation *user : value.getUsers())
    if (auto store = dyn_cast<StoreOp>(user);
        store && user->getParentOp() == kernel &&
        getAxes(store.getPosition()) == axes)
      return {store.getBuffer(), store.getPosition()};
  Shape shape = kernel.getSizes();
  Value buffer =
      addTemporary(value.getType(), sizes.product(pick(shape, axes)));
  Linear position = getPackedPosition(shape, axes, sizes);
  auto builder = OpBuilder::atBlockEnd(kernel.getBody());
  createAccess<StoreOp>(builder, value.getLoc(), position, value, buffer);
  return {buffer, position};
}

FusedOp Site::isolate(MutableArrayRef<ScatterOp> scatters, bool mayRunFirst) {
  SmallVector<Value> roots;
  Variation variation(kernel);
  Axes used = 0;
  for (ScatterOp scatter : scatters) {
    roots.append({scatter.getValue(), scatter.getAt()});
    used |= getDistinctAxes(scatter, variation);
  }
  auto isOtherEffect = [&](Operation &op) {
    return isa<StoreOp, ScatterOp>(op) &&
           !llvm::is_contained(scatters, dyn_cast<ScatterOp>(op));
  };
  if (used == firstAxes(kernel.getRank()) &&
      llvm::none_of(*kernel.getBody(), isOtherEffect) &&
      llvm::all_of(listCone(kernel, roots), canRepeat))
    return kernel;

  // What cannot be repeated goes through memory, and so does a costly term.
  auto isLost = [](Value value) { return !canRepeat(value.getDefiningOp()); };
  llvm::MapVector<Value, Axes> kept;
  for (ScatterOp scatter : scatters) {
    int64_t cost = 0;
    for (Operation *op : listCone(kernel, scatter.getValue(), isLost))
      cost += variation.of(op) == variation.of(scatter) ? getCost(op) : 0;
    if (CostModel(kernel).prefersStoring(static_cast<double>(cost) / 2, 1,
                                         Level::device))
      kept[scatter.getValue()] = variation.of(scatter);
  }
  SmallVector<Operation *> cone = listCone(kernel, roots, [&](Value value) {
    if (isLost(value))
      kept.try_emplace(value, variation.of(value));
    return kept.contains(value);
  });

  Shape shape = kernel.getSizes();
  StringRef job = "scatters by a method of its own";
  FusedOp added = mayRunFirst && kept.empty() ? addBefore(shape, job)
                                              : addAfter(shape, job);
  auto builder = OpBuilder::atBlockEnd(added.getBody());
  IRMapping mapping;
  for (auto [value, axes] : kept) {
    auto [buffer, position] = keep(value, axes);
    mapping.map(
        value, createAccess<LoadOp>(builder, value.getLoc(), position, buffer));
  }
  for (Operation *op : cone)
    builder.clone(*op, mapping);
  for (ScatterOp &scatter : scatters) {
    ScatterOp old = std::exchange(
        scatter, cast<ScatterOp>(builder.clone(*scatter, mapping)));
    old.erase();
  }
  eraseDeadOps(*kernel.getBody());
  selectAxes(added, toList(used), pick(shape, used));
  return added;
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

Linear Site::getOwnElement(Size offset) const {
  return {offset ? offset : sizes.constant(0), {sizes.constant(1)}};
}

/// Before all that was added, since any of those kernels may use it.
Value Site::addTemporary(Type element, Size count) {
  Value buffer = allocateFor(kernel, element, count, sizes);
  Operation *alloc = buffer.getDefiningOp();
  Block *block = alloc->getBlock();
  Operation *length = alloc->getOperand(0).getDefiningOp();
  if (length && length->getBlock() == block && !sizes.isInPrologue(count))
    alloc->moveAfter(length);
  else
    alloc->moveBefore(&*llvm::find_if_not(
        *block, [](Operation &op) { return Sizes::belongsToPrologue(&op); }));
  return buffer;
}

void Site::fill(Value buffer, TypedAttr value, Size count) {
  FusedOp &filler = fills[count];
  if (!filler)
    filler = addBefore(count, "clears a table for a scatter");
  auto b = ScalarBuilder::atEndOf(filler);
  createAccess<StoreOp>(b, b.getLoc(), getOwnElement(), b.constant(value),
                        buffer);
}

Value Site::addFilled(TypedAttr value, Size count) {
  Value buffer = addTemporary(value.getType(), count);
  fill(buffer, value, count);
  return buffer;
}

void Site::fillWithStart(const Table &table) {
  if (table.start)
    fill(table.buffer, table.start, table.count);
}

void Site::finish(const Table &table,
                  function_ref<Value(ScalarBuilder &, Value)> getNew) {
  FusedOp &finisher = finishes[table.count];
  // A thread asks for all of its words at once, and must have registers for
  // them.
  constexpr size_t maxSharedLoads = 20;
  auto countLoads = [&] { return llvm::range_size(finisher.getOps<LoadOp>()); };
  if (!finisher || countLoads() > maxSharedLoads ||
      llvm::any_of(finisher.getOps<StoreOp>(), [&](StoreOp store) {
        return store.getBuffer() == table.buffer;
      }))
    finisher =
        addAfter(table.count, "combines a scatter's totals with its table");
  auto b = ScalarBuilder::atEndOf(finisher);
  Value old = table.start ? b.constant(table.start)
                          : createAccess<LoadOp>(b, b.getLoc(), getOwnElement(),
                                                 table.buffer);
  createAccess<StoreOp>(b, b.getLoc(), getOwnElement(), getNew(b, old),
                        table.buffer);
  if (countLoads() > maxSharedLoads / 2)
    setSchedule(finisher, {.lanes = 1, .vectors = 1});
}

//===----------------------------------------------------------------------===//
// Scatters
//===----------------------------------------------------------------------===//

void Site::adviseAtomics(ScatterOp scatter, Size busy) {
  auto fused = cast<FusedOp>(scatter->getParentOp());
  if (!fused.getRank() || getLevelAround(fused) == Level::thread)
    return;
  Shape shape = fused.getSizes();
  int64_t width = isOneInteger(scatter.getPosition().strides.back())
                      ? getConstantIntValue(shape.back()).value_or(INT64_MAX)
                      : 1;
  // No atomic takes a vector, so neighbouring threads must have neighbouring
  // elements.
  if (width > 1 && isUnscheduled(fused))
    setSchedule(fused, {.lanes = 1});
  int64_t known = getConstantIntValue(busy).value_or(INT64_MAX);
  bool fits = ScatterCosts(fused).prefersWholeCache(known, getVolume(shape));
  // Whole sectors are cheap to update, and a few slots would catch few of them.
  constexpr int64_t minWideRow = 16, minTerms = 256;
  if ((fits || width < minWideRow) &&
      getVolume(pick(shape, toAxes(scatter.getOver()))).value_or(minTerms) >=
          minTerms)
    scatter->setAttr(busyAttrName,
                     Builder(fused).getI64IntegerAttr(fits ? known : 0));
}

void Site::scatterLike(ScalarBuilder &builder, ScatterOp like,
                       Combiner combiner, Value value, Value at, Value buffer,
                       Size count, Size busy) {
  auto [known, terms] = packLinear(like.getPosition());
  auto scatter =
      ScatterOp::create(builder, combiner, value, at, buffer,
                        sizes.value(count), like.getOver(), terms, known);
  if (busy)
    adviseAtomics(scatter, busy);
}

void scatterExclusively(ScalarBuilder &builder, Combiner combiner, Value value,
                        Value at, Value writes, Value buffer, Value count,
                        Axes over, const Linear &position) {
  auto [known, terms] = packLinear(position);
  ScatterOp::create(builder, combiner, value,
                    builder.select(writes, at, builder.word(nowhere)), buffer,
                    count, toList(over), terms, known)
      ->setAttr(exclusiveAttrName, builder.getUnitAttr());
}

} // namespace pw::gpu
