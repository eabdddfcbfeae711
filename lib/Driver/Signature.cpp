#include "lib/Driver/Signature.h"

#include "dialects/pw/ShapeSolver.h"
#include <bit>
#include <map>

using namespace llvm;

namespace pw {
namespace {

/// A sum of strides in bytes, each of which counts up to some number of times.
class StrideSum {
public:
  void add(int64_t stride, int64_t most) {
    if (stride && most)
      terms[stride] += most;
  }
  void add(const View &view) {
    auto width = static_cast<int64_t>(getByteWidth(view.element));
    add(1, width - 1);
    for (int64_t axis = std::ssize(view.shape), step = 1; axis--;
         step *= view.shape[axis])
      if (view.shape[axis] > 1)
        add(std::abs(view.strides ? view.strides[axis] : step) * width,
            view.shape[axis] - 1);
  }

  /// The problem is hard in general, so a long search ends with a yes.
  bool mayEqual(int64_t total) {
    int64_t reach = 0;
    for (auto [stride, most] : terms)
      reach += stride * most;
    return search(terms.begin(), total, reach);
  }

private:
  using Terms = std::map<int64_t, int64_t, std::greater<>>;

  bool search(Terms::iterator term, int64_t total, int64_t reach) {
    if (term == terms.end())
      return !total;
    auto [stride, most] = *term;
    reach -= stride * most;
    for (int64_t count = std::min(most, total / stride);
         count >= 0 && total - count * stride <= reach; --count)
      if (--steps < 0 || search(std::next(term), total - count * stride, reach))
        return true;
    return false;
  }

  Terms terms;
  int64_t steps = 1 << 16;
};

} // namespace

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

bool View::hasTooManyElements() const {
  uint64_t count = 1;
  for (int64_t size : shape)
    count = SaturatingMultiply<uint64_t>(count, std::max<int64_t>(size, 0));
  return count > maxElements;
}

// Each stride must clear all that the smaller ones reach.
bool View::mayOverlapItself() const {
  if (isContiguous())
    return false;
  SmallVector<std::pair<int64_t, int64_t>, PW_MAX_RANK> axes;
  for (auto [axis, size] : enumerate(shape))
    if (size > 1)
      axes.emplace_back(std::abs(strides[axis]), size);
  sort(axes);
  int64_t reach = 0;
  for (auto [stride, size] : axes)
    if (stride <= std::exchange(reach, reach + stride * (size - 1)))
      return true;
  return false;
}

// One view's bytes count up from its first, and the other's down from its last.
bool View::mayOverlap(const View &other) const {
  std::optional<runtime::Extent> own = getExtent(), its = other.getExtent();
  if (!own || !its || !own->overlaps(*its))
    return false;
  StrideSum sum;
  sum.add(*this);
  sum.add(other);
  return sum.mayEqual(its->end - 1 - own->begin);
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
