// Temporaries that are not alive at the same time share a slot. After the
// slots, each thread has a block for the buffers that a chunk allocates.

#include "passes/Lowering/Passes.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/Preconditions.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_PLANSCRATCHPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

class Planner {
public:
  explicit Planner(func::FuncOp function)
      : function(function), sizes(function) {}

  LogicalResult check() {
    auto checkAlloc = [&](memref::AllocOp alloc) -> LogicalResult {
      MemRefType type = alloc.getType();
      if (type.getRank() != 1 || !type.getElementType().isIntOrIndexOrFloat())
        return alloc.emitOpError("must be a flat buffer of numbers");
      return checkInPrologue(alloc, alloc.getMixedSizes(), sizes);
    };
    for (auto alloc : function.getOps<memref::AllocOp>())
      if (failed(checkAlloc(alloc)))
        return failure();
    for (ParallelOp parallel : function.getOps<ParallelOp>()) {
      for (auto alloc : parallel.getOps<memref::AllocOp>())
        if (failed(checkAlloc(alloc)))
          return failure();
      if (failed(checkInPrologue(parallel, Size(parallel.getChunks()), sizes)))
        return failure();
    }
    return success();
  }

  void run() {
    Type index = IndexType::get(function.getContext());
    Value scratch = function.front().addArgument(index, function.getLoc());
    Value threads = function.front().addArgument(index, function.getLoc());
    Size shared = placeShared(scratch), rest = sizes.constant(0);
    for (ParallelOp parallel : function.getOps<ParallelOp>()) {
      Size perThread = sizes.constant(0);
      for (auto alloc : parallel.getOps<memref::AllocOp>())
        perThread = sizes.add(perThread, getBytes(alloc));
      placePrivate(parallel, sizes.add(scratch, shared), perThread);
      // No more threads run than there are chunks.
      rest = sizes.max(
          rest,
          sizes.multiply(perThread, sizes.min(threads, parallel.getChunks())));
    }

    auto terminator = cast<func::ReturnOp>(function.front().getTerminator());
    terminator.getOperandsMutable().append(
        sizes.value(sizes.add(shared, rest)));
    function.setType(FunctionType::get(function.getContext(),
                                       function.front().getArgumentTypes(),
                                       terminator.getOperandTypes()));
  }

private:
  struct Slot {
    Size bytes;
    /// The last kernel that uses the slot so far.
    Operation *busyUntil;
    SmallVector<memref::AllocOp> tenants = {};
  };

  Size getBytes(memref::AllocOp alloc) {
    return sizes.roundUp(
        sizes.multiply(alloc.getMixedSizes().front(),
                       sizes.constant(getByteWidth(alloc.getType()))),
        PW_ALIGNMENT);
  }

  static void replace(memref::AllocOp alloc, Value address) {
    OpBuilder builder(alloc);
    alloc.replaceAllUsesWith(
        BufferOp::create(builder, alloc.getLoc(), alloc.getType(), address)
            .getResult());
    alloc.erase();
  }

  /// The first and last kernels that use each temporary, by first use.
  auto findLifetimes() {
    llvm::MapVector<Operation *, std::pair<Operation *, Operation *>> lifetimes;
    for (Operation &kernel : function.front())
      kernel.walk([&](Operation *op) {
        for (Value operand : op->getOperands())
          if (auto alloc = operand.getDefiningOp<memref::AllocOp>();
              alloc && alloc->getParentOp() == function)
            lifetimes.try_emplace(alloc, &kernel, &kernel)
                .first->second.second = &kernel;
      });
    return lifetimes;
  }

  /// Returns the bytes of all slots.
  Size placeShared(Value scratch) {
    SmallVector<Slot> slots;
    for (auto [op, lifetime] : findLifetimes()) {
      auto alloc = cast<memref::AllocOp>(op);
      Size bytes = getBytes(alloc);
      Slot *chosen = nullptr;
      for (Slot &slot : slots)
        if (slot.busyUntil->isBeforeInBlock(lifetime.first) &&
            (!chosen || slot.bytes == bytes))
          chosen = &slot;
      if (!chosen)
        chosen = &slots.emplace_back(Slot{bytes, nullptr});
      chosen->bytes = sizes.max(chosen->bytes, bytes);
      chosen->busyUntil = lifetime.second;
      chosen->tenants.push_back(alloc);
    }
    Size offset = sizes.constant(0);
    for (Slot &slot : slots) {
      for (memref::AllocOp alloc : slot.tenants)
        replace(alloc, sizes.value(sizes.add(scratch, offset)));
      offset = sizes.add(offset, slot.bytes);
    }
    return offset;
  }

  void placePrivate(ParallelOp parallel, Size base, Size perThread) {
    auto builder = OpBuilder::atBlockBegin(parallel.getBody());
    Sizes local(builder, parallel.getLoc());
    Size offset = base;
    for (auto alloc : llvm::to_vector(parallel.getOps<memref::AllocOp>())) {
      builder.setInsertionPoint(alloc);
      Size bytes = getBytes(alloc);
      replace(alloc,
              local.value(local.add(
                  offset, local.multiply(parallel.getBody()->getArgument(1),
                                         perThread))));
      offset = sizes.add(offset, bytes);
    }
  }

  func::FuncOp function;
  Sizes sizes;
};

struct PlanScratch : impl::PlanScratchPassBase<PlanScratch> {
  void runOnOperation() override {
    if (!getOperation().isPublic())
      return;
    if (failed(checkStraight(getOperation())))
      return signalPassFailure();
    Planner planner(getOperation());
    if (failed(planner.check()))
      return signalPassFailure();
    planner.run();
  }
};

} // namespace
} // namespace pw
