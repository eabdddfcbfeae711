#include "lib/Driver/DLPack.h"

#include <bit>

using namespace llvm;

namespace pw {
namespace {

/// Older headers lack it.
constexpr int deviceManaged = 13;

std::string describe(DLDataType type) {
  static constexpr std::array kinds{"int",    "uint",    "float", "opaque",
                                    "bfloat", "complex", "bool"};
  return formatv("{0}{1}{2}",
                 type.code < kinds.size() ? kinds[type.code] : "unknown",
                 unsigned{type.bits},
                 type.lanes == 1 ? "" : "x" + std::to_string(type.lanes));
}

std::string describe(int ordinal) {
  return ordinal < 0 ? "the CPU" : "CUDA device " + std::to_string(ordinal);
}

} // namespace

DLDataType toDLPack(Element element) {
  const runtime::ElementFacts &facts = getFacts(element);
  return {facts.dlpackCode, static_cast<uint8_t>(8 * facts.bytes), 1};
}

Expected<View> fromDLPack(const DLTensor &tensor) {
  DLDataType type = tensor.dtype;
  std::optional<Element> element =
      runtime::findElement([&](const runtime::ElementFacts &facts) {
        return facts.dlpackCode == type.code && 8 * facts.bytes == type.bits;
      });
  if (!element || type.lanes != 1)
    return makeError("has elements of {0}, but pw takes {1}", describe(type),
                     listElements(&runtime::ElementFacts::dtype));
  if (tensor.ndim < 0 || tensor.ndim > PW_MAX_RANK)
    return makeError("has {0} axes, but pw takes 0 to {1}", tensor.ndim,
                     int{PW_MAX_RANK});
  if (tensor.ndim && !tensor.shape)
    return makeError("has a null shape");
  return View{*element,
              {tensor.shape, static_cast<size_t>(tensor.ndim)},
              tensor.strides,
              static_cast<int64_t>(std::bit_cast<uint64_t>(tensor.data) +
                                   tensor.byte_offset)};
}

Error CommonDevice::add(DLDevice device) {
  auto kind = std::bit_cast<int>(device.device_type);
  bool isHost = kind == kDLCPU || kind == kDLCUDAHost;
  if (!isHost &&
      ((kind != kDLCUDA && kind != deviceManaged) || device.device_id < 0))
    return makeError(
        "is on device {0} of DLPack's type {1}, but pw runs on the "
        "CPU and on CUDA",
        device.device_id, kind);
  int own = isHost ? -1 : device.device_id;
  if (ordinal.value_or(own) != own)
    return makeError("is on {0}, but an earlier tensor is on {1}",
                     describe(own), describe(get()));
  ordinal = own;
  return Error::success();
}

} // namespace pw
