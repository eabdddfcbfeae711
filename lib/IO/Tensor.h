// A contiguous, row-major tensor in memory.

#ifndef PW_LIB_IO_TENSOR_H
#define PW_LIB_IO_TENSOR_H

#include "lib/Runtime/Element.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pw {

using runtime::Element;

/// Shares a block of memory, on the host or on a device.
using Buffer = std::shared_ptr<std::byte>;

std::optional<Element> parseElement(std::string_view name);
/// Every element type, for messages: "a, b or c".
std::string listElements(std::string_view runtime::ElementFacts::*spelling);

struct TensorType {
  /// In a signature, stands for any size.
  static constexpr int64_t anySize = -1;

  Element element;
  std::vector<int64_t> shape;

  bool operator==(const TensorType &) const = default;
  bool accepts(Element actual, std::span<const int64_t> sizes) const;
  int64_t getCount() const;
  /// Nothing if the count overflows.
  std::optional<size_t> getBytes() const;
  /// Such as `?x768xf32`.
  std::string str() const;
};

struct Tensor {
  TensorType type;
  Buffer buffer;

  template <typename T>
  T *data() const {
    return reinterpret_cast<T *>(buffer.get());
  }
};

/// The elements are not set.
llvm::Expected<Tensor> allocateTensor(const TensorType &type);
llvm::Expected<Tensor> copyTensor(const Tensor &tensor);

} // namespace pw

#endif // PW_LIB_IO_TENSOR_H
