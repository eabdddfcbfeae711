// Lets rules be written as formulas: arithmetic on an Expr builds pw ops.

#ifndef PW_DIALECTS_PW_EXPR_H
#define PW_DIALECTS_PW_EXPR_H

#include "dialects/pw/ShapeSolver.h"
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

  Size size(int64_t axis) const;
  Shape shape() const;

private:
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
