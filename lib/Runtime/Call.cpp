#include "lib/Runtime/Call.h"

#include "lib/Runtime/Error.h"
#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/Memory.h"
#include "lib/Runtime/Messages.h"
#include "lib/Runtime/Overlaps.h"

#include <algorithm>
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

/// A copy of the arguments that a call overwrites, if they are small.
class SavedHosts {
public:
  SavedHosts(std::span<const Extent> arguments, std::span<const Extent> results)
      : arguments(arguments), results(results) {
    forEach([&](int64_t, size_t bytes) { total += bytes; });
    copy([](int64_t host, int64_t saved, size_t bytes) {
      HostMemory::copy(saved, host, bytes);
    });
  }

  bool isWhole() const { return total <= maxSavedBytes; }
  void restore() { copy(HostMemory::copy); }

private:
  void forEach(auto visit) const {
    for (const Extent &result : results)
      if (isInPlace(result, arguments))
        visit(result.begin, result.end - result.begin);
  }
  void copy(auto move) {
    if (!total || !isWhole())
      return;
    forEach([&, next = std::bit_cast<int64_t>(&room[0])](int64_t host,
                                                         size_t bytes) mutable {
      move(host, next, bytes);
      next += static_cast<int64_t>(bytes);
    });
  }

  std::span<const Extent> arguments, results;
  size_t total = 0;
  std::byte room[maxSavedBytes];
};

} // namespace

bool runCode(const pwrt_code &code, int64_t *frame) {
  std::fill(frame + PW_FRAME_MESSAGE, frame + PW_FRAME_BAD_LOCK + 1, 0);
  code.run(frame);
  // After an interruption, an index may come from memory that nothing wrote.
  if (const InterruptScope *scope = InterruptScope::getCurrent();
      scope && scope->isRaised())
    return fail(Status::Interrupted, "the call was interrupted");
  const auto *message = std::bit_cast<const char *>(frame[PW_FRAME_MESSAGE]);
  return !message || reportMessage(classifyMessage(message), frame);
}

bool prepare(const pwrt_code &code, int64_t *frame, int64_t threads) {
  frame[PW_FRAME_THREADS] = threads;
  return !code.prepare(frame) || reportMessage(Status::Failed, frame);
}

bool runOnHost(const pwrt_code &code, int64_t *frame,
               std::span<const Extent> arguments,
               std::span<const Extent> results) {
  HostMemory memory;
  SavedHosts saved(arguments, results);
  if (runWith(memory, code, frame, arguments, results, saved.isWhole()))
    return true;
  saved.restore();
  return false;
}

const pwrt_code *selectCode(const pwrt_function &function) {
  int64_t level = pwrt_level();
  for (const pwrt_code &code : std::span(function.codes, function.variants))
    if (code.level <= level)
      return &code;
  fail("@%s was compiled for x86-64-v%" PRId64
       ", but this processor is x86-64-v%" PRId64,
       function.name, function.codes[function.variants - 1].level, level);
  return nullptr;
}

} // namespace pw::runtime

int64_t pwrt_level(void) {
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
