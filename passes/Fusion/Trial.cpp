#include "passes/Fusion/Trial.h"

#include "dialects/kernel/Schedule.h"

using namespace mlir;
using pw::kernel::axisBit;
using pw::kernel::firstAxes;
using pw::kernel::getVolume;

namespace pw::fusion {
namespace {

/// An operand whose elements lie apart is packed if it is read this many times.
constexpr int64_t minRepeatsToPack = 64;
/// However cheap an op is, each further copy of it adds to the code, and copies
/// of a chain of stencils multiply.
constexpr int64_t maxExtraCopies = 7;
/// Each `?` size that may stretch on the way to an element is one more factor
/// of its stride, so a long chain of them would take quadratic time.
constexpr size_t maxStrideFactors = 8;

/// The most that a GPU stores in order to spare arithmetic, in sizes of its
/// cache.
constexpr int64_t maxStoredCaches = 8;

constexpr StringLiteral productBesideScatter =
    "a matrix product needs many tiles, and a scatter few";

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
  return isRoot(root) ? getProducer(root).getIterationShape(sizes)
                      : getShape(root, sizes);
}

bool isSmall(ArrayRef<Size> sizes, const CostModel &costs) {
  return getVolume(sizes).value_or(INT64_MAX) <= costs.getSmallVolume();
}

bool isGoodRow(const Group &group, Axes row, int64_t maxStridedLength,
               const CostModel &costs) {
  Axes last = axisBit(group.getRank() - 1);
  // A product's tile has whole rows only along its last axis.
  // On a GPU the whole product is stored first, so its rows may be long.
  if (group.hasProduct &&
      (row != last ||
       (costs.target.runtimeLevel != Level::device &&
        getVolume(group.sizes.back()).value_or(0) > kernel::maxProductRow)))
    return false;
  if (isSmall(group.sizes, costs))
    return true;
  if (!costs.hasEnoughRows(getVolume(kernel::pick(
                               group.sizes, firstAxes(group.getRank()) & ~row)),
                           getVolume(kernel::pick(group.sizes, row))))
    return false;
  return (row & last) ||
         getVolume(kernel::pick(group.sizes, row)).value_or(INT64_MAX) <=
             maxStridedLength;
}

Trial::Trial(Planning &planning, Group &group, Value tensor, Axes axes)
    : sizes(planning.sizes), costs(planning.costs), planning(planning),
      group(group), later(group.findLater()), rowAxes(group.rowAxes) {
  Point loops = spanAxes(getSpace(tensor, sizes), kernel::toList(axes),
                         group.getRank(), sizes);
  root = {tensor, loops, static_cast<unsigned>(group.nodes.size())};
  if (isRoot(tensor)) {
    Node &node = getNode(addNode({{tensor, loops}}));
    getProducer(tensor).addToKernel(*this, node, loops);
    root.point = node.element.point;
  } else {
    root.node = need({tensor, loops});
  }

  // A worklist, because a chain of ops may be too long for recursion.
  while (!unexpanded.empty() && obstacle.empty()) {
    Node &node = getNode(unexpanded.pop_back_val());
    getProducer(node.element.tensor)
        .addToKernel(*this, node, node.element.point);
  }
  if (obstacle.empty() && missing.empty())
    weighRecomputing();
}

/// The trial's nodes are numbered on from the group's.
Node &Trial::getNode(unsigned number) {
  return number < group.nodes.size() ? group.nodes[number]
                                     : nodes[number - group.nodes.size()];
}

unsigned Trial::addNode(Node node) {
  nodes.push_back(std::move(node));
  return group.nodes.size() + nodes.size() - 1;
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

void Trial::offerResult() {
  nodeOf[getKey(getNode(root.node).element)] = root.node;
}

void Trial::requireProductTiles() {
  if (rowAxes && rowAxes != axisBit(group.getRank() - 1))
    obstacle = "a matrix product needs tiles that the other kernel's rows do "
               "not allow";
  if (group.hasScatter)
    obstacle = productBesideScatter;
  addsProduct = true;
}

void Trial::requireScatterTiles() {
  if (group.hasProduct)
    obstacle = productBesideScatter;
  addsScatter = true;
}

void Trial::requireRow(const Node &node) {
  Axes row = node.over;
  if (!spansKernel(node.element) || (rowAxes && rowAxes != row))
    obstacle = "it runs along another axis than the kernel's row";
  if (row && !isGoodRow(group, row, costs.getMaxStridedRow(), costs))
    runAlone("it runs along an axis in order, which leaves threads idle");
  rowAxes = row;
}

void Trial::runAlone(StringRef reason) {
  closes = true;
  if (!group.roots.empty())
    obstacle = reason;
}

unsigned Trial::needAlongRow(const Element &given) {
  Element element = skipLayout(given, group.getRank(), sizes);
  int64_t loadCost = costs.getLoadCost(Level::device);
  bool isStoredFirst = closes && isPointwise(element.tensor) &&
                       getConeCost(element.tensor, loadCost) >= loadCost;
  return isStoredFirst ? needStored(element) : need(element);
}

void Trial::waitFor(Value tensor) {
  Group *home = planning.plan.homes.lookup(tensor);
  if (!home)
    missing.insert(tensor);
  else if (home == &group || later.contains(home))
    obstacle = "it needs all of an earlier result before it can start";
  else
    sources.insert(home);
}

unsigned Trial::needStored(Element element) {
  SmallVector<Value> parts{element.tensor};
  while (!parts.empty()) {
    Value tensor = parts.pop_back_val();
    if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
      for (Value part : concat.getInputs())
        parts.push_back(skipUnitViews(part, sizes));
    } else if (tensor != element.tensor || !isInMemory(tensor)) {
      waitFor(tensor);
    }
  }
  return addNode({std::move(element), true});
}

/// Using a reduction's result makes its axes the kernel's row.
void Trial::reuse(unsigned number) {
  const Node &node = getNode(number);
  // A shared scalar or broadcast load saves next to nothing.
  shares |= number < group.nodes.size() &&
            (node.isReduction || spansKernel(node.element) ||
             (!node.isLoad && getAxes(node.element.point)));
  if (!node.isReduction)
    return;
  bool coversKernel = (node.over | node.per) == firstAxes(group.getRank());
  if (rowAxes == node.over) {
    if (!coversKernel)
      obstacle = "it needs a reduction of reductions";
  } else if (rowAxes) {
    obstacle = "it needs reductions over two different sets of axes";
  } else if (!coversKernel ||
             !isGoodRow(group, node.over, costs.getMaxStridedRow(), costs)) {
    obstacle = "it needs a reduction that no single thread should finish alone";
  }
  rowAxes = node.over;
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
         extra * getProducer(tensor).getElementCost() >
             costs.getLoadCost(Level::device);
}

/// Only a pointwise op can be computed on demand, and only from an index for
/// each of its axes. What an earlier kernel stores anyway is not computed
/// again.
bool Trial::shouldLoad(const Element &element) {
  if (element.isFlat || !isPointwise(element.tensor) ||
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
  if (rank < 2 || !isInMemory(source.tensor) || given.tensor == source.tensor ||
      isSmall(group.sizes, costs))
    return false;
  // A GPU's threads share such a slice through their caches.
  if (costs.target.loopLevel == Level::thread &&
      skipViews(given.tensor).getDefiningOp<tensor::ExtractSliceOp>())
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

unsigned Trial::need(const Element &given) {
  Element element = skipLayout(given, group.getRank(), sizes);
  if (isWorthPacking(given, element))
    element = given;
  auto key = getKey(element);
  for (auto *known : {&group.nodeOf, &nodeOf}) {
    if (auto found = known->find(key); found != known->end()) {
      reuse(found->second);
      return found->second;
    }
  }
  if (shouldLoad(element))
    return nodeOf[key] = needStored(std::move(element));
  unexpanded.push_back(addNode({std::move(element)}));
  return nodeOf[key] = unexpanded.back();
}

/// Asks for stores where repeating another kernel's work would cost more. To
/// repeat it costs its arithmetic and the loads that feed it. To avoid that
/// costs a store and a load for each value on the *frontier*, where repeated
/// work hands over to new work.
void Trial::weighRecomputing() {
  auto isRepeated = [&](unsigned number) {
    const Node &node = getNode(number);
    Group *other = planning.computedIn.lookup(node.element.tensor);
    return number >= group.nodes.size() && !node.isLoad && other &&
           other != &group && !later.contains(other) &&
           node.element.tensor != root.tensor &&
           !planning.plan.homes.contains(node.element.tensor) &&
           spansKernel(node.element);
  };
  int64_t repeated = 0;
  llvm::SetVector<Value> frontier;
  DenseSet<unsigned> loads;
  for (auto [offset, node] : llvm::enumerate(nodes)) {
    bool repeats = isRepeated(group.nodes.size() + offset);
    if (repeats)
      repeated += getProducer(node.element.tensor).getElementCost();
    for (unsigned input : node.inputs) {
      const Node &operand = getNode(input);
      if (!repeats && isRepeated(input))
        frontier.insert(operand.element.tensor);
      if (repeats && input >= group.nodes.size() && operand.isLoad &&
          spansKernel(operand.element))
        loads.insert(input);
    }
  }
  // On a GPU no tiler bounds the memory of what comes from broadcasts alone.
  if (loads.empty() && group.getRank() > 1 &&
      costs.target.runtimeLevel == Level::device &&
      getVolume(group.sizes).value_or(INT64_MAX) >
          maxStoredCaches * costs.getCapacity(Level::device))
    return;
  repeated +=
      static_cast<int64_t>(loads.size()) * costs.getLoadCost(Level::device);
  if (!frontier.empty() &&
      costs.prefersStoring(static_cast<double>(repeated) /
                               static_cast<double>(frontier.size()),
                           1, Level::device))
    missing.insert_range(frontier);
}

unsigned Trial::countStreams() const {
  return spansKernel({root.tensor, root.point}) +
         llvm::count_if(nodes, [&](const Node &node) {
           return node.isLoad && spansKernel(node.element);
         });
}

void Trial::commit() {
  group.streams += countStreams();
  Size volume = sizes.product(group.sizes);
  for (Node &node : nodes) {
    Value tensor = node.element.tensor;
    if (node.isReduction)
      group.reducedAxes.insert(node.over);
    else if (!node.isLoad && isPointwise(tensor) &&
             sizes.product(getShape(tensor, sizes)) == volume)
      planning.computedIn.try_emplace(tensor, &group);
    group.nodes.push_back(std::move(node));
  }
  group.hasProduct |= addsProduct;
  group.hasScatter |= addsScatter;
  group.nodeOf.insert_range(nodeOf);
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
