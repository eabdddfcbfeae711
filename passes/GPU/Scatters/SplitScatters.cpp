// Threads reach an element in any order. Integers do not mind that, and neither
// does a sorted list. So each scatter whose result would is done in one of
// those two ways. This file chooses the method; Methods.h lists them.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Scatters/Methods.h"

#include "dialects/kernel/GpuOps.h"
#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw {

#define GEN_PASS_DEF_GPUSPLITSCATTERSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

enum class Method : uint8_t { Exact, Scaled, Doubles, Bits, Last, Sorted };

/// The second method is for sizes at which the first would cost more. They are
/// the same unless such a size is known only at run time.
struct Plan {
  Method first, second;
  Size firstCost = {}, secondCost = {};

  bool maySort() const { return second == Method::Sorted; }
};

SmallVector<Table> listTables(FusedOp kernel) {
  SmallVector<Table> tables;
  for (ScatterOp scatter : kernel.getOps<ScatterOp>()) {
    if (!dependsOnOrder(scatter))
      continue;
    auto *table = llvm::find_if(tables, [&](const Table &other) {
      return other.buffer == scatter.getBuffer() &&
             other.combiner == scatter.getCombiner();
    });
    if (table != tables.end())
      table->scatters.push_back(scatter);
    else
      tables.push_back({{scatter},
                        scatter.getBuffer(),
                        normalize(Size(scatter.getCount())).front(),
                        scatter.getCombiner()});
  }
  return tables;
}

/// The store that fills the table with a constant, if nothing but the table's
/// scatters sees that.
StoreOp findFill(const Table &table, FusedOp kernel, Sizes &sizes) {
  if (!isa<BlockArgument>(table.buffer) &&
      !table.buffer.getDefiningOp<memref::AllocOp>())
    return {};
  Operation *last = nullptr;
  SmallVector<Operation *> uses;
  for (Operation *user : table.buffer.getUsers()) {
    // Through a view or an address, any op might read it.
    if (!isa<AccessOpInterface>(user) && user->getNumResults())
      return {};
    Operation *place = kernel->getBlock()->findAncestorOpInBlock(*user);
    if (!place || kernel->isBeforeInBlock(place) ||
        llvm::is_contained(table.scatters, dyn_cast<ScatterOp>(user)) ||
        (last && place->isBeforeInBlock(last)))
      continue;
    if (std::exchange(last, place) != place)
      uses.clear();
    uses.push_back(user);
  }
  auto store = uses.size() == 1 ? dyn_cast<StoreOp>(uses.front()) : nullptr;
  if (!store || last == kernel || store->getParentOp() != last ||
      !matchPattern(store.getValue(), m_Constant()))
    return {};
  auto filler = cast<FusedOp>(last);
  Shape shape = filler.getSizes();
  bool isWhole =
      sizes.product(shape) == table.count &&
      store.getPosition() ==
          getPackedPosition(shape, firstAxes(filler.getRank()), sizes);
  return isWhole ? store : nullptr;
}

class Planner {
public:
  Planner(Site &site, const Table &table, Sorts &sorts)
      : site(site), sizes(site.sizes), table(table), sorts(sorts),
        costs(site.kernel), shape(site.kernel.getSizes()) {}

  Plan run() {
    Level level = getLevelAround(site.kernel);
    bool isSum = table.combiner == Combiner::add;
    // The words of an exact sum are too many for a block's own memory.
    Method frugal = table.combiner == Combiner::set ? Method::Last
                    : !isSum                        ? Method::Bits
                    : level == Level::thread        ? Method::Doubles
                                                    : Method::Scaled;
    if (level != Level::device || frugal == Method::Last ||
        !sizes.getBound(table.count))
      return {frugal, frugal};

    SmallVector<std::pair<Method, Size>> options;
    if (isSum)
      options.emplace_back(Method::Exact, getCost(Method::Exact));
    options.emplace_back(frugal, getCost(frugal));
    if (canSort())
      options.emplace_back(Method::Sorted, getCost(Method::Sorted));
    auto getKnown = [](const auto &option) {
      return getConstantIntValue(option.second);
    };
    if (llvm::all_of(options, getKnown)) {
      Method best = std::ranges::min_element(options, {}, getKnown)->first;
      return {best, best};
    }
    if (site.getCondition())
      return {frugal, frugal};
    // Each form is compiled, so a sort is offered only where it wins by much.
    if (options.back().first == Method::Sorted && !mayHaveWideRows())
      options.pop_back();
    return {options.front().first, options.back().first, options.front().second,
            options.back().second};
  }

private:
  bool canSort() const {
    return sizes.isInPrologue(table.count) &&
           llvm::all_of(shape,
                        [&](Size size) { return sizes.isInPrologue(size); });
  }

