#include "dialects/kernel/Levels.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pw::kernel {

std::optional<Level> getStatedLevel(Operation *op) {
  auto level = op->getAttrOfType<LevelAttr>(levelAttrName);
  return level ? std::optional(level.getValue()) : std::nullopt;
}

void setLevel(Operation *op, Level level) {
  op->setAttr(levelAttrName, LevelAttr::get(op->getContext(), level));
}

Level getLevelAround(Operation *op) {
  Level finest = Level::device;
  while ((op = op->getParentOp())) {
    auto loop = dyn_cast<LoopOp>(op);
    bool isParallel = loop ? loop.getIndependent() : isa<ParallelOp>(op);
    finest = std::max(finest, getStatedLevel(op).value_or(
                                  isParallel ? Level::block : Level::device));
  }
  return finest;
}

LogicalResult verifyLevel(Operation *op) {
  std::optional<Level> level = getStatedLevel(op);
  if (!level || !isa<LoopOp, ParallelOp, memref::AllocOp>(op))
    return op->emitOpError()
           << "has " << levelAttrName
           << ", which must be a #kernel.level, on a loop or a temporary";
  Level around = getLevelAround(op);
  if (!op->getNumRegions() && *level != around)
    return op->emitOpError()
           << "lives at the level " << stringifyLevel(*level)
           << ", but is made at the level " << stringifyLevel(around);
  return success();
}

} // namespace pw::kernel
