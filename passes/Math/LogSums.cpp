// logaddexp, and the products with a logarithm.

#include "passes/Math/Special.h"

using namespace mlir;

namespace pw::math {
namespace {

/// The greater and the lesser; a NaN ends up in one of them.
std::pair<Num, Num> sort(Num first, Num second) {
  auto [a, b] = first.builder->inFirstOrder(first, second);
  return {atLeast(a, b), select(a < b, a, b)};
}

/// exp(-|a - b|), without rounding the difference. Equal infinities have none.
Num ratioOfExponentials(Num a, Num b) {
  auto [greater, lesser] = sort(a, b);
  Pair gap = exactSum(lesser, -greater);
  Num high = select(equal(greater, lesser), 0, gap.high);
  auto [n, rest] = reduceExponent(aboveUnderflow(high));
  return scaleDown(expOfRest(rest + select(abs(gap.low) < 1, gap.low, 0)), n);
}

/// exp(x) = power + excess, where the first is a power of two, to 100 bits.
std::pair<Num, Pair> preciseExp(Num x) {
  constexpr double ln2Lowest = 0x1.f97b57a079a19p-103;
  x = aboveUnderflow(x);
  Num n = nearestMultipleOfLn2(x);
  Pair rest = exactProduct(n, -ln2Low(x)) + mad(n, -ln2High(x), x);
  rest.low = mad(n, -ln2Lowest, rest.low);

  // Taylor's series times 13!, which makes the coefficients that need pairs
  // whole.
  constexpr int lastPair = 13, last = 22;
  Num series = x.constant(1);
  for (int k = last; k > lastPair; --k)
    series = mad(series * (1.0 / k), rest.high, 1);
  Pair sum{series, x.constant(0)};
  double coefficient = 1;
  for (int k = lastPair; k > 1; --k) {
    Pair product = sum * rest;
    sum = orderedSum(x.constant(coefficient *= k), product.high);
    sum.low = sum.low + product.low;
  }
  Pair excess = sum * inverse(x.constant(coefficient)) * rest;
  Num power = scale(x.constant(1), n);
  return {power, {excess.high * power, excess.low * power}};
}

/// log1p(expm1(greater) + exp(lesser)), with twice the digits.
Builder::Nums logOfSumNearOne(ArrayRef<Num> inputs) {
  if (inputs.front().isSingle())
    return computeWide(inputs, [](ArrayRef<Num> wide) {
      return log1p(expm1(wide[0]) + exp(wide[1]));
    });
  auto [firstPower, firstExcess] = preciseExp(inputs[0]);
  auto [secondPower, secondExcess] = preciseExp(inputs[1]);
  return {log1p(rounded(exactSum(firstPower - 1, secondPower) + firstExcess +
                        secondExcess))};
}

Num timesLog(Num x, Num y, Num log) {
  return select(equal(x, 0) & !isNaN(y), 0, x * log);
}

} // namespace

Num logaddexp(Num a, Num b) {
  auto [greater, lesser] = sort(a, b);
  Num gain = log1pOfFraction(ratioOfExponentials(a, b)), sum = greater + gain;
  // Probabilities that add up to nearly 1 cancel.
  return a.builder
      ->rarely(abs(sum) < gain, "logaddexp", {greater, lesser}, sum,
               logOfSumNearOne)
      .front();
}

Num logaddexpSlope(Num a, Num b) {
  Num ratio = ratioOfExponentials(a, b), share = quickInverse(1 + ratio);
  return select(equal(a, -INFINITY) & equal(a, b), 0,
                select(a < b, ratio * share, share));
}

Num xlogy(Num x, Num y) { return timesLog(x, y, log(y)); }
Num xlog1py(Num x, Num y) { return timesLog(x, y, log1p(y)); }

} // namespace pw::math
