// Calls on a device.

#include "lib/Runtime/CudaReplay.h"
#include "lib/Runtime/Overlaps.h"

#include <bit>

namespace pw::runtime {
namespace {

using Purpose = cuda::Launcher::Purpose;

/// The memory of `runWith`. The launcher gives it back when the call ends.
struct DeviceMemory {
  int64_t allocate(size_t bytes) {
    return bytes <= place.scratchBytes ? place.scratch
                                       : launcher.take(Purpose::Scratch, bytes);
  }
  static bool release(int64_t) { return true; }
  bool copy(int64_t to, int64_t from, size_t bytes) {
    return launcher.copy(to, from, bytes);
  }
  bool hasFailed() { return !launcher.flush(); }

  cuda::Launcher &launcher;
  const Place &place;
};

/// A graph holds addresses, but a caller's tensors move from call to call. So a
/// call of many launches runs on copies that stay in one place.
class Copies {
public:
  Copies(std::span<Extent> tensors, int64_t *addresses)
      : tensors(tensors), addresses(addresses) {}

  /// Whether they cost a tenth of what the launches take in a graph, or less.
  bool repay(int64_t steps) const {
    constexpr int64_t stepNanoseconds = 1100, copyNanoseconds = 2000,
                      bytesPerNanosecond = 1000;
    if (steps < cuda::minReplayedStepsWithProducts)
      return false;
    return std::ssize(tensors) * copyNanoseconds +
               countBytes() / bytesPerNanosecond <=
           steps * stepNanoseconds / 10;
  }

  /// Points the tensors at their copies, and fills those of the `arguments`.
  bool enter(cuda::Launcher &launcher, size_t arguments) {
    int64_t next = launcher.take(Purpose::Copies, countBytes());
    if (!next)
      return false;
    for (size_t i = 0; i < tensors.size(); next += measure(tensors[i++])) {
      Extent &tensor = tensors[i];
      if (tensor.host == Extent::onHost)
        continue;
      int64_t place = next + (tensor.begin & (alignment - 1)),
              shift = place - tensor.begin;
      if (i < arguments &&
          !launcher.copy(place, tensor.begin, tensor.end - tensor.begin))
        return false;
      tensor.begin += shift;
      tensor.end += shift;
      addresses[i] += shift;
    }
    return true;
  }

private:
  /// A copy is aligned just as its tensor is, since cuBLAS chooses its kernels
  /// by that, and with them the order of its sums.
  static constexpr int64_t alignment = 256;

  static int64_t measure(const Extent &tensor) {
    return (tensor.end - tensor.begin + 2 * alignment) & -alignment;
  }
  int64_t countBytes() const {
    int64_t bytes = 0;
    for (const Extent &tensor : tensors)
      bytes += measure(tensor);
    return bytes;
  }

  std::span<Extent> tensors;
  int64_t *addresses;
};

bool placeNumbers(cuda::Launcher &launcher, std::span<Extent> arguments,
                  int64_t *addresses) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    Extent &number = arguments[i];
    if (number.host != Extent::onHost)
      continue;
    addresses[i] = number.begin = launcher.placeNumber(
        std::bit_cast<const void *>(number.begin), number.width);
    number.end = number.begin + number.width;
    if (!number.begin)
      return false;
  }
  return true;
}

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
  cuda::Launcher launcher(*place.device, place.stream, kernels, place.traps);
  frame[PW_FRAME_THREADS] =
      std::bit_cast<int64_t>(static_cast<pwrt_launcher *>(&launcher));
  size_t count = arguments.size() + results.size();
  std::span tensors(static_cast<Extent *>(alloca(count * sizeof(Extent))),
                    count);
  std::ranges::copy(results, std::ranges::copy(arguments, tensors.begin()).out);
  std::span inputs = tensors.first(arguments.size()),
            outputs = tensors.last(results.size());
  int64_t *addresses = frame + PW_FRAME_HEADER;
  if (launcher.hasFailed() || !placeNumbers(launcher, inputs, addresses))
    return false;

  Copies copies(tensors, addresses);
  bool usesCopies = launcher.replays() && copies.repay(kernels.lastSteps);
  if (usesCopies &&
      (!SortedResults(results, static_cast<const Extent **>(
                                   alloca(results.size() * sizeof(void *))))
            .check() ||
       !copies.enter(launcher, arguments.size())))
    return false;
  DeviceMemory memory{launcher, place};
  if (!runWith(memory, code, frame, inputs, outputs)) {
    // The caller may free the tensors now, in the order of another stream.
    if (getStatus() == Status::BadIndex)
      launcher.wait();
    return false;
  }
  kernels.lastSteps = launcher.countSteps();
  for (size_t i = 0; usesCopies && i < results.size(); ++i)
    if (!launcher.copy(results[i].begin, outputs[i].begin,
                       results[i].end - results[i].begin))
      return false;
  return true;
}

} // namespace pw::runtime

int pwrt_call_cuda(pwrt_function *function, const int64_t *words) {
  return pw::runtime::callLibrary(*function, words, pw::runtime::openAndRun);
}
