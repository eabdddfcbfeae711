#include "passes/Chains/Middle.h"

#include "dialects/Elements.h"
#include "dialects/kernel/Target.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using linalg::GenericOp;

/// A shorter row or column would leave most of a tile empty.
constexpr int64_t minSide = 32;
/// Tensors of the middle that other ops need may take this many times the
/// cache. Past that, the tiler keeps the memory linear.
constexpr double maxStoredCaches = 32;
/// Bounds the depth of the recursions over a chain's ops.
constexpr size_t maxTensors = 400;

int64_t getKnown(Size size) {
  return getConstantIntValue(size).value_or(INT64_MAX);
}

bool isNarrow(Size size) {
  return getKnown(size) >= minWidth && getKnown(size) <= maxWidth;
}

bool isDot(Operation *op, Sizes &sizes) {
  if (op->getNumResults() != 1 || !fusion::isProduct(op->getResult(0)) ||
      !getElementTypeOrSelf(op->getResult(0)).isF32())
    return false;
  Size terms = fusion::getShape(op->getOperand(0), sizes).back();
  Shape shape = fusion::getShape(op->getResult(0), sizes);
  return isNarrow(terms) && llvm::none_of(shape, isZeroInteger) &&
         llvm::all_of(ArrayRef(shape).take_back(2), [&](Size side) {
           return getKnown(side) > getKnown(terms) && getKnown(side) >= minSide;
         });
}

/// Whether each element of the op's result needs only one of this operand.
bool passesOn(OpOperand &use, Block &block) {
  Operation *user = use.getOwner();
  return user->getBlock() == &block && isa<GenericOp, ViewOp>(user) &&
         !fusion::isRoot(user->getResult(0));
}

/// Whether the op compares two computed values, as the gradient of a maximum
/// does. It must then see the bits that the maximum saw.
bool mayLookForTies(Operation *op) {
  auto generic = dyn_cast<GenericOp>(op);
  return generic &&
         llvm::any_of(
             generic.getBody()->getOps<arith::CmpFOp>(),
             [](arith::CmpFOp compare) {
               return llvm::none_of(compare.getOperands(), [](Value operand) {
                 auto widening = operand.getDefiningOp<arith::ExtFOp>();
                 return getNumber(widening ? widening.getIn() : operand)
                     .has_value();
               });
             });
}

/// Works out the axes of one sink. They start as the dimensions of the last
/// tensor before the sink that is not only a layout.
class SinkFinder {
public:
  SinkFinder(Value tensor, const Middle &middle, Sizes &sizes)
      : source(fusion::skipLayouts(tensor)), middle(middle), sizes(sizes) {
    for (Size size : fusion::getShape(source, sizes)) {
      placement.emplace_back(!isOneInteger(size), std::ssize(extents));
      if (!isOneInteger(size))
        extents.push_back(size);
    }
  }

  std::optional<Sink> asStore() {
    if (!findSides())
      return std::nullopt;
    return finish(
        {Sink::Kind::store, source.getDefiningOp(), {}, {}, placement, {}},
        std::max(sides[0], sides[1]), 1);
  }

  std::optional<Sink> asReduction(OpOperand &use) {
    auto op = dyn_cast<GenericOp>(use.getOwner());
    std::optional<Placement> given = follow(use.get());
    if (!op || !given || !getElementTypeOrSelf(source).isF32() || !findSides())
      return std::nullopt;
    std::optional<Placement> result =
        followForward(use, *given, extents, sizes);
    if (!result)
      return std::nullopt;
    SmallVector<int64_t> summed =
        toList(firstAxes(extents.size()) & ~toAxes(flatten(*result)));
    std::optional<Combiner> combiner = matchCombiner(&op.getBody()->front());
    if (!combiner || findColumn(summed) < 0)
      return std::nullopt;
    return finish(
        {Sink::Kind::reduction, op, {}, {}, *result, summed, *combiner},
        findColumn(summed), 1);
  }

