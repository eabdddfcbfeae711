#include "passes/Autodiff/MinCut.h"

#include <algorithm>

namespace pw {

unsigned FlowGraph::addNode() {
  outgoing.emplace_back();
  return outgoing.size() - 1;
}

void FlowGraph::addEdge(unsigned from, unsigned to, int64_t capacity) {
  outgoing[from].push_back(edges.size());
  edges.push_back({to, capacity});
  outgoing[to].push_back(edges.size());
  edges.push_back({from, 0});
}

llvm::BitVector FlowGraph::searchFromSink(std::vector<unsigned> &next) const {
  llvm::BitVector reached(outgoing.size());
  std::vector<unsigned> queue{sink};
  reached.set(sink);
  for (size_t i = 0; i < queue.size() && !reached[source]; ++i) {
    for (unsigned edge : outgoing[queue[i]]) {
      unsigned node = edges[edge].to;
      if (reached[node] || edges[edge ^ 1].spare == 0)
        continue;
      reached.set(node);
      next[node] = edge ^ 1;
      queue.push_back(node);
    }
  }
  return reached;
}

// Edmonds and Karp's method: saturate shortest paths until there is none.
llvm::BitVector FlowGraph::cut() {
  std::vector<unsigned> next(outgoing.size());
  while (true) {
    llvm::BitVector reached = searchFromSink(next);
    if (!reached[source])
      return reached;
    int64_t flow = unbounded;
    for (unsigned node = source; node != sink; node = edges[next[node]].to)
      flow = std::min(flow, edges[next[node]].spare);
    for (unsigned node = source; node != sink; node = edges[next[node]].to) {
      edges[next[node]].spare -= flow;
      edges[next[node] ^ 1].spare += flow;
    }
  }
}

} // namespace pw
