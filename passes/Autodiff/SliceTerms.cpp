#include "passes/Autodiff/SliceTerms.h"

using namespace mlir;

namespace pw {
namespace {

/// With fewer terms, fusion gives each stretch between two of their ends a
/// kernel of its own, which needs no masks.
constexpr size_t minPileTerms = 13;

/// Terms along one axis, in the order of their starts.
struct Run {
  void append(AxisRange range, const Masked &term) {
    span = {range.axis, ranges.empty() ? range.start : span.start,
            std::max(span.stop, range.stop)};
    shortest = std::min(shortest, range.getLength());
    ranges.push_back(range);
    terms.push_back(term);
  }

  /// Whether each term would still cover half of the span.
  bool piles(AxisRange range) const {
    return range.axis == span.axis &&
           std::max(span.stop, range.stop) - span.start <=
               2 * std::min(shortest, range.getLength());
  }

  SmallVector<AxisRange> ranges;
  SmallVector<Masked, 4> terms;
  AxisRange span{};
  int64_t shortest = std::numeric_limits<int64_t>::max();
};

/// Replaces each large pile of terms with their sum.
std::map<AxisRange, Masked>
mergePiles(const std::map<AxisRange, Masked> &terms) {
  std::vector<Run> piles;
  for (const auto &[range, term] : terms) {
    if (piles.empty() || !piles.back().piles(range))
      piles.emplace_back();
    piles.back().append(range, term);
  }
  std::map<AxisRange, Masked> merged;
  for (const Run &pile : piles) {
    if (pile.terms.size() >= minPileTerms)
      merged[pile.span] += mapLinear(pile.terms, [&](ArrayRef<Expr> values) {
        return addOverlapping(values, pile.ranges, pile.span);
      });
    else
      for (auto [range, term] : llvm::zip(pile.ranges, pile.terms))
        merged[range] += term;
  }
  return merged;
}

} // namespace

void SliceTerms::addTo(Masked &sum, Expr whole) const {
  // The terms of one layer do not overlap.
  std::vector<Run> layers;
  for (const auto &[range, term] : mergePiles(terms)) {
    auto free = llvm::find_if(layers, [&](const Run &layer) {
      return layer.span.axis == range.axis && layer.span.stop <= range.start;
    });
    (free == layers.end() ? layers.emplace_back() : *free).append(range, term);
  }
  for (const Run &layer : layers)
    sum += mapLinear(layer.terms, [&](ArrayRef<Expr> values) {
      SmallVector<Window> windows;
      for (auto [range, value] : llvm::zip(layer.ranges, values))
        windows.push_back({whole.index(range.start), value});
      return embed(windows, whole, layer.span.axis);
    });
}

} // namespace pw
