// Outside some range of an axis, a mask is all false or all true. A tensor is
// *settled* if that makes it a known constant outside the range. For example,
// the masked scores are -inf there, and their exponentials are 0.
//
// A sum or a matrix product over the axis gains nothing from terms that are
// settled to 0. So it runs on the range alone, and so do the ops that it needs.
// A tensor that is settled to 0 and is added to a carry updates only that range
// of the carry.

#include "passes/Blocks/SkipMasked.h"

#include "passes/Blocks/MaskedRange.h"
#include "passes/Blocks/Settled.h"
#include "passes/Blocks/Ties.h"

#include "dialects/Elements.h"

using namespace mlir;
using namespace pw::fusion;
using pw::kernel::Combiner;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// The search for the range computes the mask once more. A mask of floats is
/// more often a bias that hides nothing, so it must be cheaper.
constexpr int64_t maxMaskCost = 24, maxFloatMaskCost = 4;
/// A shorter axis has too little to skip.
constexpr int64_t minLength = 64;

class Skipper {
public:
  Skipper(Value mask, int64_t dim, TypedAttr outside, LoopOp loop, Sizes &sizes)
      : mask(mask), dim(dim), outside(outside), loop(loop), sizes(sizes),
        axis(getShape(mask, sizes)[dim], sizes) {}

  /// Returns how many products would shrink.
  int64_t analyze() {
    if (!axis.addProducer(mask, dim))
      return 0;
    settled[mask] = outside;
    int64_t products = 0;
    for (Operation &op : loop.getBody()->without_terminator())
      if (!axis.contains(&op) && visit(&op))
        products += isProduct(op.getResult(0));
    return products;
  }

  void rewrite() {
    range = findRange(mask, dim, outside, loop, sizes);
    auto isPulled = [&](Value tensor, Part part) {
      return part != whole && tensor.getParentBlock() == loop.getBody() &&
             !isTieSource(tensor.getDefiningOp());
    };
    Window window(ops.front(), axis, range, isPulled, sizes);
    for (Operation *op : ops) {
      window.getBuilder().setInsertionPoint(op);
      window.copy(op);
      Value result = op->getResult(0);
      Part part = axis.getPart(result);
      if (part == partial)
        result.replaceAllUsesWith(window.get(result, part));
      else if (isZero(settled.lookup(result)) &&
               isa<FloatType>(getElementTypeOrSelf(result)))
        widen(result, window);
    }
    kernel::addNote(loop, "skips the ends of its rows that a mask removes");
  }

private:
  /// The constant of an operand that is settled as the cut wants it, or that is
  /// the same everywhere.
  Attribute getConstant(OpOperand &use) const {
    Value value = use.get();
    if (Attribute known = settled.lookup(value))
      return axis.getPart(use) == axis.getPart(value) ? known : nullptr;
    auto op = skipLayouts(value).getDefiningOp<linalg::GenericOp>();
    return op && op.getInputs().empty() ? settle(op, {}) : nullptr;
  }

