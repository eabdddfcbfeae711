#include "lib/Driver/GradientCheck.h"

#include <cmath>
#include <random>

using namespace llvm;

namespace pw {
namespace {

constexpr int64_t sampledElements = 16;
constexpr double tolerance = 1e-5;

Expected<Tensor> makeDoubles(const std::vector<int64_t> &shape,
                             function_ref<double(int64_t)> element) {
  Expected<Tensor> tensor = allocateTensor({Element::f64, shape});
  for (int64_t i = 0, count = tensor ? tensor->type.getCount() : 0; i < count;
       ++i)
    setFloat(*tensor, i, element(i));
  return tensor;
}

/// The function is the sum of the results, weighted by random cotangents.
class Checker {
public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a check must be repeatable.
  Checker(Runner primal, std::vector<Tensor> inputs)
      : primal(std::move(primal)), inputs(std::move(inputs)) {}

  Expected<std::vector<Tensor>> differentiate(const Runner &vjp) {
    Expected<std::vector<Tensor>> results = primal(inputs);
    if (!results)
      return results;
    std::vector<Tensor> operands = inputs;
    for (const Tensor &result : *results) {
      if (Error error = makeDoubles(result.type.shape, [&](int64_t) {
                          return draw();
                        }).moveInto(weights.emplace_back()))
        return error;
      if (isFloat(result.type.element))
        operands.push_back(weights.back());
    }
    return vjp(operands);
  }

  Error check(int64_t argument, const Tensor &gradient) {
    int64_t count = gradient.type.getCount();
    std::vector<double> direction(count);
    std::ranges::generate(direction, [&] { return draw(); });
    if (Error error = checkAlong(argument, gradient, direction,
                                 "along a random direction"))
      return error;
    for (int64_t sample = 0; sample < std::min(count, sampledElements);
         ++sample) {
      int64_t index = count <= sampledElements
                          ? sample
                          : static_cast<int64_t>(generator() % count);
      std::ranges::fill(direction, 0);
      direction[index] = 1;
      if (Error error = checkAlong(argument, gradient, direction,
                                   "at " + formatIndex(gradient.type, index)))
        return error;
    }
    return Error::success();
  }

private:
  double draw() { return std::uniform_real_distribution(0.5, 1.5)(generator); }

  Expected<std::vector<Tensor>>
  runMoved(int64_t argument, ArrayRef<double> direction, double step) {
    std::vector<Tensor> moved = inputs;
    const Tensor &x = inputs[argument];
    if (Error error = makeDoubles(x.type.shape, [&](int64_t i) {
                        return getFloat(x, i) + step * direction[i];
                      }).moveInto(moved[argument]))
      return error;
    return primal(moved);
  }

  /// A directional derivative, and the size of the terms that it comes from.
  struct Slope {
    double value = 0, magnitude = 0;
  };

  static Slope project(const Tensor &gradient, ArrayRef<double> direction) {
    Slope slope;
    for (auto [i, weight] : enumerate(direction)) {
      double term = weight != 0
                        ? weight * getFloat(gradient, static_cast<int64_t>(i))
                        : 0;
      slope.value += term;
      slope.magnitude += std::abs(term);
    }
    return slope;
  }

  Expected<Slope> estimate(int64_t argument, ArrayRef<double> direction,
                           double step) {
    std::vector<Tensor> ahead, behind;
    if (Error error = runMoved(argument, direction, step).moveInto(ahead))
      return error;
    if (Error error = runMoved(argument, direction, -step).moveInto(behind))
      return error;
    Slope slope;
    for (auto [a, b, weight] : zip_equal(ahead, behind, weights)) {
      for (int64_t i = 0,
                   count = isFloat(a.type.element) ? a.type.getCount() : 0;
           i < count; ++i) {
        if (getFloat(a, i) == getFloat(b, i))
          continue;
        slope.value += getFloat(weight, i) * (getFloat(a, i) - getFloat(b, i));
        slope.magnitude += std::abs(getFloat(a, i));
      }
    }
    slope.value /= 2 * step;
    return slope;
  }

  // No one step suits every scale, or avoids every kink.
  Error checkAlong(int64_t argument, const Tensor &gradient,
                   ArrayRef<double> direction, const std::string &where) {
    Slope claimed = project(gradient, direction), found;
    auto agrees = [](Slope a, Slope b, double noise) {
      return std::isfinite(a.value - b.value) &&
             std::abs(a.value - b.value) <= tolerance * a.magnitude + noise;
    };
    for (double step : {1e-4, 1e-8, 1e-6}) {
      if (Error error = estimate(argument, direction, step).moveInto(found))
        return error;
      if (agrees(claimed, found,
                 1e-15 * found.magnitude / std::max(step, 1e-6) + 1e-10))
        return Error::success();
    }
    // For tiny and huge inputs, steps in proportion to them. Such a step may
    // drown in rounding, so none is allowed for.
    std::vector<double> scaled = direction;
    for (auto [i, weight] : enumerate(scaled))
      if (double x = getFloat(inputs[argument], static_cast<int64_t>(i));
          x != 0)
        weight *= std::abs(x);
    Expected<Slope> relative = estimate(argument, scaled, 1e-5);
    if (!relative)
      return relative.takeError();
    if (relative->value != 0 && agrees(project(gradient, scaled), *relative, 0))
      return Error::success();
    return makeError("the gradient of argument {0} {1} is {2:e6}, but finite "
                     "differences give {3:e6}",
                     argument, where, claimed.value, found.value);
  }

  Runner primal;
  std::vector<Tensor> inputs, weights;
  std::mt19937_64 generator;
};

} // namespace

Error checkGradients(const Program &program, ArrayRef<Tensor> inputs,
                     ArrayRef<int64_t> wrt,
                     function_ref<Runner(const Program &)> makeRunner,
                     raw_ostream &stream) {
  Program wide = program.inDoublePrecision();
  Expected<Program> vjp = wide.withVjp(wrt);
  if (!vjp)
    return vjp.takeError();
  std::vector<Tensor> doubles = inputs;
  for (auto [copy, input] : zip_equal(doubles, inputs))
    if (isFloat(input.type.element))
      if (Error error = makeDoubles(input.type.shape, [&](int64_t i) {
                          return getFloat(input, i);
                        }).moveInto(copy))
        return error;
  Checker checker(makeRunner(wide), std::move(doubles));
  Expected<std::vector<Tensor>> results =
      checker.differentiate(makeRunner(*vjp));
  if (!results)
    return results.takeError();
  for (auto [argument, gradient] :
       zip_equal(wrt, ArrayRef(*results).take_back(wrt.size()))) {
    if (Error error = checker.check(argument, gradient))
      return error;
    stream << "the gradient of argument " << argument
           << " agrees with finite differences\n";
  }
  return Error::success();
}

} // namespace pw
