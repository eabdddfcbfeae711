#include "passes/Chains/RowSums.h"

#include "dialects/Elements.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Chains/Online.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using conversion::Tensor;

/// A dot that is all that the sum's terms have beyond the product's.
struct Match {
  TileDotOp dot;
  double scale;
};

std::optional<Match> findExtraDot(Value sumTerm, Value productTerm,
                                  Scalars &scalars) {
  Product own = scalars.factorize(sumTerm),
          other = scalars.factorize(productTerm);
  // Such a gate clears only what is 0, or else NaN inside the product too.
  llvm::erase_if(own.gates, [&](Value gate) {
    Value x = getPossible(gate);
    return x && !llvm::is_contained(other.gates, gate) &&
           llvm::any_of(other.factors, [&](Value factor) {
             return isExponentialOf(factor, x, scalars);
           });
  });
  if (!std::ranges::is_permutation(own.gates, other.gates) ||
      !std::ranges::is_permutation(own.divisors, other.divisors))
    return std::nullopt;
  for (Value factor : own.factors) {
    SmallVector<Value> all(other.factors);
    all.push_back(factor);
    if (auto dot = factor.getDefiningOp<TileDotOp>();
        dot && std::ranges::is_permutation(own.factors, all))
      return Match{dot, own.scale / other.scale};
  }
  return std::nullopt;
}

/// The form in which a product's result is stored: as a half, if that is all
/// that the program uses.
Placed findStoredForm(const Sink &product, Sizes &sizes) {
  Placed result{product.getTensor(), product.result};
  for (const Placed &next : followOnlyUses(result, product.extents, sizes))
    if (auto op = next.tensor.getDefiningOp<linalg::GenericOp>();
        fusion::isPointwise(next.tensor))
      return llvm::hasNItems(*op.getBody(), 2) &&
                     isa<arith::TruncFOp>(op.getBody()->front())
                 ? next
                 : result;
  return result;
}

/// The tensor with one dimension for each of `axes`.
Tensor spread(const Placed &x, ArrayRef<int64_t> axes, const Shape &extents,
              TailBuilder &tensors) {
  SmallVector<int64_t> own = flatten(x.placement);
  Tensor fine = tensors.view(
      tensors.wrap(x.tensor),
      llvm::map_to_vector(own, [&](int64_t axis) { return extents[axis]; }));
  return tensors.widen(tensors.transpose(
      fine, llvm::map_to_vector(axes, [&](int64_t axis) -> int64_t {
        return llvm::find(own, axis) - own.begin();
      })));
}

/// Null unless the sum is a row's inner product with the product's result.
Value shorten(const Sink &sum, const Sink &product, const Middle &middle,
              TailBuilder &tensors, Sizes &sizes) {
  BodyBuilder body(sum.extents, middle, tensors, sizes);
  Value sumTerm = body.getTerm(sum), productTerm = body.getTerm(product);
  std::optional<Match> match =
      sumTerm && productTerm ? findExtraDot(sumTerm, productTerm, body.scalars)
                             : std::nullopt;
  if (!match || std::cmp_not_equal(match->dot.getWidth(), product.getWidth()))
    return nullptr;
  bool isRowLeft = body.scalars.traits.variesAlong(match->dot.getLhs().front(),
                                                   body.chain.getAxes().row);
  if (!llvm::equal(isRowLeft ? match->dot.getRhs() : match->dot.getLhs(),
                   body.getFibers({product.other->get(), product.otherPoint},
                                  product.getWidth(), Encoding(product.op))))
    return nullptr;
  const Element &ofRow = body.factors.at(match->dot)[!isRowLeft];
  Placed row{ofRow.tensor, product.result};
  if (toPoint(row.placement, product.extents, sizes) != ofRow.point)
    std::swap(row.placement.back(), row.placement.end()[-2]);
  if (toPoint(row.placement, product.extents, sizes) != ofRow.point)
    return nullptr;

  tensors.builder.setLoc(sum.op->getLoc());
  SmallVector<int64_t> axes = flatten(sum.result);
  axes.push_back(body.chain.getAxes().narrow);
  Tensor a = spread(row, axes, product.extents, tensors),
         b = spread(middle.isRelaxed
                        ? findStoredForm(product, sizes)
                        : Placed{product.getTensor(), product.result},
                    axes, product.extents, tensors);
  Tensor terms = tensors.map(
      {a, b}, a.shape, a.getElementType(),
      [&](ImplicitLocOpBuilder &at, ValueRange x) {
        return at.createOrFold<arith::MulFOp>(
            arith::MulFOp::create(at, x[0], x[1]),
            arith::ConstantOp::create(
                at, at.getF32FloatAttr(static_cast<float>(match->scale))));
      });
  return tensors
      .view(tensors.reduce(terms, std::ssize(axes) - 1, Combiner::add),
            fusion::getShape(sum.getTensor(), sizes))
      .value;
}

} // namespace

void shortenRowSums(Middle &middle, TailBuilder &tensors, Sizes &sizes) {
  for (auto [number, sum] : llvm::enumerate(middle.sinks)) {
    if (sum.kind != Sink::Kind::reduction || sum.combiner != Combiner::add ||
        !sum.summed.empty())
      continue;
    for (const Sink &product : ArrayRef(middle.sinks).take_front(number))
      if (product.kind == Sink::Kind::product && product.summed.empty() &&
          product.getSpace() == sum.getSpace() && !sum.op->use_empty())
        if (Value shorter = shorten(sum, product, middle, tensors, sizes))
          sum.getTensor().replaceAllUsesWith(shorter);
  }
  llvm::erase_if(middle.sinks,
                 [](const Sink &sink) { return sink.op->use_empty(); });
}

} // namespace pw::chains
