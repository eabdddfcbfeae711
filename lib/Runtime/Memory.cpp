#include "lib/Runtime/Memory.h"

#include "lib/Runtime/Lock.h"
#include "lib/Runtime/Machine.h"
#include "lib/Runtime/System.h"
#include "pw/abi.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace pw::runtime {
namespace {

constexpr size_t pageBytes = 4096, hugePageBytes = size_t(2) << 20;
/// malloc reuses smaller blocks well enough.
constexpr size_t minPooledBytes = size_t(32) << 10;
/// Idle blocks beyond this are freed once a loop of calls would have come back
/// for them. It leaves room under 256 MiB for what malloc keeps.
constexpr size_t maxRestingBytes = size_t(192) << 20;
constexpr int64_t restNanoseconds = 500'000'000;
/// From this size on, asking what the process holds costs little beside
/// faulting the pages in.
constexpr size_t minAuditedBytes = size_t(8) << 20;

size_t roundUp(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// Lies just before a block's data.
struct Header {
  void *base;
  /// What was asked for.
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

/// Blocks come in eight sizes for each power of two.
struct SizeClass {
  static constexpr size_t count = size_t(64) * 8;

  explicit SizeClass(size_t bytes) {
    size_t shift = std::bit_width(bytes - 1) - 4,
           steps = ((bytes - 1) >> shift) + 1;
    number = shift * 8 + steps - 9;
    size_t withHeader = (steps << shift) + pageBytes;
    alignment = withHeader >= hugePageBytes ? hugePageBytes : pageBytes;
    length = roundUp(withHeader, alignment);
  }

  size_t number, alignment, length;
};

/// Lies in the data of a block that nobody uses.
struct IdleBlock {
  IdleBlock *previous, *next;
  int64_t since;

  std::byte *getData() { return reinterpret_cast<std::byte *>(this); }
  SizeClass getSize() { return SizeClass(getHeader(getData()).bytes); }
};

/// The idle blocks of one size. Those given back since the last was taken come
/// first, in the order that they came. So repeated calls give each result the
/// same block, which each core may still have in its cache, and the rest age.
struct IdleList {
  IdleBlock *first, *last, *latest;

  void insert(IdleBlock *block) {
    block->previous = latest;
    block->next = latest ? latest->next : first;
    (block->previous ? block->previous->next : first) = block;
    (block->next ? block->next->previous : last) = block;
    latest = block;
  }

  void remove(IdleBlock *block) {
    (block->previous ? block->previous->next : first) = block->next;
    (block->next ? block->next->previous : last) = block->previous;
    latest = nullptr;
  }
};

class Pool {
public:
  static Pool &get() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { instance.limit = getMemoryLimit(); });
    return instance;
  }

  static void lockAtForks() {
    pthread_atfork([] { pthread_mutex_lock(&instance.mutex); },
                   [] { pthread_mutex_unlock(&instance.mutex); },
                   [] {
                     instance.isSweeping = false;
                     pthread_mutex_unlock(&instance.mutex);
                   });
  }

  std::byte *take(size_t bytes) {
    Lock lock(mutex);
    // Refusing is better than being killed when the pages are touched.
    if (bytes > limit - busyBytes)
      return nullptr;
    SizeClass size(bytes);
    std::byte *data = idle[size.number].first
                          ? reuse(idle[size.number].first, bytes)
                          : create(size, bytes);
    busyBytes += data ? bytes : 0;
    return data;
  }

  void give(std::byte *data) {
    Lock lock(mutex);
    auto *block = reinterpret_cast<IdleBlock *>(data);
    block->since = getNanoseconds(CLOCK_MONOTONIC_COARSE);
    SizeClass size = block->getSize();
    idle[size.number].insert(block);
    busyBytes -= getHeader(data).bytes;
    idleBytes += size.length;
    trim(limit / 8);
    if (idleBytes > maxRestingBytes && !isSweeping)
      isSweeping = startThread(sweep, nullptr);
  }

private:
  std::byte *reuse(IdleBlock *block, size_t bytes) {
    remove(block);
    getHeader(block->getData()).bytes = bytes;
    return block->getData();
  }

  std::byte *create(const SizeClass &size, size_t bytes) {
    if (!fits(bytes)) {
      trim(0);
      if (!fits(bytes))
        return nullptr;
    }
    void *base = std::aligned_alloc(size.alignment, size.length);
    if (!base) {
      trim(0);
      base = std::aligned_alloc(size.alignment, size.length);
    }
    if (!base)
      return nullptr;
    if (size.alignment == hugePageBytes)
      madvise(base, size.length, MADV_HUGEPAGE);
    // Streams that all started on a page would compete for the same cache sets.
    stagger = (stagger + size_t(9) * PW_ALIGNMENT) % pageBytes;
    return place(base, stagger + PW_ALIGNMENT, bytes);
  }

  /// Blocks that are not yet written are not resident, and the caller's arrays
  /// are not the pool's. So each count is a lower bound of what is in use.
  bool fits(size_t bytes) const {
    size_t used = busyBytes + idleBytes;
    if (bytes >= minAuditedBytes)
      used = std::max<size_t>(used, getMemoryInUse());
    return used + bytes <= limit;
  }

  void remove(IdleBlock *block) {
    SizeClass size = block->getSize();
    idle[size.number].remove(block);
    idleBytes -= size.length;
  }

  /// Frees the oldest blocks, down to `kept` bytes, but none that came back
  /// after `deadline`.
  void trim(size_t kept, int64_t deadline = INT64_MAX) {
    while (idleBytes > kept) {
      IdleBlock *oldest = std::ranges::min(idle, {}, [](const IdleList &list) {
                            return list.last ? list.last->since : INT64_MAX;
                          }).last;
      if (oldest->since > deadline)
        return;
      remove(oldest);
      void *base = getHeader(oldest->getData()).base;
      // malloc would keep the pages of a block inside its heap. The first page
      // may be larger than `pageBytes`, and shared.
      size_t page = sysconf(_SC_PAGESIZE),
             begin = reinterpret_cast<size_t>(base),
             end = (begin + oldest->getSize().length) / page * page;
      if (begin = roundUp(begin, page); begin < end)
        madvise(reinterpret_cast<void *>(begin), end - begin, MADV_DONTNEED);
      std::free(base);
    }
  }

  /// A thread that lives only while there is too much to keep.
  static void *sweep(void *) {
    Pool &pool = get();
    for (bool goesOn = true; goesOn;) {
      timespec pause{0, restNanoseconds / 4};
      nanosleep(&pause, nullptr);
      Lock lock(pool.mutex);
      pool.trim(maxRestingBytes,
                getNanoseconds(CLOCK_MONOTONIC_COARSE) - restNanoseconds);
      goesOn = pool.isSweeping = pool.idleBytes > maxRestingBytes;
    }
    return nullptr;
  }

  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  std::array<IdleList, SizeClass::count> idle{};
  size_t idleBytes = 0, busyBytes = 0, limit = 0, stagger = 0;
  bool isSweeping = false;

  static Pool instance;
};
constinit Pool Pool::instance;

/// At once, so that `fork` takes the pool's lock last. Before that, it may wait
/// for a compile that allocates.
[[gnu::constructor]] void prepareForForks() { Pool::lockAtForks(); }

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
