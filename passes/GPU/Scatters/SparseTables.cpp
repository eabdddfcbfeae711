// A large table with few updates, such as the gradient of an embedding, would
// cost more to fill and to read than to update. If only plain loads read it, it
// stays unfilled, and a flag for each row tells them which rows have a total:
//
//   %x = kernel.load %table[0] [1024, 1]
//
// becomes
//
//   %flag = kernel.load %flags[0] [1, 0]
//   %total = kernel.gather %table[0] [0, 1] at %rowOrZero
//   %x = arith.select %flag, %total, %start

#include "passes/GPU/Scatters/Methods.h"

#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// At most one row in this many may get terms, and a row has at least that many
/// elements.
constexpr int64_t minSparsity = 2, minWidth = 32;

/// Whether the load goes through the whole table in order, a row at a time.
bool readsRows(LoadOp load, const Table &table, Size width, Sizes &sizes) {
  auto kernel = dyn_cast<FusedOp>(load->getParentOp());
  if (!kernel || !isUnscheduled(kernel) || !kernel.getRank() ||
      !kernel.getOps<RunningOp>().empty())
    return false;
  Shape shape = kernel.getSizes();
  return sizes.product(shape) == table.count &&
         (kernel.getRank() == 1 || shape.back() == width) &&
         load.getPosition() ==
             getPackedPosition(shape, firstAxes(kernel.getRank()), sizes);
}

void splitIntoRows(FusedOp kernel, Size rows, Size width, Sizes &sizes) {
  selectAxes(kernel, {0, 0}, {rows, width});
  for (auto access : kernel.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    position.strides.front() = sizes.multiply(position.strides.front(), width);
    access.setPosition(position);
  }
}

void readIfFlagged(LoadOp load, Value flags, const Table &table, Size width,
                   Sizes &sizes) {
  auto kernel = cast<FusedOp>(load->getParentOp());
  ScalarBuilder b(load);
  Shape shape = kernel.getSizes();
  Axes rows = firstAxes(kernel.getRank() - 1);
  Linear row = getPackedPosition(shape, rows, sizes),
         column =
             getPackedPosition(shape, axisBit(kernel.getRank() - 1), sizes);
  Value isSet = b.compare(arith::CmpIPredicate::ne,
                          createAccess<LoadOp>(b, b.getLoc(), row, flags), 0),
        start = b.apply<arith::MulIOp>(
            createAccess<IndexOp>(b, b.getLoc(), row), b.word(width)),
        total = createAccess<GatherOp>(b, b.getLoc(), column, load.getType(),
                                       b.select(isSet, start, b.word(0)),
                                       table.buffer);
  load.replaceAllUsesWith(b.select(isSet, total, b.constant(table.start)));
  load.erase();
}

} // namespace

bool leaveUnfilled(Site &site, const Table &table) {
  Sizes &sizes = site.sizes;
  ScatterOp scatter = table.scatters.front();
  Keying keying(scatter, sizes);
  Shape shape = site.kernel.getSizes();
  Size width = keying.granule;
  std::optional<int64_t> points = getVolume(pick(shape, keying.axes));
  if (!table.start || table.scatters.size() > 1 || site.getCondition() ||
      !table.buffer.getDefiningOp<memref::AllocOp>() || !points ||
      getConstantIntValue(keying.limit) < minSparsity * *points ||
      getConstantIntValue(width) < minWidth ||
      sizes.multiply(keying.limit, width) != table.count ||
      sizes.product(pick(shape, keying.row)) != width ||
      !isZeroInteger(scatter.getPosition().offset) ||
      pick(scatter.getPosition().strides, keying.row) !=
          sizes.strides(pick(shape, keying.row)) ||
      !llvm::all_of(listCone(site.kernel, scatter.getAt()), canRepeat))
    return false;
  SmallVector<LoadOp> loads;
  for (Operation *user : table.buffer.getUsers()) {
    auto load = dyn_cast<LoadOp>(user);
    Operation *reader = user->getParentOp();
    if (load && reader->getBlock() == site.kernel->getBlock() &&
        site.kernel->isBeforeInBlock(reader) &&
        readsRows(load, table, width, sizes))
      loads.push_back(load);
    else if (user != scatter)
      return false;
  }

  Value flags =
      site.addFilled(Builder(scatter).getI32IntegerAttr(0), keying.limit);
  auto [marker, key, axes] = site.repeatBefore(
      keying.writeKey(sizes), keying.axes, "marks the rows that get terms");
  auto b = ScalarBuilder::atEndOf(marker);
  auto [known, terms] =
      packLinear(getPackedPosition(marker.getSizes(), 0, sizes));
  ScatterOp::create(b, Combiner::max, b.integer(1, b.getI32Type()), key, flags,
                    sizes.value(keying.limit), toList(axes), terms, known);
  for (LoadOp load : loads) {
    if (auto reader = cast<FusedOp>(load->getParentOp()); reader.getRank() == 1)
      splitIntoRows(reader, keying.limit, width, sizes);
    readIfFlagged(load, flags, table, width, sizes);
  }
  return true;
}

} // namespace pw::gpu
