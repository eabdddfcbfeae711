#include "lib/Driver/Jit.h"
#include "lib/Driver/Parallelism.h"

#include <gtest/gtest.h>

#include <future>
#include <sys/wait.h>
#include <thread>

using llvm::cantFail;

namespace pw {
namespace {

Program parse(llvm::StringRef text) {
  return cantFail(
      Program::parse(llvm::MemoryBuffer::getMemBufferCopy(text), ""));
}
Tensor literal(llvm::StringRef text) { return cantFail(parseLiteral(text, 0)); }

constexpr llvm::StringLiteral addInPlace = R"(
  func.func @main(%a: tensor<?xf32> {pw.inplace = 0}, %b: tensor<?xf32>) -> tensor<?xf32> {
    %sum = pw.add %a, %b : tensor<?xf32>
    return %sum : tensor<?xf32>
  })";

TEST(Jit, ANewSizeIsNoNewCompile) {
  Program program = parse(addInPlace);
  Jit jit(program, cantFail(CpuTarget::create("native")), {.usesCache = false});
  cantFail(jit.call({literal("100xf32=1"), literal("100xf32=2")}, {}));
  auto spent = jit.getCompileTime();
  std::vector<Tensor> results =
      cantFail(jit.call({literal("70001xf32=1"), literal("70001xf32=2")}, {}));
  EXPECT_EQ(getFloat(results[0], 70000), 3);
  EXPECT_EQ(jit.getCompileTime(), spent);
}

TEST(Jit, InPlaceUsesTheArgumentAndSparesTheOthers) {
  Program program = parse(addInPlace);
  Jit jit(program, cantFail(CpuTarget::create("native")), {.usesCache = false});
  Tensor a = literal("99xf32=1"), b = literal("99xf32=2");
  EXPECT_EQ(cantFail(jit.call({a, b}, {}))[0].buffer, a.buffer);
  EXPECT_EQ(getFloat(a, 98), 3);
  EXPECT_EQ(getFloat(b, 98), 2);
  Call call(jit, {});
  cantFail(call.prepare(getViews({a, b})));
  EXPECT_EQ(call.getScratchBytes(), 0U);
}

bool compilesAndAdds(const Program &program, const CpuTarget &target) {
  Jit jit(program, target, {.usesCache = false});
  std::vector<Tensor> sum =
      cantFail(jit.call({literal("99999xf32=1"), literal("99999xf32=2")}, {}));
  return getFloat(sum[0], 99998) == 3;
}

TEST(Compiles, OfOtherSourcesDoNotWait) {
  Program held = parse(addInPlace);
  CpuTarget target = cantFail(CpuTarget::create("native"));
  std::vector<std::future<bool>> others(4);
  {
    CompilerLock::Guard guard(held.getLock());
    for (std::future<bool> &other : others)
      other = std::async(std::launch::async, [&] {
        return compilesAndAdds(parse(addInPlace), target);
      });
    for (std::future<bool> &other : others)
      EXPECT_EQ(other.wait_for(std::chrono::minutes(1)),
                std::future_status::ready);
  }
  for (std::future<bool> &other : others)
    EXPECT_TRUE(other.get());
}

TEST(Compiles, DestroyWhatWasDroppedMeanwhile) {
  CompilerLock lock;
  auto object = std::make_shared<int>();
  std::weak_ptr watched = object;
  {
    CompilerLock::Guard guard(lock);
    std::jthread([&] { lock.destroy(std::move(object)); }).join();
    EXPECT_FALSE(watched.expired());
  }
  EXPECT_TRUE(watched.expired());
}

TEST(Compiles, ThatOverlapLetAHostForkAndItsChildCompile) {
  std::array programs{parse(addInPlace), parse(addInPlace)};
  CpuTarget target = cantFail(CpuTarget::create("native"));
  std::vector<std::jthread> compilers;
  compilers.reserve(programs.size());
  for (const Program &program : programs)
    compilers.emplace_back([&](const std::stop_token &stop) {
      Tensor x = literal("9xf32=1");
      while (!stop.stop_requested()) {
        auto jit = std::make_shared<Jit>(program, target,
                                         JitOptions{.usesCache = false});
        cantFail(jit->call({x, x}, {}));
        program.getLock().destroy(std::move(jit));
        // As a profile does.
        CompilerLock::Guard guard(program.getLock());
        for (int round = 0; round < 1000; ++round)
          cantFail(allocateTensor({Element::f32, {1 << 20}}));
      }
    });
  for (int round = 0; round < 6; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3 * round + 1));
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(!compilesAndAdds(programs[round % 2], target));
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

void spin(int64_t units) {
  auto end =
      std::chrono::steady_clock::now() + units * std::chrono::microseconds(20);
  while (std::chrono::steady_clock::now() < end)
    continue;
}

void spinInEach(const int64_t *, int64_t begin, int64_t end, int64_t) {
  spin(end - begin);
}

/// Has a work of 2 + 4 * (1 + 10) + 3 units, and a span of 2 + (1 + 1) + 3.
class KnownGraph : public Callable {
public:
  KnownGraph() : Callable({}) {}

  llvm::Expected<const Code *> getCode(llvm::ArrayRef<View>, const Place &,
                                       int) override {
    return &code;
  }

private:
  static void nest(const int64_t *, int64_t begin, int64_t end, int64_t) {
    static int64_t chunksRun = 0;
    for (; begin < end; ++begin) {
      // Every call is disturbed, but each in another chunk.
      spin(++chunksRun % 3 ? 1 : 10);
      pwrt_parallel(spinInEach, nullptr, 10, INT64_MAX, 1);
    }
  }
  static void run(int64_t *) {
    spin(2);
    pwrt_parallel(nest, nullptr, 4, INT64_MAX, 1);
    Parallelism::startPart();
    pwrt_parallel(spinInEach, nullptr, 3, /*work=*/100, 1);
  }
  static int64_t prepare(int64_t *frame) {
    return frame[PW_FRAME_SCRATCH_BYTES] = 0;
  }
  Code code{nullptr, {1, prepare, run, nullptr}, nullptr};
};

TEST(Parallelism, CountsSerialPartsAndNestedKernelsButNoNoise) {
  KnownGraph function;
  Parallelism found = cantFail(Parallelism::measure(function, {}));
  EXPECT_NEAR(found.call.getParallelism(), 49.0 / 7, 0.7);
  ASSERT_EQ(found.parts.size(), 2U);
  EXPECT_NEAR(found.parts[0].getParallelism(), 46.0 / 4, 1.5);
  EXPECT_EQ(found.parts[1].getParallelism(), 1);
}

} // namespace
} // namespace pw
