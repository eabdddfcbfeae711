// Tensors as text.

#include "lib/IO/IO.h"

#include <charconv>
#include <cmath>

using namespace llvm;

namespace pw {
namespace {

/// A larger tensor shows only this many entries at each end of an axis.
constexpr int64_t maxWholeCount = 200, edge = 3;

void printAxis(const Tensor &tensor, size_t axis, int64_t prefix,
               raw_ostream &stream) {
  ArrayRef<int64_t> shape = tensor.type.shape;
  if (axis == shape.size()) {
    stream << formatElement(tensor, prefix);
    return;
  }
  std::string separator =
      axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  bool isShortened =
      tensor.type.getCount() > maxWholeCount && shape[axis] > 2 * edge;
  stream << '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    stream << (i ? separator : "");
    if (isShortened && i == edge) {
      stream << "..." << separator;
      i = shape[axis] - edge;
    }
    printAxis(tensor, axis + 1, prefix * shape[axis] + i, stream);
  }
  stream << ']';
}

} // namespace

std::string formatElement(const Tensor &tensor, int64_t index) {
  Element element = tensor.type.element;
  if (element == Element::i1)
    return getInteger(tensor, index) ? "true" : "false";
  if (!isFloat(element))
    return std::to_string(getInteger(tensor, index));
  double value = getFloat(tensor, index);
  if (std::isnan(value))
    return "nan";
  std::array<char, 32> text{};
  if (element == Element::f64)
    return {text.begin(), std::to_chars(text.begin(), text.end(), value).ptr};
  return {
      text.begin(),
      std::to_chars(text.begin(), text.end(), static_cast<float>(value)).ptr};
}

std::string formatIndex(const TensorType &type, int64_t index) {
  std::vector<int64_t> position = type.shape;
  for (int64_t &size : reverse(position))
    index /= std::exchange(size, index % size);
  return formatv("[{0:$[, ]}]", make_range(position.begin(), position.end()));
}

void printTensor(const Tensor &tensor, raw_ostream &stream) {
  stream << tensor.type.str() << " ="
         << (tensor.type.shape.size() > 1 ? '\n' : ' ');
  if (tensor.type.getCount())
    printAxis(tensor, 0, 0, stream);
  else
    stream << "[]";
  stream << '\n';
}

} // namespace pw
