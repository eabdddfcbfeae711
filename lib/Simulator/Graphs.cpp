// The driver's functions for graphs, and CUDA's rules for them.

#include "lib/Simulator/State.h"

using namespace pw::runtime::cuda;

namespace pw::simulator {
namespace {

Graph &get(Handle graph) { return *static_cast<Graph *>(graph); }

/// A node's handle is its number, from 1.
int addKernelNode(Handle *node, Handle graph, const Handle *dependencies,
                  size_t count, const KernelNode *kernel) {
  std::vector<Work> &steps = get(graph).steps;
  if (count != !steps.empty() ||
      (count && std::bit_cast<size_t>(*dependencies) != steps.size()))
    return refuse("a node must wait for the one before it");
  Work work;
  if (int status = describeLaunch(*kernel, work))
    return status;
  steps.push_back(std::move(work));
  *node = std::bit_cast<Handle>(steps.size());
  return 0;
}

void addCaptures(Driver &driver) {
  driver.cuStreamGetCaptureInfo = [](Handle stream, int *status, uint64_t *,
                                     Handle *graph, auto...) {
    return onDevice([&](State &state) {
      *status = state.streams.isCaptured(stream) ? captureActive : 0;
      *graph = *status ? &state.streams.getGraph(stream) : nullptr;
      return 0;
    });
  };
  driver.cuStreamBeginCapture = [](Handle stream, int) {
    return onDevice([&](State &state) {
      if (!stream || state.streams.isCaptured(stream))
        return refuse("this stream cannot be captured");
      return state.streams.startCapture(stream), 0;
    });
  };
  driver.cuStreamEndCapture = [](Handle stream, Handle *graph) {
    return onDevice([&](State &state) {
      if (!state.streams.isCaptured(stream))
        return refuse("this stream is not captured");
      return *graph = new Graph(state.streams.endCapture(stream)), 0;
    });
  };
  using Object = std::shared_ptr<void>;
  driver.cuUserObjectCreate = [](Handle *object, void *data,
                                 void (*destroy)(void *), auto...) {
    return *object = new Object(data, destroy), 0;
  };
  driver.cuGraphRetainUserObject = [](Handle graph, Handle object, auto...) {
    std::unique_ptr<Object> moved(static_cast<Object *>(object));
    get(graph).objects.push_back(*moved);
    return 0;
  };
}

} // namespace

void addGraphs(Driver &driver) {
  addCaptures(driver);
  driver.cuGraphCreate = [](Handle *graph, unsigned) {
    return *graph = new Graph, 0;
  };
  driver.cuGraphAddKernelNode = addKernelNode;
  driver.cuGraphInstantiateWithFlags = [](Handle *ready, Handle graph,
                                          uint64_t) {
    if (!get(graph).frees.empty())
      return refuse("the simulator runs a graph with memory only once");
    return *ready = new Graph(get(graph)), 0;
  };
  driver.cuGraphDestroy = driver.cuGraphExecDestroy = [](Handle graph) {
    delete &get(graph);
    return 0;
  };
  driver.cuGraphLaunch = [](Handle graph, Handle stream) {
    return onDevice([&](State &state) {
      if (state.streams.isCaptured(stream))
        return refuse("a graph cannot be launched in a capture");
      ++state.counts.graphLaunches;
      for (const Work &step : get(graph).steps)
        state.streams.queue(stream, step);
      return 0;
    });
  };
}

} // namespace pw::simulator
