// A reshape between two computed tensors would end a kernel, because the ops on
// its two sides have different loops. This pass splits the loops on both sides
// into common factors: a loop of 32 beside loops of 4 and 8 becomes two loops.
// Reshapes are then left only on arguments and results, where they are free.

#include "passes/Fusion/Fusible.h"
#include "passes/Fusion/Passes.h"

#include "dialects/kernel/Target.h"
#include "mlir/IR/TypeUtilities.h"

#include <deque>

using namespace mlir;
using namespace pw::fusion;

namespace pw {

#define GEN_PASS_DEF_SPLITAXESPASS
#include "passes/Fusion/Passes.h.inc"

namespace {

/// Each loop is a level of nesting and a stride in every access. This leaves
/// room to split half of the axes at the greatest rank.
constexpr size_t maxLoops = 12;

/// For each dimension of a shape, the sizes that it splits into.
using Splits = SmallVector<Shape>;

bool splitsAny(const Splits &splits) {
  return llvm::any_of(splits,
                      [](const Shape &parts) { return parts.size() > 1; });
}

/// Splits two shapes of equal volume into the same list of sizes, if they can
/// be.
std::optional<std::array<Splits, 2>> refine(std::array<Shape, 2> shapes,
                                            Sizes &sizes) {
  std::array<Splits, 2> splits{Splits(shapes[0].size()),
                               Splits(shapes[1].size())};
  while (true) {
    for (Shape &shape : shapes)
      while (!shape.empty() && isOneInteger(shape.back()))
        shape.pop_back();
    if (shapes[0].empty() || shapes[1].empty())
      break;
    Size factor = shapes[0].back();
    if (!sizes.divideExactly(shapes[1].back(), factor))
      factor = shapes[1].back();
    for (auto [shape, split] : llvm::zip(shapes, splits)) {
      Shape &parts = split[shape.size() - 1];
      parts.insert(parts.begin(), factor);
      shape.back() = sizes.divideExactly(shape.back(), factor);
      if (!shape.back())
        return std::nullopt;
    }
  }
  if (!shapes[0].empty() || !shapes[1].empty())
    return std::nullopt;
  return splits;
}

class AxisSplitter {
public:
  explicit AxisSplitter(func::FuncOp function)
      : sizes(function),
        callsLibrary(kernel::Target::of(function).runtimeLevel ==
                     kernel::Level::device) {
    llvm::append_range(pending, kernel::listOps<kernel::ViewOp>(function));
  }

  void run() {
    while (!pending.empty() || !splitInputs.empty()) {
      for (; !pending.empty(); pending.pop_front())
        visit(pending.front());
      for (const auto &[input, splits] : std::exchange(splitInputs, {}))
        splitUsers(input, splits);
    }
  }

private:
  static bool isLive(Operation *op) { return !op->use_empty(); }

  /// A lookup, or a library's product, reads a broadcast or a transpose from
  /// the memory of its source. With its axes split, it would be stored itself.
  bool isReadInPlace(Operation *op) const {
    return isLayout(op->getResult(0)) &&
           llvm::all_of(op->getUsers(), [&](Operation *user) {
             return isa<tensor::ExtractOp>(user) ||
                    (callsLibrary && isa<linalg::ContractionOpInterface>(user));
           });
  }

  void visit(kernel::ViewOp view) {
    Value origin = skipViews(view);
    if (origin == view || !isLive(view))
      return;
    auto splits =
        refine({getShape(origin, sizes), getShape(view, sizes)}, sizes);
    if (!splits)
      return;
    auto &[ofSource, ofView] = *splits;
    auto producer = origin.getDefiningOp<linalg::GenericOp>();
    // An op that reads nothing but scalars serves any finer shape as it is.
    auto isScalar = [](Value v) {
      return cast<ShapedType>(v.getType()).getRank() == 0;
    };
    if (producer && splitsAny(ofSource) &&
        !llvm::all_of(producer.getInputs(), isScalar))
      split(producer, producer.getIndexingMapsArray().back(), ofSource);
    if (producer)
      splitUsers(view, ofView);
  }

  void splitUsers(Value tensor, const Splits &splits) {
    if (!splitsAny(splits))
      return;
    for (OpOperand *use :
         llvm::to_vector(llvm::make_pointer_range(tensor.getUses())))
      if (auto user = dyn_cast<linalg::GenericOp>(use->getOwner());
          user && isLive(user))
        split(user, user.getMatchingIndexingMap(use), splits);
  }

