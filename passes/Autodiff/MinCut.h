// The cheapest set of edges that separates a source from a sink.

#ifndef PW_PASSES_AUTODIFF_MINCUT_H
#define PW_PASSES_AUTODIFF_MINCUT_H

#include "llvm/ADT/BitVector.h"

#include <cstdint>
#include <vector>

namespace pw {

class FlowGraph {
public:
  static constexpr unsigned source = 0, sink = 1;
  static constexpr int64_t unbounded = int64_t(1) << 62;

  unsigned addNode();
  void addEdge(unsigned from, unsigned to, int64_t capacity);

  /// The nodes on the sink's side of the minimum cut that is nearest the sink.
  llvm::BitVector cut();

private:
  /// The nodes that can still send flow to the sink, and each one's next edge.
  llvm::BitVector searchFromSink(std::vector<unsigned> &next) const;

  struct Edge {
    unsigned to;
    int64_t spare;
  };
  /// Edge 2i + 1 is the reverse of edge 2i.
  std::vector<Edge> edges;
  std::vector<std::vector<unsigned>> outgoing{2};
};

} // namespace pw

#endif // PW_PASSES_AUTODIFF_MINCUT_H
