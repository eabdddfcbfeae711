// What a function takes and returns, and the tensors that a caller gives it.

#ifndef PW_LIB_DRIVER_SIGNATURE_H
#define PW_LIB_DRIVER_SIGNATURE_H

#include "lib/IO/IO.h"
#include "lib/Runtime/Call.h"
#include "llvm/ADT/SmallVector.h"

namespace pw {

/// A caller's tensor, on the host or on a device.
struct View {
  Element element;
  llvm::ArrayRef<int64_t> shape;
  /// In elements; null for row-major.
  const int64_t *strides;
  int64_t address;

  static View of(const Tensor &tensor);
  TensorType getType() const { return {element, shape}; }
  bool isContiguous() const;
  /// Nothing if a size is negative, the elements are too many, or the addresses
  /// overflow.
  std::optional<runtime::Extent> getExtent() const;
  bool hasTooManyElements() const;
  /// Both need an extent. Two columns of a matrix do not overlap, though their
  /// extents do.
  bool mayOverlapItself() const;
  bool mayOverlap(const View &other) const;
};

llvm::SmallVector<View, 8> getViews(llvm::ArrayRef<Tensor> tensors);

struct Signature {
  std::string name;
  std::vector<TensorType> arguments, results;
  /// For each result, the argument whose buffer it is stored in.
  std::vector<std::optional<size_t>> hosts;
  /// As in the source, without the `%`; empty where there is none.
  std::vector<std::string> argumentNames;
  /// From `pw.name`; empty where there is none.
  std::vector<std::string> resultNames = {};
  /// Whether the program is known to have a product of matrices.
  bool hasProducts = false;

  /// Fails if the tensors are not arguments of this function.
  llvm::Error check(llvm::ArrayRef<View> inputs) const;
};

} // namespace pw

#endif // PW_LIB_DRIVER_SIGNATURE_H
