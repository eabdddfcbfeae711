// Single elements of a tensor of any type.

#include "lib/IO/IO.h"

#include "llvm/ADT/APFloat.h"

using namespace llvm;

namespace pw {

const fltSemantics &getSemantics(Element element) {
  if (element == Element::f16 || element == Element::bf16)
    return element == Element::f16 ? APFloat::IEEEhalf() : APFloat::BFloat();
  return element == Element::f32 ? APFloat::IEEEsingle()
                                 : APFloat::IEEEdouble();
}

double getFloat(const Tensor &tensor, int64_t index) {
  Element element = tensor.type.element;
  if (element == Element::f32 || element == Element::f64)
    return element == Element::f32 ? tensor.data<float>()[index]
                                   : tensor.data<double>()[index];
  if (!isFloat(element))
    return static_cast<double>(getInteger(tensor, index));
  return APFloat(getSemantics(element),
                 APInt(16, tensor.data<uint16_t>()[index]))
      .convertToDouble();
}

int64_t getInteger(const Tensor &tensor, int64_t index) {
  if (tensor.type.element == Element::i1)
    return tensor.data<uint8_t>()[index] != 0;
  return tensor.type.element == Element::i32 ? tensor.data<int32_t>()[index]
                                             : tensor.data<int64_t>()[index];
}

void setFloat(const Tensor &tensor, int64_t index, double value) {
  if (tensor.type.element == Element::f64) {
    tensor.data<double>()[index] = value;
  } else if (tensor.type.element == Element::f32) {
    tensor.data<float>()[index] = static_cast<float>(value);
  } else {
    APFloat half(value);
    bool isInexact = false;
    half.convert(getSemantics(tensor.type.element),
                 APFloat::rmNearestTiesToEven, &isInexact);
    tensor.data<uint16_t>()[index] = half.bitcastToAPInt().getZExtValue();
  }
}

void setInteger(const Tensor &tensor, int64_t index, int64_t value) {
  if (tensor.type.element == Element::i1)
    tensor.data<uint8_t>()[index] = value & 1;
  else if (tensor.type.element == Element::i32)
    tensor.data<int32_t>()[index] = static_cast<int32_t>(value);
  else
    tensor.data<int64_t>()[index] = value;
}

} // namespace pw
