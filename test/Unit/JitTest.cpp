#include "lib/Driver/Jit.h"
#include "lib/Driver/Parallelism.h"

#include <gtest/gtest.h>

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

  llvm::Expected<const Code *> getCode(llvm::ArrayRef<View>, Backend,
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
