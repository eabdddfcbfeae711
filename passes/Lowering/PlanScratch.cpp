// Temporaries that are not alive at the same time share a slot. After the
// slots come those of whichever loop is running, and then a block for each
// thread, for the buffers that a chunk allocates.

#include "passes/Lowering/Passes.h"

#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Target.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/Preconditions.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_PLANSCRATCHPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

/// The ways of a small L1 cache.
constexpr size_t maxSlotsInOneSet = 8;

class Planner {
public:
  explicit Planner(func::FuncOp function)
      : function(function), sizes(function),
        hasCoreCaches(Target::of(function).runtimeLevel == Level::block) {}

  LogicalResult check() {
    auto checkAlloc = [&](memref::AllocOp alloc) -> LogicalResult {
      MemRefType type = alloc.getType();
      if (type.getRank() != 1 || !type.getElementType().isIntOrIndexOrFloat())
        return alloc.emitOpError("must be a flat buffer of numbers");
      return checkBounded(alloc, alloc.getMixedSizes(), sizes);
    };
    WalkResult walk = function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      LogicalResult result = success();
      if (auto alloc = dyn_cast<memref::AllocOp>(op))
        result = checkAlloc(alloc);
      else if (auto parallel = dyn_cast<ParallelOp>(op))
        result = checkBounded(op, Size(parallel.getChunks()), sizes);
      else if (!isa<func::FuncOp, LoopOp>(op))
        return WalkResult::skip();
      return WalkResult(result);
    });
    if (walk.wasInterrupted())
      return failure();
    return success();
  }

  void run() {
    Type index = IndexType::get(function.getContext());
    scratch = function.front().addArgument(index, function.getLoc());
    threads = function.front().addArgument(index, function.getLoc());
    Size bytes = placeShared(function.front(), sizes.constant(0));
    auto terminator = cast<func::ReturnOp>(function.front().getTerminator());
    terminator.getOperandsMutable().append(sizes.value(bytes));
    function.setType(FunctionType::get(function.getContext(),
                                       function.front().getArgumentTypes(),
                                       terminator.getOperandTypes()));
  }

