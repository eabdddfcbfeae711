// A program that changes a slice of a tensor joins the new part with slices of
// the old tensor. Where the result takes the old tensor's place in memory, and
// the new part is small, this pass writes only that part.

#include "passes/Fusion/Fusible.h"
#include "passes/Fusion/Passes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace pw::fusion;
using pw::kernel::LoopOp;
using pw::kernel::ScatteredOp;

namespace pw {

#define GEN_PASS_DEF_UPDATEINPLACEPASS
#include "passes/Fusion/Passes.h.inc"

namespace {

/// What a `?` counts as.
constexpr double nominalSize = 1024;
/// A smaller tensor is a few vectors, which fuse with the work around them.
constexpr double minTableVolume = 256;
/// An update in place passes through a temporary and is a kernel of its own. So
/// it pays only if the table has this many times its elements.
constexpr double minTableRatio = 4;

double estimateVolume(ArrayRef<Size> shape) {
  double volume = 1;
  for (Size size : shape) {
    std::optional<int64_t> known = getConstantIntValue(size);
    volume *= known ? static_cast<double>(*known) : nominalSize;
  }
  return volume;
}

/// A box in the table. A tensor fills it if both have the same sizes, apart
/// from those of 1.
struct Box {
  /// For each axis of a tensor that fills the box, the table's; -1 for size 1.
  SmallVector<int64_t> matchAxes(ArrayRef<Size> own) const {
    SmallVector<int64_t> axes;
    int64_t next = 0;
    for (Size size : own) {
      while (!isOneInteger(size) && isOneInteger(shape[next]))
        ++next;
      axes.push_back(isOneInteger(size) ? -1 : next++);
    }
    return axes;
  }

  Shape offsets, shape;
};

/// A new part, or a scatter into a part.
struct Write {
  Value value;
  Box box;
  bool isScatter = false;
};

/// One version of a table, as the writes that make it of the one before.
struct Update {
  Value result, table = {};
  SmallVector<Write> writes = {};
};

class Rewriter {
public:
  explicit Rewriter(func::FuncOp function)
      : function(function), sizes(function),
        builder(function.getLoc(), function.getContext()) {}

  /// Rewrites the updates that lead from `origin` to `result`, if all are
  /// small.
  void rewriteChain(OpOperand *end, Value origin) {
    Value result = end->get();
    SmallVector<Update> updates;
    SmallVector<Value> versions;
    while (skipSameShape(result) != origin) {
      result = skipSameShape(result);
      if (Value base = findBase(result)) {
        result = base;
      } else if (std::optional<Update> update = matchUpdate(result)) {
        result = updates.emplace_back(*update).table;
      } else {
        return;
      }
      versions.push_back(result);
    }
    // The last first, so that each still finds the table that it names.
    for (const Update &update : updates)
      apply(update);
    if (!versions.empty() &&
        estimateVolume(getShape(versions.back(), sizes)) >= minTableVolume)
      chains.push_back(end);
  }

  /// A small slice of a table may be needed after the table has changed. Its
  /// elements are then kept, and not the table's.
  void snapshotSlices() {
    // The parts that were kept are dead now, and so are some sizes.
    kernel::eraseDeadOps(function.front());
    sizes = Sizes(function);
    for (OpOperand *end : chains)
      for (Value table = findPrevious(end->get()); table;
           table = findPrevious(table))
        snapshotSlices(table, estimateVolume(getShape(table, sizes)));
  }

private:
  /// The tensor that a scatter or a loop updates to give this one; null for any
  /// other op.
  static Value findBase(Value tensor) {
    if (OpOperand *base = findUpdatedOperand(tensor.getDefiningOp()))
      return base->get();
    auto loop = tensor.getDefiningOp<LoopOp>();
    return loop && llvm::is_contained(loop.getLast(), tensor)
               ? loop.getCarries()[cast<OpResult>(tensor).getResultNumber() - 1]
               : Value();
  }

  Value findPrevious(Value table) { return findBase(skipSameShape(table)); }

  void snapshotSlices(Value view, double tableVolume) {
    for (Operation *user : llvm::to_vector(view.getUsers())) {
      if (!isa<tensor::ExtractSliceOp, kernel::ViewOp>(user))
        continue;
      Value part = user->getResult(0);
      if (estimateVolume(getShape(part, sizes)) * minTableRatio *
              minTableRatio >
          tableVolume) {
        snapshotSlices(part, tableVolume);
        continue;
      }
      builder.setInsertionPointAfter(user);
      builder.setLoc(user->getLoc());
      Value kept = snapshot(part);
      part.replaceAllUsesExcept(kept, kept.getDefiningOp());
    }
  }

