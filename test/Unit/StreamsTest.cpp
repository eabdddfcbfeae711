// Calls on several streams of the simulator, which runs them late and out of
// order.

#include "lib/Driver/Jit.h"
#include "lib/Simulator/Simulator.h"

#include <gtest/gtest.h>

using namespace pw::runtime;
using llvm::cantFail;

namespace pw {
namespace {

class Streams : public testing::Test {
protected:
  static Place onStream(intptr_t number) {
    return {1, cantFail(openDevice(Backend::CudaSim)),
            std::bit_cast<void *>(number)};
  }
  static Tensor put(llvm::StringRef literal, const Place &place) {
    return cantFail(upload(cantFail(parseLiteral(literal, 0)), place)).front();
  }
  /// The first element, or the error.
  static std::string fetch(const Tensor &tensor, const Place &place) {
    auto fetched = download(tensor, place);
    return fetched ? formatElement(fetched->front(), 0)
                   : toString(fetched.takeError());
  }

  /// Queues result = scale · x · x.
  void square(const Tensor &x, const Tensor &scale, const Tensor &result,
              const Place &place) {
    std::array arguments{View::of(x), View::of(scale)};
    Call call(*jit, place);
    cantFail(call.prepare(arguments));
    cantFail(call.run(View::of(result)));
  }

  /// Captures a call of a program on one i64, and replays it. Gives the first
  /// element of the result, or the error.
  std::string capture(llvm::StringRef text, llvm::StringRef literal) {
    Program own = cantFail(
        Program::parse(llvm::MemoryBuffer::getMemBufferCopy(text), ""));
    Jit compiled(own, cantFail(CpuTarget::create("native")),
                 JitOptions{.usesCache = false});
    Tensor x = put(literal, first), y = put("i64=0", first);
    std::array arguments{View::of(x)};
    Call call(compiled, first);
    cantFail(call.prepare(arguments));
    std::string refusal;
    simulator::Graph graph = simulator::capture(
        first.stream, [&] { refusal = toString(call.run(View::of(y))); });
    simulator::replay(graph, first.stream, 1);
    return refusal.empty() ? fetch(y, first) : refusal;
  }

  const Place first = onStream(8), second = onStream(16);
  Program program =
      cantFail(Program::parse(llvm::MemoryBuffer::getMemBufferCopy(R"(
    func.func @main(%x: tensor<32x32xf64>, %s: tensor<f64>) -> tensor<32x32xf64> {
      %p = pw.mm %x, %x : tensor<32x32xf64>, tensor<32x32xf64>
      %y = pw.mul %p, %s : tensor<32x32xf64>, tensor<f64>
      return %y : tensor<32x32xf64>
    })"),
                              ""));
  std::unique_ptr<Jit> jit =
      std::make_unique<Jit>(program, cantFail(CpuTarget::create("native")),
                            JitOptions{.usesCache = false});
};

TEST_F(Streams, WorkWaitsForItsOwnStream) {
  Tensor x = put("32x32xf64=1", first), y = put("32x32xf64=0", first);
  square(x, put("f64=2", first), y, first);
  EXPECT_EQ(fetch(y, second), "0");
  EXPECT_EQ(fetch(y, first), "64");
}

TEST_F(Streams, ALentResultOutlivesWorkOnAnotherStream) {
  auto consume = [&](Tensor x) {
    Tensor y = put("32x32xf64=0", second);
    square(x, put("f64=1", second), y, second);
    x = {};
    cantFail(reclaimLent(first));
    return fetch(y, second);
  };
  EXPECT_EQ(consume(put("32x32xf64=1", first)),
            "CUDA cannot copy from the device: a product uses memory that was "
            "freed (error 719)");
  Tensor lent = lend(put("32x32xf64=1", first), first);
  Tensor stale{lent.type, {lent.buffer.get(), [](std::byte *) {}}};
  EXPECT_EQ(consume(std::move(lent)), "32");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "not all in one buffer",
                      fetch(stale, first));
}

TEST_F(Streams, ProductsOnTwoStreamsHaveTheirOwnWorkspaces) {
  Tensor x = put("32x32xf64=1", first), y = put("32x32xf64=0", first),
         z = put("32x32xf64=0", first);
  square(x, put("f64=1", first), y, first);
  square(x, put("f64=3", second), z, second);
  EXPECT_EQ(fetch(z, second), "96");
  EXPECT_EQ(fetch(y, first), "32");
}

TEST_F(Streams, AGraphCapturesACallWithANumber) {
  Tensor x = put("32x32xf64=1", first), y = put("32x32xf64=0", first);
  simulator::Graph graph = simulator::capture(first.stream, [&] {
    auto tooLong = upload(cantFail(parseLiteral("2xf64=1", 0)), first);
    ASSERT_FALSE(tooLong);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "may not wait",
                        toString(tooLong.takeError()));
    square(x, put("f64=0.5", first), y, first);
    square(y, put("f64=0.000244140625", first), x, first);
  });
  simulator::replay(graph, first.stream, 2);
  EXPECT_EQ(fetch(x, first), "32");
}

