// What instrumented code and the simulator agree on. Every field is a word.

#ifndef PW_LIB_SIMULATOR_IMAGE_H
#define PW_LIB_SIMULATOR_IMAGE_H

#include <cstddef>
#include <cstdint>

namespace pw::simulator {

/// A shared pointer as an integer is an offset into a window of this size.
constexpr int64_t windowBytes = 256 << 10;

struct SharedArray {
  /// The launch gives the bytes of the dynamic array.
  int64_t offset, bytes, isDynamic;
  /// A loop's temporary, such as a tape, may be copied before it is full.
  int64_t isTemporary;
};

struct Kernel {
  const char *name;
  /// Runs a thread until it waits or ends, and returns its coroutine.
  void *(*start)(void **parameters);
  void (*resume)(void *coroutine);
  int64_t maxThreads, sharedBytes, parameterCount, arrayCount;
  const SharedArray *arrays;
};

/// A constant.
struct Global {
  std::byte *data;
  int64_t bytes;
};

struct Statement;

/// A place in a kernel that runs a statement of PTX.
struct Site {
  const char *text;
  /// Null until it has run.
  const Statement *statement;
};

struct Image {
  int64_t kernelCount;
  const Kernel *kernels;
  int64_t globalCount;
  const Global *globals;
};

/// A copy is a write that lasts until its wait. The tensor cores read through a
/// proxy of their own.
enum class Use : uint8_t { Read, Write, Atomic, Copy, ProxyRead };

enum class Register : uint8_t {
  ThreadX,
  ThreadY,
  Block,
  SizeX,
  SizeY,
  Blocks,
  Lane
};

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_IMAGE_H
