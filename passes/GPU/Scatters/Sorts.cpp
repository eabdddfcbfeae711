// One sort serves every scatter whose keys are computed alike from memory that
// has not changed.

#include "passes/GPU/Scatters/Methods.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {

Size countKeyBits(Size limit, Sizes &sizes) {
  // Only whole digits matter to a sort.
  if (std::optional<int64_t> known = getConstantIntValue(limit))
    return sizes.constant(llvm::Log2_64_Ceil(*known));
  Size bits = sizes.constant(maxSortDigitBits);
  for (int64_t below = maxSortDigitBits; below < SortOp::maxBits;
       below += maxSortDigitBits)
    bits = sizes.select(
        sizes.compare(arith::CmpIPredicate::sgt, limit,
                      sizes.constant(int64_t{1} << below)),
        sizes.constant(std::min(below + maxSortDigitBits, SortOp::maxBits)),
        bits);
  return bits;
}

Sorts::Entry *Sorts::find(const Site &site, const Field &key, Size limit) {
  Operation *anchor = site.getAnchor();
  auto *found = llvm::find_if(entries, [&](const Entry &entry) {
    Operation *place = entry.sort->getBlock()->findAncestorOpInBlock(*anchor);
    if (!place || entry.limit != limit)
      return false;
    return entry.sort->isBeforeInBlock(place)
               ? areEqual(entry.key, key)
               : place == anchor && areEqual(key, entry.key);
  });
  return found == entries.end() ? nullptr : found;
}

bool Sorts::contains(const Site &site, const Field &key, Size limit) {
  return find(site, key, limit);
}

Sorts::Sorted Sorts::get(Site &site, const Field &key, Size limit) {
  Sizes &sizes = site.sizes;
  Size count = sizes.product(pick(site.kernel.getSizes(), key.axes));
  Value condition = site.getCondition();
  auto getCount = [&] {
    return sizes.value(
        condition ? sizes.select(condition, count, sizes.constant(0)) : count);
  };
  if (Entry *entry = find(site, key, limit)) {
    Site first(entry->key.kernel, sizes);
    Operation *anchor = site.getAnchor();
    if (anchor->getBlock() == entry->sort->getBlock() &&
        anchor->isBeforeInBlock(entry->sort))
      for (Operation *op : {first.getAnchor(), entry->sort})
        op->moveBefore(anchor);
    // It must now run if either scatter needs it.
    if (auto branch = dyn_cast<scf::IfOp>(first.getAnchor())) {
      condition = sizes.insert([&](OpBuilder &at, Location loc) -> Value {
        return condition ? at.createOrFold<arith::OrIOp>(loc, condition,
                                                         branch.getCondition())
                         : arith::ConstantIntOp::create(at, loc, 1, 1);
      });
      branch.getConditionMutable().assign(condition);
      cast<SortOp>(entry->sort).getCountMutable().assign(getCount());
    }
    return entry->sorted;
  }

  Field own = site.repeatBefore(key.value, key.axes,
                                "computes the keys that a scatter sorts");
  auto b = ScalarBuilder::atEndOf(own.kernel);
  Type i32 = b.getI32Type();
  // These sizes must not depend on the condition, which may grow.
  auto addList = [&] {
    Value length = sizes.value(sizes.add(count, sizes.constant(spareKeys)));
    OpBuilder at(site.getAnchor());
    at.setInsertionPoint(&*llvm::find_if_not(*at.getBlock(), [](Operation &op) {
      return Sizes::belongsToPrologue(&op);
    }));
    return allocate(at, b.getLoc(), i32, length);
  };
  Value keys = addList();
  Sorted sorted{addList(), addList()};
  createAccess<StoreOp>(
      b, b.getLoc(), getPackedPosition(own.kernel.getSizes(), own.axes, sizes),
      b.convert(own.value, i32), keys);
  b.setInsertionPoint(site.getAnchor());
  auto sort = SortOp::create(b, keys, sorted.keys, sorted.order, getCount(),
                             sizes.value(countKeyBits(limit, sizes)));
  entries.push_back({own, limit, sort, sorted});
  return sorted;
}

} // namespace pw::gpu
