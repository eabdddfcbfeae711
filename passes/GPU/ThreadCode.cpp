#include "passes/GPU/ThreadCode.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/Layout.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

Value both(ImplicitLocOpBuilder &builder, Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return builder.createOrFold<arith::AndIOp>(a, b);
}

Values choose(ImplicitLocOpBuilder &builder, Value condition,
              function_ref<Values()> then, function_ref<Values()> otherwise) {
  if (!condition)
    return then();
  if (getConstantIntValue(condition))
    return isZeroInteger(condition) ? otherwise() : then();
  // The types of the results are known only afterwards.
  auto draft = scf::IfOp::create(builder, TypeRange(), condition, false, false);
  Values results;
  for (auto [arm, write] :
       llvm::zip(draft->getRegions(), std::array{then, otherwise})) {
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&arm);
    scf::YieldOp::create(builder, results = write());
  }
  auto op = scf::IfOp::create(builder, ValueRange(results).getTypes(),
                              condition, false, false);
  for (auto [arm, written] : llvm::zip(op->getRegions(), draft->getRegions()))
    arm.takeBody(written);
  draft.erase();
  return op.getResults();
}

void writeIf(ImplicitLocOpBuilder &builder, Value condition,
             function_ref<void()> then, function_ref<void()> otherwise) {
  auto withoutResults = [](function_ref<void()> write) {
    return [write] {
      if (write)
        write();
      return Values();
    };
  };
  choose(builder, condition, withoutResults(then), withoutResults(otherwise));
}

Value loadIf(ImplicitLocOpBuilder &builder, Value condition, Value buffer,
             function_ref<Value()> locate) {
  Type element = getElementTypeOrSelf(buffer);
  return choose(
             builder, condition,
             [&]() -> Values {
               return {memref::LoadOp::create(builder, buffer, locate())};
             },
             [&]() -> Values {
               return {arith::ConstantOp::create(builder,
                                                 builder.getZeroAttr(element))};
             })
      .front();
}

void writeLoop(ImplicitLocOpBuilder &builder, Size begin, Size end, Size step,
               ArrayRef<Value *> carried, function_ref<void(Size)> write) {
  auto gather = [&] {
    return llvm::to_vector(llvm::make_pointee_range(carried));
  };
  auto scatter = [&](ValueRange values) {
    for (auto [place, value] : llvm::zip(carried, values))
      *place = value;
  };
  Sizes at(builder, builder.getLoc());
  auto loop = scf::ForOp::create(
      builder, at.value(begin), at.value(end), at.value(step), gather(),
      [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToEnd(loop.getBody());
  scatter(loop.getRegionIterArgs());
  write(loop.getInductionVar());
  scf::YieldOp::create(builder, gather());
  builder.setInsertionPointAfter(loop);
  scatter(loop.getResults());
}

Type getPackedType(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

Value pack(ImplicitLocOpBuilder &builder, ValueRange lanes) {
  if (lanes.size() == 1)
    return lanes.front();
  return vector::FromElementsOp::create(
      builder, getPackedType(lanes.front().getType(), std::ssize(lanes)),
      lanes);
}

Values unpack(ImplicitLocOpBuilder &builder, Value packed) {
  auto type = dyn_cast<VectorType>(packed.getType());
  if (!type)
    return {packed};
  return llvm::map_to_vector(
      llvm::seq(type.getNumElements()), [&](int64_t lane) -> Value {
        return vector::ExtractOp::create(builder, packed, lane);
      });
}

int64_t getPackedAlignment(Value buffer, int64_t lanes) {
  return std::min(lanes * getByteWidth(buffer.getType()), maxVectorBytes);
}

Value loadPacked(ImplicitLocOpBuilder &builder, Value buffer, Value position,
                 int64_t lanes) {
  if (lanes == 1)
    return memref::LoadOp::create(builder, buffer, position);
  return vector::LoadOp::create(
      builder, VectorType::get(lanes, getElementTypeOrSelf(buffer)), buffer,
      position, false, llvm::MaybeAlign(getPackedAlignment(buffer, lanes)));
}

void storePacked(ImplicitLocOpBuilder &builder, Value packed, Value buffer,
                 Value position) {
  if (auto type = dyn_cast<VectorType>(packed.getType()))
    vector::StoreOp::create(
        builder, packed, buffer, position, false,
        llvm::MaybeAlign(getPackedAlignment(buffer, type.getNumElements())));
  else
    memref::StoreOp::create(builder, packed, buffer, position);
}

} // namespace pw::gpu
