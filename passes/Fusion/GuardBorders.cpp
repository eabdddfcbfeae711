// Writes a pad, a roll or the update of an interior as one pointwise op, which
// chooses among the parts by its position. A GPU then needs one kernel where
// --pw-sink-concat would give it one for each edge and corner.
//
// Each part is computed on the whole of the result, so it is asked for elements
// that it does not have. Its loads then take the nearest one, and the choice
// drops the value.

#include "passes/Fusion/Indexing.h"
#include "passes/Fusion/Passes.h"
#include "passes/Fusion/Seams.h"

#include "dialects/kernel/Levels.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace pw::fusion;

namespace pw {

#define GEN_PASS_DEF_GUARDBORDERSPASS
#include "passes/Fusion/Passes.h.inc"

namespace {

/// The share of a concat that its interior has at least.
constexpr double interiorShare = 0.75;
/// A value that costs more is stored, and not computed again at each shift.
constexpr int64_t maxRepeatedCost = 16, concatCost = 4;
/// Bounds the recursion, and so the size of a kernel.
constexpr int maxDepth = 64;

/// A range of each dimension of a tensor, which may reach past its ends.
struct Window {
  bool operator==(const Window &) const = default;

  Shape starts, shape;
};

void addTerms(Size size, int64_t sign, DenseMap<Value, int64_t> &terms,
              int depth) {
  if (std::optional<int64_t> known = getConstantIntValue(size)) {
    terms[Value()] += sign * *known;
    return;
  }
  Operation *op = cast<Value>(size).getDefiningOp();
  if (depth && isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
    addTerms(op->getOperand(0), sign, terms, depth - 1);
    addTerms(op->getOperand(1), isa<arith::AddIOp>(op) ? sign : -sign, terms,
             depth - 1);
  } else {
    terms[cast<Value>(size)] += sign;
  }
}

/// Whether the sum of `lower` is at most that of `upper`, whatever the sizes.
bool isAtMost(ArrayRef<Size> lower, ArrayRef<Size> upper) {
  constexpr int depth = 8;
  DenseMap<Value, int64_t> terms;
  for (Size size : lower)
    addTerms(size, -1, terms, depth);
  for (Size size : upper)
    addTerms(size, 1, terms, depth);
  return llvm::all_of(terms, [](auto term) {
    return term.first ? term.second == 0 : term.second >= 0;
  });
}

/// A pointwise op that gives the same, wherever its operands lie.
linalg::GenericOp findPlainMap(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  return op && !op.getNumReductionLoops() &&
                 llvm::none_of(*op.getBody(),
                               llvm::IsaPred<tensor::ExtractOp, linalg::IndexOp,
                                             kernel::GuardOp>)
             ? op
             : nullptr;
}

tensor::ExtractSliceOp findPlainSlice(Value tensor) {
  auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
  return slice && slice.hasUnitStride() &&
                 slice.getType().getRank() == slice.getSourceType().getRank()
             ? slice
             : nullptr;
}

class BorderGuard {
public:
  explicit BorderGuard(func::FuncOp function)
      : sizes(function), builder(function.getLoc(), function.getContext()) {}

  void run(ArrayRef<Operation *> ops) {
    for (Operation *op : ops)
      if (op->getNumResults() == 1)
        noteBorder(op->getResult(0));
    // The last slice first, since it asks for the least.
    for (Operation *op : llvm::reverse(ops)) {
      if (!isa<tensor::ConcatOp, tensor::ExtractSliceOp>(op) ||
          !bordered.contains(op->getResult(0)))
        continue;
      Value tensor = op->getResult(0);
      block = op->getBlock();
      if (isNeeded(tensor))
        if (Value guarded = write(tensor, getWhole(tensor), false);
            guarded && guarded != tensor &&
            guarded.getType() == tensor.getType())
          tensor.replaceAllUsesWith(guarded);
    }
  }

private:
  Window getWhole(Value tensor) {
    Shape shape = getShape(tensor, sizes);
    return {Shape(shape.size(), sizes.constant(0)), shape};
  }

