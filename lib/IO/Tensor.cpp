#include "lib/IO/Tensor.h"

#include "lib/Runtime/Memory.h"

#include <algorithm>

namespace pw {

std::optional<Element> parseElement(std::string_view name) {
  return runtime::findElement(
      [&](const runtime::ElementFacts &facts) { return facts.name == name; });
}

std::string listElements(std::string_view runtime::ElementFacts::*spelling) {
  std::string list;
  for (const runtime::ElementFacts &facts : runtime::elementFacts) {
    if (!list.empty())
      list += &facts == &runtime::elementFacts.back() ? " or " : ", ";
    list += facts.*spelling;
  }
  return list;
}

bool TensorType::accepts(Element actual, std::span<const int64_t> sizes) const {
  return element == actual &&
         std::ranges::equal(shape, sizes, [](int64_t own, int64_t size) {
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

llvm::Expected<Tensor> allocateTensor(const TensorType &type) {
  std::optional<size_t> bytes = type.getBytes();
  std::byte *data = bytes ? runtime::allocate(*bytes) : nullptr;
  if (!data)
    return llvm::createStringError(
        "there is not enough memory for a tensor of " +
        llvm::Twine(type.str()));
  return Tensor{type, Buffer(data, runtime::release)};
}

llvm::Expected<Tensor> copyTensor(const Tensor &tensor) {
  llvm::Expected<Tensor> copy = allocateTensor(tensor.type);
  if (copy)
    std::copy_n(tensor.data<char>(), tensor.type.getBytes().value_or(0),
                copy->data<char>());
  return copy;
}

} // namespace pw
