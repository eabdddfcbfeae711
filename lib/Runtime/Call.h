// Calls compiled code on a frame, as include/pw/abi.h describes.

#ifndef PW_LIB_RUNTIME_CALL_H
#define PW_LIB_RUNTIME_CALL_H

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/Element.h"
#include "lib/Runtime/Entries.h"

#include <span>

namespace pw::runtime {

/// Where a call runs: on threads, or on a device if there is one.
struct Place {
  int64_t threads = 1;
  cuda::Device *device = nullptr;
  cuda::Handle stream = nullptr;
  /// Whether a bad index stops the device, so that the call need not wait.
  bool traps = false;
  /// The device's memory that the caller lends for temporaries, if any.
  int64_t scratch = 0;
  size_t scratchBytes = 0;
};

/// The addresses that an argument or a result spans.
struct Extent {
  int64_t begin, end;
  /// Of an element.
  int32_t width;
  /// For a result, the argument that it is stored in; otherwise -1.
  int32_t host;
  /// As `host`: an argument of a call on a device is one number on the host.
  static constexpr int32_t onHost = -2;

  bool overlaps(const Extent &other) const {
    return begin < other.end && other.begin < end && begin != end &&
           other.begin != other.end;
  }
};

/// Finds the extent of a library's tensor. Gives the size that it cannot have,
/// or else null.
inline const int64_t *measure(const pwrt_type &type, const int64_t *sizes,
                              int64_t address, Extent &extent) {
  auto width =
      static_cast<int32_t>(getByteWidth(static_cast<Element>(type.element)));
  int64_t bytes = width;
  bool isEmpty = false;
  for (const int64_t &size : std::span(sizes, type.rank)) {
    isEmpty |= !size;
    if (size < 0 || __builtin_mul_overflow(bytes, size ? size : 1, &bytes))
      return &size;
  }
  extent = {address, address + (isEmpty ? 0 : bytes), width,
            static_cast<int32_t>(type.host)};
  return nullptr;
}

/// Checks the sizes in the frame, and writes those of the results.
bool prepare(const pwrt_code &code, int64_t *frame, int64_t threads);

/// Arguments that host results are put back after a failure on the host, if
/// they are no larger than this together.
constexpr size_t maxSavedBytes = 4096;

bool runOnHost(const pwrt_code &code, int64_t *frame,
               std::span<const Extent> arguments,
               std::span<const Extent> results);
bool runOnDevice(const pwrt_code &code, cuda::Module &kernels, int64_t *frame,
                 std::span<const Extent> arguments,
                 std::span<const Extent> results, const Place &place);

/// Runs on a prepared frame that has its addresses. An argument that is not
/// aligned, or that a result would overwrite, is copied first. One that hosts a
/// result is copied into that result's buffer, unless it is there already.
inline bool run(const pwrt_code &code, cuda::Module *kernels, int64_t *frame,
                std::span<const Extent> arguments,
                std::span<const Extent> results, const Place &place) {
  return place.device
             ? runOnDevice(code, *kernels, frame, arguments, results, place)
             : runOnHost(code, frame, arguments, results);
}

/// The last step of a library's call on a GPU. `where` is the device and the
/// stream.
using DeviceRunner = bool (*)(const pwrt_code &code, cuda::Module &kernels,
                              int64_t *frame, std::span<const Extent> arguments,
                              std::span<const Extent> results,
                              const int64_t *where);
/// pwrt_call, or pwrt_call_cuda if there is a runner.
int callLibrary(pwrt_function &function, const int64_t *words,
                DeviceRunner runner);

/// The first of a library's variants that this machine can run.
const pwrt_code *selectCode(const pwrt_function &function);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_CALL_H
