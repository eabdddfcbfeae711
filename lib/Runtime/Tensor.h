// A contiguous, row-major tensor in memory.

#ifndef PW_LIB_RUNTIME_TENSOR_H
#define PW_LIB_RUNTIME_TENSOR_H

#include "lib/Runtime/Buffer.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pw::runtime {

/// An `i1` takes a byte.
enum class Element : uint8_t { f16, bf16, f32, f64, i1, i32, i64 };

std::string_view getName(Element element);
std::optional<Element> parseElement(std::string_view name);
size_t getByteWidth(Element element);
inline bool isFloat(Element element) { return element <= Element::f64; }

struct TensorType {
  /// In a signature, stands for any size.
  static constexpr int64_t anySize = -1;

  Element element;
  std::vector<int64_t> shape;

  bool operator==(const TensorType &) const = default;
  bool accepts(const TensorType &actual) const;
  int64_t getCount() const;
  /// Nothing if the count overflows.
  std::optional<size_t> getBytes() const;
  /// Such as `?x768xf32`.
  std::string str() const;
};

struct Tensor {
  TensorType type;
  Buffer buffer;

  /// Nothing if there is not enough memory. The elements are not set.
  static std::optional<Tensor> allocate(TensorType type);

  template <typename T>
  T *data() const {
    return reinterpret_cast<T *>(buffer.get());
  }
};

std::string describeLackOfMemory(const TensorType &type);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_TENSOR_H
