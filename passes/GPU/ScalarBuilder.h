// Shorthand for the integer arithmetic and the loops that passes write.
//
//   Value digit = b.apply<AndIOp>(b.apply<ShRUIOp>(key, shift), 255);
//   Value isSet = b.compare(CmpIPredicate::ne, digit, 0);

#ifndef PW_PASSES_GPU_SCALARBUILDER_H
#define PW_PASSES_GPU_SCALARBUILDER_H

#include "dialects/kernel/Analysis.h"
#include "passes/GPU/ThreadCode.h"

namespace pw::gpu {

class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;

  /// Builds before `op`.
  explicit ScalarBuilder(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}
  static ScalarBuilder atEndOf(kernel::FusedOp kernel);

  Value constant(mlir::TypedAttr value);
  Value integer(int64_t value, mlir::Type type);
  Value index(int64_t value) { return integer(value, getIndexType()); }
  Value word(int64_t value) { return integer(value, getI64Type()); }
  /// A size as an i64.
  Value word(kernel::Size size);
  Value real(double value) { return constant(getF64FloatAttr(value)); }

  template <typename Op>
  Value apply(Value a, Value b) {
    return createOrFold<Op>(a, b);
  }
  template <typename Op>
  Value apply(Value a, int64_t b) {
    return apply<Op>(a, integer(b, a.getType()));
  }
  Value compare(mlir::arith::CmpIPredicate predicate, Value a, Value b);
  Value compare(mlir::arith::CmpIPredicate predicate, Value a, int64_t b);
  Value select(Value condition, Value a, Value b);

  /// Between floats, or between signed integers and indices.
  Value convert(Value x, mlir::Type to);
  Value convertUnsigned(Value x, mlir::Type to);
  /// A float's bits, as an integer of its width.
  Value getBits(Value x);

  /// An scf.for that carries nothing, or one value.
  void repeat(Value begin, Value end, Value step,
              llvm::function_ref<void(Value)> body);
  Value repeat(Value begin, Value end, Value step, Value first,
               llvm::function_ref<Value(Value, Value)> body);

  /// Bit i is set if the condition holds in lane i. The whole warp must get
  /// here.
  Value ballot(Value condition);
  /// Orders the accesses of a warp's lanes to shared memory.
  void syncWarp();
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCALARBUILDER_H
