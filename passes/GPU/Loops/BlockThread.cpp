#include "passes/GPU/Loops/BlockThread.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Loops/Temporaries.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::gpu {

std::pair<Value, int64_t> RegisterFile::find(Value buffer, int64_t element) {
  Array &array = arrays[buffer];
  int64_t index =
      array.indices.try_emplace(element, array.indices.size()).first->second;
  auto type =
      MemRefType::get(array.indices.size(), getElementTypeOrSelf(buffer));
  if (!array.slots) {
    auto builder = OpBuilder::atBlockBegin(launch.getBody());
    array.slots = memref::AllocaOp::create(builder, buffer.getLoc(), type);
  }
  array.slots.getResult().setType(type);
  return {array.slots, index};
}

void RegisterFile::finish() {
  for (auto &[buffer, array] : arrays) {
    Operation *temporary = buffer.getDefiningOp();
    // What still names it is a loop, whose flag it is.
    OpBuilder builder(temporary);
    if (!buffer.use_empty())
      buffer.replaceAllUsesWith(memref::CastOp::create(
          builder, buffer.getLoc(), buffer.getType(), array.slots));
    temporary->erase();
  }
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

BlockThread::BlockThread(const BlockLayout &layout, int64_t threads,
                         RegisterFile &registers, ImplicitLocOpBuilder &builder)
    : layout(layout), threads(threads), registers(registers), builder(builder),
      thread(mlir::gpu::ThreadIdOp::create(builder, mlir::gpu::Dimension::x)) {
  for (const AxisLayout &axis : layout.axes) {
    Value digit = builder.createOrFold<arith::AndIOp>(
        builder.createOrFold<arith::ShRUIOp>(thread,
                                             index(llvm::Log2_64(axis.stride))),
        index(axis.threads - 1));
    origins.push_back(scale(digit, builder.getIndexAttr(axis.lanes)));
  }
  starts = origins;
}

Value BlockThread::index(int64_t value) const {
  return arith::ConstantIndexOp::create(builder, value);
}

Value BlockThread::add(Value a, Value b) const {
  return builder.createOrFold<arith::AddIOp>(a, b);
}

Value BlockThread::scale(Value value, Size factor) const {
  return builder.createOrFold<arith::MulIOp>(
      value,
      getValueOrCreateConstantIndexOp(builder, builder.getLoc(), factor));
}

Value BlockThread::both(Value a, Value b) const {
  if (!a || !b)
    return a ? a : b;
  return arith::AndIOp::create(builder, a, b);
}

void BlockThread::setIteration(int64_t axis, Value iteration) {
  const AxisLayout &own = layout.axes[axis];
  starts[axis] = add(
      origins[axis],
      scale(iteration, builder.getIndexAttr(own.threads * own.countCopies())));
}

SmallVector<Copy> BlockThread::listCopies(Axes axes) const {
  SmallVector<Copy> copies(layout.countCopies(axes), Copy(layout.axes.size()));
  SmallVector<int64_t> list = toList(axes);
  for (auto [number, copy] : llvm::enumerate(copies)) {
    auto rest = static_cast<int64_t>(number);
    for (int64_t axis : llvm::reverse(list)) {
      copy[axis] = rest % layout.axes[axis].countCopies();
      rest /= layout.axes[axis].countCopies();
    }
  }
  return copies;
}

size_t BlockThread::number(const Copy &copy, Axes axes) const {
  size_t number = 0;
  for (int64_t axis : toList(axes))
    number = number * layout.axes[axis].countCopies() + copy[axis];
  return number;
}

bool BlockThread::mayPassEnd(int64_t axis, int64_t copy) const {
  const AxisLayout &own = layout.axes[axis];
  return (own.iterations - 1) * own.threads * own.countCopies() +
             (own.threads - 1) * own.lanes + own.locate(copy) >=
         own.extent;
}

Value BlockThread::exists(const Copy &copy, Axes axes) const {
  Value all;
  for (int64_t axis : toList(axes))
    if (const AxisLayout &own = layout.axes[axis]; mayPassEnd(axis, copy[axis]))
      all = both(all, arith::CmpIOp::create(
                          builder, CmpIPredicate::slt, starts[axis],
                          index(own.extent - own.locate(copy[axis]))));
  return all;
}

Value BlockThread::isFirst(Axes axes) const {
  int64_t others = (threads - 1) & ~layout.getThreadBits(axes);
  if (!others)
    return nullptr;
  return arith::CmpIOp::create(
      builder, CmpIPredicate::eq,
      arith::AndIOp::create(builder, thread, index(others)), index(0));
}

/// What differs among the copies comes last, so that they share the rest.
Value BlockThread::locate(const Linear &position, const Copy &copy) const {
  Value own = index(0), distance = index(0);
  for (int64_t axis : toList(getAxes(position))) {
    const AxisLayout &along = layout.axes[axis];
    Value start = starts[axis], ahead = index(along.locate(copy[axis]));
    if (mayPassEnd(axis, copy[axis]))
      start = builder.createOrFold<arith::MinSIOp>(
          start, index(along.extent - 1 - along.locate(copy[axis])));
    own = add(own, scale(start, position.strides[axis]));
    distance = add(distance, scale(ahead, position.strides[axis]));
  }
  return add(add(own, getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                                      position.offset)),
             distance);
}

