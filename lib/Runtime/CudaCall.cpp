// Calls on a device.

#include "lib/Runtime/Overlaps.h"

#include <bit>

namespace pw::runtime {
namespace {

bool openAndRun(const pwrt_code &code, cuda::Module &kernels, int64_t *frame,
                std::span<const Extent> arguments,
                std::span<const Extent> results, const int64_t *where) {
  Place place{1, cuda::Platform::getSystem().open(static_cast<int>(where[0])),
              std::bit_cast<cuda::Handle>(where[1])};
  return place.device &&
         runOnDevice(code, kernels, frame, arguments, results, place);
}

} // namespace

bool runOnDevice(const pwrt_code &code, cuda::Module &kernels, int64_t *frame,
                 std::span<const Extent> arguments,
                 std::span<const Extent> results, const Place &place) {
  cuda::Launcher launcher(*place.device, place.stream, kernels);
  frame[PW_FRAME_THREADS] =
      std::bit_cast<int64_t>(static_cast<pwrt_launcher *>(&launcher));
  return !launcher.hasFailed() &&
         runWith(launcher, code, frame, arguments, results);
}

} // namespace pw::runtime

int pwrt_call_cuda(pwrt_function *function, const int64_t *words) {
  return pw::runtime::callLibrary(*function, words, pw::runtime::openAndRun);
}