  bool isSameShape(ArrayRef<Size> a, ArrayRef<Size> b) const {
    return llvm::equal(a, b, Sizes::areEqual);
  }

  Value skipSameShape(Value tensor) {
    while (Operation *op = tensor.getDefiningOp()) {
      if (!isa<kernel::ViewOp, tensor::CastOp>(op) ||
          (!isa<tensor::CastOp>(op) && !isFunctionArgument(op->getOperand(0)) &&
           !isSameShape(getShape(tensor, sizes),
                        getShape(op->getOperand(0), sizes))))
        break;
      tensor = op->getOperand(0);
    }
    return tensor;
  }

  static bool isFunctionArgument(Value tensor) {
    return isa<BlockArgument>(tensor) &&
           isa<func::FuncOp>(tensor.getParentBlock()->getParentOp());
  }

  /// The source of a view that only adds or drops sizes of 1; else null.
  Value findUnitSource(Value tensor) {
    auto view = tensor.getDefiningOp<kernel::ViewOp>();
    return view && !isFunctionArgument(view.getSource()) &&
                   isSameShape(withoutUnits(getShape(view, sizes)),
                               withoutUnits(getShape(view.getSource(), sizes)))
               ? view.getSource()
               : Value();
  }

  /// If `part` is a box of a tensor of the shape `whole`: both of these.
  std::optional<std::pair<Value, Box>> locate(Value part, const Shape &whole) {
    if (isSameShape(getShape(part, sizes), whole))
      return {{part, {Shape(whole.size(), sizes.constant(0)), whole}}};
    if (Value source = findUnitSource(part))
      return locate(source, whole);
    auto slice = part.getDefiningOp<tensor::ExtractSliceOp>();
    if (!slice || !slice.hasUnitStride())
      return std::nullopt;
    auto found = locate(slice.getSource(), whole);
    if (!found)
      return std::nullopt;
    Box &box = found->second;
    for (auto [axis, offset, size] : llvm::zip(
             box.matchAxes(getShape(slice.getSource(), sizes)),
             normalize(slice.getMixedOffsets()), getShape(slice, sizes))) {
      if (axis < 0 && !isOneInteger(size))
        return std::nullopt;
      if (axis < 0)
        continue;
      box.offsets[axis] = sizes.add(box.offsets[axis], offset);
      box.shape[axis] = size;
    }
    return found;
  }

  /// Adds the writes that put `part` into `box`.
  void collect(Value part, const Box &box, const Shape &whole, Update &update) {
    if (auto found = part == update.result ? std::nullopt : locate(part, whole);
        found && (!update.table || update.table == found->first) &&
        isSameShape(found->second.offsets, box.offsets) &&
        isSameShape(found->second.shape, box.shape)) {
      update.table = found->first;
      return;
    }
    SmallVector<int64_t> axes = box.matchAxes(getShape(part, sizes));
    if (Value source = findUnitSource(part))
      return collect(source, box, whole, update);
    if (auto concat = part.getDefiningOp<tensor::ConcatOp>();
        concat && axes[concat.getDim()] >= 0) {
      Box inner = box;
      int64_t axis = axes[concat.getDim()];
      for (Value input : concat.getInputs()) {
        inner.shape[axis] = getShape(input, sizes)[concat.getDim()];
        if (!Sizes::areEqual(inner.shape[axis], sizes.constant(0)))
          collect(input, inner, whole, update);
        inner.offsets[axis] = sizes.add(inner.offsets[axis], inner.shape[axis]);
      }
      return;
    }
    auto scatter = part.getDefiningOp<ScatteredOp>();
    bool isScatter =
        scatter && scatter.getStarts().empty() &&
        llvm::all_of(llvm::zip(axes, scatter.getDims()), [](auto pair) {
          return std::get<0>(pair) >= 0 || std::get<1>(pair) >= 0;
        });
    if (isScatter)
      collect(scatter.getBase(), box, whole, update);
    update.writes.push_back({part, box, isScatter});
  }

