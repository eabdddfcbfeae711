// The pw dialect: pointwise tensor programs and their derivatives.

#ifndef PW_DIALECTS_PW_OPS_H
#define PW_DIALECTS_PW_OPS_H

#include "dialects/Elements.h"
#include "dialects/pw/Expr.h"
#include "dialects/pw/ShapeSolver.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/OpImplementation.h"

namespace pw {

/// On an argument: the position of the result that is stored in its buffer.
constexpr llvm::StringLiteral inPlaceAttrName = "pw.inplace";
/// On a function: the function that gives its gradients.
constexpr llvm::StringLiteral customVjpAttrName = "pw.custom_vjp";
/// On a function: the function that gives its results' tangents.
constexpr llvm::StringLiteral customJvpAttrName = "pw.custom_jvp";
/// On an argument: sizes that it is known to have, with -1 for any size.
constexpr llvm::StringLiteral sizesAttrName = "pw.sizes";

// Base.td describes the traits.
template <typename Op>
struct Broadcasts : mlir::OpTrait::TraitBase<Op, Broadcasts> {};
template <typename Op>
struct StatesResult : mlir::OpTrait::TraitBase<Op, StatesResult> {};
template <typename Op>
struct TakesLike : mlir::OpTrait::TraitBase<Op, TakesLike> {};
template <typename Op>
struct ZeroDerivative : mlir::OpTrait::TraitBase<Op, ZeroDerivative> {};
template <typename Op>
struct Costly : mlir::OpTrait::TraitBase<Op, Costly> {};
template <unsigned Operand>
struct ShapedLike {
  template <typename Op>
  struct Impl : mlir::OpTrait::TraitBase<Op, Impl> {};
};

/// What a pass makes of the callee of the op of that name.
enum class Transform : uint8_t { vjp, grad, jvp, jacrev, jacfwd, vmap };

/// Elements `start` to `stop` - 1 along an axis. Nothing counts from the end.
struct AxisRange {
  int64_t axis, start, stop;

  int64_t getLength() const { return stop - start; }
  auto operator<=>(const AxisRange &) const = default;
};

bool isFloatTensor(mlir::Type type);
/// Whether the type is a ranked tensor of a rank and element that pw takes.
bool isPwTensor(mlir::Type type);
/// Whether the use needs only the value's shape, and none of its elements.
bool usesOnlyShape(mlir::OpOperand &use);
/// The value of a float constant whose elements are all the same.
std::optional<llvm::APFloat> matchFloatSplat(mlir::Value value);

/// The position of a verified axis, which may count from the end.
inline int64_t wrapAxis(int64_t axis, int64_t rank) {
  return axis < 0 ? axis + rank : axis;
}
llvm::SmallVector<int64_t> wrapAxes(llvm::ArrayRef<int64_t> axes, int64_t rank);

/// The result type by the op's shape rule; null after an error in `solver`.
mlir::RankedTensorType inferResultType(mlir::Operation *op,
                                       ShapeSolver &solver);

/// Checks that `wrt` names different float arguments of `function`.
mlir::LogicalResult
verifyWrt(mlir::func::FuncOp function, llvm::ArrayRef<int64_t> wrt,
          llvm::function_ref<mlir::InFlightDiagnostic()> emitError);

/// `type`, with `sizes` before its own. Any other type than a tensor stays.
mlir::Type prependSizes(llvm::ArrayRef<int64_t> sizes, mlir::Type type);

/// Whether the lists have tensors of the same elements, and shapes that may be
/// the same.
bool areCompatible(mlir::TypeRange found, mlir::TypeRange expected);

/// Whether the function's derivative is not that of its body.
bool hasCustomRule(mlir::func::FuncOp function);

// What the generated code calls.
Expr batchAlongAxes(const Batch &batch);
Shape inferPointwiseShape(mlir::Operation *op, ShapeSolver &solver);
mlir::Type inferCommonElementType(mlir::Operation *op);
mlir::LogicalResult verifyResultType(mlir::Operation *op);
mlir::LogicalResult verifyCustomRule(mlir::func::FuncOp function,
                                     mlir::NamedAttribute rule);
Expr pushForwardLinear(mlir::Operation *op, mlir::OpBuilder &builder,
                       mlir::ValueRange tangents);
using OperandVerifier = mlir::LogicalResult (*)(mlir::Operation *);
mlir::ParseResult parseShortForm(mlir::OpAsmParser &parser,
                                 mlir::OperationState &state,
                                 OperandVerifier verify);
void printShortForm(mlir::OpAsmPrinter &printer, mlir::Operation *op);

} // namespace pw

#include "dialects/pw/Dialect.h.inc"
#include "dialects/pw/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/pw/Ops.h.inc"

namespace pw {

/// The axis of `like` on which the first axis of `x` lands; nothing after an
/// error in `solver`.
std::optional<int64_t> getAlignedAxis(AlignOp op, ShapeSolver &solver);

/// Where the axes of an indexing op lie. The elements that it picks have the
/// tensor's axes before `axis`, then `own` axes of the indices, and then the
/// tensor's `trailing` axes.
struct IndexedAxes {
  explicit IndexedAxes(IndexingOpInterface op);
  /// For one row of a tensor of this rank.
  explicit IndexedAxes(int64_t rank)
      : axis(0), batch(0), count(1), own(0), trailing(rank - 1) {}

  /// The shape that an index takes among the picked elements.
  Shape align(const Shape &index, Size one) const;

  int64_t axis, batch, count, own, trailing;
};

/// The shape of the elements that the op picks.
Shape inferPickedShape(IndexingOpInterface op, ShapeSolver &solver);

struct Window {
  Size start;
  Expr value;
};

/// Zeros in the shape of `whole`, but for windows that follow each other along
/// `axis`.
Expr embed(llvm::ArrayRef<Window> windows, Expr whole, int64_t axis);

/// Replaces each decomposable op in `function` with its definition. With
/// `keepsRules`, those that have a derivative rule of their own stay.
void decomposeOps(mlir::func::FuncOp function, bool keepsRules = false);

} // namespace pw

#endif // PW_DIALECTS_PW_OPS_H
