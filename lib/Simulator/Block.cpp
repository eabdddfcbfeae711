// Each thread is a coroutine that stops at shuffles and barriers. A warp runs
// as far as it can before the next one starts, which is the order that a
// missing barrier likes least.

#include "lib/Simulator/Block.h"

#include "lib/Simulator/Simulator.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Allocator.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>

using namespace llvm;

namespace pw::simulator {
namespace {

constexpr int64_t warpSize = 32;

struct Thread {
  enum State : uint8_t { Done, AtBarrier, AtShuffle } state = Done;
  /// Which barrier or shuffle of the kernel it waits at.
  int64_t site = 0;
  void *coroutine = nullptr;
  int64_t offered = 0, partner = 0, received = 0;
};

class BlockRunner {
public:
  BlockRunner(const Launch &launch, Memory &memory, Clock &clock)
      : launch(launch), memory(memory), clock(clock),
        threads(launch.x * launch.y) {}

  std::string run() {
    running = this;
    clock.launchStart = clock.now.phase + 1;
    for (block = 0; block < launch.blocks && fault.empty(); ++block)
      runBlock();
    running = nullptr;
    return fault;
  }

  static int64_t readRegister(int64_t which) {
    const Launch &launch = running->launch;
    int64_t thread = running->clock.now.thread;
    return std::array{
        thread % launch.x, thread / launch.x, running->block,
        launch.x,          launch.y,          launch.blocks}[which];
  }

  /// After a fault, the thread goes on with memory of no consequence.
  static int64_t access(int64_t base, int64_t address, int64_t bytes,
                        int64_t alignment, int64_t use) {
    std::string wrong = running->memory.check(
        {base, address, bytes, alignment, static_cast<Use>(use)},
        running->clock);
    if (wrong.empty())
      return address;
    running->report(wrong);
    return std::bit_cast<int64_t>(running->nowhere.data());
  }

  static int64_t allocateFrame(int64_t bytes) {
    return std::bit_cast<int64_t>(running->frames.Allocate(bytes, Align(64)));
  }

  static int64_t arrive(int64_t site) {
    running->current().state = Thread::AtBarrier;
    return running->current().site = site;
  }

  static int64_t offer(int64_t site, int64_t value, int64_t distance) {
    Thread &thread = running->current();
    thread.state = Thread::AtShuffle;
    thread.offered = value;
    thread.partner = (running->clock.now.thread ^ distance) % warpSize;
    return thread.site = site;
  }

  static int64_t receive() { return running->current().received; }

  static int64_t trap() {
    running->report("stops at a trap");
    return 0;
  }

  /// A device gives the same NaN for all.
  static int64_t roundToBfloat(int64_t bits) {
    APFloat number(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    bool isInexact = false;
    number.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &isInexact);
    return number.isNaN() ? INT16_MAX : number.bitcastToAPInt().getSExtValue();
  }

private:
  Thread &current() { return threads[clock.now.thread]; }

  void report(StringRef what) {
    if (fault.empty())
      fault = formatv("thread {0} of block {1} of {2} {3}", clock.now.thread,
                      block, launch.kernel.name, what);
  }

  void advance(Thread &thread) {
    clock.now.thread = &thread - threads.data();
    if (std::exchange(thread.state, Thread::Done) == Thread::Done)
      thread.coroutine = launch.kernel.start(launch.parameters);
    else
      launch.kernel.resume(thread.coroutine);
  }

  bool areTogether(ArrayRef<Thread> group) {
    const Thread *stray = find_if(group, [&](const Thread &thread) {
      return thread.state != group.front().state ||
             (thread.state != Thread::Done &&
              thread.site != group.front().site);
    });
    if (stray != group.end()) {
      clock.now.thread = stray - threads.data();
      report("misses a barrier or a shuffle that other threads wait at");
    }
    return fault.empty();
  }

  void runWarp(MutableArrayRef<Thread> warp) {
    for (;;) {
      for (Thread &thread : warp)
        advance(thread);
      if (!areTogether(warp) || warp.front().state != Thread::AtShuffle)
        return;
      if (warp.size() < warpSize)
        return report("shuffles in a warp that is not full");
      for (Thread &thread : warp)
        thread.received = warp[thread.partner].offered;
    }
  }

  void runBlock() {
    frames.Reset();
    clock.blockStart = clock.now.phase + 1;
    do {
      ++clock.now.phase;
      for (size_t first = 0; first < threads.size(); first += warpSize)
        runWarp(
            MutableArrayRef(threads).drop_front(first).take_front(warpSize));
    } while (areTogether(threads) && threads.front().state != Thread::Done);
  }

  static inline BlockRunner *running = nullptr;

  const Launch &launch;
  Memory &memory;
  Clock &clock;
  std::vector<Thread> threads;
  BumpPtrAllocatorImpl<MallocAllocator, 1 << 20> frames;
  int64_t block = 0;
  std::string fault;
  alignas(64) std::array<std::byte, 64> nowhere{};
};

} // namespace

std::string runBlocks(const Launch &launch, Memory &memory, Clock &clock) {
  return BlockRunner(launch, memory, clock).run();
}

ArrayRef<std::pair<StringRef, void *>> getHooks() {
  auto hook = [](StringRef name, auto *function) {
    return std::pair(name, reinterpret_cast<void *>(function));
  };
  static const std::array hooks{
      hook("pwsim_register", BlockRunner::readRegister),
      hook("pwsim_access", BlockRunner::access),
      hook("pwsim_frame", BlockRunner::allocateFrame),
      hook("pwsim_arrive", BlockRunner::arrive),
      hook("pwsim_offer", BlockRunner::offer),
      hook("pwsim_trap", BlockRunner::trap),
      hook("pwsim_bfloat", BlockRunner::roundToBfloat),
      hook("pwsim_receive", BlockRunner::receive)};
  return hooks;
}

} // namespace pw::simulator
