// The general product's shape, derivative and batching rules, and the named
// products as cases of it.

#include "dialects/pw/Ops.h"
#include "dialects/pw/ShapeChecks.h"
#include "dialects/pw/Subscripts.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace pw {
namespace {

constexpr StringLiteral matrixTimesMatrix = "mk,kn->mn",
                        matrixTimesVector = "mk,k->m", outerProduct = "m,n->mn",
                        batchOfProducts = "bmk,bkn->bmn",
                        sumOfProducts = "bmk,bkn->mn";

/// Why the text does not describe a product; empty if it does.
std::string findFault(StringRef text) {
  Subscripts terms = Subscripts::split(text);
  std::string all = terms.a + terms.b + terms.result;
  if (terms.str() != text || !llvm::all_of(all, llvm::isAlpha))
    return "they must be letters in the form \"mk,kn->mn\"";
  for (char letter : all) {
    for (StringRef term : {terms.a, terms.b, terms.result})
      if (term.count(letter) > 1)
        return std::string(1, letter) + " stands twice in one term";
    if (llvm::count(all, letter) == 1)
      return std::string(1, letter) + " stands in only one term";
  }
  return {};
}

Shape productShape(ShapeSolver &solver, Value lhs, Value rhs, StringRef text) {
  Subscripts terms = Subscripts::split(text);
  Shape a = solver.shapeOf(lhs), b = solver.shapeOf(rhs), shape;
  if (a.size() != terms.a.size() || b.size() != terms.b.size())
    return solver.fail(Clash{"cannot multiply {0} by {1}: the ranks must be " +
                                 std::to_string(terms.a.size()) + " and " +
                                 std::to_string(terms.b.size()),
                             {a, b}});
  llvm::SmallDenseMap<char, Size> sizes;
  for (auto [letter, size] : llvm::zip(terms.a, a))
    sizes[letter] = size;
  for (auto [letter, size] : llvm::zip(terms.b, b)) {
    auto [entry, isNew] = sizes.try_emplace(letter, size);
    std::string kind =
        llvm::is_contained(terms.result, letter) ? "batch" : "inner";
    if (!isNew)
      entry->second = solver.equal(entry->second, size, [&] {
        return Clash{"cannot multiply {0} by {1}: the " + kind +
                         " sizes {2} and {3} differ",
                     {a, b, {entry->second}, {size}}};
      });
  }
  for (char letter : terms.result)
    shape.push_back(sizes[letter]);
  return shape;
}

template <typename Op>
Shape addProductShape(Op op, ShapeSolver &solver, StringRef text) {
  Shape shape = productShape(solver, op.getA(), op.getB(), text);
  for (Value term : {op.getT(), op.getBeta(), op.getAlpha()})
    stretchTo(solver, solver.shapeOf(term), shape,
              "cannot stretch {0} to the product's {1}");
  return shape;
}

template <typename Op>
Expr product(Op op, OpBuilder &builder, StringRef text) {
  Expr a(builder, op.getLoc(), op.getA());
  return contract(a, a.with(op.getB()), Subscripts::split(text));
}

/// beta·t + alpha·product(a, b). Halves round once, at the end.
template <typename Op>
Expr addProduct(Op op, OpBuilder &builder, StringRef text) {
  auto wide = [&](Value x) { return Expr(builder, op.getLoc(), x).widen(); };
  Expr a = wide(op.getA());
  Expr product = contract(a, wide(op.getB()), Subscripts::split(text));
  // expand checks that a term does not stretch the product.
  auto fitted = [&](Value x) {
    Expr term = wide(x);
    return term.getRank() ? term.apply<ExpandOp>(product) : term;
  };
  Expr scaled = fitted(op.getBeta()) * fitted(op.getT());
  return scaled.apply<AxpyOp>(product, fitted(op.getAlpha()))
      .cast(op.getType().getElementType());
}

} // namespace

Subscripts Subscripts::split(StringRef text) {
  auto [operands, result] = text.split("->");
  auto [a, b] = operands.split(',');
  return {a.str(), b.str(), result.str()};
}

std::string Subscripts::common(StringRef term, StringRef other) {
  return without(term, without(term, other));
}

std::string Subscripts::without(StringRef term, StringRef other) {
  std::string rest = term.str();
  std::erase_if(rest, [&](char letter) { return other.contains(letter); });
  return rest;
}

SmallVector<int64_t> Subscripts::locate(StringRef letters, StringRef term) {
  return llvm::map_to_vector(letters, [&](char letter) {
    return static_cast<int64_t>(term.find(letter));
  });
}

