#include "passes/Autodiff/SliceTerms.h"

#include "passes/Transforms/SparseSums.h"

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
  bool isSparse = false;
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

/// Whether the terms that leave nothing out together span some axis.
bool coverWhole(const std::map<AxisRange, Masked> &terms, ShapedType whole) {
  SmallVector<int64_t> reached(whole.getRank(), 0);
  for (const auto &[range, term] : terms) {
    int64_t &end = reached[range.axis];
    if (!term.mask && !term.gaps && range.start <= end)
      end = std::max(end, range.stop);
    if (end == whole.getDimSize(range.axis))
      return true;
  }
  return false;
}

} // namespace

void SliceTerms::addTo(Masked &sum, Expr whole,
                       const SymbolTable &symbols) const {
  bool isCovered = coverWhole(terms, whole.getType());
  // The terms of one layer do not overlap.
  std::vector<Run> layers;
  for (const auto &[range, term] : mergePiles(terms)) {
    // In a body, the sparse terms then go into the others in place.
    bool isThin =
        isInOpenBody(term.value) && isSparsePart(term.value, whole, symbols);
    auto free = llvm::find_if(layers, [&](const Run &layer) {
      return layer.span.axis == range.axis && layer.span.stop <= range.start &&
             layer.isSparse == isThin;
    });
    Run &layer = free == layers.end() ? layers.emplace_back() : *free;
    layer.append(range, term);
    layer.isSparse = isThin;
  }
  for (const Run &layer : layers) {
    int64_t length = 0;
    for (AxisRange range : layer.ranges)
      length += range.getLength();
    auto join = [&](ArrayRef<Expr> values) {
      SmallVector<Window> windows;
      for (auto [range, value] : llvm::zip(layer.ranges, values))
        windows.push_back({whole.index(range.start), value});
      return embed(windows, whole, layer.span.axis);
    };
    sum += mapLinear(layer.terms, join, {},
                     !isCovered &&
                         length != whole.getType().getDimSize(layer.span.axis));
  }
}

} // namespace pw
