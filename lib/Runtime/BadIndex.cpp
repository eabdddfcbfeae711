// Keeps the least of a call's bad indices in its frame, so that the one named
// does not depend on which thread came first.

#include "pw/abi.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <sched.h>
#include <tuple>

namespace {

struct Report {
  int64_t message, index, size;

  /// By version order, line 9 comes before line 10.
  bool precedes(const Report &other) const {
    if (!other.message)
      return true;
    int order = message == other.message
                    ? 0
                    : strverscmp(std::bit_cast<const char *>(message),
                                 std::bit_cast<const char *>(other.message));
    return std::tuple(order, index, size) <
           std::tuple(0, other.index, other.size);
  }
};

} // namespace

void pwrt_bad_index(int64_t frame, int64_t message, int64_t index,
                    int64_t size) {
  auto slot = [words = std::bit_cast<int64_t *>(frame)](int number) {
    return std::atomic_ref(words[number]);
  };
  // Reports only decrease, and are written in the opposite order. So a mix of
  // two is no less than the later one, and most calls need no lock.
  auto isLeast = [&] {
    return Report{message, index, size}.precedes({slot(PW_FRAME_MESSAGE),
                                                  slot(PW_FRAME_BAD_INDEX),
                                                  slot(PW_FRAME_BAD_SIZE)});
  };
  if (!isLeast())
    return;
  while (slot(PW_FRAME_BAD_LOCK).exchange(1, std::memory_order_acquire))
    sched_yield();
  if (isLeast()) {
    slot(PW_FRAME_BAD_SIZE).store(size, std::memory_order_release);
    slot(PW_FRAME_BAD_INDEX).store(index, std::memory_order_release);
    slot(PW_FRAME_MESSAGE).store(message, std::memory_order_release);
  }
  slot(PW_FRAME_BAD_LOCK).store(0, std::memory_order_release);
}
