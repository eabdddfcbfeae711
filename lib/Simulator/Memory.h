// The simulated device's memory, which checks every access.

#ifndef PW_LIB_SIMULATOR_MEMORY_H
#define PW_LIB_SIMULATOR_MEMORY_H

#include "lib/Simulator/Image.h"

#include <array>
#include <map>
#include <string>
#include <vector>

namespace pw::simulator {

constexpr size_t warpSize = 32, maxThreads = 1024;

/// The threads that run an instruction together.
enum class Scope : uint8_t { Thread, Warp, Warpgroup, Block };

/// Who accesses memory, and when.
struct Visitor {
  uint32_t time = 0;
  uint16_t thread = 0;
  /// Wider than a thread if any of the threads around it may do the work.
  Scope scope = Scope::Thread;
};

/// How the blocks of a launch hand their accesses on. A thread *releases* what
/// its block did before the last barrier, by a fence and then an atomic. One
/// that later runs an atomic on the same word and then a fence *acquires* it,
/// and so does its block from the next barrier on.
struct Handover {
  /// The times from a block's start to a barrier.
  using Span = std::pair<uint32_t, uint32_t>;

  /// For each word, in the order of the blocks.
  std::map<int64_t, std::vector<Span>> released;
  /// Of the running block's threads: the barrier before the last fence, and the
  /// word of the last atomic.
  std::map<uint16_t, uint32_t> fenced;
  std::map<uint16_t, int64_t> observed;
  const std::vector<Span> *acquired = nullptr;
  Visitor acquirer;
  size_t earlierBlocks = 0;
};

/// Time passes at each event that orders accesses.
struct Clock {
  void passBarrier() {
    barrier = ++now.time;
    publishedFences = fences;
  }
  void passWarpBarrier() { warpBarriers[now.thread / warpSize] = ++now.time; }
  void passProxyFence() { fences[now.thread] = ++now.time; }
  void passDeviceFence();
  void passGlobalAtomic(int64_t address);
  void startLaunch();
  void startBlock(size_t number);
  /// Whether the running thread is ordered after that time of an earlier block,
  /// or after some of every earlier block.
  bool hasAcquired(uint32_t time) const;
  bool hasAcquiredAll() const;

  Visitor now;
  Handover handover;
  uint32_t launchStart = 0, blockStart = 0, barrier = 0;
  std::array<uint32_t, maxThreads / warpSize> warpBarriers{};
  /// Each thread's last proxy fence, and its last one before a barrier.
  std::array<uint32_t, maxThreads> fences{}, publishedFences{};
};

struct Access {
  /// The pointer that the address was computed from.
  int64_t base, address, bytes, alignment;
  Use use;
};

class Memory {
public:
  /// Filled with a pattern that reads as NaN or -1; 0 if there is no memory.
  int64_t allocate(size_t bytes);
  bool release(int64_t address);
  bool contains(int64_t address, int64_t bytes);

  void addGlobal(const Global &global);
  void removeGlobal(const Global &global);

  int64_t getWindow() const;
  /// Replaces the arrays in the window of shared memory.
  void setSharedArrays(const Kernel &kernel, int64_t dynamicBytes);
  /// As in global memory, what a block has not written reads as NaN or -1.
  void clearSharedArrays();

  /// Empty if the access is right.
  std::string check(const Access &access, const Clock &clock);
  /// The running thread has waited for its copy to these shared bytes.
  void finishCopy(int64_t address, int64_t bytes, const Clock &clock);

private:
  /// The last write of a byte, and its reads since.
  struct History {
    Visitor writer, reader;
    /// Who else has read it, in no order with the last reader.
    bool hasOtherLane : 1 = false, hasOtherWarp : 1 = false,
                        hasOtherBlock : 1 = false;
    bool wasAtomic : 1 = false, isInFlight : 1 = false;
  };
  struct Region {
    enum Kind : uint8_t { Allocated, Shared, Constant } kind;
    int64_t begin, bytes;
    std::vector<History> history = {};
    bool isTemporary = false;
  };

  Region *find(int64_t address);
  static const char *findRace(History &history, Use use, const Region &region,
                              const Clock &clock);

  std::map<int64_t, Region> regions;
  alignas(1024) std::array<std::byte, windowBytes> window;
  /// Outlives launches, since what is old in it orders nothing.
  std::vector<History> windowHistory = std::vector<History>(windowBytes);
};

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_MEMORY_H
