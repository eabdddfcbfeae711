#include "passes/Fusion/Trial.h"

#include "dialects/kernel/Schedule.h"
#include "passes/Fusion/Indexing.h"

using namespace mlir;
using pw::kernel::axisBit;
using pw::kernel::firstAxes;
using pw::kernel::getVolume;

namespace pw::fusion {
namespace {

/// What a trip through memory costs, in instructions. A store first reads the
/// line that it writes.
constexpr int64_t loadCost = 24, storeCost = 2 * loadCost;

/// The f32 elements of half a first-level cache.
constexpr int64_t maxSmallVolume = 4096;
/// Threads share out whole rows, so with fewer than this some would idle.
constexpr int64_t minRows = 4;
/// Each element of a row that is not contiguous lies on a cache line of its
/// own. This many lines stay in cache from one sweep of the row to the next.
constexpr int64_t maxStridedRow = 64;
/// An operand whose elements lie apart is packed if it is read this many times.
/// A larger one of a product is not: a panel's worth at a time costs no more.
constexpr int64_t minRepeatsToPack = 64, maxPackedFactor = 1 << 18;
/// However cheap an op is, each further copy of it adds to the code, and copies
/// of a chain of stencils multiply.
constexpr int64_t maxExtraCopies = 7;
/// Each `?` size that may stretch on the way to an element is one more factor
/// of its stride, so a long chain of them would take quadratic time.
constexpr size_t maxStrideFactors = 8;

constexpr StringLiteral productBesideScatter =
    "a matrix product needs many tiles, and a scatter few";

Axes getAxes(const Point &point) {
  Axes axes = 0;
  for (const Linear &index : point)
    axes |= kernel::getAxes(index);
  return axes;
}

/// Whether the neighbours along `axis` lie apart, in a contiguous tensor.
bool hasDistantColumns(const Element &element, unsigned axis, Sizes &sizes) {
  Size stride = getPosition(element, axis + 2, sizes).strides[axis];
  return !isZeroInteger(stride) && !isOneInteger(stride);
}

bool hasLongStride(const Point &point) {
  return llvm::any_of(point, [](const Linear &index) {
    return llvm::any_of(index.strides, [](Size stride) {
      return isa<Value>(stride) &&
             Sizes::factorize(stride).unknown.size() > maxStrideFactors;
    });
  });
}

} // namespace

Shape getSpace(Value root, Sizes &sizes) {
  if (classify(root) == NodeKind::Reduction)
    return getLoopShape(root.getDefiningOp<linalg::GenericOp>(), sizes);
  if (auto scatter = root.getDefiningOp<kernel::ScatteredOp>())
    return getShape(scatter.getUpdates(), sizes);
  return getShape(root, sizes);
}

bool isSmall(ArrayRef<Size> sizes) {
  return getVolume(sizes).value_or(INT64_MAX) <= maxSmallVolume;
}

bool isGoodRow(const Group &group, Axes row, int64_t maxStridedLength) {
  Axes last = axisBit(group.getRank() - 1);
  // A product's tile has whole rows only along its last axis.
  if (group.hasProduct &&
      (row != last ||
       getVolume(group.sizes.back()).value_or(0) > kernel::maxProductRow))
    return false;
  if (isSmall(group.sizes))
    return true;
  if (getVolume(kernel::pick(group.sizes, firstAxes(group.getRank()) & ~row))
          .value_or(minRows) < minRows)
    return false;
  return (row & last) ||
         getVolume(kernel::pick(group.sizes, row)).value_or(INT64_MAX) <=
             maxStridedLength;
}

Trial::Trial(Planning &planning, Group &group, Value tensor, Axes axes)
    : planning(planning), sizes(planning.sizes), group(group),
      later(group.findLater()), rowAxes(group.rowAxes) {
  Point loops = spanAxes(getSpace(tensor, sizes), kernel::toList(axes),
                         group.getRank(), sizes);
  root = {tensor, loops, static_cast<unsigned>(group.steps.size())};
  if (classify(tensor) == NodeKind::Reduction)
    startReduction(tensor.getDefiningOp<linalg::GenericOp>(), loops);
  else if (classify(tensor) == NodeKind::Product)
    startProduct(loops);
  else if (auto scatter = tensor.getDefiningOp<kernel::ScatteredOp>())
    startScatter(scatter, loops);
  else if (auto scan = tensor.getDefiningOp<kernel::ScannedOp>())
    startScan(scan, loops);
  else
    root.step = need({tensor, loops});

  // A list, not recursion: a chain of ops may be very long.
  while (!unexpanded.empty() && obstacle.empty()) {
    Step &step = getStep(unexpanded.pop_back_val());
    auto op = step.element.tensor.getDefiningOp<linalg::GenericOp>();
    for (auto [input, map] :
         llvm::zip(op.getInputs(), op.getIndexingMapsArray()))
      step.inputs.push_back(need(
          {input, applyMap(map, step.element.point, group.getRank(), sizes)}));
    if (tensor::ExtractOp extract = findLookup(op)) {
      Lookup lookup(extract, step.element.point, group.getRank(), sizes);
      step.inputs.push_back(
          needStored(skipLayout({extract.getTensor(), lookup.point},
                                group.getRank() + lookup.data.size(), sizes)));
    }
  }
  if (obstacle.empty() && missing.empty())
    weighRecomputing();
}

/// The trial's steps are numbered on from the group's.
Step &Trial::getStep(unsigned number) {
  return number < group.steps.size() ? group.steps[number]
                                     : steps[number - group.steps.size()];
}

unsigned Trial::addStep(Step step) {
  steps.push_back(std::move(step));
  return group.steps.size() + steps.size() - 1;
}

std::pair<Value, unsigned> Trial::getKey(const Element &element) {
  std::vector<const void *> terms;
  for (const Linear &index : element.point) {
    terms.push_back(index.offset.getOpaqueValue());
    for (Size stride : index.strides)
      terms.push_back(stride.getOpaqueValue());
  }
  auto &numbers = planning.pointNumbers;
  unsigned number =
      numbers.try_emplace(std::move(terms), numbers.size()).first->second;
  return {element.tensor, 2 * number + element.isFlat};
}

/// Whether each point of the kernel needs another element. Only those cost
/// bandwidth; the others are broadcast, and stay in cache or registers.
bool Trial::spansKernel(const Element &element) const {
  return getAxes(element.point) == firstAxes(group.getRank());
}

/// The loops of a reduction are those of its operand.
void Trial::startReduction(linalg::GenericOp op, const Point &loops) {
  root.point =
      applyMap(op.getIndexingMapsArray().back(), loops, group.getRank(), sizes);
  Step step{{root.tensor, root.point}};
  step.per = getAxes(root.point);
  step.over = getAxes(loops) & ~step.per;
  stepOf[getKey(step.element)] = addStep(step);
  unsigned input = need({op.getInputs()[0], loops});
  getStep(root.step).inputs.push_back(input);
}

/// The matrix kernel reads both operands from memory, in any layout.
void Trial::startProduct(const Point &point) {
  unsigned rank = group.getRank();
  if (rowAxes && rowAxes != axisBit(rank - 1))
    obstacle = "a matrix product needs tiles that the other kernel's rows do "
               "not allow";
  if (group.hasScatter)
    obstacle = productBesideScatter;
  Element product{root.tensor, point};
  stepOf[getKey(product)] = addStep({product});
  // The summed dimension is one more axis.
  Point loops = point;
  for (Linear &index : loops)
    index.strides.push_back(sizes.constant(0));
  loops.append(spanAxes(sizes.constant(2), rank, rank + 1, sizes));
  auto op = root.tensor.getDefiningOp<linalg::LinalgOp>();
  for (auto [input, map] :
       llvm::zip(op.getDpsInputs(), op.getIndexingMapsArray())) {
    Element given{input, applyMap(map, loops, rank + 1, sizes)};
    Element source = skipLayout(given, rank + 1, sizes);
    // What every step of a loop would transpose is transposed once.
    bool isRepacked =
        input.getParentBlock() != group.block &&
        hasDistantColumns(source, rank - 1, sizes) &&
        getVolume(getShape(input, sizes)).value_or(0) <= maxPackedFactor;
    unsigned fiber = needStored(isRepacked ? given : source);
    getStep(root.step).inputs.push_back(fiber);
  }
}

/// A kernel that one thread runs in order would hold back whatever joined it.
void Trial::runAlone(StringRef reason) {
  closes = true;
  if (!group.roots.empty())
    obstacle = reason;
}

/// The loops of a scatter are those of its updates. The root's point has the
/// axes that are not indexed.
void Trial::startScatter(kernel::ScatteredOp op, const Point &loops) {
  if (group.hasProduct && !isWindowUpdate(op))
    obstacle = productBesideScatter;
  root.point.clear();
  for (int64_t dim : op.getDims())
    root.point.push_back(dim < 0
                             ? Linear{sizes.constant(0),
                                      Shape(group.getRank(), sizes.constant(0))}
                             : loops[dim]);
  for (auto [index, start] : llvm::zip(root.point, op.getStarts()))
    index.offset = sizes.add(index.offset, getAsOpFoldResult(start));
  addStep({.element = {root.tensor, root.point},
           .over = getAxes(loops) & ~getAxes(root.point)});
  if (op.getCombiner() == kernel::Combiner::set && steps.front().over)
    runAlone("its writes must come in order");
  SmallVector<Value> operands{op.getUpdates()};
  llvm::append_range(operands, op.getIndices());
  for (Value operand : operands) {
    unsigned input = need({operand, loops});
    getStep(root.step).inputs.push_back(input);
  }
  if (classify(getStored(op.getBase())) != NodeKind::Memory &&
      !commutesWithBase(op))
    waitFor(op.getBase());
}

/// Whether the base is a scatter of this kernel, and the updates of both may
/// come in any order.
bool Trial::commutesWithBase(kernel::ScatteredOp op) const {
  auto earlier = op.getBase().getDefiningOp<kernel::ScatteredOp>();
  return earlier && !isWindowUpdate(op) && !isWindowUpdate(earlier) &&
         earlier.getCombiner() == op.getCombiner() &&
         op.getCombiner() != kernel::Combiner::set &&
         llvm::any_of(group.roots, [&](const Root &other) {
           return other.tensor == earlier && other.point == root.point &&
                  group.steps[other.step].over == steps.front().over;
         });
}

/// The axis of running values becomes the kernel's row.
void Trial::startScan(kernel::ScannedOp op, const Point &loops) {
  Axes row = kernel::getAxes(loops[op.getAxis()]);
  if (getAxes(loops) != firstAxes(group.getRank()) ||
      (rowAxes && rowAxes != row))
    obstacle = "it runs along another axis than the kernel's row";
  if (row && !isGoodRow(group, row, maxStridedRow))
    runAlone("it runs along an axis in order, which leaves threads idle");
  rowAxes = row;
  Step step{.element = {root.tensor, loops}, .over = row};
  stepOf[getKey(step.element)] = addStep(step);
  for (Value operand : op->getOperands()) {
    Element element = skipLayout({operand, loops}, group.getRank(), sizes);
    bool isCostly = classify(element.tensor) == NodeKind::Map &&
                    getConeCost(element.tensor, loadCost) >= loadCost;
    unsigned input = closes && isCostly ? needStored(element) : need(element);
    getStep(root.step).inputs.push_back(input);
  }
}

/// The kernel that produces a root must finish before this one starts.
void Trial::waitFor(Value tensor) {
  Group *home = planning.plan.homes.lookup(tensor);
  if (!home)
    missing.insert(tensor);
  else if (home == &group || later.contains(home))
    obstacle = "it needs all of an earlier result before it can start";
  else
    sources.insert(home);
}

/// A load, of a root or of a concat of roots.
unsigned Trial::needStored(Element element) {
  SmallVector<Value> parts{element.tensor};
  while (!parts.empty()) {
    Value tensor = parts.pop_back_val();
    if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
      for (Value part : concat.getInputs())
        parts.push_back(skipUnitViews(part, sizes));
    } else if (tensor != element.tensor ||
               classify(tensor) != NodeKind::Memory) {
      waitFor(tensor);
    }
  }
  return addStep({std::move(element), true});
}

