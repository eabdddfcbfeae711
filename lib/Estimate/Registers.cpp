#include "lib/Estimate/Registers.h"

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
  explicit Liveness(const Function &kernel) {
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

  double most = 0;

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
    for (const Instruction &op : reverse(block)) {
      most = std::max(most, total);
      set(&op, false);
      if (!isa<PHINode>(op) && findHolder(&op) == &op)
        for (const Value *operand : op.operands())
          set(findHolder(operand), true);
    }
    return live;
  }

  DenseMap<const Value *, unsigned> numbers;
  std::vector<double> words;
  DenseMap<const BasicBlock *, BitVector> liveIn;
};

} // namespace

double countLiveWords(const Function &kernel) { return Liveness(kernel).most; }

} // namespace pw::estimate
