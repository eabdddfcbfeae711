// Follows a NaN or an infinity back to the op that made it.

#ifndef PW_LIB_REFERENCE_HISTORY_H
#define PW_LIB_REFERENCE_HISTORY_H

#include "lib/Reference/Array.h"

namespace pw::reference {

/// An element of a tensor, by its row-major position.
struct Spot {
  Tensor tensor;
  int64_t position;

  /// Such as "nan at [2, 0]".
  std::string str() const;
};

/// The first NaN, or else the first infinity.
std::optional<Spot> findNonFinite(const Tensor &tensor);

/// How the interpreter came by each tensor that is not finite throughout.
class History {
public:
  void addResult(const Call &call, const Tensor &result);
  /// `part` is `whole` at a position of its first axis.
  void addPart(const Tensor &whole, int64_t position, const Tensor &part);
  void addStack(llvm::SmallVector<Tensor> parts, const Tensor &whole);

  struct Origin {
    /// Null if the element is an input's.
    mlir::Operation *op;
    Spot spot;
    /// The operands' elements for a pointwise op, and else their types.
    std::vector<std::string> operands;
  };
  /// Where the element was made. If that was a NaN from an infinity, the origin
  /// of the infinity comes first.
  llvm::Expected<llvm::SmallVector<Origin, 2>> trace(Spot spot) const;

private:
  struct Record {
    /// Keeps the buffer's address from being used again.
    Tensor tensor;
    /// With no op, the tensor is a run of the elements of these operands.
    Call call;
    int64_t offset;
  };
  void add(const Tensor &tensor, Call call, int64_t offset);

  llvm::DenseMap<const void *, Record> records;
};

} // namespace pw::reference

#endif // PW_LIB_REFERENCE_HISTORY_H
