#include "passes/Fusion/Seams.h"

using namespace mlir;

namespace pw::fusion {
namespace {

/// Along one axis. The stretches between seams each get a kernel, and each of
/// those repeats up to as many terms: this allows a filter of twelve taps.
constexpr size_t maxSeams = 22;

/// For each axis, the sorted known positions of its seams, cut off one past the
/// limit.
using Seams = SmallVector<SmallVector<int64_t, 2>, 2>;

void addSeam(SmallVectorImpl<int64_t> &seams, int64_t position) {
  auto *place = llvm::lower_bound(seams, position);
  if (seams.size() <= maxSeams && (place == seams.end() || *place != position))
    seams.insert(place, position);
}

class SeamFinder {
public:
  explicit SeamFinder(Sizes &sizes) : sizes(sizes) {}

  void visit(Operation *op) {
    if (!isa<linalg::GenericOp, tensor::ExtractSliceOp, tensor::ConcatOp>(op))
      return;
    Seams seams(cast<ShapedType>(op->getResult(0).getType()).getRank());
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      gather(generic, seams);
    else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      gather(slice, seams);
    else
      gather(cast<tensor::ConcatOp>(op), seams);
    if (llvm::all_of(seams, [](auto &axis) { return axis.empty(); }))
      return;
    known[op] = std::move(seams);
    if (isa<linalg::GenericOp>(op) && llvm::any_of(known[op], [](auto &axis) {
          return axis.size() > maxSeams;
        }))
      markSources(op);
  }

  DenseSet<Operation *> splintered;

private:
  ArrayRef<SmallVector<int64_t, 2>> of(Value tensor) const {
    auto found = known.find(tensor.getDefiningOp());
    if (found == known.end())
      return {};
    return found->second;
  }

  void gather(linalg::GenericOp op, Seams &seams) {
    for (OpOperand *input : op.getDpsInputOperands())
      for (auto [dim, positions] : llvm::enumerate(of(input->get())))
        if (auto own = op.getIndexingMapsArray().back().getResultPosition(
                op.getMatchingIndexingMap(input).getResult(dim)))
          for (int64_t position : positions)
            addSeam(seams[*own], position);
  }

  void gather(tensor::ExtractSliceOp op, Seams &seams) {
    for (auto [own, positions, start, length] :
         llvm::zip(seams, of(op.getSource()), op.getStaticOffsets(),
                   op.getStaticSizes()))
      for (int64_t position : positions)
        if (op.hasUnitStride() && ShapedType::isStatic(start) &&
            position > start &&
            (ShapedType::isDynamic(length) || position < start + length))
          addSeam(own, position - start);
  }

  /// A concat of too many parts is never sunk, so its seams cut nothing.
  void gather(tensor::ConcatOp op, Seams &seams) {
    if (op.getInputs().size() > maxSunkParts)
      return;
    std::optional<int64_t> start = 0;
    for (Value part : op.getInputs()) {
      if (!start)
        break;
      if (*start)
        addSeam(seams[op.getDim()], *start);
      for (auto [dim, positions] : llvm::enumerate(of(part)))
        for (int64_t position : positions)
          addSeam(seams[dim], position + (dim == op.getDim() ? *start : 0));
      auto length = getConstantIntValue(getShape(part, sizes)[op.getDim()]);
      start = length ? std::optional(*start + *length) : std::nullopt;
    }
  }

  void markSources(Operation *op) {
    SmallVector<Operation *> pending{op};
    while (!pending.empty()) {
      Operation *next = pending.pop_back_val();
      if (known.contains(next) && splintered.insert(next).second)
        for (Value operand : next->getOperands())
          pending.push_back(operand.getDefiningOp());
    }
  }

  Sizes &sizes;
  DenseMap<Operation *, Seams> known;
};

} // namespace

DenseSet<Operation *> findSplintered(func::FuncOp function, Sizes &sizes) {
  SeamFinder finder(sizes);
  for (Operation *op : kernel::listOps(function))
    finder.visit(op);
  return std::move(finder.splintered);
}

} // namespace pw::fusion
