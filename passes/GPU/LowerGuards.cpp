// Each message has a record on the device: the least bad index, and the size.
// The host reads them when the call ends. While a graph is captured it cannot,
// so there a bad index stops the device, as PyTorch's assertions do.

#include "passes/GPU/EarlyChecks.h"
#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/GPU/Scatters/Cones.h"
#include "passes/Lowering/Partials.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/RuntimeCalls.h"
#include "passes/Target/CostModel.h"
#include "pw/abi.h"

#include <cstring>

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw {

#define GEN_PASS_DEF_GPULOWERGUARDSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// A record holds the index with its bits flipped, and the size plus 1. So both
/// grow, and a size above 0 marks a fault.
enum Field : uint8_t { FlippedIndex, SizePlusOne, FieldCount };

class GuardLowering {
public:
  GuardLowering(func::FuncOp function, ArrayRef<GuardOp> guards,
                SymbolTable &symbols, Sizes &sizes)
      : function(function), guards(guards), symbols(symbols), sizes(sizes),
        frame(GuardOp(guards.front()).getFrame()),
        builder(function.getLoc(), function.getContext()) {
    findChecks();
    for (auto [guard, message] : checks)
      starts.try_emplace(getKey(guard), FieldCount * starts.size());
    words = FieldCount * std::ssize(starts);
  }

  void run() {
    checkEarly(clearRecords());
    for (GuardOp guard : guards)
      lower(guard);
    // After a bad index, a loop might never find the end that it looks for.
    function.walk([&](LoopOp loop) {
      if (!mayNeverEnd(loop) || getLevelAround(loop) != Level::device)
        return;
      builder.setInsertionPoint(loop.getBody()->getTerminator());
      report();
    });
    builder.setInsertionPoint(function.front().getTerminator());
    Value captured =
        callRuntime(builder, builder.getLoc(), symbols, "pwrt_is_captured",
                    getLauncher(), builder.getI64Type())
            .front();
    auto branch = scf::IfOp::create(builder, isPositive(captured), true);
    builder.setInsertionPoint(branch.thenYield());
    trap();
    builder.setInsertionPoint(branch.elseYield());
    report();
  }

private:
  using Key = std::pair<StringAttr, SizeKey>;

  Key getKey(GuardOp guard) const {
    return {checks.lookup(guard), getAsOpFoldResult(guard.getSize())};
  }

  /// Whether `earlier` has seen each index of `later`, whenever that runs.
  static bool covers(const gpu::Field &earlier, const gpu::Field &later) {
    FusedOp kernel = earlier.kernel;
    Shape others =
        pick(kernel.getSizes(), firstAxes(kernel.getRank()) & ~earlier.axes);
    return kernel->getBlock()->findAncestorOpInBlock(*FusedOp(later.kernel)) &&
           (kernel == later.kernel || getVolume(others) > 0) &&
           gpu::areEqual(earlier, later);
  }

  /// An index that is the same along a row is checked once for the row, unless
  /// that may be empty, or the kernel already has a `row` along other axes.
  static Axes findCheckedAxes(const gpu::Field &index, Axes row) {
    Shape shape = FusedOp(index.kernel).getSizes();
    int64_t rank = std::ssize(shape);
    // A kernel that sets elements in order can have no row.
    bool hasRows = rank && !getOrderedAxes(index.kernel) &&
                   getConstantIntValue(shape.back()) > 0 &&
                   (!row || row == axisBit(rank - 1));
    return index.axes | firstAxes(rank - hasRows);
  }

  /// An index is checked once, under the message that the call would report.
  void findChecks() {
    // Long programs have thousands of guards, and most repeat a recent one.
    constexpr size_t maxCandidates = 16;
    SmallVector<std::pair<GuardOp, gpu::Field>> made;
    FusedOp kernel;
    std::optional<Variation> variation;
    Axes row = 0;
    for (GuardOp guard : guards) {
      if (guard->getParentOp() != kernel) {
        variation.emplace(kernel = cast<FusedOp>(guard->getParentOp()));
        row = Order(kernel).getRow();
      }
      gpu::Field own{kernel, guard, variation->of(&*guard)};
      auto recent = ArrayRef(made).take_back(maxCandidates);
      const auto *same = llvm::find_if(
          recent, [&](const auto &other) { return covers(other.second, own); });
      if (same == recent.end()) {
        made.emplace_back(guard, own);
        checks[guard] = guard.getMessageAttr();
        checkedAxes[guard] = findCheckedAxes(own, row);
      } else if (StringAttr &message = checks[same->first];
                 strverscmp(guard.getMessage().str().c_str(),
                            message.str().c_str()) < 0) {
        message = guard.getMessageAttr();
      }
    }
  }

  Value word(int64_t value) {
    return arith::ConstantIntOp::create(builder, value, 64);
  }
  Value index(int64_t value) { return sizes.value(sizes.constant(value)); }
  Value isPositive(Value value) {
    return arith::CmpIOp::create(builder, CmpIPredicate::sgt, value, word(0));
  }

  FusedOp clearRecords() {
    Value count = index(words);
    builder.setInsertionPoint(
        &*llvm::find_if_not(function.front(), [](Operation &op) {
          return Sizes::belongsToPrologue(&op);
        }));
    records = allocate(builder, builder.getLoc(), builder.getI64Type(), count);
    copy = memref::AllocaOp::create(
        builder, MemRefType::get(words, builder.getI64Type()));
    auto clear = FusedOp::create(builder, sizes.constant(words));
    addNote(clear, "separate because it clears the record of bad indices");
    builder.setInsertionPointToEnd(clear.getBody());
    createAccess<StoreOp>(builder, builder.getLoc(),
                          {sizes.constant(0), {sizes.constant(1)}},
                          word(INT64_MIN), records);
    return clear;
  }

  /// The call that starts the fetch also keeps these kernels from being joined
  /// with the later ones.
  void checkEarly(FusedOp clear) {
    auto late = llvm::to_vector(checks.keys());
    if (!gpu::areWorthCheckingEarly(late, sizes))
      return;
    Operation *last = clear;
    for (GuardOp guard : late) {
      builder.setInsertionPointAfter(last);
      GuardOp early = gpu::copyToOwnKernel(guard, builder);
      StringAttr message = checks.lookup(guard);
      checks.erase(guard);
      checks[early] = message;
      last = early->getParentOp();
      checkedAxes[early] = firstAxes(cast<FusedOp>(last).getRank());
      lower(early);
      checks.erase(early);
    }
    Location loc = builder.getLoc();
    builder.setInsertionPointAfter(last);
    callRuntime(builder, loc, symbols, "pwrt_start_fetch",
                {getLauncher(),
                 getAddress(builder, loc, records, sizes.constant(0)),
                 index(words * int64_t{sizeof(int64_t)})});
  }

  /// A thread skips a scatter whose value would change nothing.
  void lower(GuardOp guard) {
    builder.setInsertionPoint(guard);
    Value given = guard.getIndex(), zero = word(0),
          size = builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                          guard.getSize());
    Value wrapped = arith::SelectOp::create(
        builder,
        arith::CmpIOp::create(builder, CmpIPredicate::slt, given, zero),
        arith::AddIOp::create(builder, given, size), given);
    Value isBad =
        arith::CmpIOp::create(builder, CmpIPredicate::uge, wrapped, size);
    auto fused = guard->getParentOfType<FusedOp>();
    auto record = [&](Field field, Value value) {
      Linear position = getPackedPosition(fused.getSizes(), 0, sizes);
      position.offset = sizes.constant(starts.lookup(getKey(guard)) + field);
      auto [known, terms] = packLinear(position);
      value = arith::SelectOp::create(builder, isBad, value, word(INT64_MIN));
      ScatterOp::create(builder, Combiner::max, value, zero, records,
                        index(words), toList(checkedAxes.lookup(guard)), terms,
                        known);
    };
    if (checks.contains(guard)) {
      record(FlippedIndex, arith::XOrIOp::create(builder, given, word(-1)));
      record(SizePlusOne, builder.createOrFold<arith::AddIOp>(size, word(1)));
    }
    guard.replaceAllUsesWith(
        arith::SelectOp::create(builder, isBad, zero, wrapped).getResult());
    guard.erase();
  }

  Value getLauncher() {
    Value header =
        BufferOp::create(builder, getBufferType(builder.getIndexType()), frame);
    return memref::LoadOp::create(builder, header, index(PW_FRAME_THREADS));
  }

  Value read(Value buffer, int64_t start, Field field) {
    return memref::LoadOp::create(builder, buffer, index(start + field));
  }

  void report() {
    Location loc = builder.getLoc();
    Size first = sizes.constant(0);
    callRuntime(builder, loc, symbols, "pwrt_fetch",
                {getLauncher(), getAddress(builder, loc, copy, first),
                 getAddress(builder, loc, records, first),
                 index(words * int64_t{sizeof(int64_t)})});
    for (auto [key, start] : starts) {
      Value size = read(copy, start, SizePlusOne);
      auto branch = scf::IfOp::create(builder, isPositive(size), false);
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPoint(branch.thenYield());
      Value flipped = read(copy, start, FlippedIndex);
      callRuntime(builder, loc, symbols, "pwrt_bad_index",
                  {frame, getMessageAddress(builder, symbols, key.first),
                   arith::XOrIOp::create(builder, flipped, word(-1)),
                   arith::SubIOp::create(builder, size, word(1))});
    }
  }

  void trap() {
    Value one = index(1);
    auto launch =
        mlir::gpu::LaunchOp::create(builder, one, one, one, one, one, one);
    builder.setInsertionPointToEnd(&launch.getBody().front());
    Value worst = word(0);
    for (int64_t start : llvm::make_second_range(starts))
      worst = arith::MaxSIOp::create(builder, worst,
                                     read(records, start, SizePlusOne));
    auto branch = scf::IfOp::create(builder, isPositive(worst), false);
    mlir::gpu::TerminatorOp::create(builder);
    builder.setInsertionPoint(branch.thenYield());
    LLVM::Trap::create(builder);
  }

  func::FuncOp function;
  ArrayRef<GuardOp> guards;
  SymbolTable &symbols;
  Sizes &sizes;
  Value frame, records, copy;
  ImplicitLocOpBuilder builder;
  /// The guards that record a bad index, and their messages.
  llvm::MapVector<GuardOp, StringAttr> checks;
  llvm::MapVector<Key, int64_t> starts;
  DenseMap<GuardOp, Axes> checkedAxes;
  int64_t words;
};

struct GpuLowerGuards : impl::GpuLowerGuardsPassBase<GpuLowerGuards> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.isDeclaration() && failed(lower(function, symbols)))
        return signalPassFailure();
  }

  static LogicalResult lower(func::FuncOp function, SymbolTable &symbols) {
    Sizes sizes(function);
    auto kernels = gpu::getWholeKernels(function, sizes);
    if (failed(kernels))
      return failure();
    SmallVector<GuardOp> guards;
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      llvm::append_range(guards, fused.getOps<GuardOp>());
    }
    if (guards.empty())
      return success();
    for (GuardOp guard : guards)
      if (!sizes.isInPrologue(guard.getFrame()))
        return guard.emitOpError("needs the frame from the function's start");
    if (failed(checkStraight(function)))
      return failure();
    GuardLowering(function, guards, symbols, sizes).run();
    return success();
  }
};

} // namespace
} // namespace pw