  bool mayHaveWideRows() const {
    constexpr int64_t minWideRow = 8;
    Keying keying(table.scatters.front(), sizes);
    return getVolume(pick(shape, keying.row)).value_or(minWideRow) >=
           minWideRow;
  }

  Size getCost(Method method) {
    Size cost = sizes.constant(0), count = sizes.getBound(table.count);
    // A pass over the table reads and writes it, where a sort would only fill
    // it.
    if (method != Method::Sorted && !table.start)
      cost = sizes.multiply(
          count, sizes.constant(2 * getByteWidth(table.getElementType())));
    int64_t termBytes = getByteWidth(table.getTermType());
    for (ScatterOp scatter : table.scatters) {
      Keying keying(scatter, sizes);
      Shape bounds = sizes.getBounds(shape);
      ScatterWork work{
          sizes.product(pick(bounds, keying.axes)),
          sizes.product(pick(bounds, keying.row)), count, termBytes,
          llvm::any_of(pick(scatter.getPosition().strides, keying.row),
                       isOneInteger)};
      if (method == Method::Sorted) {
        cost = sizes.add(cost, getSortedCost(keying, work));
        continue;
      }
      AtomicWork atomics = method == Method::Exact
                               ? describeExactSum(table, sizes)
                           : method == Method::Scaled
                               ? describeScaledSum(table, sizes)
                               : AtomicWork{sizes.constant(1), 1, 1, termBytes};
      // The scatters of a table share its words.
      if (scatter != table.scatters.front())
        atomics.words = sizes.constant(0);
      cost = sizes.add(cost, costs.getAtomicCost(work, atomics, sizes));
      if (method == Method::Scaled)
        cost = sizes.add(cost, costs.getStoringCost(work, sizes));
    }
    return cost;
  }

  Size getSortedCost(const Keying &keying, const ScatterWork &work) {
    Size cost = costs.getSegmentCost(work, sizes);
    Field key{site.kernel, keying.writeKey(sizes), keying.axes};
    if (!sorts.contains(site, key, keying.limit))
      cost = sizes.add(
          cost, costs.getSortCost(work.rows, countKeyBits(keying.limit, sizes),
                                  sizes));
    // Keys and positions have 32 bits.
    constexpr int64_t never = int64_t{1} << 54;
    return sizes.select(sizes.compare(CmpIPredicate::sgt,
                                      sizes.max(work.rows, keying.limit),
                                      sizes.constant(SortOp::maxCount)),
                        sizes.constant(never), cost);
  }

  Site &site;
  Sizes &sizes;
  const Table &table;
  Sorts &sorts;
  ScatterCosts costs;
  Shape shape;
};

class ScatterSplitter {
public:
  explicit ScatterSplitter(Sizes &sizes) : sizes(sizes) {}

  void split(FusedOp kernel) {
    Site site(kernel, sizes);
    SmallVector<Table> tables = listTables(kernel);
    SmallVector<StoreOp> fills;
    SmallVector<Plan> plans;
    for (Table &table : tables) {
      StoreOp fill = fills.emplace_back(findFill(table, kernel, sizes));
      if (fill)
        matchPattern(fill.getValue(), m_Constant(&table.start));
      plans.push_back(Planner(site, table, sorts).run());
      if (FusedOp narrow =
              plans.back().maySort() ? moveOutNarrow(site, table) : nullptr) {
        split(kernel);
        return split(narrow);
      }
    }
    for (StoreOp fill : llvm::make_filter_range(fills, std::identity())) {
      auto filler = cast<FusedOp>(fill->getParentOp());
      fill.erase();
      eraseDeadOps(*filler.getBody());
      if (filler.getBody()->empty())
        filler.erase();
    }
    if (Value prefersFirst = compareCosts(plans)) {
      FusedOp copy = addSecondForm(kernel, prefersFirst);
      SmallVector<Table> copies = listTables(copy);
      for (auto [own, table] : llvm::zip(copies, tables))
        own.start = table.start;
      apply(copy, copies, plans, &Plan::second);
    }
    apply(kernel, tables, plans, &Plan::first);
  }

private:
  /// A kernel that takes its rows in sorted order reads each only once for all
  /// of its work. Scatters of one term for each row would stand in its way.
  /// They go first, since the host waits for the checks of indices.
  FusedOp moveOutNarrow(Site &site, const Table &table) {
    ScatterOp wide = table.scatters.front();
    auto others =
        llvm::filter_to_vector(site.kernel.getOps<ScatterOp>(),
                               [&](ScatterOp other) { return other != wide; });
    return !others.empty() && canReorderKernel(wide, sizes)
               ? site.isolate(others, true)
               : nullptr;
  }

