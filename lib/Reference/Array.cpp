#include "lib/Reference/Array.h"

using namespace llvm;

namespace pw::reference {

Number readFlat(const Tensor &tensor, int64_t position) {
  return isFloat(tensor.type.element) ? Number(getFloat(tensor, position))
                                      : Number(getInteger(tensor, position));
}

Number read(const Tensor &tensor, ArrayRef<int64_t> index) {
  int64_t position = 0;
  for (auto [size, i] :
       zip_equal(tensor.type.shape, index.take_back(tensor.type.shape.size())))
    position = position * size + (size == 1 ? 0 : i);
  return readFlat(tensor, position);
}

void forEachIndex(ArrayRef<int64_t> shape,
                  function_ref<void(const Index &)> visit) {
  if (is_contained(shape, 0))
    return;
  Index index(shape.size());
  for (size_t axis = 1; axis;) {
    visit(index);
    for (axis = shape.size(); axis && ++index[axis - 1] == shape[axis - 1];
         --axis)
      index[axis - 1] = 0;
  }
}

Result generate(const TensorType &type,
                function_ref<Number(const Index &)> element) {
  if (any_of(type.shape, [](int64_t size) { return size < 0; }))
    return makeError("cannot make shape {0}: a size is negative",
                     formatShape(type.shape));
  Result tensor = allocateTensor(type);
  if (!tensor)
    return tensor;
  int64_t position = 0;
  forEachIndex(type.shape, [&](const Index &index) {
    Number number = element(index);
    if (type.element == Element::f32)
      setFloat(*tensor, position++, static_cast<float>(number));
    else if (isFloat(type.element))
      setFloat(*tensor, position++, static_cast<double>(number));
    else
      setInteger(*tensor, position++, static_cast<int64_t>(number));
  });
  return tensor;
}

std::string formatShape(const Index &shape) {
  return shape.empty()
             ? "a scalar"
             : formatv("{0:$[x]}", make_range(shape.begin(), shape.end()))
                   .str();
}

Expected<Index> broadcastShapes(const Index &a, const Index &b) {
  Index shape = a.size() > b.size() ? a : b;
  for (auto [size, x, y] : zip(reverse(shape), reverse(a), reverse(b))) {
    if (x != y && x != 1 && y != 1)
      return makeError("cannot broadcast {0} with {1}", formatShape(a),
                       formatShape(b));
    size = x == 1 ? y : x;
  }
  return shape;
}

Error checkStretches(const Index &from, const Index &to) {
  if (expectedToOptional(broadcastShapes(from, to)) == to)
    return Error::success();
  return makeError("cannot stretch {0} to {1}", formatShape(from),
                   formatShape(to));
}

} // namespace pw::reference
