// What tells one model of GPU from another.

#ifndef PW_LIB_RUNTIME_CAPACITY_H
#define PW_LIB_RUNTIME_CAPACITY_H

namespace pw::runtime::cuda {

struct Capacity {
  /// The compute capability, times ten.
  int capability = 0;
  int multiprocessors = 0;
  /// The most that one block can have.
  int sharedBytes = 0;
  int cacheBytes = 0;

  bool operator==(const Capacity &) const = default;
};

constexpr int leastCapability = 80;

} // namespace pw::runtime::cuda

#endif // PW_LIB_RUNTIME_CAPACITY_H
