// How a target multiplies matrices, and how long a GPU's library takes over it.

#ifndef PW_PASSES_TARGET_PRODUCTCOSTS_H
#define PW_PASSES_TARGET_PRODUCTCOSTS_H

#include "dialects/kernel/Target.h"

namespace pw {

/// Whether the target of `op` multiplies matrices of this type without widening
/// them first.
inline bool multipliesAsItIs(mlir::Type element, mlir::Operation *op) {
  return !element.isF16() || kernel::Target::of(op).tensorLanes;
}

/// Times, in microseconds, for choosing between ways to multiply. An H100
/// reached about three quarters of its peak with cuBLAS in bf16 and in f32, and
/// nine tenths of its bandwidth.
class ProductCosts {
public:
  explicit ProductCosts(mlir::Operation *op) : target(kernel::Target::of(op)) {}

  double inHalves(double multiplyAdds) const {
    return compute(multiplyAdds, target.tensorLanes);
  }
  double inF32(double multiplyAdds) const {
    return compute(multiplyAdds, target.f32Lanes);
  }
  double toMove(double bytes) const {
    return bytes / (900 * static_cast<double>(target.bandwidth));
  }
  double toLaunch(double kernels) const {
    // The target states the cycles of one thread's instructions, at four each.
    return kernels * 4 * static_cast<double>(target.launchCycles) /
           static_cast<double>(target.clockMhz);
  }

  kernel::Target target;

private:
  double compute(double multiplyAdds, int64_t lanes) const {
    return multiplyAdds / (0.75 * static_cast<double>(lanes) *
                           static_cast<double>(target.processors) *
                           static_cast<double>(target.clockMhz));
  }
};

} // namespace pw

#endif // PW_PASSES_TARGET_PRODUCTCOSTS_H
