// Breaks scheduled kernels on purpose, to show that the simulator notices.

#include "dialects/kernel/GpuOps.h"
#include "lib/Driver/Jit.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <gtest/gtest.h>

using namespace mlir;
using llvm::cantFail;

namespace pw {
namespace {

constexpr llvm::StringLiteral normalize = R"(
  func.func @main(%x: tensor<4x1024xf32>) -> tensor<4x1024xf32> {
    %top = pw.reduce_max %x axes [1] keep_dims : tensor<4x1024xf32>
    %y = pw.div %x, %top : tensor<4x1024xf32>, tensor<4x1xf32>
    %sum = pw.sum %y axes [1] keep_dims : tensor<4x1024xf32>
    %z = pw.div %y, %sum : tensor<4x1024xf32>, tensor<4x1xf32>
    return %z : tensor<4x1024xf32>
  })";

/// Several blocks share the sum, and the last one merges their parts.
constexpr llvm::StringLiteral total = R"(
  func.func @main(%x: tensor<16x1024xf32>) -> tensor<f32> {
    %top = pw.reduce_max %x axes [1] keep_dims : tensor<16x1024xf32>
    %y = pw.div %x, %top : tensor<16x1024xf32>, tensor<16x1xf32>
    %sum = pw.sum %y axes [0, 1] : tensor<16x1024xf32>
    return %sum : tensor<f32>
  })";

class Fixed : public Callable {
public:
  Fixed(const Program &program, Code code)
      : Callable(program.getSignature()), code(std::move(code)) {}
  llvm::Expected<const Code *> getCode(ArrayRef<View>, const Place &,
                                       int) override {
    return &code;
  }

private:
  Code code;
};

/// Damages the op of that number. Returns the error, or else the first element.
template <typename Op>
std::string
runDamaged(size_t number, function_ref<void(Op, OpBuilder &)> damage,
           StringRef source = normalize, StringRef input = "4x1024xf32=3") {
  Program program = cantFail(
      Program::parse(llvm::MemoryBuffer::getMemBufferCopy(source), ""));
  CpuTarget target = cantFail(CpuTarget::create("native"));
  Compilation compilation(program, target,
                          {false, Forms::Equal, Backend::CudaSim}, {});
  cantFail(compilation.lowerTo(Stage::Vector));
  SmallVector<Op> ops;
  compilation.getModule().walk([&](Op op) { ops.push_back(op); });
  OpBuilder builder(ops[number]);
  damage(ops[number], builder);

  auto results = Fixed(program, cantFail(load(compilation, false)))
                     .callFromHost(cantFail(parseLiteral(input, 0)),
                                   {1, cantFail(openDevice(Backend::CudaSim))});
  return results ? formatElement(results->front(), 0)
                 : toString(results.takeError());
}

void erase(Operation *op, OpBuilder &) { op->erase(); }

template <typename Op, int64_t Distance>
void shift(Op op, OpBuilder &builder) {
  op.getIndicesMutable().assign(arith::AddIOp::create(
      builder, op.getLoc(), op.getIndices().front(),
      arith::ConstantIndexOp::create(builder, op.getLoc(), Distance)));
}

#define EXPECT_FAULT(message, fault)                                           \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, fault, message)

TEST(Simulator, RunsASoundKernel) {
  EXPECT_EQ(runDamaged<gpu::BarrierOp>(0, [](auto, auto &) {}), "0.0009765625");
}

TEST(Simulator, CatchesAMissingBarrier) {
  EXPECT_FAULT(runDamaged<gpu::BarrierOp>(0, erase),
               "no thread of the block wrote");
  auto postToOnePlace = [](memref::StoreOp op, OpBuilder &builder) {
    op.getIndicesMutable().assign(
        arith::ConstantIndexOp::create(builder, op.getLoc(), 0));
  };
  EXPECT_FAULT(runDamaged<memref::StoreOp>(0, postToOnePlace),
               "with no barrier between");
}

TEST(Simulator, CatchesAMissingFenceBetweenBlocks) {
  auto run = [](size_t fence,
                function_ref<void(kernel::FenceOp, OpBuilder &)> damage) {
    return runDamaged(fence, damage, total, "16x1024xf32=3");
  };
  EXPECT_EQ(run(0, [](auto, auto &) {}), "16384");
  for (size_t fence : {0, 1})
    EXPECT_FAULT(run(fence, erase), "that another thread wrote");
}

TEST(Simulator, CatchesABarrierThatSomeThreadsMiss) {
  auto hide = [](gpu::BarrierOp op, OpBuilder &builder) {
    Value x = op->getParentOfType<gpu::LaunchOp>().getThreadIds().x;
    Value isEarly = arith::CmpIOp::create(
        builder, op.getLoc(), arith::CmpIPredicate::slt, x,
        arith::ConstantIndexOp::create(builder, op.getLoc(), 64));
    scf::IfOp::create(builder, op.getLoc(), isEarly, false)
        .getThenBodyBuilder()
        .clone(*op);
  };
  EXPECT_FAULT(runDamaged<gpu::BarrierOp>(1, hide), "misses a barrier");
}

TEST(Simulator, CatchesAnAccessOutOfBounds) {
  using vector::LoadOp;
  using vector::StoreOp;
  EXPECT_FAULT(runDamaged<LoadOp>(1, shift<LoadOp, 4>),
               "reads 16 bytes at offset 16384 of a buffer of 16384 bytes out "
               "of bounds");
  EXPECT_FAULT(runDamaged<StoreOp>(0, shift<StoreOp, -4>),
               "writes 16 bytes at offset -16");
  EXPECT_FAULT(runDamaged<memref::StoreOp>(0, shift<memref::StoreOp, 1>),
               "a shared array of 32 bytes out of bounds");
}

TEST(Simulator, CatchesAnOddAddress) {
  EXPECT_FAULT(runDamaged<vector::LoadOp>(0, shift<vector::LoadOp, 1>),
               "not aligned to 16");
}

TEST(Simulator, CatchesTwoThreadsWritingOneElement) {
  EXPECT_FAULT(runDamaged<vector::StoreOp>(0, shift<vector::StoreOp, 4>),
               "that another thread wrote");
}

TEST(Simulator, PoisonsWhatIsNotWritten) {
  EXPECT_EQ(runDamaged<vector::StoreOp>(0, erase), "nan");
}

TEST(Simulator, HoldsToTheLaunchLimits) {
  auto widen = [](gpu::LaunchOp op, OpBuilder &builder) {
    op.getBlockSizeYMutable().assign(
        arith::ConstantIndexOp::create(builder, op.getLoc(), 16));
  };
  EXPECT_FAULT(runDamaged<gpu::LaunchOp>(0, widen), "past the limits");
}

} // namespace
} // namespace pw
