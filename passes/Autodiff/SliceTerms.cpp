#include "passes/Autodiff/SliceTerms.h"

using namespace mlir;

namespace pw {
namespace {

/// Terms that do not overlap, in order.
struct Layer {
  SmallVector<int64_t> starts;
  SmallVector<Masked, 4> terms;
  int64_t stop = 0;
};

} // namespace

bool SliceTerms::add(SliceOp slice, const Masked &term) {
  RankedTensorType type = slice.getX().getType();
  int64_t axis = wrapAxis(slice.getAxisAttr().getInt(), type.getRank());
  int64_t start = slice.getStartAttr().getInt(),
          stop = slice.getStopAttr().getInt();
  if (type.isDynamicDim(axis) && (start < 0 || stop < 0))
    return false;
  int64_t size = type.getDimSize(axis);
  terms[axis][{wrapAxis(start, size), wrapAxis(stop, size)}] += term;
  return true;
}

void SliceTerms::addTo(Masked &sum, Expr whole) const {
  for (const auto &[axis, byRange] : terms) {
    std::vector<Layer> layers;
    for (const auto &[range, term] : byRange) {
      auto free = llvm::find_if(layers, [&](const Layer &layer) {
        return layer.stop <= range.first;
      });
      Layer &layer = free == layers.end() ? layers.emplace_back() : *free;
      layer.starts.push_back(range.first);
      layer.terms.push_back(term);
      layer.stop = range.second;
    }
    for (const Layer &layer : layers)
      sum += mapLinear(layer.terms, [&](ArrayRef<Expr> values) {
        SmallVector<Window> windows;
        for (auto [start, value] : llvm::zip(layer.starts, values))
          windows.push_back({whole.getBuilder().getIndexAttr(start), value});
        return embed(windows, whole, axis);
      });
  }
}

} // namespace pw
