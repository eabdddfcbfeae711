// A call records its launches, and queues them in runs. A run that comes again
// word for word becomes a CUDA graph, which costs the host one launch. Since
// the words hold every address and size, a graph is never stale.

#ifndef PW_LIB_RUNTIME_CUDAREPLAY_H
#define PW_LIB_RUNTIME_CUDAREPLAY_H

#include "lib/Runtime/CudaDriver.h"

#include <array>
#include <span>

namespace pw::runtime::cuda {

struct LoadedKernels;

/// The shortest runs that become graphs. Products must be captured, which takes
/// longer than to link kernels.
constexpr int64_t minReplayedSteps = 3, minReplayedStepsWithProducts = 32;

/// A launch, followed by its parameters. Without a function it is a product,
/// followed by the address of cuBLAS's workspace and a pwrt_product.
struct Step {
  Handle function;
  uint32_t blocks, x, y, sharedBytes;
  int64_t count;

  int64_t *getWords() { return reinterpret_cast<int64_t *>(this + 1); }
};

/// The steps that are not queued yet.
class Recording {
public:
  /// Short enough that the device starts early, and that Ctrl-C is heard.
  static constexpr int64_t maxSteps = 512;

  bool hasRoomFor(int64_t count) const {
    return steps < maxSteps && length + stepWords + count <= words.size();
  }
  /// Gives the place for the step's words.
  int64_t *add(const Step &step);
  void clear() { length = 0, steps = 0, products = 0; }

  /// Stops at the first step that `visit` refuses.
  bool forEach(auto visit) {
    for (size_t at = 0; at < length;) {
      auto &step = reinterpret_cast<Step &>(words[at]);
      if (!visit(step))
        return false;
      at += stepWords + step.count;
    }
    return true;
  }

  std::span<const int64_t> getWords() const { return {words.data(), length}; }
  int64_t countSteps() const { return steps; }
  bool hasProducts() const { return products; }
  bool isWorthAGraph() const {
    return steps >=
           (products ? minReplayedStepsWithProducts : minReplayedSteps);
  }

private:
  static constexpr size_t stepWords = sizeof(Step) / sizeof(int64_t);

  size_t length = 0;
  int64_t steps = 0, products = 0;
  std::array<int64_t, 32 * maxSteps> words;
};

/// The graphs of one stream.
class GraphCache {
public:
  struct Verdict {
    /// Null if the run has no graph.
    Handle graph;
    /// Whether it should get one now. There is then room for it.
    bool wantsGraph;
  };
  Verdict find(const Recording &run, const Driver &driver);
  /// For the run of the last `find`. A null graph says that it cannot have one.
  /// False if there is no memory, and the graph is then the caller's still.
  bool add(const Recording &run, Handle graph, LoadedKernels &kernels);

private:
  static constexpr size_t maxGraphs = 256;
  static constexpr int64_t maxNodes = 32 << 10;

  struct Entry {
    uint64_t hash;
    int64_t *words;
    size_t length;
    int64_t steps, lastUse;
    Handle graph;
    /// The entry is one of their users.
    LoadedKernels *kernels;
  };
  struct Sighting {
    uint32_t hash, count;
  };

  bool makeRoom(int64_t steps, const Driver &driver);

  std::array<Entry, maxGraphs> entries;
  std::array<Sighting, 4096> sightings{};
  size_t count = 0;
  uint64_t lastHash = 0;
  /// The clock counts steps.
  int64_t nodes = 0, clock = 0;
};

} // namespace pw::runtime::cuda

#endif // PW_LIB_RUNTIME_CUDAREPLAY_H
