// What instrumented code and the simulator agree on. Every field is a word.

#ifndef PW_LIB_SIMULATOR_IMAGE_H
#define PW_LIB_SIMULATOR_IMAGE_H

#include <cstddef>
#include <cstdint>

namespace pw::simulator {

struct Kernel {
  const char *name;
  /// Runs a thread until it waits or ends, and returns its coroutine.
  void *(*start)(void **parameters);
  void (*resume)(void *coroutine);
  int64_t maxThreads, sharedBytes, parameterCount;
};

/// An array in shared memory, or a constant.
struct Global {
  std::byte *data;
  int64_t bytes, isShared;
  /// A loop's temporary, such as a tape, may be copied before it is full.
  int64_t isTemporary;
};

struct Image {
  int64_t kernelCount;
  const Kernel *kernels;
  int64_t globalCount;
  const Global *globals;
};

enum class Use : uint8_t { Read, Write, Atomic };

enum class Register : uint8_t { ThreadX, ThreadY, Block, SizeX, SizeY, Blocks };

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_IMAGE_H