  std::optional<Sink> asProduct(OpOperand &use) {
    Operation *op = use.getOwner();
    bool isLeft = use.getOperandNumber() == 0;
    OpOperand &other = op->getOpOperand(isLeft);
    Shape shape = fusion::getShape(op->getResult(0), sizes);
    size_t wide = shape.size() - 1 - isLeft, narrow = shape.size() - 2 + isLeft;
    std::optional<Placement> given = follow(use.get());
    if (!given || !isNarrow(shape[narrow]) ||
        middle.tensors.contains(other.get()) ||
        !getElementTypeOrSelf(op->getResult(0)).isF32() || !findSides())
      return std::nullopt;
    auto summed = llvm::to_vector((*given)[narrow]);
    int64_t column = findColumn(summed);
    if (column < 0 ||
        !llvm::is_contained((*given)[wide], sides[sides[0] == column]))
      return std::nullopt;
    Placement result = *given, ofOther = *given;
    result[narrow] = ofOther[narrow] = {std::ssize(extents)};
    ofOther[wide].assign(summed);
    Sink sink = finish({Sink::Kind::product, op, {}, {}, result, summed},
                       column, getKnown(shape[narrow]));
    sink.other = &other;
    sink.otherPoint = toPoint(renumber(ofOther), sink.extents, sizes);
    return sink;
  }

private:
  std::optional<Placement> follow(Value tensor) {
    if (tensor == source)
      return placement;
    OpOperand &use = tensor.getDefiningOp()->getOpOperand(0);
    std::optional<Placement> before = follow(use.get());
    return before ? followForward(use, *before, extents, sizes) : std::nullopt;
  }

  /// The longest axes of the rows and of the columns of some dot.
  bool findSides() {
    if (extents.size() > maxAxes - 2)
      return false;
    Element element{source, toPoint(placement, extents, sizes)};
    while (!element.isFlat && !fusion::isProduct(element.tensor)) {
      if (fusion::isLayout(element.tensor)) {
        element = stepBack(element, extents, sizes);
        continue;
      }
      auto op = element.tensor.getDefiningOp<GenericOp>();
      OpOperand &use = *llvm::find_if(op->getOpOperands(), [&](OpOperand &use) {
        return middle.tensors.contains(use.get());
      });
      element = {use.get(),
                 fusion::applyMap(op.getMatchingIndexingMap(&use),
                                  element.point, extents.size(), sizes)};
    }
    if (element.isFlat)
      return false;
    for (auto [side, index] :
         llvm::zip(sides, ArrayRef(element.point).take_back(2)))
      side = std::ranges::max(toList(getAxes(index)), {}, [&](int64_t axis) {
        return getKnown(extents[axis]);
      });
    return llvm::all_of(sides, [&](int64_t side) {
      return getKnown(extents[side]) >= minSide;
    });
  }

  /// The later of the sides that are summed; -1 for none.
  int64_t findColumn(ArrayRef<int64_t> summed) const {
    int64_t column = -1;
    for (int64_t side : sides)
      if (llvm::is_contained(summed, side))
        column = std::max(column, side);
    return column;
  }

  Placement renumber(Placement old) const {
    for (auto &axes : old)
      for (int64_t &axis : axes)
        axis = numbers[axis];
    return old;
  }

  /// Puts the axes in the order of a kernel.chain.
  Sink finish(Sink sink, int64_t column, int64_t width) {
    ChainAxes axes{static_cast<unsigned>(extents.size() + 2)};
    int64_t batch = 0;
    for (int64_t axis : llvm::seq(std::ssize(extents)))
      numbers.push_back(axis == column                    ? axes.column
                        : llvm::is_contained(sides, axis) ? axes.row
                                                          : batch++);
    numbers.push_back(axes.narrow);
    sink.extents.assign(axes.rank, sizes.constant(1));
    for (auto [number, extent] : llvm::zip(numbers, extents))
      sink.extents[number] = extent;
    sink.extents.back() = sizes.constant(width);
    sink.source = {source, toPoint(renumber(placement), sink.extents, sizes)};
    sink.result = renumber(sink.result);
    llvm::erase(sink.summed, column);
    for (int64_t &axis : sink.summed)
      axis = numbers[axis];
    return sink;
  }

  Value source;
  const Middle &middle;
  Sizes &sizes;
  Shape extents;
  Placement placement;
  std::array<int64_t, 2> sides = {};
  SmallVector<int64_t> numbers;
};

Value findNarrowestForm(Value tensor) {
  tensor = fusion::skipLayouts(tensor);
  return isWidened(tensor)
             ? findNarrowestForm(tensor.getDefiningOp()->getOperand(0))
             : tensor;
}

