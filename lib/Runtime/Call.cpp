#include "lib/Runtime/Call.h"

#include "lib/Runtime/Error.h"
#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/Memory.h"

#include <algorithm>
#include <alloca.h>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstring>

namespace pw::runtime {
namespace {

/// Scratch up to this size lies on the stack.
constexpr int64_t maxStackBytes = 2048;

bool reportMessage(Status status, const int64_t *frame) {
  std::array<char, 2048> text{};
  size_t length = 0;
  int slot = PW_FRAME_MESSAGE_SIZES;
  for (const auto *at = std::bit_cast<const char *>(frame[PW_FRAME_MESSAGE]);
       *at && length + 32 < text.size(); ++at) {
    if (at[0] != '{' || at[1] != '}') {
      text[length++] = *at;
      continue;
    }
    ++at;
    length += slot < PW_FRAME_HEADER
                  ? std::snprintf(&text[length], 32, "%" PRId64, frame[slot++])
                  : std::snprintf(&text[length], 32, "?");
  }
  return fail(status, text.data());
}

bool runCode(const pwrt_code &code, int64_t *frame) {
  std::fill(frame + PW_FRAME_MESSAGE, frame + PW_FRAME_BAD_LOCK + 1, 0);
  code.run(frame);
  // After an interruption, an index may come from memory that nothing wrote.
  if (const InterruptScope *scope = InterruptScope::getCurrent();
      scope && scope->isRaised())
    return fail(Status::Interrupted, "the call was interrupted");
  return !frame[PW_FRAME_MESSAGE] || reportMessage(Status::BadIndex, frame);
}

/// The host's memory, with the interface of a cuda::Stream.
class HostMemory {
public:
  int64_t allocate(size_t bytes) {
    isOnStack = bytes <= maxStackBytes;
    std::byte *data = isOnStack ? stack : runtime::allocate(bytes);
    if (!data)
      fail("there is not enough memory for %zu bytes of temporaries", bytes);
    return std::bit_cast<int64_t>(data);
  }
  bool release(int64_t address) const {
    if (!isOnStack)
      runtime::release(std::bit_cast<std::byte *>(address));
    return true;
  }
  static bool copy(int64_t to, int64_t from, size_t bytes) {
    if (bytes)
      std::memcpy(std::bit_cast<void *>(to), std::bit_cast<void *>(from),
                  bytes);
    return true;
  }
  static bool hasFailed() { return false; }

private:
  alignas(PW_ALIGNMENT) std::byte stack[maxStackBytes];
  bool isOnStack;
};

bool isAligned(const Extent &extent) {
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

int64_t roundUp(int64_t bytes) {
  return (bytes + PW_ALIGNMENT - 1) & -int64_t{PW_ALIGNMENT};
}

template <typename Memory>
bool runWith(Memory &memory, const pwrt_code &code, int64_t *frame,
             std::span<const Extent> arguments, const SortedResults &written) {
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
  isReady = isReady && runCode(code, frame) && !memory.hasFailed();
  return (!scratch || memory.release(scratch)) && isReady;
}

int64_t getLevel() {
#if defined(__x86_64__)
  // A constructor of the caller's may run before the one that does this.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
    return 1;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return 2;
  return __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl")
             ? 4
             : 3;
#else
  return 1;
#endif
}

} // namespace

bool prepare(const pwrt_code &code, int64_t *frame, int64_t threads) {
  frame[PW_FRAME_THREADS] = threads;
  return !code.prepare(frame) || reportMessage(Status::Failed, frame);
}

bool run(const pwrt_code &code, cuda::Module *kernels, int64_t *frame,
         std::span<const Extent> arguments, std::span<const Extent> results,
         const Place &place) {
  SortedResults written(results, static_cast<const Extent **>(
                                     alloca(results.size() * sizeof(void *))));
  if (!written.check())
    return false;
  if (!place.device) {
    HostMemory memory;
    return runWith(memory, code, frame, arguments, written);
  }
  cuda::Launcher launcher(*place.device, place.stream, *kernels);
  frame[PW_FRAME_THREADS] =
      std::bit_cast<int64_t>(static_cast<pwrt_launcher *>(&launcher));
  return !launcher.hasFailed() &&
         runWith(launcher, code, frame, arguments, written);
}

const pwrt_code *selectCode(const pwrt_function &function) {
  int64_t level = getLevel();
  for (const pwrt_code &code : std::span(function.codes, function.variants))
    if (code.level <= level)
      return &code;
  fail("@%s was compiled for x86-64-v%" PRId64
       ", but this processor is x86-64-v%" PRId64,
       function.name, function.codes[function.variants - 1].level, level);
  return nullptr;
}

} // namespace pw::runtime