  /// Null if no method depends on sizes that only the host knows.
  Value compareCosts(ArrayRef<Plan> plans) {
    Size first = sizes.constant(0), second = first;
    bool differs = false;
    for (const Plan &plan : plans) {
      if (plan.first == plan.second)
        continue;
      differs = true;
      first = sizes.add(first, plan.firstCost);
      second = sizes.add(second, plan.secondCost);
    }
    return differs ? sizes.compare(CmpIPredicate::sle, first, second) : nullptr;
  }

  /// Leaves the kernel to run if the condition holds, and returns a copy that
  /// runs if it does not.
  FusedOp addSecondForm(FusedOp kernel, Value condition) {
    Value opposite = sizes.insert([&](OpBuilder &at, Location loc) {
      return at.createOrFold<arith::XOrIOp>(
          loc, condition, arith::ConstantIntOp::create(at, loc, 1, 1));
    });
    ImplicitLocOpBuilder builder(kernel.getLoc(), kernel);
    auto first = scf::IfOp::create(builder, condition, false),
         second = scf::IfOp::create(builder, opposite, false);
    auto copy = cast<FusedOp>(second.getThenBodyBuilder().clone(*kernel));
    kernel->moveBefore(first.thenYield());
    addNote(kernel, "runs only if its scatters have many terms for each place");
    addNote(copy, "runs only if its scatters have few terms for each place");
    return copy;
  }

  void apply(FusedOp kernel, ArrayRef<Table> tables, ArrayRef<Plan> plans,
             Method Plan::*form) {
    Site site(kernel, sizes);
    for (ScatterOp scatter : kernel.getOps<ScatterOp>())
      if (isAtomic(scatter) && !isRecord(scatter))
        site.adviseAtomics(scatter, scatter.getCount());
    eraseDeadOps(*kernel.getBody());
    // A sort comes last, since it may leave nothing of the kernel.
    SmallVector<const Table *> sorted;
    for (auto [table, plan] : llvm::zip(tables, plans)) {
      switch (plan.*form) {
      case Method::Exact:
        addExactly(site, table);
        break;
      case Method::Scaled:
        addScaled(site, table);
        break;
      case Method::Doubles:
        addInDoubles(site, table);
        break;
      case Method::Bits:
        compareBits(site, table);
        break;
      case Method::Last:
        setLast(site, table);
        break;
      case Method::Sorted:
        sorted.push_back(&table);
        break;
      }
    }
    for (const Table *table : sorted)
      combineSortedRuns(site, *table, sorts);
  }

  /// All of its points have one element, as with the record of a bad index.
  static bool isRecord(ScatterOp scatter) {
    return scatter.getCombiner() == Combiner::max &&
           getConstantIntValue(scatter.getAt());
  }

  Sizes &sizes;
  Sorts sorts;
};

} // namespace
} // namespace gpu

namespace {

struct GpuSplitScatters : impl::GpuSplitScattersPassBase<GpuSplitScatters> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getWholeKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    gpu::ScatterSplitter splitter(sizes);
    for (FusedOp fused : *kernels) {
      for (ScatterOp scatter : fused.getOps<ScatterOp>()) {
        if (scatter.getCombiner() == Combiner::mul &&
            gpu::dependsOnOrder(scatter)) {
          scatter.emitOpError("cannot multiply on a GPU");
          return signalPassFailure();
        }
      }
      if (!fused.getOps<ScatterOp>().empty())
        splitter.split(fused);
    }
  }
};

} // namespace
} // namespace pw
