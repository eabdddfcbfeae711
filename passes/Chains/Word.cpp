#include "passes/Chains/Word.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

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