  std::optional<Update> matchUpdate(Value result) {
    Shape whole = getShape(result, sizes);
    if (estimateVolume(whole) < minTableVolume)
      return std::nullopt;
    Update update{result};
    collect(result, {Shape(whole.size(), sizes.constant(0)), whole}, whole,
            update);
    double written = 0;
    for (const Write &write : update.writes)
      written += estimateVolume(
          write.isScatter
              ? getShape(write.value.getDefiningOp<ScatteredOp>().getUpdates(),
                         sizes)
              : write.box.shape);
    if (!update.table || written * minTableRatio > estimateVolume(whole))
      return std::nullopt;
    return update;
  }

  Value view(Value tensor, const Shape &shape) {
    auto [known, unknown] = decomposeMixedValues(shape);
    auto type = RankedTensorType::get(known, getElementTypeOrSelf(tensor));
    if (tensor.getType() == type && getShape(tensor, sizes) == shape)
      return tensor;
    return kernel::ViewOp::create(builder, type, tensor, unknown);
  }

  /// A slice of the table must be read before the table changes, and only what
  /// is computed gets a buffer of its own.
  Value snapshot(Value part) {
    return mapTensors(builder, part, sizes,
                      [](OpBuilder &nested, Location loc, ValueRange x) {
                        return arith::BitcastOp::create(nested, loc,
                                                        x[0].getType(), x[0]);
                      });
  }

  Value write(Value table, const Write &write) {
    auto starts = llvm::map_to_vector(
        write.box.offsets, [&](Size offset) { return sizes.value(offset); });
    if (!write.isScatter)
      return ScatteredOp::create(
          builder, table.getType(), kernel::Combiner::set,
          view(write.value, write.box.shape), table, ValueRange(), starts,
          llvm::to_vector(llvm::seq<int64_t>(starts.size())));
    // The updates get an axis of size 1 for each that the part lacks.
    auto scatter = write.value.getDefiningOp<ScatteredOp>();
    Shape old = getShape(scatter.getUpdates(), sizes), shape;
    SmallVector<int64_t> dims;
    ArrayRef<int64_t> given = scatter.getDims();
    size_t copied = 0;
    auto copyUpTo = [&](size_t end) {
      for (; copied < end; ++copied)
        if (!isOneInteger(old[copied]))
          shape.push_back(old[copied]);
    };
    SmallVector<int64_t> axes = write.box.matchAxes(getShape(scatter, sizes));
    for (auto [axis, size] : llvm::enumerate(write.box.shape)) {
      auto *own = llvm::find(axes, static_cast<int64_t>(axis));
      int64_t dim = own == axes.end() ? 0 : given[own - axes.begin()];
      if (dim >= 0 && own != axes.end()) {
        copyUpTo(dim);
        ++copied;
      }
      dims.push_back(dim < 0 ? -1 : std::ssize(shape));
      if (dim >= 0)
        shape.push_back(own == axes.end() ? size : old[dim]);
    }
    copyUpTo(old.size());
    return ScatteredOp::create(
        builder, table.getType(), scatter.getCombiner(),
        view(scatter.getUpdates(), shape), table,
        llvm::map_to_vector(scatter.getIndices(),
                            [&](Value index) { return view(index, shape); }),
        starts, dims);
  }

  void apply(Update update) {
    builder.setInsertionPoint(update.result.getDefiningOp());
    builder.setLoc(update.result.getLoc());
    for (Write &own : update.writes)
      if (!own.isScatter)
        own.value = snapshot(own.value);
    Value table = update.table;
    for (const Write &own : update.writes)
      table = write(table, own);
    if (table.getType() != update.result.getType())
      table = view(table, getShape(update.result, sizes));
    update.result.replaceAllUsesWith(table);
  }

  func::FuncOp function;
  Sizes sizes;
  ImplicitLocOpBuilder builder;
  /// The uses in which the chains of updates end.
  SmallVector<OpOperand *> chains;
};

struct UpdateInPlace : impl::UpdateInPlacePassBase<UpdateInPlace> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    if (failed(checkFusable(function)))
      return signalPassFailure();
    Rewriter rewriter(function);
    for (LoopOp loop : kernel::listOps<LoopOp>(function))
      for (auto [next, current] : llvm::zip(loop.getNext(), loop.getCurrent()))
        rewriter.rewriteChain(&next, current);
    for (BlockArgument argument : function.getArguments())
      if (auto result = function.getArgAttrOfType<IntegerAttr>(
              argument.getArgNumber(), kernel::inPlaceAttrName))
        rewriter.rewriteChain(&function.front().getTerminator()->getOpOperand(
                                  result.getValue().getZExtValue()),
                              argument);
    rewriter.snapshotSlices();
  }
};

} // namespace
} // namespace pw
