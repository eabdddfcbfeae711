// Slices, reshapes and strided views. They only change which element is read.
// Transposes and broadcasts are linalg.generic ops, and so are in Generic.cpp.

#include "passes/Fusion/Models/Models.h"

using namespace mlir;
using mlir::tensor::ExtractSliceOp;
using pw::kernel::StridedOp;
using pw::kernel::ViewOp;

namespace pw::fusion {
namespace {

template <typename Model, typename Op>
struct LayoutModel : FusibleOpInterface::ExternalModel<Model, Op> {
  bool isLayout(Operation *) const { return true; }
  bool isRoot(Operation *) const { return false; }
  bool isAdditive(Operation *) const { return true; }
};

struct SliceModel : LayoutModel<SliceModel, ExtractSliceOp> {
  StringRef checkForm(Operation *op) const {
    auto slice = cast<ExtractSliceOp>(op);
    return slice.getType().getRank() == slice.getSourceType().getRank()
               ? ""
               : "a slice must keep every axis";
  }

  Shape getResultShape(Operation *op, unsigned, Sizes &) const {
    return normalize(cast<ExtractSliceOp>(op).getMixedSizes());
  }

  Element getSourceElement(Operation *op, Element element, unsigned rank,
                           Sizes &sizes) const {
    auto slice = cast<ExtractSliceOp>(op);
    for (auto [index, offset, stride] :
         llvm::zip(element.point, normalize(slice.getMixedOffsets()),
                   slice.getMixedStrides()))
      index = locate({index}, {offset, {stride}}, rank, sizes);
    element.tensor = slice.getSource();
    return element;
  }

  /// The dimensions that the slice leaves as they are.
  SmallVector<Cut> listCuts(Operation *op, Sizes &sizes) const {
    auto slice = cast<ExtractSliceOp>(op);
    Shape shape = getShape(slice, sizes),
          source = getShape(slice.getSource(), sizes);
    SmallVector<Cut> cuts;
    for (int64_t dim : llvm::seq(std::ssize(shape)))
      if (source[dim] == shape[dim] &&
          isZeroInteger(slice.getMixedOffsets()[dim]) &&
          isOneInteger(slice.getMixedStrides()[dim]))
        cuts.push_back(cutAlike(op, dim));
    return cuts;
  }

  Value cloneForRange(Operation *op, ImplicitLocOpBuilder &builder,
                      ValueRange operands, const Shape &shape,
                      const IRMapping &scalars) const {
    auto slice = cast<ExtractSliceOp>(op);
    Shape offsets = slice.getMixedOffsets();
    for (Size &offset : offsets)
      if (auto value = dyn_cast<Value>(offset))
        offset = scalars.lookupOrDefault(value);
    return ExtractSliceOp::create(builder, operands[0], offsets, shape,
                                  slice.getMixedStrides());
  }
};

struct StridedModel : LayoutModel<StridedModel, StridedOp> {
  Shape getResultShape(Operation *op, unsigned, Sizes &) const {
    return normalize(getAsOpFoldResult(cast<StridedOp>(op).getSizes()));
  }

  Element getSourceElement(Operation *op, const Element &element, unsigned rank,
                           Sizes &sizes) const {
    Linear layout{sizes.constant(0), normalize(getAsOpFoldResult(
                                         cast<StridedOp>(op).getStrides()))};
    return {
        op->getOperand(0), {locate(element.point, layout, rank, sizes)}, true};
  }

  SmallVector<Cut> listCuts(Operation *, Sizes &) const { return {}; }
};

/// The point in a view's source, if each of its dimensions is a run of the
/// view's.
std::optional<Point> mergeDimensions(const Point &point,
                                     ArrayRef<Size> viewShape,
                                     ArrayRef<Size> sourceShape, unsigned rank,
                                     Sizes &sizes) {
  Point merged(sourceShape.size(), getZeroIndex(rank, sizes));
  size_t outermost =
      llvm::find_if_not(sourceShape, isOneInteger) - sourceShape.begin();
  size_t next = viewShape.size();
  for (size_t dim = sourceShape.size(); dim-- > outermost;) {
    Size rest = sourceShape[dim], stride = sizes.constant(1);
    // The outermost takes all that is left, since the totals are equal.
    while (next && (dim == outermost || !isOneInteger(rest))) {
      --next;
      if (dim != outermost)
        rest = sizes.divideExactly(rest, viewShape[next]);
      if (!rest)
        return std::nullopt;
      addScaled(merged[dim], point[next], stride, sizes);
      stride = sizes.multiply(stride, viewShape[next]);
    }
  }
  return merged;
}

struct ViewModel : LayoutModel<ViewModel, ViewOp> {
  Shape getResultShape(Operation *op, unsigned, Sizes &) const {
    auto view = cast<ViewOp>(op);
    return normalize(getMixedValues(cast<ShapedType>(view.getType()).getShape(),
                                    view.getSizes(), op->getContext()));
  }

  Element getSourceElement(Operation *op, const Element &element, unsigned rank,
                           Sizes &sizes) const {
    Shape shape = getShape(element.tensor, sizes);
    Value source = skipViews(op->getOperand(0));
    if (!isa<BlockArgument>(source))
      if (std::optional<Point> merged = mergeDimensions(
              element.point, shape, getShape(source, sizes), rank, sizes))
        return {source, std::move(*merged)};
    while (auto view = source.getDefiningOp<ViewOp>())
      source = view.getSource();
    Linear layout = getContiguousLayout(shape, sizes);
    return {source, {locate(element.point, layout, rank, sizes)}, true};
  }

  /// Two dimensions share their outer part if as many elements precede them.
  SmallVector<Cut> listCuts(Operation *op, Sizes &sizes) const {
    auto view = cast<ViewOp>(op);
    // The type of a function's argument may not have its sizes.
    if (isa<BlockArgument>(view.getSource()) &&
        isa<func::FuncOp>(view.getSource().getParentBlock()->getParentOp()))
      return {};
    Shape shape = getShape(view, sizes),
          source = getShape(view.getSource(), sizes);
    SmallVector<Cut> cuts;
    for (int64_t from : llvm::seq(std::ssize(source)))
      for (int64_t to : llvm::seq(std::ssize(shape)))
        if (sizes.product(ArrayRef(source).take_front(from)) ==
            sizes.product(ArrayRef(shape).take_front(to)))
          cuts.push_back({{{&view.getSourceMutable(), from}}, to});
    return cuts;
  }

  Value cloneForRange(Operation *op, ImplicitLocOpBuilder &builder,
                      ValueRange operands, const Shape &shape,
                      const IRMapping &) const {
    auto [known, unknown] = decomposeMixedValues(shape);
    return ViewOp::create(
        builder, cast<ShapedType>(op->getResult(0).getType()).clone(known),
        operands[0], unknown);
  }
};

} // namespace

void registerLayoutModels(DialectRegistry &registry) {
  attachModel<tensor::TensorDialect, ExtractSliceOp, SliceModel>(registry);
  attachModel<kernel::KernelDialect, StridedOp, StridedModel>(registry);
  attachModel<kernel::KernelDialect, ViewOp, ViewModel>(registry);
}

} // namespace pw::fusion
