// Rewrites one function of upstream ops as pw ops.
//
// An integer that follows from sizes alone stays a scalar, as pw's own sizes
// are. Every other scalar becomes a tensor. In the body of a linalg op or a
// tensor.generate, that tensor holds the scalar at each point of the *domain*,
// with an axis for each loop. The axis has size 1 where the scalar is the same
// along it, and a scalar from outside has no axes.

#ifndef PW_PASSES_UPSTREAM_IMPORTER_H
#define PW_PASSES_UPSTREAM_IMPORTER_H

#include "dialects/pw/Ops.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pw {
class OpenBody;
class OpenLoop;
} // namespace pw

namespace pw::upstream {

using Exprs = llvm::SmallVector<Expr>;

/// Whether the op is of a dialect that is rewritten.
bool isImported(mlir::Operation *op);
bool passesOnlyTensors(mlir::func::FuncOp function);
/// The tensor type that stands for `type`; null if pw has none.
mlir::RankedTensorType convertType(mlir::Type type);
mlir::InFlightDiagnostic refuse(mlir::Operation *op);

/// An op of arith or math on these operands; null if pw cannot compute it.
Expr importElementwise(mlir::Operation *op, llvm::ArrayRef<Expr> operands);
Expr floorDivide(Expr a, Expr b);
Expr ceilDivide(Expr a, Expr b);

class Importer {
public:
  Importer(mlir::SymbolTable &symbols, mlir::func::FuncOp function)
      : symbols(symbols), function(function), location(function.getLoc()) {}

  /// In all but a root, an `index` argument or result is a size.
  mlir::LogicalResult run(bool isRoot);

private:
  struct Domain {
    Shape shape;
    /// For each loop, its position as an i64.
    Exprs positions;
    /// Within an scf.if, the points that take this branch. Both are computed.
    Expr mask;
  };
  /// Where an scf.if, a loop or the function is being written.
  struct Scope {
    mlir::OpBuilder *builder;
    /// Scalars that are true, but whose computation fails if a cf.assert does.
    llvm::SmallVector<mlir::Value> checks;
  };
  /// A part of a tensor. Its offsets and strides may be data.
  struct Region {
    llvm::SmallVector<mlir::OpFoldResult> offsets, strides;
    Shape shape;
  };

  // Importer.cpp
  Expr wrap(mlir::Value value) const {
    return {*scope.builder, location, value};
  }
  Expr constant(mlir::Attribute scalar, mlir::Type element) const;
  Expr fromSize(Size size) const;
  Expr iota(const Shape &shape, int64_t axis) const;
  Expr get(mlir::OpFoldResult scalarOrTensor) const;
  Exprs getAll(mlir::ValueRange values) const;
  /// Null for a value that depends on data.
  Size findSize(mlir::OpFoldResult index) const;
  mlir::FailureOr<Shape> getShape(mlir::Operation *op,
                                  llvm::ArrayRef<mlir::OpFoldResult> indices);
  void define(mlir::Value value, mlir::Value tensor);
  void alias(mlir::ValueRange values, mlir::ValueRange sources);
  mlir::LogicalResult importBlock(mlir::Block &block);
  mlir::LogicalResult importOp(mlir::Operation *op);
  mlir::LogicalResult importConstant(mlir::arith::ConstantOp op);
  bool importSizeArithmetic(mlir::Operation *op);
  mlir::LogicalResult copyOp(mlir::Operation *op);

  // ImportControl.cpp
  mlir::LogicalResult importCall(mlir::func::CallOp op);
  mlir::LogicalResult importAssert(mlir::cf::AssertOp op);
  mlir::Value afterChecks(mlir::Value result) const;
  /// Runs `build` in the body, and gives what that returns.
  mlir::FailureOr<Exprs>
  within(OpenBody &body, llvm::function_ref<mlir::FailureOr<Exprs>()> build);
  mlir::FailureOr<Exprs> importBody(mlir::Block &block,
                                    llvm::ArrayRef<Expr> arguments);
  using Step = llvm::function_ref<mlir::FailureOr<Exprs>(Exprs)>;
  /// `step` takes the carries, and gives the next ones.
  mlir::FailureOr<Exprs> closeLoop(OpenLoop &loop, llvm::ArrayRef<Expr> firsts,
                                   Step step);
  /// The same, but that the step's number comes after the carries.
  mlir::FailureOr<Exprs> repeat(Size steps, llvm::ArrayRef<Expr> firsts,
                                Step step);
  mlir::FailureOr<Exprs> repeatWhile(llvm::ArrayRef<Expr> firsts, Step step);
  mlir::FailureOr<Exprs> importFor(mlir::scf::ForOp op);
  mlir::FailureOr<Exprs> importWhile(mlir::scf::WhileOp op);
  mlir::FailureOr<Exprs> importIf(mlir::scf::IfOp op);
  mlir::FailureOr<Exprs> importBothBranches(mlir::scf::IfOp op);

  // ImportTensors.cpp
  mlir::FailureOr<Expr> importTensorOp(mlir::Operation *op);
  Domain makeDomain(const Shape &shape) const;
  Expr pick(Expr table, Exprs indices) const;
  mlir::FailureOr<Expr> generate(mlir::Region &body, const Shape &shape);
  mlir::FailureOr<Region> getRegion(mlir::OffsetSizeAndStrideOpInterface op);
  Expr listIndices(const Region &region, int64_t axis) const;
  Expr extractRegion(Expr whole, const Region &region) const;
  Expr insertRegion(Expr whole, Expr part, const Region &region,
                    int64_t axis = 0) const;
  mlir::FailureOr<Expr> importPad(mlir::tensor::PadOp op);
  mlir::FailureOr<Expr> importReshape(mlir::tensor::ReshapeOp op);

  // ImportLinalg.cpp
  mlir::FailureOr<Exprs> importLinalg(mlir::linalg::LinalgOp op);
  Expr evaluate(mlir::AffineExpr index) const;
  Expr readOperand(mlir::linalg::LinalgOp op, mlir::OpOperand &operand) const;
  mlir::FailureOr<Exprs> importPoint(mlir::linalg::LinalgOp op,
                                     const Exprs &outputs);
  mlir::FailureOr<Exprs> reduceInOrder(mlir::linalg::LinalgOp op,
                                       llvm::ArrayRef<int64_t> axes,
                                       const Shape &kept, const Exprs &starts);
  Expr reduceAtOnce(mlir::Operation *combiner, mlir::Value total, Expr start,
                    llvm::ArrayRef<int64_t> axes) const;

  mlir::SymbolTable &symbols;
  mlir::func::FuncOp function;
  /// Of the op that is being rewritten.
  mlir::Location location;
  Scope scope{};
  std::optional<Domain> domain;
  llvm::DenseMap<mlir::Value, mlir::Value> tensors, sizes;
  llvm::SmallVector<mlir::Operation *> callers;
  int64_t count = 0;
};

} // namespace pw::upstream

#endif // PW_PASSES_UPSTREAM_IMPORTER_H