  /// Whether anything that is not dead by now reads the tensor.
  static bool isNeeded(Value tensor, int depth = 4) {
    return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
      return !depth || user->getNumResults() != 1 ||
             !isa<TensorType>(user->getResult(0).getType()) ||
             isNeeded(user->getResult(0), depth - 1);
    });
  }

  /// Outside a loop, only a border that is constant or copied is worth it.
  bool hasInterior(tensor::ConcatOp concat) {
    if (concat.getInputs().size() > maxSunkParts ||
        kernel::getLevelAround(concat) == kernel::Level::thread)
      return false;
    auto getLength = [&](Value tensor) {
      return getConstantIntValue(getShape(tensor, sizes)[concat.getDim()]);
    };
    auto parts = llvm::to_vector_of<Value>(concat.getInputs());
    std::ranges::stable_sort(parts, {}, [&](Value part) {
      return getLength(part).value_or(INT64_MAX);
    });
    Value interior = parts.pop_back_val();
    bool isInLoop = isa<kernel::LoopOp>(concat->getParentOp());
    double border = 0;
    for (Value part : parts) {
      if (!getLength(part) ||
          !(isInLoop || isUniform(part) || findPlainSlice(part)))
        return false;
      border += static_cast<double>(*getLength(part));
    }
    // Those write their parts of a concat with no copy.
    Operation *source = skipLayouts(interior).getDefiningOp();
    if (source && source->getBlock() == concat->getBlock() &&
        (isa<kernel::LoopOp>(source) || isProduct(skipLayouts(interior))))
      return false;
    return static_cast<double>(getLength(interior).value_or(INT64_MAX)) *
               (1 - interiorShare) >=
           border * interiorShare;
  }

  void noteBorder(Value tensor) {
    auto isBordered = [&](Value input) { return bordered.contains(input); };
    auto concat = tensor.getDefiningOp<tensor::ConcatOp>();
    linalg::GenericOp map = findPlainMap(tensor);
    tensor::ExtractSliceOp slice = findPlainSlice(tensor);
    if ((concat && hasInterior(concat)) ||
        (map && llvm::any_of(map.getInputs(), isBordered)) ||
        (slice && isBordered(slice.getSource())))
      bordered.insert(tensor);
  }

  /// Whether `write` would look through the tensor's op.
  bool isOpen(Value tensor) const {
    if (tensor.getDefiningOp<tensor::ConcatOp>())
      return tensor.getParentBlock() == block && bordered.contains(tensor);
    return findPlainSlice(tensor) ||
           (findPlainMap(tensor) &&
            (tensor.getParentBlock() == block || isUniform(tensor)));
  }

  bool isCheap(Value tensor) const {
    llvm::SetVector<Value> cone;
    cone.insert(tensor);
    int64_t cost = 0;
    for (size_t i = 0; i < cone.size() && cost <= maxRepeatedCost; ++i) {
      if (!isOpen(cone[i]))
        continue;
      Operation *op = cone[i].getDefiningOp();
      if (linalg::GenericOp map = findPlainMap(cone[i])) {
        for (Operation &scalar : *map.getBody())
          cost += kernel::getCost(&scalar);
        cone.insert_range(map.getInputs());
      } else if (isa<tensor::ConcatOp>(op)) {
        cost += concatCost;
        cone.insert_range(op->getOperands());
      } else {
        cone.insert(op->getOperand(0));
      }
    }
    return cost <= maxRepeatedCost;
  }

  /// New ops go right after the tensor that they read, where all of its users
  /// see them. They stay in the loop, or fusion would store each shifted copy.
  void moveBehind(Value tensor) {
    // The sizes that they use are put at the prologue's end, so they follow it.
    Operation *source = tensor.getDefiningOp(),
              *first = &*llvm::find_if_not(*block, [](Operation &op) {
                return Sizes::belongsToPrologue(&op);
              });
    if (source && source->getBlock() == block &&
        !source->isBeforeInBlock(first))
      builder.setInsertionPointAfter(source);
    else
      builder.setInsertionPoint(first);
    builder.setLoc(tensor.getLoc());
  }

