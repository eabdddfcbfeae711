#include "passes/GPU/ScalarBuilder.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pw::gpu {

ScalarBuilder ScalarBuilder::atEndOf(kernel::FusedOp kernel) {
  ScalarBuilder builder(kernel);
  builder.setInsertionPointToEnd(kernel.getBody());
  return builder;
}

Value ScalarBuilder::constant(TypedAttr value) {
  return arith::ConstantOp::create(*this, value);
}

Value ScalarBuilder::integer(int64_t value, Type type) {
  return constant(getIntegerAttr(type, value));
}

Value ScalarBuilder::word(kernel::Size size) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known ? word(*known) : convert(cast<Value>(size), getI64Type());
}

Value ScalarBuilder::compare(arith::CmpIPredicate predicate, Value a, Value b) {
  return createOrFold<arith::CmpIOp>(predicate, a, b);
}

Value ScalarBuilder::compare(arith::CmpIPredicate predicate, Value a,
                             int64_t b) {
  return compare(predicate, a, integer(b, a.getType()));
}

Value ScalarBuilder::select(Value condition, Value a, Value b) {
  return createOrFold<arith::SelectOp>(condition, a, b);
}

Value ScalarBuilder::convert(Value x, Type to) {
  Type from = x.getType();
  if (from == to)
    return x;
  if (from.isIndex() || to.isIndex())
    return createOrFold<arith::IndexCastOp>(to, x);
  bool widens = from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth();
  if (to.isFloat())
    return widens ? createOrFold<arith::ExtFOp>(to, x)
                  : createOrFold<arith::TruncFOp>(to, x);
  return widens ? createOrFold<arith::ExtSIOp>(to, x)
                : createOrFold<arith::TruncIOp>(to, x);
}

Value ScalarBuilder::convertUnsigned(Value x, Type to) {
  if (x.getType() == to)
    return x;
  return to.isIndex() ? createOrFold<arith::IndexCastUIOp>(to, x)
                      : createOrFold<arith::ExtUIOp>(to, x);
}

Value ScalarBuilder::getBits(Value x) {
  return createOrFold<arith::BitcastOp>(
      getIntegerType(x.getType().getIntOrFloatBitWidth()), x);
}

void ScalarBuilder::repeat(Value begin, Value end, Value step,
                           function_ref<void(Value)> body) {
  auto loop = scf::ForOp::create(*this, begin, end, step);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

Value ScalarBuilder::repeat(Value begin, Value end, Value step, Value first,
                            function_ref<Value(Value, Value)> body) {
  auto loop = scf::ForOp::create(*this, begin, end, step, first);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(*this,
                       body(loop.getInductionVar(), loop.getRegionIterArg(0)));
  return loop.getResult(0);
}

Value ScalarBuilder::ballot(Value condition) {
  return NVVM::VoteSyncOp::create(*this, getI32Type(),
                                  integer(-1, getI32Type()), condition,
                                  NVVM::VoteSyncKind::ballot);
}

void ScalarBuilder::syncWarp() {
  NVVM::SyncWarpOp::create(*this, integer(-1, getI32Type()));
}

} // namespace pw::gpu
