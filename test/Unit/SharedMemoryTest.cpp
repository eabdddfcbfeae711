// Kernels with more shared memory than CUDA lets them declare.

#include "lib/Driver/Jit.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/GPU/ThreadBlock.h"

#include <gtest/gtest.h>

using namespace mlir;
using llvm::cantFail;

namespace pw {
namespace {

constexpr llvm::StringLiteral rowSums = R"(
  func.func @main(%x: tensor<4x1024xf32>) -> tensor<4x1024xf32> {
    %sum = pw.sum %x axes [1] keep_dims : tensor<4x1024xf32>
    %y = pw.add %x, %sum : tensor<4x1024xf32>, tensor<4x1xf32>
    return %y : tensor<4x1024xf32>
  })";

/// The program's kernel, which also writes to an array of 160,000 bytes.
class SharedMemory : public testing::Test, public Callable {
protected:
  SharedMemory() : SharedMemory(parse()) {}

  llvm::Expected<const Code *> getCode(ArrayRef<View>, const Place &,
                                       int) override {
    return &(code = cantFail(load(compilation, false)));
  }

  Program program;
  CpuTarget target = cantFail(CpuTarget::create("native"));
  Compilation compilation;
  Code code;

private:
  static Program parse() {
    return cantFail(
        Program::parse(llvm::MemoryBuffer::getMemBufferCopy(rowSums), ""));
  }

  explicit SharedMemory(Program parsed)
      : Callable(parsed.getSignature()), program(std::move(parsed)),
        compilation(program, target, {false, Forms::Equal, Backend::CudaSim},
                    {}) {
    cantFail(compilation.lowerTo(Stage::Vector));
    compilation.getModule().walk([](memref::StoreOp store) {
      OpBuilder builder(store);
      Value large = gpu::addSharedArray(
          gpu::findLaunch(store), store.getValue().getType(), 40'000, 1024);
      memref::StoreOp::create(builder, store.getLoc(), store.getValue(), large,
                              store.getIndices());
      return WalkResult::interrupt();
    });
  }
};

TEST_F(SharedMemory, IsGivenAtTheLaunch) {
  auto results = callFromHost(cantFail(parseLiteral("4x1024xf32=3", 0)),
                              {1, cantFail(openDevice(Backend::CudaSim))});
  ASSERT_TRUE(!!results) << toString(results.takeError());
  EXPECT_EQ(formatElement(results->front(), 0), "3075");
}

TEST_F(SharedMemory, IsOneArrayInPtx) {
  std::string ptx = cantFail(compilation.print(Emit::Ptx));
  EXPECT_PRED_FORMAT2(testing::IsSubstring,
                      ".extern .shared .align 1024 .b8 dynamic_shared[];", ptx);
  EXPECT_EQ(StringRef(ptx).count(".shared .align"), 1U);
  // The reduction's own array follows the large one, which is padded.
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "160768", ptx);
}

} // namespace
} // namespace pw