Expr arrange(Expr x, StringRef from, StringRef to) {
  std::string order = Subscripts::common(to, from);
  if (order != from)
    x = x.transpose(Subscripts::locate(order, from));
  return x.insertAxes(Subscripts::locate(Subscripts::without(to, from), to));
}

Expr contract(Expr a, Expr b, const Subscripts &subscripts) {
  if (!subscripts.getSummed().empty())
    return a.build(
        ContractOp::getOperationName(), {a, b},
        {{"subscripts", a.getBuilder().getStringAttr(subscripts.str())}});
  // Leading axes of size 1 need not be written.
  auto spread = [&](Expr x, StringRef term) {
    return arrange(x, term,
                   StringRef(subscripts.result).drop_until([&](char c) {
                     return term.contains(c);
                   }));
  };
  a = spread(a, subscripts.a);
  return a * spread(b, subscripts.b);
}

//===----------------------------------------------------------------------===//
// The general product
//===----------------------------------------------------------------------===//

Shape ContractOp::inferShape(ShapeSolver &solver) {
  if (std::string fault = findFault(getSubscripts()); !fault.empty())
    return solver.fail("has subscripts \"" + getSubscripts() + "\", but " +
                       fault);
  return productShape(solver, getA(), getB(), getSubscripts());
}

Expr ContractOp::pullBack(const Partial &p) {
  auto [a, b, result] = Subscripts::split(getSubscripts());
  return p.operand == 0 ? contract(p.seed, p.inputs[1], {result, b, a})
                        : contract(p.inputs[0], p.seed, {a, result, b});
}

Expr ContractOp::pushForward(OpBuilder &builder, ValueRange tangents) {
  Subscripts terms = Subscripts::split(getSubscripts());
  Expr a(builder, getLoc(), getA()), b = a.with(getB());
  Expr left = tangents[0] ? contract(a.with(tangents[0]), b, terms) : Expr();
  Expr right = tangents[1] ? contract(a, a.with(tangents[1]), terms) : Expr();
  if (left && right)
    return left + right;
  return left ? left : right;
}

Expr ContractOp::reachBack(const Partial &p) {
  auto [a, b, result] = Subscripts::split(getSubscripts());
  const std::string &own = p.operand == 0 ? a : b;
  Expr weights = p.seed.sum(
      Subscripts::locate(Subscripts::without(result, own), result), false);
  return arrange(weights, Subscripts::common(result, own), own);
}

Expr ContractOp::reachForward(OpBuilder &, ValueRange) { return {}; }

Expr ContractOp::batch(const Batch &b) {
  Subscripts terms = Subscripts::split(getSubscripts());
  // Two terms of rank 8 leave letters to spare.
  char letter =
      Subscripts::without("zyxwvutsrqponmlkjihgfedcba", terms.a + terms.b)
          .front();
  terms.result.insert(0, 1, letter);
  terms.a.insert(0, b.isMapped[0], letter);
  terms.b.insert(0, b.isMapped[1], letter);
  return b.rebuild(
      {b.inputs[0], b.inputs[1]},
      {{"subscripts", StringAttr::get(getContext(), terms.str())}});
}

//===----------------------------------------------------------------------===//
// The named products
//===----------------------------------------------------------------------===//

#define PW_PRODUCT(Op, subscripts)                                             \
  Shape Op::inferShape(ShapeSolver &solver) {                                  \
    return productShape(solver, getA(), getB(), subscripts);                   \
  }                                                                            \
  Expr Op::decompose(OpBuilder &builder) {                                     \
    return product(*this, builder, subscripts);                                \
  }
PW_PRODUCT(MmOp, matrixTimesMatrix)
PW_PRODUCT(MvOp, matrixTimesVector)
PW_PRODUCT(BmmOp, batchOfProducts)
PW_PRODUCT(GerOp, outerProduct)
#undef PW_PRODUCT

#define PW_ADD_PRODUCT(Op, subscripts)                                         \
  Shape Op::inferShape(ShapeSolver &solver) {                                  \
    return addProductShape(*this, solver, subscripts);                         \
  }                                                                            \
  Expr Op::decompose(OpBuilder &builder) {                                     \
    return addProduct(*this, builder, subscripts);                             \
  }
PW_ADD_PRODUCT(AddmmOp, matrixTimesMatrix)
PW_ADD_PRODUCT(AddmvOp, matrixTimesVector)
PW_ADD_PRODUCT(AddrOp, outerProduct)
PW_ADD_PRODUCT(AddbmmOp, sumOfProducts)
PW_ADD_PRODUCT(BaddbmmOp, batchOfProducts)
#undef PW_ADD_PRODUCT

} // namespace pw
