#include "passes/GPU/Loops/LayoutSearch.h"

#include "dialects/kernel/Order.h"
#include "passes/Target/LoopTime.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

constexpr int64_t warpThreads = 32, banks = 32, wordBytes = 4, lineBytes = 128;
/// The instructions of a kernel's unrolled body, and the registers of the
/// values that it loads, where those from global memory count twice, since all
/// of them are in flight together.
constexpr int64_t maxUnrolledCost = 1600, maxLoadedRegisters = 96;
/// The points of a product that a thread takes in one iteration, and those that
/// it unrolls to keep a matrix in registers.
constexpr int64_t productCopies = 32, maxUnrolledCopies = 768;
/// A kernel of at most this cost for each point is a product or a copy.
constexpr double maxProductCost = 8;

int64_t countWords(Type type) {
  return llvm::divideCeilSigned(getByteWidth(type), wordBytes);
}

double weigh(Operation *op) {
  if (isa<arith::ConstantOp, arith::BitcastOp, LoadOp, StoreOp>(op))
    return 0;
  // Its address. The access itself is priced apart.
  if (isa<GatherOp, ScatterOp>(op))
    return 2;
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && findFusibleProduct(reduce))
    return 0;
  Type type = op->getNumResults() ? op->getResult(0).getType() : Type();
  return static_cast<double>(getCost(op)) * (type && type.isF64() ? 2 : 1);
}

/// The passes through the load and store unit that one access of a warp takes.
double countPasses(const BlockLayout &layout, const BlockAccess &access,
                   int64_t width, bool isShared) {
  // What each of the five bits of a lane's number adds to the address.
  int64_t bytes = getByteWidth(access.buffer.getType());
  SmallVector<int64_t, 5> distances;
  for (int64_t bit = 1; bit < warpThreads; bit *= 2)
    for (auto [axis, stride] : llvm::zip(layout.axes, access.strides))
      if (stride && (axis.getThreadBits() & bit))
        distances.push_back(
            bit / axis.stride * axis.lanes * bytes *
            (ShapedType::isDynamic(stride) ? lineBytes : std::abs(stride)));
  double passes = 1;
  if (!isShared) {
    for (int64_t distance : distances)
      passes *= distance >= lineBytes ? 2 : 1;
    return 2 * passes;
  }
  // Wide accesses go a part of the warp at a time.
  int64_t size = std::max(bytes * width, wordBytes);
  // Even the same 16 bytes for all threads take two passes.
  double least = size > 2 * wordBytes ? 2 : 1;
  for (; (size << distances.size()) > banks * wordBytes; passes *= 2)
    distances.pop_back();
  std::array<int, banks> visits{};
  std::array<int64_t, warpThreads> addresses{};
  llvm::erase_if(distances, [](int64_t bytes) { return bytes < wordBytes; });
  size_t count = 1;
  for (int64_t distance : distances)
    for (size_t lane = 0, end = count; lane < end; ++lane)
      addresses[count++] = addresses[lane] + distance;
  for (size_t lane = 0; lane < count; ++lane)
    ++visits[addresses[lane] / wordBytes % banks];
  return std::max(least, passes * std::ranges::max(visits));
}

/// An index that varies along the last axis mostly moves on by one element, as
/// in a stencil, and one along another axis by whole rows.
BlockAccess guessAccess(Operation &op, Axes axes) {
  BlockAccess access(cast<AccessOpInterface>(op));
  for (int64_t axis : toList(axes & ~access.axes))
    access.strides[axis] =
        axis + 1 == std::ssize(access.strides) ? 1 : ShapedType::kDynamic;
  access.axes = axes;
  return access;
}

void setThreads(AxisLayout &axis, int64_t threads, int64_t lanes) {
  axis.threads = threads;
  axis.lanes = lanes;
  axis.vectors = llvm::divideCeilSigned(axis.extent, threads * lanes);
}

/// Leaves a thread at most `copies` positions of the axis at a time.
void shorten(AxisLayout &axis, int64_t copies) {
  int64_t all = axis.vectors,
          most = std::clamp<int64_t>(copies / axis.lanes, 1, all), even = most;
  while (all % even)
    --even;
  axis.vectors = 2 * even >= most ? even : most;
  axis.iterations = llvm::divideCeilSigned(all, axis.vectors);
}

} // namespace

