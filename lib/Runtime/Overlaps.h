// What a call does on the host and on a device alike: it copies the arguments
// that its results would overwrite. A library without GPU code links only the
// host's instance, and so nothing of CUDA.

#ifndef PW_LIB_RUNTIME_OVERLAPS_H
#define PW_LIB_RUNTIME_OVERLAPS_H

#include "lib/Runtime/Call.h"
#include "lib/Runtime/Error.h"

#include <algorithm>
#include <alloca.h>

namespace pw::runtime {

/// Runs the code, and reports a bad index or an interruption.
bool runCode(const pwrt_code &code, int64_t *frame);

inline bool isAligned(const Extent &extent) {
  return !(extent.begin & (extent.width - 1));
}

/// The results that are not empty, in the order of their addresses. An
/// optimiser step has thousands.
class SortedResults {
public:
  /// `room` has a place for each result.
  SortedResults(std::span<const Extent> results, const Extent **room)
      : results(results) {
    size_t count = 0;
    for (const Extent &result : results)
      if (result.begin != result.end)
        room[count++] = &result;
    sorted = {room, count};
    std::ranges::sort(sorted, {}, &Extent::begin);
  }

  bool check() const {
    for (const Extent &result : results)
      if (!isAligned(result))
        return fail("result %td is not aligned to its elements of %d bytes",
                    &result - results.data(), result.width);
    auto clash = std::ranges::adjacent_find(
        sorted,
        [](const Extent *a, const Extent *b) { return a->overlaps(*b); });
    if (clash == sorted.end())
      return true;
    auto [first, second] = std::minmax(clash[0], clash[1]);
    return fail("results %td and %td overlap in memory", first - results.data(),
                second - results.data());
  }

  /// Whether a result overlaps the argument, other than the one that it hosts.
  bool overwrite(const Extent &argument, int64_t number) const {
    auto next =
        std::ranges::upper_bound(sorted, argument.begin, {}, &Extent::end);
    return next != sorted.end() && (*next)->overlaps(argument) &&
           !((*next)->host == number && (*next)->begin == argument.begin);
  }

  const std::span<const Extent> results;

private:
  std::span<const Extent *> sorted;
};

inline int64_t roundUp(int64_t bytes) {
  return (bytes + PW_ALIGNMENT - 1) & -int64_t{PW_ALIGNMENT};
}

inline bool isInPlace(const Extent &result, std::span<const Extent> arguments) {
  return result.host >= 0 && arguments[result.host].begin == result.begin;
}

/// `areHostsSaved` if the caller will put them back after a failure.
template <typename Memory>
bool runWith(Memory &memory, const pwrt_code &code, int64_t *frame,
             std::span<const Extent> arguments, std::span<const Extent> results,
             bool areHostsSaved = false) {
  SortedResults written(results, static_cast<const Extent **>(
                                     alloca(results.size() * sizeof(void *))));
  if (!written.check())
    return false;
  auto needsCopy = [&](const Extent &argument) {
    return !isAligned(argument) ||
           written.overwrite(argument, &argument - arguments.data());
  };
  int64_t used = roundUp(frame[PW_FRAME_SCRATCH_BYTES]), bytes = used;
  for (const Extent &argument : arguments)
    bytes += needsCopy(argument) ? roundUp(argument.end - argument.begin) : 0;
  int64_t scratch = bytes ? memory.allocate(bytes) : 0;
  if (bytes && !scratch)
    return false;

  bool isReady = true;
  int64_t *addresses = frame + PW_FRAME_HEADER;
  for (size_t i = 0; used < bytes && isReady; ++i) {
    const Extent &argument = arguments[i];
    if (!needsCopy(argument))
      continue;
    int64_t length = argument.end - argument.begin;
    isReady = memory.copy(scratch + used, argument.begin, length);
    addresses[i] += scratch + used - argument.begin;
    used += roundUp(length);
  }
  for (const Extent &result : written.results) {
    if (result.host < 0 || addresses[result.host] == result.begin)
      continue;
    isReady = isReady && memory.copy(result.begin, addresses[result.host],
                                     result.end - result.begin);
    addresses[result.host] = result.begin;
  }
  frame[PW_FRAME_SCRATCH] = scratch;
  bool hasRun = isReady && runCode(code, frame) && !memory.hasFailed();
  if (isReady && !hasRun && !areHostsSaved &&
      std::ranges::any_of(results, [&](const Extent &result) {
        return isInPlace(result, arguments);
      }))
    reportLostArguments();
  return (!scratch || memory.release(scratch)) && hasRun;
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_OVERLAPS_H
