// Saves instructions in the middle of a chain, where each is repeated for every
// row and column. The rules look only at an expression itself, so that a value
// has the same bits in every chain that computes it.

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/Chains/Passes.h"
#include "passes/Chains/Traits.h"

using namespace mlir;
using namespace pw::chains;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_RELAXCHAINSPASS
#include "passes/Chains/Passes.h.inc"

namespace {

/// How far a rule looks, so that its time is bounded.
constexpr int maxDepth = 4;

/// Whether an exponential takes x, after a shift.
bool isExponent(Value x, int depth = 0) {
  return llvm::any_of(x.getUsers(), [&](Operation *user) {
    if (user->getNumResults() == 1 &&
        getArgument(user->getResult(0), Function::exp))
      return true;
    bool passesOn =
        isa<arith::SubFOp>(user) ||
        (isa<arith::MulFOp>(user) && getNumber(user->getOperand(1)));
    return passesOn && depth < maxDepth &&
           isExponent(user->getResult(0), depth + 1);
  });
}

/// A softmax's gradient leaves out the entries that are -inf. Such an entry
/// comes from a mask. A dot gives one only from an infinite operand, which
/// makes the gradient's own products NaN in any case.
Value rewriteGate(Value x, ImplicitLocOpBuilder &builder, int depth = 0) {
  auto constant = [&](bool value) -> Value {
    return arith::ConstantIntOp::create(builder, value, 1);
  };
  if (std::optional<double> number = getNumber(x))
    return constant(*number != -HUGE_VAL);
  if (x.getDefiningOp<TileDotOp>() || getArgument(x, Function::tanh))
    return constant(true);
  auto select = depth < maxDepth ? x.getDefiningOp<arith::SelectOp>() : nullptr;
  Value a = select ? rewriteGate(select.getTrueValue(), builder, depth + 1)
                   : nullptr,
        b = a ? rewriteGate(select.getFalseValue(), builder, depth + 1)
              : nullptr;
  if (!b)
    return nullptr;
  Value condition = select.getCondition(),
        opposite =
            builder.createOrFold<arith::XOrIOp>(condition, constant(true));
  return builder.createOrFold<arith::OrIOp>(
      builder.createOrFold<arith::AndIOp>(condition, a),
      builder.createOrFold<arith::AndIOp>(opposite, b));
}

bool isNeverNegative(Value x, int depth = 0) {
  if (std::optional<double> number = getNumber(x))
    return !(*number < 0);
  auto holds = [&](Value operand) {
    return depth < maxDepth && isNeverNegative(operand, depth + 1);
  };
  Operation *op = x.getDefiningOp();
  if (isa_and_nonnull<arith::MaximumFOp>(op))
    return llvm::any_of(op->getOperands(), holds);
  return isa_and_nonnull<arith::SelectOp>(op) &&
         llvm::all_of(op->getOperands().drop_front(), holds);
}

class Relaxer {
public:
  explicit Relaxer(ChainOp chain)
      : chain(chain), traits(chain), builder(chain.getLoc(), chain) {}

