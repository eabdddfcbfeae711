#include "lib/Runtime/Call.h"
#include "lib/Runtime/Cores.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/Machine.h"
#include "lib/Runtime/Memory.h"
#include "lib/Runtime/Threads.h"
#include "pw/abi.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <numeric>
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

/// Runs until `count` of its chunks have started, here or in other jobs.
void meet(const int64_t *words, int64_t, int64_t, int64_t) {
  auto &arrived = *std::bit_cast<std::atomic<int64_t> *>(words[0]);
  ++arrived;
  for (int wait = 0; arrived < words[1] && wait < 10'000; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_GE(arrived, words[1]);
}

void gather(std::atomic<int64_t> &arrived, int64_t count, int64_t threads,
            int64_t limit) {
  std::array captures{std::bit_cast<int64_t>(&arrived), count};
  pwrt_parallel(meet, captures.data(), threads, INT64_MAX, limit);
}

TEST(Threads, AreAllWokenFromTheirSleep) {
  for (int64_t threads : {2, 100, 100}) {
    std::atomic<int64_t> arrived;
    gather(arrived, threads, threads, threads);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(Threads, ServeSeveralCallersAtOnce) {
  std::atomic<int64_t> arrived;
  std::vector<std::jthread> callers(3);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] { gather(arrived, 9, 3, 7); });
}

TEST(Threads, JoinAJobThatStartedWhileTheyWereBusy) {
  std::atomic<int64_t> first, second;
  std::jthread early([&] { gather(first, 4, 3, 3); });
  while (first < 3)
    std::this_thread::yield();
  std::jthread late([&] { gather(second, 3, 3, 3); });
  while (!second)
    std::this_thread::yield();
  ++first;
}

TEST(Threads, RunTheJobsThatChunksStart) {
  auto nest = [](const int64_t *, int64_t begin, int64_t end, int64_t) {
    for (; begin < end; ++begin)
      EXPECT_TRUE(runsEachChunkOnce(300, 2 + begin % 70));
  };
  pwrt_parallel(nest, nullptr, 200, INT64_MAX, 40);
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

// A team of another size would make libgomp end threads and start new ones.
TEST(Threads, BorrowTheUsualTeamWhateverTheWork) {
  static thread_local int number = 0;
  const Team team{
      [](void (*work)(void *), void *data, unsigned threads, unsigned) {
        EXPECT_EQ(threads, 0U);
        std::vector<std::jthread> members;
        for (int member : {1, 2, 3, 300})
          members.emplace_back([=] { number = member, work(data); });
        work(data);
      },
      [] { return number; }};
  borrowThreads(&team);
  for (int64_t threads : {2, 7, 3})
    EXPECT_TRUE(runsEachChunkOnce(100, threads));
  borrowThreads(nullptr);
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

/// Records the order in which the chunks of an ordered kernel pass through two
/// sections. Only the turns protect `passed`, so ThreadSanitizer checks them.
struct TurnLog {
  int64_t share;
  std::array<std::vector<int64_t>, 2> passed = {};
  std::atomic<int64_t> started = 0;
  /// Whether the first chunk waits until another has overtaken it.
  bool holdsFirstChunk = false;
};

void takeTurns(const int64_t *words, int64_t begin, int64_t end,
               int64_t thread) {
  auto &log = *std::bit_cast<TurnLog *>(words[0]);
  EXPECT_GE(thread, 0);
  EXPECT_LT(thread, log.share);
  for (int64_t chunk = begin; chunk < end; ++chunk) {
    ++log.started;
    if (chunk == 0 && log.holdsFirstChunk) {
      for (int wait = 0; log.started < 2 && wait < 10'000; ++wait)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      EXPECT_GE(log.started, 2);
    }
    for (int64_t section : {0, 1}) {
      if (chunk % 3 == section)
        std::this_thread::yield();
      pwrt_begin_turn(section);
      log.passed[section].push_back(chunk);
      pwrt_end_turn(section);
    }
  }
}

void expectTurnsInOrder(TurnLog log, int64_t threads) {
  std::vector<int64_t> chunks(40);
  std::iota(chunks.begin(), chunks.end(), 0);
  auto address = std::bit_cast<int64_t>(&log);
  pwrt_ordered(takeTurns, &address, std::ssize(chunks), INT64_MAX, threads,
               log.share);
  for (const std::vector<int64_t> &section : log.passed)
    EXPECT_EQ(section, chunks);
}

TEST(OrderedChunks, OverlapAndPassEachSectionInOrder) {
  for (int64_t share : {1, 2, 5, 32})
    expectTurnsInOrder(
        {.share = share,
         .holdsFirstChunk = share > 1 && pw::runtime::countAllowedCores() > 1},
        share);
}

TEST(OrderedChunks, KeepTheirOrderInsideAnotherKernel) {
  auto nest = [](const int64_t *, int64_t begin, int64_t end, int64_t) {
    for (; begin < end; ++begin)
      expectTurnsInOrder({.share = 1 + begin % 8}, 32);
  };
  // The outer chunks leave most threads idle, and then none.
  for (int64_t chunks : {4, 48})
    pwrt_parallel(nest, nullptr, chunks, INT64_MAX, 32);
}

/// Calls a function of no tensors, whose one kernel captures the frame.
template <pwrt_kernel Kernel, int64_t Chunks>
bool callKernel(int64_t threads, int64_t first = 0) {
  std::array<int64_t, PW_FRAME_HEADER + 1> frame;
  frame.fill(-1);
  frame[PW_FRAME_THREADS] = threads;
  frame[PW_FRAME_SCRATCH_BYTES] = 0;
  frame.back() = first;
  pwrt_code code{1, nullptr,
                 [](int64_t *words) {
                   pwrt_parallel(Kernel, words, Chunks, INT64_MAX,
                                 words[PW_FRAME_THREADS]);
                 },
                 nullptr};
  return run(code, nullptr, frame.data(), {}, {}, {});
}

void meetBadIndices(const int64_t *frame, int64_t begin, int64_t end, int64_t) {
  static constexpr std::array messages{"f.py:10: {} is not below {}",
                                       "f.py:9: {} is not below {}"};
  int64_t first = frame[PW_FRAME_HEADER];
  for (int64_t chunk = begin; first && chunk < end; ++chunk)
    pwrt_bad_index(std::bit_cast<int64_t>(frame),
                   std::bit_cast<int64_t>(messages[chunk % 2]),
                   first + (999 - chunk) / 4, 5 + chunk % 4);
}

TEST(BadIndices, EachCallerIsToldOfItsOwnLeastOnAnyThreads) {
  std::vector<std::jthread> callers;
  for (int64_t first : {0, 10, 20})
    callers.emplace_back([first] {
      for (int64_t round = 0; round < 100; ++round) {
        ASSERT_EQ((callKernel<meetBadIndices, 1000>(1 + round % 4, first)),
                  first == 0);
        if (!first)
          continue;
        ASSERT_EQ(getStatus(), Status::BadIndex);
        ASSERT_EQ(getError(),
                  "f.py:9: " + std::to_string(first) + " is not below 6");
      }
    });
}

void dawdle(const int64_t *, int64_t begin, int64_t end, int64_t) {
  std::this_thread::sleep_for(std::chrono::milliseconds(end - begin));
}

void loopForever(const int64_t *, int64_t, int64_t, int64_t) {
  while (!pwrt_interrupted())
    std::this_thread::yield();
}

// Neither call would end within a day.
TEST(Interrupts, StopTheChunksAndTheLoopsInThem) {
  static const auto caller = std::this_thread::get_id();
  for (auto call : {callKernel<dawdle, 1 << 30>, callKernel<loopForever, 9>}) {
    for (int64_t threads : {1, 3}) {
      int checks = 0;
      InterruptScope scope(
          [](void *count) {
            EXPECT_EQ(std::this_thread::get_id(), caller);
            EXPECT_TRUE(runsEachChunkOnce(50, 2));
            return ++*static_cast<int *>(count) == 2;
          },
          &checks);
      EXPECT_FALSE(call(threads, 0));
      EXPECT_EQ(getStatus(), Status::Interrupted);
      EXPECT_EQ(checks, 2);
    }
    EXPECT_TRUE(runsEachChunkOnce(50, 3));
  }
}

using Owner = std::unique_ptr<std::byte, decltype(&release)>;
Owner take(size_t bytes) { return {allocate(bytes), release}; }

TEST(Buffers, OfOneSizeComeBackInTheirOrder) {
  std::vector<Owner> blocks;
  blocks.reserve(200);
  for (int i = 0; i < 200; ++i)
    blocks.push_back(take(40'000));
  std::array first{blocks[0].get(), blocks[1].get()};
  for (Owner &block : blocks)
    block.reset();
  for (int call = 0; call < 3; ++call) {
    Owner a = take(40'000), b = take(39'000);
    EXPECT_EQ((std::array{a.get(), b.get()}), first);
    a.reset();
  }
}

TEST(Buffers, ServeALoopAndGoBackToTheSystemAfterIt) {
  constexpr int64_t bytes = 20 << 20;
  if (getMemoryLimit() / 8 < 20 * bytes)
    GTEST_SKIP() << "the pool keeps too little on this machine";
  int64_t before = getMemoryInUse();
  for (int call = 0; call < 2; ++call) {
    std::array<std::byte *, 16> blocks{};
    for (std::byte *&block : blocks) {
      block = allocate(bytes);
      EXPECT_TRUE(!call || block[bytes / 2] == std::byte{7});
      std::memset(block, 7, call ? 0 : bytes);
    }
    std::ranges::for_each(blocks, release);
  }
  auto isLean = [&] { return getMemoryInUse() - before < 256 << 20; };
  for (int wait = 0; wait < 3000 && !isLean(); ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(isLean());
}

TEST(Buffers, AreAlignedAndReused) {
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
