// What pw keeps for one stream from call to call. The stream orders the calls'
// work, so they can share its memory with no wait. One call holds it at a time,
// and none that is captured, since a graph may later run on any stream.

#ifndef PW_LIB_RUNTIME_CUDASTREAMSTATE_H
#define PW_LIB_RUNTIME_CUDASTREAMSTATE_H

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/CudaReplay.h"

namespace pw::runtime::cuda {

struct StreamState {
  static constexpr size_t fetchBytes = 4096;

  /// CUDA gives a new stream the handle of one that has ended, even while that
  /// one's work is still queued. It never gives the same id.
  uint64_t id = 0;
  std::atomic<bool> isHeld = false;

  struct Memory {
    Address address;
    size_t bytes;
  };
  std::array<Memory, Launcher::purposeCount> memories{};

  /// A copy of what the memory for numbers holds, in halves.
  struct Half {
    uint32_t bits;
    bool isKnown;
  };
  std::array<Half, 2 * Launcher::maxNumbers> numbers{};

  /// Pinned memory for fetches, and the event that says when one has arrived.
  void *fetched = nullptr;
  Handle fetchEvent = nullptr;
  /// Runs with products are captured on it. It never runs anything.
  Handle captureStream = nullptr;

  Recording recording;
  GraphCache graphs;
};

} // namespace pw::runtime::cuda

#endif // PW_LIB_RUNTIME_CUDASTREAMSTATE_H
