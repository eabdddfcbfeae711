#include "passes/GPU/Loops/Temporaries.h"

#include "dialects/kernel/Launches.h"
#include "dialects/kernel/Target.h"
#include "passes/GPU/SharedMemory.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// What is assumed of a count that only the running program knows.
constexpr int64_t guessedSteps = 64, guessedBlocksPerProcessor = 4;

} // namespace

memref::AllocOp findBlockTemporary(Value buffer) {
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  if (!alloc || getLevelAround(alloc) != Level::block)
    return nullptr;
  Type element = alloc.getType().getElementType();
  return element.isIntOrIndexOrFloat() &&
                 alloc.getType() == getBufferType(element)
             ? alloc
             : nullptr;
}

Memory getMemory(Value buffer) {
  memref::AllocOp temporary = findBlockTemporary(buffer);
  if (!temporary)
    return Memory::Global;
  auto stated = temporary->getAttrOfType<StringAttr>(memoryAttrName);
  if (!stated)
    return Memory::Shared;
  return stated == "registers" ? Memory::Registers : Memory::Global;
}

void setMemory(Value temporary, Memory memory) {
  Operation *op = temporary.getDefiningOp();
  if (memory == Memory::Shared)
    op->removeAttr(memoryAttrName);
  else
    op->setAttr(memoryAttrName,
                StringAttr::get(op->getContext(), memory == Memory::Registers
                                                      ? "registers"
                                                      : "global"));
}

int64_t countBytes(memref::AllocOp temporary) {
  int64_t count =
      getConstantIntValue(temporary.getMixedSizes().front()).value_or(0);
  return count > 0 && count <= INT32_MAX
             ? padSharedArray(count * getByteWidth(temporary.getType()), 0)
             : 0;
}

double countRuns(Operation *op) {
  double runs = 1;
  while (auto loop = dyn_cast<LoopOp>(op->getParentOp())) {
    auto least = loop.getSteps().getDefiningOp<arith::MinSIOp>();
    int64_t steps =
        getConstantIntValue(least ? least.getRhs() : loop.getSteps())
            .value_or(guessedSteps);
    runs *= static_cast<double>(loop.getFlag() ? std::min(steps, guessedSteps)
                                               : steps);
    op = loop;
  }
  return runs;
}

int64_t countBlocksPerProcessor(ParallelOp loop) {
  std::optional<int64_t> blocks = getConstantIntValue(loop.getChunks());
  return blocks ? llvm::divideCeilSigned(std::max<int64_t>(*blocks, 1),
                                         Target::of(loop).processors)
                : guessedBlocksPerProcessor;
}

Lifetimes::Lifetimes(ParallelOp loop) { number(*loop.getBody()); }

void Lifetimes::number(Block &block) {
  for (Operation &op : block) {
    int64_t begin = count++;
    if (auto loop = dyn_cast<LoopOp>(op))
      number(*loop.getBody());
    ranges[&op] = {begin, count};
  }
}

Lifetime Lifetimes::ofTemporary(memref::AllocOp temporary) const {
  if (!ranges.contains(temporary))
    return {0, count};
  Lifetime all{count, 0};
  for (Operation *user : temporary->getUsers()) {
    // Another name for the buffer may be used anywhere.
    if (llvm::any_of(user->getResultTypes(), llvm::IsaPred<MemRefType>))
      return {0, count};
    Lifetime own = of(temporary->getBlock()->findAncestorOpInBlock(*user));
    all = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
  }
  return all;
}

int64_t Arena::findPlace(Lifetime lifetime, int64_t size) const {
  int64_t place = 0;
  for (const Range &range : ranges)
    if (range.lifetime.overlaps(lifetime) && range.begin < place + size)
      place = std::max(place, range.end);
  return place;
}

int64_t Arena::add(Lifetime lifetime, int64_t size) {
  int64_t place = findPlace(lifetime, size);
  ranges.insert(std::ranges::upper_bound(ranges, place, {}, &Range::begin),
                {lifetime, place, place + size});
  return place;
}

int64_t Arena::getEnd(Lifetime lifetime) const {
  int64_t end = 0;
  for (const Range &range : ranges)
    if (range.lifetime.overlaps(lifetime))
      end = std::max(end, range.end);
  return end;
}

} // namespace pw::gpu
