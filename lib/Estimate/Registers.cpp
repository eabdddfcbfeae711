#include "lib/Estimate/Registers.h"

#include "passes/Target/GpuTime.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;

namespace pw::estimate {
namespace {

/// The value whose registers also serve this one. An instruction takes a sign
/// or a constant offset for nothing, and ptxas widens a half where it is used.
const Value *findHolder(const Value *value) {
  while (const auto *op = dyn_cast<Instruction>(value)) {
    const auto *address = dyn_cast<GetElementPtrInst>(op);
    if (!isa<BitCastInst, AddrSpaceCastInst, PtrToIntInst, IntToPtrInst,
             ZExtInst, FreezeInst, UnaryOperator>(op) &&
        !(address && address->hasAllConstantIndices()))
      break;
    value = op->getOperand(0);
  }
  return value;
}

double countWords(Type *type, const DataLayout &layout) {
  // Conditions have registers of their own.
  if (!type->isSized() || type->isIntOrIntVectorTy(1))
    return 0;
  if (type->isPointerTy())
    return type->getPointerAddressSpace() <= NVPTXAS::ADDRESS_SPACE_GLOBAL ? 2
                                                                           : 1;
  return std::max<double>(layout.getTypeStoreSize(type), 2) / 4;
}

class Liveness {
public:
  Liveness(const Function &kernel, const LoopInfo &loops) : loops(loops) {
    for (const Instruction &op : instructions(kernel)) {
      numbers[&op] = words.size();
      words.push_back(countWords(op.getType(), kernel.getDataLayout()));
    }
    for (bool hasChanged = true; hasChanged;) {
      hasChanged = false;
      for (const BasicBlock *block : post_order(&kernel)) {
        BitVector live = walkBack(*block);
        hasChanged |= live != std::exchange(liveIn[block], live);
      }
    }
  }

  Pressure pressure;

private:
  BitVector walkBack(const BasicBlock &block) {
    BitVector live(words.size());
    for (const BasicBlock *next : successors(&block))
      live |= liveIn[next];
    double total = 0;
    for (unsigned number : live.set_bits())
      total += words[number];
    auto set = [&](const Value *value, bool isLive) {
      auto number = numbers.find(value);
      if (number == numbers.end() || live[number->second] == isLive)
        return;
      live.flip(number->second);
      total += isLive ? words[number->second] : -words[number->second];
    };
    for (const BasicBlock *next : successors(&block))
      for (const PHINode &phi : next->phis())
        set(findHolder(phi.getIncomingValueForBlock(&block)), true);
    double &between = pressure.betweenBlocks[loops.getLoopFor(&block)];
    between = std::max(between, total);
    for (const Instruction &op : reverse(block)) {
      pressure.inOrder = std::max(pressure.inOrder, total);
      set(&op, false);
      if (!isa<PHINode>(op) && findHolder(&op) == &op)
        for (const Value *operand : op.operands())
          set(findHolder(operand), true);
    }
    return live;
  }

  const LoopInfo &loops;
  DenseMap<const Value *, unsigned> numbers;
  std::vector<double> words;
  DenseMap<const BasicBlock *, BitVector> liveIn;
};

} // namespace

Pressure findPressure(const Function &kernel, const LoopInfo &loops) {
  return Liveness(kernel, loops).pressure;
}

int64_t getRegisterLimit(const Function &kernel, int64_t threads) {
  return gpu::TimeModel::getMaxRegisters(static_cast<int64_t>(
      alignTo(threads, gpu::warpLanes) *
      kernel.getFnAttributeAsParsedInteger("nvvm.minctasm", 1)));
}

// The weights are fitted to what ptxas 13.0 gave 130 kernels.
int64_t foreseeRegisters(const Pressure &pressure, int64_t threads,
                         int64_t limit) {
  double fixed = *max_element(make_second_range(pressure.betweenBlocks));
  bool hasLoops = pressure.betweenBlocks.size() > 1;
  double wanted = std::min<double>(
      (hasLoops ? 20 : 14) + 0.8 * pressure.inOrder + 0.2 * fixed, limit);
  // ptxas gives up a few if one more block then fits.
  auto blockThreads = static_cast<int64_t>(alignTo(threads, gpu::warpLanes));
  int64_t fewer = limit;
  for (int64_t blocks = 2; fewer >= wanted; ++blocks)
    fewer = gpu::TimeModel::getMaxRegisters(blocks * blockThreads);
  return fewer >= std::max(0.85 * wanted, fixed + 4)
             ? fewer
             : static_cast<int64_t>(wanted);
}

} // namespace pw::estimate