  Value reshape(OpBuilder &builder, Value tensor, const Shape &shape) {
    Value source = skipViews(tensor);
    if (getShape(source, sizes) == shape)
      return source;
    auto [known, values] = decomposeMixedValues(shape);
    auto type = RankedTensorType::get(known, getElementTypeOrSelf(tensor));
    pending.push_back(
        kernel::ViewOp::create(builder, tensor.getLoc(), type, source, values));
    return pending.back();
  }

  /// Splits the loops of `op` that `map` gives to the dimensions of `splits`.
  void split(linalg::GenericOp op, AffineMap map, const Splits &splits) {
    if (isReadInPlace(op))
      return;
    Splits loops;
    for (Size size : getLoopShape(op, sizes))
      loops.push_back({size});
    for (auto [index, parts] : llvm::zip(map.getResults(), splits))
      if (auto dim = dyn_cast<AffineDimExpr>(index); dim && parts.size() > 1)
        loops[dim.getPosition()] = parts;
    SmallVector<unsigned> firstLoop;
    SmallVector<utils::IteratorType> iterators;
    for (auto [parts, iterator] :
         llvm::zip(loops, op.getIteratorTypesArray())) {
      firstLoop.push_back(iterators.size());
      iterators.append(parts.size(), iterator);
    }
    if (iterators.size() > maxLoops || !splitsAny(loops))
      return;

    OpBuilder builder(op);
    SmallVector<AffineMap> maps;
    SmallVector<Shape> shapes;
    for (AffineMap old : op.getIndexingMapsArray()) {
      SmallVector<AffineExpr> indices;
      Shape &shape = shapes.emplace_back();
      for (auto dim : llvm::make_filter_range(old.getResults(),
                                              llvm::IsaPred<AffineDimExpr>)) {
        unsigned loop = cast<AffineDimExpr>(dim).getPosition();
        shape.append(loops[loop]);
        for (unsigned part = 0; part < loops[loop].size(); ++part)
          indices.push_back(builder.getAffineDimExpr(firstLoop[loop] + part));
      }
      maps.push_back(
          AffineMap::get(iterators.size(), 0, indices, op.getContext()));
    }
    SmallVector<Value> inputs;
    for (auto [input, shape, old] :
         llvm::zip(op.getInputs(), shapes, op.getIndexingMapsArray())) {
      inputs.push_back(reshape(builder, input, shape));
      Splits &own = splitInputs.emplace_back(input, Splits()).second;
      for (AffineExpr index : old.getResults())
        own.push_back(isa<AffineDimExpr>(index)
                          ? loops[cast<AffineDimExpr>(index).getPosition()]
                          : Shape());
    }
    Value result = rebuildGeneric(
        op, inputs, maps, iterators, shapes.back(),
        [&](OpBuilder &nested, unsigned loop) {
          return linearize(nested, op.getLoc(), firstLoop[loop], loops[loop]);
        });
    replace(op.getResult(0),
            reshape(builder, result, getShape(op.getResult(0), sizes)));
  }

  void replace(Value old, Value replacement) {
    for (Operation *user : old.getUsers())
      if (auto view = dyn_cast<kernel::ViewOp>(user))
        pending.push_back(view);
    old.replaceAllUsesWith(replacement);
  }

  Value linearize(OpBuilder &builder, Location loc, unsigned first,
                  const Shape &parts) {
    Value index = linalg::IndexOp::create(builder, loc, first);
    for (Size size : llvm::drop_begin(parts))
      index = arith::AddIOp::create(
          builder, loc,
          arith::MulIOp::create(builder, loc, index, sizes.value(size)),
          linalg::IndexOp::create(builder, loc, ++first));
    return index;
  }

  Sizes sizes;
  bool callsLibrary;
  std::deque<kernel::ViewOp> pending;
  /// Other ops that read these are split alike, so that they can share a
  /// kernel.
  SmallVector<std::pair<Value, Splits>> splitInputs;
};

struct SplitAxes : impl::SplitAxesPassBase<SplitAxes> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    if (failed(checkFusable(function)))
      return signalPassFailure();
    AxisSplitter(function).run();
    kernel::eraseDeadOps(function.front());
  }
};

} // namespace
} // namespace pw
