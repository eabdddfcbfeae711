#include "lib/Runtime/Memory.h"

#include "lib/Runtime/Lock.h"
#include "pw/abi.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace pw::runtime {
namespace {

constexpr size_t pageBytes = 4096, hugePageBytes = size_t(2) << 20;
/// malloc reuses smaller blocks well enough.
constexpr size_t minPooledBytes = size_t(32) << 10;
constexpr size_t maxIdleBlocks = 64;

size_t roundUp(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// Lies just before a block's data.
struct Header {
  void *base;
  size_t bytes;
};

Header &getHeader(std::byte *data) {
  return reinterpret_cast<Header *>(data)[-1];
}

std::byte *place(void *base, size_t offset, size_t bytes) {
  std::byte *data = static_cast<std::byte *>(base) + offset;
  getHeader(data) = {base, bytes};
  return data;
}

class Pool {
public:
  static Pool &get() {
    static constinit Pool pool;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
      pool.machineBytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
      auto unlock = [] { pthread_mutex_unlock(&pool.mutex); };
      pthread_atfork([] { pthread_mutex_lock(&pool.mutex); }, unlock, unlock);
    });
    return pool;
  }

  std::byte *take(size_t bytes) {
    Lock lock(mutex);
    // The oldest first, so that repeated calls give each result the same block,
    // which each core may still have in its cache.
    for (size_t number = 0; number < idleCount; ++number) {
      size_t held = getHeader(idle[number]).bytes;
      if (held < bytes || held > bytes + bytes / 8)
        continue;
      busyBytes += held;
      return removeIdle(number);
    }
    // Refusing is better than being killed when the pages are touched.
    if (bytes > machineBytes - std::min(busyBytes, machineBytes))
      return nullptr;
    size_t alignment = bytes >= hugePageBytes ? hugePageBytes : pageBytes;
    size_t length = roundUp(bytes + pageBytes, alignment);
    void *base = std::aligned_alloc(alignment, length);
    if (!base)
      return nullptr;
    if (alignment == hugePageBytes)
      madvise(base, length, MADV_HUGEPAGE);
    busyBytes += bytes;
    // Streams that all started on a page would compete for the same cache sets.
    stagger = (stagger + size_t(9) * PW_ALIGNMENT) % pageBytes;
    return place(base, stagger + PW_ALIGNMENT, bytes);
  }

  void give(std::byte *data) {
    Lock lock(mutex);
    busyBytes -= getHeader(data).bytes;
    idleBytes += getHeader(data).bytes;
    idle[idleCount++] = data;
    while (idleCount > maxIdleBlocks || idleBytes > machineBytes / 8)
      std::free(getHeader(removeIdle(0)).base);
  }

private:
  std::byte *removeIdle(size_t number) {
    std::byte *data = idle[number];
    idleBytes -= getHeader(data).bytes;
    std::shift_left(idle.begin() + number, idle.begin() + idleCount--, 1);
    return data;
  }

  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  std::array<std::byte *, maxIdleBlocks + 1> idle{};
  size_t idleCount = 0, idleBytes = 0, busyBytes = 0, machineBytes = 0,
         stagger = 0;
};

} // namespace

std::byte *allocate(size_t bytes) {
  if (bytes >= minPooledBytes)
    return Pool::get().take(bytes);
  // aligned_alloc would bypass the thread's cache of small blocks.
  void *base = std::malloc(bytes + sizeof(Header) + PW_ALIGNMENT);
  auto address = reinterpret_cast<size_t>(base);
  return base ? place(base,
                      roundUp(address + sizeof(Header), PW_ALIGNMENT) - address,
                      bytes)
              : nullptr;
}

void release(std::byte *data) {
  if (getHeader(data).bytes >= minPooledBytes)
    Pool::get().give(data);
  else
    std::free(getHeader(data).base);
}

} // namespace pw::runtime
