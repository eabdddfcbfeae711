// pw.contract as a batch of matrix products, or as a reduction.

#include "passes/PwToLinalg/TensorBuilder.h"

#include "dialects/Elements.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "passes/Target/ProductTypes.h"

using namespace mlir;

namespace pw::conversion {
namespace {

/// A product with fewer rows, columns or terms than this is bound by memory, so
/// it is better off as a reduction that fuses with its neighbours.
constexpr int64_t minMatrixSide = 4;

Shape pick(const Tensor &x, StringRef term, StringRef letters) {
  return llvm::map_to_vector(Subscripts::locate(letters, term),
                             [&](int64_t axis) { return x.shape[axis]; });
}

/// The order of the loops of a reduction. It follows the operands, so that the
/// products of a gradient run over the same loops as their forward, but leaves
/// the result's axes in their own order.
std::string orderLoops(const Subscripts &terms) {
  std::string loops =
      terms.getRows().empty() ? terms.b : terms.a + terms.getColumns();
  auto next = terms.result.begin();
  for (char &letter : loops)
    if (llvm::is_contained(terms.result, letter))
      letter = *next++;
  return loops;
}

/// The halves that `x` holds as f32; null if it is anything else.
Value findHalves(const Tensor &x) {
  auto op = x.splat ? nullptr : x.value.getDefiningOp<linalg::GenericOp>();
  if (!op || op.getNumDpsInputs() != 1 || !x.getElementType().isF32() ||
      !op.getIndexingMapsArray().front().isIdentity())
    return nullptr;
  auto widened = op.getBody()
                     ->getTerminator()
                     ->getOperand(0)
                     .getDefiningOp<arith::ExtFOp>();
  return widened && widened.getIn() == op.getBody()->getArgument(0)
             ? op.getInputs().front()
             : nullptr;
}

} // namespace

Tensor TensorBuilder::contract(Tensor a, Tensor b, Subscripts terms) {
  Size rows = sizes.product(pick(a, terms.a, terms.getRows()));
  Size columns = sizes.product(pick(b, terms.b, terms.getColumns()));
  Size length = sizes.product(pick(a, terms.a, terms.getSummed()));
  auto isThin = [](Size size) {
    return knownSize(size).value_or(minMatrixSide) < minMatrixSide;
  };
  if (!a.getElementType().isFloat() ||
      llvm::any_of(ArrayRef{rows, columns, length}, isThin))
    return multiplyAndSum(widen(a), widen(b), terms);
  Operation *place = builder.getBlock()->getParentOp();
  // Tensor cores multiply halves exactly, so they need not be widened.
  if (Value left = findHalves(a), right = findHalves(b);
      left && right &&
      getElementTypeOrSelf(left) == getElementTypeOrSelf(right) &&
      kernel::Target::of(place).tensorLanes) {
    a.value = left;
    b.value = right;
  }
  if (!multipliesAsItIs(a.getElementType(), place)) {
    a = widen(a);
    b = widen(b);
  }
  // The columns should be contiguous in the result.
  if (!llvm::is_contained(terms.b, terms.result.back())) {
    std::swap(a, b);
    std::swap(terms.a, terms.b);
  }
  return multiplyMatrices(a, b, terms);
}

Tensor TensorBuilder::multiplyAndSum(const Tensor &a, const Tensor &b,
                                     const Subscripts &terms) {
  std::string loops = orderLoops(terms);
  Shape shape;
  for (char letter : loops)
    shape.push_back(llvm::is_contained(terms.a, letter)
                        ? a.shape[terms.a.find(letter)]
                        : b.shape[terms.b.find(letter)]);
  auto getMap = [&](StringRef term) {
    SmallVector<AffineExpr> indices;
    for (int64_t loop : Subscripts::locate(term, loops))
      indices.push_back(builder.getAffineDimExpr(loop));
    return AffineMap::get(loops.size(), 0, indices, builder.getContext());
  };
  SmallVector<Value> factors{materialize(a), materialize(b)};
  Tensor products = generic(
      factors, {getMap(terms.a), getMap(terms.b)}, shape, a.getElementType(),
      [](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        if (x[0].getType().isFloat())
          return arith::MulFOp::create(at, x[0], x[1]);
        return arith::MulIOp::create(at, x[0], x[1]);
      });
  return reduce(products, Subscripts::locate(terms.getSummed(), loops),
                kernel::Combiner::add);
}

/// `x` with one axis for each of `groups`. That costs a copy only if the axes
/// of some group do not stand side by side.
Tensor TensorBuilder::mergeAxes(Tensor x, std::string term,
                                ArrayRef<std::string> groups) {
  if (llvm::any_of(groups, [&](StringRef group) {
        return !StringRef(term).contains(group);
      })) {
    std::string sorted = llvm::join(groups, "");
    x = transpose(x, Subscripts::locate(sorted, term));
    term = sorted;
  }
  std::string leaders;
  for (const std::string &group : groups)
    leaders += group.front();
  std::string present = Subscripts::common(term, leaders);
  Shape shape;
  for (int64_t group : Subscripts::locate(present, leaders))
    shape.push_back(sizes.product(pick(x, term, groups[group])));
  return transpose(view(x, shape), Subscripts::locate(leaders, present));
}

Tensor TensorBuilder::multiplyMatrices(const Tensor &a, const Tensor &b,
                                       const Subscripts &terms) {
  std::string batch = terms.getBatch(), rows = terms.getRows(),
              columns = terms.getColumns(), summed = terms.getSummed();
  auto toMatrices = [&](const Tensor &x, const std::string &term,
                        const std::string &down, const std::string &across) {
    std::array groups{batch, down, across};
    return mergeAxes(x, term, ArrayRef(groups).drop_front(batch.empty()));
  };
  Tensor left = toMatrices(a, terms.a, rows, summed);
  Tensor right = toMatrices(b, terms.b, summed, columns);
  Shape merged = left.shape;
  merged.back() = right.shape.back();
  SmallVector<Value> inputs{materialize(left), materialize(right)};
  Value init =
      filled(merged, builder.getZeroAttr(getComputeType(a.getElementType())));
  Operation *op =
      batch.empty()
          ? linalg::MatmulOp::create(builder, inputs, init).getOperation()
          : linalg::BatchMatmulOp::create(builder, inputs, init);

  Shape shape = pick(a, terms.a, batch + rows);
  shape.append(pick(b, terms.b, columns));
  return transpose(view({op->getResult(0), merged}, shape),
                   Subscripts::locate(terms.result, batch + rows + columns));
}

} // namespace pw::conversion
