// All that one call asks of CUDA.

#ifndef PW_LIB_ESTIMATE_RECORDING_H
#define PW_LIB_ESTIMATE_RECORDING_H

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace pw::estimate {

struct Event {
  enum class Kind : uint8_t {
    Launch,
    Product,
    /// From `words[1]` to `words[0]`.
    Copy,
    /// Of `words[0]`.
    Fill,
    /// From the device to the host.
    Fetch,
    Wait,
    Allocate,
    /// The start of a graph, whose events follow.
    Replay,
    /// The host can wait for the work up to its last mark alone.
    Mark,
    WaitForMark
  };
  Kind kind;
  /// For a launch, its dynamic shared memory.
  int64_t bytes = 0;
  /// A kernel's parameters, or the fields of a product.
  std::vector<int64_t> words = {};
  std::string kernel = {};
  std::array<int64_t, 3> grid = {}, block = {};
  /// The host does not queue such an event by itself.
  bool isInGraph = false;
};

/// The words of a product. `Adds` is 1 if it reads its result too.
enum ProductField : uint8_t {
  Width,
  ResultWidth,
  Batch,
  Rows,
  Columns,
  Terms,
  Adds,
  Left,
  LeftBatchStride,
  Right,
  RightBatchStride,
  Result
};

struct Recording {
  /// The kernels, as the text of LLVM IR.
  std::string kernels;
  std::vector<Event> events;
  /// The bytes of each allocation, by its address.
  std::map<int64_t, int64_t> allocations;
  /// The microseconds that the caller spends outside the driver.
  double callerTime = 0;
  /// What the memory pool keeps when the host waits.
  int64_t pooledBytes = 0;
};

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_RECORDING_H
