// A kernel's LLVM IR, arranged so that a warp can run through it quickly.

#ifndef PW_LIB_ESTIMATE_THREADCODE_H
#define PW_LIB_ESTIMATE_THREADCODE_H

#include "lib/Estimate/Prices.h"
#include "lib/Estimate/Registers.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace pw::estimate {

llvm::Expected<std::unique_ptr<llvm::Module>>
parseKernels(llvm::StringRef text, llvm::LLVMContext &context);
/// Does what LLVM's code generator would: it takes constant offsets out of
/// addresses and joins neighbouring accesses. Calls are inlined.
llvm::Error prepareKernels(llvm::Module &module);

/// The elements of a vector or a struct, or else 1.
unsigned countElements(llvm::Type *type);

/// A value has a slot for each of its elements.
struct Slots {
  unsigned first = 0, count = 0;
};

struct Step {
  const llvm::Instruction *instruction;
  Slots result;
  llvm::SmallVector<Slots, 3> operands;
  Price price;
};

struct Block {
  /// What the phis of a successor take.
  struct Edge {
    unsigned target;
    llvm::SmallVector<std::pair<Slots, Slots>> moves;
  };
  const llvm::Loop *loop;
  bool isHeader;
  /// Without its phis. The last is the terminator.
  std::vector<Step> steps;
  llvm::SmallVector<Edge, 2> edges;
};

struct LoopCode {
  /// Its own blocks and the headers of the loops in it, in order.
  std::vector<unsigned> blocks;
  /// The slots of the header's integers and pointers.
  llvm::SmallVector<std::pair<unsigned, llvm::Type *>> counters;
  /// The slots of the conditions on which it ends, and the comparisons of
  /// integers that those are made of.
  llvm::SmallVector<unsigned> conditions;
  llvm::SmallVector<const llvm::ICmpInst *> comparisons;
};

class ThreadCode {
public:
  explicit ThreadCode(llvm::Function &kernel);

  Slots getSlots(const llvm::Value *value) const { return slots.at(value); }

  const llvm::Function &kernel;
  /// Each comes after those that lead to it, but for the edges that close
  /// loops.
  std::vector<Block> blocks;
  /// The null loop is the kernel itself.
  llvm::DenseMap<const llvm::Loop *, LoopCode> loops;
  llvm::SmallVector<const llvm::Constant *> constants;
  unsigned slotCount = 0;
  Pressure pressure;
  bool hasBarriers = false;

private:
  Slots assign(const llvm::Value *value);
  void describe(const llvm::Loop &loop);

  llvm::LoopInfo loopInfo;
  llvm::DenseMap<const llvm::Value *, Slots> slots;
};

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_THREADCODE_H
