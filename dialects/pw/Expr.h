// Lets rules be written as formulas: arithmetic on an Expr builds pw ops.

#ifndef PW_DIALECTS_PW_EXPR_H
#define PW_DIALECTS_PW_EXPR_H

#include "dialects/pw/ShapeSolver.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Builders.h"

namespace pw {

/// A tensor value, with the builder and location for ops computed from it.
class Expr {
public:
  Expr() = default;
  Expr(mlir::OpBuilder &builder, mlir::Location location, mlir::Value value)
      : builder(&builder), location(location), value(value) {}

  operator mlir::Value() const { return value; }
  explicit operator bool() const { return value != nullptr; }
  mlir::RankedTensorType getType() const {
    return mlir::cast<mlir::RankedTensorType>(value.getType());
  }
  mlir::Type getElementType() const { return getType().getElementType(); }
  int64_t getRank() const { return getType().getRank(); }
  mlir::OpBuilder &getBuilder() const { return *builder; }
  mlir::Location getLoc() const { return location; }

  /// Another value, for the same builder and location.
  Expr with(mlir::Value other) const { return {*builder, location, other}; }

  /// Builds or folds an op, and infers its type unless `stated` is given.
  Expr build(llvm::StringRef name, llvm::ArrayRef<mlir::Value> operands,
             llvm::ArrayRef<mlir::NamedAttribute> attributes = {},
             mlir::Type stated = {}) const;

  /// Builds `Op` on this value and `rest`. Numbers become constants.
  template <typename Op, typename... Operands>
  Expr apply(Operands... rest) const {
    return build(Op::getOperationName(), {value, lift(rest)...});
  }
  /// Builds an op whose result type is stated.
  template <typename Op>
  Expr construct(const Shape &shape, mlir::Type element,
                 llvm::ArrayRef<mlir::Value> operands = {},
                 llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) const {
    return construct(Op::getOperationName(), shape, element, operands,
                     attributes);
  }

  /// A scalar of this value's element type.
  Expr constant(double number) const;
  Expr zeros() const;
  Expr cast(mlir::Type element) const;
  /// A half as f32; anything else as it is.
  Expr widen() const;
  /// The same value under a compatible type.
  Expr retype(mlir::Type type) const;
  Expr reshape(const Shape &shape) const;
  Expr transpose(llvm::ArrayRef<int64_t> permutation) const;
  Expr sum(llvm::ArrayRef<int64_t> axes, bool keepDims) const;
  /// Builds a reduction, or with no `keepDims` any op that has `axes`.
  template <typename Op>
  Expr along(llvm::ArrayRef<int64_t> axes, bool keepDims = false) const {
    return along(Op::getOperationName(), axes, keepDims);
  }
  /// With axes of size 1, which are at `axes` of the result.
  Expr insertAxes(llvm::ArrayRef<int64_t> axes) const;
  Expr expand(const Shape &shape) const;
  Expr slice(int64_t axis, Size start, Size length) const;
  /// This value only lends its builder.
  Expr concat(llvm::ArrayRef<mlir::Value> parts, int64_t axis) const;

  Size size(int64_t axis) const;
  Shape shape() const;
  Size index(int64_t number) const { return builder->getIndexAttr(number); }
  mlir::Value indexValue(Size size) const;
  /// Builds or folds an op of the arith dialect on two sizes.
  template <typename Op>
  Size combine(Size a, Size b) const {
    return mlir::getAsOpFoldResult(
        builder->createOrFold<Op>(location, indexValue(a), indexValue(b)));
  }

private:
  Expr along(llvm::StringRef name, llvm::ArrayRef<int64_t> axes,
             bool keepDims) const;
  mlir::Value lift(mlir::Value operand) const { return operand; }
  mlir::Value lift(double number) const { return constant(number); }
  Expr construct(llvm::StringRef name, const Shape &shape, mlir::Type element,
                 llvm::ArrayRef<mlir::Value> operands,
                 llvm::ArrayRef<mlir::NamedAttribute> attributes) const;

  mlir::OpBuilder *builder = nullptr;
  mlir::LocationAttr location;
  mlir::Value value;
};

/// The input of a derivative rule: which operand it is asked about, the tangent
/// or cotangent to carry through the op, and the op's own values.
struct Partial {
  Partial(mlir::Operation *op, unsigned operand, Expr seed);

  unsigned operand;
  Expr seed, result;
  llvm::SmallVector<Expr, 4> inputs;
};

/// The input of a batching rule: an op on one example, and its operands for the
/// whole batch. At least one operand that holds data is mapped.
struct Batch {
  /// The operand with the batch, even if all examples share it.
  Expr mapped(unsigned operand) const;
  /// The same, with 1s after the batch up to `rank` axes for one example. An
  /// operand that is not mapped stays as it is, since it broadcasts.
  Expr aligned(unsigned operand, int64_t rank) const;
  /// The shape of one example's operand.
  Shape exampleShape(unsigned operand) const;
  /// `shape`, after the batch.
  Shape prefix(const Shape &shape) const;
  /// Where an axis of one example is in the batch.
  static int64_t shift(int64_t axis) { return axis < 0 ? axis : axis + 1; }
  /// The op on other operands, with some of its attributes changed.
  Expr rebuild(llvm::ArrayRef<mlir::Value> operands,
               llvm::ArrayRef<mlir::NamedAttribute> changed = {}) const;

  mlir::Operation *op;
  Size size;
  /// A mapped one has the batch as its first axis.
  llvm::SmallVector<Expr, 4> inputs = {};
  llvm::SmallVector<bool, 4> isMapped = {};
};

Expr operator-(Expr x);
Expr invert(Expr x);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);

#define PW_DECLARE_OPERATOR(op)                                                \
  Expr operator op(Expr a, Expr b);                                            \
  inline Expr operator op(Expr a, double b) { return a op a.constant(b); }     \
  inline Expr operator op(double a, Expr b) { return b.constant(a) op b; }
PW_DECLARE_OPERATOR(+)
PW_DECLARE_OPERATOR(-)
PW_DECLARE_OPERATOR(*)
PW_DECLARE_OPERATOR(/)
PW_DECLARE_OPERATOR(<)
PW_DECLARE_OPERATOR(<=)
PW_DECLARE_OPERATOR(>)
PW_DECLARE_OPERATOR(>=)
#undef PW_DECLARE_OPERATOR

/// `x` where the condition holds, and 0 elsewhere.
Expr where(Expr condition, Expr x);
/// 0 where the condition holds, and `x` elsewhere.
Expr unless(Expr condition, Expr x);

} // namespace pw

#endif // PW_DIALECTS_PW_EXPR_H