/// Using a reduction's result makes its axes the kernel's row.
void Trial::reuse(unsigned number) {
  const Step &step = getStep(number);
  bool isReduction =
      !step.isLoad && classify(step.element.tensor) == NodeKind::Reduction;
  // A shared scalar or broadcast load saves next to nothing.
  shares |= number < group.steps.size() &&
            (isReduction || spansKernel(step.element) ||
             (!step.isLoad && getAxes(step.element.point)));
  if (!isReduction)
    return;
  bool coversKernel = (step.over | step.per) == firstAxes(group.getRank());
  if (rowAxes == step.over) {
    if (!coversKernel)
      obstacle = "it needs a reduction of reductions";
  } else if (rowAxes) {
    obstacle = "it needs reductions over two different sets of axes";
  } else if (!coversKernel || !isGoodRow(group, step.over, maxStridedRow)) {
    obstacle = "it needs a reduction that no single thread should finish alone";
  }
  rowAxes = step.over;
}

/// Overlapping slices and transposes make a kernel compute a tensor several
/// times. Slices that do not overlap, such as the gates of an LSTM, are copies
/// in the code but no more work.
bool Trial::isTooOftenCopied(Value tensor) {
  int64_t count = group.copies.lookup(tensor) + ++copies[tensor];
  if (count == 1)
    return false;
  Size ratio = sizes.divideExactly(sizes.product(getShape(tensor, sizes)),
                                   sizes.product(group.sizes));
  int64_t disjoint = ratio ? getConstantIntValue(ratio).value_or(1) : 1;
  int64_t extra = count / std::max<int64_t>(disjoint, 1) - 1;
  return extra > maxExtraCopies ||
         extra * getBodyCost(tensor.getDefiningOp<linalg::GenericOp>()) >
             loadCost;
}