/// Fails if the middle is better left to the tiler.
LogicalResult findSinks(Middle &middle, Block &block, Sizes &sizes) {
  llvm::MapVector<Value, SmallVector<OpOperand *, 1>> stored;
  for (Value tensor : middle.tensors)
    for (OpOperand &use : tensor.getUses()) {
      if (passesOn(use, block))
        continue;
      Operation *user = use.getOwner();
      std::optional<Sink> sink;
      if (user->getBlock() == &block && user->getNumResults() == 1)
        sink = fusion::isProduct(user->getResult(0))
                   ? SinkFinder(tensor, middle, sizes).asProduct(use)
                   : SinkFinder(tensor, middle, sizes).asReduction(use);
      if (sink)
        middle.sinks.push_back(std::move(*sink));
      else if (isa<tensor::ExtractOp, linalg::ContractionOpInterface>(user) ||
               &use == fusion::findUpdatedOperand(user))
        return failure();
      else
        stored[findNarrowestForm(tensor)].push_back(&use);
    }

  auto ops = llvm::map_to_vector(
      middle.tensors, [](Value tensor) { return tensor.getDefiningOp(); });
  bool hasTies = llvm::any_of(ops, mayLookForTies);
  if (!stored.empty() &&
      (hasTies || llvm::none_of(middle.sinks, [](const Sink &sink) {
         return sink.kind == Sink::Kind::product;
       })))
    return failure();
  for (auto &[tensor, escapes] : stored) {
    std::optional<Sink> sink = SinkFinder(tensor, middle, sizes).asStore();
    if (!sink)
      return failure();
    sink->escapes = escapes;
    middle.sinks.push_back(std::move(*sink));
  }
  llvm::stable_sort(middle.sinks, [](const Sink &a, const Sink &b) {
    return a.op->isBeforeInBlock(b.op);
  });
  middle.isRelaxed = !hasTies && llvm::all_of(ops, [](Operation *op) {
    return !fusion::isProduct(op->getResult(0)) || Encoding(op).parts == 1;
  }) && llvm::any_of(middle.tensors, [](Value tensor) {
    return isHalf(getElementTypeOrSelf(tensor));
  });
  return failure(middle.sinks.empty());
}

} // namespace

bool fitsMemory(const Middle &middle) {
  double bytes = 0;
  for (const Sink &sink : middle.sinks)
    if (sink.kind == Sink::Kind::store &&
        llvm::none_of(sink.escapes, [](OpOperand *use) {
          return isa<func::ReturnOp, tensor::CastOp>(use->getOwner());
        }))
      bytes +=
          static_cast<double>(getVolume(sink.extents).value_or(INT64_MAX)) *
          static_cast<double>(getByteWidth(sink.getTensor().getType()));
  return bytes <=
         maxStoredCaches * static_cast<double>(
                               Target::of(middle.sinks.front().op).deviceBytes);
}

Encoding::Encoding(Operation *product)
    : half(getSourceType(product->getOperand(0))), parts(1) {
  if (!isHalf(half) || half != getSourceType(product->getOperand(1))) {
    half = BFloat16Type::get(product->getContext());
    parts = 3;
  }
}

std::optional<Middle> findMiddle(Block &block, DenseSet<Operation *> &seen,
                                 Sizes &sizes) {
  llvm::EquivalenceClasses<void *> classes;
  SmallVector<Value> tensors;
  for (Operation &op : block) {
    bool isPart = !seen.contains(&op) && isDot(&op, sizes);
    for (OpOperand &use : op.getOpOperands())
      if (classes.contains(use.get().getAsOpaquePointer()) &&
          passesOn(use, block)) {
        classes.unionSets(use.get().getAsOpaquePointer(),
                          op.getResult(0).getAsOpaquePointer());
        isPart = true;
      }
    if (isPart) {
      classes.insert(op.getResult(0).getAsOpaquePointer());
      tensors.push_back(op.getResult(0));
    }
  }
  llvm::MapVector<void *, Middle> middles;
  for (Value tensor : tensors)
    middles[classes.getLeaderValue(tensor.getAsOpaquePointer())].tensors.insert(
        tensor);
  for (Middle &middle : llvm::make_second_range(middles)) {
    for (Value tensor : middle.tensors)
      if (fusion::isProduct(tensor))
        seen.insert(tensor.getDefiningOp());
    if (middle.tensors.size() <= maxTensors &&
        succeeded(findSinks(middle, block, sizes)))
      return std::move(middle);
  }
  return std::nullopt;
}

} // namespace pw::chains
