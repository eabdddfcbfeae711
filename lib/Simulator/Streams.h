// Streams that are as unkind as CUDA allows. Work runs only once the host waits
// for its own stream, but memory is freed as soon as its stream gets there. So
// any order between two streams that nobody asked for fails to hold.

#ifndef PW_LIB_SIMULATOR_STREAMS_H
#define PW_LIB_SIMULATOR_STREAMS_H

#include "lib/Runtime/CudaDriver.h"

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace pw::simulator {

using runtime::cuda::Handle;

/// Gives a fault, or nothing.
using Work = std::function<std::string()>;

/// Work that can be queued again and again.
struct Graph {
  std::vector<Work> steps, frees;
  /// CUDA's user objects, which end with the graph.
  std::vector<std::shared_ptr<void>> objects;
};

class Streams {
public:
  void queue(Handle stream, Work work);
  void queueFree(Handle stream, Work work);
  /// Runs what is queued, or stops once `isDone` is true. After the first
  /// fault, it only frees.
  std::string wait(Handle stream, const bool &isDone = false);
  std::string waitForAll();
  bool isBusy(Handle stream) const { return queues.contains(stream); }

  /// In between, the stream's work goes into the graph and does not run.
  void startCapture(Handle stream) { captures[stream] = {}; }
  Graph endCapture(Handle stream) {
    return std::move(captures.extract(stream).mapped());
  }
  Graph &getGraph(Handle stream) { return captures.at(stream); }
  bool isCaptured(Handle stream) const { return captures.contains(stream); }

private:
  struct Step {
    Work work;
    bool frees;
  };
  /// None is empty.
  std::map<Handle, std::vector<Step>> queues;
  std::map<Handle, Graph> captures;
};

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_STREAMS_H
