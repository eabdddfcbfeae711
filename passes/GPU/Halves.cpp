#include "passes/GPU/Halves.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::gpu {

Value skipBitcasts(Value value) {
  while (auto cast = value.getDefiningOp<arith::BitcastOp>())
    value = cast.getIn();
  return value;
}

Value findHalf(Value wide, Type half) {
  if (auto widening = wide.getDefiningOp<arith::ExtFOp>())
    return widening.getIn().getType() == half ? skipBitcasts(widening.getIn())
                                              : nullptr;
  auto shift = skipBitcasts(wide).getDefiningOp<arith::ShLIOp>();
  if (!half.isBF16() || !shift || getConstantIntValue(shift.getRhs()) != 16)
    return nullptr;
  auto word = shift.getLhs().getDefiningOp<arith::ExtUIOp>();
  return word && word.getIn().getType().isInteger(16)
             ? skipBitcasts(word.getIn())
             : nullptr;
}

std::optional<int64_t> findConstantHalf(Value wide, Type half) {
  APFloat number(0.0);
  if (!matchPattern(wide, m_ConstantFloat(&number)))
    return std::nullopt;
  bool isInexact = false;
  number.convert(cast<FloatType>(half).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &isInexact);
  if (isInexact || number.isNaN())
    return std::nullopt;
  return number.bitcastToAPInt().getZExtValue();
}

} // namespace pw::gpu
