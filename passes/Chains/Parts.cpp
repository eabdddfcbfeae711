#include "passes/Chains/Parts.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pw::chains {

std::array<Value, 3> splitInThree(ImplicitLocOpBuilder &builder, Value x) {
  auto number = [&](float value) -> Value {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
  };
  Value isFinite =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT,
                            math::AbsFOp::create(builder, x), number(INFINITY));
  Value rest = arith::SelectOp::create(
      builder, isFinite, x, math::CopySignOp::create(builder, number(1), x));
  Value beyond = arith::SubFOp::create(builder, x, rest),
        upper = arith::ConstantIntOp::create(builder, -(1 << 16), 32);
  std::array<Value, 3> parts;
  for (Value &part : MutableArrayRef(parts).drop_back()) {
    part = arith::AndIOp::create(
        builder, arith::BitcastOp::create(builder, builder.getI32Type(), rest),
        upper);
    rest = arith::SubFOp::create(
        builder, rest, arith::BitcastOp::create(builder, x.getType(), part));
  }
  parts.back() =
      arith::BitcastOp::create(builder, builder.getI32Type(),
                               arith::AddFOp::create(builder, rest, beyond));
  return parts;
}

ArrayRef<std::pair<int, int>> listPartProducts(size_t parts) {
  static constexpr std::array<std::pair<int, int>, 6> all{
      {{0, 2}, {2, 0}, {1, 1}, {0, 1}, {1, 0}, {0, 0}}};
  return parts == 1 ? ArrayRef(all).take_back() : all;
}

} // namespace pw::chains
