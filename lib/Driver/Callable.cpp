#include "lib/Driver/Callable.h"

#include <bit>
#include <cstring>

using namespace llvm;

namespace pw {
namespace {

/// Calls `visit` with the address of each element, in row-major order.
template <typename Visit>
void forEachElement(View view, Visit &visit) {
  if (view.shape.empty())
    return visit(std::bit_cast<std::byte *>(view.address));
  int64_t size = view.shape.consume_front(),
          step = *view.strides++ *
                 static_cast<int64_t>(getByteWidth(view.element));
  for (int64_t i = 0; i < size; ++i, view.address += step)
    forEachElement(view, visit);
}

enum class Direction : uint8_t { Gather, Scatter };

void copyElements(const View &strided, const Tensor &dense,
                  Direction direction) {
  size_t width = getByteWidth(strided.element);
  if (strided.isContiguous()) {
    std::byte *own = std::bit_cast<std::byte *>(strided.address);
    auto [from, to] = direction == Direction::Gather
                          ? std::pair(own, dense.buffer.get())
                          : std::pair(dense.buffer.get(), own);
    std::copy_n(from, dense.type.getBytes().value_or(0), to);
    return;
  }
  auto copy = [&, next = dense.buffer.get()](std::byte *element) mutable {
    if (direction == Direction::Gather)
      std::memcpy(next, element, width);
    else
      std::memcpy(element, next, width);
    next += width;
  };
  forEachElement(strided, copy);
}

} // namespace

Expected<Tensor> copyView(const View &view) {
  Expected<Tensor> dense = allocateTensor(view.getType());
  if (dense)
    copyElements(view, *dense, Direction::Gather);
  return dense;
}

Expected<View> Call::makeDense(const View &view, const char *role,
                               size_t number) {
  if (place.device)
    return makeError("on a GPU, {0} {1} of @{2} must be contiguous", role,
                     number, function.getSignature().name);
  Expected<Tensor> dense = allocateTensor(view.getType());
  if (!dense)
    return dense.takeError();
  standIns.emplace_back(view, std::move(*dense));
  return View{view.element, view.shape, nullptr,
              View::of(standIns.back().second).address};
}

Error Call::locate(const View &view, size_t slot, const char *role,
                   size_t number) {
  std::optional<runtime::Extent> extent = view.getExtent();
  if (!extent && view.hasTooManyElements())
    return makeError("{0} {1} of @{2} is {3}, but a tensor may have at most "
                     "2^48 elements",
                     role, number, function.getSignature().name,
                     view.getType().str());
  if (!extent)
    return makeError(
        "{0} {1} of @{2} cannot have the shape and strides that it "
        "claims",
        role, number, function.getSignature().name);
  extents[slot] = *extent;
  frame[PW_FRAME_HEADER + slot] = view.address;
  return Error::success();
}

Error Call::fillFrame(ArrayRef<View> inputs) {
  const Signature &signature = function.getSignature();
  size_t tensors = inputs.size() + signature.results.size();
  frame.resize_for_overwrite(PW_FRAME_HEADER + tensors);
  extents.resize_for_overwrite(tensors);
  for (auto [number, input] : enumerate(inputs)) {
    if (Error error = locate(input, number, "input", number))
      return error;
    frame.append(input.shape.begin(), input.shape.end());
  }
  for (const View &input : inputs)
    if (!input.isContiguous())
      frame.append(input.strides, input.strides + input.shape.size());
  resultSlots.clear();
  for (const TensorType &result : signature.results) {
    resultSlots.push_back(frame.size());
    frame.resize_for_overwrite(frame.size() + result.shape.size());
  }
  return Error::success();
}

Error Call::prepare(ArrayRef<View> inputs) {
  const Signature &signature = function.getSignature();
  if (Error error = signature.check(inputs))
    return error;
  size_t hostBytes = 0;
  for (std::optional<size_t> host : signature.hosts)
    if (auto extent = host ? inputs[*host].getExtent() : std::nullopt)
      hostBytes += extent->end - extent->begin;
  if (!place.device && hostBytes > runtime::maxSavedBytes)
    testedInputs.assign(inputs.begin(), inputs.end());
  // Code stores a result in its host as a contiguous tensor.
  SmallVector<View, 0> dense;
  for (std::optional<size_t> host : signature.hosts) {
    if (!host || inputs[*host].isContiguous() || !inputs[*host].getExtent())
      continue;
    if (dense.empty())
      inputs = dense = to_vector<0>(inputs);
    if (Error error =
            makeDense(inputs[*host], "input", *host).moveInto(dense[*host]))
      return error;
  }
  if (Error error = fillFrame(inputs))
    return error;
  for (int attempt = 0; attempt < Callable::maxAttempts; ++attempt) {
    if (Error error = function.getCode(inputs, place, attempt).moveInto(code))
      return error;
    if (code && runtime::prepare(code->entry, frame.data(), place.threads))
      return Error::success();
  }
  return takeRuntimeError();
}

ArrayRef<int64_t> Call::getResultShape(size_t result) const {
  return ArrayRef(frame).slice(
      resultSlots[result],
      function.getSignature().results[result].shape.size());
}

Expected<bool> Call::foreseesBadIndex() {
  if (testedInputs.empty())
    return false;
  Expected<Callable *> test = function.getIndexTest();
  if (!test)
    return test.takeError();
  if (!*test)
    return false;
  int64_t count = 0;
  Call call(**test, place);
  // The program itself will name what is wrong, if it meets the same fault.
  return errorToBool(call.prepare(testedInputs)) ||
         errorToBool(call.run(View{
             Element::i64, {}, nullptr, std::bit_cast<int64_t>(&count)})) ||
         count;
}

Error Call::run(ArrayRef<View> results) {
  const Signature &signature = function.getSignature();
  size_t arguments = signature.arguments.size(), gathered = standIns.size();
  if (results.size() != signature.results.size())
    return makeError("@{0} has {1} results, but was given {2}", signature.name,
                     signature.results.size(), results.size());
  for (auto [number, type, result] : enumerate(signature.results, results)) {
    if (result.element != type.element ||
        result.shape != getResultShape(number))
      return makeError("result {0} of @{1} must be {2}, but is {3}", number,
                       signature.name,
                       TensorType{type.element, getResultShape(number)}.str(),
                       result.getType().str());
    if (Error error = locate(result, arguments + number, "result", number))
      return error;
  }
  MutableArrayRef<runtime::Extent> written =
      MutableArrayRef(extents).drop_front(arguments);
  // A call that is likely to fail runs on copies, and leaves the hosts alone.
  bool sparesHosts = false;
  if (Error error = foreseesBadIndex().moveInto(sparesHosts))
    return error;
  for (auto [number, result, host] : enumerate(results, signature.hosts)) {
    if (result.isContiguous() && !(host && sparesHosts))
      continue;
    if (result.mayOverlapItself() ||
        any_of(results, [&, &own = result](const View &other) {
          return &other != &own && own.mayOverlap(other);
        }))
      return makeError("result {0} of @{1} overlaps itself or another result",
                       number, signature.name);
    Expected<View> dense = makeDense(result, "result", number);
    if (!dense)
      return dense.takeError();
    cantFail(locate(*dense, arguments + number, "result", number));
  }
  for (auto [extent, host] : zip(written, signature.hosts))
    extent.host = host ? static_cast<int32_t>(*host) : -1;

  for (auto &[strided, dense] : ArrayRef(standIns).take_front(gathered))
    copyElements(strided, dense, Direction::Gather);
  if (!runtime::run(code->entry, code->kernels.get(), frame.data(),
                    {extents.data(), arguments}, written, place))
    return takeRuntimeError();
  for (auto &[strided, dense] : ArrayRef(standIns).drop_front(gathered))
    copyElements(strided, dense, Direction::Scatter);
  return Error::success();
}

Expected<std::vector<Tensor>> Callable::call(ArrayRef<Tensor> inputs,
                                             const Place &place) {
  Call call(*this, place);
  if (Error error = call.prepare(getViews(inputs)))
    return error;
  std::vector<Tensor> results(signature.results.size());
  for (auto [number, result, host] : enumerate(results, signature.hosts)) {
    if (host)
      result = inputs[*host];
    else if (Error error = allocateTensor({signature.results[number].element,
                                           call.getResultShape(number)},
                                          place)
                               .moveInto(result))
      return error;
  }
  if (Error error = call.run(getViews(results)))
    return error;
  return results;
}

Expected<std::vector<Tensor>> Callable::callFromHost(ArrayRef<Tensor> inputs,
                                                     const Place &place) {
  Expected<std::vector<Tensor>> tensors = upload(inputs, place);
  if (tensors)
    tensors = call(*tensors, place);
  return tensors ? download(*tensors, place) : tensors.takeError();
}

} // namespace pw
