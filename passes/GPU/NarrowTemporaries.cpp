// Fusion stores a product or a table in the type that it has. Where that is an
// f32 that stands for a half, half of its traffic is wasted.

#include "passes/GPU/Passes.h"

#include "dialects/Elements.h"
#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUNARROWTEMPORARIESPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// The type of halves that can stand for the temporary's elements, or null.
Type findHalfType(memref::AllocOp temporary) {
  llvm::SmallSetVector<Type, 2> written, read;
  for (Operation *user : temporary->getUsers()) {
    if (auto store = dyn_cast<StoreOp>(user)) {
      // A reduction that is only stored may be finished by another kernel.
      if (store.getValue().getDefiningOp<ReduceOp>())
        return nullptr;
      auto widened = store.getValue().getDefiningOp<arith::ExtFOp>();
      written.insert((widened ? widened.getIn() : store.getValue()).getType());
    } else if (isa<LoadOp, GatherOp>(user)) {
      for (Operation *reader : user->getUsers())
        read.insert((isa<arith::TruncFOp>(reader) ? reader : user)
                        ->getResult(0)
                        .getType());
    } else {
      return nullptr;
    }
  }
  for (const auto &types : {written, read})
    if (types.size() == 1 && isHalf(types.front()))
      return types.front();
  return nullptr;
}

void narrow(memref::AllocOp temporary, Type half) {
  Type wide = temporary.getType().getElementType(),
       bits = IntegerType::get(half.getContext(), 16);
  temporary.getResult().setType(getBufferType(bits));
  for (Operation *user : temporary->getUsers()) {
    ImplicitLocOpBuilder builder(user->getLoc(), user);
    if (auto store = dyn_cast<StoreOp>(user)) {
      Value value = store.getValue();
      if (auto widened = value.getDefiningOp<arith::ExtFOp>();
          widened && widened.getIn().getType() == half)
        value = widened.getIn();
      else
        value = arith::TruncFOp::create(builder, half, value);
      store.getValueMutable().assign(
          arith::BitcastOp::create(builder, bits, value));
      continue;
    }
    Value loaded = user->getResult(0);
    loaded.setType(bits);
    builder.setInsertionPointAfter(user);
    Value value = arith::BitcastOp::create(builder, half, loaded);
    Value widened = arith::ExtFOp::create(builder, wide, value);
    loaded.replaceAllUsesExcept(widened, value.getDefiningOp());
    for (Operation *reader : widened.getUsers())
      if (isa<arith::TruncFOp>(reader) &&
          reader->getResult(0).getType() == half)
        reader->getResult(0).replaceAllUsesWith(value);
  }
}

/// The one store that writes the temporary, if nothing else does.
StoreOp findOnlyStore(memref::AllocOp temporary) {
  auto writers =
      llvm::filter_to_vector(temporary->getUsers(), [](Operation *user) {
        return !isa<LoadOp, GatherOp, FiberOp>(user);
      });
  return writers.size() == 1 ? dyn_cast<StoreOp>(writers.front()) : nullptr;
}

/// Whether two narrowed temporaries get the same bits in the same places.
bool areAlike(StoreOp a, StoreOp b) {
  auto getHalf = [](StoreOp store) {
    return store.getValue().getDefiningOp<arith::BitcastOp>().getIn();
  };
  auto x = getHalf(a).getDefiningOp<arith::TruncFOp>(),
       y = getHalf(b).getDefiningOp<arith::TruncFOp>();
  return a->getBlock() == b->getBlock() && a.getPosition() == b.getPosition() &&
         (getHalf(a) == getHalf(b) ||
          (x && y && x.getIn() == y.getIn() && x.getType() == y.getType()));
}

struct GpuNarrowTemporaries
    : impl::GpuNarrowTemporariesPassBase<GpuNarrowTemporaries> {
  void runOnOperation() override {
    SmallVector<std::pair<memref::AllocOp, StoreOp>> narrowed;
    for (auto temporary : listOps<memref::AllocOp>(getOperation())) {
      Type half = temporary.getType().getElementType().isF32()
                      ? findHalfType(temporary)
                      : nullptr;
      if (!half)
        continue;
      narrow(temporary, half);
      StoreOp store = findOnlyStore(temporary);
      if (!store)
        continue;
      // A product and its rounded value may now be the same.
      auto *twin = llvm::find_if(narrowed, [&](auto earlier) {
        return earlier.first->getBlock() == temporary->getBlock() &&
               earlier.first.getMixedSizes() == temporary.getMixedSizes() &&
               areAlike(earlier.second, store);
      });
      if (twin == narrowed.end()) {
        narrowed.emplace_back(temporary, store);
        continue;
      }
      store.erase();
      temporary.replaceAllUsesWith(twin->first.getResult());
      temporary.erase();
    }
    for (FusedOp fused : listOps<FusedOp>(getOperation()))
      eraseDeadOps(*fused.getBody());
  }
};

} // namespace
} // namespace pw
