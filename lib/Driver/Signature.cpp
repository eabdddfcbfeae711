#include "lib/Driver/Signature.h"

#include "dialects/pw/ShapeSolver.h"
#include <bit>

using namespace llvm;

namespace pw {

View View::of(const Tensor &tensor) {
  return {tensor.type.element, tensor.type.shape, nullptr,
          std::bit_cast<int64_t>(tensor.buffer.get())};
}

SmallVector<View, 8> getViews(ArrayRef<Tensor> tensors) {
  return map_to_vector<8>(tensors, View::of);
}

bool View::isContiguous() const {
  if (!strides || is_contained(shape, 0))
    return true;
  uint64_t expected = 1;
  for (size_t axis = shape.size(); axis--; expected *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != static_cast<int64_t>(expected))
      return false;
  return true;
}

std::optional<runtime::Extent> View::getExtent() const {
  auto width = static_cast<int32_t>(getByteWidth(element));
  runtime::Extent extent{address, address, width, -1};
  int64_t bytes = width;
  bool isEmpty = false, overflows = false;
  for (int64_t size : shape) {
    isEmpty |= !size;
    overflows |= size < 0 || MulOverflow(bytes, size ? size : 1, bytes);
  }
  if (overflows || bytes > maxElements * width)
    return std::nullopt;
  if (isEmpty)
    return extent;
  overflows =
      AddOverflow<int64_t>(address, strides ? width : bytes, extent.end);
  for (size_t axis = 0; strides && axis < shape.size(); ++axis) {
    int64_t reach = 0, &side = strides[axis] < 0 ? extent.begin : extent.end;
    overflows |= MulOverflow((shape[axis] - 1) * width, strides[axis], reach) ||
                 AddOverflow(side, reach, side);
  }
  return overflows ? std::nullopt : std::optional(extent);
}

Error Signature::check(ArrayRef<View> inputs) const {
  if (inputs.size() != arguments.size())
    return makeError("@{0} takes {1} inputs, but was given {2}", name,
                     arguments.size(), inputs.size());
  for (auto [number, type, input] : enumerate(arguments, inputs))
    if (!type.accepts(input.element, input.shape))
      return makeError("input {0} of @{1} must be {2}, but is {3}", number,
                       name, type.str(), input.getType().str());
  return Error::success();
}

} // namespace pw
