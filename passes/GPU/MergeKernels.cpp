// The layers of a model have the same kernels, on other buffers. The driver
// compiles PTX slowly, so it should see each kernel once.

#include "passes/GPU/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "pw/abi.h"

#include <unordered_map>

using namespace mlir;
using mlir::gpu::GPUFuncOp;

namespace pw {

#define GEN_PASS_DEF_GPUMERGEKERNELSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

uint64_t hashBody(GPUFuncOp kernel) {
  llvm::hash_code hash = llvm::hash_value(kernel.getNumArguments());
  kernel.getBody().walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

bool areAlike(GPUFuncOp first, GPUFuncOp second) {
  NamedAttrList attributes(second->getAttrDictionary());
  attributes.set(SymbolTable::getSymbolAttrName(), first.getNameAttr());
  return attributes.getDictionary(first.getContext()) ==
             first->getAttrDictionary() &&
         OperationEquivalence::isRegionEquivalentTo(
             &first.getBody(), &second.getBody(),
             OperationEquivalence::IgnoreLocations);
}

/// For each kernel that is erased, the number of the one that stands for it.
DenseMap<int64_t, int64_t> eraseRepeats(mlir::gpu::GPUModuleOp device) {
  DenseMap<int64_t, int64_t> replacements;
  std::unordered_map<uint64_t, SmallVector<std::pair<GPUFuncOp, int64_t>>> kept;
  for (auto kernel : llvm::to_vector(device.getOps<GPUFuncOp>())) {
    StringRef name = kernel.getName();
    int64_t number = 0;
    if (!name.consume_front(PW_KERNEL_PREFIX) || name.getAsInteger(10, number))
      continue;
    auto &similar = kept[hashBody(kernel)];
    const auto *same = llvm::find_if(
        similar, [&](auto other) { return areAlike(other.first, kernel); });
    if (same == similar.end()) {
      similar.emplace_back(kernel, number);
      continue;
    }
    replacements[number] = same->second;
    kernel.erase();
  }
  return replacements;
}

struct GpuMergeKernels : impl::GpuMergeKernelsPassBase<GpuMergeKernels> {
  void runOnOperation() override {
    auto devices = getOperation().getOps<mlir::gpu::GPUModuleOp>();
    if (devices.empty())
      return;
    DenseMap<int64_t, int64_t> replacements = eraseRepeats(*devices.begin());
    getOperation().walk([&](func::CallOp call) {
      if (call.getCallee() != "pwrt_launch" || call.getNumOperands() < 2)
        return;
      // The upper half of the word is the kernel's dynamic shared memory.
      std::optional<int64_t> word = getConstantIntValue(call.getOperand(1));
      auto found =
          word ? replacements.find(*word & UINT32_MAX) : replacements.end();
      if (found == replacements.end())
        return;
      OpBuilder builder(call);
      call.setOperand(1, arith::ConstantIndexOp::create(builder, call.getLoc(),
                                                        *word - found->first +
                                                            found->second));
    });
  }
};

} // namespace
} // namespace pw