LayoutSearch::LayoutSearch(FusedOp fused)
    : fused(fused), dataflow(fused), runs(countRuns(fused)) {
  llvm::MapVector<Axes, double> costs;
  Axes all = firstAxes(fused.getRank());
  int64_t loaded = 1;
  bool isProduct = false;
  for (Operation &op : *fused.getBody()) {
    costs[dataflow.getSpan(&op)] += weigh(&op);
    if (isa<LoadOp, StoreOp>(op)) {
      accesses.emplace_back(cast<AccessOpInterface>(op));
      memories.push_back(getMemory(accesses.back().buffer));
    }
    if (isa<GatherOp, ScatterOp>(op))
      indexed.push_back(guessAccess(op, dataflow.variation.of(&op)));
    if (isa<LoadOp, GatherOp>(op) && dataflow.getSpan(&op) == all)
      loaded +=
          countWords(op.getResult(0).getType()) *
          (getMemory(getBuffer(cast<AccessOpInterface>(op))) == Memory::Global
               ? 2
               : 1);
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      reductions.push_back(reduce);
      isProduct |= reduce.getValue().getDefiningOp<arith::MulFOp>() != nullptr;
    }
  }
  updatesInPlace = llvm::any_of(fused.getOps<StoreOp>(),
                                [order = Order(fused)](StoreOp store) {
                                  return order.mustRunLast(store);
                                });
  double perPoint = std::max(costs.lookup(all), 1.0);
  instructions.assign(costs.begin(), costs.end());
  mayUnroll = perPoint <= maxProductCost;
  maxCopies = isProduct && mayUnroll
                  ? productCopies
                  : std::clamp<int64_t>(
                        std::min(std::llround(maxUnrolledCost / perPoint),
                                 0LL + maxLoadedRegisters / loaded),
                        2, productCopies / 2);
}

