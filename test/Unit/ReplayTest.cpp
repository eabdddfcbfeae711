// What calls on the simulator leave for later ones: memory, numbers and graphs.

#include "lib/Driver/Jit.h"
#include "lib/Simulator/Simulator.h"

#include <gtest/gtest.h>

using namespace pw::runtime;
using llvm::cantFail;

namespace pw {
namespace {

constexpr llvm::StringLiteral increase = R"(
  func.func @main(%x: tensor<8xf64> {pw.inplace = 0}, %s: tensor<f64>) -> tensor<8xf64> {
    %y = pw.add %x, %s : tensor<8xf64>, tensor<f64>
    return %y : tensor<8xf64>
  })";
constexpr llvm::StringLiteral multiply = R"(
  func.func @main(%x: tensor<40x40xf64>, %s: tensor<f64>) -> tensor<40x40xf64> {
    %p = pw.mm %x, %x : tensor<40x40xf64>, tensor<40x40xf64>
    %y = pw.mul %p, %s : tensor<40x40xf64>, tensor<f64>
    return %y : tensor<40x40xf64>
  })";

pwrt_launcher *getLauncher(const int64_t *frame) {
  return std::bit_cast<pwrt_launcher *>(frame[PW_FRAME_THREADS]);
}

/// A compiled program inside host code that the test writes, such as a loop.
class Hosted : public Callable {
public:
  using Step = void(int64_t *frame);
  using Host = std::function<void(Step *, int64_t *frame)>;

  Hosted(llvm::StringRef text, Host host)
      : Hosted(cantFail(Program::parse(
                   llvm::MemoryBuffer::getMemBufferCopy(text), "")),
               std::move(host)) {}
  Hosted(llvm::StringRef text, int steps)
      : Hosted(text, [steps](Step *step, int64_t *frame) {
          for (int i = 0; i < steps; ++i)
            step(frame);
        }) {}

  llvm::Expected<const Code *> getCode(llvm::ArrayRef<View>, const Place &,
                                       int) override {
    current = this;
    return &code;
  }

private:
  Hosted(const Program &program, Host host)
      : Callable(program.getSignature()), host(std::move(host)) {
    CpuTarget target = cantFail(CpuTarget::create("native"));
    Compilation compilation(program, target,
                            {false, Forms::Equal, Backend::CudaSim}, {});
    code = cantFail(load(compilation, false));
    step = code.entry.run;
    code.entry.run = [](int64_t *frame) {
      current->host(current->step, frame);
    };
  }

  static inline Hosted *current = nullptr;
  Host host;
  Code code;
  Step *step;
};

class Replay : public testing::Test {
protected:
  void SetUp() override { simulator::getPlatform().reuse.keptBytes = 32 << 20; }
  void TearDown() override { simulator::getPlatform().reuse.keptBytes = 0; }

  static Place onStream(intptr_t number) {
    return {1, cantFail(openDevice(Backend::CudaSim)),
            std::bit_cast<void *>(number)};
  }
  Tensor put(llvm::StringRef literal) const {
    return cantFail(upload(cantFail(parseLiteral(literal, 0)), place)).front();
  }
  std::string fetch(const Tensor &tensor) const {
    auto fetched = download(tensor, place);
    return fetched ? formatElement(fetched->front(), 0)
                   : toString(fetched.takeError());
  }

  /// `number` stays on the host. Gives what the call asked of the driver.
  simulator::Counts run(Callable &function, const Tensor &x, double number,
                        const Tensor &result) const {
    std::array arguments{
        View::of(x),
        View{Element::f64, {}, nullptr, std::bit_cast<int64_t>(&number)}};
    simulator::takeCounts();
    Call call(function, place);
    cantFail(call.prepare(arguments));
    call.takeFromHost(1);
    cantFail(call.run(View::of(result)));
    return simulator::takeCounts();
  }

  Place place = onStream(24);
};

TEST_F(Replay, ALaterCallOnlyLaunches) {
  Hosted function(multiply, 1);
  Tensor x = put("40x40xf64=1"), y = put("40x40xf64=0");
  EXPECT_GT(run(function, x, 2, y).lookups, 0);
  simulator::Counts again = run(function, x, 2, y);
  EXPECT_EQ(again.allocations + again.lookups + again.fills, 0);
  EXPECT_EQ(fetch(y), "80");
  EXPECT_EQ(run(function, x, 3, y).fills, 1);
  EXPECT_EQ(fetch(y), "120");
}

TEST_F(Replay, EachQueuedCallSeesItsOwnNumber) {
  Hosted function(increase, 3);
  Tensor x = put("8xf64=0");
  int64_t graphs = 0;
  for (double number : {1.0, 10.0, 100.0, 0.25, 0.25})
    graphs += run(function, x, number, x).graphLaunches;
  EXPECT_EQ(graphs, 3);
  EXPECT_EQ(fetch(x), "334.5");
}

