// LLVM's time grows faster than a function's length, so each large loop of a
// very long kernel becomes a function of its own.

#include "passes/CPU/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_SPLITFUNCTIONSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

constexpr size_t minLoopOps = 100;
/// Beyond this many, small loops move out too.
constexpr size_t maxLoops = 128;

size_t countOps(scf::ForOp loop) {
  return loop.getBody()->getOperations().size();
}

void outlineLoop(scf::ForOp loop, const Twine &name, SymbolTable &symbols) {
  llvm::SetVector<Value> used(loop->operand_begin(), loop->operand_end());
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  auto isConstant = [](Value value) {
    return static_cast<bool>(value.getDefiningOp<arith::ConstantOp>());
  };
  auto inputs = llvm::filter_to_vector(used, std::not_fn(isConstant));

  OpBuilder outside(loop);
  auto function = func::FuncOp::create(
      loop.getLoc(), name.str(),
      outside.getFunctionType(ValueRange(inputs), loop.getResultTypes()));
  function.setPrivate();
  symbols.insert(function);
  auto inside = OpBuilder::atBlockEnd(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, function.getArguments());
  for (Value constant : llvm::make_filter_range(used, isConstant))
    inside.clone(*constant.getDefiningOp(), mapping);
  func::ReturnOp::create(inside, loop.getLoc(),
                         inside.clone(*loop, mapping)->getResults());
  loop.replaceAllUsesWith(
      func::CallOp::create(outside, loop.getLoc(), function, inputs));
  loop.erase();
}

struct SplitFunctions : impl::SplitFunctionsPassBase<SplitFunctions> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      SmallVector<scf::ForOp> loops;
      function.walk([&](scf::ForOp loop) {
        if (loop.getOps<scf::ForOp>().empty())
          loops.push_back(loop);
      });
      if (loops.size() <= maxLoops) {
        llvm::erase_if(
            loops, [](scf::ForOp loop) { return countOps(loop) < minLoopOps; });
        if (std::cmp_less_equal(llvm::sum_of(llvm::map_range(loops, countOps)),
                                maxOps.getValue()))
          continue;
      }
      for (auto [number, loop] : llvm::enumerate(loops))
        outlineLoop(loop, function.getName() + ".loop" + Twine(number),
                    symbols);
    }
  }
};

} // namespace
} // namespace pw
