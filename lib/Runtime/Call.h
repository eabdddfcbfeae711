// Calls compiled code on a frame, as include/pw/abi.h describes.

#ifndef PW_LIB_RUNTIME_CALL_H
#define PW_LIB_RUNTIME_CALL_H

#include "lib/Runtime/Cuda.h"

#include <span>

namespace pw::runtime {

/// Where a call runs: on threads, or on a device if there is one.
struct Place {
  int64_t threads = 1;
  cuda::Device *device = nullptr;
  cuda::Handle stream = nullptr;
};

/// The addresses that an argument or a result spans.
struct Extent {
  int64_t begin, end;
  /// Of an element.
  int32_t width;
  /// For a result, the argument that it is stored in; otherwise -1.
  int32_t host;

  bool overlaps(const Extent &other) const {
    return begin < other.end && other.begin < end && begin != end &&
           other.begin != other.end;
  }
};

/// Checks the sizes in the frame, and writes those of the results.
bool prepare(const pwrt_code &code, int64_t *frame, int64_t threads);

/// Runs on a prepared frame that has its addresses. An argument that is not
/// aligned, or that a result would overwrite, is copied first. One that hosts a
/// result is copied into that result's buffer, unless it is there already.
bool run(const pwrt_code &code, cuda::Module *kernels, int64_t *frame,
         std::span<const Extent> arguments, std::span<const Extent> results,
         const Place &place);

/// The first of a library's variants that this machine can run.
const pwrt_code *selectCode(const pwrt_function &function);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_CALL_H
