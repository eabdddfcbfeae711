// What pw and a distribution's archives of LLVM take from a glibc after 2.28.
// Only a portable wheel links this, and does not export it.

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <malloc.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

std::chrono::nanoseconds toDuration(const timespec &time) {
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::nanoseconds readClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return toDuration(now);
}

} // namespace

// NOLINTBEGIN: the names are glibc's.
extern "C" {

/// "There may be threads" is always a safe answer.
char __libc_single_threaded = 0;

pid_t gettid() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

uint32_t arc4random() noexcept {
  uint32_t word = 0;
  while (getrandom(&word, sizeof word, 0) < 0 && errno == EINTR)
    continue;
  return word;
}

/// LLVM reads only the bytes in use, for its timers.
struct mallinfo2 mallinfo2() noexcept {
  struct mallinfo2 wide{};
  wide.uordblks = static_cast<unsigned>(mallinfo().uordblks);
  return wide;
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           clockid_t clock, const timespec *deadline) {
  constexpr int64_t second = 1'000'000'000;
  int64_t end =
      (toDuration(*deadline) - readClock(clock) + readClock(CLOCK_REALTIME))
          .count();
  timespec byWallClock{end / second, end % second};
  return pthread_cond_timedwait(condition, mutex, &byWallClock);
}
}
// NOLINTEND
