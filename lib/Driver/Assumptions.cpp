#include "lib/Driver/Assumptions.h"

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Ops.h"

using namespace mlir;

namespace pw {
namespace {

constexpr int64_t maxShortAxis = 16, minCountForShortAxis = 1024,
                  maxShortStride = 4;
/// A row of this length takes seconds, and only code that knows the length can
/// be interrupted inside it.
constexpr int64_t minHugeAxis = int64_t{1} << 31;

/// Few sizes are, so they cause few compiles. A square mask is not among them.
bool endsInNarrowSide(const View &input) {
  constexpr int64_t maxWidth = 256, grain = 8;
  int64_t width = input.shape.back();
  return llvm::is_contained({Element::f16, Element::bf16, Element::f32},
                            input.element) &&
         width <= maxWidth && width % grain == 0 &&
         width < std::ranges::max(input.shape);
}

} // namespace

Assumptions::Assumptions(const Signature &signature, ArrayRef<View> inputs,
                         bool specializes, Backend backend) {
  bool mayHaveChains = backend != Backend::Cpu && signature.hasProducts;
  for (auto [declared, input] : llvm::zip(signature.arguments, inputs)) {
    int64_t count = 1;
    for (auto [axis, size] : llvm::enumerate(input.shape)) {
      count *= size;
      bool isShortLast =
          axis + 1 == input.shape.size() && count >= minCountForShortAxis &&
          (size <= maxShortAxis || (mayHaveChains && endsInNarrowSide(input)));
      words.push_back(specializes &&
                              (size <= 1 || isShortLast || size >= minHugeAxis)
                          ? size
                          : declared.shape[axis]);
    }
    words.push_back(!input.isContiguous());
    for (size_t axis = 0, rank = words.back() ? input.shape.size() : 0;
         axis < rank; ++axis) {
      int64_t stride = input.shape[axis] == 1 ? 0 : input.strides[axis];
      words.push_back(stride >= 0 && stride <= maxShortStride ? stride : -1);
    }
  }
}

void Assumptions::applyTo(func::FuncOp function,
                          const Signature &signature) const {
  ArrayRef<int64_t> rest = words;
  for (auto [argument, declared] : llvm::enumerate(signature.arguments)) {
    function.removeArgAttr(argument, kernel::stridesAttrName);
    if (words.empty())
      continue;
    auto take = [&, rank = declared.shape.size()] {
      return DenseI64ArrayAttr::get(
          function.getContext(),
          std::exchange(rest, rest.drop_front(rank)).take_front(rank));
    };
    if (DenseI64ArrayAttr sizes = take();
        sizes.asArrayRef() != ArrayRef(declared.shape))
      function.setArgAttr(argument, sizesAttrName, sizes);
    if (rest.consume_front())
      function.setArgAttr(argument, kernel::stridesAttrName, take());
  }
}

} // namespace pw