  Value map(ValueRange inputs, ArrayRef<AffineMap> maps, const Shape &shape,
            Type element,
            function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> body) {
    Value init = tensor::EmptyOp::create(builder, shape, element);
    SmallVector<AffineMap> all(maps);
    all.resize(inputs.size() + 1, builder.getMultiDimIdentityMap(shape.size()));
    return linalg::GenericOp::create(
               builder, init.getType(), inputs, init, all,
               SmallVector(shape.size(), utils::IteratorType::parallel),
               [&](OpBuilder &nested, Location loc, ValueRange scalars) {
                 ImplicitLocOpBuilder at(loc, nested);
                 linalg::YieldOp::create(at, body(at, scalars));
               })
        .getResult(0);
  }

  /// The window of a tensor that is in memory, or will be. Null if the tensor
  /// might have no element to take.
  Value read(Value tensor, const Window &window) {
    Window whole = getWhole(tensor), inner = whole;
    if (window == whole)
      return tensor;
    SmallVector<bool> isInside;
    for (auto [dim, start, length, extent] :
         llvm::enumerate(window.starts, window.shape, whole.shape)) {
      isInside.push_back(isAtMost({}, start) &&
                         isAtMost({start, length}, extent));
      if (isInside.back())
        std::tie(inner.starts[dim], inner.shape[dim]) =
            std::pair(start, length);
      else if (!isAtMost(sizes.constant(1), extent) &&
               !isAtMost(length, extent))
        return nullptr;
    }
    moveBehind(tensor);
    if (!llvm::is_contained(isInside, false))
      return tensor::ExtractSliceOp::create(
          builder, tensor, inner.starts, inner.shape,
          Shape(inner.shape.size(), sizes.constant(1)));
    return map(
        {}, {}, window.shape, getElementTypeOrSelf(tensor),
        [&](ImplicitLocOpBuilder &at, ValueRange) -> Value {
          SmallVector<Value> indices;
          for (auto [dim, start, length, extent] :
               llvm::enumerate(window.starts, window.shape, whole.shape)) {
            Value zero = sizes.value(sizes.constant(0));
            if (isOneInteger(extent)) {
              indices.push_back(zero);
              continue;
            }
            Value index = at.createOrFold<arith::AddIOp>(
                linalg::IndexOp::create(at, dim), sizes.value(start));
            if (!isAtMost({}, start))
              index = arith::MaxSIOp::create(at, index, zero);
            if (!isAtMost({start, length}, extent))
              index = arith::MinSIOp::create(
                  at, index,
                  sizes.value(sizes.subtract(extent, sizes.constant(1))));
            indices.push_back(index);
          }
          return tensor::ExtractOp::create(at, tensor, indices);
        });
  }

  Value writeMap(linalg::GenericOp op, const Window &window, bool isRepeated) {
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    SmallVector<Value> inputs;
    for (auto [input, indexing] : llvm::zip(op.getInputs(), maps)) {
      Window own = getWhole(input);
      for (auto [dim, index] : llvm::enumerate(indexing.getResults())) {
        if (auto loop = dyn_cast<AffineDimExpr>(index)) {
          own.starts[dim] = window.starts[loop.getPosition()];
          own.shape[dim] = window.shape[loop.getPosition()];
        }
      }
      inputs.push_back(write(input, own, isRepeated));
      if (!inputs.back())
        return nullptr;
    }
    if (window == getWhole(op.getResult(0)) &&
        llvm::equal(inputs, op.getInputs()))
      return op.getResult(0);
    // Behind its new operands, which may be in a loop that it is not in.
    moveBehind(op.getResult(0));
    for (Value input : inputs)
      if (Operation *source = input.getDefiningOp();
          source && source->getBlock() == block &&
          !source->isBeforeInBlock(&*builder.getInsertionPoint()))
        builder.setInsertionPointAfter(source);
    return map(inputs, ArrayRef(maps).drop_back(), window.shape,
               getElementTypeOrSelf(op.getResult(0)),
               [&](ImplicitLocOpBuilder &at, ValueRange scalars) {
                 IRMapping mapping;
                 mapping.map(op.getBody()->getArguments(), scalars);
                 for (Operation &scalar : op.getBody()->without_terminator())
                   at.clone(scalar, mapping);
                 return mapping.lookupOrDefault(
                     op.getBody()->getTerminator()->getOperand(0));
               });
  }