  /// What the result is outside the range; for a partial one, what is left out.
  Attribute findResult(Operation *op) const {
    Value result = op->getResult(0);
    auto inputs = llvm::map_to_vector(
        op->getOpOperands(), [&](OpOperand &use) { return getConstant(use); });
    if (isLayout(result))
      return inputs.front();
    if (isProduct(result))
      return isZero(inputs[0])   ? inputs[0]
             : isZero(inputs[1]) ? inputs[1]
                                 : nullptr;
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic)
      return nullptr;
    if (isPointwise(result))
      return settle(generic, inputs);
    Combiner combiner =
        kernel::matchCombiner(&op->getRegion(0).front().front()).value();
    bool isNeutral =
        combiner == Combiner::add
            ? isZero(inputs[0])
            : inputs[0] == kernel::getIdentity(combiner, getElementTypeOrSelf(
                                                             op->getResult(0)));
    return isNeutral ? inputs[0] : nullptr;
  }

  bool visit(Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (settled.contains(use.get()) && !axis.contains(op))
        axis.addUser(use, axis.getPart(use.get()), loop.getBody());
    Attribute known = axis.contains(op) ? findResult(op) : nullptr;
    if (!known) {
      axis.remove(op);
      return false;
    }
    if (axis.getPart(op->getResult(0)) != partial)
      settled[op->getResult(0)] = known;
    ops.push_back(op);
    return true;
  }

  /// Serves the users that need all of a tensor that is 0 outside the range.
  void widen(Value tensor, Window &window) {
    Part part = axis.getPart(tensor);
    Value zeros;
    auto addTo = [&](Value base) -> Value {
      int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
      SmallVector<Value> starts(rank, sizes.value(sizes.constant(0)));
      starts[part] =
          sizes.value(sizes.multiply(range.start, axis.getScale(tensor, part)));
      return kernel::ScatteredOp::create(
          window.getBuilder(), base.getType(), Combiner::add,
          window.get(tensor, part), base, ValueRange(), starts,
          llvm::to_vector(llvm::seq(rank)));
    };
    if (isHalf(tensor.getType()))
      return;
    for (OpOperand &use : llvm::make_early_inc_range(tensor.getUses())) {
      Operation *user = use.getOwner();
      if (axis.contains(user) && axis.getPart(use) == part)
        continue;
      if (Value total = findTotal(user)) {
        user->getResult(0).replaceAllUsesWith(addTo(total));
        continue;
      }
      if (!zeros)
        zeros = addTo(window.splat(
            getShape(tensor, sizes),
            window.getBuilder().getZeroAttr(getElementTypeOrSelf(tensor))));
      use.set(zeros);
    }
  }

  /// The carry to which the op adds its other operand, if it does.
  Value findTotal(Operation *op) const {
    auto sum = dyn_cast<linalg::GenericOp>(op);
    return sum && sum.getNumDpsInputs() == 2 &&
                   llvm::hasNItems(*sum.getBody(), 2) &&
                   isa<arith::AddFOp>(sum.getBody()->front()) &&
                   llvm::all_of(
                       sum.getIndexingMapsArray(),
                       [](AffineMap map) { return map.isIdentity(); }) &&
                   llvm::is_contained(LoopOp(loop).getCurrent(),
                                      sum.getInputs()[0])
               ? sum.getInputs()[0]
               : nullptr;
  }

  Value mask;
  int64_t dim;
  TypedAttr outside;
  LoopOp loop;
  Sizes &sizes;
  Axis axis;
  Window::Range range;
  DenseMap<Value, Attribute> settled;
  /// The ops that run on the range, in their order.
  SmallVector<Operation *> ops;
};

/// The values that may switch off what a tensor meets.
SmallVector<TypedAttr> listOffValues(Value tensor, LoopOp loop) {
  Builder builder(tensor.getContext());
  Type element = getElementTypeOrSelf(tensor);
  if (element.isInteger(1) && isKnownAhead(tensor, loop, maxMaskCost))
    return {builder.getBoolAttr(false), builder.getBoolAttr(true)};
  if (element.isFloat() && isKnownAhead(tensor, loop, maxFloatMaskCost))
    return {builder.getFloatAttr(element, -HUGE_VAL)};
  return {};
}

} // namespace

void skipMasked(LoopOp loop, Sizes &sizes) {
  std::optional<Skipper> best;
  int64_t most = 0;
  // Of two masks that do as much, the later may be both of them together.
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator())) {
    Value mask = op.getResult(0);
    if (!isa<TensorType>(mask.getType()) || isDestination(mask))
      continue;
    Shape shape = getShape(mask, sizes);
    for (TypedAttr outside : listOffValues(mask, loop)) {
      for (int64_t dim : llvm::reverse(llvm::seq(std::ssize(shape)))) {
        if (getConstantIntValue(shape[dim]).value_or(minLength) < minLength)
          continue;
        Skipper skipper(mask, dim, outside, loop, sizes);
        if (int64_t products = skipper.analyze(); products > most) {
          most = products;
          best.emplace(std::move(skipper));
        }
      }
    }
  }
  if (!best)
    return;
  best->rewrite();
  kernel::eraseDeadOps(*loop.getBody());
}

} // namespace pw::blocks