void BlockThread::when(Value condition, function_ref<void()> write) const {
  OpBuilder::InsertionGuard guard(builder);
  if (condition)
    builder.setInsertionPoint(
        scf::IfOp::create(builder, condition, false).thenYield());
  write();
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// The first thread's element, but for the offset.
int64_t BlockThread::findElement(const BlockAccess &access,
                                 const Copy &copy) const {
  int64_t element = 0;
  for (auto [axis, stride, own] : llvm::zip(layout.axes, access.strides, copy))
    element += axis.locate(own) * stride;
  return element;
}

Value BlockThread::isAt(AccessOpInterface access, int64_t offset) const {
  return arith::CmpIOp::create(builder, CmpIPredicate::eq,
                               cast<Value>(access.getPosition().offset),
                               index(offset));
}

void BlockThread::load(LoadOp op, Copy copy,
                       MutableArrayRef<Value> values) const {
  BlockAccess access(op);
  Value &value = values[number(copy, access.axes)];
  if (getMemory(access.buffer) == Memory::Registers) {
    // A ring of carries is read at all its places, and one is chosen.
    for (int64_t offset : access.offset.listValues()) {
      auto [array, slot] =
          registers.find(access.buffer, offset + findElement(access, copy));
      Value own = memref::LoadOp::create(builder, array, index(slot));
      value =
          value ? arith::SelectOp::create(builder, isAt(op, offset), own, value)
                : own;
    }
    return;
  }
  auto [axis, width] = layout.findVector(access);
  if (width == 1) {
    value = memref::LoadOp::create(builder, access.buffer,
                                   locate(op.getPosition(), copy));
    return;
  }
  copy[axis] -= copy[axis] % width;
  Value all = vector::LoadOp::create(
      builder, VectorType::get(width, op.getType()), access.buffer,
      locate(op.getPosition(), copy), false,
      llvm::MaybeAlign(width * getByteWidth(op.getType())));
  for (int64_t lane = 0; lane < width; ++lane, ++copy[axis])
    values[number(copy, access.axes)] =
        vector::ExtractOp::create(builder, all, lane);
}

void BlockThread::store(StoreOp op, ArrayRef<Value> values) const {
  BlockAccess access(op);
  SmallVector<Copy> copies = listCopies(access.axes);
  if (getMemory(access.buffer) == Memory::Registers) {
    SmallVector<int64_t, 4> offsets = access.offset.listValues();
    for (int64_t offset : offsets) {
      Value isChosen = offsets.size() > 1 ? isAt(op, offset) : nullptr;
      for (auto [copy, given] : llvm::zip(copies, values)) {
        auto [array, slot] =
            registers.find(access.buffer, offset + findElement(access, copy));
        Value value = given;
        if (isChosen)
          value = arith::SelectOp::create(
              builder, isChosen, value,
              memref::LoadOp::create(builder, array, index(slot)));
        memref::StoreOp::create(builder, value, array, index(slot));
      }
    }
    return;
  }
  auto [axis, width] = layout.findVector(access);
  Type element = op.getValue().getType();
  auto write = [&](Copy copy) {
    Value at = locate(op.getPosition(), copy);
    if (width == 1) {
      memref::StoreOp::create(builder, values[number(copy, access.axes)],
                              access.buffer, at);
      return;
    }
    SmallVector<Value> lanes;
    for (int64_t lane = 0; lane < width; ++lane, ++copy[axis])
      lanes.push_back(values[number(copy, access.axes)]);
    vector::StoreOp::create(
        builder,
        vector::FromElementsOp::create(builder, VectorType::get(width, element),
                                       lanes),
        access.buffer, at, false,
        llvm::MaybeAlign(width * getByteWidth(element)));
  };
  when(isFirst(access.axes), [&] {
    for (const Copy &copy : copies)
      if (width == 1 || copy[axis] % width == 0)
        when(exists(copy, access.axes), [&] { write(copy); });
  });
}

} // namespace pw::gpu
