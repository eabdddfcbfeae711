// Finds the large tensors between matrix products with narrow sides.
//
// A *dot* is a product with few terms, whose result is larger than its
// operands. The *middle* is the dots' results, and what pointwise ops make of
// them. A *sink* takes a tensor of the middle, and gives one that is stored: it
// is a reduction, a product with a narrow result, or a plain store for any
// other use.

#ifndef PW_PASSES_CHAINS_MIDDLE_H
#define PW_PASSES_CHAINS_MIDDLE_H

#include "passes/Chains/Placement.h"

namespace pw::chains {

/// The narrow sides that tensor cores gain from, and that fit the chip.
constexpr int64_t minWidth = 16, maxWidth = 256;

struct Sink {
  enum class Kind : uint8_t { reduction, product, store, diagonals };

  Kind kind;
  /// For a store, the op that gives the tensor.
  mlir::Operation *op;
  /// The tensor of the middle that it takes.
  Element source;
  /// The sizes of the chain's axes.
  Shape extents;
  Placement result;
  /// The batch axes that it sums over, too. Those sums follow the chain.
  llvm::SmallVector<int64_t> summed;
  kernel::Combiner combiner = kernel::Combiner::add;
  /// For a product: its other operand. For diagonals: the scatter's index.
  mlir::OpOperand *other = nullptr;
  Point otherPoint = {};
  /// For a store: the uses that need it.
  llvm::SmallVector<mlir::OpOperand *, 1> escapes = {};

  mlir::Value getTensor() const { return op->getResult(0); }
  int64_t getWidth() const {
    return mlir::getConstantIntValue(extents.back()).value_or(1);
  }
  /// The sizes of all axes but the narrow one.
  llvm::ArrayRef<Size> getSpace() const {
    return llvm::ArrayRef(extents).drop_back();
  }
};

struct Middle {
  llvm::SetVector<mlir::Value> tensors;
  /// In the order of their ops.
  llvm::SmallVector<Sink, 0> sinks;
  /// The tensor of the middle that each stored one is a copy of.
  llvm::DenseMap<mlir::Value, mlir::Value> originals;
  /// It is on halves, so it may stay in f32, and its functions may be
  /// approximate.
  bool isRelaxed = false;
};

/// The first middle in `block` that is better kept on the chip, and that has no
/// dot among `seen`. The dots that are looked at join that set.
std::optional<Middle> findMiddle(mlir::Block &block,
                                 llvm::DenseSet<mlir::Operation *> &seen,
                                 Sizes &sizes);

/// Whether the tensors that the sinks store leave the memory within bounds.
bool fitsMemory(const Middle &middle);

/// The half in which tensor cores take the operands of a product, and how many
/// of those make up an element.
struct Encoding {
  explicit Encoding(mlir::Operation *product);
  mlir::Type half;
  int64_t parts;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_MIDDLE_H
