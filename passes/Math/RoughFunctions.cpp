// Functions of halves. A relative error of 2⁻¹² leaves an f16 within 1 ULP, and
// 2⁻⁹ a bf16. But a bf16 has f32's range, so subnormals count.

#include "passes/Math/Functions.h"

#include "dialects/kernel/Functions.h"

#include <numbers>

using std::numbers::ln2;
using std::numbers::log2e;

namespace pw::math {
namespace {

Num ex2(Num x) { return x.builder->approximate("ex2", x); }
Num rcp(Num x) { return x.builder->approximate("rcp", x); }

/// 2^(x·factor), as a square so that it can be subnormal.
Num power(Num x, double factor) {
  Num root = ex2(x * (factor / 2));
  return root * root;
}

/// The scale keeps the reciprocal from being flushed to 0.
Num roughSigmoid(Num x) {
  return rcp(ex2(fma(x, -log2e, -16)) + 0x1p-16) * 0x1p-16;
}

/// The instruction promises only 11 bits.
Num roughTanh(Num x, mlir::Type half) {
  if (half.isBF16())
    return x.builder->approximate("tanh", x);
  return select(abs(x) < 0x1p-6, x, fma(rcp(ex2(x * (2 * log2e)) + 1), -2, 1));
}

Num roughSoftplus(Num x) {
  Num e = power(abs(x), -log2e);
  return atLeast(x, 0) + select(e < 0x1p-6, e * fma(e, -0.5, 1),
                                x.builder->approximate("lg2", 1 + e) * ln2);
}

} // namespace

std::optional<Num> expandRoughly(kernel::Function function, Num x,
                                 mlir::Type half) {
  using Function = kernel::Function;
  switch (function) {
  case Function::exp:
    return power(x, log2e);
  case Function::exp2:
    return power(x, 1);
  case Function::log:
    return x.builder->approximate("lg2", x, half.isBF16()) * ln2;
  case Function::log2:
    return x.builder->approximate("lg2", x, half.isBF16());
  case Function::sigmoid:
    return roughSigmoid(x);
  case Function::tanh:
    return roughTanh(x, half);
  case Function::softplus:
    return roughSoftplus(x);
  default:
    return std::nullopt;
  }
}

} // namespace pw::math
