// The arithmetic on sizes in which shape rules are written.

#ifndef PW_DIALECTS_PW_SHAPESOLVER_H
#define PW_DIALECTS_PW_SHAPESOLVER_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"

#include <string>

namespace pw {

constexpr int64_t maxRank = 8;
/// Beyond any memory or patience, and so far below 2⁶³ that no count of bytes
/// wraps.
constexpr int64_t maxElements = int64_t{1} << 48;

/// An attribute for a known size. Otherwise an index value, or null where the
/// solver works on types alone.
using Size = mlir::OpFoldResult;
using Shape = llvm::SmallVector<Size>;

std::optional<int64_t> knownSize(Size size);

/// What to say when a constraint fails: `{0}`, `{1}`… stand for the shapes.
struct Clash {
  std::string text;
  llvm::SmallVector<Shape, 2> shapes;
};

/// Decides constraints between known sizes, and hands the others to a subclass.
/// This class alone gives what the types tell, which is what the verifier
/// needs.
class ShapeSolver {
public:
  using Describe = llvm::function_ref<Clash()>;

  explicit ShapeSolver(mlir::MLIRContext *context) : context(context) {}
  virtual ~ShapeSolver() = default;

  virtual Shape shapeOf(mlir::Value tensor);
  virtual Size sizeOf(mlir::Value index) { return {}; }
  Size constant(int64_t value) const;

  virtual Size add(Size a, Size b);
  virtual Size subtract(Size a, Size b);
  virtual Size multiply(Size a, Size b);
  virtual Size ceilDivide(Size a, int64_t divisor);
  Size product(llvm::ArrayRef<Size> sizes);

  /// The common size of two axes that broadcast against each other.
  Size broadcast(Size a, Size b, Describe describe);
  /// Requires that `from` is 1 or equals `to`.
  void stretch(Size from, Size to, Describe describe);
  Size equal(Size a, Size b, Describe describe);
  void atMost(Size a, Size b, Describe describe);

  /// Records an error, unless there is one already. Rules return the result.
  Shape fail(const llvm::Twine &message);
  Shape fail(const Clash &clash);
  const std::optional<std::string> &getError() const { return error; }

  /// The clash's text, with `print` spelling each size that is not known.
  static std::string format(const Clash &clash,
                            llvm::function_ref<std::string(Size)> print);

protected:
  // At least one of the two sizes is unknown, and none of a broadcast's is 1.
  virtual Size broadcastUnknown(Size a, Size b, Describe describe);
  virtual void stretchUnknown(Size from, Size to, Describe describe) {}
  virtual Size equalUnknown(Size a, Size b, Describe describe);
  virtual void atMostUnknown(Size a, Size b, Describe describe) {}

private:
  mlir::MLIRContext *context;
  std::optional<std::string> error;
};

/// The tensor type of a shape, with `?` for each size that is not known.
mlir::RankedTensorType getTensorType(llvm::ArrayRef<Size> shape,
                                     mlir::Type element);

} // namespace pw

#endif // PW_DIALECTS_PW_SHAPESOLVER_H
