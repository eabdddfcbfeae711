// Fusion stores a product or a table in the type that it has. Where that is an
// f32 that stands for a half, half of its traffic is wasted. Once narrowed, it
// often has the same bits as another temporary, or as a result.

#include "passes/GPU/Passes.h"

#include "dialects/Elements.h"
#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "passes/Lowering/Partials.h"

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

Value skipBitcasts(Value value) {
  while (auto cast = value.getDefiningOp<arith::BitcastOp>())
    value = cast.getIn();
  return value;
}

/// Whether it writes a result that nothing else touches.
bool fillsResult(StoreOp store) {
  return isa<BlockArgument>(store.getBuffer()) &&
         isa<FusedOp>(store->getParentOp()) && store.getBuffer().hasOneUse() &&
         isa<func::FuncOp>(store->getParentOp()->getParentOp());
}

/// A store that gives another buffer all that `own` gives the temporary, in the
/// same places.
StoreOp findTwin(memref::AllocOp temporary, StoreOp own, Sizes &sizes) {
  auto isTwin = [&](StoreOp store, Value value, const Linear &position) {
    return store != own && store.getBuffer().getType() == temporary.getType() &&
           skipBitcasts(store.getValue()) == skipBitcasts(value) &&
           store.getPosition() == position;
  };
  for (StoreOp store : own->getBlock()->getOps<StoreOp>()) {
    auto other = store.getBuffer().getDefiningOp<memref::AllocOp>();
    if (isTwin(store, own.getValue(), own.getPosition()) &&
        (other ? other->getBlock() == temporary->getBlock() &&
                     other->isBeforeInBlock(temporary) &&
                     findOnlyStore(other) == store
               : fillsResult(store) &&
                     isa<func::FuncOp>(temporary->getParentOp())))
      return store;
  }
  // A later kernel may copy all of it.
  for (Operation *user : temporary->getUsers()) {
    auto load = dyn_cast<LoadOp>(user);
    if (!load || !isa<FusedOp>(load->getParentOp()))
      continue;
    Shape shape = load->getParentOfType<FusedOp>().getSizes();
    Linear whole = getPackedPosition(shape, firstAxes(shape.size()), sizes);
    if (load.getPosition() != whole ||
        sizes.product(shape) != normalize(temporary.getMixedSizes()).front())
      continue;
    for (StoreOp store : load->getBlock()->getOps<StoreOp>())
      if (isTwin(store, load, whole) && fillsResult(store))
        return store;
  }
  return nullptr;
}

struct GpuNarrowTemporaries
    : impl::GpuNarrowTemporariesPassBase<GpuNarrowTemporaries> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    auto temporaries = listOps<memref::AllocOp>(function);
    for (memref::AllocOp temporary : temporaries)
      if (temporary.getType().getElementType().isF32())
        if (Type half = findHalfType(temporary))
          narrow(temporary, half);
    mergeAlike();
    Sizes sizes(function);
    for (memref::AllocOp temporary : temporaries) {
      StoreOp own = findOnlyStore(temporary),
              twin = own ? findTwin(temporary, own, sizes) : nullptr;
      if (!twin)
        continue;
      temporary.replaceAllUsesWith(twin.getBuffer());
      twin.erase();
    }
    mergeAlike();
  }

  /// Within each kernel.
  void mergeAlike() {
    IRRewriter rewriter(&getContext());
    for (FusedOp fused : listOps<FusedOp>(getOperation())) {
      eraseDeadOps(*fused.getBody());
      if (fused.getBody()->empty()) {
        fused.erase();
        continue;
      }
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, fused);
    }
  }
};

} // namespace
} // namespace pw