/// Only a pointwise op can be computed on demand, and only from an index for
/// each of its axes. What an earlier kernel stores anyway is not computed
/// again.
bool Trial::shouldLoad(const Element &element) {
  if (element.isFlat || classify(element.tensor) != NodeKind::Map ||
      Value(element.tensor).getParentBlock() != group.block)
    return true;
  Group *home = planning.plan.homes.lookup(element.tensor);
  if (home && home != &group && !later.contains(home))
    return true;
  return element.tensor != root.tensor &&
         (hasLongStride(element.point) || isTooOftenCopied(element.tensor));
}

/// Whether a broadcast operand in memory, whose elements lie apart along the
/// last axis, is better copied so that they lie side by side.
bool Trial::isWorthPacking(const Element &given, const Element &source) {
  unsigned rank = group.getRank();
  if (rank < 2 || classify(source.tensor) != NodeKind::Memory ||
      given.tensor == source.tensor || isSmall(group.sizes))
    return false;
  Axes along = getAxes(given.point);
  auto getLastStride = [&](const Element &element) {
    return getPosition(element, rank, sizes).strides.back();
  };
  return getVolume(kernel::pick(group.sizes, firstAxes(rank) & ~along))
                 .value_or(0) >= minRepeatsToPack &&
         sizes.product(kernel::pick(group.sizes, along)) ==
             sizes.product(getShape(given.tensor, sizes)) &&
         isOneInteger(getLastStride(given)) &&
         getConstantIntValue(getLastStride(source)).value_or(0) > 1;
}

