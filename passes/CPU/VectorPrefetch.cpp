// Software prefetching, for two cases that the hardware misses. A processor
// cannot predict where an index points, and it runs too few instructions ahead
// to overlap many cache misses. So a loop that indexes a large table also
// computes the offset of a later point, and prefetches from there. The other
// case is the short rows of a product's tile inside a wider matrix.

#include "passes/CPU/VectorBody.h"

#include "dialects/kernel/ProductCall.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/CPU/Picks.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// The smallest tables that are worth prefetching; a smaller one is mostly in
/// L2. The bound is higher for single elements, because their misses overlap
/// better than those of rows, and prefetching one costs as much as reading it.
constexpr int64_t minRowTableBytes = 512 << 10, minElementTableBytes = 2 << 20;
/// The prefetch distance: in bytes for rows, and in points for single elements.
constexpr int64_t bytesAhead = 2048, elementsAhead = 64;
constexpr int64_t tileBytesAhead = 4096;
/// Prefetches go into L2, which allows more outstanding misses than L1.
constexpr uint32_t locality = 2;
/// In a longer row, the processor's own prefetcher has time to start.
constexpr int64_t maxRowBytes = 2048;
/// The most ops that may be repeated to compute the offset of a later point.
constexpr size_t maxAheadOps = 24;

Value getAt(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  return gather ? gather.getAt() : cast<ScatterOp>(op).getAt();
}

int64_t getElementBytes(AccessOpInterface access) {
  return getByteWidth(getElementTypeOrSelf(getBuffer(access)));
}

/// Collects the kernel's ops that compute `value`, operands first. Returns
/// false if one of them needs more than arithmetic on loaded values.
bool collectSteps(Value value, FusedOp fused, SetVector<Operation *> &steps,
                  size_t depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op || !fused->isProperAncestor(op) || steps.contains(op))
    return true;
  if (steps.size() + depth > maxAheadOps)
    return false;
  // A load of what a sweep has kept, or a division, is right only in its turn.
  if (auto load = dyn_cast<LoadOp>(op)) {
    if (llvm::any_of(load.getBuffer().getUsers(), [&](Operation *user) {
          return isa<StoreOp>(user) && fused->isAncestor(user);
        }))
      return false;
  } else if (!isa<GuardOp>(op) &&
             !(isa<arith::ArithDialect>(op->getDialect()) && isPure(op))) {
    return false;
  }
  for (Value operand : op->getOperands())
    if (!collectSteps(operand, fused, steps, depth + 1))
      return false;
  steps.insert(op);
  return true;
}

/// Only a kernel that follows a matrix product prefetches its tiles. Others
/// would get slower where their tiles are already in cache.
bool followsProduct(FusedOp fused) {
  return llvm::any_of(
      fused->getBlock()->getOps<func::CallOp>(),
      [](func::CallOp call) { return call->hasAttr(productCallAttrName); });
}

} // namespace

/// The offset at `distance` points further along the axis of scope `depth`, or
/// at the last of them. It is not checked, since a prefetch cannot fault.
Value VectorBody::writeOffsetAhead(ImplicitLocOpBuilder &builder,
                                   ArrayRef<Operation *> steps, size_t depth,
                                   int64_t axis, Value position,
                                   Size distance) {
  Sizes sizes(builder, builder.getLoc());
  Size left = sizes.subtract(
      sizes.subtract(fused.getSizes()[axis], sizes.constant(1)), position);
  distance = sizes.min(distance, left);
  IRMapping ahead;
  for (Operation *op : steps) {
    if (auto guard = dyn_cast<GuardOp>(op)) {
      ahead.map(guard, ahead.lookupOrDefault(guard.getIndex()));
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      Linear place = load.getPosition();
      Size index = sizes.add(locateIn(depth, place),
                             sizes.multiply(distance, place.strides[axis]));
      ahead.map(load, memref::LoadOp::create(builder, load.getBuffer(),
                                             sizes.value(index))
                          .getResult());
    } else {
      builder.clone(*op, ahead);
    }
  }
  return ahead.lookup(steps.back()->getResult(0));
}

void VectorBody::prefetch(AccessOpInterface access, Value index) {
  memref::PrefetchOp::create(current().builder, getBuffer(access), index, false,
                             locality, true);
}

