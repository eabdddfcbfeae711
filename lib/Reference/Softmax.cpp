// logsumexp, softmax, log_softmax, and the shift that compiled code gives them.

#include "lib/Reference/Array.h"

#include "dialects/pw/Ops.h"

#include <cmath>
#include <map>

using namespace llvm;

namespace pw::reference {
namespace {

/// The elements that differ only along the reduced axes.
struct Row {
  /// NaN if there is one.
  Number top = -INFINITY;
  /// The sum of exp(x - top), where `top` is finite.
  Number total = 0;
};

Number logSumExp(const Row &row) {
  return std::isfinite(row.top) ? row.top + std::log(row.total) : row.top;
}

Number logWeight(const Row &row, Number x) {
  if (std::isfinite(row.top))
    return (x - row.top) - std::log(row.total);
  return row.top < 0 ? -INFINITY : NAN;
}

} // namespace

Result evaluateSoftmax(const Call &call, ArrayRef<int64_t> axes,
                       bool keepDims) {
  const Tensor &x = call.tensors[0];
  SmallVector<int64_t> reduced = wrapAxes(axes, x.type.shape.size());
  // An index or a shape as in the result of the reduction.
  auto collapse = [&](const Index &whole, int64_t kept) {
    Index rest;
    for (auto [axis, i] : enumerate(whole)) {
      bool isReduced = is_contained(reduced, static_cast<int64_t>(axis));
      if (keepDims || !isReduced)
        rest.push_back(isReduced ? kept : i);
    }
    return rest;
  };
  std::map<Index, Row> rows;
  forEachIndex(x.type.shape, [&](const Index &index) {
    Number next = read(x, index), &top = rows[collapse(index, 0)].top;
    if (std::isnan(next) || next > top || (next == top && !std::signbit(next)))
      top = next;
  });
  forEachIndex(x.type.shape, [&](const Index &index) {
    Row &row = rows[collapse(index, 0)];
    row.total += std::exp(read(x, index) - row.top);
  });

  if (isa<SoftmaxOp, LogSoftmaxOp>(call.op))
    return generate(x.type, [&](const Index &index) {
      Number log = logWeight(rows[collapse(index, 0)], read(x, index));
      return isa<SoftmaxOp>(call.op) ? std::exp(log) : log;
    });
  return generate({x.type.element, collapse(x.type.shape, 1)},
                  [&](const Index &index) {
                    const Row &row = rows[index];
                    if (isa<LogSumExpOp>(call.op))
                      return logSumExp(row);
                    return std::isfinite(row.top) ? row.top : 0;
                  });
}

} // namespace pw::reference