private:
  using Offsets = SmallVector<std::pair<memref::AllocOp, Size>>;

  /// The temporaries of a kernel's chunks, of which each thread has a copy.
  struct Private {
    ParallelOp parallel;
    Size start, copies, bytesPerCopy = {};
    Offsets offsets = {};
    /// The kernels in a chunk that have threads of their own.
    std::vector<Private> nested = {};
  };

  struct Slot {
    Size bytes;
    /// The last kernel that uses the slot so far.
    Operation *busyUntil;
    SmallVector<memref::AllocOp> tenants = {};
  };

  Size getBytes(memref::AllocOp alloc) {
    return sizes.roundUp(
        sizes.multiply(sizes.getBound(alloc.getMixedSizes().front()),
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
  static auto findLifetimes(Block &block) {
    llvm::MapVector<Operation *, std::pair<Operation *, Operation *>> lifetimes;
    // Within one kernel, a buffer may be used through its address.
    bool isOneKernel = isa<ParallelOp>(block.getParentOp()) &&
                       llvm::none_of(block, llvm::IsaPred<ParallelOp, LoopOp>);
    for (Operation &kernel : block) {
      if (isOneKernel && isa<memref::AllocOp>(kernel))
        lifetimes[&kernel] = {&kernel, &block.back()};
      if (isOneKernel)
        continue;
      kernel.walk([&](Operation *op) {
        for (Value operand : op->getOperands())
          if (auto alloc = operand.getDefiningOp<memref::AllocOp>();
              alloc && alloc->getBlock() == &block)
            lifetimes.try_emplace(alloc, &kernel, &kernel)
                .first->second.second = &kernel;
      });
    }
    return lifetimes;
  }

  /// Gives the block's own temporaries offsets from `offset` on, and returns
  /// their end.
  Size layOut(Block &block, Size offset, Offsets &offsets) {
    SmallVector<Slot> slots;
    for (auto alloc :
         llvm::make_early_inc_range(block.getOps<memref::AllocOp>()))
      if (alloc.use_empty())
        alloc.erase();
    for (auto [op, lifetime] : findLifetimes(block)) {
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
    for (Slot &slot : slots) {
      for (memref::AllocOp alloc : slot.tenants)
        offsets.emplace_back(alloc, offset);
      // Slots that are an odd number of lines apart start in different sets of
      // the cache. Else a kernel that walks through many would miss on each.
      if (hasCoreCaches && slots.size() > maxSlotsInOneSet)
        slot.bytes =
            sizes.add(sizes.roundUp(slot.bytes, int64_t{2} * PW_ALIGNMENT),
                      sizes.constant(PW_ALIGNMENT));
      offset = sizes.add(offset, slot.bytes);
    }
    return offset;
  }

  /// For a body that one thread runs for all. Returns the end of its needs.
  Size placeShared(Block &block, Size start) {
    Offsets offsets;
    Size shared = layOut(block, start, offsets), end = shared;
    for (auto [alloc, offset] : offsets)
      replace(alloc, sizes.value(sizes.add(scratch, offset)));
    Size rest = sizes.constant(0);
    for (Operation &op : block) {
      if (auto loop = dyn_cast<LoopOp>(op))
        end = sizes.max(end, placeShared(*loop.getBody(), shared));
      else if (auto parallel = dyn_cast<ParallelOp>(op))
        rest = sizes.max(rest, placePrivate(parallel, shared));
    }
    return sizes.max(end, sizes.add(shared, rest));
  }

  /// `available` is the threads that the kernel's chunks share.
  Size layOutNested(Block &block, Size start, Size available, Private &plan) {
    Size own = layOut(block, start, plan.offsets), end = own;
    for (Operation &op : block) {
      auto parallel = dyn_cast<ParallelOp>(op);
      if (parallel && parallel.getOrdered()) {
        Size share = sizes.ceilDivide(
            available, sizes.max(plan.copies, sizes.constant(1)));
        const Private &inner =
            plan.nested.emplace_back(planPrivate(parallel, own, share));
        end = sizes.max(end, sizes.add(own, sizes.multiply(inner.bytesPerCopy,
                                                           inner.copies)));
      } else if (parallel || isa<LoopOp>(op)) {
        end = sizes.max(
            end, layOutNested(op.getRegion(0).front(), own, available, plan));
      }
    }
    return end;
  }

  Private planPrivate(ParallelOp parallel, Size start, Size available) {
    // On a GPU, all chunks may run at once. A core takes them in turn.
    Size chunks = sizes.getBound(parallel.getChunks());
    Private plan{parallel, start,
                 getStatedLevel(parallel) == Level::thread || !hasCoreCaches
                     ? chunks
                     : sizes.min(available, chunks)};
    if (parallel.getOrdered())
      parallel.getThreadsMutable().assign(sizes.value(available));
    plan.bytesPerCopy =
        layOutNested(*parallel.getBody(), sizes.constant(0), available, plan);
    return plan;
  }

  /// `around` has the kernels that hold this one, and is restored.
  void assignAddresses(const Private &plan, Size base,
                       SmallVectorImpl<const Private *> &around) {
    base = sizes.add(base, plan.start);
    around.push_back(&plan);
    for (auto [alloc, offset] : plan.offsets) {
      OpBuilder builder(alloc);
      Sizes local(builder, alloc.getLoc());
      Size address = sizes.add(base, offset);
      for (const Private *outer : around)
        address = local.add(
            address, local.multiply(
                         ParallelOp(outer->parallel).getBody()->getArgument(1),
                         outer->bytesPerCopy));
      replace(alloc, local.value(address));
    }
    for (const Private &inner : plan.nested)
      assignAddresses(inner, base, around);
    around.pop_back();
  }

  /// Returns the bytes of all threads.
  Size placePrivate(ParallelOp parallel, Size start) {
    Private plan = planPrivate(parallel, start, threads);
    SmallVector<const Private *> around;
    assignAddresses(plan, scratch, around);
    return sizes.multiply(plan.bytesPerCopy, plan.copies);
  }

  Value scratch, threads;
  func::FuncOp function;
  Sizes sizes;
  /// Whether the scratch passes through the set-associative caches of cores.
  bool hasCoreCaches;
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