double LayoutSearch::getWeight() const {
  BlockLayout whole(fused);
  double weight = 0;
  for (auto [axes, cost] : instructions)
    weight += (cost + 1) * static_cast<double>(
                               std::max(whole.countCopies(axes), warpThreads));
  return runs * weight;
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

/// Gives all of `threads` to the axes below `axis`.
void LayoutSearch::divideThreads(BlockLayout &layout, size_t axis,
                                 int64_t threads, Visitor visit) const {
  if (!axis) {
    if (threads == 1)
      visit(layout);
    return;
  }
  AxisLayout &own = layout.axes[axis - 1];
  for (auto count = std::min<int64_t>(
           threads, static_cast<int64_t>(llvm::PowerOf2Ceil(own.extent)));
       count; count /= 2) {
    setThreads(own, count, 1);
    divideThreads(layout, axis - 1, threads / count, visit);
  }
}

void LayoutSearch::orderThreads(BlockLayout layout, bool isQuick,
                                Visitor visit) const {
  constexpr size_t maxPermuted = 3;
  auto order = llvm::filter_to_vector<4>(
      llvm::reverse(llvm::seq(layout.axes.size())),
      [&](size_t axis) { return layout.axes[axis].threads > 1; });
  size_t turns = 0;
  do {
    int64_t stride = 1;
    for (size_t axis : order) {
      layout.axes[axis].stride = stride;
      stride *= layout.axes[axis].threads;
    }
    visit(layout);
    // Also with neighbouring elements in each thread, for wide accesses.
    BlockLayout wide = layout;
    for (size_t axis : order)
      if (AxisLayout &own = wide.axes[axis]; !own.isPadded())
        setThreads(own, own.threads, std::gcd(own.vectors, int64_t{4}));
    if (wide != layout)
      visit(wide);
    if (order.size() > maxPermuted)
      std::ranges::rotate(order, order.begin() + 1);
  } while (!isQuick && (order.size() > maxPermuted
                            ? ++turns < order.size()
                            : std::ranges::prev_permutation(order).found));
}

/// Takes over the threads of the buffers that have some, from the access
/// `first` on, and gives the other axes the bits that are left.
BlockLayout LayoutSearch::matchOwners(size_t first,
                                      const BlockPlan &plan) const {
  BlockLayout layout(fused);
  Axes settled = 0;
  int64_t taken = 0;
  for (size_t turn : llvm::seq(accesses.size())) {
    const BlockAccess &access = accesses[(first + turn) % accesses.size()];
    auto holding = plan.holdings.find(access.buffer);
    if (holding == plan.holdings.end() || !holding->second.owners)
      continue;
    for (OwnerDigit digit : *holding->second.owners) {
      for (int64_t number : toList(access.axes & ~settled)) {
        AxisLayout &axis = layout.axes[number];
        int64_t stride = access.strides[number],
                lanes = stride > 0 ? digit.spacing / stride : 0,
                bits = (digit.threads - 1) * digit.stride;
        if (!lanes || lanes * stride != digit.spacing || (taken & bits) ||
            (digit.extent ? axis.extent != digit.extent || lanes != 1
                          : axis.extent % (lanes * digit.threads) != 0))
          continue;
        setThreads(axis, digit.threads, lanes);
        axis.stride = digit.stride;
        taken |= bits;
        settled |= axisBit(number);
      }
    }
    settled |= access.axes;
  }
  for (int64_t number :
       llvm::reverse(toList(firstAxes(layout.axes.size()) & ~settled))) {
    AxisLayout &axis = layout.axes[number];
    int64_t stride = ~taken & (taken + 1), threads = 1;
    while (threads < axis.extent && threads * stride < plan.threads &&
           !(taken & (threads * stride)))
      threads *= 2;
    setThreads(axis, threads, 1);
    axis.stride = threads > 1 ? stride : 1;
    taken |= axis.getThreadBits();
  }
  return layout;
}

void LayoutSearch::addLoops(BlockLayout layout, const BlockPlan &plan,
                            Visitor visit) const {
  Axes all = firstAxes(layout.axes.size());
  int64_t copies = layout.countCopies(all);
  if (copies <= maxCopies)
    return visit(layout);
  // Unrolling pays only where it lets a buffer be registers.
  auto staysHeld = [&](const BlockAccess &access) {
    auto holding = plan.holdings.find(access.buffer);
    return holding != plan.holdings.end() && holding->second.isPossible &&
           layout.countCopies(access.axes) * 8 >= copies &&
           (holding->second.owners || runs > 1) &&
           countRegisters(layout, access) <= plan.registerRoom;
  };
  // LLVM sinks a sum into the branch that stores it, unless it is shuffled. All
  // of its terms would then wait in registers.
  bool isSunk =
      dataflow.reduced && !layout.getThreadBits(dataflow.reduced) &&
      (layout.getPadded() || layout.getThreadBits(all) != plan.threads - 1);
  if (copies <= (mayUnroll && !isSunk ? maxUnrolledCopies : 2 * maxCopies) &&
      llvm::any_of(accesses, staysHeld))
    visit(layout);
  for (Axes first : {dataflow.reduced, all & ~dataflow.reduced}) {
    if (!first)
      continue;
    BlockLayout looped = layout;
    for (int64_t axis :
         llvm::concat<int64_t>(toList(first), toList(all & ~first))) {
      if (looped.countCopies(all) <= maxCopies)
        break;
      AxisLayout &own = looped.axes[axis];
      int64_t vectors = own.vectors;
      shorten(own, maxCopies / looped.countCopies(all & ~axisBit(axis)));
      if (!dataflow.nest(looped.getLooped())) {
        own.vectors = vectors;
        own.iterations = 1;
      }
    }
    if (looped.countCopies(all) <= 2 * maxCopies)
      visit(looped);
  }
}

std::optional<BlockLayout> LayoutSearch::findBest(const BlockPlan &plan,
                                                  bool isQuick) const {
  std::optional<BlockLayout> best;
  double least = HUGE_VAL;
  auto judge = [&](const BlockLayout &threaded) {
    addLoops(threaded, plan, [&](const BlockLayout &layout) {
      if (double time = estimate(layout, plan); time < least) {
        least = time;
        best = layout;
      }
    });
  };
  for (auto [number, access] : llvm::enumerate(accesses))
    if (plan.holdings.lookup(access.buffer).owners)
      judge(matchOwners(number, plan));

  BlockLayout layout(fused);
  int64_t useful = 1;
  for (const AxisLayout &axis : layout.axes)
    useful = std::min(
        plan.threads,
        useful * static_cast<int64_t>(llvm::PowerOf2Ceil(axis.extent)));
  // With fewer threads, a small reduction needs no shuffles.
  for (int64_t threads = useful; threads; threads /= 2) {
    divideThreads(layout, layout.axes.size(), threads,
                  [&](const BlockLayout &divided) {
                    orderThreads(divided, isQuick, judge);
                  });
    if (isQuick || reductions.empty() || 4 * threads <= useful)
      break;
  }
  return best;
}

//===----------------------------------------------------------------------===//
// Prices
//===----------------------------------------------------------------------===//

/// Of the whole buffer; too many for any thread if it cannot be registers.
int64_t LayoutSearch::countRegisters(const BlockLayout &layout,
                                     const BlockAccess &access) const {
  if (layout.getLooped() & access.axes)
    return INT32_MAX;
  int64_t threads =
              1 << llvm::popcount<uint64_t>(layout.getThreadBits(access.axes)),
          bytes = getByteWidth(access.buffer.getType());
  int64_t elements =
      getConstantIntValue(access.buffer.getDefiningOp()->getOperand(0))
          .value_or(INT32_MAX);
  return std::max(layout.countCopies(access.axes), elements / threads) *
         llvm::divideCeilSigned(bytes, wordBytes);
}

double LayoutSearch::estimate(const BlockLayout &layout,
                              const BlockPlan &plan) const {
  LoopNest loops = dataflow.nest(layout.getLooped()).value_or(LoopNest());
  auto countTurns = [&](Axes axes) {
    return static_cast<double>(layout.countIterations(
        axes & loops.inner ? loops.outer | loops.inner
                           : (axes & loops.outer ? loops.outer : 0)));
  };
  ThreadWork work;
  for (auto [axes, cost] : instructions)
    work.compute(cost * countTurns(axes),
                 static_cast<double>(layout.countCopies(axes)));
  // An iteration counts, and moves the address of each access.
  work.compute(static_cast<double>(4 + accesses.size() + indexed.size()) *
                   (countTurns(~Axes(0)) - 1),
               1);

  for (ReduceOp reduce : reductions) {
    Axes per = toAxes(reduce.getPer());
    int64_t bits = layout.getThreadBits(toAxes(reduce.getOver()));
    auto values = static_cast<double>(layout.countCopies(per) *
                                      countWords(reduce.getType()));
    work.reduce(countTurns(per), values,
                llvm::popcount<uint64_t>(bits % warpThreads),
                1 << llvm::popcount<uint64_t>(bits / warpThreads));
  }

  double lost = 0, sharedWaits = 0, globalWaits = 0;
  int64_t spent = 0;
  bool exchanges = false;
  SmallVector<std::pair<Value, std::optional<Owners>>, 8> proposed;
  for (auto [access, memory] : llvm::zip(accesses, memories)) {
    if (auto found = plan.holdings.find(access.buffer);
        found != plan.holdings.end()) {
      const Holding &holding = found->second;
      std::optional<Owners> owners = layout.findOwners(access);
      auto *earlier = llvm::find_if(
          proposed, [&](auto &entry) { return entry.first == access.buffer; });
      bool isNew = !holding.owners && earlier == proposed.end();
      bool matches =
          owners && (isNew || owners == (holding.owners ? holding.owners
                                                        : earlier->second));
      bool isHeld =
          holding.isPossible && matches && !(layout.getLooped() & access.axes);
      if (isHeld && isNew) {
        int64_t registers = countRegisters(layout, access);
        isHeld = plan.registers.getEnd(holding.lifetime) + spent + registers <=
                 plan.registerRoom;
        spent += isHeld ? registers : 0;
      }
      if (isNew)
        proposed.emplace_back(access.buffer, isHeld ? owners : std::nullopt);
      if (isHeld)
        continue;
      lost += holding.isPossible ? holding.worth : 0;
      exchanges |= holding.owners && !matches;
    }
    int64_t width = layout.findVector(access).second;
    double turns = countTurns(access.axes);
    bool isShared = memory != Memory::Global;
    int64_t vectors = layout.countCopies(access.axes) / width;
    work.access(turns * static_cast<double>(vectors),
                countPasses(layout, access, width, isShared));
    if (isa<LoadOp>(access.op)) {
      double &waits = isShared ? sharedWaits : globalWaits;
      waits = std::max(waits, turns);
    }
  }
  for (const BlockAccess &access : indexed)
    work.access(countTurns(access.axes) *
                    static_cast<double>(layout.countCopies(access.axes)),
                countPasses(layout, access, 1,
                            getMemory(access.buffer) != Memory::Global));
  // A thread past an axis's end reads what another one overwrites.
  double barriers = exchanges;
  if (updatesInPlace && layout.getPadded() && layout.getLooped())
    barriers += countTurns(~Axes(0));
  work.wait(sharedWaits, globalWaits, barriers);
  return runs * work.getCycles(plan.resident * plan.threads / warpThreads) +
         lost;
}

void LayoutSearch::commit(const BlockLayout &layout, BlockPlan &plan) const {
  for (auto [access, memory] : llvm::zip(accesses, memories)) {
    auto found = plan.holdings.find(access.buffer);
    if (found == plan.holdings.end())
      continue;
    Holding &holding = found->second;
    std::optional<Owners> owners = layout.findOwners(access);
    if (!holding.owners && owners) {
      holding.owners = owners;
      holding.registers = countRegisters(layout, access);
      holding.isPossible &=
          plan.registers.getEnd(holding.lifetime) + holding.registers <=
          plan.registerRoom;
      if (holding.isPossible)
        plan.registers.add(holding.lifetime, holding.registers);
    }
    holding.isPossible &= owners && owners == holding.owners &&
                          !(layout.getLooped() & access.axes);
    ThreadWork work;
    work.access(static_cast<double>(layout.countCopies(access.axes)), 1);
    work.wait(memory != Memory::Global, memory == Memory::Global, false);
    holding.worth +=
        runs * work.getCycles(plan.resident * plan.threads / warpThreads);
  }
}

} // namespace pw::gpu
