#include "passes/CPU/Picks.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// Returns the number of values that an index can take, if it is known. The
/// index must come from a guard, or from the select that replaces a guard where
/// bad indices are dropped.
std::optional<int64_t> getCount(Value index) {
  if (auto guard = index.getDefiningOp<GuardOp>())
    return getConstantIntValue(guard.getSize());
  auto select = index.getDefiningOp<arith::SelectOp>();
  if (!select || !isZeroInteger(select.getFalseValue()))
    return std::nullopt;
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::ult ||
      test.getLhs() != select.getTrueValue())
    return std::nullopt;
  return getConstantIntValue(test.getRhs());
}

} // namespace

std::optional<Pick> matchPick(Value at) {
  std::optional<int64_t> stride = 1;
  if (auto product = at.getDefiningOp<arith::MulIOp>()) {
    at = product.getLhs();
    stride = getConstantIntValue(product.getRhs());
  }
  int64_t count = getCount(at).value_or(0);
  if (!stride || count <= 0)
    return std::nullopt;
  return Pick{at, count, *stride};
}

std::optional<int64_t> getReach(Value at) {
  if (std::optional<Pick> pick = matchPick(at))
    return pick->count * std::abs(pick->stride);
  auto sum = at.getDefiningOp<arith::AddIOp>();
  if (!sum)
    return std::nullopt;
  std::optional<int64_t> left = getReach(sum.getLhs()),
                         right = getReach(sum.getRhs());
  return left && right ? std::max(left, right) : std::nullopt;
}

} // namespace pw::cpu
