#include "lib/Driver/DLPack.h"

#include <bit>

using namespace llvm;

namespace pw {
namespace {

/// Older headers lack these.
constexpr uint8_t codeBool = 6;
constexpr int deviceManaged = 13;

/// By Element.
constexpr std::array<DLDataType, 7> types{{{kDLFloat, 16, 1},
                                           {kDLBfloat, 16, 1},
                                           {kDLFloat, 32, 1},
                                           {kDLFloat, 64, 1},
                                           {codeBool, 8, 1},
                                           {kDLInt, 32, 1},
                                           {kDLInt, 64, 1}}};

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
  return types[static_cast<size_t>(element)];
}

Expected<View> fromDLPack(const DLTensor &tensor) {
  const auto *found = find_if(types, [&](DLDataType type) {
    return std::bit_cast<uint32_t>(type) ==
           std::bit_cast<uint32_t>(tensor.dtype);
  });
  if (found == types.end())
    return makeError("has elements of {0}, but pw takes float16, bfloat16, "
                     "float32, float64, bool, int32 and int64",
                     describe(tensor.dtype));
  if (tensor.ndim < 0 || tensor.ndim > PW_MAX_RANK)
    return makeError("has {0} axes, but pw takes 0 to {1}", tensor.ndim,
                     int{PW_MAX_RANK});
  if (tensor.ndim && !tensor.shape)
    return makeError("has a null shape");
  return View{static_cast<Element>(found - types.begin()),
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
