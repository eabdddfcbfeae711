#include "lib/Runtime/Tensor.h"

#include <algorithm>
#include <array>

namespace pw::runtime {
namespace {

constexpr std::array<std::string_view, 7> names{"f16", "bf16", "f32", "f64",
                                                "i1",  "i32",  "i64"};
constexpr std::array<size_t, 7> widths{2, 2, 4, 8, 1, 4, 8};

} // namespace

std::string_view getName(Element element) {
  return names[static_cast<size_t>(element)];
}
size_t getByteWidth(Element element) {
  return widths[static_cast<size_t>(element)];
}

std::optional<Element> parseElement(std::string_view name) {
  const auto *found = std::ranges::find(names, name);
  if (found == names.end())
    return std::nullopt;
  return static_cast<Element>(found - names.begin());
}

bool TensorType::accepts(const TensorType &actual) const {
  return element == actual.element &&
         std::ranges::equal(shape, actual.shape, [](int64_t own, int64_t size) {
           return own == anySize || own == size;
         });
}

int64_t TensorType::getCount() const {
  return static_cast<int64_t>(getBytes().value_or(0) / getByteWidth(element));
}

std::optional<size_t> TensorType::getBytes() const {
  // As in NumPy, a size of 0 does not excuse others that are too large.
  auto bytes = static_cast<int64_t>(getByteWidth(element));
  for (int64_t size : shape)
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      return std::nullopt;
  return std::ranges::count(shape, 0) ? 0 : bytes;
}

std::string TensorType::str() const {
  std::string text;
  for (int64_t size : shape)
    text += (size == anySize ? "?" : std::to_string(size)) + "x";
  return text += getName(element);
}

std::optional<Tensor> Tensor::allocate(TensorType type) {
  std::optional<size_t> bytes = type.getBytes();
  Buffer buffer = bytes ? runtime::allocate(*bytes) : nullptr;
  if (!buffer)
    return std::nullopt;
  return Tensor{std::move(type), std::move(buffer)};
}

std::string describeLackOfMemory(const TensorType &type) {
  return "there is not enough memory for a tensor of " + type.str();
}

} // namespace pw::runtime
