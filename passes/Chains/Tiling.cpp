#include "passes/Chains/Tiling.h"

#include "dialects/kernel/Target.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

constexpr int64_t maxRegisters = 255;
/// For addresses, positions and the steps of pointwise work. mma.sync also
/// needs registers for its operands.
constexpr int64_t spareRegisters = 40, operandRegisters = 24;
/// The most terms of an f32 product in one accumulator.
constexpr int64_t maxTerms = 1024;
constexpr int64_t stagedBytes = maxStagedValues * maxStagedBytes;
/// CUDA takes this much shared memory for each further resident block.
constexpr int64_t reservedBytes = 1 << 10;

} // namespace

SmallVector<Tile, 3> Tiling::getTiles(ValueRange fibers, uint64_t width) const {
  return llvm::map_to_vector<3>(fibers, [&](Value fiber) {
    return *llvm::find_if(tiles, [&](const Tile &tile) {
      return tile.fiber == fiber && std::cmp_equal(tile.width, width);
    });
  });
}

int64_t Tiling::countTotals(TileProductOp product) const {
  auto width = static_cast<int64_t>(product.getWidth());
  return (usesWarpGroup ? countPanels(width) * panelWidth
                        : countSteps(width) * stepTerms) /
         2;
}

void Tiling::placeTiles() {
  keptBytes = stageBytes = 0;
  for (Tile &tile : tiles) {
    int64_t &end = tile.isKept ? keptBytes : stageBytes;
    tile.offset = end;
    end += countPanels(tile.width) * panelRowBytes *
           (tile.isKept ? keptRows : columns);
  }
}

int64_t Tiling::estimateRegisters() const {
  int64_t totals = 0, operands = 0, partial = 0;
  for (TileProductOp product : products) {
    bool isSplit = product.getFibers().size() > 1;
    totals += countTotals(product) * (isSplit && hasManyTiles ? 2 : 1);
    operands += std::ssize(product.getFibers()) * columns / 4;
    partial = isSplit ? panelWidth / 2 : partial;
  }
  return totals +
         std::max(std::ssize(dots) * columns / 2 + operands / 2,
                  operands + partial) +
         spareRegisters + (usesWarpGroup ? 0 : operandRegisters);
}

std::optional<Tiling> Tiling::choose(ChainOp chain, ValueRange roots) {
  Target target = Target::of(chain);
  Tiling tiling;
  tiling.usesWarpGroup = target.computeCapability == 90;
  int64_t otherBytes = stagedBytes + reservedBytes;
  auto addTiles = [&](ValueRange fibers, uint64_t width) {
    for (Value fiber : fibers)
      if (llvm::none_of(tiling.tiles, [&](const Tile &tile) {
            return tile.fiber == fiber && std::cmp_equal(tile.width, width);
          }))
        tiling.tiles.push_back(
            {fiber, static_cast<int64_t>(width),
             fiber.getDefiningOp<FiberOp>().getPosition().variesAlong(
                 chain.getAxes().row)});
  };
  for (Operation *op : findCone(chain, roots)) {
    if (auto dot = dyn_cast<TileDotOp>(op)) {
      addTiles(dot->getOperands(), dot.getWidth());
      tiling.dots.push_back(dot);
    } else if (auto product = dyn_cast<TileProductOp>(op)) {
      addTiles(product.getFibers(), product.getWidth());
      tiling.products.push_back(product);
    } else if (auto reduce = dyn_cast<TileReduceOp>(op)) {
      tiling.reductions.push_back(reduce);
    } else if (auto diagonals = dyn_cast<TileDiagonalsOp>(op)) {
      tiling.diagonals.push_back(diagonals);
      otherBytes += isTotal(op) ? diagonalLines * diagonalLineLength *
                                      int64_t{sizeof(float)}
                                : 0;
    }
  }

  // With two blocks resident, the pointwise work of one overlaps the products
  // of the other. That matters more than the size of the tile.
  int64_t length = getConstantIntValue(chain.getSizes()[chain.getAxes().column])
                       .value_or(maxSide);
  for (auto [resident, columns] :
       {std::pair(2, 64), {2, 32}, {1, 64}, {1, 32}, {1, 16}}) {
    tiling.columns = columns;
    tiling.hasManyTiles = length > maxTerms * columns;
    tiling.placeTiles();
    if (tiling.estimateRegisters() <= maxRegisters &&
        resident * (tiling.keptBytes + 2 * tiling.stageBytes + otherBytes) <=
            target.blockBytes + reservedBytes)
      return tiling;
  }
  return std::nullopt;
}

} // namespace pw::chains