/// The step that gives an element.
unsigned Trial::need(const Element &given) {
  Element element = skipLayout(given, group.getRank(), sizes);
  if (isWorthPacking(given, element))
    element = given;
  auto key = getKey(element);
  for (auto *known : {&group.stepOf, &stepOf}) {
    if (auto found = known->find(key); found != known->end()) {
      reuse(found->second);
      return found->second;
    }
  }
  if (shouldLoad(element))
    return stepOf[key] = needStored(std::move(element));
  unexpanded.push_back(addStep({std::move(element)}));
  return stepOf[key] = unexpanded.back();
}

/// Asks for stores where repeating another kernel's work would cost more. To
/// repeat it costs its arithmetic and the loads that feed it. To avoid that
/// costs a store and a load for each value on the *frontier*, where repeated
/// work hands over to new work.
void Trial::weighRecomputing() {
  auto isRepeated = [&](unsigned number) {
    const Step &step = getStep(number);
    Group *other = planning.computedIn.lookup(step.element.tensor);
    return number >= group.steps.size() && !step.isLoad && other &&
           other != &group && !later.contains(other) &&
           step.element.tensor != root.tensor &&
           !planning.plan.homes.contains(step.element.tensor) &&
           spansKernel(step.element);
  };
  int64_t repeated = 0;
  llvm::SetVector<Value> frontier;
  DenseSet<unsigned> loads;
  for (auto [offset, step] : llvm::enumerate(steps)) {
    bool repeats = isRepeated(group.steps.size() + offset);
    if (repeats)
      repeated +=
          getBodyCost(step.element.tensor.getDefiningOp<linalg::GenericOp>());
    for (unsigned input : step.inputs) {
      const Step &operand = getStep(input);
      if (!repeats && isRepeated(input))
        frontier.insert(operand.element.tensor);
      if (repeats && input >= group.steps.size() && operand.isLoad &&
          spansKernel(operand.element))
        loads.insert(input);
    }
  }
  auto count = [](auto &set) { return static_cast<int64_t>(set.size()); };
  if (repeated + count(loads) * loadCost >
      count(frontier) * (storeCost + loadCost))
    missing.insert_range(frontier);
}

unsigned Trial::countStreams() const {
  return spansKernel({root.tensor, root.point}) +
         llvm::count_if(steps, [&](const Step &step) {
           return step.isLoad && spansKernel(step.element);
         });
}

void Trial::commit() {
  group.streams += countStreams();
  Size volume = sizes.product(group.sizes);
  for (Step &step : steps) {
    Value tensor = step.element.tensor;
    group.steps.push_back(std::move(step));
    if (group.steps.back().isLoad)
      continue;
    if (classify(tensor) == NodeKind::Product)
      group.hasProduct = true;
    else if (classify(tensor) == NodeKind::Scatter)
      group.hasScatter |=
          !isWindowUpdate(tensor.getDefiningOp<kernel::ScatteredOp>());
    else if (classify(tensor) == NodeKind::Reduction)
      group.reducedAxes.insert(group.steps.back().over);
    else if (sizes.product(getShape(tensor, sizes)) == volume)
      planning.computedIn.try_emplace(tensor, &group);
  }
  group.stepOf.insert_range(stepOf);
  for (auto [tensor, count] : copies)
    group.copies[tensor] += count;
  for (Group *source : sources)
    group.runAfter(source);
  group.rowAxes = rowAxes;
  group.isClosed |= closes;
  group.roots.push_back(root);
  planning.plan.homes[root.tensor] = &group;
}

} // namespace pw::fusion