  void run() {
    rewrite([&](Value value) {
      Value x = getPossible(value);
      return x && isExponent(x) ? rewriteGate(x, builder) : nullptr;
    });
    if (llvm::all_of(chain.getOps<TileDotOp>(),
                     std::mem_fn(&TileDotOp::getRelaxed))) {
      rewrite([&](Value value) { return contract(value); });
      rewrite([&](Value value) { return approximate(value); });
    }
    eraseDeadOps(*chain.getBody());
  }

private:
  /// Nothing is erased meanwhile, so the traits stay valid.
  void rewrite(function_ref<Value(Value)> rule) {
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(*chain.getBody()))) {
      if (op->getNumResults() != 1 || op->use_empty() ||
          !traits.of(op->getResult(0)).isInexact)
        continue;
      builder.setInsertionPoint(op);
      builder.setLoc(op->getLoc());
      if (Value fresh = rule(op->getResult(0)))
        op->getResult(0).replaceAllUsesWith(fresh);
    }
  }

  Value constant(double number) {
    return arith::ConstantOp::create(
        builder, builder.getF32FloatAttr(static_cast<float>(number)));
  }
  Value estimate(StringRef function, Value x) {
    return ApproxOp::create(builder, x.getType(), function, x);
  }
  Value negate(Value x) { return builder.createOrFold<arith::NegFOp>(x); }

  /// e^x as the arguments of an FMA whose result is the exponent of 2.
  std::pair<Value, Value> toBaseTwo(Value x, double sign = 1) {
    auto scaled = x.getDefiningOp<arith::MulFOp>();
    std::optional<double> factor =
        scaled ? getNumber(scaled.getRhs()) : std::nullopt;
    return {factor ? scaled.getLhs() : x,
            constant(sign * factor.value_or(1) * llvm::numbers::log2e)};
  }

  Value exp(Value x, double sign) {
    auto [a, b] = toBaseTwo(x, sign);
    return estimate("ex2", arith::MulFOp::create(builder, a, b));
  }

  Value contract(Value value) {
    Operation *op = value.getDefiningOp();
    if (!value.getType().isF32() || !traits.fillsTile(value))
      return nullptr;
    // exp(x)·(1 / t) is 2^(x·log2(e) - log2(t)).
    if (auto product = dyn_cast<arith::MulFOp>(op)) {
      Value x = getArgument(product.getLhs(), Function::exp);
      auto inverse = product.getRhs().getDefiningOp<arith::DivFOp>();
      if (!x || !inverse || traits.fillsTile(inverse) ||
          getNumber(inverse.getLhs()) != 1.0 ||
          !isNeverNegative(inverse.getRhs()))
        return nullptr;
      auto [a, b] = toBaseTwo(x);
      return estimate(
          "ex2", math::FmaOp::create(
                     builder, a, b, negate(estimate("lg2", inverse.getRhs()))));
    }
    // The maximum was taken of rounded products, and must cancel one exactly.
    if (!isa<arith::AddFOp, arith::SubFOp>(op) ||
        (isa<arith::SubFOp>(op) && !traits.fillsTile(op->getOperand(1))))
      return nullptr;
    for (unsigned side : {0, 1}) {
      auto product = op->getOperand(side).getDefiningOp<arith::MulFOp>();
      if (!product || !traits.fillsTile(product))
        continue;
      std::array<Value, 2> terms{product.getLhs(), op->getOperand(1 - side)};
      if (isa<arith::SubFOp>(op))
        terms[1 - side] = negate(terms[1 - side]);
      return math::FmaOp::create(builder, terms[0], product.getRhs(), terms[1]);
    }
    return nullptr;
  }

  Value approximate(Value value) {
    if (!value.getType().isF32())
      return nullptr;
    if (Value x = getArgument(value, Function::exp))
      return exp(x, 1);
    if (!traits.fillsTile(value))
      return nullptr;
    if (Value x = getArgument(value, Function::tanh))
      return estimate("tanh", x);
    if (Value x = getArgument(value, Function::tanh_slope)) {
      Value tanh = estimate("tanh", x);
      return math::FmaOp::create(builder, negate(tanh), tanh, constant(1));
    }
    auto sigmoid = [&](Value power) {
      return estimate("rcp",
                      arith::AddFOp::create(builder, power, constant(1)));
    };
    if (Value x = getArgument(value, Function::sigmoid))
      return sigmoid(exp(x, -1));
    if (Value x = getArgument(value, Function::sigmoid_slope)) {
      Value power = exp(math::AbsFOp::create(builder, x), -1),
            half = sigmoid(power);
      return arith::MulFOp::create(
          builder, arith::MulFOp::create(builder, power, half), half);
    }
    if (auto quotient = value.getDefiningOp<arith::DivFOp>();
        quotient && !traits.fillsTile(quotient.getRhs()))
      return arith::MulFOp::create(
          builder, quotient.getLhs(),
          arith::DivFOp::create(builder, constant(1), quotient.getRhs()));
    return nullptr;
  }

  ChainOp chain;
  TraitAnalysis traits;
  ImplicitLocOpBuilder builder;
};

struct RelaxChains : impl::RelaxChainsPassBase<RelaxChains> {
  void runOnOperation() override {
    getOperation().walk([](ChainOp chain) { Relaxer(chain).run(); });
  }
};

} // namespace
} // namespace pw
