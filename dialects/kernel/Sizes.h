// Arithmetic on sizes and strides, in a canonical form.

#ifndef PW_DIALECTS_KERNEL_SIZES_H
#define PW_DIALECTS_KERNEL_SIZES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace pw::kernel {

using Size = mlir::OpFoldResult;
using Shape = llvm::SmallVector<Size>;
/// A size as the key of a DenseMap.
using SizeKey = llvm::PointerUnion<mlir::Attribute, mlir::Value>;

/// Upstream ops give known sizes as i64 or as constant ops. To compare equal,
/// they must all be index attributes.
Shape normalize(llvm::ArrayRef<Size> sizes);

/// offset + Σ strides[axis] · (the position on that axis)
struct Linear {
  Size offset;
  Shape strides;

  bool variesAlong(unsigned axis) const {
    return !mlir::isZeroInteger(strides[axis]);
  }
  bool operator==(const Linear &) const = default;
};

/// Builds each expression once, so that equal sizes compare equal. What is
/// known folds to an attribute.
class Sizes {
public:
  /// Builds in the function's prologue: the leading ops that compute and check
  /// sizes. They depend on nothing but the sizes of the arguments. An offset
  /// that depends on a loop's step is built right after its last operand.
  explicit Sizes(mlir::func::FuncOp function);
  /// Builds at the builder's current insertion point.
  Sizes(mlir::OpBuilder &builder, mlir::Location location)
      : builder(&builder), location(location) {}

  static bool belongsToPrologue(mlir::Operation *op);
  /// Whether the prologue can compute with `size`.
  bool isInPrologue(Size size) const;

  /// A size of the prologue that `size` never exceeds, at any step of a loop.
  /// Null if none is known.
  Size getBound(Size size);
  Shape getBounds(llvm::ArrayRef<Size> shape);

  /// Whether the two are the same sum of the same terms, however spelled.
  static bool areEqual(Size a, Size b);

  Size constant(int64_t value) const;
  mlir::Value value(Size size);

  Size add(Size a, Size b);
  Size subtract(Size a, Size b);
  Size divide(Size a, Size b);
  Size modulo(Size a, Size b);
  Size min(Size a, Size b);
  Size max(Size a, Size b);
  Size ceilDivide(Size a, Size b);
  Size roundUp(Size a, int64_t multiple);
  Size multiply(Size a, Size b);
  Size product(llvm::ArrayRef<Size> sizes);
  /// a / b, if b is a factor of a for every value of the unknown sizes.
  Size divideExactly(Size a, Size b);
  /// The strides of a contiguous row-major tensor.
  Shape strides(llvm::ArrayRef<Size> shape);

  mlir::Value compare(mlir::arith::CmpIPredicate predicate, Size a, Size b);
  Size select(mlir::Value condition, Size a, Size b);

  /// Runs `create` at the place where sizes of these operands are built.
  template <typename Create>
  auto insert(Create create, mlir::ValueRange operands = {}) {
    mlir::Value late = findLastOutside(operands);
    mlir::OpBuilder at = getBuilder(late);
    auto result = create(at, location);
    if (!late)
      finish(at);
    return result;
  }

  /// A constant times unknown sizes.
  struct Factors {
    int64_t constant = 1;
    llvm::SmallVector<mlir::Value, 4> unknown;
  };
  static Factors factorize(Size size);

private:
  template <typename Op, typename Fold>
  Size apply(Size a, Size b, Fold fold);
  Size rebuild(Factors factors);
  /// The last of the values that the prologue does not have; null for none.
  mlir::Value findLastOutside(mlir::ValueRange values) const;
  mlir::OpBuilder getBuilder(mlir::Value after) const;
  void finish(const mlir::OpBuilder &at);

  using Key = std::tuple<mlir::TypeID, SizeKey, SizeKey>;
  mlir::OpBuilder *builder = nullptr;
  mlir::Block *entry = nullptr;
  mlir::Operation *lastOfPrologue = nullptr;
  mlir::Location location;
  llvm::DenseMap<Key, Size> built;
  llvm::DenseMap<SizeKey, mlir::Value> constants;
  llvm::DenseMap<mlir::Value, Size> bounds;
};

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_SIZES_H