TEST_F(Streams, AProgramEndsWithoutAWait) {
  Tensor x = put("32x32xf64=1", first), y = put("32x32xf64=0", first);
  square(x, put("f64=2", first), y, first);
  jit.reset();
  EXPECT_EQ(fetch(y, second), "0");
  EXPECT_EQ(fetch(y, first), "64");
}

TEST_F(Streams, KernelsLastAsLongAsAGraphThatHoldsThem) {
  Tensor x = put("32x32xf64=1", first), y = put("32x32xf64=0", first),
         scale = put("f64=2", first);
  simulator::Graph graph =
      simulator::capture(first.stream, [&] { square(x, scale, y, first); });
  std::array arguments{View::of(x), View::of(scale)};
  std::weak_ptr code =
      cantFail(jit->getCode(arguments,
                            {1, cantFail(openDevice(Backend::CudaSim))}, 0))
          ->owner;
  jit.reset();

  auto runManyOthers = [&] {
    Program other = cantFail(Program::parse(
        llvm::MemoryBuffer::getMemBufferCopy(
            "func.func @main(%x: tensor<f64>) -> tensor<f64> {"
            "%y = pw.neg %x : tensor<f64> return %y : tensor<f64> }"),
        ""));
    for (int round = 0; round < 34; ++round) {
      Jit brief(other, cantFail(CpuTarget::create("native")),
                {.usesCache = false});
      cantFail(brief.call(scale, first));
    }
    EXPECT_EQ(fetch(scale, first), "2");
  };
  runManyOthers();
  simulator::replay(graph, first.stream, 1);
  EXPECT_EQ(fetch(y, first), "64");
  graph = {};
  runManyOthers();
  EXPECT_TRUE(code.expired());
}

TEST_F(Streams, InAGraphABadIndexStopsTheDevice) {
  constexpr llvm::StringLiteral lookUp = R"(
    func.func @main(%i: tensor<i64>) -> tensor<i64> {
      %table = pw.constant dense<[5, 6, 7]> : tensor<3xi64>
      %y = pw.gather %table, %i : tensor<3xi64>, tensor<i64>
      return %y : tensor<i64>
    })";
  EXPECT_EQ(capture(lookUp, "i64=-1"), "7");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "stops at a trap",
                      capture(lookUp, "i64=3"));
}

TEST_F(Streams, AGraphCannotHoldALoopThatTheHostWaitsFor) {
  constexpr llvm::StringLiteral twice = R"(
    func.func private @step(%go: tensor<i1>, %n: tensor<i64>) -> (tensor<i1>, tensor<i64>) {
      %m = pw.add %n, %n : tensor<i64>
      %stop = pw.ne %n, %n : tensor<i64>
      return %stop, %m : tensor<i1>, tensor<i64>
    }
    func.func @main(%n: tensor<i64>) -> tensor<i64> {
      %go = pw.eq %n, %n : tensor<i64>
      %stop, %m = pw.while @step(%go, %n) : (tensor<i1>, tensor<i64>) -> (tensor<i1>, tensor<i64>)
      return %m : tensor<i64>
    })";
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot capture this call",
                      capture(twice, "i64=3"));
}

TEST_F(Streams, NumbersOfEveryWidthArrive) {
  for (auto [literal, value] : {std::pair("i1=1", "true"),
                                {"f16=1.5", "1.5"},
                                {"i32=-7", "-7"},
                                {"i64=-5000000000", "-5000000000"}})
    EXPECT_EQ(fetch(put(literal, first), first), value);
}

TEST(Blas, IsFoundWherePipPutsIt) {
  cuda::Driver driver{};
  driver.cuDriverGetVersion = [](int *version) { return *version = 12'000, 0; };
  cuda::setPackageFolders("/no/such/folder:" PW_MOCK_PACKAGES);
  EXPECT_TRUE(cuda::loadBlas(driver)) << getError();
  cuda::setPackageFolders("");
}

} // namespace
} // namespace pw
