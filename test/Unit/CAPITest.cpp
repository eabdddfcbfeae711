#include "pw/pw.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstring>
#include <fstream>
#include <numeric>
#include <sys/wait.h>
#include <thread>

namespace pw::api {
namespace {

constexpr std::string_view source = R"(
  !x = tensor<?x?xf32>
  func.func @main(%x: !x, %scale: tensor<?xf32>) -> !x {
    %y = pw.mul %x, %scale : !x, tensor<?xf32>
    return %y : !x
  }
  func.func @step(%x: !x {pw.inplace = 0}, %y: !x) -> (!x, !x) {
    %sum = pw.add %x, %y : !x
    %difference = pw.sub %x, %y : !x
    return %sum, %difference : !x, !x
  })";

constexpr int64_t square[]{2, 2}, turned[]{1, 2};
using Four = std::array<float, 4>;

Function lookup(const char *name = nullptr) {
  return Module(source, "test.mlir", PW_NO_CACHE).lookup(name);
}

#define EXPECT_REFUSED(succeeds, message)                                      \
  do {                                                                         \
    EXPECT_FALSE(succeeds);                                                    \
    EXPECT_PRED_FORMAT2(testing::IsSubstring, message, pw_error());            \
  } while (false)

/// Whether the gradient of rows of 1000 comes out right.
bool sumsColumns(const Function &gradient, int64_t rows) {
  const int64_t shape[]{rows, 1000};
  std::vector<float> x(rows * 1000, 2), scale(1000, 3), y = x, dx = x,
                                                        ds = scale;
  return gradient.call(
             {view(x.data(), 2, shape), view(scale.data(), 1, shape + 1)},
             {view(y.data(), 2, shape), view(dx.data(), 2, shape),
              view(ds.data(), 1, shape + 1)}) &&
         std::ranges::count(y, 6) == rows * 1000 &&
         std::ranges::count(ds, 2 * rows) == 1000;
}

int64_t getResidentBytes() {
  int64_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(CAPI, DescribesAndInfers) {
  Function vjp = lookup().vjp({1});
  pw_type type{};
  ASSERT_EQ(pw_argument_count(vjp.get()), 3U);
  ASSERT_EQ(pw_argument_type(vjp.get(), 1, &type), 0);
  EXPECT_EQ(std::pair(type.ndim, type.shape[0]), std::pair(1, int64_t{-1}));
  EXPECT_REFUSED(!pw_result_type(vjp.get(), 2, &type), "2 is not below 2");

  const int64_t column[]{7, 1}, row[]{5};
  const float *none = nullptr;
  auto types = lookup().infer({view(none, 2, column), view(none, 1, row)});
  ASSERT_TRUE(types);
  EXPECT_EQ(types->at(0).shape[0], 7);
  EXPECT_EQ(types->at(0).shape[1], 5);
  EXPECT_REFUSED(lookup().infer({view(none, 2, square), view(none, 1, row)}),
                 "test.mlir:4");
}

TEST(CAPI, ReturnsErrorsWithoutPrinting) {
  testing::internal::CaptureStderr();
  EXPECT_REFUSED(Module("func.func @f() { pw.absent }", "bad.mlir"),
                 "bad.mlir:1");
  EXPECT_REFUSED(Module(source, nullptr, 64), "flags");
  EXPECT_REFUSED(pw_compile(nullptr, 0, nullptr, 0), "null");
  EXPECT_REFUSED(pw_lookup(nullptr, "main"), "null");
  EXPECT_REFUSED(lookup("absent"), "no function @absent");
  EXPECT_REFUSED(lookup().grad({5}), "error");
  EXPECT_REFUSED(!pw_call(nullptr, nullptr, 0, nullptr, 0), "null");

  Function f = lookup();
  Four x{}, y{};
  DLTensor good = view(x.data(), 2, square), scale = view(x.data(), 1, square),
           result = view(y.data(), 2, square);
  auto callWith = [&](auto change) {
    DLTensor bad = good;
    change(bad);
    return f.call({bad, scale}, {result});
  };
  int64_t negative[]{-2, 2}, huge[]{INT64_MAX, 1};
  EXPECT_REFUSED(callWith([](auto &t) { t.dtype.bits = 64; }), "is 2x2xf64");
  EXPECT_REFUSED(callWith([](auto &t) { t.dtype.code = kDLUInt; }), "uint32");
  EXPECT_REFUSED(callWith([](auto &t) { t.data = nullptr; }), "null data");
  EXPECT_REFUSED(callWith([](auto &t) { t.shape = nullptr; }), "null shape");
  EXPECT_REFUSED(callWith([](auto &t) { t.ndim = 9; }), "9 axes");
  EXPECT_REFUSED(callWith([&](auto &t) { t.shape = negative; }), "cannot have");
  EXPECT_REFUSED(callWith([&](auto &t) { t.strides = huge; }), "cannot have");
  EXPECT_REFUSED(callWith([](auto &t) { t.device = {kDLMetal, 0}; }), "type 8");
  EXPECT_REFUSED(callWith([](auto &t) { t.device = {kDLCUDA, 0}; }),
                 "input 1 is on the CPU, but an earlier tensor is on CUDA");
  EXPECT_REFUSED(f.call({good}, {result}), "takes 2 inputs");
  EXPECT_REFUSED(f.call({good, scale}, {}), "has 1 results");
  EXPECT_REFUSED(f.call({good, scale}, {view(y.data(), 2, turned)}),
                 "must be 2x2xf32, but is 1x2xf32");
  result.byte_offset = 1;
  EXPECT_REFUSED(f.call({good, scale}, {result}), "not aligned");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(CAPI, TakesAnyLayout) {
  Four x{1, 2, 3, 4}, y{};
  alignas(4) std::array<char, 9> bytes{};
  std::memcpy(&bytes[1], Four{10, 20}.data(), 8);
  DLTensor scale = view(x.data(), 1, square);
  scale.data = bytes.data();
  scale.byte_offset = 1;
  Function f = lookup();
  ASSERT_TRUE(f.call({view(x.data(), 2, square, turned), scale},
                     {view(y.data(), 2, square)}));
  EXPECT_EQ(y, (Four{10, 60, 20, 80}));
  ASSERT_TRUE(f.call({view(x.data(), 2, square), scale},
                     {view(y.data(), 2, square, turned)}));
  EXPECT_EQ(y, (Four{10, 30, 40, 80}));
  const int64_t repeated[]{1, 1};
  EXPECT_REFUSED(f.call({view(x.data(), 2, square), scale},
                        {view(y.data(), 2, square, repeated)}),
                 "overlaps itself");
}

TEST(CAPI, HandlesOverlap) {
  std::vector<float> data(4001);
  std::iota(data.begin(), data.end(), 1.0F);
  const int64_t shape[]{2000, 2};
  ASSERT_TRUE(
      lookup().call({view(data.data(), 2, shape), view(&data[1], 1, square)},
                    {view(&data[1], 2, shape)}));
  for (int i = 0; i < 4000; ++i)
    ASSERT_EQ(data[i + 1], (i + 1) * (2 + i % 2));

  Function step = lookup("step");
  Four x{1, 2, 3, 4}, y{1, 1, 1, 1}, z{};
  auto of = [](Four &four) { return view(four.data(), 2, square); };
  ASSERT_TRUE(step.call({of(x), of(y)}, {of(z), of(y)}));
  EXPECT_EQ(std::tuple(x, z, y),
            std::tuple(Four{1, 2, 3, 4}, Four{2, 3, 4, 5}, Four{0, 1, 2, 3}));
  DLTensor across = view(x.data(), 2, square, turned);
  ASSERT_TRUE(step.call({of(x), across}, {of(x), of(z)}));
  EXPECT_EQ(std::tuple(x, z), std::tuple(Four{2, 5, 5, 8}, Four{0, -1, 1, 0}));
  ASSERT_TRUE(step.call({across, of(y)}, {across, of(z)}));
  EXPECT_EQ(x, (Four{2, 7, 6, 11}));
  EXPECT_REFUSED(step.call({of(x), of(y)}, {of(z), of(z)}), "overlap");
}

TEST(CAPI, IgnoresTheCallersRounding) {
  Four x{0.1F, 0.1F, 0.1F, 0.1F}, nearest{}, y{};
  Function f = lookup();
  std::array inputs{view(x.data(), 2, square), view(x.data(), 1, square)};
  ASSERT_TRUE(f.call(inputs, {view(nearest.data(), 2, square)}));
  for (int mode : {FE_UPWARD, FE_DOWNWARD}) {
    std::fesetround(mode);
    bool isDone = f.call(inputs, {view(y.data(), 2, square)});
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(isDone && y == nearest);
  }
}

TEST(CAPI, StopsWhenTheCheckSaysSo) {
  Function f = Module(R"(
    func.func @main(%a: tensor<?x1xf32>, %b: tensor<1x?xf32>) -> tensor<f32> {
      %all = pw.mul %a, %b : tensor<?x1xf32>, tensor<1x?xf32>
      %sum = pw.sum %all axes [0, 1] : tensor<?x?xf32>
      return %sum : tensor<f32>
    })",
                      nullptr, PW_NO_CACHE)
                   .lookup();
  std::vector<float> x(3'000'000, 1);
  float sum = 0;
  auto call = [&](int64_t size) {
    const int64_t shapes[]{size, 1, size};
    std::array inputs{view(x.data(), 2, shapes), view(x.data(), 2, shapes + 1)};
    DLTensor result = view(&sum, 0, shapes);
    return pw_call(f.get(), inputs.data(), 2, &result, 1);
  };
  ASSERT_EQ(call(100), 0) << pw_error();
  pw_set_interrupt_check([](void *) { return 1; }, nullptr);
  EXPECT_EQ(call(std::ssize(x)), PW_INTERRUPTED);
  pw_set_interrupt_check(nullptr, nullptr);
  EXPECT_EQ(call(200), 0);
  EXPECT_EQ(sum, 40'000);
}

TEST(Concurrency, ManyThreadsCompileAndCallOneFunction) {
  pw_set_threads(3);
  Module module(source, nullptr, PW_NO_CACHE);
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] {
      for (int64_t round = 0; round < 200; ++round)
        ASSERT_TRUE(sumsColumns(module.lookup().grad({0, 1}), 1 + round % 60));
      EXPECT_REFUSED(lookup("absent"), "@absent");
    });
}

TEST(Process, AChildCallsAndCompilesAfterFork) {
  Function gradient = lookup().grad({0, 1});
  ASSERT_TRUE(sumsColumns(gradient, 300));
  std::jthread busy([&](const std::stop_token &stop) {
    while (!stop.stop_requested())
      EXPECT_TRUE(sumsColumns(gradient, 300));
  });
  for (int round = 0; round < 5; ++round) {
    pid_t child = fork();
    if (child == 0)
      _exit(!sumsColumns(gradient, 300) || !sumsColumns(gradient, 1));
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST(Process, IdleWorkersSleep) {
  pw_set_threads(2);
  ASSERT_TRUE(sumsColumns(lookup().grad({0, 1}), 300));
  std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

TEST(Growth, AMillionCalls) {
  Function gradient = lookup().grad({0, 1});
  ASSERT_TRUE(sumsColumns(gradient, 2));
  int64_t before = getResidentBytes();
  for (int call = 0; call < 1'000'000; ++call)
    ASSERT_TRUE(sumsColumns(gradient, 2));
  EXPECT_LT(getResidentBytes() - before, 1 << 20);
}

TEST(Growth, AThousandCompiles) {
  int64_t before = 0;
  for (int cycle = -50; cycle < 1000; ++cycle) {
    if (!cycle)
      before = getResidentBytes();
    float x = 3, y = 0;
    const int64_t one[]{1, 1};
    ASSERT_TRUE(lookup().call({view(&x, 2, one), view(&x, 1, one)},
                              {view(&y, 2, one)}));
  }
  EXPECT_LT(getResidentBytes() - before, 1 << 20);
}

} // namespace
} // namespace pw::api