TEST_F(Replay, AShortGraphServesOnlyItsOwnAddresses) {
  Hosted function(increase, 3);
  Tensor x = put("8xf64=0"), other = put("8xf64=0");
  for (int round = 0; round < 3; ++round)
    run(function, x, 1, x);
  EXPECT_EQ(run(function, other, 1, other).launches, 3);
  EXPECT_EQ(run(function, x, 1, x).launches, 0);
  EXPECT_EQ(fetch(x) + " " + fetch(other), "12 3");
}

TEST_F(Replay, ALoopIsReplayedWhereverItsTensorsAre) {
  Hosted function(increase, 600);
  Tensor room = put("512xf64=7");
  auto getSlice = [&](int64_t number) {
    return Tensor{{Element::f64, {8}},
                  {room.buffer.get() + 256 * number, [](std::byte *) {}}};
  };
  for (int64_t round = 0; round < 6; ++round) {
    Tensor x = getSlice(2 * round), y = getSlice(2 * round + round % 2);
    simulator::Counts counts = run(function, x, double(round), y);
    EXPECT_EQ(fetch(y), std::to_string(7 + 600 * round));
    EXPECT_EQ(counts.launches, round < 2 ? 600 : 0);
  }
}

TEST_F(Replay, ProductsAreCaptured) {
  Hosted function(multiply, 16);
  Tensor x = put("40x40xf64=1"), y = put("40x40xf64=0");
  run(function, x, 1, y);
  run(function, x, 2, y);
  simulator::Counts third = run(function, x, 3, y);
  EXPECT_EQ(third.graphLaunches, 1);
  EXPECT_EQ(third.launches, 0);
  EXPECT_EQ(fetch(y), "120");
}

TEST_F(Replay, NothingIsCapturedBesideOtherThreads) {
  auto *usual = std::exchange(simulator::getPlatform().reuse.isAlone,
                              [] { return false; });
  Hosted function(multiply, 16);
  Tensor x = put("40x40xf64=1"), y = put("40x40xf64=0");
  for (int round = 1; round <= 3; ++round)
    EXPECT_EQ(run(function, x, round, y).graphLaunches, 0);
  EXPECT_EQ(fetch(y), "120");
  simulator::getPlatform().reuse.isAlone = usual;
}

TEST_F(Replay, AUsersGraphSharesNothingWithTheStream) {
  Hosted function(increase, 200);
  Tensor x = put("8xf64=0"), other = put("8xf64=0");
  for (int round = 0; round < 3; ++round)
    run(function, other, 1, other);
  simulator::Graph graph =
      simulator::capture(place.stream, [&] { run(function, x, 1, x); });
  run(function, other, 5, other);
  simulator::replay(graph, place.stream, 2);
  EXPECT_EQ(fetch(x) + " " + fetch(other), "400 1600");
}

TEST_F(Replay, StreamsHaveTheirOwnNumbers) {
  Hosted function(increase, 1);
  Tensor x = put("8xf64=0"), y = put("8xf64=0");
  EXPECT_EQ(fetch(y), "0");
  run(function, x, 1, x);
  Place first = std::exchange(place, onStream(32));
  run(function, y, 1, y);
  EXPECT_EQ(fetch(y), "1");
  place = first;
  EXPECT_EQ(fetch(x), "1");
}

TEST_F(Replay, AFetchThatWasStartedDoesNotWaitForLaterWork) {
  double fetched = 0;
  Hosted function(increase, [&](Hosted::Step *step, int64_t *frame) {
    step(frame);
    pwrt_start_fetch(getLauncher(frame), frame[PW_FRAME_HEADER], 8);
    step(frame);
    pwrt_fetch(getLauncher(frame), &fetched, frame[PW_FRAME_HEADER], 8);
  });
  Tensor x = put("8xf64=0");
  run(function, x, 1, x);
  EXPECT_EQ(fetched, 1);
  Place own = std::exchange(place, onStream(32));
  EXPECT_EQ(fetch(x), "1");
  place = own;
  EXPECT_EQ(fetch(x), "2");
}

TEST_F(Replay, CountersAreClearedOnceForEachStream) {
  int64_t address = 0, last = -1;
  Hosted function(increase, [&](Hosted::Step *, int64_t *frame) {
    address = pwrt_counters(getLauncher(frame));
    pwrt_fetch(getLauncher(frame), &last, address + PW_COUNTER_BYTES - 8, 8);
  });
  Tensor x = put("8xf64=0");
  run(function, x, 1, x);
  int64_t first = address;
  EXPECT_EQ(last, 0);
  EXPECT_EQ(run(function, x, 1, x).fills, 0);
  place = onStream(32);
  run(function, x, 1, x);
  EXPECT_NE(address, first);
}

} // namespace
} // namespace pw