void VectorBody::prefetchRow(AccessOpInterface access) {
  Value at = getAt(access);
  int64_t width = getElementBytes(access);
  int64_t rowBytes =
      width * getConstantIntValue(fused.getSizes().back()).value_or(64);
  SetVector<Operation *> steps;
  if (!isOneInteger(access.getPosition().strides.back()) || !variation.of(at) ||
      rowBytes > maxRowBytes || !rowBytes ||
      getReach(at).value_or(INT64_MAX) < minRowTableBytes / width ||
      !collectSteps(at, fused, steps))
    return;

  // Short axes are passed over, as they end before the distance is reached.
  int64_t wanted =
      std::max<int64_t>(bytesAhead / std::max<int64_t>(rowBytes, 128), 2);
  size_t depth = findScope(at), along = depth;
  for (size_t outer = depth; outer; --outer) {
    const Scope &scope = scopes[outer];
    if (scope.axis < 0 || !hasAxis(variation.of(at), scope.axis))
      continue;
    if (along != outer && scopes[along].axis >= 0)
      wanted = llvm::divideCeilSigned(
          wanted,
          std::max<int64_t>(fused.getStaticSizes()[scopes[along].axis], 1));
    along = outer;
    if (getConstantIntValue(fused.getSizes()[scope.axis]).value_or(INT64_MAX) >=
        8 * wanted)
      break;
  }
  Scope &home = scopes[depth];
  if (scopes[along].axis < 0)
    return;
  Value &offset = home.offsetsAhead[at];
  if (!offset)
    offset = writeOffsetAhead(home.builder, steps.getArrayRef(), depth,
                              scopes[along].axis, scopes[along].position,
                              home.sizes.constant(wanted));

  // The last element too: the row need not start on a line.
  ImplicitLocOpBuilder &builder = current().builder;
  Value start = shift(builder, getIndex(access, 0), offset);
  int64_t count = loop.copies * lanes;
  for (int64_t element = 0; element <= count; element += PW_ALIGNMENT / width)
    prefetch(access, builder.createOrFold<arith::AddIOp>(
                         start, getConstant(std::min(element, count - 1))));
}

void VectorBody::prefetchTile(AccessOpInterface access) {
  Shape strides = access.getPosition().strides;
  if (lastAxis < 1 || loop.active || !isOneInteger(strides.back()))
    return;
  int64_t width = getElementBytes(access);
  int64_t row = getConstantIntValue(fused.getSizes().back()).value_or(0);
  int64_t stride = getConstantIntValue(strides[lastAxis - 1]).value_or(0);
  if (row * width < PW_ALIGNMENT || row * width >= maxRowBytes ||
      stride <= row || !followsProduct(fused))
    return;
  int64_t distance =
      llvm::divideCeilSigned(tileBytesAhead, row * width) * stride;
  Sizes &sizes = current().sizes;
  for (int64_t element = 0; element < loop.copies * lanes;
       element += PW_ALIGNMENT / width)
    prefetch(access, sizes.value(sizes.add(
                         locate(access), sizes.constant(distance + element))));
}

void VectorBody::prefetchLanes(AccessOpInterface access) {
  Value at = getAt(access);
  SetVector<Operation *> steps;
  if (loop.active || current().axis != lastAxis ||
      access.getPosition().variesAlong(lastAxis) ||
      getReach(at).value_or(0) <
          minElementTableBytes / getElementBytes(access) ||
      !collectSteps(at, fused, steps))
    return;
  ImplicitLocOpBuilder &builder = current().builder;
  Value start = getIndex(access, 0);
  for (Operation *op : steps)
    if (auto load = dyn_cast<LoadOp>(op))
      locate(load);
  auto lanesLoop = scf::ForOp::create(
      builder, getConstant(elementsAhead),
      getConstant(elementsAhead + loop.copies * lanes), getConstant(1));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(lanesLoop.getBody());
  Value offset = writeOffsetAhead(
      builder, steps.getArrayRef(), scopes.size() - 1, lastAxis,
      current().position, lanesLoop.getInductionVar());
  prefetch(access, shift(builder, start, offset));
}

} // namespace pw::cpu
