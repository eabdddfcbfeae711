#include "dialects/pw/ShapeSolver.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace pw {

std::optional<int64_t> knownSize(Size size) {
  return size ? getConstantIntValue(size) : std::nullopt;
}

RankedTensorType getTensorType(ArrayRef<Size> shape, Type element) {
  auto sizes = llvm::map_to_vector(shape, [](Size size) {
    return knownSize(size).value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(sizes, element);
}

Shape ShapeSolver::shapeOf(Value tensor) {
  Shape shape;
  for (int64_t size : cast<RankedTensorType>(tensor.getType()).getShape())
    shape.push_back(ShapedType::isDynamic(size) ? Size() : constant(size));
  return shape;
}

Size ShapeSolver::constant(int64_t value) const {
  return IntegerAttr::get(IndexType::get(context), value);
}

Size ShapeSolver::add(Size a, Size b) {
  auto x = knownSize(a), y = knownSize(b);
  int64_t sum = 0;
  if (x && y && llvm::AddOverflow(*x, *y, sum))
    fail("has a size that overflows 64 bits");
  return x && y ? constant(sum) : Size();
}

Size ShapeSolver::subtract(Size a, Size b) {
  auto x = knownSize(a), y = knownSize(b);
  int64_t difference = 0;
  if (x && y && llvm::SubOverflow(*x, *y, difference))
    fail("has a size that overflows 64 bits");
  return x && y ? constant(difference) : Size();
}

Size ShapeSolver::multiply(Size a, Size b) {
  auto x = knownSize(a), y = knownSize(b);
  int64_t product = 0;
  if (x && y && llvm::MulOverflow(*x, *y, product))
    fail("has a size that overflows 64 bits");
  return x && y ? constant(product) : Size();
}

Size ShapeSolver::ceilDivide(Size a, int64_t divisor) {
  auto x = knownSize(a);
  return x ? constant(llvm::divideCeilSigned(*x, divisor)) : Size();
}

Size ShapeSolver::product(ArrayRef<Size> sizes) {
  Size result = constant(1);
  for (Size size : sizes)
    result = multiply(result, size);
  return result;
}

Size ShapeSolver::broadcast(Size a, Size b, Describe describe) {
  if (knownSize(a) == 1)
    return b;
  if (knownSize(b) == 1 || a == b)
    return a;
  if (knownSize(a) && knownSize(b))
    return equal(a, b, describe);
  return broadcastUnknown(a, b, describe);
}

void ShapeSolver::stretch(Size from, Size to, Describe describe) {
  if (knownSize(from) == 1 || from == to)
    return;
  if (knownSize(from) || knownSize(to) == 1)
    equal(from, to, describe);
  else
    stretchUnknown(from, to, describe);
}

Size ShapeSolver::equal(Size a, Size b, Describe describe) {
  if (a == b)
    return a;
  if (!knownSize(a) || !knownSize(b))
    return equalUnknown(a, b, describe);
  if (knownSize(a) != knownSize(b))
    fail(describe());
  return a;
}

void ShapeSolver::atMost(Size a, Size b, Describe describe) {
  auto x = knownSize(a), y = knownSize(b);
  if (!x || !y)
    atMostUnknown(a, b, describe);
  else if (*x > *y)
    fail(describe());
}

Size ShapeSolver::broadcastUnknown(Size a, Size b, Describe) {
  return knownSize(b) ? b : a;
}

Size ShapeSolver::equalUnknown(Size a, Size b, Describe) {
  return knownSize(b) ? b : a;
}

Shape ShapeSolver::fail(const Twine &message) {
  if (!error)
    error = message.str();
  return {};
}

Shape ShapeSolver::fail(const Clash &clash) {
  return fail(format(clash, [](Size) { return "?"; }));
}

std::string ShapeSolver::format(const Clash &clash,
                                function_ref<std::string(Size)> print) {
  std::string text;
  StringRef rest = clash.text;
  for (size_t at = 0; (at = rest.find('{')) != StringRef::npos;
       rest = rest.substr(at + 3)) {
    text += rest.take_front(at);
    const Shape &shape = clash.shapes[rest[at + 1] - '0'];
    if (shape.empty())
      text += "a scalar";
    llvm::ListSeparator times("x");
    for (Size size : shape) {
      auto known = knownSize(size);
      text += StringRef(times);
      text += known ? std::to_string(*known) : print(size);
    }
  }
  return text + rest.str();
}

} // namespace pw