  Value writeConcat(tensor::ConcatOp concat, const Window &window,
                    bool isRepeated) {
    uint64_t dim = concat.getDim();
    SmallVector<Value> parts;
    // Where each part ends, counted from the window's start.
    Shape ends;
    Window own = window;
    for (Value part : concat.getInputs()) {
      Size length = getShape(part, sizes)[dim];
      if (!isZeroInteger(length) && !isAtMost(length, own.starts[dim]) &&
          !isAtMost({own.starts[dim], own.shape[dim]}, {})) {
        parts.push_back(write(part, own, isRepeated));
        ends.push_back(sizes.subtract(length, own.starts[dim]));
      }
      own.starts[dim] = sizes.subtract(own.starts[dim], length);
    }
    if (parts.empty() || llvm::is_contained(parts, Value()))
      return nullptr;
    if (parts.size() == 1)
      return parts.front();
    moveBehind(concat);
    return map(parts, {}, window.shape, getElementTypeOrSelf(concat.getType()),
               [&](ImplicitLocOpBuilder &at, ValueRange scalars) {
                 Value index = linalg::IndexOp::create(at, dim),
                       chosen = scalars[parts.size() - 1];
                 for (size_t i : llvm::reverse(llvm::seq(parts.size() - 1)))
                   chosen = arith::SelectOp::create(
                       at,
                       arith::CmpIOp::create(at, arith::CmpIPredicate::slt,
                                             index, sizes.value(ends[i])),
                       scalars[i], chosen);
                 return chosen;
               });
  }

  /// A tensor of the window's shape, which is right where the window lies
  /// inside `tensor`. Null if there is none.
  Value write(Value tensor, const Window &window, bool isRepeated) {
    for (auto &[earlier, result] : written[{tensor, block}])
      if (earlier == window)
        return result;
    if (llvm::any_of(llvm::concat<const Size>(window.starts, window.shape),
                     [&](Size size) { return !sizes.isInPrologue(size); }))
      return nullptr;
    llvm::SaveAndRestore deeper(depth, depth + 1);
    isRepeated |= depth > 1 && !tensor.hasOneUse();
    linalg::GenericOp generic = findPlainMap(tensor);
    Value result;
    if (!isOpen(tensor) || depth > maxDepth ||
        (generic && isRepeated && !isCheap(tensor))) {
      result = read(tensor, window);
    } else if (generic) {
      result = writeMap(generic, window, isRepeated);
    } else if (tensor::ExtractSliceOp slice = findPlainSlice(tensor)) {
      Window wider = window;
      for (auto [start, offset] :
           llvm::zip(wider.starts, normalize(slice.getMixedOffsets())))
        start = sizes.add(start, offset);
      result =
          llvm::all_of(wider.starts,
                       [&](Size start) { return sizes.isInPrologue(start); })
              ? write(slice.getSource(), wider, isRepeated)
              : read(tensor, window);
    } else {
      result = writeConcat(tensor.getDefiningOp<tensor::ConcatOp>(), window,
                           isRepeated);
    }
    written[{tensor, block}].emplace_back(window, result);
    return result;
  }

  Sizes sizes;
  ImplicitLocOpBuilder builder;
  /// The concats with an interior, and what is computed or sliced from them.
  DenseSet<Value> bordered;
  DenseMap<std::pair<Value, Block *>, SmallVector<std::pair<Window, Value>, 2>>
      written;
  Block *block = nullptr;
  int depth = 0;
};

struct GuardBorders : impl::GuardBordersPassBase<GuardBorders> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration() ||
        kernel::listOps<tensor::ConcatOp>(function).empty())
      return markAllAnalysesPreserved();
    if (failed(checkFusable(function)))
      return signalPassFailure();
    BorderGuard(function).run(kernel::listOps(function));
    kernel::eraseDeadOps(function.front());
  }
};

} // namespace
} // namespace pw
