#include "passes/Chains/Word.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

SmallVector<Value> branch(ImplicitLocOpBuilder &builder, Value condition,
                          function_ref<SmallVector<Value>()> then,
                          function_ref<SmallVector<Value>()> otherwise) {
  if (getConstantIntValue(condition))
    return isZeroInteger(condition) ? otherwise() : then();
  // The types of the results are known only afterwards.
  auto draft = scf::IfOp::create(builder, TypeRange(), condition, false, false);
  SmallVector<Value> results;
  for (auto [arm, write] :
       llvm::zip(draft->getRegions(), std::array{then, otherwise})) {
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&arm);
    scf::YieldOp::create(builder, results = write());
  }
  auto op = scf::IfOp::create(builder, ValueRange(results).getTypes(),
                              condition, false, false);
  for (auto [arm, written] : llvm::zip(op->getRegions(), draft->getRegions()))
    arm.takeBody(written);
  draft.erase();
  return op.getResults();
}

void runIf(ImplicitLocOpBuilder &builder, Value condition,
           function_ref<void()> then, function_ref<void()> otherwise) {
  auto run = [](function_ref<void()> write) {
    if (write)
      write();
    return SmallVector<Value>();
  };
  branch(
      builder, condition, [&] { return run(then); },
      [&] { return run(otherwise); });
}

SmallVector<Value>
repeat(ImplicitLocOpBuilder &builder, Word begin, Word end, int64_t step,
       ValueRange carried,
       function_ref<SmallVector<Value>(Word, ValueRange)> body) {
  auto loop =
      scf::ForOp::create(builder, begin, end, Word(builder, step), carried,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  auto never = builder.getAttr<LLVM::LoopUnrollAttr>(builder.getBoolAttr(true),
                                                     nullptr, nullptr, nullptr,
                                                     nullptr, nullptr, nullptr);
  loop->setAttr("loop_annotation",
                LLVM::LoopAnnotationAttr::get(builder.getContext(), {}, {}, {},
                                              never, {}, {}, {}, {}, {}, {}, {},
                                              {}, {}, {}, {}));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(builder, body(Word(builder, loop.getInductionVar()),
                                     loop.getRegionIterArgs()));
  return loop.getResults();
}

Value combineLanes(ImplicitLocOpBuilder &builder, Combiner combiner,
                   Value value, int32_t count) {
  for (int32_t distance = 1; distance < count; distance *= 2)
    value = combine(builder, builder.getLoc(), combiner, value,
                    mlir::gpu::ShuffleOp::create(builder, value, distance, 32,
                                                 mlir::gpu::ShuffleMode::XOR)
                        .getShuffleResult());
  return value;
}

} // namespace pw::chains
