#include "lib/Runtime/Buffer.h"

#include "pw/abi.h"

#include <cstdlib>
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace pw::runtime {
namespace {

constexpr size_t pageBytes = 4096, hugePageBytes = size_t(2) << 20;
/// malloc reuses smaller blocks well enough.
constexpr size_t minPooledBytes = size_t(32) << 10;
constexpr size_t maxIdleBlocks = 64;

size_t roundUp(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

size_t getMachineBytes() {
  static const size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

struct Block {
  std::byte *base, *data;
  size_t bytes;
};

class Pool {
public:
  static Pool &get() {
    // Never destroyed: a buffer may outlive main.
    static Pool *pool = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                     [] { get().mutex.unlock(); });
      return new Pool;
    }();
    return *pool;
  }

  Block take(size_t bytes) {
    std::scoped_lock lock(mutex);
    // The oldest first, so that repeated calls give each result the same block,
    // which each core may still have in its cache.
    for (auto block = idle.begin(); block != idle.end(); ++block) {
      if (block->bytes < bytes || block->bytes > bytes + bytes / 8)
        continue;
      Block found = *block;
      idle.erase(block);
      idleBytes -= found.bytes;
      busyBytes += found.bytes;
      return found;
    }
    // Refusing is better than being killed when the pages are touched.
    if (busyBytes + bytes > getMachineBytes())
      return {};
    size_t alignment = bytes >= hugePageBytes ? hugePageBytes : pageBytes;
    size_t length = roundUp(bytes + pageBytes, alignment);
    auto *base =
        static_cast<std::byte *>(std::aligned_alloc(alignment, length));
    if (!base)
      return {};
    if (alignment == hugePageBytes)
      madvise(base, length, MADV_HUGEPAGE);
    busyBytes += bytes;
    // Streams that all started on a page would compete for the same cache sets.
    stagger = (stagger + size_t(9) * PW_ALIGNMENT) % pageBytes;
    return {base, base + stagger, bytes};
  }

  void give(const Block &block) {
    std::scoped_lock lock(mutex);
    busyBytes -= block.bytes;
    idleBytes += block.bytes;
    idle.push_back(block);
    while (idle.size() > maxIdleBlocks || idleBytes > getMachineBytes() / 8) {
      idleBytes -= idle.front().bytes;
      std::free(idle.front().base);
      idle.erase(idle.begin());
    }
  }

private:
  std::mutex mutex;
  std::vector<Block> idle;
  size_t idleBytes = 0, busyBytes = 0, stagger = 0;
};

} // namespace

Buffer allocate(size_t bytes) {
  if (bytes < minPooledBytes)
    return {static_cast<std::byte *>(std::aligned_alloc(
                PW_ALIGNMENT, roundUp(bytes + 1, PW_ALIGNMENT))),
            std::free};
  Block block = bytes <= getMachineBytes() ? Pool::get().take(bytes) : Block{};
  if (!block.data)
    return nullptr;
  return {block.data, [block](std::byte *) { Pool::get().give(block); }};
}

} // namespace pw::runtime
