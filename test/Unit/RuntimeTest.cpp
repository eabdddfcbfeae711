#include "lib/Runtime/Memory.h"
#include "lib/Runtime/Threads.h"
#include "pw/abi.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <sys/wait.h>
#include <thread>

namespace pw::runtime {
namespace {

/// Whether every chunk runs exactly once, on a thread whose number is in range.
bool runsEachChunkOnce(int64_t chunks, int64_t threads) {
  std::vector<std::atomic<int>> runs(chunks);
  std::array<int64_t, 2> captures{std::bit_cast<int64_t>(runs.data()), threads};
  auto kernel = [](const int64_t *words, int64_t begin, int64_t end,
                   int64_t thread) {
    for (int64_t chunk = begin; chunk < end; ++chunk)
      std::bit_cast<std::atomic<int> *>(words[0])[chunk] +=
          thread < words[1] ? 1 : 2;
  };
  pwrt_parallel(kernel, captures.data(), chunks, INT64_MAX, threads);
  return std::ranges::all_of(
      runs, [](const std::atomic<int> &count) { return count == 1; });
}

TEST(Threads, RunEachChunkOnceForManyCallers) {
  std::vector<std::jthread> callers(3);
  for (std::jthread &caller : callers)
    caller = std::jthread([] {
      for (int64_t round = 0; round < 2000; ++round)
        ASSERT_TRUE(runsEachChunkOnce(round % 67, 1 + round % 5));
    });
}

TEST(Threads, ShareTheWork) {
  static std::atomic<int> arrived;
  auto meet = [](const int64_t *, int64_t, int64_t, int64_t) {
    ++arrived;
    for (int wait = 0; arrived < 2 && wait < 10'000; ++wait)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(arrived, 2);
  };
  pwrt_parallel(meet, nullptr, 2, INT64_MAX, 2);
}

// It would share its number, and so its scratch, with a borrowed thread.
TEST(Threads, ALateWorkerKeepsOutOfABorrowedJob) {
  static thread_local bool isOfTeam = false;
  const Team team{[](void (*work)(void *), void *data, unsigned, unsigned) {
                    std::this_thread::yield();
                    isOfTeam = true;
                    work(data);
                  },
                  [] { return 0; }};
  auto idle = [](const int64_t *, int64_t, int64_t, int64_t) {};
  auto check = [](const int64_t *, int64_t, int64_t, int64_t) {
    EXPECT_TRUE(isOfTeam);
  };
  for (int round = 0; round < 2000; ++round) {
    pwrt_parallel(idle, nullptr, 4, INT64_MAX, 4);
    borrowThreads(&team);
    pwrt_parallel(check, nullptr, 64, INT64_MAX, 4);
    borrowThreads(nullptr);
  }
}

TEST(Threads, WorkAfterFork) {
  ASSERT_TRUE(runsEachChunkOnce(100, 3));
  pid_t child = fork();
  if (child == 0)
    _exit(runsEachChunkOnce(100, 3) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Buffers, AreAlignedAndReused) {
  using Owner = std::unique_ptr<std::byte, decltype(&release)>;
  auto take = [](size_t bytes) { return Owner(allocate(bytes), release); };
  auto first = std::bit_cast<uintptr_t>(take(3 << 20).get());
  Owner again = take(3 << 20);
  EXPECT_EQ(std::bit_cast<uintptr_t>(again.get()), first);
  EXPECT_NE(take(3 << 20), again);
  EXPECT_EQ(first % PW_ALIGNMENT, 0U);
  EXPECT_EQ(std::bit_cast<uintptr_t>(take(5).get()) % PW_ALIGNMENT, 0U);
  EXPECT_NE(take(0), nullptr);
  EXPECT_EQ(allocate(SIZE_MAX), nullptr);
}

} // namespace
} // namespace pw::runtime
